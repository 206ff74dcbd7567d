import re

import nbclient
import nbformat
import pytest

from qubitune import Lab
from tests.docs.pages import ROOT


def test_the_notebook_takes_a_stopped_qubit_to_an_applied_value(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(ROOT / "examples/by_hand.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=str(tmp_path))
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    pages = [each.data["text/html"] for each in outputs if "text/html" in each.get("data", ())]
    assert "1 of 2 qubits passed" in pages[0] and "1 of 1 qubits passed" in pages[-1]
    assert "FREQUENCY_MISMATCH" in pages[1]
    assert sum("<img" in page for page in pages) == 3
    (written,) = re.findall(r"Q01: ([\d.]+)", "".join(each.get("text", "") for each in outputs))

    plan = {"nodes": [{"task": "CheckChevron"}, {"task": "CheckRamsey"}]}
    with Lab(
        "twin-16", state=tmp_path / "truth", placed_faults=["1:detuned=15MHz"], use_ray=False
    ) as lab:
        truth = lab.run(plan, "1", quiet=True).qubits["1"].truth
    assert float(written) == pytest.approx(truth["qubit_frequency"], abs=50e-6)
