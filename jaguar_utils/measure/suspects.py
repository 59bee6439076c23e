"""Photos that may have the wrong identity: those that look more like another animal than like their own."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jaguar_utils.measure.matrix import Matrix, as_square, row_blocks
from jaguar_utils.measure.retrieval import identity_codes


def _standardised(scores: NDArray[Any], itself: NDArray[np.bool_]) -> NDArray[Any]:
    """Each row in standard deviations from its mean over the other photos."""
    centred = np.where(itself, 0, scores).astype(np.float32)
    centred = np.where(itself, 0, centred - centred.sum(axis=1, keepdims=True) / (scores.shape[1] - 1))
    spread = np.sqrt(np.square(centred).sum(axis=1, keepdims=True) / (scores.shape[1] - 1))
    return centred / np.where(spread > 1e-6 * np.abs(scores).max(), spread, np.inf)


def _mean_of_best_two(scores: NDArray[Any], codes: NDArray[np.intp]) -> NDArray[Any]:
    """(rows, identities), from scores with -inf for the query itself. An identity with one score gets that."""
    order = np.argsort(codes, kind="stable")
    by_identity = scores[:, order]
    starts = codes[order].searchsorted(np.arange(codes.max() + 1))
    best = np.maximum.reduceat(by_identity, starts, axis=1)
    is_best = by_identity == best[:, codes[order]]
    second = np.maximum.reduceat(np.where(is_best, -np.inf, by_identity), starts, axis=1)
    tied = np.add.reduceat(is_best, starts, axis=1, dtype=np.intp) > 1
    return np.where(tied | np.isinf(second), best, (best + second) / 2)


def label_margins(views: Sequence[Matrix], identities: ArrayLike) -> pd.DataFrame:
    """Measure how much more each photo looks like another animal than like its own, to one model.

    Parameters:
        views: That model's scores (n, n) on some variants, such as whole photos and cut-outs. They count equally.
        identities: A label for each photo, shape (n,).
    Returns:
        A row for each photo. `score` is the mean of its two best scores with the other animal that it most resembles,
        minus the same with its own, in standard deviations of its scores. `match` is that other animal's closest photo.
        An animal's only photo is measured against the median of the other photos' scores with their own animals.
    Example:
        >>> label_margins([np.equal.outer([*"aaabbb"], [*"aaabbb"]) * 1.0], [*"aabbbb"])["score"].round(1).tolist()
        [-1.0, -1.0, 2.0, -2.0, -2.0, -2.0]
    """
    codes = identity_codes(identities)
    photos = np.arange(len(codes))
    matrices = [as_square(view, len(codes), "views") for view in views]
    blocks = []
    for block in row_blocks(len(codes), len(codes)):
        itself = photos[block, None] == photos
        summed = np.sum([_standardised(matrix[block], itself) for matrix in matrices], axis=0)
        scores = np.where(itself, -np.inf, _standardised(summed, itself))
        support = _mean_of_best_two(scores, codes)
        own_cells = np.arange(len(scores)), codes[block]
        own = support[own_cells]
        support[own_cells] = -np.inf
        match = np.where(codes == support.argmax(axis=1, keepdims=True), scores, -np.inf).argmax(axis=1)
        blocks.append(pd.DataFrame({"match": match, "other": support.max(axis=1), "own": own}))
    table = pd.concat(blocks, ignore_index=True).replace(-np.inf, np.nan)
    score = table["other"] - table["own"].fillna(table["own"].median())
    return table[["match"]].assign(score=score.astype(float))


def label_suspects(margins: Sequence[pd.DataFrame], identities: ArrayLike) -> pd.DataFrame:
    """List the photos that look more like another animal than like their own, the likeliest wrong label first.

    Parameters:
        margins: `label_margins` of any number of models. Each counts by the share of photos whose label it agrees with.
        identities: A label for each photo, shape (n,).
    Returns:
        A row for each such `photo`, with its `identity`, the `suggested_identity` that has the most weight, that
        animal's closest photo as `match`, and the models' weighted mean `score`.
    Example:
        >>> margins = label_margins([np.equal.outer([*"aaabbb"], [*"aaabbb"]) * 1.0], [*"aabbbb"])
        >>> label_suspects([margins], [*"aabbbb"])[["photo", "identity", "suggested_identity"]].values.tolist()
        [[2, 'b', 'a']]
    """
    names = np.asarray(identities, dtype=object)
    photos = np.arange(len(names))
    if not margins:
        margins = [pd.DataFrame({"score": 0.0, "match": photos})]
    scores = np.array([table["score"] for table in margins])  # (models, photos), as are the next two
    matches = np.array([table["match"] for table in margins])
    suggested = identity_codes(names)[matches]
    weights = (scores < 0).mean(axis=1) + 1e-9
    # A model's suggestion gets the weighted scores of all the models that make it.
    votes = ((suggested[:, None] == suggested) * weights[:, None] * scores.clip(min=0)).sum(axis=1)
    match = matches[votes.argmax(axis=0), photos]
    score = weights @ scores / weights.sum()
    table = pd.DataFrame(
        {"photo": photos, "identity": names, "suggested_identity": names[match], "match": match, "score": score}
    )
    return table[score > 1e-6].sort_values("score", ascending=False, kind="stable", ignore_index=True)
