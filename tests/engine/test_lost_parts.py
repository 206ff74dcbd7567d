"""Losing a node that does not drive the instruments stops no qubit, whenever it happens."""

import asyncio
import pickle
import random
import time
from contextlib import suppress
from itertools import chain
from unittest.mock import Mock, patch

import pytest

from qubitune import Lab
from qubitune.engine.core import runtime
from qubitune.engine.core.runtime import PartLostError, Proxy, retry_briefly
from qubitune.engine.records.journal import Journal
from qubitune.engine.session.session import Session
from qubitune.hardware.twin.backend import Twin
from qubitune.ledger.store import Append
from qubitune.ledger.streams import session_stream
from tests.support.rig import OPERATOR

NODES = [{"id": "tune", "task": "Tune"}, {"id": "rounds", "task": "Rounds"}]
NODES += [{"id": "drive", "task": "Drive"}]


@pytest.fixture(autouse=True)
def _short_delays():
    with patch.object(runtime, "_RETRY_DELAYS_S", (0.001,) * 30_000):
        yield


class FailingNodes(runtime.LocalRuntime):
    """As on Ray, a call goes on when its caller dies, or when only its answer is lost."""

    cpus = 2

    def __init__(self, seed, losses):
        super().__init__()
        self._random, self.losses = random.Random(seed), losses

    def spawn(self, kind, name, *arguments):
        super().spawn(kind, name, *arguments)
        supervisor = self._supervisors[name]

        async def send(*call):
            self._maybe_lose_a_node()
            answer = asyncio.create_task(supervisor.call(*call))
            answer.add_done_callback(lambda done: done.cancelled() or done.exception())
            if self._strikes():
                await asyncio.wait([answer], timeout=self._random.random() / 100)
                raise PartLostError("the connection broke")
            with suppress(Exception):
                await asyncio.shield(answer)
            self._maybe_lose_a_node()
            return answer.result()

        return Proxy(send)

    def _strikes(self):
        strikes = self.losses > 0 and self._random.random() < 0.03
        self.losses -= strikes
        return strikes

    def _maybe_lose_a_node(self):
        for supervisor in self._supervisors.values() if self._strikes() else ():
            if self._random.random() < 0.5:
                supervisor._incarnation.end(PartLostError("its node is lost"))


@pytest.mark.parametrize("seed", range(4))
def test_parts_and_answers_may_be_lost_at_any_call(make_rig, script, seed):
    nodes = FailingNodes(seed, losses=0)
    with patch("qubitune.api.setup.chip_setup.LocalRuntime", lambda: nodes):
        rig = make_rig()
    nodes.losses = 25
    rig.submit(NODES, "0-2")
    progress = rig.do(rig.host.progress(rig.session_id, rig.campaign_id, wait_s=20))
    left, nodes.losses = nodes.losses, 0
    report = rig.finish()
    assert progress.passed == 3, {t: qubit.reason for t, qubit in report.qubits.items()}
    assert (len(script.played), report.actions_used) == (15, 9)
    assert left < 25


@pytest.mark.parametrize("error", ["NodeDiedError", "OutOfMemoryError", "RaySystemError"])
def test_whatever_ray_reports_of_a_lost_call_it_is_sent_again(error):
    from ray import exceptions

    from qubitune.actors.calls import Sender

    handle = Mock()
    handle.call.options().remote.side_effect = getattr(exceptions, error)("the node is gone")
    with pytest.raises(PartLostError, match="the node is gone"):
        asyncio.run(Sender("session", handle)("view", (), {}))


def test_a_run_waits_for_a_restart_longer_than_for_any_other_outage(monkeypatch):
    from ray.exceptions import ActorUnavailableError, RaySystemError

    from qubitune.actors.calls import Sender

    def ask(error):
        async def answer():
            return pickle.dumps("ready")

        handle = Mock()
        handle.call.options().remote.side_effect = chain([error] * 20, iter(answer, None))
        return asyncio.run(retry_briefly(Proxy(Sender("task worker", handle)).ready))

    monkeypatch.setattr(runtime, "_RETRY_DELAYS_S", (0.001,))
    assert ask(ActorUnavailableError("The actor is restarting.", None)) == "ready"
    with pytest.raises(PartLostError, match="the store is gone"):
        ask(RaySystemError("the store is gone"))


def test_a_session_takes_over_even_if_the_lost_one_writes_while_it_starts(rig, monkeypatch):
    def read_just_before_a_last_write(journal, ledger, session_id, real=Journal.__init__):
        real(journal, ledger, session_id)
        if not last_words:
            length, epoch = ledger.last(stream := session_stream(session_id))
            last_words.append(ledger.append({stream: Append(length, [epoch])}))

    rig.open().view()
    last_words = []
    monkeypatch.setattr(Journal, "__init__", read_just_before_a_last_write)
    (session,) = (part for part in rig.parts.values() if isinstance(part, Session))
    rig.do(_lose(session))
    rig.submit(NODES[:1], caller=OPERATOR, in_session=True)
    assert last_words and not rig.finish().needs_a_person


async def _lose(session):
    session._journal._fence.incarnation.end(PartLostError("its node is lost"))


def test_a_busy_computer_uses_up_no_chip_time_on_a_time_scale(tmp_path, monkeypatch):
    def slow(*arguments, real=Twin.simulate):
        time.sleep(0.1)  # 1,000 s of chip time.
        return real(*arguments)

    monkeypatch.setattr(Twin, "simulate", slow)
    with Lab("twin-16", state=tmp_path, use_ray=False, time_scale=1e-4) as lab:
        qubit = lab.run({"nodes": [{"task": "CheckRabi"}]}, "0,4", quiet=True).qubits["0"]
    assert qubit.transition == "pass", qubit.reason
    assert max(end_s - start_s for start_s, end_s in qubit.jobs) < 30
