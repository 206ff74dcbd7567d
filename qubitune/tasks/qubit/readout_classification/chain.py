"""Fits `Levels` to runs of readings without rests, as a hidden Markov chain.

The readings before and after a shot say which level it started in, so its errors can be counted
without preparing that level.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy  # Its submodules load on first use, which keeps every command's start short.
from numpy.typing import NDArray

from qubitune.tasks.qubit.readout_classification.levels import ENDS, STARTS, Array, Levels
from qubitune.tasks.routines.noise import excess_sigmas
from qubitune.tasks.routines.shots import Signal
from qubitune.tasks.task import Estimate

_FITTED = Levels._fields.index("late_rises")
_FIRST_RATE = Levels._fields.index("rises")
_SQUEEZE = slice(Levels._fields.index("squeeze_x"), _FIRST_RATE)
_DECAY = Levels._fields.index("decay_per_us")
# No step goes much further than these, which holds still what the shots say nothing of.
_REACH = np.array(Levels(1, 1, 1, 1, 1, 1, 0.3, 0.2, 0.2, 0.1, 0.1, 0.1, 0.05, 0.05, 0.1, 1, 1))
_LEAST_RATE, _MOST_RATE, _STEP = 1e-5, 0.45, 1e-7
# In widths. Shots of one cell share their densities, which saves most of the work.
_CELL = 0.35
# Sharper clouds are blurred to this share of their distance, since no real one is Gaussian so far.
_LEAST_WIDTH = 0.1
_ROUGH_RUNS, _MOST_STEPS = 200, 25
# Of what the slope foretells. A step to the top gains half. One that gains far less has crossed
# over it, and more of that length would zigzag.
_LEAST_GAIN = 0.2
# Real clouds are Gaussian to no better than this, in each bin.
_SHAPE_DOUBT = 0.03
_FROM, _TO = np.eye(3)[:, STARTS], np.eye(3)[:, ENDS]


class Runs(NamedTuple):
    shots: Signal
    """`(points, runs)`"""
    gaps_ns: Array
    flipped: NDArray[np.bool_]
    """Before each point."""
    readout_ns: float
    warm: float
    """The thermal population."""


class Assignment(NamedTuple):
    """Of a qubit that is known to start in the ground state, or in the excited one."""

    right: tuple[Estimate, Estimate]
    contrast: Estimate
    """Their sum, less one."""
    angle_rad: float
    threshold: float
    centres: Signal
    noise: float
    """One sigma of a shot, along a cloud's narrower axis."""
    rises: float
    """The share of ground shots that a reading excites."""
    decay_per_us: Estimate
    misfit: float
    """In sigmas."""
    expected: Array
    """`(levels, points, runs)`: where each shot started, by the readings before it."""


class _Pass(NamedTuple):
    likelihood: float
    """Its logarithm."""
    scores: Array
    """`(runs, numbers)`: the slopes of that."""
    expected: Array
    starts: Array
    """Both `(points, levels, runs)`: from the readings before each, and from all."""


def fit_chain(runs: Runs, towards_excited: complex, t1_ns: float) -> Assignment | None:
    """None if no two clouds are found. The last two arguments only start the search."""
    origin = complex(runs.shots.mean())
    axis = np.exp(0.5j * np.angle(np.sum((runs.shots - origin) ** 2)))
    axis *= math.copysign(1, (towards_excited / axis).real)
    turned = (runs.shots - origin) / axis
    sharp = float(turned.imag.std())
    half = math.sqrt(max(turned.real.var() - sharp**2, 0.0))
    width = max(sharp, 2 * half * _LEAST_WIDTH)
    if not half > width / 2:
        return None
    shots, half = turned / width, half / width
    blurred = shots
    if sharp < width:
        blur = np.random.default_rng(0).normal(size=(*shots.shape, 2)) @ [1, 1j]
        blurred = shots + math.sqrt(1 - (sharp / width) ** 2) * blur
    levels, first = _guess(blurred, runs.flipped, half, t1_ns), np.array([0.47, 0.47, 0.06])
    for part, settled in ((blurred[:, :_ROUGH_RUNS], 4.0), (blurred, 0.5)):
        if not (best := _Chain(runs._replace(shots=part)).climb(levels, first, settled)):
            return None
        levels, last = best
        first = last.starts[0].mean(axis=1)

    angle_rad, (ground, excited, _) = levels.angle_rad, levels.centres
    ends = (np.array([ground, excited]) * np.exp(-1j * angle_rad)).real
    tried = np.interp(np.linspace(0.2, 0.8, 61), [0, 1], ends)
    below = levels.below(angle_rad, tried, runs.readout_ns)
    threshold = float(tried[np.argmax(below[0] - below[1])])
    along, blurred_along = ((each * np.exp(-1j * angle_rad)).real for each in (shots, blurred))
    right, contrast = _count(levels, last, along <= threshold, threshold, runs.readout_ns)
    edges = threshold + np.ptp(ends) * np.array([-0.8, -0.5, -0.2, 0.0, 0.2, 0.5, 0.8])
    misfit = max(_misfit(levels, last, runs, blurred_along, edges), _lateness(last))
    turn = axis * np.exp(1j * angle_rad)
    narrow = math.exp(levels.log_width) / (1 + math.hypot(levels.squeeze_x, levels.squeeze_y))
    return Assignment(
        right,
        contrast,
        float(np.angle(turn)),
        float(threshold * width + (origin / turn).real),
        origin + levels.centres[:2] * width * axis,
        math.sqrt(max((narrow * width) ** 2 - (width**2 - sharp**2), 0.0)),
        levels.rises,
        Estimate(levels.decay_per_us, math.sqrt(_covariance(last, _FITTED)[_DECAY, _DECAY])),
        misfit,
        last.expected.swapaxes(0, 1),
    )


def _guess(shots: Signal, flipped: NDArray[np.bool_], half: float, t1_ns: float) -> Levels:
    """A shot has probably leaked if the qubit reads high on both sides of a flip."""
    high = shots.real > 0
    stuck = shots[1:-1][flipped[1:-1, None] & high[:-2] & high[1:-1] & high[2:]]
    leaked = complex(half + 0.3j if len(stuck) == 0 else 2 * stuck.mean() - half + 0.01j)
    decay = 1e3 / t1_ns
    rates = 0.02, 0.02, 0.01, decay, 2 * decay, 0.005
    return Levels(-half, 0, half, 0, leaked.real, leaked.imag, 0, 0, 0, *rates)


class _Chain:
    def __init__(self, runs: Runs) -> None:
        steps = np.round(runs.shots / _CELL)
        keys = (np.clip(steps.real, -500, 500) * 1024 + np.clip(steps.imag, -500, 500)).ravel()
        _, one_of, cell_of = np.unique(keys.astype(np.int32), True, True)
        self.runs, self.cells = runs, _CELL * steps.ravel()[one_of]
        self.cell_of = cell_of.reshape(steps.shape)
        columns = self.cell_of.T[..., None] + len(self.cells) * np.arange(len(STARTS))
        self.columns = columns.astype(np.int32).ravel()

    def climb(self, levels: Levels, first: Array, settled: float) -> tuple[Levels, _Pass] | None:
        """Newton's steps, until one would gain a chi-squared under `settled`."""
        last, share = self.evaluate(levels, first), 1.0
        for _ in range(_MOST_STEPS):
            numbers, slope = np.array(levels), last.scores.sum(axis=0)
            is_rate = np.arange(len(numbers)) >= _FIRST_RATE
            # A rate falls by at most a factor, and one that has reached nothing stays there.
            spent = is_rate & (slope < 0) & (numbers * np.sqrt((last.scores**2).sum(axis=0)) < 0.3)
            free = np.flatnonzero(~spent[:_FITTED])
            step = np.zeros(len(numbers))
            step[free] = np.linalg.solve(_information(last)[np.ix_(free, free)], slope[free])
            if share * step @ slope < settled:
                return levels, last
            moved = numbers + share * step / max(np.abs(step / _REACH).max(), 1.0)
            rates = slice(_FIRST_RATE, _FITTED)
            moved[rates] = moved[rates].clip(numbers[rates] / 5, _MOST_RATE).clip(_LEAST_RATE)
            moved[_SQUEEZE] = moved[_SQUEEZE].clip(-0.6, 0.6)
            tried = self.evaluate(Levels(*moved.tolist()), last.starts[0].mean(axis=1))
            if (gain := tried.likelihood - last.likelihood) > 0:
                overshot = gain < _LEAST_GAIN * (moved - numbers) @ slope
                share = share / 2 if overshot else min(2 * share, 1.0)
                levels, last = Levels(*moved.tolist()), tried
            else:
                share /= 3
        return None

    def evaluate(self, levels: Levels, first: Array) -> _Pass:
        """Forward and backward through all runs at once. `first` is where a run starts."""
        densities, moves = levels.densities(self.cells), self._moves(levels)
        table = densities * levels.chances(self.runs.readout_ns)[:, None]
        points, runs = self.runs.shots.shape
        expected, ended = np.empty((points, 3, runs)), np.empty((points, 3, runs))
        weights, likelihood = np.empty((points, len(STARTS), runs)), 0.0
        for at in range(points):
            expected[at] = moves[at] @ ended[at - 1] if at else first[:, None]
            seen = table.take(self.cell_of[at], axis=1)
            ends = _TO @ (seen * expected[at, STARTS])
            total = ends.sum(axis=0)
            weights[at], ended[at] = seen / total, ends / total
            likelihood += float(np.log(total).sum())
        onward, ahead = np.ones((3, runs)), np.empty_like(expected)
        for at in reversed(range(points)):
            weights[at] *= onward[ENDS]
            ahead[at] = _FROM @ weights[at]
            onward = moves[at].T @ ahead[at]
        histories = weights * expected[:, STARTS]

        nudged = _nudged(levels)
        tables = [
            (each.densities(self.cells) if at < _FIRST_RATE else densities)
            * each.chances(self.runs.readout_ns)[:, None]
            for at, each in enumerate(nudged)
        ]
        by_cell = scipy.sparse.csr_array(
            (
                histories.transpose(2, 0, 1).ravel(),
                self.columns,
                np.arange(runs + 1, dtype=np.int32) * (points * len(STARTS)),
            ),
            shape=(runs, table.size),
        )
        scores = by_cell @ (np.array(tables) / table - 1).reshape(len(nudged), -1).T
        shifts = np.array([(self._moves(each) - moves)[1:].ravel() for each in nudged[_DECAY:]])
        scores[:, _DECAY:] += (shifts @ (ahead[1:, :, None] * ended[:-1, None]).reshape(-1, runs)).T
        return _Pass(likelihood, scores / _STEP, expected, ahead * expected)

    def _moves(self, levels: Levels) -> Array:
        return levels.moves(self.runs.gaps_ns, self.runs.flipped, self.runs.warm)


def _nudged(levels: Levels) -> list[Levels]:
    return [Levels(*each) for each in (np.array(levels) + _STEP * np.eye(len(levels))).tolist()]


def _information(last: _Pass) -> Array:
    centred = last.scores - last.scores.mean(axis=0)
    return np.asarray(centred.T @ centred + np.diag(_REACH**-2.0))


def _covariance(last: _Pass, numbers: int) -> Array:
    return np.linalg.inv(_information(last)[:numbers, :numbers]).astype(float)


def _count(
    levels: Levels, last: _Pass, is_low: NDArray[np.bool_], threshold: float, readout_ns: float
) -> tuple[tuple[Estimate, Estimate], Estimate]:
    """Counts the shots themselves, so the clouds' shapes matter only in saying where each began.
    The error is the model's, and that of what the model does not explain of the count."""
    starts = last.starts[:, :2]
    sizes = starts.sum(axis=(0, 2))
    low = (starts * is_low[:, None]).sum(axis=(0, 2)) / sizes
    by_run = (starts * (is_low[:, None] - low[:, None])).sum(axis=0).T / sizes
    scores, covariance = last.scores[:, :_FITTED], _covariance(last, _FITTED)
    unexplained = by_run - scores @ covariance @ (scores.T @ by_run)
    model = np.array(
        [
            each.below(levels.angle_rad, np.array([threshold]), readout_ns)[:2, 0]
            for each in (levels, *_nudged(levels)[:_FITTED])
        ]
    )
    slopes = (model[1:] - model[0]) / _STEP
    both = slopes.T @ covariance @ slopes + unexplained.T @ unexplained
    errors = np.sqrt([both[0, 0], both[1, 1], both[0, 0] + both[1, 1] - 2 * both[0, 1]]).tolist()
    right = Estimate(float(low[0]), errors[0]), Estimate(float(1 - low[1]), errors[1])
    return right, Estimate(float(low[0] - low[1]), errors[2])


def _misfit(levels: Levels, last: _Pass, runs: Runs, along: Array, edges: Array) -> float:
    """Histograms of the shots, by the level that earlier ones foretold, against that forecast."""
    below = levels.below(levels.angle_rad, edges, runs.readout_ns)
    shares = np.diff(below, prepend=0.0, append=1.0, axis=1)
    kinds = 2 * runs.flipped + (runs.gaps_ns > runs.gaps_ns.min())
    groups = (3 * kinds[:, None] + last.expected.argmax(axis=1)).ravel()
    size = int(groups.max()) + 1
    foretold = [np.bincount(groups, last.expected[:, level].ravel(), size) for level in range(3)]
    model = (np.array(foretold).T @ shares).ravel()
    bins = groups * shares.shape[1] + edges.searchsorted(along.ravel())
    left = np.bincount(bins, minlength=len(model)) - model
    chi_squared = float(np.sum(left**2 / (1 + model + (_SHAPE_DOUBT * model) ** 2)))
    return excess_sigmas(chi_squared, int(np.sum(model > 1)))


def _lateness(last: _Pass) -> float:
    """Rao's test for jumps that the readings do not show, which would pass for errors."""
    covariance = _covariance(last, len(_REACH))
    steps = covariance @ last.scores.sum(axis=0)
    return float(np.max(np.abs(steps / np.sqrt(np.diag(covariance)))[_FITTED:]))
