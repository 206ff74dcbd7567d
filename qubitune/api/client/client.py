"""Campaigns on a server, from Python. `Client` is used as a `Lab` is."""

import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from qubitune.api.client.approval import require_approval
from qubitune.api.client.by_hand import TakeoverClient
from qubitune.api.client.connection import (
    RECONNECT_PAUSES_S,
    Connection,
    across_restarts,
    path_of,
    target_path,
)
from qubitune.api.client.credentials import find_server
from qubitune.api.client.remote_session_port import run_plans_here
from qubitune.api.client.results import ServedResults
from qubitune.api.client.watch import WatchCalls
from qubitune.api.loop_thread import LoopThread
from qubitune.api.publish.publication import Publication
from qubitune.api.publish.publisher import Publisher
from qubitune.api.results.result import Result, Results
from qubitune.api.setup.plan_file import BUILT_IN_PLANS, PlanFile, PlanSource
from qubitune.api.setup.qubit_views import StoredCoupling, StoredQubit
from qubitune.api.terminal import progress
from qubitune.api.wire.bodies import ChipView
from qubitune.graph.planner import Planner
from qubitune.ledger.storage import DEFAULT_STATE_DIRECTORY
from qubitune.model.chip import Selection, selection_text
from qubitune.model.errors import BadInputError, NotFoundError, UnavailableError
from qubitune.model.grant import Caller
from qubitune.model.knowledge import TaskInfo, Tasks
from qubitune.model.reading.collector import collector_paused
from qubitune.model.reading.limits import USUALLY_LISTED
from qubitune.model.server_records import Continuation, IssuedToken, Question
from qubitune.model.session.report import CampaignReport
from qubitune.model.session.summary import CampaignEstimate, CampaignView
from qubitune.model.statuses import CampaignStatus
from qubitune.model.values.stored import Calibration

_REFRESH_S = 0.25


class Client(Publisher, WatchCalls):
    """With `planners`, plans run in this process and the server checks each of their steps."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        state: str | Path | None = DEFAULT_STATE_DIRECTORY,
        planners: Mapping[str, Planner] | None = None,
    ) -> None:
        directory = None if state is None else Path(state).expanduser()
        self.server = Connection(*find_server(url, token, directory))
        self._planners = planners

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Campaigns go on without it."""
        self.server.close()

    @cached_property
    def caller(self) -> Caller:
        return Caller.model_validate(self.server.get("/whoami"))

    @cached_property
    def chip(self) -> ChipView:
        return ChipView.model_validate(next(self.server.items("/chips")))

    @cached_property
    def tasks(self) -> Tasks:
        infos = map(TaskInfo.model_validate, self.server.items("/tasks"))
        return {info.spec.name: info for info in infos}

    @cached_property
    def by_hand(self) -> TakeoverClient:
        return TakeoverClient(self.server, self.chip.chip_id)

    def stored(self, targets: Selection = "all") -> dict[str, StoredQubit | StoredCoupling]:
        """The selected qubits, and the couplings that the selection names."""
        path = path_of("chips", self.chip.chip_id, "qubits")
        found = self.server.items(path, targets=selection_text(targets))
        qubits = {each["qid"]: StoredQubit.model_validate(each) for each in found}
        return {**qubits, **self._couplings(targets, between=False)}

    def couplings(self, targets: Selection = "all") -> dict[str, StoredCoupling]:
        """Those between the selected qubits, and those named."""
        return self._couplings(targets, between=True)

    def history(self, target: str | int) -> list[Calibration]:
        path = path_of("chips", self.chip.chip_id) + target_path(target, "history")
        with collector_paused():
            return [Calibration.model_validate(each) for each in self.server.items(path)]

    def results(
        self, targets: Selection = "all", task: str | None = None, limit: int = USUALLY_LISTED
    ) -> Results:
        """The chip's latest measurements, newest first."""
        return ServedResults(self.server, self.chip.chip_id).recent(
            selection_text(targets), task, limit
        )

    def result(self, result_id: str) -> Result:
        return ServedResults(self.server, self.chip.chip_id).one(result_id)

    def validate(
        self, plan: PlanSource, targets: Selection | None = None, *, session_id: str | None = None
    ) -> CampaignEstimate | None:
        """Checks a plan, and gives its grant and its cost. None if it selects no qubit."""
        estimate = self.dry_run(plan, targets, session_id=session_id)
        return estimate if estimate.grant else None

    def dry_run(
        self, plan: PlanSource, targets: Selection | None = None, *, session_id: str | None = None
    ) -> CampaignEstimate:
        body = self._submission(plan, targets, session_id)
        return CampaignEstimate.model_validate(self.server.post("/campaigns/validate", body))

    def submit(
        self,
        plan: PlanSource,
        targets: Selection | None = None,
        *,
        session_id: str | None = None,
        yes: bool = False,
    ) -> CampaignView | None:
        """None if no qubit is selected. A new grant on real hardware asks first, unless `yes`."""
        body = self._submission(plan, targets, session_id)
        estimate = CampaignEstimate.model_validate(self.server.post("/campaigns/validate", body))
        if estimate.grant is None:
            return None
        if not (estimate.simulated or yes or session_id or self.caller.session_id):
            require_approval(estimate, self.chip.chip_id)
        body["idempotency_key"] = uuid.uuid4().hex
        try:
            return CampaignView.model_validate(self.server.post("/campaigns", body))
        except UnavailableError:  # It may have arrived, and the key tells.
            return CampaignView.model_validate(self.server.post("/campaigns", body))

    def run(
        self,
        plan: PlanSource,
        targets: Selection | None = None,
        *,
        session_id: str | None = None,
        yes: bool = False,
        quiet: bool = False,
    ) -> CampaignReport:
        if campaign := self.submit(plan, targets, session_id=session_id, yes=yes):
            return self.wait(campaign.campaign_id, quiet=quiet)
        return CampaignReport(chip_id=self.chip.chip_id, simulated=self.chip.simulated)

    def wait(self, campaign_id: str, *, quiet: bool = False) -> CampaignReport:
        """Until the campaign ends or pauses. With `planners`, its plans run here meanwhile."""
        campaign = self.status(campaign_id)
        if not campaign.hosted and self._planners is not None:
            targets, loop = list(self.report(campaign_id).targets), LoopThread()
            try:
                rights = self.tasks, self._planners, self.caller
                loop.run(run_plans_here(self.server, campaign, targets, *rights))
            finally:
                loop.stop()
        with progress.live_progress(campaign.simulated, quiet) as show:
            while True:
                show((campaign := across_restarts(lambda: self.status(campaign_id))).progress)
                if campaign.ended or campaign.status is CampaignStatus.PAUSED:
                    return self.report(campaign_id)
                time.sleep(_REFRESH_S)

    def events(self, campaign_id: str, after: int = 0) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each record of the campaign with its id, to its end, across lost connections."""
        pauses_s = iter(RECONNECT_PAUSES_S)
        while True:
            with suppress(UnavailableError):
                path = path_of("campaigns", campaign_id, "events")
                for position, name, record in self.server.events(path, after):
                    if name == "end":
                        return
                    after, pauses_s = position, iter(RECONNECT_PAUSES_S)
                    yield position, record
            if (pause_s := next(pauses_s, None)) is None:
                raise UnavailableError(f"the server at {self.server.url} has stopped answering")
            time.sleep(pause_s)

    def campaigns(self, limit: int = USUALLY_LISTED) -> list[CampaignView]:
        """Newest first."""
        found = self.server.get("/campaigns", limit=limit)["items"]
        return [CampaignView.model_validate(each) for each in found]

    def status(self, campaign_id: str | None = None) -> CampaignView:
        """Of the latest campaign by default."""
        if campaign_id is not None:
            return CampaignView.model_validate(self.server.get(path_of("campaigns", campaign_id)))
        if latest := self.campaigns(limit=1):
            return latest[0]
        raise NotFoundError("the server has no campaign yet")

    def report(self, campaign_id: str) -> CampaignReport:
        path = path_of("campaigns", campaign_id, "report")
        return CampaignReport.model_validate(self.server.get(path))

    def pause(self, campaign_id: str, reason: str = "") -> CampaignView:
        path = path_of("campaigns", campaign_id, "pause")
        return CampaignView.model_validate(self.server.post(path, {"reason": reason}))

    def resume(self, campaign_id: str, targets: Selection | None = None) -> Continuation:
        path = path_of("campaigns", campaign_id, "resume")
        return Continuation.model_validate(self.server.post(path, {"targets": targets}))

    def cancel(self, campaign_id: str, reason: str = "") -> CampaignView:
        path = path_of("campaigns", campaign_id, "cancel")
        return CampaignView.model_validate(self.server.post(path, {"reason": reason}))

    def questions(self) -> list[Question]:
        return [Question.model_validate(each) for each in self.server.items("/questions")]

    def answer(
        self, question_id: str, answer: str = "", grant: Mapping[str, Any] | None = None
    ) -> Continuation:
        path, body = path_of("questions", question_id, "answer"), {"answer": answer, "grant": grant}
        return Continuation.model_validate(self.server.post(path, body))

    def grant(self, policy: Mapping[str, Any], **identity: str) -> str:
        """Opens a session, and returns its id."""
        body = {"chip_id": self.chip.chip_id, "policy": policy, **identity}
        return str(self.server.post("/agent-sessions", body)["session_id"])

    def issue_token(self, name: str, role: str, session_id: str | None = None) -> IssuedToken:
        body = {"name": name, "role": role, "session_id": session_id}
        return IssuedToken.model_validate(self.server.post("/tokens", body))

    def revoke_token(self, name: str) -> None:
        self.server.send("DELETE", path_of("tokens", name))

    def _publication(self) -> Publication:
        path = path_of("chips", self.chip.chip_id, "publish", "qiskit")
        return Publication.model_validate(self.server.get(path))

    def _couplings(self, targets: Selection, between: bool) -> dict[str, StoredCoupling]:
        path = path_of("chips", self.chip.chip_id, "couplings")
        found = self.server.items(path, targets=selection_text(targets), between=between)
        return {each["qid"]: StoredCoupling.model_validate(each) for each in found}

    def _submission(
        self, plan: PlanSource, targets: Selection | None, session_id: str | None
    ) -> dict[str, Any]:
        return {
            "plan": plan if isinstance(plan, str) and plan in BUILT_IN_PLANS else self._read(plan),
            "targets": targets,
            "session_id": session_id,
            "hosted": self._planners is None,
            "planners": list(self._planners or ()),
        }

    def _read(self, plan: PlanSource) -> dict[str, Any]:
        """A server reads no files, so every plan that this one names is written out."""
        file = PlanFile(plan, self.tasks, [*self.chip.planners, *(self._planners or ())])
        if problems := file.problems:
            raise BadInputError(problems)
        return {
            "name": file.name,
            "grant": file.grant.model_dump(mode="json", exclude_unset=True),
            "pause_when_failing": file.pause_when_failing,
            "groups": [
                {"targets": group.targets, **each.model_dump(mode="json", exclude_defaults=True)}
                for group in file.groups
                for each in group.plans
            ],
        }
