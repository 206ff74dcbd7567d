"""Commands to suggest, with the options that make them work when they are pasted."""

import shlex
from pathlib import Path

from qubitune.api.cli.options import DEFAULT_STATE


def command(words: str, state: Path, **options: str | int | None) -> str:
    given = {"state": None if state == DEFAULT_STATE else state, **options}
    flags = [f"--{name} {shlex.quote(str(v))}" for name, v in given.items() if v is not None]
    return " ".join(["qubitune", words, *flags])


def to_apply(what: str, simulated: bool, state: Path, chip: str | None, seed: int | None) -> str:
    if not simulated:
        line = command(f"apply {what}", state, chip=chip, seed=seed)
        return f"To write this to the lab's files: {line}"
    # A simulated chip has no folder of its own, and must be named.
    line = command(f"apply {what}", state, chip=chip or "CHIP", seed=seed, folder="FOLDER")
    return f"To write this simulated result to a parameter folder: {line}"
