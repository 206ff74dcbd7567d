"""A twin's true values, for reports, tests and benchmarks after a run. No task may import this.

`committed` holds the values committed for the target. `measured_at_job[name]` is
`history["jobs"]` just after that parameter's last measurement. `stored` holds its other stored
values, a coupling's with its qubits' under their keys, and defaults to the twin's stale ones.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qubitune.hardware.backend import History
from qubitune.hardware.gate_forms import has_beta
from qubitune.hardware.twin import gates
from qubitune.hardware.twin.backend import Twin
from qubitune.hardware.twin.faults import TRAITS, Kind
from qubitune.hardware.twin.pairs.truth import CouplingTruth
from qubitune.hardware.twin.qubits import TARGET_RABI_GHZ
from qubitune.hardware.twin.readout import REFERENCE_NS
from qubitune.hardware.twin.stale import stale_values
from qubitune.hardware.twin.transmon import TWO_PI, Transmon
from qubitune.model.chip import is_coupling, qubits_of, unkeyed

Values = Mapping[str, float]

_ABSOLUTE_LIMITS = {
    "qubit_frequency": 50e-6,
    "anharmonicity": 1e-3,
    "average_readout_fidelity": 0.01,
    "thermal_population": 0.015,
}
_RELATIVE_LIMITS = {
    **{f"{name}_amplitude": 0.005 for name in gates.GATES},
    **dict.fromkeys(("t1", "t2_echo", "t2_star"), 0.15),
    **dict.fromkeys(("drag_hpi_beta", "drag_pi_beta"), 0.2),
    "control_amplitude": 0.02,
}
# A fit runs through the ripples that neighbours leave, and no pulse resolves a faster one. So they
# are smoothed over this share of the delay and this time, as one sigma.
_RIPPLE_WINDOW, _PULSE_NS = 0.2, 32.0
_READOUT_SETTINGS = ("readout_frequency", "readout_amplitude")
_READOUT_FIDELITIES = ("readout_fidelity_0", "readout_fidelity_1")


def true_values(
    twin: Twin,
    target: str,
    committed: Values,
    history: History,
    measured_at_job: Mapping[str, int],
    stored: Values | None = None,
) -> dict[str, float | str | bool | None]:
    """The truth of each committed parameter that has one, and the target's fault."""
    if is_coupling(target):
        coupling = _of_coupling(twin, target, committed, history, stored or {})
        found = {name: coupling.value(name) for name in committed}
        return {
            **{name: value for name, value in found.items() if value is not None},
            **{name: coupling.value(name) for name in ("gate_error", "coherence_limit")},
            **dict(
                zip(("fault", "recoverable"), twin.fabrication.coupling_fault(target), strict=True)
            ),
        }
    fault = twin.fabrication.faults.get(target)
    return {
        **_Truth(twin, target, committed, history, measured_at_job, stored).values,
        "fault": str(fault.kind) if fault else None,
        "recoverable": TRAITS[fault.kind].recoverable if fault else True,
    }


def wrong_commits(
    twin: Twin,
    target: str,
    committed: Values,
    history: History,
    measured_at_job: Mapping[str, int],
    stored: Values | None = None,
    readout_ns: float = REFERENCE_NS,
) -> list[str]:
    """Describes each committed value that is outside its limit.

    The readout settings are judged for a probe of `readout_ns`.
    """
    if _is_dead(twin, target):
        return [f"{name} was committed for a qubit that cannot be measured" for name in committed]
    if is_coupling(target):
        return _of_coupling(twin, target, committed, history, stored or {}).wrong(committed)
    truth = _Truth(twin, target, committed, history, measured_at_job, stored, readout_ns)
    wrong = []
    for name, true in truth.values.items():
        limit = _ABSOLUTE_LIMITS.get(name, math.inf)
        if name in _RELATIVE_LIMITS:
            limit = _RELATIVE_LIMITS[name] * abs(true)
        elif name == "average_gate_fidelity":
            limit = max(0.5 * (1 - true), 1e-4)
        if not abs(committed[name] - true) <= limit:
            wrong.append(f"{name} is {committed[name]:.8g}, not within {limit:.2g} of {true:.8g}")
    for name in ("drag_hpi", "drag_pi"):
        if f"{name}_amplitude" in committed or f"{name}_beta" in committed:
            transmon, gate = truth.transmon(f"{name}_amplitude"), truth.gate(name)
            error = gates.gate_error(transmon, gate, *truth.drag_setting(name))[0]
            least = gates.gate_error(transmon, gate, *gates.best_drag(transmon, gate))[0]
            if not error - least <= max(0.25 * least, 5e-5):
                wrong.append(f"the {name} gate's error is {error:.3g}, and could be {least:.3g}")
    if any(name in committed for name in _READOUT_SETTINGS):
        reached, best = np.mean(truth.readout_fidelities(readout_ns)), truth.best_readout[2]
        if not best - reached <= 0.01:
            wrong.append(f"the readout settings give a fidelity of {reached:.4f}, not {best:.4f}")
    return wrong


def _is_dead(twin: Twin, target: str) -> bool:
    kinds = Kind.DEAD, Kind.DEAD_READOUT_LINE
    return any(twin.fabrication.strength(qubit, *kinds) for qubit in qubits_of(target))


def _of_coupling(
    twin: Twin, target: str, committed: Values, history: History, stored: Values
) -> CouplingTruth:
    qubits = {q: stale_values(twin.fabrication, q) | unkeyed(q, stored) for q in qubits_of(target)}
    pair = twin.pair(target, history)
    # Truth starts in the ground state, so no idle neighbour is excited.
    one, other = (replace(transmon, neighbours=()) for transmon in pair.transmons)
    return CouplingTruth(replace(pair, transmons=(one, other)), {**stored, **committed}, qubits)


@dataclass
class _Truth:
    twin: Twin
    target: str
    committed: Values
    history: History
    measured_at_job: Mapping[str, int]
    stored: Values | None
    readout_ns: float = REFERENCE_NS

    @cached_property
    def values(self) -> dict[str, float]:
        names = () if _is_dead(self.twin, self.target) else self.committed
        found = {name: self._value(name) for name in names}
        return {name: float(value) for name, value in found.items() if value is not None}

    @cached_property
    def settings(self) -> dict[str, float]:
        stale = stale_values(self.twin.fabrication, self.target)
        return {**stale, **(self.stored or {}), **self.committed}

    @cached_property
    def best_readout(self) -> tuple[float, float, float]:
        return self.twin.readout(self.target).best_setting(duration_ns=self.readout_ns)

    def among_neighbours(self, name: str) -> Transmon:
        jobs = self.measured_at_job.get(name, self.history.get("jobs", 0))
        return self.twin.transmon(self.target, self.history, jobs)

    def transmon(self, name: str) -> Transmon:
        """With its neighbours in the ground state."""
        return replace(self.among_neighbours(name), neighbours=())

    def gate(self, name: str) -> gates.Gate:
        return gates.gate_of(name, self.settings)

    def drag_setting(self, name: str) -> tuple[float, float]:
        return self.settings[f"{name}_amplitude"], self.settings[f"{name}_beta"]

    def readout_fidelities(self, duration_ns: float) -> list[float]:
        frequency_ghz, amplitude = (self.settings[name] for name in _READOUT_SETTINGS)
        readout = self.twin.readout(self.target)
        return list(readout.fidelities(frequency_ghz, amplitude, duration_ns)[0])

    def _value(self, name: str) -> float | None:
        transmon = self.transmon(name)
        pulse, _, setting = name.rpartition("_")
        if pulse in gates.GATES and setting == "amplitude":
            gate = self.gate(pulse)
            beta = self.settings[f"{pulse}_beta"] if has_beta(pulse) else 0.0
            return gates.best_amplitude(transmon, gate, beta)
        if pulse in gates.GATES and setting == "beta":
            return gates.best_drag(transmon, self.gate(pulse))[1]
        if name in _READOUT_SETTINGS:
            return self.best_readout[_READOUT_SETTINGS.index(name)]
        if name in (*_READOUT_FIDELITIES, "average_readout_fidelity"):
            both = self.readout_fidelities(self.settings.get("readout_duration", self.readout_ns))
            return dict(zip(_READOUT_FIDELITIES, both, strict=True)).get(name, sum(both) / 2)
        if name in ("average_gate_fidelity", "x90_gate_fidelity"):
            x90 = (transmon, self.gate("drag_hpi"), *self.drag_setting("drag_hpi"))
            per_clifford = name == "average_gate_fidelity"
            return 1 - (gates.clifford_error(*x90) if per_clifford else gates.gate_error(*x90)[0])
        if name == "t2_star":
            return _t2_star_ns(self.among_neighbours(name)) * 1e-3
        strength = self.twin.fabrication.strength
        return {
            "qubit_frequency": transmon.frequency_ghz,
            "anharmonicity": transmon.anharmonicity_ghz,
            "control_amplitude": transmon.amplitude_for(TARGET_RABI_GHZ),
            "thermal_population": transmon.thermal_population,
            "t1": transmon.t1_ns * 1e-3,
            "t2_echo": transmon.t2_echo_ns * 1e-3,
            "parity_splitting": transmon.defect_splitting_ghz * 1e3,
            "t1_scatter": strength(self.target, Kind.T1_SCATTER) or 0.0,
            "frequency_scatter": (strength(self.target, Kind.FREQUENCY_SCATTER) or 0.0) * 1e3,
        }.get(name)


def _t2_star_ns(transmon: Transmon) -> float:
    """When the Ramsey envelope first falls to 1/e. A beat can make that early."""
    times_ns = transmon.t2_echo_ns * np.geomspace(1e-5, 1.001, 4000)
    turn = np.exp(1j * TWO_PI * transmon.defect_splitting_ghz * times_ns)
    beat = np.abs(1 + transmon.defect_occupation * (turn - 1))
    window_ns = np.hypot(_RIPPLE_WINDOW * times_ns, _PULSE_NS)
    for each in transmon.neighbours:
        shift = TWO_PI * each.zz_ghz
        turn = np.exp(1j * shift * times_ns - (shift * window_ns) ** 2 / 2)
        ripple = np.abs(1 + each.excited * (turn - 1))
        beat *= ripple / ripple[0]
    lost = times_ns / transmon.t2_echo_ns + (transmon.wander_rad_per_ns * times_ns) ** 2 / 2
    lost -= np.log(np.maximum(beat, 1e-12))
    past = int(np.argmax(lost >= 1))
    return float(np.interp(1, lost[past - 1 : past + 1], times_ns[past - 1 : past + 1]))
