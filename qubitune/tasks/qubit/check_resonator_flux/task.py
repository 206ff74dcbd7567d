"""Finds a tunable qubit's period and upper sweet spot from its resonator alone.

Sequence: a scan of the readout line; then a map of one resonator against the whole range of bias,
    the likeliest first.
Model: the qubit pushes its resonator by `g² / (resonator - qubit)`, with the qubit on the curve of
    `routines/flux/curve.py`. Above or below the qubit, that is highest at the upper sweet spot.
Accepted if: the model follows the resonator, and a sweet spot lies inside the range. Crosstalk
    moves the other resonators too, but never through a whole period.
"""

import math
from collections.abc import Generator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Bias, Program, Readings, Sweep
from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import READOUT_DURATION, Output, TaskSpec
from qubitune.tasks.analysis import Line, fit_separable, models
from qubitune.tasks.qubit.check_resonator_spectroscopy.line import (
    SCAN_REST_NS,
    Scan,
    scan_amplitude,
    scan_line,
)
from qubitune.tasks.routines.flux.bias import ANY_BIAS, BIAS_LABEL, bias_range, present_bias
from qubitune.tasks.routines.flux.curve import FluxCurve
from qubitune.tasks.routines.flux.ridge import find_peaks
from qubitune.tasks.routines.settings import ANY_FREQUENCY, READOUT_INPUTS, readout
from qubitune.tasks.routines.sweeps.scans import within
from qubitune.tasks.task import Context, Estimate, Evidence, Finding, Map, Rounds, Task, Trace

Array = NDArray[np.float64]

SPEC = TaskSpec(
    name="CheckResonatorFlux",
    inputs=(*READOUT_INPUTS, ANY_FREQUENCY, ANY_BIAS),
    outputs=(
        Output(parameter=p.FLUX_BIAS, provisional=True),
        Output(parameter=p.FLUX_PERIOD, provisional=True),
    ),
    run_parameters=(READOUT_DURATION,),
    typical_chip_seconds=1.2,
    typical_rounds=2,
    max_chip_seconds=240,
    moves_flux=True,
)

# Five to each of the shortest periods. On some controllers each is an upload.
_BIASES, _LEAST_BIASES = 27, 14
# In widths of the range.
_SHORTEST_PERIOD, _LONGEST_PERIOD = 0.12, 8.0
# A qubit that is 1 GHz from its resonator, with a coupling of 150 MHz, pushes it less.
_REACH_GHZ = 0.025
# The shots, how many of the likeliest resonators get them, and how far beyond a few widths to look.
# The later looks are for passing noise, and for a resonator that moves by a fraction of its width.
_LOOKS = ((256, None, _REACH_GHZ), (1024, None, _REACH_GHZ), (6144, 1, 0.0))
# The background gets a term for each such span, which follows a ripple of four times that period.
_RIPPLE_GHZ = 0.01
# A usual coupling. It only rounds off the push where the qubit crosses its resonator.
_COUPLING_GHZ = 0.1
# A few rows may be lost to such a crossing.
_MOST_OUTLIERS, _OUTLIER_SIGMAS = 4, 5.0
# That noise alone fits one curve as well. Some hundreds are tried on each resonator.
_MOST_CHANCE = 1e-8
# A CZ's pulse lowers a qubit by up to this, and the next tasks look this far down on both sides.
_PULSE_DROP_GHZ, _LOOK_DROP_GHZ = 0.8, 0.005


class _Arc(NamedTuple):
    curve: FluxCurve
    errors: list[float]
    """Of the sweet spot and the period."""
    swing_ghz: float
    r2: float
    trace: Trace


def measure(context: Context) -> Rounds:
    scan = yield from scan_line(context)
    if not scan.dips:
        reason = f"The line shows no resonator from {scan.trace.x[0]:.3f} to {scan.trace.x[-1]:.3f}"
        reliability = FitReliability.NO_FIT
        return Finding("NO_SIGNAL", f"{reason} GHz.", reliability=reliability, traces=(scan.trace,))
    low, high = bias_range(context)
    dips = sorted(scan.dips, key=lambda dip: abs(dip.centre - context.inputs["readout_frequency"]))
    maps, arcs = list[Map](), list[tuple[_Arc, Map]]()
    for shots, how_many, reach_ghz in _LOOKS:
        for dip in dips[:how_many]:
            seen, centres_ghz = yield from _map(context, scan, dip, shots, reach_ghz)
            maps.append(seen)
            if arc := _fit(context, seen.x, centres_ghz):
                if arc.curve.period < high - low:
                    return _finding(context, arc, seen)
                arcs.append((arc, seen))
        widest = max(arcs, key=lambda each: each[0].swing_ghz, default=None)
        if widest and widest[1].label == maps[0].label:
            break  # The expected resonator moves most.
    reason = f"None of the line's {len(dips)} resonators follows a bias of {low:g} to {high:g}."
    traces: tuple[Evidence, ...] = (scan.trace, *{each.label: each for each in maps}.values())
    finding = Finding("NO_TUNING", reason, reliability=FitReliability.NO_FIT, traces=traces)
    if widest:
        finding = _finding(context, *widest)
    elif np.isfinite(centres_ghz).sum() < _LEAST_BIASES:
        reason = f"The resonator at {dips[0].centre:.4f} GHz shows at too few biases to follow."
        finding = replace(finding, status="TOO_NOISY", reason=reason)
    if finding.status != SUCCESS and len(dips) < len(context.mux_designs):
        count = f"The line shows {len(dips)} resonators for {len(context.mux_designs)} qubits"
        return replace(finding, reason=f"{finding.reason} {count}, so two may overlap.")
    return finding


def _map(
    context: Context, scan: Scan, dip: Line, shots: int, reach_ghz: float
) -> Generator[Program, Readings, tuple[Map, Array]]:
    """With the resonator's centre at each bias, or NaN."""
    reach_ghz = max(reach_ghz, 3 * dip.width)
    below = [d.centre + d.width for d in scan.dips if d.centre < dip.centre]
    above = [d.centre - d.width for d in scan.dips if d.centre > dip.centre]
    window = max([dip.centre - reach_ghz, *below]), min([dip.centre + reach_ghz, *above])
    window = min(window[0], dip.centre - dip.width), max(window[1], dip.centre + dip.width)
    window = within(window, context.readout_band, 0.0)
    frequency_ghz = np.linspace(*window, max(math.ceil(3 * np.ptp(window) / dip.width), 8))
    biases = np.linspace(*bias_range(context), _BIASES)
    read = replace(readout(context), frequency_ghz=frequency_ghz, amplitude=scan_amplitude(context))
    sweeps = tuple(Sweep((Bias(level),), read) for level in biases.tolist())
    magnitude = np.abs((yield Program(sweeps, shots, SCAN_REST_NS)))
    # Most points are off the resonator, where one bias differs from the next only by noise.
    noise = float(np.median(np.abs(np.diff(magnitude, axis=0)))) / 0.954 + 1e-150

    def shape(detuning_ghz: Array) -> Array:
        return np.asarray(models.lorentzian(2 * detuning_ghz / dip.width))

    degree = max(round(np.ptp(window) / max(_RIPPLE_GHZ, 2 * dip.width)), 1)
    rows = (
        find_peaks(frequency_ghz, row, noise, shape, dip.width, degree=degree) for row in magnitude
    )
    seen = Map(
        f"Resonator at {dip.centre:.4f} GHz",
        *(BIAS_LABEL, biases, "frequency (GHz)", frequency_ghz, "transmission", magnitude.T),
    )
    return seen, np.array([peaks[0].ghz if peaks else math.nan for peaks in rows])


def _fit(context: Context, biases: Array, centres_ghz: Array) -> _Arc | None:
    is_used = np.isfinite(centres_ghz)
    if is_used.sum() < _LEAST_BIASES:
        return None
    biases, centres_ghz, is_used = biases[is_used], centres_ghz[is_used], is_used[is_used]
    usual_ghz, width = float(np.median(centres_ghz)), float(np.ptp(bias_range(context)))
    top_ghz, y = context.inputs["qubit_frequency"], centres_ghz - usual_ghz

    def push(levels: Array, spot: float, period: float, asymmetry: float) -> Array:
        apart_ghz = usual_ghz - FluxCurve(top_ghz, spot, period, asymmetry).frequency_ghz(levels)
        return apart_ghz / (apart_ghz**2 + _COUPLING_GHZ**2)

    # Only a push of the right sign: upside down, the lower sweet spot would pass for the upper.
    periods = width / np.arange(1 / _LONGEST_PERIOD, 1 / _SHORTEST_PERIOD, 0.08)
    turns = np.arange(-0.5, 0.5, 1 / 24)
    phases = (biases - biases.mean()) / periods[:, None, None] - turns[:, None]
    tried = push(phases, 0.0, 1.0, 0.3)
    tried -= tried.mean(axis=-1, keepdims=True)
    matches = tried @ y / (np.linalg.norm(tried, axis=-1) + 1e-12)
    row, column = np.unravel_index(matches.argmax(), matches.shape)
    best = [float(biases.mean() + turns[column] * periods[row]), float(periods[row]), 0.3]
    for _ in range(_MOST_OUTLIERS + 1):
        fit = fit_separable(
            lambda *parameters: [1.0, push(biases, *parameters)],
            np.where(is_used, y, np.nan),
            [best],
            lower=[-math.inf, _SHORTEST_PERIOD * width, 0.02],
            upper=[math.inf, _LONGEST_PERIOD * width, 0.9],
        )
        best, left_out, misses = fit.parameters, ~is_used, is_used * np.abs(y - fit.curve)
        if misses.max() <= _OUTLIER_SIGMAS * 1.48 * np.median(misses[is_used]):
            break
        is_used[misses.argmax()] = False
    level, strength = fit.coefficients
    if strength <= 0 or max(1 - fit.r2, 0.0) ** (fit.dof / 2) > _MOST_CHANCE:
        return None
    trace = Trace(
        "Its centre",
        BIAS_LABEL,
        biases,
        centres_ghz,
        usual_ghz + fit.curve,
        y_label="frequency (GHz)",
        sigma=math.sqrt(fit.variance),
        model=lambda levels: usual_ghz + level + strength * push(levels, *best),
        left_out=left_out,
    )
    return _Arc(FluxCurve(top_ghz, *best), fit.errors[:2], float(np.ptp(fit.curve)), fit.r2, trace)


def _finding(context: Context, arc: _Arc, seen: Map) -> Finding:
    curve, (low, high) = arc.curve, bias_range(context)
    look, pulse = curve.offset_for([_LOOK_DROP_GHZ, _PULSE_DROP_GHZ])
    first = low + look + (curve.sweet_spot - low - look) % curve.period
    spots = np.arange(first, high - look, curve.period).tolist()
    if not spots:
        reason = f"The resonator follows the bias, but has no top within {low:g} to {high:g}."
        return Finding("NO_SWEET_SPOT", reason, r2=arc.r2, traces=(seen, arc.trace))

    def demerit(spot: float) -> tuple[float, float]:
        return max(pulse - max(spot - low, high - spot), 0.0), abs(spot - present_bias(context))

    spot, (spot_error, period_error) = min(spots, key=demerit), arc.errors
    spot_error = math.hypot(spot_error, period_error * (spot - curve.sweet_spot) / curve.period)
    return Finding(
        SUCCESS,
        f"The resonator moves by {arc.swing_ghz * 1e3:.2g} MHz with a period of "
        f"{curve.period:.3g}, and is highest at a bias of {spot:.3g}.",
        {
            p.FLUX_BIAS.name: Estimate(spot, spot_error),
            p.FLUX_PERIOD.name: Estimate(curve.period, period_error),
        },
        arc.r2,
        {"swing_mhz": arc.swing_ghz * 1e3},
        traces=(seen, replace(arc.trace, marks={"sweet spot": spot})),
    )


TASK = Task(SPEC, measure)
