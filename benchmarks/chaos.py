"""Kills processes at random during campaigns, and audits what is left.

python -m benchmarks.chaos [--kills 200] [--seed 0]
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

import qubitune
from benchmarks.audit import qubits_in_doubt, violations
from qubitune.hardware.twin.chips import twin_chip
from qubitune.ledger.storage import Storage
from tests.support.redis_server import RedisServer

ACTORS = ("Session", "RunnerHost", "TaskWorker", "HardwareLock", "Device")
# The last three put measurements in doubt and cost a restart, so they are drawn less often.
WEIGHTS = {**dict.fromkeys(ACTORS[:4], 9), "store": 9, "Device": 1, "node": 1, "everything": 1}
PLUGINS = Path(__file__).parent / "plugins"
PATIENCE_S = 300


@dataclass
class Tally:
    kills: Counter = field(default_factory=Counter)
    campaigns: int = 0
    qubits_in_doubt: int = 0
    qubits_as_undisturbed: int = 0
    violations: list = field(default_factory=list)


class Campaign:
    """One `qubitune run` of the tune-up, started again whenever it has died."""

    def __init__(self, folder, seed, targets, server):
        self.folder, self.server = folder, server
        self.storage = Storage.at(folder / "state", server and server.url)
        chip = twin_chip("twin-16").model_dump(mode="json")
        chip["backend"] = {"name": "counted", "options": {"seed": seed}}
        (folder / "chip.json").write_text(json.dumps(chip))
        self._start("tuneup", "--chip", folder / "chip.json", "--targets", targets)

    def _start(self, *arguments):
        command = [sys.executable, "-m", "qubitune", "run", *arguments, "--json"]
        command += [
            "--state",
            self.storage.directory,
            *(["--store", self.server.url] if self.server else []),
        ]
        environment = {"PYTHONPATH": str(PLUGINS), "COUNTED_TWIN_LOG": str(self.folder / "played")}
        with (self.folder / "out").open("w") as out, (self.folder / "err").open("a") as err:
            self.process = subprocess.Popen(
                command, env=os.environ | environment, stdout=out, stderr=err
            )

    @property
    def played(self):
        log = self.folder / "played"
        return log.read_text().splitlines() if log.exists() else []

    def advance(self, jobs):
        """Waits for that many more jobs to be played. False if the campaign ended first."""
        goal, deadline = len(self.played) + jobs, time.monotonic() + PATIENCE_S
        while len(self.played) < goal:
            if self.process.poll() in (0, 3):
                return False
            if self.process.poll() is not None:
                self._start("--resume")
            if time.monotonic() > deadline:
                raise TimeoutError(f"no progress; see {self.folder}")
            time.sleep(0.01)
        return True

    def family(self):
        with suppress(psutil.Error):
            root = psutil.Process(self.process.pid)
            return [root, *root.children(recursive=True)]
        return []

    def kill(self, victim, rng):
        if victim == "store":
            self.server.kill()
            time.sleep(rng.choice([0, 0, 1, 7]))
            self.server.start()
            return True
        family = self.family()
        named = [each for each in family if role_of(each) == victim]
        doomed = family if victim == "everything" else named and [rng.choice(named)]
        _kill(doomed)
        if victim == "node" and doomed:
            self.process.wait(PATIENCE_S)
            _kill(family)
        return bool(doomed)


def role_of(process):
    """A raylet is "node". Else an actor's class, which Ray writes at the top of its log."""
    with suppress(psutil.Error, OSError):
        if process.name() == "raylet":
            return "node"
        for file in process.open_files():
            if file.path.endswith(f"-{process.pid}.out"):
                return next(
                    iter(re.findall(r":actor_name:(\w+)", Path(file.path).read_text())), None
                )
    return None


def _kill(processes):
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def disturb_campaign(tally, seed, victims, targets="all", use_redis=False):
    """`victims` yields what to kill next, for as long as the campaign lasts."""
    rng = random.Random(seed)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = RedisServer(folder) if use_redis else None
        if server:
            stack.callback(server.kill)
        campaign = Campaign(folder, seed, targets, server)
        stack.callback(lambda: _kill(campaign.family()))
        while campaign.advance(rng.randint(1, 16)):
            time.sleep(rng.uniform(0, 0.03))
            if (victim := next(victims, None)) and campaign.kill(victim, rng):
                tally.kills[victim] += 1

        report = json.loads((folder / "out").read_text())["qubits"]
        found = [f"played twice: {job}" for job, n in Counter(campaign.played).items() if n > 1]
        with closing(campaign.storage.open_to_read()) as ledger:
            found += violations(ledger, Counter(job.split()[0] for job in campaign.played))
            in_doubt = qubits_in_doubt(ledger)
        calm = qubitune.run(
            "tuneup",
            "twin-16",
            targets,
            seed=seed,
            state=folder / "calm",
            use_ray=False,
            quiet=True,
        )
    for target in calm.qubits.keys() - in_doubt:
        if report[target]["committed"] == calm.qubits[target].committed:
            tally.qubits_as_undisturbed += 1
        else:
            found.append(f"qubit {target} differs from the calm run: {report[target]['reason']}")
    tally.campaigns += 1
    tally.qubits_in_doubt += len(in_doubt)
    tally.violations += [f"seed {seed}: {violation}" for violation in found]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    tally, rng = Tally(), random.Random(arguments.seed)

    def victims(use_redis):
        weights = WEIGHTS | {"store": WEIGHTS["store"] * use_redis}
        while tally.kills.total() < arguments.kills:
            yield rng.choices(list(weights), list(weights.values()))[0]

    while tally.kills.total() < arguments.kills:
        use_redis = tally.campaigns % 2 == 1
        disturb_campaign(
            tally, arguments.seed + tally.campaigns, victims(use_redis), use_redis=use_redis
        )
        print(tally, file=sys.stderr, flush=True)
    print(
        f"{tally.kills.total()} kills in {tally.campaigns} simulated campaigns: {dict(tally.kills)}"
    )
    print(f"Qubits with a measurement in doubt: {tally.qubits_in_doubt}")
    print(f"Other qubits with exactly the undisturbed values: {tally.qubits_as_undisturbed}")
    print(f"Violations: {len(tally.violations)}", *tally.violations, sep="\n")
    sys.exit(bool(tally.violations))


if __name__ == "__main__":
    main()
