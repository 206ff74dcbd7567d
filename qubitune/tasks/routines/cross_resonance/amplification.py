"""Trains of gates that each add up one of the gate's coherent errors."""

from collections.abc import Generator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qubitune.hardware.program import Align, Loop, Program, Readings, Repeat
from qubitune.hardware.zx90 import ZX90
from qubitune.tasks.routines.cross_resonance import response as r
from qubitune.tasks.routines.cross_resonance.rotations import Array
from qubitune.tasks.routines.cross_resonance.tones import Tones
from qubitune.tasks.routines.pairs.joint_readout import Joint
from qubitune.tasks.routines.pairs.rounds import leaked, measure_to
from qubitune.tasks.routines.shot_budget import ShotBudget
from qubitune.tasks.task import Estimate, Trace

ERRORS = ("Angle", "Tilt to Y", "Tilt to Z")

_POINT_SIGMA, _MOST_GATES, _HALF_POINTS = 0.18, 24, 8
# Beyond this, the shortest train no longer tells an error from its mirror image.
_LARGEST_RAD = 0.78
_GRID_RAD = np.linspace(-_LARGEST_RAD, _LARGEST_RAD, 1561)
_SIDES = np.array([1.0, -1.0])


class Amplified(NamedTuple):
    joint: Joint
    errors_rad: Array
    """As `response.gate_errors` has them."""
    sigmas_rad: Array
    after_half: tuple[Array, float]
    """The target's Y and Z after one half, for the control's 0 and 1, and one sigma of each."""
    r2: float
    leakage: Estimate
    """Of one gate."""
    traces: tuple[Trace, ...]

    @property
    def error(self) -> float:
        """Of the gate, less what the noise of this measurement adds."""
        return max(
            float(r.coherent_error(self.errors_rad) - r.coherent_error(self.sigmas_rad)), 0.0
        )


def negated(gate: ZX90) -> ZX90:
    """It turns the target the other way."""
    return replace(gate, cross=-gate.cross, tone=-gate.tone)


def amplify(
    tones: Tones, gate: ZX90, budget: ShotBudget, sharper: float = 1.0
) -> Generator[Program, Readings, Amplified]:
    direction, pair, target = tones.direction, tones.direction.pair, gate.target
    wander_rad = r.wander_errors(direction, tones.unknowns()[0], r.Setting.of(gate))
    wander_rad = np.sqrt(np.mean(wander_rad**2, axis=0))
    # The echo's flips take contrast too, since a plain train may add up what one gate cancels.
    from_echo = direction.echo_errors.flips + direction.echo_errors.others
    fading = direction.fading_per_ns * float(gate.gate_ns) + from_echo
    most_pairs = np.clip(0.4 / (fading + wander_rad.max()), 2, _MOST_GATES / 2)
    pairs = np.unique(np.geomspace(1, most_pairs, 4).round().astype(int))

    states, sides = r.SIGNS[None, :, None], _SIDES[None, None, :]
    # The angle adds up in a plain train. Between gates of opposite sign only the tilt to Z is
    # left, and between π pulses about Y only that to Y. The target starts across the axis that
    # this error turns it about, and is read where it has moved to.
    flip = direction.half_turn(np.pi / 2, states < 0)
    trains = (
        (2 * gate.steps(), 0 * states, 0.0, -states * (-1.0) ** pairs[:, None, None]),
        (2 * (*gate.steps(), flip), -states, -np.pi / 2, 1.0),
        ((*gate.steps(), *negated(gate).steps()), states, -np.pi / 2, states),
    )
    sweeps = [
        pair.sweep(
            pair.x180(gate.control, where=states < 0),
            Align(),
            direction.quarter_turn(np.where(lean < 0, np.pi, 0.0), np.abs(lean) / 2, states < 0),
            Align(),
            Repeat(steps, pairs[:, None, None]),
            Align(),
            direction.quarter_turn(basis_rad + np.pi * (sides * sign < 0), True, states < 0),
            loops=(Loop("gates", len(pairs)), Loop("control", 2), Loop("side", 2)),
        )
        for steps, lean, basis_rad, sign in trains
    ]
    # One half alone shows how far the rotary tone turns the target, which no train does.
    flipped, read = np.divmod(np.arange(_HALF_POINTS), 4)
    start = pair.x180(target, where=read == 3), Align(), pair.x180(gate.control, where=flipped)
    end = direction.quarter_turn(np.pi * (read == 1), read < 2, flipped)
    sweeps.append(pair.sweep(*start, *gate.half(), end))
    joint = yield from measure_to(_POINT_SIGMA / sharper, pair, budget, target, *sweeps)
    return _fit(tones, joint, 2.0 * pairs, fading, wander_rad)


def _fit(tones: Tones, whole: Joint, gates: Array, fading: float, wander_rad: Array) -> Amplified:
    direction, joint, half = (
        tones.direction,
        whole.part(slice(-_HALF_POINTS)),
        whole.part(slice(-_HALF_POINTS, None)),
    )
    control, target = map(direction.pair.column, (direction.control, direction.target))
    after_half = (half.z / half.start)[:, target].reshape(2, 2, 2) @ _SIDES / 2
    half_sigma = float(np.mean((half.sigma / half.start)[:, target])) / np.sqrt(2)
    # Axes: the control's state, the error, the train's length, and the last pulse's side.
    z, sigma, start = (
        each[:, target].reshape(3, -1, 2, 2).transpose(2, 0, 1, 3) for each in joint[:3]
    )
    seen = z @ _SIDES / start.sum(axis=-1)
    sigma = np.sqrt(np.mean(sigma**2, axis=(-2, -1), keepdims=True)[..., 0] * 2) / start.sum(
        axis=-1
    )

    def contrast(counts: Array) -> Array:
        # A warm control is in its other state for some shots.
        return np.asarray(0.92 * np.exp(-fading * counts - np.outer(wander_rad, counts) ** 2 / 2))

    curves = contrast(gates) * np.sin(np.multiply.outer(_GRID_RAD, gates))[:, None, None]
    misfits = (((curves - seen) / sigma) ** 2).sum(axis=-1)
    # The mean and spread under the likelihood, which a second good value widens.
    weights = np.exp((misfits.min(axis=0) - misfits) / (2 * np.maximum(misfits.min(axis=0) / 6, 1)))
    weights /= weights.sum(axis=0)
    errors_rad = np.tensordot(_GRID_RAD, weights, 1)
    sigmas_rad = np.sqrt(np.maximum(np.tensordot(_GRID_RAD**2, weights, 1) - errors_rad**2, 1e-7))
    fitted = contrast(gates) * np.sin(errors_rad[..., None] * gates)
    traces = tuple(
        Trace(
            f"Control Q{direction.control} in {state}",
            "gates",
            gates,
            seen[state, at],
            fitted[state, at],
            y_label="sine of the summed error",
            sigma=sigma[state, at],
            model=lambda x, at=at, rad=errors_rad[state, at]: contrast(x)[at] * np.sin(rad * x),  # type: ignore[misc]
            panel=name,
            x_span=(0,),
            y_span=(-1, 1),
        )
        for at, name in enumerate(ERRORS)
        for state in range(2)
    )
    counts = np.broadcast_to(gates[:, None], (3, len(gates), 4)).ravel()
    is_long = counts >= gates[-2]
    leakage = Estimate(*(each / counts[is_long].mean() for each in leaked(joint, control, is_long)))
    # A right gate gives a flat line, so the residuals are set against a full swing.
    r2 = 1 - 2 * float(np.mean((fitted - seen) ** 2))
    return Amplified(joint, errors_rad, sigmas_rad, (after_half, half_sigma), r2, leakage, traces)
