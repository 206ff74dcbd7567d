"""What a flux line makes of the levels that it is sent, with the controller's predistortion."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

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
