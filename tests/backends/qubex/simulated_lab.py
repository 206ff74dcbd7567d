"""A Qubex folder of eight qubits, with simulated boxes and qubits beneath Qubex's own code."""

import io
import json
import logging
import re
import socket
import tempfile
from contextlib import chdir, contextmanager, redirect_stdout
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from unittest import mock

import qubex
from qubex.system import SystemManager

from tests.backends.qubex.meter import Meter
from tests.support.sampled_chip import Burst, SampledChip

SYSTEM = "sim16"
SAMPLE_NS = {"quel1": 2.0, "quel3": 0.4}
_QUEL1_TYPES = {"UNIT1A": "quel1-a", "UNIT2A": "quel1-a", "UNIT3B": "quel1-b"}
_QUBITS_GHZ = {0: (8.06, 8.96, 8.89, 7.99), 3: (8.2, 9.1, 9.03, 8.13)}
_READOUTS_GHZ = (10.13, 10.21, 10.29, 10.37)
# MUX 3 is driven from one box and read by another, and two of its drive ports have one channel.
_DRIVE_BOXES, _READOUT_BOXES = {0: "UNIT1A", 3: "UNIT3B"}, {0: "UNIT1A", 3: "UNIT2A"}
# In the files, and in truth: no oscillator's step makes whole turns in that time.
_DELAYS = {"quel1": ("ndelay", 6, 778.6), "quel3": ("ns", 640.0, 640.3)}
_FILES = {
    "qubit_frequency": ("qubit_frequency", "GHz"),
    "control_frequency": ("qubit_frequency", "GHz"),
    "qubit_anharmonicity": ("anharmonicity", "GHz"),
    "readout_frequency": ("readout_frequency", "GHz"),
    "control_amplitude": ("control_amplitude", "a.u."),
    "readout_amplitude": ("readout_amplitude", "a.u."),
    **{name: (name, "us") for name in ("t1", "t2_echo", "t2_star")},
    **{name: (name, "a.u.") for name in ("average_readout_fidelity", "x90_gate_fidelity")},
}
_GATES = {"hpi": ("get_hpi_pulse", 1), "pi": ("get_pi_pulse", 2)}
_GATES |= {"drag_hpi": ("x90", 1), "drag_pi": ("x180", 2)}


@dataclass
class SimulatedLab:
    folder: Path
    family: str
    chip: SampledChip
    meter: Meter
    targets: list[str]
    boxes: object
    """The stand-in."""

    @property
    def chip_file(self):
        """The folder, with the rule relaxed that would keep its two MUXes apart."""
        backend = {"name": "qubex", "options": {"folder": str(self.folder)}}
        return {"backend": backend, "conflicts": {"mixed_box_classes": False}}

    @property
    def params(self):
        return self.folder / "params" / SYSTEM

    @property
    def note(self):
        return self.folder / "calibration" / SYSTEM / "calib_note.json"

    @contextmanager
    def experiment(self, connected=False, started_in=None):
        """Qubex with the folder's note, or with its default one if it is `started_in` a place."""
        with redirect_stdout(io.StringIO()), chdir(started_in or "."):
            found = qubex.Experiment(
                system_id=SYSTEM,
                qubits=list(map(int, self.targets)),
                config_dir=self.folder / "config",
                params_dir=self.params,
                calib_note_path=None if started_in else self.note,
            )
        if connected:
            found.connect()
        try:
            yield found
        finally:
            found.disconnect()

    def set_frequency(self, file, label, ghz):
        path = self.params / file
        path.write_text(re.sub(f"{label}: .*", f"{label}: {ghz}", path.read_text()))

    def edit_note(self, section, label, **fields):
        note = json.loads(self.note.read_text())
        note.setdefault(section, {}).setdefault(label, {}).update(fields)
        self.note.write_text(json.dumps(note, indent=4))

    def configure(self):
        with self.experiment(connected=True) as experiment:
            experiment.configure(confirm=False)

    def wrong_gates(self, target, gates=tuple(_GATES)):
        """How the gates that Qubex builds from the lab's files break the limits."""
        wrong = []
        with self.experiment() as experiment:
            label = experiment.get_qubit_label(int(target))
            for gate in gates:
                method, quarters = _GATES[gate]
                samples = getattr(experiment.pulse, method)(label).values
                burst = Burst(0.0, experiment.targets[label].frequency, self.sample_ns, samples)
                found = self.chip.wrong_gate(target, burst, quarters * 1.5707963, "drag" in gate)
                wrong += [f"Qubex's {gate}: {each}" for each in found]
        return wrong

    @property
    def sample_ns(self):
        return SAMPLE_NS[self.family]


@contextmanager
def simulated_lab(folder: Path, family: str, seed: int, calibrated=True, riken8=False):
    """`calibrated` files hold stale values and a note, and the others only the design.

    `riken8` boxes have two channels on a drive port and no mixer, and read on the lower sideband.
    """
    designs = {
        str(4 * mux + place): {
            "mux": mux,
            "qubit_frequency": qubits_ghz[place],
            "readout_frequency": _READOUTS_GHZ[place],
            "control_amplitude": 0.05,
            "readout_amplitude": 0.1,
        }
        for mux, qubits_ghz in _QUBITS_GHZ.items()
        for place in range(4)
    }
    chip, meter = SampledChip(designs, seed), Meter()
    boxes = {
        name: {"type": kind if family == "quel1" else "quel3", "address": f"127.0.0.{name[4]}"}
        for name, kind in _QUEL1_TYPES.items()
    }
    if riken8:
        boxes = {name: box | {"type": "quel1se-riken8"} for name, box in boxes.items()}
    drive_ports = (6, 7, 8, 9) if riken8 else (2, 4, 9, 11)
    stand_in = _stand_in(family, chip, meter, boxes, drive_ports)
    lab = SimulatedLab(Path(folder), family, chip, meter, list(designs), stand_in)
    values = {target: chip.stale_values(target) for target in designs} if calibrated else designs
    _write_config(lab, boxes, drive_ports)
    _write_params(lab, values)
    if calibrated:
        _write_note(lab, values)
    logging.getLogger("qubex").setLevel(logging.ERROR)
    # Qubex keeps one system for the whole process.
    SystemManager._instance = None
    try:
        with _isolated(), stand_in.patched_in():
            lab.configure()
            meter.retunings = 0
            yield lab
    finally:
        SystemManager._instance = None


@contextmanager
def _isolated():
    """No socket may send anything, and the device's lock is this lab's own."""
    tried = []

    def refuse(_, *arguments):
        tried.append(arguments[-1])
        raise ConnectionRefusedError(f"a simulated lab must not reach {arguments[-1]}")

    refusing = dict.fromkeys(("connect", "connect_ex", "sendto", "sendmsg"), refuse)
    with (
        mock.patch.multiple(socket.socket, **refusing),
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.object(tempfile, "tempdir", scratch),
    ):
        yield
    # Qubex only logs some of its errors.
    assert not tried, f"something tried to reach {tried[0]}"


def _stand_in(family, chip, meter, boxes, drive_ports):
    places = [(mux, place) for mux in _QUBITS_GHZ for place in range(4)]
    if family == "quel1":
        from tests.backends.qubex.quel1_boxes import Rack

        wiring = {
            str(4 * mux + place): (
                (_DRIVE_BOXES[mux], drive_ports[place]),
                (_READOUT_BOXES[mux], 1),
                (_READOUT_BOXES[mux], 0),
                place,
            )
            for mux, place in places
        }
        return Rack(chip, meter, boxes, wiring, _DELAYS[family][2])
    from tests.backends.qubex.quel3_server import Server

    wiring = {
        str(4 * mux + place): (
            f"{_DRIVE_BOXES[mux]}:tx_p{drive_ports[place]:02}",
            f"{_READOUT_BOXES[mux]}:trx_p00p01",
        )
        for mux, place in places
    }
    return Server(chip, meter, wiring, _DELAYS[family][2])


def _write_config(lab, boxes, drive_ports):
    own = {"quel1": {"clock_master": "127.0.0.9"}, "quel3": {"endpoint": "127.0.0.1"}}
    wiring = [
        {
            "mux": mux,
            "ctrl": [f"{_DRIVE_BOXES[mux]}:{port}" for port in drive_ports],
            "read_out": f"{_READOUT_BOXES[mux]}:1",
            "read_in": f"{_READOUT_BOXES[mux]}:0",
        }
        for mux in _QUBITS_GHZ
    ]
    files = {
        "chip": {SYSTEM: {"name": "Simulated", "n_qubits": 16}},
        "system": {SYSTEM: {"chip_id": SYSTEM, "backend": lab.family, lab.family: own[lab.family]}},
        "box": {name: {"name": name, "adapter": "none", **box} for name, box in boxes.items()},
        "wiring": {SYSTEM: wiring},
    }
    (lab.folder / "config").mkdir(parents=True)
    for name, content in files.items():
        (lab.folder / "config" / f"{name}.yaml").write_text(json.dumps(content, indent=2))


def _write_params(lab, values):
    lab.params.mkdir(parents=True)
    for file, (name, unit) in _FILES.items():
        rows = (f"  Q{t:0>2}: {own.get(name, 'null')}\n" for t, own in values.items())
        (lab.params / f"{file}.yaml").write_text(f"meta:\n  unit: {unit}\ndata:\n{''.join(rows)}")
    unit, delay, _ = _DELAYS[lab.family]
    delays = f"meta:\n  unit: {unit}\ndata: {{0: {delay}, 3: {delay}}}\n"
    (lab.params / "capture_delay.yaml").write_text(delays)


def _write_note(lab, values):
    note = {}
    for target, own in values.items():
        label = f"Q{target:0>2}"
        entries = {
            f"{gate}_params": {
                "amplitude": own[f"{gate}_amplitude"],
                "duration": own[f"{gate}_length"],
                **({"beta": own[f"{gate}_beta"]} if "drag" in gate else {"tau": 12}),
            }
            for gate in _GATES
        }
        entries["rabi_params"] = {"frequency": 0.0124, "amplitude": 1.0, "phase": 0.0}
        entries["rabi_params"] |= {"offset": 0.0, "noise": 0.02, "angle": 0.0, "distance": 1.0}
        entries["rabi_params"] |= {"r2": 0.99, "reference_phase": 0.0}
        stamp = {"timestamp": datetime.now().strftime("%Y-%m-%d %H:%M:%S")}
        for section, entry in entries.items():
            note.setdefault(section, {})[label] = {"target": label, **entry, **stamp}
    lab.note.parent.mkdir(parents=True)
    lab.note.write_text(json.dumps(note, indent=4))
