"""Evaluations, verdicts and their comparison in a terminal."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.table import Table

from qubitune.api.terminal.formatting import labelled, plain_table, target_heading, terminal
from qubitune.api.terminal.lines import say
from qubitune.model.chip import target_phrase
from qubitune.model.session.evaluation import STATISTICAL_EVALUATOR
from qubitune.model.session.verdict import Agreement, AgreementReport, Review, Verdict


class _Word(NamedTuple):
    judge: str
    status: str
    reason: str
    record_id: str


def is_disputed(review: Review) -> bool:
    return len({word.status for word in _words(review)}) > 1


def print_reviews(reviews: Sequence[Review], total: int) -> None:
    table = plain_table(
        [target_heading(each.qid for each in reviews), "task", "judge", "status", "id"]
    )
    for review in reviews:
        subject = [review.qid, review.task_name]
        for word in _words(review):
            table.add_row(*subject, word.judge, word.status, word.record_id)
            subject = ["", ""]
    console = terminal()
    if reviews:
        console.print(table)
    simulated = " (simulated)" * any(each.simulated for each in reviews)
    console.print(f"{len(reviews)} of {total} results{simulated}.")


def print_review(review: Review) -> None:
    said = (f"{w.judge}: {w.status}. {w.reason} {w.record_id}".strip() for w in _words(review))
    rows = {
        "Result": f"{review.task_name} on {target_phrase(review.qid)}"
        + " (simulated)" * review.simulated,
        "Judged": said,
        "Committed": ", ".join(review.committed) or "nothing",
    }
    terminal().print(labelled(rows))


def print_verdict(verdict: Verdict) -> None:
    lines = [f"Recorded {verdict.status} for {verdict.task_name} on {target_phrase(verdict.qid)}."]
    if verdict.rejects:
        lines.append("Nothing from this result can be committed or applied any more.")
    if verdict.marked_suspect:
        lines.append(
            f"Marked suspect: {', '.join(verdict.marked_suspect)}. Measure again, or go back with "
            "`qubitune params revert`; files that were already written have not changed."
        )
    say(*lines)


def print_agreement(report: AgreementReport) -> None:
    console = terminal()
    console.print(
        f"{report.chip}{' (simulated)' * report.simulated}: {report.results} results, "
        f"{report.results_with_verdict} with a person's verdict."
    )
    for evaluator, count in report.unanswered.items():
        console.print(f"{evaluator} has no answer for {count}, which are left out.")
    if not report.agreements:
        console.print("There is nothing to compare yet: use `qubitune verdict`, or run a model.")
        return
    table = plain_table(["task", "judge", "against", "results", "agreement", "kappa"])
    for each in report.agreements:
        kappa = "undefined" if each.kappa is None else f"{each.kappa:.2f}"
        cells = each.task_name, each.judge, each.reference, str(each.results)
        table.add_row(*cells, f"{each.agreement:.0%}", kappa)
    console.print("", table, sep="\n")
    for each in report.agreements:
        if len(each.confusion) > 1:
            title = f"{each.task_name}: {each.reference} in rows, {each.judge} in columns"
            console.line()
            console.print(title, _confusion(each))
    console.line()
    console.print(f"Committed, and rejected by a person: {len(report.rejected_commits)}.")
    subject = target_heading(case.verdict.qid for case in report.rejected_commits)
    table = plain_table([subject, "task", "committed", "still stored", "verdict", "id"])
    for case in report.rejected_commits:
        names, verdict = map(", ".join, (case.parameters, case.still_stored)), case.verdict
        row = verdict.qid, verdict.task_name, *names, str(verdict), verdict.action_id
        table.add_row(*row)
    if report.rejected_commits:
        console.print(table)


def _confusion(agreement: Agreement) -> Table:
    table = plain_table(["", *agreement.confusion])
    for status, counts in agreement.confusion.items():
        table.add_row(status, *map(str, counts.values()))
    return table


def _words(review: Review) -> Iterator[_Word]:
    yield _Word(STATISTICAL_EVALUATOR, review.status, review.reason, review.action_id)
    for each in review.evaluations:
        if each.evaluator != STATISTICAL_EVALUATOR and not each.abstained:
            judge, said = each.evaluator + " (shadow)" * each.shadow, each.assessment
            status, reason = (said.status, said.reason) if said else (each.status, each.error or "")
            yield _Word(judge, status, reason, each.evaluation_id)
    for verdict in review.verdicts:
        yield _Word(verdict.by, verdict.status, verdict.note, "")
