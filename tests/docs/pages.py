"""The manual's pages and their code blocks."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

_BLOCK = re.compile(r'^( *)```(\w*)(?: title="(.+?)")?([^\n]*)\n(.*?)^\1```$', re.M | re.S)


class Block(NamedTuple):
    language: str
    file: str | None
    """Where the page tells its reader to save it."""
    code: str
    line: int


def blocks_of(page):
    text = page.read_text()
    for found in _BLOCK.finditer(text):
        indent, language, file, _, code = found.groups()
        code = re.sub(f"^{indent}", "", code, flags=re.M)
        line = text.count("\n", 0, found.start(5))
        yield Block("python" if language.lower().startswith("py") else language, file, code, line)


def prose_of(page):
    return _BLOCK.sub("", page.read_text())
