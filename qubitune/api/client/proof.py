"""Sends a token only to a server that has just shown that it knows it.

Any program can take the port of a server that was killed, while a client goes on calling it.
"""

import secrets
from collections.abc import Generator

import httpx

from qubitune.engine.service import token_proof
from qubitune.model.errors import UnauthenticatedError, UnavailableError


class ProvenBearer(httpx.Auth):
    def __init__(self, url: str, token: str) -> None:
        self._url, self._token, self._hash = url, token, token_proof.secret_hash(token)

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        if request.url.scheme != "https":  # There, the certificate is the proof.
            challenge = f"{token_proof.token_hint(self._hash)}.{secrets.token_hex(16)}"
            reply = yield httpx.Request(
                "GET",
                f"{self._url.rstrip('/')}/health",
                headers={token_proof.CHALLENGE_HEADER: challenge},
                extensions=request.extensions,
            )
            self._check(reply, token_proof.proof_of(self._hash, challenge))
        request.headers["Authorization"] = f"Bearer {self._token}"
        yield request

    def _check(self, reply: httpx.Response, expected: str) -> None:
        proof = reply.headers.get(token_proof.PROOF_HEADER)
        if proof is None:
            raise UnavailableError(
                f"what answers at {self._url} is not a qubitune server, so it was sent no token"
            )
        if proof != expected:
            raise UnauthenticatedError(
                f"the server at {self._url} does not know this token; give it a valid token"
            )
