"""A lab's own parameter files: what apply writes to, and what import reads.

An implementation only translates. Locking, Git, atomic writes and reading back are done for it.
Values are in qubitune's names and units. A file that cannot be understood raises `BadInputError`.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

from qubitune.hardware.backend import Backend, Simulator
from qubitune.hardware.qubex.files.params import QubexParams
from qubitune.model.chip import Chip, without_keyed
from qubitune.model.errors import BadInputError, Problem
from qubitune.model.reading.documents import read_limited

Values = Mapping[str, Mapping[str, float]]
"""By target, then by parameter. One qubit's part of a `by_qubit` value goes by its `key_of`, and
is applied but not imported."""


class ParameterFiles(Protocol):
    """Files are named relative to `folder`. A pull may change them, so remember nothing."""

    @property
    def folder(self) -> Path: ...

    def files(self) -> Sequence[str]:
        """All that exist and hold values. Where two hold the same one, import takes the first."""

    def files_of(self, target: str, parameter: str) -> Sequence[str]:
        """The files that must hold this value; none if it has no place.

        One that does not exist yet is created, from `edit` of no content.
        """

    def read(self, file: str, content: bytes) -> Values:
        """Every value in the file. Reading what `edit` wrote must agree to one part in 1e9."""

    def edit(self, file: str, content: bytes, values: Values) -> bytes:
        """The content with these values, all of which belong in this file, and all else kept.

        A gate's fidelity comes with its `cr_reversed`, wherever that belongs.
        """


@runtime_checkable
class Remarking(Protocol):
    """Files after whose change the lab may have something left to do."""

    def remarks(self, changed: Values) -> Iterable[str]:
        """Plain sentences, for the values that an apply really changes.

        A coupling's gate that changes at all is there whole.
        """


@runtime_checkable
class LeavingAlone(Protocol):
    """Files that may hold a gate which our parameters cannot describe."""

    def left_alone(self, targets: Collection[str]) -> Iterable[str]:
        """Plain sentences, on what an import of these targets does not take."""


@runtime_checkable
class Withholding(Protocol):
    """Files in which one value of an apply can make another untrue."""

    def withheld(self, values: Values) -> Iterable[tuple[str, list[str], str]]:
        """A target, those of its values that must not be written, and the reason."""


@runtime_checkable
class KeepsParameterFiles(Protocol):
    """A backend whose lab keeps parameters in files."""

    def parameter_files(self, folder: Path | None) -> ParameterFiles:
        """Those in `folder`, or else the ones that the chip file names. Touches no instrument."""


def parameter_files(chip: Chip, backend: Backend, folder: Path | str | None) -> ParameterFiles:
    """In the backend's own format if it has one, and else in Qubex's."""
    path = None if folder is None else Path(folder).expanduser().resolve()
    if path is not None and not path.is_dir():
        raise BadInputError([Problem(str(folder), "is not a folder")])
    if path is None and isinstance(backend, Simulator):
        raise BadInputError(f"{chip.id} is simulated, so it has no folder; name one with --folder")
    if isinstance(backend, KeepsParameterFiles):
        return backend.parameter_files(path)
    if path is None:
        raise BadInputError(f"{chip.id} has no parameter folder; name one with --folder")
    return QubexParams(path, len(chip.qubits))


def all_values(files: ParameterFiles) -> dict[str, dict[str, float]]:
    """Every value in the folder. One error lists the faults of all its files."""
    found: dict[str, dict[str, float]] = {}
    problems = []
    for file in files.files():
        try:
            for target, named in files.read(file, read_limited(files.folder / file)).items():
                found[target] = without_keyed(named) | found.get(target, {})
        except BadInputError as error:
            problems += error.problems
    if problems:
        raise BadInputError(problems)
    return found
