"""The last known calibration of a twin's qubit: near the truth, and never on it."""

from qubitune.hardware.gate_forms import has_beta
from qubitune.hardware.twin.faults import DETUNING_KINDS, Kind, stream
from qubitune.hardware.twin.flux.tuning import tuned
from qubitune.hardware.twin.gates import GATES, area_amplitude, first_order_beta
from qubitune.hardware.twin.qubits import TARGET_RABI_GHZ, Fabrication


def stale_values(fabrication: Fabrication, target: str) -> dict[str, float]:
    rng = stream(fabrication.seed, "stale", target)
    # The drive line and the lifetimes were stored before any fault changed them.
    before, resonator = fabrication.healthy_transmon(target), fabrication.resonator(target)

    def off(least: float, most: float) -> float:
        return float((-1, 1)[rng.integers(2)] * rng.uniform(least, most))

    drift_ghz, gain = off(0.0001, 0.002), 1 + off(0.025, 0.1)
    drift_ghz = fabrication.strength(target, *DETUNING_KINDS) or drift_ghz
    readout_ghz = resonator.good_frequency_ghz
    biased = tuned(fabrication.lone_transmon(target), fabrication.stale_fluxes.get(target, 0.0))
    values = {
        "qubit_frequency": biased.frequency_ghz - drift_ghz,
        "anharmonicity": before.anharmonicity_ghz + off(0.0012, 0.002),
        "control_amplitude": min(gain * before.amplitude_for(TARGET_RABI_GHZ), 1.0),
        "readout_frequency": readout_ghz + off(0.0001, 0.0005),
        "readout_amplitude": min(resonator.good_amplitude * (1 + off(0.025, 0.1)), 1.0),
    }
    if moved_ghz := fabrication.strength(target, Kind.MOVED_RESONATOR):
        setting = values["readout_frequency"], values["readout_amplitude"]
        fidelity = fabrication.readout(target).fidelities(*setting).mean()
        values["average_readout_fidelity"] = float(fidelity)
        values["readout_frequency"] -= moved_ghz
    for name, gate in GATES.items():
        values[f"{name}_amplitude"] = min(gain * area_amplitude(before, gate), 1.0)
        values[f"{name}_length"] = gate.length_ns
        if has_beta(name):
            values[f"{name}_beta"] = first_order_beta(before) * (1 + off(0.3, 0.5))
    if squid := before.squid:
        values["flux_bias"] = fabrication.stale_biases[target]
        values["flux_period"] = squid.period * (1 + off(0.005, 0.02))
        values["flux_tail_amplitude"] = squid.response.tail_amplitude * (1 + off(0.02, 0.1))
        values["flux_tail_time"] = squid.response.tail_ns * (1 + off(0.02, 0.1))
        values["flux_asymmetry"] = squid.asymmetry + off(0.01, 0.04)
    return values
