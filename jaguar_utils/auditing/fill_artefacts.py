"""Measure the artefacts that inpainting leaves, from the pixels alone: with no model and no clean plate."""

from functools import partial

import cv2
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jaguar_utils.imaging.frames import Mask, Picture, resize
from jaguar_utils.imaging.masks import NOMINAL_SIZE, dilate, iou
from jaguar_utils.measure.retrieval import identity_codes
from jaguar_utils.photos.pictures import Pictures
from jaguar_utils.runtime.parallel import in_parallel

Floats = NDArray[np.float32]
GRID = 56  # cells across a picture, for the detector
MAX_CELLS = 30_000  # the most that the detector is trained on


def _grey(picture: Picture) -> Floats:
    return cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY).astype(np.float32)


def _detail(picture: Picture) -> Floats:
    grey = _grey(picture)
    return grey - cv2.GaussianBlur(grey, (0, 0), 1.5 * np.sqrt(grey.size) / NOMINAL_SIZE)


def _edge_contrast(picture: Picture, hole: Mask) -> float:
    """The summed jump in brightness between neighbouring pixels on either side of the hole's edge."""
    jumps = (np.abs(np.diff(_grey(picture), axis=axis))[np.diff(hole, axis=axis)] for axis in (0, 1))
    return sum(float(jump.sum()) for jump in jumps)


def _ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom > 0 else np.nan


def _artefacts(fills: Pictures, index: int) -> dict[str, float]:
    frame = fills.photos.frame(index)
    hole = dilate(frame.mask, fills.photos.study.dilation)
    filled = fills[index]
    detail = _detail(filled)
    core = ~dilate(~frame.mask, 3)  # the outline itself is an edge in the photo, and may be one in the fill
    coat = _detail(frame.rgb)[core]
    fill = detail[core]
    lengths = np.sqrt((coat**2).sum() * (fill**2).sum())  # without BLAS, whose threads would fight with ours
    return {
        "seam": _ratio(_edge_contrast(filled, hole), _edge_contrast(frame.rgb, hole)),
        "grain": _ratio(np.abs(detail[hole]).sum() * (~hole).sum(), np.abs(detail[~hole]).sum() * hole.sum()),
        "echo": float((coat * fill).sum() / np.maximum(lengths, 1e-6)),
    }


def fill_artefacts(fills: Pictures) -> pd.DataFrame:
    """Measure the seam, the grain and any trace of the coat in each inpainted photo.

    Parameters:
        fills: The inpainted `Pictures`. They must not be equalised, as they are compared with the original photos.
    Returns:
        One row a photo. `seam` is the jump in brightness across the hole's edge, divided by that in the original.
        `grain` is the fine detail inside the hole, divided by that outside. Both are near 1 for a good fill. `echo`
        is the correlation of the fill's fine detail with the coat's, which is 0 unless the coat shows through.
    Example:
        >>> untouched = Pictures(photos.take([0]), lambda frame: frame.rgb)
        >>> fill_artefacts(untouched)[["seam", "echo"]].round().to_numpy().tolist()
        [[1.0, 1.0]]
    """
    return pd.DataFrame(in_parallel(partial(_artefacts, fills), range(len(fills)), "Measuring fills"))


def _cells(values: NDArray[np.generic]) -> Floats:
    return cv2.resize(values.astype(np.float32), (GRID, GRID), interpolation=cv2.INTER_AREA)


def _cell_features(fills: Pictures, index: int) -> tuple[Floats, Mask]:
    """Each cell's colour and texture, also relative to the picture's median, and whether it is in the hole."""
    picture = fills[index]  # a cell's position is no feature, or the detector would learn where animals stand
    hole = dilate(fills.photos.frame(index).mask, fills.photos.study.dilation)
    textures = [np.log(0.1 + _cells(np.abs(_detail(shown)))) for shown in (picture, resize(picture, 2 * GRID))]
    near = np.dstack([_cells(picture), *textures])
    cells = np.dstack([near, cv2.GaussianBlur(near, (0, 0), 1.5)]).reshape(GRID * GRID, -1)
    return np.hstack([cells, cells - np.median(cells, axis=0)]), _cells(hole).ravel() > 0.5


def detect_holes(fills: Pictures, strangers: ArrayLike) -> pd.DataFrame:
    """Test whether filled holes can still be found, by a detector that is trained on the other half of the animals.

    Parameters:
        fills, strangers: The inpainted `Pictures`, and for each the number of a photo of another animal, shape (n,).
    Returns:
        One row a photo. `guess` is a 56 x 56 mask as large as the hole, and `own` is its IoU with the hole.
        `stranger` is the same for the other photo's hole: what knowing only where animals usually stand would give.
    Example:
        >>> unfilled = Pictures(photos.take([0, 8]), variants(study)["bg_silhouette"])
        >>> bool(detect_holes(unfilled, [1, 0])["own"].min() > 0.9)
        True
    """
    from sklearn.ensemble import HistGradientBoostingClassifier

    described = in_parallel(partial(_cell_features, fills), range(len(fills)), "Describing fills")
    cells, holes = map(np.array, zip(*described, strict=True))
    rng = np.random.default_rng(fills.photos.study.seed)
    likelihood = np.zeros(holes.shape)
    half = identity_codes(fills.photos.identities) % 2 == 0
    for training in (half, ~half):
        sample = rng.permutation(holes[training].size)[:MAX_CELLS]
        detector = HistGradientBoostingClassifier(max_iter=40, learning_rate=0.2, early_stopping=False, random_state=0)
        detector.fit(np.concatenate(cells[training])[sample], holes[training].ravel()[sample])
        likelihood[~training] = detector.decision_function(np.concatenate(cells[~training])).reshape(-1, GRID * GRID)
    ranks = np.argsort(np.argsort(-likelihood, kind="stable"))
    table = pd.DataFrame()
    for name, masks in {"stranger": holes[np.asarray(strangers)], "own": holes}.items():
        # As large as the hole that it is compared with, or its size alone would favour the photo's own.
        guesses = ranks < masks.sum(axis=1, keepdims=True)
        table[name] = list(map(iou, guesses, masks))
    return table.assign(guess=list(guesses.reshape(-1, GRID, GRID)))  # the last are those for its own hole
