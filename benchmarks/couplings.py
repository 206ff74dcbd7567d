"""Calibrates the couplings of twins, and sets the gates beside the truth and the baselines.

python -m benchmarks.couplings [--chip twin-16] [--seeds 0-9] [--shots ordered] [--out FILE]
python -m benchmarks.couplings --baselines [--chip twin-16] [--seeds 0] [--out FILE]
python -m benchmarks.couplings --merge FILE...

The first runs `full` with `--faults 0.2`. It fails on a wrong commit, on a yield under 98 % of the
couplings that can be saved, and on an escalation that does not explain itself.

The second runs `tuneup` and then `couplings` on a chip without faults, once with the direction left
to the tasks and once with Qubex's. It plays Qubex's procedure on the same tuned qubits. It fails
unless the median error is at most 0.8 of Qubex's, in a tenth of QDash's chip time.

Each run is appended to FILE as a line of JSON, so that seeds can be split between processes.
"""

import math
import sys
from collections import defaultdict
from itertools import compress
from statistics import fmean, median

from benchmarks import faults
from benchmarks.couplings_baselines import QubexProcedure, lower_first, qdash_chip_seconds
from qubitune.hardware.twin.chips import TWIN_SIZES, twin_chip
from qubitune.hardware.twin.truth import true_values
from qubitune.model.chip import keyed, qubits_of

KINDS = ("qubits", "couplings")
ZZ, LARGE_ZZ_MHZ = "static_zz_interaction", 2.0
FAULTS, LEAST_YIELD = 0.2, 0.98
MOST_ERROR_RATIO, MOST_TIME_RATIO = 0.8, 0.1


def run_full(chip, seed, shots="ordered", targets=None, share=FAULTS, placed=()):
    with faults.twin_lab(chip, seed, share, shots, placed) as lab:
        report = lab.run("full", targets, quiet=True)
        outcomes = faults.outcomes(lab, report)
        for coupling in report.couplings:
            outcomes[coupling]["zz_mhz"] = true_values(lab.backend, coupling, {ZZ: 0}, {}, {}).get(
                ZZ
            )
    gates = _gates(report)
    return {
        "what": f"`full` on `{chip}` with {shots} shots",
        "seed": seed,
        "chip_seconds": report.chip_seconds,
        "qubits": {qubit: outcomes[qubit] for qubit in report.qubits},
        "couplings": {each: outcomes[each] | gates[each] for each in report.couplings},
    }


def _gates(report):
    return {
        coupling: {
            "gate_error": own.truth.get("gate_error"),
            "coherence_limit": own.truth.get("coherence_limit"),
            "stored_fidelity": own.committed.get("zx90_gate_fidelity"),
            "seconds": sum(end - start for start, end in own.jobs),
        }
        for coupling, own in report.couplings.items()
    }


def run_baselines(chip, seed, shots="ordered", targets=None):
    def calibrated(**changes):
        with faults.twin_lab(chip, seed, 0.0, shots, **changes) as lab:
            lab.run("tuneup", targets, quiet=True)
            values = {qubit: stored.numbers for qubit, stored in lab.stored().items()}
            return lab.run("couplings", targets, quiet=True), values, lab.backend

    best, values, twin = calibrated()
    pairs = [lower_first(coupling, values) for coupling in twin_chip(chip).coupling_ids]
    listed = calibrated(couplings=pairs, coupling_direction="listed")[0]
    return {
        "what": f"Baselines on `{chip}` with {shots} shots",
        "seed": seed,
        "chip_seconds": best.chip_seconds,
        "qdash_seconds": qdash_chip_seconds(twin_chip(chip)),
        "errors": {
            "our direction": [gate["gate_error"] for gate in _gates(best).values()],
            "Qubex's direction": [gate["gate_error"] for gate in _gates(listed).values()],
            "Qubex": [qubex_gate(twin, each, values).get("gate_error") for each in best.couplings],
        },
    }


def qubex_gate(twin, coupling, values):
    """The truth about the gate that Qubex would store, if it stores one."""
    stored = gate = QubexProcedure(twin, coupling, values).calibrate()
    if gate is None:
        return {}
    for qubit in qubits_of(coupling):
        stored = stored | keyed(qubit, values[qubit])
    return true_values(twin, coupling, gate, {}, {}, stored)


def report_full(what, runs):
    """Prints the figures, and says whether they meet their targets."""
    couplings = faults.all_of(runs, "couplings")
    wrong = sum(len(each["wrong"]) for kind in KINDS for each in faults.all_of(runs, kind))
    passed = [each for each in couplings if each["passed"]]
    excess = [each["gate_error"] / each["coherence_limit"] - 1 for each in passed]
    print(
        f"{what}, on {len(runs)} simulated chips with {len(couplings)} couplings: {wrong} wrong "
        f"commits, and {faults.yield_of(runs, 'couplings'):.1%} of those that can be saved passed. "
        f"The median gate errs by {median(each['gate_error'] for each in passed):.2e}, and is "
        f"{median(excess):.1%} over its coherence limit. A coupling took "
        f"{fmean(each['seconds'] for each in couplings if each['seconds']):.1f} s of chip time, "
        f"and the whole plan {fmean(run['chip_seconds'] for run in runs):.0f} s.\n"
    )
    for is_large, words in ((False, "under"), (True, "over")):
        own = [
            each["passed"]
            for each in couplings
            if each["recoverable"] and (abs(each["zz_mhz"]) > LARGE_ZZ_MHZ) == is_large
        ]
        print(f"With a static ZZ {words} {LARGE_ZZ_MHZ:g} MHz, {sum(own)} of {len(own)} passed.")
    problems = (line for kind in KINDS for line in faults.problems(runs, kind))
    print("", faults.table(runs, "couplings"), "", *problems, "", sep="\n")
    return not wrong and faults.meets_targets(runs, "couplings", LEAST_YIELD)


def report_baselines(what, runs):
    """A coupling without a gate counts as the worst. Ours are also set beside Qubex's on only those
    couplings on which it stored one."""
    errors = {
        name: [each or math.inf for run in runs for each in run["errors"][name]]
        for name in runs[0]["errors"]
    }
    has_qubex = [math.isfinite(each) for each in errors["Qubex"]]
    shared = {name: median(compress(own, has_qubex)) for name, own in errors.items()}
    print(f"{what}, on {len(runs)} simulated chips with {len(has_qubex)} couplings:\n")
    print("| Calibrated by | Gates | Median error | Where Qubex has a gate | Over Qubex's there |")
    print("|---" * 5 + "|")
    for name, own in errors.items():
        print(
            f"| {name} | {sum(map(math.isfinite, own))} | {median(own):.2e} | {shared[name]:.2e} "
            f"| {shared[name] / shared['Qubex']:.2f} |"
        )
    ours, theirs = (fmean(run[key] for run in runs) for key in ("chip_seconds", "qdash_seconds"))
    print(f"\nThe couplings took {ours:.0f} s, or {ours / theirs:.1%} of QDash's {theirs:.0f} s.\n")
    is_better = shared["our direction"] <= MOST_ERROR_RATIO * shared["Qubex"]
    return is_better and ours <= MOST_TIME_RATIO * theirs


def main():
    parser = faults.parser_of(__doc__, "0-9")
    parser.add_argument("--chip", choices=TWIN_SIZES, default="twin-16")
    parser.add_argument("--shots", choices=faults.SHOTS, default="ordered")
    parser.add_argument("--targets", help="only these qubits, and the couplings among them")
    parser.add_argument("--baselines", action="store_true")
    options = parser.parse_args()
    run_one = run_baselines if options.baselines else run_full
    wanted = (run_one(options.chip, seed, options.shots, options.targets) for seed in options.seeds)
    by_kind = defaultdict(dict)
    for run in faults.gathered(options, wanted):
        by_kind[run["what"], "errors" in run][run["seed"]] = run
    met = [
        (report_baselines if compares else report_full)(what, list(by_seed.values()))
        for (what, compares), by_seed in by_kind.items()
    ]
    sys.exit(not (met and all(met)))


if __name__ == "__main__":
    main()
