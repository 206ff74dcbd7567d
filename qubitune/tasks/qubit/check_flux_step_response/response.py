"""The phases that a line with a tail gives, and the tail that fits measured ones.

The pulses go through the predistortion and the line, sample by sample, and the detuning is summed
over them and their gaps. So what a tail leaves after a pulse, and in the next, is in the model.
Each round has three free numbers: its zero, the phase of a pulse's two edges, and the detuning's
scale, which flux noise moves.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from qubitune.hardware.flux import tail_filter
from qubitune.tasks.analysis import Fit, fit_separable
from qubitune.tasks.qubit.check_flux_step_response.detuning import USUAL_RAD_PER_NS, Detuning
from qubitune.tasks.qubit.check_flux_step_response.phases import Array, CryoscopePhases, Pulses

# Controllers' filters take no other times. A faster part counts as the pulse's edge.
_TIMES_NS = np.geomspace(6.0, 1000.0, 7)
_LARGEST_TAIL = 0.4
# Edges are taken to be this slow until they are measured, and then a little slower than that says.
_SLOW_EDGES_NS, _EDGE_MARGIN = 3.0, 1.4
# For following the phases: how large each of those tails may be, and how far off the detuning.
_TAIL_SIZES, _DETUNING_DOUBT = (0.002, 0.015, 0.08), 0.08

# Of one pulse, at the usual detuning. A bend within the first would cost a CZ under 1e-4. What no
# exponential takes out may reach the second, as a cable's reflections do.
_SMOOTH_RAD, _ROUGH_RAD = 0.012, 0.05
# The same as shares of the phase, for long pulses. Flux noise moves it by about the first.
_SMOOTH_SHARE, _ROUGH_SHARE = 1e-4, 2e-4
# The model of a bend is as good as the detuning's slope.
_SHARE_OF_BEND = 0.03
# In chi-squared, for a tail's two numbers. Noise gains the first in under one round of a hundred.
# A stored tail has the noise of its own rounds too, and to change it makes gates suspect.
_CLEAR_GAIN, _GAIN_OVER_STORED = 10.0, 25.0
# Chi-squared for each degree of freedom, with the rough tolerances.
_MOST_MISFIT = 1.5


class Tail(NamedTuple):
    amplitude: float = 0.0
    time_ns: float = 0.0


@dataclass(frozen=True, eq=False)
class CryoscopeModel:
    """The first train is empty, and all have one amplitude."""

    pulses: Pulses
    gap_ns: float
    sample_ns: float
    detuning: Detuning

    @property
    def stored(self) -> Tail:
        return Tail(self.detuning.line.tail_amplitude, self.detuning.line.tail_ns)

    @property
    def strength(self) -> float:
        return self.detuning.strength(float(self.pulses.amplitudes[0]))

    def phases_rad(self, line: Tail, played: Tail) -> Array:
        asked, is_counted = self._samples
        # The detuning was measured through the same line, at the mean level of its short pulse.
        short = np.ones(round(self.detuning.length_ns / self.sample_ns))
        levels = self._through(asked, line, played) / self._through(short, line, self.stored).mean()
        rates = self.detuning.rad_per_ns(levels)
        return np.asarray(np.sum(rates, axis=1, where=is_counted) * self.sample_ns)

    def basis(self, line: Tail, played: Tail) -> Array:
        counts = self.pulses.counts
        return np.array([np.ones(len(counts)), counts, self.phases_rad(line, played)])

    def round_of(self, phases: CryoscopePhases, played: Tail) -> "CryoscopeRound":
        flat, counts = self.phases_rad(played, played), self.pulses.counts
        free = np.array([np.pi * np.ones(len(counts)), np.pi * counts, _DETUNING_DOUBT * flat])
        known = free.T @ free + np.diag(self.tolerances_rad(flat, _ROUGH_RAD, _SMOOTH_SHARE) ** 2)
        small = 1e-3
        nudged = [self.phases_rad(Tail(small, time_ns), Tail()) for time_ns in _TIMES_NS]
        tails = (np.array(nudged) - self.phases_rad(Tail(), Tail())) / small
        # A whole turn more in every pulse is only another phase of the edges.
        apart_ns = np.abs(self.pulses.lengths_ns - self.detuning.length_ns)
        anchors = 0, int(np.where(counts == 1, apart_ns, np.inf).argmin())
        priors = (known + size**2 * tails.T @ tails for size in _TAIL_SIZES)
        seen = CryoscopeRound(
            self, played, phases.unwrapped(flat, priors, anchors), phases.errors_rad
        )
        # The short pulse that gave the detuning lost its edges, so longer ones gain phase faster.
        scale = max(fit_tail([seen]).coefficients[-1], 1.0)
        edges_ns = self.detuning.length_ns * (1 - 1 / scale)
        return replace(seen, edges_ns=min(_EDGE_MARGIN * edges_ns, _TIMES_NS[0]))

    def tolerances_rad(self, phases_rad: Array, each_rad: float, share: float) -> Array:
        of_pulses_rad = each_rad * self.strength * self.pulses.counts
        return np.asarray(np.hypot(of_pulses_rad, share * phases_rad))

    @cached_property
    def _samples(self) -> tuple[Array, NDArray[np.bool_]]:
        """Of each train as it is asked for, and which of them lie before its end."""
        amplitudes, lengths_ns, counts = np.array(self.pulses, dtype=float)[..., None]
        periods_ns = lengths_ns + self.gap_ns
        times_ns = np.arange(self.sample_ns / 2, (counts * periods_ns).max(), self.sample_ns)
        return amplitudes * (times_ns % periods_ns < lengths_ns), times_ns < counts * periods_ns

    def _through(self, asked: Array, line: Tail, played: Tail) -> Array:
        (top, bottom), undone = (tail_filter(*each, self.sample_ns) for each in (line, played))
        return np.asarray(
            scipy.signal.lfilter(np.convolve(top, undone[1]), np.convolve(bottom, undone[0]), asked)
        )


@dataclass(frozen=True, eq=False)
class CryoscopeRound:
    model: CryoscopeModel
    played: Tail
    phases_rad: Array
    """NaN where the signal had faded, or its turns were in doubt."""
    errors_rad: Array
    edges_ns: float = _SLOW_EDGES_NS
    """How much shorter a pulse is for its rise and its fall."""

    @cached_property
    def flat(self) -> Fit:
        """As if the predistortion were right."""
        return self._fit_flat(_SMOOTH_RAD, _SMOOTH_SHARE)

    @cached_property
    def is_settled(self) -> bool:
        """Whether no other exponential would leave the phases clearly straighter."""
        best = fit_tail([self], share_of_bend=0.0)
        is_stored = self.played.amplitude and self.played == self.model.stored
        allowed = _GAIN_OVER_STORED if is_stored else _CLEAR_GAIN
        return self.flat.rss - best.rss < allowed * best.variance

    @property
    def is_flat(self) -> bool:
        fit = self._fit_flat(_ROUGH_RAD, _ROUGH_SHARE)
        return self.is_settled and fit.rss < _MOST_MISFIT * fit.dof

    @property
    def bend_rad(self) -> float:
        """The rms distance of one pulse's phase from a straight line."""
        left_rad = (self.phases_rad - self.flat.curve) / np.maximum(self.model.pulses.counts, 1)
        return float(np.sqrt(np.nanmean(left_rad**2)))

    def sigma_rad(self, each_rad: float = _SMOOTH_RAD, share: float = _SMOOTH_SHARE) -> Array:
        model, edges_ns = self.model, max(self.edges_ns, 1e-3)
        _, lengths_ns, counts = model.pulses
        # A short pulse ends before it has risen. Behind a low-pass, this bounds what that adds.
        of_edge_rad = model.strength * USUAL_RAD_PER_NS * edges_ns * counts
        allowed_rad = model.tolerances_rad(np.nan_to_num(self.phases_rad), each_rad, share)
        unrisen_rad = of_edge_rad * np.exp(-lengths_ns / edges_ns)
        return np.asarray(np.hypot.reduce([self.errors_rad, allowed_rad, unrisen_rad]))

    def _fit_flat(self, each_rad: float, share: float) -> Fit:
        basis = list(self.model.basis(self.played, self.played))
        return fit_separable(lambda: basis, self.phases_rad, sigma=self.sigma_rad(each_rad, share))


def fit_tail(rounds: Sequence[CryoscopeRound], share_of_bend: float = _SHARE_OF_BEND) -> Fit:
    """Its parameters are the amplitude and the logarithm of the time."""
    fits = {ns: fit_amplitude(rounds, ns, share_of_bend) for ns in _TIMES_NS}
    time_ns = min(fits, key=lambda ns: fits[ns].rss)
    phases_rad, sigma_rad = _stacked(rounds, share_of_bend)
    return fit_separable(
        lambda amplitude, log_ns: _basis(rounds, Tail(amplitude, math.exp(log_ns))),
        phases_rad,
        [fits[time_ns].parameters[0], math.log(time_ns)],
        sigma=sigma_rad,
        lower=[-_LARGEST_TAIL, math.log(_TIMES_NS[0])],
        upper=[_LARGEST_TAIL, math.log(_TIMES_NS[-1])],
    )


def fit_amplitude(
    rounds: Sequence[CryoscopeRound], time_ns: float, share_of_bend: float = _SHARE_OF_BEND
) -> Fit:
    phases_rad, sigma_rad = _stacked(rounds, share_of_bend)
    return fit_separable(
        lambda amplitude: _basis(rounds, Tail(amplitude, time_ns)),
        phases_rad,
        [rounds[-1].played.amplitude or 0.01],
        sigma=sigma_rad,
        lower=[-_LARGEST_TAIL],
        upper=[_LARGEST_TAIL],
    )


def best_tail(rounds: Sequence[CryoscopeRound]) -> Tail:
    """None at all, unless the phases clearly need one."""
    best, (phases_rad, sigma_rad) = fit_tail(rounds), _stacked(rounds, _SHARE_OF_BEND)
    without = fit_separable(lambda: _basis(rounds, Tail()), phases_rad, sigma=sigma_rad)
    if without.rss - best.rss < _CLEAR_GAIN * best.variance:
        return Tail()
    return Tail(
        best.parameters[0], float(np.clip(math.exp(best.parameters[1]), *_TIMES_NS[[0, -1]]))
    )


def _stacked(rounds: Sequence[CryoscopeRound], share_of_bend: float) -> tuple[Array, Array]:
    sigmas = [
        each.sigma_rad(math.hypot(_SMOOTH_RAD, share_of_bend * each.bend_rad)) for each in rounds
    ]
    return np.concatenate([each.phases_rad for each in rounds]), np.concatenate(sigmas)


def _basis(rounds: Sequence[CryoscopeRound], line: Tail) -> list[Array]:
    return list(scipy.linalg.block_diag(*(each.model.basis(line, each.played) for each in rounds)))
