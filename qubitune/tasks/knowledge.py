"""Reading a `task.md`."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from qubitune.model.errors import BadInputError, Problem, suggest
from qubitune.model.knowledge import Knowledge, Move, NextAction
from qubitune.model.reading.documents import Document, read_limited
from qubitune.model.record import Record
from qubitune.model.statuses import SUCCESS, PlatformStatus
from qubitune.model.task_spec import TaskSpec


class _FrontMatter(Record):
    name: str
    category: str = ""
    type: str = ""
    profile: str = ""
    next_actions: dict[str, NextAction]


def read_knowledge(path: Path) -> tuple[Knowledge, Document]:
    """The document locates whatever is found wrong with the knowledge later."""
    source = read_limited(path)
    try:
        text = "\n".join(source.decode("utf-8-sig").splitlines())
    except UnicodeDecodeError:
        raise BadInputError([Problem(str(path), "is not UTF-8 text; save it as that")]) from None
    parts = re.fullmatch(r"(\s*---[ \t]*\n.*?\n)---[ \t]*(?:\n(.*))?", text, re.DOTALL)
    if parts is None:
        message = "must open with `name` and `next_actions` between two lines of ---"
        raise BadInputError([Problem(str(path), message)])
    document = Document.parse(str(path), parts[1].encode())
    front, body = document.validate(_FrontMatter), parts[2] or ""
    if front is None or document.problems:
        raise BadInputError(document.problems)
    knowledge = Knowledge(
        name=front.name,
        category=front.category,
        failures=_failures(body),
        next_actions=front.next_actions,
        text=body.strip(),
        sha256=hashlib.sha256(source).hexdigest(),
    )
    return knowledge, document


def table_problems(knowledge: Knowledge, specs: Mapping[str, TaskSpec]) -> Iterator[Problem]:
    statuses = [SUCCESS, *knowledge.failures]
    for status in statuses:
        if status not in knowledge.next_actions:
            yield Problem("next_actions", f"has no entry for {status}; add one")
    for status, entry in knowledge.next_actions.items():
        place = f"next_actions.{status}"
        if status not in (*statuses, *PlatformStatus):
            fix = suggest(status, statuses)
            yield Problem(place, f"{knowledge.name} cannot report this status; {fix}")
        if status != SUCCESS and entry.action is Move.CONTINUE:
            message = "a plan continues only after SUCCESS; use retry, run_task or request_human"
            yield Problem(place, message)
        if (spec := specs.get(entry.task or knowledge.name)) is None:
            fix = suggest(entry.task or "", specs)
            yield Problem(f"{place}.task", f"no task '{entry.task}'; {fix}")
        else:
            yield from _override_problems(place, entry, spec)


def _override_problems(place: str, entry: NextAction, spec: TaskSpec) -> Iterator[Problem]:
    values = dict(entry.overrides)
    ranged = entry.suggested_range_parameter
    for name in (*values, *([ranged] if ranged else [])):
        if setting := spec.run_parameter(name):
            if name == ranged and setting.kind != "range":
                yield Problem(place, f"{name} is not a range, so it cannot take the suggested one")
            elif name != ranged and (problem := setting.problem(values[name])):
                yield Problem(f"{place}.overrides.{name}", problem)
        elif spec.input(name) is None:
            known = [item.parameter.name for item in spec.inputs]
            known += [item.name for item in spec.run_parameters]
            yield Problem(place, f"{spec.name} takes no '{name}'; {suggest(name, known)}")
        elif isinstance(values.get(name), tuple | bool):
            yield Problem(f"{place}.overrides.{name}", "must be a number")


def _failures(body: str) -> dict[str, str]:
    """`- Short T1 (<20 us): it decays fast` gives SHORT_T1, with the rest as its description."""
    section = re.search(r"^##\s+common failures\s*$(.*?)(?=^#{1,2}\s|\Z)", body, re.I | re.M | re.S)
    failures: dict[str, str] = {}
    for bullet in re.split(r"^[-*+]\s+", section[1] if section else "", flags=re.M)[1:]:
        text = " ".join(bullet.split())
        title, *description = re.split(r" [—–] |:\** ", text, maxsplit=1)
        words = re.findall(r"[A-Za-z0-9]+", re.sub(r"\(.*?\)", "", title))
        code = "_".join(words if description else words[:4]).upper()
        failures.setdefault(code, description[0] if description else text)
    return failures
