"""Runs the built-in plans on faulty twins, and sets what was committed beside the truth.

python -m benchmarks.faults [--plan tuneup] [--shots ordered] [--seeds 0-19] [--out FILE]
python -m benchmarks.faults --merge FILE...

Each seed is a `twin-64` on which a quarter of the qubits have a fault. It runs with and without
ordered shots. Each run is appended to FILE as a line of JSON, so that seeds can be split between
processes and merged afterwards.
It fails on a wrong commit, on a yield under 99 % of the healthy and recoverable qubits, and on an
escalation that lacks what was seen, a failure class or advice.
"""

import argparse
import json
import re
import sys
import tempfile
from collections import defaultdict
from itertools import product
from pathlib import Path

import qubitune
from qubitune.hardware.twin.chips import twin_chip

PLANS = ("tuneup", "bringup")
SHOTS = ("ordered", "unordered")
LEAST_YIELD = 0.99
_WHAT_WAS_SEEN = re.compile(r"(\w+) ended in (\w+): \w")


def run_seed(plan, seed, chip="twin-64", faults=0.25, targets=None, shots="ordered", placed=()):
    chip = twin_chip(chip).model_dump(mode="json", exclude_defaults=True)
    chip["backend"]["options"] = {
        "ordered_shots": shots == "ordered",
        "placed_faults": list(placed),
    }
    with (
        tempfile.TemporaryDirectory() as state,
        qubitune.Lab(chip, seed=seed, faults=faults, state=state, use_ray=False) as lab,
    ):
        report = lab.run(plan, targets, quiet=True)
        wrong = lab.wrong_commits(report)
    qubits = {
        target: {
            "fault": qubit.truth["fault"] or "none",
            "recoverable": qubit.truth["recoverable"],
            "passed": target not in report.needs_a_person,
            "reason": qubit.reason,
            "lacks": lacks(qubit, lab.tasks) if target in report.needs_a_person else [],
            "wrong": [each for each in wrong if each.startswith(f"qubit {target}:")],
        }
        for target, qubit in report.qubits.items()
    }
    run = {"plan": plan, "shots": shots, "seed": seed}
    return run | {"chip_seconds": report.chip_seconds, "qubits": qubits}


def lacks(qubit, tasks):
    """What an escalation fails to tell. Advice is the task's own note on what was seen."""
    seen = _WHAT_WAS_SEEN.search(qubit.reason)
    entry = seen and tasks[seen[1]].knowledge.next_action(seen[2])
    has = {
        "what was seen": seen,
        "a failure class": qubit.failure_class,
        "advice": entry and entry.note and entry.note.strip() in qubit.reason,
    }
    return [part for part, is_there in has.items() if not is_there]


def _qubits(runs):
    return [qubit for run in runs for qubit in run["qubits"].values()]


def yield_of(runs):
    savable = [qubit["passed"] for qubit in _qubits(runs) if qubit["recoverable"]]
    return sum(savable) / len(savable)


def problems(runs):
    """Each wrong commit, lost qubit and incomplete escalation."""
    for run in runs:
        for target, qubit in run["qubits"].items():
            where = f"seed {run['seed']}, qubit {target} ({qubit['fault']})"
            yield from (f"{where}: wrong commit: {each}" for each in qubit["wrong"])
            if qubit["lacks"]:
                yield f"{where}: lacks {' and '.join(qubit['lacks'])}: {qubit['reason']}"
            if qubit["recoverable"] and not qubit["passed"]:
                yield f"{where}: not saved: {qubit['reason']}"


def meets_targets(runs):
    is_clean = not any(qubit["wrong"] or qubit["lacks"] for qubit in _qubits(runs))
    return is_clean and yield_of(runs) >= LEAST_YIELD


def table(runs):
    by_fault = defaultdict(list)
    for qubit in _qubits(runs):
        by_fault[not qubit["recoverable"], qubit["fault"] != "none", qubit["fault"]].append(qubit)
    rows = [
        "| Fault | Recoverable | Qubits | Passed | Escalated | Wrong commits |",
        "|---" * 6 + "|",
    ]
    for (is_lost, _, fault), qubits in sorted(by_fault.items()):
        passed, wrong = sum(q["passed"] for q in qubits), sum(len(q["wrong"]) for q in qubits)
        rows.append(
            f"| `{fault}` | {'no' if is_lost else 'yes'} | {len(qubits)} | {passed} "
            f"| {len(qubits) - passed} | {wrong} |"
        )
    return "\n".join(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plan", choices=PLANS, help="both by default")
    parser.add_argument("--shots", choices=SHOTS, help="both by default")
    parser.add_argument("--seeds", default="0-19", help="one seed, or FIRST-LAST")
    parser.add_argument("--out", type=Path)
    parser.add_argument("--merge", type=Path, nargs="+", help="report on these, and run nothing")
    options = parser.parse_args()
    lines = [line for path in options.merge or () for line in path.read_text().splitlines()]
    first, _, last = options.seeds.partition("-")
    plans = () if options.merge else [options.plan] if options.plan else PLANS
    for plan, shots in product(plans, [options.shots] if options.shots else SHOTS):
        for seed in range(int(first), int(last or first) + 1):
            lines.append(json.dumps(run_seed(plan, seed, shots=shots)))
            if options.out:
                with options.out.open("a") as out:
                    out.write(lines[-1] + "\n")
    by_plan = defaultdict(dict)
    for run in map(json.loads, lines):
        by_plan[run["plan"], run["shots"]][run["seed"]] = run
    all_met = bool(by_plan)
    for (plan, shots), by_seed in by_plan.items():
        runs = list(by_seed.values())
        wrong = sum(len(qubit["wrong"]) for qubit in _qubits(runs))
        print(
            f"`{plan}` on {len(runs)} simulated chips with {shots} shots: {wrong} wrong commits, "
            f"and {yield_of(runs):.2%} of the healthy and recoverable qubits passed.\n"
        )
        print(table(runs), "", *problems(runs), "", sep="\n")
        all_met &= meets_targets(runs)
    sys.exit(not all_met)


if __name__ == "__main__":
    main()
