"""Which qubits may not be measured together."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, product

import networkx as nx

from qubitune.model.chip import Chip
from qubitune.model.errors import Problem


def conflict_graph(chip: Chip) -> nx.Graph:
    graph = nx.Graph()
    graph.add_nodes_from(chip.qubits)
    rules = chip.conflicts
    for applies, sharers in ((rules.mux, by_mux(chip)), (rules.box, by_box(chip))):
        if applies:
            for targets in sharers.values():
                graph.add_edges_from(combinations(targets, 2))
    if rules.coupling:
        graph.add_edges_from(chip.couplings)
    if rules.mixed_box_classes:
        mixed = _on_mixed_muxes(chip)
        graph.add_edges_from(product(mixed, (t for t in chip.qubits if t not in mixed)))
    graph.add_edges_from(rules.also)
    return graph


def by_mux(chip: Chip) -> dict[str, list[str]]:
    members = defaultdict(list)
    for target, qubit in chip.qubits.items():
        members[qubit.mux].append(target)
    return dict(members)


def by_box(chip: Chip) -> dict[str, list[str]]:
    members = defaultdict(list)
    for target, qubit in chip.qubits.items():
        for box in dict.fromkeys(qubit.boxes):
            members[box].append(target)
    return dict(members)


def by_colour(chip: Chip) -> dict[str, list[str]]:
    """Classes of qubits that can all be measured at once."""
    colours = nx.greedy_color(conflict_graph(chip), strategy="largest_first")
    members = defaultdict(list)
    for target in chip.qubits:
        members[str(colours[target])].append(target)
    return dict(members)


def heaviest_clique_seconds(graph: nx.Graph, seconds: dict[str, float]) -> float:
    """No schedule is shorter than this, since mutually conflicting qubits take turns."""
    cliques = nx.find_cliques(graph.subgraph(seconds).copy())
    return max((sum(seconds[target] for target in clique) for clique in cliques), default=0.0)


def wiring_problems(chip: Chip) -> Iterator[Problem]:
    for place, pairs in (("couplings", chip.couplings), ("conflicts.also", chip.conflicts.also)):
        for index, pair in enumerate(pairs):
            for target in dict.fromkeys(pair):
                if target not in chip.qubits:
                    yield Problem(f"{place}[{index}]", f"no qubit {target}; add it under `qubits`")
            if pair[0] == pair[1]:
                yield Problem(f"{place}[{index}]", "names one qubit twice; name two qubits")


def _on_mixed_muxes(chip: Chip) -> list[str]:
    """A box's class is the last letter of its name; a MUX is mixed unless all are A or all B."""
    mixed = []
    for targets in by_mux(chip).values():
        classes = {box[-1].upper() for target in targets for box in chip.qubits[target].boxes}
        if classes not in ({"A"}, {"B"}):
            mixed += targets
    return mixed
