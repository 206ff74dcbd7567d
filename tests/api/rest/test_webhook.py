"""What a server owes its webhook outlives the server."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from qubitune.engine.service import webhook
from tests.api.rest.harness import Server, until


class Receiver(ThreadingHTTPServer):
    """It refuses connections until it is opened."""

    def __init__(self):
        self.statuses, self.heard, self.may_answer = [], [], threading.Event()
        self.may_answer.set()
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server_bind()
        self.url = f"http://127.0.0.1:{self.server_port}/hook"

    def open(self):
        self.server_activate()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def texts(self):
        return [text for text, _ in self.heard]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.heard.append((body["question"]["text"], self.headers["Idempotency-Key"]))
        self.server.may_answer.wait(30)
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 204)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setattr(webhook, "_PAUSES_S", (0.0, 0.01))
    with Receiver() as receiver:
        yield receiver
        receiver.shutdown()


def ask(server, *texts):
    for text in texts:
        server.session().ask(text)
        server.client.questions()


def restart(server):
    server.stop()
    server.start()


def test_what_was_unsent_at_a_stop_is_sent_later_once_and_in_order(make_server, receiver):
    server = make_server(webhook=receiver.url)
    ask(server, "first", "second")
    server.stop()
    receiver.open()
    receiver.may_answer.clear()
    server.start()
    until(lambda: receiver.heard)
    threading.Timer(0.5, receiver.may_answer.set).start()
    restart(server)  # While the first waits for its reply.
    until(lambda: len(receiver.heard) >= 2)
    restart(server)
    ask(server, "third")
    until(lambda: "third" in receiver.texts)
    assert receiver.texts == ["first", "second", "third"]


def test_what_was_unsent_at_a_kill_is_sent_and_nothing_from_before_the_webhook(
    make_server, receiver, tmp_path
):
    server = make_server()
    ask(server, "without a webhook")
    server._options["webhook"] = receiver.url
    restart(server)
    ask(server, "owed")
    as_killed = shutil.copytree(server.state, tmp_path / "killed")
    del server._options["webhook"]
    restart(server)
    server.stop()
    receiver.open()
    successor = Server(as_killed, server._chip, webhook=receiver.url)
    try:
        ask(successor, "new")
        until(lambda: "new" in receiver.texts)
    finally:
        successor.stop()
        server.start()
    assert receiver.texts == ["owed", "new"]


def test_a_failure_is_tried_again_under_one_key_and_does_not_block_the_rest(make_server, receiver):
    receiver.statuses = [503, 429, 204] + [500] * 10 + [404]
    receiver.open()
    ask(make_server(webhook=receiver.url), "late", "never", "refused", "taken")
    until(lambda: "taken" in receiver.texts)
    assert receiver.texts == ["late"] * 3 + ["never"] * 10 + ["refused", "taken"]
    assert len({key for _, key in receiver.heard}) == 4
