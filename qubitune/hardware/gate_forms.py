"""The lengths and envelopes of a qubit's gates: the lab's own where stored, and else ours."""

from collections.abc import Mapping

from qubitune.hardware.program import Shape

# Qubex's defaults.
_FLAT_TOP = {"length": 32.0, "ramp": Shape.FLAT_TOP.ramp_ns}
_BELL = {"sigma": Shape.GAUSSIAN.sigma, "lowered": Shape.GAUSSIAN.lowered}
_USUAL = {
    "hpi": _FLAT_TOP,
    "pi": _FLAT_TOP,
    "drag_hpi": {"length": 16.0, **_BELL},
    "drag_pi": {"length": 24.0, **_BELL},
}

GATES = tuple(_USUAL)
"""By the prefix of their parameters."""


def form_of(gate: str, values: Mapping[str, float]) -> dict[str, float]:
    """The gate's length and the parameters of its envelope, by name."""
    usual = {f"{gate}_{part}": value for part, value in _USUAL[gate].items()}
    return {name: values.get(name, value) for name, value in usual.items()}


def gate_shape(gate: str, values: Mapping[str, float]) -> Shape:
    _, *envelope = form_of(gate, values).values()
    return Shape.gaussian(*envelope) if has_beta(gate) else Shape.flat_top(*envelope)


def gate_length_ns(gate: str, values: Mapping[str, float]) -> float:
    return form_of(gate, values)[f"{gate}_length"]


def has_beta(gate: str) -> bool:
    return gate.startswith("drag")


FORM_PARAMETERS = frozenset(name for gate in GATES for name in form_of(gate, {}))
