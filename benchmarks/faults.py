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
import math
import re
import sys
import tempfile
from collections import defaultdict
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import qubitune
from qubitune.hardware.twin.chips import twin_chip
from qubitune.hardware.twin.truth import limit_of
from qubitune.model.chip import target_phrase

PLANS = ("tuneup", "bringup")
SHOTS = ("ordered", "unordered")
LEAST_YIELD = 0.99
_WHAT_WAS_SEEN = re.compile(r"(\w+) ended in (\w+): \w")


@contextmanager
def twin_lab(chip, seed, faults, shots="ordered", placed=(), options=(), **changes):
    chip = twin_chip(chip).model_dump(mode="json", exclude_defaults=True) | changes
    chip["backend"]["options"] = {
        "ordered_shots": shots == "ordered",
        "placed_faults": list(placed),
        **dict(options),
    }
    with (
        tempfile.TemporaryDirectory() as state,
        qubitune.Lab(chip, seed=seed, faults=faults, state=state, use_ray=False) as lab,
    ):
        yield lab


def outcomes(lab, report):
    """By target. One that was skipped has seen nothing to tell."""
    wrong, stopped = lab.wrong_commits(report), report.needs_a_person
    return {
        target: {
            "fault": own.truth["fault"] or "none",
            "recoverable": own.truth["recoverable"],
            "passed": target not in stopped,
            "reason": own.reason,
            "lacks": lacks(own, lab.tasks) if target in stopped and own.jobs else [],
            "wrong": [each for each in wrong if each.startswith(f"{target_phrase(target)}:")],
        }
        for target, own in report.targets.items()
    }


def run_seed(plan, seed, chip="twin-64", faults=0.25, targets=None, shots="ordered", placed=()):
    with twin_lab(chip, seed, faults, shots, placed) as lab:
        report = lab.run(plan, targets, quiet=True)
        qubits = outcomes(lab, report)
    run = {"plan": plan, "shots": shots, "seed": seed}
    return run | {"chip_seconds": report.chip_seconds, "qubits": qubits, "used": used_of(report)}


def used_of(report):
    """By parameter, each value's distance from the truth, as a share of its limit."""
    used = defaultdict(list)
    for own in report.qubits.values():
        for name in own.committed.keys() & own.truth.keys():
            if math.isfinite(limit := limit_of(name, own.truth[name])):
                used[name].append((own.committed[name] - own.truth[name]) / limit)
    return used


def margin_table(runs):
    """A wrong commit is too rare to count, so this shows how near each parameter comes to one."""
    rows = ["| Share of the limit | Values | Mean | RMS | Largest |", "|---" * 5 + "|"]
    for name in sorted({name for run in runs for name in run["used"]}):
        used = [each for run in runs for each in run["used"].get(name, ())]
        mean, rms = sum(used) / len(used), math.hypot(*used) / math.sqrt(len(used))
        largest = max(used, key=abs)
        rows.append(f"| `{name}` | {len(used)} | {mean:+.2f} | {rms:.2f} | {largest:+.2f} |")
    return "\n".join(rows)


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


def all_of(runs, kind="qubits"):
    return [outcome for run in runs for outcome in run[kind].values()]


def yield_of(runs, kind="qubits"):
    savable = [each["passed"] for each in all_of(runs, kind) if each["recoverable"]]
    return sum(savable) / len(savable)


def problems(runs, kind="qubits"):
    """Each wrong commit, lost target and incomplete escalation."""
    for run in runs:
        for target, qubit in run[kind].items():
            where = f"seed {run['seed']}, {target_phrase(target)} ({qubit['fault']})"
            yield from (f"{where}: wrong commit: {each}" for each in qubit["wrong"])
            if qubit["lacks"]:
                yield f"{where}: lacks {' and '.join(qubit['lacks'])}: {qubit['reason']}"
            if qubit["recoverable"] and not qubit["passed"]:
                yield f"{where}: not saved: {qubit['reason']}"


def meets_targets(runs, kind="qubits", least_yield=LEAST_YIELD):
    is_clean = not any(qubit["wrong"] or qubit["lacks"] for qubit in all_of(runs, kind))
    return is_clean and yield_of(runs, kind) >= least_yield


def table(runs, kind="qubits"):
    by_fault = defaultdict(list)
    for qubit in all_of(runs, kind):
        by_fault[not qubit["recoverable"], qubit["fault"] != "none", qubit["fault"]].append(qubit)
    rows = [
        f"| Fault | Recoverable | {kind.title()} | Passed | Escalated | Wrong commits |",
        "|---" * 6 + "|",
    ]
    for (is_lost, _, fault), qubits in sorted(by_fault.items()):
        passed, wrong = sum(q["passed"] for q in qubits), sum(len(q["wrong"]) for q in qubits)
        rows.append(
            f"| `{fault}` | {'no' if is_lost else 'yes'} | {len(qubits)} | {passed} "
            f"| {len(qubits) - passed} | {wrong} |"
        )
    return "\n".join(rows)


def parser_of(description, seeds):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seeds", default=seeds, type=_seeds, help="one seed, or FIRST-LAST")
    parser.add_argument("--out", type=Path)
    parser.add_argument("--merge", type=Path, nargs="+", help="report on these, and run nothing")
    return parser


def _seeds(text):
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def gathered(options, runs):
    """The runs of the files to merge, or else these, each written as soon as it ends."""
    if options.merge:
        return [json.loads(line) for at in options.merge for line in at.read_text().splitlines()]
    done = []
    for run in runs:
        done.append(run)
        if options.out:
            with options.out.open("a") as out:
                out.write(json.dumps(run) + "\n")
    return done


def main():
    parser = parser_of(__doc__, "0-19")
    parser.add_argument("--plan", choices=PLANS, help="both by default")
    parser.add_argument("--shots", choices=SHOTS, help="both by default")
    options = parser.parse_args()
    plans = [options.plan] if options.plan else PLANS
    wanted = product(plans, [options.shots] if options.shots else SHOTS, options.seeds)
    by_plan = defaultdict(dict)
    for run in gathered(options, (run_seed(p, seed, shots=s) for p, s, seed in wanted)):
        by_plan[run["plan"], run["shots"]][run["seed"]] = run
    all_met = bool(by_plan)
    for (plan, shots), by_seed in by_plan.items():
        runs = list(by_seed.values())
        wrong = sum(len(qubit["wrong"]) for qubit in all_of(runs))
        print(
            f"`{plan}` on {len(runs)} simulated chips with {shots} shots: {wrong} wrong commits, "
            f"and {yield_of(runs):.2%} of the healthy and recoverable qubits passed.\n"
        )
        print(table(runs), "", *problems(runs), "", sep="\n")
        all_met &= meets_targets(runs)
    print(margin_table([run for by_seed in by_plan.values() for run in by_seed.values()]))
    sys.exit(not all_met)


if __name__ == "__main__":
    main()
