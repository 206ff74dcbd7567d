"""A real server on loopback, in this process, and calls to it."""

import itertools
import json
import time
from contextlib import AsyncExitStack
from unittest.mock import patch

import httpx
from typer.testing import CliRunner

from qubitune.api.cli.main import app
from qubitune.api.client.client import Client
from qubitune.api.loop_thread import LoopThread
from qubitune.api.rest.server import serving
from qubitune.api.setup.chip_setup import ChipSetup
from tests.support.rig import BOUNDS, TASK_FOLDER, catalog_of, scripted_chip

SECRET = "the-first-operators-secret"
TUNE, DRIVE = {"id": "tune", "task": "Tune"}, {"id": "drive", "task": "Drive"}
_numbers = itertools.count()


def unique(stem):
    return f"{stem}-{next(_numbers)}"


def until(condition, timeout_s=30):
    deadline_s = time.monotonic() + timeout_s
    while not (answer := condition()):
        assert time.monotonic() < deadline_s, "it did not come about in time"
        time.sleep(0.01)
    return answer


def ok(reply, status=None):
    assert reply.status_code == status if status else reply.is_success, reply.text
    return reply.json() if reply.content else None


def cli(server, *arguments, status=0):
    env = {"QUBITUNE_URL": server.url, "QUBITUNE_TOKEN": SECRET}
    result = CliRunner().invoke(app, arguments, env=env, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


class Server:
    def __init__(self, state, chip=None, setup=None, **options):
        self.state, self._chip, self._options, self._port = (
            state,
            chip or scripted_chip(8),
            options,
            0,
        )
        self._settings = {"task_folders": [TASK_FOLDER], "use_ray": False} | (setup or {})
        self.start()
        self.http = httpx.Client(base_url=self.url, timeout=30, trust_env=False)
        self.client = Client(self.url, SECRET)
        self.chip = f"/chips/{self.chip_id}"

    def start(self):
        with (
            patch("qubitune.api.setup.chip_setup.load_catalog", catalog_of),
            patch("qubitune.engine.measuring.worker.load_catalog", catalog_of),
        ):
            setup = ChipSetup(self._chip, state=self.state, **self._settings)
            self._loop, self._exits = LoopThread(), AsyncExitStack()
            running = serving(setup, self._port, secret=SECRET, **self._options)
            self.url, self.service = self._loop.run(self._exits.enter_async_context(running))
        self.chip_id, self._port = setup.chip.id, httpx.URL(self.url).port

    def stop(self):
        self._loop.run(self._exits.aclose())
        self._loop.stop()

    def send(self, method, path, body=None, token=SECRET, **options):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        headers |= options.pop("headers", {})
        return self.http.request(method, path, json=body, headers=headers, **options)

    def get(self, path, token=SECRET, **query):
        return ok(self.send("GET", path, token=token, params=query))

    def post(self, path, body=None, token=SECRET):
        return self.send("POST", path, body, token)

    def token(self, role, session_id=None):
        return self.client.issue_token(unique(role), role, session_id)

    def session(self, **policy):
        defaults = {
            "qids": ["0", "1", "2"],
            "allowed_tasks": ["Tune", "Drive", "Search"],
            "allowed_overrides": BOUNDS,
            "autonomy": "auto",
        }
        return Agent(self, self.client.grant(defaults | policy))

    def value(self, qubit, name):
        return self.get(f"{self.chip}/qubits/{qubit}")["values"][name]["value"]

    def submit(self, nodes, targets="0", token=SECRET, **plan):
        body = {"plan": {"nodes": nodes, **plan}, "targets": targets}
        return ok(self.post("/campaigns", body, token))["campaign_id"]

    def finish(self, campaign_id):
        until(lambda: self.client.status(campaign_id).ended)
        return self.client.report(campaign_id)

    def question_on(self, target):
        (question,) = [each for each in self.client.questions() if each.target == target]
        return question

    def audit(self):
        self.client.questions()  # Makes the server record now what it would have noticed later.
        return list(self.client.server.items("/audit"))


class Agent:
    def __init__(self, server, session_id, token=None):
        self.server, self.session_id = server, session_id
        self.path = f"/agent-sessions/{session_id}"
        token = token or server.token("agent", session_id)
        self.name, self.token = token.name, token.secret

    def view(self):
        return self.server.get(self.path, self.token)

    def post(self, path, body=None):
        return self.server.post(self.path + path, body, self.token)

    def envelope(self):
        version = self.view()["state_version"]
        return {"idempotency_key": unique("key"), "expected_state_version": version}

    def propose(self, task="Tune", qid="0", **fields):
        body = self.envelope() | {"task_name": task, "qids": [qid] if qid else []} | fields
        return ok(self.post("/actions", body), 201)

    def ask(self, text):
        return self.propose(None, None, action_type="request_human", diagnosis=text)

    def read(self, action):
        return self.server.get(f"{self.path}/actions/{action['action_id']}", self.token)

    def result(self, action):
        until(lambda: self.read(action)["result"])
        return self.read(action)

    def measure(self, *what, **fields):
        action = self.propose(*what, **fields)
        ok(self.post(f"/actions/{action['action_id']}/execute"))
        return self.result(action)

    def commit(self, *actions):
        candidates = [
            {"action_id": each["action_id"], "task_id": each["task_id"], "parameter_name": name}
            for each in actions
            for name in each["result"]["values"]
        ]
        return self.post("/candidate-set-commits", self.envelope() | {"candidates": candidates})
