import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import normalize

from jaguar_utils import lab
from jaguar_utils.models.trained import apply_head
from jaguar_utils.train import backbones, loop
from jaguar_utils.train.training_set import TrainingSet


def test_the_directions_are_scikit_learn_s():
    rng, animals = np.random.default_rng(0), np.arange(60) % 5
    vectors = rng.normal(size=(5, 12))[animals] + rng.normal(size=(60, 12)) * np.geomspace(0.2, 5, 12)
    oracle = LinearDiscriminantAnalysis(solver="eigen", shrinkage=0.5).fit(normalize(vectors), animals)
    centres = np.cov(oracle.means_, rowvar=False)
    values, expected = np.linalg.eig(np.linalg.solve(oracle.covariance_, centres))
    expected = expected.real[:, np.argsort(-values.real)[:4]]
    found = loop.discriminants(vectors, animals).T
    assert found.shape == (12, 4)
    assert max(subspace_angles(found[:, [k]], expected[:, [k]])[0] for k in range(4)) < 1e-6


def test_a_lorentz_head_keeps_its_radius_and_variance():
    rng = np.random.default_rng(0)
    head = {"head.weight": rng.normal(size=(8, 6)), "head.bias": rng.normal(size=8)}
    kept, features = rng.normal(size=(3, 6)), rng.normal(size=(4, 6))
    before, after = (np.array(apply_head(one, features)) for one in (head, loop.project_head(head, kept)))
    np.testing.assert_allclose(after, np.hstack([before[:, :6] @ kept.T, before[:, 6:]]), atol=1e-4)


@pytest.mark.parametrize(("method", "extra"), [("arcface", 0), ("lorentz", 2)])
def test_a_narrowed_model_scores_what_its_record_says(divided, split_of, monkeypatch, method, extra):
    validate = loop.TrainingLoop._validate
    calls = iter([0.02, 0.01])  # so that the first epoch is the best, and is beaten
    monkeypatch.setattr(backbones, "_for_validation", lambda views, row, disturbed: views.plain(row))
    monkeypatch.setattr(loop.TrainingLoop, "_validate", lambda *given: next(calls, None) or validate(*given))
    split = split_of(divided, method=method, discriminant=True, learning_rate=0.01)
    trained, lesson = lab.train(split), TrainingSet(split.known, split.validation)
    model = trained.model("narrowed")
    features = model.embed(lab.Pictures(split.known, lab.variants(split.known.study)["foreground"]))
    scores = np.asarray(model.score(features, features))[np.ix_(lesson.gallery, lesson.gallery)]
    assert len(features.values[0]) == lesson.animals.max() + extra
    assert lesson.validation_map(scores) == pytest.approx(trained.validation_map, abs=1e-6)


def test_discriminants_that_validate_no_better_are_not_kept(divided, split_of, monkeypatch):
    monkeypatch.setattr(loop.TrainingLoop, "_validate", lambda *_: 0.5)
    plain, tried = (lab.train(split_of(divided, discriminant=wanted)) for wanted in (False, True))
    assert tried.record.discriminant_map is None
    np.testing.assert_equal(tried.weights, plain.weights)


def test_validation_on_the_training_animals_cannot_vouch_for_discriminants(manifest, split_of, monkeypatch):
    rising = iter([0.1, 0.2, 0.3])
    monkeypatch.setattr(loop.TrainingLoop, "_validate", lambda *_: next(rising))
    assert lab.train(split_of(manifest, discriminant=True)).record.discriminant_map is None
