"""Writing the file that `--out` names."""

from pathlib import Path
from typing import NamedTuple

from qubitune.engine.apply.lab_folder import replace_file
from qubitune.model.errors import BadInputError, Problem


class FileKind(NamedTuple):
    phrase: str
    suffix: str
    start: bytes


HTML = FileKind("an HTML file", ".html", b"<!doctype html>")
JSON = FileKind("a JSON file", ".json", b"{")


def write_out(out: str | Path, text: str, kind: FileKind) -> Path:
    """A reader finds the old file or the new one, whole, whatever fails."""
    path = Path(out).expanduser()
    try:
        if not _is_replaceable(path, kind):
            raise BadInputError([Problem("--out", f"{path} exists and is not {kind.phrase}")])
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and not path.is_file():  # A pipe or a device must stay one.
            path.write_bytes(text.encode())
        else:
            replace_file(path.resolve(), text.encode())
    except OSError as error:
        raise BadInputError([Problem("--out", f"{path}: {error.strerror}")]) from None
    return path


def _is_replaceable(path: Path, kind: FileKind) -> bool:
    """A slip in `--out` must not cost a chip file or the ledger."""
    if not path.is_file() or path.suffix.lower() == kind.suffix:
        return True
    with path.open("rb") as file:
        return file.read(len(kind.start)) in (b"", kind.start)
