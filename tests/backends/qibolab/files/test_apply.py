"""What apply writes to a platform, as Qibolab then loads it."""

import json

import numpy as np
import pytest

from qubitune.api.setup.chip_file import load_chip
from qubitune.hardware.gate_forms import gate_shape
from qubitune.hardware.program import waveform
from qubitune.model.errors import BadInputError
from tests.backends.qibolab.small_platform import ENTRY, native, small_platform

pytest.importorskip("qibolab")

PI = {"drag_pi_amplitude": 0.31, "drag_pi_length": 40.0, "drag_pi_beta": 0.4}


def write(folder, values, target="A1", **options):
    """As apply does: each value to its files, and all read back. Gives the platform then."""
    chip = {"backend": {"name": "qibolab", "options": {"folder": str(folder), **options}}}
    files, edited = load_chip(chip)[1].parameter_files(None), {}
    assert all(files.files_of(target, name) for name in values)
    for file in files.files():
        own = {name: v for name, v in values.items() if file in files.files_of(target, name)}
        edited[file] = files.edit(file, (folder / file).read_bytes(), {target: own})
        found = files.read(file, edited[file])[target]
        assert {name: found[name] for name in own} == pytest.approx(own, rel=1e-9, abs=0)
        assert files.edit(file, edited[file], {target: own}) == edited[file]
    for file, content in edited.items():
        (folder / file).write_bytes(content)
    return load_chip(chip)[1].platform


def entry_of(folder):
    return json.loads((folder / "calibration.json").read_text())["single_qubits"]["A1"]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (PI | {"drag_pi_sigma": 0.2, "drag_pi_lowered": 0.0}, "drag"),
        (PI | {"drag_pi_sigma": 0.25, "drag_pi_lowered": 1.0}, "custom"),
        (PI | {"drag_pi_sigma": 1 / 3, "drag_pi_lowered": 0.5}, "custom"),
        (PI | {"drag_pi_sigma": 0.15, "drag_pi_lowered": 1.0}, "custom"),
        ({"pi_amplitude": 0.31, "pi_length": 40.0, "pi_ramp": 7.0}, "custom"),
        ({"pi_amplitude": 0.31, "pi_length": 40.0, "pi_ramp": 0.0}, "rectangular"),
    ],
)
def test_the_platform_plays_the_calibrated_samples(tmp_path, values, kind):
    gate = next(iter(values)).removesuffix("_amplitude")
    gates = "drag" if gate == "drag_pi" else "flat_top"
    platform = write(small_platform(tmp_path / "lab"), values, gates=gates)
    ((_, pulse),) = platform.natives.single_qubit["A1"].RX()
    wanted = 0.31 * waveform(gate_shape(gate, values), 40.0, values.get("drag_pi_beta", 0.0), 40)
    assert pulse.envelope.kind == kind
    # A mixer conjugates. Qibolab's Drag takes the slope at a point, and ours across a sample.
    assert pulse.i(1) - 1j * pulse.q(1) == pytest.approx(wanted, abs=2e-5)


def test_the_labs_kind_and_axis_stay_where_they_are_the_same_gate(tmp_path):
    rx = native("A1", {"kind": "gaussian", "rel_sigma": 0.2}, -0.3, 40.0)
    values = PI | {"drag_pi_beta": 0.0, "drag_pi_sigma": 0.2, "drag_pi_lowered": 0.0}
    platform = write(small_platform(tmp_path / "lab", RX=rx), values)
    ((_, pulse),) = platform.natives.single_qubit["A1"].RX()
    assert (pulse.envelope.kind, pulse.amplitude) == ("gaussian", -0.31)


def test_only_a_whole_gate_replaces_one_that_is_a_single_pulse(tmp_path):
    folder = small_platform(tmp_path / "lab", RX90=native("A1") * 2)
    files = load_chip(folder)[1].parameter_files(None)
    assert not files.files_of("A1", "drag_hpi_amplitude") + files.files_of("A1", "pi_amplitude")
    assert not files.files_of("3", "t1")
    with pytest.raises(BadInputError, match="also needs drag_pi_length and drag_pi_beta"):
        write(folder, {"drag_pi_amplitude": 0.4})


def test_qibolab_classifies_shots_as_we_do(tmp_path):
    angle_rad, threshold = 2.1, -0.3
    values = {"readout_angle": angle_rad, "readout_threshold": threshold}
    config = write(small_platform(tmp_path / "lab"), values).config("A1/acquisition")
    i, q = np.random.default_rng(0).normal(size=(2, 1000))
    # The rule of its Quantum Machines and RFSoC drivers, and of Qibocal.
    theirs = i * np.cos(config.iq_angle) - q * np.sin(config.iq_angle) > config.threshold
    assert np.array_equal(theirs, ((i + 1j * q) * np.exp(-1j * angle_rad)).real > threshold)


def test_what_follows_from_a_frequency_moves_with_it(tmp_path):
    folder = small_platform(tmp_path / "lab")
    platform = write(folder, {"qubit_frequency": 5.002, "readout_frequency": 7.001})
    channels = ("A1/drive", "ef", "cross", "A1/probe", "A2/drive", "own")
    wanted = [5.002e9, 4.752e9, 5.002e9, 7.001e9, 5.2e9, 4.9e9]
    assert [platform.config(name).frequency for name in channels] == wanted
    assert entry_of(folder) == ENTRY | {
        "qubit": ENTRY["qubit"] | {"frequency_01": 5.002e9, "frequency_12": 4.762e9},
        "resonator": ENTRY["resonator"] | {"dressed_frequency": 7.001e9},
    }


def test_a_dressed_frequency_of_the_labs_own_stays(tmp_path):
    entry = ENTRY | {"resonator": {"dressed_frequency": 7.002e9}}
    write(folder := small_platform(tmp_path / "lab", entry=entry), {"readout_frequency": 7.001})
    assert entry_of(folder) == entry


def test_an_oscillator_moves_only_if_it_is_the_qubits_own_and_then_reaches_its_channels(tmp_path):
    folder = small_platform(tmp_path / "lab")
    with pytest.raises(
        BadInputError, match=r"A2/drive would be at 5\.8000 GHz.* shared oscillator"
    ):
        write(folder, {"qubit_frequency": 5.8}, "A2")
    with pytest.raises(BadInputError, match=r"ef would be at 4\.2500 GHz"):
        write(folder, {"qubit_frequency": 4.5})
    assert write(folder, {"qubit_frequency": 5.6}).config("own").frequency == 5.7e9


@pytest.mark.parametrize("entry", [ENTRY, {}])
def test_qibocals_entries_are_in_its_own_definitions(tmp_path, entry):
    values = {"t1": 20.0, "t2_star": 9.0, "t2_echo": 41.5, "anharmonicity": -0.21}
    values |= {"average_readout_fidelity": 0.96875, "average_gate_fidelity": 0.9995}
    values |= {"readout_ground_i": 1.0, "readout_ground_q": 0.0}
    values |= {"readout_excited_i": 3.0, "readout_excited_q": 4.0}
    write(folder := small_platform(tmp_path / "lab", entry=entry, RX90=native("A1")), values)
    assert entry_of(folder) == entry | {
        "qubit": entry.get("qubit", {}) | {"frequency_01": 5e9, "frequency_12": 4.79e9},
        "readout": {"fidelity": 0.9375, "ground_state": [1.0, 0.0], "excited_state": [3.0, 4.0]},
        "t1": [20000.0, None],
        "t2": [9000.0, None],
        "t2_spin_echo": [41500.0, None],
        "rb_fidelity": [0.9995, None],
    }


@pytest.mark.parametrize("indent", [None, 2, "\t"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_other_byte_stays(tmp_path, indent, encoding):
    files = load_chip(small_platform(tmp_path / "lab"))[1].parameter_files(None)
    text = json.dumps({"single_qubits": {"A1": ENTRY}}, indent=indent).replace("\n", "\r\n")
    text = text.replace("4.5e-05", "0.000045").replace("0.999", "9.99E-1") + "\r\n"
    edited = files.edit("calibration.json", text.encode(encoding), {"A1": {"t1": 25.0}})
    assert edited == text.replace("30000.0", "25000.0").replace("900.0", "null").encode(encoding)


@pytest.mark.parametrize("has_rx90", [False, True])
def test_a_fidelity_is_published_only_for_a_gate_that_the_lab_plays(tmp_path, has_rx90):
    natives = {"RX90": native("A1", amplitude=0.15)} if has_rx90 else {}
    files = load_chip(small_platform(tmp_path / "lab", **natives))[1].parameter_files(None)
    assert files.files_of("A1", "average_gate_fidelity") == ["calibration.json"] * has_rx90
    assert ["A1 has no RX90" in each for each in files.remarks({"A1": PI})] == [True] * (
        not has_rx90
    )
