"""Taking over from a server: `qubitune hold`, `exclude`, `measure`, `set` and `cooldown`."""

import json
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

from qubitune.api.cli import options, remote
from qubitune.api.cli.output import EXIT_NEEDS_A_PERSON, JsonFlag, print_json
from qubitune.api.terminal.lines import say
from qubitune.model.errors import BadInputError, Problem

_Qubit = Annotated[str, typer.Argument(help="One qubit, such as 7, Q07 or A1.", show_default=False)]


def _order(name: str, summary: str, done: str) -> Callable[..., None]:
    def command(
        targets: Annotated[str, typer.Argument(help="Qubits, such as 0-7,Q12,mux:4.")],
        reason: remote.Reason = "",
        server: remote.Server = None,
        state: options.State = options.DEFAULT_STATE,
    ) -> None:
        from qubitune.api.terminal.formatting import spans

        with remote.connected(server, state) as client:
            changed = getattr(client.by_hand, name)(targets, reason).targets
        say(f"{done}: {spans(changed) or 'none'}.")

    command.__name__, command.__doc__ = name, summary
    return command


def measure(
    task: Annotated[str, typer.Argument(help="Such as CheckRabi.", show_default=False)],
    qubit: _Qubit,
    setting: Annotated[
        list[str] | None, typer.Option("--set", help="A run parameter: shots=512, name=[0,400].")
    ] = None,
    override: Annotated[
        list[str] | None, typer.Option(help="An input: qubit_frequency=8.06.")
    ] = None,
    commit: Annotated[bool, typer.Option("--commit", help="Store the accepted values.")] = False,
    server: remote.Server = None,
    state: options.State = options.DEFAULT_STATE,
    as_json: JsonFlag = False,
) -> None:
    """Run one task on a server with your own sweep. It writes nothing without --commit."""
    from qubitune.api.terminal.formatting import with_error

    with remote.connected(server, state, as_json) as client:
        action = client.by_hand.measure(task, qubit, _pairs(setting or ()), _pairs(override or ()))
        result, accepted = action.result, any(each.accepted for each in action.candidates)
        if not as_json:
            verdict = f"{result.status}: {result.reason}" if result else action.execution_error
            say(f"{verdict}{' (simulated)' * client.chip.simulated}")
            for each in action.candidates:
                why = "" if each.accepted else f"  rejected: {each.reason}"
                value = with_error(each.value, each.error)
                say(f"  {each.parameter_name} {value} {each.unit}{why}")
        commit_id = client.by_hand.commit(action) if commit and accepted else None
    if as_json:
        facts = {"commit_id": commit_id, "simulated": client.chip.simulated}
        print_json(action.model_dump(mode="json") | facts)
    elif commit_id:
        say(f"Committed as {commit_id}.")
    if result is None or result.failure_class:
        raise typer.Exit(EXIT_NEEDS_A_PERSON)


def set_values(
    qubit: _Qubit,
    values: Annotated[list[str], typer.Argument(help="Such as qubit_frequency=8.0601.")],
    reason: remote.Reason = "",
    server: remote.Server = None,
    state: options.State = options.DEFAULT_STATE,
) -> None:
    """Store a value on a server by hand, in the parameter's own unit."""
    from qubitune.api.terminal.value_notes import notes_on_values

    with remote.connected(server, state) as client:
        event = client.by_hand.set_values(qubit, _pairs(values), reason)
        stored = client.stored(list(event.targets))
    say(f"Set {', '.join(event.values)} of qubit {event.targets[0]}.")
    say(*notes_on_values(stored))
    say(f"To write this to the lab's files: qubitune apply {event.commit_id}")


def cooldown(
    reason: remote.Reason = "",
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    server: remote.Server = None,
    state: options.State = options.DEFAULT_STATE,
) -> None:
    """Declare a new cooldown on a server, which marks every stored value stale."""
    with remote.connected(server, state) as client:
        if not yes:
            question = f"Mark every stored value of {client.chip.chip_id} stale?"
            typer.confirm(question, abort=True, err=True)
        client.by_hand.declare_cooldown(reason)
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
    _order("hold", "Keep a server off some qubits' hardware, for your own use.", "Idle and held"),
    _order("release", "Give held hardware back to the server.", "Released"),
    _order("exclude", "Leave some qubits out of every campaign.", "Excluded"),
    _order("include", "Take excluded qubits back in.", "Included"),
    measure,
    set_values,
    cooldown,
]
