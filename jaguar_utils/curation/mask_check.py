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
from jaguar_utils.runtime.issues import Issue, note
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
    from sklearn.linear_model import Ridge

    network = load_dinov2(settings.checkpoints.get(NETWORK), settings.device)

    def fetch(source: PhotoSource) -> store.Arrays:
        key = TOKENS.key(network.key, source.key)
        return store.fetch("tokens", key, lambda: describe_patches(source.frame(), network))

    def patches(index: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The tokens with a constant, which is penalised like the rest, and the mask's share of each patch."""
        entry = fetch(sources[index])
        return np.pad(entry["tokens"].astype(np.float32), ((0, 0), (0, 1)), constant_values=1), entry["cover"]

    cluster.map_items(lambda source: len(fetch(source)), sources, "Checking masks", settings.scheduler)
    fitted = {index: patches(index) for index in np.random.default_rng(0).permutation(len(sources))[:MAX_FITTED]}
    agreement = np.zeros(len(sources))
    for fold in range(FOLDS):
        others = [pair for index, pair in fitted.items() if index % FOLDS != fold]
        tokens, cover = map(np.concatenate, zip(*others, strict=True))
        ridge = Ridge(RIDGE * len(tokens), fit_intercept=False, copy_X=False).fit(tokens, cover)
        for index in range(fold, len(sources), FOLDS):
            tokens, cover = patches(index)
            expected = (CONTRAST * (tokens @ ridge.coef_ - 0.5) + 0.5).clip(0, 1)
            agreement[index] = np.minimum(expected, cover).sum() / max(np.maximum(expected, cover).sum(), 1e-6)
    return agreement.round(3)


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
