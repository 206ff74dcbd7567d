"""A twin's true values, for reports, tests and benchmarks after a run. No task may import this.

`committed` holds the values committed for the target. `measured_at_job[name]` is
`history["jobs"]` just after that parameter's last measurement, and `measured_at_drift_s[name]` the
drift time of that job. `stored` holds its other stored values, a coupling's with its qubits' under
their keys, and defaults to the twin's stale ones. Mates' flux biases are under their keys too.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from qubitune.hardware.backend import DRIFT_S, History
from qubitune.hardware.flux import stored_line
from qubitune.hardware.gate_forms import has_beta
from qubitune.hardware.twin import gates
from qubitune.hardware.twin.backend import Twin
from qubitune.hardware.twin.faults import TRAITS, Kind
from qubitune.hardware.twin.flux.biases import remembered, stored_biases
from qubitune.hardware.twin.flux.tuning import predistorted
from qubitune.hardware.twin.pairs.truth import (
    GATE_FIDELITIES,
    PULSE_SETTINGS,
    CouplingTruth,
    coupling_truth_of,
)
from qubitune.hardware.twin.qubits import TARGET_RABI_GHZ
from qubitune.hardware.twin.readout import REFERENCE_NS, Readout
from qubitune.hardware.twin.stale import stale_values
from qubitune.hardware.twin.transmon import TWO_PI, Transmon
from qubitune.model.chip import is_coupling, qubits_of, unkeyed

Values = Mapping[str, float]

DRAG_GATES = ("drag_hpi", "drag_pi")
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
_BIAS, _MOST_BELOW_SWEET_SPOT_GHZ = "flux_bias", 200e-6
_READOUT_SETTINGS = ("readout_frequency", "readout_amplitude")
_READOUT_FIDELITIES = ("readout_fidelity_0", "readout_fidelity_1")


def true_values(
    twin: Twin,
    target: str,
    committed: Values,
    history: History,
    measured_at_job: Mapping[str, int],
    stored: Values | None = None,
    *,
    measured_at_drift_s: Values | None = None,
) -> dict[str, float | str | bool | None]:
    """The truth of each committed parameter that has one, and the target's fault."""
    moments = _Moments(history, measured_at_drift_s or {})
    if is_coupling(target):
        coupling = _coupling_by_name(twin, target, {**(stored or {}), **committed}, moments)
        found = {name: coupling(name).value(name) for name in committed}
        return {
            **{name: value for name, value in found.items() if value is not None},
            **{
                name: coupling(*PULSE_SETTINGS).value(name)
                for name in ("gate_error", "coherence_limit")
            },
            **dict(
                zip(("fault", "recoverable"), twin.fabrication.coupling_fault(target), strict=True)
            ),
        }
    fault = twin.fabrication.faults.get(target)
    return {
        **_Truth(twin, target, committed, moments, measured_at_job, stored).values,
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
    *,
    measured_at_drift_s: Values | None = None,
) -> list[str]:
    """Describes each committed value that is outside its limit.

    The readout settings are judged for a probe of `readout_ns`.
    """
    if is_dead(twin, target):
        return [f"{name} was committed for a qubit that cannot be measured" for name in committed]
    moments = _Moments(history, measured_at_drift_s or {})
    if is_coupling(target):
        coupling = _coupling_by_name(twin, target, {**(stored or {}), **committed}, moments)
        pulse = {name: value for name, value in committed.items() if name in PULSE_SETTINGS}
        rest = {name: value for name, value in committed.items() if name not in pulse}
        return coupling(*pulse).wrong(pulse) + coupling(*GATE_FIDELITIES).wrong(rest)
    truth = _Truth(twin, target, committed, moments, measured_at_job, stored, readout_ns)
    wrong = []
    for name, true in truth.values.items():
        if not abs(committed[name] - true) <= (limit := limit_of(name, true)):
            wrong.append(f"{name} is {committed[name]:.8g}, not within {limit:.2g} of {true:.8g}")
    if _BIAS in truth.values and not (below := truth.below_top_ghz) <= _MOST_BELOW_SWEET_SPOT_GHZ:
        wrong.append(
            f"flux_bias is {committed[_BIAS]:.6g}, which leaves the qubit {below * 1e6:.0f} kHz "
            f"below its sweet spot at {truth.values[_BIAS]:.6g}"
        )
    for name in DRAG_GATES:
        if f"{name}_amplitude" in committed or f"{name}_beta" in committed:
            transmon, gate = truth.transmon(f"{name}_amplitude"), truth.gate(name)
            error = gates.gate_error(transmon, gate, *truth.drag_setting(name))[0]
            least = gates.gate_error(transmon, gate, *gates.best_drag(transmon, gate))[0]
            if not error - least <= max(0.25 * least, 5e-5):
                wrong.append(f"the {name} gate's error is {error:.3g}, and could be {least:.3g}")
    if any(name in committed for name in _READOUT_SETTINGS):
        reached = np.mean(truth.readout_fidelities(readout_ns, *_READOUT_SETTINGS))
        best = truth.best_readout[2]
        if not best - reached <= 0.01:
            wrong.append(f"the readout settings give a fidelity of {reached:.4f}, not {best:.4f}")
    return wrong


def limit_of(name: str, true: float) -> float:
    """How far a qubit's value may lie from that truth. Infinite if it is not judged by distance."""
    if name in _RELATIVE_LIMITS:
        return _RELATIVE_LIMITS[name] * abs(true)
    if name == "average_gate_fidelity":
        return max(0.5 * (1 - true), 1e-4)
    return _ABSOLUTE_LIMITS.get(name, math.inf)


def is_dead(twin: Twin, target: str) -> bool:
    kinds = Kind.DEAD, Kind.DEAD_READOUT_LINE
    return any(twin.fabrication.strength(qubit, *kinds) for qubit in qubits_of(target))


class _Moments(NamedTuple):
    history: History
    drift_s: Values

    def drift_s_of(self, *names: str) -> float:
        """At the last measurement of these, or failing that of anything."""
        times_s = [self.drift_s[name] for name in names if name in self.drift_s]
        return max(times_s or self.drift_s.values(), default=self.history.get(DRIFT_S, 0.0))

    def history_of(self, *names: str) -> History:
        return self.history | {DRIFT_S: self.drift_s_of(*names)}


def _coupling_by_name(
    twin: Twin, target: str, stored: Values, moments: _Moments
) -> Callable[..., CouplingTruth]:
    """Gives the truth at the last measurement of some parameters."""

    @cache
    def at(drift_s: float) -> CouplingTruth:
        return coupling_truth(twin, target, moments.history | {DRIFT_S: drift_s}, stored)

    return lambda *names: at(moments.drift_s_of(*names))


def coupling_truth(twin: Twin, target: str, history: History, stored: Values) -> CouplingTruth:
    qubits = {q: stale_values(twin.fabrication, q) | unkeyed(q, stored) for q in qubits_of(target)}
    pair = twin.pair(target, history, stored_biases(stored))
    # Truth starts in the ground state, so no idle neighbour is excited.
    sample_ns = twin.capabilities.sample_period_ns
    one, other = (
        predistorted(
            replace(transmon, neighbours=()),
            stored_line({_BIAS: 0.0} | unkeyed(qubit, stored)),
            sample_ns,
        )
        for qubit, transmon in zip(qubits, pair.transmons, strict=True)
    )
    return coupling_truth_of(replace(pair, transmons=(one, other)), stored, qubits)


@dataclass
class _Truth:
    twin: Twin
    target: str
    committed: Values
    moments: _Moments
    measured_at_job: Mapping[str, int]
    stored: Values | None
    readout_ns: float = REFERENCE_NS

    @cached_property
    def values(self) -> dict[str, float]:
        names = () if is_dead(self.twin, self.target) else self.committed
        found = {name: self._value(name) for name in names}
        return {name: float(value) for name, value in found.items() if value is not None}

    @cached_property
    def settings(self) -> dict[str, float]:
        stale = stale_values(self.twin.fabrication, self.target)
        return {**stale, **(self.stored or {}), **self.committed}

    @cached_property
    def best_readout(self) -> tuple[float, float, float]:
        return self.readout(*_READOUT_SETTINGS).best_setting(duration_ns=self.readout_ns)

    def readout(self, *names: str) -> Readout:
        biases = self.biases(*names)
        transmon = self.twin.transmon(self.target, self.moments.history_of(*names), 0, biases)
        return replace(self.twin.readout_at(self.target, biases), t1_ns=transmon.t1_ns)

    def jobs(self, *names: str) -> float:
        """Up to the last measurement of these."""
        jobs = (self.measured_at_job[name] for name in names if name in self.measured_at_job)
        return max(jobs, default=self.moments.history.get("jobs", 0))

    def biases(self, *names: str) -> dict[str, float]:
        """Those that these were measured with. What is found along with a bias holds for that one,
        and the bias itself must suit the mates' as they are stored."""
        if _BIAS not in self.settings:
            return {}
        own = {self.target: self.settings[_BIAS]}
        stored = stored_biases(self.settings) | own
        played = remembered(self.moments.history, jobs := self.jobs(*names))
        if names == (_BIAS,):
            return played | stored
        return (
            stored | played | (own if _BIAS in self.committed and jobs == self.jobs(_BIAS) else {})
        )

    @property
    def below_top_ghz(self) -> float:
        squid = self.transmon(_BIAS).squid
        return abs(float(squid.line(0.0)[0] - squid.line(squid.flux)[0])) if squid else 0.0

    def among_neighbours(self, name: str) -> Transmon:
        history = self.moments.history_of(name)
        return self.twin.transmon(self.target, history, self.jobs(name), self.biases(name))

    def transmon(self, name: str) -> Transmon:
        """With its neighbours in the ground state."""
        return replace(self.among_neighbours(name), neighbours=())

    def gate(self, name: str) -> gates.Gate:
        return gates.gate_of(name, self.settings)

    def drag_setting(self, name: str) -> tuple[float, float]:
        return self.settings[f"{name}_amplitude"], self.settings[f"{name}_beta"]

    def readout_fidelities(self, duration_ns: float, *names: str) -> list[float]:
        frequency_ghz, amplitude = (self.settings[name] for name in _READOUT_SETTINGS)
        return list(self.readout(*names).fidelities(frequency_ghz, amplitude, duration_ns)[0])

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
            duration_ns = self.settings.get("readout_duration", self.readout_ns)
            both = self.readout_fidelities(duration_ns, name)
            return dict(zip(_READOUT_FIDELITIES, both, strict=True)).get(name, sum(both) / 2)
        if name in ("average_gate_fidelity", "x90_gate_fidelity"):
            x90 = (transmon, self.gate("drag_hpi"), *self.drag_setting("drag_hpi"))
            per_clifford = name == "average_gate_fidelity"
            return 1 - (gates.clifford_error(*x90) if per_clifford else gates.gate_error(*x90)[0])
        if name == "t2_star":
            return _t2_star_ns(self.among_neighbours(name)) * 1e-3
        if name.startswith("flux_") and (squid := transmon.squid):
            shares = self.twin.fabrication.wiring.crosstalk(self.target).values()
            return {
                _BIAS: self.settings[_BIAS] - math.remainder(squid.flux, 1) * squid.period,
                "flux_asymmetry": squid.asymmetry,
                "flux_period": squid.period,
                "flux_crosstalk": max(map(abs, shares), default=0.0),
                "flux_tail_amplitude": squid.response.tail_amplitude,
                "flux_tail_time": squid.response.tail_ns,
            }.get(name)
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
