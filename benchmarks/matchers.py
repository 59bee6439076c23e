"""Measure the local-feature family on the cut-outs of one split of a manifest.

    python benchmarks/matchers.py MANIFEST [SPLIT]

SPLIT is `test` unless it is given. The manifest's other identities calibrate the fusion, and try out vocabularies
for VLAD.
"""

import sys

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.metrics.pairwise import cosine_similarity

from jaguar_utils.curation.opening import open_photos
from jaguar_utils.imaging.variants import variants
from jaguar_utils.measure.protocols import protocols
from jaguar_utils.measure.retrieval import average_precision, identity_balanced_map, per_identity
from jaguar_utils.measure.statistics import mean_interval
from jaguar_utils.models.base import Columns, Features, Model
from jaguar_utils.models.loading import load_models
from jaguar_utils.models.matchers import sift
from jaguar_utils.models.matchers.base import distinct_pairs
from jaguar_utils.models.matchers.two_stage import TwoStageModel, calibration_photos
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.pictures import Pictures
from jaguar_utils.runtime.errors import exit_with_message
from jaguar_utils.study.loading import study_from_data

GLOBAL, LOCAL = "dinov2-small", "sift"
SHORTLIST, FUSION = f"shortlist:{GLOBAL}+{LOCAL}", f"fusion:{GLOBAL}+{LOCAL}"
MODELS = [GLOBAL, LOCAL, "vlad", SHORTLIST, FUSION]
CONTRASTS = [("vlad", GLOBAL), (SHORTLIST, GLOBAL), (SHORTLIST, LOCAL), (FUSION, SHORTLIST), (FUSION, LOCAL)]


def cut_outs(photos: Photos) -> Pictures:
    return Pictures(photos, variants(photos.study)["foreground"])


def matched(model: Model, pictures: Pictures) -> tuple[Features, Columns]:
    """The columns that each query is matched with, whether or not the store already holds their scores."""
    if isinstance(model, TwoStageModel):
        described = model.stages.embed(pictures)
        return described, model.stages.shortlists(described, described).columns
    return model.embed(pictures), [np.arange(len(pictures) if model.compare_some else 0)] * len(pictures)


def pairs(model: Model, pictures: Pictures) -> int:
    """How many unordered pairs of different pictures are matched."""
    features, columns = matched(model, pictures)
    return sum(len(others - {first}) for first, others in distinct_pairs(features, features, columns).items())


def reach(model: Model, pictures: Pictures) -> dict[str, float]:
    """Under each protocol, the share of all right answers that are on their query's shortlist."""
    photos, listed = pictures.photos, np.zeros((len(pictures), len(pictures)), bool)
    for row, columns in zip(listed, matched(model, pictures)[1], strict=True):
        row[columns] = True
    same = (photos.identities[:, None] == photos.identities) & ~np.eye(len(photos), dtype=bool)
    return {name: listed[same & ~np.asarray(rule.exclude)].mean() for name, rule in protocols(photos.table).items()}


def vocabularies(matcher: Model, photos: Photos) -> pd.DataFrame:
    """VLAD's mAP by the number of words, with its own words and with words fitted to these very cut-outs."""
    descriptors = [points[:, 3:] for points in matcher.embed(cut_outs(photos)).values]

    def measure(centres: NDArray[np.float64]) -> float:
        vectors = np.array([sift.vlad_vector(found, centres) for found in descriptors])
        return identity_balanced_map(cosine_similarity(vectors), photos.identities)

    sample, rows = np.vstack(descriptors, dtype=float)[::5], {}
    for words in (16, 64, 256):
        fitted = KMeans(words, n_init=1, max_iter=30, random_state=0).fit(sample).cluster_centers_
        rows[f"{words} words"] = {"drawings": measure(sift.vocabulary(words)), "cut-outs": measure(fitted)}
    return pd.DataFrame(rows).T


def main() -> None:
    if len(sys.argv) not in (2, 3):
        raise SystemExit(__doc__)
    study = study_from_data(sys.argv[1], split=(*sys.argv[2:], "test")[0], models=MODELS)
    models, photos = {model.name: model for model in load_models(study)}, open_photos(study)
    pictures, rules, precision = cut_outs(photos), protocols(photos.table), {}
    for name, model in models.items():
        features = model.embed(pictures)
        scores = model.score(features, features)
        for protocol, rule in rules.items():
            each = average_precision(scores, photos.identities, rule.exclude)
            precision[name, protocol] = per_identity(each, photos.identities)

    def interval(values: pd.Series, signed: bool = False) -> str:
        return str(mean_interval(values, study.resamples, study.seed, signed=signed))

    table = pd.DataFrame({rule: {name: interval(precision[name, rule]) for name in models} for rule in rules})
    print(table.assign(pairs=[pairs(model, pictures) for model in models.values()]).to_string(), end="\n\n")
    gaps = {r: {f"{a} - {b}": interval(precision[a, r] - precision[b, r], True) for a, b in CONTRASTS} for r in rules}
    print(pd.DataFrame(gaps).to_string(), end="\n\n")
    for protocol, share in reach(models[SHORTLIST], pictures).items():
        rule = rules[protocol]
        size = f"{len(rule.queries)} queries of {len(precision[GLOBAL, protocol])} identities"
        print(f"{protocol}: {size}, chance mAP {rule.chance:.3f}, {share:.0%} of right answers shortlisted")
    others = calibration_photos(study)
    size = f"{len(others)} photos of {len(set(others.identities))} identities"
    print(f"calibration: {size}, {pairs(models[FUSION], cut_outs(others))} more pairs", end="\n\n")
    print("VLAD on the calibration photos:", vocabularies(models[LOCAL], others).round(3).to_string(), sep="\n")


if __name__ == "__main__":
    with exit_with_message():
        main()
