"""The entries of qubits and pairs in Qibocal's `calibration.json`, which is in Hz and ns."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard

from qubitune.hardware.lab_files.json_text import Json, is_number, member
from qubitune.hardware.qibolab.files.physical import physical_only

FILE = "calibration.json"
CZ_FIDELITY = "cz_gate_fidelity"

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


def names_in(entry: Json, played: Mapping[str, float]) -> list[str]:
    """Qibocal centres its sweeps on the dressed frequency and the sweet spot. Each follows what is
    played where it is a copy of that; anywhere else it is a measurement of the lab's own."""
    held = values_in(entry, is_tunable=True)
    both = (name for name in ("readout_frequency", "flux_bias") if name in held and name in played)
    return [*_NAMES, *(n for n in both if math.isclose(held[n], played[n], rel_tol=1e-9))]


def values_in(entry: Json, is_tunable: bool = False) -> dict[str, float]:
    """Qibocal leaves nulls, zeros and failed fits in the file. They are no values."""
    qubit, readout = member(entry, "qubit"), member(entry, "readout")
    values = _measures(entry)
    if is_tunable and is_number(bias := qubit.get("sweetspot")):
        values["flux_bias"] = bias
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
    held = values_in(entry, is_tunable=True)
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
    if "flux_bias" in new:
        _part(entry, "qubit")["sweetspot"] = new["flux_bias"]
    if "readout_frequency" in new:
        _part(entry, "resonator")["dressed_frequency"] = round(new["readout_frequency"] * 1e9, 0)
    if "average_readout_fidelity" in new:
        _part(entry, "readout")["fidelity"] = 2 * new["average_readout_fidelity"] - 1
    for key, names in _CENTRES.items():
        if all(name in values for name in names):
            _part(entry, "readout")[key] = [values[name] for name in names]


def pair_entries(top: Json, names: Sequence[int | str]) -> list[Json]:
    """Qibocal has one for each order."""
    keys = ("-".join(map(str, each)) for each in (names, names[::-1]))
    return list(filter(None, (member(top, "two_qubits", key) for key in keys)))


def pair_values(entries: list[Json]) -> dict[str, float]:
    measures = (each["cz_fidelity"] for each in entries if _is_pair(each.get("cz_fidelity")))
    found = next((value for value, _ in measures if is_number(value) and value > 0), None)
    return physical_only({CZ_FIDELITY: found}) if found else {}


def write_pair(entries: list[Json], values: Mapping[str, float]) -> None:
    if CZ_FIDELITY in values and pair_values(entries).get(CZ_FIDELITY) != values[CZ_FIDELITY]:
        for entry in entries:
            entry["cz_fidelity"] = [values[CZ_FIDELITY], None]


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
