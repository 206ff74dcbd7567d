"""The simulated chip time of `tuneup` on `twin-64` with qubits that take turns, against the
baselines and the lower bound. `joining.py` has it with qubits that play together.

python -m benchmarks.chip_time [--seed 0] [--no-tuned] [--no-faults]

The plan runs once on a healthy chip and once with faults. A qubit's jobs take as long under any
schedule, so the other figures come from replaying their lengths through the real scheduler: with
no benchmarking, under QDash's stricter box rule, and on a driver that runs one program at a time,
where jobs that start together end together. `replay_over_run` checks the replay against the run.

The gain over lock-step is split by scheduling the fixed sweeps too: that factor is owed to
scheduling, the rest to shots, and their shares are those of the gain's logarithm.
"""

import argparse
import heapq
import math
import tempfile

import qubitune
from benchmarks import baselines
from qubitune.graph.scheduling.scheduler import Schedule
from qubitune.graph.scheduling.topology import conflict_graph, heaviest_clique_seconds
from qubitune.hardware.twin.chips import twin_chip

FAULT_SHARE = 0.25


def run_tuneup(seed, faults=0.0):
    """The report, and its wrong commits."""
    with (
        tempfile.TemporaryDirectory() as state,
        qubitune.Lab(
            baselines.CHIP, seed=seed, faults=faults, state=state, use_ray=False, join=False
        ) as lab,
    ):
        report = lab.run("tuneup", quiet=True)
        return report, lab.wrong_commits(report)


def job_lengths(report, with_benchmarking=True):
    lengths = {}
    for target, qubit in report.qubits.items():
        lengths[target] = [end - start for start, end in qubit.jobs]
        last = qubit.measured_at_job.get("average_gate_fidelity")
        if last and not with_benchmarking:
            first = max(job for job in qubit.measured_at_job.values() if job < last)
            del lengths[target][first:last]
    return lengths


def replay(conflicts, lengths, one_program=False):
    """The chip seconds. As in a run, the scheduler knows only what a typical qubit has left."""
    schedule, played = Schedule(conflicts), dict.fromkeys(lengths, 0)
    typical_s = sorted(map(sum, lengths.values()))[len(lengths) // 2]
    playing, free, now_s = [], list(lengths), 0.0
    while True:
        for target in free:
            if share_left := 1 - played[target] / len(lengths[target]):
                schedule.add(
                    target, target, typical_s * share_left, lengths[target][played[target]]
                )
            else:
                schedule.retire(target)
        for (target,) in schedule.start_batch() if one_program else schedule.start_jobs():
            heapq.heappush(playing, (now_s + lengths[target][played[target]], target))
            played[target] += 1
        if not playing:
            return now_s
        now_s, free = max(playing)[0] if one_program else playing[0][0], []
        while playing and playing[0][0] <= now_s:
            free.append(heapq.heappop(playing)[1])
            schedule.vacate(free[-1])


def _conflicts(is_strict):
    chip = twin_chip(baselines.CHIP)
    rules = chip.conflicts.model_copy(update={"mixed_box_classes": is_strict})
    return conflict_graph(chip.model_copy(update={"conflicts": rules}))


def _under_rule(is_strict, healthy, faulty, default, tuned):
    conflicts = _conflicts(is_strict)

    def seconds_of(report):
        return replay(conflicts, job_lengths(report)) if is_strict else report.chip_seconds

    seconds, without_s = seconds_of(healthy), replay(conflicts, job_lengths(healthy, False))
    figures = {"chip seconds": seconds, "chip seconds, without benchmarking": without_s}
    without = baselines.baselines(default, tuned, with_benchmarking=False)
    for name, baseline_s in baselines.baselines(default, tuned).items():
        figures[f"gain over {name}"] = baseline_s / seconds
        figures[f"gain over {name}, without benchmarking"] = without[name] / without_s
    for suffix, report in (("", healthy), (", with faults", faulty))[: 1 + bool(faulty)]:
        lengths = job_lengths(report)
        bound_s = heaviest_clique_seconds(conflicts, {t: sum(each) for t, each in lengths.items()})
        figures[f"chip seconds{suffix}"] = seconds_of(report)
        figures[f"over the lower bound{suffix}"] = seconds_of(report) / bound_s
        batched_s = replay(conflicts, lengths, one_program=True)
        figures[f"over the lower bound{suffix}, one program at a time"] = batched_s / bound_s
    scheduled_s = replay(conflicts, dict.fromkeys(conflicts, baselines.job_seconds(default)))
    lock_step_s = baselines.baselines(default, None)["lock-step"]
    share = math.log(lock_step_s / scheduled_s) / math.log(lock_step_s / seconds)
    return figures | {"share owed to scheduling": share, "share owed to shots": 1 - share}


def measure(seed=0, with_tuned=True, with_faults=True):
    """`usual` and `strict` hold the same figures under each box rule, by their printed names."""
    healthy, wrong = run_tuneup(seed)
    faulty, wrong_with_faults = run_tuneup(seed, FAULT_SHARE) if with_faults else (None, [])
    qubits = baselines.twin_qubits(seed)
    default = baselines.default_settings(qubits)
    tuned = baselines.tuned_settings(qubits) if with_tuned else None
    return {
        "usual": _under_rule(False, healthy, faulty, default, tuned),
        "strict": _under_rule(True, healthy, faulty, default, tuned),
        "baselines": baselines.baselines(default, tuned),
        "passed": len(healthy.qubits) - len(healthy.needs_a_person),
        "wrong_commits": wrong + wrong_with_faults,
        "replay_over_run": replay(_conflicts(False), job_lengths(healthy)) / healthy.chip_seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-tuned", action="store_true", help="skip the baseline's search")
    parser.add_argument("--no-faults", action="store_true", help="skip the run with faults")
    options = parser.parse_args()
    found = measure(options.seed, not options.no_tuned, not options.no_faults)
    print(f"| Simulated, seed {options.seed} | Usual rules | Stricter box rule |\n|---|---|---|")
    for name, usual in found["usual"].items():
        print(f"| {name} | {usual:.2f} | {found['strict'][name]:.2f} |")
    print("\nBaselines:", ", ".join(f"{n} {s:.0f} s" for n, s in found["baselines"].items()))
    print(f"{found['passed']} of 64 healthy qubits passed.")
    print(f"Wrong commits: {len(found['wrong_commits'])}", *found["wrong_commits"], sep="\n")
    print(f"The replay takes {found['replay_over_run']:.3f} times as long as the run.")


if __name__ == "__main__":
    main()
