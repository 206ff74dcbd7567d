"""Starts a head at the fridge and a worker, on loopback. A line of input kills the worker."""

import sys
from pathlib import Path

from qubitune.actors.local_ray import environment, private_settings

with environment(
    private_settings(Path(sys.argv[1]), for_children=True) | {"RAY_TMPDIR": sys.argv[2]}
):
    from ray.cluster_utils import Cluster

    small = {"num_cpus": 1, "object_store_memory": 100 * 2**20}
    head = small | {"resources": {"fridge": 1}, "include_dashboard": False}
    cluster = Cluster(initialize_head=True, head_node_args=head)
    try:
        worker = cluster.add_node(**small)
        print(cluster.address, flush=True)
        if sys.stdin.readline():
            cluster.remove_node(worker, allow_graceful=False)
            print("lost", flush=True)
            sys.stdin.read()
    finally:
        cluster.shutdown()
