"""Campaigns whose every job Qibolab compiles and Qblox assembles, while the twin answers it."""

from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from unittest.mock import patch

import numpy as np

from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.qibolab.backend import Qibolab
from qubitune.hardware.twin.backend import Twin
from qubitune.model.chip import BackendChoice, is_coupling, keyed, qubits_of


@dataclass
class Jobs:
    twin: Twin
    played: Counter = field(default_factory=Counter)
    """By target."""
    unplayed: list[str] = field(default_factory=list)


@contextmanager
def answered_by_the_twin(lab, chip, seed):
    """The twin's qubits scatter around the platform's values, with sweet spots of their own."""
    choice = BackendChoice(name="twin", options={"seed": seed})
    jobs = Jobs(Twin(chip.model_copy(update={"backend": choice})))
    assemble, histories = Qibolab.run, defaultdict(dict)

    def answer(target, program):
        for qubit in qubits_of(target) if is_coupling(target) else ():
            histories[target] |= keyed(qubit, histories[qubit])
        jobs.played[target] += 1
        return jobs.twin.simulate(target, program.flat, histories[target], ())

    def run(backend, programs):
        failed = {
            t: e for t, e in assemble(backend, programs).items() if isinstance(e, InstrumentError)
        }
        jobs.unplayed += [f"{target}: {error}" for target, error in failed.items()]
        with lab.wire.own_work():
            return {t: failed.get(t) or answer(t, program) for t, program in programs.items()}

    def silence(_qubit, _bursts, probes, _period_ns, shots, single_shot):
        return np.zeros((len(probes), *[shots] * single_shot), complex)

    lab.chip.play = silence
    with patch.object(Qibolab, "run", run):
        yield jobs
