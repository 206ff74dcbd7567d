"""The simulated chip time of fixed sweeps on `twin-64`.

python -m benchmarks.baselines [--seed 0]

Serial runs them on one qubit after another, lock-step in QDash's 12 synchronised steps, and all at
once in one multiplexed program, with crosstalk ignored. Tuned lock-step gives each task the
cheapest chip-wide window and shots with which all 64 values come out within their limits, found by
playing and fitting the sweeps on that seed's chip. It has hindsight:
one lucky pass among all the tries is enough, so it has no margin for the next day's noise.
`fixed_sweeps.py` lists what else is assumed in its favour.
"""

import argparse
import math
from itertools import count
from typing import NamedTuple

from benchmarks.fixed_sweeps import TASKS, Qubit
from qubitune.api.setup.chip_file import load_chip

CHIP = "twin-64"
LOCK_STEPS = 12
BENCHMARKING = "RandomizedBenchmarking"
_MOST_PLAYING_SECONDS = 120.0


class Setting(NamedTuple):
    window: object
    shots: int
    job_seconds: list[float]


def twin_qubits(seed):
    chip, twin = load_chip(CHIP, seed=seed)
    return [Qubit(twin, target) for target in chip.qubits]


def _setting(task, qubit, window, shots):
    """Its jobs take as long on every qubit."""
    load_seconds = qubit.twin.capabilities.load_seconds
    programs = task.programs(qubit, window, shots)
    return Setting(window, shots, [load_seconds + each.playing_seconds for each in programs])


def default_settings(qubits):
    return {
        name: _setting(task, qubits[0], task.windows[0], task.shots) for name, task in TASKS.items()
    }


def tuned_settings(qubits):
    return {name: _cheapest(name, list(qubits)) for name in TASKS}


def _cheapest(name, qubits):
    """Raises the playing time by 19 % at a time, and tries every window at each."""
    task, tries = TASKS[name], count()
    shot_seconds = {
        window: sum(each.playing_seconds for each in task.programs(qubits[0], window, 1))
        for window in task.windows
    }
    seconds = 0.03
    while (seconds := seconds * 2**0.25) < _MOST_PLAYING_SECONDS:
        for window in task.windows:
            shots, job = math.ceil(seconds / shot_seconds[window]), 10 * next(tries)
            wrong = next((q for q in qubits if not task.is_right(q, window, shots, job)), None)
            if wrong is None:
                return _setting(task, qubits[0], window, shots)
            # The hardest qubits drift to the front, where they end a failing try soonest.
            qubits.insert(0, qubits.pop(qubits.index(wrong)))
    raise RuntimeError(f"no fixed sweep of {name} keeps every value within its limit")


def job_seconds(settings, with_benchmarking=True):
    """Of one qubit."""
    kept = (s for name, s in settings.items() if with_benchmarking or name != BENCHMARKING)
    return [seconds for setting in kept for seconds in setting.job_seconds]


def baselines(default, tuned, with_benchmarking=True):
    """Chip seconds, by the baseline's name. Without `tuned` settings that one is left out."""
    one_qubit = sum(job_seconds(default, with_benchmarking))
    found = {
        "serial": 64 * one_qubit,
        "lock-step": LOCK_STEPS * one_qubit,
        "all at once": one_qubit,
    }
    if tuned:
        found["tuned lock-step"] = LOCK_STEPS * sum(job_seconds(tuned, with_benchmarking))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    qubits = twin_qubits(parser.parse_args().seed)
    default, tuned = default_settings(qubits), tuned_settings(qubits)
    print("| Task | Default, s | Tuned window | Tuned shots | Tuned, s |\n|---|---|---|---|---|")
    for name, (window, shots, jobs) in tuned.items():
        print(
            f"| {name} | {sum(default[name].job_seconds):.1f} | {window or ''} | {shots} "
            f"| {sum(jobs):.2f} |"
        )
    print("\n| Baseline | Simulated chip seconds | Without benchmarking |\n|---|---|---|")
    without = baselines(default, tuned, with_benchmarking=False)
    for name, seconds in baselines(default, tuned).items():
        print(f"| {name} | {seconds:.0f} | {without[name]:.0f} |")


if __name__ == "__main__":
    main()
