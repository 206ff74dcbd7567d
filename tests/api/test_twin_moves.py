import pytest

from qubitune import BadInputError, Lab
from tests.hardware.twins import make_twin, transmon_of

RAMSEY = [{"id": "ramsey", "task": "CheckRamsey"}]
UNMOVED_GHZ = transmon_of(make_twin()).frequency_ghz


@pytest.fixture
def measure(tmp_path):
    """How far qubit 0 is found from where it was made, in kHz."""

    def measure(*faults):
        with Lab("twin-16", state=tmp_path, use_ray=False, placed_faults=faults) as lab:
            report = lab.run(RAMSEY, "0", quiet=True)
            assert not lab.wrong_commits(report)
            measure.twin = lab.backend
        return (report.qubits["0"].committed["qubit_frequency"] - UNMOVED_GHZ) * 1e6

    return measure


def test_a_fault_moves_a_calibrated_twin_once_and_for_good(measure):
    jump, back = "0:detuned=300kHz", "0:ramsey_alias=-1MHz"
    found_khz = [measure(*faults) for faults in ([], [jump], [], [jump], [back])]
    assert found_khz == pytest.approx([0, 300, 300, 300, -700], abs=30)


def test_a_fault_that_spoiled_the_first_values_moves_nothing_later(measure):
    assert [measure("0:detuned=300kHz") for _ in range(2)] == pytest.approx([0, 0], abs=30)


def test_a_resonator_moves_too(measure):
    measure()
    before_ghz = measure.twin.readout("1").resonator.frequency_ghz
    measure("1:moved_resonator=2MHz")
    measure()
    assert measure.twin.readout("1").resonator.frequency_ghz - before_ghz == pytest.approx(0.002)


@pytest.mark.parametrize("moves", [3, ["0:dead"], ["99:detuned=1MHz"]])
def test_moves_that_no_state_wrote_are_refused(moves):
    with pytest.raises(BadInputError, match="use placed_faults"):
        make_twin(moves=moves)
