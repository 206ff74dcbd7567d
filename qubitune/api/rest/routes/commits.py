"""Committing candidates, and applying a commit to the lab's parameter files."""

import asyncio

from fastapi import APIRouter

from qubitune.api.rest.qdash.replies import CommitReply, SetCommitReply
from qubitune.api.rest.qdash.requests import BackendApplyRequest, CandidateCommitRequest
from qubitune.api.rest.routes.common import Paged, Served, Who
from qubitune.api.wire.bodies import Page
from qubitune.engine.apply.apply import latest_apply
from qubitune.model.session.commit import CandidateRef, CommitRequest

router = APIRouter(prefix="/agent-sessions/{session_id}", tags=["commits"])


@router.post("/actions/{action_id}/candidates/{parameter_name}/commit", status_code=201)
async def commit_one(
    session_id: str,
    action_id: str,
    parameter_name: str,
    body: CandidateCommitRequest,
    service: Served,
    caller: Who,
) -> CommitReply:
    chosen = CandidateRef(action_id=action_id, task_id=body.task_id, parameter_name=parameter_name)
    request = CommitRequest(**body.model_dump(exclude={"task_id"}), candidates=(chosen,))
    commit = await service.commit(session_id, request, caller)
    return await read_commit(session_id, commit.commit_id, service, caller)


@router.post("/candidate-set-commits", status_code=201)
@router.post("/campaign-commits", status_code=201)
async def commit_set(
    session_id: str, body: CommitRequest, service: Served, caller: Who
) -> SetCommitReply:
    """Writes all of one qubit's candidates, or none."""
    commit = await service.commit(session_id, body, caller)
    return SetCommitReply.of(service.sessions.state(session_id), commit)


@router.get("/commits")
async def list_commits(
    session_id: str, service: Served, caller: Who, page: Paged
) -> Page[SetCommitReply]:
    """Oldest first, with those that were refused."""
    state = service.sessions.read(session_id, caller)
    return page.of(state.commits.values(), lambda commit: SetCommitReply.of(state, commit))


@router.get("/candidate-set-commits/{commit_id}")
@router.get("/campaign-commits/{commit_id}")
async def read_set_commit(
    session_id: str, commit_id: str, service: Served, caller: Who
) -> SetCommitReply:
    state = service.sessions.read(session_id, caller)
    return SetCommitReply.of(state, state.commit(commit_id))


@router.get("/commits/{commit_id}")
async def read_commit(session_id: str, commit_id: str, service: Served, caller: Who) -> CommitReply:
    state = service.sessions.read(session_id, caller)
    commit = state.commit(commit_id)
    apply = await asyncio.to_thread(latest_apply, service.host_config.storage, commit_id)
    return CommitReply.of(state, commit, service.host_config.chip.backend.name, apply)


@router.post("/commits/{commit_id}/apply")
async def apply_commit(
    session_id: str, commit_id: str, body: BackendApplyRequest, service: Served, caller: Who
) -> CommitReply:
    """Returns at once. Read the commit until `backend_status` is `applied` or `failed`."""
    apply = await service.apply(session_id, commit_id, body, body.push_to_github, caller, body.keep)
    state = service.sessions.state(session_id)
    return CommitReply.of(
        state, state.commit(commit_id), service.host_config.chip.backend.name, apply
    )
