"""Finds the cross tone's phase and the cancelling tone, in one direction or else the other."""

from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import NamedTuple

from qubitune.hardware.program import Program, Readings
from qubitune.model.statuses import FitReliability
from qubitune.tasks.routines.cross_resonance import response as r
from qubitune.tasks.routines.cross_resonance.drives import (
    SLOWEST_ZX_GHZ,
    Drive,
    probing_amplitude,
    short_ramp_ns,
)
from qubitune.tasks.routines.cross_resonance.rotations import Array
from qubitune.tasks.routines.cross_resonance.tomography import (
    Tomogram,
    measure_rotary_tomogram,
    measure_tomogram,
)
from qubitune.tasks.routines.cross_resonance.tones import MOST_CANCEL, Tones, most_tone
from qubitune.tasks.routines.pairs.joint_readout import no_signal
from qubitune.tasks.routines.shot_budget import ShotBudget
from qubitune.tasks.task import Finding

_MOST_ROUNDS = 9
# Of the ZX rate: what error amplification can take over from.
_RATE_ERROR, _LAST_CORRECTION = 0.12, 1.5
# A searched gate's rotary tone is about this fast.
_ROTARY_GHZ = 0.012
# The rotary tone's gains are seen over this many turns, where the cross tone hardly acts. Its
# ramps are long enough for a line 40 MHz away.
_ROTARY_TURNS, _FAINT_SHARE, _ROTARY_RAMP_NS = 8, 1e-3, 30.0
# Near a collision, the qubits share a tenth of each other.
_UNKNOWN_GAIN, _NO_SHIFT_GHZ = 0.04, 1e-6
# Rates from another amplitude may be this many times as far off as those from their own.
_SCALED_DOUBT = 2.0
_MOST_MISFIT, _MOST_FLIPPED = 3.0, 0.15
# Faster than this share of its anharmonicity, the target no longer turns as two levels do.
_FASTEST_SHARE = 0.3
# How far compression may move the crosstalk from one amplitude to another, and a fit's error.
_SCALING_ERROR, _CORRECTION_ERROR = 0.4, 0.25


class Cancelled(NamedTuple):
    tones: Tones
    tomogram: Tomogram
    detour: str = ""
    """Why a direction that was tried before failed."""


def cancel_any(
    drives: Sequence[Drive], budget: ShotBudget, known: Tones | None = None
) -> Generator[Program, Readings, Cancelled | Finding]:
    """With the first drive that works. `known` are the first one's tones, from an earlier run."""
    failures: list[Finding] = []
    for drive in drives:
        found = yield from _cancel(drive, budget, None if failures else known)
        if isinstance(found, Cancelled):
            return found._replace(detour=" ".join(each.reason for each in failures))
        if found.status == "NO_SIGNAL":
            return found
        failures.append(found)
    reason = " ".join(each.reason for each in failures)
    return replace(failures[0], reason=reason + " No other direction is left." * (len(drives) < 2))


def _cancel(
    drive: Drive, budget: ShotBudget, known: Tones | None
) -> Generator[Program, Readings, Cancelled | Finding]:
    direction, amplitude = drive.direction, probing_amplitude(drive)
    if drive.is_hopeless:
        return _failure(drive, "COLLISION", f"no drive can pass. {drive.remark[:-1]}")
    tones = (known or Tones(direction, complex(drive.amplitude), 0j, drive.zx_ghz)).at(amplitude)
    per_amplitude = direction.rabi_ghz_per_amplitude[direction.target]
    most_cancel = MOST_CANCEL * direction.max_amplitude(direction.target)
    two_level_ghz = -_FASTEST_SHARE * direction.anharmonicity_ghz(direction.target)
    any_ghz = min(float(direction.control_rabi_ghz(amplitude)), two_level_ghz)
    doubt_ghz = 0.1 * abs(tones.cancel) * per_amplitude if known else any_ghz
    ramp_ns, is_lost = short_ramp_ns(direction, amplitude), False
    for _ in range(_MOST_ROUNDS):
        fastest_ghz = doubt_ghz + 3 * tones.zx_ghz + 2 * abs(direction.static_zz_ghz[0])
        seen = yield from measure_tomogram(tones, ramp_ns, fastest_ghz, budget)
        if seen.joint.is_faint:
            return no_signal(direction.pair, seen.joint)
        if seen.misfit > _MOST_MISFIT or seen.flipped > _MOST_FLIPPED:
            if is_lost and abs(tones.cross) < amplitude / 4:
                break
            # A weaker tone turns the target slowly enough to follow, whatever the crosstalk.
            tones = _scaled(tones, 1 / 3 if doubt_ghz == any_ghz else 1.0)
            doubt_ghz, is_lost = any_ghz, True
            continue
        before, tones, is_lost = tones, tones.corrected(seen.unknowns), False
        moved_ghz = per_amplitude * abs(tones.cancel / tones.cross - before.cancel / before.cross)
        moved_ghz *= abs(tones.cross)
        error_ghz = float(seen.errors[: r.SHIFT_0].max())
        amplitude = min(amplitude, most_cancel * abs(tones.cross) / max(abs(tones.cancel), 1e-9))
        growth = min(amplitude / abs(tones.cross), 3.0)
        doubt_ghz = _CORRECTION_ERROR * moved_ghz + 4 * error_ghz
        if abs(growth - 1) > 0.1:
            doubt_ghz = (
                growth * doubt_ghz + _SCALING_ERROR * abs(tones.cancel) * per_amplitude * growth
            )
            tones = _scaled(tones, growth)
        elif tones.zx_ghz + 2 * error_ghz < SLOWEST_ZX_GHZ:
            return _too_weak(drive, tones, seen)
        elif moved_ghz < _LAST_CORRECTION * tones.zx_ghz and error_ghz < _RATE_ERROR * tones.zx_ghz:
            return Cancelled(tones.at(min(drive.amplitude, abs(tones.cross))), seen)
        elif moved_ghz < 4 * error_ghz and tones.zx_ghz > before.zx_ghz / 2:
            budget.add_shots(min((error_ghz / (_RATE_ERROR * tones.zx_ghz)) ** 2, 4.0))
        tones = tones._replace(zx_ghz=max(tones.zx_ghz, error_ghz, SLOWEST_ZX_GHZ / 2))
    return _unsettled(drive, tones, seen)


def with_rotary_gains(tones: Tones, budget: ShotBudget) -> Generator[Program, Readings, Tones]:
    """The control's state changes what a rotary tone does by a few percent, which can be as much
    as all of a gate's ZX. Tomography under such a tone, with next to no cross tone, shows it."""
    direction = tones.direction
    rotary = min(
        _ROTARY_GHZ / direction.rabi_ghz_per_amplitude[direction.target], most_tone(direction)
    )
    faint = tones.at(_FAINT_SHARE * abs(tones.cross))
    setting = r.Setting(0.0, rotary, 0.0, _ROTARY_TURNS / _ROTARY_GHZ, _ROTARY_RAMP_NS)
    errors = faint.unknowns()[1]
    # Only the gains are kept, so they must also stand for the shifts that the tone makes.
    errors[r.SHIFT_0 : r.STATIC_ZZ], errors[r.GAIN :] = _NO_SHIFT_GHZ, _UNKNOWN_GAIN
    unknowns = yield from _response(faint, setting, errors, budget)
    return tones._replace(rotary_gains=tuple(unknowns[r.GAIN :].tolist()))


def response_under(
    tones: Tones, setting: r.Setting, budget: ShotBudget
) -> Generator[Program, Readings, Array]:
    """The unknowns under a gate's own tones. Over many turns, what was scaled from other tones can
    be further off than error amplification can tell from its mirror image."""
    return (yield from _response(tones, setting, _SCALED_DOUBT * tones.unknowns()[1], budget))


def _response(
    tones: Tones, setting: r.Setting, errors: Array, budget: ShotBudget
) -> Generator[Program, Readings, Array]:
    """If two tomograms do not fit, it is as expected."""
    for _ in range(2):
        seen = yield from measure_rotary_tomogram(tones, setting, errors, budget)
        if not seen.joint.is_faint and seen.misfit < _MOST_MISFIT:
            return seen.unknowns
    return tones.unknowns()[0]


def _scaled(tones: Tones, factor: float) -> Tones:
    return Tones(
        tones.direction, tones.cross * factor, tones.cancel * factor, tones.zx_ghz * factor
    )


def crosstalk_share(tones: Tones) -> float:
    """Of the control's Rabi rate, that which turns the target whatever the control's state."""
    rates = tones.direction.rabi_ghz_per_amplitude
    return (
        abs(tones.cancel / tones.cross)
        * rates[tones.direction.target]
        / rates[tones.direction.control]
    )


def _too_weak(drive: Drive, tones: Tones, seen: Tomogram) -> Finding:
    most_khz = 1e6 * (tones.zx_ghz + 2 * seen.errors[r.ZX])
    rate = f"ZX is under {most_khz:.0f} kHz at amplitude {abs(tones.cross):.2f}"
    if abs(tones.cross) < 0.9 * drive.amplitude:
        crosstalk = f"crosstalk of {crosstalk_share(tones):.0%} cannot be cancelled at full drive"
        return _failure(drive, "CROSSTALK", f"{crosstalk}, and {rate}", seen)
    needed = f"a gate needs {SLOWEST_ZX_GHZ * 1e6:.0f} kHz"
    return _failure(
        drive, "WEAK_ZX", f"{rate}, and {needed}: the coupling is weak or missing", seen
    )


def _unsettled(drive: Drive, tones: Tones, seen: Tomogram) -> Finding:
    is_irregular = seen.misfit > _MOST_MISFIT or seen.flipped > _MOST_FLIPPED
    if is_irregular and (drive.collision or seen.flipped > _MOST_FLIPPED):
        return _failure(drive, "COLLISION", f"the qubits do not turn steadily: {drive.lines}", seen)
    if is_irregular:
        what = "the target follows no steady rotation, even under a weak tone"
        return _failure(drive, "LARGE_IX", what, seen)
    if seen.errors[r.ZX] > _RATE_ERROR * tones.zx_ghz:
        what = f"ZX is {tones.zx_ghz * 1e6:.0f} ± {seen.errors[r.ZX] * 1e6:.0f} kHz"
        return _failure(drive, "WEAK_ZX", f"{what}, too slow for these qubits' lifetimes", seen)
    what = f"the tone against crosstalk of {crosstalk_share(tones):.0%} does not settle"
    return _failure(drive, "CROSSTALK", what, seen)


def _failure(drive: Drive, status: str, what: str, seen: Tomogram | None = None) -> Finding:
    reason = f"With Q{drive.direction.control} as the control, {what}."
    if seen is None:
        return Finding(status, reason, reliability=FitReliability.NO_FIT)
    return Finding(status, reason, r2=seen.r2, traces=seen.traces)
