"""The plan's state machine: a state and what just happened go in, the next move comes out."""

from dataclasses import dataclass

from qubitune.model.knowledge import Tasks
from qubitune.model.plan import COMPLETE, DEFAULT, ESCALATE, Node, Plan
from qubitune.model.plan_state import (
    Advance,
    Cursor,
    Decision,
    Ending,
    PlanState,
    StepOutcome,
    Visit,
)
from qubitune.model.session.action import Candidate
from qubitune.model.session.commit import Commit
from qubitune.model.statuses import CommitStatus, FailureClass, Transition
from qubitune.model.task_spec import RunValue


@dataclass(frozen=True)
class PlanMachine:
    plan: Plan
    tasks: Tasks
    max_node_visits: int

    def step_key(self, prefix: str, state: PlanState, node: Node) -> str:
        """A revisit gets a new key; sending the same visit again reuses it."""
        visit = 1 + sum(earlier.node_id == node.id for earlier in state.visits)
        return f"{prefix}-node-{self.plan.index_of(node)}-visit-{visit}"

    def step_values(
        self, state: PlanState, node: Node
    ) -> tuple[dict[str, float], dict[str, RunValue]]:
        """Overrides in three layers: carried, the node's own, the planner's. And run parameters."""
        spec, cursor = self.tasks[node.task].spec, state.cursor
        carried = {name: item.value for name, item in state.carried.items() if spec.input(name)}
        return (
            carried | node.parameter_overrides | cursor.parameter_overrides,
            self.plan.run_parameters_of(node, spec) | cursor.run_parameters,
        )

    def committable(self, state: PlanState) -> list[Candidate]:
        if not self.plan.commit_on_success:
            return []
        return [item for item in state.carried.values() if not item.provisional]

    def after_step(
        self, state: PlanState, node: Node, outcome: StepOutcome, decision: Decision | None
    ) -> Advance:
        """`decision` is None for the transitions that no planner is asked about."""
        # A newer value of something already carried replaces it, named by this node or not.
        passed = outcome.transition is Transition.PASS
        wanted = {*node.candidates, *node.optional_candidates, *state.carried} if passed else ()
        visit = Visit(
            node_id=node.id,
            transition=outcome.transition,
            reason=outcome.reason,
            action_id=outcome.action_id,
            task_id=outcome.task_id,
            status=outcome.status,
            failure_class=outcome.failure_class,
            carried=tuple(
                c for c in outcome.candidates if c.accepted and c.parameter_name in wanted
            ),
            decision=decision,
        )
        visited = state.after(Advance(number=state.advances + 1, visit=visit, cursor=state.cursor))
        cursor = self._cursor_after(visited, node, visit)
        return Advance(number=visited.advances, visit=visit, cursor=cursor)

    def after_commit(self, state: PlanState, commit: Commit | None) -> Advance:
        """`commit` is None if there was nothing to write."""
        if commit and commit.status is CommitStatus.FAILED:
            cursor = self._measure_again(state, commit)
        elif commit and (outdated := self._outdated_by(state, commit)):
            cursor = self._visit_in_turn(state, outdated)
        else:
            written = f"committed {len(commit.candidates)} values" if commit else "wrote nothing"
            cursor = _ended(state.cursor, Transition.PASS, f"every node passed; {written}")
        return Advance(number=state.advances + 1, cursor=cursor)

    def _cursor_after(self, state: PlanState, node: Node, visit: Visit) -> Cursor:
        decision, returns = visit.decision, state.cursor.returns
        if decision is None:
            return _ended(state.cursor, visit.transition, visit.reason, visit.failure_class)
        if decision.next_node == ESCALATE:
            reason = decision.reason or f"the planner asked for a person after {node.id}"
            return _ended(state.cursor, Transition.HUMAN_ESCALATION, reason, visit.failure_class)
        passed = visit.transition is Transition.PASS
        if passed and node.id in returns:
            returns = returns[: returns.index(node.id)]
        chosen, then_return = decision.next_node, decision.then_return
        if chosen == DEFAULT:
            if passed and returns:
                return self._go(state, returns[-1], returns[:-1])
            if passed:
                return self._go(state, self.plan.after_pass(node), ())
            if node.on_rollback is None:
                return _ended(state.cursor, Transition.ROLLBACK, visit.reason, visit.failure_class)
            chosen, then_return = node.on_rollback, False
        if chosen == COMPLETE:
            return self._go(state, COMPLETE, ())
        ahead = self.plan.node(chosen)
        is_detour = then_return or (not passed and ahead and ahead.recovery and not ahead.on_pass)
        if chosen in returns:
            returns = returns[: returns.index(chosen)]
        elif is_detour and chosen != node.id:
            returns = (*returns, node.id)
        return self._go(state, chosen, returns, decision)

    def _go(
        self,
        state: PlanState,
        node_id: str,
        returns: tuple[str, ...],
        decision: Decision | None = None,
    ) -> Cursor:
        """Every move comes through here, so the limits hold whichever rule chose it."""
        if node_id == COMPLETE and (refiner := self._refiner(state)):
            node_id, returns = refiner.id, (COMPLETE,)
        cursor = Cursor(
            node_id=node_id,
            parameter_overrides=decision.parameter_overrides if decision else {},
            run_parameters=decision.run_parameters if decision else {},
            returns=returns,
            counted_from=state.cursor.counted_from,
        )
        if node_id == COMPLETE:
            return cursor
        if len(state.counted_visits) >= self.plan.execution_limit:
            limit = f"the plan has used its {self.plan.execution_limit} node executions"
        elif len(state.visits_to(node_id)) >= self.max_node_visits:
            limit = f"node {node_id} has had its {self.max_node_visits} visits"
        else:
            return cursor
        failed = [v for v in state.counted_visits if v.transition is not Transition.PASS][-1:]
        reason = limit + "".join(f"; the last failure was: {self._advised(v)}" for v in failed)
        cause = failed[0].failure_class if failed else FailureClass.MEASUREMENT_FAILURE
        return _ended(cursor, Transition.HUMAN_ESCALATION, reason, cause)

    def _advised(self, visit: Visit) -> str:
        node = self.plan.node(visit.node_id)
        entry = node and self.tasks[node.task].knowledge.next_action(visit.status or "")
        return f"{visit.reason} {entry.note.strip()}" if entry and entry.note else visit.reason

    def _refiner(self, state: PlanState) -> Node | None:
        """A node that properly measures a value that is carried only roughly."""
        if not self.plan.commit_on_success:
            return None
        for name, candidate in state.carried.items():
            if candidate.provisional and (node := self._node_measuring(state, name)):
                return node
        return None

    def _node_measuring(self, state: PlanState, name: str) -> Node | None:
        able = [
            node
            for node in self.plan.nodes
            if name in node.candidates
            and (output := self.tasks[node.task].spec.output(name))
            and not output.provisional
        ]
        # The last in the plan is the most precise; one with visits left is better still.
        rested = [node for node in able if len(state.visits_to(node.id)) < self.max_node_visits]
        return next(reversed(rested or able), None)

    def _outdated_by(self, state: PlanState, commit: Commit) -> set[str]:
        """The recovery nodes whose stored values no longer hold, since an input has moved."""
        return {
            node.id
            for node in self.plan.nodes
            if node.recovery and not state.carried.keys() >= set(node.candidates)
            for written in commit.candidates
            if (read := self.tasks[node.task].spec.input(written.parameter_name))
            and (before := commit.before[written.parameter_name]) is not None
            and not read.still_holds(before, written.value)
        }

    def _visit_in_turn(self, state: PlanState, node_ids: set[str]) -> Cursor:
        """In the plan's order, and then commits again."""
        first, *rest = (node.id for node in self.plan.nodes if node.id in node_ids)
        return self._go(state, first, (COMPLETE, *reversed(rest)))

    def _measure_again(self, state: PlanState, commit: Commit) -> Cursor:
        again = set()
        for refusal in commit.refusals:
            node = self._node_measuring(state, refusal.parameter_name)
            moved = refusal.moved_input or ""
            rough = moved in state.carried and state.carried[moved].provisional
            if not refusal.stale or node is None or rough or moved in node.parameter_overrides:
                reason = f"nothing was committed: {refusal.parameter_name} {refusal.reason}"
                if rough:
                    reason += f". Add a node that measures {moved} precisely"
                cause = FailureClass.MISSING_PREREQUISITE if moved else None
                return _ended(state.cursor, Transition.HUMAN_ESCALATION, reason, cause)
            again.add(node.id)
        cursor = self._visit_in_turn(state, again)
        if ending := cursor.ending:
            reason = f"nothing was committed: {commit.reason}, and {ending.reason}"
            return _ended(cursor, ending.transition, reason, ending.failure_class)
        return cursor


def stopped(
    state: PlanState, transition: Transition, reason: str, cause: FailureClass | None = None
) -> Advance:
    return Advance(
        number=state.advances + 1, cursor=_ended(state.cursor, transition, reason, cause)
    )


def resumed(state: PlanState) -> Advance:
    """Goes on from where the plan stopped, with what it carried and with fresh limits."""
    changes = {"ending": None, "counted_from": len(state.visits)}
    return Advance(number=state.advances + 1, cursor=state.cursor.model_copy(update=changes))


def _ended(
    cursor: Cursor, transition: Transition, reason: str, cause: FailureClass | None = None
) -> Cursor:
    ending = Ending(transition=transition, reason=reason, failure_class=cause)
    return cursor.model_copy(update={"ending": ending})
