"""What may be relied on: a qubit's health as it is stored, or what one campaign made of it."""

from collections.abc import Mapping
from typing import NamedTuple

from qubitune.api.web.campaign_index import CampaignIndex, Found, Opened, View
from qubitune.api.web.outcomes import outcome_of
from qubitune.engine.core.wall_clock import now
from qubitune.engine.records.committed_values import CommittedValues
from qubitune.model.session.action import Execution
from qubitune.model.statuses import OPEN_STATUSES
from qubitune.model.values.stored import Failure, StoredValue


class Shown(NamedTuple):
    value: float
    error: float | None
    doubt: str | None
    remark: str | None
    origin: str
    before: float | None = None


class Standing(NamedTuple):
    view: View
    """`state`, `failures`, `values`, and for a qubit that needs a person `reason` and `cause`.

    One that a watch or a check has found out of spec has `spec`, with `reasons` and any `defect`.
    """
    units: dict[str, str]


def as_stored(campaign_index: CampaignIndex, opened: Opened | None, target: str) -> Standing:
    """`state` is the qubit's health, unless `opened` is at work on it or it is out of spec."""
    stored, outcome = campaign_index.stored(target), outcome_of(opened, target)
    is_open = opened and opened.state.status_at(now()) in OPEN_STATUSES
    if not (is_open and outcome["state"] in ("running", "paused")):
        # The campaign knows the status that the task ended in, which groups failures better.
        cause = outcome.get("cause") if outcome.get("reason") == stored.failure else None
        outcome = {"state": stored.health} | _why(stored.failures, cause)
    if spec := _out_of_spec(campaign_index, target, stored.values):
        outcome["spec"] = spec
        if outcome["state"] in ("good", "suspect"):
            outcome["state"] = "defect" if spec["defect"] else "out_of_spec"
    values = {
        name: Shown(each.value, each.error, each.doubt, each.remark, each.origin)
        for name, each in stored.values.items()
    }
    units = {name: each.unit for name, each in stored.values.items()}
    return Standing(outcome | {"failures": stored.failures, "values": values}, units)


def as_committed(campaign_index: CampaignIndex, opened: Opened | None, target: str) -> Standing:
    """`state` is the campaign's outcome. In place of `passed` it is `failed` while an earlier
    failure stands, `drifted` while one of the campaign's values is out of spec, and `doubted`
    while one is suspect.
    """
    outcome = outcome_of(opened, target)
    if opened is None:
        return Standing(outcome | {"failures": (), "values": {}}, {})
    stored = campaign_index.stored(target)
    commit_ids = [each for run in opened.campaign.runs[target] for each in run.commit_ids]
    committed = CommittedValues(campaign_index.ledger, opened.state).of(commit_ids, stored)
    values = {
        name: Shown(new.value, new.error, doubt, remark, "measured", before)
        for name, (new, before, doubt, remark) in committed.items()
    }
    failures: tuple[Failure, ...] = ()
    if outcome["state"] == "passed":
        seen = max((each.stored_revision for each in _executions(opened, target)), default=0)
        own = {n: v for n, v in stored.values.items() if n in values and values[n].value == v.value}
        if failures := tuple(each for each in stored.failures if each.revision <= seen):
            outcome = {"state": "failed"} | _why(failures, None)
        elif spec := _out_of_spec(campaign_index, target, own):
            outcome = {"state": "drifted", "spec": spec}
        elif any(each.doubt for each in values.values()):
            outcome = {"state": "doubted"}
    units = {name: each.candidate.unit for name, each in committed.items()}
    return Standing(outcome | {"failures": failures, "values": values}, units)


def as_watched(campaign_index: CampaignIndex, target: str) -> View | None:
    """None if no watch or check has seen it."""
    order, memory = campaign_index.watch.order(), campaign_index.watch.memory(target)
    covered = order is not None and target in order.revisions
    return {"in_spec": not memory.out_of_spec, "covered": covered} if memory.seen else None


def found_before(campaign_index: CampaignIndex, opened: Opened, target: str) -> Found:
    """Its health is None if the campaign has not measured the qubit."""
    if not (executions := _executions(opened, target)):
        return Found(None, {})
    revision = executions[0].stored_revision
    return campaign_index.found_at(target, revision) if revision else Found("uncalibrated", {})


def _out_of_spec(
    campaign_index: CampaignIndex, target: str, values: Mapping[str, StoredValue]
) -> View | None:
    if not campaign_index.watch_events:  # Leaving spec is logged, so nothing need be read.
        return None
    memory = campaign_index.watch.memory(target)
    reasons = list(memory.standing(values).values())
    return {"reasons": reasons, "defect": memory.defect} if reasons else None


def _executions(opened: Opened, target: str) -> list[Execution]:
    """Oldest first, without those that were carried over from an earlier grant."""
    state, campaign = opened
    visits = (visit for run in campaign.runs[target] for visit in run.state.visits)
    actions = (state.actions.get(visit.action_id or "") for visit in visits)
    own = state.terms.session_id
    return [a.execution for a in actions if a and a.execution and a.session_id == own]


def _why(failures: tuple[Failure, ...], cause: str | None) -> View:
    if not failures:
        return {}
    reason = "\n".join(dict.fromkeys(each.reason for each in failures))
    return {"reason": reason, "cause": cause or failures[-1].task or "commit refused"}
