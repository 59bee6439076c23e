import json

import numpy as np
import pytest
import torch

from helpers import blank_backgrounds
from jaguar_utils import audit, lab
from jaguar_utils.study.training import Training
from jaguar_utils.train import backbones, losses
from jaguar_utils.train.loop import TrainingLoop
from jaguar_utils.train.views import Views


def test_the_method_brings_its_own_network_unless_another_is_named():
    own = lab.load_study(training={"epochs": 3}).training.replace(method="Recommended").completed()
    assert (own.backbone, own.tune, own.epochs, own.size) == ("dinov2-small", "last", 3, (140, 224))
    other = Training(method="recommended", backbone="resnet50").completed()
    assert (other.backbone, other.size) == ("resnet50", None)


def test_a_study_that_names_no_methods_does_not_get_it(divided, split_of):
    methods = split_of(divided).known.study.methods
    assert "arcface" in methods and "recommended" not in methods


def test_an_animal_and_its_mirror_image_are_two_classes(divided, split_of, monkeypatch):
    shown, classes = [], []
    batch, forward = backbones.TunedBackbone.batch, losses.IdentityLoss.forward

    def watched_batch(self, rows, flips, *rest):
        if torch.is_grad_enabled():
            shown.extend(zip(self.views.photos.identities[rows], flips.tolist(), strict=True))
        return batch(self, rows, flips, *rest)

    def watched_loss(self, embeddings, labels):
        classes.extend(labels.identity.tolist())
        return forward(self, embeddings, labels)

    monkeypatch.setattr(backbones.TunedBackbone, "batch", watched_batch)
    monkeypatch.setattr(losses.IdentityLoss, "forward", watched_loss)
    run = lab.train(split_of(divided), method="recommended", epochs=4)
    assert len(set(zip(shown, classes, strict=True))) == len(set(shown)) == len(set(classes)) == 8
    assert run.history["validation_map"].notna().tolist() == [False, False, False, True]


def test_each_centre_starts_at_its_class_s_mean_features(divided, split_of, monkeypatch):
    passes, centres = [], []
    features_of_all, forward = TrainingLoop._features_of_all, losses.IdentityLoss.forward

    def watched_pass(self, *arguments):
        passes.append(features_of_all(self, *arguments))
        return passes[-1]

    def watched_loss(self, embeddings, labels):
        centres.append(self.loss.W.detach().numpy().copy())
        return forward(self, embeddings, labels)

    monkeypatch.setattr(TrainingLoop, "_features_of_all", watched_pass)
    monkeypatch.setattr(losses.IdentityLoss, "forward", watched_loss)
    lab.train(split_of(divided), method="recommended", epochs=1)
    features, classes = passes[0]
    standardised = (features - features.mean(axis=0)) / features.std(axis=0).clip(1e-9)
    for one in set(classes):
        mean = standardised[classes == one].mean(axis=0)
        np.testing.assert_allclose(centres[0][:, one], mean / np.linalg.norm(mean), atol=1e-3)


@pytest.mark.parametrize(("blank", "least", "most"), [(False, 0.3, 0.7), (True, 0, 0)])
def test_half_of_the_views_have_a_scene_if_there_is_one(divided, split_of, blank, least, most):
    photos = split_of(blank_backgrounds(divided) if blank else divided).known
    views = Views(photos, "mixed", photos.frame(0).mask.shape, list(range(8)))
    cut_out = lab.variants(photos.study)["foreground"](photos.frame(0))
    drawn = [views.training(0, np.random.default_rng(seed), augment=False)[0] for seed in range(60)]
    assert least <= np.mean([not np.array_equal(view, cut_out) for view in drawn]) <= most
    assert np.array_equal(views.plain(0), cut_out)


@pytest.mark.slow
def test_the_saved_model_adds_sift_to_the_network_s_best_matches(divided, split_of, tmp_path):
    split, folder = split_of(divided), tmp_path / "mine"
    lab.train(split, method="recommended").save(folder)
    record = json.loads((folder / "training.json").read_text())
    assert record["format_version"] == 2  # which the first release refuses, and so cannot run without the matcher
    record["reranking"]["shortlist"] = 3
    (folder / "training.json").write_text(json.dumps(record))
    model, sift = lab.load_models(split.test.study.replace(models=[folder, "sift"]))
    pictures = lab.Pictures(split.test, lambda frame: frame.rgb.repeat(3, axis=0).repeat(3, axis=1))
    both, cosine, local = (
        np.asarray(one.score(*[one.embed(pictures)] * 2), float) for one in (model, model.stages.global_model, sift)
    )
    near = cosine >= np.sort(cosine, axis=1)[:, [-4]]
    assert (local[near] > 0).any() and (local[~near] > 0).any()
    np.testing.assert_allclose(both, cosine + 16 * np.sqrt(local) * near, atol=1e-6)
    row = audit(divided, folder, split="all").iloc[0]
    assert (row["score"], row["n_trained_on"]) == ("reranked", 48)
