"""A CZ made from the twin's truth, for tests of what measures one."""

import numpy as np
from scipy.optimize import least_squares

from qubitune.hardware.twin.truth import coupling_truth


def true_czs(bench, imbalances):
    """The values of net-zero gates. With an imbalance of 0 there is little coherent error. Else one
    lobe is larger by that share and the other smaller, which leaks."""
    qubits = bench.qubit_values
    high, low = sorted(qubits, key=lambda qubit: -qubits[qubit]["qubit_frequency"])
    is_reversed = high != next(iter(qubits))
    gate = {"cz_reversed": float(is_reversed), "cz_padding": 8.0}
    gate |= {"cz_pulsed_phase": 0.0, "cz_partner_phase": 0.0}
    pair = coupling_truth(bench.twin, bench.target, {}, bench._committed()[-1]).pair
    pulsed = pair.transmons[is_reversed]
    drop_ghz = pulsed.frequency_ghz + pulsed.anharmonicity_ghz - qubits[low]["qubit_frequency"]
    resonant = pulsed.squid.flux_for(drop_ghz) * pulsed.squid.period
    swing_ns = 1 / (4 * np.sqrt(2) * pair.exchange_ghz)
    gate["cz_length"] = 2 * np.ceil(swing_ns / 2) + 4

    def state(knobs):
        """From an equal superposition: each amplitude, with that of 00 as the phase's zero."""
        first, second, ramp_ns = knobs
        gate.update(cz_amplitude=first * resonant, cz_second_amplitude=-second * resonant)
        gate["cz_ramp"] = ramp_ns
        truth = coupling_truth(bench.twin, bench.target, {}, bench._committed()[-1] | gate)
        ends = truth._played(truth.pair, truth._steps, np.ones((1, 4, 4)), False, decays=False)
        return ends[0][:, 0]

    def misses(knobs):
        _, one, other, both = state(knobs)
        lost = max(1 - abs(both), 0.0)
        return [np.angle(-both / one / other) / 4, np.sqrt(lost + 1e-5)]

    starts = ([1.0, 1.0, ramp_ns] for ramp_ns in np.arange(2.5, 5, 0.3))
    start = min(starts, key=lambda knobs: np.hypot(*misses(knobs)))
    bounds, scales = ([0.9, 0.9, 2], [1.1, 1.1, 9]), [0.003, 0.003, 0.3]
    fit = least_squares(misses, start, bounds=bounds, x_scale=scales, diff_step=1e-6, max_nfev=12)
    found = {}
    for share in imbalances:
        _, second, first, _ = np.angle(state(np.add(fit.x, [share, -share, 0])))
        turns = (second, first) if is_reversed else (first, second)
        found[share] = gate | dict(zip(("cz_pulsed_phase", "cz_partner_phase"), turns, strict=True))
    return found
