"""Learn from a set's masks what its animal looks like, and find the masks that are unlike the others."""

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
from jaguar_utils.runtime.issues import Issue, note
from jaguar_utils.study.settings import FrameSettings

TOKENS = store.Step("tokens", 1, ("transformers", "pillow", store.OPENCV))
FOLDS, MAX_FITTED = 5, 500  # each mask is predicted from the other folds, of at most this many photos in all
RIDGE, CONTRAST = 0.3, 1.5  # the second undoes the ridge's pull towards one half
MIN_PHOTOS = 10
MIN_AGREEMENT = 0.75  # as a share of the set's median
Covers = NDArray[np.float32]


def describe_patches(frame: Frame, network: Dinov2) -> store.Arrays:
    (tokens,) = network.tokens([resize(frame.rgb, SIZE)])
    return {
        "tokens": tokens.reshape(-1, WIDTH).astype(np.float16),
        "cover": patch_cover(frame.mask, len(tokens)).ravel(),
    }


def expected_cover(sources: Sequence[PhotoSource], settings: FrameSettings) -> tuple[Covers, Covers]:
    """The animal's share of each patch, (n, patches): as a ridge regression on DINOv2's tokens expects, and as masked.

    The regression learns from the other photos whose masks are not empty. It can overshoot 0 and 1.
    """
    from sklearn.linear_model import Ridge

    network = load_dinov2(settings.checkpoints.get(NETWORK), settings.device)

    def fetch(source: PhotoSource) -> store.Arrays:
        key = TOKENS.key(network.key, source.key)
        return store.fetch("tokens", key, lambda: describe_patches(source.frame(), network))

    def tokens_of(index: int) -> NDArray[np.float32]:
        """With a constant, which is penalised like the rest."""
        return np.pad(fetch(sources[index])["tokens"].astype(np.float32), ((0, 0), (0, 1)), constant_values=1)

    covers = cluster.map_items(lambda source: fetch(source)["cover"], sources, "Checking masks", settings.scheduler)
    cover = np.array(covers)
    fitted = np.random.default_rng(0).permutation(np.flatnonzero(cover.any(axis=1)))[:MAX_FITTED]
    expected = np.zeros_like(cover)
    for fold in range(FOLDS):
        others = fitted[fitted % FOLDS != fold]
        tokens = np.concatenate([tokens_of(index) for index in others])
        ridge = Ridge(RIDGE * len(tokens), fit_intercept=False, copy_X=False).fit(tokens, cover[others].ravel())
        for index in range(fold, len(sources), FOLDS):
            expected[index] = tokens_of(index) @ ridge.coef_
    return CONTRAST * (expected - 0.5) + 0.5, cover


def mask_agreement(sources: Sequence[PhotoSource], settings: FrameSettings) -> NDArray[np.float64]:
    """The IoU, over patches, of each mask with the one that is expected."""
    expected, cover = expected_cover(sources, settings)
    expected = expected.clip(0, 1)
    return (np.minimum(expected, cover).sum(axis=1) / np.maximum(expected, cover).sum(axis=1, dtype=float)).round(3)


def check_masks(
    table: pd.DataFrame, sources: Sequence[PhotoSource], settings: FrameSettings
) -> tuple[pd.DataFrame, list[Issue]]:
    """Add `mask_agreement` and its flag, with notes. Empty masks take no part."""
    drawn = np.flatnonzero([source.stats(settings.dilation).animal for source in sources]).tolist()
    if len(drawn) < MIN_PHOTOS:
        return table, []
    agreement = np.full(len(table), np.nan)
    try:
        agreement[drawn] = mask_agreement([sources[index] for index in drawn], settings)
    except UserError as error:
        return table, [note("mask_check_needs_network", network=NETWORK, why=str(error))]
    flags = table["flags"].mask(agreement < MIN_AGREEMENT * np.nanmedian(agreement), f"{UNLIKE}, " + table["flags"])
    return table.assign(flags=flags.str.removesuffix(", "), mask_agreement=agreement), []
