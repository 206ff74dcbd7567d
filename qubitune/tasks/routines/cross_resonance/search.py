"""Gates for a large static ZZ, in which the echo's flips cancel.

The flips want one length and nearly whole turns of the rotary tone, and the rotations want others.
Few settings serve both, and they lie far apart. So every part of the setting is free here, the
amplitude too, and many starts are tried.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.tasks.analysis.fitting.gauss_newton import damped_least_squares
from qubitune.tasks.routines.cross_resonance import response as r
from qubitune.tasks.routines.cross_resonance.collisions import own_hazard, spectator_hazards
from qubitune.tasks.routines.cross_resonance.decay import exposures_ns, gate_error, stored_rates
from qubitune.tasks.routines.cross_resonance.drives import (
    BARRED_COST,
    LARGEST_LIMIT,
    SLOWEST_ZX_GHZ,
    cost_of,
    most_amplitude,
)
from qubitune.tasks.routines.cross_resonance.echo import flip_parts
from qubitune.tasks.routines.cross_resonance.rotations import Array
from qubitune.tasks.routines.cross_resonance.shaping import most_beta_ns, tone_room
from qubitune.tasks.routines.cross_resonance.tones import Tones

_LOG_AMPLITUDE, _PHASE, _TURNS, _ACROSS, _BETA, _LOG_DURATION, _RAMP = range(7)
"""A point's places. The rotary tone's turns are along the cross tone's axis and across it. The
beta and the ramp are angles, whose sines span their ranges."""
# Each changes the rotations by about a fifth of a radian.
_SCALES = np.array([0.08, 0.1, 0.05, 0.05, 0.3, 0.04, 0.4])
# At the least, the ZZ and the rotary tone make the gate by themselves.
_AMPLITUDE_SHARES = np.geomspace(1e-4, 1, 100)
# From two ramps and a short top, to just under the longest half that is allowed.
_DURATIONS_NS = 60.0, 2400.0
# A shorter ramp lets the rotary tone leak the qubits through the nearby line.
_RAMPS_NS = 20.0, 56.0
# In one half, the ZX alone turns the target by so much. The ZZ does the rest.
_ZX_TURNS = 0.005, 0.5
# Beyond these, the gains that were measured no longer foretell where the last turn ends.
_FASTEST_ROTARY_GHZ, _MOST_TURNS = 0.02, 26
# The starts that are drawn, and those that are followed downhill.
_DRAWN, _FOLLOWED = 8000, 300
# Corrections change the length by about this share, so no lucky one is counted on.
_LENGTH_ERROR = 0.04
# A move of one scale counts as this error: in the search, and away from what has been played.
_ERROR_PER_MOVE, _ERROR_PER_PLAYED_MOVE = 1e-7, 3e-5
# A drift of the line's gain moves many turns further.
_ERROR_PER_TURN_SQUARED = 4e-6
# Of the limit, what CheckZX90 reads too high where the ZZ is far faster than the rotary tone. Warm
# neighbours then spoil its trains, and they count some of the target's decay twice.
_MISREAD_SHARE = 0.15


class Searched(NamedTuple):
    tones: Tones
    """Unknowns are those at their amplitude, from which the gate's may have moved."""
    setting: r.Setting
    amplitude: float
    point: Array

    def corrected(self, unknowns: Array) -> "Searched":
        return _Landscape(self.tones, unknowns).nearest(self.point)


def search(tones: Tones, least_limit: float) -> tuple[Searched, float]:
    """With its cost. Its coherence limit is at least `least_limit`."""
    direction, land = tones.direction, _Landscape(tones, tones.unknowns()[0])

    def is_barred(limits: Array) -> NDArray[np.bool_]:
        return np.asarray((limits < least_limit) | (limits > LARGEST_LIMIT))

    def costs(points: Array) -> Array:
        limits, setting = land.limits(points), land.settings(points)[1]
        is_too_long = setting.duration_ns - setting.ramp_ns > 1 / (8 * SLOWEST_ZX_GHZ)
        has_no_room = (tone_room(tones, setting) < 1) | is_too_long
        cost = cost_of(direction, limits, land.from_lines(points), land.errors(points))
        return np.asarray(cost + BARRED_COST * (is_barred(limits) | has_no_room))

    points = land.drawn(np.random.default_rng(direction.pair.context.seed))
    misses = np.square(land.misses(points)).sum(axis=-1) + is_barred(land.limits(points))
    points = land.descended(points[misses.argsort()[:_FOLLOWED]], _ERROR_PER_MOVE)
    rated = costs(points)
    best = land.gate_at(points[rated.argmin()])
    # What is expected of the ramps and the shifts depends on the amplitude.
    there = tones.at(best.amplitude)
    return best._replace(tones=there).corrected(there.unknowns()[0]), float(rated.min())


class _Landscape(NamedTuple):
    """What that response gives at points, which may be stacked."""

    tones: Tones
    unknowns: Array

    def drawn(self, rng: np.random.Generator) -> Array:
        direction, points = self.tones.direction, np.zeros((_DRAWN, len(_SCALES)))
        durations_ns = rng.permutation(np.geomspace(*_DURATIONS_NS, _DRAWN))
        points[:, _LOG_DURATION] = np.log(durations_ns)
        amplitudes = most_amplitude(direction) * _AMPLITUDE_SHARES
        known = self.tones.unknowns_at(self.unknowns, amplitudes)
        rising_ghz = np.maximum.accumulate(np.hypot(known[:, r.ZX], known[:, r.ZY]))
        wanted_ghz = np.geomspace(*_ZX_TURNS, _DRAWN) / durations_ns
        points[:, _LOG_AMPLITUDE] = np.interp(wanted_ghz, rising_ghz, np.log(amplitudes))
        # Half of what the echo turns the target about Z moves the axis.
        points[:, _PHASE] = np.pi * direction.static_zz_ghz[0] * direction.echo.duration_ns / 2
        most_turns = np.minimum(_FASTEST_ROTARY_GHZ * durations_ns, _MOST_TURNS)
        points[:, _TURNS] = rng.uniform(-most_turns, most_turns)
        points[:, [_BETA, _RAMP]] = rng.uniform(-1.2, 1.2, (_DRAWN, 2))
        return points

    def settings(self, points: Array) -> tuple[Array, r.Setting, Array]:
        """The amplitudes, the rest of the settings, and the unknowns at those amplitudes."""
        direction = self.tones.direction
        log_size, phase_rad, turns, across, beta, log_duration, ramp = np.moveaxis(points, -1, 0)
        amplitude = np.clip(
            np.exp(log_size), *most_amplitude(direction) * _AMPLITUDE_SHARES[[0, -1]]
        )
        duration_ns = np.exp(log_duration)
        shortest_ns, longest_ns = (np.minimum(each, 0.45 * duration_ns) for each in _RAMPS_NS)
        ramp_ns = shortest_ns + (longest_ns - shortest_ns) * (1 + np.sin(ramp)) / 2
        known = self.tones.unknowns_at(self.unknowns, amplitude)
        rotary_ghz = (turns + 1j * across) / (duration_ns - ramp_ns) * np.exp(1j * phase_rad)
        phase_rad = phase_rad + np.angle(self.tones.cross)
        tone_ghz = rotary_ghz - (known[..., r.IX] + 1j * known[..., r.IY]) * np.exp(1j * phase_rad)
        tone = tone_ghz / direction.rabi_ghz_per_amplitude[direction.target]
        beta_ns = most_beta_ns(ramp_ns) * np.sin(beta)
        return amplitude, r.Setting(phase_rad, tone, beta_ns, duration_ns, ramp_ns), known

    def misses(self, points: Array) -> Array:
        """Their squares add up to the error from wrong rotations and from flips."""
        direction, (amplitude, setting, known) = self.tones.direction, self.settings(points)
        half = r.halves(direction, known, setting)
        errors_rad = r.errors_of(r.echoed(direction, known, half))
        flips = flip_parts(self.tones, amplitude, setting, half)
        return np.concatenate((r.error_parts(errors_rad), flips), axis=-1)

    def errors(self, points: Array) -> Array:
        _, setting, known = self.settings(points)
        wander = r.coherent_error(r.wander_errors(self.tones.direction, known, setting))
        drift = _ERROR_PER_TURN_SQUARED * points[..., _TURNS] ** 2
        zz_turns = self.unknowns[r.STATIC_ZZ] * (setting.duration_ns - setting.ramp_ns)
        tilt = zz_turns**2 / (zz_turns**2 + points[..., _TURNS] ** 2)
        misread = _MISREAD_SHARE * tilt * self.limits(points)
        return np.asarray(np.square(self.misses(points)).sum(axis=-1) + wander + drift + misread)

    def limits(self, points: Array) -> Array:
        direction, (amplitude, setting, _) = self.tones.direction, self.settings(points)
        driven_ns = np.asarray(2 * setting.duration_ns)
        gate_ns = driven_ns + 2 * direction.echo.duration_ns
        rabi_ghz = direction.control_rabi_ghz(amplitude)
        exposures = exposures_ns(direction, rabi_ghz, driven_ns, gate_ns)
        return gate_error(exposures @ stored_rates(direction))

    def from_lines(self, points: Array) -> Array:
        """Spectators take long to rate, so they get the middle ramp."""
        direction, (amplitude, setting, _) = self.tones.direction, self.settings(points)
        rabi_ghz, ramps_ns = direction.control_rabi_ghz(amplitude), np.asarray(setting.ramp_ns)
        lengths_ns, middle_ns = setting.duration_ns - ramps_ns, np.mean(_RAMPS_NS, keepdims=True)
        spectators = spectator_hazards(direction, rabi_ghz, middle_ns, lengths_ns, _LENGTH_ERROR)
        own = np.diag(own_hazard(direction, rabi_ghz, ramps_ns).errors)
        return np.asarray(own + sum(each.errors[:, 0] for each in spectators))

    def descended(
        self, starts: Array, error_per_move: float, keeps_duration: bool = False
    ) -> Array:
        is_free = (np.arange(len(_SCALES)) != _LOG_DURATION) | (not keeps_duration)

        def residuals(moves: Array) -> Array:
            misses = self.misses(starts + is_free * moves)
            return np.concatenate((misses, np.sqrt(error_per_move) * moves / _SCALES), axis=-1)

        moves = damped_least_squares(residuals, np.zeros_like(starts), _SCALES)
        return np.asarray(starts + is_free * moves)

    def nearest(self, start: Array) -> Searched:
        """The good gate nearest to that point, which is on the time grid and within the limit."""
        point = self.descended(start, _ERROR_PER_PLAYED_MOVE)
        context = self.tones.direction.pair.context
        duration_ns = float(context.on_grid(np.exp(point[_LOG_DURATION])))
        point[_LOG_DURATION] = np.log(duration_ns)
        found = self.gate_at(self.descended(point, _ERROR_PER_PLAYED_MOVE, keeps_duration=True))
        tone = found.setting.tone * min(float(tone_room(self.tones, found.setting)), 1.0)
        return found._replace(setting=found.setting._replace(tone=tone, duration_ns=duration_ns))

    def gate_at(self, point: Array) -> Searched:
        amplitude, setting, _ = self.settings(point)
        plain = r.Setting._make(np.asarray(each).item() for each in setting)
        return Searched(self.tones, plain, float(amplitude), point)
