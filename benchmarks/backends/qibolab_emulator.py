"""The whole of `tuneup` on one qubit of Qibolab's emulator, against its Hamiltonian's values.

python -m benchmarks.backends.qibolab_emulator

Exits with 1 unless the qubit passes, with every value that the Hamiltonian fixes within its limit.
"""

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.linalg import expm
from scipy.optimize import minimize_scalar

import qubitune
from qubitune.hardware.gate_forms import GATES, gate_length_ns, gate_shape
from qubitune.hardware.program import waveform
from qubitune.model.parameters import TARGET_RABI_RATE_MHZ

EXAMPLE = Path(__file__).parents[2] / "examples/qibolab"
LIFETIMES_US = {"t1": 1.5, "t2_echo": 2.0, "t2_star": 2.0}
RX_NS = 20.0


def write_lab(folder):
    """The example's first qubit as a transmon. With two levels its beta would be zero, and with
    the example's lifetimes too little would be left of a train of gates to find that."""
    shutil.copytree(EXAMPLE / "emulator", folder)
    top = json.loads((folder / "parameters.json").read_text())
    hamiltonian = top["configs"]["hamiltonian"]
    t1_ns, t2_ns = 1e3 * LIFETIMES_US["t1"], 1e3 * LIFETIMES_US["t2_echo"]
    qubit = hamiltonian["qubits"]["0"] | {"t1": {"0-1": t1_ns}, "t2": {"0-1": t2_ns}}
    hamiltonian |= {"transmon_levels": 3, "qubits": {"0": qubit}}
    ((_, rx),) = top["native_gates"]["single_qubit"]["0"]["RX"]
    rx |= {"amplitude": rx["amplitude"] * rx["duration"] / RX_NS, "duration": RX_NS}
    (folder / "parameters.json").write_text(json.dumps(top))
    return {
        "id": "emulator",
        "backend": {"name": "qibolab", "options": {"folder": str(folder)}},
        "qubits": {"0": {"mux": "line", "boxes": ["box"]}},
        "design": dict.fromkeys(LIFETIMES_US, 1.7),
    }, top["configs"]


def best_amplitude(gate, stored, rabi_ghz, anharmonicity_ghz):
    """The one that minimises the gate's error, with the stored shape, length and beta."""
    length_ns, beta = gate_length_ns(gate, stored), stored.get(f"{gate}_beta", 0.0)
    samples = waveform(gate_shape(gate, stored), length_ns, beta, int(length_ns))
    angle_rad = np.pi / 2 if gate.endswith("hpi") else np.pi
    wanted = expm(-0.5j * angle_rad * np.array([[0, 1], [1, 0]]))
    up, still = np.diag([1, np.sqrt(2)], -1), np.diag([0, 0, 2 * np.pi * anharmonicity_ghz])

    def error(amplitude):
        turn = np.eye(3)
        for drive in np.pi * rabi_ghz * amplitude * samples:
            turn = expm(-1j * (still + drive * up + np.conj(drive) * up.T)) @ turn
        return -abs(np.vdot(wanted, turn[:2, :2]))

    by_area = angle_rad / (2 * np.pi * rabi_ghz * samples.real.sum())
    return minimize_scalar(error, bounds=(0.9 * by_area, 1.1 * by_area)).x


def true_values(configs, stored):
    """Each with how far from it a committed value may be."""
    qubit, rabi_ghz = (
        configs["hamiltonian"]["qubits"]["0"],
        configs["0/drive"]["rabi_frequency"] / 1e9,
    )
    shares = {name: (us, 0.15) for name, us in LIFETIMES_US.items()}
    shares["control_amplitude"] = TARGET_RABI_RATE_MHZ / 1e3 / rabi_ghz, 0.02
    for gate in GATES:
        best = best_amplitude(gate, stored, rabi_ghz, qubit["anharmonicity"] / 1e9)
        shares[f"{gate}_amplitude"] = best, 0.005
    limits = {name: (value, share * value) for name, (value, share) in shares.items()}
    return {"qubit_frequency": (qubit["frequency"] / 1e9, 50e-6), **limits}


def main():
    with tempfile.TemporaryDirectory() as scratch:
        chip, configs = write_lab(Path(scratch) / "emulator")
        with qubitune.Lab(chip, state=Path(scratch) / "state", use_ray=False) as lab:
            began_s, stored = time.process_time(), lab.backend.initial_values()["0"]
            qubit = lab.run("tuneup", quiet=True).qubits["0"]
    minutes = (time.process_time() - began_s) / 60
    print(f"Simulated: {qubit.reason}; {len(qubit.jobs)} jobs in {minutes:.1f} minutes of CPU.")
    print("| Parameter | Committed | True | Within its limit |\n|---|---|---|---|")
    verdicts = []
    for name, (true, limit) in true_values(configs, stored | qubit.committed).items():
        if (found := qubit.committed.get(name)) is not None:
            verdicts.append(abs(found - true) <= limit)
            print(f"| {name} | {found:.6f} | {true:.6f} | {'yes' if verdicts[-1] else '**no**'} |")
    return int(qubit.transition != "pass" or not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
