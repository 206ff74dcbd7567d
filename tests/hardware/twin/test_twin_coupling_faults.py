from collections import Counter

import numpy as np
import pytest

from qubitune.hardware.twin.faults import CouplingKind, deal
from qubitune.hardware.twin.savable import is_savable
from qubitune.model.chip import qubits_of
from qubitune.model.errors import BadInputError
from tests.hardware.twins import make_twin, transmon_of


def savable_controls(twin, coupling="0-1"):
    qubits, exchange_ghz = qubits_of(coupling), twin.fabrication.exchange_ghz(coupling)
    return {
        control
        for control, target in (qubits, qubits[::-1])
        if is_savable(
            transmon_of(twin, control).without(target), transmon_of(twin, target), exchange_ghz
        )
    }


def test_the_share_of_couplings_is_met_with_every_kind_and_moves_only_healthy_qubits():
    twin, plain = make_twin(name="twin-144", faults=0.25), make_twin(name="twin-144")
    chip, stale = twin.fabrication.chip, twin.initial_values()
    kinds = Counter(fault.kind for fault in twin.fabrication.coupling_faults.values())
    assert kinds.total() == 66
    assert set(kinds) == set(CouplingKind) - {CouplingKind.CZ_DEFECT}
    assert twin.fabrication.faults == deal(chip, 0, 0.25, {})
    assert not plain.fabrication.coupling_faults

    unmoved = type(twin.fabrication)(chip, 0, twin.fabrication.faults)
    now = {qubit: transmon_of(twin, qubit).frequency_ghz for qubit in chip.qubits}
    moved = [q for q in chip.qubits if now[q] != unmoved.transmon(q).frequency_ghz]
    assert len(moved) > 15
    assert twin.fabrication.faults.keys().isdisjoint(moved)
    for qubit in moved:
        assert abs(now[qubit] - chip.design_of(qubit)["qubit_frequency"]) <= 0.6
        assert abs(now[qubit] - stale[qubit]["qubit_frequency"]) <= 0.002


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("kind", "line", "controls"), [("collision_12", 1, set()), ("collision_two_photon", 0.5, {"0"})]
)
def test_a_collision_puts_the_higher_qubits_line_beside_the_lower(seed, kind, line, controls):
    twin = make_twin(f"coupling:Q01-Q00:{kind}=-3MHz", seed=seed)
    low, high = transmon_of(twin, "0"), transmon_of(twin, "1")
    line_ghz = high.frequency_ghz + line * high.anharmonicity_ghz
    assert line_ghz - low.frequency_ghz == pytest.approx(-0.003)
    assert savable_controls(twin) == controls
    assert twin.fabrication.coupling_fault("0-1") == (kind, bool(controls))


def test_colliding_qubits_push_each_other_apart():
    twin = make_twin("coupling:0-1:collision_01=1kHz")
    apart_ghz = transmon_of(twin, "1").frequency_ghz - transmon_of(twin, "0").frequency_ghz
    assert apart_ghz == pytest.approx(2 * twin.fabrication.exchange_ghz("0-1"))
    assert twin.fabrication.coupling_fault("0-1") == ("collision_01", False)


@pytest.mark.parametrize("kind", ["spectator_collision", "reversed_only"])
def test_some_faults_leave_only_the_slower_direction(kind):
    assert savable_controls(make_twin()) == {"0", "1"}
    twin = make_twin(f"coupling:0-1:{kind}")
    assert savable_controls(twin) == {"0"}
    assert twin.fabrication.coupling_fault("0-1") == (kind, True)

    listed = make_twin(f"coupling:0-1:{kind}", changes={"coupling_direction": "listed"})
    assert listed.fabrication.coupling_fault("0-1") == (kind, False)


def test_a_notch_takes_the_drive_at_the_other_qubit_alone():
    twin = make_twin("coupling:0-1:reversed_only=1%")
    control, target = transmon_of(twin, "1"), transmon_of(twin, "0")
    carriers_ghz = np.array([control.frequency_ghz, target.frequency_ghz])
    assert control.line_gain(carriers_ghz) == pytest.approx([1, 0.01])
    assert target.line_gain(carriers_ghz) == pytest.approx([1, 1])


def test_weak_missing_and_leaky_couplings_are_as_strong_as_asked():
    chip = make_twin(
        "coupling:0-1:weak_coupling=2MHz",
        "coupling:0-2,2-3:missing_coupling",
        "coupling:1-3:strong_crosstalk=40%",
        "coupling:4-5:weak_coupling=10kHz",
        "15:dead",
    ).fabrication
    assert [chip.exchange_ghz(each) for each in ("0-1", "0-2", "2-3")] == [0.002, 0, 0]
    assert [abs(chip.crosstalk(*pair)) for pair in ("13", "31")] == pytest.approx([0.4, 0.4])
    assert [chip.coupling_fault(each) for each in ("0-1", "0-2", "1-3", "4-5", "14-15")] == [
        ("weak_coupling", True),
        ("missing_coupling", False),
        ("strong_crosstalk", True),
        ("weak_coupling", False),
        (None, False),
    ]


@pytest.mark.parametrize(
    ("placed", "expected"),
    [
        (["coupling:0-3:weak_coupling"], "has no coupling 0-3"),
        (["coupling:0:weak_coupling"], "0 is a qubit"),
        (["coupling:0-1"], "is not a fault; write"),
        (["coupling:0-1:colision_12"], "did you mean 'collision_12'"),
        (["coupling:0-1:dead"], "dead is a fault of a qubit"),
        (["0-1:collision_12"], "is a fault of a coupling; write"),
        (["coupling:0-1:weak_coupling=1GHz"], "1kHz to 7MHz"),
        (["coupling:0-1:reversed_only=5"], "a share from 0.1%"),
        (["coupling:0-1:missing_coupling=1"], "has no strength"),
        (["coupling:all:weak_coupling", "coupling:1-0:collision_01"], "0-1 already has weak"),
        (["0-1:short_t1", "coupling:0-1:collision_01"], r"\[1\]: coupling 0-1 cannot have"),
    ],
)
def test_a_misplaced_fault_is_refused_with_its_fix(placed, expected):
    with pytest.raises(BadInputError, match=expected):
        make_twin(*placed)
