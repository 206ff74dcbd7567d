"""Qubits keep the lab's names, from the chip file to the export."""

import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import qubitune
from qubitune.api.cli.main import app
from qubitune.api.setup.chip_file import load_chip
from qubitune.api.terminal.formatting import spans
from qubitune.graph.targets import Selector
from qubitune.model.errors import BadInputError
from tests.support.named_chip import NAMES, named_chip

SELECTOR = Selector(load_chip(named_chip(groups={"left-half": "A1-A2"}))[0])


@pytest.mark.parametrize(
    ("selection", "chosen"),
    [
        ("all", NAMES),
        ("A10, q7, A2", ["7", "A2", "A10"]),
        ("A2 - QB1", ["A2", "A10", "QB1"]),
        ("left-half", ["A1", "A2"]),
        (spans(NAMES), NAMES),
    ],
)
def test_names_are_selected_in_their_natural_order(selection, chosen):
    assert SELECTOR.select(selection) == chosen


@pytest.mark.parametrize(
    ("selection", "message"),
    [("qb1", "did you mean 'QB1'"), ("A10-A2", "write A2-A10"), ("A1-A3", "no qubit A3")],
)
def test_a_wrong_name_gets_its_fix(selection, message):
    with pytest.raises(BadInputError, match=message):
        SELECTOR.select(selection)


@pytest.mark.parametrize("name", ["A-1", "1A", "all", "Mux", "A 1", "A/1", "A" * 33, None, True])
def test_a_name_that_could_be_misread_is_refused(name):
    chip = named_chip()
    chip["qubits"][name] = chip["qubits"]["A1"]
    with pytest.raises(BadInputError, match="is not a qubit"):
        load_chip(chip)


@pytest.mark.parametrize("name", ["A1", "A1-A2"])
def test_a_group_cannot_hide_a_qubit_or_a_range(name):
    with pytest.raises(BadInputError, match="already means something"):
        load_chip(named_chip(groups={name: "7"}))


def test_a_campaign_runs_and_is_recorded_under_the_names(tmp_path):
    chip = named_chip(backend={"name": "twin", "options": {"placed_faults": ["A2-A10:dead"]}})
    plan = {"nodes": [{"task": "CheckT1"}]}
    report = qubitune.run(plan, chip, state=tmp_path, use_ray=False, quiet=True)
    assert list(report.qubits) == NAMES
    passed = [name for name, qubit in report.qubits.items() if qubit.transition == "pass"]
    assert passed == ["7", "A1", "QB1"]

    def said(*arguments):
        done = CliRunner().invoke(app, [*arguments, "--state", str(tmp_path)])
        assert done.exit_code == 0, done.output
        return done.output

    assert "CheckT1" in said("explain", "QB1", "t1")
    said("export", str(tmp_path / "out"), "--targets", "A1,QB1")
    tables = [pq.read_table(path) for path in (tmp_path / "out").glob("*.parquet")]
    assert {name for table in tables for name in table["qubit"].to_pylist()} == {"A1", "QB1"}
