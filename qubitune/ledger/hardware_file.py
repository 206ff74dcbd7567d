"""One file for each set of instruments, which every user and state directory on a machine shares.

Whoever drives the instruments holds its OS lock, and keeps in it what may still be playing.
It lies where anyone can write, so no link is followed, and it is rewritten in place: only its
owner could replace it.
"""

import fcntl
import hashlib
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from pydantic import AwareDatetime, ValidationError

from qubitune.model.errors import ConflictError, UnavailableError
from qubitune.model.record import Record

DIRECTORY_VARIABLE = "QUBITUNE_HARDWARE_DIRECTORY"
# The one folder that every user can write to, and that a reboot keeps.
_USUAL_DIRECTORY = "/var/tmp"
_LONGEST_RECORD_BYTES = 2**22


class HardwareState(Record):
    playing: tuple[str, ...] = ()
    quarantined: dict[str, str] = {}
    retuned: tuple[str, ...] = ()
    """Those of them whose oscillators may not be where the lab has them."""
    cleared_at: dict[str, AwareDatetime] = {}

    def quarantines_with(self, recorded: Mapping[str, str], at: datetime | None) -> dict[str, str]:
        """Its own, and those that a ledger recorded `at` some time and nobody has cleared since."""
        standing = {
            target: why
            for target, why in recorded.items()
            if target not in self.cleared_at or (at and at > self.cleared_at[target])
        }
        return standing | self.quarantined


def hardware_directory() -> Path:
    return Path(os.environ.get(DIRECTORY_VARIABLE) or _USUAL_DIRECTORY).absolute()


class HardwareFile:
    def __init__(self, directory: Path, name: str) -> None:
        key = hashlib.sha256(name.encode()).hexdigest()[:16]
        self.path = directory / f"qubitune-hardware-{key}.json"
        self._descriptor = -1

    def try_lock(self) -> bool:
        with self._reported(ConflictError):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                self._create()
            descriptor = -1
            with suppress(BlockingIOError, FileNotFoundError):
                # Without O_CREAT, which Linux may refuse for another user's file in such a folder.
                descriptor = self._open(os.O_RDWR)
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # Its last holder may have removed it meanwhile.
                if os.path.samestat(os.fstat(descriptor), self.path.lstat()):
                    self._descriptor = descriptor
                    return True
            if descriptor >= 0:
                os.close(descriptor)
        return False

    def unlock(self) -> None:
        """Removes the file if it has nothing to tell, and is this user's."""
        with suppress(OSError, ConflictError):
            if self.read() == HardwareState():
                self.path.unlink()
        os.close(self._descriptor)

    def read(self) -> HardwareState:
        """Needs no lock."""
        line = b""
        with (
            self._reported(ConflictError),
            suppress(FileNotFoundError),
            os.fdopen(self._open(os.O_RDONLY), "rb") as file,
        ):
            line = file.readline(_LONGEST_RECORD_BYTES)
        try:
            return HardwareState.model_validate_json(line or "{}")
        except ValidationError:
            return HardwareState(quarantined={"?": f"{self.path} is damaged"})

    def write(self, state: HardwareState, synced: bool = True) -> None:
        """One line, so that what a crash leaves of a longer one is not read.

        Blanks fill the rest, since a file that keeps its size is synced in one write.
        """
        line = state.model_dump_json(exclude_defaults=True).encode() + b"\n"
        with self._reported(UnavailableError):
            os.pwrite(self._descriptor, line.ljust(os.fstat(self._descriptor).st_size), 0)
            if synced:
                os.fdatasync(self._descriptor)

    def _create(self) -> None:
        descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
        os.fchmod(descriptor, 0o666)  # Whatever the umask.
        os.close(descriptor)

    def _open(self, access: int) -> int:
        descriptor = os.open(self.path, access | os.O_NOFOLLOW | os.O_NONBLOCK)
        found = os.fstat(descriptor)
        if not stat.S_ISREG(found.st_mode) or found.st_nlink > 1:
            os.close(descriptor)
            raise OSError(0, "it is a link, or not a file")
        return descriptor

    @contextmanager
    def _reported(self, kind: type[Exception]) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            message = f"the hardware's lock file {self.path} cannot be used: {error.strerror}"
            raise kind(message) from error
