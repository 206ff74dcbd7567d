"""What the subcommands that talk to a server share."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qubitune.api.cli.output import refusals_reported
from qubitune.model.errors import BadInputError

if TYPE_CHECKING:
    from qubitune.api.client.client import Client
    from qubitune.api.python.lab import Lab
    from qubitune.api.python.offline_campaigns import OfflineCampaigns

Server = Annotated[
    str | None,
    typer.Option("--server", help="Its address. Else QUBITUNE_URL, else the server of --state."),
]
Reason = Annotated[str, typer.Option("--reason", help="For the audit trail.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Approve the grant without asking.")]


@contextmanager
def connected(server: str | None, state: Path | None, as_json: bool = False) -> Iterator["Client"]:
    """The token comes from QUBITUNE_TOKEN or the state directory, and never from an argument."""
    from qubitune.api.client.client import Client

    with refusals_reported(as_json), Client(server, state=state) as client:
        yield client


@contextmanager
def connected_to(
    server: str | None, state: Path, chip: str | None, as_json: bool
) -> Iterator["Client"]:
    """It must have `chip`, if one is named."""
    from qubitune.api.setup.chip_file import chip_id_of

    with connected(server, state, as_json) as client:
        if chip and chip_id_of(chip) != client.chip.chip_id:
            raise BadInputError(f"the server has {client.chip.chip_id}, and not that chip")
        yield client


def is_named(server: str | None) -> bool:
    from qubitune.api.client.credentials import URL_VARIABLE

    return bool(server or os.environ.get(URL_VARIABLE))


def has_server(server: str | None, state: Path) -> bool:
    from qubitune.api.client.credentials import is_served

    return is_named(server) or is_served(state.expanduser())


@contextmanager
def connected_or_lab(
    server: str | None,
    state: Path,
    chip: str | None,
    seed: int | None,
    task_folders: Sequence[Path] = (),
    as_json: bool = False,
) -> Iterator["Client | Lab"]:
    """The server, if one is named or has the state open. Else the chip, in this process."""
    if has_server(server, state):
        with connected_to(server, state, chip, as_json) as client:
            yield client
        return
    from qubitune.api.python.lab import lab_of_state

    with refusals_reported(as_json), lab_of_state(state, chip, seed, task_folders) as lab:
        yield lab


@contextmanager
def connected_or_offline(
    server: str | None, state: Path, as_json: bool
) -> Iterator["Client | OfflineCampaigns"]:
    """The state directory itself, if it holds campaigns and no server is named or has it open."""
    if not has_server(server, state):
        from qubitune.api.python.offline_campaigns import OfflineCampaigns
        from qubitune.api.setup.chip_setup import local_operator

        with refusals_reported(as_json):
            if (offline := OfflineCampaigns(state, local_operator().name)).entries:
                yield offline
                return
    with connected(server, state, as_json) as client:
        yield client
