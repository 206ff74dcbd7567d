"""A finding's traces as the arrays and notes of a raw-data file, and back.

The arrays of the third are named `2.x`, `2.y` and so on. Its other fields are the third note.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.tasks.task import Clouds, Evidence, Map, Trace

Array = NDArray[np.float64]
Arrays = dict[str, NDArray[Any]]

_FORMS: dict[str, type[Evidence]] = {"Trace": Trace, "Map": Map, "Clouds": Clouds}
# Enough for 60 periods of a fringe. One more than a power of two, so that it can be halved.
_CURVE_POINTS = 1025
# Of a curve's height: about a pixel.
_CURVE_TOLERANCE = 0.006
# Of each state. More only hide each other, and the readings keep them all.
_CLOUD_SHOTS = 300


class StoredCurve(NamedTuple):
    """A model as it was `sampled`."""

    x: Array
    y: Array

    def __call__(self, x: Array) -> Array:
        return np.interp(x, self.x, self.y)


def packed(traces: Sequence[Evidence]) -> tuple[Arrays, list[dict[str, Any]]]:
    arrays, notes = Arrays(), []
    for index, trace in enumerate(traces):
        note = {} if isinstance(trace, Trace) else {"form": type(trace).__name__}
        for name, value in _kept(trace).items():
            if isinstance(value, np.ndarray):
                arrays[f"{index}.{name}"] = value
            else:
                note[name] = value
        notes.append(note)
    return arrays, notes


def unpacked(arrays: Arrays, notes: Sequence[Mapping[str, Any]]) -> list[Evidence]:
    parts = [dict(note) for note in notes]
    for key, array in arrays.items():
        index, _, name = key.partition(".")
        parts[int(index)][name] = array
    for part in parts:
        if (curve := part.pop("curve", None)) is not None:
            part["model"] = StoredCurve(_across(_reach(part), len(curve)), curve)
        if "states" in part:
            part["shots"] = {name: part.pop(f"shots {name}") for name in part.pop("states")}
    return [_FORMS[part.pop("form", "Trace")](**part) for part in parts]


def sampled(model: Callable[[Array], Array], x: Array) -> tuple[Array, Array]:
    """The model across `x`, in the fewest even steps at which it looks smooth."""
    dense_x = _across(x, _CURVE_POINTS)
    with np.errstate(all="ignore"):
        dense = np.broadcast_to(np.asarray(model(dense_x), dtype=float), _CURVE_POINTS)
        allowed = _CURVE_TOLERANCE * np.ptp(dense)
        for step in (64, 32, 16, 8, 4, 2, 1):
            if np.abs(np.interp(dense_x, dense_x[::step], dense[::step]) - dense).max() <= allowed:
                break
    return dense_x[::step], dense[::step]


def _reach(trace: Mapping[str, Any]) -> Array:
    return np.append(trace["x"], trace.get("x_span", ()))


def _across(x: Array, points: int) -> Array:
    finite = x[np.isfinite(x)]
    return np.linspace(finite.min(), finite.max(), points) if finite.size else np.zeros(points)


def _kept(trace: Evidence) -> dict[str, Any]:
    """The fields that were given, each as an array or as JSON."""
    kept = {
        each.name: value.item() if isinstance(value, np.generic) else value
        for each in fields(trace)
        if (value := getattr(trace, each.name)) is not each.default
    }
    if marks := kept.pop("marks", None):
        kept["marks"] = {name: np.asarray(place, float).tolist() for name, place in marks.items()}
    for name, plain in (("x_span", float), ("y_span", float), ("x_names", str)):
        if name in kept:
            kept[name] = list(map(plain, kept[name]))
    if model := kept.pop("model", None):
        kept["curve"] = sampled(model, _reach(kept))[1]
    if isinstance(trace, Clouds):
        kept["states"] = list(kept.pop("shots"))
        for name, shots in trace.shots.items():
            kept[f"shots {name}"] = shots.ravel()[:: max(-(-shots.size // _CLOUD_SHOTS), 1)]
    return kept
