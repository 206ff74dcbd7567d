"""`qubitune apply`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qubitune.api.cli import options
from qubitune.api.cli.output import JsonFlag, print_json, refusals_reported
from qubitune.api.terminal.lines import say

if TYPE_CHECKING:
    from qubitune.model.apply import Apply

_COMMITS_SHOWN = 8


def apply(
    ids: Annotated[
        list[str] | None,
        typer.Argument(help="Commits, campaigns or sessions. The default is the latest campaign."),
    ] = None,
    folder: Annotated[
        Path | None,
        typer.Option(help="The lab's parameter folder. The default is the backend's own."),
    ] = None,
    stored: Annotated[
        bool, typer.Option("--stored", help="Every measured, set or reverted value in force.")
    ] = False,
    push: Annotated[bool, typer.Option("--push", help="Push the Git commit.")] = False,
    keep: Annotated[
        str | None,
        typer.Option(
            metavar="lab|ours", help="Whose value stays, where someone else has edited a file."
        ),
    ] = None,
    list_them: Annotated[
        bool, typer.Option("--list", help="Show the applies so far, and apply nothing.")
    ] = False,
    chip: options.Chip = None,
    targets: options.Targets = None,
    seed: options.Seed = None,
    state: options.State = options.DEFAULT_STATE,
    as_json: JsonFlag = False,
) -> None:
    """Write committed values to the lab's parameter files, as one Git commit."""
    from qubitune.api.python.records import Records

    with refusals_reported(as_json):
        records = Records(chip, state=state, seed=seed)
        if list_them:
            _print_list(records.applies(), as_json)
            return
        done = records.apply(
            ids or (), folder=folder, stored=stored, targets=targets or None, push=push, keep=keep
        )
    if as_json:
        print_json(done.model_dump(mode="json"))
    else:
        _print_one(done)


def _print_one(done: "Apply") -> None:
    from qubitune.api.terminal.formatting import in_words

    count, targets = len(done.values), in_words({each.target for each in done.values})
    what = f"{count}{' simulated' * done.simulated} value{'s' * (count > 1)}"
    lines = [
        f"Applied {what} of {targets} to {done.folder}",
        f"Changed: {', '.join(done.changed_files) or 'nothing, as the files held them already'}",
        f"Git: {_versions(done)}",
    ]
    if not count:
        lines = [f"Applied nothing to {done.folder}"]
    fate = "Kept the lab's value" if done.request.keep == "lab" else "Overwrote the lab's value"
    lines += [f"{fate}: {edit}" for edit in done.lab_edits]
    if done.without_file:
        lines.append(f"Not applied, for want of a file: {', '.join(sorted(done.without_file))}")
    lines += [f"Not applied: {reason}" for reason in done.outdated]
    lines += [f"Note: {remark}" for remark in done.remarks]
    if waiting := done.unapplied_commits:
        shown = ", ".join(waiting[:_COMMITS_SHOWN])
        if len(waiting) > _COMMITS_SHOWN:
            shown += f" and {len(waiting) - _COMMITS_SHOWN} more"
        lines.append(f"Never applied, and still in force: {shown}; --stored applies them")
    say(*lines)


def _print_list(applies: list["Apply"], as_json: bool) -> None:
    from qubitune.api.terminal.formatting import plain_table, terminal

    if as_json:
        print_json({"applies": [each.model_dump(mode="json") for each in applies]})
        return
    table = plain_table(["apply", "when (UTC)", "by", "status", "folder", "outcome"])
    for each in applies:
        outcome = f"{len(each.values)} values; Git: {_versions(each)}" * each.verified
        when = f"{each.requested_at:%Y-%m-%d %H:%M:%S}"
        cells = (each.apply_id, when, each.requested_by, each.status, each.folder)
        table.add_row(*cells, each.error or outcome)
    terminal().print(table)


def _versions(done: "Apply") -> str:
    if done.git_commit is None:
        return "not used in this folder" if done.values else "no commit"
    pushed = "pushed" if done.request.push else "not pushed"
    return f"{done.base_git_commit:.10} to {done.git_commit:.10}, {pushed}"


COMMANDS = [apply]
