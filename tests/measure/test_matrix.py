import tracemalloc
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics.pairwise import cosine_similarity

from helpers import sklearn_map
from jaguar_utils import cosine_scores, identity_balanced_map
from jaguar_utils.measure import matrix
from jaguar_utils.measure.chance import permutation_test
from jaguar_utils.measure.matrix import UnitVectors
from jaguar_utils.measure.protocols import protocols
from jaguar_utils.measure.retrieval import chance_precision
from jaguar_utils.models.base import gpu_cosines

RNG = np.random.default_rng(0)
VECTORS = RNG.normal(size=(40, 97))[RNG.integers(40, size=61)] * (np.arange(61) != 5)[:, None]  # repeats, and a zero
LABELS = pd.DataFrame(
    {"identity": RNG.integers(7, size=61), "encounter": RNG.choice(["a", "b", "c", ""], 61), "site": ""}
)
CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"))


@pytest.mark.parametrize("large", [10, 4000])
@pytest.mark.parametrize("device", ["numpy", "cpu", CUDA])
def test_every_way_of_ranking_agrees_with_scikit_learn_and_keeps_ties(monkeypatch, large, device):
    monkeypatch.setattr(matrix, "LARGE", large)
    monkeypatch.setattr(matrix, "BLOCK_ENTRIES", 61 * 9)
    monkeypatch.setattr(matrix, "MIN_ROWS", 1)
    unit_vectors, protocol = UnitVectors.of(VECTORS), protocols(LABELS)["cross_encounter"]
    scores = cosine_scores(VECTORS) if device == "numpy" else gpu_cosines(unit_vectors, unit_vectors, device)
    expected, exclude = cosine_similarity(VECTORS).round(9), np.asarray(protocol.exclude)
    np.testing.assert_allclose(scores, expected, atol=1e-6)
    np.testing.assert_array_equal(scores[3][:, None] == scores[3], expected[3][:, None] == expected[3])
    found = permutation_test(scores, protocol)
    assert found.observed.mean() == pytest.approx(sklearn_map(expected, protocol.identities, lambda *at: exclude[at]))
    np.testing.assert_allclose(found.shuffled_maps, permutation_test(expected, protocol).shuffled_maps)


def test_a_device_with_no_room_leaves_the_ranking_to_the_cpu(monkeypatch):
    monkeypatch.setattr(torch, "from_numpy", Mock(side_effect=torch.OutOfMemoryError))
    unit_vectors, who = UnitVectors.of(VECTORS), LABELS["identity"]
    scores = gpu_cosines(unit_vectors, unit_vectors, "cpu")
    assert identity_balanced_map(scores, who) == pytest.approx(sklearn_map(np.asarray(scores), who))


def test_a_table_of_nullable_columns_ranks_as_its_numbers_do():
    scores, who = RNG.random((61, 61)), LABELS["identity"]
    assert identity_balanced_map(pd.DataFrame(scores).convert_dtypes(), who) == pytest.approx(sklearn_map(scores, who))


def test_a_protocol_counts_its_chance_as_its_matrix_does():
    for protocol in protocols(LABELS).values():
        expected = pd.Series(chance_precision(protocol.identities, protocol.exclude))
        assert protocol.queries.tolist() == expected.dropna().index.tolist()
        assert protocol.chance == pytest.approx(expected.groupby(protocol.codes).mean().mean())


def test_memory_holds_a_block_and_never_the_whole_matrix(monkeypatch):
    monkeypatch.setattr(matrix, "BLOCK_ENTRIES", 1)
    vectors = np.random.default_rng(1).normal(size=(6000, 4))
    tracemalloc.start()
    identity_balanced_map(cosine_scores(vectors), np.arange(6000) // 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2  # under a byte a pair


@pytest.mark.parametrize(("vectors", "words"), [([1, 2], "shape"), ([[1, 2], [3, np.inf]], "infinity in row 1")])
def test_what_is_no_embedding_is_refused(vectors, words):
    with pytest.raises(ValueError, match=words):
        cosine_scores(vectors)
