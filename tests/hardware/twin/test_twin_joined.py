"""The twin's aligned programs, and the survey that it starts with."""

from dataclasses import replace

import numpy as np
import pytest

from qubitune.hardware.alignment import aligned
from qubitune.hardware.backend import Overlap
from qubitune.hardware.program import Sweep, Wait
from qubitune.hardware.twin.joined.survey import Survey
from qubitune.hardware.twin.readout import Company
from qubitune.model.crosstalk import MOST_CROSSTALK, Sensitivity
from qubitune.model.wiring import mates_of
from tests.hardware.twins import excited, make_twin, program_of, true_pulse


def beside(twin, own, others):
    """Qubit 0's readings."""
    works = aligned({"0": own, **others})
    own = works.pop("0")
    overlaps = [Overlap(qubit, work, 1.0, is_aligned=True) for qubit, work in works.items()]
    return twin.simulate("0", own, {}, overlaps)[0]


def with_tone(program, amplitude):
    (sweep,) = program.sweeps
    return replace(
        program, sweeps=(Sweep(sweep.steps, replace(sweep.measure, amplitude=amplitude)),)
    )


def test_an_idle_mate_costs_nothing_when_aligned_and_the_usual_penalty_when_not():
    twin = make_twin()
    steps = [true_pulse(twin, "hpi")]
    idle = with_tone(program_of(twin, [Wait(32.0)], "3"), 0.0)

    alone, joined, overlapping = (
        excited(twin, steps, overlaps=overlaps)
        for overlaps in ([], [Overlap("3", idle, 1.0, is_aligned=True)], [Overlap("3", idle, 1.0)])
    )

    assert joined == pytest.approx(alone, abs=2e-3)
    assert overlapping < alone - 0.05


def test_the_amplifier_loses_gain_with_the_power_of_the_other_tones():
    twin = make_twin()
    own, other = (program_of(twin, [], qubit, shots=10**12) for qubit in "03")
    silent, quiet, loud = (beside(twin, own, {"3": with_tone(other, a)}) for a in (0, 0.01, 0.02))

    lost = 1 - np.abs([quiet, loud] / silent).ravel()

    assert lost[0] > 1e-6 and lost[1] / lost[0] == pytest.approx(4, rel=0.1)


def test_a_flipped_qubit_moves_the_tone_of_one_whose_resonator_overlaps_its_own():
    twin = make_twin("0:overlapping_resonators=3MHz")
    (mate,) = set(twin.fabrication.faults["0"].targets) - {"0"}
    own = program_of(twin, [])
    resting, flipped = (
        beside(twin, own, {mate: with_tone(program_of(twin, steps, mate), 0.0)})
        for steps in ([], [true_pulse(twin, "pi", mate)])
    )

    assert abs(flipped / resting - 1) > 0.2


def test_a_mate_in_either_state_splits_the_single_shots():
    company = Company(np.array([[[1.0, 0.5j]]]), np.array([[0.3]]))

    gains = company.shot_gains(4000, np.random.default_rng(0))

    assert set(gains.ravel()) == {1.0, 0.5j}
    assert np.mean(gains == 0.5j) == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize("name", ["twin-16", "twin-64"])
def test_the_first_survey_bounds_every_mate_and_keeps_some_uncoupled_pairs_apart(name):
    twin = make_twin(name=name)
    chip, truth, apart = twin.fabrication.chip, twin.survey, 0
    for qubit in chip.qubits:
        mates = twin.fabrication.mates(qubit)
        survey = list(twin.initial_survey(qubit).values())
        assert all(bounds.keys() == set(mates_of(chip, qubit)) for bounds in survey)
        for bounds, true in zip(survey, (truth.drive, truth.zz_mhz, truth.readout), strict=True):
            assert (list(bounds.values()) >= true(qubit, mates)).all()
        (drive, zz_mhz, _), most = survey, MOST_CROSSTALK[Sensitivity.GATE][0]
        apart += sum(drive[mate] > most and not zz_mhz[mate] for mate in mates)
    assert apart >= 3


def test_the_first_survey_does_not_know_that_a_qubit_has_moved():
    twin = make_twin("3:detuned=-70MHz")
    made = twin.fabrication
    now = {q: {**values} for q, values in twin.initial_values().items()}
    now["3"]["qubit_frequency"] = made.lone_transmon("3").frequency_ghz

    surveyed = twin.initial_survey("0")["drive_crosstalk"]["3"]

    assert surveyed < Survey(made, now).drive("0", ["3"])[0] / 2
