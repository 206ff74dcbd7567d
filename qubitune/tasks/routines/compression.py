"""Finds an amplitude on a drive line that may compress, from rounds played near it.

Model: an amplitude a drives as `a · (1 - c · a²)`, where c is the compression at full scale.
"""

import math

from qubitune.tasks.task import Estimate

# That of a poor amplifier.
_MOST_COMPRESSION = 0.3
# A round far from its result is no better than this, whatever its shot noise.
_LEAST_ERROR = 0.002


class Compression:
    """A round gives the amplitude that would be right on a linear line. On a compressing one, a
    step gains less than that supposes. Rounds at two amplitudes tell how much less."""

    def __init__(self) -> None:
        self._first: tuple[float, Estimate] | None = None
        self.noise_share = 1.0
        """The share of the last error that is left once the next round plays at the result."""

    def correct(self, played: float, linear: Estimate, fullness: float = 1.0) -> Estimate:
        """Its error covers any compression that the rounds allow."""
        least, most = self._bounds(fullness * played**2, linear)
        power = fullness * min(max(played, linear.value), 1.0) ** 2
        # By how many shares the amplitude must move, for one share of the rate.
        shortest, longest = ((1 - c * power) / (1 - 3 * c * power) for c in (least, most))
        step, noise = math.log(linear.value / played), longest * linear.error / linear.value
        error = math.hypot(noise, (longest - shortest) * step / 2, 1e-12)
        self.noise_share = noise / error
        value = played * math.exp(shortest * step)
        return Estimate(value, value * error)

    def _bounds(self, power: float, linear: Estimate) -> tuple[float, float]:
        """On the compression, at two sigma."""
        first_power, first = self._first = self._first or (power, linear)
        ratio = first.value / linear.value
        if not (spread := ratio * first_power - power):
            return 0.0, _MOST_COMPRESSION
        error = math.hypot(first.error / first.value, linear.error / linear.value, _LEAST_ERROR)
        likeliest, doubt = (ratio - 1) / spread, 2 * error / max(abs(first_power - power), 1e-9)
        least, most = (
            min(max(likeliest + side, 0.0), _MOST_COMPRESSION) for side in (-doubt, doubt)
        )
        return least, most
