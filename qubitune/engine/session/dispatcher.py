"""Sends authorised actions to task workers, and records and gates what comes back."""

import asyncio
import uuid
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from qubitune.engine.core import meters
from qubitune.engine.core.host_config import HostConfig
from qubitune.engine.core.runtime import BackgroundTasks, retry_briefly, retry_forever
from qubitune.engine.core.wall_clock import now
from qubitune.engine.measuring.jobs import Restraints
from qubitune.engine.measuring.orders import Delivery, Order, job_id, runner_of
from qubitune.engine.preflight.task_inputs import inputs_of, starting_values, with_own_readout
from qubitune.engine.records.journal import Journal
from qubitune.gates.commits.candidates import aimed_at_gates, gate_result
from qubitune.gates.state.campaign import RunState
from qubitune.graph.scheduling.topology import tolerated_mates
from qubitune.ledger import streams
from qubitune.ledger.restrictions import Restrictions
from qubitune.ledger.store import Append
from qubitune.ledger.values import ValueStore
from qubitune.model.crosstalk import PROBE_SENSITIVITY, Tolerated
from qubitune.model.errors import ConflictError, UnavailableError
from qubitune.model.knowledge import Tasks
from qubitune.model.plan import Node
from qubitune.model.session.action import Action, Execution
from qubitune.model.session.events import ActionDispatched, ActionSettled, Event
from qubitune.model.statuses import OPEN_STATUSES, CampaignStatus, ExecutionStatus, SessionStatus
from qubitune.model.task_spec import TaskSpec
from qubitune.model.values.stored import Calibration

if TYPE_CHECKING:
    from qubitune.engine.measuring.hardware_lock import HardwareLock
    from qubitune.engine.measuring.worker import TaskWorker


class Dispatcher:
    def __init__(
        self,
        host_config: HostConfig,
        journal: Journal,
        tasks: Tasks,
        workers: Sequence["TaskWorker"],
        lock: "HardwareLock",
    ) -> None:
        self._host_config, self._journal, self._tasks = host_config, journal, tasks
        self._workers, self._lock = workers, lock
        self._state = journal.state
        self._values = ValueStore(journal.ledger, host_config.hardware_id)
        self._worker_loads: Counter[int] = Counter()
        self._in_flight: dict[str, asyncio.Task[None]] = {}
        self._paths: dict[int, list[Node]] = {}
        self._withdrawn: set[str] = set()
        self._told: Restraints | None = None
        self._telling = asyncio.Lock()
        self._background = BackgroundTasks()

    def take_up(self) -> None:
        """Goes on with what an earlier process had dispatched. No job is played twice."""
        for action in self._state.actions.values():
            if action.execution and action.execution_status.in_flight:
                self._send(action, mates={})

    async def close(self) -> None:
        await self._background.cancel()

    def dispatch(self, action: Action, reconfigure: bool) -> None:
        proposal = action.proposal
        assert proposal.task_name and proposal.qid
        stored = self._values.current(proposal.qid)
        known = self._starting_values(action, proposal.qid, stored) | proposal.parameter_overrides
        mates = self._mates(self._tasks[proposal.task_name].spec, proposal.qid, stored, known)
        self._journal.record_against(
            lambda: self._prepare(action, reconfigure, stored, known, any(mates.values()))
        )
        self._send(self._state.actions[action.action_id], mates)

    def current(self, action_id: str) -> Action:
        """The action, shown as running once the device has begun its first job."""
        action = self._state.action(action_id)
        if action.execution and action.execution_status is ExecutionStatus.QUEUED:
            first_job = streams.job_stream(job_id(action.execution.operation_id, 0))
            if self._journal.ledger.last(first_job)[0]:
                return action.model_copy(update={"execution_status": ExecutionStatus.RUNNING})
        return action

    async def wait(self, action_id: str, timeout_s: float | None) -> Action:
        if task := self._in_flight.get(action_id):
            await asyncio.wait([task], timeout=timeout_s)
            if task.done():
                task.result()
        return self.current(action_id)

    async def withdraw(self, action: Action) -> None:
        """Nobody waits for the result any more, so the action starts no further job."""
        assert action.execution
        self._withdrawn.add(action.execution.operation_id)
        await self.restrain()

    async def restrain(self) -> None:
        """Returns once the hardware lock starts no job of what is paused or cancelled."""
        async with self._telling:  # Or an older message could overtake a newer.
            if (restraints := self._restraints()) == self._told:
                return
            self._told, session_id = None, self._state.terms.session_id
            await retry_briefly(lambda: self._lock.restrain(session_id, restraints))
            self._told = restraints
        if restraints.paused:
            self._background.start(self._lift_after(restraints))

    async def _lift_after(self, restraints: Restraints) -> None:
        """A pause ends by a resume, a cancel or the session's expiry."""
        await self._journal.until(lambda: self._restraints() != restraints)
        await retry_forever(self.restrain)

    def _restraints(self) -> Restraints:
        state, campaigns = self._state, self._state.campaigns.items()
        paused = {name for name, each in campaigns if each.status is CampaignStatus.PAUSED}
        cancelled = {name for name, each in campaigns if each.status is CampaignStatus.CANCELLED}
        if state.status is SessionStatus.CANCELLED:
            cancelled.add(state.terms.session_id)
        return Restraints(
            frozenset(paused if state.status in OPEN_STATUSES else ()),
            frozenset(cancelled | self._withdrawn),
        )

    def _prepare(
        self,
        action: Action,
        reconfigure: bool,
        stored: Calibration,
        known: Mapping[str, float],
        may_join: bool,
    ) -> tuple[Event, Mapping[str, Append]]:
        proposal, moment = action.proposal, now()
        assert proposal.task_name and proposal.qid
        spec = self._tasks[proposal.task_name].spec
        allowed_s = self._state.seconds_budget.available_to(action.plan_run_id)
        if allowed_s <= 0:
            raise ConflictError("the budget of chip time is spent")
        day = f"{moment:%Y%m%d}"
        entry = streams.ExecutionEntry(session_id=action.session_id, action_id=action.action_id)
        numbering = streams.at_end(self._journal.ledger, streams.executions_stream(day), entry)
        execution_id = f"{day}-{next(iter(numbering.values())).expected_length + 1:03d}"
        version = self._state.target_versions[proposal.qid]
        settings = aimed_at_gates(self._state.terms, spec, proposal.run_parameters)
        chip, granted = self._host_config.chip, self._included() if spec.mate_inputs else set()
        execution = Execution(
            operation_id=str(uuid.uuid4()),
            execution_id=execution_id,
            task_id=f"{execution_id}.q{proposal.qid}",
            name=f"agent:{spec.name}",
            tags=(f"agent-session:{action.session_id}",),
            task_name=spec.name,
            qid=proposal.qid,
            inputs=inputs_of(spec, proposal.qid, chip, known, self._numbers, granted),
            run_parameters=with_own_readout(
                settings, spec, self._host_config.capabilities, proposal.qid
            ),
            reconfigure=reconfigure,
            seed=zlib.crc32(f"{proposal.qid}/{version}/{stored.revision}".encode()),
            chip_seconds_allowed=min(
                spec.max_chip_seconds, allowed_s, proposal.max_chip_seconds or allowed_s
            ),
            stored_revision=stored.revision,
            dispatched_at=moment,
            may_join=may_join,
        )
        return ActionDispatched(action_id=action.action_id, execution=execution), numbering

    def _included(self) -> set[str]:
        """The granted targets, but for those that have been excluded since."""
        excluded = Restrictions(self._journal.ledger, self._host_config.hardware_id).excluded()
        return set(self._state.terms.grant.qids) - excluded.keys()

    def _mates(
        self, spec: TaskSpec, target: str, stored: Calibration, known: Mapping[str, float]
    ) -> Tolerated:
        """The watch joins only its probes. Repairs come singly, and a shared sweep is slower."""
        is_watch = self._state.terms.grant.follows_drift
        is_probe = all(output.provisional for output in spec.outputs)
        if not self._host_config.joins or (is_watch and not is_probe):
            return {}
        mates = tolerated_mates(self._host_config.chip, target, stored, known, now())
        return {
            kind: own for kind, own in mates.items() if not is_watch or kind is PROBE_SENSITIVITY
        }

    def _numbers(self, qubit: str) -> dict[str, float]:
        return self._values.current(qubit).numbers

    def _starting_values(
        self, action: Action, target: str, stored: Calibration
    ) -> dict[str, float]:
        run = self._state.runs.get(action.plan_run_id or "")
        if run is None:
            return stored.numbers
        own = {n: v.value for n, v in stored.values.items() if v.session_id in self._state.lineage}
        return starting_values(run.plan, stored, self._host_config.chip.design_of(target)) | own

    def _send(self, action: Action, mates: Tolerated) -> None:
        assert action.execution
        execution = action.execution
        runner, remaining_s = None, self._tasks[execution.task_name].spec.typical_chip_seconds
        if run := self._state.runs.get(action.plan_run_id or ""):
            campaign = self._state.campaigns[run.campaign_id]
            if campaign.campaign.hosted:
                runner = runner_of(action.session_id, run.target)
            remaining_s = self._remaining_s(campaign.runs[run.target], run)
        terms = self._state.terms
        if terms.grant.follows_drift:
            runner = runner_of(action.session_id, execution.qid)
        bounds = terms.bounds_of(execution.qid).output_bounds
        spec = self._tasks[execution.task_name].spec
        order = Order(
            action.session_id,
            execution,
            terms.expires_at,
            runner,
            remaining_s,
            may_retune=terms.grant.allow_reconfigure,
            output_bounds=spec.of_outputs(bounds),
            campaign_id=run.campaign_id if run else None,
            tolerated=mates,
            usual_s=spec.typical_chip_seconds,
            flux_range=terms.grant.flux_range,
        )
        task = self._background.start(self._settle(action.action_id, order))
        self._in_flight[action.action_id] = task

    def _remaining_s(self, runs: Sequence[RunState], current: RunState) -> float:
        """The usual hardware time of the nodes that are still to run if nothing fails."""
        done = {visit.node_id for visit in current.state.visits if visit.carried}
        total_s = 0.0
        for run in (each for each in runs if not each.passed):
            if (path := self._paths.get(id(run.plan))) is None:
                path = self._paths[id(run.plan)] = run.plan.straight_path()
            ahead = (node for node in path if run is not current or node.id not in done)
            total_s += sum(self._tasks[node.task].spec.typical_chip_seconds for node in ahead)
        return total_s

    async def _settle(self, action_id: str, order: Order) -> None:
        try:
            delivery = await retry_forever(lambda: self._run_on_a_worker(order))
        except Exception as error:
            delivery = Delivery(ExecutionStatus.FAILED, error=f"no worker could run it: {error}")
        execution, result = order.execution, delivery.result
        spec = self._tasks[execution.task_name].spec
        self._journal.record(
            ActionSettled(
                action_id=action_id,
                status=delivery.status,
                error=delivery.error,
                jobs=delivery.jobs,
                result=result,
                candidates=(
                    gate_result(self._state.terms, spec, action_id, execution, result)
                    if result
                    else ()
                ),
                at=now(),
            )
        )
        del self._in_flight[action_id]
        status = result.status if result else delivery.status.value
        meters.OUTCOMES.record(1, task=execution.task_name, status=status)
        budget = self._state.action_budget
        meters.ACTIONS_LEFT.record(budget.total - budget.spent, session=order.session_id)

    async def _run_on_a_worker(self, order: Order) -> Delivery:
        index = min(range(len(self._workers)), key=self._worker_loads.__getitem__)
        self._worker_loads[index] += 1
        try:
            await self.restrain()
            return await self._workers[index].run(order)
        except UnavailableError:
            self._told = None  # The lock may have restarted.
            raise
        finally:
            self._worker_loads[index] -= 1
