"""Each loss against its formula, written as loops over plain numbers."""

import itertools
import math

import numpy as np
import pytest
import torch

from jaguar_utils.study.training import Training
from jaguar_utils.train import losses

WIDTH, ANIMALS, GROUPS, MARGIN, SCALE = 6, 3, 4, 0.4, 10.0
seeds = pytest.mark.parametrize("seed", range(3))


def setting(method, seed):
    torch.manual_seed(seed)
    loss = losses.objective(Training(method=method, margin=MARGIN, scale=SCALE), ANIMALS, GROUPS, WIDTH).double()
    outputs = torch.randn(12, WIDTH + 2 * (method == "lorentz"), dtype=torch.float64)
    labels = losses.Labels(torch.arange(12) % ANIMALS, torch.randint(GROUPS - 1, (12,)), torch.rand(12).double())
    return loss, outputs, labels, outputs.numpy(), labels.identity.tolist()


def cosine(a, b):
    return a @ b / math.sqrt((a @ a) * (b @ b))


def cross_entropy(logits, right):
    return math.log(sum(map(math.exp, logits))) - logits[right]


def arcface(vector, animal, centres):
    """`centres[animal]` lists that animal's centres. The margin is in radians."""
    cosines = [max(cosine(vector, centre) for centre in own) for own in centres]
    angle = math.acos(cosines[animal])
    cosines[animal] = (
        math.cos(angle + MARGIN) if angle + MARGIN <= math.pi else math.cos(angle) - MARGIN * math.sin(MARGIN)
    )
    return cross_entropy([SCALE * value for value in cosines], animal)


def centres_of(loss):
    (weights,) = loss.parameters()
    return weights.detach().numpy().T.reshape(ANIMALS, -1, WIDTH)


@seeds
@pytest.mark.parametrize(("method", "centres"), [("arcface", 1), ("subcenter-arcface", 3)])
def test_arcface(method, centres, seed):
    loss, outputs, labels, vectors, animals = setting(method, seed)
    assert centres_of(loss).shape[1] == centres
    expected = np.mean([arcface(*pair, centres_of(loss)) for pair in zip(vectors, animals, strict=True)])
    assert loss(outputs, labels).item() == pytest.approx(expected)


@seeds
def test_triplet_averages_the_triplets_that_break_the_margin(seed):
    loss, outputs, labels, vectors, animals = setting("triplet", seed)
    hinges = [
        cosine(vectors[anchor], vectors[other]) - cosine(vectors[anchor], vectors[same]) + 0.2
        for anchor, same, other in itertools.permutations(range(12), 3)
        if animals[anchor] == animals[same] != animals[other]
    ]
    assert loss(outputs, labels).item() == pytest.approx(np.mean([hinge for hinge in hinges if hinge > 0]))


@seeds
def test_supervised_contrastive(seed):
    loss, outputs, labels, vectors, animals = setting("supcon", seed)
    terms = []
    for anchor in range(12):
        others = [photo for photo in range(12) if photo != anchor]
        logits = [cosine(vectors[anchor], vectors[photo]) / 0.1 for photo in others]
        terms.append(
            np.mean([cross_entropy(logits, at) for at, p in enumerate(others) if animals[p] == animals[anchor]])
        )
    assert loss(outputs, labels).item() == pytest.approx(np.mean(terms))


@seeds
def test_groupdro_moves_weight_to_the_worst_group_step_by_step(seed):
    loss, outputs, labels, vectors, animals = setting("groupdro", seed)
    each = np.array([arcface(*pair, centres_of(loss)) for pair in zip(vectors, animals, strict=True)])
    groups = labels.group.numpy()
    by_group = np.array([each[groups == group].mean() if group in groups else 0 for group in range(GROUPS)])
    weights = np.full(GROUPS, 1 / GROUPS)
    for _ in range(20):
        weights *= np.exp(0.01 * by_group)
        weights /= weights.sum()
        assert loss(outputs, labels).item() == pytest.approx(weights @ by_group)


@seeds
def test_antisymmetry(seed):
    plain, flipped = np.random.default_rng(seed).normal(size=(2, 9, WIDTH))
    expected = np.mean([max(0, cosine(*pair)) for pair in zip(plain, flipped, strict=True)])
    assert losses.antisymmetry(torch.tensor(plain), torch.tensor(flipped)).item() == pytest.approx(expected)


@seeds
def test_lorentz(seed):
    loss, outputs, labels, vectors, animals = setting("lorentz", seed)
    solidity, radii, logs, terms = labels.solidity.tolist(), [], [], []
    for (*tangent, outward, raw), animal in zip(vectors, animals, strict=True):
        length = math.hypot(*tangent)
        radii.append(radius := 4 / (1 + math.exp(-outward / 10)))
        logs.append(3 * math.tanh(raw / 3))
        time, space = math.cosh(radius), math.sinh(radius) * np.array(tangent) / length
        apart = [math.acosh(time * other[0] - space @ other[1:]) for other in loss.prototypes.detach().numpy()]
        apart[animal] += MARGIN
        terms.append(cross_entropy([-(d**2) / (2 * math.exp(logs[-1])) for d in apart], animal))
    hinges = [
        max(0, 2 * gap - (logs[parent] - logs[child])) + max(0, 0.5 * gap - (radii[child] - radii[parent]))
        for parent, child in itertools.permutations(range(12), 2)
        if animals[parent] == animals[child] and (gap := solidity[child] - solidity[parent]) > 0
    ]
    assert loss(outputs, labels).item() == pytest.approx(np.mean(terms) + np.mean(hinges))


def test_groupdro_turns_to_a_hard_group_that_few_batches_hold():
    loss = losses.GroupDRO(lambda values, _: {"loss": {"losses": values}}, 2)
    for step in range(100):
        groups = torch.tensor([0, int(step % 20 == 0)])
        loss(1.0 + groups, losses.Labels(groups, groups, groups))
    assert loss.log_weights.softmax(dim=0)[1] > 0.7
