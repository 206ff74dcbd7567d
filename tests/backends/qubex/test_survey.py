"""The survey's programs, through Qubex."""

from qubitune import Lab


def test_the_survey_plays_through_qubex(make_lab, family, tmp_path):
    lab, state = make_lab(family), tmp_path / "state"
    with lab.in_controller_time(), Lab(lab.chip_file, state=state, use_ray=False) as ours:
        assert not ours.run("survey", "0,1", yes=True, quiet=True).needs_a_person
        values = ours.stored("0")["0"].values

    assert 0 < values["drive_crosstalk"].by_qubit["1"] < 0.02
    # This lab's tones see no other qubit's state, and no evidence must not read as no crosstalk.
    assert "1" not in values["readout_crosstalk"].by_qubit


def test_the_survey_keeps_within_each_lines_band(make_lab, family, tmp_path):
    lab = make_lab(family)
    plan = [{"task": "CheckCrosstalk", "run_parameters": {"restless": True}}]
    with Lab(lab.chip_file, state=tmp_path / "state", use_ray=False) as ours:
        report = ours.run(plan, "12,14", yes=True, quiet=True)
    assert [own.transition for own in report.qubits.values()] == ["pass"] * 2
    # These qubits have no crosstalk, so all that is left is the noise.
    assert all(own.committed["drive_crosstalk"] < 0.02 for own in report.qubits.values())


def test_the_long_echoes_for_an_uncoupled_mate_play_through_qubex(make_lab, family, tmp_path):
    lab, state = make_lab(family), tmp_path / "state"
    with lab.in_controller_time(), Lab(lab.chip_file, state=state, use_ray=False) as ours:
        assert not ours.run("survey", "0,3", yes=True, quiet=True).needs_a_person
        # Only those echoes can clear a mate.
        assert ours.stored("0")["0"].values["zz_crosstalk"].by_qubit == {"3": 0.0}
