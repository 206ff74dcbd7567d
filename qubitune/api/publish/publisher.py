"""The calls that `Lab`, `Records` and `Client` share. Imports wait, so that commands start fast."""

from abc import ABC, abstractmethod
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from qubitune.model.errors import BadInputError, suggest

if TYPE_CHECKING:
    from qiskit.transpiler import Target

    from qubitune.api.publish.publication import Publication


class Format(StrEnum):
    QISKIT = "qiskit"
    QDASH = "qdash"


class Publisher(ABC):
    def publish(self, out: str | Path | None = None, format: str = Format.QISKIT) -> "Publication":
        """What circuits can rely on now, and what is `left_out`. It writes `out`, if given."""
        from qubitune.api.out_file import JSON, write_out
        from qubitune.api.publish.qdash_device import as_device

        if format not in tuple(Format):
            raise BadInputError(f"there is no format '{format}'; {suggest(str(format), Format)}")
        publication = self._publication()
        if out is not None:
            document = as_device(publication) if format == Format.QDASH else publication
            write_out(out, document.model_dump_json(indent=1) + "\n", JSON)
        return publication

    def qiskit_target(self) -> "Target":
        from qubitune.api.publish.qiskit_target import as_target

        return as_target(self._publication())

    @abstractmethod
    def _publication(self) -> "Publication": ...
