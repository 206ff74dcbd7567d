"""The built-in simulated chips: square lattices of 2×2 MUXes."""

import math

from qubitune.model.chip import BackendChoice, Chip, Qubit

_TUNABLE = "twin-flux-16"
TWIN_SIZES = {"twin-16": 16, "twin-64": 64, "twin-144": 144, "twin-1024": 1024, _TUNABLE: 16}

# By place in the MUX. MUXes alternate between the two rows, like a checkerboard.
_QUBIT_FREQUENCIES_GHZ = ((8.06, 8.96, 8.89, 7.99), (8.2, 9.1, 9.03, 8.13))
_READOUT_FREQUENCIES_GHZ = (10.13, 10.21, 10.29, 10.37)
_DESIGN = {"anharmonicity": -0.375, "control_amplitude": 0.05, "readout_amplitude": 0.1}

# Sweet spots make a checkerboard, so that a flux pulse brings each high qubit down to a CZ.
_SWEET_SPOTS_GHZ = (5.0, 5.7, 5.7, 5.0)
_TUNABLE_READOUTS_GHZ = (6.88, 6.96, 7.04, 7.12)
_TUNABLE_DESIGN = _DESIGN | {"anharmonicity": -0.22, "flux_bias": 0.0, "flux_period": 0.7}

# The 64-qubit wiring that QDash and Qubex publish: six MUXes are driven from three B boxes and
# read out through a neighbour's A box. Every other MUX has an A box of its own.
_SHARED_BOXES_64 = {
    0: ["box0B", "box1A"],
    4: ["box0B", "box5A"],
    3: ["box3B", "box2A"],
    7: ["box3B", "box6A"],
    10: ["box10B", "box11A"],
    14: ["box10B", "box15A"],
}


def twin_chip(name: str) -> Chip:
    size, is_tunable = TWIN_SIZES[name], name == _TUNABLE
    qubits_ghz = (_SWEET_SPOTS_GHZ,) * 2 if is_tunable else _QUBIT_FREQUENCIES_GHZ
    readouts_ghz = _TUNABLE_READOUTS_GHZ if is_tunable else _READOUT_FREQUENCIES_GHZ
    shared_boxes = _SHARED_BOXES_64 if size == 64 else {}
    qubits, at_position = {}, {}
    for index in range(size):
        mux, place = divmod(index, 4)
        mux_row, mux_column = divmod(mux, math.isqrt(size) // 2)
        position = (2 * mux_row + place // 2, 2 * mux_column + place % 2)
        at_position[position] = str(index)
        qubits[str(index)] = Qubit(
            mux=str(mux),
            boxes=shared_boxes.get(mux, [f"box{mux}A"]),
            position=position,
            design={
                "qubit_frequency": qubits_ghz[(mux_row + mux_column) % 2][place],
                "readout_frequency": readouts_ghz[place],
            },
        )
    couplings = [
        (target, at_position[beside])
        for (row, column), target in at_position.items()
        for beside in ((row, column + 1), (row + 1, column))
        if beside in at_position
    ]
    return Chip(
        id=name,
        backend=BackendChoice(name="twin"),
        qubits=qubits,
        couplings=couplings,
        design=_TUNABLE_DESIGN if is_tunable else _DESIGN,
        flux_range=(-1.0, 1.0) if is_tunable else None,
    )
