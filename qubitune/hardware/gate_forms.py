"""The lengths and envelopes of a qubit's gates: the lab's own where stored, and else ours."""

from collections.abc import Mapping

from qubitune.hardware.program import Shape
from qubitune.model.parameters import GATE_FORMS, usual_form

GATES = tuple(GATE_FORMS)
"""By the prefix of their parameters."""


def form_of(gate: str, values: Mapping[str, float]) -> dict[str, float]:
    """The gate's length and the parameters of its envelope, by name."""
    parts = zip(GATE_FORMS[gate], usual_form(gate), strict=True)
    return {part.name: values.get(part.name, usual) for part, usual in parts}


def gate_shape(gate: str, values: Mapping[str, float]) -> Shape:
    _, *envelope = form_of(gate, values).values()
    return Shape.gaussian(*envelope) if has_beta(gate) else Shape.flat_top(*envelope)


def gate_length_ns(gate: str, values: Mapping[str, float]) -> float:
    return form_of(gate, values)[f"{gate}_length"]


def has_beta(gate: str) -> bool:
    return gate.startswith("drag")


FORM_PARAMETERS = frozenset(name for gate in GATES for name in form_of(gate, {}))
