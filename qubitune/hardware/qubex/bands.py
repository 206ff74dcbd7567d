"""The frequencies that each line reaches, with its oscillators where Qubex's files put them."""

from collections.abc import Iterable
from typing import NamedTuple

from qubitune.hardware.backend import Band
from qubitune.hardware.qubex.folder import Folder, usual_anharmonicity_ghz

NYQUIST_GHZ = 0.25
NCO_STEP_GHZ = 0.0234375
# Qubex rounds a QuEL-1's oscillator to a step, one way or the other.
_QUEL1_REACH_GHZ = NYQUIST_GHZ - NCO_STEP_GHZ / 2
_QUEL3_MARGINS_GHZ = {"CTRL_GE": 0.5, "READ": 0.1}
# With the analogue oscillator left alone, these keep the mixer's input above 0.7 GHz.
_RETUNED_DRIVE_GHZ, _RETUNED_READOUT_GHZ = 0.75, 0.5


class Bands(NamedTuple):
    drive: dict[str, Band]
    readout: dict[str, Band]
    retuned_drive: dict[str, Band]
    retuned_readout: dict[str, Band]
    carrier_spans_ghz: dict[str, float]


def bands_of(folder: Folder, configuration_mode: str) -> Bands:
    drives_ghz = {
        t: v["qubit_frequency"] for t, v in folder.values.items() if "qubit_frequency" in v
    }
    readouts_ghz = {
        t: v["readout_frequency"] for t, v in folder.values.items() if "readout_frequency" in v
    }
    spans_ghz: dict[str, float] = {}
    if folder.kind == "quel3":
        margins_ghz = _QUEL3_MARGINS_GHZ | folder.parameters.table(
            "frequency_margin", "params.yaml"
        )
        drive_reach_ghz, readout_reach_ghz = margins_ghz["CTRL_GE"], margins_ghz["READ"]
    else:
        drive_reach_ghz = readout_reach_ghz = _QUEL1_REACH_GHZ
        channels = folder.drive_channels
        spans_ghz = {t: 2 * _QUEL1_REACH_GHZ for t, count in channels.items() if count == 1}
        # With two channels, this mode plays the 0-1 and the 1-2 line from one.
        shared = {
            t for t in drives_ghz if channels.get(t) == 2 and configuration_mode == "ge-cr-cr"
        }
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
        _around(drives_ghz, drive_reach_ghz),
        _around(readouts_ghz, readout_reach_ghz),
        _around(drives_ghz, max(drive_reach_ghz, _RETUNED_DRIVE_GHZ)),
        _around(readouts_ghz, max(readout_reach_ghz, _RETUNED_READOUT_GHZ)),
        spans_ghz,
    )


def _middle(frequencies_ghz: Iterable[float]) -> float:
    rising = sorted(frequencies_ghz)
    return (rising[0] + rising[-1]) / 2


def _around(centres_ghz: dict[str, float], reach_ghz: float) -> dict[str, Band]:
    return {target: (ghz - reach_ghz, ghz + reach_ghz) for target, ghz in centres_ghz.items()}
