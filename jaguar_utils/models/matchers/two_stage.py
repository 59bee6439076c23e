"""Two models joined: a global model picks each query's shortlist, and a matcher scores only those pairs.

`shortlist:` ranks by the matcher's score. `fusion:`, after WildFusion, turns both scores into probabilities and
averages them. It is calibrated on other animals than it is scored on.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from jaguar_utils.curation.opening import read_photos
from jaguar_utils.imaging.variants import variants
from jaguar_utils.manifest.table import Manifest
from jaguar_utils.measure.matrix import LazyMatrix, row_blocks
from jaguar_utils.models.base import Columns, Features, Kind, Model
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.locating import study_manifest, with_scored_split
from jaguar_utils.photos.pictures import Pictures
from jaguar_utils.runtime.errors import UserError, count, problems_of
from jaguar_utils.study.reading import ReadSettings
from jaguar_utils.study.settings import Study

Scores = NDArray[np.float64]
# From global and local scores to the joined model's own. It must rise with each.
Join = Callable[[Scores, Scores], Scores]
# Two models joined are of the first kind here that either has. So they are a baseline only if both are.
KINDS: tuple[Kind, ...] = ("supplied", "pretrained", "untrained", "hand-made")
TIE_BREAK = 1e-9
SLOPE = 1e-6  # keeps a calibration curve rising beyond its first and last points
FIX = "Name a manifest of other animals under `calibration` in a study, or score one `split` of a larger manifest."


@dataclass(frozen=True, kw_only=True)
class TwoStageFeatures(Features):
    """The matcher's features, with the global model's. `photos` number the photo that each picture is a variant of."""

    global_features: Features
    photos: NDArray[np.int64]


@dataclass(frozen=True)
class Shortlists:
    """For each query: the gallery's columns that were matched, and the two models' scores with them."""

    columns: Columns
    global_scores: list[NDArray[Any]]
    local_scores: list[NDArray[Any]]


def shortlist(scores: NDArray[Any], own: NDArray[np.bool_], length: int, excluded: Any = np.False_) -> NDArray[np.intp]:
    """The `length` best columns of one query's row, all that tie with the last of them, and the query's `own` photo.

    What is `excluded` from its ranking, such as its own burst, takes no place. Nor does its own photo. That is matched
    all the same, because the entry is read as the photo's score with itself or with its mirror image.
    """
    others = scores[~(own | excluded)]
    last = np.partition(others, -length)[-length] if len(others) > length else -np.inf
    return np.flatnonzero(own | (~excluded & (scores >= last)))


@dataclass(frozen=True)
class Stages:
    global_model: Model
    matcher: Model
    length: int

    def embed(self, pictures: Pictures) -> TwoStageFeatures:
        vectors = self.global_model.embed(pictures)
        keypoints = self.matcher.embed(pictures)
        photos = np.array([int(source.key[:15], 16) for source in pictures.photos.sources])
        return TwoStageFeatures(keypoints.digests, keypoints.values, global_features=vectors, photos=photos)

    def shortlists(self, queries: TwoStageFeatures, gallery: TwoStageFeatures) -> Shortlists:
        assert self.matcher.compare_some, "the second stage must be a matcher"
        matrix = self.global_model.score(queries.global_features, gallery.global_features)
        columns = []
        scores = []
        for block in row_blocks(*matrix.shape):
            for photo, row in zip(queries.photos[block], matrix[block], strict=True):
                columns.append(shortlist(row, gallery.photos == photo, self.length))
                scores.append(row[columns[-1]])
        return Shortlists(columns, scores, self.matcher.compare_some(queries, gallery, columns))

    def score(self, queries: Features, gallery: Features, join: Join) -> LazyMatrix:
        """Join the two scores of every pair. One that was not matched gets 0, the least that a matcher gives.

        So it ranks below the shortlist, in the global order, and on the shortlist's scale. A large offset would rank
        alike, but would drag down the mean score of other animals, against which a mirror image is measured.
        """
        assert isinstance(queries, TwoStageFeatures) and isinstance(gallery, TwoStageFeatures), "use its own `embed`"
        matrix = self.global_model.score(queries.global_features, gallery.global_features)
        first = self.shortlists(queries, gallery)
        # For each query, its score with every column that some ranking has shortlisted so far.
        matched = [dict(zip(*pair, strict=True)) for pair in zip(first.columns, first.local_scores, strict=True)]

        def match(rows: slice, columns: Columns) -> None:
            new = [np.setdiff1d(listed, list(known)) for listed, known in zip(columns, matched[rows], strict=True)]
            if self.matcher.compare_some and any(map(len, new)):
                scores = self.matcher.compare_some(Features(queries.digests[rows], queries.values[rows]), gallery, new)
                for known, *pair in zip(matched[rows], new, scores, strict=True):
                    known.update(zip(*pair, strict=True))

        def block(rows: slice, exclude: Any = np.False_) -> Scores:
            global_scores = matrix[rows].astype(np.float64)
            own = queries.photos[rows, None] == gallery.photos
            by_query = zip(global_scores, own, np.broadcast_to(exclude, own.shape), strict=True)
            columns = [shortlist(row, itself, self.length, excluded) for row, itself, excluded in by_query]
            match(rows, columns)
            local_scores = np.zeros_like(global_scores)
            for row, listed, known in zip(local_scores, columns, matched[rows], strict=True):
                row[listed] = [known[column] for column in listed]
            return join(global_scores, local_scores)

        return LazyMatrix(matrix.shape, block, among=block)

    def model(self, name: str, unit: Literal["reranked", "fused"], join: Join) -> "TwoStageModel":
        return TwoStageModel(
            name=name,
            kind=min(self.global_model.kind, self.matcher.kind, key=KINDS.index),
            unit=unit,
            key=None,
            extract=self.matcher.extract,
            compare=partial(self.score, join=join),
            seen=self.global_model.seen,
            equalised=self.global_model.equalised,
            issues=self.global_model.issues,
            stages=self,
        )


@dataclass(frozen=True, kw_only=True)
class TwoStageModel(Model):
    """A two-stage model. It has no key, since each stage stores its own work. `check` may refuse a set of photos."""

    stages: Stages
    check: Callable[[Photos], None] = lambda photos: None

    def can_embed(self, pictures: Pictures) -> bool:
        return self.stages.global_model.can_embed(pictures)

    def embed(self, pictures: Pictures) -> TwoStageFeatures:
        self.check(pictures.photos)
        return self.stages.embed(pictures)


def rerank(global_scores: Scores, local_scores: Scores) -> Scores:
    """Rank by the local score. The global one is too small to show in a mean, and only breaks ties."""
    return local_scores + TIE_BREAK * np.arctan(global_scores)


def fit_curve(scores: NDArray[Any], same: NDArray[np.bool_]) -> Callable[[Scores], Scores]:
    """Fit a curve from a pair's score to the probability that it shows the `same` animal.

    Isotonic regression gives a staircase. Joining its steps at their mean scores gives a curve that makes no ties.
    """
    from sklearn.isotonic import IsotonicRegression

    scores = scores.astype(np.float64)
    fitted = IsotonicRegression().fit_transform(scores, same.astype(np.float64))
    shares, step = np.unique(fitted.round(12), return_inverse=True)  # unrounded, one step could count as two
    means = np.bincount(step, scores) / np.bincount(step)
    return lambda score: (1 - SLOPE) * np.interp(score, means, shares) + SLOPE * (np.arctan(score) / np.pi + 0.5)


def fit_fusion(global_scores: NDArray[Any], local_scores: NDArray[Any], same: NDArray[np.bool_]) -> Join:
    """Fit a curve to each score. The fusion is the mean of their two probabilities."""
    global_curve = fit_curve(global_scores, same)
    local_curve = fit_curve(local_scores, same)
    return lambda first, second: (global_curve(first) + local_curve(second)) / 2


def calibrate(stages: Stages, photos: Photos) -> Join:
    """Fit a fusion to the shortlisted pairs of these photos' cut-outs.

    One fit serves every variant. With one each, BG/FG would compare two different models.
    """
    features = stages.embed(Pictures(photos, variants(photos.study)["foreground"]))
    matched = stages.shortlists(features, features)
    query = np.repeat(np.arange(len(photos)), [len(columns) for columns in matched.columns])
    other = np.concatenate(matched.columns)
    kept = features.photos[query] != features.photos[other]
    same = (photos.identities[query] == photos.identities[other])[kept]
    if same.all() or not same.any():
        raise UserError(
            f"{photos.manifest.file}: {'every' if same.any() else 'no'} shortlisted pair of the calibration photos "
            "shows one animal, so a fusion has nothing to learn from them. "
            "Raise `shortlist`, or calibrate on more animals."
        )
    return fit_fusion(np.concatenate(matched.global_scores)[kept], np.concatenate(matched.local_scores)[kept], same)


def _calibration_rows(study: Study, exclude_scored: bool = True) -> Manifest:
    """The rows of `study.calibration`, or else those outside `study.split`, without the animals that are scored."""
    if not study.competition:  # which has no split to score, and may not be downloaded yet
        study = with_scored_split(study)
    if study.calibration:  # what the study says about its own files does not hold for another manifest
        source = study.replace(
            data=study.calibration,
            split=None,
            simulation=None,
            exclude=(),
            relabel=(),
            masks=None,
            **dict(ReadSettings()),
        )
    elif study.split and not study.competition:
        source = study.replace(split=None)
    else:
        raise UserError(f"A fusion must be calibrated on other animals than it is scored on, and there are none. {FIX}")
    pool = study_manifest(source)
    table = pool.table
    if exclude_scored:
        scored = study_manifest(study).table["identity"].str.casefold()
        table = table[~table["identity"].str.casefold().isin(scored)].reset_index(drop=True)
    photos_of = table["identity"].value_counts()
    if len(photos_of) < 2 or photos_of.max() < 2:
        raise UserError(
            f"{pool.file}: without the animals that are scored, it has {count(len(table), 'photo')} of "
            f"{count(len(photos_of), 'identity', 'identities')}. "
            f"A fusion is calibrated on at least two identities, and two photos of one of them. {FIX}"
        )
    return replace(pool, table=table)


def calibration_problems(study: Study) -> list[str]:
    """Why a fusion cannot be calibrated, as far as that is known without drawing or downloading a photo."""
    return problems_of(lambda: _calibration_rows(study.replace(simulation=None), exclude_scored=not study.competition))


def calibration_photos(study: Study) -> Photos:
    return read_photos(study.replace(infer_encounters=False, infer_sides=False), _calibration_rows(study))


def _refuse_shared_animals(calibration: Photos, scored: Photos) -> None:
    """A model may be given other photos than its study's, and two manifests may name one animal differently."""
    names = set(scored.table["identity"].str.casefold())
    files = {(source.photo_digest, source.box) for source in scored.sources}
    for row, source in zip(calibration.table.itertuples(), calibration.sources, strict=True):
        if row.identity.casefold() in names or (source.photo_digest, source.box) in files:
            raise UserError(
                f"{calibration.manifest.file}, row {row.row}: a fusion is calibrated on this photo of "
                f"{row.identity!r}, and is also being scored on that animal. "
                "Give each animal one name throughout, and load the model with the study that it is to score."
            )


def join_models(name: str, scheme: str, global_model: Model, matcher: Model, study: Study) -> TwoStageModel:
    """Join two models. A fusion reads its calibration photos, and fits its curves, when they are first needed."""
    stages = Stages(global_model, matcher, study.shortlist)
    if scheme == "shortlist":
        return replace(stages.model(name, "reranked", rerank), matched_points=matcher.matched_points)
    photos = cache(partial(calibration_photos, study))
    fusion = cache(lambda: calibrate(stages, photos()))
    return replace(
        stages.model(name, "fused", rerank),
        compare=lambda queries, gallery: stages.score(queries, gallery, fusion()),
        check=lambda scored: _refuse_shared_animals(photos(), scored),
    )
