"""What a mate does to a qubit in an aligned program, against QuTiP's integration."""

from dataclasses import replace

import numpy as np
import pytest
import qutip

from qubitune.hardware.alignment import aligned
from qubitune.hardware.program import (
    Lookup,
    Measure,
    Play,
    Program,
    Repeat,
    Shape,
    ShiftPhase,
    Sweep,
    Wait,
    envelope,
)
from qubitune.hardware.spectra import spectrum_ns
from qubitune.hardware.timeline import shots_of
from qubitune.hardware.twin import gates
from qubitune.hardware.twin.evolution import level_transfer
from qubitune.hardware.twin.joined.disturbance import Mate, ending
from qubitune.hardware.twin.joined.pulse_table import pulse_table
from qubitune.hardware.twin.joined.track import Track
from qubitune.hardware.twin.transmon import Transmon

QUBIT = Transmon(8.0, -0.35, 0.25, 1e9, 0.0, 0.0)
READ = Measure(10.0, 0.1, 384.0)
AMPLITUDE, BETA = gates.best_drag(QUBIT, gates.GATES["drag_hpi"])
OPTIONS = {"atol": 1e-8, "rtol": 1e-7, "nsteps": 10**6, "max_step": 1.0}


def x90(frequency_ghz=8.0, phase_rad=0.0):
    return Play(frequency_ghz, AMPLITUDE, 16.0, Shape.GAUSSIAN, phase_rad, BETA)


def random_gates(frequency_ghz, seed, count=24):
    blocks = tuple((ShiftPhase(k * np.pi / 2), x90(frequency_ghz)) for k in range(4))
    return (Lookup(blocks, (np.random.default_rng(seed).integers(4, size=count),)),)


def drive(program, frame_ghz, times_ns):
    """Half the Rabi rate, with its phase."""
    result = np.zeros(len(times_ns), dtype=complex)
    for start_ns, pulse, phase_rad in shots_of(program)[0].pulses:
        inside = (times_ns >= start_ns) & (times_ns < start_ns + pulse.duration_ns)
        now_ns = times_ns[inside]
        height = envelope(pulse.shape, pulse.duration_ns, now_ns - start_ns)
        beat_rad = 2 * np.pi * (frame_ghz - pulse.frequency_ghz) * now_ns
        shaped = height + 1j * pulse.beta * np.gradient(height, now_ns)
        result[inside] = pulse.amplitude * shaped * np.exp(1j * (phase_rad + beat_rad))
    return np.pi * QUBIT.rabi_ghz_per_amplitude * result


def integrated(own, other, mate_ghz, share, zz_ghz):
    """The qubit's populations. The mate has two levels."""
    end_ns = shots_of(own)[0].measurements[0][0]
    times_ns = np.arange(0.025, end_ns, 0.05)
    lower, mate = qutip.destroy(3) & qutip.qeye(2), qutip.qeye(3) & qutip.destroy(2)
    number = lower.dag() * lower
    idle = (
        np.pi * number * (QUBIT.anharmonicity_ghz * (number - 1) + 2 * zz_ghz * mate.dag() * mate)
    )
    on_qubit = drive(own, 8.0, times_ns) + share * drive(other, 8.0, times_ns)
    terms = [idle]
    for operator, rates in ((lower, on_qubit), (mate, drive(other, mate_ghz, times_ns))):
        terms += [[operator.dag(), rates], [operator, rates.conj()]]
    hamiltonian = qutip.QobjEvo(terms, tlist=times_ns, order=1)
    start = qutip.basis([3, 2], [0, 0])
    state = qutip.sesolve(hamiltonian, start, [0, end_ns], options=OPTIONS).final_state
    return state.ptrace(0).diag().real


def changes(steps, mate_steps, mate_ghz, share=0.0, zz_ghz=0.0):
    """What the mate adds to each population: on the twin, and in QuTiP."""
    programs = [Program((Sweep(each, READ),), 1, 1e11) for each in (steps, mate_steps)]
    own, other = aligned(dict(zip("01", programs, strict=True))).values()
    mate = Mate(Track(other, replace(QUBIT, frequency_ghz=mate_ghz)), share, zz_ghz)
    alone, joined = (
        level_transfer(QUBIT, own.sweeps[0].steps, 1, last)[0, :, 0]
        for last in (None, ending(Track(own, QUBIT), [mate]))
    )
    return joined - alone, integrated(own, other, mate_ghz, share, zz_ghz) - alone


def train(pulse, count, step_rad=0.0):
    return (Repeat((pulse, ShiftPhase(step_rad)), count),)


SHARE = 0.02 * np.exp(0.7j)
STRAY_DRIVES = {
    "a train whose steps of phase make it resonant": (
        (Wait(240.0), x90(phase_rad=1.0)),
        (*train(Play(8.11, 0.1, 4.0), 60, 2 * np.pi * 0.11 * 4), Wait(16.0)),
        8.11,
    ),
    "two trains, one turn apart in each pulse": (train(x90(), 41), train(x90(8.0625), 41), 8.0625),
    "two trains, on a side band": (train(x90(), 41), train(x90(8.046875, 1.0), 41), 8.046875),
    "random gates": ((*random_gates(8.0, 3), x90()), random_gates(8.03, 2), 8.03),
    "long detuned pulses": ((Play(8.001, 0.05, 310.0),), (Play(7.987, 0.05, 310.0),), 7.987),
    "a fringe": (
        (x90(8.002), Wait(400.0), ShiftPhase(2.5), Play(8.002, 0.05, 10.0)),
        (Play(8.004, 0.1, 32.0, Shape.FLAT_TOP, 1.5), Wait(200.0)),
        8.004,
    ),
    "a train on the upper line": (
        (x90(), x90(), Wait(480.0)),
        train(x90(7.65), 30, 0.0),
        7.65,
    ),
}


@pytest.mark.parametrize("case", STRAY_DRIVES)
def test_stray_drive_agrees_to_a_third_of_its_effect(case):
    twin, exact = changes(*STRAY_DRIVES[case], share=SHARE)

    assert np.abs(exact).max() > 0.005
    assert twin == pytest.approx(exact, abs=np.abs(exact).max() / 3)


def echo(frequency_ghz, last_rad=0.0):
    half, wait = x90(frequency_ghz), Wait(400.0)
    return half, wait, half, half, wait, x90(frequency_ghz, last_rad)


COUPLED = {
    "an echo with the mate flipped": (echo(8.0, 1.0), (x90(8.9), x90(8.9), Wait(416.0))),
    "two flips and a long wait": ((x90(), x90(), Wait(1000.0)), (x90(8.9), x90(8.9), Wait(1000.0))),
    "two echoes": (echo(8.0), echo(8.9)),
    "two fringes": ((x90(), Wait(700.0), x90(phase_rad=2.0)), (x90(8.9), Wait(700.0), x90(8.9))),
    "two trains": ((x90(), Repeat((x90(), x90(phase_rad=np.pi)), 20)), train(x90(8.9), 41)),
}


@pytest.mark.parametrize("case", COUPLED)
def test_static_zz_agrees_closely_over_waits_and_roughly_over_trains(case):
    twin, exact = changes(*COUPLED[case], 8.9, zz_ghz=-4e-3 if "flips" in case else -4e-4)

    assert np.abs(exact).max() > 0.005
    assert twin == pytest.approx(
        exact, abs=(0.5 if "trains" in case or "flips" in case else 0.02) * np.abs(exact).max()
    )


@pytest.mark.parametrize("shape", [Shape.SQUARE, Shape.FLAT_TOP, Shape.GAUSSIAN])
def test_a_spectrum_is_the_pulses_fourier_transform(shape):
    times_ns, off_ghz = (np.arange(8000) + 0.5) / 250, np.array([0, 1 / 24, -0.07, 0.13, -0.81])
    height = envelope(shape, 32.0, times_ns)
    shaped = height + 0.3j * np.gradient(height, times_ns)

    summed = np.exp(2j * np.pi * np.outer(off_ghz, times_ns - 16)) @ shaped / 250

    assert spectrum_ns(shape, 32.0, 0.3, off_ghz) == pytest.approx(summed, rel=3e-3, abs=1e-3)


def test_a_pulse_table_holds_what_the_timeline_plays():
    blocks = ((), (ShiftPhase(0.5), x90()), (x90(), Wait(6.0), x90(phase_rad=1.0)))
    lookup = Lookup(blocks, tuple(np.array(each, dtype=int) for each in ([2, 0, 1], [], [1, 1])))
    swept = Play(8.0, 0.1, np.array([4.0, 8.0, 12.0]), phase_rad=np.array([0.1, 0.2, 0.3]))
    inner = Repeat((swept, Repeat((ShiftPhase(0.25), x90()), 2)), np.array([2, 0, 3]))
    program = Program((Sweep((Wait(10.0), inner, lookup), READ), Sweep((), READ)), 1)

    table = pulse_table(program)

    for point, shot in enumerate(shots_of(program)):
        rows = np.flatnonzero(table.point == point)[1:]
        found = [
            table.start_ns[rows] - table.edges_ns[point],
            table.kinds.duration_ns[table.kind[rows]],
            table.phase_rad[rows] % (2 * np.pi),
        ]
        played = [(start, pulse.duration_ns, phase) for start, pulse, phase in shot.pulses]
        assert np.transpose(found) == pytest.approx(np.reshape(played, (-1, 3)))
