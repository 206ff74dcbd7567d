"""Errors that a caller is expected to handle."""

import difflib
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Problem(NamedTuple):
    """One thing wrong with an input: where it is, and what to do about it."""

    place: str
    message: str

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


class QubituneError(Exception):
    """A refusal with a message fit to show a user."""


class BadInputError(QubituneError):
    """Lists every problem found in a file or a request. Nothing was changed."""

    def __init__(self, problems: Sequence[Problem] | str) -> None:
        self.problems = [Problem("", problems)] if isinstance(problems, str) else list(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return str(self.problems[0])
        lines = "".join(f"\n  {problem}" for problem in self.problems)
        return f"{len(self.problems)} problems:{lines}"


class NotFoundError(QubituneError):
    """No record has that id."""


class ConflictError(QubituneError):
    """The request does not fit the present state."""


class StaleVersionError(ConflictError):
    """The state moved on. Read the version again."""


class ForbiddenError(QubituneError):
    """The caller lacks the right."""


class UnauthenticatedError(QubituneError):
    """The token is missing, unknown or revoked."""


class LimitError(QubituneError):
    """As much is open as the server takes. Nothing was changed."""


class UnavailableError(QubituneError):
    """A part of the platform did not answer. Sending the same request again is safe."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The likely fix for a misspelt name."""
    by_lower_case = {name.lower(): name for name in known}
    if close := difflib.get_close_matches(word.lower(), by_lower_case, n=1):
        return f"did you mean '{by_lower_case[close[0]]}'?"
    names = list(by_lower_case.values())
    if not names:
        return "there are none to choose from"
    return "choose from " + ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
