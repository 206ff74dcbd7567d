"""`qubitune measure`, `set`, `exclude`, `cooldown` and `hold`."""

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import typer

from qubitune.api.cli import advice, options, remote
from qubitune.api.cli.output import EXIT_NEEDS_A_PERSON, JsonFlag, print_json
from qubitune.api.terminal.lines import say
from qubitune.model.chip import target_phrase, target_term
from qubitune.model.errors import BadInputError, ConflictError, Problem
from qubitune.model.statuses import SUCCESS, PlatformStatus

if TYPE_CHECKING:
    from qubitune.api.results.by_hand import ByHand
    from qubitune.api.results.result import Result
    from qubitune.model.knowledge import TaskInfo

_Qubit = Annotated[
    str,
    typer.Argument(
        help="One qubit, such as 7, Q07 or A1, or one coupling: 1-4.", show_default=False
    ),
]


_Targets = Annotated[
    str, typer.Argument(help="Such as 0-7,Q12,mux:4 or coupling:1-4.", show_default=False)
]


def hold(
    targets: _Targets,
    reason: remote.Reason = "",
    server: remote.Server = None,
    state: options.State = options.DEFAULT_STATE,
) -> None:
    """Keep a server off some qubits' hardware, for your own use."""
    from qubitune.api.terminal.formatting import spans

    with remote.connected(server, state) as client:
        say(f"Idle and held: {spans(client.by_hand.hold(targets, reason).targets) or 'none'}.")


def _order(name: str, summary: str, done: str) -> Callable[..., None]:
    def command(
        targets: _Targets,
        reason: remote.Reason = "",
        chip: options.Chip = None,
        seed: options.Seed = None,
        server: remote.Server = None,
        state: options.State = options.DEFAULT_STATE,
    ) -> None:
        from qubitune.api.terminal.formatting import in_words

        with remote.connected_or_lab(server, state, chip, seed) as lab:
            changed = getattr(lab.by_hand, name)(targets, reason).targets
        say(f"{done}: {in_words(changed) or 'none'}.")

    command.__name__, command.__doc__ = name, summary
    return command


def measure(
    task: Annotated[str, typer.Argument(help="From `qubitune tasks`.", show_default=False)],
    targets: _Targets,
    setting: Annotated[
        list[str] | None, typer.Option("--set", help="A run parameter: shots=512, name=[0,400].")
    ] = None,
    override: Annotated[
        list[str] | None, typer.Option(help="An input: qubit_frequency=8.06.")
    ] = None,
    commit: Annotated[bool, typer.Option("--commit", help="Store the accepted values.")] = False,
    figures: Annotated[
        Path | None, typer.Option(help="A folder for the figures. Else `figures` in the state.")
    ] = None,
    chip: options.Chip = None,
    seed: options.Seed = None,
    tasks: options.TaskFolders = None,
    server: remote.Server = None,
    state: options.State = options.DEFAULT_STATE,
    as_json: JsonFlag = False,
) -> None:
    """Run one task with your own sweep. It writes nothing without --commit."""
    from qubitune.api.terminal.formatting import NOTHING_TO_DO
    from qubitune.api.terminal.result_tables import result_lines

    documents, needs_a_person = [], False
    with remote.connected_or_lab(server, state, chip, seed, tasks or (), as_json) as lab:
        # A driver may print, and standard output belongs to the result.
        with redirect_stdout(sys.stderr):
            results = lab.by_hand.measure_each(
                task, targets, _pairs(setting or ()), _pairs(override or ())
            )
        for result in results:
            facts: dict[str, str | None] = {"commit_id": None}
            if commit and result.values:
                facts = _committed(lab.by_hand, result)
            facts["advice"] = _advice(lab.tasks[task], result.status)
            facts["figure"] = _saved_figure(result, figures or state / "figures")
            documents.append(result.to_json() | facts)
            needs_a_person |= result.status != SUCCESS or "refusal" in facts
            if not as_json:
                notes = {
                    "commit_id": "Committed as",
                    "refusal": "Not committed:",
                    "advice": "Next:",
                    "figure": "Figure:",
                }
                say(
                    *result_lines(result),
                    *(f"  {notes[key]} {fact}" for key, fact in facts.items() if fact),
                )
    if as_json:
        # One qubit's own keys stand at the top too.
        print_json((documents[0] if len(documents) == 1 else {}) | {"results": documents})
    elif not results:
        say(NOTHING_TO_DO)
    if needs_a_person:
        raise typer.Exit(EXIT_NEEDS_A_PERSON)


def _committed(by_hand: "ByHand", result: "Result") -> dict[str, str | None]:
    """One qubit's refusal does not hold back the others."""
    try:
        return {"commit_id": by_hand.commit(result)}
    except ConflictError as error:
        return {"commit_id": None, "refusal": str(error)}


def _advice(task: "TaskInfo", status: str) -> str | None:
    """What a plan would do next, or would tell a person."""
    if status == PlatformStatus.MISSING_PREREQUISITE and task.spec.target == "coupling":
        # No single task can commit a gate.
        return "Run the plan couplings first, or full if the qubits are not tuned up."
    if status == SUCCESS or (step := task.knowledge.next_action(status)) is None:
        return None
    return step.note or (step.task and f"Try {step.task}.") or None


def _saved_figure(result: "Result", folder: Path) -> str | None:
    if not result.has_figure:
        return None
    path = folder.expanduser() / f"{quote(result.id, safe='')}.png"
    try:
        return str(result.figure().save(path))
    except BadInputError as error:
        say(str(error), err=True)
        return None


def set_values(
    qubit: _Qubit,
    values: Annotated[list[str], typer.Argument(help="Such as qubit_frequency=8.0601.")],
    reason: remote.Reason = "",
    chip: options.Chip = None,
    seed: options.Seed = None,
    tasks: options.TaskFolders = None,
    server: remote.Server = None,
    state: options.State = options.DEFAULT_STATE,
) -> None:
    """Store a value by hand, in the parameter's own unit."""
    from qubitune.api.client.client import Client
    from qubitune.api.terminal.value_notes import notes_on_values

    with remote.connected_or_lab(server, state, chip, seed, tasks or ()) as lab:
        simulated = lab.chip.simulated if isinstance(lab, Client) else lab.simulated
        event = lab.by_hand.set_values(qubit, _pairs(values), reason)
        stored = lab.stored(target_term(event.targets[0]))
    say(f"Set {', '.join(event.values)} of {target_phrase(event.targets[0])}.")
    say(*notes_on_values(stored))
    if remote.is_named(server):
        say(f"Its commit is {event.commit_id}. `qubitune apply` runs on the server's own state.")
    else:
        changed = dict.fromkeys(event.targets, event.values)
        say(advice.to_apply(f"{event.commit_id}", changed, simulated, state, chip, seed))


def cooldown(
    reason: remote.Reason = "",
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    chip: options.Chip = None,
    seed: options.Seed = None,
    server: remote.Server = None,
    state: options.State = options.DEFAULT_STATE,
) -> None:
    """Declare a new cooldown, which marks every stored value stale."""
    from qubitune.api.client.client import Client

    with remote.connected_or_lab(server, state, chip, seed) as lab:
        if not yes:
            chip_id = lab.chip.chip_id if isinstance(lab, Client) else lab.chip.id
            typer.confirm(f"Mark every stored value of {chip_id} stale?", abort=True, err=True)
        lab.by_hand.declare_cooldown(reason)
    say("Every stored value is now marked stale.")


def _pairs(terms: Sequence[str]) -> dict[str, Any]:
    pairs = {}
    for term in terms:
        name, _, value = term.partition("=")
        try:
            pairs[name.strip()] = json.loads(value)
        except (ValueError, RecursionError):
            message = "write name=value, with a number such as 0.5, true, false or [low,high]"
            raise BadInputError([Problem(term, message)]) from None
    return pairs


set_values.__name__ = "set"
COMMANDS = [
    hold,
    _order("release", "Give held hardware back.", "Released"),
    _order("exclude", "Leave some qubits or couplings out of every campaign.", "Excluded"),
    _order("include", "Take excluded qubits or couplings back in.", "Included"),
    measure,
    set_values,
    cooldown,
]
