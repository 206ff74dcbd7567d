import pytest

from qubitune.engine.measuring.job_log import read_memory
from qubitune.hardware.backend import DRIFT_S

RABI = [{"id": "rabi", "task": "CheckRabi"}]


def jobs_of(rig):
    return [job for action in rig.state.actions.values() for job in action.own_jobs]


def test_drift_time_passes_only_while_drift_is_on_and_outlives_a_restart(make_rig):
    rig = make_rig("twin-16")
    lock = rig.blocking(rig.host.lock)
    lock.idle_until(100.0)
    lock.set_drift(True)
    lock.idle_until(160.0)
    lock.idle_until(120.0)
    assert lock.clock() == (160.0, 60.0)
    rig.restart()
    lock = rig.blocking(rig.host.lock)
    lock.idle_until(200.0)
    lock.set_drift(False)
    lock.idle_until(300.0)
    assert lock.clock() == (300.0, 100.0)


def test_a_job_records_the_drift_time_at_its_middle(make_rig):
    rig = make_rig("twin-16")
    lock = rig.blocking(rig.host.lock)
    rig.run(RABI)
    assert DRIFT_S not in read_memory(rig.host.ledger, rig.lab.backend.hardware_id, "0")[1].history
    lock.set_drift(True)
    since_s = lock.clock().clock_s
    rig.run(RABI)
    jobs = jobs_of(rig)
    assert jobs
    for job in jobs:
        assert job.drift_s == pytest.approx((job.start_s + job.end_s) / 2 - since_s)


def test_a_real_chip_neither_drifts_nor_skips_time(rig):
    lock = rig.blocking(rig.host.lock)
    lock.set_drift(True)
    lock.idle_until(1e6)
    assert lock.clock().clock_s < 1e3
    assert lock.clock().drift_s == 0
