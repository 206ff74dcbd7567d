"""The page of a qubit or a coupling: its plans, each measurement and its fate, and its values."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import cache

from qubitune.api.web.campaign_index import CampaignIndex, Opened, View
from qubitune.api.web.health import as_committed, as_stored, as_watched
from qubitune.api.web.outcomes import measurement_state, plan_state
from qubitune.api.web.value_history import value_history
from qubitune.engine.records.results import result_in, session_behind
from qubitune.engine.records.verdicts import statuses_of
from qubitune.gates.state.campaign import RunState
from qubitune.gates.state.session import SessionState
from qubitune.model.chip import qubits_of
from qubitune.model.knowledge import Tasks
from qubitune.model.plan_state import Visit
from qubitune.model.session.action import Action
from qubitune.model.session.commit import Commit
from qubitune.model.session.verdict import Opinion
from qubitune.model.statuses import CommitStatus


class QubitViews:
    """Indexes a session once, since a report asks for every qubit. So keep none for long."""

    def __init__(self, campaign_index: CampaignIndex, tasks: Tasks) -> None:
        self._campaign_index, self._tasks = campaign_index, tasks
        self._couplings = cache(campaign_index.couplings_shown)
        self._indexes: dict[str, _Index] = {}

    def of(self, target: str, campaign_id: str | None, other_sessions: Sequence[str] = ()) -> View:
        """`other_sessions` are searched for measurements that belong to no plan."""
        campaign_index = self._campaign_index
        scope = campaign_index.scope(campaign_id)
        opened = campaign_index.shown_for([target], scope).get(target)
        submitted = opened.campaign.campaign if opened else None
        qubit = campaign_index.chip.qubits.get(target)
        wiring = {"mux": qubit.mux, "boxes": qubit.boxes} if qubit else {}
        beside = [each for each in self._couplings(campaign_id) if target in qubits_of(each)]
        standing = (as_committed if campaign_id else as_stored)(campaign_index, opened, target).view
        until = self._work_ended_at(campaign_id, target) if campaign_id else None
        return (
            standing
            | wiring
            | {
                "id": target,
                "couplings": beside,
                "watch": None if campaign_id else as_watched(campaign_index, target),
                "campaign": submitted
                and {
                    "id": submitted.campaign_id,
                    "name": submitted.request.name,
                    "at": submitted.submitted_at,
                },
                "plans": [self._plan(opened, run) for run in opened.campaign.runs[target]]
                if opened
                else [],
                "steps": [
                    self._measurement(state, action, None)
                    for state in map(campaign_index.state_of, other_sessions)
                    for action in self._index(state).actions[None, target]
                    if action.session_id == state.terms.session_id
                ],
                "history": value_history(campaign_index, target, standing["values"], until),
            }
        )

    def of_result(self, result_id: str) -> View:
        """One measurement by itself, as a watch's log or a plot of its readings names it."""
        ledger = self._campaign_index.ledger
        state = self._campaign_index.state_of(session_behind(ledger, result_id))
        return self._measurement(state, result_in(ledger, state, result_id), None)

    def _index(self, state: SessionState) -> "_Index":
        if (session_id := state.terms.session_id) not in self._indexes:
            self._indexes[session_id] = _Index(state)
        return self._indexes[session_id]

    def _plan(self, opened: Opened, run: RunState) -> View:
        visits = {visit.action_id: visit for visit in run.state.visits}
        straight = [node.id for node in run.plan.straight_path()]
        return {
            "name": run.plan.name,
            "nodes": [{"id": node.id, "task": node.task} for node in run.plan.nodes],
            "straight": straight,
            "path": [
                {"node": visit.node_id, "transition": visit.transition, "action": visit.action_id}
                for visit in run.state.visits
            ],
            "at": run.state.cursor.node_id
            if run is opened.campaign.current_run(run.target)
            else "",
            "ending": run.state.cursor.ending,
            "state": plan_state(opened, run),
            "measurements": [
                self._measurement(opened.state, action, visits.get(action.action_id))
                for action in self._index(opened.state).actions[run.run_id, run.target]
            ],
        }

    def _measurement(self, state: SessionState, action: Action, visit: Visit | None) -> View:
        proposal, execution = action.proposal, action.execution
        own = self._index(state)
        commits = own.commits[action.action_id]
        # A result that was carried over to a new grant was evaluated under the old one.
        origin = self._index(self._campaign_index.state_of(action.session_id))
        standing, status = measurement_state(state, action, visit)
        return {
            "action_id": action.action_id,
            "qubit": proposal.qid,
            "state": standing,
            "status": status,
            "task_id": execution and execution.task_id,
            "task": proposal.task_name,
            "statuses": statuses_of(self._tasks, proposal.task_name or ""),
            "by": action.proposed_by,
            "at": action.created_at,
            "diagnosis": proposal.diagnosis,
            "reason": action.reason,
            "error": action.execution_error,
            "inputs": execution.inputs if execution else proposal.parameter_overrides,
            "settings": execution.run_parameters if execution else proposal.run_parameters,
            "jobs": len(action.jobs),
            "chip_seconds": sum(job.charged_seconds for job in action.jobs),
            "result": action.result,
            "candidates": [
                candidate.model_dump(exclude={"action_id", "task_id"})
                | {"fate": _fate(commits, action.action_id, candidate.parameter_name)}
                for candidate in action.candidates
            ],
            "veto": action.veto,
            "visit": visit
            and visit.model_dump(include={"node_id", "transition", "reason", "decision"}),
            "evaluations": [
                each
                for index in dict.fromkeys((origin, own))
                for each in index.opinions(action.action_id)
            ],
            "rejection": self._campaign_index.rejection(action.action_id),
            "verdicts": self._campaign_index.verdicts.get(action.action_id, []),
        }

    def _work_ended_at(self, campaign_id: str, target: str) -> datetime | None:
        """When the campaign last touched the qubit. None while it still may."""
        state, campaign = self._campaign_index.open(self._campaign_index.scope(campaign_id)[0])
        if target in campaign.unfinished:
            return None
        runs, actions = campaign.runs.get(target, []), self._index(state).actions
        moments = [state.commits[each].created_at for run in runs for each in run.commit_ids]
        moments += [each.created_at for run in runs for each in actions[run.run_id, target]]
        return max([campaign.campaign.submitted_at, *moments])


class _Index:
    """It goes through copies, since a running session grows meanwhile."""

    def __init__(self, state: SessionState) -> None:
        self.actions: dict[tuple[str | None, str | None], list[Action]] = defaultdict(list)
        for action in list(state.actions.values()):
            self.actions[action.plan_run_id, action.proposal.qid].append(action)
        self.commits: dict[str, list[Commit]] = defaultdict(list)
        for commit in list(state.commits.values()):
            for action_id in {each.action_id for each in commit.request.candidates}:
                self.commits[action_id].append(commit)
        self._judged = defaultdict(list)
        for run in list(state.evaluation_runs.values()):
            for evaluation in run.evaluations:
                self._judged[evaluation.action_id].append((run, evaluation))

    def opinions(self, action_id: str) -> list[Opinion]:
        return [
            Opinion(**dict(evaluation), evaluator=run.evaluator, shadow=run.shadow)
            for run, evaluation in self._judged[action_id]
        ]


def _fate(commits: Sequence[Commit], action_id: str, name: str) -> str:
    """What the commits that held this candidate came to."""
    fate = ""
    for commit in commits:
        if any((c.action_id, c.parameter_name) == (action_id, name) for c in commit.candidates):
            if commit.status is CommitStatus.COMMITTED:
                return "committed"
            fate = f"commit refused: {commit.reason}"
    return fate
