"""One qubit's entry in Qibocal's `calibration.json`, which is in Hz and ns."""

import math
from collections.abc import Mapping
from typing import Any, TypeGuard

from qubitune.hardware.json_text import Json, is_number, member
from qubitune.hardware.qibolab.files.physical import physical_only

FILE = "calibration.json"

# Each is a value and its error. `rb_fidelity` is for one Clifford, as ours is.
_MEASURES = {
    "t1": ("t1", 1e3),
    "t2_star": ("t2", 1e3),
    "t2_echo": ("t2_spin_echo", 1e3),
    "average_gate_fidelity": ("rb_fidelity", 1.0),
}
_CENTRES = {
    f"{state}_state": (f"readout_{state}_i", f"readout_{state}_q")
    for state in ("ground", "excited")
}
_NAMES = (
    *_MEASURES,
    *(name for pair in _CENTRES.values() for name in pair),
    *("qubit_frequency", "anharmonicity", "average_readout_fidelity"),
)


def names_in(entry: Json, probe_ghz: float | None) -> list[str]:
    """Qibocal centres its readout sweeps on the dressed frequency. That follows the probe's where
    it is a copy of it; anywhere else it is a measurement of the lab's own."""
    dressed_ghz = values_in(entry).get("readout_frequency")
    is_copy = dressed_ghz and probe_ghz and math.isclose(dressed_ghz, probe_ghz, rel_tol=1e-9)
    return [*_NAMES, "readout_frequency"] if is_copy else list(_NAMES)


def values_in(entry: Json) -> dict[str, float]:
    """Qibocal leaves nulls, zeros and failed fits in the file. They are no values."""
    qubit, readout = member(entry, "qubit"), member(entry, "readout")
    values = _measures(entry)
    if is_number(hz := member(entry, "resonator").get("dressed_frequency")):
        values["readout_frequency"] = hz / 1e9
    if is_number(hz := qubit.get("frequency_01")):
        values["qubit_frequency"] = hz / 1e9
        if is_number(qubit.get("frequency_12")):
            values["anharmonicity"] = (qubit["frequency_12"] - hz) / 1e9
    # Its fidelity is the contrast, one less both errors.
    if is_number(contrast := readout.get("fidelity")) and contrast > 0:
        values["average_readout_fidelity"] = (1 + contrast) / 2
    centres = [readout.get(key) for key in _CENTRES]
    if all(_is_pair(c) and all(map(is_number, c)) for c in centres) and centres[0] != centres[1]:
        for key, names in _CENTRES.items():
            values |= dict(zip(names, map(float, readout[key]), strict=True))
    return physical_only(values)


def write(entry: Json, values: Mapping[str, float], drive_ghz: float | None) -> None:
    held = values_in(entry)
    new = {
        n: v for n, v in values.items() if not math.isclose(v, held.get(n, math.nan), rel_tol=1e-10)
    }
    for name, (key, unit) in _MEASURES.items():
        if name in new:
            entry[key] = [new[name] * unit, None]  # The old error is not this value's.
    ghz = (held | new).get("qubit_frequency", drive_ghz)
    if ghz and new.keys() & {"qubit_frequency", "anharmonicity"}:
        qubit = _part(entry, "qubit")
        if "qubit_frequency" in new or "qubit_frequency" not in held:
            qubit["frequency_01"] = round(ghz * 1e9, 0)
        # The file holds the anharmonicity as a difference, which a new frequency must not change.
        if anharmonicity_ghz := (held | new).get("anharmonicity"):
            qubit["frequency_12"] = qubit["frequency_01"] + anharmonicity_ghz * 1e9
    if "readout_frequency" in new:
        _part(entry, "resonator")["dressed_frequency"] = round(new["readout_frequency"] * 1e9, 0)
    if "average_readout_fidelity" in new:
        _part(entry, "readout")["fidelity"] = 2 * new["average_readout_fidelity"] - 1
    for key, names in _CENTRES.items():
        if all(name in values for name in names):
            _part(entry, "readout")[key] = [values[name] for name in names]


def _measures(entry: Json) -> dict[str, float]:
    values: dict[str, float] = {}
    for name, (key, unit) in _MEASURES.items():
        value, error = entry[key] if _is_pair(entry.get(key)) else (None, None)
        if not is_number(value) or value <= 0:
            continue
        # What apply wrote has no error, and holds even beside an older T1.
        longest_ns = 2e3 * values.get("t1", math.inf) if name.startswith("t2") else math.inf
        if not is_number(error) or (error < value <= longest_ns):
            values[name] = value / unit
    return values


def _is_pair(value: object) -> TypeGuard[list[Any]]:
    return isinstance(value, list) and len(value) == 2


def _part(entry: Json, key: str) -> Json:
    part = entry[key] = member(entry, key)
    return part
