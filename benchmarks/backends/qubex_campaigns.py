"""Calibrates eight simulated qubits through Qubex, applies, and judges Qubex's own gates.

    python -m benchmarks.backends.qubex_campaigns [--families quel1] [--plans tuneup] [--seeds 0 1]

Each qubit runs in a campaign of its own, so that its cost can be told apart. `--together` runs all
in one, with the two MUXes side by side. Controller time assumes 0.2 s for each upload and
100 MB/s. Exits with 1 on a miss.
"""

import argparse
import copy
import statistics
import sys
import tempfile
import time
from pathlib import Path

from qubitune import Lab, QubituneError, Records
from tests.backends.qubex.stand_ins.simulated_lab import simulated_lab

MOST_CONTROLLER_SECONDS, MOST_CPU_SECONDS = 30.0, 5.0
GATES = {"tuneup": ("hpi", "drag_hpi", "drag_pi"), "bringup": ("hpi", "pi", "drag_hpi", "drag_pi")}


def campaigns(family, plan, seed, targets, together):
    """Prints a row for each campaign, and returns the misses."""
    misses, costs = [], []
    with (
        tempfile.TemporaryDirectory() as scratch,
        simulated_lab(Path(scratch) / "lab", family, seed, plan == "tuneup") as simulated,
    ):
        state, meter, targets = (
            Path(scratch) / "state",
            simulated.meter,
            targets or simulated.targets,
        )
        settings = simulated.boxes.settings()
        for group in [targets] if together else [[target] for target in targets]:
            before, start_s = copy.copy(meter), time.process_time()
            with Lab(
                simulated.chip_file if together else simulated.folder, state=state, use_ray=False
            ) as lab:
                report = lab.run(plan, group, yes=True, quiet=True).to_json()
                stored = lab.stored()
            cpu_s = time.process_time() - start_s - meter.own_cpu_seconds + before.own_cpu_seconds
            seconds = meter.controller_seconds - before.controller_seconds
            costs.append((seconds, cpu_s))
            for target, outcome in report["qubits"].items():
                if outcome["transition"] != "pass":
                    misses.append(f"qubit {target}: {outcome['reason']}")
                wrong = simulated.chip.wrong_values(
                    target, outcome["committed"], stored[target].numbers, simulated.sample_ns
                )
                misses += [f"qubit {target}: {each}" for each in wrong]
            jobs = sum(len(outcome["jobs"]) for outcome in report["qubits"].values())
            print(
                f"{family:7}{plan:9}{seed:4}{'all' if together else group[0]:>7}{jobs:6}"
                f"{meter.uploads - before.uploads:9}{(meter.bytes - before.bytes) / 1e6:8.1f}"
                f"{meter.playing_seconds - before.playing_seconds:11.1f}"
                f"{seconds:14.1f}{cpu_s:12.1f}",
                flush=True,
            )
        if simulated.boxes.settings() != settings:
            misses.append("the boxes' oscillators were left moved")
        try:
            Records(simulated.folder, state=state).apply(stored=True)
        except QubituneError as error:
            misses.append(f"apply: {error}")
        for target in targets:
            misses += [f"qubit {target}: {e}" for e in simulated.wrong_gates(target, GATES[plan])]
    seconds, cpu_s = map(statistics.median, zip(*costs, strict=True))
    print(f"{family:7}{plan:9}{seed:4}{'median':>7}{seconds:48.1f}{cpu_s:12.1f}")
    over = seconds > MOST_CONTROLLER_SECONDS or cpu_s > MOST_CPU_SECONDS
    if plan == "tuneup" and not together and over:
        misses.append(f"the median qubit takes {seconds:.1f} s, and {cpu_s:.1f} s of host CPU")
    return [f"{family} {plan} seed {seed}: {each}" for each in misses]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", default=["quel1", "quel3"])
    parser.add_argument("--plans", nargs="+", default=list(GATES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--targets", nargs="+")
    parser.add_argument("--together", action="store_true")
    asked = parser.parse_args()
    print("Simulated qubits and boxes.")
    print("family plan     seed  qubit  jobs  uploads      MB  playing s  controller s  host CPU s")
    misses = [
        miss
        for family in asked.families
        for plan in asked.plans
        for seed in asked.seeds
        for miss in campaigns(family, plan, seed, asked.targets, asked.together)
    ]
    print("\n".join(misses) or "Every qubit passed; no commit and no gate of Qubex's is wrong.")
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
