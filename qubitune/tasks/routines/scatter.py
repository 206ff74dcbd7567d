"""Averages rounds of a quantity that may change from job to job by more than its shot noise.

A few rounds can agree by chance, and their mean is then as far off as ever. So an average is
accepted only once it is precise, and a usual scatter is either ruled out or averaged away.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.tasks.routines.noise import MISFIT_SIGMAS
from qubitune.tasks.task import Estimate

MOST_ROUNDS = 150
"""Of the 200 that a measurement may have."""

# The share of scattering qubits that may slip through with a mean beyond the limit. A tenth of it
# would cost each steady qubit two more rounds of T1.
_MOST_RISK = 5e-4
# In chi-squared. Fewer than one steady qubit in 500 shows this much.
_SCATTER_LEAD = 8.0
# Over a round's own error. Finer rounds would tell little more, and coarser ones spend their time
# loading.
_SCATTER_OVER_ROUND_ERROR = 3.0
# With fewer, the scatter is too rough to give up on.
_ROUNDS_TO_GIVE_UP = 12


class Aim(NamedTuple):
    error: float
    """One sigma."""
    limit: float
    """A mean further than this from the truth is wrong."""
    usual_scatter: float
    """One sigma from job to job, on a qubit that scatters. Zero if this one is known not to."""


@dataclass(frozen=True)
class Pool:
    aim: Aim
    rounds: tuple[Estimate, ...] = ()
    """On a scale where their errors are Gaussian, such as the logarithm of a lifetime."""

    def admits(self, latest: Estimate) -> bool:
        if not self.rounds:
            return False
        spread = math.hypot(latest.error, self.mean.error, self._feared_scatter)
        return abs(latest.value - self.mean.value) < MISFIT_SIGMAS * spread

    def adding(self, latest: Estimate) -> "Pool":
        """If no scatter explains the latest round, the qubit has changed, and it counts alone."""
        return replace(self, rounds=(*self.rounds, latest) if self.admits(latest) else (latest,))

    @cached_property
    def scatter(self) -> Estimate:
        """The likeliest, or zero unless the rounds plainly differ by more than their errors."""
        if len(self.rounds) < 2:
            return Estimate(0.0, self.aim.usual_scatter)
        values, variances = self._columns
        trials = np.append(0.0, np.geomspace(0.03, 1, 120) * np.ptp(values))
        surprises = self._surprise(trials)
        seen = float(trials[surprises.argmin()] * (surprises[0] - surprises.min() > _SCATTER_LEAD))
        # That of a spread from so few rounds, and of taking the shot noise out of it.
        total = seen**2 + float(np.median(variances))
        variance_error = total * math.sqrt(2 / (len(values) - 1))
        return Estimate(seen, math.sqrt(seen**2 + variance_error) - seen)

    @cached_property
    def mean(self) -> Estimate:
        """Its error includes the scatter, widened as Student's t is for so few rounds."""
        count = len(self.rounds)
        scatter = self.scatter.value * math.sqrt(count / max(count - 3, 1))
        return Estimate(float(self._weights @ self._columns[0]), self._error_at(scatter))

    @property
    def is_settled(self) -> bool:
        return self.mean.error <= self.aim.error and self._risk < _MOST_RISK

    @property
    def is_hopeless(self) -> bool:
        """Whether it scatters too much to be averaged."""
        needed = (self.scatter.value / self.aim.error) ** 2
        return len(self.rounds) >= _ROUNDS_TO_GIVE_UP and needed > MOST_ROUNDS

    @property
    def shortfall(self) -> float:
        """The shots of the next round, in units of the latest one's; zero if none is needed."""
        if self.is_settled:
            return 0.0
        latest = self.rounds[-1].error
        if self._feared_scatter and (self.scatter.value or self._risk >= _MOST_RISK):
            times = (latest / self.round_error) ** 2
            # Once the mean is precise, only more jobs are lacking.
            return min(times, 1.0) if self.mean.error <= self.aim.error else times
        have, wanted = self.mean.error**-2, self.aim.error**-2
        # A small top-up must neither fall just short again, nor be too faint to fit.
        return max(1.03 * wanted - have, 0.08 * wanted) * latest**2

    @property
    def _feared_scatter(self) -> float:
        return max(self.aim.usual_scatter, self.scatter.value)

    @property
    def round_error(self) -> float:
        """Rounds are kept alike, since one that outweighed the rest would impose its offset."""
        usual = min(self.aim.usual_scatter / _SCATTER_OVER_ROUND_ERROR, 2.6 * self.aim.error)
        return max(usual, self.scatter.value / _SCATTER_OVER_ROUND_ERROR)

    @cached_property
    def _columns(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        values, errors = np.transpose(self.rounds)
        return values, np.clip(errors, 1e-12, 1e12) ** 2

    @cached_property
    def _weights(self) -> NDArray[np.float64]:
        weights = 1 / (self._columns[1] + max(self.scatter.value, self.round_error) ** 2)
        return np.asarray(weights / weights.sum())

    def _error_at(self, scatter: float) -> float:
        return math.sqrt(self._weights**2 @ (self._columns[1] + scatter**2))

    def _surprise(self, scatters: Iterable[float]) -> NDArray[np.float64]:
        """Minus twice the log-likelihood of the rounds' differences, for each scatter."""
        values, variances = self._columns
        weights = 1 / np.add.outer(np.square(list(scatters)), variances)
        offsets = values - (weights @ values / weights.sum(axis=1))[:, None]
        chi_squared = (weights * offsets**2 - np.log(weights)).sum(axis=1)
        return np.asarray(chi_squared + np.log(weights.sum(axis=1)))

    @cached_property
    def _risk(self) -> float:
        """How well the usual scatter explains the rounds, times its chance of spoiling the mean."""
        if not self.aim.usual_scatter:
            return 0.0
        seen, usual = self._surprise((self.scatter.value, self.aim.usual_scatter))
        sigmas = self.aim.limit / self._error_at(self.aim.usual_scatter)
        return math.exp(min(seen - usual, 50.0) / 2) * math.erfc(sigmas / math.sqrt(2))
