"""Follows the data through valid plans: on every path, each node must find what it needs."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import networkx as nx

from qubitune.graph.validation import flow_graph
from qubitune.model.chip import Chip, targets_phrase
from qubitune.model.errors import Problem
from qubitune.model.knowledge import Tasks
from qubitune.model.parameters import Parameter
from qubitune.model.plan import COMPLETE, Node, Plan
from qubitune.model.task_spec import BASE_CONFIGURATION, READOUT_DURATION, RunValue
from qubitune.model.two_qubit_gates import GATE_KINDS
from qubitune.model.values.stored import Calibration

# What is certain at a point of a plan: ("value", name), ("rough", name), ("configuration", name).
Facts = frozenset[tuple[str, str]]
Flows = dict[tuple[int, Facts], "_Flow"]
"""Those worked out so far, since many qubits have plans in common."""


def preflight(
    plans: Sequence[Plan],
    targets: Sequence[str],
    chip: Chip,
    tasks: Tasks,
    stored: Mapping[str, Calibration],
    own_readout_ns: Callable[[str], float],
    flows: Flows,
) -> Iterator[tuple[int, Problem]]:
    """For plans that run in turn. Each problem comes with the index of its plan."""
    known: Facts = frozenset()
    for index, plan in enumerate(plans):
        if (flow := flows.get((id(plan), known))) is None:
            flow = flows[id(plan), known] = _Flow(plan, tasks, known)
        for position, node in enumerate(plan.nodes):
            if (facts := flow.before.get(node.id)) is None:
                continue
            place, spec = f"nodes[{position}]", tasks[node.task].spec
            needed = spec.needs_configuration
            if needed and ("configuration", needed) not in facts:
                yield index, Problem(place, _configuration_message(node, needed, tasks))
            # A task that renews such a value must be able to start from the old ones.
            renews = any(output.parameter.readout_bound for output in spec.outputs)
            readouts_ns = {}
            if not renews and spec.run_parameter(READOUT_DURATION.name):
                asked_ns = spec.with_defaults(plan.run_parameters).get(READOUT_DURATION.name)
                readouts_ns = {target: asked_ns or own_readout_ns(target) for target in targets}
            needs = []
            for read in spec.inputs:
                name = read.parameter.name
                provided = {("value", name), ("rough", name)} & facts
                if read.required and not provided and name not in node.parameter_overrides:
                    needs += [
                        _need(read.parameter, why, tasks)
                        for why in _lacking(
                            plan, read.parameter, readouts_ns, targets, chip, stored
                        )
                    ]
            for need in dict.fromkeys(needs):
                yield index, Problem(place, f"{node.task} needs {need}")
        ending = flow.before.get(COMPLETE, known)
        lasting = ("value", "configuration") if plan.commit_on_success else ("configuration",)
        known = frozenset(fact for fact in known if fact[0] == "value")
        known |= {fact for fact in ending if fact[0] in lasting}


class _Flow:
    """The facts that hold just before each reachable node's task runs, by every route to it."""

    def __init__(self, plan: Plan, tasks: Tasks, known: Facts) -> None:
        self._tasks = tasks
        self._nodes = {node.id: node for node in plan.nodes}
        graph = flow_graph(plan, tasks)
        detours = nx.DiGraph(edge[:2] for edge in graph.edges(keys=True) if edge[2] == "recover")
        detours.add_nodes_from(graph)
        self.before: dict[str, Facts] = {}
        arriving: dict[str, Facts] = {}
        frontier = [(plan.after_pass(None), known)]
        while frontier:
            node_id, facts = frontier.pop()
            facts &= arriving.get(node_id, facts)
            if arriving.get(node_id) == facts:
                continue
            arriving[node_id] = facts
            if node_id == COMPLETE:
                self.before[COMPLETE] = facts
                continue
            node = self._nodes[node_id]
            helpers = [self._nodes[other] for other in nx.descendants(detours, node_id)]
            for helper in helpers:
                facts &= self._configured(facts, helper, after_task=True)
            for each in (node, *helpers):
                ready = self._configured(facts, each, after_task=False)
                self.before[each.id] = ready & self.before.get(each.id, ready)
            after = self._configured(facts, node, after_task=True)
            for _, successor, kind in graph.out_edges(node_id, keys=True):
                if kind == "pass":
                    frontier.append((successor, after | self._produced(node)))
                elif kind == "rollback":
                    frontier.append((successor, after & facts))

    def _configured(self, facts: Facts, node: Node, after_task: bool) -> Facts:
        loaded = self._tasks[node.task].spec.sets_configuration if after_task else None
        if loaded or node.reconfigure_before_task:
            kept = frozenset(fact for fact in facts if fact[0] != "configuration")
            return kept | {("configuration", loaded or BASE_CONFIGURATION)}
        return facts

    def _produced(self, node: Node) -> Facts:
        outputs = self._tasks[node.task].spec.outputs
        return frozenset(
            ("rough" if output.provisional else "value", output.parameter.name)
            for output in outputs
            if output.parameter.name in node.candidates
        )


def _lacking(
    plan: Plan,
    parameter: Parameter,
    readouts_ns: Mapping[str, RunValue],
    targets: Sequence[str],
    chip: Chip,
    stored: Mapping[str, Calibration],
) -> Iterator[str]:
    name = parameter.name
    if plan.start_from == "design":
        if absent := [target for target in targets if name not in chip.design_of(target)]:
            yield f"which has no design value for {_some(absent)} and no earlier node on every path"
        return
    if absent := [target for target in targets if name not in stored[target].values]:
        yield f"which is not stored for {_some(absent)} and has no earlier node on every path"
    if parameter.readout_bound and readouts_ns:
        # An imported value's duration is unknown, and is taken on trust.
        values = {target: stored[target].values.get(name) for target in targets}
        if other := [
            t for t, v in values.items() if v and v.readout_duration not in (None, readouts_ns[t])
        ]:
            wanted_ns = readouts_ns[other[0]]
            yield f"which was not measured with readout_duration {wanted_ns} for {_some(other)}"


def _some(targets: Sequence[str]) -> str:
    more = f" and {len(targets) - 3} more" if len(targets) > 3 else ""
    return targets_phrase(targets[:3]) + more


def _need(parameter: Parameter, why: str, tasks: Tasks) -> str:
    for kind in (kind for kind in GATE_KINDS if parameter in kind.setting):
        # Its values come together, and the only task that commits them needs them too.
        return f"a {kind.title} gate, {why}; run the plan couplings first"
    outputs = {task: info.spec.output(parameter.name) for task, info in tasks.items()}
    able = [task for task, output in outputs.items() if output and not output.provisional]
    fix = f"run {' or '.join(able)} first" if able else "set it in `parameter_overrides`"
    return f"{parameter.name}, {why}; {fix}"


def _configuration_message(node: Node, needed: str, tasks: Tasks) -> str:
    able = [task for task, info in tasks.items() if info.spec.sets_configuration == needed]
    return (
        f"{node.task} needs the '{needed}' configuration; put {' or '.join(able)} before it on "
        "every path, with no other reconfiguration between"
    )
