"""Qubex's parameter files: one for each parameter, the older combined two, and the notes.

For each qubit or pair, a parameter's own file overrules a combined one.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from qubitune.hardware.qubex.files.cross_gates import OF_THE_GATE, REPLACED, Pair
from qubitune.hardware.qubex.files.note import NOTED, Note
from qubitune.hardware.qubex.files.note_places import new_note, notes_in
from qubitune.hardware.qubex.files.sheet import Sheet, meta_and_data, parsed, power_of
from qubitune.model.chip import canonical_qubit, directed, is_coupling, qubits_of
from qubitune.model.errors import BadInputError, Problem
from qubitune.model.parameters import CR_REVERSED, OF_COUPLINGS, PARAMETERS
from qubitune.model.reading.documents import read_limited

USUAL_AMPLITUDE = 0.1
"""Qubex's, for a drive or a readout that has none."""
_PARAMS, _PROPS = "params.yaml", "props.yaml"


class _Table(NamedTuple):
    """One of Qubex's parameters."""

    name: str
    ours: str
    combined: str | None = _PROPS
    older_name: str | None = None

    @property
    def section(self) -> str:
        """In the combined file."""
        return self.older_name or self.name

    @property
    def file(self) -> str:
        return f"{self.name}.yaml"


# Qubex plays the control and readout frequencies where it has them, and else the fallbacks.
_FALLBACKS = (
    _QUBIT := _Table("qubit_frequency", "qubit_frequency"),
    _RESONATOR := _Table("resonator_frequency", "readout_frequency"),
)
# Without a file for one of these, the lab would play what was never calibrated.
_PLAYED = (
    _Table("readout_frequency", "readout_frequency"),
    _AMPLITUDE := _Table("control_amplitude", "control_amplitude", _PARAMS),
    _Table("readout_amplitude", "readout_amplitude", _PARAMS),
)
# A lab has none of these before its first gate.
_OF_PAIRS = (
    _FIDELITY := _Table("zx90_gate_fidelity", "zx90_gate_fidelity"),
    *(_Table(name, name) for name in ("static_zz_interaction", "qubit_qubit_coupling_strength")),
)
_PREFERRED = (
    _CONTROL := _Table("control_frequency", "qubit_frequency"),
    *_PLAYED,
    _Table("qubit_anharmonicity", "anharmonicity", older_name="anharmonicity"),
    *(_Table(name, name) for name in ("t1", "t2_echo", "t2_star")),
    *(_Table(name, name) for name in ("x90_gate_fidelity", "average_readout_fidelity")),
    _Table("average_gate_fidelity", "average_gate_fidelity", None),
    *_OF_PAIRS,
)
# Where these list a qubit, they overrule what its frequency and anharmonicity would give.
_UPPER_LINES = (
    _EF := _Table("control_frequency_ef", "qubit_frequency"),
    _Table("control_frequency_fh", "qubit_frequency"),
)
_TABLES = {table.file: table for table in (*_PREFERRED, *_FALLBACKS)}
_FILES = {table.file for table in (*_TABLES.values(), *_UPPER_LINES)}

_Values = dict[str, dict[str, float]]


class QubexParams:
    def __init__(
        self,
        folder: Path,
        qubit_count: int,
        ids: Sequence[str] = (),
        note: Path | None = None,
        home: Path | None = None,
    ) -> None:
        """`ids` are the system's and the chip's, `note` is one that the lab has named, and `home`
        holds its `config`. Only the backend knows these, and only then is a file created."""
        self.folder, self.ids, self.named_note, self.home = folder, tuple(ids), note, home
        self._label_digits, self._creates = len(str(qubit_count - 1)), bool(note or home)

    def files(self) -> list[str]:
        own = [[table.file for table in tables] for tables in (_PREFERRED, _FALLBACKS)]
        return list(filter(self._exists, (*self.notes(), *own[0], _PROPS, _PARAMS, *own[1])))

    def notes(self) -> list[str]:
        """All that go with these parameters, and so must change with them. One may be new."""
        home, ids = self.home, self.ids
        if home is None and self.folder.parent.name == "params":
            home, ids = self.folder.parent.parent, (self.folder.name, *ids)
        elif home is None and self.folder.name == "params":
            home = self.folder.parent
        found = [*filter(None, [self.named_note]), *(notes_in(home, ids) if home else ())]
        if self.home and not found:
            found = [new_note(self.home, ids)]
        paths = dict.fromkeys(path.parent.resolve() / path.name for path in found)
        distinct = (p for p in paths if not (p.is_symlink() and p.resolve() in paths))
        return [os.path.relpath(path, self.folder) for path in distinct]

    def notes_with_rate(self, target: str) -> list[str]:
        notes = {file: self._read_note(file, self._content(file)) for file in self.notes()}
        return [file for file, note in notes.items() if target in note.amplitude_ratios()]

    def files_of(self, target: str, parameter: str) -> list[str]:
        # Qubex has only numbered qubits.
        if not all(qubit.isdecimal() for qubit in qubits_of(target)):
            return []
        if is_coupling(target) != (parameter in OF_COUPLINGS):
            return []
        if parameter in NOTED or parameter in OF_THE_GATE:
            return self.notes()
        if parameter == _FIDELITY.ours and not self.notes():
            return []  # It speaks of a gate in a note.
        tables = (t for t in _TABLES.values() if t.ours == parameter and t is not _RESONATOR)
        homes = list(filter(None, map(self._home, tables)))
        if homes and parameter == "qubit_frequency":
            homes += [file for line in _UPPER_LINES for file in self._listing(line, target)]
        elif parameter == "anharmonicity":
            homes += self._listing(_EF, target)
        homes = list(dict.fromkeys(homes))
        if homes and parameter == _AMPLITUDE.ours:
            notes = self.notes_with_rate(target)
            # Qubex divides a note's rate by this amplitude, also in a note that we cannot see.
            return homes + notes if notes or self.named_note or not self.home else []
        return homes

    def read(self, file: str, content: bytes) -> _Values:
        if file in self.notes():
            return self._noted(self._read_note(file, content))
        found: _Values = {}
        for table, sheet in self._sheets(file, content):
            own = self._own_sheet(table) if file != table.file else None
            numbers = {k: v for k, v in sheet.numbers.items() if not (own and own.lists(k))}
            if table.ours in OF_COUPLINGS:
                numbers = self._by_coupling(table, numbers)
            for target, number in numbers.items():
                found.setdefault(target, {}).setdefault(table.ours, number)
        for line, sheet in self._sheets(file, content, _UPPER_LINES):
            for target, qubit_ghz in self._qubits_ghz(sheet.numbers).items():
                named = found.setdefault(target, {})
                named.setdefault("qubit_frequency", qubit_ghz)
                if line is _EF and self._listing(line, target) == [file]:
                    named.setdefault("anharmonicity", sheet.numbers[target] - qubit_ghz)
        return found

    def edit(self, file: str, content: bytes, values: Mapping[str, Mapping[str, float]]) -> bytes:
        if file in self.notes():
            return self._read_note(file, content).edited(values, self._amplitudes())
        if not self._exists(file) and not content:
            unit = PARAMETERS[_TABLES[file].ours].unit
            content = f"meta:\n  unit: {unit}\ndata:\n".encode()
        for table, before in list(self._sheets(file, content)):
            numbers = {
                key: named[table.ours]
                for target, named in values.items()
                if table.ours in named
                for key in self._keys(table, before, target, named)
            }
            if numbers and table is not _RESONATOR and file in (table.file, self._home(table)):
                content = dict(self._sheets(file, content))[table].edited(numbers)
        for line in _UPPER_LINES:
            if sheet := dict(self._sheets(file, content, [line])).get(line):
                listed = [target for target in values if self._listing(line, target) == [file]]
                lines_ghz = {}
                for target, old_ghz in self._qubits_ghz(listed).items():
                    named, gap_ghz = values[target], sheet.numbers[target] - old_ghz
                    gap_ghz = named.get("anharmonicity", gap_ghz) if line is _EF else gap_ghz
                    lines_ghz[target] = named.get("qubit_frequency", old_ghz) + gap_ghz
                content = sheet.edited(lines_ghz)
        return content

    def remarks(self, changed: Mapping[str, Mapping[str, float]]) -> Iterator[str]:
        """On the directions of new gates, whose values are all given."""
        gates = {t: named for t, named in changed.items() if CR_REVERSED.name in named}
        notes = [self._read_note(file, self._content(file)) for file in self.notes() if gates]
        moved, kept, unusual = [], [], []
        for coupling, named in gates.items():
            pair = Pair(*directed(qubits_of(coupling), named))
            other = pair.turned.label(self._label_digits)
            moved += [other] * any(note.gives_up(pair) for note in notes)
            kept += [other] * any(
                pair.turned in n.crosses() and not n.gives_up(pair) for n in notes
            )
            is_new = any(pair not in note.crosses() for note in notes)
            unusual += [pair.label(self._label_digits)] * (is_new and pair != Pair.usual(coupling))
        if moved:
            yield (
                f"the direction of {', '.join(moved)} is given up, and the note keeps each entry "
                f"under {REPLACED}; Qubex's cnot turns round by itself, but zx90 needs the new "
                f"order, and a {_FIDELITY.name} under the old label is the old gate's. Restart any "
                "open Experiment, which would save the old entry again"
            )
        if kept:
            yield (
                f"the note also has your own {', '.join(kept)}, which was not calibrated; Qubex's "
                "cnot plays it when it is called in that order"
            )
        if unusual:
            yield (
                f"Qubex lists {', '.join(unusual)} only with get_cr_pairs(high_to_low=True), and "
                "cnot(only_low_to_high=True) cannot use that direction; to keep to Qubex's, set "
                "`coupling_direction: listed` in the chip file"
            )

    def table(self, name: str, combined: str = _PROPS) -> dict[str, float]:
        """Frequencies that only Qubex has a use for, in GHz, by qubit or by their own keys."""
        found = self._chip_in(combined, self._content(combined))[1].get(name) or {}
        scales = dict.fromkeys(found, 1.0)
        if self._exists(file := f"{name}.yaml"):
            meta, data = meta_and_data(self.folder / file, self._content(file))
            found = found | {
                key: meta.get("default") if v is None else v for key, v in data.items()
            }
            scales |= dict.fromkeys(data, 10.0 ** power_of(self.folder / file, meta, "GHz"))
        return {
            canonical_qubit(key) if str(key)[-1:].isdecimal() else key: value * scales[key]
            for key, value in found.items()
            if type(value) in (int, float) and value == value
        }

    def _by_coupling(self, table: _Table, numbers: Mapping[str, float]) -> dict[str, float]:
        """Of two directions, Qubex's usual one counts. A fidelity must be the noted gate's."""
        pairs = filter(None, (Pair.labelled(label, self._label_digits) for label in numbers))
        noted: dict[str, Pair] = {}
        for file in self.notes()[::-1] if table is _FIDELITY else ():
            noted |= self._read_note(file, self._content(file)).directions()
        found = {
            pair.coupling: numbers[pair.label(self._label_digits)]
            for pair in sorted(pairs, key=lambda each: each == Pair.usual(each.coupling))
            if noted.get(pair.coupling, pair) == pair
        }
        # The noise of two benchmarks can put their ratio over 1.
        return {t: v for t, v in found.items() if table is not _FIDELITY or 0 <= v <= 1}

    def _keys(
        self, table: _Table, sheet: Sheet, target: str, named: Mapping[str, float]
    ) -> list[str]:
        """Under which a target's number goes."""
        if not is_coupling(target):
            return [target]
        if table is _FIDELITY:
            return [Pair(*directed(qubits_of(target), named)).label(self._label_digits)]
        usual = Pair.usual(target)
        labels = [each.label(self._label_digits) for each in (usual, usual.turned)]
        older = self._held(table)
        return [label for label in labels if sheet.lists(label) or label in older] or labels[:1]

    def _exists(self, file: str) -> bool:
        return (self.folder / file).is_file()

    def _content(self, file: str) -> bytes:
        return read_limited(self.folder / file) if self._exists(file) else b""

    def _home(self, table: _Table) -> str | None:
        if self._exists(table.file):
            return table.file
        if file := table.combined:
            _, sections = self._chip_in(file, self._content(file))
            if table.section in sections:
                return file
        return table.file if self._creates and table in (*_PLAYED, *_OF_PAIRS) else None

    def _held(self, table: _Table) -> dict[str, tuple[str, float]]:
        """By qubit, the file that Qubex takes this from, and the number."""
        found: dict[str, tuple[str, float]] = {}
        for file in filter(self._exists, (table.combined or _PROPS, table.file)):
            for _, sheet in self._sheets(file, self._content(file), [table]):
                found = {target: held for target, held in found.items() if not sheet.lists(target)}
                found |= {target: (file, number) for target, number in sheet.numbers.items()}
        return found

    def _qubits_ghz(self, targets: Iterable[str]) -> dict[str, float]:
        """Those that have a frequency in the files, as they are now."""
        held = self._held(_QUBIT) | self._held(_CONTROL)
        return {target: held[target][1] for target in targets if target in held}

    def _listing(self, line: _Table, target: str) -> list[str]:
        held = self._held(line).get(target)
        return [held[0]] if held and self._qubits_ghz([target]) else []

    def _sheets(
        self, file: str, content: bytes, tables: Iterable[_Table] = _TABLES.values()
    ) -> Iterator[tuple[_Table, Sheet]]:
        """In Qubex's order of preference."""
        path = self.folder / file
        chip, sections = ("", {}) if file in _FILES else self._chip_in(file, content)
        for table in tables:
            form = PARAMETERS[table.ours].unit, self._label_digits, table.ours in OF_COUPLINGS
            if file == table.file and (content or self._exists(file)):
                yield table, Sheet(path, content, *form)
            elif file == table.combined and table.section in sections:
                yield table, Sheet(path, content, *form, (chip, table.section))

    def _own_sheet(self, table: _Table) -> Sheet | None:
        return dict(self._sheets(table.file, self._content(table.file))).get(table)

    def _chip_in(self, file: str, content: bytes) -> tuple[str, dict[str, Any]]:
        """Our chip's key in a combined file, and what stands under it."""
        path = self.folder / file
        top = parsed(path, content)[0] or {}
        if not isinstance(top, dict):
            raise BadInputError([Problem(str(path), "must have a key for each chip")])
        chips = {str(chip): sections or {} for chip, sections in top.items()}
        wanted = self.ids[-1:] or (*self.folder.parts[-2:], *(chips if len(chips) == 1 else ()))
        chip = next((each for each in wanted if each in chips), "")
        if chips and not chip and not self.ids:
            raise BadInputError([Problem(str(path), f"holds several chips: {', '.join(chips)}")])
        if not isinstance(sections := chips.get(chip, {}), dict):
            raise BadInputError([Problem(f"{path}: {chip}", "must be keys and values")])
        return chip, sections

    def _read_note(self, file: str, content: bytes) -> Note:
        return Note(Path(os.path.normpath(self.folder / file)), content, self._label_digits)

    def _amplitudes(self) -> Callable[[str], float]:
        """Each qubit's `control_amplitude`, as the files have it now."""
        held = self._held(_AMPLITUDE)
        return lambda target: held[target][1] if target in held else USUAL_AMPLITUDE

    def _noted(self, note: Note) -> _Values:
        found, amplitude_of = note.values(), self._amplitudes()
        for target, ratio in note.amplitude_ratios().items():
            # A rate that full scale could not bring up to ours is that of a failed fit.
            if 0 < (amplitude := ratio * amplitude_of(target)) <= 1:
                found.setdefault(target, {})[_AMPLITUDE.ours] = amplitude
        return found
