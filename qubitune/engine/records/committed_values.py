"""How the values that a campaign or a commit wrote stand today."""

from collections.abc import Iterable
from typing import NamedTuple

from qubitune.gates.state.session import SessionState
from qubitune.ledger.store import Ledger
from qubitune.ledger.values import ValueStore
from qubitune.ledger.verdicts import VerdictLog
from qubitune.model.session.action import Action, Candidate
from qubitune.model.values.reliability import remark_on
from qubitune.model.values.stored import Calibration, Mark


class Committed(NamedTuple):
    candidate: Candidate
    before: float | None
    doubt: str | None
    remark: str | None


class CommittedValues:
    def __init__(self, ledger: Ledger, state: SessionState) -> None:
        self._state, self.store = state, ValueStore(ledger, state.terms.hardware_id)
        self._verdicts = VerdictLog(ledger, state.terms.hardware_id)

    def of(self, commit_ids: Iterable[str], stored: Calibration) -> dict[str, Committed]:
        """By parameter, the last that these commits of one qubit wrote over what they found."""
        written: dict[str, tuple[Candidate, float | None]] = {}
        for commit in (self._state.commits[commit_id] for commit_id in commit_ids):
            for each in commit.candidates:
                name = each.parameter_name
                written[name] = each, written[name][1] if name in written else commit.before[name]
        return {
            name: Committed(
                new, before, self._doubt(new, stored), remark_on(name, new.value, before)
            )
            for name, (new, before) in written.items()
        }

    def _doubt(self, candidate: Candidate, stored: Calibration) -> str | None:
        """A value that has been replaced is history, unless its result was found wrong."""
        present = stored.values.get(candidate.parameter_name)
        if present and present.action_id == candidate.action_id:
            return present.doubt
        return objection_to(self._state.actions[candidate.action_id], self._verdicts)


def objection_to(action: Action, verdicts: VerdictLog) -> str | None:
    """That a person has rejected its result, or else that it was vetoed."""
    if verdict := verdicts.rejection(action.action_id):
        return verdict.mark.reason
    return action.veto and Mark.of_veto(action.veto, None).reason
