"""Follows a tunable qubit's line over the top of its curve, and down both sides.

Sequence: Rabi oscillations, to check the drive's strength; short square pulses across a range of
    frequency, at six biases around the top; then biases further out, each where the curve so far
    expects the line (`lines.py`).
Model: the curve of `routines/flux/curve.py`. Lines that do not move with the bias are left out.
Accepted if: four of the six rows lie on an arc with its top among them, and the curve meets most
    of the deeper ones.
"""

import math
from collections.abc import Generator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qubitune.hardware.backend import Band
from qubitune.hardware.program import Program, Readings
from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import Output, TaskSpec
from qubitune.tasks.analysis.fitting.separable import r_squared
from qubitune.tasks.qubit.check_qubit_flux.lines import (
    CurveFit,
    Parabola,
    PeakAtBias,
    Row,
    best_parabola,
    fit_curve,
    fixed_lines_ghz,
    measure_rows,
    moving,
    right_strength,
)
from qubitune.tasks.routines.flux.bias import (
    BIAS_LABEL,
    allowed_offset,
    bias_range,
    in_range,
    present_bias,
)
from qubitune.tasks.routines.flux.curve import FluxCurve, charging_ghz
from qubitune.tasks.routines.flux.shifts import SHIFT_INPUTS
from qubitune.tasks.routines.settings import SHOT_PARAMETERS
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS, ShotBudget
from qubitune.tasks.routines.sweeps.further_rounds import naming_rounds
from qubitune.tasks.routines.sweeps.scans import within
from qubitune.tasks.task import Context, Estimate, Finding, Map, Rounds, Task, Trace

SPEC = TaskSpec(
    name="CheckQubitFlux",
    inputs=SHIFT_INPUTS,
    outputs=(
        Output(parameter=p.FLUX_PERIOD, outlasts_inputs=True),
        Output(parameter=p.FLUX_ASYMMETRY, outlasts_inputs=True),
        Output(parameter=p.FLUX_BIAS, provisional=True),
        Output(parameter=p.QUBIT_FREQUENCY, provisional=True),
        Output(parameter=p.CONTROL_AMPLITUDE, provisional=True, optional=True),
    ),
    run_parameters=SHOT_PARAMETERS,
    typical_chip_seconds=2.8,
    typical_rounds=4,
    max_chip_seconds=MAX_CHIP_SECONDS,
    moves_flux=True,
)

# The biases around the top, in units of the offset that takes the qubit this far down. No two are
# at one depth, so that a defect or another line hides the qubit in at most two.
_ROWS, _TOP_DROP_GHZ = np.array([-1.14, -0.79, -0.34, 0.0, 0.53, 0.98]), 0.07
_LEAST_ROWS = 4
# How far below and above the expected top (GHz), the drive in multiples of `control_amplitude`, and
# the shots' factor. Later looks are for a strong drive, a qubit that has moved, a weak drive, and a
# poor readout.
_LOOKS = (
    *((0.11, 0.03, 1.0, 1), (0.11, 0.03, 0.35, 2), (0.2, 0.11, 1.0, 3)),
    *((0.11, 0.03, 2.5, 3), (0.11, 0.03, 1.0, 14)),
)
# In widths of the range. Without a period, the rows start as for this and move apart.
_SHORTEST_PERIOD, _MOST_GROWTH = 0.25, 3.0
_MOST_MOVES = 6
# Of those biases, so that a look which was hidden is not repeated.
_JITTER = 0.85, 1.02
# A drive that is further from the usual rate is corrected.
_MOST_STRENGTH_RATIO = 1.35
# Each round's depths. A CZ's pulse goes about as deep as the last.
_DROPS_GHZ = ((0.15, 0.26), (0.37, 0.48))
# Times those depths, and the windows' widths. The second is for rows that showed no line.
_DEEP_LOOKS = (1.0, 1.0), (0.9, 1.8)
# Half a window: a line's width, and this share of the depth.
_REACH_GHZ, _REACH_SHARE = 0.03, 0.08
# The readout loses contrast as the resonator follows the qubit down.
_DEEP_SIGMAS = 14.0
# Of a stored period: if the range holds all of it, if not, and if there is none.
_SEEN_PERIOD_ERROR, _EXTENDED_PERIOD_ERROR, _ANY_PERIOD_ERROR = 0.01, 0.15, 0.5
# In units of the offset that the limit allows. From here CheckSweetSpot decides whether to move.
_KEPT_WITHIN = 1.5


class _TopScan(NamedTuple):
    parabola: Parabola
    rows: list[Row]
    strength: float
    corrected: Estimate | None
    """The same, if Rabi oscillations showed that it had to change."""


def measure(context: Context) -> Rounds:
    budget = ShotBudget(context, shots=24)
    top = yield from _find_top(context, budget)
    if isinstance(top, Finding):
        return top
    start, period = _first_guess(context, top.parabola)
    points, fixed_ghz = list(top.parabola.points), fixed_lines_ghz(top.rows)
    fit, wanted = fit_curve(start, points, period), 0
    sigmas = float(np.median([each.peak.sigmas for each in points]))
    if sigmas < _DEEP_SIGMAS:
        budget.add_shots((_DEEP_SIGMAS / sigmas) ** 2, margin=1.0)
    for drops_ghz in _DROPS_GHZ:
        expected, found = fit.curve.frequency_ghz, list[list[PeakAtBias]]()
        for deeper, wider in _DEEP_LOOKS:
            if not (windows := _windows(context, fit.curve, np.multiply(drops_ghz, deeper), wider)):
                break
            rows = yield from measure_rows(context, budget, windows, top.strength)
            found += [each for each in (moving(row, fixed_ghz) for row in rows) if each]
            if 2 * len(found) > len(rows) or not budget.add_shots(2, margin=1.0):
                break
        points += [min(row, key=lambda at: abs(expected(at.bias) - at.peak.ghz)) for row in found]
        fit, wanted = fit_curve(fit.curve, points, period), wanted + len(windows)
    return _finding(context, top, fit, wanted)


def _find_top(
    context: Context, budget: ShotBudget
) -> Generator[Program, Readings, _TopScan | Finding]:
    bias, top_ghz = present_bias(context), context.inputs["qubit_frequency"]
    low, high = bias_range(context)
    stored = FluxCurve.stored(context.inputs)
    guess = stored or FluxCurve(top_ghz, bias, _SHORTEST_PERIOD * (high - low))
    side, looks, moves = float(guess.offset_for(_TOP_DROP_GHZ)), list(_LOOKS), 0
    rng = np.random.default_rng(context.seed)
    measured = yield from right_strength(context, budget, bias, top_ghz, 1.0)
    while looks and moves <= _MOST_MOVES:
        below_ghz, above_ghz, strength, _ = looks[0]
        strength = measured.value if measured else strength
        window = within((top_ghz - below_ghz, top_ghz + above_ghz), context.drive_band, 0.0)
        levels = np.unique(in_range(context, bias + side * rng.uniform(*_JITTER) * _ROWS)).tolist()
        rows = yield from measure_rows(context, budget, [(b, window) for b in levels], strength)
        fixed_ghz, may_grow = fixed_lines_ghz(rows), bias - side > low or bias + side < high
        points = [moving(row, fixed_ghz) for row in rows]
        if not (parabola := best_parabola(points)):
            if fixed_ghz and may_grow and not stored and not any(points[1:-1]):
                side, moves = _MOST_GROWTH * side, moves + 1
                continue
            budget.start_over()
            if looks := looks[1:]:
                budget.add_shots(looks[0][-1], margin=1.0)
            continue
        if not measured:
            at, peak = max(parabola.points, key=lambda each: each.peak.sigmas)
            measured = yield from right_strength(context, budget, at, peak.ghz, strength)
            if measured and _differs(measured.value, strength):
                continue
        wanted = math.sqrt(_TOP_DROP_GHZ / parabola.curvature_ghz)
        is_wide_enough = wanted < 1.6 * side or not may_grow
        is_placed = is_wide_enough and abs(parabola.sweet_spot - bias) < side / 2
        if is_placed and len(parabola.points) >= _LEAST_ROWS:
            corrected = measured if measured and _differs(measured.value, 1.0) else None
            return _TopScan(parabola, rows, strength, corrected)
        if is_placed and not budget.add_shots(1.3, margin=1.0):
            break
        # Three points that hardly bend may put the top anywhere.
        step = float(np.clip(parabola.sweet_spot - bias, -2 * side, 2 * side))
        bias, moves = float(in_range(context, bias + step)), moves + 1
        top_ghz = parabola.top_ghz - parabola.curvature_ghz * (parabola.sweet_spot - bias) ** 2
        side = side if stored and is_placed else min(wanted, _MOST_GROWTH * side)
    reason = (
        f"No line from {window[0]:.3f} to {window[1]:.3f} GHz goes over a top between the biases "
        f"{levels[0]:.3g} and {levels[-1]:.3g}."
    )
    return Finding("NO_ARC", reason, reliability=FitReliability.NO_FIT, traces=(_map(rows),))


def _differs(strength: float, other: float) -> bool:
    return abs(math.log(strength / other)) > math.log(_MOST_STRENGTH_RATIO)


def _first_guess(context: Context, top: Parabola) -> tuple[FluxCurve, Estimate]:
    """A curve with that top, and what is known of its period."""
    unit = FluxCurve(top.top_ghz, top.sweet_spot, 1.0, 0.0, charging_ghz(context.inputs))
    longest = math.sqrt(unit.curvature_ghz / top.curvature_ghz)
    period = context.inputs.get(p.FLUX_PERIOD.name)
    # Asymmetry only flattens the top, so one that is steeper than the period allows disproves it.
    if period is None or period > 1.15 * longest:
        return replace(unit, period=longest), Estimate(longest, _ANY_PERIOD_ERROR * longest)
    error = _SEEN_PERIOD_ERROR if period < np.ptp(bias_range(context)) else _EXTENDED_PERIOD_ERROR
    asymmetry = math.sqrt(max(1 - (period / longest) ** 2, 0.0))
    return replace(unit, period=period, asymmetry=asymmetry), Estimate(period, error * period)


def _windows(
    context: Context, curve: FluxCurve, drops_ghz: ArrayLike, wider: float
) -> list[tuple[float, Band]]:
    """On each side, as far as the flux line, the drive and the curve itself reach."""
    (low, high), windows = bias_range(context), []
    for drop_ghz in np.unique(np.minimum(drops_ghz, 0.9 * curve.deepest_drop_ghz)).tolist():
        reach_ghz, line_ghz = (
            wider * (_REACH_GHZ + _REACH_SHARE * drop_ghz),
            curve.top_ghz - drop_ghz,
        )
        if line_ghz - reach_ghz < context.drive_band[0]:
            continue
        for bias in (curve.sweet_spot + curve.offset_for(drop_ghz) * np.array([-1, 1])).tolist():
            if low <= bias <= high:
                windows.append((bias, (line_ghz - reach_ghz, line_ghz + reach_ghz)))
    return windows


def _map(rows: list[Row]) -> Map:
    return Map(
        "Around the top",
        *(BIAS_LABEL, np.array([row.bias for row in rows])),
        *("drive frequency (GHz)", rows[0].frequency_ghz),
        *("change in the signal (sigmas)", np.transpose([row.change for row in rows])),
    )


def _finding(context: Context, top: _TopScan, fit: CurveFit, deep_rows: int) -> Finding:
    curve, near = fit.curve, len(top.parabola.points)
    expected_ghz = curve.frequency_ghz(fit.biases)
    trace = Trace(
        "The qubit's line",
        BIAS_LABEL,
        fit.biases,
        fit.frequency_ghz,
        expected_ghz,
        y_label="frequency (GHz)",
        sigma=fit.sigma_ghz,
        model=curve.frequency_ghz,
        marks={"sweet spot": curve.sweet_spot},
        left_out=~fit.is_on,
    )
    rss = float(np.sum((fit.frequency_ghz - expected_ghz)[fit.is_on] ** 2))
    r2 = r_squared(fit.frequency_ghz, fit.is_on.astype(float), rss)
    traces, met = (trace, _map(top.rows)), int(fit.is_on[near:].sum())
    if 2 * met < deep_rows:
        reason = f"One curve meets the line at only {met} of {deep_rows} biases down its sides."
        return Finding("LINE_LOST", reason, r2=r2, traces=traces)
    top_error, spot_error, period_error, asymmetry_error = fit.errors.tolist()
    bias = present_bias(context)
    off = abs(curve.sweet_spot - bias)
    if off > _KEPT_WITHIN * allowed_offset(curve.curvature_ghz):
        bias, off = curve.sweet_spot, 0.0
    values = {
        p.FLUX_PERIOD.name: Estimate(curve.period, period_error),
        p.FLUX_ASYMMETRY.name: Estimate(curve.asymmetry, asymmetry_error),
        p.FLUX_BIAS.name: Estimate(bias, math.hypot(spot_error, off)),
        p.QUBIT_FREQUENCY.name: Estimate(curve.top_ghz, top_error),
    }
    if top.corrected:
        usual = context.inputs["control_amplitude"]
        values[p.CONTROL_AMPLITUDE.name] = Estimate(*(usual * each for each in top.corrected))
    reason = (
        f"The qubit is highest, at {curve.top_ghz:.4f} GHz, at a bias of {curve.sweet_spot:.4g}, "
        f"and follows one curve for {fit.deepest_ghz * 1e3:.0f} MHz down."
    )
    return Finding(SUCCESS, reason, values, r2, {"depth_mhz": fit.deepest_ghz * 1e3}, traces=traces)


TASK = naming_rounds(
    Task(SPEC, measure), "the top of the curve until it was in view, and then its sides"
)
