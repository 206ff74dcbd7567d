"""Hamiltonian tomography: the target's path under a flat top, for the control's 0 and 1."""

import cmath
import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from qubitune.hardware.program import Align, Loop, Program, Readings
from qubitune.tasks.analysis import models
from qubitune.tasks.analysis.fitting.gauss_newton import least_squares
from qubitune.tasks.routines.cross_resonance import response as r
from qubitune.tasks.routines.cross_resonance.rotations import Array, bloch_vectors
from qubitune.tasks.routines.cross_resonance.tones import Tones
from qubitune.tasks.routines.pairs.joint_readout import Joint
from qubitune.tasks.routines.pairs.rounds import leaked, measure_to
from qubitune.tasks.routines.shot_budget import ShotBudget
from qubitune.tasks.task import Estimate, Trace

# From each length to the next, the angle stays known to well within a turn.
_LENGTH_RATIO, _POINT_SIGMA = 1.7, 0.18
# The ZX term turns the target by this much at the longest pulse, if the signal lasts.
_LONGEST_TURNS = 0.7
# Under a gate's tones, the longest pulse is this many of its halves.
_LONGEST_HALVES = 2.5
# What the model leaves out, and what a warm control mixes in of its other state.
_MODEL_ERROR, _USUAL_POLARISATION = 0.05, 0.94

_HEIGHTS, _PHASES = np.meshgrid(np.linspace(-0.96, 0.96, 13), np.arange(16) * np.pi / 8)
_AXES = np.stack(
    (*(np.sqrt(1 - _HEIGHTS**2) * f(_PHASES) for f in (np.cos, np.sin)), _HEIGHTS), axis=-1
).reshape(-1, 3)


class Tomogram(NamedTuple):
    joint: Joint
    unknowns: Array
    covariance: Array
    misfit: float
    """The residuals' mean square, in sigmas."""
    r2: float
    leakage: Estimate
    flipped: float
    """The share of shots in which the control did not stay in its state."""
    traces: tuple[Trace, ...]

    @property
    def errors(self) -> Array:
        return np.sqrt(np.diag(self.covariance))


def measure_tomogram(
    tones: Tones, ramp_ns: float, fastest_ghz: float, budget: ShotBudget
) -> Generator[Program, Readings, Tomogram]:
    """Under the cross tone and the cancelling tone. `fastest_ghz` is the fastest turn that must
    not be mistaken for another."""
    setting = r.Setting(np.angle(tones.cross), tones.cancel, 0.0, 0.0, ramp_ns)
    errors = tones.unknowns()[1]
    errors[: r.SHIFT_0] = fastest_ghz
    lengths_ns = _flat_lengths_ns(tones, fastest_ghz, _LONGEST_TURNS / tones.zx_ghz)
    return (yield from _measure(tones, setting, lengths_ns, fastest_ghz, errors, budget))


def measure_rotary_tomogram(
    tones: Tones, setting: r.Setting, prior_errors: Array, budget: ShotBudget
) -> Generator[Program, Readings, Tomogram]:
    """Under the tones of a gate, whose unknowns are expected to within those errors."""
    direction = tones.direction
    per_amplitude = direction.rabi_ghz_per_amplitude[direction.target]
    rotary_ghz = abs(_rotary(tones, setting)) * per_amplitude
    fastest_ghz = 1.3 * (rotary_ghz + tones.zx_ghz + abs(direction.static_zz_ghz[0]))
    lengths_ns = _flat_lengths_ns(tones, fastest_ghz, _LONGEST_HALVES * float(setting.duration_ns))
    return (yield from _measure(tones, setting, lengths_ns, fastest_ghz, prior_errors, budget))


def _rotary(tones: Tones, setting: r.Setting) -> complex:
    """What the target's tone has beyond the cancelling tone."""
    return complex(setting.tone) - tones.cancel_for(float(setting.phase_rad))


def _measure(
    tones: Tones,
    setting: r.Setting,
    flat_lengths_ns: Array,
    fastest_ghz: float,
    prior_errors: Array,
    budget: ShotBudget,
) -> Generator[Program, Readings, Tomogram]:
    direction, pair = tones.direction, tones.direction.pair
    durations_ns = pair.context.on_grid(2 * setting.ramp_ns + flat_lengths_ns)
    setting = setting._replace(duration_ns=durations_ns)
    played = tones.gate(setting._replace(duration_ns=durations_ns[:, None, None]))
    # X, Y and Z in turn, and with every other length their opposites, which cancels an offset.
    sides = (-1.0) ** np.arange(len(durations_ns))[:, None, None]
    phases_rad = np.array([-np.pi / 2, 0, 0]) + np.pi * (sides < 0)
    flipped = r.SIGNS[None, :, None] < 0
    sweep = pair.sweep(
        pair.x180(direction.control, where=flipped),
        *played.half(),
        direction.quarter_turn(phases_rad, np.array([[[1, 1, 0]]]), flipped),
        Align(),
        loops=(Loop("length", len(durations_ns)), Loop("control", 2), Loop("basis", 3)),
    )
    joint = yield from measure_to(_POINT_SIGMA, pair, budget, direction.target, sweep)
    return _fit(tones, setting, joint, np.where([1, 1, 0], sides, 1), fastest_ghz, prior_errors)


def _flat_lengths_ns(tones: Tones, fastest_ghz: float, wanted_ns: float) -> Array:
    direction = tones.direction
    longest_ns = min(wanted_ns, 0.5 / direction.fading_per_ns)
    shortest_ns = min(0.25 / fastest_ghz, longest_ns / 8)
    count = math.ceil(math.log(longest_ns / shortest_ns, _LENGTH_RATIO)) + 1
    return np.unique(direction.pair.context.on_grid(np.geomspace(shortest_ns, longest_ns, count)))


def _fit(
    tones: Tones,
    setting: r.Setting,
    joint: Joint,
    sides: Array,
    fastest_ghz: float,
    prior_errors: Array,
) -> Tomogram:
    direction, durations_ns = tones.direction, np.asarray(setting.duration_ns)
    control, target = map(direction.pair.column, (direction.control, direction.target))
    z, sigma, start = (each.reshape(-1, 2, 3, 2) for each in joint[:3])
    seen = sides * z[..., target] / start[..., target]
    sigma = np.hypot(sigma[..., target] / start[..., target], _MODEL_ERROR)
    strays = (1 - _USUAL_POLARISATION * start[..., control]) / 2

    def paths(unknowns: Array, lengths_ns: Array) -> Array:
        at = setting._replace(duration_ns=lengths_ns)
        pure = bloch_vectors(r.halves(direction, unknowns[..., None, :], at))
        return np.asarray(pure * models.decay(direction.fading_per_ns * lengths_ns)[:, None, None])

    def model(unknowns: Array) -> Array:
        pure = paths(unknowns, durations_ns)
        return np.asarray(pure + strays * (pure[..., ::-1, :] - pure))

    prior = tones.unknowns()[0]
    times_ns = durations_ns - setting.ramp_ns
    per_amplitude = direction.rabi_ghz_per_amplitude[direction.target]
    rotary_ghz = abs(_rotary(tones, setting)) * per_amplitude
    pushed_ghz = -(rotary_ghz**2) / (2 * direction.anharmonicity_ghz(direction.target))
    shifts_ghz = prior[r.STATIC_ZZ] * np.array([0, 1]) + pushed_ghz
    drives_ghz = [
        _search(
            times_ns,
            seen[:, at],
            fastest_ghz,
            shifts_ghz[at],
            prior_errors[r.SHIFT_0 : r.I_BULGE].max(),
        )
        for at in range(2)
    ]
    tone_ghz = setting.tone * per_amplitude
    back = cmath.rect(1, -float(setting.phase_rad))
    gained_ghz = _rotary(tones, setting) * per_amplitude * r.rotary_gains(prior)
    crossed_ghz = np.array(drives_ghz) - tone_ghz - gained_ghz
    rates = back * np.array([crossed_ghz.mean(), -np.diff(crossed_ghz)[0] / 2])
    guess = np.concatenate((rates.view(float), prior[r.SHIFT_0 :]))

    def residuals(unknowns: Array) -> Array:
        misses = ((model(unknowns) - seen) / sigma).reshape(*unknowns.shape[:-1], -1)
        return np.concatenate((misses, (unknowns - prior) / prior_errors), axis=-1)

    scales = np.concatenate(
        ([0.05 / times_ns.max() + 0.03 * np.abs(drives_ghz).min()] * 4, prior_errors[r.SHIFT_0 :])
    )
    unknowns, covariance = least_squares(residuals, guess, scales, steps=12)
    fitted = model(unknowns)
    misfit = float(np.mean(((fitted - seen) / sigma) ** 2))
    kept = z[..., control] * r.SIGNS[:, None] / start[..., control]
    relaxed = direction.decay_rates(direction.control)[0] * durations_ns.mean()
    traces = tuple(
        Trace(
            basis,
            "pulse length (ns)",
            durations_ns,
            seen[:, state, at],
            fitted[:, state, at],
            y_label=f"Q{direction.target}'s Bloch vector",
            sigma=sigma[:, state, at],
            model=lambda x, state=state, at=at: paths(unknowns, x)[:, state, at],  # type: ignore[misc]
            corrected=True,
            panel=f"Control Q{direction.control} in {state}",
            y_span=(-1, 1),
        )
        for state in range(2)
        for at, basis in enumerate("XYZ")
    )
    return Tomogram(
        joint,
        unknowns,
        covariance * max(misfit, 1),
        misfit,
        1 - float(np.mean((fitted - seen) ** 2) / np.var(seen)),
        leaked(joint, control, np.ones(seen.size, dtype=bool)),
        float(1 - kept.mean() - relaxed) / 2,
        traces,
    )


def _search(
    times_ns: Array, seen: Array, fastest_ghz: float, shift_ghz: float, shift_error_ghz: float
) -> complex:
    """The drive, of all steady rotations, whose path lies nearest to the Bloch vectors `seen`."""
    rates_ghz = np.arange(0, fastest_ghz, 0.04 / times_ns.max())
    angles_rad = 2 * np.pi * np.outer(rates_ghz, times_ns)
    along = _AXES * _AXES[:, 2:]
    scores = along @ seen.sum(axis=0) + np.cos(angles_rad) @ seen @ ([0, 0, 1] - along).T
    scores += np.sin(angles_rad) @ seen @ np.cross(_AXES, [0, 0, 1]).T
    off_ghz = np.outer(rates_ghz, _AXES[:, 2]) + shift_ghz
    scores -= _POINT_SIGMA**2 / 2 * (off_ghz / (shift_error_ghz + 0.1 * rates_ghz[:, None])) ** 2
    rate, axis = np.unravel_index(scores.argmax(), scores.shape)
    drive_ghz = complex(rates_ghz[rate] * complex(*_AXES[axis, :2]))
    if rates_ghz[rate] > 3 * (abs(shift_ghz) + shift_error_ghz):
        # Over many turns, the rate says more of the drive than the coarse axes do.
        return cmath.rect(math.sqrt(rates_ghz[rate] ** 2 - shift_ghz**2), cmath.phase(drive_ghz))
    return drive_ghz
