"""`qubitune params`, with `import`, `revert` and `dismiss`."""

import shlex
from collections.abc import Callable, Collection, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from qubitune.api.cli import advice, options
from qubitune.api.cli.output import JsonFlag, print_json, refusals_reported
from qubitune.api.terminal.lines import say
from qubitune.model.chip import canonical_target, control_first, is_coupling
from qubitune.model.errors import BadInputError, suggest

if TYPE_CHECKING:
    from qubitune.api.python.records import Records
    from qubitune.model.values.stored import Calibration, StoredValue

_DETAIL_UP_TO = 4

Parameters = Annotated[
    list[str] | None, typer.Option("--parameter", "-p", help="Only this parameter; repeatable.")
]
group = typer.Typer(name="params")


@group.callback(invoke_without_command=True)
def params(
    context: typer.Context,
    chip: options.Chip = None,
    targets: options.Targets = None,
    parameter: Parameters = None,
    history: Annotated[bool, typer.Option("--history", help="Show every change.")] = False,
    seed: options.Seed = None,
    state: options.State = options.DEFAULT_STATE,
    as_json: JsonFlag = False,
) -> None:
    """Show stored values with their age, or their history. The default chip is the last one run."""
    if subcommand := context.invoked_subcommand:
        # Ignoring a --state here would change another directory's values.
        given = (chip, targets, parameter, history, seed is not None, as_json)
        if any(given) or state != options.DEFAULT_STATE:
            context.fail(f"put the options after '{subcommand}'")
        return
    from qubitune.api.python.records import Records
    from qubitune.api.terminal import value_tables as tables
    from qubitune.api.terminal.formatting import in_words, terminal
    from qubitune.api.terminal.value_notes import notes_on_overview, notes_on_values

    now, only = datetime.now(UTC), parameter or ()
    with refusals_reported(as_json):
        records = Records(chip, state=state, seed=seed)
        entry, (stored, couplings) = records.chip, _chosen(records, targets or None, only)
        shown = stored | couplings
        changes = records.history_of(shown) if history else {}

    if as_json:

        def chosen_of(values: Mapping[str, "StoredValue"]) -> dict[str, Any]:
            return {
                n: v.model_dump(mode="json") for n, v in values.items() if not only or n in only
            }

        found: dict[str, dict[str, Any]] = {
            target: {
                "values": chosen_of(each.values),
                "failure": each.failure,
                "health": each.health,
            }
            for target, each in shown.items()
        }
        for coupling, each in couplings.items():
            found[coupling]["direction"] = control_first(coupling, each.numbers)
        for target, past in changes.items():
            found[target]["history"] = [
                record.model_dump(mode="json", exclude={"values"})
                | {"values": chosen_of(record.changed)}
                for record in past
            ]
        document = {"chip": entry.hardware_id, "simulated": entry.simulated}
        gates = {"couplings": {each: found[each] for each in couplings}} if couplings else {}
        print_json(document | {"qubits": {each: found[each] for each in stored}} | gates)
        return
    console = terminal()
    console.print(entry.hardware_id + (" (simulated)" if entry.simulated else ""), style="bold")
    in_detail = len(stored or couplings) <= _DETAIL_UP_TO
    if history:
        say(*tables.history_table(changes, only))
    elif shown and not any(each.values for each in shown.values()):
        say(f"No value is stored for {in_words(shown)}.")
    else:
        if in_detail:
            console.print(tables.values_detail(stored or couplings, now, only))
        elif stored:
            console.print(tables.values_overview(stored, now, console, only))
        if couplings and (stored or not (in_detail and only)):
            console.line(bool(stored) or in_detail)
            console.print(tables.couplings_overview(couplings, now, only))
        if not in_detail:
            kinds = "qubits or couplings" if couplings else "qubits"
            advice = f"Select up to {_DETAIL_UP_TO} {kinds} to see all their values."
            console.print(advice, style="dim")
    say(*(notes_on_values(shown, only) if in_detail or only else notes_on_overview(shown)))


def _chosen(
    records: "Records", targets: list[str] | None, only: Collection[str]
) -> tuple[dict[str, "Calibration"], dict[str, "Calibration"]]:
    """The qubits and the couplings to show. With `only`, a kind that has none of it is left out."""
    from qubitune.model.parameters import OF_COUPLINGS

    chosen = records.stored(targets) | records.couplings(targets)
    couplings = {target: chosen.pop(target) for target in list(filter(is_coupling, chosen))}
    if not only:
        return chosen, couplings
    of_qubits, of_couplings = (
        {name for each in kind.values() for name in each.values}
        for kind in ((records.stored(), records.couplings()) if targets else (chosen, couplings))
    )
    for name in only:
        if name not in (known := of_qubits | of_couplings):
            owner = "coupling" if name in OF_COUPLINGS else "qubit"
            raise BadInputError(f"no {owner} has a stored '{name}'; {suggest(name, sorted(known))}")
        if chosen and not couplings and name not in of_qubits:
            raise BadInputError(f"{name} belongs to couplings; select one, as in coupling:0-1")
        if couplings and not chosen and name not in of_couplings:
            raise BadInputError(f"{name} belongs to qubits, and only couplings are selected")
    return (
        {} if of_qubits.isdisjoint(only) else chosen,
        {} if of_couplings.isdisjoint(only) else couplings,
    )


@group.command("import")
def import_folder(
    folder: Annotated[
        Path | None, typer.Argument(help="The default is the folder of the chip's backend.")
    ] = None,
    chip: options.Chip = None,
    targets: options.Targets = None,
    parameter: Parameters = None,
    seed: options.Seed = None,
    state: options.State = options.DEFAULT_STATE,
    store: options.Store = None,
    tasks: options.TaskFolders = None,
    as_json: JsonFlag = False,
) -> None:
    """Store the values in a lab's parameter files."""
    from qubitune.api.python.records import Records
    from qubitune.api.terminal.formatting import in_words
    from qubitune.api.terminal.value_notes import notes_on_values

    with refusals_reported(as_json):
        records = Records(chip, state=state, seed=seed, store=store, task_folders=tasks or ())
        changed = records.import_folder(folder, targets or None, parameter or ())
    if as_json:
        qubits = {t: {n: v.value for n, v in each.changed.items()} for t, each in changed.items()}
        print_json({"imported": qubits})
    elif changed:
        names = sorted({name for each in changed.values() for name in each.changed})
        say(f"Imported for {in_words(changed)}: {', '.join(names)}.")
        say(*notes_on_values(changed))
        say("`qubitune params revert` goes back to a qubit's earlier values.")
    else:
        say("The folder's values are the stored ones already.")


@group.command()
def revert(
    qubit: Annotated[
        str | None,
        typer.Argument(help="Such as 7, Q07 or A1, or a coupling: 1-4.", show_default=False),
    ] = None,
    to: Annotated[
        str | None, typer.Option(help="A commit id or a revision, as --history shows them.")
    ] = None,
    campaign: Annotated[
        str | None, typer.Option(help="Undo this campaign's commits instead.")
    ] = None,
    targets: options.Targets = None,
    reason: Annotated[str, typer.Option(help="Why, for the record.")] = "",
    chip: options.Chip = None,
    seed: options.Seed = None,
    state: options.State = options.DEFAULT_STATE,
    as_json: JsonFlag = False,
) -> None:
    """Give a qubit, a coupling or all of a campaign's the values of before, as a new commit."""
    from qubitune.api.python.records import Records
    from qubitune.api.terminal.value_notes import notes_on_values
    from qubitune.api.terminal.value_tables import history_table

    def to_apply(what: str, commits: Mapping[str, "Calibration"]) -> str:
        changed = {target: each.changed for target, each in commits.items()}
        return advice.to_apply(what, changed, records.only_chip().simulated, state, chip, seed)

    with refusals_reported(as_json):
        records = Records(chip, state=state, seed=seed)
        if campaign and not (qubit or to):
            reverts = records.revert_campaign(campaign, targets or "all", reason)
            _show_reverts(reverts, to_apply, as_json)
            return
        if campaign or targets or not (qubit and to):
            raise BadInputError(
                "give a qubit or a coupling and --to, or else --campaign and perhaps --targets"
            )
        commit = records.revert(qubit, to, reason)
        ((target, history),) = records.history_of([canonical_target(qubit)]).items()
    dropped = sorted(history[commit.revision - 2].values.keys() - commit.values.keys())
    if as_json:
        print_json(commit.model_dump(mode="json") | {"dropped": dropped})
        return
    say(*history_table({target: [commit]}))
    if dropped:
        say(f"No longer stored, as they had no value then: {', '.join(dropped)}.")
    say(*notes_on_values({target: commit}, commit.changed))
    if any(each.suspect for each in commit.changed.values()):
        say("Measure the suspect values again before you apply.")
    elif commit.changed:
        say(to_apply(f"{commit.commit_id}", {target: commit}))


def _show_reverts(
    reverts: Mapping[str, "Calibration"], to_apply: Callable[..., str], as_json: bool
) -> None:
    from qubitune.api.terminal.formatting import in_words, spans
    from qubitune.api.terminal.value_notes import notes_on_overview

    if as_json:
        print_json({"reverted": {t: each.model_dump(mode="json") for t, each in reverts.items()}})
    elif reverts:
        say(f"Reverted {in_words(reverts)}.", *notes_on_overview(reverts))
        say(to_apply(f"--stored --targets {shlex.quote(spans(reverts))}", reverts))
    else:
        say("Nothing was reverted: the stored values are those from before it.")


@group.command()
def dismiss(
    targets: Annotated[str, typer.Argument(help="Such as 0-7,Q12 or coupling:1-4 or failed.")],
    reason: Annotated[str, typer.Option(help="Why, for the record.")] = "",
    chip: options.Chip = None,
    seed: options.Seed = None,
    state: options.State = options.DEFAULT_STATE,
    as_json: JsonFlag = False,
) -> None:
    """Stop counting some qubits or couplings as failed. Their suspect values stay so."""
    from qubitune.api.python.records import Records
    from qubitune.api.terminal.formatting import in_words

    with refusals_reported(as_json):
        dismissed = Records(chip, state=state, seed=seed).dismiss(targets, reason)
    if as_json:
        print_json({"dismissed": dismissed})
    else:
        say(f"Dismissed: {in_words(dismissed) or 'none, as none of them had failed'}.")


COMMANDS = [group]
