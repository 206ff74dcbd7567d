"""QDash's own command measures, commits and applies through a real server."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

from qubitune.api.python.records import Records
from qubitune.api.rest.server import serving
from qubitune.api.setup.chip_setup import ChipSetup
from tests.engine.records.folders import contents, git
from tests.support.rig import TASK_FOLDER, scripted_chip
from tests.support.scripted import success

TOKEN = "operator-token-for-this-test"
START = (
    "start-session --qid 0 --task Tune "
    '--allowed-overrides {"qubit_frequency":{"minimum":4.9,"maximum":5.1}} --chip-id'
)
STEP = (
    "run-step --task Tune --qid 0 --source-execution-id none --candidate-parameter qubit_frequency "
    "--commit --apply-backend --github-push --poll-interval-seconds 0.05 --session-id"
)


def qdash_agent(url, arguments):
    done = subprocess.run(
        [Path(sys.executable).with_name("qdash-agent"), "--from-env", *arguments.split()],
        env={"PATH": os.environ["PATH"], "QDASH_BASE_URL": url, "QDASH_API_TOKEN": TOKEN},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def test_run_step_applies_and_escalates_when_the_push_is_rejected(script, lab, tmp_path):
    chip, state = scripted_chip(), tmp_path / "state"
    setup = ChipSetup(chip, state=state, task_folders=[TASK_FOLDER], use_ray=False)
    script.then(success(qubit_frequency=5.01), success(qubit_frequency=5.02))

    def drive(url):
        session_id = qdash_agent(url, f"{START} {chip['id']}")["session_id"]
        passed = qdash_agent(url, f"{STEP} {session_id}")
        assert passed["transition"] == "pass", passed
        assert passed["commit"]["backend_git_commit"] == git(lab.remote, "rev-parse", "main")
        assert "Q0: 5.01 " in contents(lab.folder)["qubit_frequency.yaml"]

        before = lab.snapshot()
        lab.hook("pre-receive", "echo protected branch; exit 1", remote=True)
        stopped = qdash_agent(url, f"{STEP} {session_id}")
        assert stopped["transition"] == "human_escalation"
        assert "protected branch" in json.dumps(stopped)
        assert lab.snapshot() == before
        assert [each.status for each in Records(state=state).applies()] == ["applied", "failed"]

    async def serve():
        async with serving(setup, 0, secret=TOKEN, folder=lab.folder) as running:
            await asyncio.to_thread(drive, running.url)

    asyncio.run(serve())
