"""`qubitune clear-quarantine`."""

from qubitune.api.cli import options, remote
from qubitune.api.cli.output import JsonFlag, print_json, refusals_reported
from qubitune.api.terminal.lines import say


def clear_quarantine(
    chip: options.Chip = None,
    targets: options.Targets = None,
    state: options.State = options.DEFAULT_STATE,
    server: remote.Server = None,
    as_json: JsonFlag = False,
) -> None:
    """State that the instruments are idle again, after a driver hung or died in a job."""
    from qubitune.api.cli.commands.run import lab_of_latest_campaign
    from qubitune.api.client.credentials import is_served

    if server or is_served(state):
        with remote.connected(server, state, as_json) as client:
            freed = [t for t, qubit in client.stored(targets or "all").items() if qubit.quarantined]
            if freed:
                client.by_hand.clear_quarantine(freed)
    else:
        settings = {"state": state, "use_ray": False}
        with refusals_reported(as_json), lab_of_latest_campaign(chip, None, settings) as lab:
            freed = lab.clear_quarantine(targets or "all")
    if as_json:
        print_json({"cleared": freed})
    else:
        say(f"Cleared qubit {', '.join(freed)}." if freed else "None was in quarantine.")


COMMANDS = [clear_quarantine]
