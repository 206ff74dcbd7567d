"""CheckZX90: passes a gate only if its error is shown to lie near its coherence limit."""

import math
from collections.abc import Generator

import numpy as np

from qubitune.hardware.program import Program, Readings
from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS
from qubitune.model.task_spec import Output, TaskSpec
from qubitune.tasks.coupling.check_zx90.excess import Tally
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.cross_resonance.amplification import amplify
from qubitune.tasks.routines.cross_resonance.decay import allowed_excess
from qubitune.tasks.routines.cross_resonance.direction import COUPLING_HINTS
from qubitune.tasks.routines.cross_resonance.drives import drive_of
from qubitune.tasks.routines.cross_resonance.random_trains import measure_decays, traces_of
from qubitune.tasks.routines.cross_resonance.rounds import leakage_phrase
from qubitune.tasks.routines.cross_resonance.tones import (
    SETTING_INPUTS,
    Tones,
    as_estimates,
    forbidden,
)
from qubitune.tasks.routines.pairs.joint_readout import no_signal
from qubitune.tasks.routines.pairs.pair import GATE_QUBIT_INPUTS, Pair
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS, ShotBudget
from qubitune.tasks.task import Context, Evidence, Finding, Rounds, Task

_FIRST_SHOTS, _DIAGNOSIS_SHOTS = 150, 40
# Few gates come near the allowed excess, and this passes one in 700 of those that reach it.
_SIGMAS = 3.0
# Of the allowed excess. A gate that needs a finer measurement than this is better replaced.
_FINEST_SHARE = 0.14
# Beyond this share of the allowed excess, the rotations are worth correcting first.
_COHERENT_SHARE = 0.3

SPEC = TaskSpec(
    name="CheckZX90",
    target="coupling",
    inputs=(*SETTING_INPUTS, *COUPLING_HINTS),
    qubit_inputs=GATE_QUBIT_INPUTS,
    outputs=tuple(Output(parameter=each) for each in p.ZX90_SETTING),
    run_parameters=settings.SHOT_PARAMETERS,
    typical_chip_seconds=3.5,
    typical_rounds=1.7,
    max_chip_seconds=MAX_CHIP_SECONDS,
)


def measure(context: Context) -> Rounds:
    pair = Pair(context)
    tones, gate = Tones.stored(pair), pair.stored_gate()
    if finding := forbidden(pair, tones.direction) or tones.unplayable(gate):
        return finding
    tally, budget = Tally(tones, gate), pair.budget(_FIRST_SHOTS)
    rng, times = np.random.default_rng(context.seed), 1.0
    idles = budget.is_fixed or not tones.direction.has_lifetimes
    for _ in budget.rounds():
        expected = tally.rates, tally.idle_rates
        seen = yield from measure_decays(tones.direction, gate, budget, rng, expected, idles)
        if seen.joint.is_faint:
            if budget.retry_with_longer_rest():
                continue
            break
        tally.rounds.append(seen)
        room, sigma, allowed = _room(tally)
        if room > _SIGMAS * sigma:
            return _passed(tally)
        finest = _FINEST_SHARE * allowed / budget.precision
        is_hopeless = sigma < finest or room + sigma < _SIGMAS * finest
        # Lifetimes change, so a gate is refused only once they have been measured beside it.
        if room < -_SIGMAS * sigma if budget.is_fixed else is_hopeless and idles:
            return (yield from _refused(tally))
        times = (sigma / max(room / (_SIGMAS + 0.5), finest)) ** 2
        so_far = sum((seen.losses.error / each.losses.error) ** 2 for each in tally.rounds)
        more = np.clip((times - 1) * so_far, 0.5, 1.0 if room < sigma or not idles else 2.0)
        idles = True
        if not budget.add_shots(float(more), margin=1.0):
            break
    if not tally.rounds:
        return no_signal(pair, seen.joint)
    reason = f"{_errors(tally)} That is too rough to pass or refuse it.{budget.advice(times)}"
    return _finding("TOO_NOISY", reason, tally)


def _room(tally: Tally) -> tuple[float, float, float]:
    """How far the error lies below the most that is allowed, one sigma of that, and the allowed
    excess."""
    error, limit = tally.error, tally.limit
    allowed = float(allowed_excess(limit.value))
    moved = limit.error + float(allowed_excess(limit.value + limit.error)) - allowed
    return limit.value + allowed - error.value, math.hypot(error.error, moved), allowed


def _errors(tally: Tally) -> str:
    error, limit = tally.error, tally.limit
    return (
        f"The gate's error is {error.value:.2%} ± {error.error:.2%}, and its coherence limit "
        f"{limit.value:.2%} ± {limit.error:.2%}."
    )


def _passed(tally: Tally) -> Finding:
    room, sigma, allowed = _room(tally)
    gain = f"Calibrating more would gain at most {max(allowed - room, 0.0) + 2 * sigma:.2%}."
    reason = f"{_errors(tally)} {gain} {leakage_phrase(tally.leakage, 'a gate')}"
    return _finding(SUCCESS, reason, tally)


def _refused(tally: Tally) -> Generator[Program, Readings, Finding]:
    """Says what to change."""
    tones, allowed = tally.tones, _room(tally)[2]
    budget: ShotBudget = tones.direction.pair.budget(_DIAGNOSIS_SHOTS)
    seen = yield from amplify(tones, tally.gate, budget)
    drive, leakage = drive_of(tones.direction, tally.gate), tally.leakage
    excess = tally.error.value - tally.limit.value
    if seen.error > max(_COHERENT_SHARE * allowed, min(excess / 4, 0.01)):
        status, cause = "AMPLITUDE_DRIFT", f"Wrong rotations make {seen.error:.2%} of it."
    elif drive.collision:
        status, cause = "COLLISION", drive.remark
    elif leakage.value > 3 * leakage.error:
        status, cause = "LEAKAGE", f"Q{tally.gate.control} leaves its two levels."
    else:
        status, cause = "BEYOND_COHERENCE", "Its rotations are right, so the drive adds decay."
    reason = (
        f"{_errors(tally)} The excess may be over the {allowed:.2%} allowed. {cause} "
        f"{leakage_phrase(leakage, 'a gate')}"
    )
    return _finding(status, reason, tally, seen.traces)


def _finding(status: str, reason: str, tally: Tally, more: tuple[Evidence, ...] = ()) -> Finding:
    traces = traces_of(tally.gate, tally.rounds, tally.rates, tally.limit_rates)
    # Every train starts from 1, so that is what the decay is set against.
    seen, fitted = (np.concatenate([getattr(t, part) for t in traces]) for part in ("y", "fit"))
    stored = {
        **tally.tones.direction.pair.context.inputs,
        "zx90_gate_time": float(tally.gate.gate_ns),
    }
    return Finding(
        status,
        reason,
        as_estimates(stored) if status == SUCCESS else {},
        r2=1 - float(np.mean((seen - fitted) ** 2) / np.mean((1 - seen) ** 2)),
        metrics={
            "gate_error": tally.error.value,
            "coherence_limit": tally.limit.value,
            "leakage": tally.leakage.value,
        },
        traces=(*traces, *more),
    )


TASK = Task(SPEC, measure)
