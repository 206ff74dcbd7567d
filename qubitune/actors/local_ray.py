"""Starts a private Ray on this machine, and stops it without leaving a process behind.

Left to its defaults Ray listens on the machine's public address, asks the cloud metadata service
where it runs, and joins any cluster that ran here before. Each setting below stops one of those.
"""

import logging
import os
import secrets
import site
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

USER_HOME_VARIABLE = "QUBITUNE_USER_HOME"
QUIET_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off",
    "RAY_AUTH_MODE": "token",
    # Its handler aborts the process 3 s after a SIGTERM, even while jobs are still playing.
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
}
_OWNER_VARIABLE = "QUBITUNE_RAY_OWNER"
# Calls carry small records, and raw data goes to files.
_OBJECT_STORE_BYTES = 256 * 2**20


class Dashboard(NamedTuple):
    url: str | None
    token_path: str | None


@contextmanager
def local_ray(state_directory: Path) -> Iterator[Dashboard]:
    """Uses this process's Ray if it has one. Enter on a thread that outlives the block:
    the kernel ends Ray's processes with the thread that started them."""
    settings = private_settings(state_directory)
    with ExitStack() as stack:
        with ExitStack() as trial:
            trial.enter_context(environment(settings))
            import ray

            if not (joined := ray.is_initialized()):
                stack.enter_context(trial.pop_all())
        if joined:
            yield Dashboard(None, None)
            return

        from ray._private import ray_constants
        from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

        # These were read when Ray was first imported or used, which may have been before now.
        ray_constants.ENABLE_RAY_CLUSTER = False
        Config.initialize("")
        AuthenticationTokenLoader.instance().reset_cache()

        owner = secrets.token_hex(8)
        # Not under the state directory: a socket's path may have only 107 bytes.
        scratch = tempfile.TemporaryDirectory(prefix="qt-", dir="/tmp", ignore_cleanup_errors=True)
        stack.callback(scratch.cleanup)
        stack.callback(_end_leftovers, owner)
        stack.callback(ray.shutdown)
        # Without SPT_NOENV, a worker's new process title overwrites the owner's mark.
        mark = {_OWNER_VARIABLE: owner, "SPT_NOENV": "1"}
        with environment(private_settings(state_directory, for_children=True) | mark):
            context = ray.init(
                address="local",
                dashboard_host="127.0.0.1",
                include_dashboard=True,
                log_to_driver=False,
                logging_level=logging.ERROR,
                namespace="qubitune",
                object_store_memory=_OBJECT_STORE_BYTES,
                _temp_dir=scratch.name,
            )
        url = context.dashboard_url
        yield Dashboard(f"http://{url}" if url else None, settings["RAY_AUTH_TOKEN_PATH"])


def private_settings(state_directory: Path, for_children: bool = False) -> dict[str, str | None]:
    """The environment of a private Ray: for its driver, or for the processes that it starts."""
    home = _private_home(state_directory)
    settings: dict[str, str | None] = {
        **QUIET_SETTINGS,
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_TOKEN_PATH": str(home / "token"),
        "RAY_AUTH_TOKEN": None,
    }
    if for_children:
        settings |= {
            "HOME": str(home),
            USER_HOME_VARIABLE: str(Path.home()),
            "PYTHONUSERBASE": site.getuserbase(),
            # Ray warns of too many processes at four times this, which is the cores by default.
            "RAY_worker_maximum_startup_concurrency": "16",
            # Else the dashboard keeps 100,000 events, of some kilobytes each.
            "RAY_DASHBOARD_AGGREGATOR_AGENT_MAX_EVENT_BUFFER_SIZE": "10000",
            # A job's single shots then go with its answer, and not by way of the object store.
            "RAY_max_direct_call_object_size": str(2**20),
            # The matrices are tiny, and threads only fight the other actors for cores.
            "OPENBLAS_NUM_THREADS": "1",
            "OMP_NUM_THREADS": "1",
            # Else each of a process's many threads keeps the memory that it has freed to itself.
            "MALLOC_ARENA_MAX": "2",
            # Huge pages stay whole in the heap, long after the arrays in them have gone.
            "NUMPY_MADVISE_HUGEPAGE": "0",
        }
    return settings


def _private_home(state_directory: Path) -> Path:
    home = state_directory / "ray"
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    _publish(home / ".gitignore", "/.gitignore\n/ray_bootstrap_config.yaml\n/token\n/tmp????????\n")
    # With this file in its HOME, the dashboard does not ask a metadata service for the provider.
    _publish(home / "ray_bootstrap_config.yaml", "provider:\n  type: local\n")
    _publish(home / "token", secrets.token_hex(32))
    return home


def _publish(path: Path, text: str) -> None:
    """Creates the file whole and private, unless another run has already."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
        draft.write(text)
        draft.flush()
        path.hardlink_to(draft.name)


@contextmanager
def environment(changes: Mapping[str, str | None]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in changes}
    _set(changes)
    try:
        yield
    finally:
        _set(before)


def _set(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _end_leftovers(owner: str) -> None:
    """`ray.shutdown` returns while agents and workers are still noticing that they are orphans."""
    leftovers = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(_OWNER_VARIABLE) == owner and process.pid != os.getpid():
                process.kill()
                leftovers.append(process)
    psutil.wait_procs(leftovers, timeout=0.2)
