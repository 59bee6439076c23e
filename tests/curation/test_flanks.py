import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from tiny_backbone import save_tiny_dinov2

from helpers import ROOT, edit, photos_of
from jaguar_utils import audit, lab
from jaguar_utils.curation import flanks
from jaguar_utils.curation.flanks import facing_signs, label_sides, stored_directions
from jaguar_utils.curation.splits import split_manifest
from jaguar_utils.imaging.dinov2 import load_dinov2
from jaguar_utils.imaging.facing import describe_facing, token_moments
from jaguar_utils.runtime.devices import free_memory

FACING, UPRIGHT = stored_directions()
OTHER = np.linalg.svd([FACING, UPRIGHT])[2][2]  # at right angles to both
SIGNS = np.resize([1, 1, -1, -1], 32)  # as in `write_photos`, but the other way round
NONE = 0 * SIGNS
DATA = ROOT.parent / "shared" / "data"
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def moments(signs, direction=FACING, upright=1.0):
    noise = np.random.default_rng(0).normal(0, 0.6, (len(signs), 2, len(FACING)))
    down = np.broadcast_to(upright, len(signs))
    return 20 * np.stack([np.outer(signs, direction), np.outer(down, UPRIGHT)], axis=1) + noise


def labelled(given, found, identities=None):
    sides = flanks.NAMES[given]
    table = pd.DataFrame({"side": sides, "side_source": np.where(sides == "", "", "given")})
    identities = np.arange(len(table)) // 8 if identities is None else identities
    table, issues = label_sides(table.assign(row=table.index, name="photo", identity=identities), found)
    return table, {issue.kind: issue.rows for issue in issues}


def test_a_flip_negates_the_horizontal_moment_and_keeps_the_vertical_one():
    rng = np.random.default_rng(0)
    tokens, cover = rng.normal(size=(2, 4, 5, 3)), rng.random((4, 5))
    across, down = token_moments(tokens, cover)
    assert token_moments(tokens[::-1], cover[:, ::-1]) == pytest.approx(np.array([-across, down]), abs=1e-6)
    # A head at the right end of a body one patch high, and so at the left end of its mirror image.
    head = np.array([[[[0.0], [0], [1]]], [[[1], [0], [0]]]])
    assert token_moments(head, np.ones((1, 3))).tolist() == [[1], [0]]


@pytest.mark.parametrize("signs", [SIGNS, NONE + 1, NONE - 1, SIGNS[1:3]], ids=["both", "right", "left", "two"])
def test_the_stored_direction_gives_the_sign_even_if_all_face_one_way(signs):
    direction = 0.7 * FACING + 0.7 * OTHER
    assert facing_signs(moments(signs, direction), 0 * signs).tolist() == signs.tolist()


def test_views_from_the_front_and_from_above_get_no_side():
    front, above = np.arange(32) < 4, np.arange(32) >= 26
    found = facing_signs(moments(SIGNS * ~front, upright=~above), NONE)
    assert found.tolist() == (SIGNS * ~front * ~above).tolist()


@pytest.mark.parametrize(
    "found",
    [moments(NONE), moments(SIGNS, OTHER), moments(SIGNS, upright=0), moments(SIGNS * (np.arange(32) < 6))],
    ids=["no direction", "another direction", "from above", "mostly fronts"],
)
def test_a_set_with_no_facing_direction_gets_no_side(found):
    table, issues = labelled(NONE, found)
    assert ({*table["side"], *table["side_source"]}, list(issues)) == ({""}, ["no_facing_direction"])


@pytest.mark.parametrize("turn", [1, -1])
def test_ten_given_sides_vouch_for_a_direction_that_the_stored_one_does_not(turn):
    found = moments(SIGNS, turn * OTHER)
    assert facing_signs(found, SIGNS * (np.arange(32) < 10)).tolist() == SIGNS.tolist()
    assert not facing_signs(found, SIGNS * (np.arange(32) < 9)).any()


def test_a_given_side_wins_and_is_flagged_if_the_picture_contradicts_it():
    given = np.concatenate([-SIGNS[:1], SIGNS[1:8], NONE[8:]])
    table, issues = labelled(given, moments(SIGNS))
    assert table["side"].tolist() == ["left", *flanks.NAMES[SIGNS[1:]]]
    assert table["side_flag"].tolist() == ["looks right"] + [""] * 31
    assert table["side_source"].tolist() == ["given"] * 8 + ["inferred"] * 24
    assert issues == {"sides_inferred": tuple(range(8, 32)), "sides_contradicted": (0,)}


def test_sides_that_are_all_given_the_other_way_round_are_followed_with_a_note():
    table, issues = labelled(-SIGNS * (np.arange(32) < 4), moments(SIGNS))
    assert (table["side"].tolist(), "sides_swapped" in issues) == (flanks.NAMES[-SIGNS].tolist(), True)


def test_nothing_is_inferred_where_the_pictures_and_the_given_sides_are_unrelated():
    table, issues = labelled(np.where(np.arange(32) < 16, 1, 0), moments(SIGNS))
    assert ((table["side"] == "").sum(), "sides_unrelated" in issues) == (16, True)


def test_one_odd_photo_among_animals_seen_from_one_side_gives_no_cross_flank_result():
    signs = np.repeat([1, -1, 1, -1], 8)
    signs[3] = -1
    table, _ = labelled(NONE, moments(signs))
    assert table.index[table["side"] == ""].tolist() == [3]
    assert label_sides(table, moments(signs))[0]["side"].equals(table["side"])  # as when photos.csv is audited


def test_an_animal_that_is_well_seen_from_both_sides_keeps_them_among_many_that_are_not():
    signs = np.repeat([1, -1] + [1] * 48, 4)
    assert labelled(0 * signs, moments(signs))[0]["side"].tolist() == flanks.NAMES[signs].tolist()


def test_four_in_five_are_a_majority():
    assert "sides_swapped" in labelled(np.r_[-SIGNS[:4], SIGNS[4], NONE[5:]], moments(SIGNS))[1]
    assert len(labelled(np.r_[-SIGNS[:2], SIGNS[2:10], NONE[10:]], moments(SIGNS))[1]["sides_inferred"]) == 22


@pytest.fixture
def seeing(monkeypatch, shared_store):
    """In place of the network: the side that `write_photos` gave each photo."""

    def true_moments(sources, settings):
        return moments([2 * (int(source.photo.name.split("-")[1]) % 2) - 1 for source in sources])

    monkeypatch.setattr(flanks, "frame_moments", true_moments)


@pytest.mark.slow
def test_inferred_sides_give_the_labelled_results_and_are_marked_everywhere(seeing, manifest, tmp_path):
    given = audit(manifest, "thumbnail")
    edit(manifest, lambda table: table.drop(columns="side"))
    found = audit(manifest, "thumbnail", out=tmp_path / "out")
    pd.testing.assert_frame_equal(found.filter(like="_flank"), given.filter(like="_flank"))
    assert (found["n_inferred_sides"].tolist(), given["n_inferred_sides"].sum()) == ([32] * 3, 0)
    assert found["notes"].str.contains("model-labelled").all()
    assert "(model-labelled sides)" in (tmp_path / "out/report.html").read_text("utf-8")
    again = photos_of(tmp_path / "out/photos.csv", infer_sides=False)
    assert (again.inferred_sides, again.table["side"].tolist()) == (32, flanks.NAMES[-SIGNS].tolist())
    assert not photos_of(manifest, infer_sides=False).table["side"].any()
    assert "side" not in split_manifest(lab.split_photos(again.study.replace(data=manifest, infer_sides=True)))
    assert {*split_manifest(lab.split_photos(again.study))["side_source"]} == {"inferred"}


@pytest.mark.slow
def test_a_view_that_is_given_as_the_front_keeps_no_side(seeing, manifest, tmp_path):
    edit(manifest, lambda table: table.assign(side=["front", "both", "unknown"] + [""] * 29))
    audit(manifest, "thumbnail", out=tmp_path / "out")
    for data in (manifest, tmp_path / "out/photos.csv"):
        assert photos_of(data).table["side"].tolist()[:3] == ["", "", "right"]


@pytest.mark.slow
def test_without_the_weights_the_audit_goes_on_and_says_so(manifest, tmp_path, jaguar):
    edit(manifest, lambda table: table.drop(columns="side"))
    (study := tmp_path / "study.yml").write_text("data: photos\ncheckpoints: {dinov2-small: nowhere}")
    table = audit(study, "thumbnail")
    assert table["map_same_flank"].isna().all()
    assert "No sides are inferred, since that needs dinov2-small" in " ".join(table.attrs["notes"])
    assert "maybe  same-flank mAP" in jaguar("check", manifest)[1]


@pytest.mark.cold_store
@pytest.mark.slow
def test_random_weights_give_no_side_and_are_not_run_twice(manifest, tmp_path, capsys):
    edit(manifest, lambda table: table.drop(columns="side"))
    settings = {"checkpoints": {"dinov2-small": save_tiny_dinov2(tmp_path / "tiny")}, "device": "cpu"}
    assert not photos_of(manifest, **settings).table["side"].any()
    assert "Looking at the masks and sides" in capsys.readouterr().err
    free_memory()
    photos_of(manifest, **settings)
    assert "Looking at the masks and sides" not in capsys.readouterr().err


def test_an_animal_that_looks_under_half_as_long_as_the_others_is_not_judged(manifest, tmp_path):
    Image.fromarray(np.pad(np.ones((40, 20), bool), ((12, 12), (38, 38)))).save(manifest.with_name("narrow.png"))
    edit(manifest, lambda table: table.assign(mask=["narrow.png"] + ["mask.png"] * 31)[::4])
    photos = photos_of(manifest, checkpoints={"dinov2-small": save_tiny_dinov2(tmp_path / "tiny")}, device="cpu")
    assert flanks.frame_moments(photos.sources, photos.study).any(axis=(1, 2)).tolist() == [False] + [True] * 7


@pytest.mark.slow
@pytest.mark.real_dinov2
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_the_real_network_finds_simulated_sides_and_none_in_squares(manifest, tmp_path, device):
    assert not photos_of(edit(manifest, lambda table: table.drop(columns="side")), device=device).table["side"].any()
    pd.read_csv(ROOT / "data_manifest.csv").iloc[::8].to_csv(tmp_path / "rows.csv", index=False)
    photos = lab.open_photos(lab.load_study("demo", device=device).replace(data=tmp_path / "rows.csv"))
    true = photos.table["side"].map({"right": 1, "left": -1}).to_numpy()
    found = facing_signs(flanks.frame_moments(photos.sources, photos.study), 0 * true)
    assert ((found * true > 0).mean() >= 0.7, (found * true < 0).sum()) == (True, 0)


@pytest.mark.slow
@pytest.mark.skipif(not (DATA / "nyala").exists(), reason="the real photos are not in ../shared/data")
def test_real_nyala_get_their_sides_but_not_when_they_lie_on_their_backs_or_stand_on_end():
    photos, network = photos_of(DATA / "nyala/manifest.csv").take(range(0, 192, 7)), load_dinov2(None, "cpu")
    true = photos.table["side"].map({"right": 1, "left": -1}).to_numpy()
    for turns, least, most in ((0, 0.75, 1), (1, 0, 0), (2, 0, 0)):
        frames = (
            lab.Frame(*(np.rot90(x, turns).copy() for x in (f.rgb, f.mask))) for f in map(photos.frame, range(28))
        )
        found = facing_signs(np.array([describe_facing(frame, network)["moments"] for frame in frames]), 0 * true)
        assert least <= (found * true > 0).mean() <= most
        assert not (found * true < 0).any()
