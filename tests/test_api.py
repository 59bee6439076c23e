from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from helpers import edit, write_photos
from jaguar_utils import audit, lab

PROMISED = """model protocol n_queries chance_map map_full map_foreground map_silhouette map_bg_silhouette map_inpainted
bg_fg bg_fg_low bg_fg_high bg_sil_fg bg_fg_corrected bg_fg_corrected_low bg_fg_corrected_high mirror_similarity
mirror_calibrated mirror_query_ratio danger_rate map_same_flank map_cross_flank"""


@pytest.fixture
def few(tmp_path):
    return write_photos(tmp_path / "few", animals=3, encounters=2, burst=1)


def test_a_function_is_given_whole_frames_and_is_labelled_by_its_name(few):
    given = set()

    def mean_colour(frames):
        given.add((frames.shape[1:], frames.dtype.name))
        return frames[:, ::16, ::16].mean(axis=(1, 2))

    assert set(audit(few, [mean_colour])["model"]) == {"mean_colour"}
    assert given == {((448, 448, 3), "uint8")}


@pytest.mark.parametrize("models", [[], "sift,sift"])
def test_no_model_or_a_repeated_one_is_refused(models):
    with pytest.raises(ValueError, match="at least one model, and each only once"):
        audit("photos", models)


def test_every_promised_column_is_filled_under_all_three_protocols(manifest):
    table = audit(manifest, ["colour-histogram"])
    assert table["protocol"].tolist() == ["paper", "cross_encounter", "cross_site"]
    assert table[PROMISED.split()].notna().all(axis=None)
    assert "mirror_calibrated_silhouette" not in table


@pytest.mark.parametrize(
    ("embed", "message"),
    [
        (lambda frames: frames.mean(axis=(1, 2, 3)), "one vector a picture"),
        (lambda frames: np.ones((1, 4)), "one vector a picture"),
        (lambda frames: np.full((len(frames), 4), np.nan), "NaN"),
        (lambda frames: "words", "array of numbers"),
    ],
)
def test_a_function_that_does_not_give_vectors_is_named(few, embed, message):
    with pytest.raises(ValueError, match=f"'mine'.*{message}"):
        audit(few, {"mine": embed})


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
    run.return_value.issues = []
    for given in ({name: default}, {}, {name: None}):
        audit(file, **given)
    assert [getattr(call.args[0], name) for call in run.call_args_list] == [default, written, written]


@pytest.mark.slow
def test_seed_0_gives_the_table_of_seed_0_whatever_the_study_says(few):
    (file := few.with_name("study.yml")).write_text("data: manifest.csv\nseed: 7")
    given, kept = audit(file, "thumbnail", seed=0), audit(file, "thumbnail")
    pd.testing.assert_frame_equal(given, audit(few, "thumbnail"))
    assert not given.equals(kept)


@pytest.mark.slow
def test_a_changed_study_is_audited_as_its_file_would_be(manifest):
    (file := manifest.with_name("study.yml")).write_text("data: manifest.csv\nresamples: 100")
    changed = audit(lab.load_study(file).replace(dilation=20, seed=7), "thumbnail", seed=0)
    file.write_text("data: manifest.csv\nresamples: 100\ndilation: 20")
    pd.testing.assert_frame_equal(changed, audit(file, "thumbnail"))


def test_a_study_s_models_are_used_unless_others_are_given(few):
    (file := few.with_name("study.yml")).write_text("data: manifest.csv\nmodels: thumbnail\nresamples: 10")
    assert set(audit(file)["model"]) == set(audit(lab.load_study(file))["model"]) == {"thumbnail"}
    assert set(audit(file, "colour-histogram")["model"]) == {"colour-histogram"}


@pytest.mark.slow
@pytest.mark.parametrize(("split", "queries"), [(None, 4), ("", 6)])
def test_the_test_side_is_scored_unless_all_is_asked_for_and_the_settings_repeat_that(few, tmp_path, split, queries):
    edit(few, lambda table: table.assign(split=["train"] * 2 + ["test"] * 4))
    first = audit(few, "thumbnail", split=split, out=tmp_path / "out")
    assert first["n_queries"][0] == audit(tmp_path / "out/audit-settings.yml")["n_queries"][0] == queries
