"""A coupling's programs on the twin, against known physics, and the truth of its gate."""

from dataclasses import replace

import numpy as np
import pytest

from qubitune.hardware.backend import InstrumentError, Overlap
from qubitune.hardware.program import (
    Align,
    Channel,
    Measure,
    Play,
    Port,
    Program,
    Repeat,
    Shape,
    Sweep,
    Wait,
)
from qubitune.hardware.twin import evolution, truth
from qubitune.hardware.twin.pairs.truth import coupling_truth_of
from qubitune.hardware.zx90 import ZX90, drag_pulse
from qubitune.model.chip import keyed
from tests.hardware.pairs import (
    HIGH,
    LOSSLESS,
    LOW,
    gate_by_hand,
    transfer,
    tuned,
    weak_drive_rates,
)
from tests.hardware.twins import make_twin

DRIVES = [Channel(Port.DRIVE, qubit) for qubit in "01"]


def read(twin, qubit):
    resonator = twin.readout(qubit).resonator
    tone = resonator.good_frequency_ghz, resonator.critical_amplitude / 2
    return Measure(*tone, 384.0, Channel(Port.READOUT, qubit))


def jointly(twin, *steps):
    return Sweep((*steps, Align(), read(twin, "0")), read(twin, "1"))


def flips(twin, *wheres):
    qubits = tuned(twin.pair("0-1", {}))
    pulses = (drag_pulse("drag_pi", qubit, values) for qubit, values in qubits.items())
    return [
        replace(pulse, amplitude=pulse.amplitude * np.array(where))
        for pulse, where in zip(pulses, wheres, strict=True)
    ]


def run(twin, *sweeps, shots=10**9, rest_ns=1e8, overlaps=(), **settings):
    return twin.simulate("0-1", Program(sweeps, shots, rest_ns, **settings), {}, overlaps)


@pytest.mark.parametrize("control", [0, 1])
def test_a_weak_tone_turns_the_target_at_the_rates_of_perturbation_theory(control):
    pair, lengths_ns = replace(LOSSLESS, exchange_ghz=0.004), np.linspace(200, 1000, 5)
    channel, target = Channel(Port.CROSS, str(control)), 1 - control
    tone = Play(
        pair.transmons[target].frequency_ghz, 0.1, lengths_ns, Shape.flat_top(16), 0, 0, channel
    )
    zx, ix = weak_drive_rates(pair, control)

    moved = transfer(pair, (tone,), 5).reshape(5, 3, 3, 3, 3)

    area = 0.1 * pair.transmons[control].rabi_ghz_per_amplitude * (lengths_ns - 16)
    for level, sign in ((0, 1), (1, -1)):
        start, end = ([level, flipped][:: 1 - 2 * control] for flipped in (0, 1))
        expected = np.sin(np.pi * abs(ix + sign * zx) * area) ** 2
        assert moved[:, *end, *start] == pytest.approx(expected, abs=0.01)


def test_an_excited_neighbour_shifts_a_fringe_by_the_static_zz_of_perturbation_theory():
    apart_ghz, waits_ns = HIGH.frequency_ghz - LOW.frequency_ghz, np.linspace(0, 3000, 7)
    gaps_ghz = -apart_ghz - HIGH.anharmonicity_ghz, apart_ghz - LOW.anharmonicity_ghz
    zz_ghz = sum(2 * LOSSLESS.exchange_ghz**2 / gap_ghz for gap_ghz in gaps_ghz)
    x90 = drag_pulse("drag_hpi", "1", tuned(LOSSLESS)["1"])

    moved = transfer(LOSSLESS, (x90, Wait(waits_ns, DRIVES[1]), x90), 7)

    assert moved[:, 1, 0] == pytest.approx(1, abs=1e-3)
    assert moved[:, 4, 3] == pytest.approx(np.cos(np.pi * zz_ghz * (waits_ns + 16)) ** 2, abs=0.02)
    true = coupling_truth_of(LOSSLESS, {}, {}).value("static_zz_interaction")
    assert true == pytest.approx(1e3 * zz_ghz, rel=0.01)


@pytest.mark.parametrize("faults", [(), ("1:short_t2_star",), ("1:spurious_line=100MHz",)])
def test_a_qubit_beside_a_cold_partner_behaves_as_it_does_alone(faults):
    pair = make_twin(*faults).pair("0-1", {})
    partner, qubit = pair.transmons
    pair = replace(pair, transmons=(replace(partner, thermal_population=0.0), qubit))
    carriers_ghz = qubit.frequency_ghz + np.array([0, 0.001, 0.02, 0.1])
    pulse = Play(carriers_ghz, 0.03, 32.0, Shape.FLAT_TOP, channel=DRIVES[1])
    steps = pulse, Wait(1500.0, DRIVES[1]), Repeat((pulse,), 3)

    together = transfer(pair, steps, 4)[:, :3, :2]

    assert together == pytest.approx(evolution.level_transfer(qubit, steps, 4)[..., :2], abs=2e-3)


@pytest.mark.parametrize(("control", "flat_ns"), [(0, 700.0), (1, 1500.0)])
def test_a_gate_built_by_hand_has_the_stated_sign_and_little_error(control, flat_ns):
    pair, qubits = replace(LOSSLESS, exchange_ghz=0.009), tuned(LOSSLESS)
    values, target = gate_by_hand(pair, control, flat_ns), str(1 - control)
    x90 = drag_pulse("drag_hpi", target, qubits[target])
    target_flipped = 1 + 2 * control

    moved = transfer(pair, (*ZX90.stored(values, qubits).steps(), x90))[0]

    assert moved[target_flipped, 0] > 0.98
    assert moved[4 - target_flipped, 4 - target_flipped] > 0.98
    true = coupling_truth_of(pair, values, qubits)
    assert true.gate_error < 0.005
    assert true.value("bell_state_fidelity") > 0.99
    assert true.coherence_limit == pytest.approx(0, abs=1e-5)
    backwards = values | {name: values[name] + np.pi for name in ("cr_phase", "cancel_phase")}
    assert coupling_truth_of(pair, backwards, qubits).gate_error == pytest.approx(0.8, abs=0.01)


def test_the_coherence_limit_of_a_weak_pulse_is_that_of_two_idle_qubits():
    high, low = replace(HIGH, t1_ns=2e5), replace(LOW, t1_ns=4e5, dephasing_per_ns=4e-6)
    pair, qubits = replace(LOSSLESS, transmons=(high, low)), tuned(LOSSLESS)
    values = gate_by_hand(pair)
    rates = sum(0.5 / each.t1_ns + 1 / each.t2_echo_ns for each in pair.transmons)

    limit = coupling_truth_of(pair, values, qubits).coherence_limit

    assert limit == pytest.approx(0.4 * rates * ZX90.stored(values, qubits).gate_ns, rel=0.03)


def test_a_gate_and_its_fidelity_are_judged_by_their_limits():
    twin = make_twin(seed=1)
    pair = twin.pair("0-1", {})
    qubits, gate = tuned(pair), gate_by_hand(pair, control=1)
    stored = keyed("0", qubits["0"]) | keyed("1", qubits["1"])

    def wrong(committed, others=None):
        return truth.wrong_commits(twin, "0-1", committed, {}, {}, stored | (others or {}))

    true = truth.true_values(twin, "0-1", gate | {"zx90_leakage": 0}, {}, {}, stored)
    error = true["gate_error"]

    assert 0.005 < true["coherence_limit"] < error
    assert (true["fault"], true["recoverable"]) == (None, True)
    assert 0 <= true["zx90_leakage"] < 1e-3
    assert wrong(gate | {"zx90_gate_fidelity": 1 - 1.25 * error}) == []
    assert "zx90_gate_fidelity" in wrong({"zx90_gate_fidelity": 1 - 1.35 * error}, gate)[0]
    assert "gate's error" in wrong(gate | {"cr_amplitude": 1.3 * gate["cr_amplitude"]})[0]
    assert wrong(gate, {"Q1.drag_pi_amplitude": 1.1 * qubits["1"]["drag_pi_amplitude"]})
    assert wrong(gate, {"Q0.qubit_frequency": qubits["0"]["qubit_frequency"] + 0.003})


def test_single_shots_of_a_bell_state_are_correlated_and_their_means_are_the_averaged_readings():
    twin = make_twin(seed=1)
    pair = twin.pair("0-1", {})
    qubits = tuned(pair)
    gate = ZX90.stored(gate_by_hand(pair, control=1), qubits)
    x90s = [drag_pulse("drag_hpi", qubit, values) for qubit, values in qubits.items()]
    bell, product = jointly(twin, *x90s, *gate.steps()), jointly(twin, *x90s)
    ends = jointly(twin, *flips(twin, [0, 1], [0, 1]))

    *shots, _ = run(twin, bell, product, ends, shots=4000, single_shot=True)
    *means, (low, high) = run(twin, bell, product, ends)

    assert shots[0].shape == (1, 2, 4000)
    excited = [((each[0].T - low) / (high - low)).real for each in shots]
    assert np.cov(excited[0].T)[0, 1] < -0.15
    assert np.cov(excited[1].T)[0, 1] == pytest.approx(0, abs=0.04)
    for each, mean in zip(excited, means, strict=True):
        assert each.mean(axis=0) == pytest.approx(((mean[0] - low) / (high - low)).real, abs=0.05)


def test_a_tone_sees_the_other_qubit_only_through_a_resonator_near_it():
    def seen(*faults):
        twin = make_twin(*faults)
        steps = *flips(twin, [0, 1, 0], [0, 0, 1]), Align()
        ((rest, own, other),) = run(twin, Sweep(steps, read(twin, "0")))
        return abs(other - rest) / abs(own - rest)

    assert seen() < 0.02 < 0.2 < seen("0:overlapping_resonators=2MHz")


def test_a_short_rest_leaves_excitation_to_the_next_point_or_to_the_same_one():
    def left(**options):
        twin = make_twin(**options)
        sweep, rest_ns = (
            jointly(twin, *flips(twin, [0, 1], [0, 0])),
            twin.transmon("0", {}, 0).t1_ns,
        )
        ((low, high),), ((after, _),) = run(twin, sweep), run(twin, sweep, rest_ns=rest_ns)
        return ((after - low) / (high - low)).real[0]

    kept = np.exp(-1)
    assert left() == pytest.approx(kept / (1 + kept**2), abs=0.02)
    assert left(ordered_shots=False) == pytest.approx(0, abs=0.005)


def test_a_second_joint_readout_finds_what_the_first_left():
    twin = make_twin(seed=1)
    x90 = drag_pulse("drag_hpi", "1", tuned(twin.pair("0-1", {}))["1"])
    twice = jointly(twin, x90, Align(), read(twin, "0"), read(twin, "1"))

    ((shots,),) = run(twin, twice, shots=4000, single_shot=True)

    together = np.abs(np.corrcoef(shots))
    assert shots.shape == (4, 4000)
    assert together[1, 3] > 0.15 > 0.06 > together[0, 3]


def test_a_job_beside_either_qubit_disturbs_a_coupling_and_the_other_way_round():
    twin = make_twin()
    x90 = drag_pulse("drag_hpi", "1", tuned(twin.pair("0-1", {}))["1"])
    fringe = jointly(twin, x90, Wait(np.array([0.0, 1000.0]), DRIVES[1]), x90)
    beside = Overlap("4-5", Program((fringe,), 1), 1.0)

    (alone,), (disturbed,) = run(twin, fringe), run(twin, fringe, overlaps=[beside])

    assert abs(np.diff(disturbed[:, 1])) > 3 * abs(np.diff(alone[:, 1]))
    assert [twin.disturbs(*each) for each in [("4-5", "0-1"), ("4", "0-1"), ("0-1", "4")]] == [
        1
    ] * 3
    assert not twin.disturbs("14-15", "0-1")


def test_a_qubits_jump_and_passing_errors_reach_its_couplings():
    twin, history = make_twin("0:frequency_jump=2MHz", "1:instrument_error=2"), {}
    jumped = twin.pair("0-1", {"Q0.jobs": 5, "Q0.jumps_after_jobs": 3})
    failures = 0

    for _ in range(20):
        try:
            twin.simulate("0-1", Program((jointly(twin),), 1), history, ())
        except InstrumentError:
            failures += 1

    assert failures == 2
    assert jumped.frequencies_ghz - twin.pair("0-1", {}).frequencies_ghz == pytest.approx(
        [0.002, 0]
    )


def test_a_spectator_spoils_the_gate_by_its_frequency_and_beyond_the_coherence_limit():
    def excesses(*faults):
        pair = make_twin(*faults, seed=1).pair("0-1", {})

        true = coupling_truth_of(pair, gate_by_hand(pair, control=1), tuned(pair))
        alone = replace(true, pair=replace(pair, spectators=((), ())))
        return true.gate_error - alone.gate_error, true.coherence_limit / alone.coherence_limit

    assert excesses()[0] < 1e-4
    added, limit_ratio = excesses("coupling:0-1:spectator_collision=100kHz")
    assert added > 0.1
    assert limit_ratio < 1
