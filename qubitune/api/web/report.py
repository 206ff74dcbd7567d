"""One campaign as a single HTML file: the console's pages, with their data packed inside."""

import base64
import gzip
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache
from pathlib import Path

from pydantic_core import to_json

from qubitune.api.figures.results import panels_of, stored_traces
from qubitune.api.out_file import HTML, write_out
from qubitune.api.setup.recorded_chips import RecordedChip, latest_campaign
from qubitune.api.web import chip_views
from qubitune.api.web.campaign_index import CampaignIndex, View
from qubitune.api.web.page import document
from qubitune.api.web.qubit_view import QubitViews
from qubitune.engine.core.wall_clock import now
from qubitune.engine.records.journal import load_session
from qubitune.gates.state import SessionState
from qubitune.ledger.raw import RawStore
from qubitune.ledger.storage import DEFAULT_STATE_DIRECTORY, Storage
from qubitune.ledger.store import Ledger
from qubitune.ledger.streams import CampaignEntry, campaign_entries, chip_of
from qubitune.model.errors import BadInputError, NotFoundError, Problem, UnavailableError, suggest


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
        html = _html(ledger, RawStore(storage.raw_data), entry)
    return write_out(out, html, HTML)


def _named_campaign(ledger: Ledger, campaign_id: str) -> CampaignEntry:
    entries = {entry.campaign_id: entry for entry in reversed(campaign_entries(ledger))}
    if campaign_id not in entries:
        advice = suggest(campaign_id, entries)
        raise BadInputError([Problem("--campaign", f"no campaign {campaign_id}; {advice}")])
    return entries[campaign_id]


def _html(ledger: Ledger, raw: RawStore, entry: CampaignEntry) -> str:
    recorded = RecordedChip(entry.hardware_id, chip_of(ledger, entry), entry.simulated)
    campaign_index = CampaignIndex(
        ledger, recorded, cache(lambda each: load_session(ledger, each)[0]), entry.campaign_id
    )
    campaign_id, state = entry.campaign_id, campaign_index.state_of(entry.session_id)
    overview = chip_views.overview(campaign_index, campaign_id)

    def pages() -> Iterator[tuple[str, View]]:
        yield (
            "masthead",
            chip_views.masthead(campaign_index) | {"campaigns": [], "written_at": now()},
        )
        yield "overview", overview
        yield "timeline", chip_views.timeline(campaign_index, campaign_id)
        yield "changes", chip_views.changes(campaign_index, campaign_id)
        views = QubitViews(campaign_index, {})
        for target in (*campaign_index.chip.qubits, *campaign_index.couplings_shown(campaign_id)):
            view = views.of(target, campaign_id)
            yield f"qubits/{target}", view | {"traces": dict(_traces(raw, state, view))}

    # Compression frees the interpreter, so the next page is made meanwhile.
    with ThreadPoolExecutor(1) as packer:
        packing = {path: packer.submit(_packed, to_json(view)) for path, view in pages()}
    packed = {path: each.result() for path, each in packing.items()}
    (campaign,) = overview["campaigns"]
    chip = campaign_index.chip.id + " (simulated)" * campaign_index.simulated
    title = f"{campaign['name']} on {chip}"
    targets = overview["qubits"] + overview["couplings"]
    report = {"campaign": campaign, "targets": targets, "packed": packed}
    return document("report.js", title=title, report=report).html


def _traces(raw: RawStore, state: SessionState, view: View) -> Iterator[tuple[str, View]]:
    """A file that was lost costs its plot, and not the report."""
    for plan in view["plans"]:
        for measurement in plan["measurements"]:
            try:
                action = state.actions[measurement["action_id"]]
                panels = panels_of(stored_traces(raw, action), action.result)
                shown = [panel.model_dump(exclude_defaults=True) for panel in panels]
                yield measurement["action_id"], {"panels": shown}
            except (NotFoundError, UnavailableError) as error:
                yield measurement["action_id"], {"error": str(error)}


def _packed(view_json: bytes) -> str:
    """Base64 cannot end the element that holds it, whatever text the view has."""
    return base64.b64encode(gzip.compress(view_json, 6)).decode()
