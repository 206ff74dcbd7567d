"""Finding, making and checking a CZ, on the twin."""

from functools import cache

import numpy as np
import pytest

from qubitune.hardware.cost import pulses_of
from qubitune.hardware.cz import CZ
from qubitune.model.chip import keyed
from qubitune.model.values.reliability import doubt_about
from qubitune.model.values.stored import given_values
from qubitune.tasks.catalog import load_catalog
from qubitune.tasks.coupling.check_cz.transfers import Transfers
from tests.tasks.pair_bench import PairBench

TASKS = load_catalog().tasks
CHEVRON, CREATE, CHECK = (TASKS[name] for name in ("CheckCZChevron", "CreateCZ", "CheckCZ"))


def bench_of(*faults, **limits):
    return PairBench(3, "12-14", faults, chip="twin-flux-16", **limits)


def higher(bench):
    return max(bench.qubit_values, key=lambda qubit: bench.stored_of(qubit)["qubit_frequency"])


def with_range(bench, below, above):
    """The higher qubit's line reaches only so far from its bias."""
    qubit, bias = higher(bench), bench.biases[higher(bench)]
    own = bench.chip.qubits[qubit].model_copy(update={"flux_range": (bias - below, bias + above)})
    bench.chip = bench.chip.model_copy(update={"qubits": bench.chip.qubits | {qubit: own}})
    return bench


def made_on(bench):
    findings = [bench.run(task) for task in (CHEVRON, CREATE, CHECK)]
    assert [each.status for each in findings] == ["SUCCESS"] * 3, findings[-1].reason
    true = bench.true_values()
    assert bench.wrong_values() == []
    assert true["gate_error"] - true["coherence_limit"] < 4e-4
    return findings, true


@cache
def made():
    return (bench := bench_of()), *made_on(bench)


def with_gate(**changes):
    bench = bench_of()
    bench.stored |= made()[0].stored
    bench.stored |= {name: change(bench.stored[name]) for name, change in changes.items()}
    return bench


def test_a_net_zero_gate_is_made_and_its_figures_are_the_true_ones():
    bench, (chevron, _, check), true = made()
    exchange_mhz = 1e3 * bench.twin.fabrication.exchange_ghz(bench.target)
    assert chevron.metrics["coupling_mhz"] == pytest.approx(exchange_mhz, rel=0.07)
    assert bench.found["cz_second_amplitude"] == pytest.approx(-bench.found["cz_amplitude"], 0.03)
    assert check.metrics["coherence_limit"] == pytest.approx(true["coherence_limit"], rel=0.3)
    assert bench.found["cz_leakage"] == pytest.approx(true["cz_leakage"], rel=0.5)
    assert bench.chip_seconds < 20


def test_a_coarse_controller_makes_one_by_lowering_the_lower_qubit():
    limits = {"sample_period_ns": 4.0, "shortest_ns": 16.0, "upload_pulses": 69}
    bench = bench_of(f"{higher(bench_of())}:off_design=-620MHz", **limits)
    made_on(bench)
    assert CZ.stored(bench.found, tuple(bench.qubit_values)).partner == higher(bench)
    assert max(pulses_of(program).max() for program in bench.programs) <= 69


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"cz_partner_phase": lambda rad: rad + 0.12}, "PHASE_DRIFT"),
        # Trains of an even length would pass this one.
        ({"cz_pulsed_phase": lambda rad: rad + np.pi}, "PHASE_DRIFT"),
        ({"cz_amplitude": lambda _: 1e-3, "cz_second_amplitude": lambda _: 0.0}, "PHASE_DRIFT"),
        ({"cz_amplitude": lambda _: 3.0}, "UNPLAYABLE"),
        ({"cz_length": lambda ns: ns + 0.5}, "UNPLAYABLE"),
    ],
)
def test_a_spoilt_gate_is_refused(changes, status):
    finding = with_gate(**changes).run(CHECK)
    assert (finding.status, finding.values) == (status, {})


def test_a_moved_bias_shows_as_leakage():
    bench = with_gate()
    bench.biases[higher(bench)] += 2e-3 * abs(bench.stored["cz_amplitude"])
    assert bench.run(CHECK).status == "LEAKAGE"


def test_without_a_curve_the_search_passes_a_defect_and_takes_the_only_sign_with_room():
    bench = with_range(bench_of(f"{higher(bench_of())}:arc_defect=250MHz"), 0.02, 0.4)
    for values in bench.qubit_values.values():
        del values["flux_period"], values["anharmonicity"]
    finding = bench.run(CHEVRON)
    assert "other sign does not reach" in finding.reason
    size = abs(made()[1][0].values["cz_amplitude"].value)
    assert bench.stored["cz_second_amplitude"] == bench.stored["cz_amplitude"]
    assert bench.stored["cz_amplitude"] == pytest.approx(size, rel=0.02)


def test_no_gate_is_proposed_beyond_the_range_or_without_a_coupling():
    short = with_range(bench_of(), 0.02, 0.02).run(CHEVRON, amplitude_range=(0.019, 0.02))
    size = abs(made()[0].stored["cz_amplitude"])
    missing = bench_of("coupling:12-14:missing_coupling")
    none = missing.run(CHEVRON, amplitude_range=(0.98 * size, 1.02 * size))
    assert (short.status, none.status) == ("OUT_OF_REACH", "NO_RESONANCE")
    assert not short.values and not none.values


@pytest.mark.parametrize("share", [0.0, 3e-4, 2e-3, np.sin(np.pi / 28) ** 2, 0.1])
def test_a_transfer_is_bounded_even_if_the_long_train_swings_over_and_back(share):
    counts = np.repeat([28, 14], [39, 20])
    turns = np.concatenate((np.arange(39) / 35, np.arange(20) / 17.5))
    stay, move = np.sqrt(1 - share), np.sqrt(share)
    seen = [
        abs(np.linalg.matrix_power(np.array([[stay, -move], [move, stay]]) * [1, turn], n)[1, 0])
        for n, turn in zip(counts, np.exp(2j * np.pi * (turns - 0.4)), strict=True)
    ]
    shares = np.square(seen) + 0.1 + np.random.default_rng(0).normal(0, 0.04, (1, len(seen)))
    found = Transfers(("",), counts, turns, np.ones(len(seen)), shares, 0.04 + 0 * shares, None)
    value, error = found.peaks[0].share
    assert value == pytest.approx(share, rel=0.35, abs=2e-4) and value + 4.5 * error > share


@pytest.mark.parametrize(
    ("key", "small", "large"),
    [
        ("Q0.flux_bias", 5e-6, 2e-5),
        ("Q2.flux_bias", 1e-4, 4e-4),
        ("Q1.qubit_frequency", 2e-5, 1e-4),
        ("Q0.flux_tail_amplitude", 5e-5, 1e-2),
    ],
)
def test_a_given_gate_holds_for_the_biases_the_frequencies_and_a_line_without_a_tail(
    key, small, large
):
    own = {"flux_bias": 0.1, "qubit_frequency": 5.0}
    beside = keyed("0", own) | keyed("1", own) | keyed("2", {"flux_bias": 0.1})
    gate = given_values({"cz_amplitude": 0.2}, beside)
    doubts = [
        doubt_about("cz_amplitude", gate | given_values({key: beside.get(key, 0.0) + move}, {}))
        for move in (small, large)
    ]
    assert doubts[0] is None and doubts[1].startswith(f"holds for {key}")
