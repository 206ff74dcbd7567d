"""Submitting, following and steering campaigns."""

import itertools

import pytest

from qubitune.api.client.client import Client
from qubitune.api.rest.app import MAX_BODY_BYTES
from qubitune.engine.service import campaign_control, sessions
from qubitune.model.errors import BadInputError
from tests.api.rest.harness import DRIVE, SECRET, TUNE, cli, ok, until
from tests.support.scripted import failure, success


def test_a_campaign_file_that_names_other_files_is_submitted_from_the_command_line(
    server, script, tmp_path
):
    (tmp_path / "drive.yaml").write_text("nodes: [{task: Drive}]")
    (campaign := tmp_path / "night.yaml").write_text(
        "groups:\n- {targets: 'mux:0', nodes: [{task: Tune}]}\n- {targets: 2, plan: drive.yaml}"
    )
    assert cli(server, "submit", str(campaign), "--dry-run", "--json")["straight_actions"] == 3
    assert script.played == []
    cli(server, "submit", str(campaign), status=2)  # Real hardware, and nobody approved.
    script.then(failure("BROKEN"), qubit="1")
    report = cli(server, "submit", str(campaign), "--yes", "--json", status=3)
    assert {q: list(each["committed"]) for q, each in report["qubits"].items()} == {
        "0": ["qubit_frequency"],
        "1": [],
        "2": ["control_amplitude"],
    }
    assert cli(server, "status", "--json", status=3) == report
    assert "Look at the cables" in cli(server, "inbox")
    cli(server, "answer", server.question_on("1").question_id, "A cable was loose.")
    assert "3 of 3 qubits passed" in cli(server, "status", report["campaign_id"], "--wait")


def test_pause_resume_and_cancel(server, script):
    script.gate.clear()
    campaign_id = server.submit([TUNE, DRIVE])
    assert script.entered.wait(30)
    assert "is paused" in cli(server, "pause", campaign_id)
    script.gate.set()
    session = f"/agent-sessions/{server.client.status(campaign_id).session_id}"
    until(lambda: server.get(f"{session}/actions")["items"][0]["result"])
    assert script.played == ["0"]
    script.gate.clear()
    cli(server, "resume", campaign_id)
    until(lambda: len(script.played) == 2)
    assert "is cancelled" in cli(server, "cancel", campaign_id)
    script.gate.set()
    assert server.finish(campaign_id).qubits["0"].committed == {}
    assert all(each.campaign_id != campaign_id for each in server.client.questions())


def test_events_go_on_after_a_disconnect_with_none_lost_or_repeated(server, script):
    script.gate.clear()
    campaign_id = server.submit([TUNE | {"diagnosis": "a\u2028b\ndata: c"}, DRIVE], "0-2")
    first = list(itertools.islice(server.client.events(campaign_id), 3))
    script.gate.set()
    rest = list(server.client.events(campaign_id, after=first[-1][0]))
    assert first + rest == list(server.client.events(campaign_id))
    kinds = [record["kind"] for _, record in first + rest]
    assert (kinds.count("action_settled"), kinds.count("commit_settled")) == (6, 3)


def test_lists_come_in_pages(server):
    whole = server.get(f"{server.chip}/qubits")
    pages = [server.get(f"{server.chip}/qubits", start=start, limit=3) for start in (0, 3, 6)]
    assert [page["next_start"] for page in pages] == [3, 6, None]
    assert [qubit for page in pages for qubit in page["items"]] == whole["items"]
    assert {"name": "mux:1", "targets": ["2", "3"]} in server.get(f"{server.chip}/groups")["items"]


def test_a_submitted_plan_names_no_file_and_no_import(server, tmp_path):
    (path := tmp_path / "plan.yaml").write_text("nodes: [{task: Tune}]")
    for plan, why in [
        (str(path), "reads no files"),
        ({"groups": [{"targets": "0", "plan": str(path)}]}, "reads no files"),
        ({"nodes": [TUNE], "planner": "os.path:join"}, "no planner"),
        ({"nodes": [{"task": "tests.support.tasks.tune.task"}]}, "no task"),
    ]:
        assert why in ok(server.post("/campaigns", {"plan": plan}), 422)["detail"]


def test_limits_are_refused(server, script, monkeypatch):
    assert server.post("/campaigns", {"plan": "x" * MAX_BODY_BYTES}).status_code == 413
    assert "200" in ok(server.post("/campaigns", {"plan": [{"task": "Tune"}] * 201}), 422)["detail"]
    many = {"groups": [{"targets": "0", "nodes": [{"task": "Tune"}] * 200}] * 51}
    assert "10,000 nodes" in ok(server.post("/campaigns", {"plan": many}), 422)["detail"]

    monkeypatch.setattr(campaign_control, "MAX_OPEN_CAMPAIGNS", 1)
    script.gate.clear()
    body = {"plan": [TUNE], "targets": "0", "idempotency_key": "tonight"}
    first = ok(server.post("/campaigns", body))
    sessions_before = server.get("/agent-sessions")["total"]
    assert server.post("/campaigns", {"plan": [TUNE]}).status_code == 429
    assert ok(server.post("/campaigns", body))["campaign_id"] == first["campaign_id"]
    assert server.post("/campaigns", body | {"targets": "1"}).status_code == 409
    assert server.get("/agent-sessions")["total"] == sessions_before


def test_a_restarted_server_finishes_its_campaigns_and_keeps_its_tokens(make_server, script):
    server = make_server()
    agent, revoked = server.session(), server.token("viewer")
    server.client.revoke_token(revoked.name)
    server.client.by_hand.hold("0")
    campaign_id = server.submit([TUNE, DRIVE], "0,2", agent.token)
    until(lambda: server.client.status(campaign_id).progress.passed == 1)
    server.stop()
    server.start()
    assert server.send("GET", "/chips", token=revoked.secret).status_code == 401
    server.client.by_hand.release("0")
    assert not server.finish(campaign_id).needs_a_person
    assert (script.played, agent.view()["action_count"]) == (["2", "2", "0", "0"], 4)


def test_an_ended_session_is_read_without_its_actor(server, monkeypatch):
    monkeypatch.setattr(sessions, "_ENDED_GRACE_S", 0)
    report = server.finish(server.submit([TUNE]))
    actors = server.service.host._sessions
    until(lambda: report.session_id not in actors)
    session = f"/agent-sessions/{report.session_id}"
    assert server.get(session)["status"] == "completed"
    (action,) = server.get(f"{session}/actions")["items"]
    assert server.get(f"/executions/{action['execution_id']}")["status"] == "completed"
    assert server.client.report(report.campaign_id) == report
    assert report.session_id not in actors


class Twice:
    def choose_next(self, context):
        return "$complete" if context.state.visits else "tune"


def test_an_agent_runs_the_plan_runner_with_its_own_planner(server, script):
    agent = server.session()
    script.then(None, success(qubit_frequency=5.02))
    plan = {"planner": "twice", "nodes": [TUNE, DRIVE]}
    with Client(server.url, agent.token) as client, pytest.raises(BadInputError, match="twice"):
        client.run(plan)
    with Client(server.url, agent.token, planners={"twice": Twice()}) as client:
        report = client.run(plan, "0-1", quiet=True)
    assert [each.node_path for each in report.qubits.values()] == [["tune", "tune"]] * 2
    assert not report.needs_a_person
    assert server.value(0, "qubit_frequency") == 5.02


def test_an_outside_runner_cannot_claim_what_did_not_happen(server, script):
    agent = server.session()
    body = {"plan": {"nodes": [TUNE], "planner": "fixed"}, "targets": "0", "hosted": False}
    campaign_id = ok(server.post("/campaigns", body, agent.token))["campaign_id"]
    run = {"run_id": f"{campaign_id}.q0.0"}

    def session_port(name, token=agent.token, **body):
        return server.post(f"/campaigns/{campaign_id}/runner/{name}", run | body, token)

    def step(qid):
        proposal = agent.envelope() | {"task_name": "Tune", "qid": qid}
        return session_port("step", proposal=proposal, timeout_s=30)

    assert step("1").status_code == 409
    script.then(success(qubit_frequency=5.5))
    action = ok(step("0"))["action"]
    (rejected,) = action["candidates"]
    passed = {"transition": "pass", "reason": "every node passed; wrote nothing"}
    visit = {"node_id": "tune", "transition": "pass", "reason": "clean", "status": "SUCCESS"}
    visit |= {"action_id": action["action_id"], "task_id": rejected["task_id"]}
    visit |= {"carried": [rejected | {"accepted": True}], "decision": {"next_node": "$default"}}
    for claim in (
        {"cursor": {"node_id": "tune", "ending": passed}},
        {"cursor": {"node_id": "$complete"}},
        {"cursor": {"node_id": "$complete"}, "visit": visit},
    ):
        assert session_port("advance", advances=[{"number": 1} | claim]).status_code == 403

    def commit(candidate):
        chosen = {name: candidate[name] for name in ("action_id", "task_id", "parameter_name")}
        return session_port("commit", request=agent.envelope() | {"candidates": [chosen]})

    assert ok(commit(rejected))["status"] == "failed"
    of_another = agent.measure("Tune", "1") | {"parameter_name": "qubit_frequency"}
    assert commit(of_another).status_code == 403
    assert session_port("advance", SECRET).status_code == 403

    stop = {"node_id": "tune", "ending": {"transition": "human_escalation", "reason": "I give up"}}
    neighbours = server.client.stored("1-7")
    ok(session_port("advance", advances=[{"number": 1, "cursor": stop}]))
    assert server.client.stored("1-7") == neighbours
    stored = server.client.stored("0")["0"].values["qubit_frequency"]
    assert (stored.value, stored.suspect) == (5.0, False)

    script.gate.clear()
    campaign_id = server.submit([TUNE], token=agent.token)
    run = {"run_id": f"{campaign_id}.q0.0"}
    assert session_port("advance", advances=[{"number": 1, "cursor": stop}]).status_code == 403


def test_a_pipeline_is_compiled_to_plans(server):
    steps = [
        {"type": "CustomOneQubit", "tasks": ["Tune"]},
        {"type": "FilterByStatus"},
        {"type": "CustomOneQubit", "tasks": ["Tune", "Drive"]},
    ]
    spec = {"targets": {"mux_ids": [0, 1], "exclude_qids": ["3"]}, "steps": steps}

    def send(verb, **changes):
        body = {"chip_id": server.chip_id, "spec": spec | changes}
        return server.post(f"/calibration-pipelines/{verb}", body)

    verdict = ok(send("validate"))
    assert (verdict["valid"], verdict["targets"]) == (True, ["0", "1", "2"])
    assert verdict["task_run_count"] == 9
    for changes, path in [
        ({"steps": [*steps[:2], steps[2] | {"tasks": ["Tune", "Drve"]}]}, "steps[2].tasks[1]"),
        ({"steps": [{"type": "ThreeQubitCalibration"}]}, "steps[0].type"),
        ({"default_run_parameters": {"shotz": 5}}, "default_run_parameters.shotz"),
        ({"targets": {"qid": ["0"]}}, "targets.qid"),
    ]:
        verdict = ok(send("validate", **changes), 200)
        assert (verdict["valid"], [each["path"] for each in verdict["problems"]]) == (False, [path])
        assert ok(send("execute", **changes), 422)["detail"]["problems"] == verdict["problems"]
    started = ok(send("execute", task_run_parameters={"Tune": {"shots": 7}}), 201)
    assert len(server.finish(started["campaign_id"]).qubits["2"].commit_ids) == 2
    first = server.get(f"/agent-sessions/{started['session_id']}/actions")["items"][0]
    assert first["run_parameters"] == {"shots": 7}
