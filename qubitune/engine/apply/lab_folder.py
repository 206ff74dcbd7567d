"""Changing several of a lab's files as one step, which no failure or kill leaves half done.

Before the first write, a note with each file's old and new content is saved beside the lock.
Whoever holds the lock next, from any state directory, finds it and puts the files back.
"""

import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import ConfigDict

from qubitune.engine.apply.git import Repository
from qubitune.engine.core.wall_clock import now
from qubitune.model.apply import Apply, ApplyStatus
from qubitune.model.errors import ConflictError, UnavailableError
from qubitune.model.record import Record

INTERRUPTED = "the apply was interrupted"
_WAIT_S = 240


class Edit(Record):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    old: bytes | None
    """None: the file is new."""
    new: bytes


class _Note(Record):
    apply: Apply
    edits: dict[str, Edit]


class LabFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.repository = Repository.around(path)
        home = self.repository.directory if self.repository else path
        self._lock, self._note = home / ".qubitune-apply.lock", home / ".qubitune-apply.json"

    @property
    def applied_to(self) -> bool:
        return self._lock.exists() or self.unfinished

    @property
    def unfinished(self) -> bool:
        return self._note.exists() or bool(self.repository and self.repository.was_cut_off)

    @contextmanager
    def held(self) -> Iterator[None]:
        try:
            with self._lock.open("a") as lock:
                deadline_s = time.monotonic() + _WAIT_S
                while not took_lock(lock.fileno()):
                    if time.monotonic() > deadline_s:
                        raise ConflictError(f"another apply has held {self.path} for {_WAIT_S} s")
                    time.sleep(0.02)
                # A Git command outlives a killed apply, and no undo may start while it runs.
                if self.repository:
                    self.repository.inherited = (lock.fileno(),)
                try:
                    yield
                finally:
                    if self.repository:
                        self.repository.inherited = ()
                    fcntl.flock(lock, fcntl.LOCK_UN)
        except OSError as error:
            raise UnavailableError(f"{self.path} cannot be written: {error}") from error

    def write(self, apply: Apply, edits: dict[str, Edit]) -> None:
        self.note(apply, edits)
        for file, edit in edits.items():
            if not _swap(self.path / file, edit.old, edit.new):
                raise ConflictError(f"{file} was edited while it was being applied to")

    def note(self, apply: Apply, edits: dict[str, Edit]) -> None:
        """Once an apply is noted as applied, it is never undone."""
        replace_file(self._note, _Note(apply=apply, edits=edits).model_dump_json().encode())

    def settle(self, cause: str = INTERRUPTED) -> Apply | None:
        """How the noted apply ends, if there is one. Safe to repeat until `forget`."""
        if self.repository:
            self.repository.clean_up()
        if not self._note.exists():
            return None
        note = _Note.model_validate_json(self._note.read_bytes())
        apply, folder = note.apply, Path(note.apply.folder)
        if apply.status is ApplyStatus.APPLIED:
            return apply
        if self.repository and apply.base_git_commit and folder.is_dir():
            # One repository may hold several chips' folders, so this may not be `self.path`.
            repository = Repository(folder)
            repository.inherited = self.repository.inherited
            commit = repository.commit_of(apply.apply_id, apply.base_git_commit)
            if cause == INTERRUPTED and apply.request.push:
                # Only the remote knows whether the push arrived. Until it answers, nothing ends.
                if commit or not note.edits:
                    repository.fetch()
                if not note.edits and repository.is_published(apply.base_git_commit):
                    return applied(apply, apply.base_git_commit)
            if commit:
                if commit != repository.head() or repository.is_published(commit):
                    # Others have it, or have built on it.
                    return _kept(apply, commit, repository, cause)
                repository.withdraw(commit, repository.covered(list(note.edits)))
            repository.unstage([file for file, edit in note.edits.items() if edit.old is None])
        left = [
            file
            for file, edit in note.edits.items()
            if not _swap(folder / file, edit.new, edit.old)
        ]
        fate = "the files are as they were"
        if left:
            fate = f"someone else has edited {', '.join(left)}, which is left as it is; check it"
        return failed(apply, f"{cause}; {fate}")

    def leave_ending(self, apply: Apply) -> None:
        """For the state directory that recorded it, which is not ours."""
        replace_file(self._ending(apply), apply.model_dump_json().encode())

    def ending_left(self, apply: Apply) -> Apply | None:
        path = self._ending(apply)
        return Apply.model_validate_json(path.read_bytes()) if path.exists() else None

    def forget_ending(self, apply: Apply) -> None:
        self._ending(apply).unlink(missing_ok=True)

    def _ending(self, apply: Apply) -> Path:
        return self._note.with_suffix(f".{apply.apply_id}.json")

    def forget(self) -> None:
        self._note.unlink(missing_ok=True)


def failed(apply: Apply, error: str) -> Apply:
    ending = {"status": ApplyStatus.FAILED, "error": error, "ended_at": now()}
    return apply.model_copy(update=ending | {"changed_files": (), "values": ()})


def applied(apply: Apply, git_commit: str | None) -> Apply:
    ending = {"status": ApplyStatus.APPLIED, "git_commit": git_commit, "ended_at": now()}
    return apply.model_copy(update=ending)


def _kept(apply: Apply, commit: str, repository: Repository, cause: str) -> Apply:
    if repository.is_published(commit) or (cause == INTERRUPTED and not apply.request.push):
        return applied(apply, commit)
    error = f"{cause}; its Git commit {commit:.10} stays, as another has been made on top of it"
    return applied(apply, commit).model_copy(update={"status": ApplyStatus.FAILED, "error": error})


def took_lock(descriptor: int, kind: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _swap(path: Path, expected: bytes | None, wanted: bytes | None) -> bool:
    """False, with nothing written, if the file holds neither. None is no file."""
    _partial(path).unlink(missing_ok=True)
    found = path.read_bytes() if path.exists() else None
    if found == expected and wanted is None:
        path.unlink(missing_ok=True)
    elif found == expected and wanted is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, wanted)
    return found in (expected, wanted)


def _partial(path: Path) -> Path:
    return path.with_name(f".{path.name}.qubitune-partial")


def replace_file(path: Path, content: bytes) -> None:
    partial = _partial(path)
    try:
        with partial.open("wb") as file:
            if path.exists():
                # Colleagues share a folder through its group. Only root can keep the owner too.
                with suppress(PermissionError):
                    os.chown(partial, -1, path.stat().st_gid)
                    os.chown(partial, path.stat().st_uid, -1)
                shutil.copymode(path, partial)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError:
        partial.unlink(missing_ok=True)
        raise
    descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
