"""A platform's `parameters.json`: its frequencies, its readout amplitude, RX and RX90.

A gate is written as the very samples that were calibrated. Only what exists is replaced.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import qibolab

from qubitune.hardware.parameter_files import Values
from qubitune.hardware.program import Shape
from qubitune.hardware.qibolab.platforms import Lines
from qubitune.model.documents import Document, read_limited
from qubitune.model.errors import BadInputError, Problem
from qubitune.model.parameters import TARGET_RABI_RATE_MHZ

FILE = "parameters.json"

_GATES = {
    "drag": (Shape.GAUSSIAN, {"RX": "drag_pi", "RX90": "drag_hpi"}),
    "flat_top": (Shape.FLAT_TOP, {"RX": "pi", "RX90": "hpi"}),
}

_SQUARE_PI_NS = 500 / TARGET_RABI_RATE_MHZ
# A flat top of this length has the area of a square π/2 pulse.
_HPI_NS = 32.0

_Json = dict[str, Any]


class PlatformParameters:
    def __init__(self, folder: Path, lines: Mapping[str, Lines], gates: str) -> None:
        self.folder, self._lines = folder, lines
        self._shape, self._gates = _GATES[gates]
        self._parts = ("amplitude", "length", "beta")[: 3 if gates == "drag" else 2]
        self._parsed: tuple[bytes, _Json] | None = None

    def files(self) -> list[str]:
        return [FILE] if (self.folder / FILE).is_file() else []

    def files_of(self, target: str, parameter: str) -> list[str]:
        if not self.files() or target not in self._lines:
            return []
        content = read_limited(self.folder / FILE)
        if not self._parsed or self._parsed[0] != content:
            self._parsed = content, self._parse(content)
        top, lines = self._parsed[1], self._lines[target]
        names = [*_numbers(top, lines)]
        names += [f"{gate}_{part}" for gate in self._pulses(top, lines) for part in self._parts]
        return [FILE] if parameter in names else []

    def read(self, file: str, content: bytes) -> dict[str, dict[str, float]]:
        """With amplitudes from the area of a lab's own RX. One that apply wrote tells no news."""
        values = self.values_in(top := self._parse(content))
        for target, lines in self._lines.items():
            if not any(f"{gate}_amplitude" in values[target] for gate in self._gates.values()):
                try:
                    values[target] |= amplitudes_by_area(top, lines)
                except ValueError as error:
                    message = f"Qibolab cannot read qubit {target}'s gate: {error}"
                    raise BadInputError([Problem(str(self.folder / FILE), message)]) from None
        return values

    def values_in(self, top: _Json) -> dict[str, dict[str, float]]:
        values = {}
        for target, lines in self._lines.items():
            places = _numbers(top, lines).items()
            values[target] = {name: held[key] / unit for name, (held, key, unit) in places}
            for gate, pulse in self._pulses(top, lines).items():
                values[target] |= self._recognised(gate, pulse, lines)
        return values

    def edit(self, file: str, content: bytes, values: Values) -> bytes:
        top = self._parse(content)
        before = self.values_in(top)
        changes = {
            target: {name: v for name, v in named.items() if before[target].get(name) != v}
            for target, named in values.items()
        }
        for target, changed in changes.items():
            lines = self._lines[target]
            for name, (held, key, unit) in _numbers(top, lines).items():
                if name in changed:
                    number = changed[name] * unit
                    held[key] = round(number, 0) if key == "frequency" else number
            for gate, pulse in self._pulses(top, lines).items():
                if any(f"{gate}_{part}" in changed for part in self._parts):
                    pulse |= self._pulse(target, gate, values[target])
        return content if top == self._parse(content) else _laid_out_like(content, top)

    def _parse(self, content: bytes) -> _Json:
        path = str(self.folder / FILE)
        top = Document.parse(path, content).data
        if not isinstance(top, dict) or not isinstance(top.get("configs"), dict):
            raise BadInputError([Problem(path, "has no `configs`, so it is not a platform's")])
        return top

    def _pulses(self, top: _Json, lines: Lines) -> dict[str, _Json]:
        found = {gate: _only(top, lines, native, "pulse") for native, gate in self._gates.items()}
        return {gate: pulse for gate, pulse in found.items() if pulse}

    def _recognised(self, gate: str, pulse: _Json, lines: Lines) -> dict[str, float]:
        """Nothing unless its samples are this gate's: another shape's amplitude would not do."""
        with suppress(ValueError, KeyError):
            held = qibolab.Custom.model_validate(pulse["envelope"])
            unit = lines.envelope(self._shape, pulse["duration"], 1.0)
            beta = float(held.q_ @ unit.q_ / (unit.q_ @ unit.q_))
            if np.allclose([held.i_, held.q_], [unit.i_, beta * unit.q_], rtol=0, atol=1e-12):
                parts = {"amplitude": pulse["amplitude"], "length": pulse["duration"], "beta": beta}
                return {f"{gate}_{part}": parts[part] for part in self._parts}
        return {}

    def _pulse(self, target: str, gate: str, values: Mapping[str, float]) -> _Json:
        """From `values` alone: the file's length and beta may be an older calibration's."""
        if missing := [name for part in self._parts if (name := f"{gate}_{part}") not in values]:
            message = f"qubit {target}'s gate also needs {' and '.join(missing)}; apply them too"
            raise BadInputError([Problem(str(self.folder / FILE), message)])
        duration_ns, beta = values[f"{gate}_length"], values.get(f"{gate}_beta", 0.0)
        envelope = self._lines[target].envelope(self._shape, duration_ns, beta)
        return {
            "duration": duration_ns,
            "amplitude": values[f"{gate}_amplitude"],
            "envelope": envelope.model_dump(),
        }


def amplitudes_by_area(top: _Json, lines: Lines) -> dict[str, float]:
    """Whatever the shape of the lab's RX, pulses of its area turn the qubit about as far."""
    native, turns = ("RX", 1) if _events(top, lines, "RX") else ("RX90", 2)
    events = [event for event in _events(top, lines, native) if event.get("kind") == "pulse"]
    samples = (qibolab.Pulse.model_validate(event).i(lines.rate_ghz) for event in events)
    area_ns = turns * abs(sum(each.sum() for each in samples)) / lines.rate_ghz
    if not (amplitude := min(float(area_ns) / _SQUARE_PI_NS, 1.0)):
        return {}
    return {"control_amplitude": amplitude, "hpi_amplitude": amplitude, "hpi_length": _HPI_NS}


def _numbers(top: _Json, lines: Lines) -> dict[str, tuple[_Json, str, float]]:
    """For each plain value that the file has: its object, its key, and our unit in the file's."""
    readout = _only(top, lines, "MZ", "readout") or {}
    places = {
        "qubit_frequency": (top["configs"].get(lines.drive, {}), "frequency", 1e9),
        "readout_frequency": (top["configs"].get(lines.probe, {}), "frequency", 1e9),
        "readout_amplitude": (readout.get("probe", {}), "amplitude", 1.0),
    }
    return {name: at for name, at in places.items() if type(at[0].get(at[1])) in (int, float)}


def _only(top: _Json, lines: Lines, native: str, kind: str) -> _Json | None:
    """The native gate's event, if it has just one and of this kind."""
    events = _events(top, lines, native)
    return events[0] if len(events) == 1 and events[0].get("kind") == kind else None


def _events(top: _Json, lines: Lines, native: str) -> list[_Json]:
    natives = top.get("native_gates", {}).get("single_qubit", {}).get(str(lines.name), {})
    return [event for _, event in natives.get(native) or ()]


def _laid_out_like(content: bytes, top: _Json) -> bytes:
    """With the same indent and line ends, so that a diff shows only what changed."""
    indent = re.match(rb"\s*\{\r?\n([ \t]+)", content)
    text = json.dumps(top, indent=indent[1].decode() if indent else None, ensure_ascii=False)
    newline = "\r\n" if b"\r\n" in content else "\n"
    return text.replace("\n", newline).encode() + content[len(content.rstrip()) :]
