"""One point as events on Qibolab's channels, and what they take of the controller's memory."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.program import Channel, Port
from qubitune.hardware.qibolab.platforms import Lines
from qubitune.hardware.qibolab.playing.flux_waves import FluxWaves
from qubitune.hardware.qibolab.playing.lowering import Settings
from qubitune.hardware.qibolab.playing.waves import BY_CARRIER, Train, Waves
from qubitune.hardware.qibolab.readouts import Form
from qubitune.hardware.qibolab.wiring import Wiring
from qubitune.hardware.timeline import Shot, Timed


class Probe(NamedTuple):
    start_ns: float
    channel: str
    form: Form
    amplitude: float


class Slot(NamedTuple):
    waves: Mapping[str, Train]
    """Of drives and flux lines."""
    probes: list[Probe]
    """In the order of their readings."""
    length_ns: float
    """With its rest."""
    instructions: Counter[str]
    """By channel."""
    stored: Mapping[str, set[bytes]]
    """Each channel's waveforms."""


class Slots:
    """Of one program."""

    def __init__(self, target: str, rest_ns: float, wiring: Wiring) -> None:
        self._target, self._wiring, self._controller = target, wiring, wiring.controller
        self._rest_ns = rest_ns
        self._waves = cache(lambda lines: Waves(lines, self._controller))
        self._flux_waves = FluxWaves(target, wiring)

    def of(self, shot: Shot, settings: Settings, most_joined: int) -> Slot:
        if self._controller.is_software:
            shot = _without_first_pause(shot)
        # A probe may end between two steps, since the driver pads it to its window.
        step_ns = self._controller.step_ns
        if step_ns > 1 and any(start_ns % step_ns for start_ns in _starts_ns(shot)):
            raise InstrumentError(f"within a shot, a probe must last a multiple of {step_ns:g} ns")
        by_channel: dict[Channel, list[Timed]] = defaultdict(list)
        for timed in shot.pulses:
            by_channel[timed.pulse.channel].append(timed)
        on_flux = {c: by_channel.pop(c) for c in list(by_channel) if c.port is Port.FLUX}
        waves = self._flux_waves.of(on_flux, settings, most_joined)
        drives = [self._wiring.lines_for(channel, self._target).drive for channel in by_channel]
        for channel, pulses in by_channel.items():
            lines = self._wiring.lines_for(channel, self._target)
            self._check_reach(lines, {float(each.pulse.frequency_ghz) for each in pulses}, settings)
            waves[lines.drive] = self._waves(lines).of(pulses, settings[lines.drive], most_joined)

        stored = defaultdict[str, set[bytes]](set)
        # A drive's pulse that turns the carrier takes one more.
        instructions = Counter({n: len(waves[n]) for n in drives if most_joined == BY_CARRIER})
        for name, placed in waves.items():
            stored[name].update(*(wave.stored for _, wave in placed))
            ends_ns = {start_ns + wave.duration_ns for start_ns, wave in placed}
            waits = sum(start_ns not in ends_ns for start_ns, _ in placed)
            instructions[name] += len(placed) + waits * self._controller.wait_instructions

        probes, free_ns = [], dict[str, float]()
        for start_ns, measure in shot.measurements:
            lines = self._wiring.lines_for(measure.channel, self._target)
            form = self._wiring.readouts.form(lines, settings[lines.acquisition])
            self._check_free(start_ns - free_ns.get(lines.acquisition, start_ns), form)
            probes.append(Probe(start_ns, lines.acquisition, form, float(measure.amplitude)))
            free_ns[lines.acquisition] = start_ns + form.busy_ns
            instructions[lines.acquisition] += 1 + self._controller.wait_instructions
            samples = form.readout.probe.envelope.envelopes(int(form.readout.probe.duration))
            stored[lines.acquisition].update(
                (measure.amplitude * each).tobytes() for each in samples
            )
        # A rest that is shorter than the readout's window has to wait for it.
        least_ns = max(shot.duration_ns, *free_ns.values()) + 2 * self._controller.shortest_ns
        steps = math.ceil(max(shot.duration_ns + self._rest_ns, least_ns) / step_ns)
        return Slot(waves, probes, steps * step_ns, instructions, stored)

    def _check_reach(self, lines: Lines, carriers_ghz: set[float], settings: Settings) -> None:
        oscillators = self._wiring.oscillators
        centre_ghz, reach_ghz = settings[lines.drive], lines.rate_ghz / 2
        if name := oscillators.of.get(lines.drive):
            centre_ghz, reach_ghz = settings[name], oscillators.reach_ghz
        if (far_ghz := max(abs(ghz - centre_ghz) for ghz in carriers_ghz)) > reach_ghz + 1e-9:
            raise InstrumentError(
                f"a carrier lies {far_ghz:.3f} GHz from the centre of {lines.drive}, which "
                f"reaches {reach_ghz:g} GHz in one shot"
            )

    def _check_free(self, gap_ns: float, form: Form) -> None:
        if (gap_ns and gap_ns < self._controller.shortest_ns) or gap_ns < 0:
            least_ns = form.busy_ns + self._controller.shortest_ns
            raise InstrumentError(f"measurements of one qubit must start {least_ns:g} ns apart")


def _starts_ns(shot: Shot) -> list[float]:
    return [timed.start_ns for timed in shot.pulses] + [ns for ns, _ in shot.measurements]


def _without_first_pause(shot: Shot) -> Shot:
    """An emulated qubit starts in its ground state, and each nanosecond is slow to compute."""
    first_ns = min(_starts_ns(shot))
    return Shot(
        [timed._replace(start_ns=timed.start_ns - first_ns) for timed in shot.pulses],
        [(start_ns - first_ns, measure) for start_ns, measure in shot.measurements],
        shot.duration_ns - first_ns,
    )
