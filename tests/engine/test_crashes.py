"""A failure at each write of one plan, and outages that last."""

import itertools
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from unittest.mock import patch

import pytest

from benchmarks.kills.audit import jobs_in_doubt, violations
from qubitune.engine.core import runtime
from qubitune.engine.session.session import Session
from qubitune.ledger.databases.sqlite import SqliteLedger
from qubitune.ledger.raw import RawStore
from qubitune.model.errors import UnavailableError
from tests.support.rig import OPERATOR, Rig, scripted_chip

PLAN = [{"id": "tune", "task": "Tune"}, {"id": "drive", "task": "Drive"}]
CALM = {"qubit_frequency": 5.0, "control_amplitude": 0.2}
real_append = SqliteLedger.append


@pytest.fixture(autouse=True)
def _short_delays():
    with patch.object(runtime, "_RETRY_DELAYS_S", (0.002,) * 100):
        yield


def audit(rig, script):
    """Whether the plan's measurement ended in doubt. If not, it must have passed untouched."""
    qubit = rig.finish().qubits["0"]
    assert list(violations(rig.host.ledger, Counter(script.played))) == []
    if in_doubt := bool(jobs_in_doubt(rig.host.ledger)):
        assert (qubit.transition, qubit.committed) == ("retry", {})
    else:
        assert (qubit.committed, len(script.played)) == (CALM, 2)
    return in_doubt


def test_everything_may_die_at_any_write_of_a_plan(make_rig, script, tmp_path, monkeypatch):
    chip, snapshots = scripted_chip(), []
    rig = Rig(tmp_path / "state", chip)

    def append(ledger, writes):
        if ledger.last("campaigns")[0]:
            folder = tmp_path / f"snapshot-{len(snapshots)}"
            shutil.copytree(tmp_path / "state" / "raw", folder / "raw")
            with closing(sqlite3.connect(folder / "ledger.sqlite")) as copy:
                ledger._db.backup(copy)
            snapshots.append((folder, list(script.batches)))
        real_append(ledger, writes)

    with patch.object(SqliteLedger, "append", append):
        rig.run(PLAN)
    rig.stop()
    fates = Counter()
    for folder, batches in snapshots:
        script.batches = batches
        monkeypatch.setenv("QUBITUNE_HARDWARE_DIRECTORY", str(folder))
        again = Rig(folder, chip)
        try:
            again.session_id, again.campaign_id = rig.session_id, rig.campaign_id
            again.do(again.host.run_plans(rig.session_id, rig.campaign_id))
            fates[audit(again, script)] += 1
        finally:
            again.stop()
    assert fates[True] == 2
    assert fates[False] >= 5


@pytest.mark.parametrize("lands", [False, True])
def test_any_write_of_a_plan_may_fail_without_its_writer_knowing_if_it_landed(
    script, tmp_path, lands
):
    for failing in itertools.count():
        script.reset()
        rig, writes_seen = Rig(tmp_path / str(failing)), itertools.count()

        def append(ledger, writes, failing=failing, writes_seen=writes_seen):
            fails = ledger.last("campaigns")[0] and next(writes_seen) == failing
            if lands or not fails:
                real_append(ledger, writes)
            if fails:
                raise UnavailableError("the connection broke")

        try:
            with patch.object(SqliteLedger, "append", append):
                rig.submit(PLAN)
                audit(rig, script)
        finally:
            rig.stop()
        if next(writes_seen) <= failing:
            break
    assert failing >= 8


@pytest.mark.parametrize(("owner", "method"), [(SqliteLedger, "append"), (RawStore, "_store")])
def test_a_full_disk_stops_dispatch_with_a_clear_error_and_work_goes_on_after(
    rig, script, owner, method
):
    script.gate.clear()
    rig.submit(PLAN, "0-1")
    assert script.entered.wait(30)
    with patch.object(owner, method, side_effect=UnavailableError("the disk is full")):
        script.gate.set()
        with pytest.raises(UnavailableError, match="the disk is full"):
            for _ in range(100):
                rig.do(rig.host.progress(rig.session_id, rig.campaign_id, wait_s=0.05))
        assert len(script.played) == 1
    assert {qubit.transition for qubit in rig.finish().qubits.values()} == {"retry"}
    rig.do(rig.host.lock.clear_quarantine(["0", "1"], "operator"))
    rig.session.campaigns.resume(rig.campaign_id, OPERATOR, ["0", "1"])
    rig.do(rig.host.run_plans(rig.session_id, rig.campaign_id))
    assert not rig.finish().needs_a_person


def test_a_hung_driver_times_out_and_its_hardware_is_quarantined(make_rig, script):
    rig = make_rig(scripted_chip(overlapping_jobs=False) | {"driver_timeout_seconds": 0.05})
    script.gate.clear()
    assert "hung" in rig.run(PLAN, "0").qubits["0"].reason
    assert "quarantined" in rig.run(PLAN, "3").qubits["3"].reason
    script.gate.set()
    rig.do(rig.host.lock.clear_quarantine(["0"], "operator"))
    assert not rig.run(PLAN, "0,3").needs_a_person


def test_a_session_that_has_been_taken_over_never_writes_again(rig):
    rig.open()
    proposal = rig.proposal()
    successor = Session(rig.host.host_config, rig.session_id, rig.host.tasks, [], rig.host.lock)
    rig.do(successor.start())
    rig.do(successor._journal._fence.incarnation.settle())
    for _ in range(2):
        with pytest.raises(Exception, match="taken over"):
            rig.session.actions.propose(proposal, rig.agent)
    assert rig.state.actions == {}
    rig.do(successor.close())
