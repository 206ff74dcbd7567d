"""QDash's released client and its command, unmodified."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from qdash.client.services import agent_cli
from qdash.client.services.client import QDashClient

from qubitune.engine.session.actions import Actions
from qubitune.model.errors import UnavailableError
from tests.api.rest.harness import SECRET
from tests.support.rig import BOUNDS
from tests.support.scripted import failure, success

QUICKLY = ("--source-execution-id", "none", "--poll-interval-seconds", "0.01")


def node(name, task, parameter="qubit_frequency", **rest):
    return {"id": name, "task_name": task, "candidate_parameter": parameter, **rest}


@pytest.fixture
def qdash_agent(monkeypatch, capsys):
    def run(server, *arguments, token=SECRET):
        monkeypatch.setenv("QDASH_BASE_URL", server.url)
        monkeypatch.setenv("QDASH_API_TOKEN", token)
        status = agent_cli.run(["--from-env", *arguments])
        printed = json.loads(capsys.readouterr().out)
        assert status == (0 if printed.get("transition", "pass") == "pass" else 2)
        return printed

    return run


def step(session_id, *more):
    what = ("--task", "Tune", "--qid", "0", "--candidate-parameter", "qubit_frequency")
    return "run-step", "--session-id", session_id, *what, *QUICKLY, *more


def campaign(session_id, plan, *more, qid="0"):
    what = ("--qid", qid, "--plan", json.dumps(plan), "--commit-on-success")
    return "run-campaign", "--session-id", session_id, *what, *QUICKLY, *more


def test_the_installed_command_starts_a_session_that_runs_a_campaign(server, script, qdash_agent):
    started = subprocess.run(
        [
            *(Path(sys.executable).with_name("qdash-agent"), "--from-env", "start-session"),
            *("--chip-id", server.chip_id, "--qid", "Q00", "--skill-hash", "abc"),
            *("--task", "Tune", "--task", "Drive", "--task", "Search"),
            *("--allowed-overrides", json.dumps(BOUNDS)),
            *("--quality-gates", '{"r2": {"minimum": 0.9}}'),
        ],
        env={"QDASH_BASE_URL": server.url, "QDASH_API_TOKEN": SECRET},
        capture_output=True,
        check=True,
    )
    session = json.loads(started.stdout)
    assert (session["policy"]["allowed_overrides"], session["skill_hash"]) == (BOUNDS, "abc")
    script.then(success(r2=0.5, qubit_frequency=5.01), None, success(qubit_frequency=5.02))
    plan = [
        node("tune", "Tune", on_pass="drive", on_rollback="search"),
        node("search", "Search", on_pass="tune"),
        node("drive", "Drive", "control_amplitude"),
    ]
    arguments = campaign(session["session_id"], plan, "--max-node-executions", "5", qid="Q00")
    outcome = qdash_agent(server, *arguments)
    assert outcome["node_path"] == ["tune", "search", "tune", "drive"]
    assert [each["transition"] for each in outcome["outcomes"]] == ["rollback", *["pass"] * 3]
    assert outcome["campaign_commit"]["before_snapshot"]["qubit_frequency"]["value"] == 5.0
    assert (server.value(0, "qubit_frequency"), server.value(0, "control_amplitude")) == (5.02, 0.2)

    client, commit_id = QDashClient.from_env(), outcome["campaign_commit"]["commit_id"]
    assert client.get_agent_campaign_commit(session["session_id"], commit_id).status == "committed"
    assert len(client.list_agent_actions(session["session_id"])) == 4
    gate = client.evaluate_agent_candidate_gate(
        session["session_id"], parameter_name="qubit_frequency", value=5.2
    )
    assert (gate.accepted, gate.maximum) == (False, 5.1)
    client.close()


def test_a_step_passes_rolls_back_or_escalates(server, script, qdash_agent):
    agent = server.session()

    def run(*more):
        return qdash_agent(server, *step(agent.session_id, "--commit", *more), token=agent.token)

    script.then(success(qubit_frequency=5.01), success(qubit_frequency=5.5), failure("NOISY"))
    assert run()["commit"]["value"] == server.value(0, "qubit_frequency") == 5.01
    assert run()["transition"] == "rollback"
    assert run()["transition"] == "rollback"
    outside = run("--parameter-overrides", '{"qubit_frequency": 6}')
    assert (outside["transition"], len(script.played)) == ("human_escalation", 3)
    assert server.value(0, "qubit_frequency") == 5.01


def test_a_failure_before_dispatch_is_retried_as_the_same_action(
    server, script, qdash_agent, monkeypatch
):
    execute = Actions.execute

    async def unavailable_once(*arguments, **named):
        monkeypatch.setattr(Actions, "execute", execute)
        raise UnavailableError("the session is restarting")

    monkeypatch.setattr(Actions, "execute", unavailable_once)
    agent = server.session()
    outcome = qdash_agent(server, *campaign(agent.session_id, [node("tune", "Tune")]))
    assert (outcome["transition"], outcome["attempts"]) == ("pass", 2)
    assert (agent.view()["action_count"], script.played) == (1, ["0"])


def test_a_commit_is_applied_to_a_git_repository_and_pushed(
    make_server, script, qdash_agent, tmp_path
):
    def git(*arguments, at=tmp_path):
        done = subprocess.run(["git", *arguments], cwd=at, check=True, capture_output=True)
        return done.stdout.decode().strip()

    folder, remote = tmp_path / "params", tmp_path / "remote.git"
    git("init", "--bare", remote)
    git("clone", remote, folder)
    (folder / "qubit_frequency.yaml").write_text("meta:\n  unit: GHz\ndata:\n  Q00: 5.0\n")
    git("config", "user.name", "Lab", at=folder)
    git("config", "user.email", "lab@example.org", at=folder)
    git("add", ".", at=folder)
    git("commit", "-m", "Start", at=folder)
    git("push", "-u", "origin", "HEAD", at=folder)
    server = make_server(folder=folder)
    agent = server.session()
    script.then(success(qubit_frequency=5.01))
    arguments = step(agent.session_id, "--commit", "--apply-backend", "--github-push")
    outcome = qdash_agent(server, *arguments, token=agent.token)
    assert outcome["transition"] == "pass", outcome["reason"]
    commit = outcome["commit"]
    assert commit["backend_changed_files"] == ["qubit_frequency.yaml"]
    assert commit["backend_git_commit"] == git("rev-parse", "HEAD", at=remote)
    assert "Q00: 5.01" in git("show", "HEAD:qubit_frequency.yaml", at=remote)


def test_a_refused_commit_says_what_to_measure_again(server, script, qdash_agent):
    script.then(None, success(qubit_frequency=5.01))
    plan = [node("drive", "Drive", "control_amplitude"), node("tune", "Tune")]
    refused = qdash_agent(server, *campaign(server.session().session_id, plan))
    assert "Measure control_amplitude again, after qubit_frequency" in refused["reason"]


def test_a_usual_campaign_commits_from_the_twins_stale_values(twin_server, qdash_agent):
    ramsey, rabi = node("ramsey", "CheckRamsey"), node("rabi", "CheckRabi", "control_amplitude")
    names = ("qubit_frequency", "control_amplitude", "t1", "maximum_rabi_frequency")
    session_id = qdash_agent(
        twin_server,
        *("start-session", "--chip-id", "twin-16", "--qid", "Q10"),
        *("--task", "CheckRamsey", "--task", "CheckRabi", "--task", "CheckT1"),
        *("--allowed-overrides", json.dumps({name: {"minimum": 0} for name in names})),
        *("--quality-gates", '{"r2": {"minimum": 0.96}}'),
    )["session_id"]
    plan = [rabi, ramsey, node("t1", "CheckT1", "t1")]
    outcome = qdash_agent(twin_server, *campaign(session_id, plan, qid="Q10"))
    assert outcome["transition"] == "pass", outcome["reason"]
    committed = outcome["campaign_commit"]
    assert len(committed["candidates"]) == 3
    before_ghz = committed["before_snapshot"]["qubit_frequency"]["value"]
    assert abs(twin_server.value(10, "qubit_frequency") - before_ghz) > 500e-6
