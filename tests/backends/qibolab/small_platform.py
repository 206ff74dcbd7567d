"""A platform folder with three named qubits on two lines, and a controller that plays nothing."""

import json

PLATFORM = """
from qibolab import AcquisitionChannel, Hardware, IqChannel, Qubit
from qibolab._core.instruments.dummy import DummyInstrument


class Cluster(DummyInstrument):
    pass


def create():
    qubits, channels = {}, {}
    for name, slot, oscillator, line in WIRING:
        qubit = qubits[name] = Qubit.default(name, ["drive", "probe", "acquisition"])
        channels[qubit.drive] = IqChannel(path=f"{slot}/o1", lo=oscillator)
        channels[qubit.probe] = IqChannel(path=f"{line}/o1", lo=f"lo{line}")
        channels[qubit.acquisition] = AcquisitionChannel(path=f"{line}/i1", probe=qubit.probe)
    first, second, _ = qubits
    for owner, key, channel in ((first, (1, 2), "ef"), (second, first, "cross")):
        qubits[owner].drive_extra[key] = channel
        channels[channel] = channels[qubits[owner].drive]
    return Hardware(instruments={"cluster": Cluster(address="", channels=channels)}, qubits=qubits)
"""
DRAG = {"kind": "drag", "rel_sigma": 0.2, "beta": -0.6}
ENTRY = {
    "resonator": {"bare_frequency": 6.99e9, "dressed_frequency": 7.0e9},
    "qubit": {"frequency_01": 5.0e9, "frequency_12": 4.76e9, "sweetspot": 0.1},
    "readout": {"fidelity": 0.8, "ground_state": [4.5e-5, 0.0], "excited_state": [1e-3, -2e-3]},
    "t1": [30000.0, 900.0],
    "t2": [12000.0, 400.0],
    "t2_spin_echo": [41000.0, 2000.0],
    "rb_fidelity": [0.999, 1e-4],
}


def native(qubit, envelope=DRAG, amplitude=0.3, duration=48.0):
    pulse = {"kind": "pulse", "duration": duration, "amplitude": amplitude, "envelope": envelope}
    return [[f"{qubit}/drive", pulse]]


def small_platform(folder, names=("A1", "A2", "q3"), entry=ENTRY, **first_natives):
    """`entry` and `first_natives` are the first qubit's. The other two share an oscillator."""
    wiring = list(zip(names, (2, 4, 6), ("own", "shared", "shared"), (8, 8, 9), strict=True))
    oscillators = {"own": 4.9e9, "shared": 5.2e9, "lo8": 7.1e9, "lo9": 7.1e9}
    configs = {
        n: {"kind": "oscillator", "frequency": hz, "power": 0} for n, hz in oscillators.items()
    }
    tones, natives = {"ef": 4.75e9, "cross": 5.0e9}, {}
    for at, name in enumerate(names):
        tones |= {f"{name}/drive": 5e9 + at * 2e8, f"{name}/probe": 7e9 + at * 1e8}
        configs[f"{name}/acquisition"] = {"kind": "acquisition", "delay": 200, "smearing": 0}
        configs[f"{name}/acquisition"] |= {"threshold": None, "iq_angle": None}
        ((_, probe),) = native(name, {"kind": "rectangular"}, 0.1, 400.0)
        window = {"kind": "acquisition", "duration": 400.0}
        readout = {"kind": "readout", "acquisition": window, "probe": probe}
        natives[name] = {"RX": native(name), "MZ": [[f"{name}/acquisition", readout]]}
    natives[names[0]] |= first_natives
    configs |= {name: {"kind": "iq", "frequency": hz} for name, hz in tones.items()}
    gates = {"single_qubit": natives, "two_qubit": {f"{names[2]}-{names[1]}": {}}}

    folder.mkdir(parents=True)
    (folder / "platform.py").write_text(f"WIRING = {wiring}\n{PLATFORM}")
    parameters = {"settings": {}, "configs": configs, "native_gates": gates}
    (folder / "parameters.json").write_text(json.dumps(parameters, indent=4))
    if entry is not None:
        calibration = {"single_qubits": {names[0]: entry, names[1]: {}}}
        (folder / "calibration.json").write_text(json.dumps(calibration, indent=4))
    return folder
