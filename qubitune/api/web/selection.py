"""What the composer's targets select, and what a click on the map makes of them."""

from collections.abc import Collection

from qubitune.api.web.campaign_index import View
from qubitune.graph.targets import Selector
from qubitune.model.errors import BadInputError


def selected(selector: Selector, targets: str, excluded: Collection[str]) -> View:
    """A term that is half typed costs its own qubits, and not those of the others."""
    qubits: set[str] = set()
    problem = ""
    for term in _terms(targets):
        try:
            qubits.update(selector.named(term))
        except BadInputError as error:
            problem = problem or error.problems[0].message
    return {"qubits": qubits.difference(excluded), "problem": problem}


def toggled(selector: Selector, targets: str, qubit: str, unit: str) -> View:
    """Adds the term `unit`, or takes its qubits out if `qubit` is selected already.

    A term that loses some of its qubits gives way to the `rest` of them.
    """
    members = {term: selected(selector, term, ())["qubits"] for term in _terms(targets)}
    if not any(qubit in each for each in members.values()):
        return {"terms": [*members, unit], "rest": []}
    dropped = {qubit} | selected(selector, unit, ())["qubits"]
    whole = [term for term, qubits in members.items() if qubits.isdisjoint(dropped)]
    rest = set().union(*members.values()).difference(dropped, *(members[term] for term in whole))
    return {"terms": whole, "rest": rest}


def _terms(targets: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, targets.split(",")))))
