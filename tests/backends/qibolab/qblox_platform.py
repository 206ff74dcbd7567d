"""A Qblox platform of three qubits, in the file format of the installed Qibolab.

Qubits 0 and 1 share a readout line, and a drive port with its oscillator. Qubit 2 shares nothing,
and its 1-2 line is beyond its oscillator's reach. Each has a flux line, and so has one coupler.
"""

import json

import qibolab

HAS_IQ_MIXER = hasattr(qibolab, "IqMixerConfig")
FLIGHT_NS = 200.0

# Drive and probe in GHz, RX's length and amplitude, the probe's length and amplitude, the window.
QUBITS = {
    "0": (5.10, 7.10, 40.0, 0.20, 450.0, 0.08, 1600.0),
    "1": (5.32, 7.30, 40.0, 0.30, 309.0, 0.10, 1600.0),
    "2": (6.00, 7.60, 32.0, 0.35, 800.0, 0.12, 800.0),
}
OSCILLATORS_GHZ = {"qcm_rf0/o1": 5.25, "qcm_rf1/o1": 6.3, "qrm_rf0/o1": 7.2, "qrm_rf1/o1": 7.5}

_PLATFORM = """
from qibolab import DcChannel, Hardware, Qubit
from qibolab._core.instruments.qblox.cluster import Cluster
from qibolab._core.instruments.qblox.platform import infer_los, infer_mixers, map_ports

MODULES = {
    "qcm_rf0": (2, {1: [0, 1]}),
    "qcm_rf1": (4, {1: [2]}),
    "qrm_rf0": (6, {"io1": [0, 1]}),
    "qrm_rf1": (8, {"io1": [2]}),
    "qcm": (10, {1: [0], 2: [1], 3: [2]}),
}


def create():
    qubits = {name: Qubit.default(name) for name in range(3)}
    channels, los, mixers = map_ports(MODULES, qubits), infer_los(MODULES), infer_mixers(MODULES)
    for name, qubit in qubits.items():
        for channel, key in ((qubit.drive, (name, False)), (qubit.probe, (name, True))):
            wired = {"lo": los[key], "mixer": mixers[key]}
            channels[channel] = channels[channel].model_copy(update=wired)
    channels["coupler/flux"] = DcChannel(path="10/o4")
    cluster = Cluster(name="small", address="no-address.invalid", channels=channels)
    return Hardware(instruments={"cluster": cluster}, qubits=qubits)
"""


def write_platform(folder, iq_mixer=HAS_IQ_MIXER):
    configs, natives = {"coupler/flux": {"kind": "dc", "offset": -0.25}}, {}
    for port, ghz in OSCILLATORS_GHZ.items():
        configs[f"{port}/lo"] = {"kind": "oscillator", "frequency": ghz * 1e9, "power": -10.0}
        configs[f"{port}/mixer"] = {"kind": "iq-mixer" if iq_mixer else "mixer-offset"}
    for name, (drive_ghz, probe_ghz, rx_ns, rx, probe_ns, probe, window_ns) in QUBITS.items():
        configs |= {
            f"{name}/drive": {"kind": "iq", "frequency": drive_ghz * 1e9},
            f"{name}/probe": {"kind": "iq", "frequency": probe_ghz * 1e9},
            f"{name}/acquisition": {"kind": "acquisition", "delay": FLIGHT_NS, "smearing": 0.0},
            f"{name}/flux": {"kind": "dc", "offset": 0.1 + int(name) / 10},
        }
        drag = qibolab.Drag(rel_sigma=0.25, beta=-0.3)
        tone = qibolab.Pulse(duration=probe_ns, amplitude=probe, envelope=qibolab.Rectangular())
        readout = qibolab.Readout(probe=tone, acquisition=qibolab.Acquisition(duration=window_ns))
        pulse = qibolab.Pulse(duration=rx_ns, amplitude=rx, envelope=drag)
        natives[name] = {
            "RX": [[f"{name}/drive", pulse.model_dump()]],
            "MZ": [[f"{name}/acquisition", readout.model_dump()]],
        }
    folder.mkdir()
    (folder / "platform.py").write_text(_PLATFORM)
    parameters = {"configs": configs, "native_gates": {"single_qubit": natives}}
    (folder / "parameters.json").write_text(json.dumps(parameters, indent=4))
    lifetimes = {"t1": [30e3, 1e3], "t2": [15e3, 1e3], "t2_spin_echo": [35e3, 1e3]}
    known = {
        name: {"qubit": {"frequency_01": ghz * 1e9, "frequency_12": (ghz - 0.28) * 1e9}} | lifetimes
        for name, (ghz, *_) in QUBITS.items()
    }
    (folder / "calibration.json").write_text(json.dumps({"single_qubits": known}, indent=4))
    return folder


def chip_of(targets, **options):
    """A chip file's content, with no qubit in another's way."""
    qubits = {name: {"mux": name, "boxes": [name]} for name in targets}
    return {"id": "lab", "backend": {"name": "qibolab", "options": options}, "qubits": qubits}
