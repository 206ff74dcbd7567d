import time
import urllib.request
from pathlib import Path

from qubitune import Lab

EXPECTED = (
    "ray_qubitune_actions_left{",
    "ray_qubitune_queue_length{",
    "ray_qubitune_jobs_playing{",
    "ray_qubitune_lease_wait_seconds_count{",
    "ray_qubitune_hardware_seconds_total{",
    "ray_qubitune_outcomes_total{",
    'status="NO_SIGNAL"',
)


def test_ray_shows_the_metrics_and_a_failures_reason(shared_ray, tmp_path):
    import ray

    (node,) = ray.nodes()
    token = Path(shared_ray.token_path).read_text()
    request = urllib.request.Request(
        f"http://127.0.0.1:{node['MetricsExportPort']}/metrics",
        headers={"Authorization": f"Bearer {token}"},
    )
    with Lab("twin-16", state=tmp_path, placed_faults=["1:dead"]) as lab:
        lab.run([{"task": "CheckRabi"}], "1", quiet=True)
        for _ in range(120):
            with urllib.request.urlopen(request) as reply:
                metrics = reply.read().decode()
            if not (missing := [name for name in EXPECTED if name not in metrics]):
                break
            time.sleep(0.5)
    assert missing == []
    logs = Path(node["RayletSocketName"]).parents[1].glob("logs/worker-*.err")
    reasons = [text for log in logs if "CheckRabi" in (text := log.read_text())]
    assert any("TaskWorker" in text and "Q1 CheckRabi: " in text for text in reasons)
    assert any("RunnerHost" in text and "NO_SIGNAL" in text for text in reasons)
