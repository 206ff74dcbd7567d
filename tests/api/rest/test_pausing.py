"""After a pause, a cancel or a hold, only the jobs that are playing end."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from qubitune.engine.measuring.worker import TaskWorker
from qubitune.model.errors import ConflictError, UnavailableError
from tests.api.rest.harness import TUNE, cli, ok, until
from tests.support.rig import scripted_chip
from tests.support.scripted import failure

ROUNDS = {"id": "rounds", "task": "Rounds"}


def playing_on_0_with_1_queued(server, script, **plan):
    script.gate.clear()
    campaign_id = server.submit([ROUNDS], "0-1", **plan)
    assert script.entered.wait(30)
    until(lambda: len(lock_of(server)._starting.result()._queue._pending) == 2)
    return campaign_id


def lock_of(server):
    supervisors = server.service.host._runtime._supervisors
    return next(each for name, each in supervisors.items() if name.startswith("hardware lock"))


def fall_quiet(server, campaign_id):
    until(lambda: server.client.status(campaign_id).hardware_quiet)


@pytest.mark.parametrize("overlapping", [True, False])
def test_a_pause_holds_queued_jobs_and_later_rounds_and_loses_nothing(
    make_server, script, overlapping
):
    server = make_server(scripted_chip(overlapping_jobs=overlapping))
    campaign_id = playing_on_0_with_1_queued(server, script)
    assert server.client.status().hardware_quiet is False
    assert "The hardware is not quiet yet" in cli(server, "pause", campaign_id)
    script.gate.set()
    fall_quiet(server, campaign_id)
    assert "The hardware is quiet" in cli(server, "status")
    other = server.submit([TUNE], "0", commit_on_success=False)
    assert not server.finish(other).needs_a_person
    server.stop()
    server.start()
    fall_quiet(server, campaign_id)
    assert len(script.played) == 2
    server.client.resume(campaign_id)
    assert not server.finish(campaign_id).needs_a_person
    assert Counter(script.played) == {"0": 4, "1": 3}


def test_the_hardware_is_not_quiet_while_another_campaign_runs(server, script):
    paused = playing_on_0_with_1_queued(server, script)
    server.client.pause(paused)
    script.gate.set()
    fall_quiet(server, paused)
    with server.client.by_hand.holding("2"):
        other = server.submit([TUNE], "2")
        assert server.client.status(paused).hardware_quiet is False
    server.finish(other)
    fall_quiet(server, paused)


@pytest.mark.parametrize("order", ["pause", "cancel"])
def test_a_lock_that_restarts_between_two_rounds_forgets_no_order(
    server, script, monkeypatch, order
):
    async def round_after_a_restart(self, asked, work, jobs, real=TaskWorker._round):
        if len(jobs) == 1 and not restarts:
            restarts.append(lock_of(server)._incarnation.end(UnavailableError("it died")))
        return await real(self, asked, work, jobs)

    restarts = []
    monkeypatch.setattr(TaskWorker, "_round", round_after_a_restart)
    campaign_id = playing_on_0_with_1_queued(server, script)
    getattr(server.client, order)(campaign_id)
    script.gate.set()
    until(lambda: restarts)
    fall_quiet(server, campaign_id)
    assert not server.finish(server.submit([TUNE], "0")).needs_a_person
    assert len(script.played) == 2


def test_a_hold_keeps_queued_jobs_and_later_rounds_waiting(server, script):
    campaign_id = playing_on_0_with_1_queued(server, script)
    with ThreadPoolExecutor() as threads:
        held = threads.submit(server.client.by_hand.hold, "0-1")
        until(lambda: server.client.stored("0")["0"].held_by)
        assert not held.done()
        script.gate.set()
    assert not server.finish(server.submit([TUNE], "2")).needs_a_person
    assert script.played[1:] == ["2"]
    server.client.by_hand.release("0-1")
    assert not server.finish(campaign_id).needs_a_person


def test_a_pause_outlasts_the_timeout_of_a_step_but_not_the_grant(server, script):
    plan = {"step_timeout_seconds": 0.7, "grant": {"expires_in_seconds": 2}}
    campaign_id = playing_on_0_with_1_queued(server, script, **plan)
    server.client.pause(campaign_id)
    script.gate.set()
    assert all("expired" in q.reason for q in server.finish(campaign_id).qubits.values())
    assert len(script.played) == 1


def test_an_answer_does_not_end_an_operators_pause(server, script):
    script.then(failure("BROKEN"))
    with server.client.by_hand.holding("2"):
        campaign_id = server.submit([TUNE], "0,2", grant={"max_actions": 8})
        until(lambda: [q for q in server.client.questions() if q.campaign_id == campaign_id])
        server.client.pause(campaign_id)
    question_id = server.question_on("0").question_id
    with pytest.raises(ConflictError, match="resume it first"):
        server.client.answer(question_id, grant={"max_actions": 9})
    assert "is still paused" in cli(server, "answer", question_id, "A cable was loose.")
    fall_quiet(server, campaign_id)
    assert (server.client.status(campaign_id).status, script.played) == ("paused", ["0"])
    server.client.resume(campaign_id)
    assert not server.finish(campaign_id).needs_a_person


def test_an_operator_takes_over_the_pause_of_a_failing_campaign(make_server, script):
    server = make_server()
    script.then(failure("BROKEN"))
    for qubit in "1234567":
        script.then(*[failure("NOISY")] * 20, qubit=qubit)
    campaign_id = server.submit([TUNE], "0-7", max_node_executions=8, max_node_visits=8)
    server.client.wait(campaign_id, quiet=True)
    fall_quiet(server, campaign_id)
    ok(server.post(f"/campaigns/{campaign_id}/pause", {"reason": "I am at the rack"}))
    first, *_ = until(lambda: [each for each in server.client.questions() if each.target])
    assert server.client.answer(first.question_id).paused
    script.queued.clear()
    server.client.resume(campaign_id)
    assert not server.finish(campaign_id).needs_a_person


def test_a_quarantine_is_cleared_on_the_server_that_the_environment_names(server, tmp_path):
    cli(server, "clear-quarantine", "--state", str(tmp_path / "elsewhere"))
    assert "quarantine_cleared" in str(server.audit())


def test_a_pause_on_ray(shared_ray, make_server):
    setup = {"task_folders": [], "use_ray": True, "runner_actors": 1, "time_scale": 0.3}
    server = make_server("twin-16", setup=setup)
    campaign_id = server.submit([{"task": "CheckRabi"}], "mux:0")
    ledger = server.service.host_config.storage.open_to_read()
    until(lambda: ledger.streams("job/"), timeout_s=120)
    server.client.pause(campaign_id)
    begun = len(ledger.streams("job/"))
    fall_quiet(server, campaign_id)
    assert len(ledger.streams("job/")) <= begun + 1  # One may have been on its way to the device.
    server.client.resume(campaign_id)
    report = server.finish(campaign_id)
    assert not report.needs_a_person
    assert sum(len(q.jobs) for q in report.qubits.values()) == len(ledger.streams("job/")) > begun
    ledger.close()


def test_a_hold_and_a_cancel_on_ray(shared_ray, make_server):
    setup = {"task_folders": [], "use_ray": True, "runner_actors": 1, "time_scale": 0.3}
    server = make_server("twin-16", setup=setup)
    campaign_id = server.submit([{"task": "CheckT1"}], "mux:0")
    with closing(server.service.host_config.storage.open_to_read()) as ledger:
        until(lambda: ledger.streams("job/"), timeout_s=120)
        with server.client.by_hand.holding("mux:0"):
            begun = ledger.streams("job/")
            assert server.client.by_hand.measure("CheckRabi", 15).status == "SUCCESS"
            others = len(ledger.streams("job/")) - len(begun)
            assert others == len(server.client.results("15")[0].jobs)
            server.client.cancel(campaign_id)
        assert len(server.finish(campaign_id).needs_a_person) == 4
        assert len(ledger.streams("job/")) == len(begun) + others
