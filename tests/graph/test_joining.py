"""Which waiting jobs the schedule gathers into one program."""

import random
from itertools import combinations
from typing import NamedTuple

import networkx as nx
import pytest

from qubitune.graph.joining import Offer
from qubitune.graph.scheduler import Schedule
from qubitune.graph.topology import conflict_graph
from qubitune.hardware.twin.chips import twin_chip


class Pattern(NamedTuple):
    name: str
    playing_seconds: float = 0.1

    def beside(self, other):
        return max(self, other) if self.name == other.name else None


def started(schedule, in_batches):
    return schedule.start_batch() if in_batches else schedule.start_jobs()


@pytest.mark.parametrize("in_batches", [False, True])
def test_only_jobs_that_bear_each_other_and_line_up_share_a_program(in_batches):
    schedule, everyone = Schedule(nx.complete_graph("abcde")), frozenset("abcde")
    offers = {
        "a": Offer(everyone, Pattern("t1")),
        "b": Offer(everyone, Pattern("t1")),
        "c": Offer(everyone - {"b"}, Pattern("t1")),
        "d": Offer(everyone, Pattern("echo")),
        "e": None,
    }
    for target, offer in offers.items():
        schedule.add(target, target, 1.0, 0.3, offer)
    turns = []
    while groups := started(schedule, in_batches):
        (group,) = groups
        turns.append("".join(sorted(group)))
        for target in group:
            schedule.vacate(target)
    assert turns == ["ab", "c", "d", "e"]


@pytest.mark.parametrize("in_batches", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_rivals_play_at_once_only_in_one_program_and_every_job_plays(seed, in_batches):
    rng, graph = random.Random(seed), conflict_graph(twin_chip("twin-64"))
    schedule, left, jobs = Schedule(graph, max_overtakes=5), dict.fromkeys(graph, 6), {}
    playing, free, joined = [], list(graph), 0

    def ask(target):
        tolerates = frozenset(each for each in graph[target] if rng.random() < 0.8)
        offer = Offer(tolerates, Pattern(rng.choice("xxy"), rng.uniform(0.1, 0.3)))
        beside = tuple(rng.sample(sorted(graph[target]), 2)) if rng.random() < 0.1 else ()
        jobs[target] = (None if beside else offer), (target, *beside)
        schedule.add(target, target, left[target], 0.5, jobs[target][0], beside)
        left[target] -= 1

    while True:
        for target in filter(left.get, free):
            ask(target)
        playing += started(schedule, in_batches)
        if not playing:
            break
        for one, other in combinations(playing, 2):
            held = [
                {each for target in group for each in jobs[target][1]} for group in (one, other)
            ]
            assert not any(a == b or graph.has_edge(a, b) for a in held[0] for b in held[1])
        ending = playing if in_batches else [rng.choice(playing)]
        for group in ending:
            for a, b in (pair for pair in combinations(group, 2) if graph.has_edge(*pair)):
                joined += 1
                assert a in jobs[b][0].tolerates and b in jobs[a][0].tolerates
                assert jobs[a][0].timing.name == jobs[b][0].timing.name
            for each in (each for target in group for each in jobs[target][1]):
                schedule.vacate(each)
        free = [target for group in ending for target in group]
        playing = [group for group in playing if group not in ending]
    assert joined > 20 and not any(left.values()) and not any(schedule._waiting.values())


def test_a_job_that_plays_on_other_qubits_is_not_kept_waiting_by_their_rivals():
    schedule = Schedule(nx.path_graph("abcde"), max_overtakes=3)
    schedule.add("c", "c", 9.0)
    assert schedule.start_jobs() == [["c"]]
    schedule.add("wide", "a", 0.0, beside=("b",))
    turns = []
    while "wide" not in turns:
        assert len(turns) <= 3
        schedule.vacate("c")
        schedule.add(f"c{len(turns)}", "c", 1e3)
        turns += [job_id for (job_id,) in schedule.start_jobs()]
    assert len(turns) == 4
