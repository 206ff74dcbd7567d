"""A channel's pulses as Qibolab's, and as few of them as will do: each is slow to compile."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import qibolab
from numpy.typing import NDArray

from qubitune.hardware.program import Play, Shape
from qubitune.hardware.qibolab.controllers import Controller
from qubitune.hardware.qibolab.platforms import Lines
from qubitune.hardware.timeline import Timed

# Phases are whole steps, so that equal pulses are found equal after thousands of shifts.
_QUARTER_TURN = 10**7
_TURN = 4 * _QUARTER_TURN
_QUARTERS = (1, 1j, -1, -1j)
_TILE_NS = 100.0
_LEAST_JOINED_PULSES = 16
_ROUNDING_NS = 1e-6

BY_CARRIER = 0
"""For `most_joined`: each pulse plays alone, and its phase turns the carrier, not its samples."""


class Wave(NamedTuple):
    pulse: Any
    duration_ns: float
    stored: tuple[bytes, ...]
    """The samples of I and of Q. Equal ones take the controller's memory once."""


Train = list[tuple[float, Wave]]
"""With their starts."""


class _Form(NamedTuple):
    shape: Shape
    duration_ns: float
    amplitude: float
    beta: float
    offset_ghz: float
    """From the channel's carrier."""
    silence_ns: float = 0.0
    """After it, where that is too short for a delay."""


_Part = tuple[int, int]
"""A form, by its number, and a phase."""


class Waves:
    """Of one channel."""

    def __init__(self, lines: Lines, controller: Controller) -> None:
        self._lines, self._controller = lines, controller
        self._forms: list[_Form] = []
        self._numbers: dict[_Form, int] = {}
        self._samples: dict[int, NDArray[np.complex128]] = {}
        self._waves: dict[tuple[_Part, ...], Wave] = {}

    def of(self, pulses: Sequence[Timed], carrier_ghz: float, most_joined: int) -> Train:
        size = most_joined if len(pulses) >= _LEAST_JOINED_PULSES else 1
        placed: Train = []
        for starts_ns, parts in self._runs(pulses, carrier_ghz):
            if most_joined == BY_CARRIER:
                placed += zip(starts_ns, (self._by_carrier(*part) for part in parts), strict=True)
                continue
            for at in range(0, len(parts), size):
                key = tuple(parts[at : at + size])
                placed.append((starts_ns[at], self._waves.get(key) or self._new_wave(key)))
        return placed

    def _by_carrier(self, number: int, phase: int) -> Wave:
        wave = self._waves.get(key := ((number, 0),)) or self._new_wave(key)
        turned = wave.pulse.model_copy(update={"relative_phase": self._relative_rad(phase)})
        return wave._replace(pulse=turned)

    def _relative_rad(self, phase: int) -> float:
        return self._lines.phase_sign * math.tau * phase / _TURN

    def _runs(
        self, pulses: Sequence[Timed], carrier_ghz: float
    ) -> Iterator[tuple[list[float], list[_Part]]]:
        """Parts that play back to back, with their starts."""
        known: dict[Play, list[tuple[float, int, float, float]]] = {}
        starts_ns: list[float] = []
        parts: list[_Part] = []
        end_ns = 0.0
        for start_ns, play, phase_rad in pulses:
            if parts and (gap_ns := start_ns - end_ns) > _ROUNDING_NS:
                if gap_ns < self._controller.shortest_ns - _ROUNDING_NS:
                    longer = self._forms[parts[-1][0]]._replace(silence_ns=round(gap_ns, 6))
                    parts[-1] = self._number(longer), parts[-1][1]
                else:
                    yield starts_ns, parts
                    starts_ns, parts = [], []
            if play not in known:
                known[play] = self._tiles(play, carrier_ghz)
            for within_ns, number, duration_ns, offset_ghz in known[play]:
                at_ns = start_ns + within_ns
                turns = phase_rad / math.tau - offset_ghz * at_ns
                starts_ns.append(at_ns)
                parts.append((number, round(turns * _TURN) % _TURN))
                end_ns = at_ns + duration_ns
        yield starts_ns, parts

    def _tiles(self, play: Play, carrier_ghz: float) -> list[tuple[float, int, float, float]]:
        """Long square pulses share one short waveform, or a sweep of lengths fills the memory."""
        offset_ghz = round(float(play.frequency_ghz) - carrier_ghz, 9)
        whole_ns, amplitude, beta = map(float, (play.duration_ns, play.amplitude, play.beta))
        count = 0
        if self._controller.joins_pulses and play.shape is Shape.SQUARE:
            count = max(int((whole_ns - self._controller.shortest_ns) // _TILE_NS), 0)
        tiles = []
        for index, ns in enumerate([*[_TILE_NS] * count, whole_ns - count * _TILE_NS]):
            form = _Form(play.shape, ns, amplitude, beta, offset_ghz)
            tiles.append((index * _TILE_NS, self._number(form), ns, offset_ghz))
        return tiles

    def _number(self, form: _Form) -> int:
        if form not in self._numbers:
            self._numbers[form] = len(self._forms)
            self._forms.append(form)
        return self._numbers[form]

    def _new_wave(self, parts: tuple[_Part, ...]) -> Wave:
        lines, forms = self._lines, [self._forms[number] for number, _ in parts]
        duration_ns, first = sum(form.duration_ns + form.silence_ns for form in forms), forms[0]
        is_plain = not (self._controller.joins_pulses or first.offset_ghz or first.silence_ns)
        sampled = lines.sampled(np.concatenate([self._turned(*part) for part in parts]))
        stored: tuple[bytes, ...] = sampled.i_.tobytes(), sampled.q_.tobytes()
        if is_plain:
            pulse = qibolab.Pulse(
                duration=duration_ns,
                amplitude=first.amplitude,
                envelope=lines.envelope(first.shape, duration_ns, first.beta),
                relative_phase=self._relative_rad(parts[0][1]),
            )
            stored = () if first.shape is Shape.SQUARE else stored
        else:
            pulse = qibolab.Pulse(duration=duration_ns, amplitude=1.0, envelope=sampled)
        self._waves[parts] = wave = Wave(pulse, duration_ns, stored)
        return wave

    def _turned(self, number: int, phase: int) -> NDArray[np.complex128]:
        """Quarter turns are exact, so that one pulse's Q is stored as another's I."""
        if number not in self._samples:
            form, rate_ghz = self._forms[number], self._lines.rate_ghz
            samples = form.amplitude * self._lines.samples(form.shape, form.duration_ns, form.beta)
            if form.offset_ghz:
                times_ns = (np.arange(len(samples)) + 0.5) / rate_ghz
                samples = samples * np.exp(-2j * np.pi * form.offset_ghz * times_ns)
            count = int((form.duration_ns + form.silence_ns) * rate_ghz)
            self._samples[number] = np.pad(samples, (0, count - len(samples)))
        quarters, rest = divmod(phase, _QUARTER_TURN)
        turned = self._samples[number] * np.exp(2j * np.pi * rest / _TURN)
        return np.asarray(turned * _QUARTERS[quarters])
