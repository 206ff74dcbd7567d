"""An apply is killed at each of its steps, alone or with its Git."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from qubitune import Records
from qubitune.model.errors import ConflictError
from tests.engine.records.conftest import _own_git_settings, _repositories, lab  # noqa: F401
from tests.engine.records.folders import FILES, contents, fill, git
from tests.support.rig import scripted_chip

CHIP = scripted_chip()
CONTROL, KILL_ALL = "control_frequency.yaml", "kill -9 0"


@pytest.fixture
def records(lab, tmp_path):  # noqa: F811
    """Has 5.01 GHz to apply to a folder that is a pull behind."""
    records = Records(CHIP, state=lab.clone.parent / "state")
    ours = records.import_folder(fill(tmp_path / "source", {CONTROL: "data: {0: 5.01}"}))
    records.import_folder(lab.folder)
    records.revert(0, ours["0"].revision)
    for name in ("a.txt", "z.txt"):
        (lab.other / name).write_text(name)
    git(lab.other, "add", ".")
    lab.colleague_pushes(CONTROL, FILES[CONTROL].replace("4950", "4960"))
    return records


def apply(records, lab):  # noqa: F811
    return records.apply(stored=True, folder=lab.folder, push=True)


def killed_apply(records, lab, step=None):  # noqa: F811
    """In a process group of its own. False if it ended before that step."""
    if not (child := os.fork()):
        os.setsid()
        steps = itertools.count()

        def die_at_step(event, arguments):
            is_step = event in ("os.rename", "os.remove", "sqlite3.connect") or (
                event == "open" and "w" in str(arguments[1]) and not isinstance(arguments[0], int)
            )
            if is_step and next(steps) == step:
                os.killpg(0, signal.SIGKILL)

        sys.addaudithook(die_at_step)
        try:
            apply(records, lab)
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


def check_and_finish(records, lab):  # noqa: F811
    """The record, the files and Git agree, and the next apply works. Returns the first status."""
    statuses = [each.status for each in records.applies()]
    published = "5010.0" in git(lab.remote, "show", f"main:chip/params/{CONTROL}")
    assert statuses == ["applied"] if published else statuses in ([], ["failed"])
    assert ("5010.0" in contents(lab.folder)[CONTROL]) == published
    assert lab.git("status", "--porcelain") == ""
    assert list((lab.clone / ".git").rglob("[!.]*.lock")) == []
    assert apply(records, lab).git_commit == git(lab.remote, "rev-parse", "main")
    assert lab.git("rev-list", "--count", "HEAD") == "3"
    return "".join(statuses)


def test_a_kill_before_any_write_leaves_a_whole_apply_or_none(records, lab, tmp_path):  # noqa: F811
    root, endings = lab.clone.parent, set()
    start = shutil.copytree(root, tmp_path / "start")
    for step in itertools.count():
        if not killed_apply(records, lab, step):
            break
        endings.add(check_and_finish(records, lab))
        shutil.rmtree(root)
        shutil.copytree(start, root)
    assert endings == {"", "failed", "applied"}


def in_transaction(phase, ref, only_if="true"):
    return f'if [ $1 = {phase} ] && grep -q " {ref}$" && {only_if}; then {KILL_ALL}; fi'


@pytest.mark.parametrize(
    ("hook", "script", "ending"),
    [
        ("reference-transaction", in_transaction("prepared", "refs/remotes/origin/main"), "failed"),
        ("reference-transaction", in_transaction("prepared", "refs/heads/main"), "failed"),
        ("post-merge", KILL_ALL, "failed"),
        ("pre-commit", KILL_ALL, "failed"),
        ("pre-commit", "kill -9 $PPID", "failed"),
        ("commit-msg", KILL_ALL, "failed"),
        (
            "reference-transaction",
            in_transaction("prepared", "HEAD", "[ -e .git/index.lock ]"),
            "failed",
        ),
        (
            "reference-transaction",
            in_transaction("committed", "HEAD", "[ -e .git/index.lock ]"),
            "failed",
        ),
        ("post-commit", KILL_ALL, "failed"),
        ("pre-push", KILL_ALL, "failed"),
        ("pre-receive", KILL_ALL, "failed"),
        (
            "reference-transaction on the remote",
            in_transaction("committed", "refs/heads/main"),
            "applied",
        ),
    ],
)
def test_a_kill_inside_git_leaves_no_lock(records, lab, hook, script, ending):  # noqa: F811
    path = lab.hook(hook.split()[0], script, remote="remote" in hook or "receive" in hook)
    assert killed_apply(records, lab) == (KILL_ALL in script)
    path.unlink()
    assert check_and_finish(records, lab) == ending


def test_a_kill_between_two_files_of_the_pull_is_undone(records, lab):  # noqa: F811
    lab.git("config", "filter.fatal.smudge", KILL_ALL)
    (attributes := fill(lab.clone / ".git/info", {"attributes": "z.txt filter=fatal"}))
    assert killed_apply(records, lab)
    assert (lab.clone / "a.txt").exists()
    shutil.rmtree(attributes)
    assert check_and_finish(records, lab) == "failed"


@pytest.mark.parametrize("meanwhile", ["the remote is away", "another state directory imports"])
def test_a_push_that_arrived_is_never_listed_as_failed(records, lab, tmp_path, meanwhile):  # noqa: F811
    script = in_transaction("committed", "refs/heads/main")
    hook = lab.hook("reference-transaction", script, remote=True)
    assert killed_apply(records, lab)
    hook.unlink()
    if "remote" in meanwhile:
        away = lab.remote.rename(tmp_path / "away")
        (unsettled,) = records.applies()
        assert unsettled.status == "applying" and "git fetch failed" in unsettled.error
        away.rename(lab.remote)
    else:
        Records(CHIP, state=tmp_path / "second").import_folder(lab.folder)
    assert check_and_finish(records, lab) == "applied"


def test_the_lock_of_someone_elses_live_git_stays(records, lab, tmp_path):  # noqa: F811
    hook = lab.hook("post-commit", KILL_ALL)
    assert killed_apply(records, lab)
    hook.unlink()
    lock, go = lab.clone / ".git/index.lock", tmp_path / "go"
    (lab.clone / "notes.txt").write_text("mine\n")
    editor = f"while [ ! -e {go} ]; do sleep 0.01; done; false"
    command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", "commit", "-a"]
    theirs = subprocess.Popen(command, cwd=lab.clone, env=os.environ | {"GIT_EDITOR": editor})
    try:
        while not lock.exists() and theirs.poll() is None:
            time.sleep(0.01)
        with pytest.raises(ConflictError, match=f"process {theirs.pid} may be using it"):
            apply(records, lab)
        assert lock.exists()
    finally:
        go.touch()
        theirs.wait()
    lab.git("restore", "notes.txt")
    assert check_and_finish(records, lab) == "failed"
