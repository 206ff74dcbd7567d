"""A session in which the watch acts. It has an agent's rights, and no more."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.metadata import version

from qubitune.engine.core.runtime import retry_briefly
from qubitune.engine.host import Host
from qubitune.model import parameters as p
from qubitune.model.errors import ConflictError
from qubitune.model.grant import Caller, Grant, Identity, Role
from qubitune.model.session.action import Action, Proposal
from qubitune.model.session.campaign import CampaignRequest
from qubitune.model.session.commit import Commit
from qubitune.model.session.report import CampaignReport
from qubitune.model.statuses import ActionType
from qubitune.model.task_spec import READOUT_DURATION, RunValue
from qubitune.model.two_qubit_gates import gate_kind
from qubitune.model.values.stored import Calibration
from qubitune.model.watch.order import WATCH
from qubitune.watch.steps import Step

_REFRESH_S = 0.25


class WatchSession:
    def __init__(self, host: Host, grant: Grant, approver: str) -> None:
        self._host, self._approver = host, Caller(name=approver, role=Role.OPERATOR)
        identity = Identity(skill_name="watch", skill_version=version("qubitune"))
        self.session_id = host.open_session(grant, identity, self._approver)
        self._caller = Caller(name=WATCH, role=Role.AGENT, session_id=self.session_id)
        self._session = host.session(self.session_id)
        self.actions, self.is_cancelled = 0, False

    def proposal(
        self, target: str, stored: Calibration, step: Step, reason: str, allowed_s: float | None
    ) -> Proposal:
        self.actions += 1
        spec = self._host.tasks[step.task].spec
        readout = own_readout(stored) if spec.run_parameter(READOUT_DURATION.name) else {}
        return Proposal(
            idempotency_key=str(self.actions),
            expected_target_version=0,
            task_name=step.task,
            qid=target,
            run_parameters=step.run_parameters | readout,
            diagnosis=reason[:2000],
            max_chip_seconds=allowed_s,
        )

    async def measure(self, proposals: Sequence[Proposal]) -> list[Action]:
        return await retry_briefly(lambda: self._session.waves.measure(proposals, self._caller))

    async def commit(self, action: Action, names: Sequence[str]) -> Commit:
        waves = self._session.waves
        return await retry_briefly(lambda: waves.commit(action.action_id, names, self._caller))

    async def run(self, request: CampaignRequest) -> CampaignReport:
        host, session_id = self._host, self.session_id
        campaign_id = await host.submit(session_id, request, self._caller)
        progress = None
        while progress is None or progress.passed + progress.stopped < progress.targets:
            progress = await host.progress(session_id, campaign_id, _REFRESH_S)
        return await retry_briefly(lambda: self._session.campaigns.report(campaign_id))

    async def cancel(self, reason: str) -> None:
        """Jobs that are playing end, and no other starts."""
        self.is_cancelled = True
        with suppress(ConflictError):  # It has ended already.
            await retry_briefly(lambda: self._session.cancel(self._approver, reason))

    async def close(self) -> None:
        ending = Proposal(
            idempotency_key="end",
            expected_state_version=(await retry_briefly(self._session.view)).state_version,
            action_type=ActionType.COMPLETE_SESSION,
        )
        with suppress(ConflictError):
            await retry_briefly(lambda: self._session.actions.propose(ending, self._caller))
        await self._host.retire(self.session_id)


def own_readout(stored: Calibration) -> dict[str, RunValue]:
    """The readout length with which the target was calibrated, for which its figures hold."""
    names = (
        p.AVERAGE_READOUT_FIDELITY.name,
        p.CONTROL_AMPLITUDE.name,
        gate_kind(stored.values).amplitude,
    )
    lengths_ns = (stored.values[name].readout_duration for name in names if name in stored.values)
    length_ns = next(filter(None, lengths_ns), None)
    return {READOUT_DURATION.name: length_ns} if length_ns else {}


def played_seconds(actions: Iterable[Action]) -> float:
    """In which any of their jobs played."""
    total_s, reached_s = 0.0, -float("inf")
    for start_s, seconds in sorted((j.start_s, j.seconds) for a in actions for j in a.own_jobs):
        total_s += max(start_s + seconds - max(start_s, reached_s), 0.0)
        reached_s = max(reached_s, start_s + seconds)
    return total_s
