"""A measurement's readings, figure and refit, the same through every door."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from qubitune import BadInputError, Client, Lab, QubituneError, Records
from qubitune.api.mcp.tools import AgentTools
from qubitune.hardware.program import Wait
from qubitune.model.session.result import Measured, TaskResult
from qubitune.tasks.refits import refit_traces
from qubitune.tasks.routines.shot_budget import ShotBudget
from qubitune.tasks.task import Trace
from tests.api.rest.harness import Server
from tests.engine.records.test_record_commands import cli

SWEEP = {"time_range": (0, 200_000), "points": 21, "shots": 4000}
FORMAT_1 = Path(__file__).parents[2] / "ledger/format-1"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab("twin-16", state=tmp_path_factory.mktemp("state"), use_ray=False) as lab:
        lab.report = lab.run("bringup", "0", quiet=True)
        lab.own = lab.by_hand.measure("CheckT1", "Q00", SWEEP)
    return lab


@pytest.fixture(scope="module")
def server(lab, tmp_path_factory):
    state = shutil.copytree(lab.storage.directory, tmp_path_factory.mktemp("served") / "state")
    server = Server(state, "twin-16", setup={"task_folders": []})
    yield server
    server.stop()


@pytest.fixture(params=["lab", "records", "client"])
def door(request, lab):
    if request.param == "client":
        return request.getfixturevalue("server").client
    return lab if request.param == "lab" else Records(state=lab.storage.directory)


def test_readings_come_with_the_sweep_that_was_asked_for(door, lab):
    (result,) = door.results("0", "CheckT1", limit=1)
    assert result.id == lab.own.id == door.result(lab.own.action_id).id
    iq = result.readings()
    assert (iq.attrs["shots"], iq.wait_duration_ns.units) == (4000, "ns")
    assert np.unique(iq.wait_duration_ns) == pytest.approx(np.linspace(0, 200_000, 21))
    assert iq.drive_frequency_ghz == result.execution.inputs["qubit_frequency"]
    assert np.array_equal(iq, lab.own.readings()) and iq.dtype == complex
    (wait,) = (step for step in result.program().sweeps[0].steps if isinstance(step, Wait))
    assert np.array_equal(wait.duration_ns, iq.wait_duration_ns)
    assert result.figure().png().startswith(b"\x89PNG")
    assert result.refit().values == result.result.values != {}


def test_every_task_gives_labelled_readings_and_the_same_fit_again(lab):
    results = lab.results(limit=100)
    search = next(each for each in results if each.task == "CheckQubitSpectroscopy")
    rabi = search.readings(search.rounds - 1)
    assert rabi.dims == ("drive_frequency_ghz", "drive_duration_ns")
    assert len({each.task for each in results}) >= 15
    for result in results:
        again = result.refit()
        assert (again.status, again.values) == (result.status, result.result.values), result.task
        for round in range(result.rounds):
            for iq, sweep in zip(result.sweeps(round), result.program(round).sweeps, strict=True):
                assert iq.coords and iq.size % sweep.points == 0, result.task


def test_a_refit_runs_todays_code_and_never_on_other_rounds_than_were_played(tmp_path):
    (folder := tmp_path / "tune").mkdir()
    (folder / "task.md").write_text(
        "---\nname: Tune\nnext_actions: {SUCCESS: {action: continue}}\n---\n"
    )
    (folder / "task.py").write_text(OWN_TASK)
    with Lab("twin-16", state=tmp_path / "state", task_folders=[folder], use_ray=False) as lab:
        result = lab.by_hand.measure("Tune", 0)
    assert result.values["t1"].value == 30

    def refit_after(old, new):
        (folder / "task.py").write_text(OWN_TASK.replace(old, new))
        return Records(state=tmp_path / "state", task_folders=[folder]).result(result.id).refit()

    again = refit_after("10 * len", "100 * len")
    assert (again.values["t1"].value, again.recorded["t1"].value) == (300, 30)
    assert refit_after("shots=10", "shots=10, restless=True, slack_ns=5.0").source == "readings"
    with pytest.raises(QubituneError, match="another round 1 than was played"):
        refit_after("[0.0, 2.0, 4.0]", "[0.0, 2.0, 8.0]")
    with pytest.raises(QubituneError, match="raised ZeroDivisionError"):
        refit_after("10 * len", "1 / 0 * len")


def assert_agrees(refit):
    for name, found in refit.values.items():
        recorded = refit.recorded[name]
        assert abs(found.value - recorded.value) < 3 * found.error
        assert recorded.error <= found.error < 4 * recorded.error


def test_where_todays_task_would_ask_for_other_rounds_its_traces_are_fitted(lab, monkeypatch):
    ask = ShotBudget._with_shots
    monkeypatch.setattr(ShotBudget, "_with_shots", lambda *given: replace(ask(*given), shots=7))
    names = set()
    for result in lab.results(limit=100):
        if (
            result.task.endswith(("T1", "Echo", "Rabi", "Benchmarking"))
            or "t2_star" in result.values
        ):
            again = result.refit()
            assert again.source == "traces" and "another round 1" in again.reason
            assert_agrees(again)
            names |= again.values.keys()
        elif result.task == "CreateHPIPulse":
            with pytest.raises(QubituneError, match="measure it again"):
                result.refit()
    assert names >= {"t1", "t2_echo", "t2_star", "control_amplitude", "average_gate_fidelity"}


def test_a_fit_of_traces_follows_their_points_and_overturns_no_failure():
    delays_ns = np.linspace(0, 100e3, 30)
    y = np.exp(-delays_ns / 40e3) + np.random.default_rng(0).normal(0, 0.01, 30)
    traces = [Trace("Relaxation", "delay (ns)", delays_ns, y)]
    values = {"t1": Measured(value=70, error=0.1)}
    recorded = TaskResult(status="SUCCESS", reason="", values=values, reliability="reliable")
    assert refit_traces("CheckT1", traces, recorded).values["t1"].value == pytest.approx(40, abs=1)
    failed = refit_traces("CheckT1", traces, recorded.model_copy(update={"status": "POOR_PULSE"}))
    assert (failed.status, failed.values) == ("POOR_PULSE", {}) and "suggest t1" in failed.reason


OWN_TASK = """
import numpy as np
from qubitune.hardware.program import Measure, Program, Sweep, Wait
from qubitune.model.parameters import T1
from qubitune.model.task_spec import Output, TaskSpec
from qubitune.tasks.task import Estimate, Finding, Task

def measure(context):
    wait = Wait(np.array([0.0, 2.0, 4.0]))
    (iq,) = yield Program((Sweep((wait,), Measure(10.1, 0.1, 384.0)),), shots=10)
    return Finding("SUCCESS", "<b>$1$</b>", {"t1": Estimate(10 * len(iq), 1)}, r2=1)

outputs = (Output(parameter=T1),)
spec = TaskSpec(name="Tune", outputs=outputs, typical_chip_seconds=1, max_chip_seconds=2)
TASK = Task(spec, measure)
"""


def test_the_command_line_saves_readings_programs_and_figure(lab, tmp_path):
    state, own = lab.storage.directory, lab.own
    assert own.id in cli(state, "results", "--task", "CheckT1", "--targets", "t1>1")
    files = {
        name: tmp_path / f"t1.{end}"
        for name, end in [("data", "csv"), ("programs", "json"), ("figure", "svg")]
    }
    options = [part for name, path in files.items() for part in (f"--{name}", path)]
    shown = json.loads(cli(state, "result", own.id, "--refit", "--json", *options))
    assert shown["refit"]["values"] == shown["result"]["values"]
    rows = list(csv.DictReader(files["data"].open()))
    last = [row for row in rows if (int(row["round"]), row["sweep"]) == (own.rounds - 1, "0")]
    assert [complex(float(row["i"]), float(row["q"])) for row in last] == list(own.readings().data)
    assert [float(row["wait_duration_ns"]) for row in last] == list(own.readings().wait_duration_ns)
    assert json.loads(files["programs"].read_text())[-1]["shots"] == 4000
    assert "<svg" in files["figure"].read_text()
    assert "must end in .csv" in cli(
        state, "result", own.id, "--data", tmp_path / "chip.yaml", status=2
    )
    assert "`qubitune results`" in cli(state, "result", "20270101-999.q0", status=2)
    for result in lab.results(limit=100):
        if result.task in ("ReadoutClassification", "RandomizedBenchmarking", "CheckRabi"):
            cli(state, "result", result.id, "--data", files["data"])
            readings = sum(iq.size for at in range(result.rounds) for iq in result.sweeps(at))
            assert len(files["data"].read_text().splitlines()) == readings + 1


def test_an_agent_reads_the_chips_earlier_results_but_not_who_asked(server, lab):
    agent = server.session(qids=["1"], allowed_tasks=["CheckT1"], allowed_overrides={})
    with Client(server.url, agent.token) as client:
        tools = AgentTools(client)
        listed = tools.list_results("0", "CheckT1")["results"]
        assert ["t1" in each["committed"] for each in listed] == [True, False]
        assert tools.read_result(lab.own.id)["run_parameters"]["shots"] == 4000
        assert tools.see_figure(lab.own.id).data.startswith(b"\x89PNG")
        assert (
            client.result(lab.own.id).proposed_by
            == ""
            != server.client.result(lab.own.id).proposed_by
        )
    other = lab.results("0", "CheckRabi")[0].jobs[0].raw_data
    assert (
        server.send("GET", f"{server.chip}/results/{lab.own.id}/files/{other}").status_code == 404
    )


def test_reports_and_results_display_themselves_as_text(lab):
    assert "1 of 1 qubits passed" in lab.report._repr_html_()
    assert lab.report.qubits["0"].shown("t1") in lab.report._repr_html_()
    assert lab.own.id in lab.results()._repr_html_()
    for shown in (lab.own, lab.own.refit()):
        assert "<img" in shown._repr_html_() and "(simulated)" in repr(shown)
    marked = lab.report.model_copy(update={"name": "<script>"})
    assert "<script>" not in marked._repr_html_()


def test_a_result_of_format_1_has_readings_a_figure_and_a_refit_but_no_program(tmp_path):
    records = Records(state=shutil.copytree(FORMAT_1, tmp_path / "state"))
    (result,) = records.results("0", "CheckRamsey")
    assert result.readings().dims == ("point",) and result.figure().panels and result.traces()
    with pytest.raises(QubituneError, match="programs"):
        result.program()
    for each in records.results():
        again = each.refit()
        assert (again.source, again.status) == ("traces", each.status) and again.figure().panels
        assert bool(again.values) == bool(again.recorded) and "format 1" in again.reason
        assert_agrees(again)
    with pytest.raises(BadInputError, match="no result"):
        records.result("../nothing")


def test_tasks_are_listed_with_their_settings(tmp_path):
    from typer.testing import CliRunner

    from qubitune.api.cli.main import app

    def said(*arguments):
        return CliRunner().invoke(app, ["tasks", *arguments]).output

    assert "CheckT2Echo" in said() and "time_range" in said("CheckT1")
    assert "did you mean 'CheckT1'" in said("CheckT")
