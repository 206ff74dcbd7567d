"""Qubex's parameter folder: one YAML file a parameter, with `meta` and `data`.

A number is replaced where it stands, so every other byte of the file stays as it was.
"""

import math
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, Node

from qubitune.model.chip import canonical_target
from qubitune.model.documents import Document, read_limited
from qubitune.model.errors import BadInputError, Problem
from qubitune.model.parameters import PARAMETERS

_OWN_FILE = (
    "qubit_frequency",
    "readout_frequency",
    "control_amplitude",
    "readout_amplitude",
    "t1",
    "t2_echo",
    "t2_star",
    "x90_gate_fidelity",
    "average_gate_fidelity",
    "average_readout_fidelity",
)
_CONTROL, _READ_ONLY = "control_frequency.yaml", "resonator_frequency.yaml"
# In Qubex's order of preference: it plays the control and readout frequencies where it has them,
# and else the qubit's and the resonator's own.
_PARAMETER_IN = {
    _CONTROL: "qubit_frequency",
    **{f"{name}.yaml": name for name in _OWN_FILE},
    "qubit_anharmonicity.yaml": "anharmonicity",
    _READ_ONLY: "readout_frequency",
}
_PLAIN = dict.fromkeys(("", "a.u.", "a.u", "fraction", "dimensionless"), 0)
# By our unit, the power of ten that turns a file's unit into it. A lifetime needs a unit:
# without one Qubex reads nanoseconds, yet QDash writes microseconds.
_POWERS = {
    "GHz": {"GHz": 0, "MHz": -3, "kHz": -6, "Hz": -9, "": 0},
    "us": {"us": 0, "ns": -3, "ms": 3, "s": 6, "µs": 0, "μs": 0},
    "a.u.": _PLAIN,
    "": _PLAIN,
}
# No leading zeros in an index, which Qubex's YAML 1.1 would read as octal.
_KEY = re.compile(r"Q[0-9]{1,9}|0|[1-9][0-9]{0,8}")


class QubexParams:
    def __init__(self, folder: Path, qubit_count: int) -> None:
        self.folder = folder
        self._label_digits = len(str(qubit_count - 1))

    def files(self) -> list[str]:
        return [file for file in _PARAMETER_IN if (self.folder / file).is_file()]

    def files_of(self, target: str, parameter: str) -> list[str]:
        homes = (file for file, held in _PARAMETER_IN.items() if held == parameter)
        return [file for file in homes if file != _READ_ONLY and (self.folder / file).is_file()]

    def read(self, file: str, content: bytes) -> dict[str, dict[str, float]]:
        numbers = _Sheet(self.folder / file, content, self._label_digits).numbers
        return {target: {_PARAMETER_IN[file]: number} for target, number in numbers.items()}

    def edit(self, file: str, content: bytes, values: Mapping[str, Mapping[str, float]]) -> bytes:
        if file == "qubit_frequency.yaml":
            self._require_not_overruled()
        sheet = _Sheet(self.folder / file, content, self._label_digits)
        wanted = {target: named[_PARAMETER_IN[file]] for target, named in values.items()}
        changes = {t: number for t, number in wanted.items() if not sheet.holds(t, number)}
        edited = sheet.with_numbers(changes)
        try:
            after = _Sheet(sheet.path, edited, self._label_digits)
            expected = sheet.numbers | changes
            as_meant = all(after.holds(*each) for each in expected.items())
        except BadInputError:
            as_meant = False
        if not as_meant:
            message = "cannot be edited safely; write each value out, with no anchor or alias"
            raise BadInputError([Problem(str(sheet.path), message)])
        return edited

    def _require_not_overruled(self) -> None:
        combined = self.folder / "props.yaml"
        if (
            combined.is_file()
            and not (self.folder / _CONTROL).is_file()
            and b"control_frequency:" in read_limited(combined)
        ):
            message = f"its control_frequency would overrule the new frequency; add a {_CONTROL}"
            raise BadInputError([Problem(str(combined), message)])


class _Sheet:
    """One file: its numbers in our unit, and where each stands in the text."""

    def __init__(self, path: Path, content: bytes, label_digits: int) -> None:
        self.path, self._label_digits = path, label_digits
        try:
            self._text = content.decode()
        except UnicodeDecodeError:
            raise BadInputError([Problem(str(path), "is not UTF-8; save it as UTF-8")]) from None
        document = Document.parse(str(path), content)
        top = document.data
        if not isinstance(top, dict) or "data" not in top:
            raise BadInputError([Problem(str(path), "has no `data` with a value for each qubit")])
        meta, data = top.get("meta") or {}, top["data"] or {}
        if not isinstance(meta, dict) or not isinstance(data, dict):
            raise BadInputError([Problem(str(path), "`meta` and `data` must be keys and values")])
        root = YAML(typ="safe", pure=True).compose(self._text)
        pairs = [pair for pair in root.value if pair[0].value == "data"]
        if not pairs:
            raise BadInputError([Problem(str(path), "`data` must be written out, not merged in")])
        self._data_key, self._data = pairs[0]
        self._entries: dict[str, tuple[Node, Node]] = {}
        self._power = 0
        document.note(self._read_unit(str(meta.get("unit") or "")))
        document.note(self._read_keys())
        # A failed fit leaves `.nan`, which Qubex treats as null.
        given = {k: meta.get("default") if v is None or v != v else v for k, v in data.items()}
        numbers = {key: value for key, value in given.items() if value is not None}
        document.note(
            Problem(f"data.{key}", f"must be a number or null, not {value!r:.60}")
            for key, value in numbers.items()
            if type(value) not in (int, float)
        )
        if document.problems:
            raise BadInputError(document.problems)
        self.numbers = {
            canonical_target(key): float(Decimal(repr(value)).scaleb(self._power))
            for key, value in numbers.items()
            if abs(value) < math.inf
        }

    def holds(self, target: str, number: float) -> bool:
        return math.isclose(self.numbers.get(target, math.inf), number, rel_tol=1e-11)

    def with_numbers(self, numbers: Mapping[str, float]) -> bytes:
        edits, added = [], []
        for target, number in numbers.items():
            # Never an exponent: YAML 1.1 reads `1e-05` as text.
            written = format(Decimal(f"{number:.12g}").scaleb(-self._power), "f")
            written += "" if "." in written else ".0"
            if target in self._entries:
                edits.append(self._replacing(*self._entries[target], f" {written}"))
            else:
                added.append(f"{self._new_key(target)}: {written}")
        # An addition may start where a replacement does, and must end up after it.
        edits = ([self._adding(added)] if added else []) + edits
        text = self._text
        for start, end, new in sorted(edits, key=lambda edit: -edit[0]):
            text = text[:start] + new + text[end:]
        return text.encode()

    def _read_unit(self, unit: str) -> Iterator[Problem]:
        powers = _POWERS[PARAMETERS[_PARAMETER_IN[self.path.name]].unit]
        known = {name.lower(): power for name, power in powers.items()}
        if (spelling := unit.strip().lower()) in known:
            self._power = known[spelling]
        else:
            choices = ", ".join(name for name in powers if name and name.isascii())
            fault = f"'{unit}' is not known" if unit else "is missing"
            yield Problem("meta.unit", f"{fault}; write one of {choices}")

    def _read_keys(self) -> Iterator[Problem]:
        for key, value in self._data.value if isinstance(self._data, MappingNode) else ():
            place = f"data.{key.value}"
            if not _KEY.fullmatch(str(key.value)):
                yield Problem(place, "is not a qubit; write an index such as 7, or a label, Q07")
            elif key.value.startswith("Q") and len(key.value) <= self._label_digits:
                label = f"Q{key.value[1:]:0>{self._label_digits}}"
                yield Problem(
                    place, f"is no label of this chip, so Qubex ignores it; write {label}"
                )
            elif (target := canonical_target(key.value)) in self._entries:
                first = self._entries[target][0].value
                yield Problem(place, f"is the same qubit as {first}; keep one")
            else:
                self._entries[target] = key, value

    def _new_key(self, target: str) -> str:
        model = next((key.value for key, _ in self._entries.values()), "0")
        return f"Q{target:0>{len(model) - 1}}" if model.startswith("Q") else target

    def _replacing(self, key: Node, value: Node, new: str) -> tuple[int, int, str]:
        if value.value == "":  # An empty value has no place of its own.
            after_colon = self._text.find(":", key.end_mark.index) + 1
            return after_colon, after_colon, new
        return value.start_mark.index, value.end_mark.index, new.lstrip()

    def _adding(self, entries: list[str]) -> tuple[int, int, str]:
        is_mapping = isinstance(self._data, MappingNode)
        if is_mapping and self._data.flow_style:
            inside = self._data.start_mark.index + 1
            return inside, inside, ", ".join(entries) + (", " if self._entries else "")
        if not is_mapping and self._data.value:  # `data: null`
            return self._replacing(self._data_key, self._data, "{" + ", ".join(entries) + "}")
        key, value = self._data.value[-1] if is_mapping else (self._data_key, self._data)
        indent = " " * (key.start_mark.column + (0 if is_mapping else 2))
        last = self._replacing(key, value, "")[1]
        line_end = last + len(re.split(r"[\r\n]", self._text[last:], maxsplit=1)[0])
        newline = "\r\n" if "\r\n" in self._text else "\n"
        return line_end, line_end, "".join(newline + indent + entry for entry in entries)
