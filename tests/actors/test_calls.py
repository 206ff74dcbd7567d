import pickle
from types import SimpleNamespace

from qubitune.actors.calls import Call, _on_dashboard
from qubitune.model.session.result import JobRecord


def test_batches_of_any_size_share_a_name_on_the_dashboard():
    measure = Call("run", (SimpleNamespace(label="Q7 CheckT1"),), {})
    names = [_on_dashboard([measure] * count)["name"] for count in (1, 2, 9)]
    assert names == ["Q7 CheckT1 run", "Q7 CheckT1 run and more", "Q7 CheckT1 run and more"]
    assert _on_dashboard([Call("play", (3, []), {})]) == {"enable_task_events": False}


def test_records_that_arrive_share_their_names_and_still_copy_apart():
    sent = JobRecord(target="0", outline="", start_s=1.0)
    one, other = (pickle.loads(pickle.dumps(sent)) for _ in range(2))
    assert one == sent
    assert one.model_fields_set is other.model_fields_set
    assert "end_s" in one.model_copy(update={"end_s": 2.0}).model_fields_set
    assert other.model_fields_set == {"target", "outline", "start_s"}
