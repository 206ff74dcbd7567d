"""The probe's shots with and without a flip, which give T1 and the readout's fidelity."""

from typing import NamedTuple

import numpy as np

from qubitune.hardware.program import Measure, Repeat, Sweep, Wait
from qubitune.tasks.analysis import models
from qubitune.tasks.analysis.models import Array
from qubitune.tasks.routines.pulses import GatePulse
from qubitune.tasks.task import Context, Estimate, Trace

# Whether each point flips, and then waits for what share of about T1. The flips that show the
# fidelity follow points that leave the qubit at rest. The last leaves it half excited, as rungs do.
_FLIPS = np.array([0, 0, 1, 0, 0, 1, 0, 1, 0, 1, 1, 1, 1])
_WAITS = np.array([0, 0, 0, 0, 0, 0, 0, 0, 0, 0.2, 0.45, 1.3, 0.7])
# The logarithms of T1 over the stored one that are tried: a twentieth to twenty times.
_LOG_RATIOS = np.linspace(-3.0, 3.0, 61)
# One sigma of that logarithm beforehand. It matters only where the data leaves a side open.
_PRIOR_WIDTH = 1.5
# No readout is so good that a shot varies less.
_LEAST_VARIANCE = 0.12
# The rungs' mean misses the half-excited level by about this share of what outlives the rest.
_MIDDLE_DOUBT = 0.1


class Relaxed(NamedTuple):
    t1_us: Estimate
    fidelity: Estimate
    r2: float
    trace: Trace


class Relaxation:
    def __init__(
        self, context: Context, half: GatePulse, t1_ns: float, rest_ns: float, wait_scale_ns: float
    ) -> None:
        self._half, self._t1_ns, self._rest_ns = half, t1_ns, rest_ns
        self._waits_ns = context.on_grid(_WAITS * wait_scale_ns)
        self._in_order = context.capabilities.keeps_shot_order

    def sweep(self, measure: Measure) -> Sweep:
        return Sweep((Repeat(self._half.flip, _FLIPS), Wait(self._waits_ns)), measure)

    @staticmethod
    def ground_less_excited(means: Array) -> float:
        return float(means[_FLIPS == 0].mean() - means[(_FLIPS == 1) & (_WAITS == 0)].mean())

    def read(self, polarisations: Array, rungs: Array, shots: int) -> Relaxed:
        """`rungs` are the points before these. Their mean is that of a half-excited qubit."""
        lifetimes_ns = self._t1_ns * np.exp(_LOG_RATIOS)
        left = models.decay(self._rest_ns / lifetimes_ns)
        shapes, inherited = self._shapes(lifetimes_ns, left)
        middle = rungs.mean()
        y = polarisations - middle - inherited * (rungs[-1] - middle)
        middle_weight = 1 / (1 / (shots * len(rungs)) + (_MIDDLE_DOUBT * left) ** 2)
        weights = np.full(len(_FLIPS), float(shots))
        # A shot's variance depends on its mean, which the first pass supplies.
        for _ in range(2):
            total = weights.sum() + middle_weight
            mean_shape, mean_y = shapes @ weights / total, y @ weights / total
            norm = shapes**2 @ weights - total * mean_shape**2
            along = (shapes * y) @ weights - total * mean_shape * mean_y
            swing = np.clip(along / norm, 0.0, 1.0)
            misses = y**2 @ weights - total * mean_y**2 - 2 * swing * along + swing**2 * norm
            misses += (_LOG_RATIOS / _PRIOR_WIDTH) ** 2
            best = misses.argmin()
            fit = (
                polarisations
                - y[best]
                + mean_y[best]
                + swing[best] * (shapes - mean_shape[:, None])[best]
            )
            weights = shots / np.maximum(1 - fit**2, _LEAST_VARIANCE)

        chances = np.exp((misses[best] - misses) / 2)
        chances /= chances.sum()
        log_ratio, mean_swing = float(chances @ _LOG_RATIOS), float(chances @ swing)
        t1_us = self._t1_ns * np.exp(log_ratio) / 1e3
        t1_error = t1_us * np.sinh(np.sqrt(chances @ (_LOG_RATIOS - log_ratio) ** 2))
        swing_error = np.sqrt(chances @ ((swing - mean_swing) ** 2 + 1 / norm))
        names = [
            f"{wait_ns / 1e3:.0f}" if flips else "-"
            for flips, wait_ns in zip(_FLIPS, self._waits_ns, strict=True)
        ]
        trace = Trace(
            "With and without a flip",
            "µs after the flip, or - for none",
            np.arange(len(fit), dtype=float),
            (1 - polarisations) / 2,
            (1 - fit) / 2,
            y_label="read as excited",
            sigma=0.5 / np.sqrt(weights),
            x_names=names,
        )
        return Relaxed(
            Estimate(float(t1_us), float(t1_error)),
            Estimate((1 + mean_swing) / 2, float(swing_error) / 2),
            float(1 - np.var(polarisations - fit) / (np.var(polarisations) or 1.0)),
            trace,
        )

    def _shapes(self, lifetimes_ns: Array, left: Array) -> tuple[Array, Array]:
        """For each T1 and point: its polarisation, 1 at rest, if the point before the sweep left
        none; and its share of what that did leave."""
        kept = models.decay(self._waits_ns / lifetimes_ns[:, None])
        turned = kept * (1 - 2 * _FLIPS)
        passed, shapes = turned * left[:, None], 1 - kept + turned * (1 - left[:, None])
        if not self._in_order:  # Most likely a point then follows itself.
            return shapes / (1 - passed), np.zeros_like(shapes)
        for point in range(1, len(_FLIPS)):
            shapes[:, point] += passed[:, point] * shapes[:, point - 1]
        return shapes, passed.cumprod(axis=1)
