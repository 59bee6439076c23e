import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from helpers import blank_backgrounds, blocks, edit
from jaguar_utils import lab
from jaguar_utils.models.trained import Trained
from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.study import METHODS
from jaguar_utils.train import backbones, loop, losses
from jaguar_utils.train.training_set import TrainingSet


def same(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[name], second[name]) for name in first)


@pytest.fixture
def forget(tmp_path_factory, monkeypatch):
    return lambda: monkeypatch.setenv("JAGUAR_CACHE", str(tmp_path_factory.mktemp("store")))


def scores(model, photos, query="foreground"):
    plain, asked = (model.embed(lab.Pictures(photos, lab.variants(photos.study)[v])) for v in ("foreground", query))
    return np.asarray(model.score(asked, plain))


@pytest.mark.parametrize("tune", ["head", "last"])
def test_every_method_and_seed_gives_weights_of_its_own(divided, split_of, tune):
    split = split_of(divided, tune=tune)
    runs = [lab.train(split, method=method) for method in METHODS] + [lab.train(split, 1)]
    assert len({store.digest(*run.weights.values()) for run in runs}) == len(METHODS) + 1
    assert all(np.isfinite(value).all() for run in runs for value in run.weights.values())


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


def test_antisymmetry_turns_a_model_against_mirror_images_and_flips_blind_it(divided, split_of, monkeypatch):
    monkeypatch.setattr(loop.TrainingLoop, "_validate", lambda *_: 0.0)
    for file in divided.parent.glob("*-*.png"):  # coats that are nearly symmetric
        photo = Image.open(file)
        Image.blend(photo, photo.transpose(Image.Transpose.FLIP_LEFT_RIGHT), 0.4).save(file)
    split, found = split_of(divided, tune="head", copies=0, epochs=50, learning_rate=0.03), []
    for changes in ({"antisymmetry": 30}, {}, {"method": "random-flips"}):
        model, photos = lab.train(split, **changes).model("m"), split.known
        table = lab.mirror_table(scores(model, photos), scores(model, photos, "mirror"), photos.identities)
        found.append(lab.mirror_calibrated(table[~split.validation], 10).value)
    assert min(np.diff(found)) > 0.1, found


@pytest.mark.parametrize(("method", "tune"), [("arcface", "last"), ("lorentz", "all"), ("groupdro", "head")])
def test_the_model_that_is_saved_is_the_one_that_validated_best(divided, split_of, tmp_path, method, tune, monkeypatch):
    monkeypatch.setattr(backbones, "_for_validation", lambda views, row, disturbed: views.plain(row))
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
    (model,) = lab.load_models(split.known.study.model_copy(update={"models": (str(tmp_path / "saved"),)}))
    lesson = TrainingSet(split.known, split.validation)
    again = lesson.validation_map(scores(model, split.known)[np.ix_(lesson.gallery, lesson.gallery)])
    assert trained.history["validation_map"].nunique() > 1
    assert again == pytest.approx(trained.history["validation_map"][1], abs=1e-6)


def test_the_last_of_the_best_epochs_is_kept(divided, split_of, monkeypatch):
    validations = iter([0.2, 0.7, 0.7, 0.5])
    monkeypatch.setattr(loop.TrainingLoop, "_validate", lambda *_: next(validations))
    assert lab.train(split_of(divided, epochs=4)).history["kept"].tolist() == [False, False, True, False]


@pytest.mark.parametrize("method", ["background-swap", "groupdro"])
@pytest.mark.parametrize("given", [True, False])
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


def test_validation_photos_give_no_gradient(divided, split_of):
    split = split_of(divided, method="background-swap", epochs=1)
    before = lab.train(split)
    for row in np.flatnonzero(split.validation):
        Image.fromarray(blocks(7, row)).save(split.known.sources[row].photo)
    after = lab.train(split_of(divided, method="background-swap", epochs=1))
    assert same(after.weights, before.weights) and after.record.history != before.record.history


@pytest.mark.parametrize(("method", "tune"), [("lorentz", "all"), ("groupdro", "head"), ("antisymmetry", "last")])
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
step, loop.SAVE_EVERY = loop.Run._step, 0
loop.Run._step = lambda run, number: os.kill(os.getpid(), signal.SIGKILL) if number == 2 else step(run, number)
main()
"""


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


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_mixed_precision_as_far_as_a_cpu_can_show_it(divided, split_of, forget, monkeypatch, dtype):
    split = split_of(divided, method="lorentz", epochs=1)
    exact = lab.train(split)
    forget()
    for module in (backbones, loop):
        monkeypatch.setattr(module, "training_dtype", lambda device: dtype)
    mixed = lab.train(split)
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
