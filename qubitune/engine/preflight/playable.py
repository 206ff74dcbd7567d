"""Fitting plans to what the backend declares, before any action exists."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from qubitune.hardware.backend import Capabilities
from qubitune.hardware.limits import lacking_configuration, objection, readout_objection
from qubitune.hardware.program import Program
from qubitune.model.chip import Chip
from qubitune.model.errors import Problem
from qubitune.model.knowledge import TaskInfo, Tasks
from qubitune.model.plan import Node, Plan
from qubitune.model.stored import Calibration
from qubitune.model.task_spec import READOUT_DURATION, RunValue, TaskSpec
from qubitune.tasks.catalog import load_catalog
from qubitune.tasks.task import Context, Task


def with_usual_readout(tasks: Tasks, capabilities: Capabilities) -> dict[str, TaskInfo]:
    """The lab's readout amplitude suits its own readout length, so that is the default."""
    default = {"default": capabilities.usual_readout_ns or READOUT_DURATION.default}

    def adapted(spec: TaskSpec) -> TaskSpec:
        settings = tuple(
            each.model_copy(update=default) if each == READOUT_DURATION else each
            for each in spec.run_parameters
        )
        return spec.model_copy(update={"run_parameters": settings})

    return {n: info.model_copy(update={"spec": adapted(info.spec)}) for n, info in tasks.items()}


@dataclass(frozen=True)
class Bench:
    """A chip on its backend, with the tasks that may run there."""

    chip: Chip
    capabilities: Capabilities
    task_folders: tuple[str, ...] = ()

    def context(
        self,
        target: str,
        inputs: Mapping[str, float],
        run_parameters: Mapping[str, RunValue],
        seed: int = 0,
    ) -> Context:
        return Context(
            inputs=inputs,
            run_parameters=run_parameters,
            design=self.chip.design_of(target),
            mux_designs=tuple(self.chip.design_of(mate) for mate in self.chip.mux_mates(target)),
            max_amplitude=min(self.chip.max_amplitude, self.capabilities.max_amplitude),
            seed=seed,
            capabilities=self.capabilities,
        )

    def problems(
        self, plan: Plan, targets: Sequence[str], tasks: Tasks, stored: Mapping[str, Calibration]
    ) -> Iterator[Problem]:
        """The nodes of a valid plan that the backend cannot run."""
        for position, node in enumerate(plan.nodes):
            spec = tasks[node.task].spec
            settings = spec.with_defaults(plan.run_parameters_of(node, spec))
            why = self._unsupported(spec, settings)
            for target in targets if self._limits_programs and not why else ():
                known = stored[target].numbers if plan.start_from == "stored" else {}
                if found := self._first_round_objection(node, target, known, settings):
                    why = f"on qubit {target}, {found}"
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
        for name in filter(None, (spec.needs_configuration, spec.sets_configuration)):
            if why := lacking_configuration(name, self.capabilities):
                return why
        readout_ns = settings.get(READOUT_DURATION.name)
        if isinstance(readout_ns, int | float):
            return readout_objection(readout_ns, self.capabilities)
        return None

    def _first_round_objection(
        self, node: Node, target: str, known: Mapping[str, float], settings: Mapping[str, RunValue]
    ) -> str | None:
        """Later rounds depend on data, so the device checks them as they come."""
        task = self._tasks[node.task]
        values = {**self.chip.design_of(target), **known, **node.parameter_overrides}
        inputs = {name: value for name, value in values.items() if task.spec.input(name)}
        first = None
        # An input may come from an earlier node; and a task that raises says so when it runs.
        with suppress(Exception):
            first = next(task.measure(self.context(target, inputs, settings)))
        if not isinstance(first, Program):
            return None
        return objection(first, target, self.capabilities, self.chip.max_amplitude)
