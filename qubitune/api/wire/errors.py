"""How a refusal travels: one body for every error, and back into the same exception."""

from qubitune.model import errors
from qubitune.model.errors import BadInputError, Problem, QubituneError, UnavailableError
from qubitune.model.record import Record

KINDS: dict[str, tuple[type[QubituneError], int]] = {
    "bad_input": (BadInputError, 422),
    "unauthenticated": (errors.UnauthenticatedError, 401),
    "forbidden": (errors.ForbiddenError, 403),
    "not_found": (errors.NotFoundError, 404),
    "stale_version": (errors.StaleVersionError, 409),
    "skipped": (errors.SkippedError, 409),
    "conflict": (errors.ConflictError, 409),
    "limit": (errors.LimitError, 429),
    "unavailable": (UnavailableError, 503),
}
"""A subclass stands before its base."""


class FieldProblem(Record):
    path: str
    message: str


class ProblemList(Record):
    problems: list[FieldProblem]


class Refusal(Record):
    detail: str | ProblemList
    """A list only for a pipeline, where QDash's clients expect one."""
    kind: str = ""
    problems: list[FieldProblem] = []

    @classmethod
    def of(cls, error: QubituneError) -> tuple["Refusal", int]:
        matching = (name for name, (kind, _) in KINDS.items() if isinstance(error, kind))
        name = next(matching, "unavailable")
        found = error.problems if isinstance(error, BadInputError) else []
        problems = [FieldProblem(path=place, message=message) for place, message in found]
        return cls(detail=str(error), kind=name, problems=problems), KINDS[name][1]

    def as_error(self, status: int) -> QubituneError:
        if self.problems:
            return BadInputError([Problem(each.path, each.message) for each in self.problems])
        unnamed = UnavailableError if status >= 500 else BadInputError
        return KINDS.get(self.kind, (unnamed, status))[0](str(self.detail))
