"""Which nodes of a plan the backend cannot run, found before any action exists."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import permutations

from qubitune.engine.preflight.playable import ChipOnBackend, UnplayableError
from qubitune.engine.preflight.task_inputs import inputs_of, starting_values, with_own_readout
from qubitune.hardware.flux import RANGE_ADVICE
from qubitune.hardware.limits import (
    coupling_objection,
    lacking_configuration,
    readout_objection,
)
from qubitune.hardware.program import Port, Program
from qubitune.model.chip import (
    Chip,
    qubits_of,
    target_phrase,
    targets_phrase,
)
from qubitune.model.errors import Problem
from qubitune.model.grant import Grant
from qubitune.model.knowledge import Tasks
from qubitune.model.parameters import CR_AMPLITUDE, FLUX_BIAS
from qubitune.model.plan import Node, Plan
from qubitune.model.task_spec import READOUT_DURATION, RunValue, TaskSpec
from qubitune.model.values.stored import Calibration
from qubitune.model.wiring import mates_of
from qubitune.tasks.catalog import load_catalog
from qubitune.tasks.task import Task


def bias_problems(grant: Grant, chip: Chip, stored: Mapping[str, Calibration]) -> Iterator[Problem]:
    """Every job states its qubits' biases and their mates', so one out of range fails them all."""
    own = {qubit for target in grant.qids for qubit in qubits_of(target)}
    for qubit in filter(chip.is_tunable, chip.qubits):
        bias = stored.get(qubit, Calibration()).numbers.get(FLUX_BIAS.name)
        granted = grant.flux_range if qubit in own else None
        fault = None if bias is None else chip.bias_fault(qubit, bias, granted)
        if fault and not own.isdisjoint([qubit, *mates_of(chip, qubit)]):
            fix = f"widen that, or store another with `qubitune set {qubit} flux_bias=LEVEL`"
            yield Problem(f"qubit {qubit}", f"its flux_bias of {bias:.4g} {fault}; {fix}")


class BackendSupport:
    def __init__(self, on_backend: ChipOnBackend) -> None:
        self._on_backend = on_backend
        self._chip, self._capabilities = on_backend.chip, on_backend.capabilities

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
                known = starting_values(plan, stored[target], self._chip.design_of(target))
                own = with_own_readout(settings, spec, self._capabilities, target)
                if found := self._first_round_objection(node, tasks, target, known, own, stored):
                    why = f"on {target_phrase(target)}, {found}"
                    break
            if why:
                yield Problem(f"nodes[{position}]", f"{node.task} cannot run here: {why}")

    @property
    def _limits_programs(self) -> bool:
        limits = self._capabilities
        return bool(
            limits.drive_bands or limits.readout_bands or limits.max_carriers or limits.shortest_ns
        )

    @cached_property
    def _tasks(self) -> dict[str, Task]:
        return load_catalog(self._on_backend.task_folders).tasks

    def _unsupported(self, spec: TaskSpec, settings: Mapping[str, RunValue]) -> str | None:
        if spec.mate_inputs and not spec.moves_flux and (why := self._capabilities.why_not_joined):
            return f"the backend {why}"
        for name in filter(None, (spec.needs_configuration, spec.sets_configuration)):
            if why := lacking_configuration(name, self._capabilities):
                return why
        readout_ns = settings.get(READOUT_DURATION.name)
        if isinstance(readout_ns, int | float):
            return readout_objection(readout_ns, self._capabilities)
        return None

    def _not_tunable(self, spec: TaskSpec, targets: Sequence[str]) -> str | None:
        if not spec.moves_flux:
            return None
        if Port.FLUX not in self._capabilities.ports:
            return "the backend plays no flux channel"
        if fixed := [target for target in targets if not self._chip.is_tunable(target)]:
            return f"the flux limits of {targets_phrase(fixed[:3])} are unknown; {RANGE_ADVICE}"
        return None

    def _unable_to_couple(self, spec: TaskSpec, targets: Sequence[str]) -> str | None:
        """Where only some couplings lack a channel, each of those says so by itself."""
        if spec.target == "coupling" and (why := coupling_objection(self._capabilities)):
            return why
        pairs = (each for target in targets for each in permutations(qubits_of(target), 2))
        if (spec.input(CR_AMPLITUDE.name) or spec.output(CR_AMPLITUDE.name)) and not any(
            self._capabilities.cross_band(*pair) and self._chip.may_control(*pair) for pair in pairs
        ):
            why = f"the backend has no cross-resonance channel for {targets_phrase(targets[:3])}"
            return "; ".join(filter(None, (why, self._capabilities.cross_advice)))
        return None

    def _first_round_objection(
        self,
        node: Node,
        tasks: Tasks,
        target: str,
        known: Mapping[str, float],
        settings: Mapping[str, RunValue],
        stored: Mapping[str, Calibration],
    ) -> str | None:
        """Later rounds depend on data, and retuning on the grant, so the worker checks those."""
        task = self._tasks[node.task]
        values = {**self._chip.design_of(target), **known, **node.parameter_overrides}
        inputs = inputs_of(
            tasks[node.task].spec,
            target,
            self._chip,
            values,
            lambda q: stored.get(q, Calibration()).numbers,
            stored,
        )
        first = None
        # An input may come from an earlier node; and a task that raises says so when it runs.
        with suppress(Exception):
            first = next(
                task.measure(self._on_backend.context(target, inputs, settings, may_retune=True))
            )
        try:
            if isinstance(first, Program):
                self._on_backend.playable(first, target, may_retune=True)
        except UnplayableError as error:
            return str(error)
        return None
