"""Which lines Qubex's `configure` sets differently once new frequencies are in the files."""

import shutil
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from qubitune.hardware.backend import ANY_BAND, Band
from qubitune.hardware.lab_files.parameter_files import Values
from qubitune.hardware.qubex.bands import bands_of
from qubitune.hardware.qubex.files.params import QubexParams
from qubitune.hardware.qubex.folder import Folder

_DRIVE, _READOUT = "qubit_frequency", "readout_frequency"
_DECISIVE = (_DRIVE, _READOUT, "anharmonicity")


class Moved(NamedTuple):
    """The qubits whose line gets another setting."""

    drives: set[str]
    readouts: set[str]
    crosses: set[tuple[str, str]]
    """The controls and targets of gates, either of whose tones does."""


def moved_by(values: Values, files: QubexParams, lab: Folder, mode: str) -> Moved:
    """`files` do not hold the `values` yet."""
    news = {t: {n: values[t][n] for n in _DECISIVE if n in values[t]} for t in values}
    if not (news := {target: named for target, named in news.items() if named}):
        return Moved(set(), set(), set())
    if lab.kind == "quel3":  # Its oscillators follow each job, within an instrument's range.
        bands = bands_of(lab, mode)
        drives = _beyond(news, _DRIVE, bands.drive)
        return Moved(drives, _beyond(news, _READOUT, bands.readout), _gates_of(drives, lab))
    try:
        before = _settings(lab, files.folder, mode)
        with tempfile.TemporaryDirectory() as scratch:
            _write_copy(files, news, Path(scratch))
            after = _settings(lab, Path(scratch), mode)
    except Exception:  # Without a Qubex that loads the files, any change may be one.
        muxes = {q.mux for target, q in lab.qubits.items() if _READOUT in news.get(target, ())}
        drives = {target for target, named in news.items() if named.keys() - {_READOUT}}
        readouts = {target for target, q in lab.qubits.items() if q.mux in muxes}
        # A port's channels are set for all the neighbours of its qubit.
        return Moved(drives, readouts, _gates_of(drives.union(*map(lab.beside, drives)), lab))
    drives, readouts = ({t for t in lab.qubits if before[t][at] != after[t][at]} for at in (0, 1))
    crosses = {
        (control, target)
        for control, target in _gates_of(set(lab.qubits), lab)
        if target in drives or before[control][2][target] != after[control][2][target]
    }
    return Moved(drives, readouts, crosses)


def _gates_of(qubits: set[str], lab: Folder) -> set[tuple[str, str]]:
    touched = [pair for pair in lab.couplings if qubits.intersection(pair)]
    return {*touched, *((second, first) for first, second in touched)}


def _beyond(news: Values, name: str, bands: dict[str, Band]) -> set[str]:
    limits = {target: bands.get(target, ANY_BAND) for target in news if name in news[target]}
    return {
        target for target, (low, high) in limits.items() if not low <= news[target][name] <= high
    }


def _write_copy(files: QubexParams, news: Values, folder: Path) -> None:
    for path in files.folder.glob("*.yaml"):
        shutil.copyfile(path, folder / path.name)
    by_file: dict[str, dict[str, dict[str, float]]] = {}
    for target, named in news.items():
        for name, value in named.items():
            for file in files.files_of(target, name):
                by_file.setdefault(file, {}).setdefault(target, {})[name] = value
    for file, values in by_file.items():
        path = folder / file
        path.write_bytes(files.edit(file, path.read_bytes() if path.exists() else b"", values))


def _settings(lab: Folder, params: Path, mode: str) -> dict[str, list[Any]]:
    """By qubit, the oscillators of its drive, of its readout, and of its channel to each
    neighbour. Touches no box."""
    loader = import_module("qubex.system").ConfigLoader(
        system_id=lab.system_id, config_dir=lab.config, params_dir=params, configuration_mode=mode
    )
    system, found = loader.get_experiment_system(), {}
    for target in lab.qubits:
        ports = system.get_qubit_port_set(int(target))
        outputs = ports.ctrl_port, ports.read_out_port
        crosses = {}
        for other in lab.beside(target):
            label = "-".join(system.get_qubit(int(qubit)).label for qubit in (target, other))
            cross = system.gen_targets.get(label)
            crosses[other] = cross and _oscillators(cross.channel)
        found[target] = [*(_oscillators(port.channels[0]) for port in outputs), crosses]
    return found


def _oscillators(channel: Any) -> tuple[int, ...]:
    return channel.port.lo_freq, channel.port.cnco_freq, channel.number, channel.fnco_freq
