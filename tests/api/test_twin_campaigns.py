"""Whole campaigns on the twin, through Python and the command line, in one process."""

import asyncio
import json
import re
from contextlib import closing
from itertools import combinations, product
from pathlib import Path

import pytest
from typer.testing import CliRunner

from qubitune import BadInputError, Lab
from qubitune.api.cli.main import app
from qubitune.graph.scheduling.topology import conflict_graph
from qubitune.hardware.twin.chips import twin_chip
from qubitune.ledger.storage import Storage
from qubitune.model.chip import ConflictRules
from qubitune.tasks.catalog import load_catalog
from tests.support.rig import scripted_chip

EXAMPLES = Path(__file__).parents[2] / "examples"
FREQUENCY = EXAMPLES / "frequency.yaml"
CALIBRATED = {"qubit_frequency", "control_amplitude", "hpi_amplitude", "t1", "t2_echo", "t2_star"}


@pytest.fixture
def run(tmp_path):
    def run(plan, chip="twin-16", targets=None, **options):
        with Lab(
            chip, state=tmp_path / str(len(list(tmp_path.iterdir()))), use_ray=False, **options
        ) as lab:
            report = lab.run(plan, targets, quiet=True)
            return report, lab.wrong_commits(report)

    return run


def overlapping_conflicts(report, chip):
    """But for the jobs of one aligned program, which start and end together."""
    graph = conflict_graph(chip)
    return [
        (a, b)
        for a, b in combinations(report.qubits, 2)
        if graph.has_edge(a, b)
        and any(
            x[0] < y[1] and y[0] < x[1] and x != y
            for x, y in product(report.qubits[a].jobs, report.qubits[b].jobs)
        )
    ]


def test_a_detuned_qubit_recovers_and_a_dead_one_escalates_while_the_others_finish(run):
    report, wrong = run(
        "tuneup", "twin-64", "0-1,4,16,32", placed_faults=["1:detuned=15MHz", "4:dead"]
    )
    assert (wrong, list(report.needs_a_person)) == ([], ["4"])
    assert report.qubits["1"].node_path[:3] == ["rabi", "chevron", "rabi"]
    assert report.qubits["4"].committed == {}
    assert report.qubits["4"].failure_class == "measurement_failure"
    assert all(report.qubits[target].committed.keys() >= CALIBRATED for target in ("0", "1", "16"))
    assert overlapping_conflicts(report, twin_chip("twin-64")) == []
    assert report.chip_seconds < sum(
        end - start for q in report.qubits.values() for start, end in q.jobs
    )


def test_with_the_conflict_rules_off_the_twins_data_goes_wrong(run):
    chip = twin_chip("twin-16")
    report, wrong = run(FREQUENCY, chip, "0-3")
    assert (wrong, report.needs_a_person) == ([], {})
    careless = chip.model_copy(
        update={"conflicts": ConflictRules(mux=False, box=False, coupling=False)}
    )
    report, wrong = run(FREQUENCY, careless, "0-3")
    assert overlapping_conflicts(report, chip)
    assert wrong or report.needs_a_person


def test_a_qubits_values_do_not_depend_on_its_company_or_on_the_clock(run):
    alone, _ = run(FREQUENCY, targets="5")
    together, _ = run(FREQUENCY, targets="1,4,5", time_scale=0.01)
    assert alone.qubits["5"].committed == together.qubits["5"].committed
    assert overlapping_conflicts(together, twin_chip("twin-16")) == []


def test_a_measurement_of_the_whole_readout_line_runs_once(run):
    plan = {
        "start_from": "design",
        "commit_on_success": False,
        "nodes": [{"task": "CheckResonatorSpectroscopy"}],
    }
    together, _ = run(plan, targets="0-1")
    apart = [run(plan, targets=target)[0].qubits[target] for target in "01"]
    assert not together.needs_a_person
    assert sum(len(q.jobs) for q in together.qubits.values()) < sum(len(q.jobs) for q in apart)


def test_a_task_from_outside_the_package_runs(run):
    report, _ = run(EXAMPLES / "linearity.yaml", targets="0", task_folders=[EXAMPLES / "tasks"])
    assert report.qubits["0"].committed["drive_linearity"] == pytest.approx(1, abs=0.02)


STRICT_RABI = """---
name: CheckRabi
next_actions:
  SUCCESS: {action: continue}
  NO_SIGNAL: {action: run_task, task: CheckChevron}
  LOW_CONTRAST: {action: request_human, note: Ask the lab.}
  RAPID_DECAY: {action: request_human, note: Ask the lab.}
  FREQUENCY_MISMATCH: {action: request_human, note: Ask the lab.}
  BEATING_PATTERN: {action: request_human, note: Ask the lab.}
---
"""


def test_a_lab_can_replace_the_table_with_one_where_only_no_signal_recovers(run, tmp_path_factory):
    shipped = load_catalog().infos["CheckRabi"].knowledge.next_actions
    assert set(shipped) == set(re.findall(r"  ([A-Z_]+):", STRICT_RABI))
    to_chevron = {status for status, entry in shipped.items() if entry.task == "CheckChevron"}
    assert to_chevron == {"NO_SIGNAL", "LOW_CONTRAST", "FREQUENCY_MISMATCH"}
    folder = tmp_path_factory.mktemp("knowledge")
    (folder / "task.md").write_text(STRICT_RABI)
    report, _ = run(
        FREQUENCY, targets="0-2", placed_faults=["1:detuned=15MHz", "2:dead"], task_folders=[folder]
    )
    assert [qubit.node_path[:2] for qubit in report.qubits.values()] == [
        ["rabi", "ramsey"],
        ["rabi"],
        ["rabi", "chevron"],
    ]
    assert report.qubits["1"].reason.endswith("Ask the lab.")


def test_it_runs_inside_a_notebooks_event_loop(run):
    async def cell():
        return run([{"task": "CheckT1"}], targets="0")

    assert not asyncio.run(cell())[0].needs_a_person


def command(*arguments, **options):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], **options)


def test_the_command_prints_one_json_document_and_says_when_a_person_is_needed(tmp_path):
    state = ("--state", tmp_path, "--no-ray", "--json")
    result = command(
        "run", FREQUENCY, "--chip", "twin-16", "--targets", "Q00,q1", "--fault", "1:dead", *state
    )
    document = json.loads(result.stdout)
    assert (result.exit_code, document["simulated"]) == (3, True)
    assert document.keys() >= {"session_id", "chip_seconds", "actions_used", "max_actions"}
    good, dead = document["qubits"].values()
    assert (good["transition"], dead["transition"]) == ("pass", "human_escalation")
    assert good["truth"]["qubit_frequency"] == pytest.approx(
        good["committed"]["qubit_frequency"], abs=50e-6
    )
    assert dead["truth"] == {"fault": "dead", "recoverable": False}
    assert (
        max(end for qubit in (good, dead) for _, end in qubit["jobs"]) == document["chip_seconds"]
    )

    assert json.loads(command("run", "--resume", *state).stdout) == document
    again = json.loads(command("run", "--resume", "--targets", "failed", *state).stdout)
    assert again["qubits"]["1"]["node_path"] == [*dead["node_path"], "chevron"]


def test_the_table_shows_uncertainties_reasons_budget_and_chip_time(tmp_path):
    options = ("--targets", "0-1", "--fault", "1:dead", "--state", tmp_path, "--no-ray")
    text = command("run", FREQUENCY, "--chip", "twin-16", *options).stdout
    assert re.search(r"0 +pass +8\.\d+\(\d+\)", text)
    assert re.search(r"Qubit 1 \(measurement failure\): CheckChevron ended in NO_SIGNAL", text)
    assert re.search(
        r"\(simulated\): 1 of 2 qubits passed in [\d.]+ s of chip time, with \d+ of 24", text
    )


@pytest.mark.parametrize(
    ("answer", "flags", "runs"),
    [("", (), False), ("n\n", (), False), ("y\n", (), True), ("", ("--yes",), True)],
)
def test_on_real_hardware_the_grant_is_shown_and_approved_once(
    tmp_path, script, answer, flags, runs
):
    (tmp_path / "chip.json").write_text(json.dumps(scripted_chip()))
    (tmp_path / "plan.json").write_text('[{"task": "Tune"}]')
    files = (
        tmp_path / "plan.json",
        "--chip",
        tmp_path / "chip.json",
        "--state",
        tmp_path / "state",
    )
    tasks = ("--tasks", Path(__file__).parents[1] / "support" / "tasks")
    result = command("run", *files, *tasks, "--no-ray", "--json", *flags, input=answer)
    assert (result.exit_code, len(script.played)) == ((0, 4) if runs else (2, 0))
    assert (tmp_path / "state").exists() is runs
    assert result.stderr.count("May write") == (not flags)
    assert "truth" not in result.stdout


def test_part_of_a_pulse_is_never_committed_without_the_rest(make_rig):
    rig = make_rig("twin-16")
    ramsey = {"task": "CheckRamsey", "candidates": "qubit_frequency"}
    longer = {
        "task": "CreateHPIPulse",
        "candidates": "hpi_amplitude",
        "run_parameters": {"hpi_duration": 60},
    }
    report = rig.run([ramsey, longer])
    assert (report.qubits["0"].committed["hpi_length"], rig.lab.wrong_commits(report)) == (60, [])

    anything = {"hpi_amplitude": {}, "hpi_length": {}}
    rig.open(
        allowed_tasks=["CreateHPIPulse"], output_bounds=anything, sweep_bounds={"hpi_duration": {}}
    )
    action = rig.measure("CreateHPIPulse", run_parameters={"hpi_duration": 32})
    amplitude_alone = action.model_copy(update={"candidates": action.candidates[:1]})
    assert "only with hpi_length 32" in rig.commit(amplitude_alone).reason
    assert rig.commit(action).status == "committed"


def test_stored_rabi_parameters_must_come_from_the_same_readout_duration(tmp_path):
    with Lab("twin-16", state=tmp_path, use_ray=False) as lab:
        lab.run(FREQUENCY, [0], quiet=True)
        longer = {"run_parameters": {"readout_duration": 500}}
        with pytest.raises(BadInputError, match="not measured with readout_duration 500"):
            lab.validate(longer | {"nodes": [{"task": "CreateHPIPulse"}]}, 0)
        assert lab.validate(
            longer | {"nodes": [{"task": "CheckRabi"}, {"task": "CreateHPIPulse"}]}, 0
        )


def test_a_run_cannot_promise_to_confirm_each_measurement(run):
    with pytest.raises(BadInputError, match="approved once"):
        run(
            {
                "planner": "fixed",
                "grant": {"autonomy": "confirm_each"},
                "nodes": [{"task": "CheckT1"}],
            }
        )


def test_resuming_obeys_the_chip_file_as_it_is_now(tmp_path):
    chip, state = tmp_path / "chip.yaml", ("--state", tmp_path / "state", "--no-ray", "--json")
    chip.write_text((EXAMPLES / "chip.yaml").read_text())
    first = ("run", FREQUENCY, "--chip", chip, "--targets", "0", "--fault", "0:dead", *state)
    path = json.loads(command(*first).stdout)["qubits"]["0"]["node_path"]
    assert json.loads(command(*first, "--resume").stdout)["qubits"]["0"]["node_path"] == path
    assert command("run", "bringup", "--resume", *state).exit_code == 2
    chip.write_text(chip.read_text() + "max_amplitude: 0.5\n")
    command("run", "--resume", "--chip", chip, "--targets", "failed", *state)
    with closing(Storage.at(tmp_path / "state").open_to_read()) as ledger:
        assert json.loads(ledger.last(ledger.streams("chip/")[0])[1])["max_amplitude"] == 0.5
