"""Summaries of sessions, kept in the ledger so that listing a year of them replays none.

They are only a cache: one counts if it was made from all of its session's records.
"""

from contextlib import suppress

from qubitune.engine.records.reports import campaign_progress
from qubitune.gates.state.campaign import CampaignState
from qubitune.gates.state.session import SessionState
from qubitune.ledger import streams
from qubitune.ledger.store import Ledger, LengthConflictError
from qubitune.model.record import Record
from qubitune.model.session.summary import CampaignView, SessionSummary


class _Kept(Record):
    length: int
    summary: SessionSummary


def campaign_view(state: SessionState, campaign: CampaignState) -> CampaignView:
    submitted = campaign.campaign
    return CampaignView(
        campaign_id=submitted.campaign_id,
        session_id=state.terms.session_id,
        name=submitted.request.name,
        chip_id=state.terms.chip_id,
        simulated=state.terms.simulated,
        hosted=submitted.hosted,
        submitted_by=submitted.submitted_by.name,
        submitted_at=submitted.submitted_at,
        status=campaign.status,
        status_reason=campaign.status_reason,
        ended=not campaign.unfinished,
        progress=campaign_progress(state, campaign),
    )


def summarise(state: SessionState) -> SessionSummary:
    moments = [state.terms.created_at]
    moments += [next(reversed(state.actions.values())).created_at] if state.actions else []
    moments += [next(reversed(state.commits.values())).created_at] if state.commits else []
    return SessionSummary(
        charter=state.terms,
        status=state.status,
        continues=state.lineage[1:],
        state_version=state.version,
        target_versions={qid: state.target_versions[qid] for qid in state.terms.grant.qids},
        actions_used=int(state.action_budget.spent),
        chip_seconds_used=state.seconds_budget.spent,
        updated_at=max(moments),
        campaigns={name: campaign_view(state, each) for name, each in state.campaigns.items()},
    )


def keep_summary(ledger: Ledger, summary: SessionSummary, length: int) -> None:
    stream = streams.summary_stream(summary.charter.session_id)
    with suppress(LengthConflictError):
        ledger.append(streams.at_end(ledger, stream, _Kept(length=length, summary=summary)))


def kept_summary(ledger: Ledger, session_id: str) -> SessionSummary | None:
    if record := ledger.last(streams.summary_stream(session_id))[1]:
        kept = _Kept.model_validate_json(record)
        if kept.length == ledger.last(streams.session_stream(session_id))[0]:
            return kept.summary
    return None
