"""Cuts one program into pieces that each fit the controller's memory.

Where a point would follow another than the program says, a copy of the right one plays first,
and its data is thrown away. So the qubit starts each point as it would in one long upload.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.program import Program
from qubitune.hardware.qibolab.controllers import Controller
from qubitune.hardware.qibolab.playing.lowering import Entry, Group, Lowering
from qubitune.hardware.qibolab.playing.slots import Slot, Slots
from qubitune.hardware.qibolab.playing.waves import BY_CARRIER
from qubitune.hardware.qibolab.wiring import Wiring

# Trains repeat a few long waveforms. Random gates at four phases fit the memory three at a time.
# Between CZ gates, their virtual Z turns give each pulse a phase of its own.
_JOINED_PULSES = (12, 3, 2, 1, BY_CARRIER)
_SAMPLE_BYTES = 8
_THROWN_AWAY = range(0)

Placed = tuple[Slot, range]
"""With the places of the points that it gives."""


@dataclass(eq=False)
class Piece:
    target: str
    program: Program
    settings: dict[str, float]
    steps_ghz: Mapping[str, float]
    turns: int
    may_wait: bool
    """After its last point, without harm to its first."""
    own_flux: frozenset[str]
    """The flux channels of its target's qubits, tunable or not."""
    slots: list[Placed] = field(default_factory=list)
    stored: dict[str, set[bytes]] = field(default_factory=dict)

    @property
    def period_ns(self) -> float:
        return sum(slot.length_ns for slot, _ in self.slots)

    @property
    def instructions(self) -> Counter[str]:
        return _instructions(self.slots)

    def readouts(self, controller: Controller) -> int:
        return _readouts(self.slots, controller)

    def lacks(self, more: Sequence[Placed], controller: Controller) -> str | None:
        """What the controller has too little of for those slots as well, waveforms aside."""
        if _readouts([*self.slots, *more], controller) > controller.most_readouts:
            return f"{controller.most_readouts} measurements"
        by_channel = _instructions([*self.slots, *more])
        # Only where it averages does Qblox's driver hold all channels to one sequencer's memory.
        is_apart = controller.is_qblox and self.program.single_shot
        needed = max(by_channel.values()) if is_apart else by_channel.total()
        if needed > controller.most_instructions:
            return f"{controller.most_instructions} instructions"
        return None

    def overfills(self, more: Sequence[Placed], controller: Controller) -> bool:
        for channel in {channel for slot, _ in more for channel in slot.stored}:
            new = (slot.stored.get(channel, ()) for slot, _ in more)
            waveforms = self.stored.get(channel, set()).union(*new)
            samples = sum(map(len, waveforms)) / _SAMPLE_BYTES
            if len(waveforms) > controller.most_waveforms or samples > controller.most_samples:
                return True
        return False

    def add(self, more: Sequence[Placed]) -> None:
        self.slots += more
        for slot, _ in more:
            for channel, waveforms in slot.stored.items():
                self.stored.setdefault(channel, set()).update(waveforms)


def _instructions(slots: Sequence[Placed]) -> Counter[str]:
    return sum((slot.instructions for slot, _ in slots), Counter())


def _readouts(slots: Sequence[Placed], controller: Controller) -> int:
    return sum(len(slot.probes) for slot, places in slots if places or controller.acquires_copies)


class _OverfullError(Exception):
    """Shorter waveforms, of fewer pulses, may fit where these did not."""


def pieces_of(program: Program, target: str, wiring: Wiring, is_alone: bool) -> list[Piece]:
    """Beside other programs a piece may have to wait for theirs, so it starts with a copy."""
    lowering = Lowering(program, target, wiring)
    slots = Slots(target, program.rest_ns, wiring)
    return [
        piece
        for group in lowering.groups()
        for piece in _Cutter(group, lowering, slots).pieces(is_alone)
    ]


class _Cutter:
    def __init__(self, group: Group, lowering: Lowering, slots: Slots) -> None:
        self._group, self._lowering, self._slots = group, lowering, slots
        self._controller = lowering.wiring.controller
        self._made: dict[tuple[int, int], Slot] = {}

    def pieces(self, is_alone: bool) -> list[Piece]:
        *tried, last = _JOINED_PULSES if self._controller.joins_pulses else (1,)
        for most_joined in tried:
            try:
                return self._fewest(most_joined, is_alone)
            except _OverfullError:
                continue
        return self._fewest(last, is_alone)

    def _fewest(self, most_joined: int, is_alone: bool) -> list[Piece]:
        entries, is_swept = self._group.entries, bool(self._group.steps_ghz)
        last = entries[-1].places.start
        if entries[0].follows == last and (is_alone or is_swept):
            # If one piece holds it all, its first point follows its last without any copy.
            first = next(self._cut(entries, most_joined, last))
            if first.slots[-1][1] == entries[-1].places:
                first.may_wait = not self._controller.keeps_order
                return [first]
        if not is_swept:
            return list(self._cut(entries, most_joined, None))
        # The first point follows the last of the turn before, so one piece must end with that.
        pieces = list(self._cut([entries[-1], *entries[:-1]], most_joined, None, together=2))
        start = [places for _, places in pieces[0].slots].index(entries[0].places)
        pieces[0].slots = pieces[0].slots[start:] + pieces[0].slots[:start]
        return pieces

    def _cut(
        self, entries: list[Entry], most_joined: int, last: int | None, together: int = 1
    ) -> Iterator[Piece]:
        """`last` plays before the first entry. The first `together` must share a piece."""
        piece = self._new_piece()
        for index, entry in enumerate(entries):
            more = self._slots_for(entry, last, most_joined)
            if index >= together and not self._fits(piece, more, most_joined):
                yield piece
                piece, more = self._new_piece(), self._slots_for(entry, None, most_joined)
            if (index < together or not piece.slots) and not self._fits(piece, more, most_joined):
                controller = self._controller
                limit = piece.lacks(more, controller) or f"{controller.most_samples} samples"
                raise InstrumentError(f"a point needs more than the controller's {limit}")
            piece.add(more)
            last = entry.places.start
        yield piece

    def _fits(self, piece: Piece, more: list[Placed], most_joined: int) -> bool:
        if piece.slots and not self._controller.packs_points:
            return False
        if piece.lacks(more, self._controller):
            return False
        if not piece.overfills(more, self._controller):
            return True
        if self._controller.joins_pulses and most_joined != BY_CARRIER:
            raise _OverfullError
        return False

    def _new_piece(self) -> Piece:
        group, lowering = self._group, self._lowering
        turns = len(group.entries[0].places)
        may_wait = turns == 1 or not self._controller.keeps_order
        target, wiring = lowering.target, lowering.wiring
        own_flux = frozenset(wiring.platform.qubits[name].flux for name in wiring.names_of(target))
        return Piece(
            target, lowering.program, group.settings, group.steps_ghz, turns, may_wait, own_flux
        )

    def _slots_for(self, entry: Entry, last: int | None, most_joined: int) -> list[Placed]:
        own = self._slot(entry.places.start, most_joined), entry.places
        if entry.follows == last or not self._controller.keeps_order:
            return [own]
        before, settings = self._lowering.point(entry.follows), self._group.settings
        if not self._lowering.may_copy(entry.follows, settings):
            return [own]
        settings.update({**before.settings, **settings})
        return [(self._slot(entry.follows, most_joined), _THROWN_AWAY), own]

    def _slot(self, place: int, most_joined: int) -> Slot:
        if (key := (place, most_joined)) not in self._made:
            shot = self._lowering.point(place).shot
            self._made[key] = self._slots.of(shot, self._group.settings, most_joined)
        return self._made[key]
