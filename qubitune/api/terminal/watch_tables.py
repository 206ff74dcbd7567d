"""A watch's terms, events and verdicts, for a terminal."""

from collections.abc import Mapping

from rich.console import Console
from rich.table import Table
from rich.text import Text

from qubitune.api.terminal.formatting import (
    capitalised,
    in_words,
    labelled,
    plain_table,
    target_heading,
)
from qubitune.api.wire.bodies import ChipView
from qubitune.model import parameters as p
from qubitune.model.chip import Chip, target_phrase
from qubitune.model.watch.events import WatchEvent
from qubitune.model.watch.order import HOUR_S, WatchTerms
from qubitune.model.watch.report import CheckReport, TargetVerdict, WatchReport
from qubitune.model.watch.spec import Spec


def terms_table(
    terms: WatchTerms, specs: Mapping[str, Spec], chip: Chip | ChipView, folder: str | None = None
) -> Table:
    names = (chip.id, chip.backend.name) if isinstance(chip, Chip) else (chip.chip_id, chip.backend)
    files = folder or "the lab's files"
    offered = ", and only in offered windows" * terms.only_when_offered
    by_spec: dict[Spec, list[str]] = {}
    for target, spec in specs.items():
        by_spec.setdefault(spec, []).append(target)
    return labelled(
        {
            "Chip": ", on ".join(names),
            "Spec": (
                f"{in_words(targets)}: " + ", ".join(f"{name} {limit:g}" for name, limit in spec)
                for spec, targets in by_spec.items()
            ),
            "Budget": f"{terms.share * 100:g} % of the time{offered}; "
            f"expires after {terms.hours:g} h",
            "May write": "what the plans tuneup and couplings do",
            "Largest step": f"{terms.largest_step_mhz:g} MHz, and "
            f"{terms.largest_amplitude_step * 100:g} % of an amplitude",
            "Apply": f"writes each commit to {files}" if terms.apply else "not allowed",
        }
    )


def event_line(event: WatchEvent, start_s: float) -> str:
    subject = f" {target_phrase(event.target)}" if event.target else ""
    changes = ", ".join(
        f"{name} {event.before[name]:.8g} to {value:.8g}"
        for name, value in event.after.items()
        if name in event.before
    )
    details = "; ".join(filter(None, (changes, event.task, event.reason)))
    what = f"{(event.at_s - start_s) / HOUR_S:.2f} h{subject}: {event.kind.replace('_', ' ')}"
    return f"{what}: {details}" if details else what


def print_verdicts(report: CheckReport, console: Console) -> None:
    headings = [("frequency off", "kHz"), ("π ampl. off", "a.u."), ("oldest value", "h")]
    table = plain_table([target_heading(report.targets), "spec", *headings])
    for target, verdict in report.targets.items():
        table.add_row(target, *_cells(verdict))
    console.print(table)
    by_reason: dict[str, list[str]] = {}
    for target, verdict in report.out_of_spec.items():
        said = "; ".join(verdict.reasons)
        defect = verdict.defect if verdict.defect and verdict.defect not in said else None
        reason = f"{said}. The watch could not mend it: {defect}" if defect else said
        by_reason.setdefault(reason, []).append(target)
    if by_reason:
        console.line()
        console.print("Out of spec", style="bold red")
    for reason, targets in by_reason.items():
        console.print(f"  {capitalised(in_words(targets))}: {reason}", soft_wrap=True)
    console.line()
    console.print(f"{report}.", style="bold", soft_wrap=True)
    if isinstance(report, WatchReport) and (truth := report.truth):
        console.print(
            f"By the twin's truth, {truth.in_spec_share:.2%} of qubit-hours were in spec, "
            f"with {truth.wrong_commits} wrong commits.",
            soft_wrap=True,
        )


def _cells(verdict: TargetVerdict) -> list[Text | str]:
    frequency, amplitude = (
        verdict.offsets.get(each.name) for each in (p.QUBIT_FREQUENCY, p.DRAG_PI_AMPLITUDE)
    )
    return [
        Text("in", "green") if verdict.in_spec else Text("out", "red"),
        "" if frequency is None else f"{frequency * 1e6:+z.0f}",
        "" if amplitude is None else f"{amplitude:+z.4f}",
        "" if verdict.age_hours is None else f"{verdict.age_hours:.1f}",
    ]
