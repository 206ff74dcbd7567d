"""The front end as one HTML document, which may run only the script and style that it holds."""

import base64
import hashlib
import html
import posixpath
import re
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from jinja2 import Environment
from markupsafe import Markup

from qubitune.model.chip import target_label

_STATIC = files(__package__) / "static"
_IMPORT = re.compile(r'^import \{[^}]*\} from "(\.[\w./]+\.js)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


class Document(NamedTuple):
    html: str
    policy: str


@cache
def console_page() -> Document:
    return document("console.js", connects_to="'self'", title="qubitune")


def document(entry: str, connects_to: str = "'none'", **content: Any) -> Document:
    script, style = "".join(_modules(entry, {}).values()), _text("style.css")
    policy = (
        f"default-src 'none'; script-src {_source(script)}; style-src {_source(style)}; "
        f"connect-src {connects_to}; img-src data:; base-uri 'none'; form-action 'none'; "
        "require-trusted-types-for 'script'"
    )
    environment = Environment(autoescape=True)
    # Between tags a quote needs no escape, and a reason can then be searched for as it was written.
    environment.filters["prose"] = lambda text: Markup(html.escape(text, quote=False))
    environment.filters["label"] = target_label
    template = environment.from_string(_text("page.html"))
    return Document(template.render(script=script, style=style, policy=policy, **content), policy)


def _modules(name: str, found: dict[str, str]) -> dict[str, str]:
    """Each after those that it imports. They share one scope, so their names must differ."""
    if name not in found:
        source = _text(name)
        for imported in _IMPORT.findall(source):
            _modules(posixpath.normpath(posixpath.join(name, "..", imported)), found)
        found[name] = _EXPORT.sub("", _IMPORT.sub("", source))
    return found


def _text(name: str) -> str:
    return (_STATIC / name).read_text(encoding="utf-8")


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
