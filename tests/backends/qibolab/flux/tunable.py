"""Chip files that make a platform's qubits tunable, and edits of its `parameters.json`."""

import json
from contextlib import contextmanager

FLAT = {"kind": "rectangular"}
GATE = {
    **{"cz_reversed": 1.0, "cz_amplitude": 0.31, "cz_second_amplitude": -0.3},
    **{"cz_length": 18.0, "cz_ramp": 3.3, "cz_padding": 8.0},
    **{"cz_pulsed_phase": 1.1, "cz_partner_phase": -0.4},
}


def tunable(folder, **more):
    backend = {"name": "qibolab", "options": {"folder": str(folder)}}
    return {"backend": backend, "flux_range": [-0.9, 0.9], **more}


def chip_file(folder, **more):
    (file := folder.with_name("chip.json")).write_text(json.dumps(tunable(folder, **more)))
    return file


@contextmanager
def edited(folder, file="parameters.json"):
    top = json.loads((folder / file).read_text())
    yield top
    (folder / file).write_text(json.dumps(top, indent=4))


def pulse(channel, duration, amplitude, envelope=FLAT):
    form = {"duration": duration, "amplitude": amplitude, "envelope": envelope}
    return [channel, {"kind": "pulse", **form}]


def drive(qubit, delay_ns, phase_rad):
    events = {"kind": "delay", "duration": delay_ns}, {"kind": "virtualz", "phase": phase_rad}
    return [[f"{qubit}/drive", event] for event in events]


def give_cz(folder, key="2-0", own=None):
    """A lab's gate that pulses qubit 2, parks qubit 1 and moves the coupler."""
    sequence = [
        *(own or [pulse("2/flux", 60.0, 0.2)]),
        *(*drive(2, 70.0, 0.9), *drive(0, 70.0, 6.2)),
        *(pulse("1/flux", 60.0, 0.4), *drive(1, 70.0, 0.5), pulse("coupler/flux", 60.0, -0.1)),
    ]
    with edited(folder) as top:
        top["native_gates"]["two_qubit"] = {key: {"CZ": sequence}}
