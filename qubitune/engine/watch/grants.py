"""The grants that a watch's order stands for."""

from collections.abc import Collection, Iterable

from qubitune.gates.grants.admission import covering_grant
from qubitune.graph.validation import with_defaults
from qubitune.model import parameters as p
from qubitune.model.grant import MAX_ACTIONS, Grant, GrantTerms, LargestStep
from qubitune.model.knowledge import Tasks
from qubitune.model.plan import Node, Plan
from qubitune.model.session.campaign import Assignment, CampaignRequest
from qubitune.model.watch.order import WatchTerms
from qubitune.watch.steps import Step

_AMPLITUDES = (
    *(p.CONTROL_AMPLITUDE, p.HPI_AMPLITUDE, p.PI_AMPLITUDE),
    *(p.DRAG_HPI_AMPLITUDE, p.DRAG_PI_AMPLITUDE, p.READOUT_AMPLITUDE),
)
# A few per cent of a usual period. A flux that jumps further is for a person to look at.
_LARGEST_BIAS_STEP = 0.05


def largest_steps(terms: WatchTerms) -> dict[str, LargestStep]:
    amplitude = LargestStep(size=terms.largest_amplitude_step, is_share=True)
    frequency = {p.QUBIT_FREQUENCY.name: LargestStep(size=terms.largest_step_mhz / 1000)}
    bias = {p.FLUX_BIAS.name: LargestStep(size=_LARGEST_BIAS_STEP)}
    return frequency | bias | {each.name: amplitude for each in _AMPLITUDES}


def steps_grant(
    steps: Iterable[Step],
    targets: Collection[str],
    tasks: Tasks,
    terms: WatchTerms,
    expires_in_s: float,
) -> Grant:
    plan = with_defaults(Plan(nodes=tuple(Node(task=step.task) for step in steps)), tasks)
    request = CampaignRequest(
        name="watch", assignments=(Assignment(targets=tuple(targets), plans=(plan,)),)
    )
    budget = GrantTerms(max_actions=MAX_ACTIONS, expires_in_seconds=expires_in_s)
    own = {"largest_steps": largest_steps(terms), "follows_drift": True}
    return covering_grant(request, tasks, budget).model_copy(update=own)


def recovery_grant(
    request: CampaignRequest, tasks: Tasks, terms: WatchTerms, chip_s: float, expires_in_s: float
) -> Grant:
    budget = GrantTerms(max_chip_seconds=chip_s, expires_in_seconds=expires_in_s)
    own = {"largest_steps": largest_steps(terms)}
    return covering_grant(request, tasks, budget).model_copy(update=own)
