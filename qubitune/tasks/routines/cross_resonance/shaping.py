"""The setting of least error, for a response of the target that is known.

The phase and the tone's Y part level the two rotations' axes, and the length sets their angle.
Static ZZ tilts them to Z. The tone's beta takes out what they share of that, and the right rotary
tone takes out the rest.
"""

from collections.abc import Callable

import numpy as np

from qubitune.tasks.analysis.fitting.gauss_newton import least_squares
from qubitune.tasks.routines.cross_resonance import echo
from qubitune.tasks.routines.cross_resonance import response as r
from qubitune.tasks.routines.cross_resonance.rotations import Array
from qubitune.tasks.routines.cross_resonance.tones import Tones, most_tone

Cost = Callable[[Array, Array], Array]
"""Of settings, from their durations and their errors."""

# How often the rotary tone turns the target in one half: a whole number, and one of these.
_PART_TURNS = np.arange(-0.5, 0.49, 0.1)
_FASTEST_ROTARY_GHZ, _MOST_TURNS = 0.04, 40
# Of the ramp, and within the bounds of the stored parameter.
_LARGEST_BETA_SHARE, _LARGEST_BETA_NS = 0.35, 9.5
# Where the error is the same, these prefer a small tone and beta, and few turns, which a drift of
# the line's gain would move.
_ERROR_AT_FASTEST, _ERROR_PER_BETA_SHARE_SQUARED, _ERROR_PER_TURN_SQUARED = 1e-4, 1e-3, 5e-7
# And this the rotary tone last played, near which the model has been fitted.
_ERROR_PER_MOVED_TURN_SQUARED = 3e-3
_MOST_REGRIDS = 3


def first_setting(
    tones: Tones, unknowns: Array, ramp_ns: float, cost: Cost
) -> tuple[r.Setting, float]:
    """With its cost. Its duration is not yet on the time grid."""
    direction, (common_ghz, zx_ghz) = tones.direction, unknowns[: r.SHIFT_0].view(complex)
    turns, length_ns = _rotary_turns(abs(zx_ghz), unknowns[r.STATIC_ZZ], unknowns[r.UNEVEN])
    phase_rad = -np.angle(zx_ghz)
    tone_ghz = turns / length_ns / (1 + unknowns[r.GAIN]) - common_ghz * np.exp(1j * phase_rad)
    ramps_ns = np.minimum(ramp_ns, 0.9 * length_ns)
    tone = tone_ghz / direction.rabi_ghz_per_amplitude[direction.target]
    start = r.Setting(phase_rad, tone, 0.0, length_ns + ramps_ns, ramps_ns)
    solved, errors = _solved(tones, unknowns, start, keeps_duration=False)
    errors += _ERROR_AT_FASTEST * np.abs(tone_ghz / _FASTEST_ROTARY_GHZ) ** 2
    costs = cost(np.asarray(solved.duration_ns), errors + _ERROR_PER_TURN_SQUARED * turns**2)
    return _one(solved, costs), float(costs.min())


def next_setting(tones: Tones, unknowns: Array, last: r.Setting, ramp_ns: float) -> r.Setting:
    direction, turns = tones.direction, np.linspace(-0.3, 0.3, 25)
    per_ghz = direction.rabi_ghz_per_amplitude[direction.target]
    tone = last.tone + turns / (per_ghz * (last.duration_ns - last.ramp_ns))
    solved, errors = _solved(tones, unknowns, last._replace(tone=tone + 0j), keeps_duration=False)
    found = _one(solved, errors + _ERROR_PER_MOVED_TURN_SQUARED * turns**2)
    return on_grid(tones, unknowns, found, ramp_ns)


def on_grid(tones: Tones, unknowns: Array, setting: r.Setting, ramp_ns: float) -> r.Setting:
    """The duration must be on the grid, so the ramp makes up the difference. The amplitude would
    do that badly, since the rate hardly grows with a strong drive."""
    context = tones.direction.pair.context
    period_ns = context.capabilities.sample_period_ns
    for _ in range(_MOST_REGRIDS):
        length_ns = max(float(setting.duration_ns - setting.ramp_ns), 4 * period_ns)
        wanted_ns = min(ramp_ns, length_ns - period_ns)
        duration_ns = float(context.on_grid(length_ns + wanted_ns))
        start = setting._replace(duration_ns=duration_ns, ramp_ns=duration_ns - length_ns)
        setting = _one(*_solved(tones, unknowns, start, keeps_duration=True))
        if abs(float(setting.ramp_ns) - wanted_ns) < period_ns:
            break
    # A model that is far off must still give a pulse that plays. The next round mends the angle.
    ramp_ns = min(max(float(setting.ramp_ns), wanted_ns / 2), duration_ns / 2)
    most_ns = most_beta_ns(ramp_ns)
    beta_ns = float(np.clip(setting.tone_beta, -most_ns, most_ns))
    room = tone_room(tones, setting._replace(ramp_ns=ramp_ns, tone_beta=beta_ns))
    tone = complex(setting.tone) * min(float(room), 1.0)
    return setting._replace(ramp_ns=ramp_ns, tone_beta=beta_ns, tone=tone)


def _rotary_turns(zx_ghz: float, zz_ghz: float, uneven: float) -> tuple[Array, Array]:
    """Those worth a try, either way, and for each the length that gives an eighth of a turn.

    Under a rotary tone the ZZ acts as a ZX of ZZ²/4 over its rate, which helps or hinders.
    """
    # So many turns keep that to a quarter of the whole. Only a slow gate needs more than six.
    enough = max(8 * (zz_ghz / (8 * zx_ghz)) ** 2, 6.0)
    whole = np.unique(np.geomspace(1, min(enough, _MOST_TURNS), 4 + 3 * (enough > 6)).round())
    turns = np.add.outer(whole, _PART_TURNS).ravel()
    turns = np.concatenate((-turns, turns))
    left = 1 / 8 - uneven * turns
    root = np.where(left > 0.02, zx_ghz**2 - left * zz_ghz**2 / turns, -1.0)
    length_ns = 2 * left / (zx_ghz + np.sqrt(np.abs(root)))
    is_slow = np.abs(turns) <= np.maximum(_FASTEST_ROTARY_GHZ * length_ns, 0.6)
    return turns[(root > 0) & is_slow], length_ns[(root > 0) & is_slow]


def _solved(
    tones: Tones, unknowns: Array, start: r.Setting, keeps_duration: bool
) -> tuple[r.Setting, Array]:
    """All else for each number of turns in `start`, and the error that is left."""
    direction, length_ns = tones.direction, np.asarray(start.duration_ns - start.ramp_ns)
    per_ghz = direction.rabi_ghz_per_amplitude[direction.target]
    common = complex(*unknowns[: r.ZX]) / per_ghz * np.exp(1j * start.phase_rad)

    def moved(by: Array) -> r.Setting:
        phase_rad, across_turns, beta_share, log_stretch = np.moveaxis(by, -1, 0)
        longer_ns = length_ns * np.expm1(log_stretch)
        # A longer half keeps its number of turns.
        rotary = (start.tone + common) * np.exp(-log_stretch)
        # The crosstalk turns with the cross tone, and what cancels it must follow.
        tone = rotary + 1j * across_turns / (per_ghz * length_ns) - common * np.exp(1j * phase_rad)
        return r.Setting(
            start.phase_rad + phase_rad,
            tone,
            start.tone_beta + beta_share * start.ramp_ns,
            start.duration_ns + longer_ns * (not keeps_duration),
            start.ramp_ns - longer_ns * keeps_duration,
        )

    scales = np.array([0.1, 0.02, 0.05, 0.05])

    def residuals(by: Array) -> Array:
        setting = moved(by)
        errors = r.error_parts(r.gate_errors(direction, unknowns, setting))
        beta_share = np.asarray(setting.tone_beta / start.ramp_ns)[..., None]
        beta = np.sqrt(_ERROR_PER_BETA_SHARE_SQUARED) * beta_share
        # Where a setting hardly acts, it should not move far on a guess.
        stays = 2e-3 * by[..., :2] / scales[:2]
        return np.concatenate((errors, beta, stays), axis=-1)

    by, _ = least_squares(residuals, np.zeros((np.size(start.tone), 4)), scales, steps=5)
    solved = r.Setting._make(np.broadcast_arrays(*moved(by)))
    errors = (residuals(by) ** 2).sum(axis=-1) + echo.flip_error(tones, unknowns, solved)
    errors += r.coherent_error(r.wander_errors(direction, unknowns, solved))
    room = tone_room(tones, solved)
    errors += (room < 1) * (1 + 1 / room) + (solved.ramp_ns > solved.duration_ns / 2)
    return solved, errors + (np.abs(solved.tone_beta) > most_beta_ns(solved.ramp_ns))


def most_beta_ns(ramp_ns: Array | float) -> Array:
    return np.asarray(np.minimum(_LARGEST_BETA_SHARE * ramp_ns, _LARGEST_BETA_NS))


def tone_room(tones: Tones, setting: r.Setting) -> Array:
    """How many times as large the target's tone may be."""
    steepest = np.pi * np.abs(setting.tone_beta) / np.maximum(setting.ramp_ns, 1.0)
    peak = np.abs(setting.tone) * np.maximum(1, 1.05 * np.hypot(0.5, steepest / 2))
    return np.asarray(most_tone(tones.direction) / (peak + 1e-12))


def _one(settings: r.Setting, costs: Array) -> r.Setting:
    return r.Setting._make(np.asarray(each)[costs.argmin()].item() for each in settings)
