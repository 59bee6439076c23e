"""Find the masks that are unlike the others: learn from all of them what the animal looks like, and predict each."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaguar_utils.imaging.dinov2 import NETWORK, SIZE, WIDTH, Dinov2, load_dinov2, patch_cover
from jaguar_utils.imaging.frames import Frame, resize
from jaguar_utils.imaging.masks import UNLIKE
from jaguar_utils.photos.source import PhotoSource
from jaguar_utils.runtime import cluster, store
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.study.settings import FrameSettings

TOKENS = store.Step("tokens", 1, ("transformers", "pillow", store.OPENCV))
FOLDS, MAX_FITTED = 5, 500  # each mask is predicted from the other folds, of at most this many photos in all
RIDGE, CONTRAST = 0.3, 1.5  # the second undoes the ridge's pull towards one half
MIN_PHOTOS = 10
MIN_AGREEMENT = 0.75  # as a share of the set's median


def describe_patches(frame: Frame, network: Dinov2) -> store.Arrays:
    (tokens,) = network.tokens([resize(frame.rgb, SIZE)])
    return {
        "tokens": tokens.reshape(-1, WIDTH).astype(np.float16),
        "cover": patch_cover(frame.mask, len(tokens)).ravel(),
    }


def mask_agreement(sources: Sequence[PhotoSource], settings: FrameSettings) -> NDArray[np.float64]:
    """The IoU, over patches, of each mask with what a ridge regression on DINOv2's tokens expects of it."""
    network = load_dinov2(settings.checkpoints.get(NETWORK), settings.device)

    def fetch(source: PhotoSource) -> store.Arrays:
        key = TOKENS.key(network.key, source.key)
        return store.fetch("tokens", key, lambda: describe_patches(source.frame(), network))

    def patches(index: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        entry = fetch(sources[index])
        return np.pad(entry["tokens"].astype(float), ((0, 0), (0, 1)), constant_values=1), entry["cover"]

    cluster.map_items(lambda source: len(fetch(source)), sources, "Checking masks", settings.scheduler)
    squares, products = np.zeros((FOLDS, WIDTH + 1, WIDTH + 1)), np.zeros((FOLDS, WIDTH + 1))
    for index in np.random.default_rng(0).permutation(len(sources))[:MAX_FITTED]:
        tokens, cover = patches(index)
        squares[index % FOLDS] += tokens.T @ tokens + RIDGE * len(tokens) * np.eye(WIDTH + 1)
        products[index % FOLDS] += tokens.T @ cover
    weights = np.linalg.solve(squares.sum(axis=0) - squares, (products.sum(axis=0) - products)[..., None])[..., 0]

    def agreement(index: int) -> float:
        tokens, cover = patches(index)
        expected = (CONTRAST * (tokens @ weights[index % FOLDS] - 0.5) + 0.5).clip(0, 1)
        return np.minimum(expected, cover).sum() / max(np.maximum(expected, cover).sum(), 1e-6)

    return np.round([*map(agreement, range(len(sources)))], 3)


def check_masks(
    table: pd.DataFrame, sources: Sequence[PhotoSource], settings: FrameSettings
) -> tuple[pd.DataFrame, list[str]]:
    """Add `mask_agreement` and its flag, with notes. Empty masks take no part."""
    drawn = np.flatnonzero([source.stats(settings.dilation).animal for source in sources]).tolist()
    if len(drawn) < MIN_PHOTOS:
        return table, []
    agreement = np.full(len(table), np.nan)
    try:
        agreement[drawn] = mask_agreement([sources[index] for index in drawn], settings)
    except UserError as error:
        fix = "To do without, set `check_masks: false`."
        return table, [f"The masks are judged by their shape alone, since {NETWORK} is missing. {error} {fix}"]
    flags = table["flags"].mask(agreement < MIN_AGREEMENT * np.nanmedian(agreement), f"{UNLIKE}, " + table["flags"])
    return table.assign(flags=flags.str.removesuffix(", "), mask_agreement=agreement), []
