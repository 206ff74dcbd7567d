"""CreateZX90: the echoed gate, from trains that amplify each of its coherent errors."""

import math
from typing import NamedTuple

import numpy as np

from qubitune.hardware.zx90 import ZX90
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import RunParameter, TaskSpec
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.cross_resonance import response as r
from qubitune.tasks.routines.cross_resonance.amplification import Amplified, amplify
from qubitune.tasks.routines.cross_resonance.cancelling import Cancelled, cancel_any
from qubitune.tasks.routines.cross_resonance.decay import allowed_excess, limit_phrase, stored_limit
from qubitune.tasks.routines.cross_resonance.direction import COUPLING_HINTS
from qubitune.tasks.routines.cross_resonance.drives import (
    SLOWEST_ZX_GHZ,
    drive_of,
    drives_after,
    measured_drive,
)
from qubitune.tasks.routines.cross_resonance.rotations import Array, least_squares
from qubitune.tasks.routines.cross_resonance.rounds import leakage_phrase
from qubitune.tasks.routines.cross_resonance.shaping import first_setting, next_setting
from qubitune.tasks.routines.cross_resonance.tones import (
    SETTING_INPUTS,
    UNVERIFIED_OUTPUTS,
    Tones,
    as_estimates,
    forbidden,
)
from qubitune.tasks.routines.pairs.joint_readout import no_signal
from qubitune.tasks.routines.pairs.pair import GATE_QUBIT_INPUTS, Pair
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS, ShotBudget
from qubitune.tasks.task import Context, Finding, Rounds, Task

_FIRST_SHOTS, _MOST_ROUNDS = 32, 8
# Of the excess error that a gate is allowed: what may stay unknown, and what may stay uncorrected.
_UNKNOWN_SHARE, _LEFT_SHARE = 0.06, 0.5
# A correction may miss by this share of itself, since the model is not exact.
_CORRECTION_ERROR = 0.2
# A gate with a larger coherence limit entangles too little to be worth checking.
_LARGEST_LIMIT = 0.2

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
        *settings.SHOT_PARAMETERS,
    ),
    typical_chip_seconds=1.3,
    typical_rounds=2.3,
    max_chip_seconds=MAX_CHIP_SECONDS,
)


class _Round(NamedTuple):
    setting: r.Setting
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
    if not context.run_parameters["other_drive"]:
        return (yield from _create(tones, budget))
    refused = drive_of(tones.direction, pair.stored_gate())
    if not (drives := drives_after(refused)):
        reason = f"No gentler drive and no other direction is left to try. {refused.remark}"
        return Finding("COLLISION", reason.strip(), reliability=FitReliability.NO_FIT)
    found = yield from cancel_any(drives, budget)
    return (yield from _create(found.tones, budget)) if isinstance(found, Cancelled) else found


def _create(tones: Tones, budget: ShotBudget) -> Rounds:
    direction = tones.direction
    ramp_ns = measured_drive(direction, abs(tones.cross), tones.zx_ghz).ramp_ns
    limit = stored_limit(direction, gate := tones.plain_gate(ramp_ns))
    if tones.zx_ghz < SLOWEST_ZX_GHZ or (direction.has_lifetimes and limit > _LARGEST_LIMIT):
        reason = f"The gate would take {gate.gate_ns:.0f} ns. {limit_phrase(direction, gate)}"
        return Finding("PULSE_TOO_LONG", reason, reliability=FitReliability.NO_FIT)
    allowed = float(allowed_excess(limit))
    aim = _UNKNOWN_SHARE * allowed / budget.precision**2
    unknowns, rounds, sharper = tones.unknowns()[0], [], 1.0
    setting = first_setting(direction, unknowns, ramp_ns)
    for _ in range(_MOST_ROUNDS):
        seen = yield from amplify(tones, tones.gate(setting), budget, sharper)
        if seen.joint.is_faint:
            return no_signal(direction.pair, seen.joint)
        rounds.append(_Round(setting, seen))
        unknowns = _fit(tones, rounds, unknowns)
        setting = next_setting(direction, unknowns, setting, ramp_ns)
        expected_rad = r.gate_errors(direction, unknowns, setting)
        moved_rad = np.hypot(seen.sigmas_rad, _CORRECTION_ERROR * (seen.errors_rad - expected_rad))
        if r.coherent_error(moved_rad) < aim:
            left = float(r.coherent_error(expected_rad))
            return _found(tones, tones.gate(setting), seen, left, aim, allowed)
        if (times := float(r.coherent_error(seen.sigmas_rad)) / (0.6 * aim)) > 1:
            sharper *= math.sqrt(min(times, 2.5))
            budget.add_shots(min(times, 2.5), margin=1.0)
    reason = (
        f"After {len(rounds)} corrections, the gate's coherent error is still {seen.error:.1e}, "
        f"give or take {r.coherent_error(seen.sigmas_rad):.0e}."
    )
    if (times := float(r.coherent_error(seen.sigmas_rad)) / aim) > 1 and budget.is_fixed:
        return Finding("TOO_NOISY", reason + budget.advice(times), r2=seen.r2, traces=seen.traces)
    return Finding("NONLINEARITY", reason, r2=seen.r2, traces=seen.traces)


def _fit(tones: Tones, rounds: list[_Round], guess: Array) -> Array:
    """The response that explains all rounds. Each counts for less as later ones come."""
    prior, prior_errors = tones.unknowns()
    played = r.Setting._make(map(np.array, zip(*(each.setting for each in rounds), strict=True)))
    errors_rad = np.array([each.seen.errors_rad for each in rounds])
    ageing = 1.5 ** np.arange(len(rounds))[::-1, None, None]
    sigmas_rad = ageing * np.array([each.sigmas_rad for each in rounds])

    def residuals(unknowns: Array) -> Array:
        model_rad = r.gate_errors(tones.direction, unknowns[..., None, :], played)
        misses = ((model_rad - errors_rad) / sigmas_rad).reshape(*unknowns.shape[:-1], -1)
        # The gate itself is better evidence than what was expected of it.
        return np.concatenate((misses, (unknowns - prior) / (3 * prior_errors)), axis=-1)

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
    metrics = {"coherent_error": left + aim}
    return Finding(SUCCESS, reason, as_estimates(values), seen.r2, metrics, traces=seen.traces)


TASK = Task(SPEC, measure)
