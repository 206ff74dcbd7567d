"""Reads the header of a trace file: which column is which, and in what unit."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Axis(NamedTuple):
    words: str
    """Any of these in a column's name makes it the swept value; so does any of the units."""
    units: Mapping[str, float]
    """Each one's factor to the analysis's unit. Empty where the sweep has its own units."""


def _factors(*units: tuple[str, float]) -> dict[str, float]:
    return {name: factor for names, factor in units for name in names.split()}


_TIME = _factors(
    ("ps", 1e-3),
    ("ns nsec nanoseconds", 1.0),
    ("us μs usec μsec microseconds", 1e3),
    ("ms msec milliseconds", 1e6),
    ("s sec seconds", 1e9),
)
_FREQUENCY = _factors(("hz", 1e-9), ("khz", 1e-6), ("mhz", 1e-3), ("ghz", 1.0))
_ANGLE = _factors(("rad radians", 1.0), ("deg degrees °", math.pi / 180))
_AXES = {
    "time_ns": Axis("time times t delay wait tau duration length", _TIME),
    "frequency_ghz": Axis("frequency frequencies freq f", _FREQUENCY),
    "amplitude": Axis("amplitude amplitudes amp", {}),
    "beta": Axis("beta β motzoi drag", {}),
    "prepared": Axis("prepared state", {}),
    "n_cliffords": Axis("cliffords ncliffords clifford depth length n m", {}),
}
_ROLES = {
    word: role
    for role, words in (
        ("i", "i re real"),
        ("q", "q im imag imaginary"),
        ("signal", "signal magnitude mag population probability"),
        ("phase", "phase"),
    )
    for word in words.split()
}
_SPREADS = {"error", "err", "std", "sigma", "stdev", "uncertainty"}


class UnclearHeaderError(ValueError):
    """The header can be read in more than one way, or in none."""


class Columns(NamedTuple):
    x: int
    x_factor: float
    signal: tuple[int, ...]
    """One real column, I and Q, or magnitude and phase."""
    phase_factor: float | None
    """To radians, if the second column is a phase."""
    in_decibels: bool


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+|°", unicodedata.normalize("NFKC", name).casefold())


def swept_columns(header: Sequence[str], axis_name: str) -> list[int]:
    axis = _AXES[axis_name]
    marks = {*axis.words.split(), *axis.units}
    return [index for index, name in enumerate(header) if marks.intersection(_words(name))]


def _quoted(header: Sequence[str], indices: Sequence[int]) -> str:
    return " and ".join(repr(header[index][:40]) for index in indices)


def _factor(name: str, units: Mapping[str, float], example: str) -> float:
    factors = {units[word] for word in _words(name) if word in units}
    if len(factors) != 1:
        raise UnclearHeaderError(
            f"the unit of {name[:40]!r} is not clear; name one in the header, as in '{example}'"
        )
    return factors.pop()


def read_header(header: Sequence[str], axis_name: str) -> Columns:
    swept = swept_columns(header, axis_name)
    if len(swept) != 1:
        raise UnclearHeaderError(
            f"any of {_quoted(header, swept)} could be the swept value; keep one"
        )
    x, units = swept[0], _AXES[axis_name].units
    x_factor = _factor(header[x], units, axis_name) if units else 1.0
    others = [index for index, name in enumerate(header) if index != x and name]
    roles: dict[str, list[int]] = {}
    for index in others:
        words = _words(header[index])
        named = {_ROLES[word] for word in words if word in _ROLES}
        # In 'signal_i' it is the quadrature that counts.
        named = named - {"signal"} or named
        if len(named) == 1 and not _SPREADS.intersection(words):
            roles.setdefault(named.pop(), []).append(index)
    if len(roles) == 4:
        # Beside I and Q, a magnitude and a phase only say the same again.
        del roles["signal"], roles["phase"]
    candidates = sorted(index for indices in roles.values() for index in indices)
    phase_factor = None
    if len(others) == 1 and roles.keys() <= {"signal", "phase"}:
        signal = tuple(others)
    elif len(candidates) == 1 and "signal" in roles:
        signal = tuple(candidates)
    elif len(candidates) == 2 and roles.keys() == {"i", "q"}:
        signal = (*roles["i"], *roles["q"])
        if len({tuple(w for w in _words(header[n]) if w not in _ROLES) for n in signal}) > 1:
            raise UnclearHeaderError(f"{_quoted(header, signal)} may not share one unit")
    elif len(candidates) == 2 and roles.keys() == {"signal", "phase"}:
        signal = (*roles["signal"], *roles["phase"])
        phase_factor = _factor(header[signal[1]], _ANGLE, "phase_deg")
    else:
        found = _quoted(header, others[:8]) or "no other column"
        raise UnclearHeaderError(
            f"the signal is not clear from {found}; give either 'signal', or 'i' and 'q'"
        )
    in_decibels = bool({"db", "dbm"}.intersection(_words(header[signal[0]])))
    return Columns(x, x_factor, signal, phase_factor, in_decibels)
