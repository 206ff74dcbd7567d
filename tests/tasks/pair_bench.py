"""Drives tasks on one twin coupling whose qubits are tuned up, with no session, plan or Ray.

bench = PairBench(seed=3, target="0-1")
finding = bench.run(check_cross_resonance.TASK)    # keeps the values of a SUCCESS
"""

from functools import cache

from qubitune.hardware.twin import gates, truth
from qubitune.hardware.twin.faults import stream
from qubitune.hardware.twin.stale import stale_values
from qubitune.model.chip import key_of, keyed, qubits_of
from tests.tasks.bench import Bench

# One sigma of what a tune-up leaves, as a share. The frequency's is 8 kHz.
_LEFT_OFF = {
    "qubit_frequency": 1e-6,
    **dict.fromkeys(("control_amplitude", "hpi_amplitude"), 0.001),
    **dict.fromkeys(("drag_hpi_amplitude", "drag_pi_amplitude"), 0.001),
    **dict.fromkeys(("drag_hpi_beta", "drag_pi_beta", "t1", "t2_echo", "t2_star"), 0.033),
    **dict.fromkeys(
        ("flux_period", "flux_asymmetry", "flux_tail_amplitude", "flux_tail_time"), 0.005
    ),
}


def tuned_up(twin, qubit, biases=None):
    """A qubit's stored values after a tune-up, without the time that one takes."""
    values, rng = (
        stale_values(twin.fabrication, qubit),
        stream(twin.fabrication.seed, "tuned", qubit),
    )
    for name in ("drag_hpi", "drag_pi"):
        if (transmon := twin.transmon(qubit, {}, 0)).rabi_ghz_per_amplitude:
            values[f"{name}_beta"] = gates.best_drag(transmon, gates.GATES[name])[1]
    if biases:
        values["flux_bias"] = biases[qubit]
    mates = {key_of(mate, "flux_bias"): bias for mate, bias in (biases or {}).items()}
    true = truth.true_values(twin, qubit, dict.fromkeys(_LEFT_OFF, 0.0) | values, {}, {}, mates)
    return values | {n: true[n] * rng.normal(1, off) for n, off in _LEFT_OFF.items() if n in true}


class PairBench(Bench):
    def __init__(self, seed=0, target="0-1", faults=(), **options):
        super().__init__(seed, target, faults, cold=True, **options)
        self._values_of = cache(
            lambda qubit: (
                tuned_up(self.twin, qubit, self.biases)
                if qubit in qubits_of(target)
                else self.stale_values(qubit)
            )
        )

    def stored_of(self, qubit):
        """The same dictionary each time, so a test can change it. A bias comes from `biases`."""
        self._values_of(qubit).update(self._bias_of(qubit))
        return self._values_of(qubit)

    @property
    def qubit_values(self):
        return {qubit: self.stored_of(qubit) for qubit in qubits_of(self.target)}

    def context(self, spec, run_parameters):
        context = self._context_from_engine(spec, run_parameters)
        needed = (key for key, each in spec.inputs_on(self.target).items() if each.required)
        assert all(key in context.inputs for key in needed)
        return context

    def _committed(self):
        stored = super()._committed()[-1]
        for qubit, values in self.qubit_values.items():
            stored |= keyed(qubit, values)
        return self.twin, self.target, self.found, self.history, self.measured_at_job, stored
