"""Running today's task on a measurement's recorded readings. Nothing is played or stored.

A task chooses each round from the last, so its readings mean something to it only if it asks for
the very programs that were played.
"""

import math
from dataclasses import replace
from typing import Any

from qubitune.engine.preflight.playable import ChipOnBackend
from qubitune.hardware.program import Program, Readings
from qubitune.hardware.program_json import decode, to_json
from qubitune.ledger.raw import RawStore
from qubitune.model.errors import ConflictError, NotFoundError
from qubitune.model.grant import SessionTerms
from qubitune.model.session.action import Action
from qubitune.tasks.catalog import load_catalog
from qubitune.tasks.task import Finding

_ADVICE = "`qubitune.analyze` can fit its traces or readings, or you can measure it again"


def refit(action: Action, terms: SessionTerms, on_backend: ChipOnBackend, raw: RawStore) -> Finding:
    execution = action.execution
    assert execution
    name = execution.task_name
    if (task := load_catalog(on_backend.task_folders).tasks.get(name)) is None:
        raise NotFoundError(f"there is no task {name} today; name its folder with --tasks")
    settings = task.spec.with_defaults(execution.run_parameters)
    may_retune, bounds = terms.grant.allow_reconfigure, terms.bounds_of(execution.qid).output_bounds
    context = on_backend.context(execution.qid, execution.inputs, settings, may_retune)
    context = replace(context, seed=execution.seed, output_bounds=task.spec.of_outputs(bounds))
    played = [job for job in action.jobs if job.raw_data]
    rounds, number = task.measure(context), 0
    readings: Readings | None = None
    try:
        while True:
            work, readings = rounds.send(readings), ()  # type: ignore[arg-type]
            if not isinstance(work, Program):
                continue
            if (number := number + 1) > len(played):
                raise ConflictError(
                    f"{name} asks for a round {number}, and {len(played)} were measured; {_ADVICE}"
                )
            arrays, notes = raw.get(played[number - 1].raw_data or "")
            if not notes:
                raise ConflictError(f"this result was recorded without its programs; {_ADVICE}")
            recorded = replace(decode(notes["program"]), retunes=work.retunes)
            if not _is_same(to_json(work), to_json(recorded)):
                raise ConflictError(
                    f"today's {name} asks for another round {number} than was played; {_ADVICE}"
                )
            readings = tuple(arrays.values())
    except StopIteration as end:
        finding: Finding = end.value
        return finding
    except ConflictError:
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
