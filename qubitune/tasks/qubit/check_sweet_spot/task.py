"""Checks that a tunable qubit is at its sweet spot, and moves it there from nearby.

Sequence: Ramsey fringes at the bias and at one on either side (`routines/flux/shifts.py`).
Model: a parabola through the three frequencies. The curve is symmetric, so where the two sides are
    level, the middle is the sweet spot whatever lies near the qubit.
Accepted if: the parabola bends as the stored curve does, and its top is well within the 200 kHz
    limit of the middle bias, by 4.5 sigma. A bias that was moved is measured again.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qubitune.hardware.program import Bias
from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import Output, RunParameter, TaskSpec
from qubitune.tasks.routines.flux.bias import BIAS_LABEL, allowed_offset, bias_range, present_bias
from qubitune.tasks.routines.flux.curve import FluxCurve
from qubitune.tasks.routines.flux.shifts import SHIFT_INPUTS, Shift, measure_fringes
from qubitune.tasks.routines.settings import SHOT_PARAMETERS
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS, ShotBudget
from qubitune.tasks.routines.sweeps.further_rounds import naming_rounds
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task, Trace

SPEC = TaskSpec(
    name="CheckSweetSpot",
    inputs=SHIFT_INPUTS,
    outputs=(Output(parameter=p.FLUX_BIAS),),
    run_parameters=(
        RunParameter(
            name="recentre",
            kind="bool",
            description="Gives the fitted sweet spot, even where the bias is near enough to keep.",
            default=False,
        ),
        *SHOT_PARAMETERS,
    ),
    typical_chip_seconds=0.6,
    typical_rounds=1.5,
    max_chip_seconds=MAX_CHIP_SECONDS,
    moves_flux=True,
    # Five mates that each move this far, and pass on 3 %, use up the rest of the limit at a period
    # of 0.4.
    mate_bias_tolerance=0.004,
)

# These four are in units of the offset that the limit allows.
# The sides are then 5 MHz down, where flux noise is still slight.
_SIDE, _LEAST_SIDE = 5.0, 2.0
# A bias is kept while it is surely this near. The rest of the limit is for the mates' moves.
_KEPT_WITHIN = 0.6
# Low enough that a bias which has just been set is kept by the next check.
_MOST_ERROR = 0.05
_MARGIN_SIGMAS = 4.5
# Between the measured bend and the stored curve's. Beyond it, the curve is not this line's.
_MOST_BEND_RATIO = 1.6
# Beyond these, CheckQubitFlux is the cheaper way on.
_MOST_MOVES, _MOST_FAINT_ROUNDS = 4, 5
_ROWS = np.array([-1.0, 0.0, 1.0])
_COMPARED = (2, 0, "Across"), (2, 1, "Above"), (0, 1, "Below")


class _Vertex(NamedTuple):
    offset: Estimate
    """Of the sweet spot from the middle bias."""
    curvature_ghz: float
    trace: Trace


def measure(context: Context) -> Rounds:
    if (curve := FluxCurve.stored(context.inputs)) is None:
        return Finding("NO_CURVE", "The qubit has no flux_period to choose biases by.")
    budget, faint_rounds = ShotBudget(context, shots=24), 0
    stored = bias = present_bias(context)
    unit, moves = allowed_offset(curve.curvature_ghz), 0
    low, high = bias_range(context)
    ending = Finding("TOO_NOISY", "No round could be read.")
    for _ in budget.rounds():
        side = min(_SIDE * unit, bias - low, high - bias)
        if side < _LEAST_SIDE * unit:
            reason = f"A bias of {bias:.4g} leaves no room within {low:g} to {high:g} to look."
            return replace(ending, status="NOT_NEAR", reason=reason)
        biases = [(Bias(float(level)),) for level in np.clip(bias + side * _ROWS, low, high)]
        seen = yield from measure_fringes(context, budget, curve.top_ghz, biases)
        shifts = [seen.shift(*each) for each in _COMPARED]
        traces = tuple(each.trace for each in shifts)
        if not seen.are_seen:
            reason = f"No fringes show at {curve.top_ghz:.4f} GHz near a bias of {bias:.4g}."
            ending = Finding("NOT_NEAR", reason, reliability=FitReliability.NO_FIT, traces=traces)
            if not budget.retry_with_longer_rest():
                break
            continue
        r2 = min(each.r2 for each in shifts)
        if not all(each.is_clear for each in shifts):
            reason = f"The fringes on either side of {bias:.4g} fit several frequencies."
            ending = Finding("NOT_NEAR", reason, r2=r2, traces=traces)
            faint_rounds += 1
            if faint_rounds > _MOST_FAINT_ROUNDS or not budget.add_shots(3, margin=1.0):
                break
            continue
        top = _top(bias, side, *shifts)
        ending = Finding("TOO_NOISY", "", r2=r2, traces=(top.trace, *traces))
        if abs(math.log(top.curvature_ghz / curve.curvature_ghz)) > math.log(_MOST_BEND_RATIO):
            times = top.curvature_ghz / curve.curvature_ghz
            reason = f"The frequency bends {times:.2g} times as much as the stored curve says."
            return replace(ending, status="NOT_NEAR", reason=reason)
        allowed = allowed_offset(max(top.curvature_ghz, curve.curvature_ghz))
        off, error = abs(top.offset.value) / allowed, top.offset.error / allowed
        if off + _MARGIN_SIGMAS * error <= _KEPT_WITHIN and error * budget.precision <= _MOST_ERROR:
            keeps = bias == stored and not context.run_parameters["recentre"]
            return _success(ending, top, stored, bias, keeps)
        reason = f"The sweet spot is near {bias + top.offset.value:.5g}, but would not settle."
        ending = replace(ending, reason=reason)
        shortfall = (error * budget.precision / _MOST_ERROR) ** 2
        if off > _KEPT_WITHIN - _MARGIN_SIGMAS * _MOST_ERROR + error:
            bias, moves = bias + top.offset.value, moves + 1
            if moves > _MOST_MOVES:
                return replace(ending, status="UNSTEADY")
        elif not budget.add_shots(max(shortfall, 2.0)):
            return replace(ending, reason=reason + budget.advice(shortfall))
    return ending


def _top(bias: float, side: float, across: Shift, above: Shift, below: Shift) -> _Vertex:
    bend_ghz = (above.ghz + below.ghz) / 2 or 1e-12
    offset = -side * across.ghz / (4 * bend_ghz)
    bend_error = max(above.error_ghz, below.error_ghz) / abs(bend_ghz)
    error = math.hypot(side * across.error_ghz / (4 * bend_ghz), offset * bend_error)
    curvature_ghz = abs(bend_ghz) / side**2

    def model_mhz(levels: np.ndarray) -> np.ndarray:
        return np.asarray(1e3 * curvature_ghz * (offset**2 - (levels - bias - offset) ** 2))

    levels = bias + side * _ROWS
    trace = Trace(
        "Sweet spot",
        BIAS_LABEL,
        levels,
        -math.copysign(1e3, bend_ghz) * np.array([below.ghz, 0.0, above.ghz]),
        model_mhz(levels),
        y_label="frequency, from the middle (MHz)",
        sigma=1e3 * across.error_ghz,
        model=model_mhz,
        marks={"sweet spot": bias + offset},
    )
    return _Vertex(Estimate(offset, error), curvature_ghz, trace)


def _success(seen: Finding, top: _Vertex, stored: float, bias: float, keeps: bool) -> Finding:
    """Any change makes the qubit's CZ gates suspect, so a bias that will do is kept exactly."""
    spot = bias + top.offset.value
    drop_khz = 1e6 * top.curvature_ghz * (spot - stored) ** 2
    reason = f"The bias leaves the qubit {drop_khz:.0f} kHz below its sweet spot, and is kept."
    found = Estimate(stored, math.hypot(*top.offset))
    if not keeps:
        reason = f"The sweet spot is at {spot:.5g}; the qubit was {drop_khz:.0f} kHz below it."
        found = Estimate(spot, top.offset.error)
    values, metrics = {p.FLUX_BIAS.name: found}, {"drop_khz": drop_khz}
    return replace(seen, status=SUCCESS, reason=reason, values=values, metrics=metrics)


TASK = naming_rounds(Task(SPEC, measure), "again wherever it moved the bias, or saw too little")
