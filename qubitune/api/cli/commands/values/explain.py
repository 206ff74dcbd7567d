"""`qubitune explain`."""

from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from qubitune.api.cli import options
from qubitune.api.cli.output import JsonFlag, print_json, refusals_reported

if TYPE_CHECKING:
    from qubitune.api.terminal.formatting import Lines
    from qubitune.engine.records.provenance import Gate, Measurement, Provenance


def explain(
    qubit: Annotated[
        str, typer.Argument(help="Such as 7, Q07 or A1, or a coupling: 1-4.", show_default=False)
    ],
    parameter: Annotated[str, typer.Argument(help="Such as t1.", show_default=False)],
    revision: Annotated[
        int | None, typer.Option(help="The value as of this revision of `params --history`.")
    ] = None,
    chip: options.Chip = None,
    seed: options.Seed = None,
    state: options.State = options.DEFAULT_STATE,
    as_json: JsonFlag = False,
) -> None:
    """Show the measurement, inputs, gates, evaluation, grant and approver behind a value."""
    from qubitune.api.python.records import Records
    from qubitune.api.terminal.formatting import labelled, terminal

    with refusals_reported(as_json):
        found = Records(chip, state=state, seed=seed).explain(qubit, parameter, revision)
    if as_json:
        print_json(found.model_dump(mode="json"))
    else:
        terminal().print(labelled(_rows(found)))


def _rows(found: "Provenance") -> dict[str, "Lines"]:
    from qubitune.api.terminal.value_tables import ORIGINS
    from qubitune.model.chip import target_kind
    from qubitune.model.text.notation import with_error

    stored, change = found.stored, found.change
    written = f"{change.cause} {change.commit_id or ''}".strip()
    return {
        target_kind(found.target).title(): f"{found.target} of {found.chip}"
        + " (simulated)" * found.simulated,
        "Value": f"{found.parameter} = {with_error(stored.value, stored.error)} {stored.unit}",
        "By qubit": ", ".join(f"{qubit}: {size:.3g}" for qubit, size in stored.by_qubit.items()),
        "Suspect": f"it {stored.doubt}" * stored.suspect,
        "Remark": f"it {stored.remark}" * bool(stored.remark),
        "Holds for": (
            f"{name} = {used.value:.10g}" + f" ± {used.tolerance:.2g}" * (not used.is_exact)
            for name, used in stored.holds_for.items()
        ),
        "Written": (
            f"revision {change.revision}, {written} by {change.by}, {_time(change.at)}",
            change.reason,
        ),
        **(
            _measurement_rows(found.measurement)
            if found.measurement
            else {"Measurement": f"none on record, as the value was {ORIGINS[stored.origin]}"}
        ),
        "Applied": (
            f"{_time(each.ended_at)} by {each.requested_by}, to {', '.join(each.values[0].files)} "
            f"in {each.folder}" + (f", Git commit {each.git_commit:.10}" if each.git_commit else "")
            for each in found.applies
        ),
    }


def _measurement_rows(found: "Measurement") -> dict[str, "Lines"]:
    action, terms, evaluation = found.action, found.charter, found.evaluation
    execution, result, proposal = action.execution, action.result, action.proposal
    assert execution and result, "only a completed action has a value to commit"
    verdict, why = "none was asked for", ""
    if evaluation:
        verdict = f"{found.evaluator}: {evaluation.status} {evaluation.error or ''}"
        if assessment := evaluation.assessment:
            verdict = f"{found.evaluator}: {assessment.status}, fit {assessment.fit_reliability}"
            why = assessment.reason * (assessment.reason != result.reason)
    grant, identity = terms.grant, terms.identity
    skill = f"{identity.skill_name} {identity.skill_version} {identity.skill_hash:.12}".strip()
    sources = dict.fromkeys(proposal.parameter_overrides, " (override)")
    sources |= dict.fromkeys(found.carried, " (measured earlier in the plan)")
    seconds = sum(job.charged_seconds for job in action.jobs)
    joined = max((job.joined for job in action.jobs), default=0)
    others = f"{joined} other qubit" + "s" * (joined > 1)
    return {
        "Vetoed": action.veto or "",
        "Measurement": f"{execution.task_name}, execution {execution.execution_id}, "
        f"{_time(action.ended_at)}, {seconds:.2f} s of chip time",
        "Played": f"in one program with up to {others}" * bool(joined),
        "Result": f"{result.status}: {result.reason}",
        "Metrics": _listed(result.metrics),
        "Inputs": (
            f"{name} = {value:.10g}" + sources.get(name, "")
            # A coupling's own first, and then each qubit's together.
            for name, value in sorted(
                execution.inputs.items(), key=lambda i: i[0].rpartition(".")[0]
            )
        ),
        "Settings": _listed(execution.run_parameters),
        "Gates passed": map(_gate, found.gates),
        "Evaluation": (verdict, why),
        "Proposed": (
            f"action {action.action_id} by {action.proposed_by}"
            + f", in campaign {found.campaign_id}" * bool(found.campaign_id),
            proposal.diagnosis,
        ),
        "Skill": skill + f", with {identity.model_name}" * bool(identity.model_name),
        "Grant": f"session {terms.session_id}, by {terms.created_by}, "
        f"{_time(terms.created_at)}; autonomy {grant.autonomy}, {grant.max_actions} actions",
        "Approver": found.approver + ("" if action.confirmed_by else ", through the grant"),
        "Raw data": (job.raw_data for job in action.jobs if job.raw_data),
        "Traces": result.traces or "",
    }


def _gate(gate: "Gate") -> str:
    sides = (("at least", gate.bound.minimum), ("at most", gate.bound.maximum))
    limits = " and ".join(f"{word} {side:.7g}" for word, side in sides if side is not None)
    return f"{gate.name}: {gate.value:.7g} is {limits}" if limits else f"{gate.name}: any value"


def _listed(values: Mapping[str, object]) -> str:
    return ", ".join(
        f"{name} = {value:.6g}" if isinstance(value, float) else f"{name} = {value}"
        for name, value in values.items()
    )


def _time(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"


COMMANDS = [explain]
