"""Plays programs, tells errors before playing from those during it, and restores settings."""

import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np

from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.program import Measure, Program, Readings, Sweep
from qubitune.hardware.qibolab.platforms import instrument_of, own_readout
from qubitune.hardware.qibolab.playing import qblox
from qubitune.hardware.qibolab.playing.batching import batches_of
from qubitune.hardware.qibolab.playing.execution import Execution, Reading
from qubitune.hardware.qibolab.playing.pieces import Piece, pieces_of
from qubitune.hardware.qibolab.wiring import Wiring
from qubitune.model.chip import qubits_of

_BRIEF_NS = 1000.0


class Player:
    """For one connection."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring, self._controller = wiring, wiring.controller
        self._is_retuned, self._needs_reset = False, True
        self._loaded: dict[str, object] | None = None
        """The oscillators and flux lines that the last execution moved, if that went well."""

    def rewire(self, wiring: Wiring) -> None:
        """For the same instruments with other settings, which the next execution loads."""
        self._wiring, self._loaded = wiring, None

    def run(self, programs: Mapping[str, Program]) -> dict[str, Readings | InstrumentError]:
        failed: dict[str, InstrumentError] = {}
        pieces: list[Piece] = []
        for target, program in programs.items():
            try:
                pieces += pieces_of(program, target, self._wiring, is_alone=len(programs) == 1)
            except Exception as error:
                failed[target] = _unplayed(error)
        readings: list[Reading] = []
        try:
            for batch in batches_of(pieces, self._controller):
                readings += self._play([p for p in batch if p.target not in failed], failed)
        finally:
            if self._is_retuned:
                self._restore(qubits_of(pieces[0].target)[0])
        # A point that was played under a sweeper and again without is right in the latter.
        readings.sort(key=lambda reading: reading.piece.turns == 1)
        return {
            target: failed.get(target)
            or _gathered(program, [each for each in readings if each.piece.target == target])
            for target, program in programs.items()
        }

    def restore_biases(self) -> None:
        """Every execution sets every flux line, so the last one may have done it."""
        if self._wiring.flux and self._loaded != {} and not self._controller.is_software:
            self.load_own_settings(next(iter(self._wiring.flux)))

    def load_own_settings(self, target: str) -> None:
        """An execution is Qibolab's only way to set an instrument, so this is one silent shot."""
        lines, platform = self._wiring.lines[target], self._wiring.platform
        own = own_readout(platform, lines)
        probe_ghz = platform.config(lines.probe).frequency / 1e9 if lines.probe else 0.0
        silence = Measure(probe_ghz, 0.0, own.probe.duration if own else _BRIEF_NS)
        program = Program((Sweep((), silence),), shots=1, rest_ns=_BRIEF_NS)
        self._execute(pieces_of(program, target, self._wiring, is_alone=True))
        self._is_retuned = False

    def _restore(self, target: str) -> None:
        try:
            self.load_own_settings(target)
        except InstrumentError as error:
            raise RuntimeError(f"an oscillator may still be retuned: {error}") from error

    def _play(self, batch: Sequence[Piece], failed: dict[str, InstrumentError]) -> list[Reading]:
        try:
            return self._execute(batch) if batch else []
        except InstrumentError as error:
            if len(batch) > 1:
                return [reading for piece in batch for reading in self._play([piece], failed)]
            failed[batch[0].target] = error
            return []

    def _execute(self, batch: Sequence[Piece]) -> list[Reading]:
        try:
            execution = Execution(batch, self._wiring)
        except Exception as error:
            raise _unplayed(error) from error
        moved = execution.moved_oscillators | execution.moved_flux_lines
        self._is_retuned |= bool(execution.moved_oscillators)
        try:
            with self._quickened(moved):
                readings = execution.play()
        except Exception as error:
            self._loaded = None
            names = {frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)}
            if self._controller.is_software or names & self._controller.prepares_in:
                raise _unplayed(error) from error
            self._needs_reset = True
            raise
        self._loaded, self._needs_reset = moved, False
        return readings

    @contextmanager
    def _quickened(self, moved: Mapping[str, object]) -> Iterator[None]:
        with ExitStack() as stack:
            if self._controller.is_qblox:
                stack.enter_context(qblox.without_collecting())
            if self._controller.is_qblox and not self._needs_reset:
                cluster = instrument_of(self._wiring.platform)
                stack.enter_context(qblox.without_reset(cluster, moved == self._loaded))
            yield


def _unplayed(error: Exception) -> InstrumentError:
    if isinstance(error, InstrumentError):
        return error
    return InstrumentError(f"Qibolab cannot play this: {type(error).__name__}: {error}")


def _gathered(program: Program, readings: list[Reading]) -> Readings:
    sweeps = program.sweeps
    counts = np.repeat([sweep.measurements for sweep in sweeps], [sweep.points for sweep in sweeps])
    firsts = np.cumsum(counts) - counts
    values = np.full((counts.sum(), *[program.shots] * program.single_shot), np.nan, complex)
    for _, places, measurement, iq in readings:
        values[firsts[places] + measurement] = iq
    return program.by_sweep(values)
