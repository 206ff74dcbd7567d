"""Campaigns whose every job Qibolab compiles and Qblox assembles, while the twin answers it."""

from collections import defaultdict
from contextlib import contextmanager
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

import qubitune
from qubitune.api.setup.chip_file import load_chip
from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.qibolab.backend import Qibolab
from qubitune.hardware.twin.backend import Twin
from qubitune.model.chip import BackendChoice, is_coupling, keyed, qubits_of
from tests.backends.qibolab.flux.tunable import chip_file
from tests.backends.qibolab.simulated_lab import simulated_lab


class Campaign(NamedTuple):
    plan: str
    targets: dict
    """The report of each."""
    uploads: int
    unplayed: list[str]
    """Why, for each job that did not assemble."""


@contextmanager
def answered_by_the_twin(lab, chip, seed):
    """The twin's qubits scatter around the platform's values, with sweet spots of their own."""
    choice = BackendChoice(name="twin", options={"seed": seed})
    twin, unplayed = Twin(chip.model_copy(update={"backend": choice})), []
    assemble, histories = Qibolab.run, defaultdict(dict)

    def answer(target, program):
        for qubit in qubits_of(target) if is_coupling(target) else ():
            histories[target] |= keyed(qubit, histories[qubit])
        return twin.simulate(target, program.flat, histories[target], ())

    def run(backend, programs):
        failed = {
            t: e for t, e in assemble(backend, programs).items() if isinstance(e, InstrumentError)
        }
        unplayed.extend(f"{target}: {error}" for target, error in failed.items())
        with lab.wire.own_work():
            return {t: failed.get(t) or answer(t, program) for t, program in programs.items()}

    def silence(_qubit, _bursts, probes, _period_ns, shots, single_shot):
        return np.zeros((len(probes), *[shots] * single_shot), complex)

    lab.chip.play = silence
    with patch.object(Qibolab, "run", run):
        yield unplayed


def twinned_campaigns(platform, scratch, plans, seed=0):
    """Runs each plan on its targets, on a tunable copy of the platform."""
    with simulated_lab(scratch, platform) as simulated:
        # A spectator of the public platforms is parked 0.68 from its bias.
        chip, state = chip_file(simulated.folder, flux_range=[-1.2, 1.2]), scratch / "state"
        with (
            answered_by_the_twin(simulated, load_chip(chip)[0], seed) as unplayed,
            qubitune.Lab(chip, state=state, use_ray=False) as lab,
        ):
            for plan, targets in plans:
                before = simulated.meter.uploads
                report = lab.run(plan, targets, yes=True, quiet=True)
                uploads = simulated.meter.uploads - before
                yield Campaign(plan, report.qubits | report.couplings, uploads, list(unplayed))
                unplayed.clear()
