"""Kills processes at random during campaigns, a server's work and applies, and audits what is left.

python -m benchmarks.chaos [--kills 200] [--seed 0] [--only run|serve|apply]
"""

import argparse
import random
import sys
import time

from benchmarks.kills.applies import disturb_applies
from benchmarks.kills.campaigns import WEIGHTS, Tally, disturb_campaign
from benchmarks.kills.server import disturb_server

SHARES = {"run": 3, "serve": 1, "apply": 1}
KILLS_PER_SERVER = 10


def run_round(tally, seed, goal, number):
    rng, use_redis = random.Random(seed), number % 2 == 1
    weights = WEIGHTS | {"store": WEIGHTS["store"] * use_redis}

    def victims():
        while tally.kills.total() < goal:
            yield rng.choices(list(weights), list(weights.values()))[0]

    disturb_campaign(tally, seed, victims(), use_redis=use_redis)


def serve_round(tally, seed, goal, number):
    """Ray is slow to start, so one server in four has it, for half as many kills."""
    use_ray = number % 4 == 2
    kills = min(KILLS_PER_SERVER // (1 + use_ray), goal - tally.kills.total())
    disturb_server(tally, seed, kills, use_redis=number % 2 == 1, use_ray=use_ray)


def apply_round(tally, seed, goal, number):
    disturb_applies(tally, seed, goal - tally.kills.total())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=SHARES)
    arguments = parser.parse_args()
    shares = {arguments.only: 1} if arguments.only else SHARES
    rounds = {"run": run_round, "serve": serve_round, "apply": apply_round}
    tally, seed, share_so_far, begun_s = Tally(), arguments.seed, 0, time.monotonic()
    for kind, share in shares.items():
        share_so_far += share
        goal, number = arguments.kills * share_so_far // sum(shares.values()), 0
        while tally.kills.total() < goal:
            rounds[kind](tally, seed, goal, number)
            seed, number = seed + 1, number + 1
            print(f"{time.monotonic() - begun_s:.0f} s: {tally}", file=sys.stderr, flush=True)
    print(f"{tally.kills.total()} kills: {dict(tally.kills)}")
    print(f"Simulated campaigns: {tally.campaigns}")
    print(f"Qubits with a measurement in doubt: {tally.qubits_in_doubt}")
    print(f"Other qubits with exactly the undisturbed values: {tally.qubits_as_undisturbed}")
    print(f"Acknowledged requests found again: {tally.acknowledged}")
    print(f"Applies: {dict(tally.applies)}")
    print(f"Violations: {len(tally.violations)}", *tally.violations, sep="\n")
    sys.exit(bool(tally.violations))


if __name__ == "__main__":
    main()
