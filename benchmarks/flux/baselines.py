"""The simulated chip time of Qibocal's example sweeps for tunable qubits and their CZ gates.

python -m benchmarks.flux.baselines [--chip twin-flux-16]

The sweeps are the examples in Qibocal's repository, whose revisions here may be older or newer than
0.2.6. How many jobs each protocol plays is as in the code of 0.2.6. An example that names no shots
gets the 1,000 of Qibolab's public platforms. One that names no rest gets the twin's 153.6 µs, where
those platforms have 200 and 300. Every doubt goes in Qibocal's favour:

- Each sweep plays once and holds its feature, though the examples' windows are narrow.
- Only the readout pulse and a spectroscopy's drive take time, and any sweep fits one upload.
- Its schedule is perfect: it takes as long as the heaviest set of mutually conflicting targets.
- One sweep of a flux line gives that line's crosstalk to all other qubits.
- Its cryoscope rests as briefly as the example asks, though 0.2.6 passes that setting over.
- Two-qubit benchmarking has no example in the manual, and gets the small one of a single qubit.
"""

import argparse
from typing import NamedTuple

from benchmarks.couplings_baselines import LOAD_SECONDS
from qubitune.api.setup.chip_file import load_chip
from qubitune.graph.scheduling.topology import conflict_graph, heaviest_clique_seconds
from qubitune.hardware.program import DEFAULT_REST_NS
from qubitune.model.task_spec import DEFAULT_READOUT_NS

_MANUAL = "doc/source/protocols/"


class Example(NamedTuple):
    source: str
    """A file of github.com/qiboteam/qibocal."""
    points: int
    """In each job."""
    jobs: int = 1
    shots: int = 1000
    rest_ns: float = DEFAULT_REST_NS
    drive_ns: float = 0.0

    @property
    def seconds(self):
        shot_ns = self.drive_ns + DEFAULT_READOUT_NS + self.rest_ns
        return self.jobs * (LOAD_SECONDS + self.points * self.shots * shot_ns * 1e-9)


# Both have 50 biases by 50 frequencies.
_SPECTROSCOPY = {"points": 50 * 50, "shots": 1024, "rest_ns": 20e3, "drive_ns": 4000.0}

OF_A_QUBIT = {
    "resonator flux": Example(f"{_MANUAL}flux/single.rst", 40 * 60, shots=2000, rest_ns=1e3),
    "qubit flux": Example(f"{_MANUAL}flux/single.rst", **_SPECTROSCOPY),
    "crosstalk": Example(f"{_MANUAL}flux/crosstalk.rst", **_SPECTROSCOPY),
    # The cryoscope refuses to run without it. Both measure X and Y.
    "detuning by pulse amplitude": Example(f"{_MANUAL}flux/flux_amplitude.rst", 2 * 60),
    "cryoscope": Example(f"{_MANUAL}cryoscope/cryoscope.rst", 79, jobs=2, rest_ns=50e3),
}
OF_A_COUPLING = {
    "chevron": Example(f"{_MANUAL}chevron.rst", 20 * 24),
    # Amplitudes, lengths and phases. Either qubit is the probe, with the other in 0 and in 1.
    "amplitude and length": Example(
        "runcards/2q_recalibration.py", 20 * 2 * 14, jobs=4, rest_ns=50e3
    ),
    "virtual Z phases": Example(f"{_MANUAL}virtual_z.rst", 13, jobs=4),
    # Depths and circuits, for the reference and then interleaved.
    "benchmarking": Example(f"{_MANUAL}standard_rb.rst", 6 * 20, jobs=2, shots=100),
}


def qibocal_seconds(chip):
    """By step, for the chip's tunable qubits and their couplings, under its conflict rules."""
    graph, found = conflict_graph(chip, chip.coupling_ids), {}
    for targets, examples in ((chip.qubits, OF_A_QUBIT), (chip.coupling_ids, OF_A_COUPLING)):
        turns = heaviest_clique_seconds(graph, dict.fromkeys(filter(chip.is_tunable, targets), 1))
        found |= {step: turns * example.seconds for step, example in examples.items()}
    return found


def qibocal_chip_seconds(chip):
    return sum(qibocal_seconds(chip).values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chip", default="twin-flux-16")
    seconds = qibocal_seconds(load_chip(parser.parse_args().chip)[0])
    examples = OF_A_QUBIT | OF_A_COUPLING
    print("| Step | One target, s | Simulated chip seconds | Source |\n|---|---|---|---|")
    for step, example in examples.items():
        print(f"| {step} | {example.seconds:.1f} | {seconds[step]:.0f} | `{example.source}` |")
    one = sum(example.seconds for example in examples.values())
    print(f"| all | {one:.1f} | {sum(seconds.values()):.0f} | |")


if __name__ == "__main__":
    main()
