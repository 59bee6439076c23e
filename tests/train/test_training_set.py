import numpy as np
import pytest

from helpers import body, edit, photos_of, write_photos
from jaguar_utils.imaging.frames import Frame
from jaguar_utils.train.training_set import TrainingSet
from jaguar_utils.train.views import Views, random_erase, random_warp


def test_no_change_flips_the_animal_or_parts_it_from_its_mask():
    rgb = np.zeros((*body().shape, 3), np.uint8)
    rgb[:, :48, 0], rgb[:, 48:, 1] = 255, 255
    for seed in range(50):
        rng = np.random.default_rng(seed)
        frame = random_warp(Frame(rgb * body()[..., None], body()), rng)
        red, green = (np.argwhere(frame.rgb[..., colour] > 200)[:, 1].mean() for colour in (0, 1))
        assert red < green
        assert np.mean((frame.rgb.sum(axis=2) > 127) != frame.mask) < 0.002
        hidden = random_erase(frame, rng)
        assert not hidden.rgb[frame.mask & ~hidden.mask].any()


def test_a_cut_out_s_view_holds_nothing_of_the_scene(manifest, monkeypatch):
    shown = Views(photos_of(manifest), "foreground", (64, 96), [0])
    before = [shown.training(0, np.random.default_rng(seed))[0] for seed in range(5)]
    frame = shown.photos.frame(0)
    monkeypatch.setattr(type(shown.photos), "frame", lambda *_: Frame(frame.rgb * frame.mask[..., None], frame.mask))
    blank = Views(shown.photos, "foreground", (64, 96), [0])
    np.testing.assert_array_equal([blank.training(0, np.random.default_rng(seed))[0] for seed in range(5)], before)


def test_a_swap_keeps_the_animal_and_takes_a_training_photo_s_scene(manifest):
    photos = photos_of(manifest)
    picture, _ = Views(photos, "swapped", (64, 96), [9]).training(0, np.random.default_rng(0), augment=False)
    np.testing.assert_array_equal(picture[body()], photos.frame(0).rgb[body()])
    np.testing.assert_array_equal(picture[:8], photos.frame(9).rgb[:8])


def test_batches_hold_training_photos_only_four_of_each_animal(manifest):
    training_set = TrainingSet(photos_of(manifest), np.arange(32) % 8 < 2)
    for seed in range(20):
        rows = training_set.batch(12, np.random.default_rng(seed))
        assert not training_set.held[rows].any()
        assert np.unique(training_set.photos.identities[rows], return_counts=True)[1].tolist() == [4, 4, 4]


def test_validation_photos_look_for_their_animal_in_other_encounters(manifest):
    training_set = TrainingSet(photos_of(manifest), np.arange(32) % 8 < 2)
    labels = training_set.photos.table.iloc[training_set.gallery]
    animal, encounter = (
        np.equal.outer(*[labels[name].to_numpy(object)] * 2) * 1.0 for name in ("identity", "encounter")
    )
    assert training_set.validation_map(animal) == 1
    random = [training_set.validation_map(scores) for scores in np.random.default_rng(0).random((200, 20, 20))]
    assert training_set.validation_chance == pytest.approx(np.mean(random), abs=0.015)
    assert training_set.validation_map(encounter) == 3 / 18  # three right answers, tied with fifteen wrong ones


def test_groups_are_sites_or_else_kinds_of_scene(tmp_path):
    manifest = write_photos(tmp_path / "homes", scene="animal")
    assert len(set(TrainingSet(photos_of(manifest), np.zeros(32, bool)).groups())) == 8
    edit(manifest, lambda table: table.drop(columns="site"))
    groups = TrainingSet(photos_of(manifest), np.zeros(32, bool)).groups()
    assert (len(set(groups)), np.ptp(groups.reshape(4, 8), axis=1).max()) == (4, 0)
