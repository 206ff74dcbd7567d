"""Admitting, steering and following a session's campaigns."""

from collections.abc import Sequence

from qubitune.engine.core.host_config import HostConfig
from qubitune.engine.core.wall_clock import now
from qubitune.engine.records.journal import Journal, load_session
from qubitune.engine.records.reports import campaign_progress, campaign_report
from qubitune.engine.session.dispatcher import Dispatcher
from qubitune.engine.session.plan_steps import PlanSteps
from qubitune.gates.grants.admission import admit, reserve_again
from qubitune.gates.grants.authorise import require_active, require_member, require_operator
from qubitune.gates.linking import carried_state, link, remaining_plans
from qubitune.gates.state.campaign import PLATFORM, CampaignState
from qubitune.graph.plan_machine import resumed, stopped
from qubitune.ledger import streams
from qubitune.model.chip import target_phrase
from qubitune.model.errors import ConflictError
from qubitune.model.grant import Caller
from qubitune.model.knowledge import Tasks
from qubitune.model.session.campaign import Campaign, CampaignRequest
from qubitune.model.session.events import CampaignAdmitted, CampaignStatusSet, Event, PlanAdvanced
from qubitune.model.session.report import CampaignReport, Progress
from qubitune.model.statuses import CampaignStatus, Transition


class Campaigns:
    def __init__(
        self,
        host_config: HostConfig,
        journal: Journal,
        tasks: Tasks,
        dispatcher: Dispatcher,
        plan_steps: PlanSteps,
    ) -> None:
        self._host_config, self._journal, self._state = host_config, journal, journal.state
        self._tasks, self._dispatcher, self._plan_steps = tasks, dispatcher, plan_steps

    async def submit(
        self,
        campaign_id: str,
        request: CampaignRequest,
        caller: Caller,
        hosted: bool = True,
        completes_session: bool = False,
    ) -> Campaign:
        """For plans that have passed validation."""
        require_member(self._state, caller)
        if campaign_id in self._state.campaigns:
            return self._state.campaigns[campaign_id].campaign
        self._journal.note_expiry()
        require_active(self._state, now())
        campaign = Campaign(
            campaign_id=campaign_id,
            request=request,
            submitted_by=caller,
            submitted_at=now(),
            hosted=hosted,
            completes_session=completes_session,
        )
        self._record(admit(self._state, self._tasks, campaign))
        return campaign

    async def carry_on(
        self,
        campaign_id: str,
        earlier_session_id: str,
        earlier_campaign_id: str,
        targets: Sequence[str],
        submitter: Caller,
        caller: Caller,
    ) -> None:
        """Admits what is left of stopped plans of another session, where they stopped."""
        require_operator(caller, "link a grant")
        if campaign_id in self._state.campaigns:
            return
        earlier = load_session(self._journal.ledger, earlier_session_id)[0]
        before = earlier.campaign(earlier_campaign_id)
        campaign = Campaign(
            campaign_id=campaign_id,
            request=remaining_plans(before, targets),
            submitted_by=submitter,
            submitted_at=now(),
            hosted=before.campaign.hosted,
            completes_session=before.campaign.completes_session,
        )
        admitted = admit(self._state, self._tasks, campaign)
        first_runs = {run.target: run.run_id for run in reversed(list(campaign.runs()))}
        runs = {first_runs[target]: before.current_run(target) for target in targets}
        if earlier_session_id not in self._state.lineage:
            new_ids: dict[str | None, str | None] = {r.run_id: new for new, r in runs.items()}
            terms = self._state.terms
            self._journal.record(link(terms, self._tasks, earlier, new_ids, caller.name, now()))
        taken_over = {run_id: carried_state(run, self._state) for run_id, run in runs.items()}
        self._record(admitted.model_copy(update={"taken_over": taken_over}))

    def _record(self, admitted: CampaignAdmitted) -> None:
        entry = streams.CampaignEntry(
            campaign_id=admitted.campaign.campaign_id,
            session_id=self._state.terms.session_id,
            hardware_id=self._host_config.hardware_id,
            simulated=self._host_config.simulated,
            chip_revision=self._host_config.chip_revision,
            task_folders=self._host_config.task_folders,
        )
        ledger = self._journal.ledger
        self._journal.record_against(
            lambda: (admitted, streams.at_end(ledger, streams.CAMPAIGNS, entry))
        )

    async def get(self, campaign_id: str) -> Campaign:
        return self._state.campaign(campaign_id).campaign

    async def claim(self, campaign_id: str, targets: Sequence[str] | None = None) -> list[str]:
        """The unfinished targets, for which the virtual clock now waits. Runners must follow."""
        campaign = self._state.campaign(campaign_id)
        chosen = [t for t in targets or campaign.runs if t in campaign.unfinished]
        await self._plan_steps.expect_runners(campaign, chosen)
        return chosen

    async def abandon(self, campaign_id: str, targets: Sequence[str]) -> None:
        """These targets have lost their runner. Their plans stay as they are, to be resumed."""
        await self._plan_steps.stop_expecting(self._state.campaign(campaign_id), targets)

    async def pause(self, campaign_id: str, caller: Caller, reason: str = "") -> None:
        """Jobs that are playing end. The rest of each action waits, and keeps what it has."""
        require_member(self._state, caller)
        campaign = self._state.campaign(campaign_id)
        if events := status_change(campaign, CampaignStatus.PAUSED, caller.name, reason):
            self._journal.record(*events)
        await self._dispatcher.restrain()

    async def resume(
        self,
        campaign_id: str,
        caller: Caller,
        targets: Sequence[str] = (),
        reason: str = "",
        is_answer: bool = False,
    ) -> list[str]:
        """Ends a pause, and reopens the stopped plans of `targets`. Returns those reopened.

        An answer to a question leaves a pause that someone asked for.
        """
        require_operator(caller, "resume a campaign")
        campaign = self._state.campaign(campaign_id)
        if campaign.status is CampaignStatus.CANCELLED:
            raise ConflictError("the campaign was cancelled")
        if outside := [target for target in targets if target not in campaign.runs]:
            raise ConflictError(f"{target_phrase(outside[0])} is not in the campaign")
        stays_paused = is_answer and campaign.is_paused_on_request
        chosen = campaign.with_skipped(
            (*targets, *(() if stays_paused else campaign.failed_together))
        )
        runs = [run for target in chosen if (run := campaign.stopped_run(target))]
        for other in self._state.campaigns.values():
            if busy := other.unfinished.intersection(run.target for run in runs):
                raise ConflictError(
                    f"{target_phrase(min(busy))} has another plan running in this session"
                )
        reopened = [
            PlanAdvanced(run_id=run.run_id, advance=resumed(run.state), by=caller.name)
            for run in runs
        ]
        if reopened:
            self._journal.note_expiry()
            require_active(self._state, now())
        if reopened or campaign.status is CampaignStatus.PAUSED:
            running = CampaignStatusSet(
                campaign_id=campaign_id,
                status=CampaignStatus.RUNNING,
                by=caller.name,
                at=now(),
                reason=reason,
            )
            ahead = [each for run in runs for each in campaign.runs[run.target] if not each.passed]
            status = [] if stays_paused else [running]
            self._journal.record(*reopened, reserve_again(self._state, ahead), *status)
        return [run.target for run in runs]

    async def cancel(self, campaign_id: str, caller: Caller, reason: str = "") -> None:
        """What was committed stays. Nothing more is measured or written."""
        require_member(self._state, caller)
        campaign = self._state.campaign(campaign_id)
        events = status_change(campaign, CampaignStatus.CANCELLED, caller.name, reason)
        if not campaign.campaign.hosted:
            events += cancelled_plans(campaign, caller.name)
        if events:
            self._journal.record(*events)
        self._plan_steps.wake(campaign.runs)
        await self._dispatcher.restrain()

    async def progress(self, campaign_id: str, wait_s: float | None = 0) -> Progress:
        """Waits up to `wait_s` for the campaign to end or pause."""
        campaign = self._state.campaign(campaign_id)
        await self._journal.until(
            lambda: not campaign.unfinished or campaign.status is CampaignStatus.PAUSED, wait_s
        )
        return campaign_progress(self._state, campaign)

    async def report(self, campaign_id: str) -> CampaignReport:
        return campaign_report(self._state, self._state.campaign(campaign_id), self._journal.ledger)


def status_change(
    campaign: CampaignState, status: CampaignStatus, by: str, reason: str
) -> list[Event]:
    """Empty if the campaign has that status already, unless a person takes over its own pause."""
    takes_over = status is CampaignStatus.PAUSED and campaign.status_set_by == PLATFORM != by
    if campaign.status is status and not takes_over:
        return []
    if campaign.status not in (CampaignStatus.RUNNING, CampaignStatus.PAUSED):
        raise ConflictError(f"the campaign is {campaign.status}")
    campaign_id = campaign.campaign.campaign_id
    return [
        CampaignStatusSet(campaign_id=campaign_id, status=status, by=by, at=now(), reason=reason)
    ]


def cancelled_plans(campaign: CampaignState, by: str) -> list[Event]:
    """Ends plans whose runner may be gone, and which would hold their qubits and budget."""
    ending = Transition.HUMAN_ESCALATION, "the campaign was cancelled"
    return [
        PlanAdvanced(run_id=run.run_id, advance=stopped(run.state, *ending), by=by)
        for run in map(campaign.current_run, campaign.unfinished)
    ]
