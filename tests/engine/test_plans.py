from unittest.mock import patch

import pytest

from qubitune.engine.session.dispatcher import Dispatcher
from qubitune.model.errors import UnavailableError
from qubitune.model.plan_state import Decision
from tests.support.scripted import failure, success

TUNE = {"id": "tune", "task": "Tune"}
DRIVE = {"id": "drive", "task": "Drive"}
SEARCH = {"id": "search", "task": "Search", "recovery": True}


def frequencies_used(rig):
    return [execution.inputs["qubit_frequency"] for execution in rig.executions]


def test_a_passing_plan_commits_its_latest_candidates_as_one_set(rig, script):
    script.then(success(qubit_frequency=5.01), success(qubit_frequency=5.02))
    qubit = rig.run_one(TUNE, {**TUNE, "id": "again"}, DRIVE)
    assert qubit.committed == {"qubit_frequency": 5.02, "control_amplitude": 0.2}
    assert (qubit.completed_nodes, len(qubit.commit_ids), rig.stored().revision) == (3, 1, 2)


def test_any_other_ending_leaves_every_value_uncommitted(rig, script):
    script.then(success(qubit_frequency=5.01), failure("BROKEN"))
    qubit = rig.run_one(TUNE, DRIVE, planner="fixed")
    assert (qubit.transition, qubit.committed) == ("rollback", {})
    assert [candidate.value for candidate in qubit.uncommitted] == [5.01]
    assert rig.stored().numbers["qubit_frequency"] == 5.0


def test_a_rollback_carries_nothing_and_follows_on_rollback(rig, script):
    script.then(failure("NOISY", values=success(qubit_frequency=5.05).values))
    qubit = rig.run_one(TUNE | {"on_rollback": "drive", "on_pass": "$complete"}, DRIVE)
    assert (qubit.node_path, list(qubit.committed)) == (["tune", "drive"], ["control_amplitude"])
    assert frequencies_used(rig) == [5.0, 5.0]


def test_overrides_come_in_three_layers(make_rig, script):
    class Once:
        def choose_next(self, context):
            if len(context.state.visits) == 2:
                return Decision(next_node="own", parameter_overrides={"qubit_frequency": 5.03})
            return "$default"

    rig = make_rig(planners={"once": Once()})
    script.then(success(qubit_frequency=5.01))
    own = DRIVE | {"id": "own", "parameter_overrides": {"qubit_frequency": 5.02}}
    rig.run_one(TUNE, DRIVE, own, planner="once", commit_on_success=False)
    assert frequencies_used(rig) == [5.0, 5.01, 5.02, 5.03]
    assert rig.stored().revision == 1


def test_each_visit_has_its_own_deterministic_key(rig, script):
    script.then(failure("NOISY"))
    rig.run_one(TUNE, DRIVE)
    assert list(rig.state.action_ids_by_key) == [
        f"{rig.campaign_id}.q0.0-node-{node}-visit-{visit}-action"
        for node, visit in [(0, 1), (0, 2), (1, 1)]
    ]


@pytest.mark.parametrize(
    ("limit", "visits", "why"),
    [({"max_node_visits": 2}, 2, "its 2 visits"), ({"max_node_executions": 1}, 1, "1 node exec")],
)
def test_limits_hold_whichever_rule_leads_back(rig, script, limit, visits, why):
    script.then(*[failure("NOISY")] * 9)
    qubit = rig.run_one(TUNE | {"on_rollback": "tune"}, **{"max_node_executions": 9} | limit)
    assert (qubit.transition, len(qubit.node_path)) == ("human_escalation", visits)
    assert why in qubit.reason
    assert "NOISY" in qubit.reason


@pytest.mark.parametrize(("outages", "transition", "played"), [(1, "pass", 1), (2, "retry", 0)])
def test_a_failure_before_dispatch_is_retried_with_the_same_key(
    rig, script, outages, transition, played
):
    real, faults = Dispatcher.dispatch, [UnavailableError("no worker")] * outages

    def dispatch(*arguments):
        if faults:
            raise faults.pop()
        real(*arguments)

    with patch.object(Dispatcher, "dispatch", dispatch):
        qubit = rig.run_one(TUNE)
    assert (qubit.transition, len(script.played), len(rig.state.actions)) == (transition, played, 1)


def test_a_timeout_after_dispatch_goes_back_to_the_operator(rig, script):
    script.gate.clear()
    qubit = rig.run_one(TUNE, step_timeout_seconds=0.2)
    assert (qubit.transition, qubit.reason) == ("retry", "Tune timed out")
    assert len(rig.state.actions) == 1
    assert not any(value.suspect for value in rig.stored().values.values())


def test_after_a_recovery_node_the_plan_returns_to_the_node_that_failed(rig, script):
    script.then(failure("LOST"), None, None, success(qubit_frequency=5.01005))
    qubit = rig.run_one(DRIVE, TUNE, SEARCH)
    assert qubit.node_path == ["drive", "search", "drive", "tune"]
    assert frequencies_used(rig) == [5.0, 5.0, 5.01, 5.01]
    assert qubit.committed["qubit_frequency"] == 5.01005


def test_a_stale_candidate_is_measured_again(rig, script):
    script.then(None, success(qubit_frequency=5.002), success(control_amplitude=0.21))
    qubit = rig.run_one(DRIVE, TUNE)
    assert qubit.node_path == ["drive", "tune", "drive"]
    assert qubit.committed == {"control_amplitude": 0.21, "qubit_frequency": 5.002}


def test_a_rough_value_is_refined_before_the_commit(rig, script):
    script.then(None, failure("LOST"), None, None, success(qubit_frequency=5.01))
    qubit = rig.run_one(TUNE, DRIVE, SEARCH)
    assert qubit.node_path == ["tune", "drive", "search", "drive", "tune"]
    assert qubit.committed["qubit_frequency"] == 5.01


def test_a_rough_value_that_no_node_refines_blocks_what_rests_on_it(rig, script):
    script.then(failure("LOST"))
    qubit = rig.run_one(DRIVE, SEARCH)
    assert (qubit.transition, qubit.committed) == ("human_escalation", {})
    assert "Add a node that measures qubit_frequency" in qubit.reason


def test_a_node_may_commit_on_its_own_under_the_fixed_planner(rig, script):
    script.then(success(qubit_frequency=5.01), failure("BROKEN"))
    nodes = TUNE | {"commit_candidate": True}, DRIVE
    assert rig.run_one(*nodes).committed == {"qubit_frequency": 5.01}
    assert rig.run_one(*nodes).transition == "pass"


def test_a_failed_stage_keeps_earlier_commits_and_marks_old_values_suspect(rig, script):
    script.then(success(qubit_frequency=5.01), failure("BROKEN"))
    stages = [{"nodes": [node]} for node in (TUNE, DRIVE, TUNE)]
    qubit = rig.run({"stages": stages}).qubits["0"]
    assert (qubit.node_path, qubit.committed) == (["tune", "drive"], {"qubit_frequency": 5.01})
    suspect = {name: value.suspect for name, value in rig.stored().values.items()}
    assert suspect == {"qubit_frequency": False, "control_amplitude": True}
    assert rig.lab.validate([DRIVE], "failed").grant.qids == ("0",)
    assert rig.lab.validate([DRIVE], "stale:12h").grant.qids == ("0", "1", "2", "3")
    rig.run([DRIVE], "failed")
    assert rig.lab.validate([DRIVE], "stale:12h").grant.qids == ("1", "2", "3")
    assert rig.lab.validate([DRIVE], "failed") is None
    assert not rig.stored().values["control_amplitude"].suspect


def test_a_plan_from_design_ignores_stored_values(rig, script):
    script.then(success(qubit_frequency=5.05), success(qubit_frequency=5.01))
    rig.run_one(TUNE)
    rig.run({"start_from": "design", "stages": [{"nodes": [TUNE]}, {"nodes": [TUNE]}]})
    assert frequencies_used(rig) == [5.0, 5.01]
