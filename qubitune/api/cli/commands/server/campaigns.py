"""`qubitune submit`, `status`, `pause`, `resume` and `cancel`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qubitune.api.cli import advice, options, remote
from qubitune.api.cli.output import EXIT_INTERRUPTED, EXIT_NEEDS_A_PERSON, JsonFlag, print_json
from qubitune.api.terminal.lines import say
from qubitune.model.errors import BadInputError

if TYPE_CHECKING:
    from qubitune.api.client.client import Client
    from qubitune.model.server_records import Continuation
    from qubitune.model.session.report import CampaignReport
    from qubitune.model.session.summary import CampaignView

_Campaign = Annotated[str, typer.Argument(help="The campaign's id.", show_default=False)]


def submit(
    plan: Annotated[str, typer.Argument(help=options.PLAN_HELP, show_default=False)],
    targets: options.Targets = None,
    session: Annotated[str | None, typer.Option(help="Run within this session's grant.")] = None,
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Do not wait for it.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check and estimate.")] = False,
    yes: remote.Yes = False,
    server: remote.Server = None,
    state: options.State = options.DEFAULT_STATE,
    as_json: JsonFlag = False,
) -> None:
    """Run a plan on a server, and report as `run` does. It goes on if you disconnect."""
    from qubitune.api.client.approval import describe
    from qubitune.api.terminal.formatting import NOTHING_TO_DO
    from qubitune.model.session.report import CampaignReport

    with remote.connected(server, state, as_json) as client:
        chip = client.chip
        if dry_run:
            estimate = client.dry_run(plan, targets or None, session_id=session)
            if as_json:
                print_json(estimate.model_dump(mode="json"))
            else:
                say(describe(estimate, chip.chip_id) if estimate.grant else NOTHING_TO_DO)
        elif not (campaign := client.submit(plan, targets or None, session_id=session, yes=yes)):
            _show_report(CampaignReport(chip_id=chip.chip_id, simulated=chip.simulated), as_json)
        elif detach:
            _show_campaign(campaign, as_json)
        else:
            say(f"Campaign {campaign.campaign_id} is running.", err=True)
            _follow(client, campaign.campaign_id, server, state, as_json)


def status(
    campaign: Annotated[
        str | None, typer.Argument(help="The campaign's id; the latest by default.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Follow it to its end.")] = False,
    recent: Annotated[bool, typer.Option("--list", help="List the latest campaigns.")] = False,
    server: remote.Server = None,
    state: options.State = options.DEFAULT_STATE,
    as_json: JsonFlag = False,
) -> None:
    """Show a campaign: its progress, or once it has ended its report."""
    from qubitune.api.client.client import Client

    with remote.connected_or_offline(server, state, as_json) as client:
        if recent and as_json:
            print_json([each.model_dump(mode="json") for each in client.campaigns()])
        elif recent:
            for each in client.campaigns():
                _show_campaign(each, as_json)
        elif (found := client.status(campaign)).ended:
            _show_report(client.report(found.campaign_id), as_json)
        elif isinstance(client, Client) and wait:
            _follow(client, found.campaign_id, server, state, as_json)
        elif wait:
            raise BadInputError(f"--wait follows a server's campaign, and none serves {state}")
        else:
            _show_campaign(found, as_json)
            if not isinstance(client, Client):
                hint = "it goes on only while `qubitune serve` or `qubitune run --resume` runs"
                say(f"No server has {state} open: {hint}.", err=True)


def pause(
    campaign: _Campaign,
    reason: remote.Reason = "",
    server: remote.Server = None,
    state: options.State = options.DEFAULT_STATE,
    as_json: JsonFlag = False,
) -> None:
    """Pause a server's campaign. Only the jobs that are playing end."""
    with remote.connected(server, state, as_json) as client:
        _show_campaign(client.pause(campaign, reason), as_json)


def resume(
    campaign: _Campaign,
    targets: options.Targets = None,
    server: remote.Server = None,
    state: options.State = options.DEFAULT_STATE,
    as_json: JsonFlag = False,
) -> None:
    """End a campaign's pause. Stopped plans of --targets go on from where they stopped."""
    with remote.connected(server, state, as_json) as client:
        show_continuation(client.resume(campaign, targets or None), as_json)


def cancel(
    campaign: _Campaign,
    reason: remote.Reason = "",
    server: remote.Server = None,
    state: options.State = options.DEFAULT_STATE,
    as_json: JsonFlag = False,
) -> None:
    """Cancel a campaign. What it has committed stays."""
    with remote.connected_or_offline(server, state, as_json) as client:
        _show_campaign(client.cancel(campaign, reason), as_json)


def show_continuation(going_on: "Continuation", as_json: bool) -> None:
    if as_json:
        print_json(going_on.model_dump(mode="json"))
        return
    if going_on.watch_id:
        say("The watch is renewed.")
        return
    work = f"Campaign {going_on.campaign_id}" if going_on.campaign_id else "The work"
    grant = "a new linked grant, " * going_on.linked
    when = "is still paused. Once resumed, it " * going_on.paused
    say(f"{work} {when}goes on under {grant}session {going_on.session_id}.")
    if going_on.token:
        say(f"The agent's token for it: {going_on.token.secret}")


def _follow(
    client: "Client", campaign_id: str, server: str | None, state: Path, as_json: bool
) -> None:
    try:
        report = client.wait(campaign_id)
    except KeyboardInterrupt:
        cancel = advice.command(f"cancel {campaign_id}", state, server=server)
        say(f"It goes on. To stop it: {cancel}", err=True)
        raise typer.Exit(EXIT_INTERRUPTED) from None
    _show_report(report, as_json)


def _show_report(report: "CampaignReport", as_json: bool) -> None:
    from qubitune.api.terminal.formatting import terminal
    from qubitune.api.terminal.tables import print_report

    if as_json:
        print_json(report.to_json())
    else:
        print_report(report, terminal())
    if report.needs_a_person:
        raise typer.Exit(EXIT_NEEDS_A_PERSON)


def _show_campaign(campaign: "CampaignView", as_json: bool) -> None:
    if as_json:
        print_json(campaign.model_dump(mode="json"))
        return
    done, why = campaign.progress, f" {campaign.status_reason}".rstrip()
    is_halted = campaign.status in ("paused", "cancelled") and campaign.hardware_quiet is not None
    quiet = f" The hardware is {'quiet' if campaign.hardware_quiet else 'not quiet yet'}."
    line = (
        f"{campaign.campaign_id} {campaign.name}, by {campaign.submitted_by}, is "
        f"{campaign.status}: {done.passed} of {done.counted} passed and "
        f"{done.stopped} stopped, in {done.chip_seconds:.0f} s of "
        f"{'simulated ' * campaign.simulated}chip time{done.played}.{quiet * is_halted}{why}"
    )
    say(line)


COMMANDS = [submit, status, pause, resume, cancel]
