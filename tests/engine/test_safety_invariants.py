"""One test for each promise that a session makes, whatever its agent does."""

import math

import pytest
from pydantic import ValidationError

from qubitune.ledger.raw import RawStore
from qubitune.model.errors import BadInputError, ConflictError, ForbiddenError, StaleVersionError
from qubitune.model.grant import Caller, Grant, Role
from qubitune.model.plan_state import Decision
from tests.support.rig import IDENTITY, OPERATOR
from tests.support.scripted import failure, success

TUNE = {"id": "tune", "task": "Tune"}
DRIVE = {"id": "drive", "task": "Drive"}


@pytest.mark.parametrize(
    ("task", "qid", "why"),
    [("Tune", "3", "qubit 3"), ("Tune", "99", "qubit 99"), ("CheckT1", "0", "task CheckT1")],
)
def test_the_agent_cannot_widen_its_target_or_task_scope(rig, script, task, qid, why):
    rig.open()
    action = rig.propose(task, qid)
    assert (action.decision, why in action.reason) == ("rejected", True)
    with pytest.raises(ConflictError, match="rejected"):
        rig.session.actions.execute(action.action_id, rig.agent)
    assert rig.state.actions[action.action_id].decision == "rejected"
    assert script.played == []


def test_the_agent_cannot_grant_itself_a_session_or_enter_another(rig):
    rig.open()
    first_agent = rig.agent
    with pytest.raises(ForbiddenError):
        rig.host.open_session(Grant(qids=["3"], allowed_tasks=["Tune"]), IDENTITY, first_agent)
    rig.open()
    for outsider in (first_agent, Caller(name="viewer", role=Role.VIEWER)):
        with pytest.raises(ForbiddenError):
            rig.session.actions.propose(rig.proposal(), outsider)


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"parameter_overrides": {"qubit_frequency": 5.2}}, "5.2 is above 5.1"),
        ({"parameter_overrides": {"t1": 10.0}}, "no override of t1"),
        ({"run_parameters": {"shots": 1001}}, "above 1000"),
        ({"run_parameters": {"shots": 0}}, "at least 1"),
        ({"run_parameters": {"window": (0.0, 101.0)}}, "above 100"),
        ({"run_parameters": {"points": 3}}, "no run parameter points"),
    ],
)
def test_parameter_overrides_are_validated_against_platform_side_bounds(rig, fields, why):
    rig.open()
    action = rig.propose(**fields)
    assert action.decision == "rejected"
    assert why in action.reason


def test_a_tasks_physical_limits_apply_whatever_the_grant_says(rig, script):
    wide = {"qubit_frequency": {"minimum": 0, "maximum": 1e12}}
    rig.open(input_bounds=wide, output_bounds=wide)
    assert "not physical" in rig.propose(parameter_overrides={"qubit_frequency": 5e9}).reason
    script.then(success(qubit_frequency=5e9))
    assert "not physical" in rig.measure().candidates[0].reason


def test_hardware_reconfiguration_is_off_unless_the_grant_allows_it(rig, script):
    rig.open(allowed_tasks=["Tune", "Configure"])
    assert "reconfigures" in rig.propose("Configure").reason
    action = rig.propose()
    with pytest.raises(ConflictError, match="reconfiguring"):
        rig.session.actions.execute(action.action_id, rig.agent, reconfigure=True)
    rig.commit(rig.measure())
    assert script.reconfigured == []

    rig.open(allow_reconfigure=True)
    action = rig.propose()
    rig.session.actions.execute(action.action_id, rig.agent, reconfigure=True)
    rig.session.actions.get(action.action_id, wait_s=30)
    assert script.reconfigured == [("0", "ge")]


def test_every_action_is_idempotent(rig, script):
    rig.open()
    first = rig.measure(idempotency_key="k")
    again = rig.measure(idempotency_key="k")
    assert again == first
    assert (script.played, rig.session.view().actions_used) == (["0"], 1)
    with pytest.raises(ConflictError, match="other arguments"):
        rig.propose("Drive", idempotency_key="k")
    assert rig.commit(first, idempotency_key="c") == rig.commit(first, idempotency_key="c")
    assert rig.stored().revision == 2


def test_every_action_is_bound_to_an_expected_state_version(rig):
    rig.open()
    action = rig.measure()
    with pytest.raises(StaleVersionError):
        rig.propose(expected_state_version=0)
    with pytest.raises(StaleVersionError):
        rig.commit(action, expected_state_version=0)
    with pytest.raises(ValidationError):
        rig.propose(expected_state_version=None)
    by_qubit = {"expected_state_version": None, "expected_target_version": 0}
    assert rig.propose(qid="1", **by_qubit).decision == "authorized"
    with pytest.raises(StaleVersionError):
        rig.propose(qid="0", **by_qubit)
    assert rig.session.view().actions_used == 2


def test_an_agent_disconnect_leaves_the_session_resumable_and_not_running(rig, script):
    rig.open()
    measured, only_proposed = rig.measure(), rig.propose("Drive")
    rig.restart()
    assert rig.session.view().status == "active"
    assert rig.session.actions.get(only_proposed.action_id).execution_status == "not_started"
    assert script.played == ["0"]
    assert rig.commit(measured).status == "committed"


@pytest.mark.parametrize(
    ("finding", "why"),
    [
        (success(qubit_frequency=5.2), "leaves the grant's bounds"),
        (success(qubit_frequency=5.05, r2=0.5), "quality gate on r2"),
        (success(qubit_frequency=5.05, r2=math.nan), "lacks the metric r2"),
        (failure("NOISY", values=success(qubit_frequency=5.05).values, r2=1.0), "ended in NOISY"),
    ],
)
def test_a_write_back_needs_the_deterministic_bounds_and_quality_gates(rig, script, finding, why):
    rig.open(quality_gates={"r2": {"minimum": 0.9}})
    script.then(finding)
    action = rig.measure()
    assert action.execution_status == "completed"
    assert not action.candidates[0].accepted
    commit = rig.commit(action)
    assert commit.status == "failed"
    assert why in commit.reason
    assert rig.stored().numbers["qubit_frequency"] == 5.0


def test_a_proposal_alone_cannot_commit_a_value(rig):
    rig.open()
    action = rig.propose(parameter_overrides={"qubit_frequency": 5.05})
    reference = {"action_id": action.action_id, "task_id": "x", "parameter_name": "qubit_frequency"}
    with pytest.raises(ConflictError, match="no completed result"):
        rig.commit(candidates=[reference])
    with pytest.raises(ValidationError):
        rig.commit(candidates=[reference | {"value": 5.05}])


def test_each_action_records_skill_model_evidence_decision_and_operation(rig):
    rig.open()
    earlier = rig.measure().execution.task_id
    action_id = rig.measure(evidence=[earlier], diagnosis="again").action_id
    recorded = rig.state.actions[action_id]
    assert (recorded.identity, recorded.proposed_by) == (IDENTITY, "agent")
    assert (recorded.proposal.evidence, recorded.decision) == ((earlier,), "authorized")
    execution = recorded.execution
    assert execution.execution_id == f"{execution.dispatched_at:%Y%m%d}-002"
    assert (execution.name, execution.tags) == ("agent:Tune", (f"agent-session:{rig.session_id}",))
    assert len(execution.operation_id) == 36
    assert list(RawStore(rig.lab.storage.raw_data).get(recorded.jobs[0].raw_data)[0]) == ["sweep 0"]


def test_decision_graph_references_are_validated_before_dispatch(rig):
    request = rig.lab.prepare([TUNE], "0").request
    data = request.model_dump()
    data["assignments"][0]["plans"][0]["nodes"][0]["on_pass"] = "nowhere"
    rig.open()
    with pytest.raises(BadInputError, match="no node 'nowhere'"):
        rig.do(rig.host.submit(rig.session_id, type(request)(**data), rig.agent))
    assert rig.state.actions == {}


def test_every_node_visit_is_audited(rig, script):
    script.then(failure("NOISY"))
    rig.run_one(TUNE, DRIVE)
    visits = [e.advance.visit for e in rig.events if e.kind == "plan_advanced" and e.advance.visit]
    assert [(v.node_id, v.transition) for v in visits] == [
        ("tune", "rollback"),
        ("tune", "pass"),
        ("drive", "pass"),
    ]
    assert [v.action_id for v in visits] == list(rig.state.actions)


def test_the_maximum_visits_must_fit_within_the_remaining_budget(rig):
    rig.open(max_actions=5)
    rig.propose()
    with pytest.raises(BadInputError, match="5 is more than the 4 actions"):
        rig.submit({"nodes": [TUNE], "max_node_executions": 5}, in_session=True)
    with pytest.raises(BadInputError, match="need 6 actions"):
        rig.submit([TUNE, DRIVE], "0-2", in_session=True)
    assert len(rig.state.actions) == 1


class Answers:
    def __init__(self, answer):
        self.answer = answer

    def choose_next(self, context):
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer


NOT_FINITE = Decision.model_construct(next_node="tune", parameter_overrides={"t1": math.inf})


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        ("Drive", "not a node of the plan"),
        (None, "not valid"),
        (RuntimeError("no model"), "RuntimeError: no model"),
        (Decision(next_node="$default", parameter_overrides={"t1": 1.0}), "overrides with"),
        (NOT_FINITE, "finite"),
        ("tune", "used its 2 node executions"),
        (Decision(next_node="tune", parameter_overrides={"qubit_frequency": 99.0}), "rejected"),
    ],
)
def test_a_dynamic_planner_cannot_grow_the_graph_or_the_budget(make_rig, script, answer, why):
    rig = make_rig(planners={"own": Answers(answer)})
    qubit = rig.run_one(TUNE, planner="own", max_node_executions=2)
    assert (qubit.transition, qubit.committed) == ("human_escalation", {})
    assert why in qubit.reason
    assert len(script.played) <= 2


def test_completion_after_a_rollback_escalates_to_a_human(make_rig, script):
    rig = make_rig(planners={"own": Answers("$complete")})
    script.then(failure("NOISY"))
    assert "after a rollback" in rig.run_one(TUNE, planner="own").reason
    qubit = rig.run_one(TUNE, DRIVE, planner="own")
    assert (qubit.transition, qubit.node_path) == ("pass", ["tune"])


def test_plan_finalisation_validates_the_whole_set_before_writing(rig, script):
    rig.open()
    script.then(success(qubit_frequency=5.00005), success(control_amplitude=0.9))
    tuned, bad = rig.measure(), rig.measure("Drive")
    assert rig.commit(tuned, bad).status == "failed"
    assert rig.stored().revision == 1
    commit = rig.commit(tuned, rig.measure("Drive"))
    assert rig.stored().revision == 2
    assert rig.stored().numbers == {"qubit_frequency": 5.00005, "control_amplitude": 0.2}
    assert commit.before == {"qubit_frequency": 5.0, "control_amplitude": 0.1}


def test_plan_finalisation_re_resolves_every_referenced_result(rig, script):
    rig.open()
    script.then(success(qubit_frequency=5.2))
    action = rig.measure()
    with pytest.raises(ConflictError, match="no candidate"):
        rig.commit(action.model_copy(update={"candidates": [_forged(action, task_id="other")]}))

    # Even a staged candidate that was tampered with is derived from the result again.
    forged = action.model_copy(update={"candidates": (_forged(action, accepted=True, value=5.0),)})
    rig.parts[f"session {rig.session_id}"]._state.actions[action.action_id] = forged
    assert rig.commit(action).status == "failed"


def _forged(action, **changes):
    return action.candidates[0].model_copy(update=changes)


def test_under_confirm_each_an_agents_measurement_waits_for_an_operator(rig, script):
    rig.open(autonomy="confirm_each")
    action_id = rig.propose().action_id
    with pytest.raises(ConflictError, match="confirm"):
        rig.session.actions.execute(action_id, rig.agent)
    with pytest.raises(ForbiddenError):
        rig.session.actions.confirm(action_id, rig.agent)
    assert script.played == []
    rig.session.actions.confirm(action_id, OPERATOR)
    assert rig.session.actions.execute(action_id, rig.agent).execution_status == "queued"
