"""The checks and the evidence that a classification has, with rests or without."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Measure, Sweep, Wait
from qubitune.model.statuses import SUCCESS
from qubitune.tasks.analysis import fit_separable
from qubitune.tasks.routines.pulses import GatePulse
from qubitune.tasks.routines.settings import number
from qubitune.tasks.routines.shots import NOISE_RISE, Signal
from qubitune.tasks.task import Clouds, Context, Estimate, Finding, Trace
from qubitune.tasks.traces.fitted import histogram_trace

FIDELITY = "average_readout_fidelity"
# One sigma. With 0.1 points for the model, it keeps the fidelity within a point at 4.5 sigma.
USUAL_ERROR = 0.002
# Fringes this early show a detuning of 0.5 to 15 MHz, and a smaller one spoils no pi pulse.
_FRINGE_DELAYS_NS = np.array([0.0, 30.0, 100.0])
# Of the full swing. Half a MHz of detuning gives this much.
_LARGEST_FRINGE = 0.27


def target_error(context: Context) -> float:
    return USUAL_ERROR / (number(context, "precision") or 1.0)


def fringes(context: Context, half: GatePulse, reading: Measure) -> Sweep:
    """Pairs of points that read alike only if the drive is on the qubit's frequency."""
    phases_rad = np.tile([np.pi / 2, -np.pi / 2], len(_FRINGE_DELAYS_NS))
    wait = Wait(context.on_grid(np.repeat(_FRINGE_DELAYS_NS, 2)))
    return Sweep((half.play(), wait, half.play(phases_rad)), reading)


def shown(states: Signal, rule: tuple[float, float] | None) -> Finding:
    """A success with nothing but its plots. `rule` is the angle and the threshold."""
    swing = complex(states[1].mean() - states[0].mean()) or 1e-300
    histograms, r2 = _histograms(((states - states[0].mean()) / swing).real)
    shots = {f"Prepared in {state}": each for state, each in enumerate(states)}
    clouds = Clouds("Single shots", shots, *rule) if rule else Clouds("Single shots", shots)
    return Finding(SUCCESS, "", r2=r2, traces=(clouds, *histograms))


def noise_burst(finding: Finding, noises: list[float]) -> Finding | None:
    """`noises` has one shot's noise in each job."""
    if (rise := max(noises) / min(noises)) <= NOISE_RISE:
        return None
    reason = f"The readout noise changed by a factor of {rise:.1f} during the measurement."
    numbers = np.arange(1, len(noises) + 1, dtype=float)
    jobs = Trace("Readout noise", "job", numbers, np.array(noises), y_label="noise of a shot")
    return replace(finding, status="NOISE_BURST", reason=reason, traces=(*finding.traces, jobs))


def frequency_mismatch(
    finding: Finding, pairs: NDArray[np.float64], error: float
) -> Finding | None:
    """`pairs` are the points of `fringes` as shares of the full swing, each with that error."""
    tilts, sigma = np.diff(pairs.reshape(-1, 2)).ravel(), error * math.sqrt(2)
    if np.abs(tilts).max() <= max(_LARGEST_FRINGE, 4 * sigma):
        return None
    reason = "The qubit is off its drive frequency, so the pi pulse does not fully excite it."
    check = Trace(
        "Frequency check",
        "delay (ns)",
        _FRINGE_DELAYS_NS,
        tilts,
        0 * tilts,
        y_label="contrast",
        sigma=sigma,
    )
    traces = (*finding.traces, check)
    return replace(finding, status="FREQUENCY_MISMATCH", reason=reason, traces=traces)


def has_fallen(context: Context, fidelity: Estimate | None, sigmas: float = 0.0) -> bool:
    stored, allowed = context.inputs.get(FIDELITY), number(context, "max_fidelity_drop")
    if stored is None or allowed is None or fidelity is None:
        return False
    return stored - fidelity.value > allowed + sigmas * fidelity.error


def fallen(finding: Finding, context: Context, fidelity: Estimate) -> Finding:
    before = context.inputs[FIDELITY]
    reason = f"{fidelity.value:.1%} of single shots are read right, down from {before:.1%}."
    return replace(finding, status="FIDELITY_FELL", reason=reason)


def accepted(
    finding: Finding,
    fidelities: dict[str, Estimate],
    rule: tuple[float, float],
    centres: Signal,
    error: float,
) -> Finding:
    """With the rule that gave the fidelities, and each cloud's centre, which has that error."""
    values = dict(fidelities)
    for state, centre in zip(("ground", "excited"), centres.tolist(), strict=True):
        values[f"readout_{state}_i"] = Estimate(_replayable(centre.real), error)
        values[f"readout_{state}_q"] = Estimate(_replayable(centre.imag), error)
    angle, threshold = map(_replayable, rule)
    apart = float(abs(centres[1] - centres[0]))
    values["readout_angle"] = Estimate(angle, math.sqrt(2) * error / apart)
    values["readout_threshold"] = Estimate(threshold, error)
    reason = f"{values[FIDELITY].value:.1%} of single shots are read right."
    return replace(finding, reason=reason, values=values)


def with_thermal(finding: Finding, thermal: Finding) -> Finding:
    if finding.status != SUCCESS:
        return finding
    return replace(
        finding,
        reason=f"{finding.reason} Thermal population: {thermal.reason}",
        values={**finding.values, **thermal.values},
        traces=(*finding.traces, *thermal.traces),
    )


def _replayable(value: float) -> float:
    """The last digits differ between processes, and a replay must give the same values."""
    return float(f"{value:.6g}")


def _histograms(along: NDArray[np.float64]) -> tuple[tuple[Trace, ...], float]:
    """Each state as two Gaussian clouds of one width, and the r2 of the poorer fit."""
    centres = np.median(along, axis=1)
    width = 1.4826 * float(np.median(np.abs(along[0] - centres[0]))) + 1e-9
    edges = np.linspace(centres.min() - 4 * width, centres.max() + 4 * width, 61)
    x = (edges[1:] + edges[:-1]) / 2
    clouds = list(np.exp(-(((x - centres[:, None]) / width) ** 2) / 2))
    counts = [np.histogram(shots, edges)[0].astype(float) for shots in along]
    fits = [fit_separable(lambda: clouds, y) for y in counts]
    traces = tuple(
        histogram_trace(f"Prepared in {state}", x, counts[state], fit.curve)
        for state, fit in enumerate(fits)
    )
    return traces, min(fit.r2 for fit in fits)
