"""A program as it is stored with its readings: JSON, compressed with zlib, in base64.

A record is an object whose `type` names its class, and a swept value is `{"swept": [...]}`.
"""

import base64
import json
import zlib
from dataclasses import fields, is_dataclass
from typing import Any, get_args

import numpy as np

from qubitune.hardware.program import (
    Channel,
    Companion,
    FluxLine,
    Loop,
    Port,
    Program,
    Shape,
    Step,
    Sweep,
    shape_of,
)

_BUILDERS: dict[str, Any] = {
    **{
        kind.__name__: kind for kind in (Program, Companion, FluxLine, Sweep, Loop, *get_args(Step))
    },
    Shape.__name__: lambda **parts: shape_of(*parts.values()),
    Channel.__name__: lambda port, qubit: Channel(Port(port), qubit),
}


def encode(program: Program) -> str:
    """Compressed, since random sequences would take more room than all the readings."""
    text = json.dumps(to_json(program), separators=(",", ":"))
    return base64.b64encode(zlib.compress(text.encode(), level=1)).decode()


def decode(encoded: str) -> Program:
    program: Program = _from_json(json.loads(zlib.decompress(base64.b64decode(encoded))))
    return program


def to_json(part: Any) -> Any:
    if isinstance(part, np.ndarray | np.generic):
        return {"swept": part.tolist()} if part.ndim else part.item()
    if is_dataclass(part) or isinstance(part, Channel | Loop):
        names = part._fields if isinstance(part, Channel | Loop) else [f.name for f in fields(part)]
        return {"type": type(part).__name__, **{n: to_json(getattr(part, n)) for n in names}}
    return [to_json(each) for each in part] if isinstance(part, tuple | list) else part


def _from_json(data: Any) -> Any:
    if isinstance(data, list):
        return tuple(map(_from_json, data))
    if not isinstance(data, dict):
        return data
    if "swept" in data:
        # An empty list can only be of indices.
        return np.array(data["swept"], dtype=None if data["swept"] else np.int64)
    return _BUILDERS[data["type"]](**{n: _from_json(v) for n, v in data.items() if n != "type"})
