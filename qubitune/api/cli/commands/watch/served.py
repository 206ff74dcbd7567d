"""`qubitune watch` where a server has the chip: the watch is its standing order."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qubitune.api.cli.output import print_json
from qubitune.api.terminal.lines import say
from qubitune.model.errors import BadInputError

if TYPE_CHECKING:
    from qubitune.api.client.client import Client
    from qubitune.model.watch.status import WatchStatus


def refuse_local_options(**given: object) -> None:
    """Silence would let a person believe that a fault was placed, or a folder written to."""
    if names := [name for name, value in given.items() if value is not None and value != []]:
        raise BadInputError(
            f"a server has this chip, so --{names[0].replace('_', '-')} has no effect; "
            "leave it out, or stop the server"
        )


def order_on_server(
    client: "Client",
    deed: str | None,
    targets: Sequence[str] | None,
    spec: Path | None,
    terms: Mapping[str, Any],
    reason: str,
    yes: bool,
) -> "WatchStatus":
    match deed:
        case "status":
            return client.watch_status()
        case "renew":
            return client.renew_watch(terms.get("hours"))
        case "stop":
            return client.stop_watch(reason)
        case "resume":
            raise BadInputError("a server takes its own watch up by itself; see it with --status")
    return client.start_watch(list(targets) if targets else None, spec=spec, yes=yes, **terms)


def show_standing(status: "WatchStatus", as_json: bool) -> None:
    if as_json:
        return print_json(status.to_json())
    if status.status != "running":
        return say(f"The watch {status.watch_id} has {status.status}.")
    if not status.on_server:
        return say(f"The watch {status.watch_id} is a command's, and no server runs it.")
    hours = f"{status.hours_left:.3g} more {'simulated ' * status.simulated}h"
    say(f"The server keeps the watch {status.watch_id} for {hours}, by {status.approved_by}.")
    if status.waits_for:
        say(f"It waits for {status.waits_for}.")
    if status.trouble:
        say(f"It has failed, and the server keeps trying: {status.trouble}")
    return None
