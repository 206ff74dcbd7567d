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
    changed = {
        "revision": stored.revision + 1,
        "by": by,
        "at": now,
        "commit_id": None,
        "reason": "",
    }
    if ending.transition is Transition.PASS:
        recovered = stored.failure and run is campaign.runs[run.target][-1]
        update = changed | {"cause": "recovery", "failure": None}
        return stored.model_copy(update=update) if recovered else None
    if campaign.status is CampaignStatus.CANCELLED:
        return None
    values = stored.values
    # Only a failed measurement says anything about the qubit; the platform's failures do not.
    visits = run.state.after(last).visits
    has_failed = any(visit.transition is Transition.ROLLBACK for visit in visits)
    if has_failed and ending.failure_class is FailureClass.MEASUREMENT_FAILURE:
        values = {
            name: value
            if value.session_id in state.lineage
            else value.model_copy(update={"suspect": True})
            for name, value in values.items()
        }
    update = changed | {"cause": "failure", "failure": ending.reason, "values": values}
    return stored.model_copy(update=update)
