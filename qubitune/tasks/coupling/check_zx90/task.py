"""Passes a ZX90 gate only if its error is shown to lie near its coherence limit.

Sequence: long trains that cancel wrong rotations, on each qubit's coherence (`trains.py`); trains
    that amplify them (`wrong_rotations.py`); and one gate alone (`one_gate.py`).
Model: each coherence falls as `exp(-n·r)`. The error is about 0.4 times the sum of the two rates,
    plus that of the wrong rotations (`excess.py`).
Accepted if: the error is 2.5 sigma below the limit plus the allowed excess, and one gate turns both
    qubits the right way.
"""

import math
from collections.abc import Generator

import numpy as np

from qubitune.hardware.program import Program, Readings
from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS
from qubitune.model.task_spec import Output, TaskSpec
from qubitune.tasks.coupling.check_zx90.excess import ZX90ErrorBudget
from qubitune.tasks.coupling.check_zx90.one_gate import least_parity
from qubitune.tasks.coupling.check_zx90.trains import measure_decays, traces_of
from qubitune.tasks.coupling.check_zx90.wrong_rotations import measure_rotations
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.cross_resonance.decay import stored_limit
from qubitune.tasks.routines.cross_resonance.direction import COUPLING_HINTS
from qubitune.tasks.routines.cross_resonance.drives import drive_of, drives_after
from qubitune.tasks.routines.cross_resonance.tones import (
    SETTING_INPUTS,
    Tones,
    as_estimates,
    forbidden,
)
from qubitune.tasks.routines.pairs.coherence_limit import MAX_EXCESS, allowed_excess
from qubitune.tasks.routines.pairs.joint_readout import no_signal
from qubitune.tasks.routines.pairs.pair import GATE_QUBIT_INPUTS, Pair
from qubitune.tasks.routines.pairs.rounds import leakage_phrase
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS
from qubitune.tasks.task import Context, Finding, Rounds, Task

_FIRST_SHOTS = 150
# Few gates come near the allowed excess, and this passes one in 160 of those that reach it. The
# trains also err on the safe side.
_SIGMAS = 2.5
# Shares of the allowed excess. A gate that needs a finer measurement is better replaced; the noise
# in the rotations may amount to the second; and wrong ones over the third are worth correcting.
_FINEST_SHARE, _ROTATIONS_SHARE, _COHERENT_SHARE = 0.16, 0.1, 0.3
# In place of the first, for a gate that has no better replacement, and for as long as a new one
# would take. The lifetimes allow no finer.
_LAST_FINEST_SHARE, _PATIENT_SECONDS = 0.11, 60.0
# Of the error that is seen: the most that warm neighbours add.
_MOST_FROM_NEIGHBOURS = 0.2
# A slope needs this many times the shots of a plain decay.
_SLOPE_SHOTS = 3.0
# It leaves under a quarter of the excitation, which the joint readout allows for.
_LEAST_REST_LIFETIMES = 1.4
# A gate that passes the trains has about 0.9 or -0.9.
_LEAST_PARITY = 0.3

SPEC = TaskSpec(
    name="CheckZX90",
    target="coupling",
    inputs=(*SETTING_INPUTS, *COUPLING_HINTS),
    qubit_inputs=GATE_QUBIT_INPUTS,
    outputs=tuple(Output(parameter=each) for each in p.ZX90_SETTING),
    run_parameters=(MAX_EXCESS, *settings.SHOT_PARAMETERS),
    typical_chip_seconds=7.0,
    typical_rounds=4.5,
    max_chip_seconds=MAX_CHIP_SECONDS,
)


def measure(context: Context) -> Rounds:
    pair = Pair(context)
    tones, gate = Tones.stored(pair), pair.stored_gate()
    if finding := forbidden(pair, tones.direction) or tones.unplayable(gate):
        return finding
    allowed = float(allowed_excess(tones.direction.pair, stored_limit(tones.direction, gate)))
    rotations = yield from measure_rotations(tones, gate, _ROTATIONS_SHARE * allowed)
    if rotations.last.joint.is_faint:
        return no_signal(pair, rotations.last.joint)
    if (wrong := rotations.error).value - 2 * wrong.error > allowed:
        reason = (
            f"Wrong rotations alone give the gate an error of {wrong.value:.2%} ± "
            f"{wrong.error:.2%}, and {allowed:.2%} is allowed beyond its coherence limit."
        )
        return Finding(
            "AMPLITUDE_DRIFT", reason, r2=rotations.last.r2, traces=rotations.last.traces
        )
    tally, budget = (
        ZX90ErrorBudget(tones, gate, rotations),
        pair.budget(_FIRST_SHOTS, _rest_lifetimes(pair)),
    )
    rng, times, is_slope = np.random.default_rng(context.seed), 1.0, False
    for _ in budget.rounds():
        seen = yield from measure_decays(
            tones.direction, gate, budget, rng, tally.expected, is_slope
        )
        if seen.joint.is_faint:
            if budget.retry_with_longer_rest():
                continue
            break
        tally.rounds.append(seen)
        room, sigma, allowed = _room(tally)
        if room > _SIGMAS * sigma:
            return (yield from _passed(tally))
        if not is_slope and _may_be_neighbours(tally):
            is_slope = True
            budget.add_shots(_SLOPE_SHOTS, margin=1.0)
            continue
        # More trains do nothing for the error of the rotations.
        is_patient = budget.spent_seconds < _PATIENT_SECONDS and _is_last(tally)
        share = _LAST_FINEST_SHARE if is_patient else _FINEST_SHARE
        finest = max(share * allowed / budget.precision, 1.4 * rotations.error.error)
        is_hopeless = sigma < finest or room + 1.5 * sigma < _SIGMAS * finest
        if room < -_SIGMAS * sigma if budget.is_fixed else is_hopeless:
            return _refused(tally)
        times = (sigma / max(room / (_SIGMAS + 0.5), finest)) ** 2
        so_far = sum((seen.losses.error / each.losses.error) ** 2 for each in tally.counted)
        # Where the trains differ by more than their shots, only new ones tell more.
        may_grow = room > sigma and seen.losses.error > tally.from_draw
        more = np.clip((times - 1) * so_far, 0.5, 2.0 if may_grow else 1.0)
        if not budget.add_shots(float(more), margin=1.0):
            break
    if not tally.rounds:
        return no_signal(pair, seen.joint)
    reason = f"{_errors(tally)} That is too rough to pass or refuse it.{budget.advice(times)}"
    return _finding("TOO_NOISY", reason, tally)


def _rest_lifetimes(pair: Pair) -> float:
    """Of the qubit that lives longer. The other gives most of the error and of its noise, so the
    further apart their lifetimes are, the less it pays to wait for the first."""
    shorter_us, longer_us = sorted(values.get("t1", 1.0) for values in pair.values.values())
    return max(2 * math.sqrt(shorter_us / longer_us), _LEAST_REST_LIFETIMES)


def _room(tally: ZX90ErrorBudget) -> tuple[float, float, float]:
    """How far the error lies below the most that is allowed, one sigma of that, and the allowed
    excess."""
    error, limit = tally.error, tally.limit
    limits = np.array([limit.value, limit.value + limit.error])
    allowed, higher = allowed_excess(tally.tones.direction.pair, limits).tolist()
    moved = limit.error + higher - allowed
    return limit.value + allowed - error.value, math.hypot(error.error, moved), allowed


def _is_last(tally: ZX90ErrorBudget) -> bool:
    """Whether no gate with a much better chance could replace this one."""
    drive = drive_of(tally.tones.direction, tally.gate)
    return drive.is_searched or all(each.is_hopeless for each in drives_after(drive))


def _may_be_neighbours(tally: ZX90ErrorBudget) -> bool:
    """Whether the error is too high for more of the same shots to pass it, but by no more than
    warm neighbours can add."""
    room, sigma, allowed = _room(tally)
    return -_MOST_FROM_NEIGHBOURS * tally.error.value - 2 * sigma < room < allowed / 2 - sigma / 2


def _errors(tally: ZX90ErrorBudget) -> str:
    error, limit = tally.error, tally.limit
    return (
        f"The gate's error is {error.value:.2%} ± {error.error:.2%}, and its coherence limit "
        f"{limit.value:.2%} ± {limit.error:.2%}."
    )


def _passed(tally: ZX90ErrorBudget) -> Generator[Program, Readings, Finding]:
    parity = yield from least_parity(tally.tones.direction, tally.gate)
    if parity.value < _LEAST_PARITY:
        reason = (
            f"One gate leaves a parity of {parity.value:.2f} ± {parity.error:.2f}, where a ZX90 "
            "leaves 1. It turns a qubit by half a turn too much or too little."
        )
        return _finding("AMPLITUDE_DRIFT", reason, tally)
    room, sigma, allowed = _room(tally)
    gain = f"Calibrating more would gain at most {max(allowed - room, 0.0) + 2 * sigma:.2%}."
    reason = f"{_errors(tally)} {gain} {leakage_phrase(tally.leakage, 'a gate')}"
    return _finding(SUCCESS, reason, tally)


def _refused(tally: ZX90ErrorBudget) -> Finding:
    """Says what to change."""
    tones, allowed = tally.tones, _room(tally)[2]
    drive, leakage = drive_of(tones.direction, tally.gate), tally.leakage
    excess = tally.error.value - tally.limit.value
    if (turned := tally.rotations.error.value) > max(_COHERENT_SHARE * allowed, excess / 2):
        status, cause = "AMPLITUDE_DRIFT", f"Wrong rotations make {turned:.2%} of it."
    elif drive.collision:
        status, cause = "COLLISION", drive.remark
    elif leakage.value > max(3 * leakage.error, excess / 4):
        status, cause = "LEAKAGE", f"Q{tally.gate.control} leaves its two levels."
    elif drive.is_limited_by_zz:
        status, cause = "PARASITIC_ZZ", drive.remark
    else:
        status, cause = "BEYOND_COHERENCE", "Its rotations are right, so the drive adds decay."
    reason = (
        f"{_errors(tally)} The excess may be over the {allowed:.2%} allowed. {cause} "
        f"{leakage_phrase(leakage, 'a gate')}"
    )
    return _finding(status, reason, tally)


def _finding(status: str, reason: str, tally: ZX90ErrorBudget) -> Finding:
    traces = traces_of(tally.gate, tally.counted, tally.rates, tally.limit_rates)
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
        traces=(*traces, *tally.rotations.last.traces),
    )


TASK = Task(SPEC, measure)
