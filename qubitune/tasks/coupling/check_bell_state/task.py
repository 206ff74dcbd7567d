"""Makes Bell states with the stored gate, and measures their fidelity.

Sequence: X90 on the control and the ZX90, from each of 00, 01, 10 and 11. That turns the
    control's Z into XX, the target's into ZY, and their product into YZ. Each is read as ZZ.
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
from qubitune.model.task_spec import Output, TaskSpec
from qubitune.model.values.dependence import BENCHMARKED_ZX90
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.pairs.cliffords import virtual_z
from qubitune.tasks.routines.pairs.coherence_limit import against_limit, coherence_limit
from qubitune.tasks.routines.pairs.joint_readout import (
    BASIS_STATES,
    SECOND_LEVEL,
    Joint,
    measure_joint,
    no_signal,
    parities,
)
from qubitune.tasks.routines.pairs.pair import GATE_QUBIT_INPUTS, Pair
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS
from qubitune.tasks.routines.sweeps.further_rounds import naming_rounds
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task, Trace

Array = NDArray[np.float64]

# One sigma. Half of it would cost more than calibrating the gate, and benchmarking tells more.
_ERROR = 0.02
_FIRST_SHOTS = 200
_ENTANGLED, _SIGMAS = 0.5, 3.0
_CIRCUITS = 5

SPEC = TaskSpec(
    name="CheckBellState",
    target="coupling",
    inputs=BENCHMARKED_ZX90,
    qubit_inputs=GATE_QUBIT_INPUTS,
    outputs=(Output(parameter=p.BELL_STATE_FIDELITY),),
    run_parameters=settings.SHOT_PARAMETERS,
    typical_chip_seconds=1.8,
    typical_rounds=1.5,
    max_chip_seconds=MAX_CHIP_SECONDS,
)


def measure(context: Context) -> Rounds:
    pair = Pair(context)
    sweep, budget, rounds = _sweep(pair), pair.budget(_FIRST_SHOTS), []
    for _ in budget.rounds():
        joint = yield from measure_joint(pair, budget, sweep, single_shot=True, references=3)
        if joint.is_faint:
            finding = no_signal(pair, joint)
            if budget.retry_with_longer_rest():
                continue
            break
        rounds.append(_read(pair, joint))
        values, errors = np.transpose(rounds, (1, 0, 2))
        weights = errors[:, :1] ** -2 / np.sum(errors[:, 0] ** -2)
        mean, error = (weights * values).sum(axis=0), np.hypot.reduce(weights * errors, axis=0)
        lacking = (budget.precision / _ERROR) ** 2 - error[0] ** -2
        finding = _judged(pair, mean, error, lacking <= 0)
        if lacking <= 0 or not budget.add_shots(lacking * errors[-1, 0] ** 2):
            break
    return finding


def _sweep(pair: Pair) -> Sweep:
    """The three correlations, and the first two backwards."""
    gate, quarter_rad = pair.stored_gate(), np.pi / 2
    control, target = gate.control, gate.target

    def turns(*phases_rad: tuple[str, float]) -> tuple[Step, ...]:
        return *(pair.x90(*each) for each in phases_rad), Align()

    make = *turns((control, 0)), *gate.steps()
    # Between two half turns of the target's frame, the same pulses turn the other way.
    reverse = virtual_z(gate, 0, np.pi)
    unmake = *reverse, *gate.steps(), *reverse, *turns((control, np.pi))
    blocks = (
        (*make, *turns((control, -quarter_rad), (target, -quarter_rad))),
        (*make, *turns((target, np.pi))),
        (*make, *turns((control, np.pi))),
        (*turns((control, quarter_rad), (target, quarter_rad)), *unmake),
        (*turns((target, 0)), *unmake),
    )
    flipped = np.tile(BASIS_STATES, (_CIRCUITS, 1))
    chosen = tuple(np.repeat(np.arange(_CIRCUITS), len(BASIS_STATES))[:, None])
    return pair.sweep(*pair.flips(flipped), Align(), Lookup(blocks, chosen))


def _read(pair: Pair, joint: Joint) -> tuple[Array, Array]:
    """The fidelity, the leakage and the three correlations, and their errors."""
    gate = pair.stored_gate()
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


def _judged(pair: Pair, values: Array, errors: Array, is_precise: bool) -> Finding:
    fidelity, leakage = Estimate(min(values[0], 1.0), errors[0]), Estimate(values[1], errors[1])
    trace = Trace(
        "Bell state",
        "control and target measured along",
        np.arange(3.0),
        values[2:],
        y_label="correlation",
        sigma=errors[2:],
        y_span=(0, 1),
        x_names=("XX", "ZY", "YZ"),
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
    # A Bell state loses about the gate's average error.
    limit = coherence_limit(pair, float(pair.stored_gate().gate_ns))
    reason = f"{seen} {against_limit(Estimate(1 - fidelity.value, fidelity.error), limit)}"
    return Finding("SUCCESS", reason, {p.BELL_STATE_FIDELITY.name: fidelity}, traces=(trace,))


TASK = naming_rounds(Task(SPEC, measure), "the same circuits, until the signal was clear")
