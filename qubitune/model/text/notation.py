"""How a number, and a small table for a notebook, are written."""

import math
from collections.abc import Iterable, Sequence
from html import escape


def with_error(value: float, error: float | None) -> str:
    """8.060121(3) is 8.060121 ± 0.000003."""
    if not error:
        return f"{value:.7g}"
    decimals = min(max(-math.floor(math.log10(error / 2)), 0), 12)
    return f"{value:.{decimals}f}({round(error * 10**decimals)})"


def sign_of(is_suspect: bool, has_remark: bool) -> str:
    """What follows a value that is suspect, or that is remarked on."""
    return "?" if is_suspect else "!" * has_remark


def html_table(caption: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Every cell is text. The classes keep a notebook from reading dollar signs as mathematics."""

    def row(tag: str, cells: Sequence[str]) -> str:
        return "".join(f'<{tag} style="text-align:left">{escape(cell)}</{tag}>' for cell in cells)

    lines = [row("td", cells) for cells in rows]
    body = "".join(f"<tr>{line}</tr>" for line in (row("th", headings), *lines)) if lines else ""
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p>{escape(caption)}</p><table>{body}</table></div>"
    )
