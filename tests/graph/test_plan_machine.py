"""The plan's moves, with no session: outcomes go in and cursors come out."""

from datetime import UTC, datetime

import pytest

from qubitune.graph.plan_machine import PlanMachine, resumed
from qubitune.graph.validation import with_defaults
from qubitune.model.plan import COMPLETE, DEFAULT, Plan
from qubitune.model.plan_state import Cursor, Decision, PlanState, StepOutcome
from qubitune.model.session.action import Candidate
from qubitune.model.session.commit import Commit, Refusal
from qubitune.model.statuses import CommitStatus, Transition
from qubitune.tasks.catalog import load_catalog

TASKS = load_catalog().infos
NODES = [
    {"id": "rabi", "task": "CheckRabi", "candidates": ["control_amplitude"]},
    {"id": "ramsey", "task": "CheckRamsey", "candidates": ["qubit_frequency"]},
    {"id": "chevron", "task": "CheckChevron", "recovery": True},
]


class Walk:
    def __init__(self, max_node_visits=3):
        plan = with_defaults(Plan.model_validate({"nodes": NODES}), TASKS)
        self.machine = PlanMachine(plan, TASKS, max_node_visits)
        self.state = PlanState(cursor=Cursor(node_id="rabi"))

    @property
    def node(self):
        return self.machine.plan.node(self.state.cursor.node_id)

    def take(self, advance):
        self.state = self.state.after(advance)
        return self.state.cursor

    def step(self, then=DEFAULT, **values):
        """Passes with these values, or fails if there are none."""
        spec = TASKS[self.node.task].spec
        found = tuple(
            Candidate(
                action_id="a",
                task_id="t",
                parameter_name=name,
                value=value,
                error=0.0,
                unit="",
                accepted=True,
                reason="",
                provisional=spec.output(name).provisional,
            )
            for name, value in values.items()
        )
        transition = Transition.PASS if values else Transition.ROLLBACK
        outcome = StepOutcome(transition=transition, reason="as scripted", candidates=found)
        decision = Decision(next_node=then)
        return self.take(self.machine.after_step(self.state, self.node, outcome, decision))

    def refuse(self, **refusal):
        commit = Commit.model_construct(
            status=CommitStatus.FAILED,
            refusals=(Refusal(parameter_name="control_amplitude", reason="moved", **refusal),),
            created_at=datetime.now(UTC),
        )
        return self.take(self.machine.after_commit(self.state, commit))


def test_a_recovery_node_returns_to_the_node_that_failed_and_carries_its_values():
    walk = Walk()
    assert walk.step(then="chevron").node_id == "chevron"
    assert walk.step(qubit_frequency=5.02, control_amplitude=0.1).node_id == "rabi"
    overrides, _ = walk.machine.step_values(walk.state, walk.node)
    assert overrides == {"qubit_frequency": 5.02, "control_amplitude": 0.1}
    assert walk.machine.committable(walk.state) == []


def test_a_rough_value_is_measured_properly_before_the_commit():
    walk = Walk()
    walk.step(then="chevron")
    walk.step(qubit_frequency=5.02, control_amplitude=0.1)
    assert walk.step(then=COMPLETE, control_amplitude=0.11).node_id == "ramsey"
    assert walk.step(qubit_frequency=5.021).node_id == COMPLETE
    committed = {c.parameter_name: c.value for c in walk.machine.committable(walk.state)}
    assert committed == {"qubit_frequency": 5.021, "control_amplitude": 0.11}


def test_a_node_stops_at_its_visits_and_a_resume_counts_them_afresh():
    walk = Walk(max_node_visits=2)
    first_key = walk.machine.step_key("run", walk.state, walk.node)
    assert walk.step(then="rabi").ending is None
    ending = walk.step(then="rabi").ending
    assert ending.transition is Transition.HUMAN_ESCALATION and "2 visits" in ending.reason
    walk.take(resumed(walk.state))
    assert walk.machine.step_key("run", walk.state, walk.node) != first_key
    assert walk.step(then="rabi").ending is None


def test_a_failure_with_no_edge_ends_in_rollback():
    assert Walk().step().ending.transition is Transition.ROLLBACK


@pytest.mark.parametrize("stale", [True, False])
def test_only_a_stale_refusal_is_measured_again(stale):
    walk = Walk()
    walk.step(control_amplitude=0.1)
    walk.step(qubit_frequency=5.0)
    cursor = walk.refuse(stale=stale, moved_input="qubit_frequency")
    if stale:
        assert (cursor.node_id, walk.step(control_amplitude=0.1).node_id) == ("rabi", COMPLETE)
    else:
        assert "nothing was committed" in cursor.ending.reason


def test_a_stop_at_the_last_visit_gives_the_advice_for_what_was_seen():
    walk = Walk(max_node_visits=1)
    outcome = StepOutcome(transition=Transition.ROLLBACK, reason="Flat.", status="NO_SIGNAL")
    advance = walk.machine.after_step(walk.state, walk.node, outcome, Decision(next_node="rabi"))
    note = TASKS["CheckRabi"].knowledge.next_action("NO_SIGNAL").note.strip()
    assert note and advance.cursor.ending.reason.endswith(f"Flat. {note}")
