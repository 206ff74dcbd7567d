"""A person's verdict, and what a rejection stops."""

import json
from unittest.mock import patch

import pytest
from typer.testing import CliRunner

from qubitune import Records, Verdicts
from qubitune.api.cli.main import app
from qubitune.engine.records.commit_lookup import values_in_force
from qubitune.engine.records.verdicts import record_verdict
from qubitune.ledger.verdicts import VerdictLog
from qubitune.model.errors import ForbiddenError
from qubitune.model.session.verdict import VerdictRequest
from tests.api.rest.harness import TUNE, Server, ok
from tests.support.rig import Rig, catalog_of
from tests.support.scripted import failure, success


@pytest.fixture
def book(tmp_path):
    return Verdicts(state=tmp_path / "state")


def test_a_rejection_stops_the_commit_in_a_live_session_for_good(rig, book):
    rig.open()
    agreed, rejected = rig.measure(qid="0"), rig.measure(qid="1")
    book.agree(agreed.action_id)
    book.correct(rejected.action_id, "other", "two peaks")
    book.correct(rejected.action_id, "SUCCESS")
    assert rig.commit(agreed).status == "committed"
    refused = rig.commit(rejected)
    assert refused.status == "failed" and "OTHER (two peaks)" in refused.reason
    assert rig.commit(rig.measure(qid="1")).status == "committed"


def test_a_rejection_that_lands_during_the_commit_still_stops_it(rig, book):
    rig.open()
    action, look = rig.measure(), VerdictLog.rejection

    def then_reject(log, action_id):
        found = look(log, action_id)
        book.correct(action_id, "OTHER")
        return found

    with patch.object(VerdictLog, "rejection", then_reject):
        assert rig.commit(action).status == "failed"


def test_a_commit_that_lands_during_the_rejection_is_marked(rig, book):
    rig.open()
    action, add = rig.measure(), VerdictLog.addition
    request = rig.commit_request(action)

    def after_a_commit(log, verdict):
        rig.session.actions.commit(request, rig.agent)
        return add(log, verdict)

    with patch.object(VerdictLog, "addition", after_a_commit):
        assert book.correct(action.action_id, "OTHER").marked_suspect == ("qubit_frequency",)


def test_a_rejected_value_is_suspect_and_never_applied_even_after_a_revert(rig, book, script):
    rig.open()
    script.then(success(qubit_frequency=5.01))
    action = rig.measure()
    commit_id, hardware_id = rig.commit(action).commit_id, rig.host.host_config.hardware_id
    assert values_in_force(rig.host.ledger, hardware_id, [commit_id]).values
    book.correct(action.action_id, "OTHER")
    values = rig.stored().values
    assert values["qubit_frequency"].doubt.startswith("was rejected by")
    assert values["control_amplitude"].doubt.startswith("rests on qubit_frequency, which was rej")
    standing = values_in_force(rig.host.ledger, hardware_id, [commit_id])
    assert not standing.values and "rejected by" in standing.outdated[0]
    rig.commit(rig.measure())
    assert not rig.stored().values["qubit_frequency"].suspect
    assert book.report().rejected_commits[0].still_stored == ()
    revert = Records(state=rig.lab.storage.directory).revert(0, commit_id)
    assert revert.values["qubit_frequency"].suspect
    assert not values_in_force(rig.host.ledger, hardware_id, [revert.commit_id]).values


def test_an_agent_gives_no_verdict(rig):
    rig.open()
    action_id, request = rig.measure().action_id, VerdictRequest(agrees=True)
    with pytest.raises(ForbiddenError):
        record_verdict(rig.host.ledger, rig.state, action_id, request, rig.agent, dict)


def test_the_commands_work_on_an_ended_session_with_no_server(tmp_path, script):
    rig = Rig(tmp_path)
    script.then(failure("NOISY"))
    rig.run_one(TUNE)
    rig.stop()

    def run(*arguments, status=0):
        with patch("qubitune.tasks.catalog.load_catalog", catalog_of):
            result = CliRunner().invoke(app, [*arguments, "--state", str(tmp_path)])
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.output

    assert "nothing to compare" in run("agreement")
    noisy, good = (r["evaluations"][0] for r in run("evaluations", "--json")["results"])
    assert "Recorded NOISY" in run("verdict", noisy["evaluation_id"], "--agree")
    assert "did you mean 'BROKEN'" in run("verdict", good["action_id"], "--status=brokn", status=2)
    assert "either" in run("verdict", good["action_id"], "--agree", "--status=LOST", status=2)
    assert "lists them" in run("verdict", "s-none.e1.1", "--agree", status=2)
    for _ in range(2):
        said = run("verdict", good["evaluation_id"], "--status=off centre", "--note=\x1b[2J[b]")
        assert "Marked suspect: qubit_frequency" in said
    assert len(run("verdict", good["action_id"], "--json")["verdicts"]) == 1
    assert "\\x1b[2J[b]" in run("verdict", good["action_id"])
    assert "1 of 1 results" in run("evaluations", "--disputed")
    report = run("agreement", "--campaign", rig.campaign_id, "--json")
    (pair,), (case,) = report["agreements"], report["rejected_commits"]
    assert (pair["agreement"], pair["confusion"]["OFF_CENTRE"]["SUCCESS"]) == (0.5, 1)
    assert case["parameters"] == case["still_stored"] == ["qubit_frequency"]
    assert "rejected by a person: 1" in run("agreement")


def test_verdicts_over_rest_wake_no_actor(tmp_path, script):
    rig = Rig(tmp_path)
    rig.run_one(TUNE)
    (execution,) = rig.executions
    rig.stop()
    server = Server(tmp_path, rig._chip)
    try:
        review = server.get(f"/task-results/{execution.task_id}/review")
        assert review["statuses"][0] == "SUCCESS" and "LOST" in review["statuses"]
        path = f"/evaluations/{review['evaluations'][0]['evaluation_id']}"
        for body in ({}, {"agrees": False}, {"agrees": False, "status": "MADE_UP"}):
            assert server.post(f"{path}/verdicts", body).status_code == 422
        viewer = server.token("viewer").secret
        assert server.post(f"{path}/verdicts", {"agrees": True}, viewer).status_code == 403
        ok(server.post(f"/task-results/{execution.task_id}/verdicts", {"agrees": True}), 201)
        given = ok(server.post(f"{path}/verdicts", {"agrees": False, "status": "LOST"}), 201)
        assert server.get(f"{server.chip}/qubits/0")["values"]["qubit_frequency"]["suspect"]
        assert server.get(f"{path}/review")["verdicts"][1] == given
        assert server.get("/verdicts", viewer, start=1)["items"] == [given]
        assert server.get("/agreement", viewer)["rejected_commits"][0]["verdict"] == given
        assert server.service.sessions.awake == []
    finally:
        server.stop()
