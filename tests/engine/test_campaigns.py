import pytest

from qubitune.hardware.backend import InstrumentError
from qubitune.model.errors import ConflictError
from tests.support.rig import OPERATOR, scripted_chip
from tests.support.scripted import failure

TUNE = {"id": "tune", "task": "Tune"}
DRIVE = {"id": "drive", "task": "Drive"}


def transitions(report):
    return {target: qubit.transition for target, qubit in report.qubits.items()}


def test_groups_run_different_plans_under_one_budget(rig):
    groups = [{"targets": "mux:0", "nodes": [TUNE]}, {"targets": "1-3", "nodes": [DRIVE]}]
    report = rig.run({"groups": groups}, "all")
    assert [qubit.node_path for qubit in report.qubits.values()] == [
        ["tune"],
        ["tune", "drive"],
        ["drive"],
        ["drive"],
    ]
    assert (report.actions_used, report.max_actions) == (5, 15)


def test_a_sick_qubit_never_starves_a_healthy_one(rig, script):
    script.then(*[failure("NOISY")] * 50)
    nodes = [TUNE | {"on_rollback": "tune"}, DRIVE]
    report = rig.run({"nodes": nodes, "max_node_visits": 50, "grant": {"max_actions": 11}}, "all")
    assert transitions(report) == {"0": "human_escalation", "1": "pass", "2": "pass", "3": "pass"}
    assert "budget" in report.qubits["0"].reason
    assert report.actions_used <= 11
    assert rig.session.view().status == "active"


def test_an_outside_agent_cannot_spend_what_plans_have_reserved(rig, script):
    rig.open(max_actions=2)
    script.gate.clear()
    rig.submit([TUNE, DRIVE], in_session=True)
    assert script.entered.wait(30)
    assert "reserved by running plans" in rig.propose(qid="2").reason
    with pytest.raises(ConflictError, match="still has a plan running"):
        rig.submit([TUNE], in_session=True)
    script.gate.set()
    assert transitions(rig.finish()) == {"0": "pass"}


def test_a_pause_starts_nothing_new_and_survives_a_restart(rig, script):
    script.gate.clear()
    rig.submit([TUNE, DRIVE])
    assert script.entered.wait(30)
    rig.session.campaigns.pause(rig.campaign_id, OPERATOR)
    script.gate.set()
    rig.restart()
    rig.do(rig.host.run_plans(rig.session_id, rig.campaign_id))
    assert (rig.finish().status, script.played) == ("paused", ["0"])
    rig.session.campaigns.resume(rig.campaign_id, OPERATOR)
    assert transitions(rig.finish()) == {"0": "pass"}
    assert (script.played, rig.session.view().actions_used) == (["0", "0"], 2)


def test_a_cancelled_campaign_measures_and_writes_nothing_more(rig, script):
    script.gate.clear()
    rig.submit([TUNE], "0-1")
    assert script.entered.wait(30)
    rig.session.campaigns.cancel(rig.campaign_id, OPERATOR)
    script.gate.set()
    report = rig.finish()
    assert (report.status, len(script.played)) == ("cancelled", 1)
    assert all("cancelled" in qubit.reason for qubit in report.qubits.values())
    assert rig.stored("0").revision == rig.stored("1").revision == 1


def test_a_resumed_plan_goes_on_where_it_stopped_with_what_it_carried(rig, script):
    script.then(None, failure("BROKEN"))
    assert rig.run_one(TUNE, DRIVE, max_node_visits=1).transition == "human_escalation"
    rig.session.campaigns.resume(rig.campaign_id, OPERATOR, ["0"])
    rig.do(rig.host.run_plans(rig.session_id, rig.campaign_id))
    assert "budget" in rig.finish().qubits["0"].reason

    script.then(None, failure("BROKEN"))
    rig.run_one(TUNE, DRIVE, max_node_visits=1, grant={"max_actions": 3})
    rig.session.campaigns.resume(rig.campaign_id, OPERATOR, ["0"])
    rig.do(rig.host.run_plans(rig.session_id, rig.campaign_id))
    qubit = rig.finish().qubits["0"]
    assert (qubit.node_path, len(qubit.committed)) == (["tune", "drive", "drive"], 2)


def test_many_qubits_failing_together_pause_the_campaign(make_rig, script):
    rig = make_rig(scripted_chip(16, per_mux=4))
    for qubit in range(16):
        script.then(*[failure("NOISY")] * 40, qubit=str(qubit))
    plan = {"nodes": [TUNE | {"on_rollback": "tune"}], "max_node_visits": 50}
    report = rig.run(plan, "all")
    assert report.status == "paused"
    assert "Check the fridge" in report.qubits["15"].reason
    assert report.actions_used < report.max_actions / 2
    script.queued.clear()
    rig.session.campaigns.resume(rig.campaign_id, OPERATOR)
    assert set(transitions(rig.finish()).values()) == {"pass"}


def test_one_failure_on_every_qubit_is_left_to_recovery(make_rig, script):
    rig = make_rig(scripted_chip(16, per_mux=4))
    for qubit in range(16):
        script.then(failure("NOISY"), qubit=str(qubit))
    assert set(transitions(rig.run([TUNE], "all")).values()) == {"pass"}


def test_reopened_plans_share_what_is_left_of_the_chip_time(make_rig, script):
    rig = make_rig(scripted_chip(3, per_mux=1))
    for qubit in "012":
        script.then(failure("BROKEN"), qubit=qubit)
    rig.run({"nodes": [TUNE], "grant": {"max_chip_seconds": 2.4}}, "all")
    script.gate.clear()
    rig.session.campaigns.resume(rig.campaign_id, OPERATOR, ["0", "1", "2"])
    rig.do(rig.host.run_plans(rig.session_id, rig.campaign_id))
    rig.do(rig.host.progress(rig.session_id, rig.campaign_id, wait_s=0.05))
    script.gate.set()
    assert set(transitions(rig.finish()).values()) == {"pass"}


def test_the_qubits_whose_failures_paused_a_campaign_go_on_with_it(make_rig, script):
    rig = make_rig(scripted_chip(16, per_mux=16))  # One at a time, so that some are left.
    for qubit in range(16):
        script.then(failure("NOISY"), failure("BROKEN"), qubit=str(qubit))
    assert rig.run([TUNE], "all").status == "paused"
    rig.restart()
    script.queued.clear()
    assert len(rig.session.campaigns.resume(rig.campaign_id, OPERATOR)) >= 11
    rig.do(rig.host.run_plans(rig.session_id, rig.campaign_id))
    assert len(rig.finish().needs_a_person) <= 4


def test_a_failure_of_the_platform_makes_no_value_suspect(rig, script):
    script.then(*[InstrumentError("no trigger")] * 3)
    assert rig.run_one(TUNE).failure_class == "platform_error"
    assert not any(value.suspect for value in rig.stored().values.values())
