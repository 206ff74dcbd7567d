"""Selecting a target by its stored values: `stale:12h`, `t1<20`."""

import operator
import re
from collections.abc import Callable, Collection
from datetime import datetime

from qubitune.model.errors import suggest
from qubitune.model.parameters import (
    DAILY,
    DAILY_OF_COUPLINGS,
    PARAMETERS,
    QUBIT_FREQUENCY,
)
from qubitune.model.two_qubit_gates import GATE_KINDS
from qubitune.model.values.stored import Calibration, StoredValue

Filter = Callable[[Calibration], bool]

_RENEWED = DAILY | DAILY_OF_COUPLINGS
_ESSENTIAL = (QUBIT_FREQUENCY.name, *(kind.amplitude for kind in GATE_KINDS))
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_COMPARISON = re.compile(
    r"(\w+)\s*([<>]=?)\s*(-?(?:\d*\.)?\d{1,20}(?:[eE][-+]?\d{1,2})?)\s*([^\d\s]*)"
)
_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_UNITS = (
    {"GHz": 1e9, "MHz": 1e6, "kHz": 1e3, "Hz": 1.0},
    {"s": 1e9, "ms": 1e6, "us": 1e3, "µs": 1e3, "μs": 1e3, "ns": 1.0},
    {"": 100.0, "%": 1.0},
)


def staleness(age: str, now: datetime | None) -> Filter:
    """Only by what the usual plans renew, or a target would be stale again as soon as it passed."""
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?)\s*([smhd])", age)):
        raise ValueError(f"'{age}' is not an age; write stale:30m, stale:12h or stale:2d")
    limit_s = float(match[1]) * _SECONDS[match[2]]

    def is_recent(value: StoredValue) -> bool:
        if value.suspect or value.calibrated_at is None or now is None:
            return False
        return (now - value.calibrated_at).total_seconds() <= limit_s

    def is_stale(stored: Calibration) -> bool:
        daily = (stored.values[name] for name in stored.values.keys() & _RENEWED)
        return stored.values.keys().isdisjoint(_ESSENTIAL) or not all(map(is_recent, daily))

    return is_stale


def comparison(term: str, stored_names: Collection[str] | None) -> Filter:
    """A target without the value never matches. Without `stored_names`, any name will do."""
    if not (match := _COMPARISON.fullmatch(term[:200])):
        raise ValueError(
            f"'{term:.80}' is not a comparison; write t1<20 or qubit_frequency>=8.1GHz"
        )
    name, sign, number, unit = match.groups()
    if name not in (stored_names or ()) and name.lower() in PARAMETERS:
        name = name.lower()
    if stored_names is not None and name not in PARAMETERS and name not in stored_names:
        raise ValueError(f"no parameter '{name}'; {suggest(name, [*PARAMETERS, *stored_names])}")
    limit = float(number)
    if unit:
        own = PARAMETERS[name].unit if name in PARAMETERS else None
        if not (scales := next((each for each in _UNITS if own in each and unit in each), None)):
            raise ValueError(f"{name} cannot be given in '{unit}'; leave the unit out")
        limit *= scales[unit] / scales[own or ""]
    return lambda stored: (
        name in stored.values and _OPERATORS[sign](stored.values[name].value, limit)
    )
