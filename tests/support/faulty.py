"""The twin behind a real-time driver that can misbehave, as its options say, in any process."""

import atexit
import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from qubitune.hardware.twin.backend import Twin
from qubitune.model.chip import Chip

RABI = {"nodes": [{"task": "CheckRabi", "candidates": ["control_amplitude"]}]}


def faulty_chip(timeout_s=600, **options):
    """`fails` is what happens `during` a step: "start", "values", "connect", "run" or "close"."""
    design = {"anharmonicity": -0.3, "control_amplitude": 0.05, "readout_amplitude": 0.1}
    return {
        "id": "faulty",
        "backend": {"name": "faulty", "options": options},
        "driver_timeout_seconds": timeout_s,
        "design": design | {"qubit_frequency": 5.0, "readout_frequency": 7.0},
        "qubits": {0: {"mux": 0, "boxes": ["left"]}},
    }


def _hang_in_a_pool():
    ThreadPoolExecutor().submit(threading.Event().wait).result()


def _hang_at_exit_too():
    """As a library does that closes its instruments at exit, under the lock of the stuck call."""
    (connection := threading.Lock()).acquire()
    atexit.register(connection.acquire)
    threading.Event().wait()


_FAILURES = {
    "hang": _hang_in_a_pool,
    "hang at exit too": _hang_at_exit_too,
    "exit": lambda: sys.exit(7),
    "raise": lambda: 1 / 0,
}


class FaultyDriver:
    hardware_id = "faulty"

    def __init__(self, chip):
        self._options = chip.backend.options
        self._step("start")
        on_twin = {"backend": {"name": "twin", "options": {"seed": self._options.get("seed", 1)}}}
        self.twin = Twin(Chip.model_validate(chip.model_dump(mode="json") | on_twin))
        self.capabilities = replace(self.twin.capabilities, overlapping_jobs=False)
        self._history, self._calls, self._last = {}, itertools.count(1), {}

    def initial_values(self):
        self._step("values")
        return self.twin.initial_values()

    def connect(self):
        self._step("connect")

    def close(self):
        self._step("close")

    def reconfigure(self, target, configuration):
        pass

    def run(self, programs):
        self._step("run")
        ((target, program),) = programs.items()
        true = readings = self.twin.simulate(target, program, self._history, [])
        first, last = self._options.get("lags", (0, 0))
        if first <= next(self._calls) <= last:
            readings = self._last.get(str(program.shapes), true)
        self._last[str(program.shapes)] = true
        if share := self._options.get("clips_at"):
            parts = np.concatenate([np.ravel(each) for each in readings]).view(float)
            rail = self._last.setdefault("rail", share * np.abs(parts).max())
            readings = tuple(clipped(each, rail) for each in readings)
        return {target: readings}

    def _step(self, name):
        if self._options.get("during") == name:
            _FAILURES[self._options["fails"]]()


def clipped(iq, rail):
    return np.clip(iq.real, -rail, rail) + 1j * np.clip(iq.imag, -rail, rail)
