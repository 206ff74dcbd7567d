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


def packed_figures(raw_data: str, results: Results) -> dict[str, str]:
    raw = RawStore(raw_data)
    adapter, figures = TypeAdapter(dict[str, _Shown]), {}
    for target, own in results.items():
        shown = {action_id: _figure(raw, result) for action_id, result in own.items()}
        figures[target] = packed(adapter.dump_json(shown, exclude_defaults=True))
    return figures


def _figure(raw: RawStore, result: TaskResult) -> _Shown:
    """A file that was lost costs its plot, and not the report."""
    try:
        traces = unpacked(*raw.get(result.traces)) if result.traces else []
    except (NotFoundError, UnavailableError) as error:
        return _Shown(error=str(error))
    return _Shown(panels=panels_of(traces, result))
