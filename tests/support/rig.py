"""A real host on a scripted chip, in this process, driven by blocking calls."""

import itertools
import uuid
from contextlib import AsyncExitStack
from functools import cache
from pathlib import Path
from unittest.mock import patch

from qubitune.api.loop_thread import LoopThread
from qubitune.api.python.lab import Lab
from qubitune.engine.core.runtime import Proxy
from qubitune.engine.records.journal import load_session
from qubitune.ledger.streams import read_events
from qubitune.model.grant import Caller, Grant, Identity, Role
from qubitune.model.session.action import Proposal
from qubitune.model.session.commit import CandidateRef, CommitRequest
from qubitune.tasks.catalog import load_catalog

TASK_FOLDER = Path(__file__).parent / "tasks"
OPERATOR = Caller(name="operator", role=Role.OPERATOR)
IDENTITY = Identity(skill_name="tune", skill_version="1", skill_hash="abc", model_name="model")
BOUNDS = {
    "qubit_frequency": {"minimum": 4.9, "maximum": 5.1},
    "control_amplitude": {"minimum": 0.01, "maximum": 0.5},
}

catalog_of = cache(load_catalog)


def scripted_chip(qubits=4, per_mux=2, **options):
    """Its id is unique, since one process at a time may drive a chip that is not simulated."""
    return {
        "id": f"scripted-{uuid.uuid4().hex[:8]}",
        "backend": {"name": "scripted", "options": options},
        "qubits": {
            q: {"mux": q // per_mux, "boxes": [f"box{q // per_mux}"]} for q in range(qubits)
        },
        "design": {"qubit_frequency": 5.0},
    }


class Rig:
    def __init__(self, state, chip=None, **options):
        self._settings = {"state": state, "task_folders": [TASK_FOLDER], "use_ray": False} | options
        self._chip = chip or scripted_chip()
        self._keys = itertools.count()
        self.start()

    def start(self):
        # Reading every task.md again for each test would take most of the suite's time.
        with (
            patch("qubitune.api.setup.chip_setup.load_catalog", catalog_of),
            patch("qubitune.engine.measuring.worker.load_catalog", catalog_of),
        ):
            self.lab = Lab(self._chip, **self._settings)
            self._loop, self._exits = LoopThread(), AsyncExitStack()
            self.host = self.do(self._exits.enter_async_context(self.lab.hosting()))
            self.do(self.host.ready())

    def stop(self):
        self.do(self._exits.aclose())
        self._loop.stop()

    def restart(self, chip=None):
        self.stop()
        self._chip = chip or self._chip
        self.start()

    def do(self, work):
        return self._loop.run(work)

    def blocking(self, part):
        return Proxy(lambda method, args, named: self.do(_reach(part, method)(*args, **named)))

    def open(self, **terms):
        defaults = {
            "qids": ["0", "1", "2"],
            "allowed_tasks": ["Tune", "Drive", "Search"],
            "input_bounds": BOUNDS,
            "output_bounds": BOUNDS,
            "sweep_bounds": {"shots": {"maximum": 1000}, "window": {"maximum": 100}},
            "autonomy": "auto",
        }
        self.session_id = self.host.open_session(Grant(**defaults | terms), IDENTITY, OPERATOR)
        self.agent = Caller(name="agent", role=Role.AGENT, session_id=self.session_id)
        return self.session

    @property
    def session(self):
        return self.blocking(self.host.session(self.session_id))

    @property
    def state(self):
        """Rebuilt from the ledger alone."""
        return load_session(self.host.ledger, self.session_id)[0]

    @property
    def events(self):
        return read_events(self.host.ledger, self.session_id)

    def stored(self, qubit="0"):
        return self.host.values.current(qubit)

    def envelope(self):
        version = self.session.view().state_version
        return {"idempotency_key": f"key-{next(self._keys)}", "expected_state_version": version}

    def proposal(self, task="Tune", qid="0", **fields):
        return Proposal(**self.envelope() | {"task_name": task, "qid": qid} | fields)

    def propose(self, task="Tune", qid="0", **fields):
        return self.session.actions.propose(self.proposal(task, qid, **fields), self.agent)

    def measure(self, task="Tune", qid="0", **fields):
        action_id = self.propose(task, qid, **fields).action_id
        self.session.actions.execute(action_id, self.agent)
        return self.session.actions.get(action_id, wait_s=30)

    def commit_request(self, *actions, **fields):
        references = [
            CandidateRef(action_id=c.action_id, task_id=c.task_id, parameter_name=c.parameter_name)
            for action in actions
            for c in action.candidates
        ]
        return CommitRequest(**self.envelope() | {"candidates": references} | fields)

    def commit(self, *actions, **fields):
        return self.session.actions.commit(self.commit_request(*actions, **fields), self.agent)

    def submit(self, plan, targets="0", caller=OPERATOR, in_session=False):
        prepared = self.lab.prepare(plan, targets)
        if not in_session:
            self.session_id = self.host.open_session(prepared.grant, prepared.identity, OPERATOR)
        self.campaign_id = self.do(self.host.submit(self.session_id, prepared.request, caller))

    def finish(self):
        self.do(self.host.progress(self.session_id, self.campaign_id, wait_s=30))
        return self.session.campaigns.report(self.campaign_id)

    def run(self, plan, targets="0", **how):
        self.submit(plan, targets, **how)
        return self.finish()

    def run_one(self, *nodes, **settings):
        return self.run({"nodes": list(nodes), **settings}).qubits["0"]

    @property
    def parts(self):
        """The objects behind the proxies, by name."""
        supervisors = self.host._runtime._supervisors.items()
        return {
            name: supervisor._starting.result()
            for name, supervisor in supervisors
            if supervisor._starting
        }

    @property
    def executions(self):
        return [action.execution for action in self.state.actions.values() if action.execution]


def _reach(part, method):
    for name in method.split("."):
        part = getattr(part, name)
    return part
