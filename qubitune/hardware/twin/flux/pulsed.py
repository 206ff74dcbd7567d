"""Plays steps with flux pulses on one qubit, for all points and all values of the slow noise."""

import math

import numpy as np

from qubitune.hardware.program import Shape, Step, channels_of
from qubitune.hardware.twin.evolution import interpolation
from qubitune.hardware.twin.flux.course import FluxTrajectory
from qubitune.hardware.twin.flux.squid import FluxEffect
from qubitune.hardware.twin.pairs.schedule import Indices, Pulses, Scheduler, places_in_runs
from qubitune.hardware.twin.slow_noise import normal_nodes
from qubitune.hardware.twin.transmon import IDENTITY, TWO_PI, Array, Transmon, rotation

# By then the share of the noise that no echo undoes has left no coherence.
_MOST_SPREAD_RAD = 50.0
# A drive pulse follows a moving qubit in slices, unless the phase is this near to an even turn.
_SLICE_NS, _MOST_SLICES, _PHASE_RAD = 0.5, 1024, 2e-4


def pulsed_transfer(transmon: Transmon, target: str, steps: tuple[Step, ...], points: int) -> Array:
    """`(points, 3, 3)`: the chance of ending in each level (row) from each level (column)."""
    pulses, end_ns = Scheduler([target], channels_of(steps), points).pulses(steps)
    course = FluxTrajectory(transmon.tunable, pulses.part(pulses.carrier_ghz == 0), end_ns)
    drives = pulses.part(pulses.carrier_ghz != 0)
    noise, weights = _noise_nodes(transmon, course, drives)
    state = np.tile(IDENTITY[:, :3], (points, len(weights), 1, 1))
    now_ns, decayed_ns, frame_rad = np.zeros((3, points))

    def wait(at: Indices, until_ns: Array, decay_until_ns: Array) -> Array:
        """What the flux adds to the decay during a drive comes half before it, and half after."""
        further = course.between(at, decayed_ns[at], decay_until_ns)
        idle = transmon.wait(np.zeros(len(at)), until_ns - now_ns[at])
        return np.asarray(transmon.further_decay(further.loss, further.dephasing) @ idle)[:, None]

    place = places_in_runs(np.bincount(drives.point, minlength=points))
    for number in range(place.max(initial=-1) + 1):
        drive = drives.part(place == number)
        at, middle_ns = drive.point, drive.start_ns + drive.duration_ns / 2
        beat = TWO_PI * (drive.carrier_ghz - transmon.frequency_ghz)
        entering_rad = beat * drive.start_ns - drive.phase_rad
        turn_rad = (entering_rad - frame_rad[at])[:, None] - _turned_rad(
            course.between(at, now_ns[at], drive.start_ns), drive.start_ns - now_ns[at], noise
        )
        waited = rotation(turn_rad) @ (wait(at, drive.start_ns, middle_ns) @ state[at])
        state[at] = _driven(transmon, course, drive, noise) @ waited
        now_ns[at], decayed_ns[at] = drive.end_ns, middle_ns
        frame_rad[at] = entering_rad + beat * drive.duration_ns
    mean = np.einsum("pnij,n->pij", state, weights)
    return np.asarray(wait(np.arange(points), end_ns, end_ns)[:, 0] @ mean)[:, :3]


def _turned_rad(moved: FluxEffect, duration_ns: Array, noise: Array) -> Array:
    return np.asarray(
        moved.detuning[:, None] + np.column_stack([duration_ns, moved.wander]) @ noise
    )


def _noise_nodes(transmon: Transmon, course: FluxTrajectory, drives: Pulses) -> tuple[Array, Array]:
    """Columns of the idle qubit's detuning and of the flux noise in sigmas, and their weights."""
    at, follows = drives.point, np.diff(drives.point, prepend=-1) == 0
    since_ns = np.where(follows, np.roll(drives.end_ns, 1), drives.start_ns)
    spread_rad = np.abs(course.between(at, since_ns, drives.start_ns).wander)
    spread_rad += np.abs(course.between(at, drives.start_ns, drives.end_ns).wander)
    waiting_ns, driven_ns, most_rad = (
        float(np.bincount(at, each, minlength=1).max())
        for each in (drives.start_ns - since_ns, drives.duration_ns, spread_rad)
    )
    own, own_weights = transmon.noise_nodes(waiting_ns, driven_ns)
    flux, flux_weights = normal_nodes(min(most_rad, _MOST_SPREAD_RAD))
    both = np.reshape(np.meshgrid(own, flux, indexing="ij"), (2, -1))
    return both, np.outer(own_weights, flux_weights).ravel()


def _driven(transmon: Transmon, course: FluxTrajectory, drives: Pulses, noise: Array) -> Array:
    """Propagators `(pulses, noise, 9, 9)`, each in its carrier's frame."""
    duration_ns = drives.duration_ns[:, None]
    slices = min(max(math.ceil(duration_ns.max() / _SLICE_NS), 8), _MOST_SLICES)
    shares, start_ns = np.linspace(0, 1, slices + 1), drives.start_ns[:, None]
    moved = course.between(drives.point[:, None], start_ns, start_ns + duration_ns * shares)
    is_even = np.abs(moved.detuning - moved.detuning[:, -1:] * shares).max(axis=1) < _PHASE_RAD
    detunings = noise[0] + moved.wander[:, -1:] / duration_ns * noise[1]

    propagators = np.empty((*detunings.shape, 81))
    kinds: set[tuple[Shape, bool]] = set(zip(drives.shape, is_even.tolist(), strict=True))
    for shape, evenly in kinds:
        rows = (drives.shape == shape) & (is_even == evenly)
        own, phases_rad = drives.part(rows), moved.detuning[rows, :: slices if evenly else 1]
        table = [own.carrier_ghz, own.amplitude, own.duration_ns, own.beta, phases_rad.round(4)]
        distinct, which = np.unique(np.column_stack(table), axis=0, return_inverse=True)
        settings, turns_rad = distinct[:, :4], np.diff(distinct[:, 4:])
        values, value = np.unique(detunings[rows].round(9), return_inverse=True)
        anchors, lagrange = interpolation(values, float(own.duration_ns.max()))
        shifts = turns_rad * turns_rad.shape[1] / settings[:, 2:3]
        at_anchors = transmon.pulses(shape, settings, anchors, shifts)
        propagators[rows] = lagrange[value] @ at_anchors.reshape(len(settings), -1, 81)[which]
    return propagators.reshape(*detunings.shape, 9, 9)
