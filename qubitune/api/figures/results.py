"""The figure of a result, stored or fresh."""

from collections.abc import Sequence
from dataclasses import replace

from qubitune.api.figures.curves import curve_panel
from qubitune.api.figures.figure import Figure, Panel
from qubitune.api.figures.planes import cloud_panel, map_panels
from qubitune.ledger.raw import RawFiles
from qubitune.model.chip import target_phrase
from qubitune.model.errors import NotFoundError
from qubitune.model.session.action import Action
from qubitune.model.session.result import TaskResult
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.tasks.task import Clouds, Evidence, Finding, Map, Trace
from qubitune.tasks.traces.stored import packed, unpacked

_NO_FIGURE = "this result has no figure, as nothing was fitted"


def figure_of(raw: RawFiles, action: Action, simulated: bool) -> Figure:
    if action.result is None:
        raise NotFoundError(_NO_FIGURE)
    subject = f"{action.proposal.task_name} on {target_phrase(action.proposal.qid or '')}"
    subject += " (simulated)" * simulated
    return _titled(stored_traces(raw, action), subject, action.result)


def figure_of_finding(finding: Finding, subject: str) -> Figure:
    """As it would be drawn once stored. `subject` says what was measured."""
    return _titled(unpacked(*packed(finding.traces)), subject, finding)


def stored_traces(raw: RawFiles, action: Action) -> list[Evidence]:
    digest = action.result and action.result.traces
    return unpacked(*raw.get(digest)) if digest else []


def panels_of(
    traces: Sequence[Evidence], outcome: Finding | TaskResult | None = None
) -> list[Panel]:
    if outcome and outcome.status != SUCCESS and outcome.reliability is FitReliability.NO_FIT:
        traces = [_unfitted(each) for each in traces]
    groups: dict[object, list[Trace]] = {}
    order: list[list[Trace] | Map | Clouds] = []
    for index, trace in enumerate(traces):
        if not isinstance(trace, Trace):
            order.append(trace)
        elif (key := (trace.panel or index, trace.x_label, trace.y_label)) in groups:
            groups[key].append(trace)
        else:
            order.append(groups.setdefault(key, [trace]))
    panels = []
    for each in order:
        if isinstance(each, Map):
            panels += map_panels(each)
        else:
            panels.append(cloud_panel(each) if isinstance(each, Clouds) else curve_panel(each))
    return panels


def _titled(traces: Sequence[Evidence], subject: str, outcome: Finding | TaskResult) -> Figure:
    if not traces:
        raise NotFoundError(_NO_FIGURE)
    title, failed = f"{subject}: {outcome.status}", outcome.status != SUCCESS
    panels = panels_of(traces, outcome)
    return Figure(title=title, caption=outcome.reason, failed=failed, panels=panels)


def _unfitted(trace: Evidence) -> Evidence:
    """A model that was fitted to noise looks like a signal, and so do points corrected by it."""
    if isinstance(trace, Trace):
        return replace(trace, fit=None, model=None)
    return replace(trace, fit=None) if isinstance(trace, Map) else trace
