import ast
import importlib
import re
from collections import Counter

import qubitune
from tests.docs.pages import PAGES, ROOT, blocks_of, prose_of


def listed():
    """By module, the names in the first column of its table."""
    _, *parts = re.split(r"^#+ `([\w.]+)`$", prose_of(ROOT / "docs/reference.md"), flags=re.M)
    return {
        module: set(re.findall(r"`(\w+)", "".join(re.findall(r"^\|(.*?)\|", text, re.M))))
        for module, text in zip(parts[::2], parts[1::2], strict=True)
    }


def used_in(code, modules):
    """Each module and name that it takes from the package."""
    nodes, aliases = list(ast.walk(ast.parse(code))), {}
    for node in nodes:
        for name in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            whole = ".".join(filter(None, [getattr(node, "module", None), name.name]))
            if whole in modules:
                aliases[name.asname or name.name] = whole
            elif whole.startswith("qubitune."):
                yield whole
    for node in nodes:
        if isinstance(node, ast.Attribute) and (module := aliases.get(ast.unparse(node.value))):
            yield f"{module}.{node.attr}"


def test_every_name_on_the_page_imports_from_its_module():
    assert listed()["qubitune"] == set(qubitune.__all__)
    for module, names in listed().items():
        assert names, module
        assert [name for name in names if not hasattr(importlib.import_module(module), name)] == []


def test_the_page_lists_all_that_the_manual_and_the_examples_import():
    programs = [
        *(path.read_text() for top in ("docs", "examples") for path in (ROOT / top).rglob("*.py")),
        *(
            "\n".join(block.code for block in blocks_of(page) if block.language == "python")
            for page in PAGES
        ),
    ]
    used = {name for code in programs for name in used_in(code, listed())}
    assert used >= {
        "qubitune.run",
        "qubitune.tasks.task.Task",
        "qubitune.model.parameters.Parameter",
    }
    assert used - {f"{module}.{name}" for module, own in listed().items() for name in own} == set()


def test_no_two_classes_that_a_task_author_meets_share_a_name():
    public = {
        getattr(importlib.import_module(module), name)
        for module, names in listed().items()
        for name in names
        if isinstance(getattr(importlib.import_module(module), name), type)
    }
    classes = {(each.__name__, each.__module__) for each in public} | {
        (name, ".".join(path.relative_to(ROOT).with_suffix("").parts))
        for path in (ROOT / "qubitune/tasks").rglob("*.py")
        for name in re.findall(r"^class ([A-Z]\w*)", path.read_text(), re.M)
    }
    counts = Counter(name for name, _ in classes)
    assert counts["Trace"] == 1 and sorted(each for each in classes if counts[each[0]] > 1) == []
