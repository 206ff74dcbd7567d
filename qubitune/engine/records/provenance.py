"""From a stored value back to everything that stands behind it."""

from qubitune.engine.records.journal import load_session
from qubitune.gates.state.session import SessionState
from qubitune.ledger.applies import ApplyLog
from qubitune.ledger.store import Ledger
from qubitune.ledger.values import ValueStore
from qubitune.model.apply import Apply
from qubitune.model.chip import target_phrase
from qubitune.model.errors import BadInputError, suggest
from qubitune.model.grant import Bound, SessionTerms
from qubitune.model.parameters import PARAMETERS
from qubitune.model.record import Record
from qubitune.model.session.action import Action
from qubitune.model.session.commit import Commit
from qubitune.model.session.evaluation import Evaluation
from qubitune.model.values.stored import Calibration, StoredValue


class Gate(Record):
    name: str
    value: float | None
    bound: Bound


class Measurement(Record):
    action: Action
    """With its inputs, jobs, result and candidates."""
    carried: tuple[str, ...]
    """The inputs that its plan had measured, and not yet committed."""
    gates: tuple[Gate, ...]
    evaluator: str | None
    evaluation: Evaluation | None
    commit: Commit
    charter: SessionTerms
    """The terms of the session."""
    campaign_id: str | None
    approver: str
    """Who confirmed the action, or else who granted the session."""


class Provenance(Record):
    chip: str
    simulated: bool
    target: str
    parameter: str
    stored: StoredValue
    change: Calibration
    """The change that wrote the value, with only what it changed."""
    measurement: Measurement | None
    """None for a value that was imported or set by hand."""
    applies: tuple[Apply, ...]
    """Those that wrote this value to a lab's files, each with only this value."""


def trace_value(
    ledger: Ledger,
    hardware_id: str,
    simulated: bool,
    target: str,
    parameter: str,
    revision: int | None = None,
) -> Provenance:
    store = ValueStore(ledger, hardware_id)
    calibration = store.current(target)
    if not (calibration.values or (revision and calibration.revision)):
        raise BadInputError(f"{hardware_id} has no stored values of {target_phrase(target)}")
    if revision is not None:
        if not 1 <= revision <= calibration.revision:
            raise BadInputError(
                f"{target_phrase(target)} has revisions 1 to {calibration.revision}"
            )
        calibration = store.at(target, revision)
    if (stored := calibration.values.get(parameter)) is None:
        fix = suggest(parameter, sorted(calibration.values))
        raise BadInputError(f"{target_phrase(target)} has no stored '{parameter}'; {fix}")
    change = store.at(target, stored.revision)
    measurement = None
    if stored.session_id and stored.action_id:
        state, _ = load_session(ledger, stored.session_id)
        measurement = _measurement(state, state.action(stored.action_id), target, parameter)
    log, applies = ApplyLog(ledger), []
    for apply in filter(None, map(log.get, log.ids_of_commit(change.commit_id or ""))):
        wanted = (target, parameter, stored.value)
        own = tuple(v for v in apply.values if (v.target, v.parameter, v.value) == wanted)
        if own and apply.verified:
            applies.append(apply.model_copy(update={"values": own}))
    return Provenance(
        chip=hardware_id,
        simulated=simulated,
        target=target,
        parameter=parameter,
        stored=stored,
        change=change.model_copy(update={"values": change.changed}),
        measurement=measurement,
        applies=tuple(applies),
    )


def _measurement(state: SessionState, action: Action, target: str, parameter: str) -> Measurement:
    commit, value = next(
        (commit, each.value)
        for commit in state.commits.values()
        for each in commit.candidates
        if (each.action_id, each.parameter_name) == (action.action_id, parameter)
        and not commit.refusals
    )
    terms, grant = state.terms, state.terms.grant
    granted = terms.bounds_of(target).output_bounds[parameter]
    gates = [Gate(name="granted bounds", value=value, bound=granted)]
    if known := PARAMETERS.get(parameter):
        physical = Bound(minimum=known.minimum, maximum=known.maximum)
        gates.append(Gate(name="physical limits", value=value, bound=physical))
        if known.max_commit_error is not None and action.result:
            error, limit = action.result.values[parameter].error, known.max_commit_error
            gates.append(Gate(name="uncertainty", value=error, bound=Bound(maximum=limit)))
    metrics = action.result.metrics if action.result else {}
    quality = grant.quality_gates | grant.task_quality_gates.get(
        action.proposal.task_name or "", {}
    )
    gates += [Gate(name=name, value=metrics.get(name), bound=b) for name, b in quality.items()]
    run = state.steering_run(action.action_id)
    evaluations = run.evaluations if run else ()
    plan_run = state.runs.get(action.plan_run_id or "")
    visits = plan_run.state.visits if plan_run else ()
    earlier = {(each.parameter_name, each.value) for visit in visits for each in visit.carried}
    return Measurement(
        action=action,
        carried=tuple(
            name
            for name, given in action.proposal.parameter_overrides.items()
            if (name, given) in earlier
        ),
        gates=tuple(gates),
        evaluator=run.evaluator if run else None,
        evaluation=next((e for e in evaluations if e.action_id == action.action_id), None),
        commit=commit,
        charter=terms,
        campaign_id=state.runs[action.plan_run_id].campaign_id if action.plan_run_id else None,
        approver=action.confirmed_by or terms.created_by,
    )
