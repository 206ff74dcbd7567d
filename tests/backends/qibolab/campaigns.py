"""Runs a plan on a simulated Qblox lab, and judges what it commits."""

import time
from dataclasses import dataclass, replace
from unittest.mock import patch

import qubitune
from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.qibolab.playing.player import Player

# Both are assumed.
UPLOAD_SECONDS, BYTES_PER_SECOND = 0.2, 100e6


@dataclass(frozen=True)
class Outcome:
    report: object
    wrong: dict[str, list[str]]
    unplayed: list[str]
    """Why, for each job that did not assemble."""
    uploads: int
    bytes: int
    playing_seconds: float
    host_cpu_seconds: float

    @property
    def controller_seconds(self):
        return self.playing_seconds + UPLOAD_SECONDS * self.uploads + self.bytes / BYTES_PER_SECOND


def run_plan(simulated, plan, targets, state):
    unplayed, run = [], Player.run

    def noting(player, programs):
        answers = run(player, programs)
        unplayed.extend(str(each) for each in answers.values() if isinstance(each, InstrumentError))
        return answers

    with (
        patch.object(Player, "run", noting),
        qubitune.Lab(simulated.folder, state=state, use_ray=False) as lab,
    ):
        stored, capabilities = lab.backend.initial_values(), lab.backend.capabilities
        before, began_s = replace(simulated.meter), time.process_time()
        report = lab.run(plan, targets, yes=True, quiet=True)
        spent = {name: now - getattr(before, name) for name, now in vars(simulated.meter).items()}
        host_s = time.process_time() - began_s - spent["own_cpu_seconds"]
    wrong = {
        target: simulated.chip.wrong_values(
            target,
            qubit.committed,
            stored[target] | qubit.committed,
            sample_ns=1.0,
            readout_ns=capabilities.readout_ns(target),
        )
        for target, qubit in report.qubits.items()
    }
    traffic = (spent[name] for name in ("uploads", "bytes", "playing_seconds"))
    return Outcome(
        report, {t: each for t, each in wrong.items() if each}, unplayed, *traffic, host_s
    )
