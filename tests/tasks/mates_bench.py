"""Drives a task that plays its qubit's mates, on a twin whose qubits are all calibrated."""

from qubitune.engine.preflight.playable import ChipOnBackend
from qubitune.engine.preflight.task_inputs import inputs_of
from qubitune.hardware.alignment import aligned
from qubitune.hardware.backend import Overlap
from qubitune.hardware.twin import gates
from qubitune.hardware.twin.qubits import TARGET_RABI_GHZ
from qubitune.hardware.twin.stale import stale_values
from tests.tasks.bench import Bench


def calibrated(twin, qubit):
    made = twin.fabrication
    transmon, stale = made.lone_transmon(qubit), stale_values(made, qubit)
    if not transmon.rabi_ghz_per_amplitude:
        return stale
    amplitude, beta = gates.best_drag(transmon, gates.GATES["drag_hpi"])
    return stale | {
        "qubit_frequency": transmon.frequency_ghz,
        "control_amplitude": 1.01 * transmon.amplitude_for(TARGET_RABI_GHZ),
        "drag_hpi_amplitude": amplitude,
        "drag_hpi_beta": beta,
    }


class MatesBench(Bench):
    def __init__(self, *args, granted=None, **options):
        super().__init__(*args, **options)
        self.mates = granted if granted is not None else self.twin.fabrication.mates(self.target)
        self.values = {q: calibrated(self.twin, q) for q in (self.target, *self.mates)}
        self.stored = self.values[self.target]
        self._on_backend = ChipOnBackend(self.chip, self.capabilities)

    def context(self, spec, run_parameters):
        self._inputs = inputs_of(
            spec, self.target, self.chip, self.stored, self.values.get, self.mates
        )
        settings = spec.with_defaults(run_parameters)
        return self._on_backend.context(self.target, self._inputs, settings, False)

    def play(self, program):
        self._on_backend.check_companions(program, self.target, self._inputs)
        works = aligned(program.with_companions(self.target))
        own = works.pop(self.target)
        beside = [Overlap(qubit, work, 1.0, is_aligned=True) for qubit, work in works.items()]
        return self.twin.simulate(self.target, own, self.history, beside)
