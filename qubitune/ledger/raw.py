"""Raw data: named arrays in Arrow files that are named by their hash."""

import hashlib
import io
import json
import os
import re
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from qubitune.model.errors import NotFoundError, UnavailableError

_DIGEST = "[0-9a-f]{64}"
_ON_THIS_THREAD = pa.ipc.IpcReadOptions(use_threads=False)
# The fields of a job's record and of a result. Inside a JSON string, the quotes would be escaped.
_CITATION = re.compile(f'"(?:raw_data|traces)":"({_DIGEST})"')


class DamagedError(UnavailableError):
    """A file does not match the hash that names it."""


class RawCopy(NamedTuple):
    copied: int
    missing: list[str]
    damaged: list[str]
    lost: list[str]


def cited_in(record: str) -> list[str]:
    """The files that a ledger record of any kind names."""
    return _CITATION.findall(record)


class RawFiles(Protocol):
    """A `RawStore`, or one that a server holds."""

    def get(self, digest: str) -> tuple[dict[str, NDArray[Any]], Any]: ...


def batch_in(content: bytes) -> pa.RecordBatch:
    """A file's table."""
    reader = pa.ipc.open_file(content, options=_ON_THIS_THREAD)
    if reader.num_record_batches:
        return reader.get_batch(0)
    return pa.record_batch([pa.nulls(0, each.type) for each in reader.schema], reader.schema)


def notes_of(batch: pa.RecordBatch) -> Any:
    return json.loads(batch.schema.metadata[b"notes"])


def arrays_in(content: bytes) -> tuple[dict[str, NDArray[Any]], Any]:
    batch, arrays = batch_in(content), {}
    names, shapes, reals, imags = batch.columns
    rows = zip(names.to_pylist(), shapes.to_pylist(), _rows(reals), _rows(imags), strict=True)
    for row, (name, shape, real, imag) in enumerate(rows):
        is_complex = imag.size or (not real.size and imags[row].is_valid)
        arrays[name] = (real + 1j * imag if is_complex else real.copy()).reshape(shape)
    return arrays, notes_of(batch)


def _rows(column: pa.ListArray) -> list[NDArray[Any]]:
    if not len(column):
        return []
    items, ends = np.from_dlpack(column.values), np.from_dlpack(column.offsets).tolist()
    return [items[start:end] for start, end in pairwise(ends)]


def _column(kind: pa.DataType, item: type, rows: Sequence[ArrayLike | None]) -> pa.Array:
    """From buffers, since `pa.array` imports pandas: 0.35 s in every process that measures."""
    parts: list[NDArray[Any]] = [
        np.asarray(() if row is None else row, item).ravel() for row in rows
    ]
    items = np.concatenate([np.empty(0, item), *parts])
    ends = np.cumsum([0, *map(len, parts)], dtype=np.int32)
    present = np.packbits(np.array([row is not None for row in rows], bool), bitorder="little")
    buffers = [pa.py_buffer(each) for each in (present, ends, items)]
    if kind == pa.string():
        return pa.Array.from_buffers(kind, len(rows), buffers)
    inner = pa.Array.from_buffers(kind.value_type, len(items), [None, buffers.pop()])
    return pa.Array.from_buffers(kind, len(rows), buffers, children=[inner])


class RawStore:
    """Each file is a table with a row for each array: `name`, `shape`, `real` and `imag`."""

    def __init__(self, location: str | Path) -> None:
        """A folder, or the URL of any filesystem that pyarrow knows."""
        self._files: Any = None
        self._root = str(location)
        if "://" in self._root:
            from pyarrow import fs

            with _reported("opened"):
                files, self._root = fs.FileSystem.from_uri(self._root)
            self._files = None if isinstance(files, fs.LocalFileSystem) else files
        self._prefix = f"{Path(self._root)}/"

    def put(self, arrays: Mapping[str, NDArray[Any]], notes: object = None) -> str:
        """The file's hash. It is durable on return, so a ledger record may cite it."""
        each, floats = list(arrays.values()), pa.list_(pa.float64())
        names = [np.frombuffer(name.encode(), np.uint8) for name in arrays]
        table = pa.table(
            {
                "name": _column(pa.string(), np.uint8, names),
                "shape": _column(pa.list_(pa.int64()), np.int64, [a.shape for a in each]),
                "real": _column(floats, np.float64, [a.real for a in each]),
                "imag": _column(
                    floats, np.float64, [a.imag if np.iscomplexobj(a) else None for a in each]
                ),
            },
            metadata={"notes": json.dumps(notes)},
        )
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, table.schema) as writer:
            writer.write_table(table)
        return self._store(sink.getvalue().to_pybytes())

    def check(self) -> str:
        """Proves that a file can be written now, and returns its hash."""
        return self.put({}, "check")

    def get(self, digest: str) -> tuple[dict[str, NDArray[Any]], Any]:
        """The arrays and the notes."""
        return arrays_in(self.content(digest))

    def content(self, digest: str) -> bytes:
        if not re.fullmatch(_DIGEST, digest):
            raise NotFoundError("raw data is named by 64 hexadecimal digits")
        opened = self._files.open_input_file if self._files else io.FileIO
        with _reported("read"):
            try:
                with opened(self._name_of(digest)) as file:
                    content: bytes = file.read()
            except FileNotFoundError:
                raise NotFoundError(f"no raw data {digest}") from None
        if hashlib.sha256(content).hexdigest() != digest:
            raise DamagedError(f"the raw data {digest} is damaged")
        return content

    def holds(self, digest: str) -> bool:
        """Whether the file is there, and whole."""
        try:
            self.content(digest)
        except (NotFoundError, DamagedError):
            return False
        return True

    def copy_to(self, other: "RawStore", cited: Collection[str] = ()) -> RawCopy:
        """Checks every file on both sides against its hash, and copies those that `other` needs."""
        copied, missing, damaged = 0, [], []
        for digest in sorted({*self._digests(), *cited}):
            try:
                content = self.content(digest)
            except NotFoundError:
                missing.append(digest)
            except DamagedError:
                damaged.append(digest)
            else:
                if not other.holds(digest):
                    other._store(content)
                    copied += 1
        lost = [digest for digest in (*missing, *damaged) if not other.holds(digest)]
        return RawCopy(copied, missing, damaged, lost)

    def path_of(self, digest: str) -> Path:
        return Path(self._name_of(digest))

    def _name_of(self, digest: str) -> str:
        """An export reads a million files, and a `Path` takes as long to make as one to read."""
        return f"{self._prefix}{digest[:2]}/{digest}.arrow"

    def _digests(self) -> set[str]:
        from pyarrow import fs

        with _reported("listed"):
            everything = fs.FileSelector(self._root, allow_not_found=True, recursive=True)
            found = (self._files or fs.LocalFileSystem()).get_file_info(everything)
        names = (Path(each.path).stem for each in found if each.extension == "arrow")
        return {name for name in names if re.fullmatch(_DIGEST, name)}

    def _store(self, content: bytes) -> str:
        digest = hashlib.sha256(content).hexdigest()
        path = self.path_of(digest)
        with _reported("saved"):
            if self._files is None:
                _write_durably(path, content)
            else:
                # An object store shows a file only once all of it is stored.
                self._files.create_dir(str(path.parent))
                with self._files.open_output_stream(str(path)) as file:
                    file.write(content)
        return digest


@contextmanager
def _reported(verb: str) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowInvalid) as error:
        raise UnavailableError(f"raw data cannot be {verb}: {error}") from error


def _write_durably(path: Path, content: bytes) -> None:
    changed_folders = [path.parent]
    if missing := list(takewhile(lambda folder: not folder.exists(), path.parents)):
        path.parent.mkdir(parents=True, exist_ok=True)
        changed_folders += [folder.parent for folder in missing]
    partial = path.with_suffix(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError:
        partial.unlink(missing_ok=True)
        raise
    for folder in changed_folders:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
