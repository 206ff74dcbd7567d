"""Turns the samples that leave a drive port into what they do to a transmon.

Samples are cut into stretches of about 8 ns. Each is interpolated around its own tone, as by a
band-limited converter, and becomes one unitary kick at its middle. Decay and slow noise act
between the kicks. A long steady tone is solved in one piece instead.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from qubitune.hardware.program import Shape
from qubitune.hardware.twin.transmon import _BASIS, IDENTITY, TWO_PI, chain, rotation

_STRETCH_NS = 8.0
_STEP_NS = 0.5
_KERNEL_SAMPLES = 4  # To each side.
_LEAST_PLATEAU_NS = 64.0
_ROUNDING = 1.5 / 2**15  # The most that 16 bits move a complex sample.
_SAME_SAMPLE = 1e-7
_BATCH = 1024


class Burst(NamedTuple):
    """Sample `k` is the output at `start_ns + (k + 0.5) * sample_ns`.

    The convention is `program.py`'s: a tone `d` above the carrier is `exp(-2πi·d·t)`.
    """

    start_ns: float
    carrier_ghz: float
    sample_ns: float
    samples: np.ndarray


class Drive:
    """Pieces in the order of time, each a kick or a plateau, in the frame of the qubit."""

    def __init__(self, transmon, bursts):
        self.transmon = transmon
        bursts = [burst for burst in bursts if len(burst.samples)]
        if len(rates := {burst.sample_ns for burst in bursts}) > 1:
            raise ValueError(f"one port has one sample length, not {sorted(rates)}")
        self.sample_ns = rates.pop() if rates else 1.0
        self.size = max(round(_STRETCH_NS / self.sample_ns), _KERNEL_SAMPLES)
        self.stretch_ns = self.size * self.sample_ns
        self.plateaus = {}
        self.in_ns = self.out_ns = self.run_start_ns = self.run_end_ns = np.zeros(0)
        if runs := _runs(bursts, self.sample_ns):
            self._cut(*runs)

    def propagators(self, first, last, start_ns, end_ns, noise):
        """`(noise, 9, 9)`: from `start_ns` to `end_ns`, through pieces `first` to `last - 1`."""
        starts_ns = np.append(start_ns, self.out_ns[first:last])
        waits_ns = np.append(self.in_ns[first:last], end_ns) - starts_ns
        lengths_ns, which = np.unique(waits_ns.round(6), return_inverse=True)
        waits = self.transmon.wait(noise[None], lengths_ns[:, None])
        state = waits[which[0]]
        for at in range(first, last, _BATCH):
            part = slice(at, min(at + _BATCH, last))
            kicks = rotation(self.out_rad[part]) @ self.kicks[self.kick_of[part]]
            kicks = kicks @ rotation(-self.in_rad[part])
            steps = waits[which[at - first + 1 : part.stop - first + 1]] @ kicks[:, None]
            for index in np.flatnonzero(self.kick_of[part] < 0).tolist():
                piece = at + index
                plateau = self.transmon.pulses(Shape.SQUARE, self.plateaus[piece], noise)[0]
                plateau = rotation(self.out_rad[piece]) @ plateau @ rotation(-self.in_rad[piece])
                steps[index] = waits[which[piece - first + 1]] @ plateau
            state = chain(steps) @ state
        return state

    def waiting_and_driven_ns(self, first, last):
        """Between the first and the last of those pieces."""
        if first == last:
            return 0.0, 0.0
        lengths_ns = np.maximum(self.out_ns[first:last] - self.in_ns[first:last], self.stretch_ns)
        driven_ns = lengths_ns.sum()
        return max(self.out_ns[last - 1] - self.in_ns[first] - driven_ns, 0.0), driven_ns

    def _cut(self, values, times_ns, firsts, carriers_ghz):
        size, margin, sample_ns = self.size, _KERNEL_SAMPLES, self.sample_ns
        counts = np.diff(firsts, append=len(values))
        origins_ns, lasts_ns = times_ns[firsts], times_ns[firsts + counts - 1]
        spans = np.rint((lasts_ns - origins_ns) / sample_ns).astype(int) + 1
        # Each run gets whole stretches, with room for the kernel's tails at both ends.
        stretches = -(-(spans + 2 * margin) // size)
        offsets = np.cumsum(stretches) - stretches
        places = times_ns / sample_ns
        places += np.repeat(offsets * size + 2 * margin - origins_ns / sample_ns, counts)
        line = np.zeros(stretches.sum() * size + 2 * margin, dtype=complex)
        line[np.rint(places).astype(int)] = values

        run = np.repeat(np.arange(len(firsts)), stretches)
        within = (np.arange(len(run)) - offsets[run] + 0.5) * size - margin - 0.5
        in_ns = origins_ns[run] + within * sample_ns
        out_ns, (in_rad, out_rad) = in_ns.copy(), np.zeros((2, len(run)))
        detuning_ghz = carriers_ghz[run] - self.transmon.frequency_ghz
        is_kick, is_plateau, settings = np.ones(len(run), bool), np.zeros(len(run), bool), []
        for first, last, turn_rad, start in _plateaus(line[margin:-margin], size, sample_ns):
            length_ns = (last - first) * self.stretch_ns
            in_ns[first] -= self.stretch_ns / 2
            out_ns[first] = in_ns[first] + length_ns
            in_rad[first] = np.angle(start) - turn_rad / 2
            out_rad[first] = in_rad[first] + turn_rad * (last - first) * size
            tone_ghz = carriers_ghz[run[first]] - turn_rad / (TWO_PI * sample_ns)
            settings.append(np.array([[tone_ghz, abs(start), length_ns, 0.0]]))
            is_kick[first:last], is_plateau[first] = False, True

        windows = sliding_window_view(line, size + 2 * margin)[::size][is_kick]
        peaks = windows[np.arange(len(windows)), (windows.real**2 + windows.imag**2).argmax(axis=1)]
        in_rad[is_kick] = out_rad[is_kick] = np.angle(peaks)
        windows *= np.exp(-1j * in_rad[is_kick])[:, None]
        kick_of = np.full(len(run), -1)
        distinct, kick_of[is_kick] = _distinct(windows, detuning_ghz[is_kick])
        windows, detunings_ghz = windows[distinct], detuning_ghz[is_kick][distinct]
        parts = [slice(at, at + _BATCH) for at in range(0, len(distinct), _BATCH)]
        kicks = [_kicks(self.transmon, windows[p], detunings_ghz[p], sample_ns) for p in parts]
        self.kicks = np.concatenate([*kicks, IDENTITY[None]])

        kept = is_kick | is_plateau
        self.kick_of, self.in_ns, self.out_ns = kick_of[kept], in_ns[kept], out_ns[kept]
        self.in_rad = (in_rad - TWO_PI * detuning_ghz * in_ns)[kept]
        self.out_rad = (out_rad - TWO_PI * detuning_ghz * out_ns)[kept]
        self.run_start_ns = origins_ns[run[kept]] - sample_ns / 2
        self.run_end_ns = lasts_ns[run[kept]] + sample_ns / 2
        self.plateaus = dict(zip(np.flatnonzero(self.kick_of < 0).tolist(), settings, strict=True))


def _runs(bursts, sample_ns):
    """The samples that are not silent, their times, and where each run of them starts, with its
    carrier. A run stays on one grid and one carrier."""
    if not bursts:
        return None
    starts_ns, carriers_ghz, _, samples = zip(*bursts, strict=True)
    sizes = np.array([len(each) for each in samples])
    values, offsets = np.concatenate(samples), np.cumsum(sizes) - sizes
    if not len(loud := np.flatnonzero(values)):
        return None
    values = values[loud].astype(complex, copy=False)
    if not np.max(np.abs(values.view(float))) <= 1 + 1e-6:
        raise ValueError("a sample is over full scale")
    burst = np.repeat(
        np.arange(len(sizes)), np.diff(np.searchsorted(loud, offsets), append=len(loud))
    )
    times_ns = (loud - offsets[burst] + 0.5) * sample_ns + np.array(starts_ns, float)[burst]
    if np.any(times_ns[1:] < times_ns[:-1]):
        order = np.argsort(times_ns, kind="stable")
        values, times_ns, burst = values[order], times_ns[order], burst[order]
    gaps, carriers_ghz = np.diff(times_ns) / sample_ns, np.array(carriers_ghz, float)
    if np.any(gaps < 0.49):
        raise ValueError(f"two bursts play at once, at {times_ns[gaps.argmin()]:.1f} ns")
    apart, joins = gaps > 2 * _KERNEL_SAMPLES + 0.5, np.flatnonzero(burst[1:] != burst[:-1])
    apart[joins] |= np.abs(gaps[joins] - np.rint(gaps[joins])) > 1e-4
    apart[joins] |= carriers_ghz[burst[joins]] != carriers_ghz[burst[joins + 1]]
    firsts = np.append(0, np.flatnonzero(apart) + 1)
    return values, times_ns, firsts, carriers_ghz[burst[firsts]]


def _plateaus(line, size, sample_ns):
    """Steady tones: their stretches, their turn in each sample, and their first sample."""
    bend = line[2:] * line[:-2] - line[1:-1] ** 2
    steady = np.abs(bend) < 4 * _ROUNDING * np.abs(line[1:-1])
    whole = np.pad(steady, 1).reshape(-1, size).all(axis=1)
    edges = np.flatnonzero(np.diff(whole, prepend=False, append=False)).reshape(-1, 2)
    edges += [1, -1]  # The kernel rings for that long after a sharp edge.
    for first, last in edges[np.diff(edges)[:, 0] * size * sample_ns >= _LEAST_PLATEAU_NS].tolist():
        part = line[first * size : last * size]
        turn_rad, steps = np.angle(np.vdot(part[:-1], part[1:])), len(part) - 1
        turn_rad += np.angle(part[-1] / part[0] * np.exp(-1j * turn_rad * steps)) / steps
        tried = np.linspace(0, steps, min(len(part), 257)).astype(int)
        still = part[tried] * np.exp(-1j * turn_rad * tried)
        if np.abs(still - still.mean()).max() < 3 * _ROUNDING:
            yield first, last, turn_rad, still.mean()


def _distinct(windows, detunings_ghz):
    """One index for each kind of window, and each window's kind."""
    numbers = np.rint(windows.view(float) / _SAME_SAMPLE).astype(np.int64)
    mixing = np.random.default_rng(0).integers(2**62, size=numbers.shape[1])
    keys = numbers @ mixing + detunings_ghz.view(np.int64)
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def _kernel(width, sample_ns):
    """From a window's samples to the middles of the steps of its stretch."""
    each, size = math.ceil(sample_ns / _STEP_NS), width - 2 * _KERNEL_SAMPLES
    marks = (np.arange(size * each) + 0.5) / each - 0.5 + _KERNEL_SAMPLES
    away = marks[:, None] - np.arange(width)
    taper = np.i0(5 * np.sqrt(np.maximum(1 - (away / _KERNEL_SAMPLES) ** 2, 0)))
    kernel = np.sinc(away) * taper * (np.abs(away) < _KERNEL_SAMPLES)
    return kernel / kernel.sum(axis=1, keepdims=True), sample_ns / each


def _kicks(transmon, windows, detunings_ghz, sample_ns):
    """`(windows, 9, 9)`: each stretch, less the free evolution before and after its middle."""
    width = windows.shape[1]
    turn_rad = np.angle((windows[:, 1:] * windows[:, :-1].conj()).sum(axis=1))
    kernel, step_ns = _kernel(width, sample_ns)
    still = windows.T * np.exp(-1j * np.outer(np.arange(width) - (width - 1) / 2, turn_rad))
    areas = kernel @ still
    areas *= transmon.drive_gain(areas.real**2 + areas.imag**2)
    areas *= math.pi * transmon.rabi_ghz_per_amplitude * step_ns

    gap_01 = (turn_rad / sample_ns - TWO_PI * detunings_ghz) * step_ns
    gap_12 = gap_01 + TWO_PI * transmon.anharmonicity_ghz * step_ns
    levels = np.stack([0 * gap_01, gap_01, gap_01 + gap_12])
    # Impulses have images at multiples of their rate, whose Stark shift this takes away.
    shift_01, shift_12 = (gap / 12 * (1 + gap**2 / 60) for gap in (gap_01, gap_12))
    stark = np.stack([-shift_01, shift_01 - 2 * shift_12, 2 * shift_12])
    free = np.exp(-1j * levels)
    state = np.eye(3)[..., None] * np.exp(1j * levels * (len(areas) + 1) / 2)[:, None]
    for area in areas:
        power = area.real**2 + area.imag**2
        angle = np.sqrt(3 * power) + 1e-30
        state *= (free * (1 - 1j * stark * power - (stark * power) ** 2 / 2))[:, None]
        once = _coupled(area, state)
        twice = _coupled(area * (-2 * (np.sin(angle / 2) / angle) ** 2), once)
        state += twice - (1j * np.sin(angle) / angle) * once
    state *= np.exp(1j * levels * (len(areas) - 1) / 2)[:, None]

    unitary = state.transpose(2, 0, 1)
    both = (unitary[:, :, None, :, None] * unitary.conj()[:, None, :, None, :]).reshape(-1, 9, 9)
    basis = _BASIS.reshape(9, 9)
    return np.ascontiguousarray(
        (basis.conj() @ (both.reshape(-1, 9) @ basis.T).reshape(-1, 9, 9)).real
    )


def _coupled(area, state):
    """`(area·a† + h.c.) @ state`, for states `(3, 3, windows)`."""
    up, down = math.sqrt(2) * area, area.conj()
    return np.stack([down * state[1], area * state[0] + up.conj() * state[2], up * state[1]])
