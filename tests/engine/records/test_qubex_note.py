import json
from datetime import datetime, timedelta

import pytest

from qubitune.engine.apply.apply import Applier
from qubitune.hardware.lab_files.parameter_files import all_values
from qubitune.hardware.qubex.files.params import QubexParams
from qubitune.model.apply import ApplyRequest
from qubitune.model.errors import BadInputError
from tests.engine.records.folders import fill

NOTE = "../calibration/calib_note.json"
OLD = "2020-01-01 00:00:00"
HPI = {"hpi_amplitude": 0.04, "hpi_length": 48.0, "hpi_ramp": 8.0}
DRAG = {"drag_pi_amplitude": 0.2, "drag_pi_length": 24.0, "drag_pi_beta": 0.1}


@pytest.fixture
def files(tmp_path):
    folder = fill(tmp_path / "params", {"control_amplitude.yaml": "data: {0: 0.05, 1: 0.05}"})
    return QubexParams(folder, 4, note=(folder / NOTE).resolve())


def test_an_edit_renews_its_own_entries_and_keeps_every_other_byte(files):
    before = (
        '{\r\n\t"cr_params": {"Q0-Q1": {"duration": 1.50e2}},\r\n\t"hpi_params": {\r\n'
        '\t\t"Q0": {"amplitude": 0.050, "duration": 48, "tau": 8, "timestamp": "DATE"},\r\n'
        '\t\t"Q0-ef": {"amplitude": 0.010}\r\n\t}\r\n}\r\n'
    ).replace("DATE", OLD)
    after = files.edit(NOTE, before.encode(), {"0": HPI, "1": DRAG}).decode()

    stamp = json.loads(after)["hpi_params"]["Q0"]["timestamp"]
    assert datetime.now() - datetime.fromisoformat(stamp) < timedelta(days=1)
    assert after.startswith(before.replace("0.050", "0.04").replace(OLD, stamp)[:-5] + ",\r\n\t")
    assert "\n" not in after.replace("\r\n", "")
    bell = {"drag_pi_sigma": 0.25, "drag_pi_lowered": 1.0}
    assert files.read(NOTE, after.encode()) == {"0": HPI, "1": DRAG | bell}
    unchanged = after.replace(stamp, OLD).encode()
    assert files.edit(NOTE, unchanged, {"0": HPI}) == unchanged


@pytest.mark.parametrize("before", [b"", b"{}", b'\xef\xbb\xbf{"hpi_params": null}'])
def test_a_note_that_qubex_would_take_for_empty_becomes_one_that_it_reads(files, before):
    assert json.loads(files.edit(NOTE, before, {"0": HPI}).decode())["hpi_params"]["Q0"]["tau"] == 8


def test_the_rabi_rates_change_with_the_amplitude(files):
    rates = {"Q0": {"frequency": 0.025, "timestamp": OLD}, "Q0-ef": {"frequency": 0.02}}
    fill(files.folder / "../calibration", {"calib_note.json": json.dumps({"rabi_params": rates})})
    assert all_values(files) == {
        "0": {"control_amplitude": 0.025},
        "1": {"control_amplitude": 0.05},
    }
    assert files.files_of("0", "control_amplitude") == ["control_amplitude.yaml", NOTE]
    assert files.files_of("1", "control_amplitude") == ["control_amplitude.yaml"]

    after = files.edit(NOTE, (files.folder / NOTE).read_bytes(), {"0": {"control_amplitude": 0.03}})
    assert json.loads(after)["rabi_params"] == {
        "Q0": {"frequency": 0.0125, "timestamp": OLD},
        "Q0-ef": {"frequency": pytest.approx(0.012)},
    }


@pytest.mark.parametrize(
    ("content", "values", "cause"),
    [
        (b"{}", DRAG | {"drag_pi_sigma": 0.2}, "another drag_pi_sigma than Qubex's"),
        (b"{}", HPI | {"hpi_ramp": 30.0}, "longer than half"),
        (b"{}", {"hpi_amplitude": 0.1}, "needs hpi_length too"),
        (b'{"hpi_params": [1]}', HPI, "must be keys and values"),
        (b'{"hpi_params": {', HPI, "not valid JSON"),
        (b"[]", HPI, "is no calibration note"),
    ],
)
def test_what_qubex_could_not_play_or_read_is_refused(files, content, values, cause):
    with pytest.raises(BadInputError, match=cause):
        files.edit(NOTE, content, {"0": values})


class WithNewFile(QubexParams):
    """Keeps the frequency beyond the folder too, in a file that is not there yet."""

    def __init__(self, folder, file):
        super().__init__(folder, 4)
        self.file = file

    def files_of(self, target, parameter):
        return [*super().files_of(target, parameter), self.file]

    def read(self, file, content):
        return json.loads(content) if file == self.file else super().read(file, content)

    def edit(self, file, content, values):
        own = json.dumps(values).encode()
        return own if file == self.file else super().edit(file, content, values)


@pytest.fixture
def apply(rig, commit, lab):
    def applied(file):
        hardware_id, files = rig.host.host_config.hardware_id, WithNewFile(lab.folder, file)
        request = ApplyRequest(commit_ids=[commit().commit_id], idempotency_key="key", push=True)
        return Applier(rig.lab.storage, hardware_id, False, files).apply(request, "operator")

    return applied


@pytest.mark.parametrize(
    ("file", "in_git"),
    [(NOTE, True), ("../.calibration/chip.json", False), ("../../../elsewhere/note.json", False)],
)
def test_a_new_file_beyond_the_folder_is_committed_unless_git_leaves_it_out(
    apply, lab, file, in_git
):
    fill(lab.clone / ".git/info", {"exclude": ".calibration/\n"})
    done = apply(file)
    assert not done.error
    assert json.loads((lab.folder / file).read_text()) == {"0": {"qubit_frequency": 5.01}}
    committed = lab.git("show", "--name-only", "--format=", "origin/main").split()
    assert (len(committed), lab.git("status", "--porcelain")) == (2 + in_git, "")


@pytest.mark.parametrize(("hook", "remote"), [("pre-commit", False), ("pre-receive", True)])
def test_a_failed_apply_takes_its_new_file_away(apply, lab, hook, remote):
    lab.hook(hook, "exit 1", remote)
    before = lab.snapshot()
    assert "the files are as they were" in apply(NOTE).error
    assert (lab.snapshot(), (lab.folder / NOTE).exists()) == (before, False)
