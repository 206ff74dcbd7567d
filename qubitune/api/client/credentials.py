"""Where a server leaves its address and its operator's token, and how a client finds them."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from qubitune.ledger.out_of_git import write_secret
from qubitune.model.errors import BadInputError
from qubitune.model.server_records import new_secret

TOKEN_VARIABLE, URL_VARIABLE = "QUBITUNE_TOKEN", "QUBITUNE_URL"
TOKEN_FILE, _URL_FILE = "operator.token", "server.url"
DEFAULT_PORT = 8765
_ABSENT = (FileNotFoundError, NotADirectoryError, PermissionError)


def operator_secret(directory: Path) -> str:
    """Made once, in a file that only its owner can read."""
    path = directory / TOKEN_FILE
    if not _read(path):
        write_secret(path, f"{new_secret()}\n")
    return _read(path)


@contextmanager
def note_address(directory: Path, url: str) -> Iterator[None]:
    """The file is locked while this process lives."""
    (path := directory / _URL_FILE).unlink(missing_ok=True)
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        print(url, file=file, flush=True)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def is_served(directory: Path) -> bool:
    """A server that was killed leaves its address, but not its lock."""
    with suppress(*_ABSENT), (directory / _URL_FILE).open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def checked_secret(secret: str) -> str:
    if not all("!" <= character <= "~" for character in secret):
        raise BadInputError(f"{TOKEN_VARIABLE} must be ASCII, without spaces")
    return secret


def find_server(url: str | None, token: str | None, directory: Path | None) -> tuple[str, str]:
    """From the arguments, else the environment, else the state directory of a running server."""
    own_url = _read(directory / _URL_FILE) if directory and is_served(directory) else ""
    url = url or os.environ.get(URL_VARIABLE) or own_url or f"http://127.0.0.1:{DEFAULT_PORT}"
    token = token or os.environ.get(TOKEN_VARIABLE)
    # The directory's token is for the directory's server, and is sent to no other.
    if not token and directory and url.rstrip("/") == own_url:
        token = _read(directory / TOKEN_FILE)
    if not token:
        local = ", or give the --state of a running server" if directory else ""
        raise BadInputError(f"no token for {url}: set {TOKEN_VARIABLE}{local}")
    return url, checked_secret(token.strip())


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except _ABSENT:
        return ""
