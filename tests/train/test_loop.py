import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.linalg import subspace_angles
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import normalize

from helpers import blank_backgrounds, blocks, edit, entries
from jaguar_utils import lab
from jaguar_utils.models.trained import Trained, apply_head
from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.study.training import METHODS
from jaguar_utils.train import loop, losses
from jaguar_utils.train.head import discriminants, project_head
from jaguar_utils.train.training_set import TrainingSet
from jaguar_utils.train.views import Views


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def same(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[name], second[name]) for name in first)


@pytest.fixture
def forget(tmp_path_factory, monkeypatch):
    return lambda: monkeypatch.setenv("JAGUAR_CACHE", str(tmp_path_factory.mktemp("store")))


def scores(model, photos, query="foreground"):
    plain, asked = (model.embed(lab.Pictures(photos, lab.variants(photos.study)[v])) for v in ("foreground", query))
    return np.asarray(model.score(asked, plain))


@pytest.mark.slow
@pytest.mark.parametrize("tune", ["head", "last"])
def test_every_method_and_seed_gives_weights_of_its_own(divided, split_of, tune):
    split = split_of(divided, tune=tune)
    runs = [lab.train(split, method=method) for method in METHODS] + [lab.train(split, 1)]
    assert len({store.digest(*run.weights.values()) for run in runs}) == len(METHODS) + 1
    assert all(np.isfinite(value).all() for run in runs for value in run.weights.values())


@pytest.mark.slow
@pytest.mark.parametrize("method", ["arcface", "lorentz", "triplet", "supcon"])
def test_training_learns_that_two_unlike_flanks_are_one_animal(manifest, split_of, method, monkeypatch):
    """A frozen network cannot know it. The test photos are the second frames of the training bursts."""
    monkeypatch.setattr(loop.TrainingLoop, "_validate", lambda *_: 0.0)
    edit(
        manifest,
        lambda table: table.assign(split=["train", "test", "train", "test", "train", "val", "train", "test"] * 4),
    )
    split = split_of(manifest, tune="head", copies=0, learning_rate=0.03)
    before, after = (
        lab.train(split, method=method, epochs=epochs, **more).model("m")
        for epochs, more in ((1, {"learning_rate": 1e-9}), (100, {}))
    )
    maps = [lab.identity_balanced_map(scores(model, split.test), split.test.identities) for model in (before, after)]
    assert maps[0] < 0.8 and maps[1] > 0.95


@pytest.mark.slow
def test_antisymmetry_turns_a_model_against_mirror_images_and_flips_blind_it(divided, split_of, monkeypatch):
    monkeypatch.setattr(loop.TrainingLoop, "_validate", lambda *_: 0.0)
    for file in divided.parent.glob("*-*.png"):  # coats that are nearly symmetric
        photo = Image.open(file)
        Image.blend(photo, photo.transpose(Image.Transpose.FLIP_LEFT_RIGHT), 0.4).save(file)
    edit(
        divided, lambda table: table.assign(split=table["split"].mask(table["identity"].isin(["cat1", "cat4"]), "val"))
    )
    split, found = split_of(divided, tune="head", copies=0, epochs=50, learning_rate=0.03), []
    for changes in ({"antisymmetry": 30}, {}, {"method": "random-flips"}):
        model, photos = lab.train(split, **changes).model("m"), split.known
        table = lab.mirror_table(scores(model, photos), scores(model, photos, "mirror"), photos.identities)
        found.append(lab.mirror_calibrated(table[~split.validation], 10).value)
    assert min(np.diff(found)) > 0.1, found


@pytest.mark.parametrize(("method", "tune"), [("arcface", "last"), ("groupdro", "head"), slow("lorentz", "all")])
@pytest.mark.slow
def test_the_model_that_is_saved_is_the_one_that_validated_best(divided, split_of, tmp_path, method, tune, monkeypatch):
    monkeypatch.setattr(Views, "validation", lambda views, row, disturbed: views.plain(row))
    monkeypatch.setattr(loop.TrainingLoop, "best_epoch", 2)
    split = split_of(
        divided,
        method=method,
        tune=tune,
        epochs=4,
        size="40x56",
        depth=3 if tune == "last" else None,
        learning_rate=0.01,
    )
    trained = lab.train(split)
    trained.save(tmp_path / "saved")
    (model,) = lab.load_models(split.known.study.replace(models=[tmp_path / "saved"]))
    training_set = TrainingSet(split.known, split.validation)
    again = training_set.validation_map(scores(model, split.known)[np.ix_(training_set.gallery, training_set.gallery)])
    assert trained.history["validation_map"].nunique() > 1
    assert again == pytest.approx(trained.history["validation_map"][1], abs=1e-6)


@pytest.mark.slow
def test_the_last_of_the_best_epochs_is_kept(divided, split_of, monkeypatch):
    validations = iter([0.2, 0.7, 0.7, 0.5])
    monkeypatch.setattr(loop.TrainingLoop, "_validate", lambda *_: next(validations))
    assert lab.train(split_of(divided, epochs=4)).history["kept"].tolist() == [False, False, True, False]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "given"),
    [("background-swap", True), ("groupdro", False), ("background-swap", False), ("groupdro", True)],
)
def test_other_test_photos_give_the_very_same_model(divided, split_of, forget, method, given):
    """These two methods look furthest: at other photos' scenes, and at clusters of them."""
    edit(divided, lambda table: table.drop(columns=["site"] if given else ["site", "split"]))
    split = split_of(divided, method=method)
    before = lab.train(split)
    assert not {source.photo_digest for source in split.test.sources} & before.model("m").seen
    for number, source in enumerate(split.test.sources):
        Image.fromarray(blocks(7, number)).save(source.photo)
    forget()
    after = lab.train(split := split_of(divided, method=method))
    assert same(after.weights, before.weights) and after.record == before.record

    Image.fromarray(blocks(8)).save(split.known.sources[np.argmin(split.validation)].photo)
    assert not same(lab.train(split_of(divided, method=method)).weights, before.weights)


@pytest.mark.slow
def test_validation_photos_give_no_gradient(divided, split_of):
    split = split_of(divided, method="background-swap", epochs=1)
    before = lab.train(split)
    for row in np.flatnonzero(split.validation):
        Image.fromarray(blocks(7, row)).save(split.known.sources[row].photo)
    after = lab.train(split_of(divided, method="background-swap", epochs=1))
    assert same(after.weights, before.weights) and after.record.history != before.record.history


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "tune"), [("lorentz", "all"), slow("groupdro", "head"), slow("antisymmetry", "last")]
)
def test_an_interrupted_run_goes_on_to_the_same_weights(divided, split_of, forget, monkeypatch, method, tune):
    split = split_of(divided, method=method, tune=tune, epochs=4)
    unbroken, step, taken = lab.train(split), loop.TrainingLoop._step, []

    def failing_once(run, number):
        taken.append(number)
        if taken == [0, 1, 2, 3, 4, 5]:
            raise KeyboardInterrupt
        return step(run, number)

    forget()
    monkeypatch.setattr(loop, "SAVE_EVERY", 0)
    monkeypatch.setattr(loop.TrainingLoop, "_step", failing_once)
    with pytest.raises(KeyboardInterrupt):
        lab.train(split)
    resumed = lab.train(split)
    assert same(resumed.weights, unbroken.weights) and resumed.record == unbroken.record
    lab.train(split)
    assert taken == [0, 1, 2, 3, 4, 5, 4, 5, 6, 7]
    assert not list((store.root() / "unfinished").rglob("*.pt"))


KILLED = """
import os, signal
from jaguar_utils.cli import main
from jaguar_utils.train import loop
step, loop.SAVE_EVERY = loop.TrainingLoop._step, 0
loop.TrainingLoop._step = lambda run, n: os.kill(os.getpid(), signal.SIGKILL) if n == 2 else step(run, n)
main()
"""


@pytest.mark.slow
def test_the_command_survives_a_kill(divided, backbone, tmp_path, forget, jaguar):
    words = ["train", divided, "--backbone", backbone, "--epochs", "4", "--device", "cpu", "--out"]
    assert jaguar(*words, tmp_path / "unbroken")[0] == 0
    forget()
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    killed = subprocess.run([sys.executable, "-c", KILLED, *words, tmp_path / "resumed"], env=os.environ | threads)
    status, said = jaguar(*words, tmp_path / "resumed")
    assert (killed.returncode, status, "Resuming after epoch 2 of 4" in said) == (-signal.SIGKILL, 0, True)
    assert same(*(Trained.read(tmp_path / name).weights for name in ("unbroken", "resumed")))


def test_lorentz_prototypes_move_and_stay_on_the_manifold(divided, split_of, monkeypatch):
    seen, forward = [], losses.Lorentz.forward
    monkeypatch.setattr(
        losses.Lorentz, "forward", lambda s, *a: seen.append(s.prototypes.data.clone()) or forward(s, *a)
    )
    lab.train(split_of(divided, method="lorentz", tune="head", epochs=50))
    points = torch.stack(seen)
    assert (points[..., 0] ** 2 - points[..., 1:].square().sum(dim=-1) - 1).abs().max() < 1e-9
    assert (points[-1] - points[0]).abs().max() > 0.1


@pytest.mark.parametrize("dtype", [slow("bfloat16"), "float16"])
def test_mixed_precision_as_far_as_a_cpu_can_show_it(divided, split_of, forget, dtype):
    split = split_of(divided, method="lorentz", epochs=1)
    exact = lab.train(split, dtype="float32")
    forget()
    mixed = lab.train(split, dtype=dtype)
    assert (exact.record.training["dtype"], mixed.record.training["dtype"]) == ("float32", dtype)
    assert not same(mixed.weights, exact.weights)
    assert mixed.history["loss"][0] == pytest.approx(exact.history["loss"][0], rel=0.1)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("tune", ["head", "last"])
@pytest.mark.parametrize("method", METHODS)
def test_a_gpu_trains_as_a_cpu_does(divided, split_of, method, tune):
    gpu, cpu = (lab.train(split_of(divided, device, method=method, tune=tune)) for device in ("cuda", "cpu"))
    assert gpu.record.device == "cuda"
    assert gpu.history["loss"][0] == pytest.approx(cpu.history["loss"][0], rel=0.1)


def test_methods_that_need_scenes_refuse_blank_ones(divided, split_of):
    split = split_of(edit(blank_backgrounds(divided), lambda table: table.drop(columns="site")))
    assert [name for name in METHODS if lab.why_no_method(split, name)] == [
        "groupdro",
        "full-photos",
        "background-swap",
    ]
    with pytest.raises(UserError, match="needs backgrounds"):
        lab.train(split, pictures="full")


def test_the_discriminants_are_scikit_learn_s():
    rng, animals = np.random.default_rng(0), np.arange(60) % 5
    vectors = rng.normal(size=(5, 12))[animals] + rng.normal(size=(60, 12)) * np.geomspace(0.2, 5, 12)
    oracle = LinearDiscriminantAnalysis(solver="eigen", shrinkage=0.5).fit(normalize(vectors), animals)
    centres = np.cov(oracle.means_, rowvar=False)
    values, expected = np.linalg.eig(np.linalg.solve(oracle.covariance_, centres))
    expected = expected.real[:, np.argsort(-values.real)[:4]]
    found = discriminants(vectors, animals).T
    assert found.shape == (12, 4)
    assert max(subspace_angles(found[:, [k]], expected[:, [k]])[0] for k in range(4)) < 1e-6


def test_a_lorentz_head_keeps_its_radius_and_variance():
    rng = np.random.default_rng(0)
    head = {"head.weight": rng.normal(size=(8, 6)), "head.bias": rng.normal(size=8)}
    kept, features = rng.normal(size=(3, 6)), rng.normal(size=(4, 6))
    before, after = (np.array(apply_head(one, features)) for one in (head, project_head(head, kept)))
    np.testing.assert_allclose(after, np.hstack([before[:, :6] @ kept.T, before[:, 6:]]), atol=1e-4)


@pytest.mark.parametrize(("method", "extra"), [slow("arcface", 0), ("lorentz", 2)])
def test_a_projected_model_scores_what_its_record_says(divided, split_of, monkeypatch, method, extra):
    validate = loop.TrainingLoop._validate
    calls = iter([0.02, 0.01])  # so that the first epoch is the best, and is beaten
    monkeypatch.setattr(Views, "validation", lambda views, row, disturbed: views.plain(row))
    monkeypatch.setattr(loop.TrainingLoop, "_validate", lambda *given: next(calls, None) or validate(*given))
    split = split_of(divided, method=method, discriminant=True, learning_rate=0.01)
    trained, training_set = lab.train(split), TrainingSet(split.known, split.validation)
    model = trained.model("projected")
    features = model.embed(lab.Pictures(split.known, lab.variants(split.known.study)["foreground"]))
    scores = np.asarray(model.score(features, features))[np.ix_(training_set.gallery, training_set.gallery)]
    assert len(features.values[0]) == training_set.animals.max() + extra
    assert training_set.validation_map(scores) == pytest.approx(trained.validation_map, abs=1e-6)


def test_discriminants_that_validate_no_better_are_not_kept(divided, split_of, monkeypatch):
    monkeypatch.setattr(loop.TrainingLoop, "_validate", lambda *_: 0.5)
    plain, tried = (lab.train(split_of(divided, discriminant=wanted)) for wanted in (False, True))
    assert tried.record.discriminant_map is None
    np.testing.assert_equal(tried.weights, plain.weights)


def test_validation_on_the_training_animals_cannot_vouch_for_discriminants(manifest, split_of, monkeypatch):
    rising = iter([0.1, 0.2, 0.3])
    monkeypatch.setattr(loop.TrainingLoop, "_validate", lambda *_: next(rising))
    assert lab.train(split_of(manifest, discriminant=True)).record.discriminant_map is None


def test_a_backbone_that_was_moved_is_not_trained_again(divided, split_of, backbone):
    split = split_of(divided, tune="head")
    lab.train(split)
    stored, moved = entries("trained"), backbone.rename(backbone.with_name("moved"))
    assert lab.train(split, backbone=str(moved)).record.training["backbone"] == str(moved)
    assert entries("trained") == stored
