"""Errors that a caller is expected to handle."""

import difflib
import heapq
from bisect import bisect
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from qubitune.model.text.printable import printable

MAX_PROBLEMS = 100
_MAX_PROBLEM_CHARACTERS = 2000
# Comparing two names takes the square of their length, and a chip has thousands of them.
_MAX_MISSPELT_CHARACTERS, _MAX_NAMES, _NEIGHBOURS, _FINALISTS = 48, 5000, 60, 3


class Problem(NamedTuple):
    """One thing wrong with an input: where it is, and what to do about it."""

    place: str
    message: str

    def __str__(self) -> str:
        return printable(f"{self.place}: {self.message}" if self.place else self.message)


_AND_MORE = Problem("", "there are more; mend these first")


def first_problems(problems: Iterable[Problem]) -> list[Problem]:
    """Each once, and without looking for many more than can be listed."""
    return list(dict.fromkeys(islice(problems, 3 * MAX_PROBLEMS)))


class QubituneError(Exception):
    """A refusal with a message fit to show a user."""

    def __str__(self) -> str:
        return printable(super().__str__())

    def lines(self) -> list[str]:
        return [str(self)]


class BadInputError(QubituneError):
    """Lists the problems found in a file or a request, up to 100. Nothing was changed."""

    def __init__(self, problems: Sequence[Problem] | str) -> None:
        found = [Problem("", problems)] if isinstance(problems, str) else problems
        self.problems = [Problem(*map(_shortened, each)) for each in found[:MAX_PROBLEMS]]
        self.problems += [_AND_MORE] * (len(found) > MAX_PROBLEMS)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def lines(self) -> list[str]:
        if (count := len(self.problems)) == 1:
            return [str(self.problems[0])]
        heading = f"over {MAX_PROBLEMS}" if count > MAX_PROBLEMS else count
        return [f"{heading} problems:", *(f"  {problem}" for problem in self.problems)]


class NotFoundError(QubituneError):
    """No record has that id."""


class ConflictError(QubituneError):
    """The request does not fit the present state."""


class StaleVersionError(ConflictError):
    """The state moved on. Read the version again."""


class SkippedError(ConflictError):
    """A plan does not start, since a qubit that it needs is not calibrated well enough."""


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
    by_lower_case = {name.lower(): name for name in islice(known, _MAX_NAMES)}
    if len(word := word.lower()) <= _MAX_MISSPELT_CHARACTERS:
        ordered = sorted(by_lower_case)
        at = bisect(ordered, word)
        nearby = ordered[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS]
        matcher = difflib.SequenceMatcher(b=word)

        def shared_letters(name: str) -> float:
            matcher.set_seq1(name)
            return matcher.quick_ratio() if matcher.real_quick_ratio() > 0.5 else 0.0

        finalists = heapq.nlargest(_FINALISTS, nearby, key=shared_letters)
        if close := difflib.get_close_matches(word, finalists, n=1):
            return f"did you mean '{by_lower_case[close[0]]}'?"
    names = list(by_lower_case.values())
    if not names:
        return "there are none to choose from"
    return "choose from " + ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")


def _shortened(text: str) -> str:
    """Keeps the end too, which is where a message gives its fix."""
    half = _MAX_PROBLEM_CHARACTERS // 2
    return f"{text[: half - 3]}...{text[-half:]}" if len(text) > 2 * half else text
