"""Which waiting jobs the schedule gathers into one program."""

import random
from itertools import combinations
from typing import NamedTuple

import networkx as nx
import pytest

from qubitune.graph.scheduling.joining import Offer, Stage
from qubitune.graph.scheduling.scheduler import Schedule
from qubitune.graph.scheduling.topology import conflict_graph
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


def test_a_group_does_not_wait_for_a_partner_that_waits_for_one_of_its_members():
    schedule, offer = Schedule(nx.cycle_graph("abcd")), Offer(frozenset("abcd"), Pattern("t1"))
    # a and d join. b would too, but follows c, which follows d.
    for target, left_s in zip("abcd", (1, 1, 2, 3), strict=True):
        own = None if target == "c" else offer
        schedule.add(target, target, 1.0, 0.3, own, stage=Stage(left_s, left_s - 1))
    assert schedule.start_jobs() == [["a", "d"]]


def test_a_coupling_named_during_a_hold_has_its_right_of_way_after_it():
    schedule = Schedule(nx.path_graph("0123"), max_overtakes=0)
    schedule.set_aside("0")
    schedule.add("pair", "1-2", 0.0)
    schedule.add("early", "3", 9.0)
    assert schedule.start_jobs() == [["early"]]
    schedule.give_back("0")
    schedule.vacate("3")
    schedule.add("late", "3", 9.0)
    schedule.retire("1-2")
    assert schedule.start_jobs() == [["pair"]]


@pytest.mark.parametrize("seed", range(60))
def test_the_hardware_never_idles_while_a_job_could_play(seed):
    """With stages, companions, several jobs for a qubit, withdrawals and holds."""
    rng, graph = random.Random(seed), nx.relabel_nodes(nx.gnp_random_graph(7, 0.4, seed), str)
    schedule = Schedule(graph, max_overtakes=rng.choice([2, 3, 64]))
    waiting, playing, held = {}, [], set()

    def some_rivals(target):
        return tuple(each for each in graph[target] if rng.random() < 0.7)

    for step in range(80):
        for index, target in enumerate(rng.choices(list(graph), k=rng.randrange(4))):
            beside, left_s = some_rivals(target) if rng.random() < 0.2 else (), rng.randrange(1, 4)
            offer = None if beside else Offer(frozenset(some_rivals(target)), Pattern("t1"))
            waiting[job_id := f"{step}.{index}"] = target, *beside
            schedule.add(job_id, target, left_s, 0.5, offer, beside, Stage(left_s, left_s - 1))
        if waiting and rng.random() < 0.05:
            schedule.withdraw(job_id := rng.choice(list(waiting)), waiting.pop(job_id)[0])
        if (toggles := rng.random() < 0.06) and held:
            schedule.give_back(held.pop())
        elif toggles:
            held.add(target := rng.choice(list(graph)))
            schedule.set_aside(target)
        playing += [
            [q for job in group for q in waiting.pop(job)] for group in schedule.start_jobs()
        ]
        if playing:
            for target in playing.pop(rng.randrange(len(playing))):
                schedule.vacate(target)
            continue
        barred = {rival for each in held for rival in schedule.rivals(each)}
        firsts = {qubits[0]: qubits for qubits in reversed(waiting.values())}
        assert not any(map(barred.isdisjoint, firsts.values()))
