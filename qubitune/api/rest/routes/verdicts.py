"""People's verdicts on evaluations and results, and the comparison of the judges."""

import asyncio
from contextlib import closing

from fastapi import APIRouter

from qubitune.api.rest.routes.common import Paged, Served, Who
from qubitune.api.wire.bodies import Page
from qubitune.engine.records.commit_lookup import session_of
from qubitune.engine.records.reviews import agreement_report, reviews_in
from qubitune.engine.records.verdicts import record_verdict, statuses_of, subject_of
from qubitune.gates.state.session import SessionState
from qubitune.ledger.verdicts import VerdictLog
from qubitune.model.session.verdict import AgreementReport, Review, Verdict, VerdictRequest

router = APIRouter(tags=["verdicts"])


class ReviewReply(Review):
    statuses: tuple[str, ...]
    """Those that a correction may give."""


@router.post("/evaluations/{evaluation_id}/verdicts", status_code=201)
async def judge_evaluation(
    evaluation_id: str, body: VerdictRequest, service: Served, caller: Who
) -> Verdict:
    """Any status but SUCCESS stops the result's commit and apply, and marks its values suspect."""
    state, host = service.sessions.read(session_of(evaluation_id), caller), service.host
    return record_verdict(host.ledger, state, evaluation_id, body, caller, lambda: host.tasks)


@router.post("/task-results/{task_id}/verdicts", status_code=201)
async def judge_result(task_id: str, body: VerdictRequest, service: Served, caller: Who) -> Verdict:
    """The same, on the task's own diagnosis. The result needs no evaluation."""
    action = await service.directory.task(task_id, caller)
    return await judge_evaluation(action.action_id, body, service, caller)


@router.get("/evaluations/{evaluation_id}/review")
async def review_evaluation(evaluation_id: str, service: Served, caller: Who) -> ReviewReply:
    """Every evaluation of this evaluation's result, and every verdict on it."""
    return _review(service, service.sessions.read(session_of(evaluation_id), caller), evaluation_id)


@router.get("/task-results/{task_id}/review")
async def review_result(task_id: str, service: Served, caller: Who) -> ReviewReply:
    """Every evaluation of the result, and every verdict on it."""
    action = await service.directory.task(task_id, caller)
    state = service.sessions.read(caller.session_id or action.session_id, caller)
    return _review(service, state, action.action_id)


@router.get("/verdicts")
async def list_verdicts(service: Served, page: Paged) -> Page[Verdict]:
    """Oldest first."""
    log = VerdictLog(service.host.ledger, service.host_config.hardware_id)
    return page.holding(log.page(page.start, page.limit), log.count())


@router.get("/agreement")
async def read_agreement(service: Served, campaign_id: str | None = None) -> AgreementReport:
    """Compares the evaluators with people and with each other, for each task."""
    host_config = service.host_config

    def read() -> AgreementReport:
        with closing(host_config.storage.open_to_read()) as ledger:
            return agreement_report(
                ledger, host_config.hardware_id, host_config.simulated, campaign_id
            )

    return await asyncio.to_thread(read)


def _review(service: Served, state: SessionState, record_id: str) -> ReviewReply:
    action, _ = subject_of(state, record_id)
    (review,) = reviews_in(service.host.ledger, [state], action.action_id)
    return ReviewReply(**dict(review), statuses=statuses_of(service.host.tasks, review.task_name))
