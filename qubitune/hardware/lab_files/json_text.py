"""Changing values in a JSON file while every other byte stays, so that a diff shows only them."""

import json
import math
import re
from typing import Any, NamedTuple, TypeGuard

Json = dict[str, Any]

_DECODER = json.JSONDecoder()
_TO_NEXT_VALUE = re.compile(r"[\s,:]*")
_INDENT = re.compile(r"\{(\r?\n)([ \t]+)")


class _Edit(NamedTuple):
    start: int
    end: int
    value: Any
    follows: int | None = None
    """For new keys with their values: where the object's last key stands."""


def rewritten(content: bytes, data: Json) -> bytes:
    """`content`, a JSON object, with what differs in `data` written anew."""
    encoding = json.detect_encoding(content)
    text = content.decode(encoding)
    start = text.index("{")
    layout = _INDENT.match(text, start)
    newline, indent = layout.groups() if layout else ("\n", None)
    edits: list[_Edit] = []
    _compare(text, start, data, edits)
    for start, end, value, follows in reversed(edits):
        at = start if follows is None else follows
        line = text[text.rfind("\n", 0, at) + 1 : at]
        margin = newline + line[: len(line) - len(line.lstrip())]
        if follows is None:
            new = _dumped(value, indent, margin)
        else:
            comma = f",{margin}" if indent else ", "
            new = "".join(f"{comma}{json.dumps(k)}: {_dumped(v, indent, margin)}" for k, v in value)
        text = text[:start] + new + text[end:]
    return text.encode(encoding)


def _dumped(value: Any, indent: str | None, margin: str) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=False).replace("\n", margin)


def _compare(text: str, start: int, new: Any, edits: list[_Edit]) -> int:
    """Notes the smallest edits to the value at `start`, and returns where that ends."""
    old, end = _DECODER.raw_decode(text, start)
    if old == new:
        return end
    at = start + 1
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() & new.keys():
        is_first = True
        for key in old:
            before, key_start = at, _next(text, at)
            at = _next(text, _DECODER.raw_decode(text, key_start)[1])
            if key in new:
                at, is_first = _compare(text, at, new[key], edits), False
                continue
            at = _DECODER.raw_decode(text, at)[1]
            # A member goes with one of its commas.
            span = (key_start, _next(text, at)) if is_first else (before, at)
            edits.append(_Edit(*span, [], key_start))
        edits.append(_Edit(at, at, [each for each in new.items() if each[0] not in old], key_start))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for item in new:
            at = _compare(text, _next(text, at), item, edits)
    else:
        edits.append(_Edit(start, end, new))
    return end


def _next(text: str, at: int) -> int:
    skipped = _TO_NEXT_VALUE.match(text, at)
    return skipped.end() if skipped else at


def member(data: Any, *keys: str) -> Json:
    """The object at that place, or a new empty one."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def is_number(value: object) -> TypeGuard[float]:
    return type(value) is int or (type(value) is float and math.isfinite(value))
