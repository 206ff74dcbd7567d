"""Stored values: one stream a target. Its last record is the target's whole calibration.

The write that completes a stretch of revisions also records its outlines, for plots of history.
"""

import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import TypeVar

from pydantic_core import from_json, to_json

from qubitune.ledger.store import Append, Ledger, LengthConflictError
from qubitune.ledger.value_outlines import Outline, joined, outlines_of
from qubitune.ledger.values_format_1 import Format1Reader, is_format_1
from qubitune.model.chip import Chip, is_coupling, key_of, keyed, qubits_of, target_order
from qubitune.model.parameters import FLUX_BIAS
from qubitune.model.record import Record
from qubitune.model.values.stored import DERIVED, Calibration, Mark, StoredValue

AnswerT = TypeVar("AnswerT")

# Of revisions. A change of it only leaves the outlines that were recorded before unused.
_STRETCH = 20


class _Place(Record):
    target: str
    revision: int


class ValueStore:
    def __init__(self, ledger: Ledger, hardware_id: str) -> None:
        self._ledger, self._prefix = ledger, f"values/{hardware_id}/"
        self._reverts = f"revert/{hardware_id}/"
        self._outlines = f"outline/{hardware_id}/"
        self._format_1 = Format1Reader(ledger, hardware_id)
        self._chip_tag = f"{zlib.crc32(hardware_id.encode()):08x}"

    def targets(self) -> list[str]:
        streams = self._ledger.streams(self._prefix)
        return sorted((stream.removeprefix(self._prefix) for stream in streams), key=target_order)

    def current(self, target: str) -> Calibration:
        return self._current(target, {})

    def beside(self, target: str, biased: Iterable[str] = ()) -> dict[str, StoredValue]:
        """The values of a coupling's qubits, and the flux biases of those others, by their keys."""
        return self._beside(target, biased, {})

    def numbers_beside(self, target: str) -> dict[str, float]:
        """With the biases of the mates that its values, or a coupling's qubits', hold for."""
        own = {target, *qubits_of(target)}
        biased = {mate for each in self.of(own).values() for mate in each.biased}
        return {key: stored.value for key, stored in self.beside(target, biased).items()}

    def unchanged(self, target: str) -> dict[str, Append]:
        """To append beside a write that holds only if the target's values stay as they are now."""
        return {self._prefix + target: Append(self.revision(target), ())}

    def revision(self, target: str) -> int:
        return self._ledger.last(self._prefix + target)[0]

    def of(self, targets: Iterable[str]) -> dict[str, Calibration]:
        known: dict[str, Calibration] = {}
        return {target: self._current(target, known) for target in targets}

    def of_chip(self, chip: Chip) -> dict[str, Calibration]:
        """Its qubits, and those of its couplings that have a record."""
        return self.of([*chip.qubits, *self.couplings_of(chip)])

    def couplings_of(self, chip: Chip) -> list[str]:
        """Those that have a record."""
        recorded = set(filter(is_coupling, self.targets()))
        return [each for each in chip.coupling_ids if each in recorded] if recorded else []

    def history(self, target: str, start: int = 0, limit: int | None = None) -> list[Calibration]:
        return [each.judged() for each in self.unjudged(target, start, limit)]

    def unjudged(self, target: str, start: int, limit: int | None) -> list[Calibration]:
        """The history as it was recorded, for a caller that judges only some values."""
        records = self._ledger.read(self._prefix + target, start, limit)
        return [self._read(target, record) for record in records]

    def outlines(self, target: str, start: int, end: int) -> dict[str, Outline]:
        """By parameter, of the revisions after `start` and up to `end`."""
        edges = [start, *_stretch_ends(start, end - 1), end]
        return joined(self._outlines_of(target, *stretch) for stretch in pairwise(edges))

    def at(self, target: str, revision: int) -> Calibration:
        (calibration,) = self.history(target, revision - 1, 1)
        return calibration

    def manual_commit_id(self, target: str, revision: int) -> str:
        """It says where the record is, so that values set in format 1 have one too."""
        return f"m-{self._chip_tag}-{revision}-{target}"

    def by_hand(self, commit_id: str) -> tuple[str, Calibration] | None:
        """The qubit and record of a revert or a set value. Other commits are in their sessions."""
        if named := re.fullmatch(rf"m-{self._chip_tag}-([1-9][0-9]{{0,8}})-(.+)", commit_id):
            found = self.history(named[2], int(named[1]) - 1, 1)
            return next(((named[2], each) for each in found if each.cause == "manual"), None)
        _, record = self._ledger.last(self._reverts + commit_id)
        if record is None:
            return None
        place = _Place.model_validate_json(record)
        return place.target, self.at(place.target, place.revision)

    def change(self, target: str, *revisions: Calibration) -> dict[str, Append]:
        """To append beside its cause. It fails if the revision before is no longer the last."""
        records = [
            each.model_dump_json(exclude_defaults=True, exclude=DERIVED) for each in revisions
        ]
        length = revisions[0].revision - 1
        writes = {self._prefix + target: Append(length, records)}
        for end in _stretch_ends(length, length + len(records)):
            start = end - _STRETCH
            stretch = self._in_present_format(target, start, length) if start < length else []
            stretch += records[max(start - length, 0) : end - length]
            outlines = to_json(outlines_of(stretch)).decode()
            writes[self._outline_stream(target, start, end)] = Append(0, [outlines])
        for revert in (each for each in revisions if each.cause == "revert"):
            place = _Place(target=target, revision=revert.revision)
            writes[f"{self._reverts}{revert.commit_id}"] = Append(0, [place.model_dump_json()])
        return writes

    def changes(self, calibrations: Mapping[str, Calibration]) -> dict[str, Append]:
        writes: dict[str, Append] = {}
        for target, calibration in calibrations.items():
            writes |= self.change(target, calibration)
        return writes

    def marking(
        self, target: str, action_id: str, mark: Mark, by: str
    ) -> tuple[tuple[str, ...], dict[str, Append]]:
        """Marks the values that this result gave. With none, it only fails if a commit comes."""
        stored = self.current(target)
        names = tuple(
            name
            for name, value in stored.values.items()
            if value.action_id == action_id and all(m.cause != mark.cause for m in value.marks)
        )
        if not names:
            return (), {self._prefix + target: Append(stored.revision, ())}
        assert mark.at
        kept, reason = (
            stored.marked(dict.fromkeys(names, mark)),
            f"{', '.join(names)} {mark.reason}",
        )
        changed = stored.next(mark.cause, by, mark.at, kept=kept, reason=reason)
        return names, self.change(target, changed)

    def _outlines_of(self, target: str, start: int, end: int) -> dict[str, Outline]:
        """Part of a stretch has no record of them, nor has one that an earlier release wrote."""
        if record := self._ledger.last(self._outline_stream(target, start, end))[1]:
            outlines: dict[str, Outline] = from_json(record)
            return outlines
        return outlines_of(self._in_present_format(target, start, end))

    def _outline_stream(self, target: str, start: int, end: int) -> str:
        return f"{self._outlines}{target}/{start + 1}-{end}"

    def _in_present_format(self, target: str, start: int, end: int) -> list[str]:
        return [
            self._read(target, record).model_dump_json() if is_format_1(record) else record
            for record in self._ledger.read(self._prefix + target, start, end - start)
        ]

    def _current(self, target: str, known: dict[str, Calibration]) -> Calibration:
        """`known` saves reading a qubit again for each of its couplings."""
        if target not in known:
            if (found := self._last(target)) is None:
                return Calibration()
            known[target] = found.judged(self._beside(target, found.biased, known))
        return known[target]

    def _beside(
        self, target: str, biased: Iterable[str], known: dict[str, Calibration]
    ) -> dict[str, StoredValue]:
        qubits = qubits_of(target) if is_coupling(target) else ()
        beside = {k: v for q in qubits for k, v in keyed(q, self._current(q, known).values).items()}
        # Unjudged, since two mates rest on each other. A doubted bias is still the one that plays.
        for mate in set(biased) - set(qubits):
            if (found := known.get(mate) or self._last(mate)) and (
                bias := found.values.get(FLUX_BIAS.name)
            ):
                beside[key_of(mate, FLUX_BIAS.name)] = bias.model_copy(update={"marks": ()})
        return beside

    def _last(self, target: str) -> Calibration | None:
        record = self._ledger.last(self._prefix + target)[1]
        return self._read(target, record, is_last=True) if record else None

    def _read(self, target: str, record: str, is_last: bool = False) -> Calibration:
        if is_format_1(record):
            found = self._format_1.read(self._prefix + target, record, is_last)
        else:
            found = Calibration.model_validate_json(record)
        if found.cause == "manual":
            commit_id = self.manual_commit_id(target, found.revision)
            found = found.model_copy(update={"commit_id": commit_id})
        return found


def _stretch_ends(after: int, up_to: int) -> range:
    return range(after - after % _STRETCH + _STRETCH, up_to + 1, _STRETCH)


def until_recorded(attempt: Callable[[], AnswerT]) -> AnswerT:
    """Reads, changes and appends again for as long as another write comes between."""
    while True:
        with suppress(LengthConflictError):
            return attempt()
