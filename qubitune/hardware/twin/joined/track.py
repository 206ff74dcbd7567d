"""How a program would turn a qubit of two levels that never decays, in that qubit's own frame.

A turn is the first column `(a, b)` of its unitary. A small one is also written as a vector, with
`x + iy` as one complex number.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qubitune.hardware.program import Program
from qubitune.hardware.twin.joined.pulse_table import Places, PulseTable, pulse_table
from qubitune.hardware.twin.readout import Signal
from qubitune.hardware.twin.transmon import TWO_PI, Array, Transmon

Turn = tuple[Signal, Signal]

# A pulse takes about 100 bytes, and one qubit's benchmark has 30,000.
_KEPT_TRACKS, _KEPT_PULSES = 64, 400_000


@dataclass(frozen=True, eq=False)
class Track:
    """Turns add up over all points, so only those within one point mean anything together."""

    program: Program
    transmon: Transmon

    @cached_property
    def table(self) -> PulseTable:
        return pulse_table(self.program)

    @cached_property
    def area_ns(self) -> Array:
        """Of each kind of pulse, as are the next three."""
        kinds = self.table.kinds
        return kinds.spectrum_ns(np.arange(len(kinds.shape)), np.zeros(len(kinds.shape)))

    @cached_property
    def fullness(self) -> Array:
        """The envelope's mean height, weighted by itself. Its ramps are taken as cosines."""
        filled = self.area_ns / np.maximum(self.table.kinds.duration_ns, 1e-9)
        return np.asarray(1.25 - 0.25 / np.maximum(filled, 0.4))

    @cached_property
    def rabi_rad_per_ns(self) -> Array:
        """At the envelope's peak."""
        kinds, qubit = self.table.kinds, self.transmon
        gain = qubit.drive_gain(kinds.amplitude**2 * self.fullness**1.5)
        gain = gain * qubit.line_gain(kinds.carrier_ghz)
        return np.asarray(TWO_PI * qubit.rabi_ghz_per_amplitude * kinds.amplitude * gain)

    @cached_property
    def angle_rad(self) -> Array:
        return self.rabi_rad_per_ns * self.area_ns

    @cached_property
    def duration_ns(self) -> Array:
        """Of each pulse, as are those that follow."""
        return self.table.kinds.duration_ns[self.table.kind]

    @cached_property
    def middle_ns(self) -> Array:
        return self.table.start_ns + self.duration_ns / 2

    @cached_property
    def in_shot_ns(self) -> Array:
        """Its middle, from the start of its shot."""
        return self.middle_ns - self.table.edges_ns[self.table.point]

    def phase_rad(self, frame_ghz: float) -> Array:
        """At its middle, as a transition of that frequency sees it."""
        off = TWO_PI * (frame_ghz - self.table.kinds.carrier_ghz)
        return self.table.phase_rad + off[self.table.kind] * self.in_shot_ns

    @cached_property
    def axis(self) -> Signal:
        return phasors(self.phase_rad(self.transmon.frequency_ghz))

    @cached_property
    def after(self) -> Turn:
        """All turns up to its end."""
        (a, b), kind = self._part(slice(None), 1.0), self.table.kind
        return _accumulated(a[kind], b[kind] * self.axis)

    @cached_property
    def halfway(self) -> Turn:
        (a, b), kind = self._part(slice(None), 0.5), self.table.kind
        return _product((a[kind], b[kind] * self.axis), self._before(np.arange(len(kind))))

    def at(self, times_ns: Array) -> Turn:
        pulse = np.searchsorted(self.table.start_ns, times_ns, side="right") - 1
        done = (times_ns - self.table.start_ns[pulse]) / np.maximum(self.duration_ns[pulse], 1e-9)
        a, b = self._part(self.table.kind[pulse], np.minimum(done, 1.0))
        return _product((a, b * self.axis[pulse]), self._before(pulse))

    @cached_property
    def starts(self) -> Turn:
        """Of each point, as are the next two."""
        return self.after[0][self.table.firsts], self.after[1][self.table.firsts]

    @cached_property
    def ends(self) -> Turn:
        lasts = np.append(self.table.firsts[1:], 0) - 1
        return self.after[0][lasts], self.after[1][lasts]

    @cached_property
    def excited(self) -> tuple[Array, Array]:
        """How often it is in level 1, on average, as the shot starts and as it is read."""
        qubit, edges_ns = self.transmon, self.table.edges_ns
        keeps = (z_axis(self.starts) * z_axis(self.ends)).sum(axis=1)
        # It nears its thermal state from the first pulse on, wherever the others lie.
        playing_ns = edges_ns[1:] - self.first_pulse_ns
        rest_ns = self.first_pulse_ns - edges_ns[:-1] + self.program.rest_ns
        rest_ns += self.program.sweeps[0].measure.duration_ns
        rested, played = (np.exp(-each / qubit.t1_ns).tolist() for each in (rest_ns, playing_ns))
        z = at_rest = 1 - 2 * qubit.thermal_population
        found = []
        for rest, keep, play in list(zip(rested, keeps.tolist(), played, strict=True)) * 3:
            start = at_rest + (z - at_rest) * rest
            z = at_rest + (start * keep - at_rest) * play
            found.append((start, z))
        starts, ends = (1 - np.array(found[-len(keeps) :]).T) / 2
        return starts, ends

    @cached_property
    def first_pulse_ns(self) -> Array:
        """Of each point; its end if it has none."""
        second_ns = np.append(self.table.start_ns, np.inf)[self.table.firsts + 1]
        return np.asarray(np.minimum(second_ns, self.table.edges_ns[1:]))

    def _before(self, pulse: Places) -> Turn:
        earlier = np.maximum(pulse - 1, 0)
        return self.after[0][earlier], self.after[1][earlier]

    def _part(self, kind: Places | slice, done: Array | float) -> Turn:
        """The first share of a pulse whose phase is 0 at its middle, as if it were square."""
        kinds = self.table.kinds
        off_ghz = self.transmon.frequency_ghz - kinds.carrier_ghz[kind]
        whole_rad = TWO_PI * off_ghz * kinds.duration_ns[kind]
        x, z = done * self.angle_rad[kind] / 2, done * whole_rad / 2
        size = np.hypot(x, z)
        sinc = np.sinc(size / np.pi)
        a = (np.cos(size) + 1j * z * sinc) * np.exp(-1j * z)
        return a, -1j * x * sinc * np.exp(1j * (z - whole_rad / 2))


class RecentTracks:
    """Each member of an aligned program is simulated in turn, and needs the others' pulses."""

    def __init__(self) -> None:
        self._kept: dict[tuple[Program, Transmon], Track] = {}
        self._pulses = 0

    def of(self, program: Program, transmon: Transmon) -> Track:
        if not (track := self._kept.pop((program, transmon), None)):
            track = Track(program, transmon)
            self._pulses += len(track.table.kind)
        self._kept[program, transmon] = track
        while len(self._kept) > _KEPT_TRACKS or self._pulses > _KEPT_PULSES:
            self._pulses -= len(self._kept.pop(next(iter(self._kept))).table.kind)
        return track


def phasors(angle_rad: Array) -> Signal:
    """In single precision, which is several times faster than `exp`."""
    reduced = (angle_rad - TWO_PI * np.rint(angle_rad / TWO_PI)).astype(np.float32)
    result = np.empty(reduced.shape, dtype=complex)
    result.real, result.imag = np.cos(reduced), np.sin(reduced)
    return result


def turned_back(turn: Turn, across: Signal, along: Array) -> Array:
    """`(..., 3)`: a vector as it lay before the turn."""
    a, b = turn
    back = across * a**2 - across.conj() * b**2 - 2 * along * a * b
    z = along * ((a * a.conj()).real * 2 - 1) + 2 * (across * a * b.conj()).real
    return np.stack([back.real, back.imag, z], axis=-1)


def z_axis(turn: Turn) -> Array:
    return turned_back(turn, np.zeros(1, dtype=complex), np.ones(1))


def _product(later: Turn, earlier: Turn) -> Turn:
    (a, b), (c, d) = later, earlier
    return a * c - b.conj() * d, b * c + a.conj() * d


def _accumulated(a: Signal, b: Signal) -> Turn:
    """Each turn after all those before it."""

    def scan(a: Signal, b: Signal) -> Turn:
        if len(a) < 2:
            return a, b
        paired = len(a) // 2 * 2
        odd = scan(*_product((a[1::2], b[1::2]), (a[:paired:2], b[:paired:2])))
        evens = len(a[2::2])
        a[2::2], b[2::2] = _product((a[2::2], b[2::2]), (odd[0][:evens], odd[1][:evens]))
        a[1::2], b[1::2] = odd
        return a, b

    a, b = scan(a, b)
    size = np.sqrt((a * a.conj() + b * b.conj()).real)  # Single precision has added up.
    return a / size, b / size
