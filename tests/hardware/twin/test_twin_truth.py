import numpy as np
import pytest

from qubitune.hardware.gate_forms import FORM_PARAMETERS
from qubitune.hardware.twin import gates
from qubitune.hardware.twin.truth import true_values, wrong_commits
from qubitune.model.parameters import PARAMETERS
from tests.hardware.twins import make_twin, transmon_of

TWIN = make_twin(seed=2)
READOUT_FAULTS = ("8,9:no_parametric_amplifier", "10,11:narrow_resonator", "12,13:peak_resonator")


@pytest.fixture(scope="module")
def exact():
    values = TWIN.initial_values()["0"]
    measured = dict.fromkeys(PARAMETERS.keys() - FORM_PARAMETERS, 0.5)
    for _ in range(3):  # Fidelities depend on amplitudes, and those on betas.
        found = true_values(TWIN, "0", measured | values, {}, {})
        values |= {name: value for name, value in found.items() if name in PARAMETERS}
    return values


def test_the_truth_itself_is_no_wrong_commit(exact):
    assert wrong_commits(TWIN, "0", exact, {}, {}) == []


@pytest.mark.parametrize(
    ("name", "absolute", "relative"),
    [
        ("qubit_frequency", 50e-6, 0),
        ("anharmonicity", 1e-3, 0),
        ("average_readout_fidelity", 0.01, 0),
        ("control_amplitude", 0, 0.02),
        *[(f"{gate}_amplitude", 0, 0.005) for gate in gates.GATES],
        *[(name, 0, 0.15) for name in ("t1", "t2_echo", "t2_star")],
        *[(name, 0, 0.2) for name in ("drag_hpi_beta", "drag_pi_beta")],
    ],
)
def test_each_limit(exact, name, absolute, relative):
    def is_wrong(share):
        value = exact[name] * (1 + share * relative) + share * absolute
        return any(name in text for text in wrong_commits(TWIN, "0", {name: value}, {}, {}, exact))

    assert [is_wrong(share) for share in (-1.05, -0.95, 0.95, 1.05)] == [True, False, False, True]


def test_the_limits_on_gate_errors_and_readout_settings(exact):
    def wrong(**committed):
        return " ".join(wrong_commits(TWIN, "0", committed, {}, {}, exact))

    error = 1 - exact["average_gate_fidelity"]
    assert not wrong(average_gate_fidelity=1 - 1.45 * error)
    assert wrong(average_gate_fidelity=1 - 1.55 * error - 1e-4)
    assert "drag_pi gate's error" in wrong(drag_pi_beta=0.0)
    assert "readout settings" in wrong(readout_amplitude=0.6 * exact["readout_amplitude"])
    assert "readout settings" in wrong(readout_frequency=exact["readout_frequency"] + 0.003)


@pytest.mark.parametrize("name", ["drag_hpi", "drag_pi"])
def test_no_nearby_setting_beats_the_best_drag_gate(name):
    transmon, gate = transmon_of(TWIN), gates.GATES[name]
    amplitude, beta = gates.best_drag(transmon, gate)
    x, y = np.mgrid[-1:2, -1:2].reshape(2, -1)
    errors = gates.gate_error(transmon, gate, amplitude * (1 + 2e-4 * x), beta * (1 + 0.01 * y))
    assert errors.argmin() == 4


def test_no_setting_on_a_fine_grid_beats_the_best_readout():
    twin = make_twin("0-3:two_photon_line", "4-7:short_t1", *READOUT_FAULTS)
    for target in map(str, range(16)):
        readout = twin.readout(target)
        offsets, amplitudes = np.mgrid[-4:1.2:60j, 0.3:3:40j].reshape(2, -1)
        resonator = readout.resonator
        grid = readout.fidelities(
            resonator.frequency_ghz + offsets * resonator.linewidth_ghz,
            resonator.critical_amplitude * amplitudes,
        )
        assert grid.mean(axis=1).max() < readout.best_setting()[2] + 3e-4
