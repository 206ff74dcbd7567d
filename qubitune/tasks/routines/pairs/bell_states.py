"""Makes Bell states with a coupling's stored gate, and measures their fidelity.

Sequence: from each of 00, 01, 10 and 11, X90 on the control and the ZX90, or X90 on both qubits
    and the CZ. That turns the control's Z, the target's and their product into three correlations,
    XX, ZY and YZ in some order. Each is read as ZZ.
Model: the fidelity is a quarter of one plus the three correlations. The qubits' warmth raises the
    first two as much as it lowers them when the circuit is played backwards, so each is the
    geometric mean of both ways.
Accepted if: the fidelity is known to 0.02, and is clearly over the 0.5 that needs entanglement.
"""

import math

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Align, Lookup, Step, Sweep
from qubitune.model import parameters as p
from qubitune.model.two_qubit_gates import CZ_KIND
from qubitune.tasks.routines.pairs.cliffords import virtual_z
from qubitune.tasks.routines.pairs.coherence_limit import against_limit, coherence_limit
from qubitune.tasks.routines.pairs.gate import Gate
from qubitune.tasks.routines.pairs.joint_readout import (
    BASIS_STATES,
    SECOND_LEVEL,
    Joint,
    measure_joint,
    no_signal,
    parities,
)
from qubitune.tasks.routines.pairs.pair import Pair
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Trace

Array = NDArray[np.float64]
Axes = tuple[tuple[str, float], ...]
"""The qubits that get a π/2 pulse, each with its phase."""

# One sigma. Half of it would cost more than calibrating the gate, and benchmarking tells more.
_ERROR = 0.02
_FIRST_SHOTS = 200
_ENTANGLED, _SIGMAS = 0.5, 3.0
_CIRCUITS = 5
_CORRELATIONS = {"ZX90": ("XX", "ZY", "YZ"), "CZ": ("YZ", "ZY", "XX")}


def measure_bell_states(context: Context) -> Rounds:
    pair = Pair(context)
    gate = Gate.stored(pair)
    sweep, budget, rounds = _sweep(pair, gate), pair.budget(_FIRST_SHOTS), []
    for _ in budget.rounds():
        joint = yield from measure_joint(pair, budget, sweep, single_shot=True, references=3)
        if joint.is_faint:
            finding = no_signal(pair, joint)
            if budget.retry_with_longer_rest():
                continue
            break
        rounds.append(_read(pair, gate, joint))
        values, errors = np.transpose(rounds, (1, 0, 2))
        weights = errors[:, :1] ** -2 / np.sum(errors[:, 0] ** -2)
        mean, error = (weights * values).sum(axis=0), np.hypot.reduce(weights * errors, axis=0)
        lacking = (budget.precision / _ERROR) ** 2 - error[0] ** -2
        finding = _judged(pair, gate, mean, error, lacking <= 0)
        if lacking <= 0 or not budget.add_shots(lacking * errors[-1, 0] ** 2):
            break
    return finding


def _sweep(pair: Pair, gate: Gate) -> Sweep:
    """The three correlations, and the first two backwards."""
    control, target, quarter_rad = gate.control, gate.target, np.pi / 2

    def turns(axes: Axes, added_rad: float = 0.0) -> tuple[Step, ...]:
        return *(pair.x90(qubit, axis_rad + added_rad) for qubit, axis_rad in axes), Align()

    start: Axes = ((control, 0.0),)
    xx, zy, yz = (
        ((control, -quarter_rad), (target, -quarter_rad)),
        ((target, np.pi),),
        ((control, np.pi),),
    )
    if gate.kind is CZ_KIND:
        start, reads, inverse = (*start, (target, 0.0)), [yz, zy, xx], gate.steps
    else:
        # Between two half turns of the target's frame, the same pulses turn the other way.
        reverse = virtual_z(gate, 0, np.pi)
        reads, inverse = [xx, zy, yz], (*reverse, *gate.steps, *reverse)
    blocks = (
        *((*turns(start), *gate.steps, *turns(read)) for read in reads),
        *((*turns(read, np.pi), *inverse, *turns(start, np.pi)) for read in reads[:2]),
    )
    flipped = np.tile(BASIS_STATES, (_CIRCUITS, 1))
    chosen = tuple(np.repeat(np.arange(_CIRCUITS), len(BASIS_STATES))[:, None])
    return pair.sweep(*pair.flips(flipped), Align(), Lookup(blocks, chosen))


def _read(pair: Pair, gate: Gate, joint: Joint) -> tuple[Array, Array]:
    """The fidelity, the leakage and the three correlations, and their errors."""
    control, target, both = pair.column(gate.control), pair.column(gate.target), 2
    before, after = [control, target, both, both, both], [both, both, both, control, target]

    def chosen(values: Array, columns: list[int]) -> Array:
        return values.reshape(_CIRCUITS, len(BASIS_STATES), 3)[np.arange(_CIRCUITS), :, columns]

    signs, start = parities(BASIS_STATES).T[before], chosen(joint.start, before).mean(axis=1)
    kept = (signs * chosen(joint.z, after)).mean(axis=1) / start
    sigma = np.hypot.reduce(chosen(joint.sigma, after), axis=1) / len(BASIS_STATES) / start
    forwards, backwards = kept[:3], kept[[3, 4, 2]]
    # Where one is near zero or below, the geometric mean would be ill defined.
    correlations = np.where(
        np.minimum(forwards, backwards) > 0.2,
        np.sqrt(np.abs(forwards * backwards)),
        (forwards + backwards) / 2,
    )
    shares = np.array([[0.5, 0, 0, 0.5, 0], [0, 0.5, 0, 0, 0.5], [0, 0, 1, 0, 0]])
    shares = np.vstack((shares.sum(axis=0) / 4, shares))
    from_scale = (shares * kept) @ np.eye(3)[after] * joint.reference_sigma
    errors = np.hypot.reduce(np.hstack((shares * sigma, from_scale)), axis=1)

    # The four starts average to no signal, unless the gate has left the qubits' two levels.
    shift = np.abs((joint.z[:, :2] + 1j * joint.off_axis).mean(axis=0))
    noise = np.hypot(
        joint.reference_sigma[:2], joint.sigma[:, :2].mean(axis=0) / len(joint.z) ** 0.5
    )
    leakage, leakage_error = (each / SECOND_LEVEL.value for each in (shift.max(), noise.max()))
    fidelity = (1 + correlations.sum()) / 4 - leakage / 4 * (leakage > _SIGMAS * leakage_error)
    return np.array([fidelity, leakage, *correlations]), np.insert(errors, 1, leakage_error)


def _judged(pair: Pair, gate: Gate, values: Array, errors: Array, is_precise: bool) -> Finding:
    fidelity, leakage = Estimate(min(values[0], 1.0), errors[0]), Estimate(values[1], errors[1])
    trace = Trace(
        "Bell state",
        "control and target measured along",
        np.arange(3.0),
        values[2:],
        y_label="correlation",
        sigma=errors[2:],
        y_span=(0, 1),
        x_names=_CORRELATIONS[gate.kind.title],
    )
    seen = f"The Bell state's fidelity is {fidelity.value:.3f} ± {fidelity.error:.3f}"
    if not is_precise:
        return Finding("TOO_NOISY", f"{seen}, which is too rough to keep.", traces=(trace,))
    if leakage.value > _SIGMAS * leakage.error:
        seen += f", and about {leakage.value:.0%} leaks."
    else:
        seen += f", and under {math.ceil(100 * (leakage.value + 2 * leakage.error))} % leaks."
    if fidelity.value < _ENTANGLED + _SIGMAS * fidelity.error:
        reason = f"{seen} Entanglement needs over {_ENTANGLED}."
        return Finding("NOT_ENTANGLED", reason, traces=(trace,))
    # A Bell state loses about the gate's average error. Lifetimes alone give no CZ's limit.
    reason, limit = seen, coherence_limit(pair, gate.duration_ns)
    if gate.kind is not CZ_KIND:
        reason += f" {against_limit(Estimate(1 - fidelity.value, fidelity.error), limit)}"
    return Finding("SUCCESS", reason, {p.BELL_STATE_FIDELITY.name: fidelity}, traces=(trace,))
