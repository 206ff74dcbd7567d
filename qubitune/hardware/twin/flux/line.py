"""What a flux line makes of the levels that it is sent, with the controller's predistortion."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Shape, envelope

Array = NDArray[np.float64]

RISE_NS = 0.5
"""The time constant of a line with about 300 MHz of bandwidth."""
SETTLED_NS = 8 * RISE_NS
"""By then only the tail is left of an edge."""
FINE_STEP_NS = RISE_NS / 4


@dataclass(frozen=True)
class Response:
    """A step arrives as `1 + amplitude·exp(-t / ns)`, through a low-pass of `RISE_NS`."""

    tail_amplitude: float
    tail_ns: float
    undone_amplitude: float = 0.0
    undone_ns: float = 0.0
    """The tail that the controller predistorts for."""
    sample_ns: float = 2.0

    def samples(self, shape: Shape, duration_ns: Array) -> tuple[Array, Array]:
        """For pulses of these lengths, rows of the edges and the heights of what is sent.

        Each sample holds the envelope at its middle. A flat top's are taken as one.
        """
        length_ns = duration_ns[:, None]
        ramp_ns = duration_ns.max() / 2 if shape.kind == "gaussian" else shape.ramp_ns
        rise_ns = self.sample_ns * np.arange(math.ceil(ramp_ns / self.sample_ns) + 2)
        fall_ns = self.sample_ns * np.ceil(length_ns / self.sample_ns) - rise_ns
        edges_ns = np.sort(np.clip(np.hstack([rise_ns + 0 * length_ns, fall_ns]), 0, length_ns))
        return edges_ns, envelope(shape, length_ns, (edges_ns[:, 1:] + edges_ns[:, :-1]) / 2)

    @lru_cache(1024)  # noqa: B019 - a few numbers, which every sweep of amplitude repeats
    def samples_of_one(self, shape: Shape, duration_ns: float) -> tuple[Array, Array]:
        edges_ns, heights = self.samples(shape, np.array([duration_ns]))
        return edges_ns[0], heights[0]

    @cached_property
    def poles(self) -> tuple[Array, Array]:
        """The time constants and the weights of three low-passes that add up to it."""
        undone, undone_ns = (
            (self.undone_amplitude, self.undone_ns) if self.undone_ns else (0.0, 2 * self.tail_ns)
        )
        times_ns = np.array([RISE_NS, self.tail_ns, (1 + undone) * undone_ns])
        if np.isclose(times_ns[:2], times_ns[2], rtol=1e-7).any():
            times_ns[2] *= 1 + 1e-6  # A double pole is no such sum.
        zeros_ns = np.array([(1 + self.tail_amplitude) * self.tail_ns, undone_ns])
        above = (1 - zeros_ns / times_ns[:, None]).prod(axis=1)
        return times_ns, above / (1 - times_ns / times_ns[:, None] + np.eye(3)).prod(axis=1)

    def follow(
        self, levels: Array, widths_ns: Array, before: Array | float = 0.0
    ) -> tuple[Array, Array]:
        """What arrives of levels `(steps, rows)`: its mean over each step, and its change there.

        `before` is `(rows, 3)`: what each low-pass holds at the start.
        """
        times_ns, weights = self.poles
        ages = np.maximum(widths_ns, 1e-12)[..., None] / times_ns
        shares = np.broadcast_to(-np.expm1(-ages), (*levels.shape, 3))
        behind, held = np.empty(shares.shape), before
        for step, level in enumerate(levels[..., None]):
            behind[step] = level - held
            held = held + shares[step] * behind[step]
        gained = shares * behind
        return levels - (gained / ages) @ weights, gained @ weights
