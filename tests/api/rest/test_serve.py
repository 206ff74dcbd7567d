"""The command itself, the documented walk-through, and a server on Ray."""

import json
import os
import re
import signal
import stat
import subprocess
import sys
from pathlib import Path

import psutil

from qubitune.api.client.client import Client
from qubitune.engine.service import sessions
from tests.api.rest.harness import Server, ok, until

DOCS = Path(__file__).parents[3] / "docs" / "service.md"


def test_the_walk_through_commits_values_for_two_groups_and_the_server_stops_cleanly(
    tmp_path, monkeypatch
):
    for name in ("QUBITUNE_TOKEN", "QUBITUNE_URL"):
        monkeypatch.delenv(name, raising=False)
    command = [sys.executable, "-m", "qubitune", "serve", "--chip", "twin-16", "--no-ray"]
    server = psutil.Popen(
        [*command, "--port", "0"], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    )
    try:
        assert "Serving twin-16 (simulated)" in server.stderr.readline()
        state = tmp_path / ".qubitune"
        assert stat.S_IMODE((state / "operator.token").stat().st_mode) == 0o600
        section = DOCS.read_text().partition("## A walk-through")[2].partition("\n## ")[0]
        script = "".join(re.findall(r"```(?:ba)?sh\n(.*?)```", section, re.DOTALL))
        printed = subprocess.check_output(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=tmp_path,
            env=os.environ | {"no_proxy": "127.0.0.1"},
            timeout=120,
        )
        estimate, commits, committed = map(json.loads, printed.splitlines())
        assert (estimate["qubits"], commits) == (8, 8)
        assert [len(committed[str(qubit)]) for qubit in range(8)] == [1] * 4 + [2] * 4
        with Client(state=state) as client:
            for target, qubit in client.stored("0-7").items():
                assert all(qubit.values[n].value == v for n, v in committed[target].items())
            # A follower of a campaign that cannot end must not hold the stop up.
            client.by_hand.hold("15")
            events = client.events(client.submit("tuneup", "15").campaign_id)
            next(events)
            server.send_signal(signal.SIGHUP)
            assert server.wait(60) == 0
        assert server.stderr.read().splitlines() == [
            "Stopping once the hardware is idle. Campaigns go on at the next start."
        ]
        assert not (state / "server.url").exists()
    finally:
        if server.poll() is None:
            server.kill()


def test_on_ray_a_revoked_token_stops_a_plan_and_an_ended_session_loses_its_actor(
    shared_ray, tmp_path, monkeypatch
):
    import ray

    monkeypatch.setattr(sessions, "_ENDED_GRACE_S", 0)
    server = Server(tmp_path, "twin-16", setup={"use_ray": True, "task_folders": []})
    try:
        bounds = {"qubit_frequency": {"minimum": 3.0}}
        agent = server.session(allowed_tasks=["CheckRamsey"], allowed_overrides=bounds)
        server.client.by_hand.hold("0")
        node = {"task": "CheckRamsey", "candidates": ["qubit_frequency"]}
        campaign_id = server.submit([node], "0", agent.token)
        until(
            lambda: (
                agent.view()["action_count"]
                and server.get(f"{agent.path}/actions")["items"][0]["task_id"]
            ),
            120,
        )
        server.client.revoke_token(agent.name)
        server.client.by_hand.release("0")
        qubit = server.finish(campaign_id).qubits["0"]
        assert ("revoked" in qubit.reason, qubit.committed, len(qubit.uncommitted)) == (True, {}, 1)

        def has_actor():
            return f"session {agent.session_id}" in ray.util.list_named_actors()

        assert has_actor()
        ok(server.post(f"{agent.path}/cancel"))
        until(lambda: not has_actor())
    finally:
        server.stop()
