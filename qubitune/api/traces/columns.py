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
        ("signal", "signal magnitude mag magn population probability"),
        ("phase", "phase"),
    )
    for word in words.split()
}
_DECIBELS, _LINEAR = {"db", "dbm"}, {"lin", "linear", "v", "mv", "uv", "μv"}
_WATTS = {"w", "mw", "uw", "μw", "nw", "pw"}
_UNIT_WORDS = {*_TIME, *_FREQUENCY, *_ANGLE, *_DECIBELS, *_LINEAR, *_WATTS}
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
    is_linear: bool
    """The signal's unit is named, and is not decibels."""
    is_power: bool


class Naming(NamedTuple):
    """What a person calls a file's columns: `time_us,-,signal`, or `time_us=x0,i=2,q=3`."""

    entries: list[tuple[str, str]]
    """Each has a name that a header could have, and the column's own name or its number."""

    @classmethod
    def parsed(cls, text: str) -> "Naming":
        pairs = [
            (role.strip(), own.strip())
            for role, _, own in (each.partition("=") for each in text.split(","))
        ]
        if len({bool(own) for _, own in pairs}) > 1:
            raise UnclearHeaderError("--columns names all of them in order, or each as NAME=COLUMN")
        numbered = enumerate(pairs, 1)
        return cls(
            [
                (role, own or str(number))
                for number, (role, own) in numbered
                if role not in ("", "-")
            ]
        )

    def applied(
        self, names: Sequence[Sequence[str]], units: Sequence[str]
    ) -> tuple[list[int], list[str]]:
        """The places of the named columns, and their header. The file's unit fills in for none."""
        places, header = [], []
        for role, own in self.entries:
            found = [
                at for at, known in enumerate(names) if own.casefold() in map(str.casefold, known)
            ]
            found = found or [at for at in range(len(names)) if own == str(at + 1)]
            if len(found) != 1:
                listed = ", ".join(
                    f"{at} {' '.join(known)[:40]}".strip() for at, known in enumerate(names[:20], 1)
                )
                raise UnclearHeaderError(f"'{own}' is not one column; it has {listed}")
            own_units = [word for word in _words(units[found[0]]) if word in _UNIT_WORDS]
            places += found
            header.append(" ".join([role, *own_units * _UNIT_WORDS.isdisjoint(_words(role))]))
        return places, header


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
            f"the unit of {name[:40]!r} is not clear; name one in the header or with --columns, "
            f"as in '{example}'"
        )
    return factors.pop()


def read_header(
    header: Sequence[str], axis_name: str, x: int | None = None, own_units: Sequence[str] = ()
) -> Columns:
    """A dataset knows which one was swept, `x`, and has each one's unit apart from its name."""
    if not (swept := swept_columns(header, axis_name) if x is None else [x]):
        raise UnclearHeaderError(f"no column is named as the swept value, such as '{axis_name}'")
    if len(swept) != 1:
        raise UnclearHeaderError(
            f"any of {_quoted(header, swept)} could be the swept value; keep one, or give --columns"
        )
    x, units = swept[0], _AXES[axis_name].units
    x_factor = _factor(header[x], units, axis_name) if units else 1.0
    others = [index for index, name in enumerate(header) if index != x and name]
    if len(others) == 2:
        first, second = (set(_words(header[index])) for index in others)
        # The second may be the first one's error bar, as in 'P1,P1_err'.
        others = others[:1] if first < second and _SPREADS & (second - first) else others
    roles: dict[str, list[int]] = {}
    for index in others:
        words = _words(header[index])
        named = {_ROLES[word] for word in words if word in _ROLES}
        # In 'signal_i' it is the quadrature that counts.
        named = named - {"signal"} or named
        if len(named) == 1 and not _SPREADS.intersection(words):
            roles.setdefault(named.pop(), []).append(index)
    if not roles and len(others) == 2:
        # A network analyser tells its columns apart by their units alone.
        marks = {"signal": _DECIBELS, "phase": set(_ANGLE)}
        roles = {
            role: [at] for role in marks for at in others if marks[role] & set(_words(header[at]))
        }
        roles = roles if len(roles) == 2 else {}
    if roles.keys() == {"phase"}:
        # Anywhere else, an amplitude may be that of the drive.
        roles["signal"] = [at for at in others if {"amp", "amplitude"} & set(_words(header[at]))]
        roles = {role: places for role, places in roles.items() if places}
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
        rests = (own_units or header)[signal[0]], (own_units or header)[signal[1]]
        if len({tuple(word for word in _words(rest) if word not in _ROLES) for rest in rests}) > 1:
            raise UnclearHeaderError(f"{_quoted(header, signal)} may not share one unit")
    elif len(candidates) == 2 and roles.keys() == {"signal", "phase"}:
        signal = (*roles["signal"], *roles["phase"])
        phase_factor = _factor(header[signal[1]], _ANGLE, "phase_deg")
    else:
        found = _quoted(header, others[:8]) or "no other column"
        raise UnclearHeaderError(
            f"the signal is not clear from {found}; give either 'signal', or 'i' and 'q', "
            "in the header or with --columns"
        )
    unit = set(_words(header[signal[0]]))
    scales = (bool(unit & each) for each in (_DECIBELS, _LINEAR | _WATTS, _WATTS))
    return Columns(x, x_factor, signal, phase_factor, *scales)
