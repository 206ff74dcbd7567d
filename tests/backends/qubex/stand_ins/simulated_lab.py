"""A Qubex folder, with simulated boxes and qubits beneath Qubex's own code."""

import io
import json
import logging
import os
import re
import socket
import tempfile
from contextlib import chdir, contextmanager, redirect_stdout
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import qubex
from qubex.system import SystemManager

from qubitune.engine.measuring.batch_window import BatchWindow
from qubitune.engine.measuring.players import player
from qubitune.hardware.qubex import backend
from qubitune.ledger.hardware_file import DIRECTORY_VARIABLE
from tests.backends.qubex.stand_ins.meter import Meter
from tests.backends.qubex.stand_ins.wirings import two_muxes
from tests.support.sampled_chip import Burst, SampledChip

SYSTEM = "sim16"
SAMPLE_NS = {"quel1": 2.0, "quel3": 0.4}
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
        """The folder, with the rule relaxed that would keep mixed MUXes apart from the others."""
        choice = {"name": "qubex", "options": {"folder": str(self.folder)}}
        return {"backend": choice, "conflicts": {"mixed_box_classes": False}}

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

    @contextmanager
    def in_controller_time(self):
        """Chip time is the meter's, and a batch waits for every fit, however slow the computer."""
        clock = SimpleNamespace(monotonic=lambda: self.meter.controller_seconds)
        with (
            mock.patch.object(player, "time", clock),
            mock.patch.object(BatchWindow, "goes_on", lambda _, more_may_come: more_may_come),
        ):
            yield

    def surveyed(self, survey_of):
        """An empty store starts with that survey of each qubit, as a twin's does."""
        with_survey = type(
            "Surveyed", (backend.Qubex,), {"initial_survey": staticmethod(survey_of)}
        )
        return mock.patch.object(backend, "Qubex", with_survey)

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
def simulated_lab(folder: Path, family: str, seed: int, calibrated=True, riken8=False, wiring=None):
    """`calibrated` files hold stale values and a note, and the others only the design.

    `riken8` boxes have two channels on a drive port and no mixer, and read on the lower sideband.
    The usual `wiring` has eight qubits.
    """
    wiring = wiring or two_muxes((6, 7, 8, 9) if riken8 else None)
    designs = wiring.designs
    chip, meter = SampledChip(designs, seed), Meter()
    kind = "quel1se-riken8" if riken8 else "quel3" if family == "quel3" else None
    boxes = {
        name: {"type": kind or f"quel1-{name[-1].lower()}", "address": f"127.0.0.{number}"}
        for number, name in enumerate(wiring.boxes, 1)
    }
    stand_in = _stand_in(family, chip, meter, boxes, wiring)
    lab = SimulatedLab(Path(folder), family, chip, meter, list(designs), stand_in)
    values = {target: chip.stale_values(target) for target in designs} if calibrated else designs
    _write_config(lab, boxes, wiring)
    _write_params(lab, values, wiring)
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
        mock.patch.dict(os.environ, {DIRECTORY_VARIABLE: scratch}),
    ):
        yield
    # Qubex only logs some of its errors.
    assert not tried, f"something tried to reach {tried[0]}"


def _stand_in(family, chip, meter, boxes, wiring):
    places = [
        (str(4 * number + place), mux, place)
        for number, mux in wiring.muxes.items()
        for place in range(4)
    ]
    if family == "quel1":
        from tests.backends.qubex.stand_ins.quel1_boxes import Rack

        ports = {q: (mux.drives[at], mux.read_out, mux.read_in, at) for q, mux, at in places}
        return Rack(chip, meter, boxes, ports, _DELAYS[family][2])
    from tests.backends.qubex.stand_ins.quel3_server import Server

    ports = {
        qubit: (
            "{}:tx_p{:02}".format(*mux.drives[at]),
            "{}:trx_p{:02}p{:02}".format(*mux.read_in, mux.read_out[1]),
        )
        for qubit, mux, at in places
    }
    return Server(chip, meter, ports, _DELAYS[family][2])


def _write_config(lab, boxes, wiring):
    own = {"quel1": {"clock_master": "127.0.0.99"}, "quel3": {"endpoint": "127.0.0.1"}}
    muxes = [
        {
            "mux": number,
            "ctrl": ["{}:{}".format(*port) for port in mux.drives],
            "read_out": "{}:{}".format(*mux.read_out),
            "read_in": "{}:{}".format(*mux.read_in),
        }
        for number, mux in wiring.muxes.items()
    ]
    files = {
        "chip": {SYSTEM: {"name": "Simulated", "n_qubits": wiring.qubit_count}},
        "system": {SYSTEM: {"chip_id": SYSTEM, "backend": lab.family, lab.family: own[lab.family]}},
        "box": {name: {"name": name, "adapter": "none", **box} for name, box in boxes.items()},
        "wiring": {SYSTEM: muxes},
    }
    (lab.folder / "config").mkdir(parents=True)
    for name, content in files.items():
        (lab.folder / "config" / f"{name}.yaml").write_text(json.dumps(content, indent=2))


def _write_params(lab, values, wiring):
    lab.params.mkdir(parents=True)
    for file, (name, unit) in _FILES.items():
        rows = (f"  Q{t:0>2}: {own.get(name, 'null')}\n" for t, own in values.items())
        (lab.params / f"{file}.yaml").write_text(f"meta:\n  unit: {unit}\ndata:\n{''.join(rows)}")
    unit, delay, _ = _DELAYS[lab.family]
    delays = f"meta:\n  unit: {unit}\ndata: {dict.fromkeys(wiring.muxes, delay)}\n"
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
