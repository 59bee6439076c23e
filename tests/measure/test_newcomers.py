import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from jaguar_utils import cosine_scores, lab
from jaguar_utils.measure.matrix import LazyMatrix


def draw(seed, animals=7, signal=1.0, rounded=False):
    """Scores, and labels with animals of unequal sizes."""
    rng = np.random.default_rng(seed)
    animal = np.repeat(np.arange(animals), rng.integers(3, 8, animals))
    encounter = (pd.Series(animal).groupby(animal).cumcount() % 3).astype(str)
    labels = pd.DataFrame({"identity": animal.astype(str), "encounter": encounter})
    labels["site"] = rng.choice(["", "a", "b", "c"], len(animal))
    vectors = signal * rng.normal(size=(animals, 12))[animal] + rng.normal(size=(len(animal), 12))
    scores = np.asarray(cosine_scores(vectors))
    return scores.round(1) if rounded else scores, labels


def by_hand(scores, labels):
    """For each query, its top scores and the photos that have them: as a known animal, and as a newcomer."""
    for query, photo in labels.iterrows():
        own = labels["identity"] == photo["identity"]
        row = pd.Series(scores[query])
        known, new = row[~(own & (labels["encounter"] == photo["encounter"]))], row[~own]
        yield known.max(), known.index[known == known.max()], new.max(), new.index[new == new.max()]


def table_of(scores, labels):
    return lab.newcomer_table(scores, lab.protocols(labels)["cross_encounter"], labels["site"])


@pytest.mark.parametrize("rounded", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_the_table_is_that_of_a_plain_loop_and_its_auroc_is_scikit_learn_s(seed, rounded):
    scores, labels = draw(seed, rounded=rounded)
    table = table_of(scores, labels)
    known, known_tops, new, new_tops = zip(*by_hand(scores, labels), strict=True)
    for query, photo in labels.iterrows():
        row = table.iloc[query]
        assert row["right"] == pytest.approx((labels["identity"][known_tops[query]] == photo["identity"]).mean())
        residents = labels["site"][labels["identity"] != photo["identity"]] == photo["site"]
        expected = [residents[new_tops[query]].mean(), residents.mean()]
        if not (photo["site"] and residents.any()):
            expected = [np.nan] * 2
        assert [row["same_site"], row["chance_same_site"]] == pytest.approx(expected, nan_ok=True)
    area = roc_auc_score([1] * len(known) + [0] * len(new), known + new)
    assert lab.newcomer_auroc(table, 20).value == pytest.approx(area, abs=1e-12)


@pytest.mark.filterwarnings("ignore:y_pred contains classes not in y_true")
@pytest.mark.parametrize("seed", range(3))
def test_baks_and_baus_are_balanced_accuracies_at_thresholds_from_the_other_animals(seed):
    """With under ten animals, each is scored at the threshold of all the others."""
    scores, labels = draw(seed)
    known, known_tops, new, _ = zip(*by_hand(scores, labels), strict=True)
    known, new, truth = np.array(known, float), np.array(new, float), labels["identity"].to_numpy(str)
    named = truth[[tops[0] for tops in known_tops]]

    def accuracies(rows, threshold):
        return [
            balanced_accuracy_score(truth[rows], np.where(known >= threshold, named, "new")[rows]),
            balanced_accuracy_score(truth[rows], np.where(new < threshold, truth, "known")[rows]),
        ]

    def mean_by_animal(values, rows):
        return np.mean([values[truth == animal].mean() for animal in set(truth[rows])])

    def best_threshold(rows):
        levels = np.unique([known[rows], new[rows]])
        return max(
            (levels[1:] + levels[:-1]) / 2,
            key=lambda t: round(
                mean_by_animal((known >= t) & (named == truth), rows) * mean_by_animal(new < t, rows), 9
            ),
        )

    everyone = np.ones(len(truth), bool)
    table = table_of(scores, labels)
    assert lab.choose_threshold(table) == pytest.approx(best_threshold(everyone))
    thresholds = pd.Series(truth).map({animal: best_threshold(truth != animal) for animal in set(truth)}).to_numpy()
    rates = lab.newcomer_rates(table).mean()
    assert [rates["baks"], rates["baus"]] == pytest.approx(accuracies(everyone, thresholds))
    assert rates["known_as_new"] == pytest.approx(mean_by_animal(known < thresholds, everyone))


def test_one_animal_has_no_rates_since_no_other_could_choose_its_threshold():
    scores, labels = draw(0, animals=2)
    table = table_of(scores, labels.assign(encounter=labels["encounter"].where(labels["identity"] == "0", "0")))
    assert lab.newcomer_rates(table).empty
    assert np.isnan(lab.newcomer_auroc(table).low)


def test_a_model_that_ties_every_pair_notices_nobody():
    scores, labels = draw(0)
    table = table_of(np.ones_like(scores), labels)
    assert (lab.newcomer_auroc(table).value, lab.newcomer_rates(table)["baus"].max()) == (pytest.approx(0.5), 0)
    assert table["same_site"].tolist() == pytest.approx(table["chance_same_site"].tolist(), nan_ok=True)


def test_a_newcomer_s_shortlist_is_drawn_without_its_own_animal():
    scores, labels = draw(0, signal=9)

    def shortlist_of_one(rows, exclude):
        best = np.where(exclude, -np.inf, scores[rows]).max(axis=1, keepdims=True)
        return np.where(scores[rows] == best, best, -9)

    shortlisted = LazyMatrix(scores.shape, lambda rows: shortlist_of_one(rows, False), among=shortlist_of_one)
    pd.testing.assert_frame_equal(table_of(shortlisted, labels), table_of(scores, labels))


def test_matching_decays_with_time_only_if_the_coats_drift():
    animal, visit = np.divmod(np.arange(60), 6)
    days = np.array([0, 3, 20, 60, 200, 900.0])[visit]
    days[5] = np.nan
    labels = pd.DataFrame({"identity": animal.astype(str), "encounter": visit.astype(str), "site": ""})
    protocol = lab.protocols(labels)["cross_encounter"]
    same = np.equal.outer(animal, animal)
    lasting = lab.matches_by_gap(same * 1.0, protocol, days, 50)
    assert lasting["gap"].tolist() == ["1 to 7 days", "1 to 4 weeks", "1 to 3 months", "3 to 12 months", "over a year"]
    assert (lasting["top_match"].tolist(), lasting["n_identities"].tolist()) == ([1] * 5, [10, 10, 10, 10, 9])
    assert lasting["chance"].tolist() == pytest.approx([1 / 55] * 5)
    tied = lab.matches_by_gap(np.ones((60, 60)), protocol, days, 50)
    assert tied["top_match"].tolist() == pytest.approx(tied["chance"].tolist())
    drifting = same & (np.abs(days - days[:, None]) < 91)
    assert lab.matches_by_gap(drifting - 0.5 * same, protocol, days, 50)["top_match"].tolist() == [1, 1, 1, 0, 0]
