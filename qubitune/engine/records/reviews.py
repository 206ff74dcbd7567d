"""Reading back what the task, the evaluators and people said of each result, and comparing it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from qubitune.engine.records.journal import load_session
from qubitune.gates.agreement import agreements
from qubitune.gates.state.session import SessionState
from qubitune.ledger.store import Ledger
from qubitune.ledger.streams import SESSIONS, SessionEntry, campaign_entries
from qubitune.ledger.values import ValueStore
from qubitune.ledger.verdicts import VerdictLog
from qubitune.model.errors import NotFoundError
from qubitune.model.session.evaluation import STATISTICAL_EVALUATOR
from qubitune.model.session.verdict import PEOPLE, AgreementReport, Opinion, RejectedCommit, Review
from qubitune.model.statuses import CommitStatus, PlatformStatus


def reviews_in(
    ledger: Ledger, states: Iterable[SessionState], only_action_id: str | None = None
) -> list[Review]:
    """A result that linked sessions share is listed once, with what each of them recorded."""
    opinions: dict[str, list[Opinion]] = defaultdict(list)
    committed: dict[str, list[str]] = defaultdict(list)
    found = {}
    for state in states:
        for run in state.evaluation_runs.values():
            for each in run.evaluations:
                if only_action_id in (None, each.action_id):
                    opinion = Opinion(**dict(each), evaluator=run.evaluator, shadow=run.shadow)
                    opinions[each.action_id].append(opinion)
        for commit in state.commits.values():
            for candidate in commit.candidates if commit.status is CommitStatus.COMMITTED else ():
                committed[candidate.action_id].append(candidate.parameter_name)
        for action_id, action in state.actions.items():
            if action.execution and action.result and only_action_id in (None, action_id):
                found[action_id] = action.execution, action.result, state.terms
    return [
        Review(
            action_id=action_id,
            task_id=execution.task_id,
            task_name=execution.task_name,
            qid=execution.qid,
            simulated=terms.simulated,
            status=result.status,
            reason=result.reason,
            committed=tuple(dict.fromkeys(committed[action_id])),
            evaluations=tuple(opinions[action_id]),
            verdicts=tuple(VerdictLog(ledger, terms.hardware_id).of(action_id)),
        )
        for action_id, (execution, result, terms) in found.items()
    ]


def reviews_of_chip(ledger: Ledger, hardware_id: str, campaign_id: str | None) -> list[Review]:
    """Oldest first: of one campaign, or of every session."""
    if campaign_id is None:
        return reviews_in(ledger, _sessions(ledger, hardware_id))
    for entry in campaign_entries(ledger):
        if (entry.campaign_id, entry.hardware_id) == (campaign_id, hardware_id):
            state = load_session(ledger, entry.session_id)[0]
            own = {run_id for run_id, run in state.runs.items() if run.campaign_id == campaign_id}
            reviews = reviews_in(ledger, [state])
            return [each for each in reviews if state.actions[each.action_id].plan_run_id in own]
    raise NotFoundError(f"{hardware_id} has no campaign {campaign_id}")


def agreement_report(
    ledger: Ledger, hardware_id: str, simulated: bool, campaign_id: str | None = None
) -> AgreementReport:
    reviews = reviews_of_chip(ledger, hardware_id, campaign_id)
    # A failure of the platform leaves nothing to judge, so agreeing on it would prove nothing.
    judged = [(r, _statuses(r)) for r in reviews if r.status not in PlatformStatus.__members__]
    unanswered = Counter(
        evaluator
        for review, statuses in judged
        for evaluator in {each.evaluator for each in review.evaluations if not each.abstained}
        if evaluator not in statuses
    )
    return AgreementReport(
        chip=hardware_id,
        simulated=simulated,
        results=len(judged),
        results_with_verdict=sum(PEOPLE in statuses for _, statuses in judged),
        unanswered=dict(unanswered),
        agreements=tuple(agreements((review.task_name, statuses) for review, statuses in judged)),
        rejected_commits=tuple(_rejected_commits(ValueStore(ledger, hardware_id), reviews)),
    )


def _statuses(review: Review) -> dict[str, str]:
    """Each judge's last word."""
    statuses = {STATISTICAL_EVALUATOR: review.status}
    for each in review.evaluations:
        if each.assessment and not each.abstained:
            statuses[each.evaluator] = each.assessment.status
    if review.verdicts:
        statuses[PEOPLE] = review.verdicts[-1].status
    return statuses


def _rejected_commits(values: ValueStore, reviews: Iterable[Review]) -> Iterator[RejectedCommit]:
    for review in reviews:
        rejections = [verdict for verdict in review.verdicts if verdict.rejects]
        if review.committed and rejections:
            stored = values.current(review.qid).values
            yield RejectedCommit(
                verdict=rejections[-1],
                parameters=review.committed,
                still_stored=tuple(n for n, v in stored.items() if v.action_id == review.action_id),
            )


def _sessions(ledger: Ledger, hardware_id: str) -> Iterator[SessionState]:
    for entry in map(SessionEntry.model_validate_json, ledger.read(SESSIONS)):
        if entry.hardware_id == hardware_id:
            yield load_session(ledger, entry.session_id)[0]
