"""What an apply leaves for the lab's own Qubex, and what it says is left to do."""

import shutil

import pytest

from qubitune import Lab, Records

DRIVE = [
    {"task": "CheckRamsey", "candidates": ["qubit_frequency"]},
    {"task": "CheckRabi", "candidates": ["control_amplitude"]},
    {"task": "CreateDRAGPIPulse"},
]


@pytest.fixture
def applied(tmp_path):
    def run_and_apply(lab, plan, target, **options):
        """The qubit's stored values, and the apply."""
        chip = {"backend": {"name": "qubex", "options": {"folder": str(lab.folder), **options}}}
        plan = plan if isinstance(plan, str) else {"name": "part", "nodes": plan}
        with Lab(chip, state=tmp_path / "state", use_ray=False) as ours:
            outcome = ours.run(plan, [target], yes=True, quiet=True).to_json()["qubits"][target]
            stored = ours.stored()[target].numbers
        assert outcome["transition"] == "pass", outcome["reason"]
        assert lab.chip.wrong_values(target, outcome["committed"], stored, lab.sample_ns) == []
        return stored, Records(chip, state=tmp_path / "state").apply()

    return run_and_apply


def copy_note(lab, home):
    (home / ".calibration").mkdir(parents=True)
    return shutil.copy(lab.note, home / ".calibration/sim16.json")


def drive_of(experiment):
    """The amplitudes of Qubex's π gate, and of its 12.5 MHz drive."""
    gate = experiment.calib_note.get_drag_pi_param("Q02")
    return gate["amplitude"], experiment.pulse.calc_control_amplitude("Q02", 0.0125)


@pytest.mark.parametrize("place", ["lab", "notebooks"])
def test_a_default_experiment_gets_the_gates_and_the_rabi_rate(make_lab, applied, tmp_path, place):
    lab = make_lab("quel3")
    note = copy_note(lab, tmp_path / place)
    stored, apply = applied(lab, DRIVE, "2", **({} if place == "lab" else {"note": str(note)}))

    assert apply.remarks == ()
    wanted = pytest.approx((stored["drag_pi_amplitude"], stored["control_amplitude"]), rel=1e-9)
    for started_in in (tmp_path / place, None):
        with lab.experiment(started_in=started_in) as experiment:
            assert drive_of(experiment) == wanted


def test_a_note_that_cannot_be_found_stays_true_and_is_asked_for(
    make_lab, applied, tmp_path, monkeypatch
):
    lab, notebooks = make_lab("quel3"), tmp_path / "notebooks"
    copy_note(lab, notebooks)
    shutil.rmtree(lab.folder / "calibration")
    with lab.experiment(started_in=notebooks) as experiment:
        before = drive_of(experiment)
    stored, apply = applied(lab, DRIVE, "2")

    created, unrated = apply.remarks
    assert f"{lab.note} was created" in created and "load_calib_note()" in created
    assert "Rabi rate for qubit 2" in unrated and "control_amplitude" in apply.without_file
    monkeypatch.setenv("QUBEX_CONFIG_ROOT", str(lab.folder))
    with lab.experiment(started_in=notebooks) as experiment:
        assert drive_of(experiment) == before
        experiment.load_calib_note()
        gate = experiment.calib_note.get_drag_pi_param("Q02")
        assert gate["amplitude"] == stored["drag_pi_amplitude"]


def test_a_note_that_only_load_calib_note_opens_is_remarked_on(make_lab, applied):
    (remark,) = applied(make_lab("quel3"), DRIVE, "2")[1].remarks
    assert "was written, but an Experiment opens .calibration/sim16.json" in remark
