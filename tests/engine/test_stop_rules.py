"""The evaluation planner: one test for each way that it steers or stops."""

import pytest

from qubitune.graph.evaluation_planner import EvaluationPlanner
from qubitune.graph.planner import PlanContext
from qubitune.hardware.backend import InstrumentError
from qubitune.model.errors import BadInputError
from qubitune.model.grant import Bounds
from qubitune.model.plan_state import Cursor, PlanState, StepOutcome
from tests.support.scripted import failure, success

TUNE = {"id": "tune", "task": "Tune"}
DRIVE = {"id": "drive", "task": "Drive"}
SEARCH = {"id": "search", "task": "Search", "recovery": True}


def stopped_by(qubit):
    assert (qubit.transition, qubit.committed) == ("human_escalation", {})
    return qubit.planner_decisions[-1].trace.rule


def test_stops_when_the_table_has_no_entry_for_the_status(rig, script):
    script.then(failure("UNHEARD_OF"))
    assert stopped_by(rig.run_one(TUNE)) == "no_entry"


def test_stops_when_the_table_asks_for_a_person_and_gives_its_note(rig, script):
    script.then(failure("BROKEN"))
    qubit = rig.run_one(TUNE)
    assert stopped_by(qubit) == "request_human"
    assert qubit.reason == "Tune ended in BROKEN: scripted. Look at the cables."
    assert qubit.failure_class == "measurement_failure"


def test_stops_when_the_same_status_comes_back_three_times(rig, script):
    script.then(*[failure("NOISY")] * 3)
    qubit = rig.run_one(TUNE, max_node_visits=9)
    assert (stopped_by(qubit), len(qubit.node_path)) == ("repeated_status", 3)


def test_a_failure_that_may_repeat_is_tried_until_the_node_has_had_its_rounds(rig, script):
    script.then(*[failure("UNLUCKY")] * 5)
    qubit = rig.run_one(TUNE, max_node_visits=5)
    assert (stopped_by(qubit), len(qubit.node_path)) == ("round_limit", 5)


def test_repeated_success_does_not_count_towards_three_in_a_row(rig, script):
    script.then(*[failure("LOST"), None] * 2, None, failure("LOST"), None)
    qubit = rig.run_one(DRIVE, {**TUNE, "id": "other"}, SEARCH, max_node_visits=9)
    assert qubit.node_path.count("search") == 3
    assert qubit.transition == "pass"


def test_stops_when_the_fit_was_unreliable_twice_in_a_row(rig, script):
    script.then(*(failure(status, reliability="unreliable") for status in ("NOISY", "FUZZY")))
    qubit = rig.run_one(TUNE, max_node_visits=9)
    assert (stopped_by(qubit), len(qubit.node_path)) == ("unreliable_fits", 2)


def test_stops_when_a_node_would_exceed_max_rounds_per_target(rig, script):
    script.then(failure("NOISY"), failure("FUZZY"))
    qubit = rig.run_one(TUNE, max_node_visits=9, grant={"max_rounds_per_target": 2})
    assert (stopped_by(qubit), len(qubit.node_path)) == ("round_limit", 2)


def test_stops_when_an_override_leaves_the_session_bounds(rig, script):
    script.then(failure("OFF_CENTRE", suggested_range=(5.5, 5.7)))
    grant = {"input_bounds": {"qubit_frequency": {"maximum": 5.1}}}
    assert stopped_by(rig.run_one(TUNE, grant=grant)) == "out_of_bounds"
    assert len(rig.state.actions) == 1


def test_stops_when_the_evaluation_was_skipped(rig):
    plan = rig.lab.prepare([TUNE], "0").request.plans[0]
    outcome, state = (
        StepOutcome(transition="pass", reason=""),
        PlanState(cursor=Cursor(node_id="tune")),
    )
    context = PlanContext("0", plan, plan.nodes[0], outcome, state, rig.lab.tasks, Bounds(), 3)
    decision = EvaluationPlanner().choose_next(context)
    assert (decision.next_node, decision.trace.rule) == ("$escalate", "evaluation_failed")


def test_stops_when_a_range_is_needed_and_none_was_suggested(rig, script):
    script.then(failure("NARROW"))
    assert stopped_by(rig.run_one(TUNE)) == "no_range"


def test_stops_when_the_plan_has_no_node_for_the_recovery_task(rig, script):
    script.then(failure("LOST"))
    assert stopped_by(rig.run_one(TUNE)) == "no_node"


def test_stops_when_a_success_is_rejected_by_the_gates(rig, script):
    script.then(success(qubit_frequency=5.0, r2=0.1))
    qubit = rig.run_one(TUNE, grant={"quality_gates": {"r2": {"minimum": 0.5}}})
    assert stopped_by(qubit) == "rejected_candidate"
    assert "quality gate on r2" in qubit.reason


def test_refuses_a_session_without_auto(rig):
    with pytest.raises(BadInputError, match="autonomy: auto"):
        rig.run_one(TUNE, grant={"autonomy": "confirm_each"})


def test_refuses_a_node_that_commits_on_its_own(rig):
    with pytest.raises(BadInputError, match="may still escalate"):
        rig.run_one(TUNE | {"commit_candidate": True}, planner="evaluation")


def test_a_retry_applies_its_overrides_and_the_suggested_range_once(rig, script):
    script.then(
        failure("FUZZY"),
        failure("NARROW", suggested_range=(1.0, 9.0)),
        failure("OFF_CENTRE", suggested_range=(5.0, 5.5)),
        InstrumentError("no trigger"),
    )
    qubit = rig.run_one(TUNE, max_node_visits=5)
    assert [(e.inputs["qubit_frequency"], e.run_parameters) for e in rig.executions] == [
        (5.0, {"shots": 10}),
        (5.0, {"shots": 100}),
        (5.0, {"shots": 10, "window": (1.0, 9.0)}),
        (5.25, {"shots": 10}),
        (5.0, {"shots": 10}),
    ]
    traces = [decision.trace for decision in qubit.planner_decisions]
    assert [trace.rule for trace in traces] == ["retry"] * 4 + ["continue"]
    assert len({trace.evaluation_id for trace in traces}) == 5
