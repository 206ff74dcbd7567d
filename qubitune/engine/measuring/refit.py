"""Running today's task on a measurement's recorded readings. Nothing is played or stored.

A task chooses each round from the last, so its readings mean something to it only if it asks for
the very programs that were played. Otherwise the recorded traces are fitted, where they can be.
"""

import math
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from qubitune.engine.preflight.playable import ChipOnBackend
from qubitune.hardware.program import Program, Readings
from qubitune.hardware.program_json import decode, to_json
from qubitune.ledger.raw import RawStore
from qubitune.model.errors import ConflictError, NotFoundError, QubituneError
from qubitune.model.grant import SessionTerms
from qubitune.model.session.action import Action
from qubitune.tasks.catalog import load_catalog
from qubitune.tasks.refits import refit_traces
from qubitune.tasks.task import Finding
from qubitune.tasks.traces.stored import unpacked

# How a program may be played, which leaves the meaning of its readings alone.
_TERMS = "retunes", "sensitivity", "slack_ns", "restless", "flux_lines", "spare_shots"


class Refitted(NamedTuple):
    finding: Finding
    source: Literal["readings", "traces"]


class _OtherRoundsError(Exception):
    """Its text says why the readings do not answer today's task."""


def refit(
    action: Action, terms: SessionTerms, on_backend: ChipOnBackend, raw: RawStore
) -> Refitted:
    try:
        return Refitted(_replay(action, terms, on_backend, raw), "readings")
    except _OtherRoundsError as error:
        why = str(error)
    task, result = action.proposal.task_name or "", action.result
    traces = unpacked(*raw.get(result.traces)) if result and result.traces else []
    if not (result and (finding := refit_traces(task, traces, result))):
        raise ConflictError(
            f"{why}, and no traces of it can be fitted alone; measure it again, or in Python "
            "fit its `readings()` yourself"
        )
    reason = f"The recorded traces were fitted, without the task's checks, since {why}."
    return Refitted(replace(finding, reason=f"{reason} {finding.reason}".rstrip()), "traces")


def _replay(
    action: Action, terms: SessionTerms, on_backend: ChipOnBackend, raw: RawStore
) -> Finding:
    execution = action.execution
    assert execution
    name = execution.task_name
    if (task := load_catalog(on_backend.task_folders).tasks.get(name)) is None:
        raise NotFoundError(
            f"there is no task {name} today; give its folder as --tasks or `task_folders`, "
            "to the server if you use one"
        )
    settings = task.spec.with_defaults(execution.run_parameters)
    may_retune, bounds = terms.grant.allow_reconfigure, terms.bounds_of(execution.qid).output_bounds
    today = execution.model_copy(update={"run_parameters": settings})
    context = on_backend.under(terms.grant.flux_range).context_of(
        today, may_retune, task.spec.of_outputs(bounds)
    )
    played = [job for job in action.jobs if job.raw_data]
    rounds, number = task.measure(context), 0
    readings: Readings | None = None
    try:
        while True:
            work, readings = rounds.send(readings), ()  # type: ignore[arg-type]
            if not isinstance(work, Program):
                continue
            if (number := number + 1) > len(played):
                raise _OtherRoundsError(f"today's {name} asks for more rounds than were played")
            arrays, notes = raw.get(played[number - 1].raw_data or "")
            if not notes:
                raise _OtherRoundsError("this result is of format 1, which kept no programs")
            recorded = decode(notes["program"])
            if played[number - 1].joined:
                work = work.read_from(recorded.shots)
            recorded = replace(recorded, **{n: getattr(work, n) for n in _TERMS})
            if not _is_same(to_json(work), to_json(recorded)):
                raise _OtherRoundsError(
                    f"today's {name} asks for another round {number} than was played"
                )
            readings = tuple(arrays.values())
    except StopIteration as end:
        finding: Finding = end.value
        if number < len(played):
            unread = f"Today's task ends after {number} of the {len(played)} rounds."
            return replace(finding, reason=f"{finding.reason} {unread}")
        return finding
    except (_OtherRoundsError, QubituneError):
        raise
    except Exception as error:
        raise ConflictError(f"{name} raised {type(error).__name__}: {error}") from error


def _is_same(one: Any, other: Any) -> bool:
    """To rounding, since another machine's fit may differ in its last digits."""
    if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
        return all(_is_same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        return one == other or all(map(_is_same, one, other))
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-9, abs_tol=1e-9)
    return bool(one == other)
