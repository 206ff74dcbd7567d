"""Sorts a program's points by the settings that they need, since an execution has one of each.

A frequency that only the outermost loop changes, in even steps, becomes a hardware sweeper.
All else is written out.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np

from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.cost import swept_carriers
from qubitune.hardware.program import Measure, Play, Port, Program, Sweep, walk
from qubitune.hardware.qibolab.wiring import Wiring
from qubitune.hardware.timeline import Shot, shots_of

Settings = Mapping[str, float]
"""GHz for channels and oscillators, by their names. For an acquisition, its probe's ns, and for
a flux line its bias."""


class Point(NamedTuple):
    shot: Shot
    settings: Settings


class Entry(NamedTuple):
    places: range
    """Among the program's points: the one that it plays in each turn of the sweepers."""
    follows: int
    """The place of the point that plays before it, in the sweepers' first turn. The first entry
    follows the last, of the turn before."""


class Group(NamedTuple):
    """Points that can share an execution, in the order of the program."""

    entries: list[Entry]
    settings: dict[str, float]
    steps_ghz: Mapping[str, float]
    """For each swept channel."""


def agree(some: Settings, others: Settings) -> bool:
    return all(others.get(name, value) == value for name, value in some.items())


class Lowering:
    def __init__(self, program: Program, target: str, wiring: Wiring) -> None:
        self.program, self.target, self.wiring = program, target, wiring
        self._starts = [0, *accumulate(sweep.points for sweep in program.sweeps)]
        self._spans_ghz = [self._mixed_carriers(sweep) for sweep in program.sweeps]
        self._points: dict[int, Point] = {}
        self._biases = {
            wiring.flux_for(line.qubit, target).channel: line.bias for line in program.flux_lines
        }
        self._uncrossed = {
            *wiring.oscillators.usual_ghz,
            *(f.channel for f in wiring.flux.values()),
        }

    def may_copy(self, place: int, settings: Settings) -> bool:
        """No copy of a point can play on another setting of an oscillator, or at another bias."""
        own = self.point(place).settings
        return agree({name: own[name] for name in own.keys() & self._uncrossed}, settings)

    def point(self, place: int) -> Point:
        if place not in self._points:
            self._write_out(range(place, place + 1))
        return self._points[place]

    def groups(self) -> list[Group]:
        """A point that two groups play is right in the later one."""
        swept: list[Group] = []
        plain: list[int] = []
        for index, sweep in enumerate(self.program.sweeps):
            for places, turns, steps_ghz in self._blocks(sweep, index):
                self._write_out(places)
                if turns == 1:
                    plain += places
                    continue
                stop = places.start + turns * len(places)
                follows = [places[-1], *places[:-1]]
                every_turn = (range(place, stop, len(places)) for place in places)
                swept += self._sorted(map(Entry, every_turn, follows), steps_ghz)
                if self._starts_out_of_order(places.start, stop):
                    plain.append(places.start)
        entries = (Entry(range(at, at + 1), (at - 1) % self._starts[-1]) for at in plain)
        return swept + self._sorted(entries, {})

    def _starts_out_of_order(self, start: int, stop: int) -> bool:
        """A sweeper's first point follows its last, and nothing can be put in between."""
        before = (start - 1) % self._starts[-1]
        if not self.wiring.controller.keeps_order or before == stop - 1:
            return False
        if self._bias_of(self.point(before).shot) != self._bias_of(self.point(start).shot):
            return False
        return any(self.point(place).shot.pulses for place in (before, stop - 1))

    def _bias_of(self, shot: Shot) -> dict[str, float]:
        own = shot.biases.items()
        return self._biases | {
            self.wiring.flux_for(c.qubit, self.target).channel: v for c, v in own
        }

    def _blocks(self, sweep: Sweep, index: int) -> Iterator[tuple[range, int, dict[str, float]]]:
        """The places of a first turn, how many turns share its oscillators, and their steps."""
        start, can_sweep = self._starts[index], self.wiring.controller.sweeps_frequency
        carriers = swept_carriers(sweep) if can_sweep else {}
        by_name = {name: ghz for step, ghz in carriers.items() if (name := self._carrier_of(step))}
        if not by_name:
            yield range(start, start + sweep.points), 1, {}
            return
        turns = sweep.lengths[0]
        inner = sweep.points // turns
        steps_ghz = {name: float(ghz[-1] - ghz[0]) / (turns - 1) for name, ghz in by_name.items()}

        def oscillators(turn: int) -> list[Settings]:
            return [self._oscillator(name, ghz[turn], index) for name, ghz in by_name.items()]

        for _, block in groupby(range(turns), oscillators):
            first, *later = block
            places = range(start + first * inner, start + (first + 1) * inner)
            yield places, 1 + len(later), steps_ghz

    def _sorted(self, entries: Iterable[Entry], steps_ghz: Mapping[str, float]) -> list[Group]:
        groups: list[Group] = []
        for entry in entries:
            needed = self.point(entry.places.start).settings
            group = next((each for each in reversed(groups) if agree(needed, each.settings)), None)
            if group is None:
                groups.append(group := Group([], {}, steps_ghz))
            group.entries.append(entry)
            group.settings.update(needed)
        return groups

    def _write_out(self, places: range) -> None:
        """They are all of one sweep."""
        index = int(np.searchsorted(self._starts, places.start, side="right")) - 1
        part = self.program.sweeps[index].part(np.array(places) - self._starts[index])
        shots = shots_of(replace(self.program, sweeps=(part,)))
        for place, shot in zip(places, shots, strict=True):
            self._points[place] = Point(shot, self._settings(shot, index))

    def _settings(self, shot: Shot, sweep: int) -> Settings:
        """A channel's carrier is that of its first pulse. Any other goes into the samples."""
        firsts = {timed.pulse.channel: timed.pulse for timed in reversed(shot.pulses)}
        settings = self._bias_of(shot)
        measures = (measure for _, measure in shot.measurements)
        tuned: list[Play | Measure] = [*firsts.values(), *measures]
        for step in tuned:
            needed: list[Settings] = []
            if name := self._carrier_of(step):
                ghz = float(step.frequency_ghz)
                needed += [{name: ghz}, self._oscillator(name, ghz, sweep)]
            if isinstance(step, Measure):
                lines = self.wiring.lines_for(step.channel, self.target)
                needed.append({lines.acquisition: step.duration_ns})
            for each in needed:
                if not agree(each, settings):
                    raise InstrumentError(f"one shot needs two settings of {', '.join(each)}")
                settings |= each
        return settings

    def _carrier_of(self, step: Play | Measure) -> str | None:
        if step.channel.port is Port.FLUX:
            return None
        lines = self.wiring.lines_for(step.channel, self.target)
        return lines.drive if isinstance(step, Play) else lines.probe

    def _oscillator(self, channel: str, frequency_ghz: float, sweep: int) -> Settings:
        oscillators = self.wiring.oscillators
        if not (name := oscillators.of.get(channel)):
            return {}
        if not self.program.retunes:
            return {name: oscillators.usual_ghz[name]}
        span_ghz = self._spans_ghz[sweep].get(channel, (frequency_ghz, frequency_ghz))
        return {name: oscillators.setting_ghz(channel, *map(float, span_ghz))}

    def _mixed_carriers(self, sweep: Sweep) -> dict[str, tuple[float, float]]:
        """The range of each drive with several carriers in a shot, which one setting must reach."""
        carriers = defaultdict(list)
        for step in dict.fromkeys(walk(sweep.steps)) if self.program.retunes else ():
            if isinstance(step, Play) and (name := self._carrier_of(step)):
                carriers[name].append(step.frequency_ghz)
        stacked = {name: np.array(np.broadcast_arrays(*own)) for name, own in carriers.items()}
        return {
            n: (ghz.min(), ghz.max()) for n, ghz in stacked.items() if np.ptp(ghz, axis=0).any()
        }
