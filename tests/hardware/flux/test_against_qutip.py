"""Flux pulses against QuTiP, with the line's distortion from scipy's linear systems."""

from dataclasses import replace

import numpy as np
import pytest
import qutip
from scipy import signal

from qubitune.hardware.program import (
    Align,
    Channel,
    Measure,
    Play,
    Port,
    Program,
    Shape,
    ShiftPhase,
    Sweep,
    Wait,
    channels_of,
    envelope,
)
from qubitune.hardware.timeline import shots_of
from qubitune.hardware.twin.flux.line import RISE_NS, Response
from qubitune.hardware.twin.flux.pulsed import pulsed_transfer
from qubitune.hardware.twin.flux.squid import Squid
from qubitune.hardware.twin.flux.tuning import tuned
from qubitune.hardware.twin.pairs.evolution import level_transfer
from qubitune.hardware.twin.pairs.pair import Pair
from qubitune.hardware.twin.pairs.schedule import Scheduler
from qubitune.hardware.twin.pairs.spectrum import bare_frequencies_ghz
from qubitune.hardware.twin.transmon import Transmon

STEP_NS = 0.01
FLUX_0, FLUX_1, DRIVE_0, DRIVE_1 = (Channel(p, q) for p in (Port.FLUX, Port.DRIVE) for q in "01")


def qubit(top_ghz, response, flux=0.0, **noise):
    squid = Squid(top_ghz, 0.22, 0.3, 0.7, response, **noise)
    return tuned(
        Transmon(top_ghz, -0.22, 0.25, 4e3, 2e-4, 0.0, thermal_population=0.04, squid=squid), flux
    )


def arc_ghz(squid, flux):
    left = np.cos(np.pi * flux) ** 2 + (squid.asymmetry * np.sin(np.pi * flux)) ** 2
    return (squid.top_ghz + 0.22) * left**0.25 - 0.22


def steepness(squid, flux):
    return 2 * np.pi * np.abs(arc_ghz(squid, flux + 1e-6) - arc_ghz(squid, flux - 1e-6)) / 2e-6


def signals(steps, transmons):
    """The times, and for each qubit the level that arrives and its drive in the lab's frame."""
    (shot,) = shots_of(Program((Sweep(steps, Measure(7.0, 0.1, 0.0)),), 1))
    times = np.arange(0, shot[2] + STEP_NS / 2, STEP_NS)
    levels, drives = np.zeros((2, len(times))), np.zeros((2, len(times)), dtype=complex)
    for start_ns, play, phase_rad in shot[0]:
        since, at = times - start_ns + 1e-9, int(play.channel.qubit)
        within = play.amplitude * (since >= 0) * (since < play.duration_ns)
        if play.channel.port is Port.FLUX:
            levels[at] += within * envelope(play.shape, play.duration_ns, since // 2 * 2 + 1)
        else:
            turn = np.exp(1j * (phase_rad - 2 * np.pi * play.frequency_ghz * times))
            drives[at] += within * envelope(play.shape, play.duration_ns, since) * turn
    for at, transmon in enumerate(transmons):
        line = transmon.squid.response
        above = np.polymul([(1 + line.tail_amplitude) * line.tail_ns, 1], [line.undone_ns, 1])
        below = np.polymul([line.tail_ns, 1], [(1 + line.undone_amplitude) * line.undone_ns, 1])
        system = above, np.polymul(below, [RISE_NS, 1])
        *sampled, _ = signal.cont2discrete(system, STEP_NS, "zoh")
        levels[at] = signal.lfilter(sampled[0][0], sampled[1], levels[at])
    return times, levels, drives


def solved(terms, jumps, state, times):
    options = {"atol": 1e-8, "rtol": 1e-7, "nsteps": 10**6, "max_step": 0.5}
    hamiltonian = qutip.QobjEvo(terms, tlist=times, order=1)
    jumps = [qutip.QobjEvo(each, tlist=times, order=1) for each in jumps]
    return qutip.mesolve(hamiltonian, state, times[[0, -1]], jumps, options=options).final_state


def of_one(transmon, flux, number, lower, warm):
    """What that flux adds to the Hamiltonian, and the qubit's jumps."""
    squid = transmon.squid
    shift = 2 * np.pi * (arc_ghz(squid, squid.flux + flux) - arc_ghz(squid, squid.flux))
    steeper = steepness(squid, squid.flux + flux) - steepness(squid, squid.flux)
    dephasing = np.sqrt(2 * (transmon.dephasing_per_ns + squid.dephasing_quanta * steeper))
    down, up, _ = np.sqrt(transmon.thermal_state / transmon.t1_ns)
    return shift, [down * lower, up * warm, [number, dephasing]]


def one_qubit(transmon, steps, noise_quanta=0.0):
    times, levels, drives = signals(steps, [transmon])
    lower, number = qutip.destroy(3), qutip.num(3)
    flux = levels[0] / transmon.squid.period + noise_quanta
    shift, jumps = of_one(transmon, flux, number, lower, qutip.projection(3, 1, 0))
    drive = np.pi * transmon.rabi_ghz_per_amplitude * drives[0]
    drive *= np.exp(2j * np.pi * transmon.frequency_ghz * times)
    terms = [-0.22 * np.pi * number * (number - 1), [number, shift]]
    terms += [[lower.dag(), drive], [lower, drive.conj()]]
    return solved(terms, jumps, qutip.fock_dm(3, 0), times).diag().real


def x90(transmon, channel, phase_rad=0.0):
    return Play(transmon.frequency_ghz, 0.116, 16.0, Shape.GAUSSIAN, phase_rad, channel=channel)


@pytest.mark.parametrize("undone", [(0.0, 0.0), (0.025, 40.0)])
@pytest.mark.parametrize("is_driven_meanwhile", [False, True])
def test_one_qubit_with_distorted_pulses_agrees(undone, is_driven_meanwhile):
    transmon = qubit(5.7, Response(0.04, 25.0, *undone), 0.01, dephasing_quanta=2e-5)
    first = Play(0.0, 0.11, 24.0, Shape.flat_top(5.0), channel=FLUX_0)
    meanwhile = (Wait(6.0, DRIVE_0), Play(5.28, 0.05, 14.0, channel=DRIVE_0)) * is_driven_meanwhile
    steps = (x90(transmon, DRIVE_0), Align(), first, *meanwhile, Wait(6.0, FLUX_0))
    steps += (Play(0.0, -0.07, 10.0, channel=FLUX_0), Align(), x90(transmon, DRIVE_0, 2.0))

    expected = one_qubit(transmon, steps)

    assert 0.05 < expected[1] < 0.95
    assert pulsed_transfer(transmon, "0", steps, 1)[0, :, 0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("second_sign", [1, -1])
def test_slow_flux_noise_agrees_with_an_average_over_fluxes(second_sign):
    transmon = qubit(5.7, Response(0.02, 25.0), wander_quanta=3e-4)
    lobes = (Play(0.0, sign * 0.1, 30.0, channel=FLUX_0) for sign in (1, second_sign))
    steps = (x90(transmon, DRIVE_0), Align(), *lobes, Align(), x90(transmon, DRIVE_0))
    nodes, weights = np.polynomial.hermite_e.hermegauss(3)

    each = [one_qubit(transmon, steps, 3e-4 * node) for node in nodes]

    expected = np.average(each, axis=0, weights=weights)
    assert pulsed_transfer(transmon, "0", steps, 1)[0, :, 0] == pytest.approx(expected, abs=1e-3)


def two_qubits(pair, steps, noise_quanta=0.0):
    """In bare states and a frame between the qubits. Drives and decay act on dressed states."""
    times, levels, drives = signals(steps, pair.transmons)
    frame_ghz = pair.frequencies_ghz.mean()
    lowers, numbers, warms = (
        [qutip.tensor(each, qutip.qeye(3)), qutip.tensor(qutip.qeye(3), each)]
        for each in (qutip.destroy(3), qutip.num(3), qutip.projection(3, 1, 0))
    )
    idle = (
        2 * np.pi * pair.exchange_ghz * (lowers[0].dag() * lowers[1] + lowers[1].dag() * lowers[0])
    )
    for number, bare_ghz in zip(
        numbers, bare_frequencies_ghz(*pair.transmons, pair.exchange_ghz), strict=True
    ):
        idle += 2 * np.pi * (bare_ghz - frame_ghz) * number - 0.22 * np.pi * number * (number - 1)
    dress = qutip.Qobj(pair.dressed_states, dims=idle.dims)
    terms, jumps = [idle], []
    for at, transmon in enumerate(pair.transmons):
        flux = (levels[at] + pair.flux_crosstalk[1 - at] * levels[1 - at]) / 0.7
        dressed = (dress * each[at] * dress.dag() for each in (numbers, lowers, warms))
        shift, own = of_one(transmon, flux + noise_quanta * (at == 0), *dressed)
        drive = np.pi * transmon.rabi_ghz_per_amplitude * drives[at]
        drive *= np.exp(2j * np.pi * frame_ghz * times)
        terms += [[numbers[at], shift], [lowers[at].dag(), drive], [lowers[at], drive.conj()]]
        jumps += own
    end = solved(terms, jumps, qutip.fock_dm([3, 3], [0, 0]), times)
    return (dress.dag() * end * dress).diag().real


def cz_circuit(pair, lobes, count):
    pulsed, partner = pair.transmons
    gate = (Align(), *lobes, Wait(6.0, FLUX_0), Align(), ShiftPhase(0.4, DRIVE_0))
    turns = x90(pulsed, DRIVE_0), x90(partner, DRIVE_1)
    return (*turns, *gate * count, *turns)


def populations(pair, steps):
    return level_transfer(pair, Scheduler("01", channels_of(steps), 1).schedule(steps))[0, :, 0]


PAIR = Pair(
    (
        qubit(5.7, Response(0.03, 30.0, 0.027, 33.0), 0.003, dephasing_quanta=2e-5),
        qubit(5.0, Response(0.02, 15.0), -0.004),
    ),
    0.012,
    flux_crosstalk=(0.03, -0.02),
)
RAMPED = Shape.flat_top(3.3)


@pytest.mark.parametrize(
    ("lobes", "count"),
    [
        ([Play(0.0, 0.1282, 34.0, RAMPED, channel=FLUX_0)], 1),
        ([Play(0.0, a, 18.0, RAMPED, channel=FLUX_0) for a in (0.1282, -0.1324)], 2),
        ([Play(0.0, 0.14, 16.0, channel=FLUX_0), Play(0.0, 0.06, 20.0, channel=FLUX_1)], 1),
    ],
)
def test_a_pair_with_cz_pulses_agrees(lobes, count):
    steps = cz_circuit(PAIR, lobes, count)

    expected = two_qubits(PAIR, steps)

    # Without a conditional phase, the partner's two turns would flip it.
    assert expected[[1, 4, 7]].sum() < 0.98
    assert populations(PAIR, steps) == pytest.approx(expected, abs=1e-3)


def test_slow_flux_noise_in_a_cz_agrees_with_an_average_over_fluxes():
    noisy = qubit(5.7, Response(0.03, 30.0, 0.03, 30.0), wander_quanta=2e-4)
    pair = replace(PAIR, transmons=(noisy, PAIR.transmons[1]))
    steps = cz_circuit(pair, [Play(0.0, 0.1303, 34.0, RAMPED, channel=FLUX_0)], 1)

    expected = np.mean([two_qubits(pair, steps, side * 2e-4) for side in (-1, 1)], axis=0)

    assert populations(pair, steps) == pytest.approx(expected, abs=1e-3)
