import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from helpers import edit, photos_of, write_photos
from jaguar_utils import audit
from jaguar_utils.imaging.variants import foreground, mirror
from jaguar_utils.measure import laterality, matrix
from jaguar_utils.measure.protocols import protocols
from jaguar_utils.measure.retrieval import ap_by_identity
from jaguar_utils.models.loading import load_model, missing_models
from jaguar_utils.models.matchers import sift, two_stage
from jaguar_utils.models.matchers.two_stage import calibrate, fit_curve, fit_fusion, shortlist
from jaguar_utils.photos.pictures import Pictures
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.study.loading import study_from_data

SHORTLIST, FUSION = "shortlist:thumbnail+sift", "fusion:thumbnail+sift"


def scores(name, photos, queries=foreground):
    model = load_model(name, photos.study)
    return np.asarray(model.score(model.embed(Pictures(photos, queries)), model.embed(Pictures(photos, foreground))))


def missing(name, study):
    return " ".join(missing_models(study.replace(models=[name])).get(name, []))


@pytest.fixture
def split(tmp_path):
    """cat0 and cat1 are scored. Half of cat1's photos lie outside the split, with cat2, cat3 and cat4."""

    def divide(table):
        scored = (table["identity"] == "cat0") | table["encounter"].isin(["e1-0"])
        return table.assign(split=np.where(scored, "test", "train"))

    return edit(write_photos(tmp_path / "photos", animals=5, encounters=2), divide)


def test_the_own_photo_takes_no_place_and_ties_enter_together():
    row, own = np.array([0.9, 0.1, 0.5, 0.7, 0.5, 0.2]), np.eye(6, dtype=bool)
    assert shortlist(row, own[0], 1).tolist() == [0, 3]
    assert shortlist(row, own[1], 2).tolist() == [0, 1, 3]
    assert shortlist(row, own[0], 2).tolist() == [0, 2, 3, 4]
    assert shortlist(row, own[0], 9).tolist() == [0, 1, 2, 3, 4, 5]


@pytest.mark.slow
@pytest.mark.parametrize("queries", [foreground, mirror])
def test_the_shortlist_is_reranked_and_the_rest_keep_the_global_order(manifest, queries, monkeypatch):
    monkeypatch.setattr(matrix, "BLOCK_ENTRIES", 100)
    monkeypatch.setattr(matrix, "MIN_ROWS", 1)
    photos = photos_of(manifest, shortlist=5)
    joined, overall, local = (scores(name, photos, queries) for name in (SHORTLIST, "thumbnail", "sift"))
    for q, row in enumerate(joined):
        others = sorted(set(range(len(row))) - {q}, key=lambda g: -overall[q, g])
        expected = sorted(others[:5], key=lambda g: -local[q, g]) + others[5:]
        assert (np.diff(row[expected]) < 0).all()


def test_the_shortlist_is_drawn_from_the_photos_that_are_ranked(tmp_path, monkeypatch):
    monkeypatch.setattr(matrix, "BLOCK_ENTRIES", 300)
    monkeypatch.setattr(matrix, "MIN_ROWS", 1)
    photos = photos_of(write_photos(tmp_path / "bursts", animals=3, encounters=3, burst=4), shortlist=3)
    overall, local = (scores(name, photos) for name in ("thumbnail", "sift"))
    model, rules = load_model(SHORTLIST, photos.study), protocols(photos.table)
    features = model.embed(Pictures(photos, foreground))
    joined = model.score(features, features)
    some = model.score(model.embed(Pictures(photos.take(range(5)), foreground)), features)
    across = rules["cross_encounter"]
    for exclude in map(np.asarray, (across.exclude, across.cross_flank(photos.table["side"]), rules["paper"].exclude)):
        ranked = np.where(exclude, -np.inf, overall)
        listed = ranked >= np.sort(ranked)[:, [-3]]
        expected = two_stage.rerank(overall.astype(float), np.where(listed, local, 0))
        np.testing.assert_allclose(np.asarray(matrix.as_ranked(joined, exclude))[~exclude], expected[~exclude])
        pd.testing.assert_series_equal(*(ap_by_identity(one, photos.identities, exclude) for one in (joined, expected)))
        rows, _ = matrix.sorted_block(some, slice(2, 5), exclude[2:5])
        np.testing.assert_allclose(rows[~exclude[2:5]], expected[2:5][~exclude[2:5]])
    # Under `paper` the bursts take most places, and what other rankings have matched changes nothing.
    assert np.asarray(across.exclude)[listed].mean() > 0.5
    np.testing.assert_allclose(np.asarray(joined)[~exclude], expected[~exclude])


def test_only_shortlisted_pairs_are_matched_and_the_plain_matcher_reuses_them(manifest, monkeypatch):
    match, calls = sift.match, []
    monkeypatch.setattr(sift, "match", lambda *pair: calls.append(1) or match(*pair))
    photos = photos_of(manifest, shortlist=3)
    scores(SHORTLIST, photos)
    assert len(calls) <= 32 * (3 + 1)
    scores("sift", photos)
    assert len(calls) == 32 * 33 / 2


def test_a_photo_is_matched_with_its_mirror_image_even_off_the_shortlist(manifest):
    def lopsided(frame):
        """Symmetric on the animal, so that a flip keeps its matches, and bright on one side, which a flip moves."""
        picture = np.maximum(foreground(frame), mirror(frame))
        picture[:, :10] = 255
        return picture

    def table(name):
        model = load_model(name, photos.study)
        plain, flipped = (model.embed(Pictures(photos, v)) for v in (lopsided, lambda f: lopsided(f)[:, ::-1]))
        # The gallery's other half faces the way that the queries do, so it fills their shortlists.
        both = Pictures(photos, lambda f: lopsided(f)[:, :: 1 if f.rgb.sum() % 2 else -1])
        off_list = np.diag(np.asarray(model.score(flipped, model.embed(both))))
        return laterality.mirror_table(
            model.score(plain, plain), model.score(flipped, plain), photos.identities
        ), off_list

    photos = photos_of(manifest, shortlist=1)
    (joined, off_list), (plain, expected) = table(SHORTLIST), table("sift")
    assert expected.min() > 0.01
    np.testing.assert_allclose(off_list, expected, atol=1e-8)
    np.testing.assert_allclose(joined[["own", "mirror"]], plain[["own", "mirror"]], atol=1e-8)
    calibrated = [laterality.mirror_calibrated(found, 10).value for found in (joined, plain)]
    assert calibrated[0] == pytest.approx(calibrated[1], abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("name", [SHORTLIST, FUSION])
def test_the_order_of_the_photos_changes_no_score(split, name):
    shutil.copy(split.parent / "0-0-0.png", split.parent / "0-1-0.png")
    photos = photos_of(split, split="test", shortlist=2)
    order = np.random.default_rng(0).permutation(len(photos))
    shuffled = replace(photos, table=photos.table.iloc[order], sources=tuple(photos.sources[i] for i in order))
    np.testing.assert_array_equal(scores(name, shuffled), scores(name, photos)[np.ix_(order, order)])


def test_the_curve_finds_the_probability_and_never_ties():
    rng = np.random.default_rng(0)
    raw = rng.random(20_000).astype(np.float32)
    curve = fit_curve(raw, rng.random(len(raw)) < raw**2)
    grid = np.linspace(0.05, 0.95, 19)
    np.testing.assert_allclose(curve(grid), grid**2, atol=0.04)
    wide = curve(np.linspace(-2, 3, 100_001))
    assert (np.diff(wide) > 0).all()
    assert 0 < wide[0] < wide[-1] < 1


def test_fusion_follows_the_score_that_tells_identity():
    rng = np.random.default_rng(0)
    same = rng.random(5000) < 0.3
    noise, signal = 100 * rng.normal(size=5000), 0.01 * (same + rng.normal(0, 0.1, 5000))
    for first, second in ((noise, signal), (signal, noise)):
        fused = fit_fusion(first, second, same)(first, second)
        assert np.quantile(fused[same], 0.01) > np.quantile(fused[~same], 0.99)


@pytest.mark.slow
@pytest.mark.parametrize("named", [False, True], ids=["outside the split", "calibration manifest"])
def test_scored_identities_never_enter_the_calibration(split, named, monkeypatch):
    seen = []
    monkeypatch.setattr(two_stage, "calibrate", lambda stages, photos: seen.append(photos) or calibrate(stages, photos))
    other = edit(shutil.copy(split, split.with_name("other.csv")), lambda table: table.replace("cat1", "CAT1"))
    photos = photos_of(split, split="test", shortlist=4, calibration=other if named else None)
    before = scores(FUSION, photos)
    assert [set(used.identities) for used in seen] == [{"cat2", "cat3", "cat4"}]

    # The scored animals' other photos have no say in the scores, and a calibration animal's have.
    shutil.copy(split.parent / "1-1-1.png", split.parent / "1-1-0.png")
    np.testing.assert_array_equal(scores(FUSION, photos), before)
    shutil.copy(split.parent / "2-1-1.png", split.parent / "2-1-0.png")
    assert not np.array_equal(scores(FUSION, photos), before)


@pytest.mark.parametrize("named", [False, True])
def test_the_calibration_leaves_out_the_split_that_is_scored_by_default(split, named):
    photos = two_stage.calibration_photos(study_from_data(split, calibration=split if named else None))
    assert set(photos.identities) == {"cat2", "cat3", "cat4"}


def test_a_fusion_refuses_its_calibration_animals_under_any_name(split):
    model = load_model(FUSION, study_from_data(split, split="test"))
    with pytest.raises(UserError, match="photo of 'cat2', and is also being scored"):
        model.embed(Pictures(photos_of(split, split="train"), foreground))
    renamed = edit(shutil.copy(split, split.with_name("other.csv")), lambda t: t.assign(identity="x" + t["identity"]))
    with pytest.raises(UserError, match=r"other\.csv, row 2: .*'xcat0'"):
        scores(FUSION, photos_of(split, split="test", calibration=renamed))


def test_a_fusion_with_nothing_to_calibrate_on_says_so(split, monkeypatch):
    assert missing(FUSION, study_from_data(split, split="test")) == missing(SHORTLIST, study_from_data(split)) == ""
    for settings in ({"split": "all"}, {"split": "train"}, {"split": "all", "calibration": split}):
        assert "under `calibration`" in missing(FUSION, study_from_data(split, **settings))
        with pytest.raises(UserError, match="under `calibration`"):
            load_model(FUSION, study_from_data(split, **settings))
    with pytest.raises(UserError, match=r"every shortlisted pair .* Raise `shortlist`"):
        scores(FUSION, photos_of(split, split="test", shortlist=1))
    monkeypatch.setattr(two_stage, "study_manifest", lambda study: pytest.fail("would download"))
    competition = study_from_data(split, split="train").replace(data="kaggle:jaguar-re-id")
    assert "under `calibration`" in missing(FUSION, competition)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("shortlist:thumbnail", "must name a global model and a matcher"),
        ("fusion:+sift", "must name a global model and a matcher"),
        ("shortlist:sift+thumbnail", "'sift' cannot pick the shortlist"),
        ("shortlist:fusion:vlad+sift+sift", "cannot pick the shortlist"),
        ("shortlist:thumbnail+sfit", "Did you mean 'sift'"),
    ],
)
def test_a_wrong_name_is_explained(name, message):
    assert message in missing(name, study_from_data("unread.csv"))
    with pytest.raises(UserError, match=message):
        load_model(name, study_from_data("unread.csv"))


def test_what_either_stage_lacks_is_passed_on(tmp_path):
    (tmp_path / "a+b").mkdir()
    found = missing(f"shortlist:{tmp_path}/a+b+loftr", study_from_data("unread.csv", checkpoints={"loftr": tmp_path}))
    assert "a+b: a model needs config.json" in found and "has no loftr_outdoor.ckpt" in found


@pytest.mark.slow
def test_the_audit_takes_composites(split):
    table = audit(split, ["sift", SHORTLIST, FUSION], split="test").query("protocol == 'paper'").set_index("model")
    assert table["score"].tolist() == ["matches", "reranked", "fused"]
    assert set(table["kind"]) == {"hand-made"}
    # All six photos fit on the shortlist.
    columns = ["mirror_similarity", "mirror_calibrated"]
    pd.testing.assert_series_equal(table.loc[SHORTLIST, columns], table.loc["sift", columns], check_names=False)
    assert table.loc[FUSION, "map_foreground"] > table.loc[FUSION, "chance_map"]
