"""Named tokens. Only a hash of each secret is kept, and a name is never used twice."""

import secrets

from qubitune.engine.core.wall_clock import now
from qubitune.engine.service.server_log import ServerLog
from qubitune.engine.service.sessions import Sessions
from qubitune.engine.service.token_proof import proof_of, secret_hash, token_hint
from qubitune.gates.grants.authorise import require_operator
from qubitune.gates.state.campaign import PLATFORM
from qubitune.model.errors import (
    BadInputError,
    ConflictError,
    NotFoundError,
    Problem,
    UnauthenticatedError,
)
from qubitune.model.grant import Caller, Role
from qubitune.model.server_records import IssuedToken, Token, new_secret

FIRST_OPERATOR = Caller(name="operator", role=Role.OPERATOR)
"""Whoever started the server. A restart with another secret withdraws the old one."""
_RESERVED_NAMES = (FIRST_OPERATOR.name, PLATFORM, "clock")


class Tokens:
    def __init__(self, server_log: ServerLog, sessions: Sessions, operator_secret: str) -> None:
        self._server_log, self._sessions = server_log, sessions
        self._operator_hash = secret_hash(operator_secret)

    def caller_of(self, secret: str) -> Caller:
        if secrets.compare_digest(digest := secret_hash(secret), self._operator_hash):
            return FIRST_OPERATOR
        if (name := self._server_log.token_names_by_hash.get(digest)) is None:
            raise UnauthenticatedError("send a valid token: `Authorization: Bearer TOKEN`")
        self.require_valid(caller := self._server_log.tokens[name].caller)
        return caller

    def proof_for(self, challenge: str) -> str:
        """Also for a revoked token, whose holder is then told so."""
        hint = challenge.partition(".")[0]
        hashes = (self._operator_hash, *self._server_log.token_names_by_hash)
        known = next((each for each in hashes if token_hint(each) == hint), None)
        return proof_of(known, challenge) if known else "unknown"

    def is_valid(self, caller: Caller) -> bool:
        return not caller.revocable or self._server_log.tokens[caller.name].revoked_at is None

    def require_valid(self, caller: Caller) -> None:
        if not self.is_valid(caller):
            raise UnauthenticatedError(f"the token of {caller.name} has been revoked")

    def issue(self, name: str, role: Role, session_id: str | None, caller: Caller) -> IssuedToken:
        require_operator(caller, "issue a token")
        if (role is Role.AGENT) != (session_id is not None):
            message = "an agent's token is bound to one session, and no other token is"
            raise BadInputError([Problem("session_id", message)])
        if session_id is not None:
            self._sessions.state(session_id)
        if name in self._server_log.tokens or name.lower() in _RESERVED_NAMES:
            raise ConflictError(f"the name {name} is taken; the audit trail needs a new one")
        secret = new_secret()
        token = Token(
            name=name, role=role, session_id=session_id, issued_by=caller.name, issued_at=now()
        )
        self._server_log.record("token_issued", caller.name, key=secret_hash(secret), token=token)
        return IssuedToken(**dict(token), secret=secret)

    def revoke(self, name: str, caller: Caller) -> Token:
        """A plan that runs with this token's rights stops at its next action."""
        require_operator(caller, "revoke a token")
        if name == FIRST_OPERATOR.name:
            raise ConflictError("restart the server with another token to withdraw this one")
        if (token := self._server_log.tokens.get(name)) is None:
            raise NotFoundError(f"no token {name}")
        if token.revoked_at is None:
            token = token.model_copy(update={"revoked_at": now()})
            revocation = self._server_log.restrictions.revocation(name)
            self._server_log.record("token_revoked", caller.name, revocation, token=token)
        return token
