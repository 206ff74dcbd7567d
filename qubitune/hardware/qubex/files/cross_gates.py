"""The note's `cr_params`: a ZX90 gate under the label of its control and its target."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from qubitune.hardware.lab_files.json_text import is_number
from qubitune.model.chip import coupling_id, qubits_of
from qubitune.model.grant import unphysical
from qubitune.model.parameters import CR_REVERSED, PARAMETERS, ZX90_GATE_TIME

SECTION = "cr_params"
REPLACED = "replaced_cr_params"
"""Ours, for entries in a direction that is given up. Qubex keeps it and never reads it."""
_SAME = "cr_amplitude cr_phase cr_beta cancel_amplitude cancel_phase cancel_beta rotary_amplitude"
FIELDS = {"cr_duration": "duration", "cr_ramptime": "ramptime"}
FIELDS |= {name: name for name in (*_SAME.split(), "zx_rotation_rate")}
"""By our name, Qubex's."""
OF_THE_GATE = frozenset({CR_REVERSED.name, *FIELDS})
_LABEL = re.compile(r"Q([0-9]{1,9})-Q([0-9]{1,9})")


class Pair(NamedTuple):
    control: str
    target: str

    @classmethod
    def labelled(cls, label: str, digits: int) -> "Pair | None":
        """None for any text under which Qubex would not look."""
        match = _LABEL.fullmatch(label)
        pair = cls(*(str(int(each)) for each in match.groups())) if match else None
        return pair if pair and pair.label(digits) == label and len(set(pair)) == 2 else None

    @classmethod
    def usual(cls, coupling: str) -> "Pair":
        """Qubex takes the first and the last qubit of each MUX for controls."""
        pair = cls(*qubits_of(coupling))
        return pair if int(pair.control) % 4 in (0, 3) else pair.turned

    @property
    def coupling(self) -> str:
        return coupling_id(*self)

    @property
    def turned(self) -> "Pair":
        return Pair(self.target, self.control)

    def label(self, digits: int) -> str:
        return "-".join(f"Q{qubit:0>{digits}}" for qubit in self)


def gates_in(
    entries: Mapping[Pair, Mapping[str, Any]], echoes: Mapping[str, Mapping[str, float]]
) -> Iterator[tuple[Pair, dict[str, float]]]:
    """For each coupling, its latest sound entry. `echoes` are the qubits' values."""
    found: dict[str, tuple[Pair, dict[str, float]]] = {}
    for pair in sorted(entries, key=lambda each: str(entries[each].get("timestamp"))):
        if gate := _gate(entries[pair]):
            gate[CR_REVERSED.name] = float(pair.control != qubits_of(pair.coupling)[0])
            if echo_ns := echoes.get(pair.control, {}).get("drag_pi_length"):
                gate[ZX90_GATE_TIME.name] = 2 * (gate["cr_duration"] + echo_ns)
            found[pair.coupling] = pair, gate
    yield from found.values()


def _gate(entry: Mapping[str, Any]) -> dict[str, float] | None:
    """None for what a failed fit has left."""
    if not all(is_number(entry.get(field)) for field in FIELDS.values()):
        return None
    gate = {name: float(entry[field]) for name, field in FIELDS.items()}
    # Qubex adds up its corrections of a phase, and the rate's sign is of no account to the gate.
    gate["zx_rotation_rate"] = abs(gate["zx_rotation_rate"])
    for name in ("cr_phase", "cancel_phase"):
        if unphysical(PARAMETERS[name], gate[name]):
            gate[name] = math.remainder(gate[name], math.tau)
    return None if any(unphysical(PARAMETERS[name], gate[name]) for name in gate) else gate
