"""Two models joined: a global model picks each query's shortlist, and a matcher scores only those pairs.

`shortlist:` ranks by the matcher's score. `fusion:`, after WildFusion, turns both scores into probabilities and
averages them. It is calibrated on other animals than it is scored on.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaguar_utils.data.manifest import Manifest
from jaguar_utils.data.photos import Photos, read_photos, study_manifest
from jaguar_utils.data.pictures import Pictures
from jaguar_utils.imaging.variants import variants
from jaguar_utils.measure.matrix import LazyMatrix, row_blocks
from jaguar_utils.models.base import Features, Kind, Model
from jaguar_utils.runtime.errors import UserError, count, problems_of, raise_any
from jaguar_utils.study import Study

Scores = NDArray[np.float64]
# From global and local scores to the model's own. It must rise with each.
Join = Callable[[Scores, Scores], Scores]
TIE_BREAK = 1e-9


@dataclass(frozen=True)
class TwoStageFeatures(Features):
    """The matcher's features, with the global model's. `photos` name the photo that each picture is a variant of."""

    overall: Features
    photos: NDArray[np.str_]


@dataclass(frozen=True)
class Shortlists:
    """For each query: the gallery's columns that were matched, and the two models' scores with them."""

    columns: list[NDArray[np.intp]]
    overall: list[NDArray[Any]]
    local: list[NDArray[Any]]


def candidates(scores: NDArray[Any], own: NDArray[np.bool_], places: int) -> NDArray[np.intp]:
    """The `places` best of one query's row, all that tie with the last of them, and the query's own photo.

    Its own photo leaves every ranking, so it takes no place. It is matched all the same, however low it scores, because
    that entry is read as the photo's score with itself or with its mirror image.
    """
    others = scores[~own]
    last = np.partition(others, -places)[-places] if len(others) > places else -np.inf
    return np.flatnonzero(own | (scores >= last))


def rerank(overall: Scores, local: Scores) -> Scores:
    """The local score. The global one is too small to show in a mean, and only orders what would otherwise be tied."""
    return local + TIE_BREAK * np.arctan(overall)


@dataclass(frozen=True)
class Stages:
    overall: Model
    local: Model
    places: int

    def embed(self, pictures: Pictures) -> TwoStageFeatures:
        overall, local = self.overall.embed(pictures), self.local.embed(pictures)
        photos = np.array([source.key for source in pictures.photos.sources])
        return TwoStageFeatures(local.digests, local.values, overall, photos)

    def shortlists(self, queries: TwoStageFeatures, gallery: TwoStageFeatures) -> Shortlists:
        assert self.local.compare_some, "the second stage must be a matcher"
        matrix = self.overall.score(queries.overall, gallery.overall)
        columns, overall = [], []
        for block in row_blocks(*matrix.shape):
            for photo, row in zip(queries.photos[block], matrix[block], strict=True):
                columns.append(candidates(row, gallery.photos == photo, self.places))
                overall.append(row[columns[-1]])
        return Shortlists(columns, overall, self.local.compare_some(queries, gallery, columns))

    def score(self, queries: Features, gallery: Features, join: Join) -> LazyMatrix:
        """A pair that was not matched counts as having no match, the least that a matcher gives.

        So it ranks below the shortlist, in the global order, and on the shortlist's scale. A large offset would rank
        alike, but would drag down the mean score of strangers, against which a mirror image is measured.
        """
        assert isinstance(queries, TwoStageFeatures) and isinstance(gallery, TwoStageFeatures), (
            "use this model's own `embed`"
        )
        matrix, found = self.overall.score(queries.overall, gallery.overall), self.shortlists(queries, gallery)

        def block(rows: slice) -> Scores:
            overall = matrix[rows].astype(np.float64)
            local = np.zeros_like(overall)
            for row, columns, scores in zip(local, found.columns[rows], found.local[rows], strict=True):
                row[columns] = scores
            return join(overall, local)

        return LazyMatrix(matrix.shape, block)


FIX = "Name a manifest of other animals under `calibration` in a study, or score one `split` of a larger manifest."


def _pool(study: Study) -> Study:
    """The study of every row that might calibrate. Corrections are to the study's own rows, not another manifest's."""
    if study.calibration:
        return study.replace(data=study.calibration, split=None, simulation=None, exclude=(), masks=None)
    if not study.split or study.competition:
        raise UserError(f"A fusion must be calibrated on other animals than it is scored on, and there are none. {FIX}")
    return study.replace(split=None)


def _without(pool: Manifest, scored: set[str]) -> Manifest:
    table = pool.table[~pool.table["identity"].str.casefold().isin(scored)].reset_index(drop=True)
    photos_of = table["identity"].value_counts()
    if len(photos_of) < 2 or photos_of.max() < 2:
        left = f"{count(len(table), 'photo')} of {count(len(photos_of), 'identity', 'identities')}"
        need = "A fusion is calibrated on at least two identities, and two photos of one of them."
        raise UserError(f"{pool.file}: without the animals that are scored, it has {left}. {need} {FIX}")
    return replace(pool, table=table)


def calibration_rows(study: Study) -> Manifest:
    """The rows of `study.calibration`, or else those outside `study.split`, less every identity that is scored."""
    pool = study_manifest(_pool(study))
    return _without(pool, set(study_manifest(study).table["identity"].str.casefold()))


def missing_rows(study: Study) -> list[str]:
    """What `calibration_rows` would fail on, as far as that is known without drawing or downloading a photo."""
    if study.competition:
        return problems_of(lambda: _without(study_manifest(_pool(study)), set()))
    return problems_of(lambda: calibration_rows(study.replace(simulation=None)))


def calibration_photos(study: Study) -> Photos:
    return read_photos(study.replace(infer_encounters=False), calibration_rows(study))


def refuse_overlap(calibrating: Photos, scored: Photos) -> None:
    """A model may be given other photos than its study's, and two manifests may name one animal differently."""
    names = set(scored.table["identity"].str.casefold())
    files = {(source.photo_digest, source.box) for source in scored.sources}
    for row, source in zip(calibrating.table.itertuples(), calibrating.sources, strict=True):
        if row.identity.casefold() in names or (source.photo_digest, source.box) in files:
            what = f"a fusion is calibrated on this photo of {row.identity!r}, and is also being scored on that animal"
            fix = "Give each animal one name throughout, and load the model with the study that it is to score."
            raise UserError(f"{calibrating.manifest.file}, row {row.row}: {what}. {fix}")


SLOPE = 1e-6


@dataclass(frozen=True)
class Curve:
    """From a score to a probability, through the points (`scores`, `shares`). It always rises, so it makes no ties."""

    scores: Scores
    shares: Scores

    def __call__(self, scores: Scores) -> Scores:
        # Beyond its last point on either side the curve would be flat, but for the slope.
        return (1 - SLOPE) * np.interp(scores, self.scores, self.shares) + SLOPE * (np.arctan(scores) / np.pi + 0.5)


def fit_curve(scores: NDArray[Any], same: NDArray[np.bool_]) -> Curve:
    """Isotonic regression gives a staircase. Joining its steps at their mean scores gives a curve that rises."""
    from sklearn.isotonic import IsotonicRegression

    scores = scores.astype(np.float64)
    fitted = IsotonicRegression().fit_transform(scores, same.astype(np.float64))
    shares, step = np.unique(fitted.round(12), return_inverse=True)  # unrounded, one step could count as two
    return Curve(np.bincount(step, scores) / np.bincount(step), shares)


@dataclass(frozen=True)
class Fusion:
    overall: Curve
    local: Curve

    def __call__(self, overall: Scores, local: Scores) -> Scores:
        return (self.overall(overall) + self.local(local)) / 2


def calibrate(stages: Stages, photos: Photos) -> Fusion:
    """Fit both curves to the shortlisted pairs of these photos' cut-outs.

    One fit serves every variant. With one each, BG/FG would compare two different models.
    """
    features = stages.embed(Pictures(photos, variants(photos.study)["foreground"]))
    found = stages.shortlists(features, features)
    query = np.repeat(np.arange(len(photos)), [len(columns) for columns in found.columns])
    other = np.concatenate(found.columns)
    kept = features.photos[query] != features.photos[other]
    same = (photos.identities[query] == photos.identities[other])[kept]
    if same.all() or not same.any():
        what = f"{'every' if same.any() else 'no'} shortlisted pair of the calibration photos shows one animal"
        fix = "Raise `shortlist`, or calibrate on more animals."
        raise UserError(f"{photos.manifest.file}: {what}, so a fusion has nothing to learn from them. {fix}")
    return Fusion(
        fit_curve(np.concatenate(found.overall)[kept], same), fit_curve(np.concatenate(found.local)[kept], same)
    )


JOIN_SCHEMES: tuple[str, ...] = ("shortlist", "fusion")
# A pair of models is of the first kind here that either of them has. So it is a baseline only if both are.
KINDS: tuple[Kind, ...] = ("supplied", "pretrained", "untrained", "hand-made")


@dataclass(frozen=True)
class Composite(Model):
    """It has no key, because each of its stages stores its own work. `admit` may refuse a set of photos."""

    stages: Stages = field(kw_only=True)
    admit: Callable[[Photos], None] | None = None

    def embed(self, pictures: Pictures) -> TwoStageFeatures:
        if self.admit:
            self.admit(pictures.photos)
        return self.stages.embed(pictures)


def join_models(name: str, scheme: str, overall: Model, local: Model, study: Study) -> Composite:
    """A fusion reads its calibration photos, and fits its curves, when they are first needed."""
    stages, kind = Stages(overall, local, study.shortlist), min(overall.kind, local.kind, key=KINDS.index)
    joined = partial(Composite, name, kind, key=None, extract=local.extract, seen=overall.seen, stages=stages)
    if scheme == "shortlist":
        return joined(unit="reranked", compare=partial(stages.score, join=rerank))
    raise_any(missing_rows(study))
    photos = cache(partial(calibration_photos, study))
    curves = cache(lambda: calibrate(stages, photos()))
    return joined(
        unit="fused",
        compare=lambda queries, gallery: stages.score(queries, gallery, curves()),
        admit=lambda scored: refuse_overlap(photos(), scored),
    )
