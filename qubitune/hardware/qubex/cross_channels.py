"""Which couplings have a cross-resonance channel, and what each channel reaches.

Qubex gives a port's spare channels to all the neighbours of its qubit, higher or lower. This
follows its choice of their oscillators, so that a plan can be validated without Qubex.
"""

from collections.abc import Iterator, Mapping
from statistics import fmean

from qubitune.hardware.backend import Band
from qubitune.hardware.qubex.bands import NCO_STEP_GHZ, NYQUIST_GHZ, quel3_margins_ghz
from qubitune.hardware.qubex.folder import Folder

# By configuration mode and a QuEL-1 port's channels, how many of them are for cross-resonance.
_CHANNELS = {("ge-cr-cr", 3): 2, ("ge-cr-cr", 2): 1, ("ge-ef-cr", 3): 1}
# A port with one such channel keeps its oscillators within twice their own range of the qubit's.
_FURTHEST_GHZ = 1.5
_ADVICE = {
    "quel1": (
        "a QuEL-1 port has one if it has three channels, or two in `configuration_mode: ge-cr-cr`; "
        "none in `ge-ef-fh`. It reaches neighbours whose frequencies are in the files, and within "
        "about 450 MHz of each other. Configure the boxes in `ge-cr-cr` or rewire one of the qubits"
    ),
    "quel3": "Qubex makes one only if both qubits' frequencies are in the parameter files",
}


def cross_advice(folder: Folder) -> str:
    return _ADVICE[folder.kind]


def cross_bands_of(folder: Folder, configuration_mode: str) -> dict[tuple[str, str], Band]:
    """By control and target. A target that its channel does not reach is left out."""
    lines_ghz = {
        t: v["qubit_frequency"] for t, v in folder.values.items() if "qubit_frequency" in v
    }
    is_quel3, bands = folder.kind == "quel3", {}
    reach_ghz = quel3_margins_ghz(folder)["CTRL_CR"] if is_quel3 else NYQUIST_GHZ - NCO_STEP_GHZ
    for control in folder.qubits.keys() & lines_ghz.keys():
        # Those that are not wired take their share of the channels too.
        targets_ghz = {t: lines_ghz[t] for t in folder.beside(control) if t in lines_ghz}
        centres_ghz = targets_ghz
        if not is_quel3:
            channels = _CHANNELS.get((configuration_mode, folder.drive_channels[control]), 0)
            centres_ghz = dict(_quel1_centres(channels, lines_ghz[control], targets_ghz))
        for target, ghz in centres_ghz.items():
            if target in folder.qubits and abs(targets_ghz[target] - ghz) <= reach_ghz:
                bands[control, target] = ghz - reach_ghz, ghz + reach_ghz
    return bands


def _quel1_centres(
    channels: int, control_ghz: float, targets_ghz: Mapping[str, float]
) -> Iterator[tuple[str, float]]:
    rising = sorted(targets_ghz, key=targets_ghz.__getitem__)
    lines_ghz = [targets_ghz[target] for target in rising]
    if channels == 2 and rising:
        # The two narrowest groups, each around its mean.
        def width_ghz(cut: int) -> float:
            return max(lines_ghz[cut - 1] - lines_ghz[0], lines_ghz[-1] - lines_ghz[cut])

        cut = min(range(1, len(rising)), key=width_ghz, default=1)
        for at, target in enumerate(rising):
            yield target, fmean(lines_ghz[:cut] if at < cut else lines_ghz[cut:])
    elif channels == 1 and rising:
        # The middle of the largest group that one oscillator reaches, and of two the higher.
        groups = (
            [ghz for ghz in lines_ghz if 0 <= ghz - low_ghz <= 2 * NYQUIST_GHZ]
            for low_ghz in lines_ghz
        )
        group = max(groups, key=lambda each: (len(each), each[0]))
        if abs((centre_ghz := (group[0] + group[-1]) / 2) - control_ghz) <= _FURTHEST_GHZ:
            yield from ((target, centre_ghz) for target in rising)
