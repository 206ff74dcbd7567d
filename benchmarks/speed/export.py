"""The export's peak memory and CPU time as the record grows.

One simulated tune-up of two qubits is listed again and again, so that each 32 repeats stand for a
64-qubit campaign. Usage: python benchmarks/speed/export.py [CAMPAIGNS ...]
"""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from qubitune.ledger.storage import Storage
from qubitune.ledger.store import Append
from qubitune.ledger.streams import SESSIONS

REPEATS_PER_CAMPAIGN = 32


def measured(*arguments: object) -> tuple[float, float]:
    """A command's CPU seconds and peak megabytes."""
    command = [sys.executable, "-m", "qubitune", *map(str, arguments)]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{arguments[0]} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        state, out = Path(scratch, "state"), Path(scratch, "out")
        measured("run", "tuneup", "--chip=twin-64", "--targets=0-1", "--no-ray", "--state", state)
        print(f"params, 64 qubits: {measured('params', '--state', state)[0]:.2f} s of CPU")
        for campaigns in sorted(map(int, sys.argv[1:])) or (1, 30):
            with closing(Storage.at(state).open()) as ledger:
                length, entry = ledger.last(SESSIONS)
                more = campaigns * REPEATS_PER_CAMPAIGN - length
                ledger.append({SESSIONS: Append(length, [entry or ""] * more)})
            seconds, peak_mb = measured("export", out, "--state", state)
            print(f"export, {campaigns} campaigns: {seconds:.1f} s of CPU, peak {peak_mb:.0f} MB")
            shutil.rmtree(out)


if __name__ == "__main__":
    main()
