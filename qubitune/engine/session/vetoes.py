"""Recording a veto, together with its marks on whatever the result has already stored."""

from collections.abc import Mapping

from qubitune.engine.records.journal import Journal
from qubitune.ledger.store import Append
from qubitune.ledger.values import ValueStore, until_recorded
from qubitune.model.session.events import ActionVetoed, Event
from qubitune.model.values.stored import Mark


def record_veto(journal: Journal, veto: ActionVetoed, *before: Event) -> None:
    store = ValueStore(journal.ledger, journal.state.terms.hardware_id)
    execution = journal.state.action(veto.action_id).execution
    mark = Mark.of_veto(f"{veto.by}: {veto.reason}", veto.at)

    def marks() -> Mapping[str, Append] | None:
        return store.marking(execution.qid, veto.action_id, mark, veto.by)[1] if execution else None

    until_recorded(lambda: journal.record(*before, veto, also=marks()))
