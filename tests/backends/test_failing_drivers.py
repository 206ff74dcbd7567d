"""A driver that raises or calls `sys.exit` gets a plain message. Hangs are in tests/system."""

import json

import pytest

from tests.support.faulty import RABI, faulty_chip


@pytest.fixture
def files(tmp_path):
    def write(**options):
        (tmp_path / "chip.yaml").write_text(json.dumps(faulty_chip(**options)))
        (tmp_path / "plan.yaml").write_text(json.dumps(RABI))
        return tmp_path / "plan.yaml", ("--chip", tmp_path / "chip.yaml")

    return write


@pytest.mark.parametrize(("fails", "words"), [("raise", "ZeroDivision"), ("exit", "SystemExit")])
@pytest.mark.parametrize("during", ["start", "values", "connect"])
def test_a_backend_that_cannot_start_says_why(cli, files, during, fails, words):
    plan, chip = files(during=during, fails=fails)
    for command in (("run", plan, "--no-ray"), ("check-backend",)):
        status, report = cli(*command, *chip, "--yes")
        assert status == 1
        assert "backend could not" in report["error"] and words in report["error"]


def test_an_exit_in_a_job_is_a_quarantine_that_any_state_can_clear(cli, files):
    plan, chip = files(during="run", fails="exit")
    status, report = cli("check-backend", *chip, "--yes")
    assert status == 3
    assert "tried to end the process" in report["checks"][0]["detail"]
    files(during="close", fails="exit")
    assert "may be playing" in cli("check-backend", *chip, "--yes")[1]["error"]
    assert cli("clear-quarantine", *chip) == (0, {"cleared": ["0"]})
    assert cli("run", plan, "--no-ray", *chip, "--yes")[0] == 0
