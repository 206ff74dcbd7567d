"""What the tasks that read single shots share: their noise, and how long a qubit needs to rest."""

from collections.abc import Generator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Measure, Play, Program, Readings, Repeat, Sweep, Wait
from qubitune.model.statuses import FitReliability
from qubitune.tasks.analysis import fit_separable, models, project
from qubitune.tasks.routines.pulses import SQUARE_HPI_NS
from qubitune.tasks.routines.settings import lifetime_ns
from qubitune.tasks.task import Context, Finding
from qubitune.tasks.traces.fitted import fitted_trace

Signal = NDArray[np.complex128]

NOISE_RISE = 1.4
"""Amplifier noise this many times that of another round means a burst."""

# When each shot of the probe is read, in rests after the flip. Every reading stirs the qubit and so
# mimics decay, which is why they are few and gentle.
_PROBE_STEPS = np.array([0.0, 1.0, 2.0, 4.0, 8.0, 16.0, 28.0])
_PROBE_POWER = 0.7
_FIRST_REST_NS = 20e3


def amplifier_noise(shots: Signal) -> float:
    """One sigma of one shot, from `(points, shots)`. The qubit widens only one axis of a cloud."""
    centred = shots - shots.mean(axis=1, keepdims=True)
    least = (np.abs(centred) ** 2).mean(axis=1) - np.abs((centred**2).mean(axis=1))
    # The narrower axis of a sample is narrow partly by chance.
    variance = np.median(least) / 2 / (1 - 1 / np.sqrt(shots.shape[1]))
    # An emulator has none, and rounding errors must not pass for a burst.
    return float(np.sqrt(max(variance, 1e-12 * np.abs(shots).max() ** 2))) + 1e-150


def square_pi(context: Context) -> Play:
    """Good enough to excite the qubit before any gate has been calibrated."""
    amplitude = min(context.inputs["control_amplitude"], context.max_amplitude)
    return Play(context.inputs["qubit_frequency"], amplitude, 2 * SQUARE_HPI_NS)


def probe_relaxation(
    context: Context, flip: tuple[Play, ...], measure: Measure
) -> Generator[Program, Readings, tuple[float, float] | Finding]:
    """Flips the qubit and watches the shots that follow.

    Returns an upper estimate of T1 in ns, and the amplifier's noise.
    """
    rest_ns, shots, in_order = _FIRST_REST_NS, 500, context.capabilities.keeps_shot_order
    if not in_order and (t1_ns := lifetime_ns(context, "t1")):
        rest_ns = t1_ns / 2
    gentle = replace(measure, amplitude=_PROBE_POWER * measure.amplitude)
    first_only = Repeat(flip, (_PROBE_STEPS == 0).astype(np.int64))
    for _ in range(5):
        step_ns = rest_ns + measure.duration_ns
        if in_order:
            waits = Wait(context.on_grid((np.diff(_PROBE_STEPS, prepend=-1) - 1) * step_ns))
            program = Program((Sweep((first_only, waits), gentle),), shots, rest_ns)
        else:
            # No shot is known to follow another, so each has its own flip and its whole wait.
            sweep = Sweep((*flip, Wait(context.on_grid(_PROBE_STEPS * step_ns))), gentle)
            program = Program((sweep,), shots, max(_PROBE_STEPS[-1] * step_ns, _FIRST_REST_NS))
        (iq,) = yield replace(program, single_shot=True)
        projection = project(iq.mean(axis=1))
        # Shots that all agree still leave their mean in doubt by one of them.
        least_sigma = np.ptp(projection.y) / shots + 1e-150
        sigma = np.maximum(projection.apply(iq).std(axis=1) / np.sqrt(shots), least_sigma)
        fit = fit_separable(
            lambda lifetime: [models.decay(_PROBE_STEPS / lifetime), 1],
            projection.y,
            [[0.5], [2.0], [8.0]],
            sigma=sigma,
            lower=[0.4],
            upper=[100.0],
        )
        (lifetime,), (error,) = fit.parameters, fit.errors
        seen = fit.r2 > 0.85
        if seen and lifetime < 8 and error < max(0.2 * lifetime, 0.25):
            return (lifetime + 1.5 * error) * step_ns, amplifier_noise(iq)
        if seen and lifetime > 5 and rest_ns < 10 * _FIRST_REST_NS:
            rest_ns *= 4
        else:
            shots *= 2
    reason = "A pi pulse does not change the readout signal clearly enough to watch it relax."
    trace = fitted_trace(
        "After a flip",
        "time (ns)",
        _PROBE_STEPS * step_ns,
        projection.y,
        fit,
        lambda time_ns, steps: [models.decay(time_ns / step_ns / steps), 1],
        sigma=sigma,
    )
    return Finding(
        "NO_SIGNAL", reason, r2=fit.r2, reliability=FitReliability.NO_FIT, traces=(trace,)
    )
