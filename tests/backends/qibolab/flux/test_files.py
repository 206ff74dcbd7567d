"""Importing and applying biases, filters and the CZ."""

import json
from contextlib import closing

import numpy as np
import pytest

from qubitune.api.setup.chip_file import load_chip
from qubitune.hardware.cz import CZ
from qubitune.hardware.lab_files.parameter_files import all_values
from qubitune.hardware.program import Channel, Measure, Play, Port, Program, Sweep
from tests.backends.qibolab.echo import echo
from tests.backends.qibolab.flux.tunable import GATE, chip_file, edited, give_cz, pulse, tunable

qibolab = pytest.importorskip("qibolab")

from qibolab._core.serialize import ndarray_deserialize, ndarray_serialize  # noqa: E402

PULSE_SCALE = 1.0 if qibolab.__version__ >= "0.2.17" else np.sqrt(2)
SLOW = {"kind": "exp", "amplitude": -0.1, "tau": 9000.0}
FIR = {"kind": "fir", "coefficients": [1.0] + [0.0] * 31}


def files_of(folder):
    return load_chip(tunable(folder, couplings=[[0, 2]]))[1].parameter_files(None)


def write(folder, target, values):
    """As apply does: each value to its files, and all read back."""
    files, written = files_of(folder), {}
    assert all(files.files_of(target, name) for name in values)
    for file in files.files():
        own = {name: v for name, v in values.items() if file in files.files_of(target, name)}
        written[file] = files.edit(file, (folder / file).read_bytes(), {target: own})
        found = files.read(file, written[file]).get(target, {})
        assert {name: found[name] for name in own} == pytest.approx(own, rel=1e-9, abs=0)
        assert files.edit(file, written[file], {target: own}) == written[file]
    for file, content in written.items():
        (folder / file).write_bytes(content)
    return [json.loads(content) for content in written.values()]


def test_a_bias_and_a_tail_go_beside_the_labs_other_filters(qblox_platform):
    with edited(qblox_platform) as top:
        top["configs"]["0/flux"]["filters"] = [FIR, SLOW]
    with edited(qblox_platform, "calibration.json") as top:
        for name, sweetspot in (("0", 0.1), ("1", 0.5)):
            top["single_qubits"][name]["qubit"]["sweetspot"] = sweetspot
    line = {"flux_bias": 0.12, "flux_tail_amplitude": 0.02, "flux_tail_time": 35.0}
    played, _ = write(qblox_platform, "0", line)
    ours = {"kind": "exp", "amplitude": 0.02, "tau": 35.0}
    assert played["configs"]["0/flux"] == {
        "kind": "dc",
        "offset": 0.12,
        "filters": [FIR, SLOW, ours],
    }
    played, _ = write(qblox_platform, "0", {"flux_tail_amplitude": 0.0, "flux_tail_time": 0.0})
    assert played["configs"]["0/flux"]["filters"] == [FIR, SLOW, ours | {"amplitude": 0.0}]
    # A sweet spot where the lab does not work is a measurement of its own.
    _, measured = write(qblox_platform, "1", {"flux_bias": 0.21})
    assert [measured["single_qubits"][name]["qubit"]["sweetspot"] for name in "01"] == [0.12, 0.5]


def test_the_flux_matrix_is_used_only_where_its_unit_is_certain(qblox_platform):
    with edited(qblox_platform, "calibration.json") as top:
        top["flux_crosstalk_matrix"] = ndarray_serialize(np.diag([1, 2.0, 0]) + np.eye(3, k=1) / 50)
    periods = {q: own.get("flux_period") for q, own in all_values(files_of(qblox_platform)).items()}
    if PULSE_SCALE != 1:
        assert not any(periods.values()) and not files_of(qblox_platform).files_of(
            "1", "flux_period"
        )
        return
    assert periods == {"0": None, "1": 0.5, "2": None}
    _, measured = write(qblox_platform, "1", {"flux_period": 0.8, "Q0.flux_crosstalk": -0.02})
    matrix = ndarray_deserialize(measured["flux_crosstalk_matrix"])
    assert matrix[1] == pytest.approx(np.array([-0.02, 1, 0.01]) / 0.8)
    assert matrix[[0, 2]].tolist() == [[1, 0.02, 0], [0, 0, 0]]


@pytest.mark.parametrize("key", ["2-0", "0-2"])
def test_a_labs_flat_cz_is_imported_with_our_sign_of_phase(qblox_platform, key):
    give_cz(qblox_platform, key)
    with edited(qblox_platform, "calibration.json") as top:
        top["two_qubits"] = {"0-2": {"cz_fidelity": [0.0, None]}, "2-0": {"cz_fidelity": [0.98, 0]}}
    wanted = {"cz_amplitude": 0.2 * PULSE_SCALE, "cz_second_amplitude": 0, "cz_reversed": 1}
    wanted |= {"cz_length": 60, "cz_ramp": 0, "cz_padding": 10, "cz_gate_fidelity": 0.98}
    wanted |= {"cz_pulsed_phase": -0.9, "cz_partner_phase": -6.2}
    values = load_chip(tunable(qblox_platform))[1].initial_values()["0-2"]
    assert values == pytest.approx(wanted)
    before = (qblox_platform / "parameters.json").read_text()
    assert write(qblox_platform, "0-2", values)[0] == json.loads(before)


@pytest.mark.parametrize(
    ("own", "words"),
    [
        ([pulse("2/flux", 60.0, 0.2, {"kind": "gaussian", "rel_sigma": 0.2})], "not one flat top"),
        ([pulse("2/flux", 30.0, 0.2), pulse("2/flux", 20.0, -0.2)], "or two alike"),
        ([pulse("2/flux", 48.65, 0.2)], "48.65 ns is off the controller's grid"),
        ([pulse("2/flux", 60.0, 0.0)], "no amplitude"),
        ([pulse("2/flux", 60.0, 0.2), pulse("0/flux", 60.0, 0.1)], "on 2 of its qubits"),
    ],
)
def test_any_other_cz_is_left_alone_with_a_remark(qblox_platform, cli, caplog, own, words):
    give_cz(qblox_platform, own=own)
    status, answer = cli("params", "import", "--chip", chip_file(qblox_platform))
    assert (status, set(answer["imported"])) == (0, {"0", "1", "2"})
    assert "CZ of coupling 0-2 is not imported" in caplog.text and words in caplog.text


@pytest.mark.parametrize("key", ["2-0", "0-2", None])
@pytest.mark.parametrize("gate", [GATE, GATE | {"cz_reversed": 0.0, "cz_second_amplitude": 0.0}])
def test_the_platforms_cz_then_plays_what_our_job_did(lab, key, gate):
    if key:
        give_cz(lab.folder, key)
    lab.chip.play, tones = echo, {"0": (5.1, 7.1, 450.0), "2": (6.0, 7.6, 800.0)}
    flips = [Play(own[0], 0.1, 20.0, channel=Channel(Port.DRIVE, q)) for q, own in tones.items()]
    reads = [Measure(own[1], 0.1, own[2], Channel(Port.READOUT, q)) for q, own in tones.items()]
    steps = *flips, *CZ.stored(gate, ("0", "2")).steps() * 2, *flips, reads[0]
    with closing(load_chip(tunable(lab.folder, couplings=[[0, 2]]))[1]) as backend:
        backend.connect()
        backend.run({"0-2": Program((Sweep(steps, reads[1]),), 2)})

    played, _ = write(lab.folder, "0-2", gate)
    platform = load_chip(lab.folder)[1].platform
    flip = qibolab.Pulse(duration=20.0, amplitude=0.1, envelope=qibolab.Rectangular())
    both = qibolab.PulseSequence([(f"{qubit}/drive", flip) for qubit in tones])
    cz, read = platform.natives.two_qubit[0, 2].CZ, platform.natives.single_qubit[0].MZ
    platform.connect()
    platform.execute([both | cz() | cz() | both | read()], nshots=2)
    platform.disconnect()

    def heard(upload):
        origin_ns = upload.bursts["0"][0].start_ns
        drives = {q: [(b.start_ns, b.samples) for b in upload.bursts[q]] for q in tones}
        return {
            line: [(ns - origin_ns, len(each), pytest.approx(each, abs=2e-4)) for ns, each in own]
            for line, own in (drives | upload.flux_pulses).items()
            if own
        }

    ours, own = map(heard, lab.uploads)
    assert {n: [(*e[:2], e[2].expected) for e in v] for n, v in ours.items()} == own
    assert len(own) == (5 if key else 3)
    ((written, natives),) = played["native_gates"]["two_qubit"].items()
    assert written == (key or ("2-0" if gate["cz_reversed"] else "0-2"))
    spectators = [
        (e["kind"], e.get("duration", e.get("phase"))) for c, e in natives["CZ"] if c == "1/drive"
    ]
    gate_ns = CZ.stored(gate, ("0", "2")).gate_ns
    assert spectators == ([("delay", gate_ns), ("virtualz", 0.5)] if key else [])


def test_a_run_takes_the_bias_that_the_lab_has_written_since(lab, cli, tmp_path):
    from qubitune.api.setup.chip_setup import ChipSetup

    def started(chip):
        setup = ChipSetup(chip, state=tmp_path / "state")
        setup.storage.create()
        with closing(setup.storage.open()) as ledger:
            setup.record_chip(ledger)
        return setup.calibrations()["0"].values

    chip = chip_file(lab.folder)
    assert "flux_bias" not in started(lab.folder)
    assert started(chip)["flux_bias"].value == 0.1
    with edited(lab.folder) as top:
        top["configs"]["0/flux"]["offset"] = 0.15
    assert started(chip)["flux_bias"].value == 0.15
    # What is stored after that stands, until the lab writes again.
    assert cli("params", "revert", "0", "--to", "2")[0] == 0
    assert started(chip)["flux_bias"].value == 0.1
    with edited(lab.folder) as top:
        top["configs"]["0/flux"]["filters"] = [{"kind": "exp", "amplitude": 0.02, "tau": 30.0}]
    values = started(chip)
    assert (values["flux_bias"].value, values["flux_tail_time"].value) == (0.1, 30)


def test_the_public_platforms_czs_are_remarked_on_and_their_biases_imported(public_platform):
    chip, backend = load_chip(tunable(public_platform))
    files, configs = backend.parameter_files(None), backend.platform.parameters.configs
    for qubit in chip.qubits:
        assert backend.initial_values()[qubit]["flux_bias"] == configs[f"{qubit}/flux"].offset
    gates = [each for each in backend.platform.natives.two_qubit.values() if each.CZ]
    imported = backend.initial_values().keys() - chip.qubits.keys()
    assert len(list(files.left_alone(chip.targets))) + len(imported) == len(gates)
    for file in files.files():
        content = (public_platform / file).read_bytes()
        assert files.edit(file, content, files.read(file, content)) == content
