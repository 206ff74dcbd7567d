"""Couplings through the routes, the commands, `Client`, an agent's tools and pipelines."""

import json

import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from qubitune.api.cli.main import app
from qubitune.api.client.client import Client
from qubitune.api.mcp.tools import AgentTools
from qubitune.api.python.lab import Lab
from qubitune.api.python.records import Records
from qubitune.api.python.verdicts import Verdicts
from qubitune.model.errors import BadInputError
from tests.api.rest.harness import SECRET, cli, ok
from tests.support.rig import BOUNDS, TASK_FOLDER, scripted_chip
from tests.support.scripted import failure, success

TUNE, COUPLE = ({"nodes": [{"task": task}]} for task in ("Tune", "Couple"))
BOTH = {"stages": [TUNE, COUPLE]}
GATE = {"cr_reversed": 1, "cr_amplitude": 0.5, "two_qubit_gate_coherence_limit": 0.9925}


def coupled_chip():
    return scripted_chip(5) | {"couplings": [[0, 1], [1, 2], [4, 1], [2, 3]]}


@pytest.fixture
def served(make_server):
    return make_server(coupled_chip())


@pytest.fixture
def calibrated(served):
    served.client.run(BOTH, yes=True)
    served.client.by_hand.set_values("Q04-Q01", GATE)
    return served


def offline(server, *arguments, status=0):
    result = CliRunner().invoke(app, [*arguments, "--state", str(server.state)])
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.output


def test_a_chip_without_calibrated_couplings_shows_none(served):
    served.client.run(TUNE, yes=True)
    assert "coupling" not in offline(served, "params") + cli(served, "status")
    assert "couplings" not in offline(served, "params", "--json")
    assert list(served.client.stored("stale:0s")) == list("01234")
    assert served.client.couplings("1,4")["1-4"].health == "uncalibrated"


def test_a_report_has_a_block_for_couplings(served, script, tmp_path):
    script.then(failure("BROKEN"), qubit="0-1")
    script.then(failure("BROKEN"), qubit="3")
    (plan := tmp_path / "both.json").write_text(json.dumps(BOTH))
    assert "qubits 0-4 and couplings 0-1,1-2,1-4,2-3" in cli(
        served, "submit", str(plan), "--dry-run"
    )
    said = cli(served, "submit", str(plan), "--yes", status=3)
    rows = {line.split()[0]: line.split()[1:] for line in said.splitlines() if line.strip()}
    assert (rows["Q2-Q3"], rows["Q1-Q4"][0], rows["Q1-Q4"][1][:5]) == (["skipped"], "pass", "1.000")
    assert "Coupling 2-3 (missing prerequisite): skipped, since qubit 3 did not pass" in said
    assert "coupling 0-1: " in cli(served, "inbox")
    assert "6 of 9 qubits and couplings passed" in cli(served, "status", "--list")
    assert list(served.client.stored("failed")) == ["3", "0-1", "2-3"]

    campaign_id = served.client.status().campaign_id
    cli(served, "resume", campaign_id, "--targets", "coupling:1-0")
    assert list(served.finish(campaign_id).needs_a_person) == ["3", "2-3"]
    assert (
        offline(served, "params", "dismiss", "failed") == "Dismissed: qubit 3 and coupling 2-3.\n"
    )


def test_the_commands_read_set_and_revert_a_coupling(calibrated, tmp_path):
    rows = [line.split() for line in offline(calibrated, "params").splitlines()]
    assert [row[-1] for row in rows if row[:1] == ["Q4→Q1"]] == ["0.75"]
    found = offline(calibrated, "params", "--targets", "1,4", "--history", "--json")
    assert (list(found["qubits"]), list(found["couplings"])) == (["1", "4"], ["1-4"])
    assert found["couplings"]["1-4"]["direction"] == ["4", "1"]
    assert len(found["couplings"]["1-4"]["history"]) == 2
    assert "cr_amplitude" in offline(calibrated, "params", "--targets", "coupling:4-1")
    assert "Q1.qubit_frequency" in offline(calibrated, "explain", "4-1", "zx90_gate_fidelity")
    for targets, name, owner in (
        ("coupling:1-4", "qubit_frequency", "qubits"),
        ("4", "cr_amplitude", "couplings"),
    ):
        said = offline(calibrated, "params", "--targets", targets, "-p", name, status=2)
        assert f"{name} belongs to {owner}" in said
    assert "belongs to qubits" in offline(calibrated, "explain", "1-4", "t1", status=2)

    assert "Set cr_amplitude of coupling 1-4." in cli(calibrated, "set", "4-1", "cr_amplitude=0.4")
    offline(calibrated, "params", "revert", "1-4", "--to", "2")
    assert calibrated.client.history("4-1")[-1].numbers["cr_amplitude"] == 0.5
    cli(calibrated, "set", "4", "qubit_frequency=5.01")
    assert "Suspect, coupling 1-4: " in offline(calibrated, "params")

    offline(calibrated, "export", str(tmp_path / "out"), "--targets", "coupling:1-4", "--no-raw")
    for table in ("parameters", "results"):
        assert set(pq.read_table(tmp_path / f"out/{table}.parquet")["qubit"].to_pylist()) == {"1-4"}
    (review,) = Verdicts(state=calibrated.state).reviews("coupling:0-1")
    (result,) = calibrated.client.results("coupling:0-1")
    assert result.action_id == review.action_id != result.id
    said = offline(calibrated, "verdict", result.id, "--status", "BROKEN")
    assert "Couple on coupling 0-1" in said
    assert list(Records(state=calibrated.state).stored("suspect")) == ["0-1", "1-4"]


def test_undoing_a_campaign_undoes_its_couplings(calibrated, script):
    script.then(success(zx90_gate_fidelity=0.98), qubit="0-1")
    campaign_id = calibrated.client.run(COUPLE, "0-1", yes=True).campaign_id
    said = offline(calibrated, "params", "revert", "--campaign", campaign_id)
    assert "Reverted coupling 0-1." in said and "--targets coupling:0-1" in said


@pytest.mark.parametrize("through", ["client", "lab"])
def test_couplings_by_hand(calibrated, through, script, tmp_path):
    lab = calibrated.client
    if through == "lab":
        lab = Lab(coupled_chip(), state=tmp_path / "own", task_folders=[TASK_FOLDER], use_ray=False)
        lab.run(BOTH, yes=True)
    with lab:
        by_hand = lab.by_hand
        assert [each.qubit for each in by_hand.measure_each("Couple", "1-4")] == ["1-4"]
        assert [each.qubit for each in by_hand.measure_each("Couple", "0-2")] == ["0-1", "1-2"]
        script.then(success(zx90_gate_fidelity=0.97), qubit="1-4")
        by_hand.commit(by_hand.measure("Couple", "4-1"))
        assert list(lab.stored("zx90_gate_fidelity<0.98")) == ["1-4"]
        assert lab.results(limit=1)[0].qubit == "1-4"
        for task, target, kind in (("Tune", "1-4", "qubits"), ("Couple", "4", "couplings")):
            with pytest.raises(BadInputError, match=f"{task} measures {kind}"):
                by_hand.measure(task, target)
        assert by_hand.exclude("coupling:1-4,3", "noisy").targets == ("3", "1-4")
        assert [c for c, each in lab.couplings().items() if each.excluded] == ["1-4", "2-3"]
        assert lab.validate(BOTH).grant.qids == ("0", "1", "2", "4", "0-1", "1-2")


def test_holding_a_coupling_holds_its_qubits(served):
    with served.client.by_hand.holding("coupling:1-4") as held:
        assert held == ("1", "4")
        assert served.get(f"{served.chip}/couplings/4-1")["held_by"]
    assert not served.get(f"{served.chip}/couplings/4-1")["held_by"]
    for path in ("couplings/0-4", "couplings/4", "qubits/1-4"):
        assert served.send("GET", f"{served.chip}/{path}").status_code == 404


def test_a_client_runs_the_plans_of_couplings_itself(served, script):
    script.then(failure("BROKEN"), qubit="3")
    with Client(served.url, SECRET, planners={}) as client:
        report = client.run(BOTH, yes=True)
    assert list(report.needs_a_person) == ["3", "2-3"] and len(report.couplings) == 4


def test_an_agent_works_on_a_coupling_in_qdashs_terms(calibrated):
    bounds = BOUNDS | {"zx90_gate_fidelity": {"minimum": 0.9}}
    agent = calibrated.session(
        qids=["0", "1", "2", "4-1"], allowed_tasks=["Tune", "Couple"], allowed_overrides=bounds
    )
    action = agent.measure("Couple", "4-1")
    assert action["qids"] == ["4-1"]
    (task,) = calibrated.get(f"/executions/{action['execution_id']}")["task"]
    assert task["qid"] == ok(agent.commit(action))["qid"] == "4-1"
    assert {"control_qubit_frequency", "target_qubit_frequency"} <= task["input_parameters"].keys()

    with Client(calibrated.url, agent.token) as client:
        tools = AgentTools(client)
        couplings = tools.read_chip()["couplings"]
        assert {name: each["direction"] for name, each in couplings.items()} == {"1-4": ["4", "1"]}
        outcome = tools.follow_campaign(tools.start_plan(COUPLE)["campaign_id"])
        assert {name: each["transition"] for name, each in outcome["couplings"].items()} == {
            "1-4": "pass"
        }
        assert [each["task_name"] for each in tools.list_results("1-4")["results"]] == [
            "Couple"
        ] * 3


ONE, TWO = (
    {"type": "CustomOneQubit", "tasks": ["Tune"]},
    {"type": "CustomTwoQubit", "tasks": ["Couple"]},
)
FILTER = {"type": "FilterByMetric", "metric": "qubit_frequency", "threshold": 4.99}


def pipeline(server, verb, steps):
    spec = {"targets": {"qids": list("01234")}, "steps": steps}
    return server.post(f"/calibration-pipelines/{verb}", {"chip_id": server.chip_id, "spec": spec})


@pytest.mark.parametrize(
    ("between", "left_out"), [([], ["1-2", "2-3"]), ([ONE], ["2", "1-2", "2-3"])]
)
def test_a_pipeline_filters_on_what_it_has_just_measured(served, script, between, left_out):
    served.client.by_hand.set_values(4, {"qubit_frequency": 4.95})
    script.then(success(qubit_frequency=4.98), qubit="2")
    steps = [ONE, FILTER, *between, {"type": "GenerateCRSchedule", "max_parallel_ops": 4}, TWO]
    report = served.finish(ok(pipeline(served, "execute", steps))["campaign_id"])
    assert list(report.needs_a_person) == left_out
    assert "qubit_frequency of qubit 2 is 4.98, below 4.99" in report.targets[left_out[0]].reason
    assert script.played.count("2") == 1 and "1-4" in script.played and "1-2" not in script.played
    assert not served.client.stored("failed") and not served.client.questions()


@pytest.mark.parametrize(
    ("steps", "path"),
    [
        ([FILTER, TWO], "steps[0].metric"),
        ([ONE, FILTER | {"metric": "t1"}, TWO], "steps[1].metric"),
        ([TWO, ONE], "steps[1]"),
        ([TWO | {"tasks": ["Tune"]}], "steps[0].tasks[0]"),
        ([ONE | {"tasks": ["Tune", "Couple"]}], "steps[0].tasks[1]"),
        ([{"type": "GenerateCRSchedule", "inverse": True}, TWO], "steps[0].inverse"),
    ],
)
def test_a_pipeline_that_cannot_mean_what_it_says_is_refused(server, steps, path):
    assert [each["path"] for each in ok(pipeline(server, "validate", steps))["problems"]] == [path]


def test_qdashs_usual_pipeline_measures_what_it_filters_on(twin_server):
    steps = [
        {"type": name} for name in ("OneQubitFineTune", "FilterByMetric", "TwoQubitCalibration")
    ]
    verdict = ok(pipeline(twin_server, "validate", [{"type": "OneQubitCheck"}, *steps]))
    assert verdict["problems"] == [] and "1-4" in verdict["targets"]
    assert "X90InterleavedRandomizedBenchmarking" in verdict["steps"][1]["tasks"]
    assert "CheckZX90" in verdict["steps"][3]["tasks"]


def test_a_task_outside_the_grant_is_refused_without_its_bounds(served):
    session_id = served.client.grant(served.client.validate(COUPLE).grant.model_dump(mode="json"))
    with pytest.raises(BadInputError, match="does not allow the task Tune") as refusal:
        served.client.validate(BOTH, session_id=session_id)
    assert "bound" not in str(refusal.value)


def test_a_minimum_must_be_of_a_qubits_value(server):
    with pytest.raises(BadInputError, match="did you mean 't1'"):
        server.client.validate(TUNE | {"minimums": {"t11": 20}})
