"""What the end of a plan says about a qubit's stored values."""

from datetime import datetime

from qubitune.gates.campaign_state import RunState
from qubitune.gates.state import SessionState
from qubitune.model.plan_state import Advance
from qubitune.model.statuses import CampaignStatus, FailureClass, Transition
from qubitune.model.stored import Calibration


def values_after_plan(
    state: SessionState, run: RunState, last: Advance, stored: Calibration, by: str, now: datetime
) -> Calibration | None:
    """The new record, if a failure or a suspect mark changes. No number ever changes here."""
    campaign, ending = state.campaigns[run.campaign_id], last.cursor.ending
    assert ending
    if ending.transition is Transition.PASS:
        recovered = stored.failure and run is campaign.runs[run.target][-1]
        cleared = stored.next("recovery", by, now).model_copy(update={"failure": None})
        return cleared if recovered else None
    if campaign.status is CampaignStatus.CANCELLED:
        return None
    older = []
    # Only a failed measurement says anything about the qubit; the platform's failures do not.
    visits = run.state.after(last).visits
    has_failed = any(visit.transition is Transition.ROLLBACK for visit in visits)
    if has_failed and ending.failure_class is FailureClass.MEASUREMENT_FAILURE:
        older = [name for name, v in stored.values.items() if v.session_id not in state.lineage]
    failed = stored.next("failure", by, now, kept=stored.with_suspect(older))
    return failed.model_copy(update={"failure": ending.reason})
