"""Measures each setting twice, with opposite last pulses, and takes the difference.

The difference has no offset to fit, so a decay needs no long delays. Settings go two at a time
in the order a+, b+, a-, b-. Whatever excitation outlives the rest then adds to one sign what it
takes from the other, so that the rest can be short. The sums hold no signal, and show the noise.
"""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Program, Readings, Sweep
from qubitune.tasks.analysis import project
from qubitune.tasks.routines.noise import ShotNoise, excess_sigmas, point_variance, shot_noise
from qubitune.tasks.routines.restless import Correlations, correlations
from qubitune.tasks.routines.shot_budget import ShotBudget

# A readout that is right three times in four gives 0.3. With less, resting is no slower.
_LEAST_CORRELATION = 0.2
# Of the contrast. Beyond this, leakage would differ too much from point to point.
_MOST_LEAKED = 0.2


class BothWays(NamedTuple):
    setting: NDArray[np.int64]
    """Which setting each point plays."""
    flip_rad: NDArray[np.float64]
    """To add to the phase of the point's last pulse."""


def both_ways(settings: int) -> BothWays:
    """The points for an even number of settings."""
    pairs = np.arange(settings).reshape(-1, 2)
    return BothWays(np.tile(pairs, 2).ravel(), np.tile([0, 0, np.pi, np.pi], len(pairs)))


class Contrast(NamedTuple):
    y: NDArray[np.float64]
    """One value a setting, scaled so that the largest are near one. The polarity is arbitrary."""
    sigma: NDArray[np.float64]
    strength: float
    """How far the values stand out from the noise, in sigmas."""
    residue: float
    """The least share of the excitation that can have outlived the rest."""
    noise: ShotNoise

    def part(self, chosen: slice) -> "Contrast":
        return self._replace(y=self.y[chosen], sigma=self.sigma[chosen])


def measure_contrast(
    budget: ShotBudget, *sweeps: Sweep, pair_size: float | None = None
) -> Generator[Program, Readings, Contrast]:
    """Without rests, if the budget allows that and the shots then bear it out."""
    data = (yield from _without_rests(budget, sweeps, pair_size)) if budget.is_restless else None
    if not data:
        readings = yield budget.program(*sweeps)
        data = read_contrast(readings, budget.shots, budget.relaxed_share, pair_size)
    budget.noise = data.noise
    return data


def _without_rests(
    budget: ShotBudget, sweeps: tuple[Sweep, ...], pair_size: float | None
) -> Generator[Program, Readings, Contrast | None]:
    orders = [restless_order(budget, sweep.durations_ns) for sweep in sweeps]
    if (iq := (yield from budget.play_restless(*map(Sweep.part, sweeps, orders)))) is None:
        return None
    starts = np.cumsum([0, *map(len, orders)])
    played = np.concatenate([at + own for at, own in zip(starts, orders, strict=False)])
    if not (data := restless_contrast(correlations(iq).part(np.argsort(played)), pair_size)):
        budget.rest_again()
    return data


def restless_order(budget: ShotBudget, lengths_ns: NDArray[np.float64]) -> NDArray[np.int64]:
    """For points in the order of `both_ways`: all settings one way, and then in the same order the
    other way. Both signs then meet the same leakage, which their difference takes out."""
    ways = np.arange(len(lengths_ns)).reshape(-1, 2, 2).transpose(1, 0, 2).reshape(2, -1)
    return ways[:, budget.shuffled(lengths_ns[ways[0]])].ravel()


def restless_contrast(seen: Correlations, pair_size: float | None = None) -> Contrast | None:
    """From points in the order of `both_ways`. None if they are faint, or leakage has built up.

    A leaked qubit ignores the pulses, so it reads alike twice at either sign. The sums show that.
    """
    plus, minus = seen.values.reshape(-1, 2, 2).transpose(1, 0, 2).reshape(2, -1)
    y, sums = plus - minus, plus + minus
    swing, variance = _swing(y, pair_size), seen.variances.reshape(-1, 2, 2).sum(axis=1).ravel()
    strength = _strength(y, float(variance.mean()))
    if not strength or swing < 2 * _LEAST_CORRELATION or sums.mean() > _MOST_LEAKED * swing:
        return None
    return Contrast(y / swing, np.sqrt(variance) / swing, strength, 0.0, seen.noise)


def read_contrast(
    readings: Readings, shots: int, relaxed_share: float, pair_size: float | None = None
) -> Contrast:
    """From sweeps that all follow `both_ways`. The largest settings should show the full contrast,
    or else the largest pairs, added in quadrature, `pair_size` times that."""
    cycles = np.concatenate(readings).reshape(-1, 2, 2)
    difference = (cycles[:, 0] - cycles[:, 1]).ravel()
    axis = project(np.concatenate((difference, -difference))).axis
    y = (difference / axis).real
    sums = (cycles.sum(axis=1).ravel() / axis).real
    sums -= sums.mean()

    # The residue shows in a sum as its own signal times that of the points just before it.
    a, b = y[0::2], y[1::2]
    pattern = np.column_stack((-a * (b + np.roll(b, 1)) / 2, a * b)).ravel()
    pattern -= pattern.mean()
    pattern_norm = float(np.linalg.norm(pattern)) or 1.0
    along = float(sums @ pattern) / pattern_norm
    sum_variance = (sums @ sums - along**2) / (len(y) - 2) + 1e-300
    swing = _swing(y, pair_size)
    residue = (abs(along) - 2 * np.sqrt(sum_variance)) / pattern_norm * swing

    # A sum varies by the noise of a half-excited qubit, less the square of the signal.
    gain = y**2 / (2 * shots)
    across = (cycles.ravel() / axis).imag
    expected = 2 * point_variance(across, swing / relaxed_share, 0.5, shots)
    variance = max(float(expected), 0.85 * (sum_variance + gain.mean()))
    sigma = np.sqrt(np.maximum(variance - gain, max(2 * np.var(across), 0.15 * variance)))
    noise, strength = shot_noise(across, swing, shots), _strength(y, variance)
    return Contrast(y / swing, sigma / swing, strength, max(float(residue), 0.0), noise)


def _swing(y: NDArray[np.float64], pair_size: float | None) -> float:
    sizes = np.abs(y) if pair_size is None else np.repeat(np.hypot(y[::2], y[1::2]), 2) / pair_size
    return float(np.sort(sizes)[-max(2, len(y) // 6) :].mean()) or 1.0


def _strength(y: NDArray[np.float64], variance: float) -> float:
    chi_squared = float(np.sum(y**2)) / variance
    return math.sqrt(chi_squared - len(y)) if excess_sigmas(chi_squared, len(y)) >= 4 else 0.0
