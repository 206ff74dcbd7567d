"""A Parquet file that is filled row by row, and holds only a few groups of rows in memory."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

Row = Mapping[str, Any]

_GROUP_ROWS, _GROUP_BYTES = 5000, 16_000_000


class ParquetFile:
    def __init__(self, path: Path, columns: Mapping[str, Any]) -> None:
        self._schema = pa.schema(columns)
        # Readings never repeat, so to look for a dictionary of them only takes time.
        texts = [name for name, kind in columns.items() if kind == pa.string()]
        # They are mostly noise, too: zstd would take 2.5 times as long, to save 6 %.
        codec = "snappy" if pa.list_(pa.float64()) in columns.values() else "zstd"
        self._writer = pq.ParquetWriter(
            path, self._schema, compression=codec, use_dictionary=texts, write_statistics=texts
        )
        # Writing frees the interpreter, so the next group is gathered meanwhile.
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self._rows: list[Row] = []
        self._batches: list[pa.RecordBatch] = []
        self._batch_bytes = self.rows = 0

    def add(self, row: Row) -> None:
        """Keys that name no column are ignored."""
        self._rows.append(row)
        self._flush_if_full()

    def add_beside(self, rows: Sequence[Row], batch: pa.RecordBatch) -> None:
        """For a file whose other columns always come in a batch, with as many rows."""
        self._rows += rows
        self._batches.append(batch)
        self._batch_bytes += batch.get_total_buffer_size()
        self._flush_if_full()

    def close(self) -> None:
        with self._writer, self._thread:
            self._flush()
            self._wait()

    def _flush_if_full(self) -> None:
        if len(self._rows) >= _GROUP_ROWS or self._batch_bytes >= _GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        rows, batches = self._rows, self._batches
        self._rows, self._batches, self._batch_bytes = [], [], 0
        if not rows:
            return
        given = pa.Table.from_batches(batches) if batches else pa.table({})
        others = pa.struct([each for each in self._schema if each.name not in given.column_names])
        built = pa.array(rows, others)
        columns = dict(zip(given.column_names, given.columns, strict=True))
        columns |= {each.name: built.field(each.name) for each in others}
        group = pa.table(columns, self._schema)
        self.rows += len(rows)
        self._wait()
        self._writing = self._thread.submit(self._writer.write_table, group)

    def _wait(self) -> None:
        if self._writing:
            self._writing.result()
