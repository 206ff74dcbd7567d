"""A publication as a Qiskit `Target`. Only this module needs Qiskit, and only when called."""

from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from qubitune.api.publish.publication import Operation, Publication
from qubitune.model.errors import BadInputError, Problem

if TYPE_CHECKING:
    from qiskit.transpiler import Target


def load_target(file: str | Path) -> "Target":
    """From a file that was published in the format `qiskit`."""
    path = Path(file).expanduser()
    try:
        publication = Publication.model_validate_json(path.read_bytes())
    except OSError as error:
        raise BadInputError([Problem(str(path), str(error.strerror))]) from None
    except ValidationError as error:
        first = error.errors()[0]
        detail = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
        message = f"is not what `qubitune publish --format qiskit` writes ({detail})"
        raise BadInputError([Problem(str(path), message)]) from None
    return as_target(publication)


def as_target(publication: Publication) -> "Target":
    """A qubit that is left out keeps its index, and has no instruction."""
    try:
        from qiskit.circuit import Delay, Measure, Parameter
        from qiskit.circuit.library import CZGate, ECRGate, RZGate, SXGate, XGate
        from qiskit.transpiler import InstructionProperties, QubitProperties, Target
    except ImportError:
        raise BadInputError("a Target needs an extra: pip install 'qubitune[qiskit]'") from None

    def properties(operation: Operation) -> InstructionProperties:
        return InstructionProperties(operation.duration_ns / 1e9, operation.error)

    qubits = {(qubit.index,): qubit for qubit in publication.qubits}
    of_qubits = [QubitProperties() for _ in range(publication.qubit_count)]
    for (index,), qubit in qubits.items():
        of_qubits[index] = QubitProperties(
            t1=qubit.t1_us / 1e6, t2=qubit.t2_us / 1e6, frequency=qubit.frequency_ghz * 1e9
        )
    target = Target(
        description=publication.title,
        num_qubits=publication.qubit_count,
        dt=publication.sample_period_ns / 1e9,
        qubit_properties=of_qubits,
    )
    add = target.add_instruction
    add(RZGate(Parameter("angle")), {at: InstructionProperties(0.0, 0.0) for at in qubits})
    add(SXGate(), {at: properties(qubit.sx) for at, qubit in qubits.items()})
    add(XGate(), {at: properties(qubit.x) for at, qubit in qubits.items()})
    add(Measure(), {at: properties(qubit.measure) for at, qubit in qubits.items()})
    add(Delay(Parameter("duration")), dict.fromkeys(qubits))
    # The ZX90 is rzx(π/2), but Qiskit's transpiler takes any angle of a listed rzx for native.
    # Its ecr has no angle, and is the ZX90 followed by an x on the control.
    ecr = {
        (each.control, each.target): properties(_in_turn(each.zx90, qubits[each.control,].x))
        for each in publication.couplings
        if each.zx90
    }
    cz = {
        ends: properties(each.cz)
        for each in publication.couplings
        if each.cz
        for ends in ((each.control, each.target), (each.target, each.control))
    }
    for gate, on_pairs in ((ECRGate(), ecr), (CZGate(), cz)):
        if on_pairs:
            add(gate, on_pairs)
    return target


def _in_turn(first: Operation, second: Operation) -> Operation:
    return Operation(
        duration_ns=first.duration_ns + second.duration_ns,
        error=1 - (1 - first.error) * (1 - second.error),
    )
