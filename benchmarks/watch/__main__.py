"""Watches drifting twins, and sets the time in spec beside the periodic baseline.

python -m benchmarks.watch [--chip twin-16] [--seeds 0-9] [--hours 72] [--plan tuneup] [--faults F]
python -m benchmarks.watch --no-drift --hours 24
python -m benchmarks.watch --merge FILE...

It fails on a wrong commit, or on more than 2 % of the time. With drift it also fails under 99.5 %
of qubit-hours in spec, if the baseline is not out of spec five times as long, or if the median jump
of about 300 kHz takes over 10 minutes to mend. Without drift it fails on any commit.

`--out FILE` appends each run as a line of JSON, so that seeds can be split between processes.
"""

import math
import sys
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from statistics import fmean, median

import psutil

from benchmarks import faults
from benchmarks.watch.periodic import periodic_out_of_spec_hours
from qubitune.hardware.twin.chips import TWIN_SIZES
from qubitune.model.chip import is_coupling

SHARE, LEAST_IN_SPEC, LEAST_GAIN, MOST_MINUTES = 0.02, 0.995, 5, 10
JUMPS_KHZ = 250, 350


@contextmanager
def memory_samples_mb():
    samples, is_over = [], threading.Event()

    def sample():
        while not is_over.wait(1.0):
            samples.append(psutil.Process().memory_info().rss / 1e6)

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield samples
    finally:
        is_over.set()


def run_one(options, seed):
    with faults.twin_lab(options.chip, seed, options.faults) as lab:
        tuneup = lab.run("tuneup", options.targets, quiet=True)
        if options.plan == "full":
            lab.run("couplings", options.targets, quiet=True)
        started_s = time.process_time()
        with memory_samples_mb() as memory_mb:
            report = lab.watch(
                options.targets, hours=options.hours, drift=options.drift, quiet=True
            )
        cpu_s = time.process_time() - started_s
        qubits = [target for target in report.targets if not is_coupling(target)]
        periodic = [
            periodic_out_of_spec_hours(
                lab.backend, qubits, report.hours, tuneup.chip_seconds, share
            )
            for share in (SHARE, report.chip_share)
        ]
    faulty = f", with `--faults {options.faults:g}`" * bool(options.faults)
    return {
        "what": f"{options.hours:g} h of `{options.chip}` after `{options.plan}`{faulty}",
        "seed": seed,
        "drift": options.drift,
        "cpu_s": cpu_s,
        "memory_mb": memory_mb,
        "periodic_hours": periodic,
        **report.to_json(),
    }


def report_runs(what, runs):
    """Prints the figures, and says whether they meet their targets."""
    truths, drifts = [run["truth"] for run in runs], runs[0]["drift"]
    wrong = [line for truth in truths for line in truth["wrong"]]
    shares = [run["chip_share"] for run in runs]
    in_spec = [truth["in_spec_share"] for truth in truths]
    probes, commits = (sum(run[key] for run in runs) for key in ("probes", "commits"))
    print(
        f"{what}, drift {'on' if drifts else 'off'}, on {len(runs)} simulated chips: "
        f"{fmean(in_spec):.3%} of qubit-hours in spec (worst chip {min(in_spec):.3%}), in "
        f"{fmean(shares):.2%} of the time (most {max(shares):.2%}). {probes} probes and {commits} "
        f"commits, {len(wrong)} of them wrong. "
        f"A run took {fmean(run['cpu_s'] for run in runs):.0f} s of CPU.",
        *wrong,
        sep="\n",
    )
    _print_memory(runs[0]["memory_mb"])
    _print_couplings([each for truth in truths for each in truth["couplings"]])
    is_safe = not wrong and max(shares) <= SHARE
    if not drifts:
        return is_safe and not commits
    gain, minutes = _gain_over_periodic(runs), _minutes_to_mend(truths)
    return (
        is_safe
        and fmean(in_spec) >= LEAST_IN_SPEC
        and gain >= LEAST_GAIN
        and minutes <= MOST_MINUTES
    )


def _gain_over_periodic(runs):
    ours = sum(run["truth"]["out_of_spec_qubit_hours"] for run in runs)
    granted, used = map(sum, zip(*(run["periodic_hours"] for run in runs), strict=True))
    gains = [each / ours if ours else math.inf for each in (granted, used)]
    print(
        f"Qubit-hours out of spec: {ours:.1f}. Periodic tune-ups have {granted:.1f} in the share "
        f"granted ({gains[0]:.1f} times), and {used:.1f} in the share used ({gains[1]:.1f} times)."
    )
    return gains[0]


def _minutes_to_mend(truths):
    minutes = [
        math.inf if jump["mended_after_minutes"] is None else jump["mended_after_minutes"]
        for truth in truths
        for jump in truth["jumps"]
        if JUMPS_KHZ[0] <= abs(jump["size_khz"]) <= JUMPS_KHZ[1]
    ]
    if not minutes:
        print("No jump was of about 300 kHz, so this run is too short to judge.")
        return math.inf
    print(
        f"{len(minutes)} jumps of {JUMPS_KHZ[0]} to {JUMPS_KHZ[1]} kHz were mended in a median of "
        f"{median(minutes):.1f} minutes, and at most {max(minutes):.1f}."
    )
    return median(minutes)


def _print_memory(samples_mb):
    if (fifth := len(samples_mb) // 5) > 0:
        peaks = (max(samples_mb[part * fifth : (part + 1) * fifth]) for part in range(5))
        print("Peak memory by fifths of the first run, MB:", *(f"{peak:.0f}" for peak in peaks))


def _print_couplings(samples):
    by_span = defaultdict(list)
    for sample in samples:
        by_span[math.ceil(sample["hour"] / 12) * 12].append(sample)
    if by_span:
        print(
            "\n| Up to hour | Median error | Its coherence limit | Worst error |\n"
            + "|---" * 4
            + "|"
        )
    for hour, own in sorted(by_span.items()):
        error, limit = (
            fmean(each[f"median_{key}"] for each in own)
            for key in ("gate_error", "coherence_limit")
        )
        worst = max(each["worst_gate_error"] for each in own)
        print(f"| {hour} | {error:.2e} | {limit:.2e} | {worst:.2e} |")


def main():
    parser = faults.parser_of(__doc__, "0-9")
    parser.add_argument("--chip", choices=TWIN_SIZES, default="twin-16")
    parser.add_argument("--hours", type=float, default=72.0)
    parser.add_argument("--plan", choices=("tuneup", "full"), default="tuneup")
    parser.add_argument("--faults", type=float, default=0.0)
    parser.add_argument("--targets")
    parser.add_argument("--no-drift", dest="drift", action="store_false")
    options = parser.parse_args()
    by_kind = defaultdict(dict)
    for run in faults.gathered(options, (run_one(options, seed) for seed in options.seeds)):
        by_kind[run["what"], run["drift"]][run["seed"]] = run
    met = [report_runs(what, list(by_seed.values())) for (what, _), by_seed in by_kind.items()]
    sys.exit(not (met and all(met)))


if __name__ == "__main__":
    main()
