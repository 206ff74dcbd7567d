"""Maps the resonator against the readout's power, which frees it from the qubit's pull.

Sequence: the readout at a swept frequency, at amplitudes that are evenly spaced in dB.
Model: one resonance in each row (`analyze("resonator_spectroscopy")`).
Accepted if: the resonance stands still at both ends of the amplitudes, and moves between them.
"""

import math
from dataclasses import replace

import numpy as np

from qubitune.hardware.program import Sweep
from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import Output, TaskSpec
from qubitune.tasks.analysis import Quantity, analyze_many
from qubitune.tasks.qubit.check_punch_out.neighbour import has_neighbour
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS
from qubitune.tasks.routines.sweeps import plain_sweeps
from qubitune.tasks.task import Context, Estimate, Finding, Map, Rounds, Task
from qubitune.tasks.traces.fitted import trace_of

LAMB_SHIFT = p.Parameter(name="lamb_shift", unit="MHz", minimum=-500.0, maximum=500.0)

SPEC = TaskSpec(
    name="CheckPunchOut",
    inputs=settings.READOUT_INPUTS,
    # A second resonator exactly under this one would pull it unseen.
    outputs=(Output(parameter=LAMB_SHIFT, provisional=True),),
    run_parameters=(
        plain_sweeps.FREQUENCY_RANGE,
        settings.range_parameter(
            "amplitude_range", "Unless given, a quarter to 8 times the stored one.", 1e-5, 1.0
        ),
        plain_sweeps.count_parameter("amplitudes", "How many span `amplitude_range`.", 16, 101),
        *plain_sweeps.usual_parameters(points=81, shots=200),
    ),
    typical_chip_seconds=13.3,
    max_chip_seconds=MAX_CHIP_SECONDS,
)

# Past a usual Lamb shift, and short of the next resonator.
_REACH_GHZ = 0.03
# No pulse flips the qubit, so it needs no long rest.
_REST_NS = 50e3
# As shares of the shift: what the rows at an end may differ by, and how far a qubit that is
# warm, or stirred by the readout, pulls the line at low power.
_MOST_STEP, _WARM_PULL = 0.1, 0.03
# So wide a stretch at each end must be still, lest a fine sweep pass for a settled one.
_END_DB = 3.0
# As a share of the line's width. Its shape alone can move a fitted centre by less.
_LEAST_SHIFT = 0.2
# Of the line's width: how far a resonator that overlaps it moves its centre.
_NEIGHBOUR_PULL = 0.25
# A readout sits within either of its own resonator, which may be too narrow for the sweep to show.
_OWN_GHZ, _OWN_WIDTHS = 0.01, 2.0


def measure(context: Context) -> Rounds:
    reading = settings.readout(context)
    stored = context.inputs["readout_amplitude"]
    highest = min(8 * stored, context.max_amplitude)
    ends = plain_sweeps.ends_of(context, "amplitude_range", (min(stored, highest) / 4, highest))
    amplitudes = np.geomspace(*ends, int(settings.number(context, "amplitudes") or 0))
    frequencies_ghz = plain_sweeps.readout_frequencies_ghz(context, _REACH_GHZ)
    rows = [replace(reading, frequency_ghz=frequencies_ghz, amplitude=a) for a in amplitudes]
    sweeps = [Sweep((), row) for row in rows]
    readings = yield plain_sweeps.program(context, *sweeps, usual_rest_ns=_REST_NS)

    fits = analyze_many("resonator_spectroscopy", [(frequencies_ghz, iq) for iq in readings])
    centres_ghz = np.array([fit.value or np.nan for fit in fits])
    seen, levels_db = np.flatnonzero(np.isfinite(centres_ghz)), 20 * np.log10(amplitudes)
    low, high = (fits[seen[0]], fits[seen[-1]]) if len(seen) > 1 else (fits[0], fits[-1])
    traces = (
        Map(
            "Punch-out",
            "readout frequency (GHz)",
            frequencies_ghz,
            "amplitude (dB of full scale)",
            levels_db,
            "transmission",
            np.abs(readings) / amplitudes[:, None],
            marks={"resonance": (centres_ghz[seen], levels_db[seen])},
        ),
        trace_of(low, "At low power", y_label="magnitude"),
        trace_of(high, "At high power", y_label="magnitude"),
    )
    failed = Finding("", "", r2=low.r2, reliability=FitReliability.UNRELIABLE, traces=traces)
    if len(seen) < 4:
        why = next(fit.reason for fit in reversed(fits) if not fit.accepted)
        reason = f"{len(seen)} of {len(fits)} amplitudes show one clear resonance. {why}"
        if not any(fit.lines for fit in fits):
            failed = replace(failed, reliability=FitReliability.NO_FIT)
        return replace(failed, status="NO_RESONANCE", reason=reason)
    dressed, bare = centres_ghz[seen[[0, -1]]]
    away_ghz = abs(dressed - reading.frequency_ghz)
    is_far = away_ghz > max(_OWN_GHZ, _OWN_WIDTHS * low.lines[0].width)
    if is_far and "frequency_range" not in context.run_parameters:
        reason = (
            f"The one clear resonance, at {dressed:.4f} GHz, is {1e3 * away_ghz:.0f} MHz from the "
            "stored readout frequency, so it may be another qubit's."
        )
        return replace(failed, status="NO_RESONANCE", reason=reason)
    shift, noise = dressed - bare, math.hypot(low.error or 0.0, high.error or 0.0)
    if abs(shift) < max(3 * noise, _LEAST_SHIFT * low.quantities["width"].value):
        reason = (
            f"Up to amplitude {amplitudes[seen[-1]]:.3g}, the resonance at {bare:.4f} GHz moves "
            f"by {Quantity(1e3 * shift, 1e3 * noise, 'MHz')}, which is no clear shift."
        )
        return replace(failed, status="NO_POWER_DEPENDENCE", reason=reason)
    moves = f"The resonance moves from {dressed:.4f} to {bare:.4f} GHz"
    steps = []
    for end, order in (("lowest", seen), ("highest", seen[::-1])):
        near = order[: max(np.sum(np.abs(levels_db[order] - levels_db[order[0]]) < _END_DB), 2)]
        steps.append(np.ptp(centres_ghz[near]))
        if steps[-1] > _MOST_STEP * abs(shift) + 2 * max(fits[row].error or 0.0 for row in near):
            reason = f"{moves}, and has not settled at the {end} amplitude that shows it."
            return replace(failed, status="OUT_OF_WINDOW", reason=reason)
    moved = (dressed - centres_ghz[seen]) / shift
    gone = np.maximum.accumulate(moved)
    # Power moves a line one way only. A row that lies back, beyond its noise, shows a poor fit.
    errors = np.array([fits[row].error for row in seen])
    steps.append(max(np.max((gone - moved) * abs(shift) - np.hypot(errors, errors[0])), 0.0))
    half_way = float(np.interp(0.5, gone, amplitudes[seen]))
    error = math.hypot(noise, _WARM_PULL * shift, *steps)
    reason = f"{moves}, and is half-way at amplitude {half_way:.2g}."
    # Only at high power is the line free of the second one that a warm qubit makes.
    if has_neighbour(frequencies_ghz, readings[seen[-1]], high.lines[0]):
        error = math.hypot(error, _NEIGHBOUR_PULL * max(low.lines[0].width, high.lines[0].width))
        reason += " The line looks like two resonators that overlap, so the shift is rough."
    return Finding(
        SUCCESS,
        reason,
        {LAMB_SHIFT.name: Estimate(1e3 * shift, 1e3 * error)},
        r2=low.r2,
        metrics={"punch_out_amplitude": half_way},
        traces=traces,
    )


TASK = Task(SPEC, measure)
