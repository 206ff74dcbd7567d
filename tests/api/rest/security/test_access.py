"""Who may do what."""

import re

import pytest

from qubitune.api.rest.access import ACCESS
from tests.api.rest.harness import DRIVE, SECRET, TUNE, cli, ok, until

# Written out apart from the table, so that a slip in either shows.
FOR_OPERATORS_ONLY = re.compile(
    r"\w+ /tokens.*|POST /agent-sessions|POST /(questions|chips)/.*|.*/(confirm|veto|resume)"
    r"|POST /agent-sessions/\{session_id\}/cancel|POST .*/verdicts"
    r"|POST /watch(/validate|/renew|/stop|/check)?"
)
NOT_FOR_AGENTS = ("GET /audit", "GET /confirmations", "GET /verdicts", "GET /agreement")
POSTS_THAT_ONLY_READ = ("/validate", "/candidate-gate")


def routes(server):
    paths = server.get("/openapi.json")["paths"]
    return [f"{method.upper()} {path}" for path in paths for method in paths[path]]


def may_call(role, route):
    if FOR_OPERATORS_ONLY.fullmatch(route):
        return role == "operator"
    if "/watch/windows" in route:
        return role in ("operator", "scheduler")
    if role in ("viewer", "scheduler"):
        reads = route.startswith("GET") or route.endswith(POSTS_THAT_ONLY_READ)
        return reads and "/runner/" not in route
    return role == "operator" or not (route in NOT_FOR_AGENTS or "/console/" in route)


def test_the_table_lists_every_route_and_no_other(server):
    assert set(routes(server)) - {"GET /health"} == set(ACCESS)


def test_a_route_missing_from_the_table_is_refused_even_to_an_operator(server, monkeypatch):
    monkeypatch.delitem(ACCESS, "GET /chips")
    assert server.send("GET", "/chips").status_code == 403


def test_every_route_with_every_role_and_with_none(server):
    agent, revoked = server.session(), server.token("operator")
    server.client.revoke_token(revoked.name)
    tokens = {
        "operator": server.token("operator").secret,
        "viewer": server.token("viewer").secret,
        "scheduler": server.token("scheduler").secret,
        "agent": agent.token,
    }
    for route in set(routes(server)) - {"GET /health"}:
        method, template = route.split()
        own = template.replace("{session_id}", agent.session_id)
        own = own.replace("{evaluation_id}", f"{agent.session_id}.e9.1")
        path = re.sub(r"\{\w+\}", "none", own.replace("{run_id}", f"{agent.session_id}.e9"))
        body = {"unknown": 1} if method == "POST" else None
        for stranger in (None, "wrong", revoked.secret):
            assert server.send(method, path, body, stranger).status_code == 401, route
        for role, token in tokens.items():
            status = server.send(method, path, body, token).status_code
            expected = (200, 404, 422) if may_call(role, route) else (403,)
            if route.startswith("DELETE /watch") and may_call(role, route):
                expected = (409,)  # No watch runs.
            assert status in expected, (route, role)
    assert ok(server.send("GET", "/health", token=None)) == {"status": "ok"}


def test_an_agent_reaches_nothing_of_another_session(server):
    owner, other = server.session(), server.session()
    action = owner.measure()
    commit = ok(owner.commit(action))
    campaign_id = server.submit([TUNE], token=owner.token)
    server.finish(campaign_id)
    run = ok(server.post("/evaluations/runs", {"task_ids": [action["task_id"]]}, owner.token))
    owner.ask("May I go on?")
    ids = action | commit | run["run"] | {"campaign_id": campaign_id, "qid": "0"}
    ids["parameter_name"] = "qubit_frequency"
    envelope, step = other.envelope(), {"run_id": f"{campaign_id}.q0.0"}
    references = [{name: ids[name] for name in ("action_id", "task_id", "parameter_name")}]
    bodies = {
        "actions": envelope | {"task_name": "Tune", "qids": ["0"]},
        "candidate-gate": {"parameter_name": "t1", "value": 1.0},
        "{parameter_name}/commit": envelope | {"task_id": action["task_id"]},
        "-commits": envelope | {"candidates": references},
        "apply": envelope,
        "verdicts": {"agrees": True},
        "advance": step,
        "runner/commit": step | {"request": envelope | {"candidates": references}},
        "step": step | {"timeout_s": 1, "proposal": envelope | {"task_name": "Tune", "qid": "0"}},
    }
    scoped = [r for r in routes(server) if re.search(r"\{(session|campaign|task|exec|run)", r)]
    assert len(scoped) > 35
    for route in scoped:
        method, template = route.split()
        body = next((body for end, body in bodies.items() if route.endswith(end)), {})
        reply = server.send(method, template.format(**ids), body, other.token)
        assert reply.status_code == 403, route
    into_it = {"plan": [TUNE], "session_id": owner.session_id}
    for path in ("/campaigns", "/campaigns/validate"):
        assert server.post(path, into_it, other.token).status_code == 403
    for path in ("/campaigns", "/questions"):
        assert server.get(path, other.token)["total"] == 0
    assert server.get("/agent-sessions", other.token)["total"] == 1


@pytest.mark.parametrize(
    "wider",
    [
        {"plan": {"nodes": [TUNE], "grant": {"max_actions": 500}}},
        {"plan": [TUNE], "targets": "5"},
        {"plan": [DRIVE]},
    ],
)
def test_an_agent_cannot_widen_its_grant(server, script, wider):
    agent = server.session(allowed_tasks=["Tune"])
    assert "grant" in ok(server.post("/campaigns", wider, agent.token), 422)["detail"]
    assert (agent.view()["campaign_ids"], script.played) == ([], [])


def test_a_revoked_token_stops_its_plan_at_the_next_action(server, script):
    agent = server.session()
    script.gate.clear()
    campaign_id = server.submit([TUNE, DRIVE], token=agent.token)
    assert script.entered.wait(30)
    server.client.revoke_token(agent.name)
    script.gate.set()
    qubit = server.finish(campaign_id).qubits["0"]
    assert "revoked" in qubit.reason
    assert (script.played, qubit.committed) == (["0"], {})
    assert not server.client.stored("0")["0"].values["qubit_frequency"].suspect

    going_on = server.client.answer(server.question_on("0").question_id)
    assert (going_on.linked, going_on.token) == (True, None)
    assert len(server.finish(going_on.campaign_id).qubits["0"].committed) == 2


def test_tokens_are_named_in_the_audit_and_kept_only_as_hashes(server):
    agent = server.session()
    agent.measure()
    trail = server.get(f"{agent.path}/audit")["items"]
    assert [e["action"]["proposed_by"] for e in trail if "action" in e] == [agent.name]
    issued = [each for each in server.audit() if each["kind"] == "token_issued"]
    assert issued[-1]["token"]["name"] == agent.name
    kept = b"".join(path.read_bytes() for path in server.state.glob("*") if path.is_file())
    assert agent.name.encode() in kept
    assert agent.token.encode() not in kept and SECRET.encode() not in kept
    for name in (agent.name, "operator"):
        assert server.post("/tokens", {"name": name, "role": "viewer"}).status_code == 409


def test_under_confirm_each_an_agents_measurement_waits_for_an_operator(server, script):
    agent = server.session(autonomy="confirm_each")
    action = agent.propose()
    path = f"/actions/{action['action_id']}"
    held = ok(agent.post(f"{path}/execute"))
    assert (held["awaits_confirmation"], held["execution_status"]) == (True, "not_started")
    assert agent.post(f"{path}/confirm").status_code == 403
    assert [a["action_id"] for a in server.get("/confirmations")["items"]] == [action["action_id"]]
    assert script.played == []
    ok(server.post(f"{agent.path}{path}/confirm"))
    assert agent.result(action)["confirmed_by"] == "operator"

    campaign_id = server.submit([TUNE], token=agent.token, planner="fixed")
    (waiting,) = until(lambda: server.get("/confirmations")["items"])
    assert script.played == ["0"]
    ok(server.post(f"{agent.path}/actions/{waiting['action_id']}/confirm"))
    assert server.finish(campaign_id).qubits["0"].transition == "pass"

    own = {"plan": {"nodes": [TUNE], "planner": "fixed"}, "session_id": agent.session_id}
    assert not server.finish(ok(server.post("/campaigns", own))["campaign_id"]).needs_a_person


def test_a_declined_measurement_never_runs(server, script):
    agent = server.session(autonomy="confirm_each")
    campaign_id = server.submit([TUNE], token=agent.token, planner="fixed")
    (waiting,) = until(lambda: server.get("/confirmations")["items"])
    cli(server, "confirm", waiting["action_id"], "--decline", "the fridge is warming")
    assert "the fridge is warming" in server.finish(campaign_id).qubits["0"].reason
    path = f"{agent.path}/actions/{waiting['action_id']}"
    assert [server.post(f"{path}/{deed}").status_code for deed in ("confirm", "execute")] == [
        409
    ] * 2
    assert (server.get("/confirmations")["items"], script.played) == ([], [])
    assert server.get(path)["execution_status"] == "cancelled"


def test_what_a_revoked_agent_left_waiting_cannot_be_confirmed(server):
    agent = server.session(autonomy="confirm_each")
    path = f"{agent.path}/actions/{agent.propose()['action_id']}"
    ok(server.post(f"{path}/execute", token=agent.token))
    server.client.revoke_token(agent.name)
    assert server.get("/confirmations")["items"] == []
    assert "revoked" in ok(server.post(f"{path}/confirm"), 403)["detail"]
    assert server.get(path)["confirmed_by"] is None


def test_an_ended_sessions_agent_starts_no_evaluation(server):
    agent = server.session()
    body = {"task_ids": [agent.measure()["task_id"]]}
    ok(server.post("/evaluations/runs", body, agent.token), 201)
    ok(server.post(f"{agent.path}/cancel"))
    ok(server.post("/evaluations/runs", body, agent.token), 409)
