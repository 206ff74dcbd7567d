"""What goes into a lab's files with a gate or a classifier, and what stays out."""

import json
import shutil
from contextlib import closing
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

from qubitune.api.python.lab import Lab
from qubitune.api.python.records import Records
from qubitune.engine.apply.apply import Applier
from qubitune.engine.apply.file_memory import Look
from qubitune.engine.apply.remarks import remarks
from qubitune.engine.core.wall_clock import now
from qubitune.hardware.backend import IDEAL, Capabilities
from qubitune.hardware.program import Measure, Play, Program, Repeat, Sweep
from qubitune.ledger.values import ValueStore
from qubitune.model.apply import AppliedValue, ApplyRequest
from qubitune.model.values.stored import given_values

NODES = [
    {
        "task": "CheckRamsey",
        "run_parameters": {"frequency_only": True},
        "candidates": ["qubit_frequency"],
    },
    {"task": "CheckRabi", "candidates": ["control_amplitude"]},
    {"task": "CreateDRAGHPIPulse"},
    {"task": "ReadoutClassification"},
]


class OneFile:
    """Has a place for every value of qubit 0."""

    def __init__(self, folder):
        self.folder = folder

    def files(self):
        return ["values.json"]

    def files_of(self, target, parameter):
        return self.files()

    def read(self, file, content):
        return {"0": json.loads(content)}

    def edit(self, file, content, values):
        return json.dumps(json.loads(content) | values["0"]).encode()


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    with Lab("twin-16", state=tmp_path_factory.mktemp("state"), use_ray=False) as lab:
        report = lab.run({"nodes": NODES}, "0", quiet=True)
    assert not report.needs_a_person
    lab.last_report = report
    return lab


def applied(lab, folder, capabilities=IDEAL, **in_file):
    stored, file = lab.stored()["0"], folder / "values.json"
    readout = {name: stored.numbers[name] for name in ("readout_frequency", "readout_amplitude")}
    file.write_text(json.dumps(readout | in_file))
    applier = Applier(lab.storage, lab.backend.hardware_id, True, OneFile(folder), capabilities)
    request = ApplyRequest(commit_ids=[stored.commit_id], idempotency_key=folder.name)
    apply = applier.apply(request, "me")
    return json.loads(file.read_text()), apply.outdated


def test_a_gate_brings_the_envelope_that_it_was_measured_with(tuned, tmp_path):
    written, left_out = applied(tuned, tmp_path, drag_hpi_sigma=0.1, drag_pi_sigma=0.1)
    assert (written["drag_hpi_sigma"], written["drag_hpi_lowered"]) == (0.25, 1.0)
    assert (written["drag_pi_sigma"], left_out) == (0.1, ())


def test_the_written_classifier_reads_new_shots_as_well_as_was_said(tuned, tmp_path):
    lab, _ = applied(tuned, tmp_path)
    flip = Repeat((Play(lab["qubit_frequency"], lab["control_amplitude"], 40.0),), np.arange(2))
    read = Measure(lab["readout_frequency"], lab["readout_amplitude"], 384.0)
    program = Program((Sweep((flip,), read),), 20_000, 2e6, single_shot=True)
    # The next job, at the phase that the line has drifted to.
    history = {"jobs": len(tuned.last_report.qubits["0"].jobs)}
    (iq,) = tuned.backend.simulate("0", program, history, ())
    ground, excited = (
        (iq * np.exp(-1j * lab["readout_angle"])).real > lab["readout_threshold"]
    ).mean(1)
    assert (1 - ground + excited) / 2 == pytest.approx(lab["average_readout_fidelity"], abs=0.01)
    centres = [complex(lab[f"readout_{s}_i"], lab[f"readout_{s}_q"]) for s in ("ground", "excited")]
    assert np.abs(iq.mean(axis=1) - centres).max() < 0.1 * abs(centres[1] - centres[0])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"readout_amplitude": 0.5}, "values.json has 0.5"),
        ({"readout_frequency": 10.0}, "values.json has 10"),
        ({"capabilities": Capabilities(own_readouts_ns={"0": 800.0})}, "the lab's lasts 800 ns"),
    ],
)
def test_a_classifier_stays_out_of_a_file_with_another_readout(tuned, tmp_path, change, words):
    written, (reason,) = applied(tuned, tmp_path, **change)
    assert words in reason
    assert "drag_hpi_amplitude" in written
    assert not written.keys() & {"readout_threshold", "average_readout_fidelity"}


def test_a_gate_that_the_lab_has_since_reformed_is_not_overwritten(tuned, tmp_path):
    written, _ = applied(tuned, tmp_path, drag_hpi_length=48.0, drag_hpi_amplitude=0.05)
    assert (written["drag_hpi_length"], written["drag_hpi_amplitude"]) == (48, 0.05)
    assert (
        "new length or envelope (48 ns)"
        in Records(state=tuned.storage.directory).applies()[-1].error
    )


def test_remarks_name_a_changed_length_and_a_threshold_left_behind(tmp_path):
    def value(parameter, before, after):
        return AppliedValue(target="0", parameter=parameter, value=after, files=(), before=before)

    values = [
        value("pi_length", 32, 40),
        value("hpi_length", 32, 32),
        value("readout_amplitude", 0.1, 0.12),
    ]
    files = OneFile(tmp_path)
    moved, gate = value("qubit_frequency", 5.0, 5.001), value("hpi_amplitude", 0.1, 0.11)
    assert "earlier frequency" in "".join(remarks([moved], files, Look(files)))
    assert not list(remarks([moved, gate], files, Look(files)))
    length, threshold = remarks(values, files, Look(files))
    assert "pi_length of qubit 0 went from 32 to 40" in length and "earlier readout" in threshold
    values.append(value("readout_threshold", 1, 2))
    assert len(list(remarks(values, files, Look(files)))) == 1


def test_a_run_takes_up_the_labs_new_gate_but_keeps_one_that_it_lengthened(tmp_path):
    folder = Path(shutil.copytree(Path(__file__).parents[3] / "examples/qubex", tmp_path / "lab"))
    note = folder / "calibration/demo16/calib_note.json"
    note.parent.mkdir(parents=True, exist_ok=True)

    def length_after(in_note_ns=None, committed_ns=None):
        if in_note_ns:
            gate = {
                "target": "Q00",
                "duration": in_note_ns,
                "amplitude": 4 / in_note_ns,
                "beta": 0.2,
            }
            stamp = {"timestamp": f"{datetime.now():%Y-%m-%d %H:%M:%S}"}
            note.write_text(json.dumps({"drag_pi_params": {"Q00": gate | stamp}}))
        lab = Lab(folder, state=tmp_path / "state")
        lab.storage.create()
        with closing(lab.storage.open()) as ledger:
            store = ValueStore(ledger, lab.backend.hardware_id)
            ledger.append(
                store.changes(
                    {"0": new} if (new := lab.calibrations()["0"]) != store.current("0") else {}
                )
            )
            if committed_ns:
                written = given_values({"drag_pi_length": committed_ns}, {}, now())
                ledger.append(store.change("0", new.next("commit", "me", now(), written=written)))
        return Lab(folder, state=tmp_path / "state").stored()["0"].numbers

    assert length_after(in_note_ns=24, committed_ns=36)["drag_pi_length"] == 36
    assert length_after(in_note_ns=36, committed_ns=40)["drag_pi_length"] == 40
    for length_ns in (48, 24):
        stored = length_after(in_note_ns=length_ns)
        assert (stored["drag_pi_length"], stored["drag_pi_amplitude"]) == (length_ns, 4 / length_ns)
