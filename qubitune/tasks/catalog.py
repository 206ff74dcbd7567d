"""Finding tasks: the built-in ones, then those in a lab's own folders.

A folder with `task.py` and `task.md` is a task. A `task.md` alone replaces the one of its name.
"""

import importlib
import importlib.util
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from qubitune.model.errors import BadInputError, Problem, suggest
from qubitune.model.knowledge import Knowledge, TaskInfo
from qubitune.model.reading.documents import Document
from qubitune.tasks.knowledge import read_knowledge, table_problems
from qubitune.tasks.task import Task

_BUILT_IN = Path(__file__).parent


@dataclass(frozen=True)
class Catalog:
    tasks: dict[str, Task]
    infos: dict[str, TaskInfo]


def load_catalog(folders: Iterable[str | Path] = ()) -> Catalog:
    problems: list[Problem] = []
    paths = [
        p for kind in ("qubit", "coupling") for p in sorted(_BUILT_IN.glob(f"{kind}/*/task.md"))
    ]
    for folder in folders:
        found = sorted(Path(folder).rglob("task.md"), key=lambda path: not _has_code(path))
        if not found:
            problems.append(Problem(str(folder), "is not a folder with a task.md in or below it"))
        paths += found
    tasks: dict[str, Task] = {}
    pages: dict[str, tuple[Knowledge, Document]] = {}
    for path in paths:
        try:
            knowledge, document = read_knowledge(path)
            if _has_code(path):
                tasks[knowledge.name] = _import_task(path.with_suffix(".py"), knowledge.name)
            elif knowledge.name in pages:
                # The code still reports the statuses that its own page lists.
                failures = pages[knowledge.name][0].failures | knowledge.failures
                knowledge = knowledge.model_copy(update={"failures": failures})
            else:
                fix = suggest(knowledge.name, tasks)
                message = f"no task.py is beside it, and no task '{knowledge.name}'; {fix}"
                raise BadInputError([Problem(str(path), message)])
            pages[knowledge.name] = knowledge, document
        except BadInputError as error:
            problems += error.problems
    specs = {name: task.spec for name, task in tasks.items()}
    for knowledge, document in pages.values():
        document.note(table_problems(knowledge, specs))
        problems += document.problems
    if problems:
        raise BadInputError(problems)
    infos = {name: TaskInfo(spec=specs[name], knowledge=page[0]) for name, page in pages.items()}
    return Catalog(tasks, infos)


def _has_code(page: Path) -> bool:
    return page.with_suffix(".py").exists()


def _import_task(path: Path, name: str) -> Task:
    if path.is_relative_to(_BUILT_IN):
        kind, folder, _ = path.relative_to(_BUILT_IN).parts
        module = importlib.import_module(f"qubitune.tasks.{kind}.{folder}.task")
    else:
        spec = importlib.util.spec_from_file_location(f"qubitune_lab_task_{name}", path)
        assert spec and spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except Exception as error:
            message = f"cannot be imported: {type(error).__name__}: {error}"
            raise BadInputError([Problem(str(path), message)]) from error
    task = getattr(module, "TASK", None)
    if not isinstance(task, Task) or task.spec.name != name:
        message = f"must define TASK, a Task whose spec is named '{name}' like its task.md"
        raise BadInputError([Problem(str(path), message)])
    return task
