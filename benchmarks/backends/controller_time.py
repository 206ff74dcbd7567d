"""What one qubit's `tuneup` costs through the real control stacks, above simulated qubits.

python -m benchmarks.backends.controller_time [--seeds 0 1 2] [--stacks quel1 quel3 qblox]

It needs the environment of `.ci/backends`, and for Qblox the platform folders in
`QUBITUNE_PLATFORMS`. Each qubit is tuned up alone, and each figure is the median over the
qubits of all seeds.

Controller time is the playing time, plus 0.2 s for each upload that the library makes, plus its
bytes at 100 MB/s. Both rates are assumed. Host CPU is that of the whole process, fits and ledger
included, less the stand-in's. Connecting, which a campaign does once, is left out of both.
It fails if a qubit does not pass, or a median is over its target.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import qubitune

UPLOAD_SECONDS, BYTES_PER_SECOND = 0.2, 100e6
MOST_CONTROLLER_SECONDS, MOST_HOST_SECONDS = 30.0, 5.0


def labs(stacks):
    """By name, what builds each simulated lab from a folder and a seed."""
    for family in (each for each in ("quel1", "quel3") if each in stacks):
        from tests.backends.qubex.stand_ins.simulated_lab import simulated_lab

        yield f"Qubex, QuEL-{family[-1]}", partial(simulated_lab, family=family)
    if "qblox" in stacks:
        from tests.backends.qibolab.simulated_lab import simulated_lab

        for file in sorted(Path(os.environ["QUBITUNE_PLATFORMS"]).glob("*/platform.py")):
            yield (
                f"Qibolab, Qblox, `{file.parent.name}`",
                partial(simulated_lab, platform=file.parent),
            )


def totals(meter):
    host_s = time.process_time() - meter.own_cpu_seconds
    return meter.playing_seconds, meter.uploads, meter.bytes, host_s


def measure(build, seed):
    """For each qubit: controller seconds, playing seconds, uploads, bytes and host seconds."""
    rows = []
    with (
        tempfile.TemporaryDirectory() as scratch,
        build(Path(scratch, "lab"), seed=seed) as simulated,
        qubitune.Lab(simulated.folder, state=Path(scratch, "state"), use_ray=False) as lab,
    ):
        lab.clear_quarantine()  # Connects.
        for target in simulated.targets:
            before = totals(simulated.meter)
            report = lab.run("tuneup", target, yes=True, quiet=True)
            if report.needs_a_person:
                sys.exit(f"qubit {target} did not pass: {report.qubits[target].reason}")
            spent = [b - a for a, b in zip(before, totals(simulated.meter), strict=True)]
            playing_s, uploads, size, _ = spent
            rows.append((playing_s + UPLOAD_SECONDS * uploads + size / BYTES_PER_SECOND, *spent))
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--stacks", nargs="+", default=["quel1", "quel3", "qblox"])
    options, all_met = parser.parse_args(), True
    print(
        "| Stack | Qubits | Controller s (worst) | Playing s | Uploads | MB | Host CPU s (worst) |"
    )
    print("|---" * 7 + "|")
    for name, build in labs(options.stacks):
        rows = [row for seed in options.seeds for row in measure(build, seed)]
        columns = list(zip(*rows, strict=True))
        controller_s, playing_s, uploads, size, host_s = map(statistics.median, columns)
        print(
            f"| {name} | {len(rows)} | {controller_s:.1f} ({max(columns[0]):.1f}) "
            f"| {playing_s:.1f} | {uploads:.0f} | {size / 1e6:.1f} "
            f"| {host_s:.1f} ({max(columns[-1]):.1f}) |",
            flush=True,
        )
        all_met &= controller_s <= MOST_CONTROLLER_SECONDS and host_s <= MOST_HOST_SECONDS
    sys.exit(not all_met)


if __name__ == "__main__":
    main()
