"""The record as Parquet files. Everything is read and written in pages, so size is no limit."""

import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, closing
from datetime import datetime
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from qubitune.ledger.raw import RawStore, batch_in, notes_of
from qubitune.ledger.store import Ledger
from qubitune.ledger.streams import SESSIONS, SessionEntry, events_among, session_stream
from qubitune.ledger.transfer.parquet_file import ParquetFile, Row
from qubitune.ledger.transfer.watch_rows import event_row, order_rows, reading_rows
from qubitune.ledger.values import ValueStore
from qubitune.ledger.verdicts import VerdictLog
from qubitune.ledger.watch import WatchStore
from qubitune.model.errors import BadInputError, Problem, UnavailableError
from qubitune.model.session import events
from qubitune.model.session.action import Execution
from qubitune.model.session.verdict import Verdict
from qubitune.model.task_spec import numbers_in
from qubitune.model.values.reliability import judgement

ItemT = TypeVar("ItemT")

_PAGE = 200
_OF_MEASUREMENTS = (events.ActionProposed, events.ActionDispatched, events.ActionSettled)
_TEXT, _NUMBER, _WHOLE, _FLAG = pa.string(), pa.float64(), pa.int64(), pa.bool_()
_TIME, _NUMBERS = pa.timestamp("us", "UTC"), pa.list_(pa.float64())
_BY_NAME = pa.map_(_TEXT, _NUMBER)
_QUBIT = {"chip": _TEXT, "simulated": _FLAG, "qubit": _TEXT}
_VALUE = {"parameter": _TEXT, "value": _NUMBER, "error": _NUMBER, "unit": _TEXT}
_MEASUREMENT = _QUBIT | {"task_id": _TEXT, "task": _TEXT}


def _texts(names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), _TEXT)


_COLUMNS = {
    "parameters": _QUBIT
    | _VALUE
    | {"current": _FLAG, "suspect": _FLAG, "revision": _WHOLE, "at": _TIME, "calibrated_at": _TIME}
    | {"by_qubit": _BY_NAME}
    | _texts("origin doubt remark cause by reason commit_id task_id"),
    "results": _MEASUREMENT
    | {"at": _TIME, "chip_seconds": _NUMBER}
    | _texts("execution_status status reason failure_class reliability")
    | _texts("session_id action_id execution_id proposed_by diagnosis")
    | dict.fromkeys(("inputs", "metrics"), _BY_NAME)
    | {"run_parameters": pa.map_(_TEXT, _NUMBERS)},
    "candidates": _MEASUREMENT
    | _VALUE
    | {"at": _TIME, "accepted": _FLAG, "reason": _TEXT, "by_qubit": _BY_NAME},
    "verdicts": _MEASUREMENT
    | {"at": _TIME, "agrees": _FLAG}
    | _texts("status note by action_id evaluation_id"),
    "watches": _QUBIT
    | {"approved_at": _TIME, "spec": _BY_NAME}
    | _texts("watch_id status approved_by")
    | dict.fromkeys(("start_s", "end_s", "share"), _NUMBER)
    | dict.fromkeys(("largest_step_mhz", "largest_amplitude_step"), _NUMBER)
    | dict.fromkeys(("apply", "only_when_offered", "drift", "on_server"), _FLAG),
    "watch_events": _MEASUREMENT
    | {"at": _TIME, "at_s": _NUMBER, "before": _BY_NAME, "after": _BY_NAME}
    | {"commit_ids": pa.list_(_TEXT)}
    | _texts("watch_id kind reason"),
    "watch_readings": _MEASUREMENT
    | {"at": _TIME, "parameter": _TEXT}
    | dict.fromkeys(("at_s", "value", "error", "stored"), _NUMBER),
    "raw": _MEASUREMENT
    | {"kind": _TEXT, "index": _WHOLE}
    | _texts("name label x_label sha256")
    | {"shape": pa.list_(_WHOLE), "real": _NUMBERS, "imag": _NUMBERS},
}


class Scope(NamedTuple):
    chips: Mapping[str, bool]
    """By hardware id, whether it is simulated."""
    targets: Collection[str] | None = None
    since: datetime | None = None

    def covers(self, target: str | None, moment: datetime | None) -> bool:
        """What concerns no one target concerns them all."""
        recent = self.since is None or (moment is not None and moment >= self.since)
        return recent and (self.targets is None or target is None or target in self.targets)


def export(ledger: Ledger, raw: RawStore | None, scope: Scope, folder: Path) -> dict[str, int]:
    """The number of rows in each file. The folder appears only once it is complete."""
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise BadInputError([Problem(str(folder), "exists already; name a new folder")])
        folder.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as cleanup:
            scratch = Path(tempfile.mkdtemp(prefix=f".{folder.name}.", dir=folder.parent))
            cleanup.callback(shutil.rmtree, scratch)
            (draft := scratch / "draft").mkdir()
            rows = _write(ledger, raw, scope, draft)
            if folder.exists():  # It may be someone's working directory, so it stays.
                for file in draft.iterdir():
                    file.replace(folder / file.name)
            else:
                draft.replace(folder)
            return rows
    except OSError as error:
        raise UnavailableError(f"{folder} cannot be written: {error.strerror or error}") from error


def _write(ledger: Ledger, raw: RawStore | None, scope: Scope, folder: Path) -> dict[str, int]:
    with ExitStack() as stack:
        tables = {
            name: stack.enter_context(closing(ParquetFile(folder / f"{name}.parquet", columns)))
            for name, columns in _COLUMNS.items()
            if raw or name != "raw"
        }
        for hardware_id in scope.chips:
            _parameters(ledger, hardware_id, scope, tables["parameters"])
            _verdicts(VerdictLog(ledger, hardware_id), hardware_id, scope, tables["verdicts"])
            _watches(WatchStore(ledger, hardware_id), hardware_id, scope, tables)
        for record in _paged(partial(ledger.read, SESSIONS)):
            entry = SessionEntry.model_validate_json(record)
            if entry.hardware_id in scope.chips:
                _session(ledger, raw, entry, scope, tables)
    return {f"{name}.parquet": table.rows for name, table in tables.items()}


def _paged(read: Callable[[int, int], list[ItemT]]) -> Iterator[ItemT]:
    for start in count(0, _PAGE):
        yield from (page := read(start, _PAGE))
        if len(page) < _PAGE:
            return


def _parameters(ledger: Ledger, hardware_id: str, scope: Scope, table: ParquetFile) -> None:
    store, verdicts = ValueStore(ledger, hardware_id), VerdictLog(ledger, hardware_id)
    rejections: dict[str | None, Verdict] = {
        v.action_id: v for v in _paged(verdicts.page) if v.rejects
    }
    for target in store.targets():
        qubit = {"chip": hardware_id, "simulated": scope.chips[hardware_id], "qubit": target}
        present = store.current(target)
        for change in _paged(partial(store.unjudged, target)):
            # A server may be committing meanwhile.
            if change.revision > present.revision or not scope.covers(target, change.at):
                continue
            for name, stored in change.changed.items():
                latest = present.values.get(name)
                current = latest is not None and latest.revision == stored.revision
                own = vars(latest) if current else vars(stored) | judgement(name, change.values)
                row = vars(change) | own
                # A rejection holds for a value that has been replaced, too.
                if not current and (verdict := rejections.get(stored.action_id)):
                    row |= {"suspect": True, "doubt": verdict.mark.reason}
                table.add(row | qubit | {"current": current, "parameter": name})


def _verdicts(log: VerdictLog, hardware_id: str, scope: Scope, table: ParquetFile) -> None:
    chip = {"chip": hardware_id, "simulated": scope.chips[hardware_id]}
    for verdict in _paged(log.page):
        if scope.covers(verdict.qid, verdict.at):
            table.add({**vars(verdict), **chip, "qubit": verdict.qid, "task": verdict.task_name})


def _watches(
    store: WatchStore, hardware_id: str, scope: Scope, tables: Mapping[str, ParquetFile]
) -> None:
    chip = {"chip": hardware_id, "simulated": scope.chips[hardware_id]}
    # An order from before `since` may still govern what came after it.
    for row in order_rows(_paged(store.orders)):
        if scope.targets is None or row["qubit"] in scope.targets:
            tables["watches"].add(row | chip)
    for event in _paged(store.events):
        if scope.covers(event.target, event.at):
            tables["watch_events"].add(event_row(event) | chip)
    for target in store.targets_read():
        for reading in _paged(partial(store.readings, target)):
            for row in reading_rows(target, reading) if scope.covers(target, reading.at) else ():
                tables["watch_readings"].add(row | chip)


def _session(
    ledger: Ledger,
    raw: RawStore | None,
    entry: SessionEntry,
    scope: Scope,
    tables: Mapping[str, ParquetFile],
) -> None:
    """Holds only the actions that are under way at each point of the stream."""
    proposals: dict[str, dict[str, str]] = {}
    executions: dict[str, Execution] = {}
    records = _paged(partial(ledger.read, session_stream(entry.session_id)))
    for event in events_among(records, _OF_MEASUREMENTS):
        if isinstance(event, events.ActionProposed):
            proposals[event.action.action_id] = {
                "proposed_by": event.action.proposed_by,
                "diagnosis": event.action.proposal.diagnosis,
            }
        elif isinstance(event, events.ActionDispatched):
            executions[event.action_id] = event.execution
        elif isinstance(event, events.ActionSettled):
            proposal = proposals.pop(event.action_id, {})
            execution = executions.pop(event.action_id, None)
            if execution is None or not scope.covers(execution.qid, event.at):
                continue
            common = {
                "chip": entry.hardware_id,
                "simulated": scope.chips[entry.hardware_id],
                "qubit": execution.qid,
                "task_id": execution.task_id,
                "task": execution.task_name,
                "session_id": entry.session_id,
                "at": event.at,
            }
            tables["results"].add(_result(execution, event) | proposal | common)
            for candidate in event.candidates:
                name = candidate.parameter_name
                measured = event.result.values.get(name) if event.result else None
                own = {"parameter": name, "by_qubit": measured.by_qubit if measured else {}}
                tables["candidates"].add(vars(candidate) | common | own)
            if raw:
                _arrays(raw, event, common, tables["raw"])


def _result(execution: Execution, settled: events.ActionSettled) -> dict[str, Any]:
    return {
        "reason": settled.error,
        **(vars(settled.result) if settled.result else {}),
        "action_id": settled.action_id,
        "execution_id": execution.execution_id,
        "execution_status": settled.status,
        "chip_seconds": sum(
            job.charged_seconds for job in settled.jobs if job.target == execution.qid
        ),
        "inputs": execution.inputs,
        "run_parameters": {name: numbers_in(v) for name, v in execution.run_parameters.items()},
    }


def _arrays(raw: RawStore, settled: events.ActionSettled, common: Row, table: ParquetFile) -> None:
    """The numbers go from file to file as Arrow holds them."""
    for index, job in enumerate(settled.jobs):
        if job.raw_data:
            batch = batch_in(raw.content(job.raw_data))
            row = {**common, "kind": "readings", "index": index, "sha256": job.raw_data}
            table.add_beside([row] * batch.num_rows, batch)
    if digest := settled.result and settled.result.traces:
        batch = batch_in(raw.content(digest))
        traces = [
            {**note, **common, "kind": "trace", "index": index, "sha256": digest}
            for index, note in enumerate(notes_of(batch))
        ]
        keys = [key.partition(".") for key in batch["name"].to_pylist()]
        axes = pa.array([axis for _, _, axis in keys], _TEXT)
        table.add_beside([traces[int(key[0])] for key in keys], batch.set_column(0, "name", axes))
