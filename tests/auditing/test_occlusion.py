import numpy as np
import pytest

from helpers import body, photos_of
from jaguar_utils import lab
from jaguar_utils.models.base import embedding_model


def reader(where):
    return embedding_model(
        "reader", "supplied", None, lambda batch: [picture[where].ravel() - 133.0 for picture in batch]
    )


@pytest.mark.parametrize(("where", "share"), [(body(), 1), (~body(), 0)])
def test_the_falls_lie_where_the_model_looks(manifest, where, share):
    found = lab.occlusion_map(reader(where), photos_of(manifest), 0, 1, cells=5)
    assert (found.on_animal, found.area) == pytest.approx((share, 0.25))


def test_a_region_s_fall_is_what_hiding_it_costs(manifest):
    photos, corner = photos_of(manifest), np.s_[:8, :12]
    first, second = (photos.frame(index).rgb for index in (0, 1))
    hidden = first.copy()
    hidden[corner] = first.mean(axis=(0, 1))

    def cosine(picture):
        a, b = picture.ravel() - 133.0, second.ravel() - 133.0
        return a @ b / np.linalg.norm(a) / np.linalg.norm(b)

    found = lab.occlusion_map(reader(np.s_[:]), photos, 0, 1)
    assert (found.score, found.falls[corner].sum()) == pytest.approx(
        (cosine(first), cosine(first) - cosine(hidden)), abs=1e-6
    )
