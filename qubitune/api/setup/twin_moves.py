"""Faults that move a twin which already has stored values, and that its state then keeps."""

from qubitune.hardware.twin.backend import Twin
from qubitune.hardware.twin.faults import MOVING_KINDS
from qubitune.hardware.twin.options import MOVES, move_text
from qubitune.ledger.store import Ledger
from qubitune.ledger.streams import CHIPS
from qubitune.ledger.values import ValueStore
from qubitune.model.chip import Chip


def with_moves(twin: Twin, ledger: Ledger) -> Chip:
    """Its chip, with the state's earlier moves and one for each fault that is new to the state."""
    chip, values = twin.fabrication.chip, ValueStore(ledger, twin.hardware_id)
    new = {text: qubit for text, qubit in _moving_faults(twin).items() if values.revision(qubit)}
    moves: list[str] = []
    for record in dict.fromkeys(ledger.read(CHIPS + twin.hardware_id)):
        earlier = Chip.model_validate_json(record)
        moves = max(moves, earlier.backend.options.get(MOVES, []), key=len)
        for text in _moving_faults(Twin(earlier)) if new else ():
            new.pop(text, None)
    moves = [text for text in (*moves, *new) if text.rpartition(":")[0] in chip.qubits]
    options = {name: value for name, value in chip.backend.options.items() if name != MOVES}
    options |= {MOVES: moves} if moves else {}
    return chip.model_copy(update={"backend": chip.backend.model_copy(update={"options": options})})


def _moving_faults(twin: Twin) -> dict[str, str]:
    """The qubit of each."""
    faults = twin.fabrication.faults.items()
    return {move_text(qubit, fault): qubit for qubit, fault in faults if fault.kind in MOVING_KINDS}
