"""Rabi oscillations in amplitude: the first extremum is the pi pulse."""

import math
from collections.abc import Mapping

import numpy as np

from qubitune.tasks.analysis.fitting.periodogram import UNDAMPED, strongest_tone
from qubitune.tasks.analysis.fitting.refine import Refined, Terms, refine
from qubitune.tasks.analysis.fitting.separable import Fit
from qubitune.tasks.analysis.fitting.stacking import Steps
from qubitune.tasks.analysis.fitting.standard_form import Assessment, RawTrace, StandardForm
from qubitune.tasks.analysis.result import FitStatus, Quantity
from qubitune.tasks.analysis.waves import (
    CLEAR_SIGNAL_SIGMAS,
    NO_SIGNAL_SIGMAS,
    Waves,
    sampling_fault,
    typical_baseline,
    wave_sigmas,
)

MAX_AMPLITUDE_ERROR = 0.021
# No drive should give no rotation. Further from that, which extremum is the first is a guess.
_MAX_PHASE_AT_ZERO = 0.9
_FEWEST_NEAR_POINTS = 9
# How far an ordinary drift or fading moves the extremum of a sweep too short to show either.
_SHORT_SWEEP_ERROR = 0.018
# Contrast fades but never grows, so what the data leaves open is this share of the typical.
_UNSEEN_FADING = 0.5
_MAX_OFF_CREST = 0.025
_AROUND = np.linspace(0.7, 1.3, 241)


class _Rotations(Waves):
    """A strong drive loses contrast, and the amplifier compresses it."""

    def __init__(self, sweep: StandardForm) -> None:
        u = sweep.trace.x / _reach(sweep)
        # Between a loss in proportion to the amplitude, and one in proportion to the power.
        super().__init__(sweep, [], {"fading": -(np.abs(u) ** 1.5), "compression": 1j * u * u * u})

    def first_guess(self) -> Steps[list[float]]:
        sweep = self.sweep
        tone = yield from strongest_tone(sweep, sweep.y * sweep.trace.weights, UNDAMPED)
        # Below a period, the search cannot tell the wave from the slope that it allows for.
        return [max(tone.omega, 4.0)]

    def odds(self, fit: Fit) -> Mapping[str, float]:
        # Until the sweep is well past the first extremum, compression and the period can stand
        # in for each other, and any slight distortion of the readout would set them.
        likely = 1.0 if _half_periods(self.sweep, fit) > 1.6 else 0.0
        # A contrast that seems to grow is a distortion too.
        wave = np.dot(fit.coefficients[:2], fit.jacobian[:2]) * self.optional["fading"]
        fading = 4.0 if wave @ fit.residuals > 0 else 0.0
        return {"fading": fading, "compression": likely, "bend": 0.1 * likely, "drift": 1.5}

    def typical_size(self, term: str, fit: Fit) -> float:
        return 0.3 if term == "fading" else 0.04 * fit.parameters[0]


def _reach(sweep: StandardForm) -> float:
    return max(abs(sweep.start), abs(sweep.start + sweep.span))


def _half_periods(sweep: StandardForm, fit: Fit) -> float:
    return fit.parameters[0] * _reach(sweep) / sweep.span / math.pi


def _first_extremum(sweep: StandardForm, terms: Terms, fit: Fit) -> tuple[float, float, float]:
    """Its place in `t`, the wave's angular frequency there, and its phase at zero drive."""
    a, b = fit.coefficients[:2]
    exponents = [term for term in terms if term in ("fading", "compression")]
    omega, *sizes = fit.parameters
    cubic = dict(zip(exponents, sizes, strict=True)).get("compression", 0.0)
    cubic *= (sweep.span / _reach(sweep)) ** 3
    zero = -sweep.start / sweep.span
    phase = math.remainder(omega * zero + math.atan2(-b, a), math.pi)
    # The negative extremum serves only where the sweep stops short of the positive one.
    side = -1 if zero > 0.55 and zero + (math.pi - phase) / omega > 1 else 1
    place, local = (side * math.pi - phase) / omega, omega
    for _ in range(4 if cubic else 0):
        local = max(omega + 3 * cubic * place * place, 0.2 * omega)
        place -= (omega * place + cubic * place**3 + phase - side * math.pi) / local
        place = min(max(place, -1e3), 1e3)
    place += zero
    if "drift" in terms and _is_short(sweep, fit):
        pull = fit.coefficients[3 + ("bend" in terms[: terms.index("drift")])] / local
        place += math.asin(min(max(pull / _height(fit, zero), -1.0), 1.0)) / local
    return place, local, phase


def _is_short(sweep: StandardForm, fit: Fit) -> bool:
    """Within a period, a drift and a fading contrast look alike, yet move the wave's extremum
    opposite ways. So there the extremum is taken with the drift in it."""
    return _half_periods(sweep, fit) < 2.1


def _height(fit: Fit, zero: float) -> float:
    """Of the wave at its first extremum, where it has the opposite sign to that at zero drive."""
    a, b = fit.coefficients[:2]
    at_zero = a * math.cos(fit.parameters[0] * zero) + b * math.sin(fit.parameters[0] * zero)
    return -math.copysign(max(math.hypot(a, b), 1e-12), at_zero)


def judge_rabi_amplitude(trace: RawTrace) -> Steps[Assessment]:
    found = yield from refine(trace, _Rotations)
    sweep, fit = found.sweep, found.fit
    sigmas = wave_sigmas(found)
    (a, b, offset), omega = fit.coefficients[:3], fit.parameters[0]
    size, first = max(math.hypot(a, b), 1e-12), len(fit.coefficients)
    place, local, phase = _first_extremum(sweep, found.terms, fit)
    lever = -(((sweep.start + place * sweep.span) / _reach(sweep)) ** 3) / local
    gradient = {0: -b / size**2 / local, 1: a / size**2 / local, first: -place / local}
    if "compression" in found.terms:
        exponents = [term for term in found.terms if term in ("fading", "compression")]
        gradient[first + 1 + exponents.index("compression")] = lever
    direct = {"compression": lever * 0.04 * omega}
    if is_short := _is_short(sweep, fit):
        by_drift = 1 / (_height(fit, -sweep.start / sweep.span) * local * local)
        direct["drift"] = by_drift * typical_baseline(fit)
        if "drift" in found.terms:
            gradient[3 + ("bend" in found.terms[: found.terms.index("drift")])] = by_drift
    place, error = found.estimate(
        place,
        gradient,
        direct=direct,
        of_rival=lambda terms, rival: _first_extremum(sweep, terms, rival)[0],
        turn=omega * sweep.step,
    )
    for fading in found.doubts:
        if fading.term == "fading":
            place += _UNSEEN_FADING * fading.size_variance * fading.lever(gradient)
    value, error = sweep.start + place * sweep.span, error * sweep.span
    if set(found.terms) - {"compression"}:
        value, error = _near_the_crest(found, value, error)
    judgement = sampling_fault(found, sigmas) or _verdict(found, sigmas, value, error, phase)
    found.shown_in(judgement)
    if is_short:
        error = math.hypot(error, _SHORT_SWEEP_ERROR * value)
    if sigmas >= NO_SIGNAL_SIGMAS:
        good = judgement.status is FitStatus.SUCCESS
        why = "" if good else judgement.reason
        period, spread = 2 * math.pi / omega * sweep.span, fit.errors[0] / omega
        doubt = why or ("" if spread < 0.03 else "The sweep is too narrow to fix the period.")
        if good and "compression" in found.terms:
            value, error = (yield from _from_the_first_periods(trace, value)) or (value, error)
        size_error = found.estimate(size, {0: a / size, 1: b / size})[1]
        judgement.quantities = {
            "pi_amplitude": Quantity(value, error, "", good, why),
            "period": Quantity(period, period * spread, "", not doubt, doubt),
            "amplitude": Quantity(
                size * sweep.scale, size_error * sweep.scale, "", not doubt, doubt
            ),
            "offset": sweep.level_quantity(offset, fit.coefficient_errors[2], doubt),
        }
    return judgement


def _near_the_crest(found: Refined, value: float, error: float) -> tuple[float, float]:
    """Fading and drift move the crest of the curve off that of the wave beneath it. The data fixes
    the first. Only the model fixes the second, so it may not lead far from there."""
    near = value * _AROUND
    curve = found.curve_at(near)
    rise = np.sign(np.diff(curve))
    turns = np.flatnonzero(rise[1:] != rise[:-1]) + 1
    if not len(turns):
        return value, math.inf
    crest = float(near[turns[np.abs(turns - len(near) // 2).argmin()]])
    most = _MAX_OFF_CREST * abs(crest)
    held = crest + min(max(value - crest, -most), most)
    return held, math.hypot(error, value - held)


def _from_the_first_periods(trace: RawTrace, value: float) -> Steps[tuple[float, float] | None]:
    """Where the period changes along a sweep, its far end says little of the first extremum."""
    near = abs(trace.x) < 4 * abs(value)
    if not _FEWEST_NEAR_POINTS <= near.sum() < 0.8 * len(near):
        return None
    judgement = yield from judge_rabi_amplitude(
        RawTrace(trace.x[near], trace.signal[near], trace.weights[near], trace.sigma)
    )
    if judgement.status is not FitStatus.SUCCESS:
        return None
    found = judgement.quantities["pi_amplitude"]
    return found.value, found.error


def _verdict(found: Refined, sigmas: float, value: float, error: float, phase: float) -> Assessment:
    sweep, fit = found.sweep, found.fit
    omega, reach, end = fit.parameters[0], _reach(sweep), sweep.start + sweep.span
    far = math.copysign(min(2.5 * abs(value), 4 * reach), value)
    wider = (min(far, 0.0), max(far, 0.0))
    margin = 0.04 * abs(value)
    if omega < 1.5 or fit.errors[0] > 0.2 * omega or abs(value) > reach + margin:
        reason = "The sweep holds too little of a period to show its first extremum."
        return Assessment(FitStatus.WINDOW_TOO_SHORT, reason, wider)
    if not sweep.start - margin <= value <= end + margin:
        reason = f"The first extremum, near {value:.3g}, lies outside the sweep."
        return Assessment(FitStatus.OUT_OF_RANGE, reason, wider)
    if found.misfit > 0.05:
        return Assessment(FitStatus.POOR_FIT, "The signal is not one steady oscillation.")
    if (place := found.jump_at) is not None:
        return Assessment(FitStatus.POOR_FIT, f"The baseline jumps at {place:.4g}: measure again.")
    if abs(phase) > _MAX_PHASE_AT_ZERO:
        reason = "Zero drive is not near an extremum, so the first one need not be a pi pulse."
        return Assessment(FitStatus.POOR_FIT, reason, wider)
    if sigmas < CLEAR_SIGNAL_SIGMAS or not error <= MAX_AMPLITUDE_ERROR * abs(value):
        known = f"The pi amplitude is known only to within {error:.2g}"
        if abs(value) > 0.75 * reach:
            reason = f"{known}, since the sweep ends near it."
            return Assessment(FitStatus.WINDOW_TOO_SHORT, reason, wider)
        return Assessment(FitStatus.LOW_SNR, f"{known}: take more shots.")
    return Assessment(FitStatus.SUCCESS, f"The first extremum of {omega / math.tau:.1f} periods.")
