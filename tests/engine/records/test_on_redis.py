"""The record's commands on Redis, from two state directories that share it."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pyarrow.parquet as pq
import pytest

from qubitune import Records, Verdicts
from qubitune.engine.core.wall_clock import now
from qubitune.ledger.applies import ApplyLog
from qubitune.model.apply import ApplyStatus
from tests.engine.records.folders import contents, fill, git


@pytest.fixture
def rig(make_redis, make_rig, tmp_path):
    return make_rig(store=make_redis().url, raw_data=str(tmp_path / "raw"))


def test_two_state_directories_share_one_record(rig, records, commit, lab, tmp_path):
    second = tmp_path / "second"
    second.mkdir()
    shutil.copy(records.storage.directory / "storage.json", second)
    other, good, bad = Records(state=second), commit(), commit(frequency=5.05)

    began, go = tmp_path / "began", tmp_path / "go"
    lab.hook("pre-commit", f"touch {began}; while [ ! -e {go} ]; do sleep 0.01; done")
    with ThreadPoolExecutor() as pool:
        applying = pool.submit(records.apply, bad.commit_id, folder=lab.folder, push=True)
        while not began.exists() and not applying.done():
            time.sleep(0.01)
        try:
            assert [each.status for each in pool.submit(other.applies).result(20)] == ["applying"]
        finally:
            go.touch()
    done = applying.result()
    assert done.git_commit == git(lab.remote, "rev-parse", "main")

    Verdicts(state=second).correct(bad.candidates[0].action_id, "OTHER", "a spur")
    other.apply(other.revert(0, good.commit_id).commit_id, folder=lab.folder)
    assert "Q0: 5.01 " in contents(lab.folder)["qubit_frequency.yaml"]
    assert other.import_folder(lab.folder)["1"].numbers["qubit_frequency"] == 4.95
    assert records.explain(0, "qubit_frequency").measurement.commit == good
    assert other.export(tmp_path / "out")["raw.parquet"] == 2
    (verdict,) = pq.read_table(tmp_path / "out/verdicts.parquet").to_pylist()
    assert (verdict["task_id"], verdict["note"]) == (bad.candidates[0].task_id, "a spur")

    # Another machine's lock cannot be seen, so only age shows that its apply is dead.
    for hours, status in ((0, "applying"), (3, "failed")):
        elsewhere = {"apply_id": f"w-{hours}", "host": "elsewhere", "status": ApplyStatus.APPLYING}
        begun = {"requested_at": now() - timedelta(hours=hours)}
        ApplyLog(rig.host.ledger).add(done.model_copy(update=elsewhere | begun))
        assert other.applies()[-1].status == status


def test_an_import_can_start_a_lab_on_redis_and_git_overlooks_its_state(make_redis, lab, tmp_path):
    folder = fill(tmp_path / "params", {"t1.yaml": "meta: {unit: us}\ndata: {0: 20}"})
    state = lab.clone / ".qubitune"
    Records("twin-16", state=state, store=make_redis().url).import_folder(folder)
    assert Records(state=state).stored()["0"].numbers["t1"] == 20
    assert not (state / "ledger.sqlite").exists()
    assert lab.git("status", "--porcelain") == ""
