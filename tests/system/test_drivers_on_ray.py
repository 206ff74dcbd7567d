import pytest

from qubitune import Lab
from qubitune.model.errors import ConflictError
from tests.support.faulty import RABI, faulty_chip


def lab_on_ray(state, timeout_s=2, **options):
    return Lab(faulty_chip(timeout_s, **options), state=state, runner_actors=1)


def test_a_driver_that_hangs_or_exits_is_quarantined_for_every_state(shared_ray, tmp_path):
    with lab_on_ray(tmp_path / "a", during="run", fails="hang") as lab:
        assert "it hung" in lab.run(RABI, yes=True, quiet=True).qubits["0"].reason
    with lab_on_ray(tmp_path / "b", during="run", fails="exit") as lab:
        assert "it hung" in lab.stored()["0"].quarantined
        assert lab.clear_quarantine() == ["0"]
        assert "end the process" in lab.run(RABI, yes=True, quiet=True).qubits["0"].reason


def test_a_driver_that_hangs_in_connecting_is_reported(shared_ray, tmp_path):
    lab = lab_on_ray(tmp_path, during="connect", fails="hang")
    with lab, pytest.raises(ConflictError, match="could not connect: TimeoutError"):
        lab.run(RABI, yes=True, quiet=True)


def test_saturated_data_gives_no_value(shared_ray, tmp_path):
    with lab_on_ray(tmp_path, timeout_s=600, clips_at=0.7) as lab:
        qubit = lab.run(RABI, yes=True, quiet=True).qubits["0"]
    assert "the readout is saturated" in qubit.reason and not qubit.committed
