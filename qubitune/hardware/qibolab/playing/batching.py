"""Lets the pieces of several qubits share an execution, where each plays as it would alone."""

from collections.abc import Iterable

from qubitune.hardware.qibolab.controllers import Controller
from qubitune.hardware.qibolab.playing import qblox
from qubitune.hardware.qibolab.playing.lowering import agree
from qubitune.hardware.qibolab.playing.pieces import Piece

_UNNOTICED_WAIT_NS = 32.0


def batches_of(pieces: Iterable[Piece], controller: Controller) -> list[list[Piece]]:
    batches: list[list[Piece]] = []
    for piece in pieces:
        if batch := next((each for each in batches if _can_join(piece, each, controller)), None):
            batch.append(piece)
        else:
            batches.append([piece])
    return batches


def _can_join(piece: Piece, batch: list[Piece], controller: Controller) -> bool:
    for other in batch:
        if other.target == piece.target or other.stored.keys() & piece.stored.keys():
            return False
        if other.turns != piece.turns or not agree(piece.settings, other.settings):
            return False
        # A spectator is not measured while the lab's CZ parks it.
        if piece.own_flux & other.stored.keys() or other.own_flux & piece.stored.keys():
            return False
    joined = [*batch, piece]
    period_ns = max(each.period_ns for each in joined)
    if any(period_ns - e.period_ns > _UNNOTICED_WAIT_NS for e in joined if not e.may_wait):
        return False
    # Qubits may share a readout line, on which their tones add.
    if sum(map(_loudest, joined)) > 1:
        return False
    apart_s = _playing_seconds(batch) + _playing_seconds([piece]) + controller.load_seconds
    is_quicker = _playing_seconds(joined) <= apart_s
    return (controller.is_software or is_quicker) and _fit_together(joined, controller)


def _loudest(piece: Piece) -> float:
    """The sum of its qubits' probes."""
    probes = [probe for slot, _ in piece.slots for probe in slot.probes]
    channels = {probe.channel for probe in probes}
    return sum(max(abs(p.amplitude) for p in probes if p.channel == at) for at in channels)


def _playing_seconds(batch: list[Piece]) -> float:
    shots = max(piece.program.shots for piece in batch)
    return shots * batch[0].turns * max(piece.period_ns for piece in batch) * 1e-9


def _fit_together(batch: list[Piece], controller: Controller) -> bool:
    readouts = sum(piece.readouts(controller) for piece in batch)
    if controller.is_qblox:
        # Each channel has a sequencer's memory to itself, if the host does the averaging.
        shots = max(piece.program.shots for piece in batch)
        return readouts * batch[0].turns * shots <= qblox.most_bins()
    instructions = sum(piece.instructions.total() for piece in batch)
    return readouts <= controller.most_readouts and instructions <= controller.most_instructions
