import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil
import yaml

from benchmarks.kills.campaigns import role_of
from qubitune.ledger.storage import Storage

HERE = Path(__file__).parent


def test_the_cluster_file_passes_rays_own_schema():
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = yaml.safe_load((HERE.parents[1] / "cluster.yaml").read_text())
    validate_config(prepare_config(config))
    for commands in ("head_start_ray_commands", "worker_start_ray_commands"):
        assert "RAY_AUTH_MODE=token" in config[commands][-1]


def actors_by_node(cluster):
    """Keyed by whether the node is the one at the fridge."""
    return {
        "fridge" in " ".join(raylet.cmdline()): set(map(role_of, raylet.children())) - {None}
        for raylet in psutil.Process(cluster.pid).children()
        if role_of(raylet) == "node"
    }


def test_a_campaign_on_two_nodes_survives_losing_the_worker(make_redis, tmp_path):
    url, pipes = make_redis().url, {"stdout": subprocess.PIPE, "text": True}
    with (
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch,
        subprocess.Popen(
            [sys.executable, HERE / "two_nodes.py", tmp_path, scratch],
            stdin=subprocess.PIPE,
            **pipes,
        ) as cluster,
    ):
        address = cluster.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        environment = os.environ | {
            "RAY_TMPDIR": scratch,
            "RAY_AUTH_TOKEN_PATH": str(tmp_path / "ray" / "token"),
        }
        run = [sys.executable, "-m", "qubitune", "run", "tuneup", "--chip", "twin-16", "--json"]
        run += ["--targets", "0,4,8", "--ray-address", address, "--time-scale", "0.2"]

        on_sqlite = subprocess.run([*run, "--state", tmp_path / "a"], env=environment, **pipes)
        assert on_sqlite.returncode == 2
        assert "SQLite cannot be shared" in on_sqlite.stdout

        campaign = subprocess.Popen(
            [*run, "--state", tmp_path / "b", "--store", url], env=environment, **pipes
        )
        try:
            with closing(Storage.at(tmp_path / "b", url).open_to_read()) as ledger:
                while campaign.poll() is None and len(ledger.streams("job/")) < 10:
                    time.sleep(0.1)
                actors = actors_by_node(cluster)
                cluster.stdin.write("\n")
                cluster.stdin.flush()
                jobs_before, lost_s = len(ledger.streams("job/")), time.monotonic()
                assert cluster.stdout.readline() == "lost\n"
                said = campaign.communicate(timeout=600)[0]
                jobs_after = len(ledger.streams("job/")) - jobs_before
        finally:
            campaign.kill()
    report = json.loads(said or "{}")
    qubits = report.get("qubits", {})
    print(  # Shown if the test fails.
        f"At the fridge: {actors.get(True)}. On the lost node: {actors.get(False)}.",
        f"{jobs_before} jobs before, then {jobs_after} in {time.monotonic() - lost_s:.0f} s",
        f"Exit status {campaign.returncode}, error: {report.get('error')}",
        *(
            f"Qubit {target}: {each['node_path']}: {each['reason']}"
            for target, each in qubits.items()
        ),
        sep="\n",
    )
    assert "HardwareLock" in actors[True]
    assert actors[False] and jobs_after
    assert [qubit["transition"] for qubit in qubits.values()] == ["pass"] * 3
