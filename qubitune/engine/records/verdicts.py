"""Recording a person's verdict. It needs no host and no live session, and may run beside them."""

from collections.abc import Callable
from contextlib import suppress

from qubitune.engine.core.wall_clock import now
from qubitune.gates.grants.authorise import require_operator
from qubitune.gates.state.session import SessionState
from qubitune.ledger.store import Ledger, LengthConflictError
from qubitune.ledger.values import ValueStore
from qubitune.ledger.verdicts import VerdictLog
from qubitune.model.errors import BadInputError, ConflictError, NotFoundError, Problem, suggest
from qubitune.model.grant import Caller
from qubitune.model.knowledge import Tasks
from qubitune.model.session.action import Action
from qubitune.model.session.evaluation import Evaluation
from qubitune.model.session.verdict import OTHER, Verdict, VerdictRequest
from qubitune.model.statuses import SUCCESS


def subject_of(state: SessionState, record_id: str) -> tuple[Action, Evaluation | None]:
    """The result behind the id of an evaluation, of an action or of the result itself."""
    if action := state.actions.get(state.action_ids_by_task_id.get(record_id, record_id)):
        if action.result is None:
            raise ConflictError(f"{record_id} has no result: it is {action.execution_status}")
        return action, None
    run = state.evaluation_runs.get(record_id.rpartition(".")[0])
    for evaluation in run.evaluations if run else ():
        if evaluation.evaluation_id == record_id:
            return state.actions[evaluation.action_id], evaluation
    raise NotFoundError(f"no evaluation or result {record_id}")


def record_verdict(
    ledger: Ledger,
    state: SessionState,
    record_id: str,
    request: VerdictRequest,
    caller: Caller,
    tasks: Callable[[], Tasks],
) -> Verdict:
    """A rejection and its suspect marks are one append. Sent twice, a verdict is recorded once."""
    require_operator(caller, "give a verdict")
    action, evaluation = subject_of(state, record_id)
    assert action.execution and action.result
    said: str | None = action.result.status
    if evaluation:
        said = evaluation.assessment.status if evaluation.assessment else None
    status = said if request.status is None else _known(request.status, action, said, tasks)
    if status is None:
        raise ConflictError(f"{record_id} has no answer to agree with; give the right status")
    verdict = Verdict(
        evaluation_id=evaluation.evaluation_id if evaluation else None,
        action_id=action.action_id,
        task_id=action.execution.task_id,
        task_name=action.execution.task_name,
        qid=action.execution.qid,
        agrees=status == said,
        status=status,
        note=request.note,
        by=caller.name,
        at=now(),
    )
    hardware_id, consequences = state.terms.hardware_id, {"at", "marked_suspect"}
    log, values = VerdictLog(ledger, hardware_id), ValueStore(ledger, hardware_id)
    while True:
        for last in log.of(action.action_id)[-1:]:
            if last.model_dump(exclude=consequences) == verdict.model_dump(exclude=consequences):
                return last
        marked, writes = (
            values.marking(verdict.qid, verdict.action_id, verdict.mark, verdict.by)
            if verdict.rejects
            else ((), {})
        )
        verdict = verdict.model_copy(update={"marked_suspect": marked})
        with suppress(LengthConflictError):
            ledger.append(log.addition(verdict) | writes)
            return verdict


def statuses_of(tasks: Tasks, task_name: str) -> tuple[str, ...]:
    """Those that a person may choose from."""
    failures = tasks[task_name].knowledge.failures if task_name in tasks else ()
    return tuple(dict.fromkeys((SUCCESS, *failures, OTHER)))


def _known(spelling: str, action: Action, said: str | None, tasks: Callable[[], Tasks]) -> str:
    assert action.execution and action.result
    status, task_name = "_".join(spelling.upper().split()), action.execution.task_name
    # Rejecting a result must work even when its task's folder has gone.
    if status in (SUCCESS, OTHER, action.result.status, said):
        return status
    if status not in (known := statuses_of(tasks(), task_name)):
        fix = suggest(status, known)
        raise BadInputError([Problem("status", f"{task_name} has no '{spelling}'; {fix}")])
    return status
