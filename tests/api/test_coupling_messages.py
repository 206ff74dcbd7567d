"""What the commands say of couplings, with the built-in tasks. None of these plays a gate."""

import json

import pytest
from typer.testing import CliRunner

from qubitune import Records
from qubitune.api.cli.main import app
from qubitune.api.terminal.formatting import in_words


@pytest.fixture
def said(tmp_path):
    def invoke(*arguments, status=0):
        where = ["--chip", "twin-16", "--state", str(tmp_path / "state")]
        result = CliRunner().invoke(app, [*arguments, *where])
        assert result.exit_code == status, result.output
        return result.output

    return invoke


@pytest.fixture
def refusal_of(said, tmp_path):
    def validate(*tasks):
        (plan := tmp_path / "plan.json").write_text(
            json.dumps({"nodes": [{"task": task} for task in tasks]})
        )
        return said("validate", str(plan), "--targets", "coupling:0-1", status=2)

    return validate


def test_a_missing_gate_is_one_problem_whose_advice_is_valid(said, refusal_of):
    refusal = refusal_of("CheckZX90")
    assert refusal.count("needs") == 1 and "run the plan couplings first" in refusal
    assert "The plan is valid" in said("validate", "couplings", "--targets", "coupling:0-1")
    assert "Next: Run the plan couplings" in said("measure", "CheckZX90", "0-1", status=3)


def test_a_plan_of_provisional_tones_is_told_which_task_commits_them(refusal_of):
    assert "(CheckZX90)" in refusal_of("CheckCrossResonance", "CreateZX90")


@pytest.mark.parametrize(("plan", "targets"), [("couplings", "0"), ("tuneup", "coupling:0-1")])
def test_targets_of_the_other_kind_are_not_called_empty(said, plan, targets):
    assert "no qubit or coupling that this runs on" in said("validate", plan, "--targets", targets)


def test_a_range_of_qubits_does_not_read_as_a_coupling(said):
    assert in_words(["0-1", "1", "0"]) == "qubits 0-1 and coupling 0-1"
    assert "Excluded: qubits 0-1." in said("exclude", "0-1")


def test_a_direction_is_one_of_two_and_its_tone_holds_only_for_it(said, tmp_path):
    assert "not a whole number" in said("set", "0-1", "cr_reversed=0.5", status=2)
    assert "Suspect" not in said("set", "0-1", "cr_reversed=0", "cr_amplitude=0.5")
    assert "cr_amplitude holds for cr_reversed 0" in said("set", "0-1", "cr_reversed=1")
    assert Records(state=tmp_path / "state").couplings()["0-1"].health == "suspect"


def test_a_skipped_coupling_has_a_reason_and_no_empty_table(said):
    said("run", "couplings", "--targets", "coupling:0-1", "--no-ray", status=3)
    shown = said("params", "--targets", "coupling:0-1")
    assert "No value is stored for coupling 0-1." in shown and "skipped, since" in shown
    assert "no stored values" in said("explain", "0-1", "cr_amplitude", status=2)
