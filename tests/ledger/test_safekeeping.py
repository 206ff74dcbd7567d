"""Backups, read-only states, and stores that are not what they were."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import redis

from qubitune import QubituneError, Records
from qubitune.engine.apply.write_back import write_back
from qubitune.ledger.raw import RawStore
from qubitune.ledger.storage import Storage
from qubitune.ledger.store import FORMAT_VERSION, Append
from qubitune.ledger.transfer.copy import copy_storage
from qubitune.model.errors import BadInputError, UnavailableError
from tests.engine.records.folders import fill
from tests.engine.records.test_record_commands import TWIN_FILES, cli
from tests.ledger.test_redis import contents

RELEASED = Path(__file__).parent / "format-1"


@pytest.fixture
def state(tmp_path):
    state = shutil.copytree(RELEASED, tmp_path / "a ?state#")
    assert pragma(state, "journal_mode = WAL") == "wal"
    return state


def pragma(state, name):
    with closing(sqlite3.connect(state / "ledger.sqlite")) as database:
        return database.execute(f"PRAGMA {name}").fetchone()[0]


def append(storage, **counts):
    with closing(storage.open()) as ledger:
        ledger.append({s: Append(ledger.last(s)[0], ["{}"] * n) for s, n in counts.items()})


def test_only_writing_stamps_an_older_ledger(state, make_redis, tmp_path):
    cli(state, "params")
    cli(state, "apply", "--list")
    assert pragma(state, "user_version") == 1
    append(Storage.at(state), a=1)
    assert pragma(state, "user_version") == FORMAT_VERSION

    storage = Storage.at(tmp_path / "other", url := make_redis().url)
    with redis.from_url(url) as client:
        client.set("qubitune:format", 1)
        assert (contents(storage), int(client.get("qubitune:format"))) == ({}, 1)
        append(storage, a=1)
        assert int(client.get("qubitune:format")) == FORMAT_VERSION


def test_a_refresh_that_fails_late_leaves_the_backup_as_it_was(state, tmp_path):
    backup = tmp_path / "backup"
    cli(state, "copy", "--to", backup)
    before = contents(Storage.at(backup))
    append(Storage.at(state), y=5000, z=1)
    with closing(sqlite3.connect(backup / "ledger.sqlite")) as database:
        refusal = "WHEN NEW.stream = 'z' BEGIN SELECT RAISE(FAIL, 'disk is full'); END"
        database.execute(f"CREATE TRIGGER full BEFORE INSERT ON records {refusal}")
        assert "disk is full" in cli(state, "copy", "--to", backup, status=1)
        assert contents(Storage.at(backup)) == before
        database.execute("DROP TRIGGER full")
    cli(state, "copy", "--to", backup)
    cli(state, "copy", "--to", tmp_path / "first")
    assert contents(Storage.at(backup)) == contents(Storage.at(state))
    assert contents(Storage.at(tmp_path / "first")) == contents(Storage.at(state))


def test_copy_reports_bad_raw_files_and_mends_those_of_the_backup(state, tmp_path):
    backup, (gone, broken, rotten, *rest) = tmp_path / "backup", sorted(state.rglob("*.arrow"))
    gone.unlink()
    said = cli(state, "copy", "--to", backup, status=3)
    assert f"{gone.name}; not in the copy" in said
    broken.write_bytes(b"x")
    RawStore(backup / "raw").path_of(rotten.stem).write_bytes(b"x")
    said = cli(state, "copy", "--to", backup, "--json", status=3)
    assert f"{broken.name}; the copy has it whole" in said
    assert json.loads(said.splitlines()[0]) == {
        "records": 0,
        "raw_files": 1,
        "missing": [gone.stem],
        "damaged": [broken.stem],
        "lost": [gone.stem],
    }
    assert all(RawStore(backup / "raw").holds(each.stem) for each in (broken, rotten, *rest))
    shutil.rmtree(state / "raw")
    said = cli(state, "copy", "--to", tmp_path / "empty", "--json", status=3)
    cited = {each.stem for each in (gone, broken, rotten, *rest)} - {RawStore(tmp_path).check()}
    assert set(json.loads(said.splitlines()[0])["missing"]) == cited


def test_reading_a_backup_that_was_made_during_an_apply_leaves_it_a_backup(
    state, tmp_path, monkeypatch
):
    def after_a_backup(*arguments):
        copy_storage(Storage.at(state), Storage.at(backup, copying=True))
        return write_back(*arguments)

    backup, folder = tmp_path / "backup", fill(tmp_path / "params", TWIN_FILES)
    monkeypatch.setattr("qubitune.engine.apply.apply.write_back", after_a_backup)
    cli(state, "set", "0", "t1=44")
    chip = "--chip", tmp_path / "chip.json"
    chip[1].write_text(Records(state=state).only_chip()[1].model_dump_json(exclude_defaults=True))
    cli(state, "apply", "--stored", "--folder", folder, "--keep", "ours", *chip)
    assert "interrupted" not in cli(backup, "apply", "--list")
    cli(state, "copy", "--to", backup)
    assert cli(backup, "apply", "--list", "--json") == cli(state, "apply", "--list", "--json")


READING = """
import sys
from pathlib import Path
from qubitune import Records
from tests.engine.records.test_record_commands import cli

out, state, *with_logs = map(Path, sys.argv[1:])
for command in ("params", "params --history", "explain 0 qubit_frequency", "apply --list"):
    cli(state, *command.split())
assert "1 of 2 qubits passed" in cli(state, "status", status=3)
for command in ("evaluations", "agreement", "validate tuneup --chip twin-16"):
    cli(state, *command.split())
cli(state, "export", out / "export")
cli(state, "report", "--out", out / "report.html")
assert "read-only" in cli(state, "params", "revert", "0", "--to", "1", status=2)
for each in (state, *with_logs):
    assert Records(state=each).stored()["0"].numbers
    cli(each, "copy", "--to", out / each.name)
"""


def test_a_read_only_state_is_read_and_restored_from(state, tmp_path):
    # Root writes whatever the permissions say, unless it gives up that right.
    prefix = [] if os.geteuid() else ["setpriv", "--bounding-set", "-dac_override"]
    if prefix and not shutil.which("setpriv"):
        pytest.skip("root needs setpriv to be denied anything")
    live = shutil.copytree(state, tmp_path / "live")
    with closing(Storage.at(live).open()) as ledger:
        ledger.append({"only in the log": Append(0, ["{}"])})
        logged = shutil.copytree(live, tmp_path / "logged")
    unindexed = shutil.copytree(
        logged, tmp_path / "unindexed", ignore=lambda *_: ["ledger.sqlite-shm"]
    )
    states, out = (state, logged, unindexed), tmp_path / "out"
    subprocess.run(["chmod", "-R", "a-w", *states], check=True)
    try:
        subprocess.run([*prefix, sys.executable, "-c", READING, out, *states], check=True)
    finally:
        subprocess.run(["chmod", "-R", "u+w", *states], check=True)
    assert contents(Storage.at(out / state.name)) == contents(Storage.at(state))
    for each in (logged, unindexed):
        assert contents(Storage.at(out / each.name)) == contents(Storage.at(live))


@pytest.mark.parametrize(
    ("kind", "mode"), [("nfs4", "delete"), ("fuse.sshfs", "delete"), ("xfs", "wal")]
)
def test_sqlite_uses_no_wal_on_a_network_file_system(state, make_rig, monkeypatch, kind, mode):
    mounts = {"/": "nfs", str(state.parent): kind, f"{state}x": "cifs"}
    listed = [SimpleNamespace(mountpoint=place, fstype=own) for place, own in mounts.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: listed)
    append(Storage.at(state), a=1)
    rig = make_rig()
    rig.run_one({"task": "Tune"})
    assert rig.stored().commit_id
    assert (
        pragma(state, "journal_mode") == pragma(rig.lab.storage.directory, "journal_mode") == mode
    )


@pytest.mark.parametrize("marked", [True, False], ids=["", "of an earlier release"])
def test_a_used_state_follows_its_records_and_no_other_address(state, make_redis, tmp_path, marked):
    url, ours, folder = make_redis().url, tmp_path / "ours", fill(tmp_path / "params", TWIN_FILES)
    cli(state, "copy", "--to", ours, "--store", url, "--raw-data", tmp_path / "raw")
    cli(state, "copy", "--to", tmp_path / "moved", "--store", f"{url}/3")
    with closing(Storage.at(tmp_path / "theirs", f"{url}/2").open()) as ledger:
        job = json.dumps({"raw_data": "0" * 64}, separators=(",", ":"))
        ledger.append({"sessions": Append(0, ["{}"]), "job/1": Append(0, [job])})
    if not marked:
        (ours / "redis-mark").unlink()
    settings = (ours / "storage.json").read_text()
    for wrong in (f"{url}/1", f"{url}/2"):
        cli(ours, "params", "import", folder, "--store", wrong, status=2)
        cli(ours, "run", "tuneup", "--chip", "twin-16", "--no-ray", "--store", wrong, status=2)
        cli(state, "copy", "--to", ours, "--store", wrong, status=2)
    with pytest.raises(BadInputError, match="lacks the raw data"):
        Storage.at(ours, raw_data=str(tmp_path / "rwa"))
    assert (ours / "storage.json").read_text() == settings
    assert redis.from_url(f"{url}/1").dbsize() == 0

    cli(ours, "params", "import", folder, "--store", f"{url}/3")
    assert Storage.at(ours).redis_url == f"{url}/3"
    assert Records(state=ours).stored()["0"].numbers["t1"] == 30


def test_a_redis_that_stops_being_durable_is_not_written_until_it_is_mended(make_redis, tmp_path):
    server = make_redis()
    with closing(Storage.at(tmp_path, server.url).open()) as ledger:
        redis.from_url(server.url).config_set("appendfsync", "no")
        with pytest.raises(UnavailableError, match="appendfsync always"):
            ledger.append({"s": Append(0, ["x"])})
        server.kill()
        server.start("--maxmemory-policy", "allkeys-lru")
        with pytest.raises(UnavailableError, match="noeviction"):
            ledger.append({"s": Append(0, ["x"])})
        redis.from_url(server.url).config_set("maxmemory-policy", "noeviction")
        ledger.append({"s": Append(0, ["y"])})
        assert ledger.read("s") == ["y"]


@pytest.mark.parametrize("loss", ["is empty", "has lost its latest records", "is empty, though"])
def test_a_redis_that_has_lost_records_is_reported_and_can_be_restored(
    make_redis, make_rig, tmp_path, monkeypatch, loss
):
    monkeypatch.setattr("qubitune.engine.core.runtime._RETRY_DELAYS_S", (0.01,))
    server, earlier = make_redis(), tmp_path / "earlier"
    client, rig = redis.from_url(server.url), make_rig(store=server.url)
    state, log = rig.lab.storage.directory, Path(client.config_get("dir")["dir"], "appendonlydir")
    rig.open()
    shutil.copytree(log, earlier)
    rig.commit(rig.measure())
    copy_storage(rig.lab.storage, Storage.at(tmp_path / "backup"))
    stored, proposal = rig.stored(), rig.proposal()
    if loss.endswith("though"):
        client.flushall()
    else:
        server.kill()
        shutil.rmtree(log)
        if "latest" in loss:
            shutil.copytree(earlier, log)
        server.start()
    left = {key: client.dump(key) for key in client.scan_iter()}
    for _ in ("the session that was running", "the one that replaces it"):
        with pytest.raises(QubituneError, match=loss):
            rig.session.actions.propose(proposal, rig.agent)
    assert loss in cli(state, "params", status=1)
    assert loss in cli(state, "copy", "--to", tmp_path / "backup", status=1)
    assert {key: client.dump(key) for key in client.scan_iter()} == left

    cli(tmp_path / "backup", "copy", "--to", state)
    assert Records(state=state).stored()["0"] == stored
