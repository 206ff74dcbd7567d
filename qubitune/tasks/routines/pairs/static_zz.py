"""Static ZZ, from an echo of one qubit during which the other is flipped too.

The echo cancels the probe's own detuning and slow noise, and keeps the phase π·ZZ·t, whose sign
follows the state in which the other qubit starts. Each delay is twice the one before, so each
phase says how many turns the next has made.
"""

import math
from collections.abc import Generator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Align, Channel, Port, Program, Readings, Sweep, Wait
from qubitune.model.statuses import FitReliability
from qubitune.tasks.routines.pairs.joint_readout import Joint, measure_joint, no_signal
from qubitune.tasks.routines.pairs.pair import Pair
from qubitune.tasks.routines.pairs.rounds import pooled_points
from qubitune.tasks.routines.pulses import GatePulse
from qubitune.tasks.routines.settings import lifetime_ns
from qubitune.tasks.task import Estimate, Finding, Trace

Array = NDArray[np.float64]

# The other qubit's start and the last pulse's phase, at each delay.
_FLIPPED, _PHASES_RAD = np.array(list(product((0, 1), np.pi / 2 * np.array([0, 2, 1, 3])))).T
_FIRST_SHOTS, _MOST_ROUNDS = 24, 4
# With less noise than this, an echo that fades or jumps does so by itself.
_CLEAR_SIGMA = 0.07
# Of the probe's T2 echo and the other qubit's T1. Longer, the other's decay would bend the phase.
_SHARE_OF_LIFETIME, _USUAL_LIFETIME_NS = 0.3, 20e3
# One sigma that a result may have: a share of it, or what a delay of 10 µs easily gives.
_RELATIVE_ERROR, _LEAST_ERROR_MHZ = 0.02, 0.006
# The other qubit is a little warm and decays, which shrinks the sine by a share that is not known.
_SINE_KEPT = Estimate(0.9, 0.07)
# Of the time for which the ZZ acts during the pulses.
_PULSE_TIME_ERROR = 0.15
# A phase is read only if it is known this well, and must then lie this near the expected one.
_MOST_PHASE_ERROR_RAD, _MOST_SURPRISE_RAD = 0.35, 1.9


class EchoPhases(NamedTuple):
    times_ns: Array
    """For which the ZZ acts. The first is that of the pulses alone."""
    turned: NDArray[np.complex128]
    sigma: Array


def measure_static_zz(pair: Pair) -> Generator[Program, Readings, Finding]:
    """A SUCCESS has `static_zz_interaction`."""
    probe, other = max(pair.qubits, pair.qubits[::-1], key=lambda two: _lifetime_ns(pair, *two))
    pulses_ns = _pulse_time_ns(pair, probe)
    doublings = math.log2(_SHARE_OF_LIFETIME * _lifetime_ns(pair, probe, other) / pulses_ns)
    wanted_ns = pulses_ns * np.logspace(0, max(doublings, 3), max(round(doublings), 3) + 1, base=2)
    halves_ns = pair.context.on_grid((wanted_ns - pulses_ns) / 2)
    sweep, budget = _echo(pair, probe, other, halves_ns), pair.budget(_FIRST_SHOTS)
    rounds: list[EchoPhases] = []
    for _ in budget.rounds():
        joint = yield from measure_joint(pair, budget, sweep, references=3)
        if joint.is_faint:
            finding = no_signal(pair, joint)
            if budget.retry_with_longer_rest():
                continue
            break
        rounds.append(_phases(joint, pair.column(probe), pulses_ns + 2 * halves_ns))
        phases = _pooled(rounds)
        finding, excess = _judged(phases, budget.precision)
        is_plain = finding.status == "NO_ECHO" and phases.sigma.mean() < _CLEAR_SIGMA
        if excess <= 1 or is_plain or len(rounds) >= _MOST_ROUNDS or not budget.add_shots(excess):
            break
    return finding


def _lifetime_ns(pair: Pair, probe: str, other: str) -> float:
    qubits = pair.context.qubits
    both = lifetime_ns(qubits[probe], "t2_echo"), lifetime_ns(qubits[other], "t1")
    return min(each or _USUAL_LIFETIME_NS for each in both)


def _pulse_time_ns(pair: Pair, probe: str) -> float:
    """The ZZ acts on the probe as far as that is on the equator and the other qubit at a pole."""
    half, flip = (GatePulse.stored(pair.context.qubits[probe], g) for g in ("drag_hpi", "drag_pi"))
    in_half = np.sin(np.pi / 2 * half.turned_shares).mean() * half.duration_ns
    return float(2 * in_half + np.mean(np.cos(np.pi * flip.turned_shares) ** 2) * flip.duration_ns)


def _echo(pair: Pair, probe: str, other: str, halves_ns: Array) -> Sweep:
    wait = Wait(np.repeat(halves_ns, len(_FLIPPED)), Channel(Port.DRIVE, probe))
    flipped, phases_rad = (np.tile(each, len(halves_ns)) for each in (_FLIPPED, _PHASES_RAD))
    return pair.sweep(
        *(pair.x180(other, where=flipped), Align(), pair.x90(probe), wait, Align()),
        *(pair.x180(probe), pair.x180(other), Align(), wait, pair.x90(probe, phases_rad)),
    )


def _phases(joint: Joint, probe: int, times_ns: Array) -> EchoPhases:
    def by_delay(values: Array) -> Array:
        return values.reshape(len(times_ns), 2, 2, 2)

    z = by_delay(joint.z[:, probe] / joint.start[:, probe])
    cosine, sine = ((z[..., 0] - z[..., 1]) / 2).transpose(2, 1, 0)
    kept = _SINE_KEPT.value * by_delay(joint.start[:, 1 - probe])[:, :, 1].mean(axis=(1, 2))
    sigma = np.sqrt(np.mean((joint.sigma / joint.start)[:, probe] ** 2) / 4) / np.sqrt(kept)
    return EchoPhases(times_ns, cosine.mean(axis=0) + 0.5j * (sine[1] - sine[0]) / kept, sigma)


def _pooled(rounds: list[EchoPhases]) -> EchoPhases:
    return EchoPhases(rounds[0].times_ns, *pooled_points(*((r.turned, r.sigma) for r in rounds)))


def _judged(phases: EchoPhases, precision: float) -> tuple[Finding, float]:
    """Also how many times more information it needs."""
    rad_per_mhz = np.pi * phases.times_ns * 1e-3
    errors_rad = phases.sigma / np.maximum(np.abs(phases.turned), 1e-9)
    zz_mhz = weight = 0.0
    read, trouble = 0, ""
    for slope, turned, error_rad in zip(rad_per_mhz, phases.turned, errors_rad, strict=True):
        surprise_rad = float(np.angle(turned * np.exp(-1j * slope * zz_mhz)))
        if error_rad > _MOST_PHASE_ERROR_RAD:
            trouble = "fades"
        elif read and abs(surprise_rad) > _MOST_SURPRISE_RAD:
            trouble = "jumps"
        if trouble:
            break
        from_pulses_rad = _PULSE_TIME_ERROR * rad_per_mhz[0] * zz_mhz
        own = slope**2 / (error_rad**2 + from_pulses_rad**2)
        weight, read = weight + own, read + 1
        zz_mhz += own / weight * surprise_rad / slope
    traces = _traces(phases, zz_mhz, read)
    excess = 4.0
    if read >= 3:
        allowed_mhz = max(_RELATIVE_ERROR * abs(zz_mhz), _LEAST_ERROR_MHZ) / precision
        # Short lives end the delays early, and more shots would buy little.
        allowed_mhz = max(allowed_mhz, 0.1 / precision / rad_per_mhz[-1])
        excess = 1 / weight / allowed_mhz**2
    if excess <= 1:
        bias_mhz = _SINE_KEPT.error * min(abs(zz_mhz), 0.5 / rad_per_mhz[read - 1])
        zz = Estimate(zz_mhz, math.hypot(weight**-0.5, bias_mhz))
        reason = f"The static ZZ is {1e3 * zz.value:.0f} ± {1e3 * zz.error:.0f} kHz."
        return Finding("SUCCESS", reason, {"static_zz_interaction": zz}, traces=traces), excess
    if trouble:
        reason = (
            f"The echo's phase {trouble} at {phases.times_ns[read]:.0f} ns. The pulses may not "
            "work while the other qubit is excited."
        )
        return Finding("NO_ECHO", reason, reliability=FitReliability.NO_FIT, traces=traces), excess
    reason = f"The static ZZ is about {1e3 * zz_mhz:.0f} kHz, which is too rough to keep."
    return Finding("TOO_NOISY", reason, traces=traces), excess


def _traces(phases: EchoPhases, zz_mhz: float, read: int) -> tuple[Trace, ...]:
    times_ns, sizes = phases.times_ns, np.abs(phases.turned)

    def line(at_ns: Array) -> Array:
        return np.pi * zz_mhz * 1e-3 * at_ns

    fit, left_out = line(times_ns), np.arange(len(times_ns)) >= read
    # The turns of a point that was not read are unknown, and the line's would put it on the line.
    near_rad = np.where(left_out, 0.0, fit)
    phase = Trace(
        "Phase of the echo",
        "time (ns)",
        times_ns,
        near_rad + np.angle(phases.turned * np.exp(-1j * near_rad)),
        fit,
        y_label="phase (rad)",
        sigma=np.minimum(phases.sigma / np.maximum(sizes, 1e-9), np.pi),
        model=line,
        left_out=left_out,
    )
    size = Trace("Size of the echo", "time (ns)", times_ns, sizes, y_label="contrast")
    return phase, replace(size, sigma=phases.sigma, y_span=(0, 1))
