"""Finds one trace among a dataset's variables."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from qubitune.api.traces.columns import (
    Columns,
    Naming,
    UnclearHeaderError,
    read_header,
    swept_columns,
)
from qubitune.tasks.analysis import MAX_POINTS

_REPEATS = re.compile(
    r"(n_?)?(rep|repeat|repetition|shot|average|avg|run|iteration)s?(_?(index|idx))?", re.I
)


def read_variables(
    dataset: xr.Dataset, axis: str, naming: Naming | None, select: Mapping[str, str]
) -> tuple[Columns, list[NDArray[Any]]]:
    """Which is which, and the swept values and then the signal's, each flat."""
    repeats = set()
    for name, value in select.items():
        name = _variable_named(dataset, name)
        if value == "all":
            repeats.add(name)
        else:
            dataset = _selected(dataset, name, value)
    arrays = [dataset[name] for name in (*dataset.coords, *dataset.data_vars)]
    arrays = [each for each in arrays if each.ndim and each.dtype.kind in "biufc"]
    repeats |= {str(each.name) for each in arrays if any(map(_REPEATS.fullmatch, _names(each)))}
    repeats |= {str(dim) for dim in dataset.dims if _REPEATS.fullmatch(str(dim))}
    if naming:
        places, header = naming.applied([_names(each) for each in arrays], list(map(_unit, arrays)))
        columns, arrays = read_header(header, axis), [arrays[place] for place in places]
    else:
        columns, arrays = _found(dataset, arrays, axis, repeats)
    chosen = [arrays[place] for place in (columns.x, *columns.signal)]
    if any(each.dtype.kind == "c" for each in (chosen if len(chosen) > 2 else chosen[:1])):
        raise UnclearHeaderError("only a signal that stands alone may be complex; give --columns")
    sizes = {dim: size for each in chosen for dim, size in each.sizes.items()}
    if not sizes.keys() >= set(chosen[0].dims) or any(
        set(chosen[0].dims) - set(each.dims) for each in chosen
    ):
        raise UnclearHeaderError(f"{chosen[1].name} was not measured along {chosen[0].name}")
    if np.prod(list(sizes.values()), dtype=float) > MAX_POINTS:
        raise UnclearHeaderError(f"has more than the limit of {MAX_POINTS:,} points; give --select")
    table = [each.variable.set_dims(sizes).values.ravel() for each in chosen]
    _require_one_trace(dataset, sizes, table[0], repeats)
    return columns, [each.astype(np.result_type(each, float)) for each in table]


def _names(array: xr.DataArray) -> list[str]:
    """Quantify calls its variables x0 and y0, and says what they are beside them."""
    others = (array.attrs.get(key) for key in ("name", "long_name"))
    return list(
        dict.fromkeys(
            [str(array.name), *(each for each in others if isinstance(each, str) and each)]
        )
    )


def _unit(array: xr.DataArray) -> str:
    return str(array.attrs.get("units") or array.attrs.get("unit") or "")


def _found(
    dataset: xr.Dataset, arrays: list[xr.DataArray], axis: str, repeats: Collection[str]
) -> tuple[Columns, list[xr.DataArray]]:
    def label(array: xr.DataArray) -> str:
        return " ".join(_names(array)) + f" ({_unit(array)})" * bool(_unit(array))

    signals = [each for each in arrays if each.name not in dataset.coords]
    swept = [
        each
        for each in arrays
        if each.name in dataset.coords and each.name not in repeats and len(np.unique(each)) > 1
    ]
    if len(swept) != 1:
        among = swept or signals
        swept = [among[place] for place in swept_columns(list(map(label, among)), axis)]
    if len(swept) != 1:
        listed = ", ".join(label(each)[:60] for each in arrays[:20]) or "no numbers"
        raise UnclearHeaderError(f"the swept value is not clear among {listed}; give --columns")
    signals = [
        each for each in signals if each is not swept[0] and set(swept[0].dims) <= set(each.dims)
    ]
    if len(whole := [each for each in signals if each.dtype.kind == "c"]) == 1:
        signals = whole
    arrays = [*swept, *signals]
    return read_header(list(map(label, arrays)), axis, 0, list(map(_unit, arrays))), arrays


def _variable_named(dataset: xr.Dataset, name: str) -> str:
    keys = [str(key) for key in dataset.variables if name in _names(dataset[key])]
    if not keys and name not in dataset.dims:
        known = ", ".join(map(str, dict.fromkeys([*dataset.coords, *dataset.dims])))
        raise UnclearHeaderError(f"has no '{name}' to select by, only {known[:300]}")
    return keys[0] if keys else name


def _selected(dataset: xr.Dataset, name: str, value: str) -> xr.Dataset:
    """A dimension without a coordinate has its places, counted from 0."""
    if (along := dataset[name]).ndim != 1:
        raise UnclearHeaderError(f"{name} does not lie along one dimension, so it cannot select")
    matches = along.values.astype(str) == value
    if along.dtype.kind in "iuf" and re.fullmatch(
        r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", value, re.I
    ):
        matches = np.isclose(along.values, float(value), rtol=1e-7, atol=0)
    if not matches.any():
        raise UnclearHeaderError(f"{name} is never {value}, only {_listed(along.values)}")
    return dataset.isel({along.dims[0]: matches})


def _require_one_trace(
    dataset: xr.Dataset, sizes: Mapping[Any, int], x: NDArray[Any], repeats: Collection[str]
) -> None:
    """Equal swept values are averaged, which must not mix qubits, or the rows of a map."""
    repeated_dims = {dim for name in repeats for dim in dataset[name].dims if len(sizes) > 1}
    others = [*dataset.coords, *(dim for dim in sizes if len(sizes) > 1)]
    _, places = np.unique(x, return_inverse=True)
    for name in others:
        other = dataset[name]
        if (
            name in repeats
            or not sizes.keys() >= set(other.dims)
            or set(other.dims) <= repeated_dims
        ):
            continue
        if other.dims == (name,) and len(sizes) == 1:
            continue  # It only numbers the points.
        values = other.variable.set_dims(sizes).values.ravel()
        _, kinds = np.unique(values, return_inverse=True)
        if len(np.unique(places * len(x) + kinds)) > places.max(initial=0) + 1:
            raise UnclearHeaderError(
                f"holds a trace for each {' '.join(_names(other))} of {_listed(values)}; give "
                f"--select {name}=VALUE, or --select {name}=all if they repeat one measurement"
            )


def _listed(values: NDArray[Any]) -> str:
    distinct = np.unique(values)
    return ", ".join(
        f"{each:.9g}" if isinstance(each, float) else str(each)[:30]
        for each in distinct[:8].tolist()
    ) + ", ..." * (len(distinct) > 8)
