from collections import Counter

import numpy as np
import pytest

from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.program import Play, Wait
from qubitune.hardware.twin.faults import Kind
from qubitune.hardware.twin.truth import true_values, wrong_commits
from qubitune.model.errors import BadInputError
from tests.hardware.twins import excited, make_twin, program_of, transmon_of, true_pulse


def test_the_faulty_share_is_met_with_every_kind():
    kinds = Counter(
        f.kind for f in make_twin(name="twin-1024", faults=0.25).fabrication.faults.values()
    )
    assert kinds.total() == 256
    assert set(kinds) == set(Kind) - {Kind.ARC_DEFECT, Kind.FLUX_JUMP}


def test_a_placed_detuning_is_the_stored_frequencys_error():
    twin = make_twin("Q07: detuned=15MHz", "3:detuned=-2.5e4kHz")
    stale = twin.initial_values()
    errors = [transmon_of(twin, q).frequency_ghz - stale[q]["qubit_frequency"] for q in "73"]
    assert errors == pytest.approx([0.015, -0.025])


@pytest.mark.parametrize(
    ("placed", "expected"),
    [
        ("all:dead", range(16)),
        ("2-4,Q09:dead", [2, 3, 4, 9]),
        ("5:dead_readout_line", [4, 5, 6, 7]),
        ("3:swapped_resonators", [2, 3]),
    ],
)
def test_who_a_placed_fault_reaches(placed, expected):
    assert set(make_twin(placed).fabrication.faults) == set(map(str, expected))


def test_every_problem_in_the_options_is_listed_with_its_fix():
    placed = [
        "99:detund",
        "1:detuned=15",
        "2:dead=3",
        "dead",
        "4:dead",
        "4:defect",
        "5:long_t1=-1us",
    ]
    with pytest.raises(BadInputError) as raised:
        make_twin(*placed, seed=True, faults=25, sed=1, changes={"design": {"anharmonicity": 0.3}})
    for expected in (
        "did you mean 'seed'",
        "options.seed: must be a whole number",
        "such as 0.25",
        "[0]: twin-16 has no qubit 99",
        "did you mean 'detuned'",
        "such as 15MHz, not '15'",
        "dead has no strength",
        "write QUBITS:KIND",
        "[5]: qubit 4 already has dead",
        "such as 5us",
        "design.anharmonicity",
        "design.control_amplitude",
    ):
        assert expected in str(raised.value)


@pytest.mark.parametrize("kind", ["dead", "dead_readout_line"])
def test_a_dead_qubit_shows_only_noise_and_any_commit_is_wrong(kind):
    twin = make_twin(f"0:{kind}")
    rabi = Play(transmon_of(twin).frequency_ghz, 0.05, np.arange(200.0))
    (signal,) = twin.simulate("0", program_of(twin, [rabi], shots=10**4), {}, [])

    assert signal.real.std() == pytest.approx(twin.readout("0").noise / 100, rel=0.2)
    assert true_values(twin, "0", {}, {}, {}) == {"fault": kind, "recoverable": False}
    assert wrong_commits(twin, "0", {"t1": transmon_of(twin).t1_ns / 1e3}, {}, {})


def test_false_lines_can_be_stronger_than_the_real_one():
    def strongest(twin, frequency_ghz, amplitude):
        drive = Play(frequency_ghz + np.linspace(-0.01, 0.01, 41), amplitude, 20_000.0)
        resonator_only = program_of(twin, [])
        signal, ground = (
            twin.simulate("0", p, {}, [])[0] for p in (program_of(twin, [drive]), resonator_only)
        )
        return abs(signal - ground).max()

    twin = make_twin("0:spurious_line=100MHz", "1:short_t1")
    real_ghz = transmon_of(twin).frequency_ghz
    assert strongest(twin, real_ghz + 0.1, 0.02) > strongest(twin, real_ghz, 0.02)

    twin = make_twin("0:two_photon_line=6")
    qubit = transmon_of(twin)
    false_ghz = qubit.frequency_ghz + qubit.anharmonicity_ghz / 2
    assert strongest(twin, false_ghz, 0.15) > strongest(twin, qubit.frequency_ghz, 0.02)


def test_the_readout_faults_are_as_strong_as_asked():
    placed = ("0:no_parametric_amplifier=72%", "1:peak_resonator=4", "2:moved_resonator=-3MHz")
    twin = make_twin(*placed)
    assert twin.readout("0").best_setting()[2] == pytest.approx(0.72, abs=0.005)

    peaked = twin.readout("1")
    frequencies = peaked.resonator.frequency_ghz + np.array([0.0, 0.03])
    top, beside = abs(peaked.respond(frequencies, np.full(2, 0.01), 384.0).centres[:, 0])
    assert top > 2.5 * beside

    stored = twin.initial_values()["2"]
    now = true_values(twin, "2", {"average_readout_fidelity": 0.5}, {}, {})
    assert now["average_readout_fidelity"] < stored["average_readout_fidelity"] - 0.02


def test_a_defect_makes_the_fringe_beat():
    twin = make_twin("0:defect=1MHz")
    half = true_pulse(twin, "hpi")
    fringe = 2 * excited(twin, [half, Wait(np.array([0.0, 470.0])), half]) - 1
    assert fringe[0] > 0.9 > 0.5 > abs(fringe[1])
    assert true_values(twin, "0", {"t2_star": 1}, {}, {})["t2_star"] < 0.5


@pytest.mark.parametrize("kind", ["instrument_error=2", "noise_burst=10"])
def test_a_passing_fault_passes(kind):
    twin, history, bad = make_twin(f"0:{kind}"), {}, []
    program = program_of(twin, [], shots=200, single_shot=True)
    for job in range(25):
        try:
            if twin.simulate("0", program, history, [])[0].std() > 5 * twin.readout("0").noise:
                bad.append(job)
        except InstrumentError:
            bad.append(job)
    assert len(bad) in (1, 2)
    assert history["jobs"] == 25


def test_a_jump_follows_the_first_precession_and_truth_is_as_at_the_measurement():
    twin, history = make_twin("0:frequency_jump=1MHz"), {}
    before = transmon_of(twin).frequency_ghz
    half = true_pulse(twin, "hpi")
    for steps in [[half, Wait(10.0)], []] * 6 + [[half, Wait(10.0), half]] * 3 + [[]] * 9:
        twin.simulate("0", program_of(twin, steps), history, [])
    committed = {"qubit_frequency": before}
    ramsey = program_of(twin, [half, Wait(470.0), half])

    assert not wrong_commits(twin, "0", committed, history, {"qubit_frequency": 15})
    assert wrong_commits(twin, "0", committed, history, {"qubit_frequency": 24})
    (jumped,), (ground,) = (
        twin.simulate("0", p, history, []) for p in (ramsey, program_of(twin, []))
    )
    assert abs(jumped - ground) < 0.1 * abs(twin.simulate("0", ramsey, {}, [])[0] - ground)
