"""A real process is killed with SIGKILL at each stage of an apply."""

import signal
import subprocess
import sys

import pytest

from tests.engine.records.folders import FILES, contents, fill, git

CHILD = """
import os, signal, sys
from pathlib import Path
from qubitune.engine.apply.apply import Applier
from qubitune.hardware.qubex.files.params import QubexParams
from qubitune.ledger.storage import Storage
from qubitune.model.apply import ApplyRequest

state, chip, folder, commit_id, last_file = sys.argv[1:]
os.environ["APPLY_PID"] = str(os.getpid())

def die_before_replacing(event, arguments):
    if event == "os.rename" and Path(arguments[1]).name == last_file:
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(die_before_replacing)
applier = Applier(Storage.at(state), chip, False, QubexParams(Path(folder), 4))
push = Path(folder).name == "params"
applier.apply(ApplyRequest(commit_ids=[commit_id], idempotency_key="key", push=push), "child")
"""


@pytest.fixture
def killed_apply(rig, commit):
    def run(folder, before_file=""):
        commit_id, host_config = commit().commit_id, rig.host.host_config
        arguments = (
            host_config.storage.directory,
            host_config.hardware_id,
            folder,
            commit_id,
            before_file,
        )
        child = subprocess.run([sys.executable, "-c", CHILD, *arguments], timeout=60)
        assert child.returncode == -signal.SIGKILL
        return commit_id

    return run


def test_a_kill_between_two_files_is_undone_by_the_next_look(killed_apply, records, lab):
    before = lab.snapshot()
    commit_id = killed_apply(lab.folder, "qubit_frequency.yaml")
    half = contents(lab.folder)
    assert "5010.0" in half["control_frequency.yaml"]
    assert half["qubit_frequency.yaml"] == FILES["qubit_frequency.yaml"]

    (interrupted,) = records.applies()
    assert interrupted.error == "the apply was interrupted; the files are as they were"
    assert lab.snapshot() == before
    assert records.apply(commit_id, folder=lab.folder, push=True).verified


def test_an_import_never_reads_a_half_written_folder(killed_apply, records, tmp_path):
    folder = fill(tmp_path / "plain")
    killed_apply(folder, "qubit_frequency.yaml")
    assert records.import_folder(folder)["0"].numbers["qubit_frequency"] == 4.9
    assert contents(folder) == FILES | {".qubitune-apply.lock": ""}


def test_the_undo_waits_for_a_git_commit_that_outlives_the_kill(killed_apply, records, lab):
    before = lab.snapshot()
    # By this hook Git has read the message, so it needs nothing more from the apply.
    lab.hook("commit-msg", "kill -9 $APPLY_PID; sleep 0.4")
    killed_apply(lab.folder)
    assert [each.status for each in records.applies()] == ["failed"]
    assert "undo an apply" in lab.git("reflog")
    assert lab.snapshot() == before


def test_a_kill_after_the_push_arrived_counts_as_applied(killed_apply, records, lab):
    lab.hook("post-receive", "kill -9 $APPLY_PID", remote=True)
    killed_apply(lab.folder)
    (done,) = records.applies()
    assert done.verified
    assert done.git_commit == git(lab.remote, "rev-parse", "main") == lab.git("rev-parse", "HEAD")
    assert lab.git("status", "--porcelain") == ""
