"""What follows a SIGKILL of `qubitune serve`: its token stays home, and its webhook is told."""

import subprocess
import sys
from contextlib import contextmanager

from qubitune import Client
from tests.api.rest.harness import until
from tests.api.rest.security.test_secrets import stranger_on
from tests.api.rest.test_webhook import Receiver

QUBITUNE = [sys.executable, "-m", "qubitune"]


@contextmanager
def killed_after(state, webhook):
    options = ["--chip=twin-16", "--no-ray", "--port=0", f"--state={state}", f"--webhook={webhook}"]
    with subprocess.Popen([*QUBITUNE, "serve", *options], stderr=subprocess.PIPE) as server:
        try:
            assert any(line.startswith(b"Serving") for line in server.stderr)
            with Client(state=state) as client:
                yield client
        finally:
            server.kill()


def ask(client, text):
    session_id = client.grant({"qids": ["0"], "allowed_tasks": ["CheckT1"]})
    path = f"/agent-sessions/{session_id}"
    question = {"action_type": "request_human", "diagnosis": text, "idempotency_key": text}
    version = client.server.get(path)["state_version"]
    client.server.post(f"{path}/actions", question | {"expected_state_version": version})
    assert client.questions()[0].text == text


def test_a_stranger_on_its_port_gets_nothing_and_the_next_server_sends_what_was_owed(
    tmp_path, monkeypatch
):
    for name in ("QUBITUNE_TOKEN", "QUBITUNE_URL"):
        monkeypatch.delenv(name, raising=False)
    with Receiver() as receiver:
        with killed_after(tmp_path, receiver.url) as client:
            ask(client, "owed")
        with stranger_on(client.server.url) as heard:
            inbox = subprocess.run([*QUBITUNE, "inbox", f"--state={tmp_path}"], capture_output=True)
        assert (inbox.returncode, heard) == (2, [])
        receiver.open()
        with killed_after(tmp_path, receiver.url) as client:
            ask(client, "new")
            until(lambda: "new" in receiver.texts)
        receiver.shutdown()
    assert receiver.texts == ["owed", "new"]
