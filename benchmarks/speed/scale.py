"""Whole tune-ups on Ray: wall time and memory as the chip grows, and real against virtual time.

python -m benchmarks.speed.scale [CHIP ...]
"""

import sys
import tempfile
import threading
import time
from contextlib import suppress

import psutil

import qubitune

_SAMPLE_EVERY_S = 5.0


def memory_gb():
    """Of this process and all of Ray's, with shared pages counted once."""
    total = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total / 1e9


def tuneup(chip, **options):
    """Start-up, up to the moment that every part answers, is timed apart."""
    samples, done = [], threading.Event()

    def sample():
        while not done.wait(_SAMPLE_EVERY_S):
            samples.append(memory_gb())

    with tempfile.TemporaryDirectory() as state, qubitune.Lab(chip, state=state, **options) as lab:
        started_s = time.perf_counter()
        lab.clear_quarantine()
        ready_s = time.perf_counter()
        threading.Thread(target=sample, daemon=True).start()
        report = lab.run("tuneup", quiet=True)
        wall_s = time.perf_counter() - ready_s
        done.set()
        return {
            "start_s": ready_s - started_s,
            "wall_s": wall_s,
            "wall_s_per_qubit": wall_s / len(report.qubits),
            "peak_gb": max([*samples, memory_gb()]),
            "chip_s": report.chip_seconds,
            "passed": len(report.qubits) - len(report.needs_a_person),
            "wrong_commits": len(lab.wrong_commits(report)),
        }


def real_over_virtual():
    """With a time scale of 1, chip seconds are real ones from the first job to the last."""
    real_s, virtual_s = (tuneup("twin-16", time_scale=scale)["chip_s"] for scale in (1, None))
    return {"real_s": real_s, "virtual_s": virtual_s}


if __name__ == "__main__":
    for name in sys.argv[1:] or ("twin-64", "twin-1024"):
        print(name, tuneup(name), flush=True)
