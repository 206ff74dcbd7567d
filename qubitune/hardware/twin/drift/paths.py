"""How far each qubit has drifted: a function of the seed, the qubit and the time alone."""

import math
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from qubitune.hardware.twin.faults import stream
from qubitune.hardware.twin.transmon import TWO_PI, Array
from qubitune.model.chip import Chip

HOUR_S = 3600.0
_DAY_S = 24 * HOUR_S

_WALK_GHZ_PER_ROOT_HOUR = (5e-6, 20e-6)
_JUMP_GHZ, _JUMP_EVERY_S = (50e-6, 500e-6), 2 * _DAY_S
_DAILY_GAIN, _GAIN_PER_ROOT_HOUR = (0.003, 0.01), 0.0005
_T1_LOG_SIGMA, _T1_MEMORY_S = 0.2, HOUR_S
_DROP_TO, _DROP_FOR_S, _DROP_EVERY_S = (0.2, 0.4), (0.5 * HOUR_S, 6 * HOUR_S), 3 * _DAY_S
# In flux quanta. At a sweet spot the walk does nothing, and a jump costs 50 kHz to 1 MHz.
_FLUX_PER_ROOT_HOUR = (10e-6, 30e-6)
_FLUX_JUMP, _FLUX_JUMP_EVERY_S = (0.002, 0.0085), 4 * _DAY_S

# A path is drawn at the ends of each block, and then filled in. So no time needs all before it.
_BLOCK_S, _STEP_S = 6 * HOUR_S, 10.0
_GRID_S = np.arange(0, _BLOCK_S + _STEP_S, _STEP_S)


class Drifted(NamedTuple):
    frequency_ghz: Array
    """To add."""
    drive_gain: Array
    t1_factor: Array


class Jump(NamedTuple):
    at_s: float
    size_ghz: float


class _Drop(NamedTuple):
    from_s: float
    until_s: float
    t1_factor: float


class _Block(NamedTuple):
    number: int
    smooth: Drifted
    """On the grid."""
    jumps: list[Jump]
    drops: list[_Drop]


class Drift:
    def __init__(self, chip: Chip, seed: int) -> None:
        self._chip, self._seed = chip, seed
        self._latest: dict[str, _Block] = {}
        self._flux_walk = lru_cache(len(chip.qubits))(partial(self._walk, "drift flux"))

    def of(self, qubit: str, drift_s: Array) -> Drifted:
        """At each of these times."""
        found, numbers = np.empty((3, len(drift_s))), drift_s // _BLOCK_S
        for number in sorted(set(numbers.tolist())):
            within = numbers == number
            found[:, within] = _read(self._block(qubit, int(number)), drift_s[within])
        return Drifted(*found)

    def jumps(self, qubit: str, until_s: float) -> list[Jump]:
        rng = stream(self._seed, "drift jumps", qubit)
        return [
            Jump(at_s, rng.uniform(*_JUMP_GHZ) * (1 if rng.random() < 0.5 else -1))
            for at_s in _arrivals_s(rng, _JUMP_EVERY_S, until_s)
        ]

    def flux(self, qubit: str, drift_s: Array) -> Array:
        """The quanta that a tunable qubit has gained at each of these times."""
        found, (numbers, since_s) = np.empty(len(drift_s)), np.divmod(drift_s, _BLOCK_S)
        for number in sorted(set(numbers.tolist())):
            within = numbers == number
            found[within] = np.interp(since_s[within], _GRID_S, self._flux_walk(qubit, int(number)))
        found *= stream(self._seed, "drift flux rate", qubit).uniform(*_FLUX_PER_ROOT_HOUR)
        for at_s, quanta in self.flux_jumps(qubit, drift_s.max()):
            found += quanta * (drift_s >= at_s)
        return found

    def flux_jumps(self, qubit: str, until_s: float) -> list[tuple[float, float]]:
        """The time and the quanta of each."""
        rng = stream(self._seed, "drift flux jumps", qubit)
        arrivals_s = _arrivals_s(rng, _FLUX_JUMP_EVERY_S, until_s * self._chip.is_tunable(qubit))
        return [(at_s, rng.uniform(*_FLUX_JUMP) * rng.choice([-1, 1])) for at_s in arrivals_s]

    def _drops(self, qubit: str, until_s: float) -> list[_Drop]:
        rng = stream(self._seed, "drift drops", qubit)
        return [
            _Drop(at_s, at_s + rng.uniform(*_DROP_FOR_S), rng.uniform(*_DROP_TO))
            for at_s in _arrivals_s(rng, _DROP_EVERY_S, until_s)
        ]

    def _block(self, qubit: str, number: int) -> _Block:
        if qubit not in self._latest or self._latest[qubit].number != number:
            start_s, end_s = number * _BLOCK_S, (number + 1) * _BLOCK_S
            rate_ghz = stream(self._seed, "drift rate", qubit).uniform(*_WALK_GHZ_PER_ROOT_HOUR)
            gain_walk = _GAIN_PER_ROOT_HOUR * self._walk("drift gain", qubit, number)
            smooth = Drifted(
                rate_ghz * self._walk("drift frequency", qubit, number),
                np.exp(gain_walk) * self._daily_gain(qubit, start_s + _GRID_S),
                np.exp(_T1_LOG_SIGMA * self._wobble("drift t1", qubit, number)),
            )
            drops = [drop for drop in self._drops(qubit, end_s) if drop.until_s > start_s]
            self._latest[qubit] = _Block(number, smooth, self.jumps(qubit, end_s), drops)
        return self._latest[qubit]

    def _daily_gain(self, qubit: str, drift_s: Array) -> Array:
        """That of the qubit's first box, which drives it."""
        wiring = self._chip.qubits[qubit]
        rng = stream(self._seed, "drift box", next(iter(wiring.boxes), wiring.mux))
        amplitude, phase_rad = rng.uniform(*_DAILY_GAIN), rng.uniform(0, TWO_PI)
        swing = np.sin(TWO_PI * drift_s / _DAY_S + phase_rad) - math.sin(phase_rad)
        return np.asarray(1 + amplitude * swing)

    def _draws(self, label: str, qubit: str, number: int) -> tuple[Array, Array]:
        """One for each block up to this one, and one for each of its steps after a leading 0."""
        steps = stream(self._seed, label, qubit, number).standard_normal(len(_GRID_S))
        steps[0] = 0
        return stream(self._seed, f"{label} ends", qubit).standard_normal(number + 1), steps

    def _walk(self, label: str, qubit: str, number: int) -> Array:
        """A random walk from 0, of 1 rms over an hour."""
        blocks, steps = self._draws(label, qubit, number)
        blocks, free = blocks * math.sqrt(_BLOCK_S), np.cumsum(steps) * math.sqrt(_STEP_S)
        bridged = blocks[:-1].sum() + free + (blocks[-1] - free[-1]) * _GRID_S / _BLOCK_S
        return np.asarray(bridged / math.sqrt(HOUR_S))

    def _wobble(self, label: str, qubit: str, number: int) -> Array:
        """An Ornstein-Uhlenbeck process from 0, which settles at 1 rms."""
        blocks, steps = self._draws(label, qubit, number)
        ages = _GRID_S / _T1_MEMORY_S
        kept = math.exp(-ages[-1])
        blocks = blocks * math.sqrt(1 - kept**2)
        start = blocks[:-1] @ kept ** np.arange(number)[::-1]
        steps = steps * math.sqrt(-math.expm1(-2 * ages[1]))
        free = np.cumsum(steps * np.exp(ages)) * np.exp(-ages)
        pull = np.sinh(ages) / np.sinh(ages[-1])
        return np.asarray(start * np.exp(-ages) + free + (blocks[-1] - free[-1]) * pull)


def _arrivals_s(rng: np.random.Generator, every_s: float, until_s: float) -> Iterator[float]:
    """Those of a Poisson process."""
    at_s = 0.0
    while (at_s := at_s + rng.exponential(every_s)) <= until_s:
        yield at_s


def _read(block: _Block, drift_s: Array) -> Drifted:
    since_s = drift_s - block.number * _BLOCK_S
    frequency_ghz, gain, t1_factor = (np.interp(since_s, _GRID_S, path) for path in block.smooth)
    for jump in block.jumps:
        frequency_ghz += jump.size_ghz * (drift_s >= jump.at_s)
    deepest = np.ones(len(drift_s))
    for drop in block.drops:
        during = (drop.from_s <= drift_s) & (drift_s < drop.until_s)
        deepest[during] = np.minimum(deepest[during], drop.t1_factor)
    return Drifted(frequency_ghz, gain, t1_factor * deepest)
