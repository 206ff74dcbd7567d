"""What the pages are drawn from, and the report's file, without a browser."""

import base64
import gzip
import json
import os
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise

import numpy as np
import pytest

from qubitune.api.web.report import figures as report_figures
from qubitune.api.web.report.figure_maker import FigureMaker
from qubitune.engine.records.journal import load_session
from qubitune.ledger.storage import Storage
from qubitune.ledger.streams import campaign_entries
from qubitune.tasks.task import Finding, Trace
from tests.api.rest.harness import DRIVE, TUNE, cli, ok, until
from tests.support.rig import OPERATOR, Rig, scripted_chip
from tests.support.scripted import failure, success

REASON = 'The qubit\'s line is "dead".'


@pytest.fixture
def server(make_server, script):
    """Qubit 0 stops and then passes, 1 does the reverse, and 2 is in the first campaign alone."""
    server = make_server()
    trace = Trace("Line", "GHz", 8 + 1e-7 * np.arange(3), np.array([1, 2, np.nan]) / 3e9)
    script.then(failure("BROKEN"), success(qubit_frequency=5.02))
    script.then(None, Finding("BROKEN", REASON, traces=(trace,)), qubit="1")
    server.first = server.finish(server.submit([TUNE], "0-2")).campaign_id
    server.second = server.finish(server.submit([TUNE], "0-1")).campaign_id
    return server


def states(view):
    return [qubit["state"] for qubit in view["qubits"][:4]]


def report(server, *options):
    out = server.state.parent / "reports" / "today.html"
    cli(server, "report", "--state", str(server.state), "--out", str(out), *options)
    return out.read_text()


def unpacked(html, name):
    packed = re.search(f'id="packed/{name}">(.*?)<', html)[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def test_the_map_shows_each_qubits_health_or_one_campaign(server):
    latest = server.get("/console/overview")
    assert states(latest) == ["suspect", "failed", "good", "uncalibrated"]
    assert latest["qubits"][1]["cause"] == "Tune: BROKEN"
    assert len({tuple(qubit["place"]) for qubit in latest["qubits"]}) == 8
    first = server.get("/console/overview", campaign=server.first)
    assert states(first) == ["stopped", "doubted", "passed", "idle"]
    assert first["qubits"][0]["values"] == {}
    assert server.send("GET", "/console/overview?campaign=none").status_code == 404


def test_a_qubit_that_goes_on_under_a_new_grant_shows_its_whole_way(server):
    answer = {"grant": {"max_actions": 5}}
    going_on = ok(server.post(f"/questions/{server.question_on('1').question_id}/answer", answer))
    server.finish(going_on["campaign_id"])
    assert states(server.get("/console/overview"))[1] == "good"
    measurements = server.get("/console/qubits/1")["plans"][0]["measurements"]
    judged = [[e["assessment"]["status"] for e in each["evaluations"]] for each in measurements]
    assert judged == [["BROKEN"], ["SUCCESS"]]
    (lane,) = server.get("/console/timeline")["lanes"]
    assert [job[:4] for job in lane["jobs"]] == [["1", 0, 0, 0]]


def test_the_report_is_of_the_latest_campaign_with_reasons_as_text_and_what_changed(server):
    html = report(server)
    assert REASON in html and "1 of 2 qubits passed" in html
    recovered, broken = unpacked(html, "changes")["qubits"]
    assert (recovered["was"], recovered["state"]) == ("failed", "passed")
    assert (broken["was"], broken["state"]) == ("good", "stopped")
    moved = "moved far, from 5 to 5.02 GHz"
    assert recovered["values"] == {"qubit_frequency": [5.02, 1e-6, None, moved, "measured", 5.0]}
    assert f"Q0 note: qubit_frequency {moved}" in html
    (traces,) = unpacked(html, "figures/1").values()
    (panel,) = traces["panels"]
    assert (panel["x"]["label"], panel["y"]["label"]) == ("GHz - 8 (10⁻⁹)", "signal (10⁻¹²)")
    assert panel["layers"] == [{"style": "points", "x": [0, 100], "y": [333.3, 666.7], "colour": 0}]
    assert "2 of 3 qubits passed" in report(server, "--campaign", server.first)

    shutil.rmtree(server.state / "raw")
    (traces,) = unpacked(report(server), "figures/1").values()
    assert traces["error"].startswith("no raw data")


@pytest.mark.parametrize("ends", [False, True], ids=["whole", "ended early"])
def test_a_second_process_makes_the_same_figures(server, monkeypatch, ends):
    results = {"1": {each.action_id: each.result for each in _actions(server, "1")}}
    raw_data = Storage.at(server.state).raw_data
    here = {"1": report_figures.packed_figures(raw_data, results["1"])}
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    with closing(FigureMaker(raw_data, events=10**6)) as maker:
        if ends:
            maker._process.kill()
        else:
            monkeypatch.delattr(report_figures, "packed_figures")
        maker.begin(results)
        maker._asking.join()
        assert maker.packed() == here


def _actions(server, qubit):
    with closing(Storage.at(server.state).open_to_read()) as ledger:
        state, _ = load_session(ledger, campaign_entries(ledger)[-1].session_id)
    (action,) = (each for each in state.actions.values() if each.proposal.qid == qubit)
    assert action.result.traces
    return [action]


def test_a_report_that_cannot_be_written_is_bad_input_and_harms_nothing(server, tmp_path):
    notes, out = tmp_path / "chip.yaml", str(tmp_path / "out.html")
    notes.write_text("mine")
    for options in (
        ("--state", str(tmp_path / "nowhere"), "--out", out),
        ("--state", str(server.state), "--out", out, "--campaign", "c-1"),
        ("--state", str(server.state), "--out", str(notes)),
        ("--state", str(server.state), "--out", str(tmp_path)),
    ):
        assert cli(server, "report", *options, "--json", status=2)["error"]
    assert notes.read_text() == "mine"
    assert sorted(each.name for each in tmp_path.iterdir()) == ["chip.yaml", "state"]


def test_the_page_is_open_and_may_run_nothing_but_its_own_script(server):
    reply = server.send("GET", "/", token=None)
    assert reply.status_code == 200 and server.chip_id not in reply.text
    policy = reply.headers["content-security-policy"]
    assert re.search(r"default-src 'none'; script-src 'sha256-[^ ]+';", policy)
    assert "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert "connect-src &#39;none&#39;" in report(server)


def test_chip_time_is_given_with_the_part_in_which_the_hardware_played(make_server, script):
    server = make_server()
    script.gate.clear()
    campaign_id = server.submit([TUNE, DRIVE], "0-3")
    until(script.entered.is_set)
    server.client.pause(campaign_id)
    script.gate.set()
    until(lambda: server.client.status(campaign_id).hardware_quiet)
    server.client.resume(campaign_id)
    report = server.finish(campaign_id)
    jobs = [job for qubit in report.qubits.values() for job in qubit.jobs]
    edges = sorted({edge for job in jobs for edge in job})
    idle_s = sum(
        late - early
        for early, late in pairwise(edges)
        if not any(start <= early and late <= end for start, end in jobs)
    )
    assert idle_s > 0 and report.chip_seconds == pytest.approx(edges[-1])
    assert report.played_seconds == pytest.approx(report.chip_seconds - idle_s)
    assert f"played for {report.played_seconds:.1f} s" in cli(server, "status", campaign_id)
    assert f"({report.played_seconds:.0f} s playing)" in cli(server, "status", "--list")


def test_a_revoked_agents_plan_stops_waiting_and_its_measurements_leave_the_inbox(make_server):
    server = make_server()
    agent = server.session(autonomy="confirm_each")
    loose = agent.propose(qid="1")
    campaign_id = server.submit([TUNE], token=agent.token, planner="fixed")
    until(lambda: len(server.get("/console/inbox")["confirmations"]) == 2)
    server.client.revoke_token(agent.name)
    assert server.get("/console/inbox")["confirmations"] == []
    assert "has been revoked" in server.finish(campaign_id).qubits["0"].reason
    ok(server.post(f"{agent.path}/actions/{loose['action_id']}/confirm"), 403)
    assert server.get("/console/qubits/1")["steps"][0]["status"] == "declined"


def test_the_server_answers_while_a_campaign_is_replayed_for_its_first_view(server, monkeypatch):
    ok(server.post(f"/agent-sessions/{server.client.status(server.first).session_id}/cancel"))
    server.audit()
    server.stop()
    server.start()
    replaying, may_end = threading.Event(), threading.Event()

    def slowly(*arguments):
        replaying.set()
        assert may_end.wait(30)
        return load_session(*arguments)

    monkeypatch.setattr("qubitune.engine.service.sessions.load_session", slowly)
    with ThreadPoolExecutor() as threads:
        view = threads.submit(server.get, "/console/timeline", campaign=server.first)
        assert replaying.wait(30)
        assert server.get("/console/masthead")["chip_id"] == server.chip_id
        may_end.set()
        assert view.result()["campaign"]["targets"] == ["0", "1", "2"]


def test_the_timeline_counts_what_a_gate_refused_as_failed(make_server, script):
    server = make_server()
    script.then(success(qubit_frequency=50.0))
    server.finish(server.submit([TUNE], "0-1", planner="fixed"))
    (lane,) = server.get("/console/timeline")["lanes"]
    assert {job[0]: job[2] for job in lane["jobs"]} == {"0": 1, "1": 0}


def test_a_paused_campaign_that_no_server_started_stays_in_view(make_server, script, tmp_path):
    rig = Rig(tmp_path / "state", chip := scripted_chip())
    script.gate.clear()
    rig.submit([TUNE, DRIVE])
    rig.session.campaigns.pause(rig.campaign_id, OPERATOR)
    script.gate.set()
    rig.stop()
    server = make_server(chip)
    server.finish(server.submit([TUNE]))
    cards = server.get("/console/overview")["campaigns"]
    assert [card["status"] for card in cards] == ["finished", "paused"]
