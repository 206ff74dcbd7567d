import asyncio
import pickle
import weakref
from types import SimpleNamespace

import numpy as np

from qubitune.actors import calls
from qubitune.actors.calls import Call, Receiver, Sender, _on_dashboard
from qubitune.model.session.result import JobRecord


def test_batches_of_any_size_share_a_name_on_the_dashboard():
    measure = Call("run", (SimpleNamespace(label="Q7 CheckT1"),), {})
    names = [_on_dashboard([measure] * count)["name"] for count in (1, 2, 9)]
    assert names == ["Q7 CheckT1 run", "Q7 CheckT1 run and more", "Q7 CheckT1 run and more"]
    assert _on_dashboard([Call("play", (3, []), {})]) == {"enable_task_events": False}


def test_a_large_chips_calls_have_few_names(monkeypatch):
    monkeypatch.setattr(calls, "_names", set())
    labels = [f"Q{qubit} CheckT1" for qubit in (*range(1024), 0)]
    names = [_on_dashboard([Call("run", (SimpleNamespace(label=x),), {})])["name"] for x in labels]
    assert names[999:] == ["Q999 CheckT1 run", *["CheckT1 run"] * 24, "Q0 CheckT1 run"]


def test_a_batch_keeps_nothing_of_the_calls_that_it_has_answered():
    async def scenario():
        release = asyncio.Event()

        async def echo(method, arguments, named):
            if method == "slow":
                await release.wait()
            return arguments[0]

        batch = SimpleNamespace(remote=Receiver(SimpleNamespace(call=echo)).batch)
        send = Sender("part", SimpleNamespace(batch=SimpleNamespace(options=lambda **_: batch)))
        slow = asyncio.create_task(send("slow", (1,), {}))
        sent = np.arange(3.0)
        answer = await send("quick", (sent,), {})
        answer += sent  # It can be written to, as in one process.
        assert answer.tolist() == [0, 2, 4]
        kept = [weakref.ref(sent), weakref.ref(answer)]
        del sent, answer
        await asyncio.sleep(0)
        assert [each() is None for each in kept] == [True, True]
        release.set()
        assert await slow == 1

    asyncio.run(scenario())


def test_records_that_are_made_or_copied_share_which_fields_were_given():
    one, other = (JobRecord(target=target, outline="", start_s=1.0) for target in "01")
    ended = [each.model_copy(update={"end_s": 2.0}) for each in (one, other)]
    assert one.model_fields_set is other.model_fields_set
    assert ended[0].model_fields_set is ended[1].model_fields_set
    assert ended[0].model_fields_set - one.model_fields_set == {"end_s"}


def test_records_that_arrive_share_their_names_and_still_copy_apart():
    sent = JobRecord(target="0", outline="", start_s=1.0)
    one, other = (pickle.loads(pickle.dumps(sent)) for _ in range(2))
    assert one == sent
    assert one.model_fields_set is other.model_fields_set
    assert "end_s" in one.model_copy(update={"end_s": 2.0}).model_fields_set
    assert other.model_fields_set == {"target", "outline", "start_s"}
