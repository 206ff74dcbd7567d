"""Writing one campaign as a single HTML file."""

from contextlib import closing
from pathlib import Path

from qubitune.api.out_file import HTML, write_out
from qubitune.api.setup.recorded_chips import latest_campaign
from qubitune.api.web.report.figure_maker import FigureMaker
from qubitune.ledger.storage import DEFAULT_STATE_DIRECTORY, Storage
from qubitune.ledger.store import Ledger
from qubitune.ledger.streams import CampaignEntry, campaign_entries, session_stream
from qubitune.model.errors import BadInputError, Problem, suggest


def write_report(
    out: str | Path,
    *,
    state: str | Path = DEFAULT_STATE_DIRECTORY,
    chip: str | None = None,
    seed: int | None = None,
    campaign_id: str | None = None,
) -> Path:
    """Writes the report of the named campaign, or else of the latest, and returns its path."""
    storage = Storage.at(state)
    with closing(storage.open_to_read()) as ledger:
        if campaign_id is None:
            entry = latest_campaign(ledger, storage, chip, seed)
        else:
            entry = _named_campaign(ledger, campaign_id)
        events = ledger.last(session_stream(entry.session_id))[0]
        with closing(FigureMaker(storage.raw_data, events)) as figures:
            # Only now, so that the two processes import side by side.
            from qubitune.api.web.report.pages import report_html

            html = report_html(ledger, figures, entry)
    return write_out(out, html, HTML)


def _named_campaign(ledger: Ledger, campaign_id: str) -> CampaignEntry:
    entries = {entry.campaign_id: entry for entry in reversed(campaign_entries(ledger))}
    if campaign_id not in entries:
        advice = suggest(campaign_id, entries)
        raise BadInputError([Problem("--campaign", f"no campaign {campaign_id}; {advice}")])
    return entries[campaign_id]
