"""Nobody's words can steer the operator's terminal, or pass for a line of qubitune's own."""

import json
import logging

import pytest
from typer.testing import CliRunner

from qubitune.api.cli.main import app
from qubitune.engine.core.logs import logger_of
from tests.api.rest.harness import SECRET, TUNE, until
from tests.support.rig import TASK_FOLDER, scripted_chip

HOSTILE = "\x1b]0;x\x07\x9b2J\u202e[/red]\r\nFORGED 較正"
SPELLED = r"\x1b]0;x\x07\x9b2J\u202e[/red]\r\nFORGED 較正"


def shown(*arguments, **env):
    result = CliRunner().invoke(app, arguments, env=env, catch_exceptions=False)
    assert not set(result.output) & set("\x1b\x07\x9b\u202e\r")
    assert not any(line.strip().startswith("FORGED") for line in result.output.split("\n"))
    return result.output


def test_an_agents_words_are_spelled_out_by_every_command(server, script):
    def on_server(*arguments):
        return shown(*arguments, QUBITUNE_URL=server.url, QUBITUNE_TOKEN=SECRET)

    agent = server.session()
    campaign_id = server.submit([TUNE | {"diagnosis": HOSTILE}], token=agent.token, name=HOSTILE)
    assert SPELLED in repr(server.finish(campaign_id))
    assert SPELLED in on_server("status", campaign_id)
    assert SPELLED in shown("explain", "0", "qubit_frequency", "--state", str(server.state))
    question_id = agent.ask(HOSTILE)["action_id"]
    assert SPELLED in until(lambda: on_server("inbox"))
    assert "\\x1b" in on_server("status", "\x1b[2J\nFORGED")
    on_server("answer", question_id, "--dismiss")


def test_a_plans_names_and_a_drivers_error_are_spelled_out(tmp_path, script, caplog):
    (chip := tmp_path / "chip.json").write_text(json.dumps(scripted_chip(1)))
    (plan := tmp_path / "plan.json").write_text(json.dumps({"name": HOSTILE, "nodes": [TUNE]}))
    state = "--state", str(tmp_path / "state")
    options = str(plan), "--chip", str(chip), "--tasks", str(TASK_FOLDER), *state
    assert SPELLED in shown("run", *options, "--no-ray")  # The grant, which is not approved.
    script.then(*[RuntimeError(HOSTILE)] * 9)
    with caplog.at_level(logging.INFO):
        assert "\\x1b]0;x" in shown("run", *options, "--no-ray", "--yes")
    assert "\\x1b]0;x" in caplog.text and "\x1b" not in caplog.text
    assert "\\x1b]0;x" in shown("params", *state)
    plan.write_text(json.dumps({HOSTILE: 1, "nodes": [{"task": HOSTILE}]}))
    assert shown("validate", *options).count(SPELLED) == 2


@pytest.mark.parametrize("whose", ["ours, in a program", "a driver's, in a command"])
def test_a_traceback_in_a_log_is_spelled_out_and_indented(caplog, whose, tmp_path):
    logging.setLogRecordFactory(logging.LogRecord)
    if whose.startswith("ours"):
        logger = logger_of("qubitune.example")
    else:
        shown("params", "--state", str(tmp_path))
        logger = logging.getLogger("a_driver")
    logger.error("%s raised", HOSTILE, exc_info=RuntimeError(HOSTILE))
    first, *traceback = caplog.text.rstrip().split("\n")
    assert first.endswith(f"{SPELLED} raised")
    assert traceback == [r"  RuntimeError: \x1b]0;x\x07\x9b2J\u202e[/red]\r", "  FORGED 較正"]
