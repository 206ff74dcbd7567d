"""Schemathesis, seeded: no 5xx, and no reply outside the OpenAPI schema."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.service.harness import SECRET, TUNE, ok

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
