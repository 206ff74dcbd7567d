"""The twin's propagators against QuTiP's integration of the same master equation."""

from dataclasses import replace

import numpy as np
import pytest
import qutip

from qubitune.hardware.program import Lookup, Play, Repeat, Shape, ShiftPhase, Wait, envelope
from qubitune.hardware.twin import gates
from qubitune.hardware.twin.evolution import level_transfer
from qubitune.hardware.twin.transmon import Transmon

LOWER = qutip.destroy(3)
NUMBER = LOWER.dag() * LOWER
QUBIT = Transmon(8.0, -0.35, 0.25, 900.0, 8e-4, 0.0, thermal_population=0.06, compression=0.3)


def integrate(transmon, steps, state):
    """In the qubit's frame throughout, with each carrier's phase written out."""
    idle = np.pi * transmon.anharmonicity_ghz * NUMBER * (NUMBER - 1)
    down, up, _ = np.sqrt(transmon.thermal_state / transmon.t1_ns)
    jumps = [down * LOWER, up * qutip.projection(3, 1, 0)]
    jumps.append(NUMBER * np.sqrt(2 * transmon.dephasing_per_ns))
    now_ns = shift_rad = 0.0
    for step in steps:
        if isinstance(step, ShiftPhase):
            shift_rad += step.angle_rad
            continue
        hamiltonian = idle
        if isinstance(step, Play):
            times = np.linspace(0, step.duration_ns, 801)
            height = envelope(step.shape, step.duration_ns, times)
            beat = 2 * np.pi * (transmon.frequency_ghz - step.frequency_ghz) * (now_ns + times)
            drive = step.amplitude * (height + 1j * step.beta * np.gradient(height, times))
            drive *= 1 - transmon.compression * np.abs(drive) ** 2
            drive *= np.pi * transmon.rabi_ghz_per_amplitude
            drive *= np.exp(1j * (step.phase_rad + shift_rad + beat))
            terms = [idle, [LOWER.dag(), drive], [LOWER, drive.conj()]]
            hamiltonian = qutip.QobjEvo(terms, tlist=times)
        options = {"atol": 1e-9, "rtol": 1e-8, "nsteps": 100_000}
        span = [0, step.duration_ns]
        state = qutip.mesolve(hamiltonian, state, span, jumps, options=options).final_state
        now_ns += step.duration_ns
    return state


def populations(transmon, steps, level=0):
    return integrate(transmon, steps, qutip.fock_dm(3, level)).diag().real


def random_steps(rng, carriers):
    steps = []
    for _ in range(6):
        shape = (Shape.SQUARE, Shape.FLAT_TOP, Shape.GAUSSIAN)[rng.integers(3)]
        amplitude, duration_ns = rng.uniform(0.02, 0.5), rng.uniform(6, 40)
        phase, beta = rng.uniform(-3, 3), rng.uniform(-1, 1)
        steps += [
            Play(rng.choice(carriers), amplitude, duration_ns, shape, phase, beta),
            ShiftPhase(rng.uniform(-3, 3)),
            Wait(rng.uniform(1, 40)),
        ]
    return tuple(steps)


@pytest.mark.parametrize("seed", range(9))
def test_random_sequences_agree(seed):
    rng = np.random.default_rng(seed)
    transmon = replace(QUBIT, anharmonicity_ghz=rng.uniform(-0.45, -0.3))
    carriers = 8 + rng.uniform(-0.02, 0.02) + transmon.anharmonicity_ghz * np.array([0, 1, 0.5])
    steps, level = random_steps(rng, carriers[: 1 + seed % 3]), seed // 3

    expected = populations(transmon, steps, level)

    assert expected[2] > 1e-3
    assert level_transfer(transmon, steps, 1)[0, :, level] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("second_carrier_ghz", [8.003, 7.66])
def test_swept_repeats_and_lookups_agree(second_carrier_ghz):
    first = (Play(8.003, 0.12, 16.0, Shape.GAUSSIAN, beta=0.2), ShiftPhase(0.7))
    second = (Wait(5.0), Play(second_carrier_ghz, 0.05, 32.0, Shape.FLAT_TOP, 1.0))
    counts, indices = np.array([0, 3]), (np.array([1, 0, 0]), np.array([], dtype=int))
    steps = (Repeat(first + second, counts), Lookup((first, second), indices))

    expected = [populations(QUBIT, flat) for flat in (second + first * 2, (first + second) * 3)]

    assert level_transfer(QUBIT, steps, 2)[:, :, 0] == pytest.approx(np.array(expected), abs=1e-3)


def test_a_long_lookup_equals_its_steps_written_out():
    blocks = tuple((ShiftPhase(a), Play(8.001, 0.1, 16.0, Shape.GAUSSIAN)) for a in (0.0, 1.0))
    indices = np.random.default_rng(0).integers(2, size=75)
    flat = tuple(step for index in indices for step in blocks[index])

    looked_up = level_transfer(QUBIT, (Lookup(blocks, (indices,)),), 1)

    assert looked_up == pytest.approx(level_transfer(QUBIT, flat, 1), abs=1e-9)


def test_slow_noise_agrees_with_an_average_over_frequencies():
    noisy = replace(QUBIT, t1_ns=5000.0, dephasing_per_ns=1e-4, wander_rad_per_ns=1e-3)
    pulse = Play(8.0005, 0.05, 32.0, Shape.FLAT_TOP)
    steps = (pulse, Wait(900.0), pulse)
    nodes, weights = np.polynomial.hermite_e.hermegauss(7)

    each = [
        populations(replace(noisy, frequency_ghz=8 + x * 1e-3 / 2 / np.pi), steps) for x in nodes
    ]

    expected = np.average(each, axis=0, weights=weights)
    assert level_transfer(noisy, steps, 1)[0, :, 0] == pytest.approx(expected, abs=1e-3)


def test_the_true_gate_error_is_the_mean_over_the_six_cardinal_states():
    gate, amplitude, beta = gates.GATES["drag_hpi"], 0.125, -0.4
    pulse = Play(8.0, amplitude, gate.length_ns, gate.shape, beta=beta)
    ideal = np.array([[1, -1j], [-1j, 1]]) / np.sqrt(2)
    fidelities = []
    for vector in [(1, 0), (0, 1), (1, 1), (1, -1), (1, 1j), (1, -1j)]:
        start, wanted = (qutip.Qobj([*v, 0]).unit() for v in (vector, ideal @ vector))
        fidelities.append(qutip.expect(wanted.proj(), integrate(QUBIT, [pulse], start.proj())))

    error = gates.gate_error(QUBIT, gate, amplitude, beta)[0]

    assert error == pytest.approx(1 - np.mean(fidelities), abs=1e-5)
