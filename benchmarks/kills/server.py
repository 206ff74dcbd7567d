"""Kills `qubitune serve` during a campaign, and then during an agent's requests.

The client sends each request again, unchanged, until it is answered, and keeps every answer.
"""

import itertools
import random
import socket
import tempfile
import threading
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import httpx
import psutil

from benchmarks.kills.applies import AuditedRepository
from benchmarks.kills.campaigns import PATIENCE_S, CountedChip, kill_all
from qubitune import Records
from qubitune.engine.records.journal import load_session
from qubitune.ledger import streams
from qubitune.ledger.values import ValueStore
from qubitune.model.statuses import ExecutionStatus
from tests.support.redis_server import RedisServer

TOKEN = "the-crash-benchmarks-token"
CAMPAIGNS_QUBITS, AGENTS_QUBITS = "0-7", ["12", "13", "14", "15"]
# Each puts the jobs that are playing in doubt, and so stops their qubits.
MOST_KILLS_IN_CAMPAIGN = 3


class Server(CountedChip):
    def __init__(self, folder, seed, redis, lab, use_ray):
        super().__init__(folder, seed, redis)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self._command = ["serve", "--chip", folder / "chip.json", "--port", str(port)]
        self._command += ["--folder", lab.folder, "--ray" if use_ray else "--no-ray"]
        headers = {"Authorization": f"Bearer {TOKEN}"}
        url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=url, headers=headers, timeout=PATIENCE_S, trust_env=False)
        self.kills, self._down = 0, threading.Event()
        self._down.set()

    def kill(self):
        """With all that it has started, except the Git remote's side of a push."""
        ours = []
        for process in self.family():
            with suppress(psutil.Error):
                above = (process, *process.parents())
                if not any("receive-pack" in " ".join(each.cmdline()) for each in above):
                    ours.append(process)
        kill_all(ours)
        self.process.wait()
        self.kills += 1
        self._down.set()

    def call(self, path, body=None, kill_after_s=None):
        """A GET without `body`. Starts the server whenever it has been killed."""
        killer = threading.Timer(kill_after_s or 0, self.kill)
        if kill_after_s is not None:
            self.call("/whoami")
            killer.start()
        deadline_s = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline_s:
            if self._down.is_set():
                self._down.clear()
                self.start(*self._command, QUBITUNE_TOKEN=TOKEN)
            with suppress(httpx.TransportError):
                reply = self.http.request("GET" if body is None else "POST", path, json=body)
                if reply.status_code != 503:
                    break
            time.sleep(0.05)
        else:
            raise TimeoutError(f"no answer to {path}: {(self.folder / 'err').read_text()}")
        if kill_after_s is not None:
            killer.join()
        if not reply.is_success:
            raise RuntimeError(f"{path}: {reply.status_code} {reply.text}")
        return reply.json()

    def until(self, path, is_done):
        deadline_s = time.monotonic() + PATIENCE_S
        while not is_done(answer := self.call(path)):
            if time.monotonic() > deadline_s:
                raise TimeoutError(f"{path} stays at {answer}")
            time.sleep(0.05)
        return answer


def served_campaign(server, rng, kills):
    """Its report. The first kill comes as it is submitted."""
    body = {"plan": "tuneup", "targets": CAMPAIGNS_QUBITS, "idempotency_key": "campaign"}
    moment_s = rng.uniform(0, 0.3) if kills else None
    path = f"/campaigns/{server.call('/campaigns', body, moment_s)['campaign_id']}"
    while server.kills < kills:
        goal = len(server.played) + rng.randint(1, 40)
        if server.until(path, lambda view, n=goal: view["ended"] or len(server.played) >= n)[
            "ended"
        ]:
            break
        server.kill()
    server.until(path, lambda view: view["ended"])
    return server.call(f"{path}/report")["qubits"]


class Agent:
    """Measures T1, commits it and applies it, again and again."""

    def __init__(self, server, rng, kills):
        self._server, self._rng, self._kills, self._keys = server, rng, kills, itertools.count()
        policy = {
            "qids": AGENTS_QUBITS,
            "allowed_tasks": ["CheckT1"],
            "allowed_overrides": {"t1": {"minimum": 0.1, "maximum": 1000}},
            "max_actions": 10_000,
            "autonomy": "auto",
        }
        opened = server.call("/agent-sessions", {"chip_id": "twin-16", "policy": policy})
        self.session_id, self.results, self.commits, self.applies = opened["session_id"], {}, {}, {}
        self._path = f"/agent-sessions/{self.session_id}"

    def _post(self, path, body, work_s=0.02, keyed=True):
        """`work_s` is about how long the server is busy with it."""
        if keyed:
            version = self._server.call(self._path)["state_version"]
            body |= {
                "idempotency_key": f"key-{next(self._keys)}",
                "expected_state_version": version,
            }
        is_doomed = self._server.kills < self._kills and self._rng.random() < 0.3
        moment_s = self._rng.uniform(0, work_s) if is_doomed else None
        return self._server.call(self._path + path, body, moment_s)

    def step(self):
        qubit = self._rng.choice(AGENTS_QUBITS)
        action_id = self._post("/actions", {"task_name": "CheckT1", "qids": [qubit]})["action_id"]
        self._post(f"/actions/{action_id}/execute", {}, 0.1, keyed=False)
        action = self._server.until(
            f"{self._path}/actions/{action_id}",
            lambda each: not ExecutionStatus(each["execution_status"]).in_flight,
        )
        # A job that was cut off leaves no result.
        self.results[action_id] = action["result"] and action["result"]["status"]
        if self.results[action_id] != "SUCCESS":
            return
        chosen = {"task_id": action["task_id"]}
        commit = self._post(f"/actions/{action_id}/candidates/t1/commit", chosen)
        self.commits[commit["commit_id"]] = commit["value"]
        path = f"/commits/{commit['commit_id']}"
        self._post(f"{path}/apply", {"push_to_github": True}, 0.3)
        ended = self._server.until(
            self._path + path, lambda each: each["backend_status"] in ("applied", "failed")
        )
        self.applies[ended["backend_operation_id"]] = ended["backend_status"]

    def violations(self, ledger, applies):
        """The ledger must hold each answer once, and nothing that was not answered."""
        state, _ = load_session(ledger, self.session_id)
        recorded = {key: each.result and each.result.status for key, each in state.actions.items()}
        if recorded != self.results:
            yield "the agent's answers and the recorded results differ"
        if state.action_budget.spent != len(self.results):
            yield f"{state.action_budget.spent} actions charged for {len(self.results)}"
        store = ValueStore(ledger, state.terms.hardware_id)
        written = [
            (change.commit_id, change.numbers["t1"])
            for qubit in AGENTS_QUBITS
            for change in store.history(qubit)
            if change.commit_id
        ]
        if sorted(written) != sorted(self.commits.items()):
            yield "the agent's commits and the stored values differ"
        if {each.apply_id: each.status for each in applies} != self.applies:
            yield "the agent's applies and the recorded ones differ"


def disturb_server(tally, seed, kills, use_redis=False, use_ray=False):
    rng = random.Random(seed)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        redis, lab = RedisServer(folder) if use_redis else None, AuditedRepository(folder / "git")
        if redis:
            stack.callback(redis.kill)
        server = Server(folder, seed, redis, lab, use_ray)
        stack.callback(lambda: kill_all(server.family()))
        stack.callback(server.http.close)
        report = served_campaign(server, rng, min(kills // 2, MOST_KILLS_IN_CAMPAIGN))
        agent = Agent(server, rng, kills)
        while server.kills < kills or "applied" not in agent.applies.values():
            agent.step()
        applies = Records(state=server.storage.directory).applies()
        with closing(server.storage.open_to_read()) as ledger:
            found = [*lab.violations(applies), *agent.violations(ledger, applies)]
            if (count := len(streams.campaign_entries(ledger))) != 1:
                found.append(f"one submission made {count} campaigns")
        server.audit(tally, report, CAMPAIGNS_QUBITS, found)
    tally.kills["serve"] += server.kills
    tally.acknowledged += 1 + len(agent.results) + len(agent.commits) + len(agent.applies)
    tally.applies.update(agent.applies.values())
