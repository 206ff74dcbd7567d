"""Stands between a driver and every job, upload by upload.

A driver that has returned an old buffer may stay one upload behind, with data that nobody has
seen yet. So each upload is then played twice, and the second answer kept, until the first one
shows the driver in step again.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from threading import Lock

import numpy as np
from numpy.typing import NDArray

from qubitune.engine.measuring.screening.repeats import Repeats
from qubitune.engine.measuring.screening.saturation import Saturation, emptiness
from qubitune.hardware.backend import Driver, InstrumentError
from qubitune.hardware.limits import shape_objection
from qubitune.hardware.program import Measure, Program, Readings
from qubitune.hardware.timeline import unrolled
from qubitune.model.chip import is_coupling
from qubitune.model.record import Record

REPEATED = "the driver returned data of an earlier job again; check its buffers and its trigger"
# Behind, the first answer is as far from the second as the upload before is.
_IN_STEP_RATIO = 4.0

_Answers = Mapping[str, Readings | InstrumentError]


class Screening(Record):
    """What the next connection needs to know."""

    buffers: tuple[tuple[str, str], ...] = ()
    maybe_behind: tuple[str, ...] = ()


class ScreenedDriver:
    def __init__(self, driver: Driver, targets: Collection[str], earlier: Sequence[Screening]):
        self._driver, self._targets, self.capabilities = driver, targets, driver.capabilities
        buffers = (buffer for each in earlier for buffer in each.buffers)
        self._repeats = Repeats(buffers, self.capabilities.emulated)
        self._saturation = defaultdict[str, Saturation](Saturation)
        self.maybe_behind = set(earlier[-1].maybe_behind if earlier else ())
        self._previous: dict[tuple[str, int], NDArray[np.complex128]] = {}
        self._turn = Lock()

    def run(self, programs: Mapping[str, Program]) -> _Answers:
        heard = {target for target, each in programs.items() if not each.companion_of}
        behind = heard & self.maybe_behind
        doubted = {t: p for t, p in programs.items() if behind.intersection((t, *p.aligned_with))}
        first = self._rows(doubted) if doubted else {}
        answers: dict[str, Readings | InstrumentError] = {}
        for target, iq in self._rows(programs).items():
            with self._turn:
                answers[target] = self._screened(target, programs[target], iq, first.get(target))
        return answers

    def news(self) -> Screening:
        with self._turn:
            buffers, self._repeats.unsaved = self._repeats.unsaved, []
            return Screening(buffers=tuple(buffers), maybe_behind=tuple(self.maybe_behind))

    def _rows(
        self, programs: Mapping[str, Program]
    ) -> dict[str, NDArray[np.complex128] | InstrumentError]:
        answers = self._driver.run(programs)
        return {
            target: _as_rows(each, answers.get(target, ())) for target, each in programs.items()
        }

    def _screened(
        self,
        target: str,
        program: Program,
        iq: NDArray[np.complex128] | InstrumentError,
        first: NDArray[np.complex128] | InstrumentError | None,
    ) -> Readings | InstrumentError:
        if isinstance(first, InstrumentError):
            return first
        if isinstance(iq, InstrumentError):
            return iq
        if program.companion_of:  # Its readout may be silent or too loud, and nobody reads it.
            return program.by_sweep(iq)
        if first is not None:
            self._repeats.has_seen(program, first)  # So that a stuck buffer shows.
        if self._repeats.has_seen(program, iq):
            self.maybe_behind, self._previous = set(self._targets), {}
            return InstrumentError(REPEATED)
        if first is not None and iq.ndim == 1:
            self._look_for_step(target, first, iq)
        shots = program.shots
        for qubit, own in _by_qubit(target, program, iq).items():
            if why := self._saturation[qubit].objection(own, shots) or emptiness(own, shots):
                return InstrumentError(why if qubit == target else f"on qubit {qubit}, {why}")
        return program.by_sweep(iq)

    def _look_for_step(
        self, target: str, first: NDArray[np.complex128], second: NDArray[np.complex128]
    ) -> None:
        previous = self._previous.get((target, len(second)), second)
        self._previous[target, len(second)] = second
        if 0 < _IN_STEP_RATIO * np.linalg.norm(first - second) < np.linalg.norm(previous - first):
            self.maybe_behind.discard(target)


def _by_qubit(
    target: str, program: Program, iq: NDArray[np.complex128]
) -> dict[str, NDArray[np.complex128]]:
    """A coupling's two readouts may come from two digitisers, each with its own range."""
    if not is_coupling(target):
        return {target: iq}
    measured: list[str] = []
    for sweep in program.flat.sweeps:
        steps = (step for step in unrolled(sweep.all_steps, 0) if isinstance(step, Measure))
        measured += [step.channel.qubit or target for step in steps] * sweep.points
    return {qubit: iq[np.array(measured) == qubit] for qubit in dict.fromkeys(measured)}


def _as_rows(
    program: Program, answer: Readings | InstrumentError
) -> NDArray[np.complex128] | InstrumentError:
    """A copy, since a driver may fill the same arrays again."""
    if isinstance(answer, InstrumentError):
        return answer
    if why := shape_objection(program, answer):
        return InstrumentError(why)
    iq = np.concatenate([np.ravel(each) for each in answer]).astype(np.complex128)
    if not np.isfinite(iq).all():
        return InstrumentError("the backend returned data that is not finite")
    return iq.reshape(-1, program.shots) if program.single_shot else iq
