"""Classifies shots that do not rest, and rests only to measure the thermal population.

A qubit that starts in a known state is read with a contrast C, which runs of readings give
(`chain.py`). One that is excited at rest with chance p then has the fidelity 1/2 + (1 - 2p) C / 2.
"""

import math
from collections.abc import Generator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from qubitune.hardware.cost import pass_seconds, uploads
from qubitune.hardware.program import Program, Readings, Repeat, Sweep, Wait
from qubitune.model.crosstalk import Sensitivity
from qubitune.tasks.qubit.readout_classification import verdicts
from qubitune.tasks.qubit.readout_classification.chain import Assignment, Runs, fit_chain
from qubitune.tasks.qubit.readout_classification.verdicts import FIDELITY, has_fallen, target_error
from qubitune.tasks.routines.noise import MISFIT_SIGMAS
from qubitune.tasks.routines.pulses import GatePulse
from qubitune.tasks.routines.restless import correlations, gap_ns, may_be_restless
from qubitune.tasks.routines.settings import readout
from qubitune.tasks.routines.shots import NOISE_RISE, Signal, amplifier_noise
from qubitune.tasks.routines.thermal.thermometer import MOST_RISES, Goal, Thermometer, Warmth
from qubitune.tasks.task import Context, Estimate, Finding

# One run. Flips fill both clouds, and the longer gaps tell decay from what the readout does.
_PLACES = np.arange(60)
_FLIPPED, _LONGER_GAPS = _PLACES % 3 == 2, 3 * (_PLACES % 12 == 10)
_LEAST_RUNS, _MOST_RUNS, _MOST_JOBS = 400, 3700, 5
# So many jobs that agree are not in one burst of noise.
_STEADY_JOBS = 3
_LIMIT = 0.01
# Under this, the neighbours of a shot say too little of where it began.
_LEAST_CONTRAST = 0.7
# Gentle clouds this wide, over their distance, foretell less than that.
_MOST_WIDTH = 0.45
# No shorter rest would save over a tenth of the time. The runs show if the readout needs a longer.
_REST_LIFETIMES = 1.2
# The variance of the fidelity from one run, for each point of contrast that is missing.
_RUN_VARIANCE = 0.0115
# What it costs to rest for every shot.
_RESTED_LIFETIMES, _RESTED_SECONDS = 150_000, 1.0
_JOINED_SECONDS, _MOST_SECONDS = 6.0, 30.0
# Beside that of resting shots, which a whole chip plays together. Few mates can share their runs.
_JOINED_RUN_COST = 3.0
# The resting shots are laid out for one T1, and must not have met one this much longer.
_MOST_T1_SURPRISE = 1.35
_SHOWN_SHOTS = 3000


class MustRest(NamedTuple):
    """Every shot must rest after all. With what was learnt of the qubit."""

    t1_ns: float
    rises: float = 0.0


def without_rests(
    context: Context, t1_ns: float
) -> Generator[Program, Readings, Finding | MustRest]:
    one, flip = _one_run(context), GatePulse.stored(context, "drag_hpi").flip
    if not may_be_restless(context) or uploads(one, context.capabilities) > 1:
        return MustRest(t1_ns)
    thermometer = Thermometer(context, t1_ns, flip, _REST_LIFETIMES)
    is_precise = yield from thermometer.refine(partial(_goal, context, t1_ns, one))
    if not (is_precise and thermometer.warmth):
        return MustRest(t1_ns)
    warm, contrast = thermometer.warmth.counted(_LIMIT), _likely_contrast(thermometer.warmth)
    runs = _runs_for(context, warm, contrast, _RUN_VARIANCE * (1 - contrast))
    quiet, noises, counts = thermometer.usual_noise, list[float](), list[tuple[int, Assignment]]()
    gaps_ns = one.rest_ns + context.on_grid(one.rest_ns * _LONGER_GAPS)
    for _ in range(_MOST_JOBS):
        asked = min(max(math.ceil(runs), _LEAST_RUNS), _MOST_RUNS)
        pairs, iq = yield replace(one, shots=asked, spare_shots=_MOST_RUNS - asked)
        played = Runs(iq, gaps_ns, _FLIPPED, readout(context).duration_ns, warm.value)
        found = fit_chain(played, thermometer.towards_excited, t1_ns)
        noises.append(amplifier_noise(iq))
        finding = _shown(iq, found)
        # Leaked shots widen the plain estimate.
        if not (_is_near(noises[-1], quiet) or (found and _is_near(found.noise, quiet))):
            if len(noises) < _STEADY_JOBS:
                continue
            if burst := verdicts.noise_burst(finding, noises):
                return burst
            quiet = noises[-1]  # This backend's noise does not average down as white noise does.
        if mismatch := _frequency_mismatch(finding, pairs, iq):
            return mismatch
        if not (found and found.misfit < MISFIT_SIGMAS):
            break
        thermometer.allow_for(round(found.rises, 2))
        if not thermometer.warmth:
            break
        warm = thermometer.warmth.counted(_LIMIT)
        counts.append((iq.shape[1], found))
        taken, values = sum(shots for shots, _ in counts), _fidelities(counts, warm)
        decay, error = found.decay_per_us
        if (decay + 2 * error) * t1_ns / 1e3 < 1 / _MOST_T1_SURPRISE:
            return MustRest(float(f"{1e3 / max(decay, error):.2g}"), round(found.rises, 2))
        is_sound = found.contrast.value > _LEAST_CONTRAST and found.rises < MOST_RISES
        is_precise = is_sound and values[FIDELITY].error <= target_error(context)
        if has_fallen(context, values[FIDELITY], sigmas=0 if is_precise else 3):
            return verdicts.fallen(finding, context, values[FIDELITY])
        if not is_sound:
            return MustRest(t1_ns, round(found.rises, 2))
        if is_precise:
            rule = found.angle_rad, found.threshold
            error = 2 * found.noise / math.sqrt(iq.size)
            finding = verdicts.accepted(finding, values, rule, found.centres, error)
            return verdicts.with_thermal(finding, thermometer.finding_so_far())
        contrast, error = _pooled([(shots, each.contrast) for shots, each in counts])
        runs = _runs_for(context, warm, contrast, taken * (error / 2) ** 2) - taken
        if runs > _MOST_JOBS * _MOST_RUNS:
            break
    return MustRest(t1_ns)


def _one_run(context: Context) -> Program:
    """Its timing is the same for every qubit. It has no slack, since the fit needs each gap."""
    half, reading = GatePulse.stored(context, "drag_hpi"), readout(context)
    wait = Wait(context.on_grid(gap_ns(context) * _LONGER_GAPS))
    run = Sweep((wait, Repeat(half.flip, _FLIPPED.astype(np.int64))), reading)
    sweeps = verdicts.fringes(context, half, reading), run
    run_once = Program(sweeps, 1, gap_ns(context), single_shot=True, restless=True)
    return replace(run_once, sensitivity=Sensitivity.READOUT)


def _likely_contrast(warmth: Warmth) -> float:
    """From the gentle readout's clouds. It only shares out the shots."""
    return float(np.interp(warmth.width, [0.12, 0.3], [0.93, 0.78]))


def _goal(context: Context, t1_ns: float, one: Program, warmth: Warmth) -> Goal:
    """Two variances that each fall with time have the least sum where each takes a share that is
    as the root of its cost."""
    contrast, target = _likely_contrast(warmth), target_error(context)
    resting = (
        contrast * warmth.counted(_LIMIT).error * math.sqrt(warmth.shots * warmth.shot_seconds)
    )
    run_s = pass_seconds(one, context.capabilities) * (_JOINED_RUN_COST if context.may_join else 1)
    running = math.sqrt(_RUN_VARIANCE * (1 - contrast) * run_s)
    share = resting / (resting + running)
    # The runs can make up for a third of their own share, at less than the cost of a job.
    aim, enough = (target * math.sqrt(each) / contrast for each in (share, (1 + 2 * share) / 3))
    precision = verdicts.USUAL_ERROR / target
    most_seconds = (_RESTED_LIFETIMES * t1_ns / 1e9 + _RESTED_SECONDS) * precision**2
    most_seconds = min(max(most_seconds, _JOINED_SECONDS * context.may_join), _MOST_SECONDS)
    return Goal(enough, aim, _LIMIT, most_seconds if warmth.width < _MOST_WIDTH else 0.0)


def _runs_for(context: Context, warm: Estimate, contrast: float, run_variance: float) -> float:
    left = target_error(context) ** 2 - (contrast * warm.error) ** 2
    return 1.2 * run_variance * (1 - 2 * warm.value) ** 2 / left if left > 0 else math.inf


def _is_near(noise: float, quiet: float) -> bool:
    return quiet / NOISE_RISE < noise < quiet * NOISE_RISE


def _shown(iq: Signal, found: Assignment | None) -> Finding:
    if not found:
        return Finding("", "")
    surest = np.argpartition(-found.expected[:2].reshape(2, -1), _SHOWN_SHOTS)[:, :_SHOWN_SHOTS]
    return verdicts.shown(iq.ravel()[np.sort(surest)], (found.angle_rad, found.threshold))


def _frequency_mismatch(finding: Finding, pairs: Signal, iq: Signal) -> Finding | None:
    values, variances, _ = correlations(np.vstack([pairs, iq]))
    plain = values[len(pairs) :]
    swing = float(plain[_FLIPPED].mean() - plain[~_FLIPPED].mean()) or 1e-300
    error = math.sqrt(variances[: len(pairs)].mean()) / abs(swing)
    return verdicts.frequency_mismatch(finding, values[: len(pairs)] / swing, error)


def _pooled(parts: list[tuple[int, Estimate]]) -> Estimate:
    taken = sum(runs for runs, _ in parts)
    value = sum(runs * each.value for runs, each in parts) / taken
    return Estimate(value, math.hypot(*(runs * each.error for runs, each in parts)) / taken)


def _fidelities(counts: list[tuple[int, Assignment]], warm: Estimate) -> dict[str, Estimate]:
    contrast = _pooled([(runs, each.contrast) for runs, each in counts])
    lost, doubt = (contrast.value * each for each in warm)
    error = math.hypot((0.5 - warm.value) * contrast.error, doubt)
    values = {FIDELITY: Estimate(0.5 + contrast.value / 2 - lost, error)}
    for state in (0, 1):
        right, error = _pooled([(runs, each.right[state]) for runs, each in counts])
        values[f"readout_fidelity_{state}"] = Estimate(right - lost, math.hypot(error, doubt))
    return {name: Estimate(round(v, 6), round(e, 6)) for name, (v, e) in values.items()}
