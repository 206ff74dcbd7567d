"""Keeps a state directory's files out of Git, since it is often inside a lab's repository.

It may be the user's own. Their files are then not hidden, nor is their `.gitignore` changed.
"""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

_HEX = "[0-9a-f]"
_SECRETS = ("operator.token", "storage.json")
_OURS = (
    *_SECRETS,
    "storage.json.[0-9]*",
    "operator.token.[0-9]*",
    "ledger.sqlite*",
    f"raw/{_HEX * 2}/{_HEX * 8}*.arrow",
    f"raw/{_HEX * 2}/{_HEX * 8}*.partial",
    "redis-mark*",
    "qubitune-hardware-*.json",
    "server.url",
    "unfinished-copy",
    "apply.lock",
    f"{_HEX * 16}.lock",
    f"w-{_HEX * 16}.lock",
)
EVERYTHING = "*\n"
_ONLY_OURS = (
    "# Written by qubitune. If you add rules of your own, remove the next line.\n"
    + "".join(f"/{pattern}\n" for pattern in (".gitignore", *_OURS))
)
_HIDDEN_FOLDER = ".qubitune-secrets"


def keep_out_of_git(directory: Path) -> None:
    with suppress(FileExistsError), (directory / ".gitignore").open("x") as rules:
        rules.write(_ONLY_OURS)
    if (in_force := _rules_of(directory)) == EVERYTHING:
        return
    for path in (directory / name for name in _SECRETS):
        if in_force != _ONLY_OURS and path.is_file() and not path.is_symlink():
            write_secret(path, path.read_text())
    # Also beside our own rules, which a pull that brings a `.gitignore` replaces without a word.
    # Without Git, outside a repository or in another user's, the secrets are safe all the same.
    with suppress(OSError, subprocess.CalledProcessError):
        _exclude_in_repository(directory)


def write_secret(path: Path, text: str) -> None:
    """Whole, and for its owner only. Under the user's own rules for Git, which may let anything
    in, `path` is a link into a folder that has rules of its own."""
    folder = path.parent
    if _rules_of(folder) not in (EVERYTHING, _ONLY_OURS):
        (folder := folder / _HIDDEN_FOLDER).mkdir(mode=0o700, exist_ok=True)
        (folder / ".gitignore").write_text(EVERYTHING)
    draft = folder / f"{path.name}.{os.getpid()}"
    draft.unlink(missing_ok=True)
    draft.touch(mode=0o600)
    draft.write_text(text)
    draft.replace(folder / path.name)
    if folder != path.parent:
        draft.symlink_to(Path(_HIDDEN_FOLDER, path.name))
        draft.replace(path)


def _rules_of(directory: Path) -> str:
    rules = directory / ".gitignore"
    return rules.read_text(errors="replace") if rules.is_file() else ""


def _exclude_in_repository(directory: Path) -> None:
    """In the list that Git keeps for one clone, which is never committed."""
    command = ["git", "rev-parse", "--show-prefix", "--git-path", "info/exclude"]
    answer = subprocess.run(command, cwd=directory, capture_output=True, check=True).stdout
    if len(lines := answer.splitlines()) != 2:
        return  # A name with a new line in it, which no rule can hold.
    prefix, path = re.sub(rb"[*?\[\\]", rb"\\\g<0>", lines[0]), directory / os.fsdecode(lines[1])
    path.parent.mkdir(exist_ok=True)
    with path.open("a+b") as file:
        file.seek(0)
        rules = (b"/" + prefix + pattern.encode() for pattern in _OURS)
        present = file.read().splitlines()
        if missing := [rule for rule in rules if rule not in present]:
            file.write(b"\n# qubitune's state\n" + b"\n".join(missing) + b"\n")
