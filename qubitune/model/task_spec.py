"""What a task declares about itself, so that plans and gates can be checked without running it."""

from collections.abc import Mapping
from typing import Literal, TypeVar

from pydantic import StrictBool, StrictInt

from qubitune.model.chip import TargetKind, key_of, qubits_of
from qubitune.model.parameters import Parameter
from qubitune.model.record import Number, Record, whole_if_it_is

BASE_CONFIGURATION, EF_CONFIGURATION = "ge", "ef"
DEFAULT_READOUT_NS = 384.0
ROUNDING = 1e-9
"""A lab's file gives a number back to nine digits, so even an exact input may move this much."""

ItemT = TypeVar("ItemT")
RunValue = StrictBool | StrictInt | Number | tuple[Number, Number]


class Input(Record):
    """A calibration value that a task reads.

    With a tolerance, the task's outputs can be committed only if this parameter will then be
    stored within that distance of the value that the task used. They turn suspect once it is not.
    """

    parameter: Parameter
    required: bool = True
    tolerance: float | None = None
    relative_tolerance: float | None = None

    def allowed_move(self, used: float) -> float | None:
        if self.tolerance is None and self.relative_tolerance is None:
            return None
        return max(self.tolerance or 0.0, max(self.relative_tolerance or 0.0, ROUNDING) * abs(used))

    def still_holds(self, used: float, stored: float | None) -> bool:
        allowed = self.allowed_move(used)
        return allowed is None or (stored is not None and abs(stored - used) <= allowed)


class Output(Record):
    parameter: Parameter
    provisional: bool = False
    """Good enough to carry to later nodes, never to commit."""
    optional: bool = False
    """A node that names no candidates passes without it, and keeps it if it is accepted."""
    outlasts_inputs: bool = False
    """It describes the qubit alone, so it does not turn suspect when an input moves."""


class RunParameter(Record):
    """A sweep setting. A `range` is a rising pair; the limits apply to both of its ends."""

    name: str
    kind: Literal["int", "float", "bool", "range"]
    description: str
    default: RunValue | None = None
    """None lets the task choose."""
    minimum: float | None = None
    maximum: float | None = None

    def problem(self, value: RunValue) -> str | None:
        """Why `value` will not do, if it will not."""
        types, wanted = {
            "bool": ((bool,), "true or false"),
            "int": ((int,), "a whole number"),
            "float": ((int, float), "a number"),
            "range": ((tuple,), "a pair such as [0, 400]"),
        }[self.kind]
        if type(whole_if_it_is(value)) not in types:
            return f"must be {wanted}, not {value}"
        if isinstance(value, tuple) and value[0] >= value[1]:
            return f"must rise, but {value[0]:g} is not below {value[1]:g}"
        for number in numbers_in(value):
            if self.minimum is not None and number < self.minimum:
                return f"must be at least {self.minimum:g}, not {number:g}"
            if self.maximum is not None and number > self.maximum:
                return f"must be at most {self.maximum:g}, not {number:g}"
        return None


def numbers_in(value: RunValue) -> tuple[float, ...]:
    return value if isinstance(value, tuple) else (float(value),)


READOUT_DURATION = RunParameter(
    name="readout_duration",
    kind="float",
    description="Length of the readout pulse, ns.",
    default=DEFAULT_READOUT_NS,
    minimum=16.0,
    maximum=20_000.0,
)


class TaskSpec(Record):
    name: str
    target: TargetKind = "qubit"
    inputs: tuple[Input, ...] = ()
    qubit_inputs: tuple[Input, ...] = ()
    """What a coupling's task reads of each of its two qubits."""
    mate_inputs: tuple[Input, ...] = ()
    """What a qubit's task reads of each qubit that it may play beside its own."""
    outputs: tuple[Output, ...] = ()
    run_parameters: tuple[RunParameter, ...] = ()
    typical_chip_seconds: float
    """On an ideal controller, for estimates and for scheduling."""
    typical_rounds: float = 1.0
    """How many programs that time includes, since a real controller's uploads cost more."""
    max_chip_seconds: float
    """One action is stopped before it would use more."""
    needs_configuration: str | None = None
    sets_configuration: str | None = None
    """Such a task runs only under a grant that allows reconfiguration."""
    moves_flux: bool = False
    """It sweeps a bias or plays flux pulses, so it runs only on tunable qubits."""
    mate_bias_tolerance: float | None = None
    """How far the flux bias of a mate, or of a mate of a coupling's qubit, may move before the
    results turn suspect. Left out, it follows from the tolerance of the qubit's own bias."""

    def input(self, name: str) -> Input | None:
        return next((item for item in self.inputs if item.parameter.name == name), None)

    def inputs_on(self, target: str) -> dict[str, Input]:
        """All its inputs, by the names that an execution on `target` records them under."""
        of_qubits = {
            key_of(qubit, item.parameter.name): item
            for qubit in qubits_of(target)
            for item in self.qubit_inputs
        }
        return {item.parameter.name: item for item in self.inputs} | of_qubits

    def output(self, name: str) -> Output | None:
        return next((item for item in self.outputs if item.parameter.name == name), None)

    def of_outputs(self, by_name: Mapping[str, ItemT]) -> dict[str, ItemT]:
        return {name: item for name, item in by_name.items() if self.output(name)}

    def companions(self, name: str) -> list[Parameter]:
        """The other outputs without which the output `name` does not hold."""
        output = self.output(name)
        setting = output.parameter.setting if output else None
        others = (item.parameter for item in self.outputs if item is not output)
        return [parameter for parameter in others if setting and parameter.setting == setting]

    def run_parameter(self, name: str) -> RunParameter | None:
        return next((item for item in self.run_parameters if item.name == name), None)

    def with_defaults(self, given: Mapping[str, RunValue]) -> dict[str, RunValue]:
        defaults = {p.name: p.default for p in self.run_parameters if p.default is not None}
        whole = {p.name for p in self.run_parameters if p.kind == "int"}
        return defaults | {
            name: int(value) if name in whole and isinstance(value, float) else value
            for name, value in given.items()
        }
