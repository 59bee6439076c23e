import numpy as np
import pandas as pd
import pytest
from PIL import Image

from helpers import ROOT, blank_backgrounds, blocks, body, edit, entries, sklearn_map, write_photos
from jaguar_utils import audit, lab
from jaguar_utils.auditing import diagnostics, measures


def pixels(frames):
    """Reads the layout of whatever it is shown."""
    step = frames.shape[1] // 32
    shown = frames[:, step // 2 :: step, step // 2 :: step].astype(float)
    return np.where(shown > 15, shown - 133, 0).reshape(len(frames), -1)


def flip_blind(frames):
    return pixels(frames) + pixels(frames[:, :, ::-1])


@pytest.fixture
def rows(quick_audit):
    def run(manifest, embed=pixels, **options):
        return quick_audit(manifest, {"mine": embed}, **options).set_index("protocol")

    return run


@pytest.fixture
def few(tmp_path):
    return write_photos(tmp_path / "few", animals=3, encounters=2)


def test_bg_fg_is_a_ratio_of_means_and_not_a_mean_of_ratios():
    ap = pd.DataFrame({"foreground": [1, 0.2], "inpainted": [0.1, 0.2], "bg_silhouette": [0.4, 0.2]})
    ratios = measures.background_ratios(ap, resamples=100, seed=0)
    assert (ratios["bg_fg"].value, ratios["bg_sil_fg"].value) == pytest.approx((0.25, 0.5))


def test_the_table_equals_a_plain_program_s(rows, manifest):
    labels = pd.read_csv(manifest)
    who, encounter, side = (labels[name].tolist() for name in ("identity", "encounter", "side"))
    weights = np.random.default_rng(0).normal(size=(32 * 32 * 3, 4))

    def weak(frames):
        return pixels(frames) @ weights

    def vectors(make):
        shown = [Image.fromarray(make(np.asarray(Image.open(manifest.parent / name)))) for name in labels["path"]]
        found = weak(np.stack([picture.resize((96, 96), Image.Resampling.BICUBIC) for picture in shown]))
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


@pytest.mark.slow
def test_a_scene_that_belongs_to_the_animal_is_told_from_one_that_belongs_to_the_burst(rows, tmp_path):
    home = rows(write_photos(tmp_path / "home", encounters=2, scene="animal"))
    bursts = audit(write_photos(tmp_path / "bursts", animals=8), {"mine": pixels}).set_index("protocol")
    assert home.loc["cross_encounter", "map_inpainted"] == 1
    assert bursts.loc["paper", "bg_fg_corrected_low"] > 0
    assert abs(bursts.loc["cross_encounter", "bg_fg_corrected"]) < 0.15


@pytest.mark.slow
def test_a_pattern_reader_is_told_from_a_model_that_is_blind_to_flips(rows, manifest):
    reader, blind = (rows(manifest, embed, controls=True).loc["paper"] for embed in (pixels, flip_blind))
    assert abs(reader["mirror_calibrated"]) < 0.2
    assert reader["mirror_query_ratio"] < 0.7
    assert reader["map_same_flank"] == 1 > 2 * reader["map_cross_flank"]
    assert blind[["mirror_calibrated", "mirror_query_ratio", "danger_rate"]].tolist() == pytest.approx([1, 1, 0])


def test_what_the_labels_cannot_give_is_empty_with_the_reason(rows, manifest):
    table = rows(edit(manifest, lambda table: table.query("side == 'left'")[::2].drop(columns=["encounter", "site"])))
    assert table.index.tolist() == ["paper"]
    assert table.loc["paper", ["map_same_flank", "map_cross_flank"]].isna().tolist() == [False, True]
    assert "no animal shows both sides" in table.loc["paper", "notes"]
    assert any("no results with bursts left out" in note for note in table.attrs["notes"])


@pytest.mark.slow
def test_blank_backgrounds_give_laterality_and_no_ratio(rows, few):
    before, after = rows(few).loc["paper"], rows(blank_backgrounds(few)).loc["paper"]
    assert after[["map_inpainted", "bg_fg", "bg_sil_fg", "bg_fg_corrected"]].isna().all()
    assert after["mirror_similarity"] == before["mirror_similarity"]
    assert "background is blank in 12 of 12" in after["notes"]


@pytest.mark.slow
def test_the_order_of_rows_changes_nothing(quick_audit, few):
    before = quick_audit(few, "thumbnail,sift")
    edit(few, lambda table: table.sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(quick_audit(few, "thumbnail,sift"), before)


@pytest.mark.cold_store
@pytest.mark.slow
def test_a_changed_photo_is_the_only_one_recomputed(quick_audit, few):
    before = quick_audit(few, "thumbnail")
    stored = {step: entries(step) for step in ("frames", "fills", "features")}
    Image.fromarray(blocks(9)).save(few.parent / "0-0-0.png")
    after = quick_audit(few, "thumbnail")
    frames, fills, features = (len(entries(step).items() - old.items()) for step, old in stored.items())
    # Seven variants change, and the silhouette does not. So may the pasted pictures, whose light all photos decide.
    assert (frames, fills) == (1, 1)
    assert 7 <= features <= 7 + 24
    assert after["map_full"][0] < before["map_full"][0]


@pytest.mark.slow
def test_a_function_s_answers_are_never_stored(rows, few):
    assert not rows(few)["map_full"].equals(rows(few, flip_blind)["map_full"])
    assert entries("features") == {}


@pytest.mark.slow
def test_the_corrected_ratio_is_0_with_the_scene_dial_and_rises_with_it():
    model, found = lab.planted_models()["coat and scene reader"], []
    for dial in (0, 0.5, 1):
        photos = lab.open_photos(lab.load_study("demo", simulation={"scene": dial}))
        protocol, nulls = lab.protocols(photos.table)["cross_encounter"], []
        for name in ("inpainted", "foreground"):
            features = model.embed(lab.Pictures(photos, lab.variants(photos.study)[name]))
            nulls.append(lab.permutation_test(model.score(features, features), protocol))
        found.append(lab.corrected_ratio(*nulls))
    assert found[0].low < 0 < min(found[0].high, found[2].low)
    assert found[0].value < found[1].value < found[2].value


def test_the_guide_describes_every_column():
    guide = (ROOT / "book/guide/reference/diagnostics.md").read_text("utf-8")
    names = [name for name in (*diagnostics.COLUMNS, *diagnostics.CONTROL_COLUMNS) if name[-4:] not in ("_low", "high")]
    stems = {name: name.removesuffix("_foreground") for name in names}  # the guide explains that ending once
    assert [name for name in names if f"`{name}`" not in guide and f"`{stems[name]}`" not in guide] == []
