"""Fitting plans to what the backend declares, before any action exists."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from typing import Self

from qubitune.engine.preflight.estimates import typical_seconds
from qubitune.graph.topology import kept_apart_from
from qubitune.hardware.alignment import rhythms_of
from qubitune.hardware.backend import Capabilities
from qubitune.hardware.flux import RANGE_ADVICE, flux_objection, with_lines
from qubitune.hardware.gate_forms import FORM_PARAMETERS
from qubitune.hardware.limits import (
    coupling_objection,
    lacking_configuration,
    objection,
    readout_objection,
)
from qubitune.hardware.program import Bias, Port, Program, channels_of
from qubitune.model.chip import (
    Chip,
    FluxRange,
    is_coupling,
    key_of,
    keyed,
    qubits_of,
    target_phrase,
    targets_phrase,
    unkeyed,
)
from qubitune.model.errors import Problem
from qubitune.model.grant import Bound
from qubitune.model.knowledge import TaskInfo, Tasks
from qubitune.model.parameters import CR_AMPLITUDE, FLUX_BIAS
from qubitune.model.plan import Node, Plan
from qubitune.model.session.action import Execution
from qubitune.model.task_spec import READOUT_DURATION, RunValue, TaskSpec
from qubitune.model.values.dependence import biased_in, with_bias
from qubitune.model.values.stored import Calibration
from qubitune.model.wiring import by_mux, mates_of
from qubitune.tasks.catalog import Catalog, load_catalog
from qubitune.tasks.task import Context, Task

MAX_READINGS = 20_000_000
_CANNOT_ALIGN = "the backend cannot align the programs of several qubits"
_OF_SPECTATORS = ["qubit_frequency", "anharmonicity"]
_BIAS = FLUX_BIAS.name


class UnplayableError(Exception):
    """Why a program cannot go to the hardware."""


def tasks_on(capabilities: Capabilities, catalog: Catalog) -> dict[str, TaskInfo]:
    """The tasks with their time on this backend, and with the lab's readout length, which its
    readout amplitude suits. Where qubits have lengths of their own, no one is the default."""
    usual_ns = None if capabilities.own_readouts_ns else capabilities.readout_ns("")
    readout = READOUT_DURATION.model_copy(update={"default": usual_ns})

    def adapted(task: Task) -> TaskSpec:
        settings = tuple(readout if s == READOUT_DURATION else s for s in task.spec.run_parameters)
        seconds = typical_seconds(task, capabilities)
        spec = with_bias(task.spec) if Port.FLUX in capabilities.ports else task.spec
        return spec.model_copy(update={"run_parameters": settings, "typical_chip_seconds": seconds})

    return {
        name: info.model_copy(update={"spec": adapted(catalog.tasks[name])})
        for name, info in catalog.infos.items()
    }


def with_own_readout(
    settings: Mapping[str, RunValue], spec: TaskSpec, capabilities: Capabilities, target: str
) -> dict[str, RunValue]:
    if is_coupling(target):
        return dict(settings)  # Each of its qubits gets its own.
    own = {READOUT_DURATION.name: capabilities.readout_ns(target)}
    return {**own, **settings} if spec.run_parameter(READOUT_DURATION.name) else dict(settings)


def inputs_of(
    spec: TaskSpec,
    target: str,
    chip: Chip,
    known: Mapping[str, float],
    stored_of: Callable[[str], Mapping[str, float]],
    granted: Collection[str],
) -> dict[str, float]:
    """What a task reads: of the target's `known` values, and for a coupling of what is stored for
    its qubits and their neighbours. It reads `mate_inputs` of the `granted` mates only, and of no
    two that must be kept apart, since it may play them all in one program."""
    inputs = {name: value for name, value in known.items() if spec.input(name)}
    qubits = qubits_of(target) if is_coupling(target) else []
    for qubit in dict.fromkeys(each for own in qubits for each in chip.neighbours(own)):
        own = [item.parameter.name for item in spec.qubit_inputs]
        values, names = stored_of(qubit), own if qubit in qubits else _OF_SPECTATORS
        inputs |= keyed(qubit, {name: values[name] for name in names if name in values})
    if _BIAS in (each.parameter.name for each in (*spec.inputs, *spec.qubit_inputs)):
        # Every job states the biases of its mates, granted or not.
        for mate in dict.fromkeys(m for own in qubits_of(target) for m in mates_of(chip, own)):
            if chip.is_tunable(mate) and (bias := stored_of(mate).get(_BIAS)) is not None:
                inputs[key_of(mate, _BIAS)] = bias
    if not spec.mate_inputs:
        return inputs
    apart = kept_apart_from(chip, target)
    for mate in mates_of(chip, target):
        if mate not in granted or mate in apart:
            continue
        values = stored_of(mate)
        read = {item.parameter.name: item.required for item in spec.mate_inputs}
        if all(name in values for name, is_required in read.items() if is_required):
            inputs |= keyed(mate, {name: values[name] for name in read if name in values})
            apart |= kept_apart_from(chip, mate)
    return inputs


def starting_values(
    plan: Plan, stored: Calibration, design: Mapping[str, float]
) -> dict[str, float]:
    """Even from design values, gates keep the lab's lengths and envelopes, which are choices. So
    is the bias, unless the design has one."""
    if plan.start_from == "stored":
        return stored.numbers
    bias = {n: v for n, v in stored.numbers.items() if n == _BIAS}
    return {**bias, **design, **{n: v for n, v in stored.numbers.items() if n in FORM_PARAMETERS}}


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
        own, granted = self.chip.flux_range_of(qubit), self.granted_flux_range
        return (max(own[0], granted[0]), min(own[1], granted[1])) if own and granted else own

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
        if not self.capabilities.joins_programs:
            raise UnplayableError(_CANNOT_ALIGN)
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
        if sum(map(math.prod, program.shapes)) > MAX_READINGS:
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

    def problems(
        self, plan: Plan, targets: Sequence[str], tasks: Tasks, stored: Mapping[str, Calibration]
    ) -> Iterator[Problem]:
        """The nodes of a valid plan that the backend cannot run."""
        for position, node in enumerate(plan.nodes):
            spec = tasks[node.task].spec
            settings = spec.with_defaults(plan.run_parameters_of(node, spec))
            why = (
                self._unsupported(spec, settings)
                or self._not_tunable(spec, targets)
                or self._unable_to_couple(spec, targets)
            )
            for target in targets if self._limits_programs and not why else ():
                known = starting_values(plan, stored[target], self.chip.design_of(target))
                own = with_own_readout(settings, spec, self.capabilities, target)
                if found := self._first_round_objection(node, target, known, own, stored):
                    why = f"on {target_phrase(target)}, {found}"
                    break
            if why:
                yield Problem(f"nodes[{position}]", f"{node.task} cannot run here: {why}")

    @property
    def _limits_programs(self) -> bool:
        limits = self.capabilities
        return bool(
            limits.drive_bands or limits.readout_bands or limits.max_carriers or limits.shortest_ns
        )

    @cached_property
    def _tasks(self) -> dict[str, Task]:
        return load_catalog(self.task_folders).tasks

    def _unsupported(self, spec: TaskSpec, settings: Mapping[str, RunValue]) -> str | None:
        if spec.mate_inputs and not (spec.moves_flux or self.capabilities.joins_programs):
            return _CANNOT_ALIGN
        for name in filter(None, (spec.needs_configuration, spec.sets_configuration)):
            if why := lacking_configuration(name, self.capabilities):
                return why
        readout_ns = settings.get(READOUT_DURATION.name)
        if isinstance(readout_ns, int | float):
            return readout_objection(readout_ns, self.capabilities)
        return None

    def _not_tunable(self, spec: TaskSpec, targets: Sequence[str]) -> str | None:
        if not spec.moves_flux:
            return None
        if Port.FLUX not in self.capabilities.ports:
            return "the backend plays no flux channel"
        if fixed := [target for target in targets if not self.chip.is_tunable(target)]:
            return f"the flux limits of {targets_phrase(fixed[:3])} are unknown; {RANGE_ADVICE}"
        return None

    def _unable_to_couple(self, spec: TaskSpec, targets: Sequence[str]) -> str | None:
        """Where only some couplings lack a channel, each of those says so by itself."""
        if spec.target == "coupling" and (why := coupling_objection(self.capabilities)):
            return why
        pairs = (each for target in targets for each in permutations(qubits_of(target), 2))
        if (spec.input(CR_AMPLITUDE.name) or spec.output(CR_AMPLITUDE.name)) and not any(
            self.capabilities.cross_band(*pair) and self.chip.may_control(*pair) for pair in pairs
        ):
            why = f"the backend has no cross-resonance channel for {targets_phrase(targets[:3])}"
            return "; ".join(filter(None, (why, self.capabilities.cross_advice)))
        return None

    def _first_round_objection(
        self,
        node: Node,
        target: str,
        known: Mapping[str, float],
        settings: Mapping[str, RunValue],
        stored: Mapping[str, Calibration],
    ) -> str | None:
        """Later rounds depend on data, and retuning on the grant, so the worker checks those."""
        task = self._tasks[node.task]
        values = {**self.chip.design_of(target), **known, **node.parameter_overrides}
        inputs = inputs_of(
            with_bias(task.spec) if Port.FLUX in self.capabilities.ports else task.spec,
            target,
            self.chip,
            values,
            lambda q: stored.get(q, Calibration()).numbers,
            stored,
        )
        first = None
        # An input may come from an earlier node; and a task that raises says so when it runs.
        with suppress(Exception):
            first = next(task.measure(self.context(target, inputs, settings, may_retune=True)))
        try:
            if isinstance(first, Program):
                self.playable(first, target, may_retune=True)
        except UnplayableError as error:
            return str(error)
        return None
