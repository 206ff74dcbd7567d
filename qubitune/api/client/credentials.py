"""Where a server leaves its address and its operator's token, and how a client finds them."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from qubitune.model.errors import BadInputError
from qubitune.model.server_records import new_secret

TOKEN_VARIABLE, URL_VARIABLE = "QUBITUNE_TOKEN", "QUBITUNE_URL"
TOKEN_FILE, _URL_FILE = "operator.token", "server.url"
DEFAULT_PORT = 8765


def operator_secret(directory: Path) -> str:
    """Made once, in a file that only its owner can read."""
    path = directory / TOKEN_FILE
    if not _read(path):
        path.touch(mode=0o600)
        path.write_text(f"{new_secret()}\n")
    return _read(path)


@contextmanager
def note_address(directory: Path, url: str) -> Iterator[None]:
    (path := directory / _URL_FILE).write_text(f"{url}\n")
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def is_served(directory: Path) -> bool:
    """A server that was killed leaves its address behind, so something must answer there."""
    address = urlsplit(_read(directory / _URL_FILE))
    with socket.socket() as probe:
        return bool(address.port) and probe.connect_ex(("127.0.0.1", address.port)) == 0


def checked_secret(secret: str) -> str:
    if not all("!" <= character <= "~" for character in secret):
        raise BadInputError(f"{TOKEN_VARIABLE} must be ASCII, without spaces")
    return secret


def find_server(url: str | None, token: str | None, directory: Path | None) -> tuple[str, str]:
    """From the arguments, else the environment, else the state directory of a running server."""
    own_url = _read(directory / _URL_FILE) if directory else ""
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
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return ""
