"""Replays a ledger and lists every way in which it breaks the promises about crashes."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import combinations

from qubitune.engine.records.journal import load_session
from qubitune.graph.scheduling.topology import conflict_graph
from qubitune.ledger import streams
from qubitune.ledger.store import Ledger
from qubitune.ledger.values import ValueStore
from qubitune.model.session.result import JobRecord


def violations(ledger: Ledger, played: Mapping[str, int]) -> Iterator[str]:
    """For one finished campaign. `played` is the backend's own count of each qubit's programs."""
    entry = streams.campaign_entries(ledger)[-1]
    state, _ = load_session(ledger, entry.session_id)
    events = streams.read_events(ledger, entry.session_id)

    keys = Counter(e.action.proposal.idempotency_key for e in events if e.kind == "action_proposed")
    yield from (f"{key} was charged {count} times" for key, count in keys.items() if count > 1)
    for kind in ("action_dispatched", "action_settled"):
        counts = Counter(event.action_id for event in events if event.kind == kind)
        yield from (
            f"{kind} {counts[each]} times: {each}" for each in state.actions if counts[each] != 1
        )
    visits = sum(len(run.state.visits) for run in state.runs.values())
    if not state.action_budget.spent == len(keys) == visits:
        yield f"{state.action_budget.spent} actions charged for {visits} visits"

    values = ValueStore(ledger, entry.hardware_id)
    written = {
        change.commit_id: {name: value.value for name, value in change.changed.items()}
        for target in values.targets()
        for change in values.history(target)
        if change.commit_id
    }
    audited = {
        commit_id: {each.parameter_name: each.value for each in commit.candidates}
        for stream in ledger.streams(streams.session_stream(""))
        for commit_id, commit in load_session(ledger, stream.partition("/")[2])[0].commits.items()
        if commit.status == "committed"
    }
    if written != audited:
        yield "the stored values and the audited commits differ"

    jobs = {
        name: JobRecord.model_validate_json(ledger.last(name)[1]) for name in ledger.streams("job/")
    }
    started = Counter(job.target for job in jobs.values())
    ended = Counter(job.target for job in jobs.values() if job.end_s is not None)
    for target in {*started, *played}:
        count = played.get(target, 0)
        if not ended[target] <= count <= started[target]:
            yield f"qubit {target}: played {count}, not {ended[target]} to {started[target]}"
    in_doubt = {job.target for job in jobs.values() if job.end_s is None}
    for target, runs in state.campaigns[entry.campaign_id].runs.items():
        endings = [run.state.cursor.ending for run in runs if run.state.cursor.ending]
        if target in in_doubt and (
            started[target] - ended[target] > 1 or endings[-1].transition != "retry"
        ):
            yield f"qubit {target} went on after a measurement in doubt"

    conflicts = conflict_graph(streams.chip_of(ledger, entry))
    finished = [job for job in jobs.values() if job.end_s is not None]
    for first, second in combinations(finished, 2):
        rivals = first.target == second.target or conflicts.has_edge(first.target, second.target)
        spans = {(job.start_s, job.end_s, job.joined) for job in (first, second)}
        are_joined = first.target != second.target and first.joined and len(spans) == 1
        if (
            rivals
            and not are_joined
            and first.start_s < second.end_s
            and second.start_s < first.end_s
        ):
            yield f"jobs of qubits {first.target} and {second.target} overlapped"


def jobs_in_doubt(ledger: Ledger) -> Counter[str]:
    """By qubit."""
    jobs = (JobRecord.model_validate_json(ledger.last(name)[1]) for name in ledger.streams("job/"))
    return Counter(job.target for job in jobs if job.end_s is None)
