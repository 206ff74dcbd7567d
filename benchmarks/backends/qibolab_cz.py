"""Finds a CZ on Qibolab's emulator, applies it, and has Qibolab alone play the platform's gate.

python -m benchmarks.backends.qibolab_cz [SEED]

Exits with 1 unless its conditional phase is within 2° of 180°, and it leaks less than 1 %.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import qibolab

import qubitune
from qubitune.hardware.qibolab.platforms import Options, load_platform

EXAMPLE = Path(__file__).parents[2] / "examples/qibolab"


class Gate(NamedTuple):
    length_ns: float
    conditional_deg: float
    own_deg: tuple[float, float]
    """The phase that each qubit keeps, with the other in 0."""
    leakage: float
    """The population that the gate leaves in either qubit's level 2, from 11."""

    @property
    def is_good(self):
        return abs(self.conditional_deg - 180) <= 2 and self.leakage < 0.01


def platforms_cz(folder):
    """From the emulator's exact populations, which have no shot noise."""
    platform, _ = load_platform(Options(folder=str(folder)))
    qubits, cz = platform.natives.single_qubit, platform.natives.two_qubit[0, 1].CZ

    def excited(sequence):
        reads = [qubits[name].MZ() for name in (0, 1)]
        results = platform.execute(
            [sequence | (reads[0] + reads[1])], averaging_mode=qibolab.AveragingMode.CYCLIC
        )
        return [float(results[read[0][1].id]) for read in reads]

    def fringe(name, start):
        """Its angle is the qubit's phase, by a last π/2 pulse about each of four axes."""
        ((channel, half),), axes_rad = qubits[name].RX90, np.pi / 2 * np.arange(4)
        ends = ([(channel, half.model_copy(update={"relative_phase": at}))] for at in axes_rad)
        return np.exp(1j * axes_rad) @ [excited(start | end)[name] for end in ends]

    def phase_deg(name, other_flipped):
        """Less that without the gate, which the static ZZ gives during the π/2 pulses."""
        half = qubits[name].RX90()
        start = qubits[1 - name].RX() | half if other_flipped else half
        return float(np.angle(fringe(name, start | cz()) / fringe(name, start), deg=True))

    own_deg = phase_deg(0, False), phase_deg(1, False)
    # It reads level 2 as 1, but can save its density matrix.
    with tempfile.TemporaryDirectory() as scratch:
        platform.instruments["emulator"].save_dir = Path(scratch)
        excited((qubits[0].RX() + qubits[1].RX()) | cz())
        (saved,) = Path(scratch).glob("*/*.npz")
        populations = np.load(saved)["results"][0].diagonal().real.reshape(3, 3)
    leakage = 1 - populations[:2, :2].sum()
    return Gate(cz.duration, (phase_deg(0, True) - own_deg[0]) % 360, own_deg, leakage)


def find_and_apply(folder, state, seed):
    """`folder` is a copy of the example's."""
    np.random.seed(seed)
    with qubitune.Lab(folder / "tunable.yaml", state=state, use_ray=False) as lab:
        assert not lab.backend.platform.natives.two_qubit
        coupling = lab.run(folder / "cz.yaml", quiet=True).couplings["0-1"]
    if coupling.transition == "pass":
        qubitune.Records(state=state).apply()
    return coupling


def main(seed=0):
    with tempfile.TemporaryDirectory() as scratch:
        folder, began_s = Path(shutil.copytree(EXAMPLE, Path(scratch) / "lab")), time.process_time()
        coupling = find_and_apply(folder, Path(scratch) / "state", seed)
        minutes = (time.process_time() - began_s) / 60
        print(f"Simulated: {coupling.reason}; {len(coupling.jobs)} jobs, {minutes:.1f} min of CPU.")
        if coupling.transition != "pass":
            return 1
        gate = platforms_cz(folder / "tunable")
    print("| Length | Conditional phase | Own phases | Leakage |\n|---|---|---|---|")
    own = " and ".join(f"{deg:.2f}°" for deg in gate.own_deg)
    print(f"| {gate.length_ns:g} ns | {gate.conditional_deg:.2f}° | {own} | {gate.leakage:.2%} |")
    return int(not gate.is_good)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
