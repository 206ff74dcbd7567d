import pytest

from qubitune.api.setup.chip_file import load_chip
from qubitune.engine.core.wall_clock import now
from qubitune.graph.targets import Selector
from qubitune.model.errors import BadInputError
from qubitune.model.values.stored import Calibration, given_values

CHIP = load_chip("twin-16")[0].model_copy(
    update={"groups": {"left and top": "0-1", "short": "t1<20 and not 0"}}
)
STORED = {
    str(qubit): Calibration().next("import", "me", now(), written=given_values(numbers, {}))
    for qubit, numbers in enumerate(
        [
            {"t1": 10, "qubit_frequency": 8.0, "flux": -0.2},
            {"t1": 15, "qubit_frequency": 9.0, "average_readout_fidelity": 0.8},
            {"t1": 20, "qubit_frequency": 8.1, "average_readout_fidelity": 0.95},
            {"qubit_frequency": 8.2},
        ]
    )
}


@pytest.mark.parametrize(
    ("selection", "chosen"),
    [
        ("t1<20", [0, 1]),
        ("T1 <= 20 us", [0, 1, 2]),
        ("t1>0.012ms", [1, 2]),
        ("qubit_frequency>=8100MHz and t1<1e3", [1, 2]),
        ("average_readout_fidelity<90%", [1]),
        ("flux<-.1", [0]),
        ("0-3 and not t1<20", [2, 3]),
        ("mux:0 not 1", [0, 2, 3]),
        ("not 2-15", [0, 1]),
        ("0-3,not 1", [0, 2, 3]),
        (["0-3", "not 1", "not 2"], [0, 3]),
        ("0-5 AND NOT (1,3 or 4)", [0, 2, 5]),
        ("9 or 0-3 and 2-5", [2, 3, 9]),
        ("(9 or 0-3) and 2-5", [2, 3]),
        ("left and top,5", [0, 1, 5]),
        ("short", [1]),
        ("0 and 1", []),
    ],
)
def test_terms_are_joined_as_they_read(selection, chosen):
    assert Selector(CHIP, STORED, now()).select(selection) == list(map(str, chosen))


GATES = {
    coupling: Calibration().next("manual", "me", now(), written=given_values(numbers, {}, now()))
    for coupling, numbers in {
        "0-1": {"cr_amplitude": 0.5, "zx90_gate_fidelity": 0.98},
        "1-4": {"cr_amplitude": 0.5, "zx90_gate_fidelity": 0.97},
        "2-3": {"cr_amplitude": 0.5, "zx90_gate_fidelity": 0.995},
    }.items()
} | {"0-2": Calibration(failure="collides")}


@pytest.mark.parametrize(
    ("selection", "named", "between"),
    [
        ("coupling:1-4", "1-4", ""),
        ("Coupling: Q04-Q01", "1-4", ""),
        ("coupling:1", "0-1 1-3 1-4", ""),
        ("1-4", "1 2 3 4", "1-3 1-4 2-3"),
        ("1,4", "1 4", "1-4"),
        ("mux:0,not coupling:0-1", "0 1 2 3", "0-2 1-3 2-3"),
        ("not 2-15", "0 1", "0-1"),
        ("couplings and mux:0 and not 3", "0-1 0-2", ""),
        ("zx90_gate_fidelity<99%", "0-1 1-4", ""),
        ("mux:0 and zx90_gate_fidelity<0.99", "0-1", ""),
        ("failed", "0-2", ""),
        ("mux:0 and not failed", "0 1 2 3", "0-1 1-3 2-3"),
    ],
)
def test_couplings_are_chosen_by_name_by_value_or_by_both_qubits(selection, named, between):
    selector = Selector(CHIP, STORED | GATES, now())
    assert selector.named(selection) == named.split()
    assert selector.covered(selection) == named.split() + between.split()
    assert selector.select(selection) == Selector(CHIP, STORED, now()).select(selection)


def test_a_coupling_is_stale_without_a_recent_gate():
    fresh = given_values({"qubit_frequency": 8.0}, {}, now())
    qubits = dict.fromkeys(CHIP.qubits, Calibration().next("manual", "me", now(), written=fresh))
    selector = Selector(CHIP, qubits | GATES, now())
    assert set(CHIP.coupling_ids) - set(selector.covered("stale:1h")) == {"0-1", "1-4", "2-3"}
    assert selector.named("stale:1h") == ["0-2"]
    assert selector.named("coupling:1 and stale:1h") == ["1-3"]
    assert selector.named("coupling:1 and not stale:1h") == ["0-1", "1-4"]


@pytest.mark.parametrize(
    ("selection", "said"),
    [
        ("coupling:0-3", "no coupling 0-3; 0 is coupled to 1, 2"),
        ("coupling:", "write coupling:1-4"),
        ("t11<20", "did you mean 't1'"),
        ("t1<", "not a comparison"),
        ("t1<20GHz", "cannot be given in 'GHz'"),
        ("10<t1<20", "not a comparison"),
        ("0 and", "ends too soon"),
        ("and 0", "missing before 'and'"),
        ("(0,1", "not closed"),
        ("0,1)", "out of place"),
        ("(0) 1", "a comma or 'and'"),
        ("not " * 40 + "0", "nested"),
    ],
)
def test_a_malformed_selection_says_what_is_wrong(selection, said):
    with pytest.raises(BadInputError, match=said):
        Selector(CHIP, STORED, now()).select(selection)
