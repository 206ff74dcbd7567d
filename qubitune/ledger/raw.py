"""Raw data: named arrays in Arrow files that are named by their hash."""

import hashlib
import json
import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qubitune.model.errors import NotFoundError, UnavailableError


class RawStore:
    """Each file is a table with a row for each array: `name`, `shape`, `real` and `imag`."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def put(self, arrays: Mapping[str, NDArray[Any]], notes: object = None) -> str:
        """The file's hash. It is durable on return, so a ledger record may cite it."""
        floats = pa.list_(pa.float64())
        table = pa.table(
            {
                "name": pa.array(list(arrays), pa.string()),
                "shape": pa.array([a.shape for a in arrays.values()], pa.list_(pa.int64())),
                "real": pa.array([a.real.ravel() for a in arrays.values()], floats),
                "imag": pa.array(
                    [a.imag.ravel() if np.iscomplexobj(a) else None for a in arrays.values()],
                    floats,
                ),
            },
            metadata={"notes": json.dumps(notes)},
        )
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, table.schema) as writer:
            writer.write_table(table)
        content = sink.getvalue()
        digest = hashlib.sha256(content).hexdigest()
        try:
            _write_durably(self.path_of(digest), content)
        except OSError as error:
            raise UnavailableError(f"raw data cannot be saved: {error}") from error
        return digest

    def get(self, digest: str) -> tuple[dict[str, NDArray[Any]], Any]:
        """The arrays and the notes."""
        try:
            content = self.path_of(digest).read_bytes()
        except FileNotFoundError:
            raise NotFoundError(f"no raw data {digest}") from None
        if hashlib.sha256(content).hexdigest() != digest:
            raise UnavailableError(f"the raw data {digest} is damaged")
        table = pa.ipc.open_file(content).read_all()
        arrays = {}
        for name, shape, real, imag in zip(*table.columns, strict=True):
            values = real.values.to_numpy().copy()
            if imag.is_valid:
                values = values + 1j * imag.values.to_numpy()
            arrays[name.as_py()] = values.reshape(shape.as_py())
        return arrays, json.loads(table.schema.metadata[b"notes"])

    def path_of(self, digest: str) -> Path:
        return self._directory / digest[:2] / f"{digest}.arrow"


def _write_durably(path: Path, content: memoryview) -> None:
    changed_folders = [path.parent]
    if not path.parent.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        changed_folders += path.parents[1:3]
    partial = path.with_suffix(f".{uuid.uuid4().hex}.partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
    for folder in changed_folders:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
