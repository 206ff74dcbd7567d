"""Follows each page as its reader would: in order, in one folder and one Python session."""

import os
import re
import runpy
import subprocess
import sys

import pytest

import qubitune
from qubitune.api.setup.chip_setup import ChipSetup
from tests.api.rest.harness import SECRET, Server
from tests.docs.pages import PAGES, ROOT, blocks_of

WITH_PYTHON = [page for page in PAGES if any(b.language == "python" for b in blocks_of(page))]
TAKEN_FOR_GRANTED = {
    "agents.md": "served_twin",
    "service.md": "served_twin",
    "console.md": "earlier_run",
    "evaluation.md": "earlier_run",
}


@pytest.fixture(autouse=True)
def empty_folder_without_ray(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(ChipSetup.__init__.__kwdefaults__, "use_ray", False)


@pytest.fixture
def served_twin(tmp_path, monkeypatch):
    server = Server(tmp_path / "served", "twin-16", setup={"task_folders": []})
    monkeypatch.setenv("QUBITUNE_URL", server.url)
    monkeypatch.setenv("QUBITUNE_TOKEN", SECRET)
    yield
    server.stop()


@pytest.fixture
def earlier_run():
    qubitune.run({"nodes": [{"task": "CheckT1"}]}, "twin-16", "0", quiet=True)


def save_files(page, folder):
    for block in blocks_of(page):
        if block.file:
            (folder / block.file).parent.mkdir(parents=True, exist_ok=True)
            (folder / block.file).write_text(block.code)


@pytest.mark.parametrize("page", WITH_PYTHON, ids=lambda page: page.name)
def test_every_python_block_runs(page, request, tmp_path, capsys):
    if fixture := TAKEN_FOR_GRANTED.get(page.name):
        request.getfixturevalue(fixture)
    save_files(page, tmp_path)
    session = {"__name__": "__main__"}
    for block in blocks_of(page):
        if block.language == "python":
            # Padded, so that a traceback names the page's own line.
            exec(compile("\n" * block.line + block.code, page, "exec"), session)
    for passed, selected in re.findall(r"(\d+) of (\d+) qubits passed", capsys.readouterr().out):
        assert passed == selected


def test_the_tutorial_ends_with_the_values_that_it_shows(tmp_path):
    page = ROOT / "docs/tutorial.md"
    save_files(page, tmp_path)
    statuses = []
    for block in blocks_of(page):
        if block.language == "sh":
            script = f'qubitune() {{ "{sys.executable}" -m qubitune "$@"; }}\n{block.code}'
            environment = os.environ | {"PYTHONPATH": str(ROOT)}
            statuses.append(subprocess.run(["bash", "-ec", script], env=environment).returncode)
    # The run leaves its dead qubit to a person.
    assert [status for status in statuses if status] == [3]
    shown, written = (
        [float(ghz) for ghz in re.findall(r"Q0\d: ([\d.]+)", text)]
        for text in (
            page.read_text().rpartition("unit: GHz")[2],
            (tmp_path / "lab/control_frequency.yaml").read_text(),
        )
    )
    assert len(written) == 3
    assert written == pytest.approx(shown, abs=50e-6)


def test_the_script_draws_the_plots_that_the_tasks_page_shows(tmp_path):
    script = runpy.run_path(ROOT / "docs/draw_tasks.py")
    figures = script["figures"](tmp_path / "state")
    figures |= script["figures_with_mates"](tmp_path / "mates")
    shown = set(re.findall(r"\(tasks/(\w+\.png)\)", (ROOT / "docs/tasks.md").read_text()))
    # Those with flux take half a minute, and are drawn by a system test.
    assert {f"{task}.png" for task in (*figures, *script["WITH_FLUX"])} == shown
    script["save"](figures["CheckT1"], tmp_path / "one.png")
    assert (tmp_path / "one.png").read_bytes().startswith(b"\x89PNG")


def test_every_example_is_used_by_a_test():
    """Each runs beside the tests of its subject, and so is not run again here."""
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("*.py"))
    used = set(re.findall(r'(?:EXAMPLES / "|"examples" / "|"examples/)([\w.]+)', tests))
    examples = {path.name for path in (ROOT / "examples").glob("[!._]*")}
    assert examples
    assert examples <= used
