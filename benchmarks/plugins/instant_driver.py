"""A backend that answers at once, so that only the control plane is timed."""

import numpy as np

from qubitune.hardware.backend import Capabilities


class InstantDriver:
    capabilities = Capabilities(load_seconds=0.0, overlapping_jobs=True)

    def __init__(self, chip):
        self.hardware_id = chip.id
        self._rng = np.random.default_rng(0)

    def initial_values(self):
        return {}

    def connect(self):
        pass

    def close(self):
        pass

    def run(self, programs):
        return {
            target: tuple(self._rng.random(sweep.points) + 0j for sweep in program.sweeps)
            for target, program in programs.items()
        }
