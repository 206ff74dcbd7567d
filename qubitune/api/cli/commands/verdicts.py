"""Checking the judges: `qubitune evaluations`, `verdict` and `agreement`."""

from pathlib import Path
from typing import Annotated

import typer

from qubitune.api.cli import options
from qubitune.api.cli.output import JsonFlag, print_json, refusals_reported
from qubitune.model.errors import BadInputError, Problem

_Campaign = Annotated[str | None, typer.Option(help="Only this campaign's results.")]


def evaluations(
    targets: options.Targets = None,
    campaign: _Campaign = None,
    disputed: Annotated[
        bool, typer.Option("--disputed", help="Only results on which the judges differ.")
    ] = False,
    last: Annotated[int, typer.Option(min=1, help="How many of the newest to list.")] = 50,
    chip: options.Chip = None,
    seed: options.Seed = None,
    state: options.State = options.DEFAULT_STATE,
    as_json: JsonFlag = False,
) -> None:
    """List results with what the task, the evaluators and people said of each."""
    from qubitune.api.python.verdicts import Verdicts
    from qubitune.api.terminal.verdict_tables import is_disputed, print_reviews

    with refusals_reported(as_json):
        reviews = Verdicts(chip, state=state, seed=seed).reviews(targets or None, campaign)
    reviews = [each for each in reviews if not disputed or is_disputed(each)]
    if as_json:
        listed = [each.model_dump(mode="json") for each in reviews[-last:]]
        print_json({"total": len(reviews), "results": listed})
    else:
        print_reviews(reviews[-last:], len(reviews))


def verdict(
    record_id: Annotated[
        str,
        typer.Argument(
            metavar="ID", help="From `qubitune evaluations` or `results`.", show_default=False
        ),
    ],
    agree: Annotated[bool, typer.Option("--agree", help="Its status is right.")] = False,
    status: Annotated[
        str | None, typer.Option(help="The right status; OTHER for a fault that has none.")
    ] = None,
    note: Annotated[str, typer.Option(help="Why, for the record.")] = "",
    figure: Annotated[Path | None, typer.Option(help="Save the figure as this new PNG.")] = None,
    tasks: options.TaskFolders = None,
    state: options.State = options.DEFAULT_STATE,
    as_json: JsonFlag = False,
) -> None:
    """Show an evaluation, agree with it or correct it. Any status but SUCCESS is a rejection."""
    from qubitune.api.python.verdicts import Verdicts
    from qubitune.api.terminal.verdict_tables import print_review, print_verdict

    with refusals_reported(as_json):
        judges = agree or status is not None
        if (agree and status is not None) or (note and not judges):
            raise BadInputError("give either --agree or --status")
        book = Verdicts(state=state, task_folders=tasks or ())
        if figure:
            _save(figure, book.figure(record_id))
        if not judges:
            review = book.review(record_id)
            return print_json(review.model_dump(mode="json")) if as_json else print_review(review)
        given = (
            book.agree(record_id, note) if status is None else book.correct(record_id, status, note)
        )
    return print_json(given.model_dump(mode="json")) if as_json else print_verdict(given)


def agreement(
    campaign: _Campaign = None,
    chip: options.Chip = None,
    seed: options.Seed = None,
    state: options.State = options.DEFAULT_STATE,
    as_json: JsonFlag = False,
) -> None:
    """Compare the evaluators with people and with each other, for each task."""
    from qubitune.api.python.verdicts import Verdicts
    from qubitune.api.terminal.verdict_tables import print_agreement

    with refusals_reported(as_json):
        report = Verdicts(chip, state=state, seed=seed).report(campaign)
    if as_json:
        print_json(report.model_dump(mode="json"))
    else:
        print_agreement(report)


def _save(path: Path, image: bytes) -> None:
    try:
        with path.open("xb") as file:
            file.write(image)
    except OSError as error:
        raise BadInputError([Problem("--figure", f"{path}: {error.strerror}")]) from None


COMMANDS = [evaluations, verdict, agreement]
