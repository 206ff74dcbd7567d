"""Working by hand without a server: `Lab.by_hand`. Only measuring and releasing connect."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING

from qubitune.api.python.arguments import checked
from qubitune.api.results.by_hand import ByHand
from qubitune.api.results.result import Result, Results
from qubitune.api.setup.chip_setup import local_operator
from qubitune.api.wire.bodies import NewValues, OneTask
from qubitune.engine.core.runtime import retry_briefly
from qubitune.engine.host import Host
from qubitune.engine.records.journal import load_session
from qubitune.engine.records.results import results_in
from qubitune.engine.service.orders import Orders
from qubitune.engine.service.server_log import ServerLog
from qubitune.engine.service.sessions import Sessions
from qubitune.engine.service.takeover import Takeover
from qubitune.ledger.values import until_recorded
from qubitune.model.chip import Selection, target_order
from qubitune.model.errors import BadInputError, ConflictError
from qubitune.model.plan import Node
from qubitune.model.server_records import LabEvent
from qubitune.model.session.action import Action
from qubitune.model.session.commit import CandidateRef, Commit, CommitRequest
from qubitune.model.statuses import CommitStatus
from qubitune.model.task_spec import RunValue

if TYPE_CHECKING:
    from qubitune.api.python.lab import Lab

_REFRESH_S = 0.25


class LabByHand(ByHand):
    def __init__(self, lab: "Lab") -> None:
        self._lab, self._caller = lab, local_operator()

    def set_values(
        self, target: str | int, values: Mapping[str, float], reason: str = ""
    ) -> LabEvent:
        chosen, body = self._target(target), checked(NewValues, values=values, reason=reason)
        with self._orders() as orders:
            return orders.set_values(chosen, body.values, reason, self._caller)

    def declare_cooldown(self, reason: str = "") -> LabEvent:
        with self._orders() as orders:
            return orders.declare_cooldown(self._lab.chip.qubits, reason, self._caller)

    def measure_each(
        self,
        task: str,
        targets: Selection,
        run_parameters: Mapping[str, RunValue] | None = None,
        parameter_overrides: Mapping[str, float] | None = None,
    ) -> Results:
        settings = {
            "run_parameters": run_parameters or {},
            "parameter_overrides": parameter_overrides or {},
        }
        node, known = (
            Node(**dict(checked(OneTask, task=task, **settings))),
            self._lab.tasks.get(task),
        )
        chosen = self._lab.selector().for_task(targets, known.spec if known else None, "--targets")

        async def measure(host: Host) -> str | None:
            actions = await _takeover(host).measure(chosen, node, self._caller)
            for action in actions:
                await _end_of(host, action)
            for action in actions[:1]:
                await host.retire(action.session_id)
            return actions[0].session_id if actions else None

        if (session_id := self._lab.on_host(measure)) is None:
            return Results()
        with closing(self._lab.storage.open_to_read()) as ledger:
            found = results_in(
                ledger, load_session(ledger, session_id)[0], chosen, None, len(chosen)
            )
        found.sort(key=lambda each: target_order(each.qubit))
        return Results(Result.of(each, self._lab.stored_results) for each in found)

    def _target(self, target: str | int) -> str:
        try:
            return self._lab.chip.target(target)
        except ValueError as error:
            raise BadInputError(str(error)) from None

    def _order(self, name: str, targets: Selection, reason: str) -> LabEvent:
        if name == "release":
            held = self._lab.selector().hardware(targets, "--targets")
            return self._lab.on_host(
                lambda host: _takeover(host).release(held, reason, self._caller)
            )
        chosen = self._lab.selector().named(targets, "--targets")
        with self._orders() as orders:
            event: LabEvent = getattr(orders, name)(chosen, reason, self._caller)
            return event

    def _commit(self, action: Action, chosen: tuple[CandidateRef, ...]) -> str:
        async def commit(host: Host) -> Commit:
            session = host.session(action.session_id)
            try:
                version = (await retry_briefly(session.view)).state_version
                request = CommitRequest(
                    idempotency_key=action.action_id,
                    expected_state_version=version,
                    candidates=chosen,
                )
                return await retry_briefly(lambda: session.actions.commit(request, self._caller))
            finally:
                await host.retire(action.session_id)

        if (done := self._lab.on_host(commit)).status is CommitStatus.FAILED:
            raise ConflictError(done.refusal)
        return done.commit_id

    @contextmanager
    def _orders(self) -> Iterator[Orders]:
        lab, hardware_id = self._lab, self._lab.backend.hardware_id
        lab.storage.create()
        with closing(lab.storage.open()) as ledger:
            until_recorded(lambda: lab.record_chip(ledger))
            yield Orders(ledger, hardware_id, lab.chip, lab.tasks, ServerLog(ledger, hardware_id))


def _takeover(host: Host) -> Takeover:
    server_log = ServerLog(host.ledger, host.host_config.hardware_id)
    return Takeover(host, server_log, Sessions(host, server_log))


async def _end_of(host: Host, action: Action) -> None:
    actions = host.session(action.session_id).actions
    while action.execution_status.in_flight:
        action = await retry_briefly(partial(actions.get, action.action_id, _REFRESH_S))
        await host.ready()  # Raises if the driver is gone for good.
