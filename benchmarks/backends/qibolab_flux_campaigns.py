"""`bringup`, `tuneup` and `couplings` on the whole of `qw5q_platinum`, made tunable.

python -m benchmarks.backends.qibolab_flux_campaigns [SEED]

Qibolab compiles each job and Qblox assembles it, and the twin answers it. It needs Qibolab 0.2.16
or older, and the platform in QUBITUNE_PLATFORMS. Exits with 1 if a job does not assemble.
"""

import os
import sys
import tempfile
from pathlib import Path

import qubitune
from tests.backends.qibolab.flux.twinned import twinned_campaigns

PLANS = [(plan, "all") for plan in ("bringup", "tuneup", "couplings")]


def main(seed=0):
    platform, unplayed = Path(os.environ["QUBITUNE_PLATFORMS"]) / "qw5q_platinum", []
    print("| Plan (simulated) | Pass | Jobs | Uploads | Not assembled |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for each in twinned_campaigns(platform, Path(scratch), PLANS, seed):
            failed = {t: own.reason for t, own in each.targets.items() if own.transition != "pass"}
            passed = f"{len(each.targets) - len(failed)} of {len(each.targets)}"
            jobs = sum(len(own.jobs) for own in each.targets.values())
            print(f"| {each.plan} | {passed} | {jobs} | {each.uploads} | {len(each.unplayed)} |")
            print(*failed.items(), *each.unplayed, sep="\n", file=sys.stderr, flush=True)
            unplayed += each.unplayed
        done = qubitune.Records(state=Path(scratch) / "state").apply(stored=True)
    print(f"Applied {len(done.values)} values.", *done.remarks, *done.outdated, sep="\n")
    return int(bool(unplayed))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
