import pytest

from qubitune.gates.agreement import agreement, agreements


def test_kappa_of_a_table_worked_by_hand():
    # Observed 35/50; by chance (25 * 30 + 25 * 20) / 50**2 = 0.5.
    table = {
        ("SUCCESS",) * 2: 20,
        ("SUCCESS", "LOST"): 5,
        ("LOST", "SUCCESS"): 10,
        ("LOST",) * 2: 15,
    }
    found = agreement("Tune", "a", "b", [pair for pair, n in table.items() for _ in range(n)])
    assert (found.results, found.agreement, found.kappa) == (50, 0.7, pytest.approx(0.4))
    assert found.confusion == {
        "SUCCESS": {"SUCCESS": 20, "LOST": 5},
        "LOST": {"SUCCESS": 10, "LOST": 15},
    }


@pytest.mark.parametrize(
    ("first", "second", "kappa"),
    [("aaa", "aaa", None), ("aaab", "aaaa", 0), ("ab", "ba", -1), ("abc", "abc", 1), ("a", "b", 0)],
)
def test_kappa_at_its_edges(first, second, kappa):
    assert agreement("Tune", "x", "y", list(zip(first, second, strict=True))).kappa == kappa


def test_each_pair_is_compared_per_task_on_what_both_judged():
    found = agreements(
        [
            ("Tune", {"model:m": "LOST", "statistical": "SUCCESS", "people": "LOST"}),
            ("Tune", {"model:m": "SUCCESS", "statistical": "SUCCESS"}),
            ("Drive", {"statistical": "SUCCESS"}),
        ]
    )
    assert [(a.task_name, a.reference, a.judge, a.results, a.agreement) for a in found] == [
        ("Tune", "people", "statistical", 1, 0),
        ("Tune", "people", "model:m", 1, 1),
        ("Tune", "statistical", "model:m", 2, 0.5),
    ]
