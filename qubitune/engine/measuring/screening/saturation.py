"""Recognises readings that pile up at the end of the digitiser's range, or that it left empty.

Shots that clip before they are averaged leave no pile in the means, and no error either: a mean
stays linear in the qubit's population. They show wherever a task takes single shots.
"""

from collections import defaultdict, deque

import numpy as np
from numpy.typing import NDArray

from qubitune.engine.measuring.screening.grain import is_analogue, is_in_steps, lies_on_a_line

# Two equal values can come of symmetry.
_LEAST_PILE = 3
# A small pile can be chance even in fine steps, such as those of a sum of ADC counts.
_LARGE_PILE, _STEPS_FOR_A_SMALL_PILE = 5, 2**16
# A quadrature that hardly moves may span few steps, however many the other does.
_LEAST_SHARE_OF_SPAN = 0.01
# A smaller share, of a job's means or of a point's shots, is only the tip of the noise.
_LEAST_SHARE = 0.05
# With fewer levels, the shots are discriminated states.
_LEAST_SHOT_LEVELS = 16
_JOBS_KEPT = 8
_FULL_SCALES = {2.0**bits - less for bits in range(7, 32) for less in (0, 1)}
# Turns each edge of the range to the right.
_EDGES = (("I", 1), ("I", -1), ("Q", -1j), ("Q", 1j))


class Saturation:
    """For one qubit. It remembers recent extremes, since a job may clip at one point only."""

    def __init__(self) -> None:
        self._extremes = defaultdict[complex, deque[complex]](lambda: deque(maxlen=_JOBS_KEPT))

    def objection(self, iq: NDArray[np.complex128], shots: int) -> str | None:
        """`iq` has a row for each measurement."""
        for name, turn in _EDGES:
            turned = iq * turn
            at_rail = turned.real == (rail := turned.real.max())
            if iq.ndim == 1:
                earlier = [each for each in self._extremes[turn] if each.real == rail]
                self._extremes[turn].append(turned[at_rail][0])
                is_clipped = _means_are_clipped(turned, [*turned[at_rail], *earlier], shots)
            else:
                is_clipped = _shots_are_clipped(turned, at_rail)
            if is_clipped and at_rail.mean(axis=-1).max() >= _LEAST_SHARE:
                level = (iq.real if name == "I" else iq.imag)[at_rail][0]
                return (
                    f"the readout is saturated: {np.count_nonzero(at_rail)} of {iq.size} readings "
                    f"stop at {name} = {level:.4g}; lower the readout amplitude or the gain"
                )
        return None


def emptiness(iq: NDArray[np.complex128], shots: int) -> str | None:
    """Noise is never exactly zero."""
    zeros, rest = np.count_nonzero(iq == 0), iq[iq != 0]
    if iq.ndim == 1 and zeros >= _LEAST_PILE and len(rest) and is_analogue(rest, shots):
        return f"the driver left {zeros} of {iq.size} readings at exactly zero; check its transfer"
    return None


def _means_are_clipped(iq: NDArray[np.complex128], pile: list[complex], shots: int) -> bool:
    rail = pile[0].real
    if len(pile) < _LEAST_PILE or rail == 0:
        return False
    counts = np.unique(iq.real, return_counts=True)[1]
    # These leave no noise to judge by: a quadrature that stops at every point, and a corner,
    # where both do. But 1 + 1j may name a state.
    is_stuck = len(counts) == 1 and rail >= np.abs(iq.imag).max()
    if rail != 1 and (is_stuck or sum(abs(each.imag) == rail for each in pile) >= _LEAST_PILE):
        is_fine = not (is_in_steps(iq.real, shots) and is_in_steps(iq.imag, shots))
        is_cornered = len(iq) >= _LARGE_PILE and set(iq) == {
            complex(rail, np.copysign(rail, iq[0].imag))
        }
        return is_fine or is_cornered or rail in _FULL_SCALES
    if (
        len(set(pile)) <= max(2, 2 * counts[:-1].max(initial=0))
        or lies_on_a_line(iq)
        or np.ptp(iq.real) < _LEAST_SHARE_OF_SPAN * np.ptp(iq.imag)
    ):
        return False
    steps = shots if len(pile) >= _LARGE_PILE else max(shots, _STEPS_FOR_A_SMALL_PILE)
    return rail in _FULL_SCALES or is_analogue(iq, steps)


def _shots_are_clipped(iq: NDArray[np.complex128], at_rail: NDArray[np.bool_]) -> bool:
    if len(set(iq[at_rail])) < _LEAST_PILE:
        return False
    # Noise thins out towards its edge, also in whole steps.
    counts = np.unique(iq.real, return_counts=True)[1]
    return len(counts) >= _LEAST_SHOT_LEVELS and bool(counts[-1] > 2 * counts[-4:-1].max() + 8)
