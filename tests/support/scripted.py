"""A driver that answers at once, and tasks that report whatever a test has scripted.

The driver returns the index of a finding as its IQ value, so replayed rounds give the same finding.
"""

import threading
from collections import defaultdict, deque

import numpy as np

from qubitune.hardware.backend import Capabilities
from qubitune.hardware.program import Channel, Measure, Port, Program, Sweep
from qubitune.tasks.task import Estimate, Finding

FINDINGS = []
PROGRAM = Program((Sweep((), Measure(7.0, 0.1, 100.0)),), shots=1)


class Script:
    def __init__(self):
        self.reset()

    def reset(self):
        self.queued = defaultdict(deque)
        self.batches = []
        self.reconfigured = []
        self.stated = []
        self.biases = {}
        """Those that are away from the lab's."""
        self.gate = threading.Event()
        self.gate.set()
        self.entered = threading.Event()

    def then(self, *findings, qubit="0"):
        """A finding, an exception for the driver to raise, or None for the task's default."""
        self.queued[qubit].extend(findings)

    @property
    def played(self):
        return [target for batch in self.batches for target in batch]


SCRIPT = Script()


def success(r2=0.99, error=1e-6, **values):
    return Finding("SUCCESS", "clean", {n: Estimate(v, error) for n, v in values.items()}, r2=r2)


def failure(status, **fields):
    return Finding(status, "scripted", **fields)


def _reading(qubit):
    return Program((Sweep((), Measure(7.0, 0.1, 100.0, Channel(Port.READOUT, qubit))),), shots=1)


def measure_with(default, program=PROGRAM):
    def measure(context):
        (reading,) = yield _reading(min(context.qubits)) if context.qubits else program
        index = int(reading[0].real)
        return FINDINGS[index] if index >= 0 else default(context)

    return measure


class ScriptedDriver:
    def __init__(self, chip):
        self.hardware_id = chip.id
        overlapping = chip.backend.options.get("overlapping_jobs", True)
        has_flux = chip.backend.options.get("flux", False)
        self._first = {"qubit_frequency": 5.0, "control_amplitude": 0.1}
        self._first |= {"flux_bias": 0.1} if has_flux else {}
        self.capabilities = Capabilities(
            load_seconds=0.5,
            overlapping_jobs=overlapping,
            several_qubits=True,
            ports=frozenset({Port.DRIVE, Port.READOUT, *[Port.FLUX] * has_flux}),
            joins_programs=chip.backend.options.get("joins_programs", False),
        )
        self._targets = list(chip.qubits)

    def initial_values(self):
        return {q: dict(self._first) for q in self._targets}

    def connect(self):
        pass

    def close(self):
        pass

    def reconfigure(self, target, configuration):
        SCRIPT.reconfigured.append((target, configuration))

    def restore_biases(self):
        SCRIPT.biases.clear()

    def run(self, programs):
        for target, program in programs.items():
            lines = {line.qubit: line.bias for line in program.flux_lines}
            SCRIPT.stated.append((target, lines))
            SCRIPT.biases |= lines
        SCRIPT.batches.append(list(programs))
        SCRIPT.entered.set()
        assert SCRIPT.gate.wait(30)
        return {target: (np.array([complex(self._next(target))]),) for target in programs}

    def _next(self, target):
        finding = SCRIPT.queued[target].popleft() if SCRIPT.queued[target] else None
        if isinstance(finding, Exception):
            raise finding
        if finding is None:
            return -1
        FINDINGS.append(finding)
        return next(i for i in range(len(FINDINGS) - 1, -1, -1) if FINDINGS[i] is finding)
