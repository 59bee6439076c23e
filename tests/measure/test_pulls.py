import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from jaguar_utils.measure import pulls
from jaguar_utils.measure.protocols import protocols
from jaguar_utils.measure.pulls import draw_pastes, pull_table
from jaguar_utils.measure.statistics import animals_needed, ratio_interval

ANIMAL = np.arange(12).repeat(12)
ENCOUNTER = np.arange(48).repeat(3)
SITE = np.arange(24).repeat(6)
PROTOCOLS = protocols(pd.DataFrame({"identity": ANIMAL, "encounter": ENCOUNTER, "site": SITE}).astype(str))
ACROSS = PROTOCOLS["cross_encounter"]
PASTES = draw_pastes(ACROSS)


def alike(rng, *groupings):
    """Scores between all photos, which are higher within each of these groupings."""
    vectors = sum(rng.normal(size=(144, 16))[grouping] for grouping in (*groupings, np.arange(144)))
    return vectors @ vectors.T


@pytest.mark.parametrize("seed", range(3))
def test_every_animal_is_pasted_and_lends_equally_often_and_never_to_itself(seed):
    sizes = np.random.default_rng(seed).integers(2, 30, 7)
    who = np.arange(7).repeat(sizes)
    pastes = draw_pastes(protocols(pd.DataFrame({"identity": who, "encounter": "", "site": ""}))["paper"], seed)
    assert (
        np.bincount(who[pastes.animal]).tolist() == np.bincount(who[pastes.scene]).tolist() == [2 * len(who) // 7] * 7
    )
    assert (who[pastes.animal] != who[pastes.scene]).all()
    assert len(set(pastes.animal)) == sizes.clip(max=2 * len(who) // 7).sum()


def test_the_pulls_are_scikit_learn_s_ap_among_everyone_else(monkeypatch):
    monkeypatch.setattr(pulls, "CONTROLS", 0)
    monkeypatch.setattr(pulls, "expected_ap", lambda ranked, matches: 0)
    scores = np.random.default_rng(0).integers(30, size=(len(PASTES.animal), 144))
    rows = []
    for row, *pair in zip(scores, PASTES.animal, PASTES.scene, strict=True):
        others = ~np.isin(ANIMAL, ANIMAL[pair])
        own, theirs = ((ANIMAL[photo] == ANIMAL) & (ENCOUNTER[photo] != ENCOUNTER) for photo in pair)
        ranked = others | own | theirs
        rows.append(
            [average_precision_score(right[right | others], row[right | others]) for right in (own, theirs)]
            + [own[ranked][row[ranked] == row[ranked].max()].mean()]
        )
    plain = pd.DataFrame(rows)
    table = pull_table(scores, PASTES, ACROSS)
    for column, photos in enumerate((PASTES.animal, PASTES.scene, PASTES.animal)):
        expected = plain[column].groupby(ANIMAL[photos].astype(str)).mean()
        assert table.iloc[:, column].to_dict() == pytest.approx(expected.to_dict())


def test_bursts_ties_and_photos_that_resemble_everything_are_no_pull():
    rng = np.random.default_rng(0)
    means = []
    for _ in range(12):
        scores = (alike(rng, ENCOUNTER)[PASTES.animal] + 30 * rng.random(12)[ANIMAL] ** 4) // 8
        means.append(pull_table(scores, PASTES, ACROSS).mean())
    assert pd.DataFrame(means).mean()[:2].tolist() == pytest.approx([0, 0], abs=0.01)


def test_each_pull_follows_its_own_cue():
    scores = alike(np.random.default_rng(0), ANIMAL)
    animal, scene = (pull_table(scores[photos], PASTES, ACROSS).mean() for photos in (PASTES.animal, PASTES.scene))
    assert min(animal["animal_pull"], scene["scene_pull"]) > 0.3
    assert [animal["scene_pull"], scene["animal_pull"]] == pytest.approx([0, 0], abs=0.04)


def test_at_a_new_site_the_resident_s_photos_from_there_still_pull():
    scores = alike(np.random.default_rng(0), SITE)[PASTES.scene]
    assert pull_table(scores, PASTES, PROTOCOLS["cross_site"], ACROSS)["scene_pull"].mean() > 0.15


@pytest.mark.parametrize("spread", [0.1, 0.2])
def test_as_many_animals_as_are_needed_give_the_interval_that_was_asked_for(spread):
    rng = np.random.default_rng(0)

    def drawn(animals):
        scene, animal = rng.normal([[0.1], [0.2]], spread, (2, animals))
        return pd.Series(scene), pd.Series(scene + animal)

    needed = int(animals_needed(*drawn(2000), 0.1))
    intervals = [ratio_interval(*drawn(needed), 300) for _ in range(30)]
    assert np.mean([(one.high - one.low) / 2 for one in intervals]) == pytest.approx(0.1, rel=0.15)
