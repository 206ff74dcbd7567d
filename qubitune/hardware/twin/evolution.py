"""Plays a sweep's steps on a transmon, for all its points and all values of the slow noise."""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

from qubitune.hardware.program import (
    Lookup,
    Play,
    Repeat,
    Shape,
    ShiftPhase,
    Step,
    Swept,
    Wait,
    steps_duration_ns,
    walk,
)
from qubitune.hardware.timeline import unrolled
from qubitune.hardware.twin.transmon import IDENTITY, TWO_PI, Array, Transmon, chain, rotation

_INTERPOLATION_ERROR = 2e-5


class Ending(NamedTuple):
    """The axis along which each point's state is read, once other qubits have turned it."""

    across: NDArray[np.complex128]
    """Its X + iY, in the qubit's own frame as the shot's phase shifts have left that."""
    along: Array
    leaks: Array
    """`(points, 2)`: the share that is in level 2 instead, by the level that the shot began in."""

    def part(self, points: slice) -> "Ending":
        return Ending(self.across[points], self.along[points], self.leaks[points])

    def levels(self, states: Array, frame_rad: Array) -> Array:
        """From `(points, 9, 3)`, in a frame that lags the qubit's by that much."""
        across = (math.sqrt(2) * self.across * np.exp(-1j * frame_rad))[:, None]
        low, high, leaked, x, y = states[:, :5].swapaxes(0, 1)
        z = self.along[:, None] * (low - high) + across.real * x + across.imag * y
        kept = 1 - np.pad(self.leaks, ((0, 0), (0, 1)))
        low, high = kept * (low + high + z) / 2, kept * (low + high - z) / 2
        return np.stack([low, high, 1 - kept * (1 - leaked)], axis=1)


def level_transfer(
    transmon: Transmon, steps: tuple[Step, ...], points: int, ending: Ending | None = None
) -> Array:
    """`(points, 3, 3)`: the chance of ending in each level (row) from each level (column)."""
    if any(len(_carriers(transmon, step)) > 1 for step in steps):
        # Carriers drift apart in phase, so such a block differs each time that it is played.
        by_point = [tuple(unrolled(steps, point)) for point in range(points)]
        return np.concatenate(
            [
                level_transfer(transmon, flat, 1, ending and ending.part(slice(at, at + 1)))
                for at, flat in enumerate(by_point)
            ]
        )

    # Only a wait between two pulses turns a phase that shows.
    pulsed = [at for at, step in enumerate(steps) if not isinstance(step, Wait)] or [0]
    noise, weights = transmon.noise_nodes(*_noise_memory_ns(steps[pulsed[0] : pulsed[-1] + 1]))
    player = _Player(transmon, noise)
    state = IDENTITY[None, None, :, :3]
    for index, step in enumerate(steps):
        for carrier_ghz in _carriers(transmon, step):
            if not np.array_equal(carrier_ghz, player.frame_ghz):
                turn = TWO_PI * (carrier_ghz - player.frame_ghz) * steps_duration_ns(steps[:index])
                state = rotation(_column(turn)) @ state
                player.frame_ghz = carrier_ghz
        state = player.propagator(step) @ state
    if ending:
        states = np.einsum(
            "pnij,n->pij", np.broadcast_to(state, (points, len(noise), 9, 3)), weights
        )
        frame_rad = TWO_PI * (transmon.frequency_ghz - player.frame_ghz) * steps_duration_ns(steps)
        return ending.levels(states, np.asarray(frame_rad))
    levels = np.broadcast_to(state[..., :3, :], (points, len(noise), 3, 3))
    return np.asarray(np.einsum("pnij,n->pij", levels, weights))


class _Player:
    """Builds propagators `(points or 1, noise or 1, 9, 9)` in the frame of one carrier."""

    def __init__(self, transmon: Transmon, noise: Array) -> None:
        self.transmon = transmon
        self.noise = noise
        self.frame_ghz: Swept = transmon.frequency_ghz
        self._pulses: dict[tuple[Shape, bytes], Array] = {}
        self._shifts: dict[bytes, Array] = {}

    def propagator(self, step: Step) -> Array:
        match step:
            case Play():
                pulse = self._pulse(step)
                if not np.any(step.phase_rad):
                    return pulse
                turn = self._shift(step.phase_rad)
                return turn.swapaxes(-1, -2) @ pulse @ turn
            case Wait():
                detuning = TWO_PI * _column(self.transmon.frequency_ghz - self.frame_ghz)
                return self.transmon.wait(detuning + self.noise, _column(step.duration_ns))
            case ShiftPhase():
                return self._shift(step.angle_rad)
            case Repeat():
                return self._repeat(step)
            case Lookup():
                return self._lookup(step)
        return IDENTITY[None, None]  # With one drive line, there is nothing to align.

    def _block(self, steps: tuple[Step, ...]) -> Array:
        result = IDENTITY[None, None]
        for step in steps:
            result = self.propagator(step) @ result
        return result

    def _shift(self, angle_rad: Swept) -> Array:
        """Advancing every later pulse is the same as turning the state back."""
        angles = _column(angle_rad)
        if (key := angles.tobytes()) not in self._shifts:
            self._shifts[key] = rotation(-angles)
        return self._shifts[key]

    def _pulse(self, play: Play) -> Array:
        columns = np.broadcast_arrays(
            play.frequency_ghz, play.amplitude, play.duration_ns, play.beta
        )
        settings = np.column_stack(columns).astype(float)
        if (key := (play.shape, settings.tobytes())) in self._pulses:
            return self._pulses[key]
        distinct, rows = settings, np.zeros(1, dtype=int)
        if len(settings) > 1:
            distinct, rows = np.unique(settings, axis=0, return_inverse=True)
        anchors, lagrange = interpolation(self.noise, float(np.max(play.duration_ns)))
        pulses = self.transmon.pulses(play.shape, distinct, anchors)
        pulses = (lagrange @ pulses.reshape(len(distinct), -1, 81)).reshape(len(distinct), -1, 9, 9)
        self._pulses[key] = pulses[rows.ravel()]
        return self._pulses[key]

    def _repeat(self, step: Repeat) -> Array:
        counts = np.reshape(step.count, (-1, 1, 1, 1)).astype(int)
        power, result = self._block(step.steps), IDENTITY[None, None]
        for bit in range(int(counts.max()).bit_length()):
            if bit:
                power = power @ power
            if (wanted := counts >> bit & 1).any():
                result = np.where(wanted, power @ result, result)
        return result

    def _lookup(self, step: Lookup) -> Array:
        shape = (len(self.noise), 9, 9)
        blocks = (*step.blocks, ())
        table = np.stack([np.broadcast_to(self._block(block)[0], shape) for block in blocks])
        empty = len(step.blocks)
        # Multiplying every pair of blocks once halves the work on long random sequences.
        paired = sum(map(len, step.indices)) > 4 * len(blocks) ** 2
        if paired:
            table = (table[None] @ table[:, None]).reshape(-1, *shape)
        results = []
        for indices in step.indices:
            chosen = np.append(indices, [empty] * (2 - len(indices) % 2)).astype(int)
            if paired:
                chosen = chosen[::2] * len(blocks) + chosen[1::2]
            results.append(chain(table[chosen]))
        return np.stack(results)


def interpolation(noise: Array, duration_ns: float) -> tuple[Array, Array]:
    """A short pulse is a polynomial in the noise: where to play it, and the map from there."""
    middle, half = (noise.max() + noise.min()) / 2, (noise.max() - noise.min()) / 2
    error = 2.0
    for count in range(1, len(noise)):
        if half and (error := error * half * duration_ns / (2 * count)) < _INTERPOLATION_ERROR:
            anchors = chebyshev.chebpts1(count)
            at_anchors, at_noise = (
                chebyshev.chebvander(x, count - 1) for x in (anchors, (noise - middle) / half)
            )
            return middle + half * anchors, at_noise @ np.linalg.inv(at_anchors)
    return noise, np.eye(len(noise))


def _column(value: Swept) -> Array:
    return np.asarray(value, dtype=float).reshape(-1, 1)


def _carriers(transmon: Transmon, step: Step) -> list[Swept]:
    """The distinct frames that a step needs."""
    found: dict[bytes, Swept] = {}
    for inner in walk((step,)):
        if isinstance(inner, Play):
            found[_column(inner.frequency_ghz).tobytes()] = inner.frequency_ghz
        elif isinstance(inner, Lookup) and not any(isinstance(s, Play) for s in walk((inner,))):
            # Its blocks are built once, which a swept frame would not allow.
            found[b""] = transmon.frequency_ghz
    return list(found.values())


def _noise_memory_ns(steps: tuple[Step, ...]) -> tuple[float, float]:
    """The longest that slow noise can add up for: while waiting, and while driven."""
    waiting_ns = driven_ns = 0.0
    for step in steps:
        if isinstance(step, Wait):
            waiting_ns += float(np.max(step.duration_ns))
        elif isinstance(step, Play):
            driven_ns += float(np.max(step.duration_ns))
        elif isinstance(step, Repeat):
            # A pulse and its opposite shield nothing, so a train counts as a wait.
            waiting_ns += sum(_noise_memory_ns(step.steps)) * np.max(step.count)
        elif isinstance(step, Lookup):
            waiting, driven = np.max([_noise_memory_ns(block) for block in step.blocks], axis=0)
            longest = max(map(len, step.indices))
            waiting_ns += waiting * longest
            # Random gates make the phase a random walk; a short list may be anything.
            driven_ns += driven * min(longest, 4 * math.sqrt(longest))
    return waiting_ns, driven_ns
