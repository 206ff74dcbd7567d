"""Opens Touchstone, netCDF, HDF5 and NumPy files, each through its usual library."""

import importlib
import io
import re
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from qubitune.api.traces.columns import UnclearHeaderError

if TYPE_CHECKING:
    import xarray as xr

MAX_NUMBERS = 10_000_000
"""In a whole file, since 20 MB may unpack to gigabytes."""
_TOUCHSTONE = re.compile(r"\.(s[1-4]p|ts)")
_ARRAYS = (".npz", ".npy")
_HDF = (".nc", ".nc4", ".netcdf", ".h5", ".hdf5", ".hdf")


def is_dataset(path: Path) -> bool:
    return path.suffix.lower() in (*_ARRAYS, *_HDF) or bool(
        _TOUCHSTONE.fullmatch(path.suffix.lower())
    )


def opened(path: Path, file: io.BytesIO, group: str | None, chooses: bool) -> "xr.Dataset":
    """With `chooses`, only the likeliest of a Touchstone file's parameters."""
    try:
        if path.suffix.lower() in _ARRAYS:
            return _arrays(file)
        if path.suffix.lower() in _HDF:
            return _hdf(file, group)
        return _touchstone(path, file, chooses)
    except UnclearHeaderError:
        raise
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise UnclearHeaderError(
            f"cannot be read as a {path.suffix} file: {str(error)[:200]}"
        ) from None


def _library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise UnclearHeaderError("needs an extra: pip install 'qubitune[traces]'") from None


def _touchstone(path: Path, file: io.BytesIO, chooses: bool) -> "xr.Dataset":
    import xarray as xr

    # Not `skrf.Network`, which first tries to unpickle the file.
    # Only comments may be other than ASCII, so nothing is lost by replacing.
    text = io.StringIO(file.getvalue().decode("utf-8-sig", "replace"), newline=None)
    text.name = path.name.lower()
    frequency_hz, matrix = _library("skrf.io.touchstone").Touchstone(text).get_sparameter_arrays()
    named = {
        f"S{out + 1}{into + 1}": matrix[:, out, into] for out, into in np.ndindex(matrix.shape[1:])
    }
    if chooses:
        # An analyser fills what it did not measure with a constant.
        measured = [name for name, values in named.items() if (values != values[0]).any()]
        if name := next((each for each in ("S21", "S11") if each in measured), None):
            measured = [name]
        named = {name: named[name] for name in measured}
    coordinate = "frequency", frequency_hz, {"units": "Hz"}
    return xr.Dataset(
        {name: ("frequency", s) for name, s in named.items()}, {"frequency": coordinate}
    )


def _hdf(file: io.BytesIO, group: str | None) -> "xr.Dataset":
    import xarray as xr

    # No index, which would load its coordinate; and no times, whose unit would be lost.
    plain: dict[str, Any] = {
        "decode_times": False,
        "decode_timedelta": False,
        "create_default_indexes": False,
    }
    if file.getvalue().startswith(b"CDF"):
        groups = {"/": xr.open_dataset(file, engine="scipy", **plain)}
    else:
        _library("h5netcdf")
        groups = xr.open_groups(file, engine="h5netcdf", phony_dims="access", **plain)
    filled = {
        name: each for name, each in groups.items() if any(v.ndim for v in each.data_vars.values())
    }
    name = f"/{group.strip('/')}" if group is not None else next(iter(filled), "/")
    if name not in filled or (group is None and len(filled) > 1):
        choices = f"give --select group=, with one of {', '.join(list(filled)[:20])}"
        raise UnclearHeaderError(choices if filled else "holds no arrays")
    _require_small(
        sum(
            each.size * max(each.dtype.itemsize // 16, 1)
            for each in filled[name].variables.values()
        )
    )
    return filled[name].load()


def _arrays(file: io.BytesIO) -> "xr.Dataset":
    import xarray as xr

    if zipfile.is_zipfile(file):
        _require_small(sum(each.file_size for each in zipfile.ZipFile(file).infolist()) // 8)
    file.seek(0)
    if isinstance(loaded := np.load(file, allow_pickle=False), np.ndarray):
        # A table has more points than columns, whichever way round it was saved.
        table = np.atleast_2d(loaded)
        columns = table.T if len(table) > table.shape[1] else table
        loaded = {str(number): column for number, column in enumerate(columns, 1)}
    variables: dict[str, Any] = {}
    for name in loaded:
        try:
            array = loaded[name].squeeze()
        except ValueError:  # Notes that were saved as objects are pickled, and so never read.
            continue
        if len(set(array.shape)) < array.ndim:
            raise UnclearHeaderError(f"{name} is square, so its swept axis is not clear")
        fields = {field: array[field] for field in array.dtype.names or ()} or {name: array}
        variables |= {
            key: ([f"axis_of_{n}" for n in each.shape], each) for key, each in fields.items()
        }
    return xr.Dataset(variables)


def _require_small(numbers: int) -> None:
    if numbers > MAX_NUMBERS:
        raise UnclearHeaderError(f"holds more than the limit of {MAX_NUMBERS:,} numbers")
