"""The figures of a report, packed for each target."""

from collections.abc import Mapping

from pydantic import TypeAdapter

from qubitune.api.figures.figure import Panel
from qubitune.api.figures.results import panels_of
from qubitune.api.web.report.packing import packed
from qubitune.ledger.raw import RawStore
from qubitune.model.errors import NotFoundError, UnavailableError
from qubitune.model.record import Record
from qubitune.model.session.result import TaskResult
from qubitune.tasks.traces.stored import unpacked

Results = Mapping[str, Mapping[str, TaskResult]]
"""By target and action."""


class _Shown(Record):
    panels: list[Panel] | None = None
    error: str | None = None


_BY_ACTION = TypeAdapter(dict[str, _Shown])


def packed_figures(raw_data: str, results: Mapping[str, TaskResult]) -> str:
    """Of one target's results, by action."""
    raw = RawStore(raw_data)
    shown = {action_id: _figure(raw, result) for action_id, result in results.items()}
    return packed(_BY_ACTION.dump_json(shown, exclude_defaults=True))


def _figure(raw: RawStore, result: TaskResult) -> _Shown:
    """A file that was lost costs its plot, and not the report."""
    try:
        traces = unpacked(*raw.get(result.traces)) if result.traces else []
    except (NotFoundError, UnavailableError) as error:
        return _Shown(error=str(error))
    return _Shown(panels=panels_of(traces, result))
