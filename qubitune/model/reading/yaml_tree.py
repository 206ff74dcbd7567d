"""YAML 1.2 as a tree that knows where each value stands.

libyaml parses, since it is twenty times faster than a parser in Python. The values are made here,
because PyYAML follows YAML 1.1, in which `1e-3` is text and `no` is false, and has no limits.
"""

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import yaml

from qubitune.model.reading import limits

_WORDS: dict[str, object] = {
    spelling: value
    for words, value in (
        (("", "~", "null"), None),
        (("true",), True),
        (("false",), False),
        ((".inf", "+.inf"), float("inf")),
        (("-.inf",), -float("inf")),
        ((".nan", ".NaN"), float("nan")),
    )
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(
    r"[-+]?(?:(?P<whole>[0-9][0-9_]*+)|0(?P<based>x[0-9a-fA-F]++|o[0-7]++|b[01]++)"
    r"|(?:[0-9][0-9_]*+(?:\.[0-9_]*+)?|\.[0-9][0-9_]*+)(?:[eE][-+]?[0-9]++)?)"
)
_TAG = "tag:yaml.org,2002:"
_TEXT_TAGS = {"!", f"{_TAG}str"}
_OTHER_TAGS = {None, *(_TAG + name for name in ("int", "float", "bool", "null", "map", "seq"))}
_MERGE = "<<"


@dataclass(slots=True)
class Node:
    """Positions count characters, without a byte-order mark. An alias is its anchor's node."""

    data: Any
    text: str
    """Of a single value, as written."""
    start: int
    end: int
    line: int
    column: int
    is_anchored: bool
    is_in_brackets: bool = False
    children: list["Node"] = field(default_factory=list)
    """A list's items, or a mapping's keys and values in turn, without those merged in."""
    size: int = 1

    @property
    def pairs(self) -> list[tuple["Node", "Node"]]:
        items = self.children if isinstance(self.data, dict) else []
        return list(zip(items[::2], items[1::2], strict=True))


class NotReadError(ValueError):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def read_yaml(source: bytes) -> Node:
    """Raises `NotReadError`, or PyYAML's own errors for faulty syntax and encoding."""
    with closing(yaml.parse(source, yaml.CBaseLoader)) as events:
        tree, root = _Tree(events), Node(None, "", 0, 0, 1, 0, False)
        starts = (event for event in events if isinstance(event, yaml.DocumentStartEvent))
        if next(starts, None):
            root = tree.node(next(events), 0)
        if second := next(starts, None):
            raise NotReadError(second.start_mark.line + 1, "has a second document; keep one")
        return root


class _Tree:
    def __init__(self, events: Iterator[Any]) -> None:
        self._events, self._size = events, 0
        self._anchors: dict[str, Node] = {}

    def node(self, event: Any, depth: int) -> Node:
        mark, before = event.start_mark, self._size
        line = mark.line + 1
        if type(event) is yaml.AliasEvent:
            if (node := self._anchors.get(event.anchor)) is None:
                raise NotReadError(line, f"*{event.anchor} names no anchor that ends above it")
            self._count(node.size, line)
            return node
        self._count(1, line)
        if event.tag not in _OTHER_TAGS and event.tag not in _TEXT_TAGS:
            raise NotReadError(line, f"not valid YAML: the tag {event.tag} is unknown; remove it")
        node = Node(
            None, "", mark.index, event.end_mark.index, line, mark.column, bool(event.anchor)
        )
        if type(event) is yaml.ScalarEvent:
            is_text = event.tag in _TEXT_TAGS or (event.style and not event.tag)
            node.text = event.value
            node.data = node.text if is_text else _plain_value(node)
        else:
            self._fill(node, event, depth + 1)
            node.size = self._size - before
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _fill(self, node: Node, opening: Any, depth: int) -> None:
        if depth > limits.MAX_DEPTH:
            raise NotReadError(node.line, limits.TOO_DEEP)
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            node.children.append(self.node(event, depth))
        node.end, node.is_in_brackets = event.end_mark.index, bool(opening.flow_style)
        if type(opening) is yaml.SequenceStartEvent:
            node.data = [child.data for child in node.children]
            return
        node.data = {}
        merged: dict[Any, Any] = {}
        for key, value in node.pairs:
            if isinstance(key.data, dict | list):
                raise NotReadError(key.line, "a key must be a name or a number")
            if key.data == _MERGE:
                merged = _merged(value) | merged
            elif key.data in node.data:
                raise NotReadError(key.line, f"not valid YAML: duplicate key '{key.text:.60}'")
            else:
                node.data[key.data] = value.data
        if merged:
            node.data = merged | node.data

    def _count(self, values: int, line: int) -> None:
        self._size += values
        if self._size > limits.MAX_VALUES:
            raise NotReadError(line, limits.TOO_MANY)


def _merged(sources: Node) -> dict[Any, Any]:
    """Of several, the first wins."""
    mappings = sources.data if isinstance(sources.data, list) else [sources.data]
    if not all(isinstance(each, dict) for each in mappings):
        raise NotReadError(sources.line, f"only keys and values can be merged in with {_MERGE}")
    return {key: value for each in reversed(mappings) for key, value in each.items()}


def _plain_value(node: Node) -> object:
    if not (number := _NUMBER.fullmatch(node.text)):
        return _WORDS.get(node.text, node.text)
    digits = node.text.replace("_", "")
    if not number.lastgroup:
        return float(digits)
    if len(digits.lstrip("+-")) > limits.MAX_DIGITS:
        raise NotReadError(node.line, limits.TOO_LARGE)
    return int(digits, 10 if number["whole"] else 0)
