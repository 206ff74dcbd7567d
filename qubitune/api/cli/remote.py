"""What the subcommands that talk to a server share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qubitune.api.cli.output import refusals_reported

if TYPE_CHECKING:
    from qubitune.api.client.client import Client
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
def connected_or_offline(
    server: str | None, state: Path, as_json: bool
) -> Iterator["Client | OfflineCampaigns"]:
    """The state directory itself, if it holds campaigns and no server is named or has it open."""
    from qubitune.api.client.credentials import URL_VARIABLE, is_served

    if not (server or os.environ.get(URL_VARIABLE) or is_served(state.expanduser())):
        from qubitune.api.python.offline_campaigns import OfflineCampaigns
        from qubitune.api.setup.chip_setup import local_operator

        with refusals_reported(as_json):
            if (offline := OfflineCampaigns(state, local_operator().name)).entries:
                yield offline
                return
    with connected(server, state, as_json) as client:
        yield client
