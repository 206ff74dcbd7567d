"""The session's side of `SessionPort`, which plan runners call."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from qubitune.engine.core.runtime import retry_briefly
from qubitune.engine.core.wall_clock import now
from qubitune.engine.measuring.orders import runner_of
from qubitune.engine.records.journal import Journal
from qubitune.engine.runner.session_port import RunBrief, StepReport, StepRequest, TargetBrief
from qubitune.engine.session.actions import Actions
from qubitune.engine.session.advance_check import require_true_advance
from qubitune.engine.session.dispatcher import Dispatcher
from qubitune.engine.session.evaluations import Evaluations
from qubitune.gates.commits.commit import commit_target
from qubitune.gates.commits.values_after_plan import values_after_plan
from qubitune.gates.grants.authorise import awaits_confirmation, require_member
from qubitune.gates.readiness import (
    are_biasing,
    are_preparing,
    plays_mates,
    reason_to_leave_out,
    reason_to_skip,
    waits_its_turn,
)
from qubitune.gates.state.campaign import PLATFORM, CampaignState, RunState
from qubitune.ledger.store import Append
from qubitune.ledger.values import ValueStore
from qubitune.model.chip import Chip, is_coupling, qubits_of, target_phrase
from qubitune.model.errors import ConflictError, ForbiddenError, NotFoundError, SkippedError
from qubitune.model.grant import Caller
from qubitune.model.knowledge import Tasks
from qubitune.model.plan_state import Advance
from qubitune.model.session.action import Action
from qubitune.model.session.commit import Commit, CommitRequest
from qubitune.model.session.events import CampaignStatusSet, Event, PlanAdvanced, SessionStatusSet
from qubitune.model.statuses import OPEN_STATUSES, ActionDecision, CampaignStatus, SessionStatus
from qubitune.model.wiring import mates_of

if TYPE_CHECKING:
    from qubitune.engine.measuring.hardware_lock import HardwareLock


class PlanSteps:
    def __init__(
        self,
        chip: Chip,
        journal: Journal,
        tasks: Tasks,
        actions: Actions,
        evaluations: Evaluations,
        dispatcher: Dispatcher,
        lock: "HardwareLock",
    ) -> None:
        self._journal, self._state, self._tasks = journal, journal.state, tasks
        self._waiting_for_people: set[str] = set()
        self._chip, self._waiting_for_others = chip, set[str]()
        self._has_flux = any(map(chip.is_tunable, chip.qubits))
        self._qubits_ended: dict[str, asyncio.Event] = {}
        """By the target that waits. Thousands may wait, and must not all wake at every record."""
        self._actions, self._evaluations, self._lock = actions, evaluations, lock
        self._dispatcher = dispatcher
        self._values = ValueStore(journal.ledger, journal.state.terms.hardware_id)

    async def brief(
        self, campaign_id: str, targets: Sequence[str], caller: Caller
    ) -> list[TargetBrief]:
        require_member(self._state, caller)
        campaign, terms = self._state.campaign(campaign_id), self._state.terms
        return [
            TargetBrief(
                target=target,
                runs=tuple(
                    RunBrief(run_id=run.run_id, plan=run.plan, state=run.state)
                    for run in campaign.runs[target]
                    if not run.passed
                ),
                bounds=terms.bounds_of(target),
                max_rounds=terms.grant.max_rounds_per_target,
                target_version=self._state.target_versions[target],
            )
            for target in targets
            if target in campaign.unfinished
        ]

    async def target_version(self, target: str) -> int:
        return self._state.target_versions[target]

    async def step(self, request: StepRequest, caller: Caller) -> StepReport:
        run, campaign = await self._open_run(request.run_id, request.advances, caller)
        proposal = request.proposal
        node = run.plan.node(run.state.cursor.node_id)
        if node is None or (proposal.qid, proposal.task_name) != (run.target, node.task):
            raise ConflictError("the step is not the one that the plan stands at")
        await self._wait_for_others(run.target, campaign)
        self._require_ready(run, campaign)
        await self._wait_for_people(run, campaign, lambda: False)
        action = await self._actions.propose(proposal, caller, run.run_id)
        action_id, evaluation = action.action_id, None
        if action.decision is ActionDecision.AUTHORIZED:
            await self._wait_for_people(
                run,
                campaign,
                lambda: awaits_confirmation(self._state, self._state.actions[action_id]),
            )
            # Reported and not raised: the visit is then over, and a resume proposes anew.
            if not (action := self._state.actions[action_id]).is_declined:
                await self._actions.execute(action_id, caller, request.reconfigure)
                action = await self._outcome(action_id, campaign, request.timeout_s)
        if action.result:
            await self._pause_if_many_fail(campaign)
            if request.evaluate:
                evaluation = await self._evaluations.of(action, caller)
                action = self._state.actions[action_id]
        version = self._state.target_versions[run.target]
        return StepReport(action=action, evaluation=evaluation, target_version=version)

    async def commit(
        self, run_id: str, advances: Sequence[Advance], request: CommitRequest, caller: Caller
    ) -> Commit:
        run, campaign = await self._open_run(run_id, advances, caller)
        if commit_target(self._state, request) != run.target:
            raise ForbiddenError(
                f"this plan commits only the values of {target_phrase(run.target)}"
            )
        await self._wait_for_people(run, campaign, lambda: False)
        return await self._actions.commit(request, caller)

    async def advance(self, run_id: str, advances: Sequence[Advance], caller: Caller) -> None:
        run, campaign = self._own_run(run_id, caller)
        for advance in advances:
            if advance.number <= run.state.advances:
                continue
            if advance.number > run.state.advances + 1 or run.state.cursor.ending:
                raise ConflictError("the plan has moved on without this runner")
            if not campaign.campaign.hosted:
                require_true_advance(self._state, self._tasks, run, advance)
            self._record(run, campaign, advance, caller)
        if run.state.cursor.ending and self._waiting_for_others and not is_coupling(run.target):
            # Those of the session's other campaigns do not wait for it.
            mates = campaign.unfinished.intersection(mates_of(self._chip, run.target))
            await self._release(campaign, self._waiting_for_others.intersection(mates))
        if run.target not in campaign.unfinished:
            # First, so that a virtual clock does not move before they have asked for hardware.
            await self._release(campaign, campaign.couplings_of.get(run.target, ()))
            await self.stop_expecting(campaign, [run.target])

    async def expect_runners(self, campaign: CampaignState, targets: Sequence[str]) -> None:
        def is_busy(target: str) -> bool:
            waits = target in self._waiting_for_people or campaign.waits_for_qubits(target)
            waits = waits or target in self._waiting_for_others
            return target in campaign.unfinished and not waits

        if campaign.campaign.hosted:
            await retry_briefly(
                lambda: self._lock.expect(self._holders([*filter(is_busy, targets)]))
            )

    def wake(self, targets: Iterable[str]) -> None:
        """Lets those that wait for other qubits look again."""
        for target in self._qubits_ended.keys() & targets:
            self._qubits_ended.pop(target).set()

    async def stop_expecting(self, campaign: CampaignState, targets: Sequence[str]) -> None:
        if campaign.campaign.hosted:
            await retry_briefly(lambda: self._lock.stop_expecting(self._holders(targets), targets))

    def _holders(self, targets: Sequence[str]) -> list[str]:
        return [runner_of(self._state.terms.session_id, target) for target in targets]

    def _own_run(self, run_id: str, caller: Caller) -> tuple[RunState, CampaignState]:
        require_member(self._state, caller)
        if (run := self._state.runs.get(run_id)) is None:
            raise NotFoundError(f"the session has no plan run {run_id}")
        campaign = self._state.campaigns[run.campaign_id]
        if caller != campaign.campaign.submitted_by:
            raise ForbiddenError("a plan runs only with the rights of whoever submitted it")
        if not run.passed and run is not campaign.current_run(run.target):
            raise ConflictError("an earlier plan of this target has not passed")
        return run, campaign

    async def _open_run(
        self, run_id: str, advances: Sequence[Advance], caller: Caller
    ) -> tuple[RunState, CampaignState]:
        await self.advance(run_id, advances, caller)
        run, campaign = self._own_run(run_id, caller)
        if run.state.cursor.ending:
            raise ConflictError("the plan has ended")
        return run, campaign

    def _record(
        self, run: RunState, campaign: CampaignState, advance: Advance, caller: Caller
    ) -> None:
        event = PlanAdvanced(run_id=run.run_id, advance=advance, by=caller.name)
        if advance.cursor.ending is None:
            return self._journal.record(event)

        def prepare() -> tuple[Event, Mapping[str, Append]]:
            stored = self._values.current(run.target)
            changed = values_after_plan(self._state, run, advance, stored, caller.name, now())
            return event, self._values.change(run.target, changed) if changed else {}

        self._journal.record_against(prepare)
        if (
            campaign.campaign.completes_session
            and not campaign.unfinished
            and self._state.status is SessionStatus.ACTIVE
            and all(runs[-1].passed for runs in campaign.runs.values())
        ):
            status, reason = SessionStatus.COMPLETED, "every plan passed"
            self._journal.record(
                SessionStatusSet(status=status, by=caller.name, at=now(), reason=reason)
            )
        return None

    def _awaits_others(self, target: str, campaign: CampaignState) -> bool:
        """A coupling may wait for its qubits, and a qubit for its mates."""
        if campaign.status is CampaignStatus.CANCELLED:
            return False
        if is_coupling(target):
            return campaign.waits_for_qubits(target)
        plays = plays_mates(campaign.current_run(target), self._tasks)
        mates = mates_of(self._chip, target) if plays or self._has_flux else ()
        if self._has_flux and (
            are_biasing(campaign, target, mates, self._tasks)
            or waits_its_turn(campaign, target, self._chip, self._tasks)
        ):
            return True
        return plays and are_preparing(campaign, mates, self._tasks)

    async def _wait_for_others(self, target: str, campaign: CampaignState) -> None:
        while self._awaits_others(target, campaign):
            woken = self._qubits_ended.setdefault(target, asyncio.Event())
            self._waiting_for_others.add(target)
            try:
                await self.stop_expecting(campaign, [target])
                await woken.wait()
            finally:
                self._waiting_for_others.discard(target)
            await self.expect_runners(campaign, [target])

    async def _release(self, campaign: CampaignState, targets: Iterable[str]) -> None:
        """Lets those go on that no longer wait for others."""
        if freed := [each for each in targets if not self._awaits_others(each, campaign)]:
            self._waiting_for_others -= set(freed)
            try:
                await self.expect_runners(campaign, freed)
            finally:  # A repeat of the call would no longer find them waiting.
                self.wake(freed)

    def _require_ready(self, run: RunState, campaign: CampaignState) -> None:
        """Raises if a plan that has yet to begin is not to be run."""
        is_pair = is_coupling(run.target) and campaign.status is not CampaignStatus.CANCELLED
        if run.state.counted_visits or not (is_pair or run.plan.minimums):
            return
        qubits = self._values.of(qubits_of(run.target))
        reason = reason_to_skip(campaign, run, self._tasks, qubits) if is_pair else None
        if reason := reason or reason_to_leave_out(run, qubits, self._state.lineage):
            raise SkippedError(reason)

    async def _wait_for_people(
        self, run: RunState, campaign: CampaignState, also_waits: Callable[[], bool]
    ) -> None:
        def may_go_on() -> bool:
            status = self._state.status
            if status not in OPEN_STATUSES or campaign.status is CampaignStatus.CANCELLED:
                return True
            paused = campaign.status is CampaignStatus.PAUSED
            return status is SessionStatus.ACTIVE and not paused and not also_waits()

        while not may_go_on():
            self._waiting_for_people.add(run.target)
            try:
                await self.stop_expecting(campaign, [run.target])
                await self._journal.until(may_go_on)
            finally:
                self._waiting_for_people.discard(run.target)
            await self.expect_runners(campaign, [run.target])
        if campaign.status is CampaignStatus.CANCELLED:
            raise ConflictError("the campaign was cancelled")

    async def _outcome(self, action_id: str, campaign: CampaignState, timeout_s: float) -> Action:
        """A pause starts the timeout afresh."""
        while True:
            changes = campaign.status_changes
            action = await self._dispatcher.wait(action_id, timeout_s)
            if not action.execution_status.in_flight:
                return action
            if campaign.status is not CampaignStatus.PAUSED and campaign.status_changes == changes:
                await self._dispatcher.withdraw(action)
                return action

    async def _pause_if_many_fail(self, campaign: CampaignState) -> None:
        if campaign.status is CampaignStatus.RUNNING and (reason := campaign.mass_failure()):
            self._journal.record(
                CampaignStatusSet(
                    campaign_id=campaign.campaign.campaign_id,
                    status=CampaignStatus.PAUSED,
                    by=PLATFORM,
                    at=now(),
                    reason=reason,
                )
            )
            await self._dispatcher.restrain()
