"""The lock files that a killed Git leaves, which stop every later one.

They name no owner. So one counts as ours only if our user made it while a command of ours ran that
never ended, and no live process can be holding it.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from qubitune.model.errors import ConflictError

# The system rounds a process's starting time.
_START_SLACK_S = 2.0


def remove_stale_locks(
    git_folders: Sequence[Path], trees: Sequence[Path], begun: os.stat_result, longest_s: float
) -> None:
    """`begun` is of the file that was written just before the command."""
    for lock in {lock for folder in git_folders for lock in _locks_in(folder)}:
        with suppress(FileNotFoundError):
            made = lock.stat()
            if made.st_uid == begun.st_uid and 0 <= made.st_mtime - begun.st_mtime <= longest_s:
                if holder := _possible_holder(lock, made, [*git_folders, *trees]):
                    raise ConflictError(
                        f"{lock} may be left by a killed apply, but process {holder.pid} may be "
                        "using it; try again once that has ended"
                    )
                lock.unlink()


def _locks_in(folder: Path) -> Iterator[Path]:
    yield from (lock for lock in folder.glob("*.lock") if not lock.name.startswith("."))
    for below in ("refs", "logs", "reftable"):
        yield from folder.glob(f"{below}/**/*.lock")


def _possible_holder(
    lock: Path, made: os.stat_result, places: Sequence[Path]
) -> psutil.Process | None:
    """Git closes a lock's file while it waits for an editor or a hook. Its libraries may not."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.uids().effective != made.st_uid:
                continue
            if process.create_time() > made.st_mtime + _START_SLACK_S:
                continue
            is_git = process.name().partition("-")[0] == "git"
            if is_git and any(Path(process.cwd()).is_relative_to(place) for place in places):
                return process
            if any(file.path == str(lock) for file in process.open_files()):
                return process
    return None
