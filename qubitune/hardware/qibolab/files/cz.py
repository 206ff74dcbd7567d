"""A pair's CZ in `parameters.json`, as our gate."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import qibolab

from qubitune.hardware.cz import CZ
from qubitune.hardware.lab_files.json_text import Json, member
from qubitune.hardware.program import Play, Shape
from qubitune.hardware.qibolab.files.envelopes import shape_and_beta
from qubitune.hardware.qibolab.files.physical import physical_only
from qubitune.hardware.qibolab.flux_lines import is_flux
from qubitune.hardware.qibolab.spectators import spectator_pulses
from qubitune.hardware.qibolab.wiring import Wiring
from qubitune.model.chip import qubits_of
from qubitune.model.parameters import CZ_SETTING

NAMES = tuple(each.name for each in CZ_SETTING)
_Event = tuple[str, Any]


class InexpressibleError(Exception):
    """How the lab's gate differs from any of ours."""


class NativeCZ:
    """`top` is the whole file, which `write` changes."""

    def __init__(self, top: Json, wiring: Wiring, coupling: str) -> None:
        self._top, self._wiring, self._platform = top, wiring, wiring.platform
        self._qubits, self._names = qubits_of(coupling), wiring.names_of(coupling)
        keys = ["-".join(map(str, names)) for names in (self._names, self._names[::-1])]
        pairs = member(top, "native_gates", "two_qubit")
        self._homes = [each for key, each in pairs.items() if key in keys]
        self._held: list[Any] = next(filter(None, (each.get("CZ") for each in self._homes)), [])
        self._sequence = qibolab.PulseSequence.load(self._held)

    @property
    def exists(self) -> bool:
        return bool(self._held)

    def spectators(self) -> list[str]:
        """The channels of their flux pulses."""
        return list(spectator_pulses(self._platform, self._sequence, self._names, 0.0))

    def objection(self) -> str | None:
        """Why the lab's gate is not imported, if it has one."""
        try:
            self._described()
        except InexpressibleError as error:
            return str(error) if self.exists else None
        return None

    def values(self) -> dict[str, float]:
        return self._described() if self.exists and not self.objection() else {}

    def write(self, values: Mapping[str, float]) -> None:
        if not values.keys() & NAMES:
            return
        if missing := [name for name in NAMES if name not in values]:
            raise ValueError(f"its CZ also needs {' and '.join(missing)}; apply them too")
        held = self.values()
        is_same = all(math.isclose(values[n], held.get(n, math.nan), rel_tol=1e-10) for n in NAMES)
        gate = CZ.stored(values, self._qubits)
        events = [*self._own_events(gate), *self._other_events(gate)]
        sequence = [[channel, event.model_dump(mode="json")] for channel, event in events]
        if not self._homes:
            key = "-".join(str(self._wiring.lines[q].name) for q in (gate.pulsed, gate.partner))
            pairs = self._top.setdefault("native_gates", {}).setdefault("two_qubit", {})
            self._homes = [pairs.setdefault(key, {})]
        # Qibolab takes the entry of the order that it is asked for, even one without a CZ.
        for home in self._homes:
            if not (is_same and self._spectators_fit(gate) and home.get("CZ") == self._held):
                home["CZ"] = sequence

    def _spectators_fit(self, gate: CZ) -> bool:
        """Whether they last as long as a job plays them."""
        own = (self._sequence.channel(channel) for channel in self.spectators())
        lengths_ns = ([e.duration for e in each if isinstance(e, qibolab.Pulse)] for each in own)
        return all(each == [gate.gate_ns - gate.padding_ns] for each in lengths_ns)

    def _own_events(self, gate: CZ) -> Iterator[_Event]:
        """Qibocal takes the first for the flux pulse."""
        flux = self._wiring.flux_for(gate.pulsed, gate.pulsed)
        lines = flux.as_lines(self._wiring.lines[gate.pulsed])
        for step in gate.flux_steps():
            if isinstance(step, Play):
                envelope = lines.envelope(step.shape, float(step.duration_ns), 0.0)
                amplitude = step.amplitude / flux.pulse_scale
                pulse = qibolab.Pulse(
                    duration=step.duration_ns, amplitude=amplitude, envelope=envelope
                )
                yield flux.channel, pulse
        yield from self._delay(flux.channel, float(gate.padding_ns))
        phases_rad = {gate.pulsed: gate.pulsed_phase_rad, gate.partner: gate.partner_phase_rad}
        for qubit, phase_rad in phases_rad.items():
            own = self._wiring.lines[qubit]
            yield from self._delay(own.drive, float(gate.gate_ns))
            yield own.drive, qibolab.VirtualZ(phase=own.phase_sign * phase_rad + 0.0)

    def _other_events(self, gate: CZ) -> Iterator[_Event]:
        """The rest of the lab's sequence. A delay that was as long as the gate stays so."""
        flux_ns = float(gate.gate_ns - gate.padding_ns)
        pulses = spectator_pulses(self._platform, self._sequence, self._names, flux_ns)
        own = {self._wiring.lines[qubit].drive for qubit in self._qubits}
        own.add(self._wiring.flux_for(gate.pulsed, gate.pulsed).channel)
        for channel, events in self._sequence.align_to_delays().by_channel.items():
            if channel in pulses:
                yield channel, pulses[channel]
                yield from self._delay(channel, float(gate.padding_ns))
            elif channel not in own:
                # On the partner's flux line, a pulse was the old gate's.
                is_played = not is_flux(self._platform, channel)
                if is_played and any(isinstance(each, qibolab.Pulse) for each in events):
                    yield from ((channel, each) for each in events)
                    continue
                yield from self._delay(channel, float(gate.gate_ns))
                yield from ((channel, e) for e in events if isinstance(e, qibolab.VirtualZ))

    def _delay(self, channel: str, duration_ns: float) -> Iterator[_Event]:
        if duration_ns:
            trim_ns = self._wiring.controller.delay_trim_ns
            yield channel, qibolab.Delay(duration=duration_ns - trim_ns)

    def _described(self) -> dict[str, float]:
        by_channel, wiring = self._sequence.align_to_delays().by_channel, self._wiring
        flux_lines = [self._platform.qubits[name].flux for name in self._names]
        pulsed = [at for at, name in enumerate(flux_lines) if _pulses(by_channel.get(name, []))]
        if len(pulsed) != 1:
            raise InexpressibleError(f"it has a flux pulse on {len(pulsed)} of its qubits")
        qubits = self._qubits[::-1] if pulsed[0] else self._qubits
        if (flux := wiring.flux.get(qubits[0])) is None:
            raise InexpressibleError(f"it pulses qubit {qubits[0]}, which has no `flux_range`")
        lobes, lines = _pulses(by_channel[flux.channel]), flux.as_lines(wiring.lines[qubits[0]])
        forms = {(each.duration, shape_and_beta(each, lines)) for each in lobes}
        (length_ns, found), *others = forms
        if others or len(lobes) > 2 or not found or found[0].kind == "gaussian":
            raise InexpressibleError("its flux pulse is not one flat top, or two alike")
        if not all(each.amplitude and not each.relative_phase for each in lobes):
            raise InexpressibleError("its flux pulse has no amplitude, or has a phase")
        starts = by_channel[flux.channel][: len(lobes)]
        drives = [by_channel.get(wiring.lines[qubit].drive, []) for qubit in qubits]
        if _pulses(starts) != lobes or any(map(_pulses, drives)):
            raise InexpressibleError("it has a delay within its flux pulse, or a microwave pulse")
        gate_ns = max(map(self._lasts_ns, (by_channel[flux.channel], *drives)))
        padding_ns = gate_ns - len(lobes) * length_ns
        controller = wiring.controller
        for ns in filter(None, (length_ns, padding_ns)):
            if ns % controller.step_ns or ns < controller.shortest_ns:
                raise InexpressibleError(f"a length of {ns:g} ns is off the controller's grid")
        shape: Shape = found[0]
        amplitudes = [each.amplitude * flux.pulse_scale for each in lobes]
        values = {
            "cz_reversed": float(pulsed[0]),
            "cz_amplitude": amplitudes[0],
            "cz_second_amplitude": sum(amplitudes[1:], 0.0),
            "cz_length": length_ns,
            "cz_ramp": shape.ramp_ns,
            "cz_padding": padding_ns,
        }
        for role, qubit, events in zip(("pulsed", "partner"), qubits, drives, strict=True):
            rad = sum(each.phase for each in events if isinstance(each, qibolab.VirtualZ))
            name, rad = f"cz_{role}_phase", wiring.lines[qubit].phase_sign * rad + 0.0
            values[name] = rad if physical_only({name: rad}) else float(np.mod(rad, math.tau))
        if physical_only(values) != values:
            raise InexpressibleError("its flux pulse is out of all range")
        return values

    def _lasts_ns(self, events: list[Any]) -> float:
        """As the driver plays them, where a delay lasts to the end of its last cycle."""
        controller, total_ns = self._wiring.controller, 0.0
        for each in events:
            is_rounded = controller.delay_trim_ns and isinstance(each, qibolab.Delay)
            cycles = each.duration // controller.step_ns + 1
            total_ns += cycles * controller.step_ns if is_rounded else each.duration
        return total_ns


def _pulses(events: list[Any]) -> list[Any]:
    return [each for each in events if isinstance(each, qibolab.Pulse)]
