"""Measures how much of each mate's bias reaches a tunable qubit.

Sequence: with the qubit on the slope of its curve, Ramsey fringes at two levels of its own line,
    and at two of each mate's (`routines/flux/shifts.py`).
Model: the frequency is linear in each level. A mate's share is its slope over the qubit's own.
Accepted if: the qubit's own slope is that of its curve, and every share is known to 0.002.
"""

import math
from dataclasses import replace

import numpy as np

from qubitune.hardware.program import Bias, Channel, Port
from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import Input, Output, TaskSpec
from qubitune.tasks.routines.flux.bias import bias_range, in_range, present_bias
from qubitune.tasks.routines.flux.curve import FluxCurve
from qubitune.tasks.routines.flux.shifts import SHIFT_INPUTS, Shift, measure_fringes
from qubitune.tasks.routines.settings import SHOT_PARAMETERS
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS, ShotBudget
from qubitune.tasks.routines.sweeps.further_rounds import naming_rounds
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task, Trace

SPEC = TaskSpec(
    name="CheckFluxCrosstalk",
    inputs=SHIFT_INPUTS,
    mate_inputs=(Input(parameter=p.FLUX_BIAS), Input(parameter=p.QUBIT_FREQUENCY, required=False)),
    outputs=(Output(parameter=p.FLUX_CROSSTALK, optional=True, outlasts_inputs=True),),
    run_parameters=SHOT_PARAMETERS,
    typical_chip_seconds=1.0,
    max_chip_seconds=MAX_CHIP_SECONDS,
    moves_flux=True,
)

# Steep enough for small swings, with the readout still in place. The others avoid a defect.
_DROPS_GHZ = (0.05, 0.075, 0.032)
# The qubit's own line moves it this far either way.
_OWN_SWING_GHZ = 0.004
# A mate of this share moves it as far. Four times that is still within the pulses' reach.
_USUAL_SHARE = 0.05
_MOST_ERROR = 0.002
# Between the measured slope and the curve's. Beyond it, something else bends the line here.
_MOST_SLOPE_RATIO = 1.3
_ROUNDS_A_PLACE = 3
# Of the shots. The errors of a faint round are themselves rough.
_GROWTH = 2.0, 8.0


def measure(context: Context) -> Rounds:
    if (curve := FluxCurve.stored(context.inputs)) is None:
        return Finding("NO_CURVE", "The qubit has no flux_period to choose biases by.")
    mates = {name: mate for name, mate in context.mates.items() if mate.flux_range}
    if not mates:
        return Finding(SUCCESS, "The grant has no tunable mate of this qubit.", r2=1.0)
    budget, (low, high) = ShotBudget(context, shots=24), bias_range(context)
    side = math.copysign(1.0, low + high - 2 * curve.sweet_spot)
    ending = Finding("NO_SLOPE", f"The range {low:g} to {high:g} does not reach the curve's slope.")
    for drop_ghz in _DROPS_GHZ:
        offset = side * float(curve.offset_for(min(drop_ghz, curve.deepest_drop_ghz / 2)))
        bias, slope_ghz = curve.sweet_spot + offset, float(curve.slope_ghz(offset))
        swing = _OWN_SWING_GHZ / abs(slope_ghz) * np.array([-1.0, 1.0])
        if not low <= bias + swing[0] < bias + swing[1] <= high:
            continue
        levels = {n: in_range(m, present_bias(m) + swing / _USUAL_SHARE) for n, m in mates.items()}
        biases: list[tuple[Bias, ...]] = [(Bias(float(bias + each)),) for each in swing]
        for name, pair in levels.items():
            biases += [(Bias(bias), Bias(float(each), Channel(Port.FLUX, name))) for each in pair]
        budget.start_over()
        for _ in zip(range(_ROUNDS_A_PLACE), budget.rounds(), strict=False):
            frequency_ghz = float(curve.frequency_ghz(bias))
            seen = yield from measure_fringes(context, budget, frequency_ghz, biases)
            labels = ["Own line", *(f"Qubit {name}" for name in mates)]
            shifts = [seen.shift(2 * at + 1, 2 * at, label) for at, label in enumerate(labels)]
            own, traces = shifts[0], tuple(each.trace for each in shifts)
            ratio = abs(own.ghz) / (2 * _OWN_SWING_GHZ)
            if not seen.are_seen or (
                own.is_clear and not 1 / _MOST_SLOPE_RATIO < ratio < _MOST_SLOPE_RATIO
            ):
                reason = f"At {frequency_ghz:.3f} GHz the qubit does not follow its stored curve."
                reliability = FitReliability.NO_FIT
                ending = Finding("NO_SLOPE", reason, reliability=reliability, traces=traces)
                if not seen.are_seen:
                    budget.retry_with_longer_rest()
                break
            shares = {
                name: _share(shift, float(np.ptp(pair)), own, float(np.ptp(swing)))
                for (name, pair), shift in zip(levels.items(), shifts[1:], strict=True)
            }
            error = max(each.error for each in shares.values())
            shortfall = (error * budget.precision / _MOST_ERROR) ** 2
            reason = f"The shares are known only to {error:.2g}.{budget.advice(shortfall)}"
            ending = Finding("TOO_NOISY", reason, r2=min(s.r2 for s in shifts), traces=traces)
            if shortfall <= 1 and all(each.is_clear for each in shifts):
                return _success(ending, shares)
            if not budget.add_shots(float(np.clip(shortfall, *_GROWTH))):
                return ending
    return ending


def _share(shift: Shift, swing: float, own: Shift, own_swing: float) -> Estimate:
    scale = own_swing / swing / (own.ghz or 1e-12)
    error_ghz = math.hypot(shift.error_ghz, shift.ghz * own.error_ghz / (own.ghz or 1e-12))
    return Estimate(shift.ghz * scale, error_ghz * abs(scale))


def _success(seen: Finding, shares: dict[str, Estimate]) -> Finding:
    worst = max(shares, key=lambda name: abs(shares[name].value))
    values, errors = np.transpose(list(shares.values()))
    trace = Trace(
        "Share of each mate's bias",
        "qubit",
        np.arange(len(shares), dtype=float),
        values,
        y_label="share",
        sigma=errors,
        x_names=list(shares),
    )
    return replace(
        seen,
        status=SUCCESS,
        reason=f"The most that reaches it is {shares[worst].value:+.2%} of qubit {worst}'s bias.",
        values={p.FLUX_CROSSTALK.name: Estimate(abs(shares[worst].value), shares[worst].error)},
        by_qubit={p.FLUX_CROSSTALK.name: {name: each.value for name, each in shares.items()}},
        traces=(trace, *seen.traces),
    )


TASK = naming_rounds(
    Task(SPEC, measure), "again at another place on the curve, if it saw too little"
)
