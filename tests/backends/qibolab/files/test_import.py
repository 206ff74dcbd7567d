"""What a platform's files say, in our names, signs and units."""

import json

import pytest

from qubitune.api.setup.chip_file import load_chip
from qubitune.hardware.lab_files.parameter_files import all_values
from tests.backends.qibolab.small_platform import DRAG, ENTRY, native, small_platform

pytest.importorskip("qibolab")


def imported(folder, prefixes=""):
    values = all_values(load_chip(folder)[1].parameter_files(None))["A1"]
    return {name: value for name, value in values.items() if name.startswith(prefixes)}


def test_a_lone_rx_gives_both_gates_its_length_and_shape(tmp_path):
    folder = small_platform(tmp_path / "lab")
    form = {"length": 48.0, "sigma": 0.2, "lowered": 0.0}
    wanted = {f"drag_{turn}_{part}": v for turn in ("pi", "hpi") for part, v in form.items()}
    wanted |= {"drag_pi_amplitude": 0.3, "drag_pi_beta": 0.6}
    assert imported(folder, ("drag", "hpi", "pi", "control")) == wanted
    first = load_chip(folder)[1].initial_values()["A1"]
    assert first["drag_hpi_amplitude"] == pytest.approx(0.15)
    # The bell has the area of 23.77 ns, and a square pulse of the control amplitude takes 40.
    assert first["control_amplitude"] == pytest.approx(0.3 * 23.77 / 40, rel=1e-3)


def test_an_rx90_is_its_own_gate(tmp_path):
    rx90 = native("A1", {"kind": "gaussian", "rel_sigma": 0.25}, -0.2, 24.0)
    found = imported(small_platform(tmp_path / "lab", RX90=rx90), "drag_hpi")
    parts = {"length": 24.0, "sigma": 0.25, "lowered": 0.0, "amplitude": 0.2, "beta": 0.0}
    assert found == {f"drag_hpi_{part}": value for part, value in parts.items()}


@pytest.mark.parametrize(
    "rx",
    [
        native("A1", {"kind": "gaussian_square", "risefall": 6, "sigma": 3}),
        native("A1", {"kind": "rectangular"}),
        native("A1", DRAG | {"rel_sigma": 5}),
        native("A1", duration=24.0) * 2,
    ],
)
def test_a_gate_that_is_no_bell_of_ours_keeps_its_length(tmp_path, rx):
    found = imported(small_platform(tmp_path / "lab", RX=rx))
    assert found["drag_pi_length"] == 48.0 and "drag_pi_sigma" not in found
    assert 0.17 < found["control_amplitude"] < 0.37


def test_qibocals_values_in_our_definitions(tmp_path):
    found = imported(small_platform(tmp_path / "lab"))
    wanted = {"t1": 30.0, "t2_star": 12.0, "t2_echo": 41.0, "anharmonicity": -0.24}
    wanted |= {"average_readout_fidelity": 0.9, "average_gate_fidelity": 0.999}
    wanted |= {"readout_ground_q": 0.0, "readout_excited_q": -2e-3}
    assert {name: found[name] for name in wanted} == pytest.approx(wanted)
    assert "readout_threshold" not in found


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"t1": None}, "t1"),
        ({"t1": [float("nan"), 1.0]}, "t1"),
        ({"t1": [-3000.0, 10.0]}, "t1"),
        ({"t1": [30000.0, 8e5]}, "t1"),
        ({"t2": [61000.0, 900.0]}, "t2_star"),
        ({"rb_fidelity": [0.0, None]}, "average_gate_fidelity"),
        ({"rb_fidelity": [1.002, 0.004]}, "average_gate_fidelity"),
        ({"qubit": {"frequency_01": 5e9, "frequency_12": 0}}, "anharmonicity"),
        ({"qubit": {"frequency_01": 0, "frequency_12": 4.8e9}}, "anharmonicity"),
        ({"readout": {"fidelity": 0.0}}, "average_readout_fidelity"),
        ({"readout": {"ground_state": [0, 0], "excited_state": [0, 0]}}, "readout_ground_i"),
        ({"readout": None}, "readout_ground_i"),
    ],
)
def test_a_placeholder_or_a_failed_fit_is_no_value(tmp_path, change, name):
    found = imported(small_platform(tmp_path / "lab", entry=ENTRY | change))
    assert name not in found and found["qubit_frequency"] == 5.0 and found["t2_echo"] == 41.0


def test_an_import_follows_the_labs_own_edit(tmp_path, cli):
    folder = small_platform(tmp_path / "lab", entry=None)
    assert "qubit_frequency" in cli("params", "import", "--chip", folder)[1]["imported"]["A1"]
    assert cli("params")[1]["qubits"]["A1"]["values"]["anharmonicity"]["value"] == -0.25
    top = json.loads((folder / "parameters.json").read_text())
    top["native_gates"]["single_qubit"]["q3"]["RX"][0][1]["amplitude"] = 0.4
    (folder / "parameters.json").write_text(json.dumps(top))
    changed = cli("params", "import", "--chip", folder)[1]["imported"]
    assert changed == {"3": {"drag_pi_amplitude": 0.4}}
