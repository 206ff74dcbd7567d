"""The simulated chip time of `tuneup` on `twin-64` with qubits that play together.

python -m benchmarks.joining [--seeds 0-4] [--out FILE]
python -m benchmarks.joining --merge FILE...

Each seed's chip is tuned up from its stale values three times over: joined by the survey that it
starts with, without joining, and joined by a survey that is measured first. The first two are then
repeated, from the values that they stored.
With --strict it is also joined under QDash's stricter box rule.
It fails on a wrong commit, a qubit that does not pass, a chip time over its target, a value that
differs between together and alone, or a pair that is joined against its survey.
"""

import math
import statistics
import sys
from collections import defaultdict
from itertools import combinations

from benchmarks import baselines
from benchmarks.faults import gathered, parser_of, twin_lab
from qubitune.model.crosstalk import MOST_CROSSTALK, Sensitivity

MOST_JOINED_SECONDS, MOST_ALONE_SECONDS = 57.0, 120.0
COMPARED = (
    *("qubit_frequency", "control_amplitude", "hpi_amplitude", "drag_hpi_amplitude"),
    *("drag_pi_amplitude", "drag_hpi_beta", "t1", "t2_echo", "t2_star", "thermal_population"),
    *("average_readout_fidelity", "average_gate_fidelity"),
)
GATE_TASKS = "CreateHPIPulse", "CreateDRAGHPIPulse", "CreateDRAGPIPulse"
# In the errors of a difference. Each limit is at least 4.5 errors of one value.
_MOST_MEAN, _MOST_RMS = 0.5, 1.3


def run_seed(seed, with_strict):
    seconds, problems = {}, []

    def run(lab, plan, name):
        report = lab.run(plan, quiet=True)
        seconds[name] = report.chip_seconds
        stopped = (f"qubit {q}: {own.reason}" for q, own in report.needs_a_person.items())
        problems.extend(f"{name}: {each}" for each in (*lab.wrong_commits(report), *stopped))
        return report

    with twin_lab(baselines.CHIP, seed, 0.0) as lab:
        together = run(lab, "tuneup", "joined")
        strong, offenders = strong_pairs(lab)
        problems += [f"qubits {a} and {b} played their gates together" for a, b in offenders]
        run(lab, "tuneup", "joined, a second time")
    with twin_lab(baselines.CHIP, seed, 0.0, conflicts={"join": False}) as lab:
        alone = run(lab, "tuneup", "not joined")
        run(lab, "tuneup", "not joined, a second time")
    with twin_lab(baselines.CHIP, seed, 0.0, conflicts={"join": False}) as lab:
        run(lab, "survey", "survey")
        lab.close()
        with type(lab)(lab.chip, state=lab.storage.directory, use_ray=False, join=True) as surveyed:
            run(surveyed, "tuneup", "joined after it")
    if with_strict:
        with twin_lab(baselines.CHIP, seed, 0.0, conflicts={"mixed_box_classes": True}) as lab:
            run(lab, "tuneup", "joined, stricter box rule")
    found = {"seed": seed, "seconds": seconds, "problems": problems, "strong_pairs": len(strong)}
    return found | {"differences": differences(together, alone)}


def strong_pairs(lab):
    """The pairs with too much drive crosstalk for gates, and those of them that played at once."""
    most = MOST_CROSSTALK[Sensitivity.GATE][0]
    strong = {
        frozenset((qubit, mate))
        for qubit, stored in lab.calibrations().items()
        if qubit in lab.chip.qubits
        for mate, size in stored.values["drive_crosstalk"].by_qubit.items()
        if size > most
    }
    jobs = [job for task in GATE_TASKS for r in lab.results(task=task, limit=500) for job in r.jobs]
    assert len(jobs) >= len(GATE_TASKS) * len(lab.chip.qubits)
    at_once = {
        frozenset((a.target, b.target))
        for a, b in combinations(jobs, 2)
        if a.start_s < b.end_s and b.start_s < a.end_s
    }
    return strong, strong & at_once


def differences(together, alone):
    """By parameter, each qubit's two values apart, in the errors of their difference."""
    found = defaultdict(list)
    for qubit, one in together.qubits.items():
        other = alone.qubits[qubit]
        for name in (n for n in COMPARED if n in one.committed and n in other.committed):
            error = math.hypot(one.errors[name], other.errors[name])
            found[name].append((one.committed[name] - other.committed[name]) / error)
    return found


def print_times(runs, all_at_once_s):
    """Whether they meet their targets."""
    for run in runs:
        own = run["seconds"]
        own["survey and tune-up"] = own["survey"] + own["joined after it"]
    most_s = {"joined": MOST_JOINED_SECONDS, "not joined": MOST_ALONE_SECONDS}
    most_s["survey and tune-up"], all_met = all_at_once_s, True
    print("| Simulated chip seconds |", *(f"{run['seed']} |" for run in runs), "Target |")
    print("|---" * (len(runs) + 2) + "|")
    for name in runs[0]["seconds"]:
        row = [run["seconds"][name] for run in runs]
        target = f"{most_s[name]:.0f}" if name in most_s else ""
        print(f"| {name} |", *(f"{each:.1f} |" for each in row), f"{target} |")
        all_met &= max(row) <= most_s.get(name, math.inf)
    return all_met


def print_agreement(runs):
    """Whether the values agree."""
    print(
        "\n| Together less alone, in sigmas | Values | Mean | RMS | Largest |\n" + "|---" * 5 + "|"
    )
    all_met = True
    for name in COMPARED:
        sigmas = [each for run in runs for each in run["differences"][name]]
        mean, rms = statistics.fmean(sigmas), math.hypot(*sigmas) / math.sqrt(len(sigmas))
        largest = max(map(abs, sigmas))
        print(f"| `{name}` | {len(sigmas)} | {mean:+.2f} | {rms:.2f} | {largest:.1f} |")
        all_met &= abs(mean) < _MOST_MEAN and rms < _MOST_RMS
    return all_met


def main():
    parser = parser_of(__doc__, "0-4")
    parser.add_argument("--strict", action="store_true")
    options = parser.parse_args()
    runs = gathered(options, (run_seed(seed, options.strict) for seed in options.seeds))
    fixed = baselines.default_settings(baselines.twin_qubits(0))
    are_met = print_times(runs, sum(baselines.job_seconds(fixed))), print_agreement(runs)
    problems = [f"seed {run['seed']}, {each}" for run in runs for each in run["problems"]]
    print(f"\n{sum(run['strong_pairs'] for run in runs)} pairs had too much crosstalk for gates.")
    print(f"Problems: {len(problems)}", *problems, sep="\n")
    sys.exit(bool(problems) or not all(are_met))


if __name__ == "__main__":
    main()
