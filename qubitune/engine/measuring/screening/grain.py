"""Whether equal readings can be chance. In a noisy analogue signal they cannot.

They can in whole ADC steps, in counts of discriminated shots, and where there is no noise.
"""

import numpy as np
from numpy.typing import NDArray

# A signal that spans more steps than this has noise of many steps.
_MOST_STEPS = 4096
# Of a step. Float32 rounds by less, and a chance value comes this close once in 250 times.
_ON_STEP = 2e-3
_VALUES_TRIED, _VALUES_PAIRED = 8, 64
# Of the signal's length. Noise is far wider, and rounding far narrower.
_THINNEST_NOISE = 1e-5


def is_analogue(iq: NDArray[np.complex128], steps: int) -> bool:
    """For means. Fewer than four different values cannot tell, and count as not.

    `steps` is how many it might honestly span, such as the number of shots.
    """
    if lies_on_a_line(iq):
        return False
    # Software may have turned the steps, and the shortest gap then lies along their grid.
    levels = np.unique(iq)[:_VALUES_PAIRED]
    gaps = (levels[:, None] - levels)[np.triu_indices(len(levels), 1)]
    turned = iq * gaps[np.argmin(np.abs(gaps))].conjugate()
    return not any(is_in_steps(e.real, steps) and is_in_steps(e.imag, steps) for e in (iq, turned))


def lies_on_a_line(iq: NDArray[np.complex128]) -> bool:
    centred = iq - iq.mean()
    along = centred * centred[np.argmax(np.abs(centred))].conjugate()
    return bool(np.ptp(along.imag) <= _THINNEST_NOISE * np.ptp(along.real))


def is_in_steps(values: NDArray[np.float64], steps: int) -> bool:
    levels = np.unique(values)
    if len(levels) < 4:
        return True
    inner = (levels[1:-1] - levels[0]) / np.ptp(levels)
    tried = inner[:: -(-len(inner) // _VALUES_TRIED)]
    places = np.outer(np.arange(1, max(_MOST_STEPS, steps) + 1), tried)
    return bool((np.abs(places - places.round()) < _ON_STEP).all(axis=1).any())
