"""Single steps, under contention and against the gates."""

import json
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from itertools import combinations

import pytest

from qubitune.hardware.twin.backend import Twin
from qubitune.hardware.twin.chips import twin_chip
from tests.api.rest.harness import ok, until
from tests.support.scripted import failure


@pytest.mark.parametrize("scope", ["session", "qubit"])
def test_of_50_clients_racing_for_10_actions_exactly_10_are_dispatched(server, script, scope):
    agent = server.session(qids=[str(q) for q in range(8)], max_actions=12)
    agent.measure(), agent.measure()
    script.batches.clear()
    conflicts, all_have_read = Counter(), threading.Barrier(50)
    headers = {"Authorization": f"Bearer {agent.token}", "Content-Type": "application/json"}

    def client(number):
        qid = str(number % 8)
        # The standard library's client, as 50 of httpx's would take most of the time.
        with closing(HTTPConnection(server.url.removeprefix("http://"), timeout=60)) as http:

            def send(method, path, body=None):
                http.request(method, agent.path + path, body and json.dumps(body), headers)
                reply = http.getresponse()
                return reply.status, json.load(reply)

            while True:
                session = send("GET", "")[1]
                if not conflicts[number]:
                    all_have_read.wait(30)
                version = (
                    {"expected_state_version": session["state_version"]}
                    if scope == "session"
                    else {"expected_target_version": session["target_versions"][qid]}
                )
                body = {"idempotency_key": f"racer-{number}", "task_name": "Tune", "qids": [qid]}
                status, action = send("POST", "/actions", body | version)
                if status != 409:
                    break
                conflicts[number] += 1
                time.sleep(number * 0.01)
            return action["decision"], send("POST", f"/actions/{action['action_id']}/execute")[0]

    with ThreadPoolExecutor(50) as clients:
        fates = Counter(clients.map(client, range(50)))
    assert fates == {("authorized", 200): 10, ("rejected", 409): 40}
    assert len(conflicts) >= 42

    def results():
        return sum(bool(a["result"]) for a in server.get(f"{agent.path}/actions")["items"])

    until(lambda: results() == 12)
    assert (len(script.played), agent.view()["action_count"]) == (10, 12)


def test_an_amplitude_measured_at_a_wrong_frequency_cannot_be_committed(twin_server):
    bounds = {"qubit_frequency": {"minimum": 3.0, "maximum": 12.0}}
    bounds["hpi_amplitude"] = {"minimum": 1e-4, "maximum": 1.0}
    agent = twin_server.session(
        qids=["12"], allowed_tasks=["CreateHPIPulse"], allowed_overrides=bounds
    )
    before = twin_server.client.stored("12")["12"]
    true_ghz = Twin(twin_chip("twin-16")).transmon("12", {}, 0).frequency_ghz
    assert abs(true_ghz - before.values["qubit_frequency"].value) > 200e-6
    action = agent.measure(
        "CreateHPIPulse", "12", parameter_overrides={"qubit_frequency": true_ghz}
    )
    candidates = f"/actions/{action['action_id']}/candidates"
    found = twin_server.get(agent.path + candidates)["items"]
    assert [c["accepted"] for c in found if c["parameter_name"] == "hpi_amplitude"] == [True]
    body = agent.envelope() | {"task_id": action["task_id"]}
    for _ in range(2):  # A refusal is never replayed as a success.
        refusal = ok(agent.post(f"{candidates}/hpi_amplitude/commit", body), 409)
        assert "was measured with qubit_frequency" in refusal["detail"]
    assert twin_server.client.stored("12")["12"] == before

    result = f"/task-results/{action['task_id']}"
    trace = twin_server.get(f"{result}/traces")["items"][0]
    assert len(trace["x"]) == len(trace["y"]) > 5
    whole, part = (
        twin_server.get(f"{result}/readings", **q) for q in ({}, {"start": 2, "limit": 3})
    )
    assert (part["i"], len(whole["q"])) == (whole["i"][2:5], whole["total"])


def test_two_sessions_never_overlap_on_conflicting_hardware(twin_server):
    plan = {"nodes": [{"task": "CheckRamsey"}], "commit_on_success": False}
    shares = ("0-1,8", "1-2,9,15")
    # Held until both are in, so that they do compete.
    with twin_server.client.by_hand.holding("all"):
        campaigns = [twin_server.client.submit(plan, targets) for targets in shares]
    jobs = []
    for campaign in campaigns:
        twin_server.finish(campaign.campaign_id)
        for action in twin_server.get(f"/agent-sessions/{campaign.session_id}/actions")["items"]:
            record = twin_server.get(f"/task-results/{action['task_id']}")
            jobs += [job | {"session": campaign.session_id} for job in record["jobs"]]
    qubits, couplings = (
        twin_server.client.stored(),
        set(map(tuple, twin_server.client.chip.couplings)),
    )
    overlapping = [
        (a, b)
        for a, b in combinations(jobs, 2)
        if a["start_s"] < b["end_s"] and b["start_s"] < a["end_s"]
    ]
    assert any(a["session"] != b["session"] for a, b in overlapping)
    for a, b in overlapping:
        one, other = qubits[a["target"]], qubits[b["target"]]
        assert one.mux != other.mux and not set(one.boxes) & set(other.boxes)
        assert not {(one.qid, other.qid), (other.qid, one.qid)} & couplings


def test_a_bad_request_names_its_field_and_changes_nothing(server):
    agent = server.session()
    policy = {"qids": ["0"], "allowed_tasks": ["Tune"]}
    step = agent.envelope() | {"task_name": "Tune", "qids": ["0"]}

    def session(**changes):
        return {"chip_id": server.chip_id, "policy": policy | changes}

    before = server.audit(), server.get(f"{agent.path}/audit"), server.get("/agent-sessions")
    for path, body, field in [
        ("/agent-sessions", session(qids=["77"]), "policy.qids"),
        ("/agent-sessions", session(max_actions=0), "policy.max_actions"),
        ("/agent-sessions", session(allowed_overrides={"t1": {}}), "policy.allowed_overrides.t1"),
        (
            "/agent-sessions",
            session(allowed_overrides={"t11": {"minimum": 1}}),
            "policy.allowed_overrides.t11",
        ),
        (f"{agent.path}/actions", step | {"qids": ["x y"]}, "qids[0]"),
        (f"{agent.path}/actions", step | {"diagnosis": "\ud800"}, "body"),
        (f"{agent.path}/actions", step | {"parameter_overrides": {"t1": float("nan")}}, "body"),
        (f"{agent.path}/actions/a/execute", {"update_params": True}, "update_params"),
        ("/campaigns", {"plan": {"nodes": [{"task": "Tun"}]}}, "plan.nodes[0].task"),
        ("/campaigns", {"plan": [{"task": "Tune"}], "targets": "mux:99"}, "targets"),
        (
            f"{server.chip}/qubits/0/values",
            {"values": {"qubit_frequency": 5e9}},
            "values.qubit_frequency",
        ),
        (
            f"{server.chip}/qubits/0/measure",
            {"task": "Tune", "run_parameters": {"shots": 0}},
            "run_parameters.shots",
        ),
    ]:
        sent = {"content": json.dumps(body), "headers": {"Content-Type": "application/json"}}
        problems = ok(server.send("POST", path, **sent), 422)["problems"]
        assert [problem["path"] for problem in problems] == [field]
    assert before == (
        server.audit(),
        server.get(f"{agent.path}/audit"),
        server.get("/agent-sessions"),
    )


def test_a_rejected_proposal_is_recorded_and_a_retry_is_answered_the_same(server):
    agent = server.session(qids=["Q00", "Q00", "1"])
    assert agent.view()["policy"]["qids"] == ["Q00", "1"]
    rejected = agent.propose(idempotency_key="once", parameter_overrides={"qubit_frequency": 6.0})
    assert (rejected["decision"], agent.view()["action_count"]) == ("rejected", 1)
    again = agent.propose(idempotency_key="once", parameter_overrides={"qubit_frequency": 6.0})
    assert again == rejected
    other = agent.envelope() | {"idempotency_key": "once", "task_name": "Tune", "qids": ["0"]}
    assert agent.post("/actions", other).status_code == 409


def test_an_evaluation_run_gives_the_status_that_the_task_knowledge_steers_by(server, script):
    agent = server.session()
    script.then(failure("LOST"))
    task_id = agent.measure()["task_id"]
    body = {"chip_id": server.chip_id, "task_ids": ["nothing", task_id]}
    started = ok(server.post("/evaluations/runs", body), 201)
    assert (started["task_ids"], list(started["skipped"])) == ([task_id], ["nothing"])
    (evaluation,) = server.get(f"/evaluations/runs/{started['run']['run_id']}")["evaluations"]
    table = server.get("/tasks/Tune/knowledge", agent.token)["next_actions"]
    assert table[evaluation["assessment"]["status"]]["task"] == "Search"
