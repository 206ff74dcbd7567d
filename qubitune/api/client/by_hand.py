"""Taking over from a server by hand: `Client.by_hand`."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from qubitune.api.client.connection import Connection, path_of, target_path
from qubitune.api.client.results import ServedResults
from qubitune.api.results.by_hand import ByHand
from qubitune.api.results.result import Result, Results
from qubitune.model.chip import Selection
from qubitune.model.server_records import LabEvent
from qubitune.model.session.action import Action
from qubitune.model.session.commit import CandidateRef, CommitRequest
from qubitune.model.task_spec import RunValue

_REFRESH_S = 0.1


class TakeoverClient(ByHand):
    def __init__(self, server: Connection, chip_id: str) -> None:
        self._server, self._chip = server, path_of("chips", chip_id)
        self._results = ServedResults(server, chip_id)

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
        return self._order("hold", targets, reason)

    def clear_quarantine(self, targets: Selection, reason: str = "") -> LabEvent:
        return self._order("clear-quarantine", targets, reason)

    def set_values(
        self, target: str | int, values: Mapping[str, float], reason: str = ""
    ) -> LabEvent:
        return self._event(target_path(target, "values"), values=values, reason=reason)

    def declare_cooldown(self, reason: str = "") -> LabEvent:
        return self._event("/cooldown", reason=reason)

    def measure_each(
        self,
        task: str,
        targets: Selection,
        run_parameters: Mapping[str, RunValue] | None = None,
        parameter_overrides: Mapping[str, float] | None = None,
    ) -> Results:
        body = {
            "task": task,
            "targets": targets,
            "run_parameters": run_parameters or {},
            "parameter_overrides": parameter_overrides or {},
        }
        started = self._server.post(f"{self._chip}/measure", body)["items"]
        return Results(self._ended(each["task_id"]) for each in started)

    def _ended(self, task_id: str) -> Result:
        while (result := self._results.one(task_id)).execution_status.in_flight:
            time.sleep(_REFRESH_S)
        return result

    def _target(self, target: str | int) -> str:
        return str(self._server.get(self._chip + target_path(target))["qid"])

    def _order(self, name: str, targets: Selection, reason: str) -> LabEvent:
        return self._event(f"/{name}", targets=targets, reason=reason)

    def _commit(self, action: Action, chosen: tuple[CandidateRef, ...]) -> str:
        session = path_of("agent-sessions", action.session_id)
        request = CommitRequest(
            idempotency_key=action.action_id,
            expected_state_version=self._server.get(session)["state_version"],
            candidates=chosen,
        )
        return str(self._server.post(f"{session}/candidate-set-commits", request)["commit_id"])

    def _event(self, path: str, **body: object) -> LabEvent:
        return LabEvent.model_validate(self._server.post(self._chip + path, body))
