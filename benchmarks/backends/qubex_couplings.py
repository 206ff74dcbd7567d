"""Calibrates simulated couplings through Qubex, applies, and judges the gates that Qubex builds.

    python -m benchmarks.backends.qubex_couplings [--families quel1] [--seeds 0 1] [--couplings 0-1]

Controller time is the coupling's own, without its qubits' tune-up. Exits with 1 on a miss.
"""

import argparse
import copy
import sys
import tempfile
from itertools import product
from pathlib import Path

from qubitune import Lab, Records
from qubitune.model.chip import directed, qubits_of
from tests.backends.qubex.stand_ins.coupled_chip import coupled, twin_of
from tests.backends.qubex.stand_ins.simulated_gate import NotedGate
from tests.backends.qubex.stand_ins.simulated_lab import simulated_lab


def is_within_limit(family, seed, coupling, scratch):
    """Prints a row."""
    state, qubits, row = scratch / "state", qubits_of(coupling), f"{family} {seed} {coupling:>6}"
    with simulated_lab(scratch / "lab", family, seed) as lab:
        with coupled(lab, coupling), Lab(lab.chip_file, state=state, use_ray=False) as ours:
            tuned = ours.run("tuneup", qubits, yes=True, quiet=True)
            before = copy.copy(lab.meter)
            report = ours.run("couplings", f"coupling:{coupling}", yes=True, quiet=True)
        outcome, meter = report.to_json()["couplings"][coupling], lab.meter
        if outcome["transition"] != "pass":
            print(row, outcome["reason"], flush=True)
            return False
        for campaign in (tuned, report):
            Records(lab.folder, state=state).apply(campaign.campaign_id)
        found = outcome["committed"]
        gate = NotedGate(lab, twin_of(lab, coupling), *directed(qubits, found)).judged()
    print(
        f"{row}: error {gate.error:.2e}, limit {gate.coherence_limit:.2e}, "
        f"excess {gate.error - gate.coherence_limit:.2e}, stored error "
        f"{1 - found['zx90_gate_fidelity']:.2e}, {meter.uploads - before.uploads} uploads, "
        f"{(meter.bytes - before.bytes) / 1e6:.0f} MB, "
        f"{meter.controller_seconds - before.controller_seconds:.1f} s of controller time",
        flush=True,
    )
    return gate.is_within_limit


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", default=["quel1", "quel3"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--couplings", nargs="+", default=["0-1", "2-3", "13-15"])
    given, misses = parser.parse_args(), 0
    for case in product(given.families, given.seeds, given.couplings):
        with tempfile.TemporaryDirectory() as scratch:
            misses += not is_within_limit(*case, Path(scratch))
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
