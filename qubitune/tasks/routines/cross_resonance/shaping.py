"""The setting of least error, for a response of the target that is known.

The phase and the tone's Y part level the two rotations' axes, and the length sets their angle.
Static ZZ tilts them to Z. The tone's beta takes out what they share of that, and the right rotary
tone takes out the rest.
"""

import numpy as np

from qubitune.tasks.routines.cross_resonance import response as r
from qubitune.tasks.routines.cross_resonance.direction import Direction
from qubitune.tasks.routines.cross_resonance.rotations import Array, least_squares

# How often the rotary tone turns the target in one half.
_ROTARY_TURNS = np.arange(0.5, 6.01, 1 / 12)
_FASTEST_ROTARY_GHZ, _LARGEST_BETA_NS = 0.04, 2.5
# Where the error is the same, these prefer a small tone and beta, and the rotary tone last played.
_ERROR_AT_FASTEST, _ERROR_PER_BETA_SQUARED, _ERROR_PER_TURN_SQUARED = 1e-4, 2e-5, 3e-3


def first_setting(direction: Direction, unknowns: Array, ramp_ns: float) -> r.Setting:
    common_ghz, zx_ghz = unknowns[: r.SHIFT_0].view(complex)
    length_ns, phase_rad = 1 / (8 * abs(zx_ghz)), -np.angle(zx_ghz)
    per_amplitude = direction.rabi_ghz_per_amplitude[direction.target]
    cancel = -common_ghz * np.exp(1j * phase_rad) / per_amplitude
    rotary_ghz = _ROTARY_TURNS / length_ns
    rotary_ghz = np.append(0.0, rotary_ghz[rotary_ghz <= _FASTEST_ROTARY_GHZ])
    # Against the cancelling tone, so that the two together are small.
    tones = cancel - np.copysign(rotary_ghz, cancel.real) / per_amplitude
    start = r.Setting(phase_rad, tones, 0.0, length_ns + ramp_ns, ramp_ns)
    costs = _ERROR_AT_FASTEST * (rotary_ghz / _FASTEST_ROTARY_GHZ) ** 2
    return _on_grid(direction, unknowns, _best(direction, unknowns, start, costs, False), ramp_ns)


def next_setting(
    direction: Direction, unknowns: Array, last: r.Setting, ramp_ns: float
) -> r.Setting:
    """Near the last one, where the model has been fitted."""
    turns = np.linspace(-0.3, 0.3, 25)
    per_turn = 1 / (
        direction.rabi_ghz_per_amplitude[direction.target] * (last.duration_ns - last.ramp_ns)
    )
    start = last._replace(tone=np.asarray(last.tone + turns * per_turn, dtype=complex))
    best = _best(direction, unknowns, start, _ERROR_PER_TURN_SQUARED * turns**2, True)
    if (
        abs(float(best.ramp_ns) - ramp_ns)
        < 0.75 * direction.pair.context.capabilities.sample_period_ns
    ):
        return best
    return _on_grid(direction, unknowns, best, ramp_ns)


def _on_grid(
    direction: Direction, unknowns: Array, setting: r.Setting, ramp_ns: float
) -> r.Setting:
    """The duration must be on the grid, so the ramp makes up the difference. The amplitude would
    do that badly, since the rate hardly grows with a strong drive."""
    length_ns = setting.duration_ns - setting.ramp_ns
    duration_ns = float(direction.pair.context.on_grid(length_ns + ramp_ns))
    start = setting._replace(duration_ns=duration_ns, ramp_ns=duration_ns - length_ns)
    return _best(direction, unknowns, start, np.zeros(1), True)


def _best(
    direction: Direction, unknowns: Array, start: r.Setting, costs: Array, keeps_duration: bool
) -> r.Setting:
    """Solves for all else at each rotary tone of `start`, whose `costs` add to the error."""
    length_ns = float(start.duration_ns - start.ramp_ns)
    per_turn = 1 / (direction.rabi_ghz_per_amplitude[direction.target] * length_ns)

    def moved(by: Array) -> r.Setting:
        phase_rad, across, beta, longer_ns = np.moveaxis(by, -1, 0)
        ramp_ns = start.ramp_ns - longer_ns * keeps_duration
        duration_ns = start.duration_ns + longer_ns * (not keeps_duration)
        # The crosstalk turns with the cross tone, and what cancels it must follow.
        common = complex(*unknowns[: r.ZX]) * per_turn * length_ns * np.exp(1j * start.phase_rad)
        tone = start.tone + 1j * across - common * np.expm1(1j * phase_rad)
        return r.Setting(
            start.phase_rad + phase_rad, tone, start.tone_beta + beta, duration_ns, ramp_ns
        )

    scales = np.array([0.1, 0.02 * per_turn, 0.5, 0.05 * length_ns])

    def residuals(by: Array) -> Array:
        setting = moved(by)
        errors = r.gate_errors(direction, unknowns, setting).reshape(*by.shape[:-1], 6)
        beta = np.sqrt(_ERROR_PER_BETA_SQUARED) * np.asarray(setting.tone_beta)[..., None]
        # Where a setting hardly acts, it should not move far on a guess.
        return np.concatenate(
            (np.sqrt(0.1) * errors, beta, 2e-3 * by[..., :2] / scales[:2]), axis=-1
        )

    by, _ = least_squares(residuals, np.zeros((len(costs), 4)), scales, steps=4)
    solved = r.Setting._make(np.broadcast_arrays(*moved(by)))
    costs = costs + (residuals(by) ** 2).sum(axis=-1)
    costs += r.coherent_error(r.wander_errors(direction, unknowns, solved))
    steepest = np.pi * np.abs(solved.tone_beta) / np.maximum(solved.ramp_ns, 1.0)
    peak = np.abs(solved.tone) * np.maximum(1, 1.05 * np.hypot(0.5, steepest / 2))
    too_large = peak > 0.9 * direction.max_amplitude(direction.target)
    costs += too_large * (1 + peak) + (np.abs(solved.tone_beta) > _LARGEST_BETA_NS)
    return r.Setting._make(np.asarray(each)[costs.argmin()].item() for each in solved)
