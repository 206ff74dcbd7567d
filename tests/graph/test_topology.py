from itertools import combinations

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qubitune.graph.scheduling.scheduler import Schedule
from qubitune.graph.scheduling.topology import conflict_graph, heaviest_clique_seconds
from qubitune.graph.targets import Selector
from qubitune.hardware.twin.chips import twin_chip
from qubitune.model.chip import ConflictRules
from qubitune.model.errors import BadInputError
from qubitune.model.wiring import by_box

CHIP = twin_chip("twin-64").model_copy(
    update={"groups": {"edge": ["0-1", "Q12"], "both": "edge,5"}}
)


def ruled(**rules):
    return conflict_graph(CHIP.model_copy(update={"conflicts": ConflictRules(**rules)}))


def test_the_64_qubit_twin_has_the_published_layout():
    by_position = {qubit.position: int(target) for target, qubit in CHIP.qubits.items()}
    assert [by_position[0, column] for column in range(8)] == [0, 1, 4, 5, 8, 9, 12, 13]
    assert (len(CHIP.couplings), len(by_box(CHIP))) == (112, 13)
    assert heaviest_clique_seconds(ruled(), dict.fromkeys(CHIP.qubits, 1.0)) == 8


@pytest.mark.parametrize(
    ("pair", "by_default", "rules"),
    [
        (("32", "35"), True, {"mux": False, "box": False}),
        (("0", "19"), True, {"box": False}),
        (("33", "36"), True, {"coupling": False}),
        (("0", "63"), False, {"mixed_box_classes": True}),
        (("0", "63"), False, {"also": [("Q00", "63")]}),
    ],
)
def test_each_conflict_rule_can_be_relaxed_or_tightened(pair, by_default, rules):
    assert ruled().has_edge(*pair) is by_default
    assert ruled(**rules).has_edge(*pair) is not by_default


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ("Q07, q7,7", [7]),
        ("0-2,Q12,mux:4", [0, 1, 2, 12, 16, 17, 18, 19]),
        (["Q62-Q63", "both"], [0, 1, 5, 12, 62, 63]),
        ("box:box0B", [0, 1, 2, 3, 16, 17, 18, 19]),
    ],
)
def test_selections(selection, expected):
    assert Selector(CHIP).select(selection) == [str(qubit) for qubit in expected]


def test_a_colour_class_holds_no_conflict():
    members, graph = Selector(CHIP).select("colour:0"), ruled()
    assert len(members) > 8
    assert not any(graph.has_edge(*pair) for pair in combinations(members, 2))


def test_every_bad_term_is_named():
    with pytest.raises(BadInputError) as refusal:
        Selector(CHIP).select("64,7-3,mux:16,egde,stale:soon")
    expected = ["no qubit 64", "write 3-7", "no mux '16'", "did you mean 'edge'", "not an age"]
    for problem, text in zip(refusal.value.problems, expected, strict=True):
        assert text in problem.message


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(st.integers(0, 1000), st.randoms(use_true_random=True))
def test_conflicting_jobs_never_run_together_and_none_waits_for_ever(seed, random):
    graph = nx.relabel_nodes(nx.gnp_random_graph(8, 0.4, seed=seed), str)
    schedule, left = Schedule(graph, max_overtakes=3), dict.fromkeys(graph, 12)
    waiting, running = {}, []

    def ask(target):
        schedule.add(target, target, remaining_s=float(target))
        waiting[target] = 0

    for target in graph:
        ask(target)
    while waiting or running:
        for (target,) in schedule.start_jobs():
            assert not any(graph.has_edge(target, other) for other in running)
            order = list(waiting)
            for older in order[: order.index(target)]:
                waiting[older] += graph.has_edge(older, target)
                assert waiting[older] <= 3
            del waiting[target]
            running.append(target)
        done = running.pop(random.randrange(len(running)))
        schedule.vacate(done)
        left[done] -= 1
        if left[done]:
            ask(done)
    assert set(left.values()) == {0}


def test_a_batch_takes_jobs_of_similar_length_and_leaves_none_out_for_ever():
    graph = nx.Graph([("a", "b")])
    graph.add_nodes_from("cde")
    schedule, seconds = Schedule(graph, max_overtakes=2), {"a": 1, "b": 1, "c": 1, "d": 1, "e": 9}
    batches, asking = [], seconds
    for _ in range(3):
        for target in asking:
            schedule.add(target, target, remaining_s=10, seconds=seconds[target])
        asking = [target for (target,) in schedule.start_batch()]
        batches.append("".join(sorted(asking)))
        for target in asking:
            schedule.vacate(target)
    assert batches == ["acd", "bcd", "acde"]
