import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import sklearn_map
from jaguar_utils.measure.background import draw_donors, swap_table
from jaguar_utils.measure.protocols import Protocol


def drawn(seed):
    """Three animals, and groups of which some are unknown."""
    rng = np.random.default_rng(seed)
    who, groups = np.array(["a", "b", "c"], object)[np.r_[0:3, rng.integers(3, size=15)]], rng.integers(-1, 4, 18)
    return rng, who, groups, Protocol("any", who, groups)


@given(st.integers(0, 999))
def test_donors_are_whom_they_claim_to_be_and_cost_no_query_its_match(seed):
    _, who, _, protocol = drawn(seed)
    donors, leaves = draw_donors(protocol, seed), np.asarray(protocol.exclude)
    assert (who[donors.own] == who).all() and (who[donors.stranger] != who).all()
    left = (who[:, None] == who) & ~leaves & ~leaves[donors.own]
    assert np.flatnonzero(left.any(axis=1)).tolist() == protocol.queries.tolist()


def test_a_donor_is_from_another_burst_and_a_common_animal_lends_no_more_than_a_rare_one():
    who = np.repeat(["query", "common", "rare"], [600, 90, 6]).astype(object)
    groups = np.arange(len(who)) // 2
    donors = draw_donors(Protocol("cross_encounter", who, groups))
    assert (groups[donors.own] != groups).all()
    assert np.mean(who[donors.stranger[:600]] == "rare") == pytest.approx(0.5, abs=0.06)


@given(st.integers(0, 999))
def test_the_table_equals_a_plain_loop(seed):
    rng, who, groups, protocol = drawn(seed)
    donors, (own, stranger) = draw_donors(protocol, seed), rng.integers(4, size=(2, 18, 18))

    def leaves(query, other, lenders=(donors.own, donors.stranger)):
        three = query, *(lender[query] for lender in lenders)
        return any(who[p] == who[other] and (groups[p] == groups[other] or -1 in groups[[p, other]]) for p in three)

    follows = {}
    for query in range(18):
        gallery = [other for other in range(18) if not leaves(query, other, [donors.stranger])]
        if {who[query], who[donors.stranger[query]]} <= set(who[gallery]):
            top = [other for other in gallery if stranger[query, other] == stranger[query, gallery].max()]
            follows.setdefault(who[query], []).append(np.mean(who[top] == who[donors.stranger[query]]))
    table = swap_table(own, stranger, protocol, donors)
    assert table["own"].mean() == pytest.approx(sklearn_map(own, who, leaves))
    assert table["stranger"].mean() == pytest.approx(sklearn_map(stranger, who, leaves))
    assert table["follows_scene"].dropna().to_dict() == pytest.approx({k: np.mean(v) for k, v in follows.items()})


def test_a_model_that_sees_nothing_follows_neither():
    protocol = Protocol("cross_encounter", (np.arange(60) // 6).astype(object), np.arange(60) // 2)
    table = swap_table(np.ones((60, 60)), np.ones((60, 60)), protocol, draw_donors(protocol))
    assert table["follows_scene"].tolist() == pytest.approx(table["follows_animal"].tolist())
