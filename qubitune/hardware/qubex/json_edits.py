"""Sets one value in a JSON text, and leaves every other byte as it was."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_DECODER = json.JSONDecoder()
_BETWEEN = re.compile(r"[\s,:]*")


class _Member(NamedTuple):
    key: str
    key_start: int
    start: int
    end: int


def with_value(text: str, path: Sequence[str], value: object) -> str:
    """For a valid object. What is missing on the path is added, indented as the file is."""
    top = start = text.index("{")
    first = next(_members(text, top), None)
    newline = "\r\n" if "\r\n" in text else "\n"
    before_first = text[top + 1 : first.key_start] if first else "\n    "
    indent = before_first.rpartition("\n")[2] if "\n" in before_first else None

    def line(depth: int) -> str:
        return "" if indent is None else newline + indent * depth

    def written(depth: int) -> str:
        nested = value
        for key in reversed(path[depth:]):
            nested = {key: nested}
        return json.dumps(nested, indent=indent).replace("\n", line(depth))

    for depth, key in enumerate(path, 1):
        members = list(_members(text, start))
        found = next((each for each in members if each.key == key), None)
        if found is None:
            new = f"{line(depth)}{json.dumps(key)}: {written(depth)}"
            if members:
                return f"{text[: members[-1].end]},{new}{text[members[-1].end :]}"
            return f"{text[: start + 1]}{new}{line(depth - 1)}{text[text.index('}', start) :]}"
        if depth == len(path) or text[found.start] != "{":
            return text[: found.start] + written(depth) + text[found.end :]
        start = found.start
    return text


def _members(text: str, start: int) -> Iterator[_Member]:
    """Of the object that opens at `start`."""
    at = _next_token(text, start + 1)
    while text[at] != "}":
        key, key_end = _DECODER.raw_decode(text, at)
        value_start = _next_token(text, key_end)
        _, end = _DECODER.raw_decode(text, value_start)
        yield _Member(key, at, value_start, end)
        at = _next_token(text, end)


def _next_token(text: str, at: int) -> int:
    between = _BETWEEN.match(text, at)
    return between.end() if between else at
