"""The order of a classification's shots, and the fit that takes out what each leaves the next.

Excitation that outlives a rest would count as readout error, and to wait it all out takes 13
lifetimes a pair. So the rests are shorter, and readings within them show what is left: one after
the excited shot shows how fast it decays, and a few in a row how much the readout itself excites.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Measure, Play, Program, Repeat, Sweep, Wait
from qubitune.tasks.analysis import MAX_POINTS, Analysis, analyze, fit_separable
from qubitune.tasks.routines.shots import Signal
from qubitune.tasks.task import Context, Estimate

Array = NDArray[np.float64]

# In lifetimes. They leave 1 % of the excited shot, so that the model need not be exact.
_TO_WITNESS, _WITNESS_TO_GROUND = 1.1, 3.5
_STIRS, _BETWEEN_STIRS, _AFTER_STIRS = 7, 0.15, 3.2
_LEFT_BY_READOUT, _LEAST_AFTER_GROUND = 0.008, 1.7
_FULL_REST = 6.5
_LEAST_GAP_NS = 5e3
# A count of errors that is low by chance must not vouch for its own precision.
_DOUBT = 0.005


class Cycle(NamedTuple):
    """The ground shot is its first point, and the excited shot the one that is flipped."""

    gaps_ns: Array
    """Before each point."""
    flipped: NDArray[np.int64]

    @classmethod
    def relaxed(cls, t1_ns: float) -> "Cycle":
        """Leaves nothing to model, whichever shot follows which."""
        return cls._of(t1_ns, [_FULL_REST, _FULL_REST], flipped=1)

    @classmethod
    def stirring(cls, t1_ns: float) -> "Cycle":
        stirs = [_BETWEEN_STIRS] * _STIRS
        return cls._of(t1_ns, [_WITNESS_TO_GROUND, *stirs, _AFTER_STIRS, _TO_WITNESS], _STIRS + 1)

    @classmethod
    def brief(cls, t1_ns: float, heating: Estimate) -> "Cycle":
        """Once the heating is known. Ground shots are the cheaper, so it has two."""
        most = min(max(heating.value + heating.error, _LEFT_BY_READOUT), 1.0)
        after_ground = max(math.log(most / _LEFT_BY_READOUT), _LEAST_AFTER_GROUND)
        gaps = [_WITNESS_TO_GROUND, after_ground, after_ground, _TO_WITNESS]
        return cls._of(t1_ns, gaps, flipped=2)

    @classmethod
    def _of(cls, t1_ns: float, lifetimes: list[float], flipped: int) -> "Cycle":
        gaps_ns = np.round(np.maximum(t1_ns * np.array(lifetimes), _LEAST_GAP_NS), -2)
        return cls(gaps_ns, (np.arange(len(gaps_ns)) == flipped).astype(np.int64))

    def program(
        self, context: Context, flip: tuple[Play, ...], measure: Measure, shots: int
    ) -> Program:
        rest_ns = float(self.gaps_ns.min())
        steps = (Wait(context.on_grid(self.gaps_ns - rest_ns)), Repeat(flip, self.flipped))
        return Program((Sweep(steps, measure),), shots, rest_ns, single_shot=True)

    def excited(self, t1_ns: float, heating: float, readout_ns: float) -> list[float]:
        """As each reading starts. A reading excites the share `heating` of the ground state."""
        kept, level, levels = np.exp(-(self.gaps_ns + readout_ns) / t1_ns).tolist(), 0.0, []
        for keeps, flips in [*zip(kept, self.flipped.tolist(), strict=True)] * 3:
            level = (level + heating * (1 - level)) * keeps
            levels.append(level := 1 - level if flips else level)
        return levels[-len(kept) :]


class ShotBatch(NamedTuple):
    cycle: Cycle
    shots: Signal
    """`(points, shots)`"""

    @property
    def states(self) -> Signal:
        return self.shots[[0, int(self.cycle.flipped.argmax())]]

    def in_phase_with(self, other: "ShotBatch") -> "ShotBatch":
        """The line's phase drifts between jobs, and one threshold must serve them all."""
        turn = np.angle(np.vdot(self.states.mean(axis=1), other.states.mean(axis=1)))
        return self._replace(shots=self.shots * np.exp(1j * turn))


class Count(NamedTuple):
    states: Signal
    """`(2, shots)`: the ground shots and the excited ones."""
    analysis: Analysis
    """Of those shots as they are."""
    values: dict[str, Estimate]
    """For a qubit that has relaxed. Empty if the shots are too few to set a threshold."""
    t1_ns: float
    heating: Estimate


def count(
    batches: Sequence[ShotBatch],
    t1_ns: float,
    readout_ns: float,
    is_relaxed: bool,
    unflipped: float,
) -> Count:
    """`unflipped` is the share that decays while the pi pulse plays."""
    states = np.hstack([batch.states for batch in batches])
    sample = states[:, : MAX_POINTS // 2]
    found = analyze("readout", np.repeat([0, 1], sample.shape[1]), sample.ravel())
    unknown = Estimate(0.0, math.inf)
    if not found.quantities:
        return Count(states, found, {}, t1_ns, unknown)
    turn, threshold = np.exp(-1j * found.quantities["angle"].value), found.quantities["threshold"]
    reads = [read for _, shots in batches for read in (shots * turn).real > threshold.value]
    high, sizes = np.array([(read.mean(), len(read)) for read in reads]).T
    share = np.clip(np.minimum(high, 1 - high) + _DOUBT, None, 0.5)
    sigma = np.sqrt(share * (1 - share) / sizes)

    def basis(log_t1: float = 0.0, heating: float = 0.0) -> list[Array]:
        model = math.exp(log_t1), heating, readout_ns
        excited = np.concatenate(
            [cycle.flipped if is_relaxed else cycle.excited(*model) for cycle, _ in batches]
        )
        return [1 - (1 - unflipped) * excited, (1 - unflipped) * excited]

    if is_relaxed:
        fit, heating = fit_separable(basis, high, sigma=sigma), unknown
    else:
        guess = math.log(t1_ns)
        bounds = {"lower": [guess - 2, -0.1], "upper": [guess + 2, 0.6]}
        fit = fit_separable(basis, high, [guess, 0.03], sigma=sigma, **bounds)
        t1_ns, heating = math.exp(fit.parameters[0]), Estimate(fit.parameters[1], fit.errors[1])

    def estimate(offset: float, *weights: float) -> Estimate:
        # With so few points, the residuals say less about the noise than the counts do.
        error = fit.error_of([*weights, *np.zeros(len(fit.parameters))]) / math.sqrt(fit.variance)
        return Estimate(min(offset + float(np.dot(weights, fit.coefficients)), 1.0), error)

    values = {
        "average_readout_fidelity": estimate(0.5, -0.5, 0.5),
        "readout_fidelity_0": estimate(1.0, -1.0, 0.0),
        "readout_fidelity_1": estimate(0.0, 0.0, 1.0),
    }
    return Count(states, found, values, t1_ns, heating)
