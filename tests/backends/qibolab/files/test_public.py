"""The files of real platforms, from the folder in QUBITUNE_PLATFORMS."""

import numpy as np
import pytest

from qubitune.api.setup.chip_file import load_chip
from qubitune.hardware.gate_forms import gate_shape
from qubitune.hardware.lab_files.parameter_files import all_values
from qubitune.hardware.program import waveform
from qubitune.model.wiring import by_mux


@pytest.mark.parametrize("plan", ["tuneup", "bringup"])
def test_it_validates_as_it_is(public_platform, cli, plan):
    status, estimate = cli("validate", plan, "--chip", public_platform)
    assert (status, estimate["qubits"]) == (0, 5)


def test_the_import_describes_the_labs_gate_and_classifier(public_platform):
    chip, backend = load_chip(public_platform)
    assert len(chip.couplings) == 4 and len(by_mux(chip)[chip.qubits["0"].mux]) == 5
    for target, values in backend.initial_values().items():
        ((_, rx),) = backend.platform.natives.single_qubit[int(target)].RX()
        shape, beta = gate_shape("drag_pi", values), values["drag_pi_beta"]
        ours = values["drag_pi_amplitude"] * waveform(shape, values["drag_pi_length"], beta, 40)
        assert ours == pytest.approx(rx.i(1) - 1j * rx.q(1), abs=1e-4)
        assert values["drag_hpi_length"] == 40

        # Qibocal fitted both the centres and the angle, so this checks our sign against its own.
        ground, excited = (
            complex(values[f"readout_{state}_i"], values[f"readout_{state}_q"])
            * np.exp(-1j * values["readout_angle"])
            for state in ("ground", "excited")
        )
        assert ground.real < values["readout_threshold"] < excited.real
        assert abs(np.angle(excited - ground)) < 1e-6


def test_writing_what_was_imported_changes_nothing(public_platform):
    files = load_chip(public_platform)[1].parameter_files(None)
    for file in files.files():
        content = (public_platform / file).read_bytes()
        assert files.edit(file, content, files.read(file, content)) == content
    assert "average_gate_fidelity" not in all_values(files)["4"]
