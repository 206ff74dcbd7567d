"""A twin whose qubits have a lab's own names, and one a number."""

NAMES = ["7", "A1", "A2", "A10", "QB1"]


def named_chip(**changes):
    design = {"anharmonicity": -0.21, "control_amplitude": 0.05, "readout_amplitude": 0.1}
    qubits = {
        name: {
            "mux": f"line{at // 3}",
            "boxes": [f"box{at // 3}"],
            "design": {"qubit_frequency": 4.3 + at / 4, "readout_frequency": 6 + 0.08 * at},
        }
        for at, name in enumerate(["A10", "A1", "A2", "QB1", "Q07"])
    }
    chip = {"id": "named", "backend": "twin", "design": design, "qubits": qubits}
    return chip | {"couplings": [["A1", "A2"], ["QB1", 7]]} | changes
