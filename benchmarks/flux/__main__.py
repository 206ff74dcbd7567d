"""Brings up faulty tunable twins and their CZ gates, and sets the outcome beside the truth.

python -m benchmarks.flux [--seeds 0-9] [--shots ordered] [--stale-biases] [--out FILE]
python -m benchmarks.flux --merge FILE...

Each seed runs `bringup` and then `couplings` on `twin-flux-16` with `--faults 0.2`. Every bias
starts at zero, as on a new chip, unless `--stale-biases`. It fails on a wrong commit, on a yield
under 98 % of the qubits or of the couplings that can be saved, and on an escalation that does not
explain itself.

It also fails if flux takes over a fifth of the chip time of Qibocal's example sweeps. Ours is all
of `couplings`, and each moment of `bringup` at which any qubit plays a task that moves its flux.
"""

import sys
from collections import Counter
from contextlib import closing
from statistics import fmean, median

from benchmarks import faults
from benchmarks.flux.baselines import qibocal_chip_seconds
from qubitune.engine.records.journal import load_session
from qubitune.engine.watch.watch_session import played_seconds
from qubitune.hardware.twin.chips import twin_chip

CHIP, FAULTS, LEAST_YIELD, MOST_TIME_RATIO = "twin-flux-16", 0.2, 0.98, 0.2
KINDS = ("qubits", "couplings")


def run_seed(seed, shots="ordered", zero_biases=True, targets=None):
    with faults.twin_lab(CHIP, seed, FAULTS, shots, options={"zero_biases": zero_biases}) as lab:
        bringup = lab.run("bringup", targets, quiet=True)
        qubits = faults.outcomes(lab, bringup)
        gates = lab.run("couplings", targets, quiet=True)
        couplings = faults.outcomes(lab, gates)
        actions = _actions(lab, bringup)
        of_flux = [a for a in actions if lab.tasks[a.proposal.task_name].spec.moves_flux]
        by_task = Counter()
        for action in (*of_flux, *_actions(lab, gates)):
            by_task[action.proposal.task_name] += sum(job.seconds for job in action.own_jobs)
    for coupling, own in gates.couplings.items():
        couplings[coupling] |= {n: own.truth.get(n) for n in ("gate_error", "coherence_limit")}
    return {
        "seed": seed,
        "qubits": qubits,
        "couplings": couplings,
        "bringup_seconds": bringup.chip_seconds,
        "flux_seconds": played_seconds(of_flux),
        "couplings_seconds": gates.chip_seconds,
        "task_seconds": by_task,
    }


def _actions(lab, report):
    with closing(lab.storage.open_to_read()) as ledger:
        return list(load_session(ledger, report.session_id)[0].actions.values())


def report_runs(runs):
    """Prints the figures, and says whether they meet their targets."""
    for kind in KINDS:
        own = faults.all_of(runs, kind)
        savable = [each["passed"] for each in own if each["recoverable"]]
        wrong = sum(len(each["wrong"]) for each in own)
        print(
            f"Of {len(own)} simulated {kind}: {wrong} wrong commits, and {sum(savable)} of the "
            f"{len(savable)} that can be saved passed ({fmean(savable):.1%}).\n"
        )
        print(faults.table(runs, kind), "", *faults.problems(runs, kind), "", sep="\n")
    passed = [each for each in faults.all_of(runs, "couplings") if each["passed"]]
    error, limit = (median(each[n] for each in passed) for n in ("gate_error", "coherence_limit"))
    print(f"The median gate errs by {error:.2e}, and the median coherence limit is {limit:.2e}.\n")
    tasks = sum((Counter(run["task_seconds"]) for run in runs), Counter())
    print("| Task | Chip seconds a chip, summed over its targets |\n|---|---|")
    print(*(f"| {task} | {seconds / len(runs):.0f} |" for task, seconds in tasks.items()), sep="\n")
    whole, flux, gates = (
        fmean(run[f"{part}_seconds"] for run in runs) for part in ("bringup", "flux", "couplings")
    )
    theirs = qibocal_chip_seconds(twin_chip(CHIP))
    print(
        f"\n`bringup` took {whole:.0f} s, {flux:.0f} s of them with flux, and `couplings` "
        f"{gates:.0f} s. That is {(flux + gates) / theirs:.1%} of Qibocal's {theirs:.0f} s."
    )
    is_quick = flux + gates <= MOST_TIME_RATIO * theirs
    return is_quick and all(faults.meets_targets(runs, kind, LEAST_YIELD) for kind in KINDS)


def main():
    parser = faults.parser_of(__doc__, "0-9")
    parser.add_argument("--shots", choices=faults.SHOTS, default="ordered")
    parser.add_argument("--stale-biases", action="store_true")
    options = parser.parse_args()
    wanted = (run_seed(seed, options.shots, not options.stale_biases) for seed in options.seeds)
    runs = faults.gathered(options, wanted)
    sys.exit(not (runs and report_runs(runs)))


if __name__ == "__main__":
    main()
