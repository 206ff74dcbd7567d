"""The pair twin against QuTiP, with a Hamiltonian, envelopes and timing written out here."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import qutip

from qubitune.hardware.program import (
    Align,
    Lookup,
    Play,
    Repeat,
    Shape,
    ShiftPhase,
    Wait,
)
from qubitune.hardware.twin.pairs.pair import Pair
from qubitune.hardware.twin.pairs.truth import coupling_truth_of
from qubitune.hardware.twin.transmon import Transmon
from qubitune.hardware.zx90 import ZX90
from tests.hardware.pairs import CHANNELS, HIGH, LOSSLESS, LOW, gate_by_hand, transfer, tuned

SHAPES = [Shape.SQUARE, Shape.flat_top(8.0), Shape.GAUSSIAN]
APART_GHZ = {"usual": 0.85, "straddling": 0.12, "0-1": 0.03, "1-2": 0.36, "two-photon": 0.18}


def lowering(count):
    eye, lower = qutip.qeye(3), qutip.destroy(3)
    return [qutip.tensor([lower if at == q else eye for at in range(count)]) for q in range(count)]


def dressed(bare_ghz, transmons, exchanges_ghz):
    """The first transmon is coupled to each other one. Gives the energies, in GHz, and states."""
    lower = lowering(len(transmons))
    hamiltonian = sum(
        f * a.dag() * a + each.anharmonicity_ghz / 2 * a.dag() ** 2 * a**2
        for f, each, a in zip(bare_ghz, transmons, lower, strict=True)
    )
    for exchange_ghz, b in zip(exchanges_ghz, lower[1:], strict=True):
        hamiltonian += exchange_ghz * (lower[0].dag() * b + b.dag() * lower[0])
    energies_ghz, states = np.linalg.eigh(hamiltonian.full().real)
    most_like = np.abs(states).argmax(axis=1)
    assert len(set(most_like)) == len(most_like)
    return energies_ghz[most_like], states[:, most_like] * np.sign(np.diag(states[:, most_like]))


class Device:
    """In the dressed basis, and in the frame of the qubits' mean frequency."""

    def __init__(self, transmons, exchanges_ghz, reach):
        """`reach[line][qubit]` is the share of a line's drive that a qubit gets."""
        self.transmons, lower = transmons, lowering(len(transmons))
        lines_ghz = np.array([each.frequency_ghz for each in transmons])
        singles, bare_ghz = 3 ** np.arange(len(transmons))[::-1], lines_ghz.copy()
        for _ in range(25):
            energies_ghz, states = dressed(bare_ghz, transmons, exchanges_ghz)
            bare_ghz += lines_ghz - energies_ghz[singles]
        self.frame_ghz, dims = lines_ghz.mean(), lower[0].dims
        quanta = sum(a.dag() * a for a in lower)
        self.idle = 2 * np.pi * (qutip.qdiags(energies_ghz, 0, dims) - self.frame_ghz * quanta)
        self.drives, self.jumps = [], []
        for line, shares in enumerate(reach):
            bare = sum(share * a.dag() for share, a in zip(shares, lower, strict=True))
            drive = states.T @ bare.full() @ states
            drive *= np.pi * transmons[line].rabi_ghz_per_amplitude / drive[singles[line], 0]
            self.drives.append(qutip.Qobj(drive, dims).to("csr").tidyup(1e-12))
        for each, a in zip(transmons, lower, strict=True):
            warm, number = each.thermal_population, a.dag() * a
            self.jumps += [
                np.sqrt((1 - warm) / each.t1_ns) * a,
                np.sqrt(warm / each.t1_ns) * a.dag() * (1 - number) * (2 - number) / 2,
                np.sqrt(2 * each.dephasing_per_ns) * number,
            ]
        self.lower = lower

    @classmethod
    def of(cls, pair):
        reach = [[1, pair.crosstalk[0]], [pair.crosstalk[1], 1]]
        return cls(pair.transmons, [pair.exchange_ghz], reach)

    def play(self, steps, state, detunings=(0, 0), decays=True):
        pulses, end_ns = timed(steps)
        idle = self.idle + sum(d * a.dag() * a for d, a in zip(detunings, self.lower, strict=False))
        edges = {0, end_ns, *(at + end for at, p, _ in pulses for end in (0, p.duration_ns))}
        for start, end in itertools.pairwise(sorted(edges)):
            times, terms = np.linspace(start, end, int(40 * (end - start)) + 8), [idle]
            for line, drive in enumerate(self.drives):
                own = [
                    self.signal(pulse, phase, times - at, times)
                    for at, pulse, phase in pulses
                    if pulse.channel.qubit == str(line)
                    and at < (start + end) / 2 < at + pulse.duration_ns
                ]
                if own:
                    power = np.minimum(np.abs(sum(own)) ** 2, 1)
                    signal = sum(own) * (1 - self.transmons[line].compression * power)
                    terms += [[drive, signal], [drive.dag(), signal.conj()]]
            options = {"atol": 1e-8, "rtol": 1e-7, "nsteps": 10**6, "normalize_output": False}
            hamiltonian, jumps = qutip.QobjEvo(terms, tlist=times), self.jumps * decays
            state = qutip.mesolve(hamiltonian, state, [start, end], jumps, options=options)
            state = state.final_state
        return state

    def signal(self, pulse, phase_rad, own_ns, times_ns):
        length_ns, shape = pulse.duration_ns, pulse.shape
        height, slope = np.ones_like(own_ns), 0
        if shape.kind == "gaussian":
            x = (own_ns / length_ns - 0.5) / shape.sigma
            floor = shape.lowered * np.exp(-1 / (8 * shape.sigma**2))
            height = (np.exp(-(x**2) / 2) - floor) / (1 - floor)
            slope = -x * np.exp(-(x**2) / 2) / (1 - floor) / (shape.sigma * length_ns)
        elif shape.kind == "flat_top":
            ramp_ns = min(shape.ramp_ns, length_ns / 2)
            angle = np.pi * np.minimum(np.minimum(own_ns, length_ns - own_ns) / ramp_ns, 1)
            height = (1 - np.cos(angle)) / 2
            slope = np.pi / (2 * ramp_ns) * np.sin(angle) * np.sign(length_ns / 2 - own_ns)
        carrier = 2 * np.pi * (self.frame_ghz - pulse.frequency_ghz) * times_ns
        turn = np.exp(1j * (phase_rad + carrier))
        return pulse.amplitude * (height + 1j * pulse.beta * slope) * turn


def timed(steps):
    """Each pulse with its start and phase, and the end of the last step."""
    free_ns, shift_rad, pulses = dict.fromkeys(CHANNELS, 0.0), dict.fromkeys(CHANNELS, 0.0), []
    for step in steps:
        if isinstance(step, Align):
            free_ns = dict.fromkeys(CHANNELS, max(free_ns.values()))
        elif isinstance(step, ShiftPhase):
            shift_rad[step.channel] += step.angle_rad
        else:
            if isinstance(step, Play):
                phase_rad = step.phase_rad + shift_rad[step.channel]
                pulses.append((free_ns[step.channel], step, phase_rad))
            free_ns[step.channel] += step.duration_ns
    return pulses, max(free_ns.values())


def random_pair(rng, apart_ghz):
    def transmon(frequency_ghz):
        return Transmon(
            frequency_ghz + rng.normal(0, 0.002),
            anharmonicity_ghz=rng.uniform(-0.37, -0.35),
            rabi_ghz_per_amplitude=rng.uniform(0.15, 0.4),
            t1_ns=rng.uniform(3e3, 2e4),
            dephasing_per_ns=rng.uniform(0, 2e-4),
            wander_rad_per_ns=0.0,
            thermal_population=rng.uniform(0, 0.06),
            compression=rng.uniform(0, 0.3),
        )

    transmons = tuple(map(transmon, rng.permutation([8.0, 8.0 + apart_ghz])))
    crosstalk = rng.uniform(0, 0.1, 2) * np.exp(2j * np.pi * rng.random(2))
    return Pair(transmons, rng.uniform(0.007, 0.012), tuple(crosstalk))


def random_layer(rng, pair):
    """Pulses on two or three channels, which overlap in part."""
    steps = []
    for at in rng.permutation(4)[: rng.integers(2, 4)]:
        channel, is_cross = CHANNELS[at], at > 1
        frequency_ghz = pair.transmons[(at + is_cross) % 2].frequency_ghz + 0.001
        amplitude = rng.uniform(0.2, 0.6) if is_cross else rng.uniform(0.02, 0.2)
        duration_ns, shape = 2.0 * rng.integers(5, 20 + 25 * is_cross), SHAPES[rng.integers(3)]
        phase_rad, beta = rng.uniform(-3, 3), rng.uniform(-1, 1)
        steps += [
            Wait(2.0 * rng.integers(6), channel),
            ShiftPhase(rng.uniform(-3, 3), channel),
            Play(frequency_ghz, amplitude, duration_ns, shape, phase_rad, beta, channel),
        ]
    return (*steps, Align())


def populations(pair, steps, start=(0, 0), **options):
    state = qutip.basis([3, 3], list(start)).proj()
    return Device.of(pair).play(steps, state, **options).diag().real


def random_difference(seed, apart_ghz):
    rng = np.random.default_rng(seed)
    pair, start = random_pair(rng, apart_ghz), rng.integers([3, 2]).tolist()
    steps = sum((random_layer(rng, pair) for _ in range(4)), ())
    expected = populations(pair, steps, start)
    assert expected[3 * start[0] + start[1]] < 0.99
    return np.abs(transfer(pair, steps)[0, :, 3 * start[0] + start[1]] - expected).max()


@pytest.mark.parametrize(
    ("seed", "apart"), list(zip([0, 100, 110, 101, 110], APART_GHZ, strict=True))
)
def test_random_programs_agree(seed, apart):
    assert random_difference(seed, APART_GHZ[apart]) < 1e-3


def test_swept_values_repeats_and_lookups_agree():
    pair = random_pair(np.random.default_rng(7), 0.3)
    one, other = (each.frequency_ghz for each in pair.transmons)
    both = (
        Play(one, 0.1, 16.0, Shape.GAUSSIAN, channel=CHANNELS[0]),
        Play(other, 0.1, 16.0, Shape.GAUSSIAN, channel=CHANNELS[1]),
        ShiftPhase(0.9, CHANNELS[1]),
        Align(),
    )
    turn = (ShiftPhase(0.4, CHANNELS[2]), Wait(6.0, CHANNELS[0]), Align())

    def cross(amplitude, length_ns):
        return Play(other, amplitude, length_ns, SHAPES[1], channel=CHANNELS[2]), *turn

    swept = Repeat(cross(np.array([0.4, -0.3]), np.array([60.0, 12.0])), np.array([1, 2]))
    steps = *both, swept, Lookup((both, turn), (np.array([1, 0]), np.array([0, 1, 0])))
    written_out = (
        both + cross(0.4, 60.0) + turn + both,
        both + cross(-0.3, 12.0) * 2 + both + turn + both,
    )

    expected = np.array([populations(pair, each) for each in written_out])

    assert transfer(pair, steps, 2)[:, :, 0] == pytest.approx(expected, abs=1e-3)


def test_slow_noise_agrees_with_an_average_over_both_frequencies():
    pair = random_pair(np.random.default_rng(8), 0.12)
    one, other = (replace(each, t1_ns=1e12, dephasing_per_ns=0.0) for each in pair.transmons)
    noisy = replace(one, wander_rad_per_ns=3e-3), replace(other, defect_splitting_ghz=1e-3)
    pair = replace(pair, transmons=noisy)
    turns = [
        Play(each.frequency_ghz, 0.05, 16.0, Shape.GAUSSIAN, channel=channel)
        for each, channel in zip(noisy, CHANNELS, strict=False)
    ]
    cross = Play(other.frequency_ghz, 0.1, 200.0, SHAPES[1], channel=CHANNELS[2])
    steps = *turns, Align(), cross, Wait(100.0, CHANNELS[2]), Align(), *turns
    device, ground = Device.of(pair), qutip.basis([3, 3], [0, 0])
    nodes, weights = np.polynomial.hermite_e.hermegauss(5)

    each = [
        np.abs(device.play(steps, ground, (3e-3 * x, side * np.pi * 1e-3), False).full()) ** 2
        for x in nodes
        for side in (-1, 1)
    ]

    expected = np.average(each, axis=0, weights=np.repeat(weights, 2))[:, 0]
    assert transfer(pair, steps)[0, :, 0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("apart_ghz", [0.001, 0.02])
def test_a_gate_has_about_the_error_that_three_transmons_give_it(apart_ghz):
    pair, qubits = replace(LOSSLESS, exchange_ghz=0.009), tuned(LOSSLESS)
    spectator = replace(LOW, frequency_ghz=LOW.frequency_ghz + apart_ghz)
    values = gate_by_hand(pair, flat_ns=150.0)
    gate, inside = ZX90.stored(values, qubits), np.array([0, 1, 3, 4])
    reach = [[1, pair.crosstalk[0], 0.03], [pair.crosstalk[1], 1, 0]]

    def error(exchange_ghz):
        device = Device((HIGH, LOW, spectator), [pair.exchange_ghz, exchange_ghz], reach)
        starts = (qutip.basis([3, 3, 3], [at // 3, at % 3, 0]) for at in inside.tolist())
        ends = [device.play(gate.steps(), start, decays=False).full() for start in starts]
        turns = [HIGH.frequency_ghz - device.frame_ghz, LOW.frequency_ghz - device.frame_ghz]
        back = np.exp(2j * np.pi * gate.gate_ns * (turns @ np.array(np.divmod(inside, 3))))
        krauses = np.hstack(ends).reshape(9, 3, 4)[inside].swapaxes(0, 1) * back[:, None]
        ideal = (-0.25j * np.pi * qutip.tensor(qutip.sigmaz(), qutip.sigmax())).expm().full()
        return 1 - sum(abs(np.vdot(ideal, k)) ** 2 + np.vdot(k, k).real for k in krauses) / 20

    watched = replace(pair, spectators=((Pair((HIGH, spectator), 0.01, (0.03, 0)),), ()))
    alone, beside = (coupling_truth_of(each, values, qubits) for each in (pair, watched))

    assert alone.gate_error == pytest.approx(lone_error := error(0.0), abs=3e-4)
    assert 0.4 < (beside.gate_error - alone.gate_error) / (error(0.01) - lone_error) < 2.5
    assert beside.coherence_limit == pytest.approx(0, abs=1e-5)
