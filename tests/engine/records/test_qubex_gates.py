"""A coupling's gate in a Qubex note and parameter folder: importing it, and applying it safely."""

import json
import shutil

import pytest

from qubitune import Lab, Records
from qubitune.hardware.lab_files.parameter_files import all_values
from qubitune.hardware.qubex.files.cross_gates import FIELDS, Pair
from qubitune.hardware.qubex.files.params import QubexParams
from qubitune.model.chip import directed
from qubitune.model.errors import BadInputError, ConflictError
from tests.engine.records.folders import fill

NOTE, OLD = "../calibration/calib_note.json", "2020-01-01 00:00:00"
ENTRY = {"duration": 112.0, "ramptime": 16.0, "cr_amplitude": 0.6, "cr_phase": 0.7}
ENTRY |= {"cancel_amplitude": 0.07, "cancel_phase": -2.0, "rotary_amplitude": 0.03}
ENTRY |= {"cr_beta": -0.2, "cancel_beta": 0.0, "zx_rotation_rate": 0.002, "timestamp": OLD}
GATE = {name: ENTRY[field] for name, field in FIELDS.items()}


def files_with(folder, note, **tables):
    fill(folder / "calibration", {"calib_note.json": json.dumps(note, indent=2)})
    texts = {"control_frequency": "data: {0: 8.0, 1: 8.9}"} | tables
    return QubexParams(fill(folder / "params", {f"{n}.yaml": t for n, t in texts.items()}), 16)


def note_of(files):
    return json.loads((files.folder / NOTE).read_text())


def test_an_import_takes_the_latest_sound_gate_and_only_its_fidelity(tmp_path):
    entries = {
        "Q00-Q01": ENTRY,
        "Q01-Q00": ENTRY | {"cr_phase": 7.5, "timestamp": "2021-01-01 00:00:00"},
        "Q00-Q02": ENTRY | {"cr_amplitude": float("nan")},
    }
    files = files_with(
        tmp_path,
        {"cr_params": entries},
        zx90_gate_fidelity="data: {Q00-Q01: 0.99, Q01-Q00: 0.97, Q03-Q01: 1.02}",
        static_zz_interaction="data: {Q01-Q00: -0.0003, Q00-Q01: -0.0002}",
        qubit_qubit_coupling_strength="meta: {unit: MHz}\ndata: {Q00-Q01: 9.5, Q00-Q02: null}",
    )
    values = all_values(files)
    assert values.keys() == {"0", "1", "0-1"}
    assert values["0-1"] == GATE | {
        "cr_reversed": 1.0,
        "cr_phase": pytest.approx(1.2168, abs=1e-4),
        "zx90_gate_fidelity": 0.97,
        "static_zz_interaction": -0.2,
        "qubit_qubit_coupling_strength": 9.5,
    }


def test_a_key_that_qubex_would_ignore_is_an_error(tmp_path):
    with pytest.raises(BadInputError, match="write one like Q00-Q01"):
        all_values(files_with(tmp_path, {}, static_zz_interaction="data: {0-1: 0.0002}"))


@pytest.mark.parametrize("place", [0, 1, 2])
def test_an_entry_in_the_direction_given_up_is_set_aside_and_all_else_stays(tmp_path, place):
    others = {"Q03-Q01": ENTRY, "Q03-Q02": ENTRY | {"mine": [1]}}
    entries = list(others.items())
    entries.insert(place, ("Q00-Q01", ENTRY))
    files = files_with(tmp_path, {"cr_params": dict(entries)})
    values = {"0-1": GATE | {"cr_reversed": 1.0}}
    moved, unusual = files.remarks(values)
    after = json.loads(files.edit(NOTE, (files.folder / NOTE).read_bytes(), values))

    assert after["cr_params"].pop("Q01-Q00")["timestamp"] > OLD
    assert after == {"cr_params": others, "replaced_cr_params": {f"Q00-Q01 {OLD}": ENTRY}}
    assert "Q00-Q01 is given up" in moved and "coupling_direction: listed" in unusual


def test_a_lab_with_gates_in_both_directions_keeps_the_other_and_is_told(tmp_path):
    entries = {"Q01-Q00": ENTRY, "Q00-Q01": ENTRY | {"timestamp": "2021-01-01 00:00:00"}}
    files, values = files_with(tmp_path, {"cr_params": entries}), {"0-1": GATE | {"cr_reversed": 0}}
    after = json.loads(files.edit(NOTE, (files.folder / NOTE).read_bytes(), values))
    assert after["cr_params"]["Q01-Q00"] == ENTRY
    assert ["Q01-Q00, which was not calibrated" in each for each in files.remarks(values)] == [True]


def test_a_gate_renews_its_echo_since_qubex_would_replace_an_expired_one(tmp_path):
    echoes = {label: {"amplitude": 0.2, "timestamp": OLD} for label in ("Q00", "Q01")}
    content = json.dumps({"drag_pi_params": echoes}).encode()
    edited = files_with(tmp_path, {}).edit(NOTE, content, {"0-1": GATE | {"cr_reversed": 0.0}})
    after = json.loads(edited)["drag_pi_params"]
    assert after["Q00"]["timestamp"] > after["Q01"]["timestamp"] == OLD


def test_part_of_a_gate_is_refused(tmp_path):
    with pytest.raises(BadInputError, match="needs cr_duration too"):
        files_with(tmp_path, {}).edit(NOTE, b"{}", {"0-1": {"cr_reversed": 0.0, "cr_phase": 0.1}})


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    """A state after `full` on one coupling of the twin, and what is stored."""
    state = tmp_path_factory.mktemp("gate") / "state"
    with Lab("twin-16", state=state, use_ray=False) as ours:
        assert not ours.run("full", "coupling:0-1", quiet=True).needs_a_person
        return state, ours.couplings()["0-1"].numbers


@pytest.fixture
def records(calibrated, tmp_path):
    return Records("twin-16", state=shutil.copytree(calibrated[0], tmp_path / "state"))


@pytest.fixture
def pair(calibrated):
    return Pair(*directed(["0", "1"], calibrated[1]))


@pytest.fixture
def files(tmp_path, pair):
    return files_with(
        tmp_path / "lab",
        {"cr_params": {pair.label(2): ENTRY | {"mine": 1}}},
        zx90_gate_fidelity="data:\n  Q03-Q01: 0.9  # kept\n",
        static_zz_interaction="meta: {unit: kHz}\ndata:\n  Q01-Q00: 1\n",
    )


def test_a_gate_is_applied_whole_with_its_qubits(records, files, calibrated, pair):
    records.apply(folder=files.folder)
    stored, held = calibrated[1], all_values(files)["0-1"]
    assert held.keys() >= {*GATE, "cr_reversed", "zx90_gate_fidelity", "static_zz_interaction"}
    assert held == pytest.approx({name: stored[name] for name in held}, rel=1e-9)
    assert note_of(files)["cr_params"][pair.label(2)]["mine"] == 1
    text = (files.folder / "zx90_gate_fidelity.yaml").read_text()
    assert text.startswith(f"data:\n  Q03-Q01: 0.9  # kept\n  {pair.label(2)}: 0.9")


def test_a_gate_is_not_applied_without_its_qubits(records, files):
    before = note_of(files)
    with pytest.raises(ConflictError, match="gate of coupling 0-1 holds for a qubit_frequency"):
        records.apply(folder=files.folder, targets="coupling:0-1")
    assert note_of(files) == before


@pytest.mark.parametrize("part", ["amplitude", "duration", "beta"])
def test_a_gate_is_not_applied_beside_another_echo(records, files, pair, part):
    records.apply(folder=files.folder, targets="0,1 and not couplings")
    note = note_of(files)
    assert note["cr_params"][pair.label(2)]["timestamp"] == OLD
    note["drag_pi_params"][f"Q0{pair.control}"][part] *= 2
    (files.folder / NOTE).write_text(json.dumps(note))
    with pytest.raises(ConflictError, match="holds for a drag_pi_"):
        records.apply(folder=files.folder, targets="coupling:0-1")
    assert note_of(files) == note


def test_new_qubit_values_say_that_the_labs_gate_is_outdated(records, files):
    remarks = records.apply(folder=files.folder, targets="0,1 and not couplings").remarks
    assert any("the lab's gate of coupling 0-1 is for its qubits' earlier" in r for r in remarks)


def test_a_gate_that_the_lab_has_edited_is_kept_whole(records, files, pair):
    records.apply(folder=files.folder)
    note = note_of(files)
    note["cr_params"][pair.label(2)]["cr_phase"] += 0.1
    (files.folder / NOTE).write_text(json.dumps(note))
    with pytest.raises(ConflictError, match="cr_phase of coupling 0-1"):
        records.apply(folder=files.folder)
    records.apply(folder=files.folder, keep="lab")
    assert note_of(files) == note


def test_a_gate_without_a_benchmark_says_that_the_fidelity_is_old(records, files, pair):
    def outdated():
        remarks = records.apply(folder=files.folder, stored=True).remarks
        return any("zx90_gate_fidelity of coupling 0-1 is that of its earl" in r for r in remarks)

    (files.folder / "zx90_gate_fidelity.yaml").write_text(f"data:\n  {pair.label(2)}: 0.9\n")
    records.revert("0-1", to=2)  # The gate, before its benchmark.
    assert outdated()
    records.revert("0-1", to=3)
    assert not outdated() and all_values(files)["0-1"]["zx90_gate_fidelity"] > 0.95
