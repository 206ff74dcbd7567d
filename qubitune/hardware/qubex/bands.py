"""The frequencies that each line reaches, with its oscillators where Qubex's files put them."""

from collections.abc import Iterable
from typing import NamedTuple

from qubitune.hardware.backend import Band
from qubitune.hardware.qubex.folder import Folder, usual_anharmonicity_ghz

NYQUIST_GHZ = 0.25
NCO_STEP_GHZ = 0.0234375
# Qubex's own 1-2 line experiments move an oscillator rather than play further from it than this.
_CLEAN_GHZ = 0.15
# Qubex rounds a QuEL-1's oscillator to a step, one way or the other.
_ROUNDING_GHZ = NCO_STEP_GHZ / 2
_QUEL3_MARGINS_GHZ = {"CTRL_GE": 0.5, "CTRL_CR": 0.1, "READ": 0.1}
# With the analogue oscillator left alone, these keep the mixer's input above 0.7 GHz.
_RETUNED_DRIVE_GHZ, _RETUNED_READOUT_GHZ = 0.75, 0.5


class Bands(NamedTuple):
    drive: dict[str, Band]
    readout: dict[str, Band]
    retuned_drive: dict[str, Band]
    retuned_readout: dict[str, Band]
    carrier_spans_ghz: dict[str, float]


def quel1_drive_reach_ghz(channels: int, configuration_mode: str) -> float:
    """How far from its oscillator a port plays. Gates keep clear of the roll-off next to Nyquist,
    unless the lab's own are played there."""
    return NYQUIST_GHZ if _shares_a_channel(channels, configuration_mode) else _CLEAN_GHZ


def _shares_a_channel(channels: int, configuration_mode: str) -> bool:
    """Whether Qubex plays the 0-1 and the 1-2 line from one oscillator, midway between them."""
    return channels == 2 and configuration_mode == "ge-cr-cr"


def quel3_margins_ghz(folder: Folder) -> dict[str, float]:
    """By kind of instrument, how far from its own frequency it plays."""
    return _QUEL3_MARGINS_GHZ | folder.parameters.table("frequency_margin", "params.yaml")


def bands_of(folder: Folder, configuration_mode: str) -> Bands:
    drives_ghz = {
        t: v["qubit_frequency"] for t, v in folder.values.items() if "qubit_frequency" in v
    }
    readouts_ghz = {
        t: v["readout_frequency"] for t, v in folder.values.items() if "readout_frequency" in v
    }
    drives_ghz = {target: ghz for target, ghz in drives_ghz.items() if target in folder.qubits}
    spans_ghz: dict[str, float] = {}
    if folder.kind == "quel3":
        margins_ghz = quel3_margins_ghz(folder)
        drive_reaches_ghz = dict.fromkeys(drives_ghz, margins_ghz["CTRL_GE"])
        readout_reach_ghz = margins_ghz["READ"]
    else:
        channels, readout_reach_ghz = folder.drive_channels, NYQUIST_GHZ - _ROUNDING_GHZ
        drive_reaches_ghz = {
            t: quel1_drive_reach_ghz(channels[t], configuration_mode) - _ROUNDING_GHZ
            for t in drives_ghz
        }
        spans_ghz = {
            t: 2 * (NYQUIST_GHZ - _ROUNDING_GHZ) for t, count in channels.items() if count == 1
        }
        shared = {t for t in drives_ghz if _shares_a_channel(channels[t], configuration_mode)}
        upper_ghz = folder.parameters.table("control_frequency_ef") if shared else {}
        for target in shared:
            ghz = drives_ghz[target]
            usual_ghz = ghz + folder.values[target].get(
                "anharmonicity", usual_anharmonicity_ghz(ghz)
            )
            drives_ghz[target] = _middle((ghz, upper_ghz.get(target, usual_ghz)))
        lines: dict[str, list[float]] = {}
        wired = {t: qubit.mux for t, qubit in folder.qubits.items() if t in readouts_ghz}
        for target, mux in wired.items():
            lines.setdefault(mux, []).append(readouts_ghz[target])
        readouts_ghz = {target: _middle(lines[mux]) for target, mux in wired.items()}
    return Bands(
        {t: _around(ghz, drive_reaches_ghz[t]) for t, ghz in drives_ghz.items()},
        {t: _around(ghz, readout_reach_ghz) for t, ghz in readouts_ghz.items()},
        {
            t: _around(ghz, drive_reaches_ghz[t], _RETUNED_DRIVE_GHZ)
            for t, ghz in drives_ghz.items()
        },
        {
            t: _around(ghz, readout_reach_ghz, _RETUNED_READOUT_GHZ)
            for t, ghz in readouts_ghz.items()
        },
        spans_ghz,
    )


def _middle(frequencies_ghz: Iterable[float]) -> float:
    rising = sorted(frequencies_ghz)
    return (rising[0] + rising[-1]) / 2


def _around(centre_ghz: float, *reaches_ghz: float) -> Band:
    return centre_ghz - max(reaches_ghz), centre_ghz + max(reaches_ghz)
