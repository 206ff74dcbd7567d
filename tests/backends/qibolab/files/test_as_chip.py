"""A platform's folder is a chip."""

import pytest

from qubitune.api.setup.chip_file import load_chip
from qubitune.graph.scheduling.topology import conflict_graph
from qubitune.model.errors import BadInputError
from tests.backends.qibolab.small_platform import small_platform

pytest.importorskip("qibolab")


def chip_file(folder, options=None, **keys):
    options = {"folder": str(folder), **(options or {})}
    return {"backend": {"name": "qibolab", "options": options}, **keys}


def test_names_wiring_and_design_values_come_from_the_platform(tmp_path):
    chip, backend = load_chip(small_platform(tmp_path / "my lab"))
    assert (chip.id, list(chip.qubits)) == ("my-lab", ["A1", "A2", "3"])
    assert [qubit.mux for qubit in chip.qubits.values()] == ["0", "0", "1"]
    assert set(map(frozenset, chip.couplings)) == {frozenset({"A1", "A2"}), frozenset({"A2", "3"})}
    graph = conflict_graph(chip.model_copy(update={"couplings": []}))
    assert graph.has_edge("A2", "3") and not graph.has_edge("A1", "3")
    wanted = {"qubit_frequency": 5.0, "anharmonicity": -0.24, "readout_frequency": 7.0, "t1": 30.0}
    assert chip.design_of("A1").items() >= wanted.items()
    # The ledger's copy of the chip must find the same qubits again.
    assert load_chip(chip)[1].initial_values() == backend.initial_values()


def test_a_chip_file_adds_to_the_platform_or_lists_its_own_qubits(tmp_path):
    folder = small_platform(tmp_path / "lab")
    chip, _ = load_chip(chip_file(folder, design={"anharmonicity": -0.3}, couplings=[["A1", 3]]))
    assert chip.design_of("A1")["anharmonicity"] == -0.3 and len(chip.couplings) == 3
    listed = chip_file(folder, {"names": {0: "A2"}}, id="old", qubits={0: {"mux": 0, "boxes": [0]}})
    assert list(load_chip(listed)[1].initial_values()) == ["0"]


def test_qubits_whose_wiring_is_not_stated_all_conflict():
    chip, _ = load_chip({"backend": {"name": "qibolab", "options": {"platform": "dummy"}}})
    assert conflict_graph(chip).number_of_edges() == 10


@pytest.mark.parametrize("name", ["all", "Q03"])
def test_a_name_that_we_cannot_keep_is_refused_until_it_is_renamed(tmp_path, name):
    folder = small_platform(tmp_path / "lab", names=(name, "A2", "q3"))
    with pytest.raises(BadInputError, match="give it another name"):
        load_chip(folder)
    assert list(load_chip(chip_file(folder, {"names": {"B": name}}))[0].qubits) == ["B", "A2", "3"]


def test_a_broken_calibration_file_is_named(tmp_path):
    folder = small_platform(tmp_path / "lab")
    (folder / "calibration.json").write_text('{"single_qubits": {')
    with pytest.raises(BadInputError, match=r"calibration\.json:1: not valid JSON"):
        load_chip(folder)
