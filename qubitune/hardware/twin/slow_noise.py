"""Frequency noise that is fixed within a shot, and the few detunings that average over it."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

# In population.
_TOLERANCE, _SIDE_LINE_TOLERANCE = 2e-4, 5e-4
_MOST_NODES = 8
# A drive shields the qubit from slow noise, so this many average it over pulses of any length.
_DRIVEN_NODES = 5
# But to reach a side line further than this, those few would split the main line and add error.
_FAR_RAD_PER_NS = math.tau * 0.0025
_GAUSS_HERMITE = {n: np.polynomial.hermite_e.hermegauss(n) for n in range(1, _MOST_NODES + 2)}


@dataclass(frozen=True)
class SlowNoise:
    """A Gaussian line, with a side line for each set of neighbours that can be excited."""

    wander_rad_per_ns: float
    shifts: tuple[tuple[float, float], ...]
    """Of each neighbour, in rad/ns, with the share of shots that have it."""

    def nodes(self, memory_ns: float, is_driven_longer: bool = False) -> tuple[Array, Array]:
        """Detunings and weights, for a phase that gathers for that long."""
        is_far = is_driven_longer and any(abs(shift) > _FAR_RAD_PER_NS for shift, _ in self.shifts)
        for longest_ns, nodes, weights in () if is_far else self._gauss_rules:
            if memory_ns <= longest_ns:
                return nodes, weights
        spread, by_line = self.wander_rad_per_ns * memory_ns, []
        for shift, share in zip(*self._lines, strict=True):
            tolerance = _SIDE_LINE_TOLERANCE / share if shift else _TOLERANCE
            nodes, weights = normal_nodes(spread, tolerance)
            by_line.append([shift + self.wander_rad_per_ns * nodes, share * weights])
        nodes, weights = np.hstack(by_line)
        return nodes, weights

    @property
    def longest_driven_ns(self) -> float:
        """Pulses count as a memory of at most this."""
        return self._gauss_rules[:_DRIVEN_NODES][-1][0]

    @cached_property
    def _lines(self) -> tuple[Array, Array]:
        shifts, shares = np.zeros(1), np.ones(1)
        for shift, share in self.shifts:
            shifts = np.append(shifts, shifts + shift)
            shares = np.append(shares * (1 - share), shares * share)
            matters = shares > _TOLERANCE * shares[0]
            shifts, shares = shifts[matters], shares[matters]
        return shifts, shares / shares.sum()

    @cached_property
    def _gauss_rules(self) -> list[tuple[float, Array, Array]]:
        """With one node and more, each with the longest memory that it serves.

        They follow from the recurrence of the distribution's orthogonal polynomials.
        """
        (shifts, shares), (normal, masses) = self._lines, _GAUSS_HERMITE[_MOST_NODES + 1]
        at = np.add.outer(shifts, self.wander_rad_per_ns * normal).ravel()
        before, now = np.zeros(len(at)), np.sqrt(np.outer(shares, masses / masses.sum()).ravel())
        jacobi = np.zeros((_MOST_NODES + 1, _MOST_NODES + 1))
        rules: list[tuple[float, Array, Array]] = []
        step, norm = 0.0, 1.0
        for count in range(1, _MOST_NODES + 1):
            jacobi[count - 1, count - 1] = middle = at @ now**2
            after = (at - middle) * now - step * before
            jacobi[count, count - 1] = step = float(np.linalg.norm(after))
            nodes, vectors = np.linalg.eigh(jacobi[:count, :count])
            if step <= 1e-7 * np.abs(at).max():  # There are no more values than these.
                return [*rules, (math.inf, nodes, vectors[0] ** 2)]
            before, now, norm = now, after / step, norm * step**2
            longest_ns = (_TOLERANCE * math.factorial(2 * count) / norm) ** (0.5 / count)
            rules.append((longest_ns, nodes, vectors[0] ** 2))
        return rules


# A qubit is copied for each job, and its rules are worth keeping.
slow_noise = lru_cache(maxsize=4096)(SlowNoise)


def normal_nodes(spread_rad: float, tolerance: float = _TOLERANCE) -> tuple[Array, Array]:
    """In sigmas, for a phase with that sigma."""
    for count in range(1, _MOST_NODES + 1):
        if min(spread_rad ** (2 * count) / math.perm(2 * count, count), 1.0) < tolerance:
            nodes, weights = _GAUSS_HERMITE[count]
            break
    else:
        # An even grid revives the signal at 2π over its step, so put that beyond the sweep.
        reach = math.sqrt(2 * math.log(2 / tolerance))
        nodes = np.linspace(-reach, reach, math.ceil(reach * (spread_rad + reach) / math.pi) + 1)
        weights = np.exp(-(nodes**2) / 2)
    return nodes, weights / weights.sum()
