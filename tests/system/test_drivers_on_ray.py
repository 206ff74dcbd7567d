import pytest

from qubitune import Lab
from qubitune.model.errors import ConflictError
from tests.support.faulty import RABI, faulty_chip


def lab_on_ray(state, **options):
    return Lab(faulty_chip(timeout_s=1, **options), state=state, runner_actors=1)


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
