"""What a task is given: its spec on this backend, its settings and the values that it reads."""

from collections.abc import Callable, Collection, Mapping

from qubitune.engine.preflight.estimates import typical_seconds
from qubitune.graph.scheduling.topology import kept_apart_from
from qubitune.hardware.backend import Capabilities
from qubitune.hardware.gate_forms import FORM_PARAMETERS
from qubitune.hardware.program import Port
from qubitune.model.chip import (
    Chip,
    is_coupling,
    key_of,
    keyed,
    qubits_of,
)
from qubitune.model.knowledge import TaskInfo
from qubitune.model.parameters import FLUX_BIAS
from qubitune.model.plan import Plan
from qubitune.model.task_spec import READOUT_DURATION, RunValue, TaskSpec
from qubitune.model.values.dependence import with_bias
from qubitune.model.values.stored import Calibration
from qubitune.model.wiring import mates_of
from qubitune.tasks.catalog import Catalog
from qubitune.tasks.task import Task

_OF_SPECTATORS = ["qubit_frequency", "anharmonicity"]
_BIAS = FLUX_BIAS.name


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
