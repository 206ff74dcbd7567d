"""The words that join a selection's terms: commas, `or`, `and`, `not` and brackets."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import and_

from qubitune.model.chip import qubits_of

_WORDS = re.compile(r"([(),]|(?<![^\s(),])(?:and|or|not)(?![^\s(),]))", re.IGNORECASE)
_MAX_DEPTH = 32


@dataclass(frozen=True)
class Chosen:
    """It covers the couplings that it names, and those between its qubits unless left out."""

    qubits: frozenset[str] = frozenset()
    couplings: frozenset[str] = frozenset()
    left_out: frozenset[str] = frozenset()
    unmeasured: frozenset[str] = frozenset()
    """Covered too, but not named: couplings that match a filter by having no values at all."""

    def __len__(self) -> int:
        return len(self.qubits) + len(self.couplings) + len(self.left_out) + len(self.unmeasured)

    def covers(self, coupling: str) -> bool:
        return (
            coupling in self.couplings
            or coupling in self.unmeasured
            or (coupling not in self.left_out and self.qubits.issuperset(qubits_of(coupling)))
        )

    def __and__(self, other: "Chosen") -> "Chosen":
        named = (*filter(other.covers, self.couplings), *filter(self.covers, other.couplings))
        rest = (*filter(other.covers, self.unmeasured), *filter(self.covers, other.unmeasured))
        left_out = self.left_out | other.left_out
        return Chosen(self.qubits & other.qubits, frozenset(named), left_out, frozenset(rest))

    def opposite(self, all_qubits: frozenset[str]) -> "Chosen":
        taken = self.couplings | self.unmeasured
        return Chosen(all_qubits - self.qubits, self.left_out - taken, taken)


def union(*parts: Chosen) -> Chosen:
    return Chosen(
        frozenset().union(*(part.qubits for part in parts)),
        frozenset().union(*(part.couplings for part in parts)),
        frozenset().union(*(part.left_out for part in parts)),
        frozenset().union(*(part.unmeasured for part in parts)),
    )


Members = Callable[[str], Chosen]


def has_joining_words(term: str) -> bool:
    return _WORDS.search(term) is not None


def evaluate(text: str, members: Members) -> Chosen:
    """`members` gives the targets of one term. Raises `ValueError` if the text is malformed."""
    tokens = [token for piece in _WORDS.split(text) if (token := piece.strip())]
    reader = _Reader(tokens[::-1], members)
    chosen = reader.listed(0)
    if reader.tokens:
        raise ValueError(f"'{reader.tokens[-1]}' is out of place in '{text:.80}'")
    return chosen


class _Reader:
    def __init__(self, tokens: list[str], members: Members) -> None:
        self.tokens, self._members = tokens, members

    def listed(self, depth: int) -> Chosen:
        """In a list, `not 3` leaves 3 out of the rest. As a union it would add the whole chip."""
        taken: list[Chosen] = []
        limits: list[Chosen] = []
        while self._peek() not in ("", ")"):
            if not self._takes(","):
                (limits if self._peek() == "not" else taken).append(self._either(depth))
                if self._peek() not in ("", ")", ","):
                    raise ValueError(f"a comma or 'and' must come before '{self.tokens[-1]:.80}'")
        if not (taken or limits):
            raise ValueError("'' selects nothing; name some qubits, such as 0-7 or all")
        return reduce(and_, [union(*taken), *limits] if taken else limits)

    def _either(self, depth: int) -> Chosen:
        parts = [self._both(depth)]
        while self._takes("or"):
            parts.append(self._both(depth))
        return union(*parts)

    def _both(self, depth: int) -> Chosen:
        chosen = self._one(depth)
        while self._takes("and") or self._peek() == "not":
            chosen &= self._one(depth)
        return chosen

    def _one(self, depth: int) -> Chosen:
        if depth > _MAX_DEPTH:
            raise ValueError(f"brackets and 'not' are nested over {_MAX_DEPTH} deep")
        if self._takes("not"):
            return self._one(depth + 1).opposite(self._members("all").qubits)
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
