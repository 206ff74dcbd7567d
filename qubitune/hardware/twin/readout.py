"""Dispersive readout through resonators on a shared line."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Swept
from qubitune.hardware.twin.transmon import TWO_PI, Array

Signal = NDArray[np.complex128]

REFERENCE_NS = 384.0

# What can happen in one shot: the level when the readout starts, and when it ends.
_STARTS = np.array([0, 1, 2, 0, 1, 1, 2])
_ENDS = np.array([0, 1, 2, 1, 0, 2, 1])
_JUMP_TIMES = (np.arange(8) + 0.5) / 8


@dataclass(frozen=True)
class Resonator:
    frequency_ghz: float
    """At low power, with the qubit in its ground state."""
    linewidth_ghz: float
    depth: float
    """Of its notch. A negative one makes a peak."""
    lamb_shift_ghz: float
    """How far the qubit pushes it above its bare frequency, to which high power returns it."""
    level_shifts_ghz: tuple[float, float, float]
    critical_amplitude: float

    @property
    def good_frequency_ghz(self) -> float:
        """Near the best one, without a search."""
        return self.frequency_ghz + 0.59 * self.level_shifts_ghz[1]

    @property
    def good_amplitude(self) -> float:
        shift = self.level_shifts_ghz[1] / self.linewidth_ghz
        return 0.76 * self.critical_amplitude * math.hypot(1, shift)

    def lineshape(self, frequency_ghz: Array, amplitude: Array) -> Signal:
        """The field inside, 1 on resonance. The last axis is the qubit's level."""
        dressed = 1 / (1 + (amplitude[..., None] / (2 * self.critical_amplitude)) ** 6)
        pull_ghz = dressed * (self.lamb_shift_ghz + np.array(self.level_shifts_ghz))
        detuning_ghz = (
            frequency_ghz[..., None] - self.frequency_ghz + self.lamb_shift_ghz - pull_ghz
        )
        return np.asarray(1 / (1 + 2j * detuning_ghz / self.linewidth_ghz))

    def absorbed(self, duration_ns: float) -> float:
        """The depth of the notch, less what is lost while the resonator fills."""
        filling = math.pi * self.linewidth_ghz * duration_ns
        return self.depth * (1 + math.expm1(-filling) / filling)


class Company(NamedTuple):
    """The other qubits that are read on the line at each point."""

    gains: Signal
    """`(points, qubits, 2)`: what each multiplies the signal by, in level 0 and in level 1."""
    excited: Array
    """`(points, qubits)`"""

    def part(self, points: slice | NDArray[np.int64]) -> "Company":
        return Company(self.gains[points], self.excited[points])

    def mean_gain(self, shots: int, rng: np.random.Generator) -> Signal:
        low, high = self.gains.T
        shares = rng.binomial(shots, np.clip(self.excited.T, 0, 1)) / shots
        return np.asarray((low + (high - low) * shares).prod(axis=0))

    def shot_gains(self, shots: int, rng: np.random.Generator) -> Signal:
        """`(points, shots)`. Their states are drawn afresh for each shot."""
        result = np.ones((len(self.gains), shots), dtype=complex)
        for gains, excited in zip(self.gains.swapaxes(0, 1), self.excited.T, strict=True):
            is_high = rng.random(result.shape, dtype=np.float32) < excited[:, None]
            result *= np.where(is_high, gains[:, 1:], gains[:, :1])
        return result


class Response(NamedTuple):
    """One readout pulse at each point of a sweep."""

    centres: Signal
    """`(points, levels)`: the IQ value for each level. Several tones have a further axis."""
    chances: Array
    """`(points, histories)`: of going from each of `starts` to its end, given that start."""
    noise: Swept
    starts: NDArray[np.int64] = _STARTS
    ends: NDArray[np.int64] = _ENDS
    company: Company | None = None

    def level_transfer(self) -> Array:
        points, levels, *_ = self.centres.shape
        result = np.zeros((points, levels, levels))
        result[:, self.ends, self.starts] = self.chances
        return result

    def sample(
        self, populations: Array, shots: int, single_shot: bool, rng: np.random.Generator
    ) -> Signal:
        if single_shot:
            return self.single_shots(populations[:, None], shots, rng)[0]
        starts, ends = self.centres[:, self.starts].T, self.centres[:, self.ends].T
        counts = rng.multinomial(shots, self._chances_from(populations[:, None])[:, 0])
        before_jump = rng.normal(counts / 2, np.sqrt(counts / 12))
        clean = (counts.T * ends + before_jump.T * (starts - ends)).sum(axis=-2).T / shots
        if self.company:
            clean *= self.company.mean_gain(shots, rng)
        return _noisy(clean, self.noise / math.sqrt(shots), rng)

    def single_shots(
        self, populations: Array, shots: int, rng: np.random.Generator
    ) -> tuple[Signal, NDArray[np.int64]]:
        """Each shot's IQ value and last level, from populations `(points, shots or 1, levels)`."""
        draws = rng.random((len(populations), shots, 1))
        histories = (draws > self._chances_from(populations).cumsum(axis=2)[..., :-1]).sum(axis=2)
        return self._iq(histories, rng), self.ends[histories]

    def in_sequence(
        self, moves: Array, at_rest: Array, shots: int, rng: np.random.Generator
    ) -> Signal:
        """Single shots of every point in turn, each from the level that the one before it ended
        in. `moves` is how the levels change between those two readouts."""
        chances = self._chances_from(moves.mT).cumsum(axis=2)[..., :-1]
        draws = rng.random((shots, len(moves)))
        # What each shot would do from every level, so that only the choice is made one by one.
        options = (draws > chances.T[:, :, None]).sum(axis=0, dtype=np.int8).reshape(-1, draws.size)
        first = int(rng.choice(len(at_rest), p=at_rest))
        levels = _walked(self.ends.astype(np.int8)[options], first)
        return self._iq(options[levels, np.arange(draws.size)].reshape(draws.shape).T, rng)

    def _iq(self, histories: NDArray[np.int64], rng: np.random.Generator) -> Signal:
        points = np.arange(len(histories))[:, None]
        start, end = (self.centres[points, each[histories]] for each in (self.starts, self.ends))
        clean = end + (start - end) * rng.random(start.shape)
        if self.company:
            clean *= self.company.shot_gains(clean.shape[1], rng)
        return np.moveaxis(_noisy(clean, self.noise, rng), 1, -1)

    def _chances_from(self, populations: Array) -> Array:
        chances = np.clip(populations[..., self.starts] * self.chances[:, None], 0, None)
        return np.asarray(chances / chances.sum(axis=2, keepdims=True))


def joined(responses: Sequence[Response], order: NDArray[np.int64]) -> Response:
    """The points of all, in that order."""
    companies = [each.company for each in responses if each.company]
    parts = list(map(np.concatenate, zip(*companies, strict=True)))
    return Response(
        np.concatenate([each.centres for each in responses])[order],
        np.concatenate([each.chances for each in responses])[order],
        np.concatenate([np.full((len(each.centres), 1), each.noise) for each in responses])[order],
        company=Company(*parts).part(order) if parts else None,
    )


def _walked(ends: NDArray[np.int8], first: int) -> NDArray[np.int8]:
    """The level before each step, from `(levels, steps)` of where each step would end.

    Steps are taken two at a time, and those pairs likewise, since one by one is slow in Python.
    """
    if (steps := ends.shape[1]) == 1:
        return np.array([first], np.int8)
    paired = np.take_along_axis(ends[:, 1::2], ends[:, :-1:2], axis=0)
    levels = np.empty(steps, np.int8)
    levels[::2] = _walked(np.hstack([paired, ends[:, -1:]]) if steps % 2 else paired, first)
    levels[1::2] = ends[levels[:-1:2], np.arange(0, steps - 1, 2)]
    return levels


def _noisy(clean: Signal, noise: Swept, rng: np.random.Generator) -> Signal:
    real, imaginary = rng.normal(0, noise, (2, *clean.shape))
    return np.asarray(clean + real + 1j * imaginary)


@dataclass(frozen=True)
class Line:
    """The cables and amplifiers that a MUX's resonators share."""

    gain: complex
    delay_ns: float
    echo: complex
    echo_delay_ns: float
    """A reflection between two mismatches arrives this much later, and ripples the gain."""
    drift_rad_per_job: float

    def transmission(self, frequency_ghz: Array) -> Signal:
        ripple = 1 + self.echo * np.exp(-1j * TWO_PI * frequency_ghz * self.echo_delay_ns)
        return np.asarray(self.gain * ripple * np.exp(-1j * TWO_PI * frequency_ghz * self.delay_ns))


@dataclass(frozen=True)
class Readout:
    """One qubit as its readout line shows it. The other qubits rest in their ground states."""

    resonator: Resonator
    others: tuple[Resonator, ...]
    t1_ns: float
    line: Line
    noise: float
    """One sigma in each quadrature, for one shot of `REFERENCE_NS`."""
    thermal_population: float = 0.0

    def after(self, jobs: int) -> "Readout":
        """With the phase that the line has drifted to."""
        gain = self.line.gain * cmath.exp(1j * self.line.drift_rad_per_job * jobs)
        return replace(self, line=replace(self.line, gain=gain))

    def respond(self, frequency_ghz: Array, amplitude: Array, duration_ns: float) -> Response:
        field = self.resonator.lineshape(frequency_ghz, amplitude)
        through = amplitude * self.line.transmission(frequency_ghz)
        for other in self.others:
            ground = other.lineshape(frequency_ghz, amplitude)[..., 0]
            through = through * (1 - other.absorbed(duration_ns) * ground)
        centres = through[:, None] * (1 - self.resonator.absorbed(duration_ns) * field)

        photons = np.abs(field * amplitude[:, None] / self.resonator.critical_amplitude) ** 2
        heating = 0.3 * photons**3 * duration_ns / REFERENCE_NS
        warming = self.thermal_population * duration_ns / self.t1_ns
        decay = duration_ns / self.t1_ns - warming
        leaving = heating * [1, 1, 0] + [warming, decay, 2 * decay]
        stays = np.exp(-leaving)
        # Readout photons knock an excited qubit down as often as up.
        falls = (1 - stays[:, 1]) * (decay + heating[:, 1] / 2) / leaving[:, 1]
        jumps = [1 - stays[:, 0], falls, 1 - stays[:, 1] - falls, 1 - stays[:, 2]]
        noise = self.noise * math.sqrt(REFERENCE_NS / duration_ns)
        return Response(centres, np.column_stack([stays, *jumps]), noise)

    def fidelities(
        self, frequency_ghz: Swept, amplitude: Swept, duration_ns: float = REFERENCE_NS
    ) -> Array:
        """`(points, 2)`: how often the thermal state reads as 0, and after a flip as 1, at the best
        threshold between them."""
        from scipy.special import ndtr  # Slow to import, and validating a plan never needs it.

        centres, chances, noise, *_ = self.respond(
            np.atleast_1d(frequency_ghz), np.atleast_1d(amplitude), duration_ns
        )
        offsets = centres - centres[:, :1]
        along = (offsets * np.exp(-1j * np.angle(offsets[:, 1:2]))).real / noise
        thresholds = along[:, 1:2] * np.linspace(0.3, 0.6, 7)
        starts, ends = along[:, _STARTS[3:6], None], along[:, _ENDS[3:6], None]
        jumped = ends + (starts - ends) * _JUMP_TIMES
        high = ndtr(along[:, None, :2] - thresholds[..., None]) * chances[:, None, :2]
        high_after_jump = ndtr(jumped[:, None] - thresholds[..., None, None]).mean(axis=-1)
        high_after_jump *= chances[:, None, 3:6]
        right_0 = 1 - high[..., 0] - high_after_jump[..., 0]
        right_1 = high[..., 1] + high_after_jump[..., 1:].sum(axis=-1)
        best = np.arange(len(centres)), np.argmax(right_0 + right_1, axis=1)
        right = np.column_stack([right_0[best], right_1[best]])
        return np.asarray(right + self.thermal_population * (1 - right.sum(axis=1, keepdims=True)))

    def best_setting(
        self, zooms: int = 4, grid: int = 9, duration_ns: float = REFERENCE_NS
    ) -> tuple[float, float, float]:
        """The frequency and amplitude that read best, and their fidelity."""
        resonator = self.resonator
        frequency_ghz = resonator.good_frequency_ghz
        amplitude = resonator.good_amplitude
        across, up = np.mgrid[-1 : 1 : grid * 1j, -1 : 1 : grid * 1j].reshape(2, -1)
        for zoom in range(zooms):
            frequencies_ghz = frequency_ghz + across * 0.8 * resonator.linewidth_ghz / 3**zoom
            amplitudes = np.minimum(amplitude * 2 ** (up / 3**zoom), 1.0)
            fidelity = self.fidelities(frequencies_ghz, amplitudes, duration_ns).mean(axis=1)
            best = np.argmax(fidelity)
            frequency_ghz, amplitude = float(frequencies_ghz[best]), float(amplitudes[best])
        return frequency_ghz, amplitude, float(fidelity[best])

    def noise_for(self, best_fidelity: float) -> float:
        """The noise at which the best setting reads about that well."""
        score = NormalDist().inv_cdf
        noise = abs(self.line.gain) * self.resonator.critical_amplitude * 0.2 / score(best_fidelity)
        noise *= max(-self.resonator.depth, 1.0)
        for _ in range(3):
            reached = replace(self, noise=noise).best_setting(zooms=2, grid=5)[2]
            noise *= score(reached) / score(best_fidelity)
        return noise
