"""A token reaches neither Git nor a program that has taken a dead server's port."""

import stat
import subprocess
import threading
from contextlib import AsyncExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from mcp.server.mcpserver.exceptions import ToolError
from typer.testing import CliRunner

from qubitune import Client, Lab, QubituneError
from qubitune.actors.local_ray import private_settings
from qubitune.api.cli.main import app
from qubitune.api.client.credentials import operator_secret
from qubitune.api.loop_thread import LoopThread
from qubitune.api.mcp.tools import build_server
from qubitune.api.rest.server import serving
from qubitune.api.setup.chip_setup import ChipSetup
from qubitune.ledger.storage import Storage
from qubitune.model.errors import UnauthenticatedError
from tests.api.rest.harness import SECRET, TUNE, Server

THEIRS = {"notes.txt", "poetry.lock", "raw/trace.csv"}


def git(folder, *arguments):
    return subprocess.check_output(["git", *arguments], cwd=folder, text=True)


def added_by_git(repository):
    git(repository, "add", "-A")
    return set(git(repository, "ls-files", "-z").split("\0")) - {""}


def users_folder(folder, rules):
    (folder / "raw").mkdir(parents=True)
    for name in THEIRS:
        (folder / name).write_text("mine")
    if rules is not None:
        (folder / ".gitignore").write_text(rules)
    return folder


def make_secrets(state):
    Storage.at(state).create()
    private_settings(state)
    return operator_secret(state), (state / "ray" / "token").read_text()


@pytest.mark.parametrize(
    ("place", "rules"), [("", None), ("lab [1]", None), ("", "*.log"), ("lab [1]", "*.log")]
)
def test_git_takes_all_of_the_users_files_and_none_of_ours(tmp_path, script, place, rules):
    git(tmp_path, "init", "-q")
    state = users_folder(tmp_path / place, rules)
    server = Server(state)
    try:
        server.finish(server.submit([TUNE]))
        make_secrets(state)
        theirs = THEIRS | ({".gitignore"} if rules else set())
        assert added_by_git(tmp_path) == {f"{place}/{name}".lstrip("/") for name in theirs}
    finally:
        server.stop()
    assert rules is None or (state / ".gitignore").read_text() == rules


def test_git_takes_nothing_of_a_running_twin_even_if_our_rules_are_replaced(tmp_path):
    git(tmp_path, "init", "-q")
    with Lab("twin-16", state=tmp_path, use_ray=False) as lab:
        lab.run({"nodes": [{"task": "CheckRabi"}]}, "0", quiet=True)
        make_secrets(tmp_path)
        assert not added_by_git(tmp_path)
        (tmp_path / ".gitignore").write_text("*.log")  # As a pull of a colleague's would.
        assert added_by_git(tmp_path) == {".gitignore"}


def test_rules_that_let_everything_in_and_a_later_repository_get_no_secret(tmp_path):
    state = users_folder(tmp_path / "lab", "!*\n")
    (state / "operator.token").write_text("qt_from_an_earlier_release\n")
    loop, exits = LoopThread(), AsyncExitStack()
    setup = ChipSetup("twin-16", state=state, use_ray=False)
    loop.run(exits.enter_async_context(serving(setup, 0)))
    with Client(state=state) as client:
        assert client.caller.name == "operator"
    loop.run(exits.aclose())
    loop.stop()
    (copy := tmp_path / "copy").mkdir()
    (copy / ".gitignore").write_text("!*\n")
    elsewhere = str(tmp_path / "a-password")
    arguments = ["copy", "--state", str(state), "--to", str(copy), "--raw-data", elsewhere]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    assert Storage.at(copy).raw_data == elsewhere
    secrets = (*make_secrets(state), "a-password")
    assert secrets[0] == "qt_from_an_earlier_release"
    assert stat.S_IMODE((state / "operator.token").stat().st_mode) == 0o600
    git(tmp_path, "init", "-q")
    assert "lab/notes.txt" in added_by_git(tmp_path)
    patterns = [f"-e{secret}" for secret in secrets]
    found = subprocess.run(["git", "grep", "--cached", "-F", *patterns], cwd=tmp_path)
    assert found.returncode == 1


@contextmanager
def stranger_on(url, echoes=True):
    """It agrees to anything, and keeps what it was sent."""
    heard = []

    class Stranger(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(f"{self.path} {self.headers}")
            self.send_response(200)
            if echoes and len(heard) % 2:
                self.send_header("Qubitune-Proof", self.headers.get("Qubitune-Challenge", ""))
            self.end_headers()

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", httpx.URL(url).port), Stranger) as stranger:
        threading.Thread(target=stranger.serve_forever, args=(0.01,), daemon=True).start()
        yield heard
        stranger.shutdown()


def test_no_token_goes_to_what_has_the_port_of_a_dead_server(tmp_path, script):
    server, loop = Server(tmp_path), LoopThread()
    try:
        campaign_id, agent = server.submit([TUNE]), server.session()
        server.finish(campaign_id)
        tools = build_server(Client(server.url, agent.token), print)
    finally:
        server.stop()
    (tmp_path / "server.url").write_text(server.url)  # As a kill leaves them.
    (tmp_path / "operator.token").write_text(SECRET)

    def command(*arguments, **env):
        return CliRunner().invoke(app, [*arguments, "--state", str(tmp_path)], env=env)

    with stranger_on(server.url) as heard:
        assert "1 of 1 qubits" in command("status").stdout, "from the state directory itself"
        assert "running server" in command("inbox").stderr
        assert not heard
        assert command("inbox", "--server", server.url, QUBITUNE_TOKEN=SECRET).exit_code == 1
        for _ in range(2):
            with pytest.raises(QubituneError, match=r"sent no token|does not know"):
                server.client.campaigns()
            with pytest.raises(ToolError, match=r"sent no token|does not know"):
                loop.run(tools.call_tool("read_grant", {}))
    loop.stop()
    assert len(heard) == 5
    assert not any(SECRET in each or agent.token in each for each in heard)
    server.start()
    try:
        assert server.client.status().campaign_id == campaign_id
        with pytest.raises(UnauthenticatedError, match="does not know this token"):
            Client(server.url, "another-servers-token").campaigns()
    finally:
        server.stop()
