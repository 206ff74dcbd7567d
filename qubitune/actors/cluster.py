"""Joining a lab's Ray cluster, and checking that a campaign can run on it."""

import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from qubitune.actors.local_ray import QUIET_SETTINGS, Dashboard, environment
from qubitune.engine.core.host_config import HostConfig
from qubitune.ledger.raw import RawStore
from qubitune.model.errors import BadInputError, NotFoundError, UnavailableError


@contextmanager
def joined_ray(address: str) -> Iterator[Dashboard]:
    """Ray finds the cluster's token in RAY_AUTH_TOKEN, RAY_AUTH_TOKEN_PATH or ~/.ray/auth_token."""
    if "://" in address:
        raise BadInputError("give the head's HOST:PORT, and run this on a node of the cluster")
    on_loopback = address.startswith(("127.", "localhost"))
    settings = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"} if on_loopback else {}
    with environment(QUIET_SETTINGS | settings):
        import ray

        try:
            context = ray.init(
                address=address,
                log_to_driver=False,
                logging_level=logging.ERROR,
                namespace="qubitune",
            )
        except Exception as error:
            raise UnavailableError(f"cannot join Ray at {address}: {error}") from error
        try:
            yield Dashboard(context.dashboard_url and f"http://{context.dashboard_url}", None)
        finally:
            ray.shutdown()


def check_cluster(host_config: HostConfig) -> None:
    """Refuses several nodes unless each can reach the records, and one is at the fridge."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    from qubitune.actors.runtime import FRIDGE_RESOURCE

    nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
    if len(nodes) == 1:
        return
    if not host_config.storage.redis_url:
        raise BadInputError("SQLite cannot be shared by several nodes; add --store redis://…")
    if not host_config.simulated and FRIDGE_RESOURCE not in ray.cluster_resources():
        raise BadInputError(
            f"no node has the resource '{FRIDGE_RESOURCE}'; give it to the one that is wired to "
            "the instruments"
        )
    location = host_config.storage.raw_data
    digest = RawStore(location).put({}, f"check {secrets.token_hex(8)}")
    probes = [
        ray.remote(_can_read)
        .options(num_cpus=0, scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False))
        .remote(location, digest)
        for node in nodes
    ]
    if not all(ray.get(probes)):
        raise BadInputError(
            f"not every node can read {location}; name a shared folder or a URL with --raw-data"
        )


def _can_read(location: str, digest: str) -> bool:
    try:
        return bool(RawStore(location).content(digest))
    except (NotFoundError, UnavailableError):
        return False
