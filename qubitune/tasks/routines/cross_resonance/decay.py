"""The error that relaxation and dephasing give the gate as it is played."""

import numpy as np

from qubitune.hardware.zx90 import ZX90
from qubitune.tasks.routines.cross_resonance.direction import Direction
from qubitune.tasks.routines.cross_resonance.rotations import Array
from qubitune.tasks.routines.cross_resonance.transmons import LOWER

# What 1/T1 and 1/T2 add to an idle qubit's process infidelity.
IDLE_EXPOSURE = np.array([0.25, 0.5])


def gate_error(losses: Array | float) -> Array:
    """The average error of a gate in which that many faults are expected."""
    return np.asarray(-0.8 * np.expm1(-losses))


def exposures_ns(direction: Direction, rabi_ghz: Array, driven_ns: Array, gate_ns: Array) -> Array:
    """Times 1/T1 and 1/T2 of the control, and then of the target, these add up to the expected
    faults. The drive mixes the control's levels, which then decay faster than at rest."""
    states = direction.dressed(rabi_ghz)[1][..., :2]

    def spread(jump: Array) -> Array:
        moved = jump @ states
        return np.asarray((moved**2).sum((-2, -1)) / 2 - ((states * moved).sum((-2, -1)) / 2) ** 2)

    relaxing, dephasing = spread(LOWER), 2 * spread(LOWER.T @ LOWER)
    more = np.stack((relaxing - dephasing / 2, dephasing), axis=-1) - IDLE_EXPOSURE
    idle_ns = np.multiply.outer(gate_ns, IDLE_EXPOSURE)
    return np.concatenate((idle_ns + more * np.expand_dims(driven_ns, -1), idle_ns), axis=-1)


def gate_exposures_ns(direction: Direction, gate: ZX90) -> Array:
    rabi_ghz = direction.control_rabi_ghz(np.abs(gate.cross))
    # A ramp mixes the levels for about three eighths of its length.
    driven_ns = np.asarray(2 * gate.duration_ns - 2.5 * gate.ramp_ns)
    return exposures_ns(direction, rabi_ghz, driven_ns, np.asarray(gate.gate_ns))


def stored_limit(direction: Direction, gate: ZX90) -> float:
    return float(gate_error(gate_exposures_ns(direction, gate) @ stored_rates(direction)))


def limit_phrase(direction: Direction, gate: ZX90) -> str:
    if not direction.has_lifetimes:
        return "Without both qubits' T1 and T2 echo, its coherence limit is unknown."
    return f"Its coherence limit is {stored_limit(direction, gate):.1e}."


def stored_rates(direction: Direction) -> Array:
    return np.concatenate([direction.decay_rates(q) for q in (direction.control, direction.target)])
