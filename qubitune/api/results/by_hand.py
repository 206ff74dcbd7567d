"""What `Lab.by_hand` and `Client.by_hand` have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from qubitune.api.results.result import Result, Results
from qubitune.model.chip import Selection, is_coupling, target_term
from qubitune.model.errors import ConflictError
from qubitune.model.server_records import LabEvent
from qubitune.model.session.action import Action
from qubitune.model.session.commit import CandidateRef
from qubitune.model.task_spec import RunValue


class ByHand(ABC):
    def exclude(self, targets: Selection, reason: str = "") -> LabEvent:
        return self._order("exclude", targets, reason)

    def include(self, targets: Selection, reason: str = "") -> LabEvent:
        return self._order("include", targets, reason)

    def dismiss(self, targets: Selection, reason: str = "") -> LabEvent:
        return self._order("dismiss", targets, reason)

    def release(self, targets: Selection, reason: str = "") -> LabEvent:
        return self._order("release", targets, reason)

    def measure(
        self,
        task: str,
        target: str | int,
        run_parameters: Mapping[str, RunValue] | None = None,
        parameter_overrides: Mapping[str, float] | None = None,
    ) -> Result:
        """Runs one task on one qubit or coupling and waits for it. It writes nothing."""
        term = target_term(self._target(target))
        return self.measure_each(task, term, run_parameters, parameter_overrides)[0]

    def commit(self, action: Action) -> str:
        """Commits a measurement's accepted values, through the usual gates. Returns the id."""
        chosen = tuple(
            CandidateRef(**each.model_dump(include=set(CandidateRef.model_fields)))
            for each in action.candidates
            if each.accepted and not each.provisional
        )
        if not chosen:
            why = "the measurement gave no value that can be committed"
            if any(each.accepted for each in action.candidates):
                why += "; this task's are provisional, " + (
                    "and the plan couplings commits a gate once it has passed its check"
                    if is_coupling(action.proposal.qid or "")
                    else "though you may `set` one yourself"
                )
            raise ConflictError(why)
        return self._commit(action, chosen)

    @abstractmethod
    def measure_each(
        self,
        task: str,
        targets: Selection,
        run_parameters: Mapping[str, RunValue] | None = None,
        parameter_overrides: Mapping[str, float] | None = None,
    ) -> Results:
        """As `measure`, on several targets, in parallel where the wiring allows."""

    @abstractmethod
    def set_values(
        self, target: str | int, values: Mapping[str, float], reason: str = ""
    ) -> LabEvent: ...

    @abstractmethod
    def declare_cooldown(self, reason: str = "") -> LabEvent: ...

    @abstractmethod
    def _target(self, target: str | int) -> str: ...

    @abstractmethod
    def _order(self, name: str, targets: Selection, reason: str) -> LabEvent: ...

    @abstractmethod
    def _commit(self, action: Action, chosen: tuple[CandidateRef, ...]) -> str: ...
