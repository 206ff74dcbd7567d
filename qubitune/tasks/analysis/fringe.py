"""Ramsey fringes and Rabi oscillations in time."""

import math
from functools import partial

from qubitune.tasks.analysis.aliases import check_aliases
from qubitune.tasks.analysis.beating import beating_refusal, two_tones
from qubitune.tasks.analysis.fitting.refine import Refined, refine
from qubitune.tasks.analysis.fitting.separable import Fit, evidence
from qubitune.tasks.analysis.fitting.stacking import Steps
from qubitune.tasks.analysis.fitting.standard_form import Assessment, RawTrace, StandardForm
from qubitune.tasks.analysis.fringe_model import FringeModel, decay_rate, typical_gaussian
from qubitune.tasks.analysis.result import FitStatus, Quantity
from qubitune.tasks.analysis.waves import (
    CLEAR_SIGNAL_SIGMAS,
    NO_SIGNAL_SIGMAS,
    sampling_fault,
    wave_sigmas,
)

# From white noise alone, and with all doubt about the model and the noise counted in.
MAX_FREQUENCY_NOISE = 0.016
MAX_FREQUENCY_ERROR = 0.02
MAX_ENVELOPE_ERROR = 0.1
_CLEAR_TONE_SIGMAS = 5.0
_FEWEST_PERIODS = 0.85
_FEWEST_PERIODS_PER_DECAY = 0.5


def judge_fringe(trace: RawTrace) -> Steps[Assessment]:
    found = yield from refine(trace, FringeModel)
    sweep, fit = found.sweep, found.fit
    sigmas = wave_sigmas(found)
    omega, omega_error = found.estimate(
        fit.parameters[0],
        {len(fit.coefficients): 1.0},
        of_rival=lambda _, rival: rival.parameters[0],
        turn=fit.parameters[0] * sweep.step,
    )
    judgement = sampling_fault(found, sigmas) or _window_fault(found)
    second_tone, tones = "", None
    if judgement is None:
        tones = yield from two_tones(found)
    elif judgement.status is FitStatus.NO_SIGNAL and found.misfit > 0.1 and omega > 3 * math.pi:
        # One slow tone fits a beat as badly as it fits a drift, but two leave almost nothing.
        tones = yield from two_tones(found, most_left=0.15)
    if tones and tones.beat:
        judgement = beating_refusal(sweep, tones)
    elif tones:
        # Two tones that barely beat one may be only a rounder envelope.
        doubt = abs(tones.strong - omega) * (evidence(fit, tones.fit) < _CLEAR_TONE_SIGMAS)
        omega, omega_error = tones.strong, max(tones.strong_error, omega_error, doubt)
        second_tone = "A weak second frequency distorts the envelope."
    if judgement is None:
        judgement = _precision(found, sigmas, omega_error / omega, tones.fit if tones else fit)
    if judgement.status is FitStatus.SUCCESS or (
        sigmas > NO_SIGNAL_SIGMAS and not sweep.evenly_spaced
    ):
        judgement = yield from check_aliases(found, judgement)
    found.shown_in(judgement)
    if tones:
        judgement.fit, judgement.model = tones.fit, partial(tones.curve_at, sweep)
    if sigmas >= NO_SIGNAL_SIGMAS:
        _add_quantities(judgement, found, omega, omega_error, second_tone)
    return judgement


def _window_fault(found: Refined) -> Assessment | None:
    sweep, fit = found.sweep, found.fit
    periods, rate = fit.parameters[0] / (2 * math.pi), decay_rate(found.terms, fit)
    dies_early = rate > 2 and periods < _FEWEST_PERIODS_PER_DECAY * rate
    # If the data never settles, a brief wave is only how the fit draws a slow curve.
    is_slow_curve = dies_early and _still_moving(sweep, fit)
    if (dies_early or rate * sweep.step > 0.7) and not is_slow_curve:
        return Assessment(
            FitStatus.RAPID_DECAY,
            f"The signal decays in {sweep.span / rate * 1e-3:.3g} us, too soon to show its "
            "frequency: oscillate faster, in a shorter window.",
            sweep.window(3 / rate),
        )
    if periods < _FEWEST_PERIODS or is_slow_curve:
        return Assessment(
            FitStatus.WINDOW_TOO_SHORT,
            "The window holds less than one period, so a slow oscillation cannot be told from a "
            "decay or a drift.",
            sweep.window(max(3 / periods, 3.0)),
        )
    return None


def _still_moving(sweep: StandardForm, fit: Fit) -> bool:
    y, quarter = sweep.y * (sweep.trace.weights > 0), len(sweep.y) // 4
    change = abs(float(y[-quarter:].mean() - y[-2 * quarter : -quarter].mean()))
    return change > max(0.15, 3 * math.sqrt(2 * fit.variance / quarter))


def _precision(found: Refined, sigmas: float, relative_error: float, best: Fit) -> Assessment:
    sweep, fit = found.sweep, found.fit
    periods, rate = fit.parameters[0] / (2 * math.pi), decay_rate(found.terms, fit)
    fall = sum(fit.parameters[1:])
    if found.misfit * best.rss / fit.rss > 0.2 or (
        fall < -0.7 and fit.parameters[1] < -3 * fit.errors[1]
    ):
        return Assessment(FitStatus.POOR_FIT, "The signal is not one decaying oscillation.")
    precise = best is not fit or fit.errors[0] <= MAX_FREQUENCY_NOISE * fit.parameters[0]
    if sigmas >= CLEAR_SIGNAL_SIGMAS and precise and 0 <= relative_error <= MAX_FREQUENCY_ERROR:
        return Assessment(FitStatus.SUCCESS, f"One frequency fits, over {periods:.1f} periods.")
    known = f"The frequency is known only to {min(abs(relative_error), 9.99):.1%}"
    if rate > 2 and periods < rate:
        reason = f"{known}, since the signal decays within a period."
        return Assessment(FitStatus.RAPID_DECAY, reason, sweep.window(3 / rate))
    if periods < 2:
        reason = f"{known}, from {periods:.1f} periods."
        return Assessment(FitStatus.WINDOW_TOO_SHORT, reason, sweep.window(4 / periods))
    if sigmas < CLEAR_SIGNAL_SIGMAS:
        return Assessment(FitStatus.LOW_SNR, "The oscillation barely stands out from the noise.")
    return Assessment(FitStatus.LOW_SNR, f"{known}: take more shots.")


def _add_quantities(
    judgement: Assessment, found: Refined, omega: float, omega_error: float, second_tone: str
) -> None:
    sweep, fit = found.sweep, found.fit
    good = judgement.status is FitStatus.SUCCESS
    why = "" if good else judgement.reason
    to_mhz = sweep.to_mhz
    quantities = {"frequency": Quantity(omega * to_mhz, omega_error * to_mhz, "MHz", good, why)}
    first, turn = len(fit.coefficients), omega * sweep.step

    rate, lead = decay_rate(found.terms, fit), sweep.lead
    if rate > 1e-6:
        # From rate^2 = linear * rate + gaussian.
        slope = 1 / max(2 * rate - fit.parameters[1], 1e-9)
        gradient = {first + 1: rate * slope}
        if "gaussian" in found.terms:
            gradient[first + 2] = slope
        direct = {"gaussian": slope * typical_gaussian(fit)}
        rate, error = found.estimate(rate, gradient, direct=direct, of_rival=decay_rate, turn=turn)
    if rate > 1e-6:
        doubt = why or second_tone
        if not doubt and rate * (1 + lead) < 0.8:
            doubt = "The window ends before the envelope falls to 1/e."
        elif not doubt and "gaussian" in found.terms and fit.parameters[2] < 0:
            doubt = "The envelope falls fast and then slowly, so no one time describes it."
        elif not doubt and not error < MAX_ENVELOPE_ERROR * rate:
            doubt = f"The decay time is known only to {min(error / rate, 9.99):.0%}."
        time_us = sweep.span / rate * 1e-3
        quantities["decay_time"] = Quantity(time_us, time_us * error / rate, "us", not doubt, doubt)
    if good and not 1 < rate < 6:
        judgement.suggested_range = sweep.window(2.5 / max(rate, 1e-6))

    a, b, offset = fit.coefficients[:3]
    size = max(math.hypot(a, b), 1e-12)
    fallen = fit.parameters[1] * lead + sum(fit.parameters[2:]) * lead * lead
    scale = sweep.scale * math.exp(min(fallen, 50.0))
    gradient = {first + n: size * lead**n for n in range(1, len(fit.parameters))}
    _, error = found.estimate(size, {0: a / size, 1: b / size, **gradient}, turn=turn)
    quantities["amplitude"] = Quantity(size * scale, error * scale, "", good, why)
    before = sweep.start / sweep.span
    phase, error = found.estimate(
        math.atan2(-b, a) - fit.parameters[0] * before,
        {0: b / size**2, 1: -a / size**2, first: -before},
        turn=turn,
    )
    doubt = why or ("" if error < 0.3 else "The window starts too late to fix the phase at zero.")
    quantities["phase"] = Quantity(math.remainder(phase, math.tau), error, "rad", not doubt, doubt)
    quantities["offset"] = sweep.level_quantity(offset, fit.coefficient_errors[2], why)
    judgement.quantities = quantities
