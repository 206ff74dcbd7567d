from hypothesis import given, settings
from hypothesis import strategies as st

from qubitune.gates.state.budget import Account, share_actions


@settings(derandomize=True, database=None)
@given(st.lists(st.tuples(st.integers(1, 9), st.integers(0, 30)), min_size=1), st.integers(0, 300))
def test_shares_cover_each_straight_path_and_never_exceed_the_pool(plans, spare):
    needs = {str(index): (least, least + more) for index, (least, more) in enumerate(plans)}
    pool = sum(least for least, _ in needs.values()) + spare
    shares = share_actions(pool, needs)
    assert all(least <= shares[owner] <= most for owner, (least, most) in needs.items())
    assert sum(shares.values()) == min(pool, sum(most for _, most in needs.values()))
    unsated = [shares[o] - least for o, (least, most) in needs.items() if shares[o] < most]
    assert max(unsated, default=0) - min(unsated, default=0) <= 1


def test_what_a_plan_leaves_returns_to_the_pool():
    account = Account(10)
    account.reserve({"a": 4, "b": 5})
    account.charge("a", 1)
    assert [account.available_to(owner) for owner in ("a", "b", None)] == [4, 6, 1]
    account.release("a")
    assert [account.available_to(owner) for owner in ("a", "b", None)] == [4, 9, 4]
