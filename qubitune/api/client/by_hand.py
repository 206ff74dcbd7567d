"""Taking over from a server by hand: `Client.by_hand`."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from qubitune.api.client.connection import Connection, path_of
from qubitune.model.chip import Selection
from qubitune.model.errors import ConflictError
from qubitune.model.server_records import LabEvent
from qubitune.model.session.action import Action
from qubitune.model.session.commit import CandidateRef, CommitRequest
from qubitune.model.task_spec import RunValue

_REFRESH_S = 0.1


class TakeoverClient:
    def __init__(self, server: Connection, chip_id: str) -> None:
        self._server, self._chip = server, path_of("chips", chip_id)

    @contextmanager
    def holding(self, targets: Selection, reason: str = "") -> Iterator[tuple[str, ...]]:
        """The qubits' hardware is yours inside the block."""
        held = self.hold(targets, reason).targets
        try:
            yield held
        finally:
            if held:
                self.release(list(held))

    def hold(self, targets: Selection, reason: str = "") -> LabEvent:
        return self._order("/hold", targets=targets, reason=reason)

    def release(self, targets: Selection, reason: str = "") -> LabEvent:
        return self._order("/release", targets=targets, reason=reason)

    def exclude(self, targets: Selection, reason: str = "") -> LabEvent:
        return self._order("/exclude", targets=targets, reason=reason)

    def include(self, targets: Selection, reason: str = "") -> LabEvent:
        return self._order("/include", targets=targets, reason=reason)

    def dismiss(self, targets: Selection, reason: str = "") -> LabEvent:
        return self._order("/dismiss", targets=targets, reason=reason)

    def clear_quarantine(self, targets: Selection, reason: str = "") -> LabEvent:
        return self._order("/clear-quarantine", targets=targets, reason=reason)

    def set_values(
        self, target: str | int, values: Mapping[str, float], reason: str = ""
    ) -> LabEvent:
        return self._order(path_of("qubits", target, "values"), values=values, reason=reason)

    def declare_cooldown(self, reason: str = "") -> LabEvent:
        return self._order("/cooldown", reason=reason)

    def measure(
        self,
        task: str,
        target: str | int,
        run_parameters: Mapping[str, RunValue] | None = None,
        parameter_overrides: Mapping[str, float] | None = None,
    ) -> Action:
        """Runs one task and waits for it. It writes nothing."""
        body = {
            "task": task,
            "run_parameters": run_parameters or {},
            "parameter_overrides": parameter_overrides or {},
        }
        started = self._server.post(self._chip + path_of("qubits", target, "measure"), body)
        result = path_of("task-results", started["task_id"])
        while (
            action := Action.model_validate(self._server.get(result))
        ).execution_status.in_flight:
            time.sleep(_REFRESH_S)
        return action

    def commit(self, action: Action) -> str:
        """Commits a measurement's accepted values, through the usual gates. Returns the id."""
        chosen = tuple(
            CandidateRef(**each.model_dump(include=set(CandidateRef.model_fields)))
            for each in action.candidates
            if each.accepted and not each.provisional
        )
        if not chosen:
            raise ConflictError("the measurement gave no value that can be committed")
        session = path_of("agent-sessions", action.session_id)
        request = CommitRequest(
            idempotency_key=action.action_id,
            expected_state_version=self._server.get(session)["state_version"],
            candidates=chosen,
        )
        return str(self._server.post(f"{session}/candidate-set-commits", request)["commit_id"])

    def _order(self, path: str, **body: object) -> LabEvent:
        return LabEvent.model_validate(self._server.post(self._chip + path, body))
