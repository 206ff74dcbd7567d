"""Right, wrong and time per trace, for qubitune's analysis and the peers' fits.

    python -m benchmarks.fits [--traces 192] [--seed 1] [--no-peers] [--harsh 0] [--measured FOLDER]

docs/analysis.md says how to install the peers.
"""

import argparse
import os
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.fits.harsh import HARSH, harsh
from benchmarks.fits.traces import SOURCES, Case, measured, simulated
from qubitune.tasks.analysis import analyze, analyze_many

BATCH = 64
Call = Callable[[], float | None]
Adapters = Mapping[str, Callable[[Case], Call]]


@dataclass
class Tally:
    cases: list[Case] = field(default_factory=list)
    values: list[float | None] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)

    def add(self, case: Case, call: Call) -> None:
        started = time.process_time()
        try:
            value = call()
        except Exception:  # A peer's fit may fail in any way, which counts as a refusal.
            if isinstance(call, partial):
                raise
            value = None
        self.seconds.append(time.process_time() - started)
        self.cases.append(case)
        self.values.append(value if value is not None and np.isfinite(value) else None)

    @property
    def mean_ms(self) -> float:
        return 1e3 * float(np.mean(self.seconds))

    def __str__(self) -> str:
        pairs = zip(self.cases, self.values, strict=True)
        taken = [(case.good, case.is_right(value)) for case, value in pairs if value is not None]
        right = sum(good and is_right for good, is_right in taken)
        wrong = sum(not is_right for _, is_right in taken)
        good = sum(case.good for case in self.cases)
        return (
            f"{right}/{good} ({right / max(good, 1):.1%}) | "
            f"{wrong}/{len(self.cases)} ({wrong / len(self.cases):.2%}) | "
            f"{self.mean_ms:.2f} | {1e3 * np.median(self.seconds):.2f}"
        )


def _value(case: Case) -> float | None:
    return analyze(case.kind, case.x, case.signal).value


def _compare(cases: Sequence[Case], adapters: Adapters, tallies: Mapping[str, Tally]) -> None:
    """The fitters take turns on short runs of traces, so that a change of load hits all alike."""
    for name, adapter in adapters.items():
        for case in cases:
            tallies[name].add(case, adapter(case))


def _merged(tallies: Sequence[Tally]) -> Tally:
    whole = Tally()
    for tally in tallies:
        whole.cases += tally.cases
        whole.values += tally.values
        whole.seconds += tally.seconds
    return whole


def _print_rows(label: str, tallies: Mapping[str, Tally], batch_ms: float = 0.0) -> None:
    # A peer's median against our mean, since a few runaway fits own a peer's mean.
    peers = [1e3 * np.median(t.seconds) for name, t in tallies.items() if name != "qubitune"]
    for name, tally in tallies.items():
        if not any(tally.values):
            raise RuntimeError(f"{name} gave no value for {label}, so it is being called wrongly")
        batch = speed = ""
        if name == "qubitune":
            batch = f"{batch_ms:.2f}" if batch_ms else ""
            times = [ms for ms in (tally.mean_ms, batch_ms) if ms and peers]
            speed = ", ".join(f"{min(peers) / ms:.1f}x" for ms in times)
        print(f"| {label} | {name} | {tally} | {batch} | {speed} |", flush=True)


def _print_harsh(count: int, seed: int) -> None:
    print(
        "\n| kind | condition | accepted | accepted wrongly | interval holds |\n" + "|---" * 5 + "|"
    )
    rows = []
    for kind, conditions in HARSH.items():
        for condition in conditions:
            cases = harsh(kind, condition, count, seed)
            results = analyze_many(kind, [(case.x, case.signal) for case in cases])
            taken = [(c, r) for c, r in zip(cases, results, strict=True) if r.accepted]
            wrong = sum(not case.is_right(result.value) for case, result in taken)
            held = sum(case.is_within(r.value, 1.96 * r.error) for case, r in taken)
            rows.append((len(taken), wrong, held))
            _print_counts(f"{kind} | {condition}", count, *rows[-1])
    _print_counts("all | ", count * len(rows), *np.sum(rows, axis=0))


def _print_counts(label: str, total: int, accepted: int, wrong: int, held: int) -> None:
    wrongly = f"{wrong}/{total} ({wrong / total:.2%})"
    print(f"| {label} | {accepted / total:.1%} | {wrongly} | {held / max(accepted, 1):.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=3 * BATCH, help="simulated, of each kind")
    parser.add_argument("--harsh", type=int, default=0, help="harsher traces, of each condition")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--measured", type=Path, default=os.environ.get("QUBITUNE_TRACES"))
    options = parser.parse_args()
    adapters: dict[str, Callable[[Case], Call]] = {"qubitune": lambda case: partial(_value, case)}
    if not options.no_peers:
        from benchmarks.fits.peers import PEERS

        adapters |= PEERS
    warnings.simplefilter("ignore")

    print("| traces | fitter | good, accepted and right | accepted wrongly | mean ms | median ms "
          "| ms in a batch | speed-up alone, in a batch |\n" + "|---" * 8 + "|")  # fmt: skip
    by_kind, batch_seconds, covered = [], [], defaultdict(list)
    for kind in SOURCES:
        _compare(simulated(kind, 8, options.seed + 1), adapters, defaultdict(Tally))  # Warm up.
        cases, seconds = simulated(kind, options.traces, options.seed), 0.0
        tallies: dict[str, Tally] = defaultdict(Tally)
        for first in range(0, len(cases), BATCH):
            group = cases[first : first + BATCH]
            _compare(group, adapters, tallies)
            started = time.process_time()
            results = analyze_many(kind, [(case.x, case.signal) for case in group])
            seconds += time.process_time() - started
            covered[kind] += [
                case.is_within(result.value, 1.96 * result.error)
                for case, result in zip(group, results, strict=True)
                if case.good and result.accepted
            ]
        _print_rows(kind, tallies, 1e3 * seconds / len(cases))
        by_kind.append(tallies)
        batch_seconds.append(seconds / len(cases))
    whole = {name: _merged([tallies[name] for tallies in by_kind]) for name in adapters}
    _print_rows("all simulated", whole, 1e3 * float(np.mean(batch_seconds)))
    if options.measured:
        tallies = defaultdict(Tally)
        # Each is fitted once, so the tables for a new length of sweep are paid for.
        cases = measured(options.measured)
        for first in range(0, len(cases), 8):
            _compare(cases[first : first + 8], adapters, tallies)
        _print_rows("measured", tallies)
    shares = ", ".join(f"{kind} {np.mean(hits):.1%}" for kind, hits in covered.items())
    print(f"\nGood simulated traces whose 95 % interval holds the truth: {shares}")
    if options.harsh:
        _print_harsh(options.harsh, options.seed)


if __name__ == "__main__":
    main()
