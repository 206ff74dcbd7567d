"""One batch of pieces as one sequence for `Platform.execute`."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import qibolab
from numpy.typing import NDArray

from qubitune.hardware.qibolab.playing import qblox
from qubitune.hardware.qibolab.playing.pieces import Piece
from qubitune.hardware.qibolab.wiring import Wiring

_ROUNDING_DIGITS = 6


class Reading(NamedTuple):
    piece: Piece
    places: range
    measurement: int
    """Among those of its shot."""
    iq: NDArray[np.complex128]
    """For each place: the mean, or each shot."""


class Execution:
    """Settings travel with the call, so the platform's own parameters stay as they are.

    Every rest is a delay within the one sequence. Drivers cut a list of sequences where they
    like, and some take long to align them.
    """

    def __init__(self, batch: Sequence[Piece], wiring: Wiring) -> None:
        self._batch, self._wiring, self._controller = batch, wiring, wiring.controller
        self._events: list[tuple[str, Any]] = []
        self._free_ns: dict[str, float] = {}
        self._wanted: list[tuple[Piece, range, int, Any]] = []
        self._updates: dict[str, dict[str, object]] = {}
        for piece in batch:
            self._lay_out(piece)
        self._relaxation_ns = self._finish()
        self._sweepers = [each for piece in batch for each in self._tune(piece)]

    @property
    def moved_oscillators(self) -> dict[str, object]:
        usual = self._wiring.oscillators.usual_ghz
        return {name: update for name, update in self._updates.items() if name in usual}

    @property
    def moved_flux_lines(self) -> dict[str, object]:
        channels = {flux.channel for flux in self._wiring.flux.values()}
        return {name: update for name, update in self._updates.items() if name in channels}

    def play(self) -> list[Reading]:
        # Where Qblox's driver averages, it holds all channels to the memory of one.
        is_shared = len(self._batch) > 1 and self._controller.is_qblox
        every_shot = is_shared or any(piece.program.single_shot for piece in self._batch)
        parts = [self._execute(shots, every_shot) for shots in self._shots(every_shot)]
        readings, turns = [], self._batch[0].turns
        for piece, places, measurement, identity in self._wanted:
            both = np.concatenate([np.reshape(part[identity], (-1, turns, 2)) for part in parts])
            iq = (both[: piece.program.shots] @ [1, 1j]).T
            own = iq if piece.program.single_shot else iq.mean(axis=1)
            readings.append(Reading(piece, places, measurement, own))
        return readings

    def _shots(self, every_shot: bool) -> list[int]:
        shots = most = max(piece.program.shots for piece in self._batch)
        if every_shot and self._controller.is_qblox:
            bins = sum(piece.readouts(self._controller) * piece.turns for piece in self._batch)
            most = max(qblox.most_bins() // bins, 1)
        return [min(most, shots - done) for done in range(0, shots, most)]

    def _execute(self, shots: int, every_shot: bool) -> Any:
        modes = qibolab.AveragingMode
        return self._wiring.platform.execute(
            [qibolab.PulseSequence(self._events)],
            [self._sweepers] if self._sweepers else [],
            nshots=shots,
            relaxation_time=self._relaxation_ns,
            acquisition_type=qibolab.AcquisitionType.INTEGRATION,
            averaging_mode=modes.SINGLESHOT if every_shot else modes.CYCLIC,
            updates=[self._updates],
        )

    def _lay_out(self, piece: Piece) -> None:
        # From zero, a channel's first delay could be too short to play.
        origin_ns = self._controller.shortest_ns
        for slot, places in piece.slots:
            for channel, placed in slot.waves.items():
                for start_ns, wave in placed:
                    self._put(channel, origin_ns + start_ns, wave.pulse, wave.duration_ns)
            for measurement, (start_ns, channel, form, amplitude) in enumerate(slot.probes):
                readout = form.at(amplitude)
                if places or self._controller.acquires_copies:
                    self._put(channel, origin_ns + start_ns, readout, form.busy_ns)
                else:
                    self._put(channel, origin_ns + start_ns, readout.probe, readout.probe.duration)
                if places:
                    self._wanted.append((piece, places, measurement, readout.id))
                if not form.is_own:
                    self._updates[channel] = {"kernel": None}
            origin_ns += slot.length_ns

    def _put(self, channel: str, start_ns: float, event: Any, duration_ns: float) -> None:
        if gap_ns := round(start_ns - self._free_ns.get(channel, 0.0), _ROUNDING_DIGITS):
            if self._controller.is_qblox:
                self._events += [(channel, each) for each in qblox.delays(gap_ns)]
            else:
                trimmed_ns = gap_ns - self._controller.delay_trim_ns
                self._events.append((channel, qibolab.Delay(duration=trimmed_ns)))
        self._events.append((channel, event))
        self._free_ns[channel] = start_ns + duration_ns

    def _finish(self) -> int:
        """The relaxation time: what is left of the last rest."""
        end_ns = max(self._free_ns.values())
        period_ns = max(piece.period_ns for piece in self._batch)
        relaxation_ns = math.ceil(round(period_ns - end_ns, _ROUNDING_DIGITS))
        if not self._controller.is_qblox:
            return relaxation_ns
        # Each sequencer restarts its carrier's phase at its own end, so they must end together.
        last_ns = {channel: round(end_ns - free_ns) for channel, free_ns in self._free_ns.items()}
        self._events += [(at, qibolab.Delay(duration=ns)) for at, ns in last_ns.items() if ns]
        return qblox.relaxation_ns(relaxation_ns, last_ns.values())

    def _bias(self, piece: Piece) -> set[str]:
        """Notes its flux lines among the updates, and gives their channels. A filter acts only on
        pulses, so the lab's stays wherever the program plays none of its own."""
        stated = {line.qubit or piece.target: line for line in piece.program.flux_lines}
        own = {q: flux for q, flux in self._wiring.flux.items() if flux.channel in piece.settings}
        for qubit, flux in own.items():
            config, changes = self._wiring.platform.config(flux.channel), dict[str, object]()
            if (bias := piece.settings[flux.channel]) != config.offset:
                changes["offset"] = bias
            is_pulsed = flux.channel in piece.own_flux and flux.channel in piece.stored
            if is_pulsed and qubit in stated and (new := flux.filters_for(config, stated[qubit])):
                changes["filters"] = new
            if changes:
                self._updates.setdefault(flux.channel, {}).update(changes)
        return {flux.channel for flux in own.values()}

    def _tune(self, piece: Piece) -> Iterator[Any]:
        """Notes its frequencies among the updates, and gives its sweepers."""
        usual_ghz = self._wiring.oscillators.usual_ghz
        acquisitions = {lines.acquisition for lines in self._wiring.lines.values()}
        biased = self._bias(piece)
        for name, ghz in piece.settings.items():
            if name in acquisitions or name in biased or usual_ghz.get(name) == ghz:
                continue
            hertz = float(round(ghz * 1e9))
            self._updates[name] = {"frequency": hertz}
            if name in piece.steps_ghz:
                # Whole hertz, which every controller adds up without loss.
                values = hertz + round(piece.steps_ghz[name] * 1e9) * np.arange(piece.turns)
                parameter = qibolab.Parameter.frequency
                yield qibolab.Sweeper(parameter=parameter, values=values, channels=[name])
