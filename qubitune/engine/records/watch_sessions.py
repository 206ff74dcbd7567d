"""Keeps a watch's thousands of probes from hiding or slowing a list of results."""

import json
from collections.abc import Collection

from qubitune.ledger import streams
from qubitune.ledger.store import Ledger
from qubitune.model.session.action import Action
from qubitune.model.watch.order import WATCH
from qubitune.watch.steps import PROBE


def is_routine_probe(action: Action) -> bool:
    return action.proposed_by == WATCH and action.proposal.task_name == PROBE.task


def has_measured(
    ledger: Ledger, session_id: str, targets: Collection[str], task: str | None
) -> bool:
    """Of a watch's session, in far less time than a replay. Probes count only if they are named."""
    for record in ledger.read(streams.session_stream(session_id)):
        if '"action_dispatched"' in record and (task == PROBE.task) == (PROBE.task in record):
            execution = json.loads(record).get("execution")
            if execution and execution["qid"] in targets and task in (None, execution["task_name"]):
                return True
    return False
