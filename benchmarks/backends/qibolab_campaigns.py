"""Both plans on every qubit of real Qblox platforms, above simulated qubits.

QUBITUNE_PLATFORMS=FOLDER python -m benchmarks.backends.qibolab_campaigns [--seed 0] [--plans P]

FOLDER holds platforms' folders. Each qubit runs alone, so that its costs are its own. Exits with 1
if a job does not assemble, a qubit does not pass, a commit is wrong, or the median qubit's
`tuneup` costs more than its targets.
"""

import argparse
import logging
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from tests.backends.qibolab.campaigns import run_plan
from tests.backends.qibolab.simulated_lab import simulated_lab

MOST_CONTROLLER_SECONDS, MOST_HOST_CPU_SECONDS = 30.0, 5.0
COLUMNS = {
    "Uploads": lambda outcome: outcome.uploads,
    "MB": lambda outcome: outcome.bytes / 1e6,
    "Playing, s": lambda outcome: outcome.playing_seconds,
    "Controller time, s": lambda outcome: outcome.controller_seconds,
    "Host CPU, s": lambda outcome: outcome.host_cpu_seconds,
}


def row(*cells):
    texts = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def misses_of(outcome):
    stopped = [qubit.reason for qubit in outcome.report.needs_a_person.values()]
    return [*outcome.unplayed, *stopped, *(e for each in outcome.wrong.values() for e in each)]


def run_everywhere(plan, platforms, seed):
    for platform in platforms:
        with (
            tempfile.TemporaryDirectory() as scratch,
            simulated_lab(scratch, platform, seed) as lab,
        ):
            for target in lab.targets:
                outcome = run_plan(lab, plan, target, Path(scratch) / f"state-{target}")
                figures = (figure(outcome) for figure in COLUMNS.values())
                row(plan, platform.name, target, *figures, "; ".join(misses_of(outcome)) or "none")
                yield outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plans", nargs="+", default=["tuneup", "bringup"])
    arguments = parser.parse_args()
    folder = os.environ.get("QUBITUNE_PLATFORMS")
    platforms = sorted(file.parent for file in Path(folder).glob("*/platform.py")) if folder else []
    if not platforms:
        parser.error("QUBITUNE_PLATFORMS must name a folder that holds platforms' folders")
    # A platform's own code may switch on a line for each execution.
    logging.disable(logging.INFO)

    row("Plan (simulated)", "Platform", "Qubit", *COLUMNS, "Misses")
    print("|---" * (len(COLUMNS) + 4) + "|")
    has_missed = False
    for plan in arguments.plans:
        outcomes = list(run_everywhere(plan, platforms, arguments.seed))
        medians = [median(map(figure, outcomes)) for figure in COLUMNS.values()]
        limits = zip(medians[-2:], (MOST_CONTROLLER_SECONDS, MOST_HOST_CPU_SECONDS), strict=True)
        over = [f"over {most:g} s" for found, most in limits if plan == "tuneup" and found > most]
        row(plan, "median", "", *medians, "; ".join(over) or "none")
        has_missed |= bool(over) or any(map(misses_of, outcomes))
    return int(has_missed)


if __name__ == "__main__":
    sys.exit(main())
