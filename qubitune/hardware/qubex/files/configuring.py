"""Which lines Qubex's `configure` sets differently once new frequencies are in the files."""

import shutil
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from qubitune.hardware.backend import ANY_BAND, Band
from qubitune.hardware.parameter_files import Values
from qubitune.hardware.qubex.bands import bands_of
from qubitune.hardware.qubex.files.params import QubexParams
from qubitune.hardware.qubex.folder import Folder

_DRIVE, _READOUT = "qubit_frequency", "readout_frequency"
_DECISIVE = (_DRIVE, _READOUT, "anharmonicity")


class Moved(NamedTuple):
    """The qubits whose line gets another setting."""

    drives: set[str]
    readouts: set[str]


def moved_by(values: Values, files: QubexParams, lab: Folder, mode: str) -> Moved:
    """`files` do not hold the `values` yet."""
    news = {t: {n: values[t][n] for n in _DECISIVE if n in values[t]} for t in values}
    if not (news := {target: named for target, named in news.items() if named}):
        return Moved(set(), set())
    if lab.kind == "quel3":  # Its oscillators follow each job, within an instrument's range.
        bands = bands_of(lab, mode)
        return Moved(_beyond(news, _DRIVE, bands.drive), _beyond(news, _READOUT, bands.readout))
    try:
        before = _settings(lab, files.folder, mode)
        with tempfile.TemporaryDirectory() as scratch:
            _write_copy(files, news, Path(scratch))
            after = _settings(lab, Path(scratch), mode)
    except Exception:  # Without a Qubex that loads the files, any change may be one.
        muxes = {q.mux for target, q in lab.qubits.items() if _READOUT in news.get(target, ())}
        drives = {target for target, named in news.items() if named.keys() - {_READOUT}}
        return Moved(drives, {target for target, q in lab.qubits.items() if q.mux in muxes})
    return Moved(*({t for t in lab.qubits if before[t][at] != after[t][at]} for at in (0, 1)))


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
    """By qubit, the oscillators of its drive and of its readout. Touches no box."""
    loader = import_module("qubex.system").ConfigLoader(
        system_id=lab.system_id, config_dir=lab.config, params_dir=params, configuration_mode=mode
    )
    system, found = loader.get_experiment_system(), {}
    for target in lab.qubits:
        ports = system.get_qubit_port_set(int(target))
        outputs = ports.ctrl_port, ports.read_out_port
        found[target] = [(p.lo_freq, p.cnco_freq, p.channels[0].fnco_freq) for p in outputs]
    return found
