"""What a task usually costs on a backend, for estimates, budgets and the schedule."""

from contextlib import suppress

from qubitune.hardware.backend import IDEAL, Capabilities
from qubitune.hardware.cost import loading_seconds, pass_seconds
from qubitune.hardware.gate_forms import GATES, form_of
from qubitune.hardware.program import Program
from qubitune.model.task_spec import DEFAULT_READOUT_NS, READOUT_DURATION
from qubitune.tasks.task import Context, Task

# Only the sizes of programs are wanted, which any ordinary qubit gives.
_ORDINARY_QUBIT = {
    "qubit_frequency": 5.0,
    "anharmonicity": -0.3,
    "readout_frequency": 7.0,
    "readout_amplitude": 0.1,
    "control_amplitude": 0.05,
    **{f"{gate}_amplitude": 0.1 for gate in GATES},
    **{name: value for gate in GATES for name, value in form_of(gate, {}).items()},
    "drag_hpi_beta": 0.25,
    "t1": 45.0,
}


def typical_seconds(task: Task, capabilities: Capabilities) -> float:
    """A task states its time on an ideal controller. Its first program shows what changes here."""
    spec = task.spec
    if capabilities == IDEAL:
        return spec.typical_chip_seconds
    loading_s, slower = capabilities.load_seconds, 1.0
    if (own := _first(task, capabilities)) and (ideal := _first(task, IDEAL)):
        loading_s = loading_seconds(own, capabilities)
        slower = pass_seconds(own, capabilities) / own.points / (ideal.pass_ns / ideal.points / 1e9)
    ideal_loads_s = min(spec.typical_rounds * IDEAL.load_seconds, spec.typical_chip_seconds)
    playing_s = spec.typical_chip_seconds - ideal_loads_s
    return min(
        ideal_loads_s / IDEAL.load_seconds * loading_s + slower * playing_s, spec.max_chip_seconds
    )


def _first(task: Task, capabilities: Capabilities) -> Program | None:
    inputs = {name: value for name, value in _ORDINARY_QUBIT.items() if task.spec.input(name)}
    settings = task.spec.with_defaults({READOUT_DURATION.name: DEFAULT_READOUT_NS})
    # A lab's task may need inputs of its own, and one that raises says so when it runs.
    with suppress(Exception):
        first = next(task.measure(Context(inputs, settings, capabilities=capabilities)))
        return first if isinstance(first, Program) and first.pass_ns else None
    return None
