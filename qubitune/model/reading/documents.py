"""Reading YAML and JSON into records, so that one message can list every mistake."""

import copy
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from yaml import MarkedYAMLError, YAMLError

from qubitune.model.errors import MAX_PROBLEMS, BadInputError, Problem, suggest
from qubitune.model.reading.limits import (
    MAX_FILE_BYTES,
    MAX_KEY_CHARACTERS,
    MAX_VALUES,
    TOO_DEEP,
    OverLimitError,
    require_within_limits,
)
from qubitune.model.reading.yaml_tree import Node, NotReadError, read_yaml

PLACEHOLDER = "unknown"
# A lab's JSON may hold long waveforms, of which no record is made.
_MAX_LAB_VALUES = 1_000_000
_MAX_MISTAKES = 80_000  # Pydantic describes all of them or none, at a kilobyte each.
_STEP_END = re.compile(r"[.\[]|$")

ModelT = TypeVar("ModelT", bound=BaseModel)
_Path = tuple[Any, ...]
_Steps = dict[str, tuple[int, Node]]
"""The line and the node of each entry, by what it adds to a place."""


class Document:
    """One file's data, and the problems found in it so far. Data past a limit is refused."""

    def __init__(
        self, name: str, data: Any, source: bytes | Node = b"", max_values: int = MAX_VALUES
    ) -> None:
        try:
            require_within_limits(data, max_values)
        except OverLimitError as error:
            raise BadInputError([Problem(name, str(error))]) from None
        self.name, self.data, self._source = name, data, source
        self._problems: dict[Problem, None] = {}
        self._unreadable: set[str] = set()
        self._steps: dict[int, _Steps] = {}
        # Repeats count too, since it is the finding that takes time.
        self._notes_left = 3 * MAX_PROBLEMS

    @classmethod
    def read(cls, path: Path) -> "Document":
        return cls.parse(str(path), read_limited(path), MAX_VALUES)

    @classmethod
    def parse(cls, name: str, source: bytes, max_values: int = _MAX_LAB_VALUES) -> "Document":
        try:
            if name.lower().endswith(".json"):
                data = json.loads(source, object_pairs_hook=_without_repeats)
                return cls(name, data, source, max_values)
            root = read_yaml(source)
            return cls(name, root.data, root)
        except NotReadError as error:
            problem = Problem(f"{name}:{error.line}", str(error))
        except MarkedYAMLError as error:
            line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
            hint = "; indent with spaces" if re.search(rb"(?m)^ *\t", source) else ""
            if "unexpected ':'" in str(error.problem):
                hint = "; put a space after it"
            if "\N{NO-BREAK SPACE}".encode() in source:
                hint = "; the file has no-break spaces, so replace them with plain ones"
            problem = Problem(f"{name}{line}", f"not valid YAML: {error.problem}{hint}")
        except json.JSONDecodeError as error:
            problem = Problem(f"{name}:{error.lineno}", f"not valid JSON: {error.msg}")
        except RecursionError:
            problem = Problem(name, TOO_DEEP)
        except (YAMLError, ValueError) as error:
            cause = str(error).splitlines()[0].partition("; use sys.")[0]
            hint = "; save it as UTF-8 text" if "character" in cause or "codec" in cause else ""
            problem = Problem(name, f"cannot be read: {cause}{hint}")
        raise BadInputError([problem])

    def validate(
        self, model: type[ModelT], placeholders: Mapping[str, object] | None = None
    ) -> ModelT | None:
        """The record, with each faulty entry noted and left out so that checking can go on.

        A placeholder stands in for a required key; without one, the answer is None.
        """
        data = self.data
        for attempt in range(5):
            try:
                return model.model_validate(data)
            except ValidationError as failure:
                if (count := failure.error_count()) > _MAX_MISTAKES:
                    self.note([Problem("", f"has {count:,} mistakes; is it the right file?")])
                    return None
                faults: dict[_Path, list[ErrorDetails]] = {}
                for error in failure.errors(include_url=False):
                    faults.setdefault(_path_in(data, error), []).append(error)
                    if len(faults) > MAX_PROBLEMS:
                        break
            if attempt == 0:
                data = copy.deepcopy(data)
            for path, errors in faults.items():
                if attempt == 0:
                    self.note([Problem(_place(path), _message(model, path, errors))])
                    self._unreadable.add(_place(path))
                # A list entry cannot go, as that would renumber the others.
                while path and not isinstance(_at(data, path[:-1]), dict):
                    path = path[:-1]
                if not path:
                    return None
                parent = _at(data, path[:-1])
                parent.pop(path[-1], None)
                if path[-1] in (placeholders or {}):
                    parent[path[-1]] = (placeholders or {})[path[-1]]
            if len(faults) > MAX_PROBLEMS:
                break
        return None

    def note(self, problems: Iterable[Problem], under: str = "") -> None:
        """Stops reading `problems` once there are more than can be listed."""
        for place, message in islice(problems, self._notes_left):
            self._notes_left -= 1
            if (place := f"{under}.{place}".strip(".")) not in self._unreadable:
                self._problems[Problem(place, message)] = None
            if len(self._problems) > MAX_PROBLEMS:
                self._notes_left = 0
                break

    @property
    def is_faulty(self) -> bool:
        return bool(self._problems)

    @property
    def problems(self) -> list[Problem]:
        """In the order of the file, each with its line."""
        found = []
        for place, message in self._problems:
            line = self._line_of(place)
            where = f"{self.name}:{line}" if line else self.name
            found.append((line, Problem(f"{where}: {place}" if place else where, message)))
        return [problem for _, problem in sorted(found, key=lambda item: item[0])]

    @cached_property
    def tree(self) -> Node:
        try:
            return self._source if isinstance(self._source, Node) else read_yaml(self._source)
        except (YAMLError, NotReadError):
            return read_yaml(b"")  # Not all JSON is YAML.

    def _line_of(self, place: str) -> int:
        """Of the nearest entry around `place` that the file has, or else 0."""
        node, line, rest = self.tree, 0, f".{place}".replace(".[", "[", place.startswith("["))
        while rest:
            steps = self._steps.get(id(node)) or self._steps.setdefault(id(node), _steps(node))
            # A key may itself hold dots.
            ends = (end.start() for end in _STEP_END.finditer(rest[: 2 * MAX_KEY_CHARACTERS], 1))
            if (end := next((at for at in ends if rest[:at] in steps), None)) is None:
                break
            (line, node), rest = steps[rest[:end]], rest[end:]
        return line


def _steps(node: Node) -> _Steps:
    if isinstance(node.data, list):
        return {f"[{index}]": (item.line, item) for index, item in enumerate(node.children)}
    return {f".{key.text}": (key.line, value) for key, value in node.pairs}


def located(name: str | Path, home: Path = Path()) -> Path:
    """A path that someone wrote, which may not exist but can be asked about."""
    try:
        (path := home / Path(name).expanduser()).resolve().exists()
    except (OSError, RuntimeError, ValueError) as error:
        why = error.strerror if isinstance(error, OSError) else error
        raise BadInputError([Problem(f"{name!s:.200}", f"is no usable path: {why}")]) from None
    return path


def read_limited(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            source = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise BadInputError([Problem(str(path), f"cannot be read: {error.strerror}")]) from None
    if len(source) > MAX_FILE_BYTES:
        raise BadInputError([Problem(str(path), f"is over the limit of {MAX_FILE_BYTES:,} bytes")])
    return source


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
        if isinstance(data, dict) and step not in data:  # A key such as null is named as text.
            step = next((key for key in data if str(key) == step), step)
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
