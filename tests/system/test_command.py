"""The installed command as a process: where it connects, and what it leaves behind."""

import ipaddress
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from qubitune.ledger.storage import Storage

CHECKOUT = Path(__file__).parents[2]


def shell(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture
def marked():
    """An environment by which a run's processes can be found afterwards."""
    mark = uuid.uuid4().hex
    yield os.environ | {"TEST_MARK": mark, "SPT_NOENV": "1"}
    left = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("TEST_MARK") == mark:
                left.append(process.cmdline())
                process.kill()
    assert left == []


def install(source, folder):
    """Into an environment of its own, which borrows only this one's dependencies."""
    shell(sys.executable, "-m", "venv", "--without-pip", folder)
    python = folder / "bin" / "python"
    shell(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", source)
    (packages,) = folder.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    found = shell(python, "-c", "import qubitune; print(qubitune.__file__)", cwd=folder)
    assert found.startswith(str(folder))
    return folder / "bin" / "qubitune"


@pytest.mark.skipif(
    not shutil.which("strace") and os.environ.get("CI") != "true", reason="no strace"
)
def test_installed_from_a_wheel_it_runs_on_loopback_only(tmp_path, marked):
    shell(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, CHECKOUT)
    command = install(next(tmp_path.glob("*.whl")), tmp_path / "venv")
    trace = ("strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,bind", "-o", "trace")
    run = ("run", "tuneup", "--chip", "twin-16", "--json")
    report = json.loads(shell(*trace, command, *run, cwd=tmp_path, env=marked))
    assert [qubit["transition"] for qubit in report["qubits"].values()] == ["pass"] * 16
    found = re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', (tmp_path / "trace").read_text())
    addresses = {ipaddress.ip_address(text.removeprefix("::ffff:")) for text in found}
    assert addresses
    assert all(address.is_loopback for address in addresses), addresses


def test_installed_from_git_it_stops_cleanly_at_ctrl_c_and_resumes(tmp_path, marked):
    command = install(f"git+{CHECKOUT.as_uri()}", tmp_path / "venv")
    run = [command, "run", "tuneup", "--chip", "twin-16", "--targets", "0,4", "--time-scale", "1"]
    process = subprocess.Popen(
        run,
        cwd=tmp_path,
        env=marked,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell starts background jobs, such as a CI run, with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while process.poll() is None and len(_jobs(tmp_path)) < 4:
        time.sleep(0.2)
    os.killpg(process.pid, signal.SIGINT)
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 130
    assert "Ray dashboard: http://127.0.0.1:" in errors
    assert "--resume" in errors
    assert "Traceback" not in errors

    resumed = shell(command, "run", "--resume", "--no-ray", "--json", cwd=tmp_path, env=marked)
    qubits = json.loads(resumed)["qubits"].values()
    assert [qubit["transition"] for qubit in qubits] == ["pass"] * 2
    assert sum(len(qubit["jobs"]) for qubit in qubits) == len(_jobs(tmp_path))


def _jobs(folder):
    with closing(Storage.at(folder / ".qubitune").open_to_read()) as ledger:
        return ledger.streams("job/")


def test_a_script_that_imported_ray_first_still_gets_a_private_one_each_time(tmp_path, marked):
    script = """
import os, ray, qubitune, urllib.error, urllib.request
home = os.environ["HOME"]
for state in "ab":
    with qubitune.Lab("twin-16", state=state) as lab:
        assert not lab.run([{"task": "CheckT1"}], "0", quiet=True).needs_a_person
        assert (ray.nodes()[0]["NodeManagerAddress"], os.environ["HOME"]) == ("127.0.0.1", home)
        dashboard = ray._private.worker.global_worker.node.webui_url
        try:
            urllib.request.urlopen(f"http://{dashboard}/api/jobs/")
        except urllib.error.HTTPError as refusal:
            print(refusal.code)
"""
    assert shell(sys.executable, "-c", script, cwd=tmp_path, env=marked).split() == ["401"] * 2
