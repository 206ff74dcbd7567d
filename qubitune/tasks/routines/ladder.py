"""Finds the rate at which a phase grows, from a ladder of ever longer sequences.

Each rung is short enough for the one below to say which turn its phase is on, so one round spans
a wide range and still has the precision of its longest rung.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Measure, Sweep, Wait
from qubitune.tasks.analysis import Fit, fit_separable, models
from qubitune.tasks.routines.contrast import Contrast, both_ways
from qubitune.tasks.routines.noise import errors_of
from qubitune.tasks.routines.pulses import GatePulse
from qubitune.tasks.routines.settings import lifetime_ns, shared_ns
from qubitune.tasks.task import Context, Finding, Trace

CLEAR_MARGIN = 25.0
"""The lead in chi-squared at which a rival rate is ruled out."""

# Decay rates for a search to try, in units of the longest rung.
_DECAY_GUESSES = np.array([0.5, 2.0, 8.0, 32.0])
# A qubit further off than the Rabi rate shows no fringes anyway.
_WIDEST_DETUNING_GHZ = 0.012
# Half of what spoils a gate, which leaves room for the check's own error.
_MOST_DETUNING_GHZ = 100e-6
# Short, so that a qubit of unknown T2* still shows its longest rung.
_USUAL_T2_STAR_NS, _SHORT_T2_STAR_NS = 4e3, 2e3
_LONGEST_CHECK_NS, _FINE_EXTRA = 6e3, 10


class Ladder(NamedTuple):
    rate: float
    """Radians for each unit of length."""
    error: float
    margin: float
    """Its lead in chi-squared over the next best rate."""
    reach: float
    """The length at which the signal has fallen to 1/e."""
    fit: Fit
    traces: tuple[Trace, ...]
    """One for each phase, so that each is a smooth curve."""


def best_peak(scores: NDArray[np.float64]) -> tuple[int, int, float]:
    """The row and column of the highest score, and its lead over that row's other peaks."""
    row, column = np.unravel_index(np.argmax(scores), scores.shape)
    line = np.concatenate(([0.0], scores[row], [0.0]))
    peaks = np.sort(line[1:-1][(line[1:-1] > line[:-2]) & (line[1:-1] >= line[2:])])
    rival = peaks[-2] if len(peaks) > 1 else 0.0
    return int(row), int(column), float(scores[row, column] - rival)


def climb(
    labels: tuple[str, str],
    lengths: NDArray[np.float64],
    phases_rad: NDArray[np.float64],
    data: Contrast,
    widest_rate: float,
    heights: NDArray[np.float64] | float = 1.0,
) -> Ladder:
    """Fits `height * decay * sin(rate * length + phase)`, for a rate within `widest_rate`.

    `labels` name the ladder and its lengths.
    """
    longest = float(lengths.max())
    x, widest = lengths / longest, widest_rate * longest
    rates = np.linspace(-widest, widest, math.ceil(5 * widest) + 1)
    waves = heights * np.sin(np.outer(rates, x) + phases_rad) / data.sigma
    decays = models.decay(np.outer(_DECAY_GUESSES, x))
    scores = (decays @ (waves * data.y / data.sigma).T) ** 2 / (decays**2 @ (waves**2).T + 1e-300)
    row, column, margin = best_peak(scores)
    fit = fit_separable(
        lambda rate, decay, power: [
            heights * models.fringe(rate * x + phases_rad, decay * x, power).imag
        ],
        data.y,
        [rates[column] + 1e-3, _DECAY_GUESSES[row], 1.2],
        sigma=data.sigma,
        lower=[-math.inf, 1e-2, 1.0],
        upper=[math.inf, math.inf, 2.0],
    )
    rate, decay, power = fit.parameters
    half_turns, eighths = np.divmod(np.round(phases_rad / (np.pi / 4)), 4)

    def phase_trace(eighth: float) -> Trace:
        own = eighths == eighth
        height = np.broadcast_to(heights, len(x))[own][0]

        def shape(length: NDArray[np.float64]) -> NDArray[np.float64]:
            at = length / longest
            return np.asarray(
                height * models.fringe(rate * at + eighth * np.pi / 4, decay * at, power).imag
            )

        label, signs = f"{labels[0]}, {45 * eighth:.0f}°", (-1) ** half_turns * own
        trace = contrast_trace(label, labels[1], lengths, data, fit, shape, signs)
        return replace(trace, panel=labels[0])

    traces = tuple(map(phase_trace, np.unique(eighths)))
    return Ladder(rate / longest, errors_of(fit)[0] / longest, margin, longest / decay, fit, traces)


class FrequencyGuard:
    """A few Ramsey points, added to a round whose result holds only on resonance.

    The stored frequency may be stale, or the qubit may have jumped since it was measured.
    """

    def __init__(self, context: Context, span_ns: float | None = None) -> None:
        """Given a `span_ns`, it measures as finely as a train of that length feels a detuning."""
        self._extra, self._on_grid = _FINE_EXTRA if span_ns else 2, context.on_grid
        self._most_ns, self._is_fine = max(span_ns or 0.0, _LONGEST_CHECK_NS), bool(span_ns)
        t2_star_ns = lifetime_ns(context, "t2_star") or _USUAL_T2_STAR_NS
        if context.may_join and not self._is_fine:
            # All but the shortest-lived qubits then play as one whose T2* is not known yet.
            t2_star_ns = min(shared_ns(context, t2_star_ns), _USUAL_T2_STAR_NS)
        self._lay_out(t2_star_ns)

    def fit_within(self, t2_star_ns: float) -> float:
        """Adapts to the decay that was seen. Returns how many times more each shot will tell."""
        before, self._extra = self._extra, 24 if t2_star_ns < _SHORT_T2_STAR_NS else self._extra
        before_ns = self._delays_ns.max()
        # A decay that hardly showed may be much faster than it was fitted.
        self._lay_out(min(t2_star_ns, 3 * before_ns) if self._is_fine else t2_star_ns)
        longer = max(self._delays_ns.max() / before_ns, 1.0) if self._is_fine else 1.0
        return float(longer * (self._extra + 1) / (before + 1))

    def _lay_out(self, t2_star_ns: float) -> None:
        longest_ns = min(max(0.85 * t2_star_ns, 100.0), self._most_ns)
        rungs_ns = np.repeat([0, *np.geomspace(longest_ns / 60, longest_ns, 6)], 2)
        # About X and about Y on each rung; the extra points are about Y, where a detuning shows.
        extra_ns = longest_ns * np.linspace(0.75, 0.95, self._extra)
        self._delays_ns = self._on_grid(np.append(rungs_ns, extra_ns))
        self._phases_rad = np.pi / 2 * np.append(np.resize([0, 1], len(rungs_ns)), extra_ns > 0)
        self.settings = len(self._delays_ns)

    def sweep(self, half: GatePulse, measure: Measure) -> Sweep:
        """`half` is a π/2 pulse."""
        setting, flip_rad = both_ways(self.settings)
        self._lengths_ns = self._delays_ns + 1.15 * half.duration_ns
        last = half.play(self._phases_rad[setting] + flip_rad)
        return Sweep((half.play(), Wait(self._delays_ns[setting]), last), measure)

    def read(self, data: Contrast) -> Ladder:
        """The precession in rad/ns, whose sign follows the backend's phase convention."""
        phases_rad = np.pi / 2 - self._phases_rad
        return climb(
            ("Frequency check", "delay (ns)"),
            self._lengths_ns,
            phases_rad,
            data,
            2 * np.pi * _WIDEST_DETUNING_GHZ,
        )

    def objection(self, found: Ladder) -> Finding | None:
        """The finding to end with, if the qubit is plainly off its stored frequency."""
        off_ghz, error_ghz = abs(found.rate) / (2 * np.pi), found.error / (2 * np.pi)
        if off_ghz < _MOST_DETUNING_GHZ + 3 * error_ghz or found.margin < CLEAR_MARGIN / 3:
            return None
        return Finding(
            "FREQUENCY_MISMATCH",
            f"The qubit is about {off_ghz * 1e3:.2f} MHz from the expected frequency.",
            r2=found.fit.r2,
            metrics={"detuning_mhz": off_ghz * 1e3},
            traces=found.traces,
        )


def contrast_trace(
    label: str,
    x_label: str,
    x: NDArray[np.float64],
    data: Contrast,
    fit: Fit,
    shape: Callable[[NDArray[np.float64]], NDArray[np.float64]],
    signs: NDArray[np.float64] | float = 1.0,
) -> Trace:
    """Upright and sorted, with only the points whose sign is not zero. `shape` is their
    model at any x, with a height of one."""
    upright = np.broadcast_to(math.copysign(1.0, fit.coefficients[0]) * signs, len(x))
    order = np.flatnonzero(upright)
    order = order[np.argsort(x[order], kind="stable")]
    return Trace(
        label,
        x_label,
        x[order],
        (upright * data.y)[order],
        (upright * fit.curve)[order],
        y_label="contrast",
        sigma=data.sigma[order],
        model=lambda at: abs(fit.coefficients[0]) * shape(at),
    )
