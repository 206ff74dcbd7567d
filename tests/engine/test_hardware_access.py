from itertools import combinations

import pytest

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
    device = next(part for name, part in rig.parts.items() if name.startswith("device"))
    with pytest.raises(ConflictError, match="replaced"):
        rig.do(device.play(0, []))


def test_no_amplitude_over_the_chips_limit_reaches_the_driver(make_rig, script):
    qubit = make_rig(scripted_chip() | {"max_amplitude": 0.05}).run_one(TUNE)
    assert "over the limit of 0.05" in qubit.reason
    assert script.played == []
