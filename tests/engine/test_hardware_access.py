import json
import os
import shutil
import stat
from contextlib import ExitStack, contextmanager
from itertools import combinations

import pytest

from qubitune import Lab
from qubitune.ledger.hardware_file import DIRECTORY_VARIABLE, HardwareFile, HardwareState
from qubitune.model.errors import ConflictError
from tests.support.rig import Rig, scripted_chip

TUNE = {"id": "tune", "task": "Tune"}
DRIVE = {"id": "drive", "task": "Drive"}


def test_a_driver_that_takes_one_program_gets_compatible_jobs_together(make_rig, script):
    rig = make_rig(scripted_chip(8, overlapping_jobs=False))
    rig.run([TUNE, DRIVE], "all")
    assert max(map(len, script.batches)) > 1
    for batch in script.batches:
        assert all(int(a) // 2 != int(b) // 2 for a, b in combinations(batch, 2))


def test_two_sessions_share_one_lock(rig, script):
    script.gate.clear()
    rig.submit([TUNE], "0")
    assert script.entered.wait(30)
    session = rig.open()
    mate, free = rig.propose(qid="1"), rig.propose(qid="2")
    script.entered.clear()
    for action in (mate, free):
        session.actions.execute(action.action_id, rig.agent)
    assert script.entered.wait(30)
    assert script.played == ["0", "2"]
    script.gate.set()
    assert session.actions.get(mate.action_id, wait_s=30).execution_status == "completed"


def test_hardware_not_proven_idle_is_quarantined_until_an_operator_clears_it(rig, script):
    script.then(OSError("connection lost"))
    assert "connection lost" in rig.run([TUNE], "0").qubits["0"].reason
    rig.restart()
    report = rig.run([TUNE], "1-2")
    assert "quarantined" in report.qubits["1"].reason
    assert report.qubits["2"].transition == "pass"
    rig.do(rig.host.lock.clear_quarantine(["0"], "operator"))
    rig.restart()
    assert not rig.run([TUNE], "0-1").needs_a_person


def test_a_second_process_never_gets_the_same_hardware(make_rig, tmp_path):
    chip = scripted_chip()
    make_rig(chip)
    with pytest.raises(ConflictError, match="another qubitune"):
        Rig(tmp_path / "state", chip)
    with pytest.raises(ConflictError, match="another process is driving"):
        Rig(tmp_path / "elsewhere", chip)


def test_the_device_refuses_an_outdated_lease(rig):
    device = next(part._device for name, part in rig.parts.items() if "lock" in name)
    with pytest.raises(ConflictError, match="replaced"):
        rig.do(device.play(0, []))


def test_no_amplitude_over_the_chips_limit_reaches_the_driver(make_rig, script):
    qubit = make_rig(scripted_chip() | {"max_amplitude": 0.05}).run_one(TUNE)
    assert "over the limit of 0.05" in qubit.reason
    assert script.played == []


def test_the_lock_and_the_quarantine_ignore_the_users_folders(script, tmp_path, monkeypatch):
    def rig_of(user, chip):
        for name in ("TMPDIR", "HOME"):
            monkeypatch.setenv(name, str(tmp_path / user))
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path / user))
        return stack.enter_context(stopping(Rig(tmp_path / user / "state", chip)))

    chip = scripted_chip()
    with ExitStack() as stack:
        script.then(OSError("connection lost"))
        rig_of("ann", chip).run([TUNE], "0")
        with pytest.raises(ConflictError, match="another process is driving"):
            rig_of("bob", chip)
    with ExitStack() as stack:
        bob = rig_of("bob", chip)
        assert "connection lost" in bob.run([TUNE], "1").qubits["1"].reason
        assert bob.do(bob.host.lock.clear_quarantine(["0"], "bob")) == ["0"]
    assert not Lab(chip, state=tmp_path / "ann/state").stored()["0"].quarantined
    with ExitStack() as stack:
        assert not rig_of("ann", chip).run([TUNE], "0").needs_a_person


@contextmanager
def stopping(rig):
    yield rig
    rig.stop()


def test_a_job_cut_off_is_seen_from_another_state_and_another_chip_file(
    make_rig, script, tmp_path, hardware_directory, monkeypatch
):
    chip = scripted_chip()
    script.gate.clear()
    make_rig(chip).submit([TUNE], "3")
    assert script.entered.wait(30)
    shutil.copytree(hardware_directory, tmp_path / "rebooted")
    script.gate.set()
    monkeypatch.setenv(DIRECTORY_VARIABLE, str(tmp_path / "rebooted"))
    part = scripted_chip(2) | {"id": chip["id"]}
    with stopping(Rig(tmp_path / "other", part)) as other:
        assert "qubit 3 is quarantined" in other.run([TUNE], "0").qubits["0"].reason
    with Lab(part, state=tmp_path / "third", use_ray=False) as lab:
        assert (lab.clear_quarantine("0"), lab.clear_quarantine()) == ([], ["3"])


def test_a_quarantine_goes_with_a_state_to_another_machine(rig, script, hardware_directory):
    script.then(OSError("connection lost"))
    rig.run([TUNE], "0")
    shutil.rmtree(hardware_directory)
    rig.restart()
    assert "quarantined" in rig.run([TUNE], "0").qubits["0"].reason


def test_the_lock_file_is_for_every_user_and_goes_when_it_has_nothing_to_tell(
    script, tmp_path, hardware_directory
):
    before = os.umask(0o077)
    try:
        with stopping(Rig(tmp_path / "state")) as rig:
            rig.run([TUNE])
            (file,) = hardware_directory.iterdir()
            assert stat.S_IMODE(file.stat().st_mode) == 0o666
    finally:
        os.umask(before)
    assert not file.exists()


def test_a_simulated_chip_is_no_shared_hardware(tmp_path, hardware_directory):
    labs = [Lab("twin-16", state=tmp_path / name, use_ray=False) for name in "ab"]
    with labs[0], labs[1]:
        assert [lab.clear_quarantine() for lab in labs] == [[], []]
        assert not hardware_directory.exists()


@pytest.mark.parametrize("plant", [os.symlink, os.link, lambda _, path: os.mkfifo(path)])
def test_nothing_is_written_through_a_link_in_the_lock_files_place(
    tmp_path, hardware_directory, plant
):
    chip = scripted_chip()
    (thesis := tmp_path / "thesis").write_text("my thesis")
    hardware_directory.mkdir()
    plant(thesis, HardwareFile(hardware_directory, chip["id"]).path)
    with pytest.raises(ConflictError, match=r"lock file .* cannot be used"):
        Rig(tmp_path / "state", chip)
    assert thesis.read_text() == "my thesis"


def test_the_lock_file_keeps_nothing_of_a_longer_record(tmp_path):
    file = HardwareFile(tmp_path, "boxes")
    assert file.try_lock()
    file.write(HardwareState(playing=("10", "11")))
    file.write(HardwareState(playing=("2",)))
    assert file.read().playing == ("2",)
    assert json.loads(file.path.read_text()) == {"playing": ["2"]}
    file.unlock()


def test_a_damaged_lock_file_counts_as_a_quarantine(make_rig, hardware_directory):
    chip = scripted_chip()
    hardware_directory.mkdir()
    HardwareFile(hardware_directory, chip["id"]).path.write_text('{"playing": ["0')
    rig = make_rig(chip)
    assert "is damaged" in rig.run_one(TUNE).reason
    rig.do(rig.host.lock.clear_quarantine(list("0123"), "operator"))
    assert rig.run_one(TUNE).transition == "pass"
