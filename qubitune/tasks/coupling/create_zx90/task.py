"""Makes the echoed gate, from trains that amplify each of its coherent errors.

Sequence: trains of gates for the angle, with the target's π about Y between them for the tilt to Y,
    and of alternating sign for the tilt to Z (`cross_resonance/amplification.py`).
Model: `A(n) · sin(n·ε)`, with ε the error of one gate and A(n) from the lifetimes.
Accepted if: the corrections settle, and leave under half of the excess that CheckZX90 allows.
"""

import math
from typing import NamedTuple

import numpy as np

from qubitune.hardware.zx90 import ZX90
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import RunParameter, TaskSpec
from qubitune.tasks.analysis.fitting.gauss_newton import least_squares
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.cross_resonance import response as r
from qubitune.tasks.routines.cross_resonance.amplification import Amplified, amplify
from qubitune.tasks.routines.cross_resonance.cancelling import (
    Cancelled,
    cancel_any,
    response_under,
    with_rotary_gains,
)
from qubitune.tasks.routines.cross_resonance.decay import (
    limit_phrase,
    stored_limit,
)
from qubitune.tasks.routines.cross_resonance.design import Design, best_design, needs_search
from qubitune.tasks.routines.cross_resonance.direction import COUPLING_HINTS
from qubitune.tasks.routines.cross_resonance.drives import (
    LARGEST_LIMIT,
    SLOWEST_ZX_GHZ,
    Drive,
    best,
    drive_of,
    drives_after,
    drives_of,
)
from qubitune.tasks.routines.cross_resonance.rotations import Array, bloch_vectors
from qubitune.tasks.routines.cross_resonance.search import Searched
from qubitune.tasks.routines.cross_resonance.tones import (
    SETTING_INPUTS,
    UNVERIFIED_OUTPUTS,
    Tones,
    as_estimates,
    forbidden,
)
from qubitune.tasks.routines.pairs.coherence_limit import MAX_EXCESS, allowed_excess
from qubitune.tasks.routines.pairs.joint_readout import no_signal
from qubitune.tasks.routines.pairs.pair import GATE_QUBIT_INPUTS, Pair
from qubitune.tasks.routines.pairs.rounds import leakage_phrase
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS, ShotBudget
from qubitune.tasks.task import Context, Finding, Rounds, Task

_FIRST_SHOTS, _MOST_ROUNDS = 32, 10
# Past this, it is not shot noise that keeps the trains from agreeing.
_SHARPEST = 2.5
# Of the excess error that a gate is allowed: what may stay unknown, and what may stay uncorrected.
_UNKNOWN_SHARE, _LEFT_SHARE = 0.06, 0.5
# After the last round, a gate this uncertain is still worth CheckZX90's verdict.
_LAST_UNKNOWN_SHARE = 0.3
# A correction may miss by this share of itself, since the model is not exact.
_CORRECTION_ERROR = 0.2
# A rotary tone that is corrected by more turns than this is played before it is believed.
_NEAR_TURNS = 0.25
# Decay and a warm control shorten the Bloch vector after one half by about this.
_HALF_ERROR, _GAIN_ERROR = 0.08, 0.004
# Of the stored gate's coherence limit, which it keeps when it is made again.
_KEPT_SHARE = 0.9
# With flips of this share of the allowed excess, the design has given up speed.
_SLOWING_SHARE = 0.35

SPEC = TaskSpec(
    name="CreateZX90",
    target="coupling",
    inputs=(*SETTING_INPUTS, *COUPLING_HINTS),
    qubit_inputs=GATE_QUBIT_INPUTS,
    outputs=UNVERIFIED_OUTPUTS,
    run_parameters=(
        RunParameter(
            name="other_drive",
            kind="bool",
            description="Gives the present drive up for a gentler one, or for the other direction.",
            default=False,
        ),
        MAX_EXCESS,
        *settings.SHOT_PARAMETERS,
    ),
    typical_chip_seconds=1.3,
    typical_rounds=2.3,
    max_chip_seconds=MAX_CHIP_SECONDS,
)


class _TrainRound(NamedTuple):
    design: Design
    seen: Amplified

    @property
    def sigmas_rad(self) -> Array:
        """As evidence of a corrected gate."""
        errors_rad = self.seen.errors_rad
        size_rad = np.hypot(errors_rad, math.sqrt(np.mean(errors_rad**2))) / math.sqrt(2)
        return np.asarray(np.hypot(self.seen.sigmas_rad, _CORRECTION_ERROR * size_rad))


def measure(context: Context) -> Rounds:
    pair = Pair(context)
    tones, budget = Tones.stored(pair), pair.budget(_FIRST_SHOTS)
    if finding := forbidden(pair, tones.direction) or tones.unplayable():
        return finding
    stored = drive_of(tones.direction, pair.stored_gate())
    if not context.run_parameters["other_drive"]:
        # A gate with a rotary tone was made here, and is as slow as it is for a reason.
        is_made = bool(context.inputs["rotary_amplitude"])
        least_limit = _KEPT_SHARE * stored.limit * is_made
        if not (is_made and stored.is_searched):
            return (yield from _create(tones, budget, least_limit))
        # The ZZ has done part of that gate's work, so its setting says too little of the tones.
        drives = [best(drives_of(tones.direction))]
    elif drives := drives_after(stored):
        least_limit = stored.next_limit
    else:
        return _no_drive_left(stored)
    found = yield from cancel_any(drives, budget)
    if not isinstance(found, Cancelled):
        return found
    finding = yield from _create(found.tones, budget, least_limit)
    is_last = finding.status == "PULSE_TOO_LONG" and context.run_parameters["other_drive"]
    return _no_drive_left(stored) if is_last else finding


def _no_drive_left(refused: Drive) -> Finding:
    reason = f"No gentler drive and no other direction is left to try. {refused.remark}"
    status = "COLLISION" if refused.remark else "NO_DRIVE_LEFT"
    return Finding(status, reason.strip(), reliability=FitReliability.NO_FIT)


def _create(tones: Tones, budget: ShotBudget, least_limit: float = 0.0) -> Rounds:
    tones = tones._replace(zx_ghz=max(tones.zx_ghz, SLOWEST_ZX_GHZ / 2))
    if needs_search(tones):
        tones = yield from with_rotary_gains(tones, budget)
    design = best_design(tones, least_limit)
    tones, direction, gate = design.tones, tones.direction, _gate(design)
    limit = stored_limit(direction, gate)
    is_too_slow = 8 * SLOWEST_ZX_GHZ * (gate.duration_ns - gate.ramp_ns) > 1
    if is_too_slow or (direction.has_lifetimes and limit > LARGEST_LIMIT):
        reason = f"The gate would take {gate.gate_ns:.0f} ns. {limit_phrase(direction, gate)}"
        return Finding("PULSE_TOO_LONG", reason, reliability=FitReliability.NO_FIT)
    allowed = float(allowed_excess(direction.pair, limit))
    aim = _UNKNOWN_SHARE * allowed / budget.precision**2
    prior = tones.unknowns()[0]
    if isinstance(design, Searched):
        prior = yield from response_under(tones, design.setting, budget)
        design = design.corrected(prior)
    unknowns, rounds, sharper = prior, [], 1.0
    per_amplitude = direction.rabi_ghz_per_amplitude[direction.target]
    for _ in range(_MOST_ROUNDS):
        seen = yield from amplify(tones.at(design.amplitude), _gate(design), budget, sharper)
        if seen.joint.is_faint:
            return no_signal(direction.pair, seen.joint)
        rounds.append(_TrainRound(design, seen))
        unknowns = _fit(tones, rounds, prior, unknowns)
        played, design = design.setting, design.corrected(unknowns)
        setting, there = design.setting, tones.unknowns_at(unknowns, design.amplitude)
        expected_rad = r.gate_errors(direction, there, setting)
        moved_rad = np.hypot(seen.sigmas_rad, _CORRECTION_ERROR * (seen.errors_rad - expected_rad))
        moved_ghz = abs(complex(setting.tone - played.tone)) * per_amplitude
        unknown = float(r.coherent_error(moved_rad))
        most = _LAST_UNKNOWN_SHARE * allowed if len(rounds) == _MOST_ROUNDS else aim
        if unknown < max(aim, most) and moved_ghz * setting.duration_ns < _NEAR_TURNS:
            left = float(r.coherent_error(expected_rad))
            found = tones.corrected(unknowns).at(design.amplitude)
            return _found(found, _gate(design), seen, left, max(aim, unknown), allowed)
        if (
            times := float(r.coherent_error(seen.sigmas_rad)) / (0.6 * aim)
        ) > 1 and sharper < _SHARPEST:
            sharper *= math.sqrt(min(times, 2.5))
            budget.add_shots(min(times, 2.5), margin=1.0)
    reason = (
        f"After {len(rounds)} corrections, the gate's coherent error is still {seen.error:.1e}, "
        f"give or take {r.coherent_error(seen.sigmas_rad):.0e}."
    )
    if (times := float(r.coherent_error(seen.sigmas_rad)) / aim) > 1 and budget.is_fixed:
        return Finding("TOO_NOISY", reason + budget.advice(times), r2=seen.r2, traces=seen.traces)
    return Finding("NONLINEARITY", reason, r2=seen.r2, traces=seen.traces)


def _gate(design: Design) -> ZX90:
    return design.tones.at(design.amplitude).gate(design.setting)


def _fit(tones: Tones, rounds: list[_TrainRound], prior: Array, guess: Array) -> Array:
    """The response that explains all rounds. Each counts for less as later ones come."""
    direction, prior_errors = tones.direction, tones.unknowns()[1]
    designs = [each.design for each in rounds]
    played = r.Setting._make(map(np.array, zip(*(each.setting for each in designs), strict=True)))
    growth = tones.unknowns_at(np.ones_like(prior), np.array([each.amplitude for each in designs]))
    errors_rad = np.array([each.seen.errors_rad for each in rounds])
    ageing = 1.5 ** np.arange(len(rounds))[::-1, None, None]
    sigmas_rad = ageing * np.array([each.sigmas_rad for each in rounds])
    halves, half_sigmas = map(
        np.array, zip(*(each.seen.after_half for each in rounds), strict=True)
    )
    half_sigmas = np.hypot(half_sigmas, _HALF_ERROR)[:, None, None]
    # The target's own compression, which is unknown, changes the rotary tone.
    tone_ghz = (
        abs(complex(designs[0].setting.tone)) * direction.rabi_ghz_per_amplitude[direction.target]
    )
    prior_errors[r.IX : r.ZX] += _GAIN_ERROR * tone_ghz

    def residuals(unknowns: Array) -> Array:
        known = growth * unknowns[..., None, :]
        half = r.halves(direction, known, played)
        model_rad = r.errors_of(r.echoed(direction, known, half))
        misses = ((model_rad - errors_rad) / sigmas_rad).reshape(*unknowns.shape[:-1], -1)
        turned = bloch_vectors(half)[..., 1:]
        strays = ((turned - halves) / half_sigmas).reshape(*unknowns.shape[:-1], -1)
        # The gate itself is better evidence than what was expected of it.
        return np.concatenate((misses, strays, (unknowns - prior) / (3 * prior_errors)), axis=-1)

    return least_squares(residuals, guess, prior_errors)[0]


def _found(
    tones: Tones, gate: ZX90, seen: Amplified, left: float, aim: float, allowed: float
) -> Finding:
    direction = tones.direction
    if left > _LEFT_SHARE * allowed:
        reason = (
            f"No setting leaves a coherent error below {left:.1e}, with a static ZZ of "
            f"{direction.static_zz_ghz[0] * 1e3:.2f} MHz. {limit_phrase(direction, gate)}"
        )
        return Finding("PARASITIC_ZZ", reason, r2=seen.r2, traces=seen.traces)
    values = tones.values(gate)
    rotary_mhz = 1e3 * values["rotary_amplitude"] * direction.rabi_ghz_per_amplitude[gate.target]
    reason = (
        f"With Q{gate.control} as the control, the gate takes {gate.gate_ns:.0f} ns, with ramps of "
        f"{gate.ramp_ns:.1f} ns and a rotary tone of {abs(rotary_mhz):.1f} MHz. Its rotations err "
        f"by about {left + aim:.0e}. {limit_phrase(direction, gate)} "
        f"{leakage_phrase(seen.leakage, 'a gate')}"
    )
    if direction.echo_errors.flips > _SLOWING_SHARE * allowed:
        reason += (
            " The static ZZ keeps it this slow: a faster gate would be further over its limit."
        )
    metrics = {"coherent_error": left + aim}
    return Finding(SUCCESS, reason, as_estimates(values), seen.r2, metrics, traces=seen.traces)


TASK = Task(SPEC, measure)
