"""What circuits get: a Qiskit target and QDash's device description."""

import errno
import json
import shutil
import sys

import numpy as np
import pytest
from qdash.client.services.models import Device
from qiskit import QuantumCircuit, transpile
from qiskit.quantum_info import Operator, Statevector
from typer.testing import CliRunner

from qubitune import BadInputError, Lab, Records, load_target
from qubitune.api.cli.main import app
from qubitune.ledger.hardware_file import HardwareFile, HardwareState
from qubitune.model.parameters import CZ_SETTING, ZX90_SETTING
from qubitune.tasks.routines.pairs import cliffords
from tests.api.rest.harness import Server, ok

QUBIT = {
    **{"qubit_frequency": 8.1, "t1": 40.0, "t2_echo": 50.0, "average_gate_fidelity": 0.9996},
    **{"drag_hpi_amplitude": 0.2, "drag_hpi_beta": 0.2, "drag_hpi_length": 20.0},
    **{"drag_pi_amplitude": 0.3, "drag_pi_beta": 0.2, "drag_pi_length": 30.0},
    **{"control_amplitude": 0.05, "hpi_amplitude": 0.05},
    **{"readout_fidelity_0": 0.98, "readout_fidelity_1": 0.94},
}
GATE = {each.name: max(each.minimum, 0.0) for each in ZX90_SETTING} | {
    "cr_duration": 100.0,
    "zx90_gate_fidelity": 0.99,
}
DEAD = 3


def lab_in(state):
    return Lab("twin-16", state=state, placed_faults=[f"{DEAD}:dead"], use_ray=False)


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    """The dead qubit has values like the others', and then fails a measurement."""
    with lab_in(state := tmp_path_factory.mktemp("calibrated")) as lab:
        for qubit in lab.chip.qubits:
            lab.by_hand.set_values(qubit, QUBIT)
        for coupling in lab.chip.coupling_ids:
            lab.by_hand.set_values(coupling, GATE | {"cr_reversed": float(coupling == "1-4")})
        lab.run({"nodes": [{"task": "CheckT1"}]}, str(DEAD), quiet=True)
    return state


@pytest.fixture
def state(calibrated, tmp_path):
    return shutil.copytree(calibrated, tmp_path / "state")


@pytest.fixture
def lab(state):
    with lab_in(state) as lab:
        yield lab


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out" / "chip.json"


def publish(state, out, *more, status=0):
    result = CliRunner().invoke(app, ["publish", "--state", str(state), "--out", str(out), *more])
    assert result.exit_code == status, result.output
    return result.output


def ghz(size):
    circuit = QuantumCircuit(size)
    circuit.h(0)
    circuit.cx(0, range(1, size))
    return circuit


@pytest.mark.parametrize("size", [4, 15])
def test_a_ghz_circuit_is_transpiled_around_the_dead_qubit(calibrated, out, size):
    said = publish(calibrated, out, "--format", "qiskit")
    assert "Left out qubit 3: failed: CheckT1" in said
    assert "Left out couplings 1-3,2-3,3-6,3-9: qubit 3 is left out" in said
    assert "15 qubits and 20 couplings of twin-16 (simulated)" in said
    target = load_target(out)
    placed = transpile(ghz(size), target=target, seed_transpiler=1)
    for step in placed.data:
        at = tuple(placed.find_bit(qubit).index for qubit in step.qubits)
        assert DEAD not in at
        assert target.instruction_supported(step.name, at)
    wanted = QuantumCircuit(16).compose(ghz(size), placed.layout.final_index_layout())
    assert Statevector(placed).equiv(Statevector(wanted))


def test_the_target_has_the_chips_indices_and_qiskits_units(lab):
    target = lab.qiskit_target()
    assert (target.num_qubits, target.dt, target.description) == (16, 2e-9, "twin-16 (simulated)")
    assert set(target["delay"]) == {(qubit,) for qubit in range(16) if qubit != DEAD}
    known = target.qubit_properties[15]
    assert (known.t1, known.t2, known.frequency) == pytest.approx((40e-6, 50e-6, 8.1e9))
    assert target.qubit_properties[DEAD].t1 is None
    expected = {
        ("rz", (15,)): (0, 0),
        ("sx", (15,)): (20e-9, 4e-4),
        ("x", (15,)): (30e-9, 6e-4),
        ("measure", (15,)): (384e-9, 0.04),
        ("ecr", (0, 1)): (290e-9, 0.010594),
    }
    for (name, at), figures in expected.items():
        assert (target[name][at].duration, target[name][at].error) == pytest.approx(figures)
    assert [at for at in target["ecr"] if 1 in at] == [(0, 1), (4, 1)]
    scheduled = transpile(ghz(3), target=target, scheduling_method="alap", seed_transpiler=1)
    assert scheduled.estimate_duration(target) > 2 * 290e-9


def test_ecr_is_the_benchmarked_zx90_and_then_x_on_the_control(lab):
    # Our matrices have the control first, and Qiskit's have the first qubit last.
    ours = np.kron([[0, 1], [1, 0]], np.eye(2)) @ cliffords.unitary(cliffords.GATE)
    assert Operator(lab.qiskit_target().operation_from_name("ecr")).reverse_qargs().equiv(ours)


def test_qdashs_client_reads_the_device_description(calibrated, out):
    printed = json.loads(publish(calibrated, out, "--format", "qdash", "--json"))
    assert (printed["simulated"], printed["qubits"], len(printed["left_out"])) == (True, 15, 5)
    device = Device.model_validate_json(out.read_text())
    assert (device.name, device.device_id) == ("twin-16 (simulated)", "twin-16")
    assert json.loads(out.read_text())["left_out"] == printed["left_out"]
    qubit = device.qubits[3].model_dump()
    assert (qubit["id"], qubit["physical_id"], qubit["fidelity"]) == (3, 4, 0.9996)
    assert qubit["position"] == pytest.approx({"x": 10 / 3, "y": 5})
    assert qubit["meas_error"] == pytest.approx(
        {"prob_meas1_prep0": 0.02, "prob_meas0_prep1": 0.06, "readout_assignment_error": 0.04}
    )
    assert qubit["qubit_lifetime"] == {"t1": 40, "t2": 50}
    assert qubit["gate_duration"] == {"rz": 0, "sx": 20, "x": 30}
    (gate,) = [each for each in device.couplings if (each.control, each.target) == (3, 1)]
    assert (gate.fidelity, gate.gate_duration.rzx90) == (0.99, 260)


def test_a_cz_is_published_in_both_orders_until_a_bias_moves(tmp_path, out):
    gate = {each.name: max(each.minimum, 0.0) for each in CZ_SETTING} | {
        **{"cz_amplitude": 0.1, "cz_second_amplitude": -0.1, "cz_length": 20.0, "cz_padding": 4.0},
        **{"cz_reversed": 1.0, "cz_gate_fidelity": 0.992},
    }
    with Lab("twin-flux-16", state=tmp_path / "state", use_ray=False) as lab:
        for target, values in {
            "0": QUBIT,
            "1": QUBIT,
            "2": QUBIT,
            "0-1": gate,
            "0-2": gate,
        }.items():
            lab.by_hand.set_values(target, values)
        lab.publish(out, "qiskit")
        target = load_target(out)
        assert "ecr" not in target
        assert set(target["cz"]) == {(0, 1), (1, 0), (0, 2), (2, 0)}
        cz = target["cz"][0, 1]
        assert (cz.duration, cz.error) == pytest.approx((44e-9, 0.008))
        placed = transpile(ghz(3), target=target, seed_transpiler=1)
        assert placed.count_ops()["cz"] == 2
        wanted = QuantumCircuit(16).compose(ghz(3), placed.layout.final_index_layout())
        assert Statevector(placed).equiv(Statevector(wanted))

        lab.publish(out, "qdash")
        first = json.loads(out.read_text())["couplings"][0]
        assert first == {"control": 1, "target": 0, "fidelity": 0.992, "gate_duration": {"cz": 44}}

        # Qubit 4 is a mate of qubit 1 alone, and moves too little to matter to a frequency.
        lab.by_hand.set_values(4, {"flux_bias": lab.stored()["4"].numbers["flux_bias"] + 1e-3})
        assert "holds for Q4.flux_bias" in lab.publish().left_out["0-1"]
        assert set(lab.qiskit_target()["cz"]) == {(0, 2), (2, 0)}


def test_it_says_why_each_target_is_left_out(lab, hardware_directory):
    before = lab.publish().left_out
    lab.by_hand.exclude("0", "cracked")
    lab.by_hand.exclude("coupling:8-9", "collides")
    lab.by_hand.set_values(5, {"qubit_frequency": 8.101})
    lab.by_hand.set_values(15, {"qubit_frequency": 8.1001})  # Too far only for a coupling's gate.
    lab.by_hand.set_values(10, {"readout_amplitude": 0.3})
    file = HardwareFile(hardware_directory, lab.backend.hardware_id)
    assert file.try_lock()
    file.write(HardwareState(quarantined={"7": "cut off"}))
    file.unlock()
    publication = lab.publish()
    added = {t: why for t, why in publication.left_out.items() if t not in before}
    assert {t: why.partition(":")[0] for t, why in added.items() if ":" in why} == {
        **dict.fromkeys(["0", "8-9"], "excluded"),
        **dict.fromkeys(["5", "10", "13-15", "14-15"], "suspect"),
        "7": "quarantined",
    }
    assert "cracked" in added["0"]
    assert "readout_fidelity_0 holds for readout_amplitude" in added["10"]
    assert added["0-1"] == "qubit 0 is left out"
    assert [q.index for q in publication.qubits] == [1, 2, 4, 6, 8, 9, 11, 12, 13, 14, 15]
    assert len(publication.qubits) + len(publication.couplings) + len(publication.left_out) == 40


def test_the_later_benchmark_counts_and_t2_stays_physical(lab):
    lab.by_hand.set_values(0, {"x90_gate_fidelity": 0.999, "t1": 20.0})
    qubit = lab.publish().qubits[0]
    assert (qubit.sx.error, qubit.t2_us) == pytest.approx((1e-3, 40))
    lab.by_hand.set_values(0, {"average_gate_fidelity": 0.998})
    assert lab.publish().qubits[0].sx.error == pytest.approx(2e-3)


@pytest.mark.parametrize(
    ("names", "indices", "count"), [((2, 5, 10), [5], 11), (("A10", "B1", "A2"), [2], 3)]
)
def test_an_index_is_the_qubits_number_or_its_place_among_names(tmp_path, names, indices, count):
    chip = {
        "id": "sparse",
        "backend": {"name": "scripted"},
        "qubits": {name: {"mux": 0, "boxes": ["a"]} for name in names},
    }
    with Lab(chip, state=tmp_path, use_ray=False) as lab:
        lab.by_hand.set_values(names[0], {n: v for n, v in QUBIT.items() if n != "t1"})
        lab.by_hand.set_values(names[1], QUBIT)
        publication, target = lab.publish(), lab.qiskit_target()
    assert ([q.index for q in publication.qubits], target.num_qubits) == (indices, count)
    assert (publication.simulated, target.description) == (False, "sparse")
    assert publication.left_out == {
        str(names[0]): "not calibrated: lacks a measured t1",
        str(names[2]): "not calibrated",
    }


def test_a_server_gives_the_same(state, out):
    server = Server(state, "twin-16", setup={"task_folders": [], "placed_faults": [f"{DEAD}:dead"]})
    try:
        served, own = server.client.publish(), Records(state=state).publish(out, "qdash")
        assert served.model_copy(update={"published_at": own.published_at}) == own
        viewer = server.token("viewer").secret
        assert server.get(f"{server.chip}/publish/qdash", viewer) == json.loads(out.read_text())
        assert len(server.client.qiskit_target()["ecr"]) == 20
        ok(server.post(f"{server.chip}/cooldown"))
        with pytest.raises(BadInputError, match="nothing to publish"):
            server.client.publish()
    finally:
        server.stop()


def test_a_failure_leaves_the_file_as_it_was(lab, state, out, monkeypatch):
    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    publish(state, out)
    before = out.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full_disk)
        assert "No space left" in publish(state, out, status=2)
    lab.by_hand.declare_cooldown()
    said = publish(state, out, status=2)
    assert "nothing to publish" in said
    assert "(15 suspect, 1 failed)" in said
    assert (out.read_bytes(), list(out.parent.iterdir())) == (before, [out])


def test_bad_input_is_refused(lab, state, out):
    assert "is not a JSON file" in publish(state, state / "ledger.sqlite", status=2)
    assert "Is a directory" in publish(state, state, status=2)
    assert "holds no values" in publish(out.parent, out, status=2)
    with pytest.raises(BadInputError, match="did you mean 'qiskit'"):
        lab.publish(out, "quiskit")
    with pytest.raises(BadInputError, match="No such file"):
        load_target(out)
    publication = lab.publish(out, "qdash")
    with pytest.raises(BadInputError, match="is not what `qubitune publish --format qiskit`"):
        load_target(out)
    out.write_text(publication.model_copy(update={"qubit_count": 4}).model_dump_json())
    with pytest.raises(BadInputError, match="qubit 15 is beyond qubit_count"):
        load_target(out)


def test_only_a_target_needs_qiskit(calibrated, out, monkeypatch):
    for name in [name for name in sys.modules if name.partition(".")[0] == "qiskit"]:
        monkeypatch.setitem(sys.modules, name, None)
    publish(calibrated, out)
    with pytest.raises(BadInputError, match=r"qubitune\[qiskit\]"):
        load_target(out)
