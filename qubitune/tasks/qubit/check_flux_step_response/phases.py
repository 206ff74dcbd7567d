"""The phase that flux pulses give the qubit, between the two π/2 pulses of a Ramsey sequence."""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import (
    FLUX,
    Align,
    FluxLine,
    Play,
    Program,
    Readings,
    Repeat,
    Sweep,
    Wait,
)
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.contrast import both_ways, read_contrast
from qubitune.tasks.routines.noise import SIGNAL_SIGMAS
from qubitune.tasks.routines.pulses import GatePulse
from qubitune.tasks.routines.shot_budget import ShotBudget
from qubitune.tasks.task import Context

Array = NDArray[np.float64]

# Enough for a pulse's edge to end, and for the skew between a drive line and a flux line.
_GAP_NS = 20.0
# One shot of each of a phase's four points gives about this error, with a good readout.
_ONE_SHOT_RAD = 0.85
# Noise up to this many times the aim is not worth another round.
_NOISE_SLACK = 1.5
# Noise alone seldom gives a phasor so large that its error is less.
_MOST_ERROR_RAD = 0.35
# A phase is read only if it was foreseen this well, which puts the next turn at 3 sigma.
_MOST_DOUBT_RAD = 1.05


class Pulses(NamedTuple):
    """For each phase, a train of equal square pulses with a gap after each."""

    amplitudes: Array
    lengths_ns: Array
    counts: NDArray[np.int64]


class CryoscopePhases(NamedTuple):
    phasors: NDArray[np.complex128]
    """Near 1 in size unless the signal has faded. Their sense and their zero are arbitrary."""
    noise: float
    """Across a phasor, which is where it moves the phase."""

    @property
    def errors_rad(self) -> Array:
        return np.asarray(self.noise / np.maximum(np.abs(self.phasors), 1e-9))

    @property
    def is_clear(self) -> NDArray[np.bool_]:
        return self.errors_rad < _MOST_ERROR_RAD

    def unwrapped(self, mean: Array, priors: Iterable[Array], anchors: Sequence[int]) -> Array:
        """With their whole turns, or NaN where those are in doubt.

        The phases are Gaussian about `mean`, with whichever of the covariances `priors` explains
        them best. The turns of the `anchors` do not matter.
        """
        return max((self._followed(mean, each, anchors) for each in priors), key=lambda f: f[0])[1]

    def _followed(self, mean: Array, prior: Array, anchors: Sequence[int]) -> tuple[float, Array]:
        """Reads the phase that those before foresee best, as long as there is one. The number is
        the log of the odds against random phases."""
        errors_rad, found, log_odds = self.errors_rad, np.full(len(mean), np.nan), 0.0
        covariance = prior + np.diag(np.minimum(errors_rad, np.pi) ** 2)
        for step in range(len(mean)):
            is_open = np.isnan(found) & self.is_clear
            variances = np.where(is_open, covariance.diagonal(), np.inf)
            is_anchor = step < len(anchors)
            at = anchors[step] if is_anchor else int(variances.argmin())
            if not variances[at] < (np.inf if is_anchor else _MOST_DOUBT_RAD**2):
                break
            surprise_rad = np.angle(self.phasors[at] * np.exp(-1j * mean[at]))
            found[at], gain = mean[at] + surprise_rad, covariance[at] / variances[at]
            mean, covariance = (
                mean + gain * surprise_rad,
                covariance - np.outer(gain, covariance[at]),
            )
            if not is_anchor:
                log_odds -= (
                    surprise_rad**2 / variances[at] + np.log(variances[at] / 2 / np.pi)
                ) / 2
        return log_odds, found


@dataclass
class Ramsey:
    context: Context
    budget: ShotBudget
    one_shot_rad: float = _ONE_SHOT_RAD
    """As the last round showed it."""

    @property
    def gap_ns(self) -> float:
        return float(self.lengths_ns(_GAP_NS))

    def lengths_ns(self, wanted_ns: Array | float) -> Array:
        """The nearest that can be played, and never none."""
        limits = self.context.capabilities
        return limits.on_grid(
            np.maximum(wanted_ns, max(limits.shortest_ns, limits.sample_period_ns))
        )

    def measure(
        self, pulses: Pulses, line: FluxLine, error_rad: float
    ) -> Generator[Program, Readings, CryoscopePhases | None]:
        """To about that error, unless the shots are fixed. None if there is no signal."""
        budget, sweep, phases = self.budget, self._sweep(pulses), None
        error_rad /= budget.precision
        if not budget.is_fixed:
            budget.shots = int(np.ceil((self.one_shot_rad / error_rad) ** 2))
        for _ in budget.rounds():
            readings = yield replace(budget.program(sweep), flux_lines=(line,))
            seen = read_contrast(readings, budget.shots, budget.relaxed_share, pair_size=1.0)
            budget.noise, phasors = seen.noise, seen.y[::2] + 1j * seen.y[1::2]
            if seen.strength < SIGNAL_SIGMAS:
                if budget.retry_with_longer_rest():
                    continue
                break
            angles = np.angle(phasors)
            across = np.hypot(seen.sigma[::2] * np.sin(angles), seen.sigma[1::2] * np.cos(angles))
            phases = CryoscopePhases(phasors, noise := float(np.sqrt(np.mean(across**2))))
            self.one_shot_rad = noise * float(np.sqrt(budget.shots))
            if noise < _NOISE_SLACK * error_rad or not budget.add_shots((noise / error_rad) ** 2):
                break
        return phases

    def _sweep(self, pulses: Pulses) -> Sweep:
        setting, flip_rad = both_ways(2 * len(pulses.counts))
        train, quadrature = np.divmod(setting, 2)
        half, gap = GatePulse.stored(self.context, "drag_hpi"), Wait(self.gap_ns, FLUX)
        pulse = Play(0.0, pulses.amplitudes[train], pulses.lengths_ns[train], channel=FLUX)
        steps = half.play(), Align(), gap, Repeat((pulse, gap), pulses.counts[train]), Align()
        last = half.play(np.pi / 2 * quadrature + flip_rad)
        return Sweep((*steps, last), settings.readout(self.context))
