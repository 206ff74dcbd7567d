"""Asking a person, and going on afterwards."""

import json
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch

import pytest

from qubitune.engine.core import wall_clock
from qubitune.engine.runner.plan_runner import RunnerHost
from qubitune.engine.service import upkeep
from qubitune.model.errors import ConflictError
from tests.api.rest.harness import DRIVE, TUNE, Agent, ok, until
from tests.support.scripted import failure, success


@pytest.fixture
def let_a_minute_pass(monkeypatch):
    real = wall_clock.datetime

    class Later(real):
        @classmethod
        def now(cls, zone):
            return real.now(zone) + timedelta(seconds=61)

    return lambda: monkeypatch.setattr(wall_clock, "datetime", Later)


def stop_at_drive(server, script, token):
    script.then(success(qubit_frequency=5.05), failure("BROKEN"))
    campaign_id = server.submit([TUNE, DRIVE], token=token)
    assert server.finish(campaign_id).qubits["0"].transition == "human_escalation"
    return campaign_id, server.question_on("0").question_id


def test_an_agent_with_no_budget_left_asks_and_goes_on_after_the_answer(server):
    agent = server.session(max_actions=1)
    measured, asked = agent.measure(), agent.ask("Is the fridge cold?")
    assert (asked["decision"], agent.view()["status"]) == ("authorized", "waiting_for_human")
    assert agent.commit(measured).status_code == 409
    (question,) = server.get("/questions", agent.token)["items"]
    assert (question["text"], question["asked_by"]) == ("Is the fridge cold?", agent.name)
    assert not server.client.answer(question["question_id"], "It is.").linked
    (question,) = server.get("/questions", agent.token, status="any")["items"]
    assert (question["status"], question["answer"]) == ("answered", "It is.")
    ok(agent.commit(measured), 201)


def test_an_escalated_plan_goes_on_where_it_stopped(server, script):
    campaign_id, question_id = stop_at_drive(server, script, server.session().token)
    assert server.client.answer(question_id, "Try again.").campaign_id == campaign_id
    qubit = server.finish(campaign_id).qubits["0"]
    assert qubit.node_path == ["tune", "drive", "drive"]
    assert qubit.committed == {"qubit_frequency": 5.05, "control_amplitude": 0.2}
    with pytest.raises(ConflictError, match="answered"):
        server.client.answer(question_id)


def test_after_expiry_a_plan_goes_on_under_a_linked_grant(server, script, let_a_minute_pass):
    agent = server.session(expires_in_seconds=60)
    campaign_id, question_id = stop_at_drive(server, script, agent.token)
    let_a_minute_pass()
    assert agent.view()["status"] == "expired"
    going_on = server.client.answer(question_id)
    qubit = server.finish(going_on.campaign_id).qubits["0"]
    assert qubit.committed == {"qubit_frequency": 5.05, "control_amplitude": 0.2}
    assert len(script.played) == 3
    view = Agent(server, going_on.session_id, going_on.token).view()
    assert (view["continues"], view["policy"]["qids"]) == ([agent.session_id], ["0"])
    with pytest.raises(ConflictError, match="has gone on"):
        server.client.resume(campaign_id, "0")


def test_a_linked_grant_gates_the_carried_candidates_again(server, script):
    _, question_id = stop_at_drive(server, script, server.session().token)
    assert (
        server.post(f"/questions/{question_id}/answer", {"grant": {"max_actions": 1}}).status_code
        == 422
    )
    tighter = {"output_bounds": {"qubit_frequency": {"minimum": 4.99, "maximum": 5.01}}}
    going_on = server.client.answer(question_id, grant=tighter)
    qubit = server.finish(going_on.campaign_id).qubits["0"]
    assert (qubit.committed["qubit_frequency"], len(script.played)) == (5.0, 4)


def test_an_expired_session_hands_its_results_to_a_linked_one(server, script, let_a_minute_pass):
    agent = server.session(expires_in_seconds=60)
    script.then(success(qubit_frequency=5.05))
    kept, now_outside = agent.measure("Tune", "1"), agent.measure("Tune", "0")
    asked = agent.ask("May I commit?")
    let_a_minute_pass()
    tighter = {"output_bounds": {"qubit_frequency": {"maximum": 5.01}}}
    going_on = server.client.answer(asked["action_id"], "Yes.", tighter)
    successor = Agent(server, going_on.session_id, going_on.token)
    assert "bounds" in ok(successor.commit(now_outside), 409)["detail"]
    ok(successor.commit(kept), 201)


def test_an_answer_with_tighter_terms_ends_the_looser_session(server, script):
    agent = server.session()
    script.then(success(qubit_frequency=5.05))
    measured, tighter = agent.measure(), {"output_bounds": {"qubit_frequency": {"maximum": 5.01}}}
    server.client.answer(agent.ask("May I commit?")["action_id"], "Only below 5.01.", tighter)
    assert "completed" in ok(agent.commit(measured), 409)["detail"]


def test_a_qubit_has_one_open_question_at_a_time(server, script):
    _, first = stop_at_drive(server, script, server.session().token)
    _, second = stop_at_drive(server, script, server.session().token)
    assert first != second
    with pytest.raises(ConflictError, match="superseded"):
        server.client.answer(first)
    server.finish(server.submit([TUNE]))
    assert server.question_on("0").question_id == second
    server.finish(server.submit([DRIVE]))
    assert all(question.target != "0" for question in server.client.questions())


def test_the_webhook_hears_of_both_follows_no_redirect_and_holds_nothing_up(make_server, script):
    heard, may_answer = [], threading.Event()

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(
                (self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            )
            may_answer.wait(30)
            self.send_response(307)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        threading.Thread(target=receiver.serve_forever, args=(0.01,), daemon=True).start()
        server = make_server(webhook=f"http://127.0.0.1:{receiver.server_port}/hook")
        _, question_id = stop_at_drive(server, script, server.session().token)
        until(lambda: heard)
        campaign_id = server.client.answer(question_id).campaign_id
        assert not server.finish(campaign_id).needs_a_person
        may_answer.set()
        until(lambda: len(heard) >= 3)
        receiver.shutdown()
    kinds = ["question_asked", "campaign_ended", "campaign_ended"]
    assert [(path, body["kind"]) for path, body in heard] == [("/hook", kind) for kind in kinds]
    assert heard[0][1]["question"]["target"] == "0"
    assert "1 of 1 qubits" in heard[2][1]["reason"]


def test_a_veto_in_the_earlier_session_holds_in_the_linked_one(server):
    agent = server.session()
    measured = agent.measure()
    going_on = server.client.answer(agent.ask("More, please.")["action_id"], grant={})
    veto = f"{agent.path}/actions/{measured['action_id']}/veto"
    ok(server.post(veto, {"reason": "the figure looks wrong"}))
    successor = Agent(server, going_on.session_id, going_on.token)
    assert "the figure looks wrong" in ok(successor.commit(measured), 409)["detail"]


def test_a_question_goes_through_while_plans_move_the_version(server, script):
    agent = server.session()
    script.gate.clear()
    campaign_id = server.submit([TUNE, DRIVE], token=agent.token)
    assert script.entered.wait(30)
    asked = agent.propose(None, None, action_type="request_human", expected_state_version=0)
    script.gate.set()
    until(lambda: server.get(f"{agent.path}/actions")["items"][0]["result"])
    assert script.played == ["0"]
    server.client.answer(asked["action_id"])
    assert not server.finish(campaign_id).needs_a_person


def test_a_campaign_that_loses_its_runner_asks_for_a_person(make_server, monkeypatch):
    monkeypatch.setattr(upkeep, "_CHECK_RUNNERS_EVERY_S", 0.01)
    server = make_server()
    with patch.object(RunnerHost, "run", side_effect=MemoryError("out of memory")):
        campaign_id = server.submit([TUNE])
        (question,) = until(server.client.questions)
    assert "out of memory" in question.text
    server.client.answer(question.question_id)
    assert not server.finish(campaign_id).needs_a_person


def test_the_answer_to_a_pause_also_answers_the_qubits_that_caused_it(make_server, script):
    server = make_server()
    for qubit in "01234567":
        script.then(failure("NOISY"), failure("NOISY"), qubit=qubit)
    again = TUNE | {"on_rollback": "tune"}
    plan = {"planner": "fixed", "max_node_visits": 2, "max_node_executions": 8}
    campaign_id = server.submit([again], "0-7", **plan)
    assert server.client.wait(campaign_id, quiet=True).needs_a_person
    until(lambda: any(each.target for each in server.client.questions()))
    ok(server.post(f"/campaigns/{campaign_id}/resume", {"answer": "The amplifier was off."}))
    passed = {t for t, q in server.finish(campaign_id).qubits.items() if q.transition == "pass"}
    asked = [q for q in server.get("/questions", status="any")["items"] if q["target"] in passed]
    assert {(q["status"], q["answer"]) for q in asked} == {("answered", "The amplifier was off.")}


def test_a_resume_that_would_do_nothing_says_so(server, script):
    campaign_id, _ = stop_at_drive(server, script, server.session().token)
    with pytest.raises(ConflictError, match="name the stopped qubits"):
        server.client.resume(campaign_id)
