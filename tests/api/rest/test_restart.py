"""What holds while no server runs, and at the next start."""

import json
import threading

import pytest
from typer.testing import CliRunner

from qubitune.api.cli.main import app
from qubitune.api.client import connection
from qubitune.model.errors import BadInputError
from tests.api.rest.harness import DRIVE, TUNE, Server
from tests.support.rig import scripted_chip


class Model:
    name, timeout_seconds, shadow = "model:eyes", 30.0, False


def test_status_and_cancel_need_no_server(make_server, script):
    def unserved(*arguments, status=0):
        command = [*arguments, "--state", str(server.state), "--json"]
        result = CliRunner().invoke(app, command, env={"QUBITUNE_URL": ""})
        assert result.exit_code == status, result.output
        return json.loads(result.stdout)

    server = make_server()
    done = server.finish(server.submit([TUNE], "1"))
    server.client.by_hand.hold("0")
    waiting = server.submit([TUNE, DRIVE])
    server.stop()
    try:
        assert unserved("status", done.campaign_id) == done.to_json()
        assert unserved("status")["status"] == "running"
        assert "finished" in unserved("cancel", done.campaign_id, status=1)["error"]
        assert unserved("cancel", waiting)["ended"]
        assert [each["status"] for each in unserved("status", "--list")] == [
            "cancelled",
            "finished",
        ]
    finally:
        server.start()
    server.client.by_hand.release("0")
    assert not server.finish(server.submit([TUNE], "2")).needs_a_person
    assert (script.played, server.client.questions()) == (["1", "2"], [])


def test_waiting_for_a_campaign_outlasts_a_restart(make_server, monkeypatch):
    monkeypatch.setattr(connection, "RECONNECT_PAUSES_S", [0.02] * 1000)
    server = make_server()
    server.client.by_hand.hold("0")
    campaign_id, status = server.submit([TUNE]), server.client.status

    def come_back():
        server.start()
        server.client.by_hand.release("0")

    def status_then_restart(*arguments):
        monkeypatch.setattr(server.client, "status", status)
        answer = status(*arguments)
        server.stop()
        restart.start()
        return answer

    restart = threading.Timer(0.05, come_back)
    monkeypatch.setattr(server.client, "status", status_then_restart)
    assert server.client.wait(campaign_id, quiet=True).qubits["0"].transition == "pass"
    restart.join()


def test_a_steering_model_is_dropped_only_on_purpose(tmp_path, make_server):
    chip = scripted_chip(1)
    Server(tmp_path / "state", chip, {"evaluator": Model()}).stop()
    with pytest.raises(BadInputError, match="model:eyes steered"):
        make_server(chip)
    changes = [e for e in make_server(chip, without_model=True).audit() if "evaluator" in e["kind"]]
    assert [each["reason"] for each in changes][:1] == ["model:eyes"]
    assert len(changes) == 2
