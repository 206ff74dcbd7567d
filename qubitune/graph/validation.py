"""Checks a plan's graph and settings before any action exists."""

from collections.abc import Collection, Iterator, Mapping

import networkx as nx

from qubitune.model.chip import TargetKind
from qubitune.model.errors import Problem, suggest
from qubitune.model.grant import unphysical
from qubitune.model.knowledge import Tasks, coupling_parameters, known_parameters
from qubitune.model.plan import COMPLETE, EVALUATION_PLANNER, FIXED_PLANNER, Node, Plan
from qubitune.model.task_spec import READOUT_DURATION, RunValue, TaskSpec


def with_defaults(plan: Plan, tasks: Tasks) -> Plan:
    """Gives every node an id and its candidates."""
    nodes = []
    for index, node in enumerate(plan.nodes):
        candidates, optional = node.candidates, node.optional_candidates
        if node.task in tasks:
            spec = tasks[node.task].spec
            candidates += tuple(each.name for name in candidates for each in spec.companions(name))
            if not candidates:
                optional = optional or tuple(o.parameter.name for o in spec.outputs if o.optional)
                names = (each.parameter.name for each in spec.outputs if not each.optional)
                candidates = tuple(name for name in names if name not in optional)
        filled = {"id": node.id or f"node-{index}", "candidates": tuple(dict.fromkeys(candidates))}
        nodes.append(node.model_copy(update=filled | {"optional_candidates": optional}))
    return plan.model_copy(update={"nodes": tuple(nodes)})


def kind_of(plan: Plan, tasks: Tasks) -> TargetKind:
    """Whether it measures a qubit or a coupling."""
    return next((tasks[n.task].spec.target for n in plan.nodes if n.task in tasks), "qubit")


def can_be_followed(plan: Plan, tasks: Tasks) -> bool:
    """Whether the graph is whole enough to follow data through, whatever else is wrong."""
    return all(node.task in tasks for node in plan.nodes) and not any(_edge_problems(plan))


def recovery_nodes(plan: Plan, node: Node, tasks: Tasks) -> list[Node]:
    """The nodes that a failure of `node` can lead to, and that then return to it."""
    if plan.planner_name == EVALUATION_PLANNER:
        entries = tasks[node.task].knowledge.next_actions.values() if node.task in tasks else ()
        found = [plan.first_node_of(entry.task) for entry in entries if entry.task]
        return [other for other in found if other]
    other = plan.node(node.on_rollback or "")
    return [other] if other and other.recovery and not other.on_pass else []


def flow_graph(plan: Plan, tasks: Tasks) -> nx.MultiDiGraph:
    """Edges are keyed "pass", "rollback" or "recover"; after "recover" the plan comes back."""
    graph = nx.MultiDiGraph()
    graph.add_nodes_from([COMPLETE, *(node.id for node in plan.nodes)])
    after_pass = plan.pass_edges()
    found: dict[tuple[str, str | None], list[Node]] = {}
    for node in plan.nodes:
        graph.add_edge(node.id, after_pass[node.id], "pass")
        if (detours := found.get((node.task, node.on_rollback))) is None:
            detours = found[node.task, node.on_rollback] = recovery_nodes(plan, node, tasks)
        graph.add_edges_from((node.id, other.id, "recover", {}) for other in detours)
        if node.on_rollback and not detours and plan.planner_name != EVALUATION_PLANNER:
            graph.add_edge(node.id, node.on_rollback, "rollback")
    return graph


def plan_problems(plan: Plan, tasks: Tasks, planners: Collection[str]) -> Iterator[Problem]:
    """Places are relative to the plan."""
    if plan.planner_name not in planners:
        name = plan.planner_name
        yield Problem("planner", f"no planner '{name}'; {suggest(name, planners)}")
    of_qubits = known_parameters(tasks).keys() - coupling_parameters(tasks) if plan.minimums else ()
    for name in plan.minimums.keys() - of_qubits:
        yield Problem(f"minimums.{name}", f"is no value of a qubit; {suggest(name, of_qubits)}")
    specs = [tasks[node.task].spec for node in plan.nodes if node.task in tasks]
    distinct = {spec.name: spec for spec in specs}.values()
    if len({spec.target for spec in specs}) > 1:
        message = "has tasks of a qubit and tasks of a coupling; put them in separate stages"
        yield Problem("nodes", message)
    for name, value in plan.run_parameters.items():
        takers = [spec for spec in distinct if spec.run_parameter(name)]
        if not takers and len(specs) == len(plan.nodes):
            known = {item.name for spec in distinct for item in spec.run_parameters}
            message = f"no task of the plan has it; {suggest(name, sorted(known))}"
            yield Problem(f"run_parameters.{name}", message)
        for spec in takers:
            yield from _setting_problems("run_parameters", spec, {name: value})
    edge_problems = list(_edge_problems(plan))
    yield from edge_problems
    for index, node in enumerate(plan.nodes):
        yield from _node_problems(f"nodes[{index}]", plan, node, tasks)
    if not edge_problems:
        yield from _shape_problems(plan, tasks, tasks_known=len(specs) == len(plan.nodes))


def _edge_problems(plan: Plan) -> Iterator[Problem]:
    ids = [node.id for node in plan.nodes]
    for index, node in enumerate(plan.nodes):
        place = f"nodes[{index}]"
        if node.id.startswith("$"):
            yield Problem(f"{place}.id", f"'{node.id}' is reserved; choose an id without $")
        elif ids.index(node.id) != index:
            first = ids.index(node.id)
            yield Problem(f"{place}.id", f"'{node.id}' is also nodes[{first}]; rename one")
        if node.on_rollback == COMPLETE:
            message = "a plan cannot complete after a rollback; name a node or leave this out"
            yield Problem(f"{place}.on_rollback", message)
        for key, aim in (("on_pass", node.on_pass), ("on_rollback", node.on_rollback)):
            if aim and aim != COMPLETE and aim not in ids:
                yield Problem(f"{place}.{key}", f"no node '{aim}'; {suggest(aim, ids)}")


def _node_problems(place: str, plan: Plan, node: Node, tasks: Tasks) -> Iterator[Problem]:
    if node.commit_candidate and plan.planner_name == EVALUATION_PLANNER:
        yield Problem(
            f"{place}.commit_candidate",
            "the evaluation planner may still escalate after this node has written; "
            "use commit_on_success, or split the plan into stages",
        )
    if node.task not in tasks:
        yield Problem(f"{place}.task", f"no task '{node.task}'; {suggest(node.task, tasks)}")
        return
    spec = tasks[node.task].spec
    for name in node.candidates:
        if (output := spec.output(name)) is None:
            fix = suggest(name, [item.parameter.name for item in spec.outputs])
            yield Problem(f"{place}.candidates", f"{spec.name} gives no '{name}'; {fix}")
        elif output.provisional and node.commit_candidate:
            message = f"{name} from {spec.name} is too rough to commit; leave this out"
            yield Problem(f"{place}.commit_candidate", message)
    for name in node.optional_candidates:
        if spec.output(name) is None:
            fix = suggest(name, [item.parameter.name for item in spec.outputs])
            yield Problem(f"{place}.optional_candidates", f"{spec.name} gives no '{name}'; {fix}")
    for name, value in node.parameter_overrides.items():
        at = f"{place}.parameter_overrides.{name}"
        if spec.run_parameter(name):
            yield Problem(at, "this is a sweep setting; move it to `run_parameters`")
        elif (read := spec.input(name)) is None:
            fix = suggest(name, [item.parameter.name for item in spec.inputs])
            yield Problem(at, f"{spec.name} reads no '{name}'; {fix}")
        elif violation := unphysical(read.parameter, value):
            yield Problem(at, f"{violation}; give it in {read.parameter.unit}")
    yield from _setting_problems(f"{place}.run_parameters", spec, node.run_parameters)
    name = READOUT_DURATION.name
    shared = spec.with_defaults(plan.run_parameters).get(name)
    if node.run_parameters.get(name, shared) != shared:
        message = "must be the same for every node; set it in the plan's own `run_parameters`"
        yield Problem(f"{place}.run_parameters.{name}", message)


def _setting_problems(
    place: str, spec: TaskSpec, settings: Mapping[str, RunValue]
) -> Iterator[Problem]:
    for name, value in settings.items():
        if (declared := spec.run_parameter(name)) is None:
            fix = suggest(name, [item.name for item in spec.run_parameters])
            yield Problem(f"{place}.{name}", f"{spec.name} has no such run parameter; {fix}")
        elif problem := declared.problem(value):
            yield Problem(f"{place}.{name}", problem)


def _shape_problems(plan: Plan, tasks: Tasks, tasks_known: bool) -> Iterator[Problem]:
    path = plan.straight_path()
    if not path:
        yield Problem("nodes", "every node is a recovery node; the plan has nowhere to start")
        return
    if plan.execution_limit < len(path):
        message = f"{len(path)} nodes run even if nothing fails; raise it to at least that"
        yield Problem("max_node_executions", message)
    if plan.planner_name not in (EVALUATION_PLANNER, FIXED_PLANNER):
        return  # Another planner may go to any node, and may end the plan at any pass.
    graph = flow_graph(plan, tasks)
    jumps = any(node.on_pass for node in plan.nodes)
    passes = [edge[:2] for edge in graph.edges(keys=True) if jumps and edge[2] == "pass"]
    for cycle in nx.simple_cycles(nx.DiGraph(passes)):
        index = max(i for i, node in enumerate(plan.nodes) if node.id in cycle)
        message = f"passing leads round {', '.join(sorted(cycle))} for ever; end with {COMPLETE}"
        yield Problem(f"nodes[{index}].on_pass", message)
    if not tasks_known:
        return
    reachable = nx.descendants(graph, path[0].id) | {path[0].id}
    for index, node in enumerate(plan.nodes):
        # A spare recovery node is harmless: a lab's own task.md may no longer call for it.
        spare = node.recovery and plan.planner_name == EVALUATION_PLANNER
        if node.id not in reachable and not spare:
            message = f"nothing leads to '{node.id}'; remove it or add an edge to it"
            yield Problem(f"nodes[{index}]", message)
    outputs = [tasks[node.task].spec.output(name) for node in path for name in node.candidates]
    if plan.commit_on_success and outputs and all(item and item.provisional for item in outputs):
        rough = {name for node in path for name in node.candidates}
        refining = sorted(
            name
            for name, task in tasks.items()
            if any(o.parameter.name in rough and not o.provisional for o in task.spec.outputs)
        )
        examples = f" ({' or '.join(refining)})" * bool(refining)
        yield Problem(
            "commit_on_success",
            "these nodes give only rough values, which are never committed; add a node that "
            f"refines them{examples}, or set this to false",
        )
