"""The words that join a selection's terms: commas, `or`, `and`, `not` and brackets."""

import re
from collections.abc import Callable

_WORDS = re.compile(r"([(),]|(?<![^\s(),])(?:and|or|not)(?![^\s(),]))", re.IGNORECASE)
_MAX_DEPTH = 32

Members = Callable[[str], frozenset[str]]


def has_joining_words(term: str) -> bool:
    return _WORDS.search(term) is not None


def evaluate(text: str, members: Members) -> frozenset[str]:
    """`members` gives the qubits of one term. Raises `ValueError` if the text is malformed."""
    tokens = [token for piece in _WORDS.split(text) if (token := piece.strip())]
    reader = _Reader(tokens[::-1], members)
    chosen = reader.listed(0)
    if reader.tokens:
        raise ValueError(f"'{reader.tokens[-1]}' is out of place in '{text:.80}'")
    return chosen


class _Reader:
    def __init__(self, tokens: list[str], members: Members) -> None:
        self.tokens, self._members = tokens, members

    def listed(self, depth: int) -> frozenset[str]:
        """In a list, `not 3` leaves 3 out of the rest. As a union it would add the whole chip."""
        taken: list[frozenset[str]] = []
        limits: list[frozenset[str]] = []
        while self._peek() not in ("", ")"):
            if not self._takes(","):
                (limits if self._peek() == "not" else taken).append(self._either(depth))
                if self._peek() not in ("", ")", ","):
                    raise ValueError(f"a comma or 'and' must come before '{self.tokens[-1]:.80}'")
        if not (taken or limits):
            raise ValueError("'' selects nothing; name some qubits, such as 0-7 or all")
        return (frozenset().union(*taken) if taken else limits[0]).intersection(*limits)

    def _either(self, depth: int) -> frozenset[str]:
        chosen = self._both(depth)
        while self._takes("or"):
            chosen |= self._both(depth)
        return chosen

    def _both(self, depth: int) -> frozenset[str]:
        chosen = self._one(depth)
        while self._takes("and") or self._peek() == "not":
            chosen &= self._one(depth)
        return chosen

    def _one(self, depth: int) -> frozenset[str]:
        if depth > _MAX_DEPTH:
            raise ValueError(f"brackets and 'not' are nested over {_MAX_DEPTH} deep")
        if self._takes("not"):
            return self._members("all") - self._one(depth + 1)
        if self._takes("("):
            chosen = self.listed(depth + 1)
            if not self._takes(")"):
                raise ValueError("a bracket is not closed")
            return chosen
        if (word := self._peek()) in ("", ")", ",", "and", "or"):
            raise ValueError(f"qubits are missing before '{word}'" if word else "it ends too soon")
        return self._members(self.tokens.pop())

    def _peek(self) -> str:
        return self.tokens[-1].lower() if self.tokens else ""

    def _takes(self, word: str) -> bool:
        return self._peek() == word and bool(self.tokens.pop())
