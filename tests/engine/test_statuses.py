"""Every status can be reached, and means what it says."""

import asyncio
import time

import pytest

from qubitune.engine.core.evaluator import Judgement
from qubitune.engine.records.summaries import kept_summary, summarise
from qubitune.hardware.backend import InstrumentError
from qubitune.model.errors import ConflictError, ForbiddenError
from qubitune.model.session.evaluation import Assessment
from tests.support.rig import OPERATOR
from tests.support.scripted import failure

TUNE = {"id": "tune", "task": "Tune"}


def test_asking_for_a_person_and_stopping_work_with_the_budget_spent(rig):
    session = rig.open(max_actions=1)
    rig.propose()
    assert "budget" in rig.propose().reason
    assert rig.propose(None, None, action_type="request_human").decision == "authorized"
    assert session.view().status == "waiting_for_human"
    with pytest.raises(ConflictError, match="waiting_for_human"):
        rig.propose()
    with pytest.raises(ForbiddenError):
        session.answer(rig.agent, "go on")
    session.answer(OPERATOR, "go on")
    assert session.view().status == "active"
    rig.propose(None, None, action_type="complete_session")
    assert (session.view().status, session.view().actions_used) == ("completed", 1)


def test_a_read_after_the_expiry_ends_the_session(rig):
    session = rig.open(expires_in_seconds=0.05)
    time.sleep(0.06)
    assert session.view().status == rig.state.status == "expired"
    with pytest.raises(ConflictError, match="expired"):
        rig.propose()


def test_an_execution_is_queued_then_runs_and_a_cancelled_one_never_plays(rig, script):
    session = rig.open()
    script.gate.clear()
    first, second = rig.propose(qid="0"), rig.propose(qid="1")
    assert first.execution_status == "not_started"
    session.actions.execute(first.action_id, rig.agent)
    assert script.entered.wait(30)
    session.actions.execute(second.action_id, rig.agent)
    assert [action.execution_status for action in session.actions.page()] == ["running", "queued"]
    session.cancel(OPERATOR)
    script.gate.set()
    ended = [session.actions.get(action.action_id, wait_s=30) for action in (first, second)]
    assert [action.execution_status for action in ended] == ["completed", "cancelled"]
    assert (session.view().status, script.played) == ("cancelled", ["0"])
    with pytest.raises(ConflictError, match="cancelled"):
        rig.commit(ended[0])


def test_an_instrument_error_completes_and_an_unknown_fate_fails(rig, script):
    rig.open()
    script.then(InstrumentError("no trigger"), OSError("connection lost"))
    known, unknown = rig.measure(), rig.measure()
    assert (known.execution_status, known.result.status) == ("completed", "INSTRUMENT_ERROR")
    assert known.result.failure_class == "platform_error"
    assert (unknown.execution_status, unknown.result) == ("failed", None)


def test_the_chip_time_budget_stops_a_job_before_it_would_be_overspent(rig, script):
    rig.open(max_chip_seconds=0.4)
    assert rig.measure().result.status == "OUT_OF_CHIP_TIME"
    assert (script.played, rig.session.view().chip_seconds_used) == ([], 0)


class Judge:
    name, timeout_seconds, shadow = "judge", 30.0, False

    def __init__(self, status=None):
        self.status = status

    async def assess(self, action, knowledge, raw_data):
        if self.status is None:
            await asyncio.Event().wait()
        return Judgement(Assessment(status=self.status, fit_reliability="reliable", reason="seen"))


def _statuses(run):
    return run.status, [evaluation.status for evaluation in run.evaluations]


def test_an_evaluation_run_completes_and_says_what_it_skipped(rig):
    session = rig.open()
    run = session.evaluations.start([rig.measure().execution.task_id, "nothing"], rig.agent)
    assert _statuses(run) == ("completed", ["completed"])
    assert (run.evaluations[0].assessment.status, list(run.skipped)) == ("SUCCESS", ["nothing"])


def test_an_evaluation_run_can_be_cancelled_or_interrupted(make_rig):
    rig = make_rig(evaluator=Judge())
    session = rig.open()
    task_ids = [rig.measure().execution.task_id for _ in range(2)]
    first, second = (session.evaluations.start(task_ids, rig.agent).run_id for _ in range(2))
    assert _statuses(session.evaluations.get(first)) == ("running", ["running", "pending"])
    assert _statuses(session.evaluations.cancel(first, rig.agent)) == (
        "cancelled",
        ["cancelled"] * 2,
    )
    rig.restart()
    assert _statuses(rig.session.evaluations.get(second)) == ("interrupted", ["interrupted"] * 2)


@pytest.mark.parametrize(("status", "why"), [(None, "timed out"), ("MADE_UP", "no status")])
def test_stops_when_the_evaluation_failed_or_timed_out(make_rig, status, why):
    judge = Judge(status)
    judge.timeout_seconds = 0.01
    qubit = make_rig(evaluator=judge).run_one(TUNE)
    assert (qubit.transition, qubit.committed) == ("human_escalation", {})
    assert f"failed: {'it ' if status is None else 'Tune has '}{why}" in qubit.reason


def test_an_evaluator_can_veto_but_never_accept(make_rig, script):
    judge = Judge("BROKEN")
    rig = make_rig(evaluator=judge)
    assert rig.run_one(TUNE).committed == {}
    assert "judge" in next(iter(rig.state.actions.values())).veto
    judge.status = "SUCCESS"
    script.then(failure("BROKEN"))
    assert rig.run_one(TUNE).committed == {}
    assert rig.run_one(TUNE).committed == {"qubit_frequency": 5.0}


def test_a_kept_summary_counts_only_until_its_session_changes(rig):
    rig.open()
    rig.propose()
    assert kept_summary(rig.host.ledger, rig.session_id) is None
    rig.restart()
    assert kept_summary(rig.host.ledger, rig.session_id) == summarise(rig.state)
    rig.propose()
    assert kept_summary(rig.host.ledger, rig.session_id) is None
