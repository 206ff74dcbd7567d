"""Campaigns that arrive over the network: checked like any file, then handed to the service."""

import asyncio
import hashlib
import json
from typing import Any

from pydantic import Field, StrictBool

from qubitune.api.setup.plan_file import PlanFile
from qubitune.api.setup.preparation import Prepared, prepare
from qubitune.engine.core.wall_clock import now
from qubitune.engine.preflight.playable import ChipOnBackend
from qubitune.engine.service.campaign_control import Receipt
from qubitune.engine.service.service import Service
from qubitune.gates.grants.admission import admission_problems
from qubitune.gates.grants.authorise import require_active, require_operator
from qubitune.model.chip import NOTHING_TO_RUN_ON, Name, Selection, qubits_of, target_term
from qubitune.model.errors import BadInputError, Problem, first_problems
from qubitune.model.grant import Caller
from qubitune.model.record import Record
from qubitune.model.session.summary import CampaignEstimate


class Submission(Record):
    plan: str | dict[str, Any] | list[dict[str, Any]]
    """A built-in plan's name, or what a plan or campaign file would hold."""
    targets: Selection | None = None
    session_id: str | None = None
    """Run within this session's grant. An agent's own by default; else a new grant is made."""
    hosted: StrictBool = True
    """False if the submitter runs the plan runners."""
    planners: tuple[Name, ...] = Field(default=(), max_length=20)
    """The names of the submitter's own planners, if it is not hosted."""
    idempotency_key: str | None = Field(default=None, min_length=1, max_length=128)


class Submissions:
    def __init__(self, service: Service, evaluator_name: str) -> None:
        self.service, self._evaluator_name = service, evaluator_name
        # Several at once would take every thread, and most of the interpreter's time.
        self._one_at_a_time = asyncio.Lock()

    async def estimate(self, submission: Submission, caller: Caller) -> CampaignEstimate:
        simulated, excluded = (
            self.service.host_config.simulated,
            self.service.server_log.restrictions.excluded(),
        )
        if (prepared := await self.check(submission, caller)) is None:
            return CampaignEstimate(simulated=simulated, excluded=excluded)
        session_id = submission.session_id or caller.session_id
        grant = self.service.sessions.state(session_id).terms.grant if session_id else None
        estimate = prepared.estimate(simulated, excluded)
        return estimate.model_copy(update={"grant": grant or prepared.grant})

    async def submit(self, submission: Submission, caller: Caller) -> str:
        control, session_id = self.service.control, submission.session_id or caller.session_id
        if session_id is None:
            require_operator(caller, "grant a session")
        receipt = _receipt(submission, caller)
        if earlier := control.earlier_campaign(receipt):
            return earlier
        control.require_room()
        if (prepared := await self.check(submission, caller)) is None:
            raise BadInputError([Problem("targets", f"select {NOTHING_TO_RUN_ON}")])
        under = session_id or (prepared.grant, prepared.identity)
        return await control.submit(prepared.request, under, caller, submission.hosted, receipt)

    async def check(self, submission: Submission, caller: Caller) -> Prepared | None:
        """Changes nothing. None if no qubit is selected."""
        service, host = self.service, self.service.host
        if submission.hosted and submission.planners:
            raise BadInputError([Problem("planners", "are for `hosted: false` only")])
        session_id = submission.session_id or caller.session_id
        state = service.sessions.read(session_id, caller) if session_id else None
        if state:
            require_active(state, now())
        planners = [*host.planners, *submission.planners]
        stored, excluded = (
            host.values.of(host.host_config.chip.targets),
            service.server_log.restrictions.excluded(),
        )

        def read() -> Prepared | None:
            file = PlanFile(submission.plan, host.tasks, planners, submitted=True)
            targets, left_out = submission.targets, set(excluded)
            if state and file.grant.model_fields_set:
                file.document.note([Problem("grant", "the session's grant cannot be changed")])
            if state and targets is None and all(each.targets == "all" for each in file.groups):
                granted = state.terms.grant.qids
                targets = list(map(target_term, granted))
                left_out |= set(host.host_config.chip.targets).difference(granted) - {
                    qubit for each in granted for qubit in qubits_of(each)
                }
            host_config, evaluator = host.host_config, self._evaluator_name
            on_backend = ChipOnBackend(
                host_config.chip, host_config.capabilities, host_config.task_folders
            )
            return prepare(
                file, targets, on_backend, host.tasks, stored, planners, evaluator, left_out
            )

        try:
            async with self._one_at_a_time:
                prepared = await asyncio.to_thread(read)
        except BadInputError as error:
            raise BadInputError([_in_the_body(problem) for problem in error.problems]) from None
        if prepared and state:
            problems = first_problems(admission_problems(state, host.tasks, prepared.request))
            if problems:
                raise BadInputError(problems)
        return prepared


def _in_the_body(problem: Problem) -> Problem:
    place = problem.place.removeprefix("--").replace("plan: ", "plan.", 1)
    return Problem(place, problem.message)


def _receipt(submission: Submission, caller: Caller) -> Receipt:
    if submission.idempotency_key is None:
        return Receipt()
    fingerprint = hashlib.sha256(submission.model_dump_json().encode()).hexdigest()
    return Receipt(json.dumps([caller.name, submission.idempotency_key]), fingerprint)
