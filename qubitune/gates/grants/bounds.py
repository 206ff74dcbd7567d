"""Checking a grant's names, and making its bounds absolute."""

from collections.abc import Iterator, Mapping

from qubitune.model.chip import Chip, qubits_of, target_phrase, targets_phrase
from qubitune.model.errors import Problem, suggest
from qubitune.model.grant import Bound, Bounds, Grant
from qubitune.model.knowledge import Tasks
from qubitune.model.values.stored import Calibration

_KINDS = tuple(Bounds.model_fields)
# QDash's tasks of the same names also output these, so its users' grants name them.
_ONLY_IN_QDASH = {
    *("maximum_rabi_frequency", "rabi_amplitude", "rabi_phase", "rabi_offset", "rabi_angle"),
    *("rabi_noise", "rabi_distance", "rabi_reference_phase", "optimal_power"),
    *("coarse_control_amplitude", "f01_repr_db", "f01_quality_level"),
}


def grant_problems(
    grant: Grant, chip: Chip, tasks: Tasks, stored: Mapping[str, Calibration]
) -> Iterator[Problem]:
    """A misspelt bound or gate would guard nothing, so every name must mean something."""
    for target in grant.qids:
        if not chip.has(target):
            yield Problem("grant.qids", f"{chip.id} has no {target_phrase(target)}")
    if cut_off := _lines_without_room(grant, chip):
        message = f"does not overlap the flux range of {targets_phrase(cut_off[:10])}"
        yield Problem("grant.flux_range", message)
    for place, names in (
        ("allowed_tasks", grant.allowed_tasks),
        ("task_quality_gates", grant.task_quality_gates),
    ):
        for name in names:
            if name not in tasks:
                yield Problem(f"grant.{place}", f"no task '{name}'; {suggest(name, tasks)}")
    for gates in (grant.quality_gates, *grant.task_quality_gates.values()):
        for metric in (name for name, bound in gates.items() if bound.relative_to):
            yield Problem("grant.quality_gates", f"the gate on {metric} cannot be relative")
        for metric in gates.keys() & {"R2", "R²", "r²", "R^2", "r^2", "r_squared"}:
            yield Problem("grant.quality_gates", f"no task reports '{metric}'; write r2")

    specs = [task.spec for task in tasks.values()]
    parameters = {item.parameter.name for spec in specs for item in spec.inputs}
    parameters |= {item.parameter.name for spec in specs for item in spec.outputs}
    settings = {item.name for spec in specs for item in spec.run_parameters}
    targets = [target for target in grant.qids if chip.has(target)]
    scopes: list[tuple[str, Bounds, list[str]]] = [("grant", grant, targets)]
    for target, bounds in grant.qubit_bounds.items():
        place = f"grant.qubit_bounds.{target}"
        if not chip.has(target):
            yield Problem(place, f"{chip.id} has no {target_phrase(target)}")
        scopes.append((place, bounds, [target] if target in targets else []))
    for scope, bounds, covered in scopes:
        for kind in _KINDS:
            known = settings if kind == "sweep_bounds" else parameters
            for name, bound in getattr(bounds, kind).items():
                place = f"{scope}.{kind}.{name}"
                if name not in known and name not in _ONLY_IN_QDASH:
                    yield Problem(place, f"no task has '{name}'; {suggest(name, sorted(known))}")
                elif bound.relative_to:
                    lacking = [
                        target
                        for target in covered
                        if _stated(grant, target, kind)[name] is bound
                        and name not in _references(bound, target, chip, stored)
                    ]
                    if lacking:
                        missing = f"{target_phrase(lacking[0])} has no {bound.relative_to} value"
                        yield Problem(place, f"{missing} for this; give an absolute bound")


def _lines_without_room(grant: Grant, chip: Chip) -> list[str]:
    qubits = dict.fromkeys(q for target in filter(chip.has, grant.qids) for q in qubits_of(target))
    ranges = {qubit: chip.flux_range_of(qubit, grant.flux_range) for qubit in qubits}
    return [qubit for qubit, ends in ranges.items() if ends and ends[0] >= ends[1]]


def absolute_bounds(
    grant: Grant, chip: Chip, stored: Mapping[str, Calibration]
) -> tuple[Bounds, dict[str, Bounds]]:
    """The bounds common to all qubits, and those that differ by qubit."""
    common = {
        kind: {name: bound for name, bound in getattr(grant, kind).items() if not bound.relative_to}
        for kind in _KINDS
    }
    by_target = {}
    for target in grant.qids:
        own = {
            kind: {
                name: _absolute(bound, _references(bound, target, chip, stored).get(name, 0.0))
                for name, bound in _stated(grant, target, kind).items()
                if common[kind].get(name) is not bound
            }
            for kind in _KINDS
        }
        if any(own.values()):
            by_target[target] = Bounds(**own)
    return Bounds(**common), by_target


def _stated(grant: Grant, target: str, kind: str) -> dict[str, Bound]:
    own = grant.qubit_bounds.get(target)
    return {**getattr(grant, kind), **(getattr(own, kind) if own else {})}


def _references(
    bound: Bound, target: str, chip: Chip, stored: Mapping[str, Calibration]
) -> Mapping[str, float]:
    return chip.design_of(target) if bound.relative_to == "design" else stored[target].numbers


def _absolute(bound: Bound, reference: float) -> Bound:
    if not bound.relative_to:
        return bound
    low, high = (
        None if side is None else side * reference if bound.by == "factor" else side + reference
        for side in (bound.minimum, bound.maximum)
    )
    if bound.by == "factor" and reference < 0:
        low, high = high, low
    return Bound(minimum=low, maximum=high)
