"""Random concurrent proposals, replays and commits against a real session and ledger."""

import asyncio
from collections import Counter

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from qubitune.model.errors import ConflictError
from qubitune.model.session.action import Proposal
from tests.support.scripted import failure, success

BUDGET, QUBITS, TASKS, LOW, HIGH, MIN_R2 = 14, ("0", "1"), ("Tune", "Drive"), 4.9, 5.1, 0.9

frequencies = st.sampled_from([5.0, 5.00005, 5.05, 5.2])
findings = st.builds(
    lambda frequency, amplitude, r2, failed: (
        failure("BROKEN", values=success(qubit_frequency=frequency).values, r2=1.0)
        if failed
        else success(qubit_frequency=frequency, control_amplitude=amplitude, r2=r2)
    ),
    frequencies,
    st.sampled_from([0.2, 0.3, 0.9]),
    st.sampled_from([0.99, 0.99, 0.5]),
    st.sampled_from([False, False, False, True]),
)
proposals = st.tuples(
    st.integers(0, 30),
    st.sampled_from([*TASKS, *TASKS, "Search"]),
    st.sampled_from([*QUBITS, *QUBITS, "2"]),
    st.none() | frequencies,
    st.sampled_from(["session", "qubit", "qubit", "stale"]),
    findings,
)


def test_a_session_never_overspends_leaves_its_grant_or_commits_an_ungated_value(rig, script):
    reached = Counter()

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            script.reset()
            rig.open(
                qids=QUBITS,
                allowed_tasks=TASKS,
                max_actions=BUDGET,
                quality_gates={"r2": {"minimum": MIN_R2}},
            )
            self.actions = rig.host.session(rig.session_id).actions
            self.sent, self.measured, self.commit_requests = [], [], []
            self.revisions = {qubit: rig.stored(qubit).revision for qubit in (*QUBITS, "2")}

        def together(self, calls):
            async def gather():
                return await asyncio.gather(*calls, return_exceptions=True)

            answers = rig.do(gather())
            for answer in answers:
                assert not isinstance(answer, Exception) or isinstance(answer, ConflictError)
            return [answer for answer in answers if not isinstance(answer, Exception)]

        async def step(self, proposal):
            action = await self.actions.propose(proposal, rig.agent)
            reached["over budget"] += "budget" in action.reason
            await self.actions.execute(action.action_id, rig.agent)
            return await self.actions.get(action.action_id, wait_s=30)

        @rule(batch=st.lists(proposals, min_size=1, max_size=5))
        def propose(self, batch):
            view, fresh = rig.session.view(), []
            for key, task, qubit, frequency, version, finding in batch:
                script.then(finding, qubit=qubit)
                versions = {
                    "session": {"expected_state_version": view.state_version},
                    "stale": {"expected_state_version": view.state_version - 1},
                    "qubit": {"expected_target_version": view.target_versions.get(qubit, 0)},
                }
                fresh.append(
                    Proposal(
                        idempotency_key=f"{key}-{len(self.sent) // 8}",
                        task_name=task,
                        qid=qubit,
                        parameter_overrides={"qubit_frequency": frequency} if frequency else {},
                        **versions[version],
                    )
                )
            self.sent += fresh
            self.measured += [
                a for a in self.together([self.step(p) for p in fresh]) if a.candidates
            ]

        @precondition(lambda self: self.sent)
        @rule(data=st.data())
        def replay(self, data):
            again = data.draw(st.lists(st.sampled_from(self.sent), max_size=3)) * 2
            commits = [
                self.actions.commit(request, rig.agent) for request in self.commit_requests[-2:]
            ]
            self.together([*(self.step(proposal) for proposal in again), *commits])

        @precondition(lambda self: self.measured)
        @rule(
            picks=st.lists(
                st.lists(st.integers(1, 4), min_size=1, max_size=2), min_size=1, max_size=3
            )
        )
        def commit(self, picks):
            sets = [
                [self.measured[-min(back, len(self.measured))] for back in pick] for pick in picks
            ]
            requests = [rig.commit_request(*actions) for actions in sets]
            self.commit_requests += requests
            for commit in self.together([self.actions.commit(r, rig.agent) for r in requests]):
                reached[commit.status] += 1

        @invariant()
        def the_budget_and_the_grant_hold(self):
            actions = rig.state.actions.values()
            authorised = [action for action in actions if action.decision == "authorized"]
            assert len(authorised) <= rig.session.view().actions_used <= BUDGET
            assert len(script.played) == len(authorised)
            assert set(script.played) <= set(QUBITS)
            for action in authorised:
                assert action.execution.task_name in TASKS
                assert LOW <= action.execution.inputs["qubit_frequency"] <= HIGH

        @invariant()
        def every_written_value_was_gated(self):
            actions = rig.state.actions
            for qubit, revision in self.revisions.items():
                for change in rig.host.values.history(qubit, revision):
                    for name, value in change.changed.items():
                        action = actions[value.action_id]
                        assert (action.execution.qid, action.result.status) == (qubit, "SUCCESS")
                        assert action.result.metrics["r2"] >= MIN_R2
                        assert value.value == action.result.values[name].value
                        if name == "control_amplitude":
                            used = action.execution.inputs["qubit_frequency"]
                            assert abs(used - change.numbers["qubit_frequency"]) <= 1e-4
                            assert value.value <= 0.5
                        else:
                            assert LOW <= value.value <= HIGH

    quick = settings(
        max_examples=15,
        stateful_step_count=35,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Machine, settings=quick)
    assert min(reached[kind] for kind in ("over budget", "committed", "failed")) > 0
