from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from helpers import blank_backgrounds, blocks, body, edit, entries, sklearn_map, write_photos
from jaguar_utils import audit

PROMISED = """model protocol n_queries chance_map map_full map_foreground map_silhouette map_bg_silhouette map_inpainted
bg_fg bg_fg_low bg_fg_high bg_sil_fg bg_fg_corrected bg_fg_corrected_low bg_fg_corrected_high mirror_similarity
mirror_calibrated mirror_query_ratio danger_rate map_same_flank map_cross_flank"""


def pixels(frames):
    """Reads the layout of whatever it is shown."""
    shown = frames[:, 7::14, 7::14].astype(float)
    return np.where(shown > 15, shown - 133, 0).reshape(len(frames), -1)


def flip_blind(frames):
    return pixels(frames) + pixels(frames[:, :, ::-1])


def rows(manifest, embed=pixels, **options):
    return audit(manifest, {"mine": embed}, **options).set_index("protocol")


def test_every_promised_column_is_filled_under_all_three_protocols(manifest):
    table = audit(manifest, ["colour-histogram"])
    assert table["protocol"].tolist() == ["paper", "cross_encounter", "cross_site"]
    assert table[PROMISED.split()].notna().all(axis=None)
    assert "mirror_calibrated_silhouette" not in table


def test_a_table_in_place_of_a_path_is_explained(manifest):
    with pytest.raises(ValueError, match="not a DataFrame"):
        audit(pd.read_csv(manifest))


def test_the_table_equals_a_plain_program_s(manifest):
    labels = pd.read_csv(manifest)
    who, encounter, side = (labels[name].tolist() for name in ("identity", "encounter", "side"))
    weights = np.random.default_rng(0).normal(size=(32 * 32 * 3, 4))

    def weak(frames):
        return pixels(frames) @ weights

    def vectors(make):
        shown = [Image.fromarray(make(np.asarray(Image.open(manifest.parent / name)))) for name in labels["path"]]
        found = weak(np.stack([picture.resize((448, 448), Image.Resampling.BICUBIC) for picture in shown]))
        return found / np.linalg.norm(found, axis=1, keepdims=True)

    def mean_ap(queries, gallery, also=lambda q, g: False):
        return sklearn_map(queries @ gallery.T, who, lambda q, g: encounter[q] == encounter[g] or also(q, g))

    inside = body()[..., None]
    full, hole = vectors(lambda photo: photo), vectors(lambda photo: photo * ~inside)
    cut, flipped = vectors(lambda photo: photo * inside), vectors(lambda photo: np.fliplr(photo * inside))
    mirror, others = (cut * flipped).sum(axis=1), np.not_equal.outer(who, who)
    stranger = (cut @ cut.T)[others].mean()
    expected = {
        "map_full": mean_ap(full, full),
        "map_foreground": mean_ap(cut, cut),
        "bg_sil_fg": mean_ap(hole, hole) / mean_ap(cut, cut),
        "mirror_query_ratio": mean_ap(flipped, cut) / mean_ap(cut, cut),
        "mirror_similarity": mirror.mean(),
        "mirror_calibrated": (mirror.mean() - stranger) / (1 - stranger),
        "danger_rate": (np.where(others, cut @ cut.T, -1).max(axis=1) > mirror).mean(),
        "map_same_flank": mean_ap(cut, cut, lambda q, g: side[q] != side[g]),
        "map_cross_flank": mean_ap(cut, cut, lambda q, g: who[q] == who[g] and side[q] == side[g]),
        "map_opposite_flank": mean_ap(cut, cut, lambda q, g: side[q] == side[g]),
    }
    assert rows(manifest, weak).loc["cross_encounter", list(expected)].to_dict() == pytest.approx(expected, abs=1e-5)


def test_a_scene_that_belongs_to_the_animal_is_told_from_one_that_belongs_to_the_burst(tmp_path):
    home, bursts = (rows(write_photos(tmp_path / of, animals=8, scene=of)) for of in ("animal", "encounter"))
    assert home.loc["cross_encounter", "map_inpainted"] == 1
    assert bursts.loc["paper", "bg_fg_corrected_low"] > 0
    assert abs(bursts.loc["cross_encounter", "bg_fg_corrected"]) < 0.15


def test_a_pattern_reader_is_told_from_a_model_that_is_blind_to_flips(manifest):
    reader, blind = (rows(manifest, embed, controls=True).loc["paper"] for embed in (pixels, flip_blind))
    assert abs(reader["mirror_calibrated"]) < 0.2
    assert reader["mirror_query_ratio"] < 0.7
    assert reader["map_same_flank"] == 1 > 2 * reader["map_cross_flank"]
    assert blind[["mirror_calibrated", "mirror_query_ratio", "danger_rate"]].tolist() == pytest.approx([1, 1, 0])


def test_what_the_labels_cannot_give_is_empty_with_the_reason(manifest):
    table = rows(edit(manifest, lambda table: table.query("side == 'left'").drop(columns=["encounter", "site"])))
    assert table.index.tolist() == ["paper"]
    assert table.loc["paper", ["map_same_flank", "map_cross_flank"]].isna().tolist() == [False, True]
    assert "no identity shows both sides" in table.loc["paper", "notes"]
    assert any("no cross_encounter protocol" in note for note in table.attrs["notes"])


def test_blank_backgrounds_give_laterality_and_no_ratio(manifest):
    before, after = rows(manifest).loc["paper"], rows(blank_backgrounds(manifest)).loc["paper"]
    assert after[["map_inpainted", "bg_fg", "bg_sil_fg", "bg_fg_corrected"]].isna().all()
    assert after["mirror_similarity"] == before["mirror_similarity"]
    assert "background is blank in 32 of 32" in after["notes"]


def test_the_order_of_rows_changes_nothing(manifest):
    before = audit(manifest, "thumbnail,sift")
    edit(manifest, lambda table: table.sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(audit(manifest, "thumbnail,sift"), before)


def test_a_changed_photo_is_the_only_one_recomputed(manifest):
    before = audit(manifest, "thumbnail")
    stored = {step: entries(step) for step in ("frames", "fills", "features")}
    Image.fromarray(blocks(9)).save(manifest.parent / "0-0-0.png")
    after = audit(manifest, "thumbnail")
    # Five variants change. The silhouette does not.
    assert [len(entries(step).items() - old.items()) for step, old in stored.items()] == [1, 1, 5]
    assert after["map_full"][0] < before["map_full"][0]


def test_a_function_s_answers_are_never_stored(manifest):
    assert not rows(manifest)["map_full"].equals(rows(manifest, flip_blind)["map_full"])
    assert entries("features") == {}


@pytest.mark.parametrize(
    ("embed", "message"),
    [
        (lambda frames: frames.mean(axis=(1, 2, 3)), "one vector a picture"),
        (lambda frames: np.ones((1, 4)), "one vector a picture"),
        (lambda frames: np.full((len(frames), 4), np.nan), "NaN"),
        (lambda frames: "words", "array of numbers"),
    ],
)
def test_a_function_that_does_not_give_vectors_is_named(manifest, embed, message):
    with pytest.raises(ValueError, match=f"'mine'.*{message}"):
        rows(manifest, embed)


@pytest.mark.parametrize(
    ("name", "written", "default"),
    [
        ("inpainter", "patches", "telea"),
        ("seed", 7, 0),
        ("device", "cpu", "auto"),
        ("skip_bad", True, False),
        ("precision", "mixed", "full"),
    ],
)
def test_an_argument_wins_over_the_study_even_if_it_equals_the_default(tmp_path, monkeypatch, name, written, default):
    (file := tmp_path / "study.yml").write_text(f"data: photos\n{name}: {written}")
    monkeypatch.setattr("jaguar_utils.api.run_audit", run := Mock())
    run.return_value.table, run.return_value.photos.manifest.skipped = pd.DataFrame(), ()
    for given in ({name: default}, {}, {name: None}):
        audit(file, **given)
    assert [getattr(call.args[0], name) for call in run.call_args_list] == [default, written, written]


def test_seed_0_gives_the_table_of_seed_0_whatever_the_study_says(manifest):
    (file := manifest.with_name("study.yml")).write_text("data: manifest.csv\nseed: 7")
    given, kept = audit(file, "thumbnail", seed=0), audit(file, "thumbnail")
    pd.testing.assert_frame_equal(given, audit(manifest, "thumbnail"))
    assert not given.equals(kept)
