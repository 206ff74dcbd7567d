"""Commands to suggest, with the options that make them work when they are pasted."""

import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

from qubitune.api.cli.options import DEFAULT_STATE


def command(words: str, state: Path, **options: str | int | None) -> str:
    given = {"state": None if state == DEFAULT_STATE else state, **options}
    flags = [f"--{name} {shlex.quote(str(v))}" for name, v in given.items() if v is not None]
    return " ".join(["qubitune", words, *flags])


def to_apply(
    what: str,
    changed: Mapping[str, Iterable[str]],
    simulated: bool,
    state: Path,
    chip: str | None,
    seed: int | None,
) -> str:
    """`changed` names the parameters of each target."""
    from qubitune.api.python.records import Records

    files = None if simulated else Records(chip, state=state, seed=seed).lab_files()
    if files is None:
        # A simulated chip must also be named.
        named = chip or ("CHIP" if simulated else None)
        line = command(f"apply {what}", state, chip=named, seed=seed, folder="FOLDER")
        subject = "this simulated result" if simulated else "this"
        return f"To write {subject} to a parameter folder that has a file for it: {line}"
    if not any(files.files_of(target, name) for target, names in changed.items() for name in names):
        return "The lab's files have no place for this, so there is nothing to apply."
    line = command(f"apply {what}", state, chip=chip, seed=seed)
    return f"To write this to the lab's files: {line}"
