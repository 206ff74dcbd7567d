"""The application: its routes behind the token check, and errors turned into replies."""

import warnings
from collections.abc import Iterator
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from fastapi.security import HTTPBearer
from fastapi.security.utils import get_authorization_scheme_param
from pydantic.warnings import UnsupportedFieldAttributeWarning
from pydantic_core import from_json
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from qubitune.api.rest.access import ACCESS, OPEN_PATHS
from qubitune.api.rest.qdash.pipelines import InvalidPipelineError
from qubitune.api.rest.routes import (
    admin,
    campaigns,
    chip,
    chip_results,
    commits,
    console,
    publish,
    results,
    runner,
    sessions,
    verdicts,
    watch,
)
from qubitune.api.rest.submissions import Submissions
from qubitune.api.setup.chip_setup import ChipSetup
from qubitune.api.wire.errors import ProblemList, Refusal
from qubitune.engine.service.token_proof import CHALLENGE_HEADER, PROOF_HEADER
from qubitune.engine.service.tokens import Tokens
from qubitune.model.errors import (
    MAX_PROBLEMS,
    BadInputError,
    ForbiddenError,
    Problem,
    QubituneError,
    UnauthenticatedError,
)
from qubitune.model.reading.limits import OverLimitError, require_within_limits

MAX_BODY_BYTES = 2_000_000
_MAX_ENTRIES = 5000  # More than a chip has qubits. Each faulty one is described on the event loop.
_ROUTES = (
    console,
    admin,
    chip,
    chip_results,
    publish,
    campaigns,
    runner,
    sessions,
    commits,
    results,
    verdicts,
    watch,
)


def build_app(setup: ChipSetup, submissions: Submissions) -> FastAPI:
    # FastAPI silences this about its own fields, but not for records that are built on first use.
    warnings.filterwarnings("ignore", "The 'alias' attribute", UnsupportedFieldAttributeWarning)
    app = FastAPI(
        title="qubitune",
        version=version("qubitune"),
        openapi_url=None,  # Served as a route, behind a token. The docs pages would load scripts.
        redirect_slashes=False,
        max_body_size=MAX_BODY_BYTES,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        dependencies=[Depends(_admit)],
        responses={"4XX": {"model": Refusal}, 503: {"model": Refusal}},
        exception_handlers=dict.fromkeys(
            (QubituneError, RequestValidationError, OverflowError), _refuse
        ),
    )
    app.state.setup, app.state.submissions = setup, submissions
    app.add_middleware(_Authentication, tokens=submissions.service.tokens)
    for module in _ROUTES:
        app.include_router(module.router)
    return app


class _Authentication:
    """Before routing, so that nothing is read or parsed for a stranger."""

    def __init__(self, app: ASGIApp, tokens: Tokens) -> None:
        self._app, self._tokens = app, tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        if challenge := headers.get(CHALLENGE_HEADER):
            proof = {PROOF_HEADER: self._tokens.proof_for(challenge), "Cache-Control": "no-store"}
            return await Response(status_code=204, headers=proof)(scope, receive, send)
        if scope["path"] not in OPEN_PATHS:
            scheme, secret = get_authorization_scheme_param(headers.get("authorization"))
            try:
                caller = self._tokens.caller_of(secret if scheme.lower() == "bearer" else "")
            except UnauthenticatedError as error:
                return await _reply(error)(scope, receive, send)
            scope.setdefault("state", {})["caller"] = caller
        return await self._app(scope, receive, send)


async def _admit(
    request: Request, _: Annotated[Any, Depends(HTTPBearer(auto_error=False))]
) -> None:
    if request.scope["path"] in OPEN_PATHS:
        return
    route, caller = f"{request.method} {request.scope['route'].path}", request.state.caller
    if caller.role not in ACCESS.get(route, ()):
        raise ForbiddenError(f"{caller.name} has the role {caller.role}, which may not {route}")
    if body := await request.body():
        # Python's own parser lets in NaN and broken Unicode, which no record can hold.
        try:
            require_within_limits(from_json(body, allow_inf_nan=False), max_entries=_MAX_ENTRIES)
        except OverLimitError as error:
            raise BadInputError([Problem("body", str(error))]) from None
        except ValueError as error:
            raise BadInputError([Problem("body", f"is not valid JSON: {error}")]) from None


async def _refuse(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        errors = error.errors()[: MAX_PROBLEMS + 1]
        return _reply(BadInputError([_problem(each, error.body) for each in errors]))
    if isinstance(error, QubituneError):
        return _reply(error)
    return _reply(BadInputError([Problem("body", "holds a number that is too large")]))


def _problem(error: dict[str, Any], body: Any) -> Problem:
    where, *steps = error["loc"]
    if error["type"] == "json_invalid":
        return Problem("body", f"is not valid JSON: {error['ctx']['error']}")
    if not steps and isinstance(error["input"], bytes):
        return Problem("body", "must be sent with `Content-Type: application/json`")
    if where == "body":
        steps = list(_without_labels(steps, body))
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    return Problem(path.lstrip(".") or where, error["msg"].removeprefix("Value error, "))


def _without_labels(steps: list[Any], data: Any) -> Iterator[Any]:
    """Pydantic names each member of a union as if it were a key, even of a text or a list."""
    for step in steps:
        if isinstance(data, dict):
            data = data.get(step, {})
        elif isinstance(step, str):
            continue
        else:
            data = data[step] if isinstance(data, list) and step < len(data) else {}
        yield step


def _reply(error: QubituneError) -> JSONResponse:
    refusal, status = Refusal.of(error)
    if isinstance(error, InvalidPipelineError):
        refusal = refusal.model_copy(update={"detail": ProblemList(problems=refusal.problems)})
    challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse(refusal.model_dump(mode="json"), status, challenge)
