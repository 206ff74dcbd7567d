"""What an apply leaves for the lab's own Qubex, and what it says is left to do."""

import shutil
import sys

import numpy as np
import pytest

from qubitune import Lab, Records
from qubitune.api.setup.chip_file import load_chip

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
        if not isinstance(plan, str):
            plan = {"name": "part", "grant": {"allow_reconfigure": True}, "nodes": plan}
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


def normalised_states(lab, label):
    """What Qubex reads for the ground and the excited state, over its noted centres."""
    with lab.experiment(connected=True) as experiment:
        pulses = np.zeros(4), experiment.pulse.x180(label).values
        results = (experiment.measure({label: each}, shot_interval=6e5) for each in pulses)
        iq = np.array([complex(result.data[label].kerneled) for result in results])
        ground, excited = experiment.state_centers[label].values()
    return (iq - ground) / (excited - ground)


def test_a_bringup_far_from_the_design_leaves_what_holds_after_configure(make_lab, applied):
    lab = make_lab("quel1", calibrated=False)
    true = lab.chip.stale_values("12")
    lab.set_frequency("control_frequency.yaml", "Q12", true["qubit_frequency"] - 0.235)
    lab.set_frequency("readout_frequency.yaml", "Q12", true["readout_frequency"] - 0.035)
    lab.set_frequency("readout_frequency.yaml", "Q15", 10.385)
    lab.configure()
    before = lab.boxes.settings()
    _, apply = applied(lab, "bringup", "12")
    lab.configure()

    assert lab.boxes.settings()["UNIT2A"] != before["UNIT2A"]
    assert lab.wrong_gates("12") == []
    *_, drive, readout, pickles = apply.remarks
    assert "drive of qubit" in drive and drive.endswith("configure, then run tuneup")
    assert "readout of qubits 12, 13, 14, 15" in readout and "12, 13, 14, 15" in pickles
    assert "state_params" not in lab.note.read_text()
    assert any("state centres of qubit 12" in reason for reason in apply.outdated)

    applied(lab, "tuneup", "12")
    lab.configure()
    assert normalised_states(lab, "Q12") == pytest.approx([0, 1], abs=0.15)


@pytest.mark.parametrize(
    ("family", "name", "by", "words"),
    [
        ("quel1", "qubit_frequency", 1e-4, []),
        ("quel1", "qubit_frequency", 0.1, ["drive of qubits 0, 1, 2,"]),
        ("quel1", "readout_frequency", 1e-4, ["readout of qubit 0; run its build_classifier"]),
        ("quel1", "readout_frequency", -0.05, ["readout of qubits 0, 1, 2, 3,", "0, 1, 2, 3; run"]),
        ("quel3", "qubit_frequency", 0.1, []),
        ("quel3", "qubit_frequency", 0.6, ["drive of qubit 0,"]),
        ("quel3", "readout_amplitude", 0.01, ["readout of qubit 0; run its build_classifier"]),
    ],
)
def test_remarks_name_the_lines_that_configure_will_change(make_lab, family, name, by, words):
    driver = load_chip(make_lab(family).folder)[1]
    changed = {"0": {name: driver.initial_values()["0"][name] + by}}
    remarks = list(driver.parameter_files(None).remarks(changed))
    assert len(remarks) == len(words), remarks
    assert all(map(str.__contains__, remarks, words)), remarks


def test_without_qubex_any_new_frequency_counts_as_retuning_a_quel1(qubex_folder, monkeypatch):
    system = qubex_folder / "config/system.yaml"
    system.write_text(system.read_text().replace("quel3", "quel1"))
    monkeypatch.setitem(sys.modules, "qubex.system", None)
    changed = {"0": {"qubit_frequency": 8.0601}, "12": {"readout_frequency": 10.1401}}
    remarks = " ".join(load_chip(qubex_folder)[1].parameter_files(None).remarks(changed))
    assert "drive of qubit 0," in remarks and "readout of qubits 12, 13, 14, 15," in remarks


@pytest.mark.parametrize("combined", [False, True])
def test_the_upper_lines_follow_the_qubit_where_the_files_list_it(make_lab, applied, combined):
    lab = make_lab("quel3")
    old_ghz = load_chip(lab.folder)[1].initial_values()["2"]["qubit_frequency"]
    ef, fh = f"{{Q02: {old_ghz - 0.3}, Q03: 7.6}}", f"{{Q02: {old_ghz - 0.7}}}"
    if combined:
        sections = f"control_frequency_ef: {ef}, control_frequency_fh: {fh}"
        (lab.params / "props.yaml").write_text(f"sim16: {{{sections}}}")
    else:
        (lab.params / "control_frequency_ef.yaml").write_text(f"meta: {{unit: GHz}}\ndata: {ef}")
        (lab.params / "control_frequency_fh.yaml").write_text(f"meta: {{unit: GHz}}\ndata: {fh}")

    def gaps_ghz():
        with lab.experiment() as experiment:
            qubit, other = experiment.qubits["Q02"], experiment.qubits["Q03"]
        assert other.control_frequency_ef == 7.6 and qubit.frequency != old_ghz
        return [
            ghz - qubit.frequency
            for ghz in (qubit.control_frequency_ef, qubit.control_frequency_fh)
        ]

    applied(lab, DRIVE, "2")
    assert gaps_ghz() == pytest.approx([-0.3, -0.7], abs=1e-9)
    nodes = [{"task": "ConfigureEF"}, {"task": "CheckEFSpectroscopy"}]
    stored, _ = applied(lab, nodes, "2")
    assert gaps_ghz() == pytest.approx([stored["anharmonicity"], -0.7], abs=1e-9)
    homes = load_chip(lab.folder)[1].parameter_files(None).files_of("1", "anharmonicity")
    assert homes == ["qubit_anharmonicity.yaml"]
