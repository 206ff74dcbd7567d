"""Loading a chip, by name or from its file, together with its backend."""

import copy
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qubitune.graph.scheduling.topology import require_few_conflicts, wiring_problems
from qubitune.graph.targets import Selector
from qubitune.hardware.backend import Driver, Simulator, lacking, load_backend, read_options
from qubitune.hardware.qubex import folder as qubex_folder
from qubitune.hardware.twin.chips import TWIN_SIZES, twin_chip
from qubitune.model.chip import Chip, canonical_qubit
from qubitune.model.errors import BadInputError, Problem, suggest
from qubitune.model.grant import unphysical
from qubitune.model.parameters import PARAMETERS, Parameter
from qubitune.model.reading.documents import PLACEHOLDER, Document, located

ChipSource = str | Path | Chip | Mapping[str, Any]

_PLACEHOLDERS = {
    "id": PLACEHOLDER,
    "mux": PLACEHOLDER,
    "boxes": [PLACEHOLDER],
    "backend": PLACEHOLDER,
}


def load_chip(
    source: ChipSource,
    *,
    seed: int | None = None,
    faults: float | None = None,
    placed_faults: Sequence[str] = (),
    parameters: Mapping[str, Parameter] | None = None,
) -> tuple[Chip, Driver | Simulator]:
    """`seed`, `faults` and `placed_faults` replace those options of a twin.

    Without `parameters`, a design value of an unknown name is taken for one of the lab's own.
    """
    document, chip = _read(source)
    if chip is None:
        raise BadInputError(document.problems)
    with _placed_in(document):
        require_few_conflicts(chip)
    document.note(wiring_problems(chip))
    document.note(Selector(chip).group_problems())
    document.note(_design_problems(chip, parameters))
    given = {"seed": seed, "faults": faults, "placed_faults": list(placed_faults) or None}
    if options := {name: value for name, value in given.items() if value is not None}:
        if chip.backend.name == "twin":
            choice = chip.backend.model_copy(update={"options": chip.backend.options | options})
            chip = chip.model_copy(update={"backend": choice})
        else:
            document.note([Problem("", "is not a twin, so it takes no seed and no faults")])
    if chip.backend.name != PLACEHOLDER:
        try:
            backend = load_backend(chip)
        except BadInputError as error:
            document.note(error.problems)
    if document.problems or chip.backend.name == PLACEHOLDER:
        raise BadInputError(document.problems or "the chip names no backend")
    return chip, backend


def _read(source: ChipSource) -> tuple[Document, Chip | None]:
    if isinstance(source, Chip):
        return Document(source.id, None), source
    home = Path()
    if isinstance(source, Mapping):
        document = Document("chip", dict(source))
        document.data = copy.deepcopy(document.data)
    elif source in TWIN_SIZES:
        return Document(str(source), None), twin_chip(str(source))
    elif (path := located(source)).is_dir():
        name = "qibolab" if (path / "platform.py").is_file() else "qubex"
        options = {"folder": str(path.resolve())}
        document = Document(str(path), {"backend": {"name": name, "options": options}})
    elif path.exists():
        document = Document.read(path)
        home = path.parent
    else:
        fix = suggest(str(source), TWIN_SIZES)
        raise BadInputError([Problem(str(source), f"no such chip file or built-in chip; {fix}")])
    if isinstance(document.data, dict) and isinstance(document.data.get("backend"), dict):
        _complete(document, home)
    return document, document.validate(Chip, _PLACEHOLDERS)


def _complete(document: Document, home: Path) -> None:
    """Anchors the backend's `folder` at `home`, and fills in what the lab's own files say."""
    backend = document.data["backend"]
    if not isinstance(options := backend.get("options"), dict):
        return
    if has_folder := isinstance(options.get("folder"), str):
        options["folder"] = str(located(options["folder"], home).resolve())
    if backend.get("name") == "qubex" and has_folder:
        _add_qubex_wiring(document, options)
    elif backend.get("name") == "qibolab" and _lacks_wiring(document.data.get("qubits", {})):
        _add_platform(document, options)


def _lacks_wiring(qubits: object) -> bool:
    return isinstance(qubits, dict) and all(
        isinstance(each, dict) and not each.keys() & {"mux", "boxes"} for each in qubits.values()
    )


def _add_qubex_wiring(document: Document, options: dict[str, Any]) -> None:
    data = document.data
    with _placed_in(document):
        checked = read_options(options, qubex_folder.Options)
    folder = qubex_folder.Folder.read(checked)
    # A campaign that is resumed must not move to a system that was added since.
    options["system"] = folder.system_id
    data.setdefault("id", folder.system_id)
    wired = {"qubits": folder.qubits, "couplings": folder.couplings}
    document.note(Problem(key, "comes from the wiring; remove it") for key in wired if key in data)
    data |= wired
    if isinstance(design := data.setdefault("design", {}), dict):
        data["design"] = folder.design | design
    # To run a mixed MUX beside the others is unproven on QuEL hardware.
    if isinstance(rules := data.setdefault("conflicts", {}), dict):
        rules.setdefault("mixed_box_classes", True)


def _add_platform(document: Document, options: dict[str, Any]) -> None:
    data = document.data
    with _placed_in(document):
        try:
            from qubitune.hardware.qibolab.chip import platform_chip
            from qubitune.hardware.qibolab.platforms import Options
        except ModuleNotFoundError as error:
            raise BadInputError([Problem("backend.name", lacking("qibolab", error))]) from None
        designed = data["design"] if isinstance(data.get("design"), dict) else {}
        platform = platform_chip(read_options(options, Options), designed)
    given, options["names"], data["qubits"] = (
        data.get("qubits", {}),
        platform.names,
        platform.qubits,
    )
    for key, own in given.items():
        try:
            qubit = platform.qubits[canonical_qubit(key)]
        except (ValueError, KeyError):
            message = f"is not one of the platform's; {suggest(str(key), platform.qubits)}"
            document.note([Problem(f"qubits.{key}", message)])
            continue
        design = own.get("design", {})
        qubit |= own | {"design": qubit["design"] | design if isinstance(design, dict) else design}
    data.setdefault("id", re.sub(r"[^A-Za-z0-9_.-]+", "-", platform.name).lstrip("_.-")[:64])
    # A platform knows only of the pairs that have a gate, so the file may name more.
    if isinstance(couplings := data.setdefault("couplings", []), list):
        couplings += platform.couplings


@contextmanager
def _placed_in(document: Document) -> Iterator[None]:
    try:
        yield
    except BadInputError as error:
        document.note(error.problems)
        raise BadInputError(document.problems) from None


def _design_problems(chip: Chip, parameters: Mapping[str, Parameter] | None) -> Iterator[Problem]:
    designs = {"design": chip.design}
    designs |= {f"qubits.{target}.design": qubit.design for target, qubit in chip.qubits.items()}
    for place, design in designs.items():
        for name, value in design.items():
            parameter = (parameters or PARAMETERS).get(name)
            if parameters and parameter is None:
                yield Problem(f"{place}.{name}", f"unknown parameter; {suggest(name, parameters)}")
            elif parameter and (violation := unphysical(parameter, value)):
                yield Problem(f"{place}.{name}", f"{violation}; give it in {parameter.unit}")


def chip_id_of(source: ChipSource) -> str:
    document, chip = _read(source)
    if chip is None or document.problems:
        raise BadInputError(document.problems)
    return chip.id
