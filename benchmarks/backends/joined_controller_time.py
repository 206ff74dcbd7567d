"""A whole chip's `tuneup` through Qubex, with joined programs, against all at once.

    python -m benchmarks.backends.joined_controller_time [--seeds 0 1] [--strict] [--chip twin-16]

The real library plays on simulated boxes with the twin's wiring. Controller time is the playing
time, plus 0.2 s for each upload, plus its bytes at 100 MB/s for each box. Both rates are assumed.
It leaves out the host's own work, so each batch waits for every fit, and the figure does not
depend on the computer.

The simulated qubits do not disturb each other. Who may join whom comes from the survey that the
twin of the same seed starts with, which is put in the store and costs no time.

All at once is the fixed sweeps in one multiplexed program, at one call a point as Qubex sweeps.
In its favour, its bytes are left out. Exits with 1 if a qubit does not pass, a commit is wrong, or
under the usual conflict rules the gain is below 3.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.baselines import twin_qubits
from benchmarks.fixed_sweeps import TASKS
from qubitune import Lab
from qubitune.api.setup.chip_file import load_chip
from qubitune.hardware.qubex.families import UPLOAD_SECONDS
from tests.backends.qubex.stand_ins.meter import Meter
from tests.backends.qubex.stand_ins.simulated_lab import simulated_lab
from tests.backends.qubex.stand_ins.wirings import wiring_of

LEAST_GAIN = 3.0


class Run(NamedTuple):
    meter: Meter
    host_seconds: float
    """Of CPU, less the stand-in's."""
    qubits: int
    failures: list[str]
    wrong_commits: list[str]


def all_at_once_seconds():
    """At one upload a point, and at one a sweep. Every qubit's sweeps take equally long."""
    qubit = twin_qubits(0)[0]
    programs = [p for t in TASKS.values() for p in t.programs(qubit, t.windows[0], t.shots)]
    playing_s = sum(each.playing_seconds for each in programs)
    uploads = sum(each.points for each in programs), len(programs)
    return [playing_s + UPLOAD_SECONDS * count for count in uploads]


def tuneup(twin_name, family, seed, is_strict):
    _, twin = load_chip(twin_name, seed=seed)
    with (
        tempfile.TemporaryDirectory() as scratch,
        simulated_lab(Path(scratch, "lab"), family, seed, wiring=wiring_of(twin_name)) as simulated,
        simulated.surveyed(twin.initial_survey),
        simulated.in_controller_time(),
    ):
        chip = simulated.chip_file | {"conflicts": {"join": True, "mixed_box_classes": is_strict}}
        with Lab(chip, state=Path(scratch, "state"), use_ray=False) as lab:
            start_s = time.process_time()
            outcomes = lab.run("tuneup", yes=True, quiet=True).to_json()["qubits"]
            host_s = time.process_time() - start_s - simulated.meter.own_cpu_seconds
            stored = lab.stored()
    failed = [f"qubit {t}: {o['reason']}" for t, o in outcomes.items() if o["transition"] != "pass"]
    wrong = [
        f"qubit {target}: {each}"
        for target, outcome in outcomes.items()
        for each in simulated.chip.wrong_values(
            target, outcome["committed"], stored[target].numbers, simulated.sample_ns
        )
    ]
    return Run(simulated.meter, host_s, len(outcomes), failed, wrong)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--strict", action="store_true", help="with QDash's stricter box rule")
    parser.add_argument("--chip", choices=["twin-16", "twin-64"], default="twin-64")
    parser.add_argument("--family", choices=["quel1", "quel3"], default="quel1")
    asked, misses = parser.parse_args(), []
    baseline_s, by_sweep_s = all_at_once_seconds()
    print("Simulated boxes, and qubits without crosstalk. The stored survey is the twin's.")
    print(f"All at once: {baseline_s:.0f} s, or {by_sweep_s:.0f} s if each sweep were one upload.")
    columns = "Controller s | Gain | Playing s | Uploads | Link s | MB | Pass | Wrong | Host CPU s"
    print(f"| Seed | {columns} |\n{'|---' * 10}|")
    for seed in asked.seeds:
        meter, host_s, count, failed, wrong = tuneup(asked.chip, asked.family, seed, asked.strict)
        gain = baseline_s / meter.controller_seconds
        print(
            f"| {seed} | {meter.controller_seconds:.1f} | {gain:.2f} | {meter.playing_seconds:.1f} "
            f"| {meter.uploads} | {meter.link_seconds:.1f} | {meter.bytes / 1e6:.0f} "
            f"| {count - len(failed)} of {count} | {len(wrong)} | {host_s:.0f} |",
            flush=True,
        )
        slow = [f"the gain is below {LEAST_GAIN:g}"] * (gain < LEAST_GAIN and not asked.strict)
        misses += [f"Seed {seed}: {each}" for each in (*failed, *wrong, *slow)]
    print("\n".join(misses) or "Every qubit passed, and no commit is wrong.")
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
