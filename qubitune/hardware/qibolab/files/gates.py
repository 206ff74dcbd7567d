"""A qubit's RX and RX90 in `parameters.json`, as our gates."""

import math
from collections.abc import Mapping
from typing import Any

import qibolab

from qubitune.hardware.gate_forms import form_of, gate_length_ns, gate_shape, has_beta
from qubitune.hardware.lab_files.json_text import Json
from qubitune.hardware.qibolab.files.envelopes import shape_and_beta
from qubitune.hardware.qibolab.files.physical import physical_only
from qubitune.hardware.qibolab.platforms import Lines
from qubitune.model.parameters import TARGET_RABI_RATE_MHZ

_TURNS = {"RX": "pi", "RX90": "hpi"}
_SQUARE_PI_NS = 500 / TARGET_RABI_RATE_MHZ


class Gates:
    """`natives` is the qubit's object in the file, which `write` changes.

    What Qibolab cannot read raises ValueError.
    """

    def __init__(self, natives: Json, lines: Lines, as_drag: bool) -> None:
        self._lines, self._prefix = lines, "drag_" * as_drag
        self._pulses: dict[str, list[Any]] = {}
        self._homes: dict[str, Json] = {}
        for native, turn in _TURNS.items():
            events = natives.get(native) or []
            driven = [e for channel, e in events if channel == lines.drive and e["kind"] == "pulse"]
            if driven:
                self._pulses[turn] = list(map(qibolab.Pulse.model_validate, driven))
            if len(events) == len(driven) == 1 and not driven[0].get("chirp"):
                self._homes[turn] = driven[0]

    def names(self) -> list[str]:
        """Of the parameters that have a place: only a gate of one plain pulse is replaced."""
        gates = [self._prefix + turn for turn in self._homes]
        return [name for gate in gates for name in (*_measured(gate), *form_of(gate, {}))]

    def values(self) -> dict[str, float]:
        """What the lab's pulses say. Estimates would replace measured values after each apply, so
        they come only for a pulse that apply cannot have written, and never for a gate that it
        would write."""
        values = self._stated()
        if any(f"{self._prefix}{turn}_amplitude" in values for turn in self._pulses):
            return values
        homed = self.names()
        return {name: v for name, v in self.estimates().items() if name not in homed} | values

    def estimates(self) -> dict[str, float]:
        """Whatever the shape of the lab's pulse, others of its area turn the qubit about as far."""
        if not self._pulses:
            return {}
        turn, pulses = next(iter(self._pulses.items()))
        rate_ghz, stated = self._lines.rate_ghz, self._stated()
        area_ns = abs(sum(float(pulse.i(rate_ghz).sum()) for pulse in pulses)) / rate_ghz
        pi_area_ns = area_ns if turn == "pi" else 2 * area_ns
        values = {"control_amplitude": min(pi_area_ns / _SQUARE_PI_NS, 1.0)}
        for gate in dict.fromkeys(("hpi", f"{self._prefix}hpi", f"{self._prefix}pi")):
            length_ns = gate_length_ns(gate, stated)
            samples = self._lines.samples(gate_shape(gate, stated), length_ns, 0.0)
            wanted_ns = pi_area_ns / 2 if gate.endswith("hpi") else pi_area_ns
            values[f"{gate}_amplitude"] = min(wanted_ns * rate_ghz / float(samples.real.sum()), 1.0)
            values[f"{gate}_length"] = length_ns
            if has_beta(gate) and (beta := stated.get(f"drag_{turn}_beta")) is not None:
                values[f"{gate}_beta"] = beta
        return physical_only(values)

    def write(self, values: Mapping[str, float]) -> None:
        """From `values` alone: the file's length and beta may be an older calibration's."""
        stated = self._stated()
        for turn, pulse in self._homes.items():
            gate = self._prefix + turn
            given = [name for name in (*_measured(gate), *form_of(gate, {})) if name in values]
            if all(math.isclose(values[n], stated.get(n, math.nan), rel_tol=1e-10) for n in given):
                continue
            if missing := [name for name in _measured(gate) if name not in values]:
                raise ValueError(f"its gate also needs {' and '.join(missing)}; apply them too")
            length_ns, beta = values[f"{gate}_length"], values.get(f"{gate}_beta", 0.0)
            wanted = gate_shape(gate, values), beta
            (old,) = self._pulses[turn]
            if length_ns != old.duration or shape_and_beta(old, self._lines) != wanted:
                pulse["envelope"] = self._lines.envelope(wanted[0], length_ns, beta).model_dump()
            pulse["duration"] = length_ns
            # The sign is the lab's choice of axis.
            pulse["amplitude"] = math.copysign(values[f"{gate}_amplitude"], old.amplitude)

    def _stated(self) -> dict[str, float]:
        values: dict[str, float] = {}
        for turn in _TURNS.values():
            # Qibolab makes the gate that it lacks by scaling the other.
            source = turn if turn in self._pulses else next(iter(self._pulses), None)
            if source is None:
                return {}
            pulses = self._pulses[source]
            if source == turn or len(pulses) == 1:
                length = {f"{self._prefix}{turn}_length": sum(pulse.duration for pulse in pulses)}
                values |= physical_only(length)
            if source in self._homes:
                values |= self._described(turn, pulses[0], whole=source == turn)
        return values

    def _described(self, turn: str, pulse: Any, whole: bool) -> dict[str, float]:
        if not (found := shape_and_beta(pulse, self._lines)):
            return {}
        shape, beta = found
        is_bell = shape.kind == "gaussian"
        gate = "drag_" * is_bell + turn
        envelope = (shape.sigma, shape.lowered) if is_bell else (shape.ramp_ns,)
        form = dict(zip(form_of(gate, {}), (pulse.duration, *envelope), strict=True))
        if physical_only(form) != form:
            return {}
        measured = dict(
            zip(_measured(gate), (abs(pulse.amplitude), pulse.duration, beta), strict=False)
        )
        return form | measured if whole and physical_only(measured) == measured else form


def _measured(gate: str) -> list[str]:
    return [f"{gate}_{part}" for part in ("amplitude", "length", "beta")[: 2 + has_beta(gate)]]
