import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import spearmanr

from helpers import sklearn_map
from jaguar_utils.measure.background import clipped_share, corrected_ratio, rank_agreement
from jaguar_utils.measure.chance import PermutationTest, permutation_test, shuffled_identities
from jaguar_utils.measure.protocols import Protocol, protocols
from jaguar_utils.measure.swaps import draw_donors, swap_table

ANIMAL, ENCOUNTER = np.repeat(np.arange(12), 12), np.repeat(np.arange(48), 3)
LABELS = pd.DataFrame({"identity": ANIMAL.astype(str), "encounter": ENCOUNTER.astype(str), "site": ""})
WHO = np.arange(120) % 10


def scores_from(groups, strength, seed):
    rng = np.random.default_rng(seed)
    vectors = strength * rng.normal(size=(groups.max() + 1, 32))[groups] + rng.normal(size=(len(groups), 32))
    return vectors @ vectors.T


def corrected(background, foreground, protocol):
    return corrected_ratio(
        *(permutation_test(scores, protocols(LABELS)[protocol]) for scores in (background, foreground))
    )


@pytest.mark.parametrize("name", ["paper", "cross_encounter"])
def test_the_null_equals_scoring_each_shuffle_afresh(name):
    rng = np.random.default_rng(1)
    labels = LABELS.iloc[:36].assign(encounter=lambda table: table["encounter"].mask(rng.random(36) < 0.1, ""))
    protocol, scores, group = protocols(labels)[name], rng.integers(6, size=(36, 36)), list(labels["encounter"])

    def afresh(who):
        if name == "paper":
            return sklearn_map(scores, who)
        return sklearn_map(
            scores, who, lambda q, g: who[q] == who[g] and (group[q] == group[g] or "" in (group[q], group[g]))
        )

    expected = [afresh(who) for who in shuffled_identities(protocol, 5, seed=3)]
    np.testing.assert_allclose(permutation_test(scores, protocol, seed=3, permutations=5).shuffled_maps, expected)


def test_shuffling_keeps_bursts_whole():
    shuffled = shuffled_identities(protocols(LABELS)["cross_encounter"], 20, seed=0)
    assert (np.ptp(shuffled.reshape(20, 48, 3), axis=2) == 0).all()
    assert (shuffled != ANIMAL).mean() > 0.8


def test_a_scene_that_is_only_bursts_counts_with_all_photos_and_not_across_encounters():
    bursts, coat = scores_from(ENCOUNTER, 3, seed=0), scores_from(ANIMAL, 1, seed=1)
    assert corrected(bursts, coat, "paper").low > 0.1
    across = corrected(bursts, coat, "cross_encounter")
    assert across.low < 0 < across.high
    assert abs(across.value) < 0.05


def test_a_scene_as_good_as_the_animal_gives_one():
    coat = scores_from(ANIMAL, 1, seed=1)
    assert corrected(coat, coat, "paper").value == pytest.approx(1)


@pytest.mark.parametrize("foreground", [scores_from(ANIMAL, 0, seed=2), np.ones((144, 144))], ids=["noise", "tied"])
def test_the_ratio_is_withheld_when_the_animal_gives_nothing(foreground):
    assert np.isnan(corrected(scores_from(ANIMAL, 1, seed=1), foreground, "paper").value)


def test_agreement_is_scipy_s_rho_among_other_animals():
    first, noise = np.random.default_rng(0).integers(5, size=(2, 120, 120))
    second = first + noise
    rho = [spearmanr(first[q, WHO[q] != WHO], second[q, WHO[q] != WHO]).statistic for q in range(120)]
    assert rank_agreement(first, second, WHO).tolist() == pytest.approx(pd.Series(rho).groupby(WHO).mean().tolist())
    assert rank_agreement(first, np.ones((120, 120)), WHO).tolist() == [0] * 10


def test_a_share_of_noise_is_withheld():
    noise = pd.Series(np.random.default_rng(0).normal(size=20))
    noise += 0.05 - noise.mean()
    assert np.isnan(clipped_share(noise / 2, noise).value)
    assert clipped_share((noise + 3) / 2, noise + 3).value == pytest.approx(0.5)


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


@settings(max_examples=20)
@given(st.integers(0, 999))
def test_the_swap_table_equals_a_plain_loop(seed):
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


def test_map_above_chance_is_never_surer_than_the_shuffles_allow():
    agreeing, shuffled = pd.Series([0.3, 0.3, 0.3]), np.linspace(0.1, 0.3, 201)
    found = PermutationTest(agreeing, agreeing - 0.1, shuffled).above_chance(100)
    assert (found.value, found.low, found.high) == pytest.approx((0.1, 0.005, 0.195))


@pytest.mark.slow
def test_sampling_the_queries_of_an_animal_with_very_many_photos_hardly_moves_the_null(monkeypatch):
    index = np.arange(900)
    labels = pd.DataFrame({"identity": np.maximum(index // 60, 9), "encounter": index // 3, "site": ""})
    scores, protocol = np.random.default_rng(0).random((900, 900)), protocols(labels)["cross_encounter"]
    sampled = permutation_test(scores, protocol)
    monkeypatch.setattr("jaguar_utils.measure.chance.ALL_QUERIES", 900)
    exact = permutation_test(scores, protocol)
    assert 0 < (sampled.null - exact.null).abs().max() < 1e-3
    np.testing.assert_allclose(sampled.shuffled_maps, exact.shuffled_maps, atol=2e-3)


def test_nan_on_the_diagonal_changes_no_null():
    scores, protocol = np.random.default_rng(0).random((len(LABELS),) * 2), protocols(LABELS)["paper"]
    expected = permutation_test(scores, protocol)
    np.fill_diagonal(scores, np.nan)
    np.testing.assert_allclose(permutation_test(scores, protocol).shuffled_maps, expected.shuffled_maps)


@pytest.mark.parametrize("name", ["paper", "cross_encounter"])
def test_the_null_of_the_top_match_equals_scoring_each_shuffle_afresh(name):
    protocol = protocols(LABELS.iloc[:36])[name]
    scores = np.random.default_rng(2).integers(40, size=(36, 36))

    def afresh(who):
        hits = {}
        for query, own in enumerate(who):
            ranked = (who != own) | (protocol.groups != protocol.groups[query])
            if own in who[ranked]:
                top = scores[query, ranked] == scores[query, ranked].max()
                hits.setdefault(own, []).append((who[ranked][top] == own).all())
        return np.mean([np.mean(theirs) for theirs in hits.values()])

    test = permutation_test(scores, protocol, permutations=10).top_match
    assert test.observed.mean() == pytest.approx(afresh(protocol.codes))
    assert test.shuffled_maps == pytest.approx([afresh(who) for who in shuffled_identities(protocol, 10, 0)])


def test_a_matcher_whose_only_signal_is_its_top_match_is_above_chance():
    """Every second query has one sure match. Its animal's other photos come last, so mAP is under chance."""
    scores = np.random.default_rng(0).random((144, 144)) - np.equal.outer(ANIMAL, ANIMAL)
    queries = np.arange(0, 144, 2)
    scores[queries, 12 * ANIMAL[queries] + (queries + 6) % 12] = 9
    test = permutation_test(scores, protocols(LABELS)["cross_encounter"])
    assert (test.p > 0.05, test.clear(1000)) == (True, True)


def test_noise_is_seldom_above_chance():
    protocol = protocols(LABELS.iloc[:72])["cross_encounter"]
    tests = [permutation_test(scores_from(ENCOUNTER[:72], 1, seed), protocol) for seed in range(60)]
    assert sum(test.clear(300) for test in tests) <= 2
