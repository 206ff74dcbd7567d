"""The whole of `tuneup` on one qubit of Qibolab's emulator, against its Hamiltonian's values.

python -m benchmarks.qibolab_emulator [--target 0]

Exits with 1 unless the qubit passes, with every value that the Hamiltonian fixes within its limit.
"""

import argparse
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

import qubitune
from qubitune.hardware.gate_forms import GATES, gate_length_ns, gate_shape
from qubitune.hardware.program import waveform
from qubitune.model.parameters import TARGET_RABI_RATE_MHZ

EXAMPLE = Path(__file__).parents[1] / "examples/qibolab"


def true_values(configs, target, stored):
    """Each with how far from it a committed value may be. The qubits have two levels."""
    qubit = configs["hamiltonian"]["qubits"][target]
    rabi_ghz = configs[f"{target}/drive"]["rabi_frequency"] / 1e9
    shares = {
        "control_amplitude": (TARGET_RABI_RATE_MHZ / 1e3 / rabi_ghz, 0.02),
        "t1": (qubit["t1"]["0-1"] / 1e3, 0.15),
        **dict.fromkeys(("t2_echo", "t2_star"), (qubit["t2"]["0-1"] / 1e3, 0.15)),
    }
    for gate in GATES:
        length_ns = gate_length_ns(gate, stored)
        area_ns = waveform(gate_shape(gate, stored), length_ns, 0.0, int(length_ns)).real.sum()
        turns = 0.25 if gate.endswith("hpi") else 0.5
        shares[f"{gate}_amplitude"] = turns / (rabi_ghz * area_ns), 0.005
    limits = {name: (value, share * value) for name, (value, share) in shares.items()}
    return {"qubit_frequency": (qubit["frequency"] / 1e9, 50e-6), **limits}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="0")
    target = parser.parse_args().target
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(EXAMPLE, Path(scratch) / "lab"))
        configs = json.loads((folder / "emulator/parameters.json").read_text())["configs"]
        with qubitune.Lab(folder / "chip.yaml", state=folder / "state", use_ray=False) as lab:
            began_s, stored = time.process_time(), lab.backend.initial_values()[target]
            qubit = lab.run("tuneup", target, quiet=True).qubits[target]
    minutes = (time.process_time() - began_s) / 60
    print(f"Simulated: {qubit.reason}; {len(qubit.jobs)} jobs in {minutes:.1f} minutes of CPU.")
    print("| Parameter | Committed | True | Within its limit |\n|---|---|---|---|")
    verdicts = []
    for name, (true, limit) in true_values(configs, target, stored | qubit.committed).items():
        if (found := qubit.committed.get(name)) is not None:
            verdicts.append(abs(found - true) <= limit)
            print(f"| {name} | {found:.6f} | {true:.6f} | {'yes' if verdicts[-1] else '**no**'} |")
    return int(qubit.transition != "pass" or not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
