"""What an analysis returns."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qubitune.model.statuses import FitReliability
from qubitune.tasks.analysis.fitting.stacking import Array


class FitStatus(StrEnum):
    SUCCESS = "SUCCESS"
    NO_SIGNAL = "NO_SIGNAL"
    LOW_SNR = "LOW_SNR"
    TOO_FEW_POINTS = "TOO_FEW_POINTS"
    WINDOW_TOO_SHORT = "WINDOW_TOO_SHORT"
    UNDERSAMPLED = "UNDERSAMPLED"
    RAPID_DECAY = "RAPID_DECAY"
    BEATING = "BEATING"
    NOT_EXPONENTIAL = "NOT_EXPONENTIAL"
    SEVERAL_PEAKS = "SEVERAL_PEAKS"
    LINE_AT_EDGE = "LINE_AT_EDGE"
    OUT_OF_RANGE = "OUT_OF_RANGE"
    POOR_SEPARATION = "POOR_SEPARATION"
    POOR_FIT = "POOR_FIT"


class Quantity(NamedTuple):
    value: float
    error: float
    """One sigma."""
    unit: str = ""
    accepted: bool = True
    reason: str = ""
    """Why it is not accepted."""

    def __str__(self) -> str:
        """To two digits of the error."""
        digits = min(max(1 - math.floor(math.log10(self.error)), 0), 15) if self.error > 0 else 6
        return f"{self.value:.{digits}f} ± {self.error:.{digits}f} {self.unit}".rstrip()


class Line(NamedTuple):
    """A spectral line. Frequencies are in GHz, and the width is the full one at half height."""

    centre: float
    centre_error: float
    width: float
    height: float
    """Signed, in the units of `Analysis.y`."""
    significance: float
    """In sigmas of the noise."""


@dataclass(frozen=True, eq=False)
class Analysis:
    kind: str
    status: FitStatus
    reason: str
    value: float | None
    """None unless accepted."""
    error: float | None
    """One sigma; None unless accepted."""
    unit: str
    x: Array
    """Sorted, without the points that were not finite. Repeated sweeps are averaged."""
    y: Array
    """The real signal that was fitted: IQ data projected, or for a resonator its magnitude."""
    curve: Array | None = None
    """The model at `x`."""
    quantities: Mapping[str, Quantity] = field(default_factory=dict)
    r2: float = 0.0
    noise: float = 0.0
    """The scatter of one point, in the units of `y`."""
    suggested_range: tuple[float, float] | None = None
    """Where to sweep next, in the units of `x`, if another range would help."""
    lines: tuple[Line, ...] = ()
    """Every spectral line found, the likeliest first."""
    glitches: Array = field(default_factory=lambda: np.empty(0))
    """The `x` of each point that was left out of the fit: a glitch, or a trailing reference."""
    model: Callable[[ArrayLike], Array] | None = None
    """The fitted curve at any `x`, accepted or not. Single shots have none."""
    sigma: Array = field(default_factory=lambda: np.empty(0))
    """The noise of each point of `y`."""
    caveat: str = ""
    """What this trace alone cannot rule out. `reason` ends with it."""
    iq: NDArray[np.complex128] = field(default_factory=lambda: np.empty(0, complex))
    """The signal at `x`, before it was made real."""

    @property
    def accepted(self) -> bool:
        return self.status is FitStatus.SUCCESS

    @property
    def value_text(self) -> str:
        if self.value is None or self.error is None:
            return ""
        return str(Quantity(self.value, self.error, self.unit))

    @property
    def reliability(self) -> FitReliability:
        if self.accepted:
            return FitReliability.RELIABLE
        return FitReliability.UNRELIABLE if self.quantities else FitReliability.NO_FIT
