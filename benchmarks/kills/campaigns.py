"""Kills Ray's actors and node, Redis or everything during `qubitune run`."""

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
from benchmarks.kills.audit import jobs_in_doubt, violations
from qubitune.hardware.twin.chips import twin_chip
from qubitune.ledger.storage import Storage
from tests.support.redis_server import RedisServer

ACTORS = ("Session", "RunnerHost", "TaskWorker", "HardwareLock")
# The last three take the device with them, which puts measurements in doubt and costs a restart.
WEIGHTS = {**dict.fromkeys((*ACTORS[:3], "store"), 9), ACTORS[3]: 2, "node": 1, "everything": 1}
PLUGINS = Path(__file__).parents[1] / "plugins"
PATIENCE_S = 300


@dataclass
class Tally:
    kills: Counter = field(default_factory=Counter)
    campaigns: int = 0
    qubits_in_doubt: int = 0
    qubits_as_undisturbed: int = 0
    acknowledged: int = 0
    applies: Counter = field(default_factory=Counter)
    violations: list = field(default_factory=list)


class CountedChip:
    """A twin that logs what it plays, and the one command that drives it."""

    def __init__(self, folder, seed, server):
        self.folder, self.seed, self.server = folder, seed, server
        self.storage = Storage.at(folder / "state", server and server.url)
        chip = twin_chip("twin-16").model_dump(mode="json")
        chip["backend"] = {"name": "counted", "options": {"seed": seed}}
        # A joined qubit's values depend on its company, so only without that are they exact.
        chip["conflicts"]["join"] = self.joins = seed % 2 == 1
        (folder / "chip.json").write_text(json.dumps(chip))

    def start(self, *arguments, **environment):
        command = [sys.executable, "-m", "qubitune", *arguments, "--state", self.storage.directory]
        command += ["--store", self.server.url] if self.server else []
        environment |= {"PYTHONPATH": str(PLUGINS), "COUNTED_TWIN_LOG": str(self.folder / "played")}
        with (self.folder / "out").open("w") as out, (self.folder / "err").open("a") as err:
            self.process = subprocess.Popen(
                command, env=os.environ | environment, stdout=out, stderr=err
            )

    @property
    def played(self):
        log = self.folder / "played"
        return log.read_text().splitlines() if log.exists() else []

    def family(self):
        with suppress(psutil.Error):
            root = psutil.Process(self.process.pid)
            return [root, *root.children(recursive=True)]
        return []

    def audit(self, tally, report, targets, found=()):
        """Adds the finished campaign to the tally, with the violations already `found`."""
        with closing(self.storage.open_to_read()) as ledger:
            found = [*found, *violations(ledger, Counter(job.split()[0] for job in self.played))]
            cut_off = jobs_in_doubt(ledger)
        in_doubt = cut_off.keys() & report.keys()
        # A job that was cut off takes no number. An agent's next one gets it; a plan has no next.
        again = Counter(self.played) - Counter(set(self.played))
        for target, count in Counter(job.split()[0] for job in again.elements()).items():
            if count > (0 if target in report else cut_off[target]):
                found.append(f"qubit {target} played {count} jobs twice")
        settings = {"seed": self.seed, "state": self.folder / "calm", "use_ray": False}
        calm = qubitune.run("tuneup", "twin-16", targets, quiet=True, join=self.joins, **settings)
        for target in calm.qubits.keys() - in_doubt:
            own, undisturbed = report[target]["committed"], calm.qubits[target].committed
            if own == undisturbed or (self.joins and own.keys() == undisturbed.keys()):
                tally.qubits_as_undisturbed += 1
            else:
                found.append(
                    f"qubit {target} differs from the calm run: {report[target]['reason']}"
                )
        tally.campaigns += 1
        tally.qubits_in_doubt += len(in_doubt)
        tally.violations += [f"seed {self.seed}: {violation}" for violation in found]


class Campaign(CountedChip):
    """One `qubitune run` of the tune-up, started again whenever it has died."""

    def __init__(self, folder, seed, targets, server):
        super().__init__(folder, seed, server)
        self.start("run", "tuneup", "--chip", folder / "chip.json", "--targets", targets, "--json")

    def advance(self, jobs):
        """Waits for that many more jobs to be played. False if the campaign ended first."""
        goal, deadline = len(self.played) + jobs, time.monotonic() + PATIENCE_S
        while len(self.played) < goal:
            if self.process.poll() in (0, 3):
                return False
            if self.process.poll() is not None:
                self.start("run", "--resume", "--json")
            if time.monotonic() > deadline:
                raise TimeoutError(f"no progress; see {self.folder}")
            time.sleep(0.01)
        return True

    def kill(self, victim, rng):
        if victim == "store":
            self.server.kill()
            time.sleep(rng.choice([0, 0, 1, 7]))
            self.server.start()
            return True
        family = self.family()
        named = [each for each in family if role_of(each) == victim]
        doomed = family if victim == "everything" else named and [rng.choice(named)]
        kill_all(doomed)
        if victim == "node" and doomed:
            self.process.wait(PATIENCE_S)
            kill_all(family)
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


def kill_all(processes):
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
        stack.callback(lambda: kill_all(campaign.family()))
        while campaign.advance(rng.randint(1, 16)):
            time.sleep(rng.uniform(0, 0.03))
            if (victim := next(victims, None)) and campaign.kill(victim, rng):
                tally.kills[victim] += 1
        campaign.audit(tally, json.loads((folder / "out").read_text())["qubits"], targets)
