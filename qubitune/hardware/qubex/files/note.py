"""Qubex's calibration note: the gates that it plays, its Rabi rates and its state centres."""

import cmath
import copy
import json
import math
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any

from qubitune.hardware.lab_files.json_text import Json, is_number, member, rewritten
from qubitune.hardware.qubex.files.cross_gates import FIELDS, REPLACED, SECTION, Pair, gates_in
from qubitune.model.chip import directed, is_coupling, qubits_of
from qubitune.model.errors import BadInputError, Problem
from qubitune.model.parameters import CR_REVERSED, TARGET_RABI_RATE_MHZ
from qubitune.model.reading.documents import Document

_FLAT_TOP = {"amplitude": "amplitude", "length": "duration", "ramp": "tau"}
_DRAG = {"amplitude": "amplitude", "length": "duration", "beta": "beta"}
# By gate, Qubex's name for each of its parts.
_FIELDS = {"hpi": _FLAT_TOP, "pi": _FLAT_TOP, "drag_hpi": _DRAG, "drag_pi": _DRAG}
# The note cannot say otherwise.
_BELL = {"sigma": 0.25, "lowered": 1.0}
_STATES = {"0": "readout_ground", "1": "readout_excited"}
_RATE_GHZ = TARGET_RABI_RATE_MHZ / 1e3
_STAMP = "%Y-%m-%d %H:%M:%S"
_VALID = timedelta(days=14)

CENTRES = tuple(f"{state}_{axis}" for state in _STATES.values() for axis in "iq")
NOTED = frozenset(
    [f"{gate}_{part}" for gate, fields in _FIELDS.items() for part in fields]
    + [f"{gate}_{part}" for gate, fields in _FIELDS.items() if fields is _DRAG for part in _BELL]
    + list(CENTRES)
)
"""The qubits' parameters whose only home it is."""

_Change = tuple[str, dict[str, Any]]
"""A section, and the fields to set in one qubit's entry there."""


class Note:
    def __init__(self, path: Path, content: bytes, label_digits: int) -> None:
        self._path, self._label_digits = path, label_digits
        self._text, self._sections = _parsed(path, content)

    def values(self) -> dict[str, dict[str, float]]:
        """Whatever their age. An entry that a failed fit has left incomplete is passed over."""
        found: dict[str, dict[str, float]] = {}
        for gate, fields in _FIELDS.items():
            for target, entry in self._entries(f"{gate}_params").items():
                parts: dict[str, Any] = {part: entry.get(field) for part, field in fields.items()}
                if all(map(is_number, parts.values())):
                    own = parts | _BELL if fields is _DRAG else parts
                    found.setdefault(target, {}).update(
                        {f"{gate}_{part}": float(value) for part, value in own.items()}
                    )
        for target, entry in self._entries("state_params").items():
            if (centres := _centres(entry)).keys() >= _STATES.keys():
                for state, name in _STATES.items():
                    iq = {f"{name}_i": centres[state].real, f"{name}_q": centres[state].imag}
                    found.setdefault(target, {}).update(iq)
        return found | {pair.coupling: gate for pair, gate in gates_in(self.crosses(), found)}

    def crosses(self) -> dict[Pair, dict[str, Any]]:
        """Every entry that Qubex's `cnot` would use, sound or not."""
        entries = self._section(SECTION)
        pairs = {Pair.labelled(label, self._label_digits): entries[label] for label in entries}
        return {pair: entry for pair, entry in pairs.items() if pair and isinstance(entry, dict)}

    def directions(self) -> dict[str, Pair]:
        """Of each coupling's present gate."""
        return {pair.coupling: pair for pair, _ in gates_in(self.crosses(), {})}

    def gives_up(self, pair: Pair) -> bool:
        """Whether a gate in this direction takes the place of an entry in the other.

        A lab that has both directions keeps them, for as long as ours stays the same.
        """
        return pair.turned in self.crosses() and self.directions().get(pair.coupling) != pair

    def amplitude_ratios(self) -> dict[str, float]:
        """Qubex's `control_amplitude` drives at the noted rate. Ours is this many times it."""
        rates_ghz = {t: e.get("frequency") for t, e in self._entries("rabi_params").items()}
        return {t: _RATE_GHZ / ghz for t, ghz in rates_ghz.items() if ghz and is_number(ghz)}

    def edited(
        self, values: Mapping[str, Mapping[str, float]], amplitude_of: Callable[[str], float]
    ) -> bytes:
        """`amplitude_of` gives a qubit's `control_amplitude` as the files have had it."""
        sections = copy.deepcopy(self._sections)
        for target, named in values.items():
            if is_coupling(target):
                self._put_cross(sections, target, named)
                continue
            # Qubex drives the 1-2 line at a fixed share of that amplitude, so its rate follows.
            upper = member(sections, "rabi_params", f"{self._label(target)}-ef")
            if is_number(upper.get("frequency")) and (old := amplitude_of(target)):
                ratio = named.get("control_amplitude", old) / old
                upper["frequency"] *= 1 if math.isclose(ratio, 1, rel_tol=1e-9) else ratio
            for section, fields in self._changes(target, named):
                entries = sections[section] = member(sections, section)
                entries[self._label(target)] = member(entries, self._label(target)) | fields
        if not self._sections:
            return json.dumps(sections, indent=4).encode()
        return rewritten(self._text.encode(), sections)

    def _put_cross(self, sections: Json, coupling: str, named: Mapping[str, float]) -> None:
        if missing := [name for name in (CR_REVERSED.name, *FIELDS) if name not in named]:
            message = f"the gate of coupling {coupling} needs {missing[0]} too"
            raise BadInputError([Problem(str(self._path), message)])
        pair = Pair(*directed(qubits_of(coupling), named))
        label, entries = pair.label(self._label_digits), member(sections, SECTION)
        if self.gives_up(pair):
            old = entries.pop(old_label := pair.turned.label(self._label_digits))
            kept = {f"{old_label} {old.get('timestamp')}": old}
            sections[REPLACED] = member(sections, REPLACED) | kept
        held, stamp = member(entries, label), {"timestamp": datetime.now().strftime(_STAMP)}
        entry = held | {"target": label} | {field: named[name] for name, field in FIELDS.items()}
        # Without its entry, Qubex would echo the gate with another π pulse, and not say so.
        echo = member(sections, "drag_pi_params", self._label(pair.control))
        if entry != held or _has_expired(held) or _has_expired(echo):
            entries[label], sections[SECTION] = entry | stamp, entries
            echo |= stamp

    def _changes(self, target: str, named: Mapping[str, float]) -> Iterator[_Change]:
        for gate, fields in _FIELDS.items():
            if any(f"{gate}_{part}" in named for part in fields):
                yield from self._renewed(f"{gate}_params", target, self._gate(gate, target, named))
        has_rabi = target in self.amplitude_ratios()
        if has_rabi and "control_amplitude" in named:
            # Its date stays, as that also speaks for the readout's part of the entry.
            yield "rabi_params", {"frequency": _RATE_GHZ}
        if all(name in named for name in CENTRES):
            ground, excited = (complex(named[f"{n}_i"], named[f"{n}_q"]) for n in _STATES.values())
            yield from self._renewed("state_params", target, self._states(target, ground, excited))
            if has_rabi and ground != excited:
                yield from self._renewed("rabi_params", target, _projection(ground, excited))

    def _gate(self, gate: str, target: str, named: Mapping[str, float]) -> dict[str, Any]:
        fields, held = _FIELDS[gate], self._entries(f"{gate}_params").get(target, {})
        entry: dict[str, Any] = {
            f: named.get(f"{gate}_{part}", held.get(f)) for part, f in fields.items()
        }
        if missing := [part for part, field in fields.items() if not is_number(entry[field])]:
            fault = f"needs {gate}_{missing[0]} too"
        elif other := [
            part for part, own in _BELL.items() if named.get(f"{gate}_{part}", own) != own
        ]:
            fault = f"was measured with another {gate}_{other[0]} than Qubex's, {_BELL[other[0]]:g}"
        elif 2 * entry.get("tau", 0) > entry["duration"]:
            fault = "has ramps that are longer than half of it, which Qubex cannot play"
        else:
            return entry
        raise BadInputError(
            [Problem(str(self._path), f"the {gate} gate of qubit {target} {fault}")]
        )

    def _states(self, target: str, ground: complex, excited: complex) -> dict[str, Any]:
        """A higher state turns with the ground state, as when Qubex corrects for drift."""
        held = _centres(self._entries("state_params").get(target, {}))
        turn = cmath.rect(1, cmath.phase(ground) - cmath.phase(held.get("0", ground)))
        centres = {state: iq * turn for state, iq in held.items()} | {"0": ground, "1": excited}
        pairs = {state: [iq.real, iq.imag] for state, iq in centres.items()}
        return {"centers": pairs, "reference_phase": cmath.phase(ground)}

    def _renewed(self, section: str, target: str, fields: dict[str, Any]) -> Iterator[_Change]:
        """Qubex ignores an entry after 14 days, and of two it keeps the later."""
        held = self._entries(section).get(target)
        stamp = {"timestamp": datetime.now().strftime(_STAMP)}
        if held is None:
            yield section, {"target": self._label(target), **fields, **stamp}
        elif any(held.get(name) != value for name, value in fields.items()):
            yield section, fields | stamp

    def _label(self, target: str) -> str:
        return f"Q{target:0>{self._label_digits}}"

    def _section(self, section: str) -> dict[str, Any]:
        entries = self._sections.get(section) or {}
        if not isinstance(entries, dict):
            raise BadInputError([Problem(f"{self._path}: {section}", "must be keys and values")])
        return entries

    def _entries(self, section: str) -> dict[str, dict[str, Any]]:
        """Those of qubits' 0-1 lines, under the labels that Qubex looks for."""
        entries = self._section(section)
        targets = {str(int(key[1:])): key for key in entries if key[1:].isdecimal()}
        return {
            target: entries[key]
            for target, key in targets.items()
            if key == self._label(target) and isinstance(entries[key], dict)
        }


@lru_cache(maxsize=4)
def _parsed(path: Path, content: bytes) -> tuple[str, dict[str, Any]]:
    try:
        # Qubex takes a note with a byte-order mark for an empty one, so we write none back.
        text = content.decode("utf-8-sig") if content.strip() else "{}"
    except UnicodeDecodeError:
        raise BadInputError([Problem(str(path), "is not UTF-8; save it as UTF-8")]) from None
    sections = Document.parse(str(path.with_suffix(".json")), text.encode()).data
    if not isinstance(sections, dict):
        raise BadInputError([Problem(str(path), "is no calibration note: it must be an object")])
    return text, sections


def _has_expired(entry: Mapping[str, Any]) -> bool:
    return str(entry.get("timestamp") or "") <= (datetime.now() - _VALID).strftime(_STAMP)


def _projection(ground: complex, excited: complex) -> dict[str, float]:
    """How Qubex turns IQ into +1 for the ground state and -1 for the excited one."""
    angle_rad = cmath.phase((ground - excited) / 1j)
    middle = (ground + excited) / 2 * cmath.rect(1, -angle_rad)
    return {
        "amplitude": abs(ground - excited) / 2,
        "offset": middle.imag,
        "angle": angle_rad,
        "distance": middle.real,
        "reference_phase": cmath.phase(ground),
    }


def _centres(entry: Mapping[str, Any]) -> dict[str, complex]:
    pairs = entry.get("centers")
    return {
        state: complex(*pair)
        for state, pair in (pairs.items() if isinstance(pairs, dict) else ())
        if isinstance(pair, list) and len(pair) == 2 and all(map(is_number, pair))
    }
