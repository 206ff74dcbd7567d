import errno
import json
import subprocess
import sys
from datetime import UTC, datetime

import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import qubitune
from qubitune.api.cli.main import app
from qubitune.api.python.records import Records
from qubitune.ledger.raw import RawStore
from qubitune.ledger.transfer import export, parquet_file
from qubitune.model.errors import NotFoundError, UnavailableError
from tests.engine.records.folders import contents, fill
from tests.support.rig import OPERATOR

TWIN_FILES = {"t1.yaml": "meta: {unit: ns}\ndata:\n  Q00: 30000\n"}


def cli(state, *arguments, status=0):
    done = CliRunner().invoke(app, [*map(str, arguments), "--state", str(state)])
    assert done.exit_code == status, (done.output, done.exception)
    return done.output


@pytest.fixture(scope="module")
def twin(tmp_path_factory):
    state, plan = tmp_path_factory.mktemp("twin"), {"nodes": [{"task": "CheckT1"}]}
    return state, qubitune.run(plan, "twin-16", "0-1", state=state, use_ray=False, quiet=True)


def test_a_twins_values_go_only_to_a_folder_that_is_named(twin, tmp_path):
    state, report = twin
    assert "--folder" in cli(state, "apply", status=2)
    assert "simulated" in cli(state, "apply", "--folder", fill(tmp_path, TWIN_FILES), status=2)
    assert contents(tmp_path) == TWIN_FILES
    said = cli(state, "apply", "--folder", tmp_path, "--chip", "twin-16")
    assert "2 simulated values" in said
    written_ns = float(contents(tmp_path)["t1.yaml"].split()[-1])
    assert written_ns == pytest.approx(1000 * report.qubits["1"].committed["t1"], rel=1e-11)
    assert "applied" in cli(state, "apply", "--list")


def test_params_shows_a_chip_that_was_only_imported(tmp_path):
    state, folder = tmp_path / "state", fill(tmp_path / "params", TWIN_FILES)
    said = cli(state, "params", "import", folder, "--chip", "twin-16")
    assert "Imported for qubit 0: t1." in said
    shown = json.loads(cli(state, "params", "--json"))
    assert shown["simulated"]
    assert shown["qubits"]["0"]["values"]["t1"]["value"] == 30
    assert "readout_frequency" in shown["qubits"]["0"]["values"]
    assert "was imported" in cli(state, "explain", "Q00", "t1")

    cli(state, "params", "import", fill(folder, {"t1.yaml": "meta: {unit: us}\ndata: {0: 20}"}))
    assert "qubitune apply r-" in cli(state, "params", "revert", "0", "--to", "2")
    assert "revert r-" in cli(state, "params", "--history")


def test_a_change_never_guesses_its_chip_or_state_directory(tmp_path):
    state, folder = tmp_path / "state", fill(tmp_path / "params", TWIN_FILES)
    for seed in (0, 1):
        Records("twin-16", state=state, seed=seed).import_folder(folder)
    assert "--chip or --seed" in cli(state, "apply", "--folder", folder, status=2)
    assert "--chip or --seed" in cli(state, "params", "revert", "0", "--to", "1", status=2)
    assert "options after" in cli(state, "params", "--state", state, "import", folder, status=2)


def test_params_loads_no_numerical_library(twin):
    command = [sys.executable, "-X", "importtime", "-m", "qubitune", "params", "--state", twin[0]]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "twin-16.seed0 (simulated)" in done.stdout
    loaded = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "scipy", "pyarrow", "networkx", "ray", "fastapi"}


def test_explain_shows_what_stands_behind_a_value(rig, tmp_path):
    rig.open(autonomy="confirm_each", quality_gates={"r2": {"minimum": 0.9}})
    words = "[red]=1+1\x1b[2J"
    action = rig.propose(parameter_overrides={"qubit_frequency": 5.02}, diagnosis=words)
    rig.session.actions.confirm(action.action_id, OPERATOR.model_copy(update={"name": "night"}))
    rig.session.actions.execute(action.action_id, rig.agent)
    commit = rig.commit(rig.session.actions.get(action.action_id, wait_s=30))
    said = " ".join(cli(tmp_path / "state", "explain", "0", "qubit_frequency").split())
    for fact in (
        f"commit {commit.commit_id} by agent",
        "Measurement Tune, execution",
        "qubit_frequency = 5.02 (override)",
        "is at least 4.9 and at most 5.1",
        "r2: 0.99 is at least 0.9",
        f"session {rig.session_id}, by operator",
        "Approver night",
        "[red]=1+1\\x1b[2J",
    ):
        assert fact in said
    cli(tmp_path / "state", "export", tmp_path / "out")
    assert pq.read_table(tmp_path / "out/results.parquet")["diagnosis"].to_pylist() == [words]


def test_explain_names_the_evaluation_of_a_plans_value(twin):
    found = json.loads(cli(twin[0], "explain", "1", "t1", "--json"))["measurement"]
    assert found["evaluation"]["assessment"]["status"] == "SUCCESS"
    assert found["campaign_id"] == twin[1].campaign_id
    assert "did you mean 't1'" in cli(twin[0], "explain", "1", "T1", status=2)


def test_the_export_holds_the_ledgers_values_and_raw_data(twin, tmp_path, monkeypatch):
    state, report = twin
    monkeypatch.setattr(export, "_PAGE", 3)
    monkeypatch.setattr(parquet_file, "_GROUP_BYTES", 1)
    records = Records(state=state)
    rows = records.export(tmp_path, "1")
    tables = {name[:-8]: pq.read_table(tmp_path / name).to_pylist() for name in rows}
    assert {(row["qubit"], row["simulated"]) for each in tables.values() for row in each} == {
        ("1", True)
    }
    current = {row["parameter"]: row["value"] for row in tables["parameters"] if row["current"]}
    assert current == records.stored()["1"].numbers
    action = records.explain(1, "t1").measurement.action
    (result,) = tables["results"]
    (candidate,) = (row for row in tables["candidates"] if row["parameter"] == "t1")
    assert dict(result["inputs"]) == action.execution.inputs
    assert (result["status"], result["execution_status"]) == ("SUCCESS", "completed")
    assert candidate["value"] == report.qubits["1"].committed["t1"]

    arrays, _ = RawStore(records.storage.raw_data).get(action.jobs[0].raw_data)
    first, expected = tables["raw"][0], arrays["sweep 0"].ravel()
    assert (first["real"], first["imag"]) == (list(expected.real), list(expected.imag))
    assert {row["name"] for row in tables["raw"] if row["kind"] == "trace"} == {
        "x",
        "y",
        "fit",
        "sigma",
        "curve",
    }
    assert pq.ParquetFile(tmp_path / "raw.parquet").num_row_groups == len(action.jobs) + 1


def test_an_export_fails_if_its_last_rows_cannot_be_written(twin, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(pq.ParquetWriter, "write_table", full)
    with pytest.raises(UnavailableError, match="No space left"):
        Records(state=twin[0]).export(tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


def test_an_export_is_whole_or_absent_and_overwrites_nothing(rig, records, commit, tmp_path):
    action_id = commit().candidates[0].action_id
    job = rig.state.action(action_id).jobs[0]
    RawStore(records.storage.raw_data).path_of(job.raw_data).unlink()
    with pytest.raises(NotFoundError, match="no raw data"):
        records.export(tmp_path / "exports" / "all")
    assert list((tmp_path / "exports").iterdir()) == []
    rows = records.export(tmp_path / "exports", raw=False, since=datetime.now(UTC))
    names = ("parameters", "results", "candidates", "verdicts")
    names += ("watches", "watch_events", "watch_readings")
    assert rows == {f"{name}.parquet": 0 for name in names}
    assert "exists already" in cli(tmp_path / "state", "export", tmp_path / "exports", status=2)
