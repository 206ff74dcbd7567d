"""Kills `qubitune apply --push`, and compares its record with the lab's files and Git."""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from benchmarks.kills.campaigns import PATIENCE_S
from qubitune import Records
from qubitune.engine.apply.file_memory import same
from qubitune.engine.apply.git import TRAILER
from qubitune.engine.apply.lab_folder import LabFolder
from qubitune.hardware.lab_files.parameter_files import all_values
from qubitune.hardware.qubex.files.params import QubexParams
from tests.engine.records.folders import LabRepository, fill, git

QUBITS = 16


def lifetime_files(us):
    rows = "".join(f"  Q{qubit:02}: {us}\n" for qubit in range(QUBITS))
    return dict.fromkeys(("t1.yaml", "t2_echo.yaml"), f"meta: {{unit: us}}\ndata:\n{rows}")


class AuditedRepository(LabRepository):
    """A lab's clone, with a remote that outlives our kills, as another machine would."""

    def __init__(self, root):
        root.mkdir()
        LabRepository.create(root, lifetime_files(30))
        super().__init__(root)
        self.git("config", "remote.origin.receivepack", "setsid --wait git-receive-pack")
        self._first_values = self._values()

    def _values(self):
        found = all_values(QubexParams(self.folder, QUBITS))
        return {(t, name): value for t, named in found.items() for name, value in named.items()}

    def violations(self, applies):
        """For all applies so far, oldest first, when none is running."""
        trailers = f"--format=%(trailers:key={TRAILER},valueonly)"
        published, expected = Counter(git(self.remote, "log", trailers).split()), self._first_values
        for apply in applies:
            if apply.status.in_flight:
                yield f"{apply.apply_id} is still {apply.status}: {apply.error}"
            elif not apply.verified and "was interrupted" not in apply.error:
                yield f"{apply.apply_id} was not killed, but failed: {apply.error}"
            if (count := published.pop(apply.apply_id, 0)) != bool(apply.changed_files):
                yield f"{apply.apply_id} is {apply.status}, with {count} pushed commits"
            expected = expected | {(v.target, v.parameter): v.value for v in apply.values}
        yield from (f"{apply_id} was pushed, but has no record" for apply_id in published)
        held = self._values()
        if wrong := [key for key, value in expected.items() if not same(held.get(key), value)]:
            yield f"the files differ from what was applied: {wrong}"
        if left := self.git("status", "--porcelain") or self.git("rev-list", "@{upstream}..HEAD"):
            yield f"left in the clone: {left}"
        yield from (f"{lock.name} is left" for lock in (self.clone / ".git").rglob("[!.]*.lock"))


def disturb_applies(tally, seed, kills):
    """Half of the kills take Git too. Half are left for the next apply to find."""
    rng, goal, found = random.Random(seed), tally.kills.total() + kills, []
    with tempfile.TemporaryDirectory() as name:
        lab, state = AuditedRepository(Path(name, "git")), Path(name, "state")
        records, acknowledged = Records("twin-16", state=state), 0
        records.import_folder(lab.folder)

        def start(number):
            """With new values and something to pull. Returns once the apply is being recorded."""
            for us in (40 + number / 100, 20):
                records.import_folder(fill(Path(name, "source"), lifetime_files(us)), "0")
            records.revert(0, records.stored()["0"].revision - 1)
            git(lab.other, "pull")
            (lab.other / "notes.txt").write_text(f"{number}\n")
            git(lab.other, "commit", "-am", "Take a note")
            git(lab.other, "push")
            earlier = set(state.glob("w-*.lock"))
            command = ["apply", "--stored", "--push", "--chip", "twin-16", "--folder", lab.folder]
            process = subprocess.Popen(
                [sys.executable, "-m", "qubitune", *command, "--state", state],
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
            while process.poll() is None and not set(state.glob("w-*.lock")) - earlier:
                time.sleep(0.001)
            return process

        process, number = start(0), 0
        begun_s = time.monotonic()
        while process.poll() is None and any(state.glob("w-*.lock")):
            time.sleep(0.001)
        length_s = time.monotonic() - begun_s
        while (status := process.wait(PATIENCE_S)) <= 0 and tally.kills.total() < goal:
            acknowledged, number = acknowledged + (status == 0), number + 1
            process, victim = start(number), rng.choice(["apply", "apply and Git"])
            time.sleep(rng.uniform(0, length_s))
            with suppress(ProcessLookupError):
                (os.kill if victim == "apply" else os.killpg)(process.pid, signal.SIGKILL)
            tally.kills[victim] += process.wait() == -signal.SIGKILL
            if rng.random() < 0.5:
                found += lab.violations(_once_dead(records))
            _wait_for_the_remote(lab)
        if status > 0 or start(number + 1).wait(PATIENCE_S):
            raise RuntimeError(f"an undisturbed apply failed: {records.applies()[-1].error}")
        applies = records.applies()
        found += lab.violations(applies)
    if sum(each.verified for each in applies) <= acknowledged:
        found.append("an apply that reported success is not recorded as applied")
    tally.applies.update(each.status.value for each in applies)
    tally.violations += [f"seed {seed}: {violation}" for violation in dict.fromkeys(found)]


def _once_dead(records):
    """A Git that was just being started holds the killed apply's lock until it has begun."""
    deadline_s = time.monotonic() + 2
    while (applies := records.applies())[-1].status.in_flight and time.monotonic() < deadline_s:
        time.sleep(0.01)
    return applies


def _wait_for_the_remote(lab):
    """Every Git command of an apply holds its lock. The colleague's push must not race them."""
    with LabFolder(lab.folder).held():
        pass
