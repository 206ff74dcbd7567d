"""Ramsey fringes and Rabi oscillations in time."""

import math
from collections.abc import Mapping

import numpy as np

from qubitune.tasks.analysis.periodogram import DAMPED, strongest_tone
from qubitune.tasks.analysis.refine import Refined, Terms, refine
from qubitune.tasks.analysis.result import Quantity, Verdict
from qubitune.tasks.analysis.separable import Fit, evidence
from qubitune.tasks.analysis.stacking import Steps
from qubitune.tasks.analysis.sweep import Judgement, Sweep, Trace
from qubitune.tasks.analysis.waves import (
    CLEAR_SIGNAL_SIGMAS,
    NO_SIGNAL_SIGMAS,
    Waves,
    sampling_fault,
    wave_model,
    wave_sigmas,
)

# From white noise alone, and with all doubt about the model and the noise counted in.
MAX_FREQUENCY_NOISE = 0.016
MAX_FREQUENCY_ERROR = 0.02
MAX_ENVELOPE_ERROR = 0.1
_FEWEST_PERIODS = 0.85
_FEWEST_PERIODS_PER_DECAY = 0.5
# A second tone weaker than this share of the first leaves no doubt which is the qubit.
_BEATING_RATIO = 0.25


class _Fringes(Waves):
    """The envelope is exp(-rate u - gaussian u^2), where u is the time in windows: relaxation
    and quasi-static noise."""

    def __init__(self, sweep: Sweep) -> None:
        t = sweep.t
        super().__init__(sweep, [-t], {"gaussian": -t * (t + 2 * _lead(sweep))})

    def first_guess(self) -> Steps[list[float]]:
        sweep = self.sweep
        tone = yield from strongest_tone(sweep, sweep.y * sweep.trace.weights, DAMPED)
        return [tone.omega, tone.rate]

    def odds(self, fit: Fit) -> Mapping[str, float]:
        return {"gaussian": 3.0, "drift": 2.0, "bend": 0.3}

    def typical_size(self, term: str, fit: Fit) -> float:
        return _typical_gaussian(fit)


def _typical_gaussian(fit: Fit) -> float:
    rate = abs(fit.parameters[1])
    return 0.7 * rate * max(rate, 1.0)


def _lead(sweep: Sweep) -> float:
    return max(sweep.start / sweep.span, 0.0)


def _decay_rate(terms: Terms, fit: Fit) -> float:
    """The inverse of the 1/e time, in windows."""
    rate = fit.parameters[1]
    if "gaussian" not in terms:
        return rate
    return (rate + math.sqrt(max(rate * rate + 4 * fit.parameters[2], 0.0))) / 2


def judge_fringe(trace: Trace) -> Steps[Judgement]:
    found = yield from refine(trace, _Fringes)
    sweep, fit = found.sweep, found.fit
    sigmas = wave_sigmas(found)
    omega, omega_error = found.estimate(
        fit.parameters[0],
        {len(fit.coefficients): 1.0},
        of_rival=lambda _, rival: rival.parameters[0],
        turn=fit.parameters[0] * sweep.step,
    )
    judgement = sampling_fault(found, sigmas) or _window_fault(found)
    second_tone = ""
    if judgement is None:
        judgement, pair = yield from _beating(found)
        if pair is not None:
            omega, omega_error = pair[0], max(pair[1], omega_error)
            second_tone = "A weak second frequency distorts the envelope."
    elif judgement.status is Verdict.NO_SIGNAL and found.misfit > 0.1 and omega > 3 * math.pi:
        # One slow tone fits a beat as badly as it fits a drift, but two leave almost nothing.
        beating, _ = yield from _beating(found, most_left=0.15)
        judgement = beating or judgement
    if judgement is None:
        judgement = _precision(found, sigmas, omega_error / omega)
    judgement.sweep, judgement.fit = sweep, fit
    if sigmas >= NO_SIGNAL_SIGMAS:
        _add_quantities(judgement, found, omega, omega_error, second_tone)
    return judgement


def _window_fault(found: Refined) -> Judgement | None:
    sweep, fit = found.sweep, found.fit
    periods, rate = fit.parameters[0] / (2 * math.pi), _decay_rate(found.terms, fit)
    if (rate > 2 and periods < _FEWEST_PERIODS_PER_DECAY * rate) or rate * sweep.step > 0.7:
        return Judgement(
            Verdict.RAPID_DECAY,
            f"The signal decays in {sweep.span / rate * 1e-3:.3g} us, too soon to show its "
            "frequency: oscillate faster, in a shorter window.",
            sweep.window(3 / rate),
        )
    if periods < _FEWEST_PERIODS:
        return Judgement(
            Verdict.WINDOW_TOO_SHORT,
            "The window holds less than one period, so a slow oscillation cannot be told from a "
            "decay or a drift.",
            sweep.window(3 / periods),
        )
    return None


def _beating(
    found: Refined, most_left: float = 1.0
) -> Steps[tuple[Judgement | None, tuple[float, float] | None]]:
    """A refusal if there are two frequencies; the stronger one if the other is slight."""
    sweep, fit = found.sweep, found.fit
    signal = sweep.energy - fit.rss
    if fit.dof < 8 or fit.rss < 0.002 * signal:
        return None, None
    other = yield from strongest_tone(sweep, fit.residuals, DAMPED[:3])
    if other.gain < 11 * (fit.rss - other.gain) / fit.dof or other.gain < 0.001 * signal:
        return None, None
    omega, rate = fit.parameters[0], max(_decay_rate(found.terms, fit), 0.0)
    rows = _Fringes(sweep).rows(found.terms)
    x = np.array([rows[0], *rows])
    rest = [0.0] * (len(fit.parameters) - 2)
    # Two close tones pass for one between them with a faster decay; two far apart do not.
    split = max(rate, 1.5)
    starts = [[omega, other.omega, rate / 2, *rest]]
    if abs(other.omega - omega) < 4 * split + 4:
        starts.append([omega - split, omega + split, rate / 3, *rest])
    pairs = []
    for start in starts:
        pairs.append((yield from sweep.fit(wave_model(len(start), 2), x, start, steps=8)))
    pair = min(pairs, key=lambda candidate: candidate.rss)
    if evidence(fit, pair) < 3.5 or pair.rss > most_left * fit.rss - 0.004 * signal:
        return None, None
    sizes = [math.hypot(pair.coefficients[i], pair.coefficients[i + 2]) for i in (0, 1)]
    strong = int(sizes[1] > sizes[0])
    main, weak = pair.parameters[strong], pair.parameters[1 - strong]
    if weak < min(0.4 * main, 3 * math.pi) and abs(main - omega) < 0.02 * omega:
        return None, None  # Slow enough to be the baseline.
    if min(sizes) < _BEATING_RATIO * max(sizes):
        return None, (main, pair.errors[strong])
    to_mhz = 500 / (math.pi * sweep.span)
    reason = f"Two frequencies beat, {main * to_mhz:.4g} and {weak * to_mhz:.4g} MHz."
    beats = max(abs(main - weak) / (2 * math.pi), 1e-3)
    return Judgement(Verdict.BEATING, reason, sweep.window(max(2 / beats, 1.0))), None


def _precision(found: Refined, sigmas: float, relative_error: float) -> Judgement:
    sweep, fit = found.sweep, found.fit
    periods, rate = fit.parameters[0] / (2 * math.pi), _decay_rate(found.terms, fit)
    fall = sum(fit.parameters[1:])
    if found.misfit > 0.2 or (fall < -0.7 and fit.parameters[1] < -3 * fit.errors[1]):
        return Judgement(Verdict.POOR_FIT, "The signal is not one decaying oscillation.")
    precise = fit.errors[0] <= MAX_FREQUENCY_NOISE * fit.parameters[0]
    if sigmas >= CLEAR_SIGNAL_SIGMAS and precise and 0 <= relative_error <= MAX_FREQUENCY_ERROR:
        return Judgement(Verdict.SUCCESS, f"One frequency fits, over {periods:.1f} periods.")
    known = f"The frequency is known only to {min(abs(relative_error), 9.99):.1%}"
    if rate > 2 and periods < rate:
        reason = f"{known}, since the signal decays within a period."
        return Judgement(Verdict.RAPID_DECAY, reason, sweep.window(3 / rate))
    if periods < 2:
        reason = f"{known}, from {periods:.1f} periods."
        return Judgement(Verdict.WINDOW_TOO_SHORT, reason, sweep.window(4 / periods))
    if sigmas < CLEAR_SIGNAL_SIGMAS:
        return Judgement(Verdict.LOW_SNR, "The oscillation barely stands out from the noise.")
    return Judgement(Verdict.LOW_SNR, f"{known}: take more shots.")


def _add_quantities(
    judgement: Judgement, found: Refined, omega: float, omega_error: float, second_tone: str
) -> None:
    sweep, fit = found.sweep, found.fit
    good = judgement.status is Verdict.SUCCESS
    why = "" if good else judgement.reason
    to_mhz = 500 / (math.pi * sweep.span)
    quantities = {"frequency": Quantity(omega * to_mhz, omega_error * to_mhz, "MHz", good, why)}
    first, turn = len(fit.coefficients), omega * sweep.step

    rate, lead = _decay_rate(found.terms, fit), _lead(sweep)
    if rate > 1e-6:
        # From rate^2 = linear * rate + gaussian.
        slope = 1 / max(2 * rate - fit.parameters[1], 1e-9)
        gradient = {first + 1: rate * slope}
        if "gaussian" in found.terms:
            gradient[first + 2] = slope
        direct = {"gaussian": slope * _typical_gaussian(fit)}
        rate, error = found.estimate(rate, gradient, direct=direct, of_rival=_decay_rate, turn=turn)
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
    _, error = found.estimate(size, {0: a / size, 1: b / size, first + 1: size * lead}, turn=turn)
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
