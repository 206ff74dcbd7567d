"""A watch on a server, over two qubits of a twin that share no hardware."""

import asyncio
import json
import shutil
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from qubitune import BadInputError, Client, Records
from qubitune.api.cli.main import app
from qubitune.api.mcp.tools import AgentTools
from qubitune.api.terminal import progress
from qubitune.engine.service.watch import keeper, other_work, standing_watch
from qubitune.engine.watch import clock, watcher
from qubitune.engine.watch.watch_session import WatchSession
from qubitune.ledger.storage import Storage
from qubitune.ledger.transfer.copy import copy_storage
from qubitune.model.errors import ConflictError, ForbiddenError, NotFoundError
from tests.api.rest.harness import Server, cli, ok, until
from tests.api.rest.test_webhook import Handler, Receiver

TWIN, BOTH = {"task_folders": []}, "0,15"
T1 = {"nodes": [{"task": "CheckT1"}], "planner": "fixed"}
HOUR_S = 3600


@pytest.fixture(scope="module")
def tuned_up(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("tuned") / "state", "twin-16", TWIN)
    server.client.run("tuneup", BOTH, quiet=True)
    server.stop()
    return server.state


@pytest.fixture
def serve(tuned_up, tmp_path, make_server, monkeypatch):
    for module in (clock, watcher, keeper, standing_watch):
        monkeypatch.setattr(module, "LOOK_EVERY_S", 0.01)
    shutil.copytree(tuned_up, tmp_path / "state")

    def start(speed=1.0, faults=(), **options):
        setup = TWIN | {"placed_faults": faults}
        return make_server("twin-16", setup=setup, watch_speed=speed, **options)

    return start


def looks(server, qubit):
    return server.get(f"/watch/readings/{qubit}", limit=1)["total"]


def looks_again(server, qubit, times=1):
    before = looks(server, qubit)
    until(lambda: looks(server, qubit) >= before + times)


def is_left_alone(server, qubit, other):
    """While the watch goes on looking at the other."""
    looks_again(server, other)
    before = looks(server, qubit)
    looks_again(server, other, 4)
    return looks(server, qubit) == before


def is_quiet(server):
    return server.client.status().hardware_quiet


class Listener(Handler):
    def do_POST(self):
        self.server.heard.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(204)
        self.end_headers()


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        receiver.RequestHandlerClass = Listener
        receiver.open()
        yield receiver
        receiver.shutdown()


def test_it_mends_a_jump_outlives_a_restart_and_tells_each_thing_once(serve, receiver, tmp_path):
    server = serve(20_000, ["0:detuned=300kHz"], webhook=receiver.url)
    client, before = server.client, server.value(0, "qubit_frequency")
    started = client.start_watch(BOTH, hours=2, drift=False)
    until(lambda: len(receiver.heard) >= 2)
    reached_s = client.watch_events()[-1].at_s
    server.stop()
    server.start()
    assert client.watch_status().now_s >= reached_s
    until(lambda: receiver.heard[-1]["kind"] == "watch_ended")
    kinds = ["left_spec", "regained_spec", "question_asked", "watch_lapsing", "watch_ended"]
    assert [each["kind"] for each in receiver.heard] == kinds
    assert (receiver.heard[0]["targets"], receiver.heard[0]["watch_id"]) == (
        ["0"],
        started.watch_id,
    )
    assert "simulated" in receiver.heard[0]["reason"]
    assert abs(server.value(0, "qubit_frequency") - before) == pytest.approx(300e-6, abs=50e-6)
    status = client.watch_status()
    assert (status.status, status.hours, status.out_of_spec) == ("ended", 2, {})
    assert client.questions() == []
    assert server.get("/agent-sessions")["total"] == 1  # The tune-up's.

    events = client.watch_events()
    assert client.watch_events(-2) == events[-2:]
    mended = next(each for each in events if each.kind == "recalibrated")
    assert "qubit_frequency" in client.result(mended.result_id).committed
    tools = AgentTools(Client(server.url, agent_on(server, "0").token))
    assert (tools.read_watch()["watched"], tools.read_watch()["out_of_spec"]) == (2, {})
    assert [each["kind"] for each in tools.list_watch_events(limit=1)["events"]] == ["ended"]
    assert {each["target"] for each in tools.list_watch_events("Q00")["events"]} == {"0"}

    copy_storage(source := Storage.at(server.state, None), copy := Storage.at(tmp_path / "c", None))
    with closing(source.open_to_read()) as one, closing(copy.open_to_read()) as other:
        streams = one.streams("watch")
        assert len({each.partition("/")[0] for each in streams}) == 6
        assert [one.read(each) for each in streams] == [other.read(each) for each in streams]
    Records(state=tmp_path / "c").export(tmp_path / "out", raw=False)
    watches, log, readings = (
        pq.read_table(tmp_path / f"out/{name}.parquet").to_pylist()
        for name in ("watches", "watch_events", "watch_readings")
    )
    assert [(row["qubit"], row["status"]) for row in watches] == [("0", "ended"), ("15", "ended")]
    assert [(row["kind"], row["qubit"]) for row in log] == [(e.kind, e.target) for e in events]
    assert [
        (row["value"], row["error"])
        for row in readings
        if (row["qubit"], row["parameter"]) == ("0", "qubit_frequency")
    ] == [found for r in client.watch_readings(0) if (found := r.values.get("qubit_frequency"))]


def agent_on(server, qubit, **policy):
    bounds = {name: {"minimum": 0, "maximum": 500} for name in ("t1", "t1_scatter")}
    return server.session(
        qids=[qubit], allowed_tasks=["CheckT1"], allowed_overrides=bounds, **policy
    )


def test_holds_campaigns_and_agents_come_first(serve, monkeypatch):
    server = serve(50_000)
    client = server.client
    client.start_watch(BOTH, hours=8000, drift=False)
    assert client.run(T1, "0", quiet=True).qubits["0"].transition == "pass"
    with client.by_hand.holding("0"):
        assert is_left_alone(server, 0, 15)
        assert not is_quiet(server)
        with client.by_hand.holding("15"):
            until(lambda: is_quiet(server))
    looks_again(server, 0)

    agent = agent_on(server, "15")
    measured = agent.measure("CheckT1", "15")
    assert is_left_alone(server, 15, 0)
    ok(agent.commit(measured))
    monkeypatch.setattr(other_work, "RECENT", timedelta(0))
    looks_again(server, 15)

    waiting = agent_on(server, "15", autonomy="confirm_each")
    campaign_id = ok(server.post("/campaigns", {"plan": T1}, waiting.token))["campaign_id"]
    ok(server.post(f"/campaigns/{campaign_id}/pause", {}, waiting.token))
    assert is_left_alone(server, 15, 0)
    client.resume(campaign_id)
    client.pause(campaign_id)
    until(lambda: is_quiet(server))
    until(lambda: client.watch_status().waits_for == "other work on the chip")
    before, later_s = looks(server, 0), client.watch_status().now_s + 2 * HOUR_S
    until(lambda: client.watch_status().now_s > later_s)
    assert looks(server, 0) == before
    client.cancel(campaign_id)
    looks_again(server, 15)
    client.stop_watch()
    until(lambda: is_quiet(server))


def test_a_scheduler_offers_and_refuses_time_and_can_do_no_more(serve):
    server = serve(50_000)
    operator, scheduler = server.client, Client(server.url, server.token("scheduler").secret)
    with pytest.raises(ConflictError, match="no watch"):
        scheduler.add_window("offer", end=60)
    operator.start_watch(BOTH, hours=8000, drift=False, only_when_offered=True)
    until(lambda: operator.watch_status().waits_for)
    assert operator.watch_status().probes == 0
    refusal = scheduler.add_window("refuse", end=1e7, targets="Q00", reason="<b>circuits</b>")
    offer = operator.add_window("offer", end=datetime.now(UTC) + timedelta(seconds=100))
    assert offer.end_s - offer.start_s == pytest.approx(100 * 50_000, rel=0.05)
    looks_again(server, 15, 3)
    assert (looks(server, 0), scheduler.watch_status().windows) == (0, (refusal, offer))
    scheduler.withdraw_window(refusal.window_id)
    looks_again(server, 0)
    for deed in (scheduler.stop_watch, lambda: scheduler.withdraw_window(offer.window_id)):
        with pytest.raises(ForbiddenError):
            deed()
    with pytest.raises(NotFoundError):
        scheduler.withdraw_window(refusal.window_id)
    far = "2099-01-01T00:00Z"
    for wrong, path in [
        ({"start": 9, "end": 8}, "end"),
        ({"end": "2020-01-01T00:00Z"}, "end"),
        ({"end": "2099-01-01T00:00"}, "end"),
        ({"start": "3600", "end": far}, "start"),  # As a Unix time, it would have opened at once.
        ({"start": 4e7, "end": far}, "start"),
        ({"end": far, "targets": ""}, "targets"),
    ]:
        refused = ok(server.post("/watch/windows", {"kind": "offer"} | wrong), 422)
        assert {each["path"] for each in refused["problems"]} == {path}


def test_a_new_order_keeps_off_the_time_that_was_refused_before_it(serve):
    server = serve(50_000)
    client = server.client
    client.start_watch(BOTH, hours=8000, only_when_offered=True)
    first = client.add_window("refuse", end=1e7, targets="15")
    client.stop_watch()
    refusal = client.add_window("refuse", start=datetime(1, 1, 2, tzinfo=UTC), end=1e7, targets="0")
    assert refusal.start_s >= first.start_s
    client.withdraw_window(first.window_id)
    assert client.start_watch(BOTH, hours=8000, drift=False).windows == (refusal,)
    looks_again(server, 15)
    assert looks(server, 0) == 0


def test_a_withdrawn_offer_ends_the_wave_that_it_let_begin(serve, monkeypatch):
    server, measure, waves = serve(), WatchSession.measure, []

    async def measure_slowly(session, proposals):
        actions = await measure(session, proposals)
        waves.append(session)
        while not session.is_cancelled:
            await asyncio.sleep(0.01)
        return actions

    monkeypatch.setattr(WatchSession, "measure", measure_slowly)
    server.client.start_watch("0", only_when_offered=True)
    offer = server.client.add_window("offer", end=HOUR_S)
    (wave,) = until(lambda: waves)
    assert not wave.is_cancelled
    server.client.withdraw_window(offer.window_id)
    until(lambda: wave.is_cancelled)


def test_a_person_is_asked_before_it_lapses_and_a_revoked_approval_ends_it(serve, receiver):
    server = serve(webhook=receiver.url)
    token = server.token("operator")
    night = Client(server.url, token.secret)
    server.client.start_watch(BOTH, drift=False)
    until(lambda: looks(server, 0))
    for deed in ("dismiss", "answer"):
        server.client.renew_watch(1)
        (question,) = until(server.client.questions)
        assert server.get("/console/inbox")["questions"][0]["text"] == question.text
        ok(server.post(f"/questions/{question.question_id}/{deed}", {}, token.secret))
        hours_left = night.watch_status().hours_left
        assert hours_left == pytest.approx(24 if deed == "answer" else 1, rel=0.01)
    closed = server.get("/questions", status="any")["items"]
    assert [each["status"] for each in closed] == ["answered", "dismissed"]
    server.client.revoke_token(token.name)
    assert server.client.watch_status().status == "stopped"
    until(lambda: receiver.heard and receiver.heard[-1]["kind"] == "watch_stopped")
    assert "revoked" in receiver.heard[-1]["reason"]


def test_a_watcher_that_raises_is_announced_once_and_started_again(
    serve, receiver, monkeypatch, caplog
):
    monkeypatch.setattr(keeper, "_FIRST_PAUSE_S", 0.05)
    server, mended, next_wave = serve(webhook=receiver.url), threading.Event(), watcher.next_wave
    monkeypatch.setattr(
        watcher, "next_wave", lambda *a: next_wave(*a) if mended.is_set() else 1 / 0
    )
    server.client.start_watch(BOTH)
    assert "division" in until(lambda: server.client.watch_status().trouble)
    until(lambda: caplog.text.count("the watch has failed") >= 2 and receiver.heard)
    mended.set()
    until(lambda: looks(server, 0))
    assert server.client.watch_status().trouble == ""
    (told,) = (each for each in server.audit() if each["kind"] == "watch_failing")
    assert "division" in told["reason"] and receiver.heard[0]["reason"] == told["reason"]


def test_an_order_is_refused_before_anything_runs(serve, monkeypatch):
    server = serve()
    for body, status, words in [
        ({"targets": "3"}, 409, "tuneup"),
        ({"targets": "99"}, 422, "99"),
        ({"apply": True}, 409, "--folder"),
        ({"spec": "spec.yaml"}, 422, "spec"),
        ({"spec": {"groups": {"mux:9": {}}}}, 422, "mux:9"),
        ({"hours": 1e9}, 422, "hours"),
    ]:
        assert words in ok(server.post("/watch", body), status)["detail"]
    shown = []
    monkeypatch.setattr(progress, "approves", shown.append)
    server.client.chip = server.client.chip.model_copy(update={"simulated": False})
    with pytest.raises(BadInputError, match="not approved"):
        server.client.start_watch(BOTH)
    assert shown and server.send("GET", "/watch").status_code == 404
    server.client.start_watch(BOTH, yes=True)
    assert "stop or renew" in ok(server.post("/watch", {}), 409)["detail"]


def test_commands_reach_the_servers_watch_and_can_stop_it_without_one(serve, tmp_path):
    server = serve()
    (spec := tmp_path / "spec.yaml").write_text("groups: {Q15: {min_readout_fidelity: 0.9999}}")
    checked = cli(server, "check", "--targets", BOTH, "--spec", str(spec), "--json", status=3)
    assert [each["in_spec"] for each in checked["targets"].values()] == [True, False]
    assert looks(server, 0) == 0  # Another spec than the chip's changes nobody's view of it.
    assert not server.client.check(BOTH).out_of_spec
    assert looks(server, 0) == 1
    assert "24 more simulated h" in cli(server, "watch", "--targets", "0")
    until(lambda: server.client.watch_status().probes)
    before = looks(server, 15)
    assert not server.client.check("15").out_of_spec
    assert looks(server, 15) == before  # Only the watch writes what it knows.
    renewed = cli(server, "watch", "--renew", "--hours", "30", "--json")
    assert renewed["hours_left"] == pytest.approx(30, abs=0.01)
    assert "1 of 1 qubit" in cli(server, "watch", "--status")
    for wrong in (["--fault", "0:dead"], ["--resume"], ["--stop", "--renew"]):
        cli(server, "watch", *wrong, status=2)
    server.stop()
    stop = ["watch", "--stop", "--state", str(server.state), "--json"]
    assert json.loads(CliRunner().invoke(app, stop).stdout)["status"] == "stopped"
    server.start()
    until(lambda: server.audit()[-1]["kind"] == "watch_stopped")
    assert server.client.watch("0", hours=1e-5, quiet=True).status == "ended"


@pytest.mark.parametrize("is_stopped", [False, True])
def test_it_commits_nothing_after_work_or_a_stop_that_came_as_its_measurement_ended(
    serve, monkeypatch, is_stopped
):
    server, measure = serve(50_000, ["0:detuned=300kHz"]), WatchSession.measure
    agent, client = agent_on(server, "0"), server.client
    interrupt = client.stop_watch if is_stopped else lambda: agent.propose("CheckT1", "0")

    async def measure_then_be_interrupted(session, proposals):
        actions = await measure(session, proposals)
        if proposals[0].task_name == "CheckRamsey":
            await asyncio.to_thread(interrupt)
        return actions

    monkeypatch.setattr(WatchSession, "measure", measure_then_be_interrupted)
    monkeypatch.setattr(watcher, "LOOK_EVERY_S", 60)
    client.start_watch("0", hours=8000, drift=False)
    until(lambda: is_quiet(server) or client.watch_status().waits_for == "other work on the chip")
    assert client.watch_status().commits == 0
