"""Reading YAML and JSON into records, so that one message can list every mistake."""

import copy
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from qubitune.model.errors import BadInputError, Problem, suggest

MAX_FILE_BYTES = 4_000_000
PLACEHOLDER = "unknown"

ModelT = TypeVar("ModelT", bound=BaseModel)
_Path = tuple[Any, ...]


class Document:
    """One file's data, and the problems found in it so far."""

    def __init__(self, name: str, data: Any, source: bytes = b"") -> None:
        self.name, self.data, self._source = name, data, source
        self._problems: dict[str, list[str]] = {}
        self._unreadable: list[str] = []

    @classmethod
    def read(cls, path: Path) -> "Document":
        return cls.parse(str(path), read_limited(path))

    @classmethod
    def parse(cls, name: str, source: bytes) -> "Document":
        try:
            if name.lower().endswith(".json"):
                return cls(name, json.loads(source, object_pairs_hook=_without_repeats), source)
            return cls(name, _yaml().load(source), source)
        except MarkedYAMLError as error:
            line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
            hint = "; indent with spaces" if "'\\t'" in str(error.problem) else ""
            if "\N{NO-BREAK SPACE}".encode() in source:
                hint = "; the file has no-break spaces, so replace them with plain ones"
            problem = Problem(f"{name}{line}", f"not valid YAML: {error.problem}{hint}")
        except json.JSONDecodeError as error:
            problem = Problem(f"{name}:{error.lineno}", f"not valid JSON: {error.msg}")
        except (YAMLError, ValueError, TypeError, RecursionError) as error:
            cause = str(error).splitlines()[0]
            hint = "; save it as UTF-8 text" if "character" in cause or "codec" in cause else ""
            problem = Problem(name, f"cannot be read: {cause}{hint}")
        raise BadInputError([problem])

    def validate(
        self, model: type[ModelT], placeholders: Mapping[str, object] | None = None
    ) -> ModelT | None:
        """The record, with each faulty entry noted and left out so that checking can go on.

        A placeholder stands in for a required key; without one, the answer is None.
        """
        data = copy.deepcopy(self.data)
        for attempt in range(5):
            try:
                return model.model_validate(data)
            except ValidationError as failure:
                faults: dict[_Path, list[ErrorDetails]] = {}
                for error in failure.errors():
                    faults.setdefault(_path_in(data, error), []).append(error)
            for path, errors in faults.items():
                if attempt == 0:
                    self.note([Problem(_place(path), _message(model, path, errors))])
                    self._unreadable.append(_place(path))
                # A list entry cannot go, as that would renumber the others.
                while path and not isinstance(_at(data, path[:-1]), dict):
                    path = path[:-1]
                if not path:
                    return None
                parent = _at(data, path[:-1])
                parent.pop(path[-1], None)
                if path[-1] in (placeholders or {}):
                    parent[path[-1]] = (placeholders or {})[path[-1]]
        return None

    def note(self, problems: Iterable[Problem], under: str = "") -> None:
        for place, message in problems:
            place = f"{under}.{place}".strip(".")
            messages = self._problems.setdefault(place, [])
            if place not in self._unreadable and message not in messages:
                messages.append(message)

    @property
    def problems(self) -> list[Problem]:
        """In the order of the file, each with its line."""
        lines = self._lines() if any(self._problems.values()) else {}
        found = []
        for place, messages in self._problems.items():
            known = place
            while known and known not in lines:
                known = known[: max(known.rfind("."), known.rfind("["), 0)]
            where = f"{self.name}:{lines[known]}" if known else self.name
            where += f": {place}" if place else ""
            found += [(lines.get(known, 0), Problem(where, message)) for message in messages]
        return [problem for _, problem in sorted(found, key=lambda item: item[0])]

    def _lines(self) -> dict[str, int]:
        try:
            root = _yaml().compose(self._source)
        except YAMLError:
            return {}  # Not all JSON is YAML.
        lines: dict[str, int] = {}
        pending: list[tuple[str, Node]] = [("", root)]
        while pending:
            place, node = pending.pop()
            if isinstance(node, MappingNode):
                children = [(f"{place}.{k.value}".lstrip("."), k, v) for k, v in node.value]
            elif isinstance(node, SequenceNode):
                children = [(f"{place}[{i}]", item, item) for i, item in enumerate(node.value)]
            else:
                children = []
            for child_place, marker, child in children:
                lines[child_place] = marker.start_mark.line + 1
                if child.start_mark.index > node.start_mark.index:  # Not an alias.
                    pending.append((child_place, child))
        return lines


def read_limited(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            source = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise BadInputError([Problem(str(path), f"cannot be read: {error.strerror}")]) from None
    if len(source) > MAX_FILE_BYTES:
        raise BadInputError([Problem(str(path), f"is over the limit of {MAX_FILE_BYTES:,} bytes")])
    return source


def _yaml() -> YAML:
    # The pure parser follows YAML 1.2: `1e-3` is a number and `[mux:4]` is a list of text.
    return YAML(typ="safe", pure=True)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key '{key}' stands twice in one object")
    return mapping


class _Index(int):
    """A position in a list, as opposed to a numeric key."""


def _path_in(data: Any, error: ErrorDetails) -> _Path:
    """The error's location without pydantic's own labels for keys and union members."""
    path: list[Any] = []
    for step in error["loc"]:
        if isinstance(data, list) and isinstance(step, int) and step < len(data):
            path.append(_Index(step))
        elif isinstance(data, dict) and (step in data or error["type"] == "missing"):
            path.append(step)
        else:
            break
        data = _at(data, (step,))
    return tuple(path)


def _at(data: Any, path: _Path) -> Any:
    for step in path:
        data = data.get(step) if isinstance(data, dict) else data and data[step]
    return data


def _place(path: _Path) -> str:
    steps = (f"[{step}]" if isinstance(step, _Index) else f".{step}" for step in path)
    return "".join(steps).lstrip(".")


def _message(model: type[BaseModel], path: _Path, errors: list[ErrorDetails]) -> str:
    error = errors[0]
    kind, given = error["type"], f"{error['input']!r:.60}"
    if kind in ("extra_forbidden", "invalid_key"):
        return f"unknown key; {suggest(str(path[-1]), _keys_at(model, path[:-1]))}"
    if kind == "missing":
        return "is required; add it" if isinstance(error["input"], dict) else "has too few items"
    if kind == "value_error":
        return error["msg"].removeprefix("Value error, ")
    if kind in ("model_type", "dict_type"):
        return "is empty" if error["input"] is None else f"must be keys and values, not {given}"
    if kind in ("tuple_type", "list_type"):
        return f"must be a list, not {given}"
    if kind in ("too_short", "too_long"):
        limit = error["ctx"].get("min_length") or error["ctx"]["max_length"]
        return f"must have at {'least' if kind == 'too_short' else 'most'} {limit} items"
    if kind == "bool_type" and len(errors) > 1:
        return f"must be a finite number, true or false, or a pair of numbers, not {given}"
    return f"{error['msg'].replace('Input should', 'must')}, not {given}"


def _keys_at(annotation: Any, path: _Path) -> list[str]:
    """The keys of the record that stands at `path`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = annotation.model_fields
        for position, step in enumerate(path):
            if not isinstance(step, _Index) and step in fields:
                return _keys_at(fields[step].annotation, path[position + 1 :])
        return list(fields)
    return [key for inner in get_args(annotation) for key in _keys_at(inner, path)]
