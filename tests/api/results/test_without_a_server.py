import json
from pathlib import Path
from unittest.mock import patch

import pytest
import xarray as xr

from qubitune import BadInputError, Lab, QubituneError, Records
from qubitune.hardware.qubex.files.params import QubexParams
from tests.api.rest.harness import Server
from tests.engine.records.test_record_commands import cli
from tests.support.rig import TASK_FOLDER, scripted_chip
from tests.support.scripted import ScriptedDriver, success

TUNE = {"task": "Tune"}


def test_the_commands_work_on_a_state_directory(tmp_path):
    assert "--chip" in cli(tmp_path, "set", "0", "t1=20", status=2)
    assert "qubitune apply m-" in cli(tmp_path, "set", "0", "t1=20", "--chip", "twin-16")
    assert "Excluded: qubits 1-2" in cli(
        tmp_path, "exclude", "0-2 and not t1>10", "--reason", "noisy"
    )
    lab = Lab("twin-16", state=tmp_path)
    assert list(lab.validate("tuneup", "0-2").excluded) == ["1", "2"]
    assert "Included: qubit 1." in cli(tmp_path, "include", "0-1")

    found = json.loads(cli(tmp_path, "measure", "CheckRamsey", "0,4", "--commit", "--json"))[
        "results"
    ]
    stored = lab.stored("0,4")
    assert [each["commit_id"] for each in found] == [each.commit_id for each in stored.values()]
    assert all(Path(each["figure"]).read_bytes().startswith(b"\x89PNG") for each in found)
    said = cli(tmp_path, "measure", "CheckT1", "0", "--set", "shots=300")
    assert lab.results(limit=1)[0].id in said and "Figure: " in said
    assert lab.stored()["0"].numbers["t1"] == 20

    cli(tmp_path, "cooldown", "--yes")
    assert all(each.suspect for each in lab.stored()["0"].values.values())


def test_orders_connect_to_nothing_and_are_checked_as_a_server_checks_them(tmp_path):
    lab = Lab(scripted_chip(), state=tmp_path, use_ray=False)
    with patch.object(ScriptedDriver, "connect", side_effect=AssertionError):
        lab.by_hand.set_values("Q1", {"qubit_frequency": 5.1})
        lab.by_hand.exclude("1")
    assert lab.stored()["1"].numbers == {"qubit_frequency": 5.1, "control_amplitude": 0.1}
    for wrong in ({"qubit_frequency": 5100}, {"qubit_frequency": float("nan")}, {"t": 1}, {}):
        with pytest.raises(BadInputError):
            lab.by_hand.set_values(1, wrong)
    with pytest.raises(BadInputError):
        lab.by_hand.set_values(9, {"t1": 1})


def test_an_order_beside_a_server_is_in_its_audit_and_does_not_stop_it(tmp_path, script):
    chip = scripted_chip()
    server = Server(tmp_path, chip)
    try:
        Lab(chip, state=tmp_path).by_hand.exclude("0")
        server.client.by_hand.exclude("1")
        assert [each["targets"] for each in server.audit()[-2:]] == [["0"], ["1"]]
        results = server.client.by_hand.measure_each("Tune", "0-2")
        assert [(each.qubit, each.status) for each in results] == [(q, "SUCCESS") for q in "012"]
        assert all(server.client.by_hand.commit(each) for each in results)
    finally:
        server.stop()


def test_a_whole_campaign_is_reverted_or_nothing_is(tmp_path, script):
    with Lab(scripted_chip(), state=tmp_path, task_folders=[TASK_FOLDER], use_ray=False) as lab:
        before = {target: each.numbers for target, each in lab.stored().items()}
        for qubit in "012":
            script.then(success(qubit_frequency=5.01), qubit=qubit)
        plan = {"stages": [{"nodes": [TUNE]}, {"nodes": [{"task": "Drive"}]}]}
        campaign_id = lab.run(plan, "0-2", yes=True, quiet=True).campaign_id
        lab.by_hand.set_values(2, {"t1": 20})
        with pytest.raises(QubituneError, match=r"--targets 'not \(2\)'"):
            Records(state=tmp_path).revert_campaign(campaign_id)
        assert lab.stored()["0"].numbers["qubit_frequency"] == 5.01
        said = cli(tmp_path, "params", "revert", "--campaign", campaign_id, "--targets", "not (2)")
        assert "Reverted qubits 0-1" in said
        assert [lab.stored()[q].numbers == before[q] for q in "012"] == [True, True, False]
        assert Records(state=tmp_path).revert_campaign(campaign_id, "0-1") == {}


def test_measure_says_what_to_do_about_a_failure_and_a_provisional_value(tmp_path):
    def measure(task, *more):
        return cli(tmp_path, "measure", task, "0", "--chip", "twin-16", *more, status=3)

    assert "Next: Measure the frequency with CheckRamsey" in measure("RandomizedBenchmarking")
    said = measure("CheckDetunedRamsey", "--commit")
    assert "GHz  provisional" in said and "`set` one yourself" in said
    assert "did you mean 'CheckT1'" in cli(tmp_path, "results", "--task", "checkT1")


def test_set_suggests_only_an_apply_that_can_work(tmp_path):
    with Lab(scripted_chip(), state=tmp_path, use_ray=False) as lab:
        lab.by_hand.exclude("0")
    assert "--folder FOLDER" in cli(tmp_path, "set", "0", "t1=20")
    (folder := tmp_path / "params").mkdir()
    (folder / "control_frequency.yaml").write_text("meta: {unit: GHz}\ndata:\n  Q0: 5.0\n")
    with patch.object(
        ScriptedDriver, "parameter_files", lambda *_: QubexParams(folder, 4), create=True
    ):
        assert "nothing to apply" in cli(tmp_path, "set", "0", "t1=21")
        said = cli(tmp_path, "set", "0", "qubit_frequency=5.1")
        assert "Applied 1" in cli(tmp_path, *said.partition(": qubitune ")[2].split()[:2])


def test_the_rows_of_a_punch_out_have_their_amplitudes(tmp_path):
    with Lab("twin-16", state=tmp_path, use_ray=False) as lab:
        result = lab.by_hand.measure("CheckPunchOut", 0, {"amplitude_range": (0.03, 0.6)})
    plane = xr.concat(result.sweeps(), "readout_amplitude")
    assert plane.shape == (16, 81) and list(plane.readout_amplitude[[0, -1]]) == [0.03, 0.6]
