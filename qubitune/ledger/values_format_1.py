"""Reading a qubit's record of format 1, which has no origins, inputs or reasons.

They are worked out from the rest of the ledger. The next change to the qubit then records them.
"""

import json
import re
from functools import lru_cache
from typing import Any

from qubitune.ledger.store import Ledger
from qubitune.ledger.streams import session_stream
from qubitune.ledger.verdicts import VerdictLog
from qubitune.model.values.dependence import held, usual_inputs
from qubitune.model.values.stored import Calibration, Failure, Mark

_Json = dict[str, Any]
_UNEXPLAINED = Mark(cause="failure", reason="was marked after a failed plan or a cooldown")


def is_format_1(record: str) -> bool:
    """Every value since has an origin, and `failure` is no longer recorded."""
    return '"origin":"' not in record and ('"values":{' in record or '"failure":"' in record)


class Format1Reader:
    def __init__(self, ledger: Ledger, hardware_id: str) -> None:
        self._ledger, self._verdicts = ledger, VerdictLog(ledger, hardware_id)
        self._record = lru_cache(256)(self._read_record)
        self._vetoes = lru_cache(16)(self._read_vetoes)

    def read(self, stream: str, record: str, is_last: bool) -> Calibration:
        old: _Json = json.loads(record)
        for name, value in old.get("values", {}).items():
            action_id, marks = value.get("action_id"), []
            if value.pop("suspect", False):
                verdict = self._verdicts.rejection(action_id)
                marks.append(verdict.mark if verdict else _UNEXPLAINED)
            # A veto left no trace here, and reading a year of sessions for it would take minutes.
            if is_last and action_id and (veto := self._vetoes(value["session_id"]).get(action_id)):
                marks.append(veto)
            by_hand = "manual" if value.get("calibrated_at") else "imported"
            value |= {"origin": "measured" if action_id else by_hand, "marks": marks}
            if inputs := usual_inputs(name):
                value["holds_for"] = held(inputs, self._numbers_beside(stream, name, value))
        if reason := old.pop("failure", None):
            old["failures"] = [_failure(reason, old["revision"])]
        return Calibration.model_validate(old)

    def _numbers_beside(self, stream: str, name: str, value: _Json) -> dict[str, float]:
        """As it was first written. A commit was refused unless its inputs were these."""
        then = self._record(stream, value["revision"])
        while then.get("cause") == "revert":
            then = next(
                earlier
                for revision in range(then["revision"] - 1, 0, -1)
                if (found := (earlier := self._record(stream, revision))["values"].get(name))
                and (found["revision"], found["value"]) == (revision, value["value"])
                and found.get("action_id") == value.get("action_id")
            )
        return {each: stored["value"] for each, stored in then["values"].items()}

    def _read_record(self, stream: str, revision: int) -> _Json:
        (record,) = self._ledger.read(stream, revision - 1, 1)
        return {"values": {}} | dict(json.loads(record))

    def _read_vetoes(self, session_id: str) -> dict[str, Mark]:
        records = self._ledger.read(session_stream(session_id))
        vetoes = (json.loads(each) for each in records if '"kind":"action_vetoed"' in each)
        return {v["action_id"]: Mark.of_veto(f"{v['by']}: {v['reason']}", v["at"]) for v in vetoes}


def _failure(reason: str, revision: int) -> Failure:
    """Where the reason names no task, a newly measured frequency ends it.

    So too for the chevron: it is the built-in plans' recovery, which a mended qubit never needs.
    """
    if (named := re.search(r"(\w+) ended in [A-Z_]+", reason)) and named[1] != "CheckChevron":
        return Failure(task=named[1], reason=reason, revision=revision)
    return Failure(parameters=("qubit_frequency",), reason=reason, revision=revision)
