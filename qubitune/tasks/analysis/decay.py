"""Relaxation, echo and randomized benchmarking: a decay towards a level."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from qubitune.tasks.analysis.decay_model import FASTEST, SLOWEST, TYPICAL_STRETCH, DecayFamily
from qubitune.tasks.analysis.fitting.periodogram import DAMPED, strongest_tone
from qubitune.tasks.analysis.fitting.refine import Refined, noise_colour, refine
from qubitune.tasks.analysis.fitting.separable import significance
from qubitune.tasks.analysis.fitting.stacking import Steps
from qubitune.tasks.analysis.fitting.standard_form import Assessment, RawTrace
from qubitune.tasks.analysis.result import FitStatus, Quantity
from qubitune.tasks.analysis.survival import survival_rate
from qubitune.tasks.analysis.waves import wave_model


class Limits(NamedTuple):
    exponents: tuple[float, float]
    """The shapes exp(-(t / T)^exponent) for which one time describes the decay."""
    fewest_decay_times: float
    most_noise: float
    """The error from white noise alone."""
    stretch_odds: float
    drift_odds: float


# Dephasing by slow noise makes an echo Gaussian. Nothing does that to relaxation.
RELAXATION = Limits((0.75, 1.6), 1.3, 0.1, 0.2, 0.7)
ECHO = Limits((0.75, 2.8), 1.3, 0.1, 1.0, 0.7)
BENCHMARKING = Limits((0.8, 1.3), 1.0, 0.25, 0.3, 0.03)

# With all doubt about the model counted in, and the drift that may hide in a decay.
MAX_DECAY_ERROR = 0.16
# As a share of the typical drift.
_UNSEEN_DRIFT = 0.5
# How far a drift that does not show may lead the rate from that of the curve drawn. It has less
# room to lengthen the time, which flatters a qubit.
_MOST_SLOWER, _MOST_FASTER = 0.06, 0.105
_NO_SIGNAL_SIGMAS = 4.0
# Of the decay's height. A baseline that moves further is no small correction.
_MAX_DRIFT = 0.35
_MAX_OVERSHOOT = 0.05
_NOT_LEVEL = "The signal has not levelled off: the window is too short, or this is a drift."


def judge_decay(limits: Limits, trace: RawTrace) -> Steps[Assessment]:
    found = yield from refine(trace, partial(DecayFamily, limits.stretch_odds, limits.drift_odds))
    if limits is BENCHMARKING and found.terms and not _shape_fault(found, limits):
        # The value is defined by the plain model, so a slight stretch only widens its error.
        rival = (0.5, found.terms, found.fit)
        found = replace(found, fit=found.plain, terms=(), doubts=[], rivals=[rival])
    sweep, fit = found.sweep, found.fit
    log_rate, error, caveat = _survival(found) if limits is BENCHMARKING else _coherence(found)
    rate = math.exp(min(max(log_rate, SLOWEST), FASTEST))
    judgement = (yield from _swings(found, rate)) or _verdict(found, limits, rate, error)
    if judgement.status is FitStatus.SUCCESS and (yield from _may_be_a_slow_wave(found, rate)):
        judgement = Assessment(FitStatus.WINDOW_TOO_SHORT, _NOT_LEVEL, sweep.window(4.5 / rate))
    found.shown_in(judgement).caveat = caveat
    if judgement.status is FitStatus.NO_SIGNAL:
        return judgement
    good = judgement.status is FitStatus.SUCCESS
    why = "" if good else judgement.reason
    time = sweep.span / rate
    if limits is BENCHMARKING:
        p = math.exp(-1 / time)
        quantities = {"p": Quantity(p, p * error / time, "", good, why)}
    else:
        quantities = {"decay_time": Quantity(time * 1e-3, time * 1e-3 * error, "us", good, why)}
    exponent = fit.parameters[1] if "stretch" in found.terms else 1.0
    scale = sweep.scale * math.exp(min(rate * sweep.lead, 2.5) ** exponent)
    errors = fit.coefficient_errors
    quantities["amplitude"] = Quantity(
        fit.coefficients[0] * scale, errors[0] * scale, "", good, why
    )
    quantities["offset"] = sweep.level_quantity(fit.coefficients[1], errors[1], why)
    if "stretch" in found.terms:
        quantities["exponent"] = Quantity(exponent, fit.errors[1], "", good, why)
    for doubt in found.doubts:
        if doubt.term == "stretch":
            size, spread = (
                TYPICAL_STRETCH * doubt.size,
                TYPICAL_STRETCH * math.sqrt(doubt.size_variance),
            )
            quantities["exponent"] = Quantity(1 + size, spread, "", good, why)
    judgement.quantities = quantities
    return judgement


def _log_rate(found: Refined, noise_variance: float | None = None) -> tuple[float, float]:
    return found.estimate(
        found.fit.parameters[0],
        {len(found.fit.coefficients): 1.0},
        of_rival=lambda _, rival: rival.parameters[0],
        noise_variance=noise_variance,
    )


def _survival(found: Refined) -> tuple[float, float, str]:
    if found.terms:
        return *_log_rate(found), ""
    rate = survival_rate(found)
    log_rate, error = _log_rate(found, rate.variance)
    caveat = "This holds if the signal is one qubit's survival probability, which ends near 0.5."
    return log_rate + rate.shift, error, caveat * rate.leans_on_level


def _coherence(found: Refined) -> tuple[float, float, str]:
    """A drift along the IQ axis hides in the decay time, and leaves almost no residual. So the
    rate and its error allow for one even where none shows."""
    fit, (log_rate, error) = found.fit, _log_rate(found)
    for doubt in found.doubts:
        if doubt.term in ("drift", "bend"):
            size, size_variance = doubt.if_always_there(_UNSEEN_DRIFT)
            lever = doubt.lever({len(fit.coefficients): 1.0})
            variance = error * error + lever * lever * size_variance
            # Of a log-normal time, this is the value with the least relative error.
            wanted = log_rate + lever * size + 1.5 * variance - fit.parameters[0]
            held = min(max(wanted, -_MOST_SLOWER), _MOST_FASTER)
            return fit.parameters[0] + held, math.sqrt(variance + (wanted - held) ** 2), ""
    return log_rate, error, ""


def _swings(found: Refined, rate: float) -> Steps[Assessment | None]:
    """A refusal if a damped oscillation fits better, and overshoots the final level."""
    sweep, fit = found.sweep, found.fit
    if not (found.correlation or "drift" in found.terms) or fit.dof < 8 or sweep.leaves_a_line:
        return None
    x = np.array([1j * sweep.t, -sweep.t, np.ones(len(sweep.t))])
    start = [rate, 0.7 * rate]
    if found.misfit > 0.05:
        start = list((yield from strongest_tone(sweep, sweep.y * sweep.trace.weights, DAMPED))[:2])
    wave = yield from sweep.fit(wave_model(2), x, start, steps=8)
    if wave.rss > fit.rss - 2 * wave.variance or wave.rss > 0.1 * sweep.energy:
        return None
    curve = wave.curve - wave.coefficients[2]
    overshoot = -float((curve / curve[0]).min())
    if wave.parameters[1] < 0.5 or not overshoot > _MAX_OVERSHOOT:
        return None
    reason = f"The signal overshoots its final level by {min(overshoot, 1):.0%} and swings back."
    return Assessment(FitStatus.NOT_EXPONENTIAL, reason)


def _may_be_a_slow_wave(found: Refined, rate: float) -> Steps[bool]:
    """Half a swing of a drifting amplifier looks like a Gaussian decay, until that levels off."""
    sweep, fit = found.sweep, found.fit
    if "stretch" not in found.terms or rate > 3:
        return False
    x = np.array([1j * sweep.t, np.ones(len(sweep.t))])
    wave = yield from sweep.fit(wave_model(1), x, [math.pi], steps=6)
    return wave.rss < fit.rss + fit.variance


def _verdict(found: Refined, limits: Limits, rate: float, error: float) -> Assessment:
    sweep, fit = found.sweep, found.fit
    signal = sweep.energy - fit.rss
    sigmas = significance(signal / noise_colour(found.correlation), 2, fit.variance, fit.dof)
    # With few points, even a perfect curve cannot reach many sigmas; its error still tells.
    if sigmas < min(_NO_SIGNAL_SIGMAS, 0.9 * math.sqrt(max(fit.dof, 1)) + 0.5):
        if found.correlation:
            return Assessment(FitStatus.NO_SIGNAL, "The signal drifts, but does not decay.")
        return Assessment(FitStatus.NO_SIGNAL, "No decay stands out from the noise.")
    if sweep.leaves_a_line or found.misfit > 0.1:
        return Assessment(
            FitStatus.NO_SIGNAL,
            "The signal wanders as a drifting amplifier does, not from one state to the other.",
        )
    if (place := found.jump_at) is not None:
        return Assessment(FitStatus.POOR_FIT, f"The baseline jumps at {place:.4g}: measure again.")
    better = sweep.window(4.5 / rate)
    early = sweep.t[sweep.trace.weights > 0] if sweep.trace.glitches else sweep.t
    if early[2] * rate > 2 or rate * sweep.lead > 2.5:
        reason = "The decay is over within the first points."
        return Assessment(FitStatus.RAPID_DECAY, reason, (0.0, better[1]))
    # A decay whose shape had to be fitted too must be seen nearer to its end.
    if rate < limits.fewest_decay_times or (found.terms and rate < 2 and error > 0.08):
        return Assessment(FitStatus.WINDOW_TOO_SHORT, _NOT_LEVEL, better)
    if shape := _shape_fault(found, limits):
        return Assessment(FitStatus.NOT_EXPONENTIAL, shape)
    if not error <= MAX_DECAY_ERROR or fit.errors[0] > limits.most_noise:
        known = f"The decay is known only to {min(error, 9.99):.0%}"
        if rate < 2.5:
            reason = f"{known}, since the window holds only {rate:.1f} decay times."
            return Assessment(FitStatus.WINDOW_TOO_SHORT, reason, better)
        if sweep.t.searchsorted(2 / rate) < len(sweep.t) / 5:
            reason = f"{known}, since few points come before its end."
            return Assessment(FitStatus.RAPID_DECAY, reason, better)
        if found.terms or found.correlation or any(d.log_odds > -1 for d in found.doubts):
            return Assessment(FitStatus.NOT_EXPONENTIAL, f"{known}, since its shape is in doubt.")
        return Assessment(FitStatus.LOW_SNR, f"{known}: take more shots.")
    return Assessment(FitStatus.SUCCESS, f"One decay fits, over {rate:.1f} decay times.")


def _shape_fault(found: Refined, limits: Limits) -> str:
    sweep, fit = found.sweep, found.fit
    if 0 in sweep.trace.glitches:
        # A glitch may fall anywhere in the IQ plane, but a fast decay continues the line.
        excess = (sweep.y[0] - fit.curve[0]) / fit.coefficients[0]
        if 0.3 < excess < 3 and abs(sweep.across[0] / fit.coefficients[0]) < 0.3 * excess:
            return "A decay within the first step is followed by a slow one."
    if "stretch" in found.terms:
        exponent, (least, most) = fit.parameters[1], limits.exponents
        if exponent < least:
            return f"A fast decay is followed by a slow one (stretch exponent {exponent:.2f})."
        if exponent > most:
            return f"The signal holds, then drops (stretch exponent {exponent:.2f})."
    if "drift" in found.terms and abs(fit.coefficients[2]) > _MAX_DRIFT * abs(fit.coefficients[0]):
        return "The signal does not settle at one level."
    if found.misfit > 0.008 and found.correlation * math.sqrt(fit.dof) > 2.5:
        return "The signal swings about the best decay by more than its noise."
    return ""
