"""Changing values in a JSON file while every other byte stays, so that a diff shows only them."""

import json
import math
import re
from typing import Any, TypeGuard

Json = dict[str, Any]

_DECODER = json.JSONDecoder()
_TO_NEXT_VALUE = re.compile(r"[\s,:]*")
_INDENT = re.compile(r"\{(\r?\n)([ \t]+)")


def rewritten(content: bytes, data: Json) -> bytes:
    """`content`, a JSON object, with what differs in `data` written anew."""
    encoding = json.detect_encoding(content)
    text = content.decode(encoding)
    start = text.index("{")
    layout = _INDENT.match(text, start)
    newline, indent = layout.groups() if layout else ("\n", None)
    edits: list[tuple[int, int, Any]] = []
    _compare(text, start, data, edits)
    for start, end, value in reversed(edits):
        line = text[text.rfind("\n", 0, start) + 1 : start]
        margin = newline + line[: len(line) - len(line.lstrip())]
        new = json.dumps(value, indent=indent, ensure_ascii=False).replace("\n", margin)
        text = text[:start] + new + text[end:]
    return text.encode(encoding)


def _compare(text: str, start: int, new: Any, edits: list[tuple[int, int, Any]]) -> int:
    """Notes the smallest values to replace in the one at `start`, and returns where that ends."""
    old, end = _DECODER.raw_decode(text, start)
    if old == new:
        return end
    at = start + 1
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        for key in old:
            at = _DECODER.raw_decode(text, _next(text, at))[1]
            at = _compare(text, _next(text, at), new[key], edits)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for item in new:
            at = _compare(text, _next(text, at), item, edits)
    else:
        edits.append((start, end, new))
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
