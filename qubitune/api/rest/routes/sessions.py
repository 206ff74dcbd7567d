"""Sessions and their single steps."""

from fastapi import APIRouter

from qubitune.api.rest.qdash.replies import (
    ActionReply,
    CandidateReply,
    GateReply,
    Range,
    SessionReply,
)
from qubitune.api.rest.qdash.requests import (
    ActionRequest,
    ExecuteRequest,
    GateRequest,
    SessionRequest,
)
from qubitune.api.rest.routes.common import Paged, Served, Who
from qubitune.api.wire.bodies import Page, Reason
from qubitune.gates.commits.candidates import bound_rejection, candidates_of, output_bound
from qubitune.ledger.streams import read_events
from qubitune.model.chip import Target
from qubitune.model.errors import BadInputError
from qubitune.model.session.events import Event

router = APIRouter(prefix="/agent-sessions", tags=["sessions"])
_ACTION = "/{session_id}/actions/{action_id}"


@router.post("", status_code=201)
async def grant_session(body: SessionRequest, service: Served, caller: Who) -> SessionReply:
    service.require_chip(body.chip_id)
    try:
        session_id = service.sessions.open(body.grant, body.identity, caller)
    except BadInputError as error:
        raise BadInputError(list(dict.fromkeys(map(body.as_sent, error.problems)))) from None
    return SessionReply.of(service.sessions.state(session_id))


@router.get("")
async def list_sessions(service: Served, caller: Who, page: Paged) -> Page[SessionReply]:
    """Newest first."""
    session_ids = service.directory.session_ids(caller)
    return page.of(session_ids, lambda each: SessionReply.of(service.sessions.summary(each)))


@router.get("/{session_id}")
async def read_session(session_id: str, service: Served, caller: Who) -> SessionReply:
    return SessionReply.of(service.sessions.read(session_id, caller))


@router.get("/{session_id}/audit")
async def read_session_audit(
    session_id: str, service: Served, caller: Who, page: Paged
) -> Page[Event]:
    """Every record of the session, oldest first."""
    service.sessions.read(session_id, caller)
    events = read_events(service.host.ledger, session_id, page.start, page.limit)
    return page.holding(events, service.sessions.mirror(session_id).length)


@router.post("/{session_id}/cancel")
async def cancel_session(
    session_id: str, service: Served, caller: Who, body: Reason | None = None
) -> SessionReply:
    async with service.sessions.acting(session_id, caller) as session:
        await session.cancel(caller, body.reason if body else "")
    return SessionReply.of(service.sessions.state(session_id))


@router.post("/{session_id}/candidate-gate")
async def try_bounds(session_id: str, body: GateRequest, service: Served, caller: Who) -> GateReply:
    """Whether a value is inside the grant's bounds. It changes nothing."""
    bound = output_bound(
        service.sessions.read(session_id, caller).terms, body.qid, body.parameter_name
    )
    rejection = bound_rejection(bound, body.value)
    return GateReply(
        **dict(Range.of(bound)),
        session_id=session_id,
        parameter_name=body.parameter_name,
        value=body.value,
        accepted=rejection is None,
        reason=rejection or "within its bounds",
    )


@router.post("/{session_id}/actions", status_code=201)
async def propose(
    session_id: str, body: ActionRequest, service: Served, caller: Who
) -> ActionReply:
    """A rejected proposal is recorded and answered with 201 too; see `decision`."""
    async with service.sessions.acting(session_id, caller) as session:
        action = await session.actions.propose(body.proposal(), caller)
    return ActionReply.of(service.sessions.state(session_id), action)


@router.get("/{session_id}/actions")
async def list_actions(
    session_id: str, service: Served, caller: Who, page: Paged, qid: Target | None = None
) -> Page[ActionReply]:
    """Oldest first, each with its result."""
    state = service.sessions.read(session_id, caller)
    actions = [each for each in state.actions.values() if qid in (None, each.proposal.qid)]
    return page.of(actions, lambda action: ActionReply.of(state, action))


@router.get(_ACTION)
async def read_action(session_id: str, action_id: str, service: Served, caller: Who) -> ActionReply:
    action = await service.directory.action(session_id, action_id, caller)
    return ActionReply.of(service.sessions.state(session_id), action)


@router.post(_ACTION + "/execute")
async def execute(
    session_id: str,
    action_id: str,
    service: Served,
    caller: Who,
    body: ExecuteRequest | None = None,
) -> ActionReply:
    """An action that awaits confirmation starts when an operator gives it."""
    reconfigure = bool(body and body.reconfigure)
    async with service.sessions.acting(session_id, caller) as session:
        action = await session.actions.execute(action_id, caller, reconfigure, hold=True)
    return ActionReply.of(service.sessions.state(session_id), action)


@router.post(_ACTION + "/confirm")
async def confirm(session_id: str, action_id: str, service: Served, caller: Who) -> ActionReply:
    async with service.sessions.acting(session_id, caller) as session:
        action = await session.actions.confirm(action_id, caller)
    return ActionReply.of(service.sessions.state(session_id), action)


@router.post(_ACTION + "/veto")
async def veto(
    session_id: str, action_id: str, body: Reason, service: Served, caller: Who
) -> ActionReply:
    """None of the action's candidates can be committed after this, nor can it start."""
    action = await service.veto(session_id, action_id, body.reason, caller)
    return ActionReply.of(service.sessions.state(session_id), action)


@router.get(_ACTION + "/candidates")
async def list_candidates(
    session_id: str, action_id: str, service: Served, caller: Who, page: Paged
) -> Page[CandidateReply]:
    state = service.sessions.read(session_id, caller)
    candidates = candidates_of(state.action(action_id), service.host.tasks)
    return page.of(candidates, lambda candidate: CandidateReply.gated(state, candidate))
