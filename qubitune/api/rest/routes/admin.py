"""Tokens, what waits for an operator, and the server's own audit trail."""

from typing import Any, Literal

from fastapi import APIRouter, Request

from qubitune.api.rest.qdash.replies import ActionReply
from qubitune.api.rest.routes.common import Paged, Served, Who
from qubitune.api.wire.bodies import Answer, Health, Page, Reason, TokenRequest
from qubitune.model.grant import Caller
from qubitune.model.server_records import Continuation, IssuedToken, LabEvent, Question, Token

router = APIRouter(tags=["server"])


@router.get("/health", openapi_extra={"security": []})
async def health() -> Health:
    return Health()


@router.get("/openapi.json")
async def read_schema(request: Request) -> dict[str, Any]:
    schema: dict[str, Any] = request.app.openapi()
    return schema


@router.get("/whoami")
async def whoami(caller: Who) -> Caller:
    return caller


@router.get("/audit")
async def read_audit(service: Served, page: Paged) -> Page[LabEvent]:
    """Oldest first. Each session has a trail of its own beside this."""
    return page.holding(
        service.server_log.events(page.start, page.limit), service.server_log.length
    )


@router.get("/tokens")
async def list_tokens(service: Served, page: Paged) -> Page[Token]:
    return page.of(service.server_log.tokens.values(), lambda token: token)


@router.post("/tokens", status_code=201)
async def issue_token(body: TokenRequest, service: Served, caller: Who) -> IssuedToken:
    """The secret is shown only here."""
    return service.tokens.issue(body.name, body.role, body.session_id, caller)


@router.delete("/tokens/{name}")
async def revoke_token(name: str, service: Served, caller: Who) -> Token:
    return await service.revoke(name, caller)


@router.get("/questions")
async def list_questions(
    service: Served, caller: Who, page: Paged, status: Literal["open", "any"] = "open"
) -> Page[Question]:
    """Newest first."""
    return page.of(service.questions(caller, status == "open"), lambda question: question)


@router.post("/questions/{question_id}/answer")
async def answer(question_id: str, body: Answer, service: Served, caller: Who) -> Continuation:
    """What asked goes on from where it stopped."""
    return await service.answer(question_id, body.answer, body.grant, caller)


@router.post("/questions/{question_id}/dismiss")
async def dismiss(question_id: str, body: Reason, service: Served, caller: Who) -> Question:
    """Closes the question, and leaves the plan stopped."""
    return service.control.dismiss(question_id, body.reason, caller)


@router.get("/confirmations")
async def list_unconfirmed(service: Served, page: Paged) -> Page[ActionReply]:
    """The measurements that wait for an operator, oldest first."""
    state_of = service.sessions.state
    return page.of(service.unconfirmed(), lambda a: ActionReply.of(state_of(a.session_id), a))
