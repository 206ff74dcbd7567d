"""Whole plans through Qubex, and what Qubex makes of the files that apply leaves."""

import json

import numpy as np
import pytest

from qubitune import Lab, Records
from qubitune.api.setup.chip_file import load_chip
from tests.backends.probing import assert_the_probe_agrees_with_a_tuneup


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def calibrated(lab, plan, targets, state):
    before, settings = contents(lab.folder), lab.boxes.settings()
    with Lab(lab.chip_file, state=state, use_ray=False) as ours:
        report = ours.run(plan, targets, yes=True, quiet=True).to_json()
        stored = {target: ours.stored()[target].numbers for target in targets}
    for target, outcome in report["qubits"].items():
        assert outcome["transition"] == "pass", outcome["reason"]
        committed = outcome["committed"]
        assert lab.chip.wrong_values(target, committed, stored[target], lab.sample_ns) == []
    assert (contents(lab.folder), lab.boxes.settings()) == (before, settings)
    return report, stored


def test_after_a_tuneup_and_apply_qubex_plays_the_calibrated_gates(make_lab, family, tmp_path):
    lab = make_lab(family)
    note = json.loads(lab.note.read_text())
    own = note["drag_pi_params"]["Q02"]
    own |= {"duration": 48, "amplitude": own["amplitude"] / 2, "timestamp": "2020-01-01 00:00:00"}
    lab.note.write_text(json.dumps(note, indent=2))
    gates = "hpi", "drag_hpi", "drag_pi"
    assert lab.wrong_gates("13", gates)

    report, stored = calibrated(lab, "tuneup", ["2", "13"], tmp_path / "state")
    assert lab.meter.uploads < sum(len(own["jobs"]) for own in report["qubits"].values())
    Records(lab.folder, state=tmp_path / "state").apply()

    assert lab.wrong_gates("2", gates) == lab.wrong_gates("13", gates) == []
    with lab.experiment(connected=True) as experiment:
        assert experiment.pulse.x180("Q02").duration == pytest.approx(48)
        amplitude = experiment.pulse.calc_control_amplitude("Q02", 0.0125)
        assert amplitude == pytest.approx(stored["2"]["control_amplitude"], rel=1e-9)
        pulses = np.zeros(4), experiment.pulse.x180("Q02").values
        results = (experiment.measure({"Q02": each}, shot_interval=6e5) for each in pulses)
        iq = np.array([complex(result.data["Q02"].kerneled) for result in results])
        # A warm qubit's mean signals fall short of the clouds' centres.
        warm = lab.chip.transmon("2").thermal_population
        z = experiment.pulse.rabi_params["Q02"].normalize(iq)
        assert z == pytest.approx([1 - 2 * warm, 2 * warm - 1], abs=0.15)
        ground, excited = experiment.state_centers["Q02"].values()
        means = ground + (excited - ground) * np.array([warm, 1 - warm])
        assert iq == pytest.approx(means, abs=0.1 * abs(ground - excited))
    assert Records(lab.folder, state=tmp_path / "state").import_folder() == {}


def test_the_drift_probe_plays(make_lab, family, tmp_path):
    assert_the_probe_agrees_with_a_tuneup(make_lab(family).chip_file, "2", tmp_path / "state")


def test_a_watch_on_the_real_clock_mends_a_frequency_and_applies_it(make_lab, tmp_path):
    lab, state = make_lab("quel3"), tmp_path / "state"
    right_ghz = calibrated(lab, "tuneup", ["2"], state)[1]["2"]["qubit_frequency"]
    with Lab(lab.chip_file, state=state, use_ray=False) as ours:
        ours.by_hand.set_values("2", {"qubit_frequency": right_ghz + 150e-6})
        Records(lab.folder, state=state).apply(stored=True)
        report = ours.watch("2", hours=15 / 3600, share=1, apply=True, yes=True, quiet=True)
    assert report.commits and not report.out_of_spec and report.truth is None
    with lab.experiment() as experiment:
        assert experiment.targets["Q02"].frequency == pytest.approx(right_ghz, abs=40e-6)


def test_bringup_needs_only_design_frequencies_and_leaves_a_note(make_lab, family, tmp_path):
    lab = make_lab(family, calibrated=False)
    for name in ("qubit_anharmonicity", "readout_amplitude"):
        (lab.params / f"{name}.yaml").unlink()
    (lab.params / "readout_frequency.yaml").rename(lab.params / "resonator_frequency.yaml")

    _, stored = calibrated(lab, "bringup", ["14"], tmp_path / "state")
    Records(lab.folder, state=tmp_path / "state").apply()

    assert lab.wrong_gates("14") == []
    with lab.experiment() as experiment:
        readout = experiment.targets["RQ14"].frequency, experiment.params.readout_amplitude["Q14"]
    assert readout == pytest.approx(
        (stored["14"]["readout_frequency"], stored["14"]["readout_amplitude"])
    )


def test_the_search_for_the_1_2_line_keeps_within_what_one_channel_can_play(make_lab, tmp_path):
    lab = make_lab("quel1")
    assert 1.25 * lab.chip.stale_values("12")["anharmonicity"] < -0.5
    nodes = [{"task": "ConfigureEF"}, {"task": "CheckEFSpectroscopy"}]
    plan = {"name": "ef", "grant": {"allow_reconfigure": True}, "nodes": nodes}
    report, _ = calibrated(lab, plan, ["12"], tmp_path / "state")
    assert "anharmonicity" in report["qubits"]["12"]["committed"]


def test_a_campaign_is_resumed_after_its_commits_were_applied(make_lab, cli, tmp_path):
    lab, plan = make_lab("quel3"), tmp_path / "plan.yaml"
    plan.write_text(
        "name: drive\nstart_from: design\nnodes:\n"
        "  - {task: CheckRamsey, candidates: [qubit_frequency]}\n"
        "  - {task: CheckRabi, candidates: [control_amplitude]}\n"
    )
    path = lab.params / "control_amplitude.yaml"
    path.write_text(path.read_text().replace("Q13: ", "Q13: 0.0001 # "))
    status, report = cli(
        "run", plan, "--chip", lab.folder, "--targets", "2,13", "--yes", "--no-ray"
    )
    assert (status, report["qubits"]["2"]["transition"]) == (3, "pass")
    assert cli("apply", "--targets", "2")[0] == 0

    path.write_text(path.read_text().replace("Q13: 0.0001 # ", "Q13: "))
    status, resumed = cli("run", "--resume", "--chip", lab.folder, "--targets", "13", "--no-ray")
    assert (status, resumed["qubits"]["2"]) == (0, report["qubits"]["2"])
    status, refusal = cli("apply")
    assert status == 1 and "control_amplitude of qubit 13" in refusal["error"]
    assert cli("apply", "--keep", "ours")[0] == 0


def test_qubex_reads_back_what_was_applied_to_its_older_combined_files(make_lab):
    lab = make_lab("quel1")
    for path in lab.params.iterdir():
        path.unlink()
    rows = ", ".join(f"Q{target:0>2}: VALUE" for target in lab.targets)
    (lab.params / "params.yaml").write_text(
        f"sim16:\n  control_amplitude: {{{rows.replace('VALUE', '0.05')}}}\n"
    )
    props = {"qubit_frequency": "8.0", "resonator_frequency": "10.2", "t1": "30000.0"}
    (lab.params / "props.yaml").write_text(
        "sim16:\n" + "".join(f"  {n}: {{{rows.replace('VALUE', v)}}}\n" for n, v in props.items())
    )
    files = load_chip(lab.folder)[1].parameter_files(None)
    values = {
        "qubit_frequency": 8.1,
        "readout_frequency": 10.3,
        "control_amplitude": 0.06,
        "t1": 42,
    }
    by_file = {}
    for name, value in values.items():
        for file in files.files_of("2", name):
            by_file.setdefault(files.folder / file, (file, {}))[1][name] = value
    for path, (file, named) in by_file.items():
        path.write_bytes(
            files.edit(file, path.read_bytes() if path.exists() else b"", {"2": named})
        )

    with lab.experiment() as experiment:
        assert [experiment.targets[label].frequency for label in ("Q02", "RQ02")] == [8.1, 10.3]
        assert experiment.pulse.calc_control_amplitude("Q02", 0.0125) == pytest.approx(0.06)
        assert experiment.config_loader.load_param_data("t1")["Q02"] == 42_000
        assert [experiment.targets[label].frequency for label in ("Q03", "RQ03")] == [8.0, 10.2]


def test_qubex_keeps_our_conventions(lab, cli):
    status, report = cli("check-backend", "--chip", lab.folder, "--targets", "0,12", "--yes")
    # What a job costs depends on the computer's load.
    failed = [each for each in report["checks"] if not each["passed"] and each["name"] != "cost"]
    assert (failed, status in (0, 3)) == ([], True)
    wanted = {"shot order", "within a shot", "sign of detuning", "sign of phase", "together"}
    assert wanted | {"joined"} <= {each["name"] for each in report["checks"]}
