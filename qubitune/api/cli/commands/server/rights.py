"""`qubitune grant`, `tokens`, `inbox`, `answer` and `confirm`."""

from typing import Annotated

import typer

from qubitune.api.cli import options, remote
from qubitune.api.cli.commands.server.campaigns import show_continuation
from qubitune.api.cli.output import JsonFlag, print_json
from qubitune.api.terminal.lines import say
from qubitune.model.chip import NOTHING_TO_RUN_ON, target_phrase
from qubitune.model.errors import BadInputError, QubituneError

tokens = typer.Typer(name="tokens", no_args_is_help=True, help="A server's named tokens.")
_Name = Annotated[str, typer.Argument(help="As the audit trail shows it.", show_default=False)]


def grant(
    plan: Annotated[str, typer.Argument(help="The grant covers what this plan needs.")],
    agent: Annotated[str, typer.Option(help="A name for the agent's token.")],
    targets: options.Targets = None,
    model: Annotated[str, typer.Option(help="The agent's model, for the audit trail.")] = "",
    yes: remote.Yes = False,
    server: remote.Server = None,
    state: options.State = options.DEFAULT_STATE,
    as_json: JsonFlag = False,
) -> None:
    """Open a session for an agent on a server, and print the agent's token."""
    from qubitune.api.client.approval import describe, require_approval
    from qubitune.api.client.connection import path_of
    from qubitune.api.skill import SKILL_NAME

    with remote.connected(server, state, as_json) as client:
        estimate = client.dry_run(plan, targets or None)
        if estimate.grant is None:
            raise BadInputError(f"the targets select {NOTHING_TO_RUN_ON}")
        if estimate.simulated or yes:
            say(describe(estimate, client.chip.chip_id), err=True)
        else:
            require_approval(estimate, client.chip.chip_id)
        policy = estimate.grant.model_dump(mode="json")
        session_id = client.grant(policy, skill_name=SKILL_NAME, model_name=model)
        try:
            token = client.issue_token(agent, "agent", session_id)
        except QubituneError:
            client.server.post(path_of("agent-sessions", session_id, "cancel"))
            raise
    if as_json:
        print_json(token.model_dump(mode="json"))
    else:
        say(f"Session {session_id}. The agent's token, shown only now:", err=True)
        say(token.secret)


@tokens.command()
def issue(
    name: _Name,
    role: Annotated[str, typer.Option(help="operator, viewer, scheduler or agent.")] = "viewer",
    session: Annotated[str | None, typer.Option(help="The session of an agent's token.")] = None,
    server: remote.Server = None,
    state: options.State = options.DEFAULT_STATE,
) -> None:
    """Print a new token. It is shown only once."""
    with remote.connected(server, state) as client:
        say(client.issue_token(name, role, session).secret)


@tokens.command()
def revoke(
    name: _Name, server: remote.Server = None, state: options.State = options.DEFAULT_STATE
) -> None:
    """Withdraw a token. Plans that run with its rights stop at their next action."""
    with remote.connected(server, state) as client:
        client.revoke_token(name)
    say(f"Revoked {name}.")


@tokens.command("list")
def list_tokens(
    server: remote.Server = None,
    state: options.State = options.DEFAULT_STATE,
    as_json: JsonFlag = False,
) -> None:
    """Show every token's name and role."""
    with remote.connected(server, state, as_json) as client:
        found = list(client.server.items("/tokens"))
    if as_json:
        print_json(found)
    for token in () if as_json else found:
        facts = token["name"], token["role"], token["session_id"], token["revoked_at"] and "revoked"
        say("  ".join(filter(None, facts)))


def inbox(
    server: remote.Server = None,
    state: options.State = options.DEFAULT_STATE,
    as_json: JsonFlag = False,
) -> None:
    """Show the questions and measurements that wait for an operator on a server."""
    with remote.connected(server, state, as_json) as client:
        questions = list(client.server.items("/questions"))
        actions = list(client.server.items("/confirmations"))
    if as_json:
        print_json({"questions": questions, "confirmations": actions})
        return
    for each in questions:
        about = target_phrase(each["target"]) if each["target"] else f"from {each['asked_by']}"
        say(f"answer {each['question_id']}  {about}: {each['text']}")
    for each in actions:
        settings = each["parameter_overrides"] | each["run_parameters"] or ""
        target = target_phrase(each["qids"][0])
        what = f"{each['task_name']} on {target} {settings} {each['diagnosis']}"
        say(f"confirm {each['action_id']}  from {each['proposed_by']}: {what}")
    if not questions and not actions:
        say("No question or measurement waits. `qubitune params` lists failed qubits.")


def answer(
    question: Annotated[str, typer.Argument(help="Its id, from `qubitune inbox`.")],
    text: Annotated[str, typer.Argument(help="Your answer.")] = "",
    dismiss: Annotated[bool, typer.Option("--dismiss", help="Leave the plan stopped.")] = False,
    max_actions: Annotated[
        int | None, typer.Option(min=1, help="Go on under a new grant with this budget.")
    ] = None,
    server: remote.Server = None,
    state: options.State = options.DEFAULT_STATE,
    as_json: JsonFlag = False,
) -> None:
    """Answer a question, so that what asked goes on from where it stopped."""
    from qubitune.api.client.connection import path_of

    with remote.connected(server, state, as_json) as client:
        if not dismiss:
            terms = {"max_actions": max_actions} if max_actions else None
            show_continuation(client.answer(question, text, terms), as_json)
            return
        closed = client.server.post(path_of("questions", question, "dismiss"), {"reason": text})
    if as_json:
        print_json(closed)
    else:
        say("Dismissed.")


def confirm(
    action: Annotated[str, typer.Argument(help="Its id, from `qubitune inbox`.")],
    decline: Annotated[
        str | None, typer.Option(metavar="REASON", help="Refuse it instead, for this reason.")
    ] = None,
    server: remote.Server = None,
    state: options.State = options.DEFAULT_STATE,
) -> None:
    """Let an agent's measurement run."""
    from qubitune.api.client.connection import path_of

    with remote.connected(server, state) as client:
        path = path_of("agent-sessions", action.partition(".")[0], "actions", action)
        if decline is None:
            client.server.post(f"{path}/confirm")
        else:
            client.server.post(f"{path}/veto", {"reason": decline})
    say("Confirmed." if decline is None else "Declined.")


COMMANDS = [grant, tokens, inbox, answer, confirm]
