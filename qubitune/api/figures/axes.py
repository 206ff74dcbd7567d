"""Chooses an axis's range and unit."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qubitune.api.figures.figure import Axis

_TIMES = {"ns": 1.0, "µs": 1e3, "ms": 1e6, "s": 1e9}
_FREQUENCIES = {"Hz": 1.0, "kHz": 1e3, "MHz": 1e6, "GHz": 1e9}
_LABEL = re.compile(r"(.*?) *\(([^()]*)\)", re.DOTALL)
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
# A range under this share of its middle is counted from a round number, or ticks get long.
_NARROW = 5e-4
# Of an axis's range. Finer steps cannot be seen, and would triple a report.
_DIGITS = 3
LARGEST = 1e150
"""Beyond this a number is not drawn, since a range of them would overflow."""


class Scale(NamedTuple):
    """An axis, and the way from measured numbers to its own."""

    axis: Axis
    origin: float = 0.0
    unit: float = 1.0

    def places(self, values: ArrayLike) -> list[float]:
        return self.lengths(np.asarray(values) - self.origin)

    def lengths(self, values: ArrayLike) -> list[float]:
        finest = self.axis.low if self.axis.log else self.axis.high - self.axis.low
        decimals = _DIGITS - math.floor(math.log10(finest))
        numbers: list[float] = (np.asarray(values) / self.unit).round(decimals).tolist()
        return numbers


def scale_over(label: str, values: ArrayLike, margin: float = 0.04, log: bool = False) -> Scale:
    """An axis that holds the values. It is linear, even if `log`, unless all are positive."""
    numbers = np.ravel(values)
    numbers = numbers[np.abs(numbers) < LARGEST]
    low, high = (float(numbers.min()), float(numbers.max())) if numbers.size else (0.0, 1.0)
    if log and 1 / LARGEST < low < high:
        room = (high / low) ** margin
        return Scale(Axis(label=label, low=low / room, high=high * room, log=True))
    size = max(abs(low), abs(high))
    if high - low <= max(1e-13 * size, 1 / LARGEST):
        room = 0.01 * size if size > 1 / LARGEST else 1.0
    else:
        room = margin * (high - low)
    low, high, origin = low - room, high + room, 0.0
    if high - low < _NARROW * size:
        origin = round((low + high) / 2, -math.ceil(math.log10(high - low)))
    label, unit = _in_natural_unit(label, max(abs(low - origin), abs(high - origin)), origin)
    axis = Axis(label=label, low=(low - origin) / unit, high=(high - origin) / unit)
    return Scale(axis, origin, unit)


def named_scale(label: str, names: Sequence[str]) -> Scale:
    return Scale(Axis(label=label, low=-0.5, high=len(names) - 0.5, names=tuple(names)))


def _in_natural_unit(label: str, size: float, origin: float) -> tuple[str, float]:
    """The new label, and its unit in those of the old one."""
    name, given = match.groups() if (match := _LABEL.fullmatch(label)) else (label, "")
    given = "µs" if given in ("us", "μs") else given
    if origin:
        name += f" {'-' if origin > 0 else '+'} {abs(origin):.14g} {given}".rstrip()
    for family in (_TIMES, _FREQUENCIES):
        if given in family:
            fitting = [each for each in family if 1.5 * family[each] <= size * family[given]]
            shown = fitting[-1] if fitting else next(iter(family))
            return f"{name} ({shown})", family[shown] / family[given]
    power = 0 if 0.005 < size < 1e5 else 3 * math.floor(math.log10(size) / 3)
    shown = f"10{str(power).translate(_SUPERSCRIPTS)} {given}".rstrip() if power else given
    return f"{name} ({shown})" if shown else name, 10.0**power
