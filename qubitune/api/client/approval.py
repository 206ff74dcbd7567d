"""Asking the person at the terminal before a server is given a new grant for real hardware."""

import typer

from qubitune.api.terminal.formatting import in_words
from qubitune.api.terminal.lines import say
from qubitune.model.errors import BadInputError
from qubitune.model.session.summary import CampaignEstimate


def describe(estimate: CampaignEstimate, chip_id: str) -> str:
    grant = estimate.grant
    assert grant
    return (
        f"{estimate.name} on {in_words(grant.qids)} of {chip_id}"
        f"{' (simulated)' * estimate.simulated}: {', '.join(grant.allowed_tasks)}. "
        f"About {estimate.estimated_chip_seconds:.0f} s of chip time if nothing fails; at most "
        f"{grant.max_actions} actions within {grant.expires_in_seconds / 3600:g} h. "
        f"Reconfiguring is {'' if grant.allow_reconfigure else 'not '}allowed."
    )


def require_approval(estimate: CampaignEstimate, chip_id: str) -> None:
    say(describe(estimate, chip_id), err=True)
    try:
        approved = typer.confirm("Grant this on the hardware?", err=True)
    except typer.Abort:
        approved = False
    if not approved:
        raise BadInputError("the grant was not approved, so nothing ran; --yes approves it")
