"""Noticing that a lab has given a gate another length or envelope in its own files."""

import math
from collections.abc import Mapping

from qubitune.hardware.gate_forms import GATES, form_of
from qubitune.ledger.values import ValueStore


def reformed_gates(store: ValueStore, target: str, in_files: Mapping[str, float]) -> list[str]:
    """The gates whose form in the files is neither what was last imported nor one committed since.

    So a gate that a task has lengthened, and that is not yet applied, is not among them.
    """
    gates = [gate for gate in GATES if f"{gate}_length" in in_files]
    current = store.current(target)
    doubtful = [gate for gate in gates if not _same_form(gate, in_files, current.numbers)]
    history = store.history(target) if doubtful else []

    def is_new(gate: str) -> bool:
        for revision in reversed(history):
            if _same_form(gate, in_files, revision.numbers):
                return False
            if revision.cause == "import" and revision.changed.keys() & form_of(gate, {}):
                break
        return True

    return list(filter(is_new, doubtful))


def _same_form(gate: str, one: Mapping[str, float], other: Mapping[str, float]) -> bool:
    pairs = zip(form_of(gate, one).values(), form_of(gate, other).values(), strict=True)
    return all(math.isclose(a, b, rel_tol=1e-9) for a, b in pairs)
