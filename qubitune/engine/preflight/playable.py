"""A chip on its backend: the context that a task gets there, and which programs may be played."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from qubitune.hardware.alignment import rhythms_of
from qubitune.hardware.backend import Capabilities
from qubitune.hardware.flux import flux_objection, with_lines
from qubitune.hardware.limits import (
    objection,
)
from qubitune.hardware.program import Bias, Port, Program, channels_of
from qubitune.model.chip import (
    Chip,
    FluxRange,
    is_coupling,
    qubits_of,
    target_phrase,
    unkeyed,
)
from qubitune.model.grant import Bound
from qubitune.model.parameters import FLUX_BIAS
from qubitune.model.session.action import Execution
from qubitune.model.task_spec import READOUT_DURATION, RunValue
from qubitune.model.values.dependence import biased_in
from qubitune.model.wiring import by_mux, mates_of
from qubitune.tasks.task import Context

MAX_READINGS = 20_000_000
_BIAS = FLUX_BIAS.name


class UnplayableError(Exception):
    """Why a program cannot go to the hardware."""


@dataclass(frozen=True)
class ChipOnBackend:
    """A chip on its backend, with the tasks that may run there."""

    chip: Chip
    capabilities: Capabilities
    task_folders: tuple[str, ...] = ()
    granted_flux_range: FluxRange | None = None

    def under(self, granted_flux_range: FluxRange | None) -> Self:
        """With the flux lines as a grant narrows them."""
        is_same = granted_flux_range == self.granted_flux_range
        return self if is_same else replace(self, granted_flux_range=granted_flux_range)

    def flux_range(self, qubit: str) -> FluxRange | None:
        return self.chip.flux_range_of(qubit, self.granted_flux_range)

    def context(
        self,
        target: str,
        inputs: Mapping[str, float],
        run_parameters: Mapping[str, RunValue],
        may_retune: bool,
    ) -> Context:
        max_amplitude = min(self.chip.max_amplitude, self.capabilities.max_amplitude)
        context = Context(
            inputs, run_parameters, max_amplitude=max_amplitude, capabilities=self.capabilities
        )
        if is_coupling(target):
            first, second = qubits_of(target)
            pairs = (first, second), (second, first)
            return replace(context, qubits={q: self._in_pair(q, to, context) for q, to in pairs})
        mates = self._by_mux[self.chip.qubits[target].mux]
        return replace(
            context,
            mates={
                mate: replace(
                    self._of_other(mate, context),
                    shares_line=mate in mates,
                    is_coupled=mate in self.chip.neighbours(target),
                )
                for mate in self._mates_among(target, inputs)
            },
            design=self.chip.design_of(target),
            mux_designs=tuple(map(self.chip.design_of, mates)),
            drive_band=self.capabilities.band(Port.DRIVE, target, may_retune),
            readout_band=self.capabilities.band(Port.READOUT, target, may_retune),
            carrier_span_ghz=self.capabilities.carrier_spans_ghz.get(target, math.inf),
            flux_range=self.flux_range(target),
        )

    def context_of(
        self, execution: Execution, may_retune: bool, output_bounds: Mapping[str, Bound]
    ) -> Context:
        return replace(
            self.context(execution.qid, execution.inputs, execution.run_parameters, may_retune),
            seed=execution.seed,
            output_bounds=output_bounds,
            may_join=execution.may_join,
        )

    def _mates_among(self, target: str, inputs: Mapping[str, float]) -> list[str]:
        if is_coupling(target) or not any("." in name for name in inputs):
            return []
        return [m for m in mates_of(self.chip, target) if unkeyed(m, inputs).keys() - {_BIAS}]

    def _of_other(self, qubit: str, whole: Context) -> Context:
        own = {READOUT_DURATION.name: self.capabilities.readout_ns(qubit)}
        inputs, settings = unkeyed(qubit, whole.inputs), {**own, **whole.run_parameters}
        return self.context(qubit, inputs, settings, may_retune=False)

    @cached_property
    def _by_mux(self) -> dict[str, list[str]]:
        return by_mux(self.chip)

    def _in_pair(self, qubit: str, partner: str, coupling: Context) -> Context:
        others = (each for each in self.chip.neighbours(qubit) if each != partner)
        may_control = self.chip.may_control(qubit, partner)
        return replace(
            self._of_other(qubit, coupling),
            cross_band=self.capabilities.cross_band(qubit, partner) if may_control else None,
            spectators={each: unkeyed(each, coupling.inputs) for each in others},
        )

    def check_companions(self, program: Program, target: str, inputs: Mapping[str, float]) -> None:
        """What it plays beside its own qubit is held to the same limits."""
        if not program.beside:
            return
        if why := self.capabilities.why_not_joined:
            raise UnplayableError(f"the backend {why}")
        mates = set(self._mates_among(target, inputs))
        for each in program.beside:
            if each.qubit not in mates:
                raise UnplayableError(f"qubit {each.qubit} is not among the task's `mates`, once")
            if each.program.beside or each.program.shots > program.shots:
                raise UnplayableError("a companion may have no companions, and no more shots")
            mates.remove(each.qubit)
            self.playable(each.program, each.qubit, may_retune=False)
        try:
            rhythms_of(program.with_companions(target))
        except ValueError as error:
            raise UnplayableError(str(error)) from None

    def biased(self, program: Program, target: str, inputs: Mapping[str, float]) -> Program:
        """The program with its tunable lines stated, once they are found within their limits."""
        if Port.FLUX not in self.capabilities.ports:
            return program
        may_set = {*qubits_of(target), *self._mates_among(target, inputs)}
        stated = (line.qubit or target for line in program.flux_lines)
        if others := sorted({*program.biased, *stated} - may_set):
            raise UnplayableError(f"qubit {others[0]} is not among the task's `mates`")
        values = {target: inputs} | {qubit: unkeyed(qubit, inputs) for qubit in biased_in(inputs)}
        tunable = {qubit: own for qubit, own in values.items() if self.chip.is_tunable(qubit)}
        program = with_lines(program, target, tunable)
        # A grant narrows the lines that a job may move, and leaves the others where they are.
        ranges = {q: self.chip.flux_range_of(q) for q in biased_in(inputs)}
        ranges |= {qubit: self.flux_range(qubit) for qubit in may_set}
        if why := flux_objection(program, target, ranges):
            raise UnplayableError(why)
        return program

    def playable(self, program: Program, target: str, may_retune: bool) -> Program:
        """The program as it goes to any backend, the twin too: retuning only if it must."""
        if program.shots < 1 or program.points < 1 or not program.rest_ns >= 0:
            raise UnplayableError("a program needs a point, a shot and a rest that is not negative")
        fullest = program.read_from(program.shots + program.spare_shots)
        if sum(map(math.prod, fullest.shapes)) > MAX_READINGS:
            raise UnplayableError(f"a program may return at most {MAX_READINGS:,} readings")
        steps = tuple(
            s for sweep in program.sweeps for s in sweep.all_steps if not isinstance(s, Bias)
        )
        named = {each.qubit for each in channels_of(steps)}
        if others := sorted(filter(None, named - set(qubits_of(target)))):
            raise UnplayableError(
                f"a job on {target_phrase(target)} does not hold qubit {others[0]}"
            )
        usual, retuned = (replace(program, retunes=retunes) for retunes in (False, True))
        limits = target, self.capabilities, self.chip.max_amplitude
        if not (why := objection(usual, *limits)):
            return usual
        if program.beside:
            raise UnplayableError(why)
        if even_so := objection(retuned, *limits):
            raise UnplayableError(even_so if may_retune else why)
        if not may_retune:
            raise UnplayableError(f"{why}; grant `allow_reconfigure: true` to retune it")
        return retuned
