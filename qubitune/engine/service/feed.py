"""Following one campaign through its session's stream, from any position."""

import asyncio
from collections.abc import AsyncIterator, Callable

from qubitune.engine.service.sessions import Sessions, is_open
from qubitune.gates.state.session import SessionState
from qubitune.ledger.store import Ledger
from qubitune.ledger.streams import read_events
from qubitune.model.session import events

_POLL_S = 0.1
_BATCH = 500


async def campaign_events(
    ledger: Ledger,
    sessions: Sessions,
    session_id: str,
    campaign_id: str,
    start: int,
    goes_on: Callable[[], bool],
) -> AsyncIterator[tuple[int, events.Event] | None]:
    """Each event with its position, and None while nothing happens, until the campaign ends."""
    while goes_on():
        mirror = sessions.mirror(session_id)
        state, campaign = mirror.state, mirror.state.campaigns[campaign_id]
        if start < mirror.length:
            for event in read_events(ledger, session_id, start, min(mirror.length - start, _BATCH)):
                if _concerns(state, campaign_id, event):
                    yield start, event
                start += 1
            await asyncio.sleep(0)
        elif campaign.unfinished and (campaign.campaign.hosted or is_open(state)):
            yield None
            await asyncio.sleep(_POLL_S)
        else:
            return


def _concerns(state: SessionState, campaign_id: str, event: events.Event) -> bool:
    match event:
        case events.SessionStatusSet():
            return True
        case events.CampaignAdmitted():
            return event.campaign.campaign_id == campaign_id
        case events.CampaignStatusSet():
            return event.campaign_id == campaign_id
        case events.PlanAdvanced():
            return state.runs[event.run_id].campaign_id == campaign_id
        case events.ActionProposed():
            action_ids = [event.action.action_id]
        case events.CommitSettled():
            action_ids = [candidate.action_id for candidate in event.commit.candidates]
        case events.EvaluationRunChanged():
            action_ids = [evaluation.action_id for evaluation in event.run.evaluations]
        case _:
            action_ids = [getattr(event, "action_id", "")]
    actions = filter(None, map(state.actions.get, action_ids))
    runs = filter(None, (state.runs.get(action.plan_run_id or "") for action in actions))
    return any(run.campaign_id == campaign_id for run in runs)
