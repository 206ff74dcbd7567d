"""A report's HTML: the console's pages of one campaign, with their data packed inside."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from pydantic_core import to_json

from qubitune.api.setup.recorded_chips import RecordedChip
from qubitune.api.web import chip_views
from qubitune.api.web.campaign_index import CampaignIndex, Opened, View
from qubitune.api.web.page import document
from qubitune.api.web.qubit_view import QubitViews
from qubitune.api.web.report.figure_maker import FigureMaker
from qubitune.api.web.report.packing import packed
from qubitune.engine.core.wall_clock import now
from qubitune.engine.records.journal import load_session
from qubitune.ledger.store import Ledger
from qubitune.ledger.streams import CampaignEntry, chip_of
from qubitune.model.session.result import TaskResult


def report_html(ledger: Ledger, figures: FigureMaker, entry: CampaignEntry) -> str:
    recorded = RecordedChip(entry.hardware_id, chip_of(ledger, entry), entry.simulated)
    campaign_index = CampaignIndex(
        ledger, recorded, cache(lambda each: load_session(ledger, each)[0]), entry.campaign_id
    )
    campaign_id = entry.campaign_id
    shown = (*campaign_index.chip.qubits, *campaign_index.couplings_shown(campaign_id))
    figures.begin(_results(campaign_index.open(campaign_index.scope(campaign_id)[0]), shown))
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
        for target in shown:
            yield f"qubits/{target}", views.of(target, campaign_id)

    # Compression frees the interpreter, so the next page is made meanwhile.
    with ThreadPoolExecutor(1) as thread:
        packing = {path: thread.submit(packed, to_json(view)) for path, view in pages()}
    parts = {path: each.result() for path, each in packing.items()}
    parts |= {f"figures/{target}": each for target, each in figures.packed().items()}
    (campaign,) = overview["campaigns"]
    chip = campaign_index.chip.id + " (simulated)" * campaign_index.simulated
    title = f"{campaign['name']} on {chip}"
    targets = overview["qubits"] + overview["couplings"]
    report = {"campaign": campaign, "targets": targets, "packed": parts}
    return document("report.js", title=title, report=report).html


def _results(opened: Opened, targets: Iterable[str]) -> dict[str, dict[str, TaskResult]]:
    """The campaign's, by target and action."""
    results: dict[str, dict[str, TaskResult]] = {target: {} for target in targets}
    runs = {run.run_id: run for runs in opened.campaign.runs.values() for run in runs}
    for action in opened.state.actions.values():
        if action.result and (run := runs.get(action.plan_run_id or "")):
            results[run.target][action.action_id] = action.result
    return results
