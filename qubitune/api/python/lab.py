"""Running campaigns from Python, in a script or a notebook."""

import asyncio
import atexit
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from qubitune.api.loop_thread import LoopThread
from qubitune.api.publish.publisher import Publisher
from qubitune.api.python.records import Records
from qubitune.api.setup.chip_file import ChipSource
from qubitune.api.setup.chip_setup import ChipSetup, local_operator
from qubitune.api.setup.plan_file import PlanFile, PlanSource
from qubitune.api.setup.qubit_views import StoredCoupling, StoredQubit, Views
from qubitune.api.setup.recorded_chips import RecordedChip, last_task_folders
from qubitune.api.terminal import progress
from qubitune.engine.core.runtime import retry_briefly
from qubitune.engine.core.wall_clock import now
from qubitune.engine.preflight.playable import ChipOnBackend
from qubitune.engine.records.journal import load_session
from qubitune.graph.targets import Selector
from qubitune.ledger.own_campaigns import own_campaigns
from qubitune.model.chip import Selection, is_coupling, target_phrase
from qubitune.model.errors import BadInputError
from qubitune.model.reading.limits import USUALLY_LISTED
from qubitune.model.session.evaluation import MODEL_PREFIX, STATISTICAL_EVALUATOR
from qubitune.model.session.report import CampaignReport
from qubitune.model.session.summary import CampaignEstimate
from qubitune.model.statuses import Autonomy, CampaignStatus, SessionStatus

if TYPE_CHECKING:
    from qubitune.api.publish.publication import Publication
    from qubitune.api.python.by_hand import LabByHand
    from qubitune.api.python.stored_results import StoredResults
    from qubitune.api.results.result import Result, Results
    from qubitune.api.setup.watch_setup import SpecSource
    from qubitune.engine.host import Host
    from qubitune.model.watch.report import CheckReport, WatchReport

AnswerT = TypeVar("AnswerT")
_REFRESH_S = 0.25


class Lab(ChipSetup, Publisher):
    """One chip. Ray starts at the first run and stays until `close`, or the end of `with`."""

    campaign_id: str | None = None
    """The latest that this lab has submitted."""
    _loop: LoopThread | None = None
    _host: "asyncio.Task[Host] | None" = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def validate(
        self, plan: PlanSource, targets: Selection | None = None
    ) -> CampaignEstimate | None:
        """Checks a plan, and gives its grant and its cost. None if it selects no qubit."""
        prepared = self.prepare(plan, targets)
        return prepared.estimate(self.simulated, self._excluded()) if prepared else None

    def stored(self, targets: Selection = "all") -> dict[str, StoredQubit | StoredCoupling]:
        """The selected qubits, and the couplings that the selection names."""
        stored, views = self.calibrations(), self._views()
        chosen = Selector(self.chip, stored, now()).named(targets, "--targets")
        return {
            t: (views.coupling if is_coupling(t) else views.qubit)(t, stored[t]) for t in chosen
        }

    def couplings(self, targets: Selection = "all") -> dict[str, StoredCoupling]:
        """Those between the selected qubits, and those named."""
        stored, views = self.calibrations(), self._views()
        chosen = Selector(self.chip, stored, now()).covered(targets, "--targets")
        return {each: views.coupling(each, stored[each]) for each in filter(is_coupling, chosen)}

    def selector(self) -> Selector:
        return Selector(self.chip, self.calibrations, now())

    @cached_property
    def by_hand(self) -> "LabByHand":
        from qubitune.api.python.by_hand import LabByHand

        return LabByHand(self)

    @cached_property
    def stored_results(self) -> "StoredResults":
        from qubitune.api.python.stored_results import StoredResults

        own = ChipOnBackend(self.chip, self.backend.capabilities, self.task_folders)
        records = Records(state=self.storage.directory, task_folders=self.task_folders)
        return StoredResults(
            self.storage,
            lambda hardware_id: (
                own if hardware_id == self.backend.hardware_id else records.on_backend(hardware_id)
            ),
        )

    def results(
        self, targets: Selection = "all", task: str | None = None, limit: int = USUALLY_LISTED
    ) -> "Results":
        """The chip's latest measurements, newest first."""
        chosen = self.selector().covered(targets, "--targets")
        return self.stored_results.recent(self.backend.hardware_id, chosen, task, limit)

    def result(self, result_id: str) -> "Result":
        return self.stored_results.one(result_id)

    def run(
        self,
        plan: PlanSource,
        targets: Selection | None = None,
        *,
        yes: bool = False,
        quiet: bool = False,
    ) -> CampaignReport:
        """Runs a plan or a campaign to its end. On real hardware it asks first, unless `yes`."""
        if (prepared := self.prepare(plan, targets)) is None:
            return CampaignReport(chip_id=self.chip.id, simulated=self.simulated)
        if prepared.grant.autonomy is Autonomy.CONFIRM_EACH:
            raise BadInputError(
                "a run is approved once, so it cannot keep `autonomy: confirm_each`; "
                "that is for an agent's session on `qubitune serve`"
            )
        if not self.simulated and not yes and not progress.approved(prepared, self.chip):
            raise BadInputError("the grant was not approved, so nothing ran; --yes approves it")
        operator = local_operator()

        async def submit(host: "Host") -> tuple[str, str]:
            session_id = host.open_session(prepared.grant, prepared.identity, operator)
            self.campaign_id = await host.submit(
                session_id, prepared.request, operator, completes_session=True
            )
            return session_id, self.campaign_id

        return self._follow(*self.on_host(submit, quiet), quiet)

    def resume(
        self,
        targets: Selection | None = None,
        *,
        plan: PlanSource | None = None,
        quiet: bool = False,
    ) -> CampaignReport:
        """Goes on with this chip's latest campaign, which must be of `plan` if that is given.

        Stopped plans of `targets` run again too.
        """
        with closing(self.storage.open_to_read()) as ledger:
            own = own_campaigns(ledger, self.backend.hardware_id)
            if not own:
                raise BadInputError(
                    f"{self.storage.directory} has no campaign of this chip to resume"
                )
            session_id, campaign_id = own[-1].session_id, own[-1].campaign_id
            state = load_session(ledger, session_id)[0]
        campaign = state.campaign(campaign_id)
        name = campaign.campaign.request.name
        if plan is not None and PlanFile(plan, self.tasks, self.planners).name != name:
            raise BadInputError(f"the latest campaign is {name}; name that plan, or none")
        if gone := campaign.runs.keys() - set(self.chip.targets):
            raise BadInputError(
                f"the campaign has {target_phrase(min(gone))}, and the chip no longer does"
            )
        chosen = [] if targets is None else self.selector().covered(targets, "--targets")
        reopened = [t for t in chosen if t in campaign.runs and campaign.stopped_run(t)]
        if reopened and state.status_at(now()) is SessionStatus.EXPIRED:
            raise BadInputError(
                "the campaign's grant has expired; run the plan anew with --targets failed"
            )
        judge = state.terms.identity.model_name
        # A forgotten option must not commit what the model would have vetoed.
        if judge.startswith(MODEL_PREFIX) and self.evaluator_name == STATISTICAL_EVALUATOR:
            raise BadInputError(f"{judge} steers this campaign; give --model and --model-url again")
        if not (campaign.unfinished or reopened or quiet):
            progress.announce(f"The latest campaign, {name}, has ended; nothing is left to resume.")

        async def take_up(host: "Host") -> None:
            campaigns = host.session(session_id).campaigns
            await retry_briefly(lambda: campaigns.resume(campaign_id, local_operator(), reopened))
            await host.run_plans(session_id, campaign_id)

        self.on_host(take_up, quiet)
        return self._follow(session_id, campaign_id, quiet)

    def watch(
        self,
        targets: Selection | None = None,
        *,
        spec: "SpecSource | None" = None,
        folder: str | Path | None = None,
        yes: bool = False,
        quiet: bool = False,
        **terms: Any,
    ) -> "WatchReport":
        """Keeps the targets in spec until `hours` have passed. `terms` are those of `WatchTerms`.

        On real hardware it asks first, unless `yes`.
        """
        from qubitune.api.python.watching import start_watch

        return start_watch(self, targets, spec, terms, folder, yes, quiet)

    def resume_watch(self, *, quiet: bool = False) -> "WatchReport":
        """Goes on with a watch that was cut off, until the end that was approved."""
        from qubitune.api.python.watching import follow_watch

        return follow_watch(self, quiet)

    def check(
        self,
        targets: Selection | None = None,
        *,
        spec: "SpecSource | None" = None,
        quiet: bool = True,
    ) -> "CheckReport":
        """Which targets meet the spec, by a short probe of each qubit. It writes no value."""
        from qubitune.api.python.watching import check_now

        return check_now(self, targets, spec, quiet)

    def clear_quarantine(self, targets: Selection = "all") -> list[str]:
        """States that these qubits' instruments are idle again. Returns those that it freed."""
        chosen, by = self.selector().hardware(targets, "--targets"), local_operator().name
        return self.on_host(lambda host: host.lock.clear_quarantine(chosen, by))

    def wrong_commits(self, report: CampaignReport) -> list[str]:
        """On a twin, each committed value that is further from the truth than its limit."""
        from qubitune.api.setup.truth import find_wrong_commits

        with closing(self.storage.open_to_read()) as ledger:
            return find_wrong_commits(report, self.backend, ledger)

    def close(self) -> None:
        """Lets playing jobs end, then stops everything. An unfinished campaign can be resumed."""
        if loop := self._loop:
            atexit.unregister(self.close)
            self._loop = None
            try:
                loop.run(self._stop())
            finally:
                loop.stop()

    def _publication(self) -> "Publication":
        from qubitune.api.publish.gathering import gather

        recorded = RecordedChip(self.backend.hardware_id, self.chip, self.simulated)
        return gather(self.storage, recorded, self.backend.capabilities)

    def _views(self) -> Views:
        with closing(self.storage.open_to_read()) as ledger:
            return Views(ledger, self.backend.hardware_id, self.chip)

    def _await_shadow(self, session_id: str, quiet: bool) -> None:
        def pending(wait_s: float) -> int:
            return self.on_host(
                lambda host: retry_briefly(
                    lambda: host.session(session_id).evaluations.pending(wait_s)
                )
            )

        if (count := pending(_REFRESH_S)) and not quiet:
            progress.announce(
                f"Measuring has ended. The model has {count} more to judge in shadow."
            )
        while count:
            count = pending(_REFRESH_S)

    def _follow(self, session_id: str, campaign_id: str, quiet: bool) -> CampaignReport:
        from qubitune.api.setup.truth import with_truth

        with progress.live_progress(self.simulated, quiet) as show:
            while True:
                now = self.on_host(lambda host: host.progress(session_id, campaign_id, _REFRESH_S))
                show(now)
                ended = now.passed + now.stopped == now.targets
                if ended or now.status is CampaignStatus.PAUSED:
                    break
        if self._evaluator and self._evaluator.shadow:
            self._await_shadow(session_id, quiet)
        report = self.on_host(
            lambda host: retry_briefly(
                lambda: host.session(session_id).campaigns.report(campaign_id)
            )
        )
        with closing(self.storage.open_to_read()) as ledger:
            return with_truth(report, self.backend, ledger)

    def on_host(self, work: Callable[["Host"], Awaitable[AnswerT]], quiet: bool = True) -> AnswerT:
        """Connects first, if it has not yet."""
        if self._loop is None:
            self._loop, self._exits = LoopThread(), AsyncExitStack()
            atexit.register(self.close)

        async def call() -> AnswerT:
            if self._host is None:
                hosting = self.hosting(None if quiet else progress.announce)
                self._host = asyncio.create_task(self._exits.enter_async_context(hosting))
            return await work(await self._host)

        try:
            return self._loop.run(call())
        except BaseException as error:
            failed_to_start = self._host and self._host.done() and self._host.exception()
            # After Ctrl-C a notebook must not go on measuring behind its user's back.
            if failed_to_start or isinstance(error, KeyboardInterrupt):
                self.close()
            raise

    async def _stop(self) -> None:
        if self._host:
            await asyncio.wait([self._host])
        self._host = None
        await self._exits.aclose()


def lab_of_state(
    state: Path, chip: str | None, seed: int | None, task_folders: Sequence[Path]
) -> Lab:
    """Without Ray: the directory's only chip, or the one named, with the tasks it last ran with."""
    records = Records(chip, state=state, seed=seed)
    if not records.has_chip:
        if chip is None:
            raise BadInputError(
                f"{records.storage.directory} holds no chip; give --state or --chip"
            )
        return Lab(chip, state=state, seed=seed, task_folders=task_folders, use_ray=False)
    hardware_id, recorded, _ = records.only_chip()
    with closing(records.storage.open_to_read()) as ledger:
        folders = task_folders or last_task_folders(ledger, hardware_id)
    # A chip file is read afresh, since its limits may have been tightened.
    twin = recorded.backend.options if recorded.backend.name == "twin" else {}
    source = chip if chip and not twin else recorded
    return Lab(source, state=state, task_folders=folders, use_ray=False)


def run(
    plan: PlanSource,
    chip: ChipSource,
    targets: Selection | None = None,
    *,
    yes: bool = False,
    quiet: bool = False,
    **options: Any,
) -> CampaignReport:
    """One run in a `Lab` of its own, which takes the `options`."""
    with Lab(chip, **options) as lab:
        return lab.run(plan, targets, yes=yes, quiet=quiet)
