"""Schemathesis, seeded: no 5xx, and no reply outside the OpenAPI schema."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.api.rest.harness import SECRET, TUNE, ok

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance"
)


def test_generated_requests_find_no_fault(make_server, tmp_path):
    server = make_server()
    agent = server.session(max_actions=1000)
    action = agent.measure()
    run = ok(server.post("/evaluations/runs", {"task_ids": [action["task_id"]]}))["run"]
    campaign_id = server.finish(server.submit([TUNE], "1", agent.token)).campaign_id
    # Real ids, so that requests get past "not found" and replies have something in them.
    ids = {name: action[name] for name in ("session_id", "action_id", "execution_id", "task_id")}
    ids |= {"commit_id": ok(agent.commit(action))["commit_id"], "run_id": run["run_id"]}
    ids |= {"campaign_id": campaign_id, "chip_id": server.chip_id, "qid": "1", "name": "Tune"}
    ids["parameter_name"] = "qubit_frequency"
    (tmp_path / "schemathesis.toml").write_text(
        f'[parameters]\n"body.chip_id" = "{server.chip_id}"\n'
        + "".join(f'"path.{name}" = {json.dumps(v)}\n' for name, v in ids.items())
    )
    done = subprocess.run(
        [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"),
            *("--header", f"Authorization: Bearer {SECRET}", "--checks", CHECKS),
            *("--seed", "1", "--generation-database", "none", "--suppress-health-check", "all"),
            *("--phases", os.environ.get("SCHEMATHESIS_PHASES", "fuzzing")),
            *("--max-examples", os.environ.get("SCHEMATHESIS_EXAMPLES", "3")),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    print(done.stdout)
    assert done.returncode == 0, done.stdout + done.stderr


ODD_VALUES = (None, "", "\x00 $x/../", -1, 10**400, 1e308, [], {})


def spoilt(body):
    """The body with one entry made odd, in every way."""
    for key, inner in body.items() if isinstance(body, dict) else enumerate(body):
        for odd in (*ODD_VALUES, *(spoilt(inner) if isinstance(inner, dict | list) else ())):
            changed = body.copy()
            changed[key] = odd
            yield changed


def test_a_sound_body_with_one_odd_entry_is_never_a_server_error(make_server):
    """Generated bodies seldom get past the first checks, and these do."""
    server = make_server()
    agent = server.session(max_actions=1000, sweep_bounds={"shots": {}})
    settings = {"parameter_overrides": {"qubit_frequency": 5.0}, "run_parameters": {"shots": 5}}
    bound = {"minimum": 0.9, "maximum": 1.1, "relative_to": "stored", "by": "factor"}
    terms = {"max_chip_seconds": 9.0, "input_bounds": {"qubit_frequency": bound}}
    group = {"targets": "0", "max_node_visits": 2, "nodes": [TUNE | settings]}
    policy = terms | {"qids": ["0"], "allowed_tasks": ["Tune"], "expires_in_seconds": 60}
    spec = {"targets": {"qids": ["0"]}, "steps": [{"type": "BringUp", "tasks": ["Tune"]}]}
    bodies = {
        "/campaigns/validate": {"plan": {"name": "n", "grant": terms, "groups": [group]}},
        "/agent-sessions": {"chip_id": server.chip_id, "policy": policy},
        "/calibration-pipelines/validate": {"chip_id": server.chip_id, "spec": spec},
        f"{server.chip}/qubits/0/measure": {"task": "Tune"} | settings,
        f"{agent.path}/actions": {"task_name": "Tune", "qids": ["0"]} | settings,
    }
    for path, sound in bodies.items():
        envelope = agent.envelope if path.endswith("actions") else dict
        ok(server.post(path, envelope() | sound))
        for body in spoilt(sound):
            assert server.post(path, envelope() | body).status_code < 500, (path, body)
    assert server.get("/agent-sessions")["total"] > 1
