"""Points as the boxes play them: on their grid, with the lab's margins around each readout.

A margin pauses every channel of the program, so that its qubits stay aligned.
"""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.program import Play, Port, Program
from qubitune.hardware.qubex.families import Family
from qubitune.hardware.qubex.pulses import ReadoutForm
from qubitune.hardware.timeline import Shot, shots_of
from qubitune.model.chip import qubits_of

_ROUNDING_NS = 1e-3

Tuning = frozenset[tuple[Hashable, tuple[float, ...]]]
"""For each port that leaves the lab's settings, the frequencies that it is moved to."""


class Line(NamedTuple):
    """One of Qubex's targets."""

    port: Port
    qubit: str
    toward: str | None = None
    """The qubit at whose frequency a cross-resonance channel plays."""


class Train(NamedTuple):
    """Every playing of one pulse within a point."""

    line: Line
    pulse: Play
    starts_ns: NDArray[np.float64]
    phases_rad: NDArray[np.float64]
    """At each start, with what its carrier has turned since the start of the point."""

    def phases_at(self, point_ns: float, oscillator_ghz: float) -> NDArray[np.float64]:
        """Against an oscillator that has run since the start of the period."""
        return self.phases_rad + math.tau * (oscillator_ghz * (point_ns + self.starts_ns) % 1)


class Probe(NamedTuple):
    qubit: str
    start_ns: float
    frequency_ghz: float
    amplitude: float
    duration_ns: float
    window_ns: float


class Point(NamedTuple):
    trains: list[Train]
    probes: list[Probe]
    """In the order of their readings."""
    busy_ns: float
    length_ns: float
    """With its rest."""
    pulses: int

    @property
    def qubits(self) -> set[str]:
        return {train.line.qubit for train in self.trains} | {probe.qubit for probe in self.probes}


def points_of(target: str, program: Program, family: Family, form: ReadoutForm) -> list[Point]:
    return [_point(target, shot, program.rest_ns, family, form) for shot in shots_of(program)]


def line_peaks(points: Sequence[Point], muxes: Mapping[str, str]) -> dict[str, float]:
    """By readout line, the most that its tones add up to."""
    peaks: dict[str, float] = {}
    for point in points:
        for probe in point.probes:
            mux = muxes[probe.qubit]
            total = sum(
                abs(other.amplitude)
                for other in point.probes
                if muxes[other.qubit] == mux
                and 0 <= probe.start_ns - other.start_ns < other.duration_ns
            )
            peaks[mux] = max(peaks.get(mux, 0.0), total)
    return peaks


def pumped_spans(
    probes: Sequence[tuple[float, Probe]], form: ReadoutForm
) -> Iterator[tuple[float, float]]:
    """The start and the length of each pump pulse, for one line's probes with their starts."""
    spans = sorted((max(at - form.pre_margin_ns, 0.0), at + p.window_ns) for at, p in probes)
    start_ns, end_ns = spans[0]
    for next_start_ns, next_end_ns in spans[1:]:
        if next_start_ns > end_ns:
            yield start_ns, end_ns - start_ns
            start_ns = next_start_ns
        end_ns = max(end_ns, next_end_ns)
    yield start_ns, end_ns - start_ns


def rounded_up(time_ns: float, step_ns: float) -> float:
    return math.ceil((time_ns - _ROUNDING_NS) / step_ns) * step_ns


def _point(target: str, shot: Shot, rest_ns: float, family: Family, form: ReadoutForm) -> Point:
    after_ns = rounded_up(form.post_margin_ns, family.step_ns)
    edges = {(round(at_ns, 3), True) for at_ns, _ in shot.measurements}
    edges |= {(round(at_ns + each.duration_ns, 3), False) for at_ns, each in shot.measurements}
    cuts_ns, delays_ns = [], [0.0]
    for at_ns, is_start in sorted(edges):
        start_ns = at_ns + delays_ns[-1] + family.guard_ns + form.pre_margin_ns
        delay_ns = rounded_up(start_ns, family.step_ns) - at_ns
        cuts_ns.append(at_ns - _ROUNDING_NS)
        delays_ns.append(delay_ns if is_start else delays_ns[-1] + after_ns)

    def delayed(times_ns: Sequence[float]) -> NDArray[np.float64]:
        return np.asarray(times_ns + np.array(delays_ns)[np.searchsorted(cuts_ns, times_ns)])

    probes = []
    for at_ns, each in shot.measurements:
        if (window_ns := each.duration_ns + after_ns) > family.longest_window_ns:
            raise InstrumentError(
                f"a readout window of {window_ns:g} ns is over the boxes' "
                f"{family.longest_window_ns:g} ns"
            )
        tone = float(each.frequency_ghz), float(each.amplitude), each.duration_ns
        probes.append(Probe(each.channel.qubit or target, delayed([at_ns])[0], *tone, window_ns))

    playings: dict[Play, list[tuple[float, float]]] = {}
    for at_ns, pulse, phase_rad in shot.pulses:
        playings.setdefault(pulse, []).append((at_ns, phase_rad))
    trains = []
    for pulse, own in playings.items():
        if pulse.amplitude:
            times_ns, phases_rad = zip(*own, strict=True)
            starts_ns = delayed(times_ns)
            turned_rad = math.tau * (pulse.frequency_ghz * starts_ns % 1)
            line = Line(pulse.channel.port, pulse.channel.qubit or target)
            if line.port is Port.CROSS:
                (partner,) = set(qubits_of(target)) - {line.qubit}
                line = line._replace(toward=partner)
            trains.append(Train(line, pulse, starts_ns, np.array(phases_rad) - turned_rad))
    busy_ns = shot.duration_ns + delays_ns[-1]
    length_ns = rounded_up(max(busy_ns - after_ns + rest_ns, busy_ns), family.step_ns)
    return Point(trains, probes, busy_ns, length_ns, sum(len(t.starts_ns) for t in trains))
