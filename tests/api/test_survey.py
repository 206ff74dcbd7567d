"""The plan `survey`, and what its values allow and forbid."""

from itertools import product

import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import qubitune
from qubitune.api.cli.main import app
from qubitune.engine.session import dispatcher
from qubitune.model.crosstalk import Sensitivity
from qubitune.model.parameters import CROSSTALK

NAMES = {each.name for each in CROSSTALK}
FREQUENCY = {
    "run_parameters": {"restless": True},
    "nodes": [
        {"task": "CheckRabi", "candidates": ["control_amplitude"]},
        {
            "task": "CheckRamsey",
            "candidates": ["qubit_frequency"],
            "run_parameters": {"frequency_only": True},
        },
    ],
}


def lab_at(state, **options):
    return qubitune.Lab("twin-16", state=state, use_ray=False, **options)


def meetings(report, one, other, jobs=slice(None)):
    pairs = product(report.qubits[one].jobs[jobs], report.qubits[other].jobs)
    return sum(a[0] < b[1] and b[0] < a[1] for a, b in pairs)


def test_no_qubit_is_surveyed_until_a_mate_that_has_moved_is_found_again(tmp_path):
    with lab_at(tmp_path, placed_faults=["3:detuned=40MHz", "2:dead"]) as lab:
        report = lab.run("survey", "0-3", quiet=True)
        assert lab.wrong_commits(report) == []
        played = {
            qubit: [(r.task, job.start_s, job.end_s) for r in lab.results(qubit) for job in r.jobs]
            for qubit in "013"
        }

    assert list(report.needs_a_person) == ["2"] and "chevron" in report.qubits["3"].node_path
    assert all(report.qubits[qubit].committed.keys() >= NAMES for qubit in "013")
    found_s = max(end_s for task, _, end_s in played["3"] if task != "CheckCrosstalk")
    for qubit in "01":
        assert min(s for task, s, _ in played[qubit] if task == "CheckCrosstalk") >= found_s


def test_a_pair_with_strong_crosstalk_takes_turns_for_its_gates(tmp_path):
    with lab_at(tmp_path) as lab:
        lab.run("survey", "0-1", quiet=True)
        report = lab.run("tuneup", "0-1", quiet=True)
        assert lab.wrong_commits(report) == [] and not report.needs_a_person

    # Rabi, Ramsey and the three gates take at least five jobs. T1 bears the pair's ZZ.
    assert meetings(report, "0", "1", slice(5)) == 0 < meetings(report, "0", "1")


@pytest.mark.parametrize("is_forced", [False, True])
def test_echoes_that_the_survey_keeps_apart_would_give_a_wrong_value(
    tmp_path, monkeypatch, is_forced
):
    """A ZZ of a few kHz looks like a faster decay. A larger one fails the fit."""
    echo = {"nodes": [{"task": "CheckT2Echo", "run_parameters": {"restless": True}}]}
    with lab_at(tmp_path, placed_faults=["coupling:0-1:weak_coupling=1.8MHz"]) as lab:
        lab.run({**FREQUENCY, "nodes": [*FREQUENCY["nodes"], {"task": "CreateHPIPulse"}]}, "0-1")
        if is_forced:
            both = dict.fromkeys(Sensitivity, frozenset("01"))
            monkeypatch.setattr(dispatcher, "tolerated_mates", lambda *_: both)
        report = lab.run(echo, "0-1", quiet=True)

        assert bool(meetings(report, "0", "1")) == is_forced and not report.needs_a_person
        assert ("t2_echo" in str(lab.wrong_commits(report))) == is_forced


def test_a_crosstalk_set_by_hand_joins_nothing_until_it_is_reverted(tmp_path):
    def joins():
        plan = {"commit_on_success": False, "run_parameters": {"restless": True}}
        with lab_at(tmp_path) as lab:
            report = lab.run(plan | {"nodes": [{"task": "CheckT1"}]}, "0,3", quiet=True)
        return bool(meetings(report, "0", "3"))

    def cli(*arguments):
        done = CliRunner().invoke(app, [*arguments, "--state", str(tmp_path)])
        assert done.exit_code == 0, done.output
        return done.output

    with lab_at(tmp_path) as lab:
        lab.run("survey", "0,3", quiet=True)
        revision = lab.stored("0")["0"].values["drive_crosstalk"].revision
    assert joins() and "from qubit 3" in cli("params", "--targets", "0", "-p", "drive_crosstalk")
    cli("export", str(tmp_path / "out"))
    for table in ("parameters", "candidates"):
        rows = pq.read_table(tmp_path / "out" / f"{table}.parquet").to_pylist()
        assert any(dict(row["by_qubit"]) == {"3": row["value"]} for row in rows)
    cli("set", "0", "drive_crosstalk=0", "--chip", "twin-16")
    assert not joins()
    cli("params", "revert", "0", "--to", str(revision))
    assert joins()
