"""One YAML table of a number for each qubit or pair, in a parameter's file or in a combined one.

A number is replaced where it stands, so every other byte of the file stays as it was.
"""

import math
import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any

from qubitune.hardware.qubex.files.cross_gates import Pair
from qubitune.model.chip import canonical_qubit
from qubitune.model.errors import BadInputError, Problem
from qubitune.model.reading.documents import Document
from qubitune.model.reading.yaml_tree import Node

_PLAIN = dict.fromkeys(("", "a.u.", "a.u", "fraction", "dimensionless"), 0)
# By our unit, the power of ten that turns a file's unit into it. A lifetime needs a unit:
# without one Qubex reads nanoseconds, yet QDash writes microseconds.
_POWERS = {
    "GHz": {"GHz": 0, "MHz": -3, "kHz": -6, "Hz": -9, "": 0},
    "MHz": {"GHz": 3, "MHz": 0, "kHz": -3, "Hz": -6, "": 3},
    "us": {"us": 0, "ns": -3, "ms": 3, "s": 6, "µs": 0, "μs": 0},
    "a.u.": _PLAIN,
    "": _PLAIN,
}
# No leading zeros in an index, which Qubex's YAML 1.1 would read as octal.
_KEY = re.compile(r"Q[0-9]{1,9}|0|[1-9][0-9]{0,8}")


@lru_cache(maxsize=64)
def parsed(path: Path, content: bytes) -> tuple[Any, Node]:
    """The file's data, which the caller must not change, and its nodes."""
    try:
        content.decode()
    except UnicodeDecodeError:
        raise BadInputError([Problem(str(path), "is not UTF-8; save it as UTF-8")]) from None
    document = Document.parse(str(path), content)
    return document.data, document.tree


def meta_and_data(path: Path, content: bytes) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """Of a parameter's own file."""
    top, _ = parsed(path, content)
    if not isinstance(top, dict) or "data" not in top:
        raise BadInputError([Problem(str(path), "has no `data` with a value for each qubit")])
    meta, data = top.get("meta") or {}, top["data"] or {}
    if not isinstance(meta, dict) or not isinstance(data, dict):
        raise BadInputError([Problem(str(path), "`meta` and `data` must be keys and values")])
    return meta, data


def power_of(path: Path, meta: Mapping[Any, Any], our_unit: str) -> int:
    """The power of ten that turns the file's unit into ours."""
    unit, powers = str(meta.get("unit") or ""), _POWERS[our_unit]
    for name, power in powers.items():
        if name.lower() == unit.strip().lower():
            return power
    choices = ", ".join(name for name in powers if name and name.isascii())
    fault = f"'{unit}' is not known" if unit else "is missing"
    raise BadInputError([Problem(f"{path}: meta.unit", f"{fault}; write one of {choices}")])


class Sheet:
    """Its numbers in our unit, and where each stands in the text."""

    def __init__(
        self,
        path: Path,
        content: bytes,
        our_unit: str,
        label_digits: int,
        of_pairs: bool,
        section: tuple[str, str] | None = None,
    ) -> None:
        """`section` is a chip and a parameter in a combined file, which has Qubex's own units.

        A table `of_pairs` has its numbers under labels such as `Q04-Q01`.
        """
        self._path, self._form = path, (our_unit, label_digits, of_pairs, section)
        self._of_pairs = of_pairs
        top, self._root = parsed(path, content)
        self._text, self._label_digits, node = content.decode("utf-8-sig"), label_digits, self._root
        self._byte_order_mark = BOM_UTF8 * content.startswith(BOM_UTF8)
        if section:
            meta: dict[Any, Any] = {"unit": "ns" if our_unit == "us" else ""}
            data = {str(chip): own for chip, own in top.items()}[section[0]][section[1]] or {}
        else:
            meta, data = meta_and_data(path, content)
        keys = section or ("data",)
        self._place, self._top_key = ".".join(keys), keys[0]
        for key in keys:
            pairs = [pair for pair in node.pairs if pair[0].text == key]
            if not pairs or not isinstance(data, dict):
                message = f"`{self._place}` must be keys and values, written out and not merged in"
                raise BadInputError([Problem(str(path), message)])
            self._data_key, self._data = pairs[0]
            node = self._data
        self._entries: dict[str, tuple[Node, Node]] = {}
        self._power = power_of(path, meta, our_unit)
        document = Document(str(path), None, self._root)
        document.note(self._read_pairs() if of_pairs else self._read_keys())
        # A failed fit leaves `.nan`, which Qubex treats as null.
        given = {k: meta.get("default") if v is None or v != v else v for k, v in data.items()}
        numbers = {key: value for key, value in given.items() if value is not None}
        document.note(
            Problem(f"{self._place}.{key}", f"must be a number or null, not {value!r:.60}")
            for key, value in numbers.items()
            if type(value) not in (int, float)
        )
        if document.problems:
            raise BadInputError(document.problems)
        target_of = str if of_pairs else canonical_qubit
        self.numbers = {
            target_of(key): float(Decimal(repr(value)).scaleb(self._power))
            for key, value in numbers.items()
            if abs(value) < math.inf
        }

    def lists(self, target: str) -> bool:
        """Also with a null."""
        return target in self._entries

    def edited(self, numbers: Mapping[str, float]) -> bytes:
        changes = {t: number for t, number in numbers.items() if not self.holds(t, number)}
        edited = self._with_numbers(changes)
        try:
            after = Sheet(self._path, edited, *self._form)
            as_meant = all(after.holds(*each) for each in (self.numbers | changes).items())
        except BadInputError:
            as_meant = False
        if not as_meant or (changes and self._is_aliased(changes)):
            message = "cannot be edited safely; write each value out, with no anchor or alias"
            raise BadInputError([Problem(str(self._path), message)])
        return edited

    def _is_aliased(self, changes: Mapping[str, float]) -> bool:
        """Then the edit would show under another chip or parameter too."""
        chips = [value for key, value in self._root.pairs if key.text == self._top_key]
        values = (self._entries[target][1] for target in changes if target in self._entries)
        return any(node.is_anchored for node in (*chips, self._data, *values))

    def holds(self, target: str, number: float) -> bool:
        return math.isclose(self.numbers.get(target, math.inf), number, rel_tol=1e-11)

    def _with_numbers(self, numbers: Mapping[str, float]) -> bytes:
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
        return self._byte_order_mark + text.encode()

    def _read_keys(self) -> Iterator[Problem]:
        for key, value in self._data.pairs:
            place = f"{self._place}.{key.text}"
            if not _KEY.fullmatch(key.text):
                yield Problem(place, "is not a qubit; write an index such as 7, or a label, Q07")
            elif key.text.startswith("Q") and len(key.text) <= self._label_digits:
                label = f"Q{key.text[1:]:0>{self._label_digits}}"
                yield Problem(
                    place, f"is no label of this chip, so Qubex ignores it; write {label}"
                )
            elif (target := canonical_qubit(key.text)) in self._entries:
                first = self._entries[target][0].text
                yield Problem(place, f"is the same qubit as {first}; keep one")
            else:
                self._entries[target] = key, value

    def _read_pairs(self) -> Iterator[Problem]:
        for key, value in self._data.pairs:
            if Pair.labelled(key.text, self._label_digits):
                self._entries[key.text] = key, value
            else:
                example = Pair("0", "1").label(self._label_digits)
                message = f"is no pair of this chip, so Qubex ignores it; write one like {example}"
                yield Problem(f"{self._place}.{key.text}", message)

    def _new_key(self, target: str) -> str:
        if self._of_pairs:
            return target
        model = next((key.text for key, _ in self._entries.values()), "0")
        return f"Q{target:0>{len(model) - 1}}" if model.startswith("Q") else target

    def _replacing(self, key: Node, value: Node, new: str) -> tuple[int, int, str]:
        if value.text == "":  # An empty value has no place of its own.
            after_colon = self._text.find(":", key.end) + 1
            return after_colon, after_colon, new
        return value.start, value.end, new.lstrip()

    def _adding(self, entries: list[str]) -> tuple[int, int, str]:
        is_mapping = isinstance(self._data.data, dict)
        if is_mapping and self._data.is_in_brackets:
            inside = self._data.start + 1
            return inside, inside, ", ".join(entries) + (", " if self._entries else "")
        if not is_mapping and self._data.text:  # `data: null`
            return self._replacing(self._data_key, self._data, "{" + ", ".join(entries) + "}")
        key, value = self._data.pairs[-1] if is_mapping else (self._data_key, self._data)
        indent = " " * (key.column + (0 if is_mapping else 2))
        last = self._replacing(key, value, "")[1]
        line_end = last + len(re.split(r"[\r\n]", self._text[last:], maxsplit=1)[0])
        newline = "\r\n" if "\r\n" in self._text else "\n"
        return line_end, line_end, "".join(newline + indent + entry for entry in entries)
