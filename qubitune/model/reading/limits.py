"""How much any file, request or Python value may hold. It is checked before any other work."""

from math import inf
from typing import Any

MAX_FILE_BYTES = 4_000_000
MAX_VALUES = 150_000  # A chip file of 4,096 qubits holds about 100,000.
MAX_DEPTH = 32
MAX_KEY_CHARACTERS = 256
MAX_DIGITS = 40  # Enough for a 128-bit seed.
USUALLY_LISTED = 20
"""How many results or campaigns a list holds, unless more are asked for."""
_FIRST_TOO_LARGE = 10**MAX_DIGITS
_COLLECTIONS = (dict, list, tuple, set, frozenset)

TOO_MANY = f"holds over {MAX_VALUES:,} keys and values, counting each alias as what it stands for"
TOO_DEEP = f"is nested over {MAX_DEPTH} levels deep, or contains itself"
TOO_LARGE = f"has a number of over {MAX_DIGITS} digits"


class OverLimitError(ValueError):
    """Its text says which limit."""


def require_within_limits(
    data: Any, max_values: int = MAX_VALUES, max_entries: float = inf
) -> None:
    """Level by level, so that shared and circular data cost no more than the limits allow."""
    level, values, characters = [data], 1, 0
    for _ in range(MAX_DEPTH + 1):
        below: list[Any] = []
        for value in level:
            if isinstance(value, str):
                if (characters := characters + len(value)) > MAX_FILE_BYTES:
                    raise OverLimitError(f"holds over {MAX_FILE_BYTES:,} characters of text")
                if not value.isascii():
                    _require_whole_characters(value)
            elif isinstance(value, int):
                if abs(value) >= _FIRST_TOO_LARGE:
                    raise OverLimitError(TOO_LARGE)
            elif isinstance(value, _COLLECTIONS):
                is_mapping = isinstance(value, dict)
                if (values := values + len(value) * (1 + is_mapping)) > max_values:
                    raise OverLimitError(TOO_MANY)
                if len(value) > max_entries:
                    raise OverLimitError(f"has a list or a mapping of over {max_entries:,} entries")
                below += value
                if isinstance(value, dict):
                    below += value.values()
                    _require_short_keys(value)
        if not (level := below):
            return
    raise OverLimitError(TOO_DEEP)


def _require_short_keys(mapping: dict[Any, Any]) -> None:
    for key in mapping:
        if isinstance(key, str) and len(key) > MAX_KEY_CHARACTERS:
            raise OverLimitError(f"has a key of over {MAX_KEY_CHARACTERS} characters: {key:.40}")


def _require_whole_characters(text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise OverLimitError(f"has half of a Unicode character in {text[:40]!a}") from None
