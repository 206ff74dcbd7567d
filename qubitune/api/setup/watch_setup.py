"""From a spec file and a selection to what a watch or a check needs."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from qubitune.api.setup.plan_file import PlanFile
from qubitune.engine.runner.plan_runner import BUILT_IN_PLANNERS
from qubitune.graph.targets import Selector
from qubitune.model.chip import Selection, qubits_of
from qubitune.model.errors import BadInputError
from qubitune.model.knowledge import Tasks
from qubitune.model.plan import Plan
from qubitune.model.reading.documents import Document, located
from qubitune.model.watch.spec import ChipSpec, Spec
from qubitune.watch.steps import COUPLINGS

SpecSource = str | Path | ChipSpec | Mapping[str, Any]


def read_spec(source: SpecSource | None) -> ChipSpec:
    if source is None or isinstance(source, ChipSpec):
        return source or ChipSpec()
    if isinstance(source, Mapping):
        document = Document("spec", dict(source))
    else:
        document = Document.read(located(source))
    spec = document.validate(ChipSpec)
    if spec is None or document.problems:
        raise BadInputError(document.problems)
    return spec


def specs_by_target(
    spec: ChipSpec, selector: Selector, targets: Selection | None, place: str = "--targets"
) -> dict[str, Spec]:
    """Of the selected qubits, the couplings between them, and those named."""
    chosen = selector.covered("all" if targets is None else targets, place)
    specs = dict.fromkeys(chosen, spec.for_the_chip)
    for selection, own in spec.groups.items():
        stated = own.model_dump(exclude_unset=True)
        for target in specs.keys() & selector.covered(selection, f"spec: groups.{selection}"):
            specs[target] = specs[target].model_copy(update=stated)
    return specs


def specs_to_watch(
    spec: ChipSpec, selector: Selector, targets: Selection | None, place: str = "--targets"
) -> dict[str, Spec]:
    if not (specs := specs_by_target(spec, selector, targets, place)):
        raise BadInputError("the targets select nothing to watch")
    # A coupling is no better than its qubits.
    own_qubits = sorted({qubit for target in specs for qubit in qubits_of(target)} - set(specs))
    return (specs_by_target(spec, selector, own_qubits) if own_qubits else {}) | specs


def specs_to_check(
    spec: ChipSpec,
    selector: Selector,
    targets: Selection | None,
    revision_of: Callable[[str], int],
    place: str = "--targets",
) -> dict[str, Spec]:
    """Without the couplings that have no values, unless they are named."""
    named = set(selector.named("all" if targets is None else targets, place))
    specs = specs_by_target(spec, selector, targets, place)
    return {target: own for target, own in specs.items() if target in named or revision_of(target)}


def recoveries(tasks: Tasks) -> dict[str, list[Plan]]:
    """Each stage of `tuneup` by its name, and all of `couplings`."""
    tuneup, couplings = (
        PlanFile(name, tasks, BUILT_IN_PLANNERS).groups[0].plans for name in ("tuneup", COUPLINGS)
    )
    return {stage.name.removeprefix("tuneup/"): [stage] for stage in tuneup} | {
        COUPLINGS: couplings
    }
