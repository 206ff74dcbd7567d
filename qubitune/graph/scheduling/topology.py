"""Which targets may not be measured together."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import combinations, islice, product

import networkx as nx

from qubitune.model.chip import Chip, qubits_of, target_order
from qubitune.model.crosstalk import Tolerated, tolerated
from qubitune.model.errors import BadInputError, Problem
from qubitune.model.values.stored import Calibration
from qubitune.model.wiring import by_box, by_mux

MAX_CONFLICTS = 600_000  # Enough for 1,024 qubits that all conflict.
_MAX_CLIQUES = 20_000  # A lattice has about two a qubit, but any graph may have exponentially many.


def conflict_graph(chip: Chip, couplings: Iterable[str] = ()) -> nx.Graph:
    """Of the chip's qubits, and those couplings."""
    graph = nx.Graph()
    graph.add_nodes_from(chip.qubits)
    rules = chip.conflicts
    for targets in _sharers(chip):
        graph.add_edges_from(combinations(targets, 2))
    if rules.coupling:
        graph.add_edges_from(chip.couplings)
    if rules.mixed_box_classes:
        graph.add_edges_from(product(*_mixed_and_others(chip)))
    graph.add_edges_from(rules.also)
    for coupling in couplings:
        add_coupling(graph, coupling)
    return graph


def add_coupling(graph: nx.Graph, coupling: str) -> None:
    """It holds both of its qubits, and so conflicts with all that they do."""
    rivals = [rival for qubit in qubits_of(coupling) for rival in (qubit, *graph[qubit])]
    graph.add_edges_from((coupling, rival) for rival in rivals)


def kept_apart_from(chip: Chip, target: str) -> set[str]:
    """The qubits that the chip file forbids to share a program with it."""
    return {qubit for pair in chip.conflicts.also if target in pair for qubit in pair} - {target}


def tolerated_mates(
    chip: Chip, qubit: str, stored: Calibration, known: Mapping[str, float], now: datetime
) -> Tolerated:
    """Those that both its survey and the chip file allow in a program with it."""
    apart = kept_apart_from(chip, qubit)
    return {kind: mates - apart for kind, mates in tolerated(stored.values, known, now).items()}


def by_colour(chip: Chip) -> dict[str, list[str]]:
    """Classes of qubits that can all be measured at once."""
    colours = nx.greedy_color(conflict_graph(chip), strategy="largest_first")
    members = defaultdict(list)
    for target in chip.qubits:
        members[str(colours[target])].append(target)
    return dict(members)


def heaviest_clique_seconds(graph: nx.Graph, seconds: dict[str, float]) -> float:
    """No schedule is shorter than this, since mutually conflicting qubits take turns."""
    # Qubits with the same rivals are in the same cliques, so one stands for them all.
    alike: dict[frozenset[str], list[str]] = defaultdict(list)
    for target in seconds:
        alike[frozenset(seconds.keys() & graph[target]) | {target}].append(target)
    weights = {targets[0]: sum(map(seconds.__getitem__, targets)) for targets in alike.values()}
    cliques = islice(nx.find_cliques(graph.subgraph(weights).copy()), _MAX_CLIQUES)
    return max((sum(map(weights.__getitem__, clique)) for clique in cliques), default=0.0)


def require_few_conflicts(chip: Chip) -> None:
    """Counted without building the graph, which grows with the square of a box's qubits."""
    pairs = sum(math.comb(len(targets), 2) for targets in _sharers(chip))
    pairs += chip.conflicts.mixed_box_classes * math.prod(map(len, _mixed_and_others(chip)))
    if pairs > MAX_CONFLICTS:
        message = f"{pairs:,} pairs of qubits conflict, and the limit is {MAX_CONFLICTS:,}"
        raise BadInputError([Problem("qubits", f"{message}; check each qubit's `boxes` and `mux`")])


def wiring_problems(chip: Chip) -> Iterator[Problem]:
    for place, pairs in (("couplings", chip.couplings), ("conflicts.also", chip.conflicts.also)):
        for index, pair in enumerate(pairs):
            for target in dict.fromkeys(pair):
                if target not in chip.qubits:
                    yield Problem(f"{place}[{index}]", f"no qubit {target}; add it under `qubits`")
            if pair[0] == pair[1]:
                yield Problem(f"{place}[{index}]", "names one qubit twice; name two qubits")


def _sharers(chip: Chip) -> list[tuple[str, ...]]:
    """Each set of qubits that conflict through one readout line or box, once."""
    lines = by_mux(chip).values() if chip.conflicts.mux else ()
    boxes = by_box(chip).values() if chip.conflicts.box else ()
    return list(dict.fromkeys(map(tuple, (*lines, *boxes))))


def _mixed_and_others(chip: Chip) -> tuple[list[str], list[str]]:
    """A box's class is the last letter of its name; a MUX is mixed unless all are A or all B."""
    mixed = []
    for targets in by_mux(chip).values():
        classes = {box[-1].upper() for target in targets for box in chip.qubits[target].boxes}
        if classes not in ({"A"}, {"B"}):
            mixed += targets
    return mixed, sorted(chip.qubits.keys() - mixed, key=target_order)
