"""Calls to a server. A refusal is raised as the error that it was on the server."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from qubitune.api.client.proof import ProvenBearer
from qubitune.api.wire.errors import Refusal
from qubitune.model.chip import is_coupling
from qubitune.model.errors import BadInputError, UnavailableError

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
RECONNECT_PAUSES_S = (0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 30.0)

AnswerT = TypeVar("AnswerT")


def across_restarts(read: Callable[[], AnswerT]) -> AnswerT:
    for pause_s in RECONNECT_PAUSES_S:
        with suppress(UnavailableError):
            return read()
        time.sleep(pause_s)
    return read()


def target_path(target: str | int, *parts: str) -> str:
    """Below a chip's."""
    return path_of("couplings" if is_coupling(str(target)) else "qubits", target, *parts)


def path_of(*parts: object) -> str:
    """Each part stays one segment, whatever it holds."""
    return "".join("/" + quote(str(part), safe="").replace(".", "%2E") for part in parts)


class Connection:
    def __init__(self, url: str, token: str) -> None:
        self.url = url
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise BadInputError(f"'{url}' is not a server's address, such as http://127.0.0.1:8765")
        self._settings: dict[str, Any] = {
            "base_url": url,
            "auth": ProvenBearer(url, token),
            # A step or a hold is answered only when the hardware has done its part.
            "timeout": httpx.Timeout(None, connect=10),
            "limits": httpx.Limits(max_connections=None),
            "trust_env": address.host not in _LOOPBACK,
        }
        self._http = httpx.Client(**self._settings)

    def close(self) -> None:
        self._http.close()

    def asynchronous(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(**self._settings)

    def send(self, method: str, path: str, body: object = None, **query: Any) -> httpx.Response:
        with self.reaching():
            return checked(self._http.request(method, path, params=query, **json_of(body)))

    def get(self, path: str, **query: Any) -> Any:
        return self.send("GET", path, **query).json()

    def post(self, path: str, body: object = None) -> Any:
        return self.send("POST", path, body).json()

    def items(self, path: str, start: int | None = 0, **query: Any) -> Iterator[Any]:
        """From every page."""
        while start is not None:
            page = self.get(path, start=start, **query)
            yield from page["items"]
            start = page["next_start"]

    def events(self, path: str, after: int) -> Iterator[tuple[int, str, Any]]:
        """The id, name and data of each server-sent event, until the connection ends."""
        headers = {"Last-Event-ID": str(after)}
        with self.reaching(), self._http.stream("GET", path, headers=headers) as reply:
            if not reply.is_success:
                reply.read()
                checked(reply)
            fields: dict[str, str] = {}
            pending = b""
            # Not by text lines: those also break at characters that JSON leaves unescaped.
            for chunk in reply.iter_bytes():
                *lines, pending = (pending + chunk).split(b"\n")
                for line in lines:
                    name, _, value = line.decode().partition(": ")
                    fields[name] = value
                    if not line and "data" in fields:
                        after = int(fields.get("id", after))
                        yield after, fields["event"], json.loads(fields.pop("data"))

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as error:
            raise UnavailableError(f"no answer from the server at {self.url}: {error}") from None
        except (httpx.InvalidURL, UnicodeEncodeError) as error:
            raise BadInputError(f"this cannot be sent to a server: {error}") from None


def json_of(body: object) -> dict[str, Any]:
    if body is None:
        return {}
    content = json.dumps(to_jsonable_python(body))
    return {"content": content, "headers": {"Content-Type": "application/json"}}


def checked(reply: httpx.Response) -> httpx.Response:
    if reply.is_success:
        return reply
    try:
        refusal = Refusal.model_validate_json(reply.content)
    except ValidationError:
        refusal = Refusal(detail=f"the server answered {reply.status_code} {reply.reason_phrase}")
    raise refusal.as_error(reply.status_code)
