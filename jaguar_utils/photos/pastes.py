"""Paste an animal into another photo's scene, in that scene's light."""

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from jaguar_utils.imaging.frames import Frame
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.pictures import Pictures, in_scenes
from jaguar_utils.photos.source import PhotoSource
from jaguar_utils.runtime import store

LIGHT = store.Step("light", 1, (store.OPENCV,))
MAX_TINT = 1  # in grey levels: the mean difference between the channels of a grey photo


def describe_light(frame: Frame) -> store.Arrays:
    """The mean colours of the animal and of the scene, as logarithms, and whether the photo is grey."""
    means = [cv2.mean(frame.rgb, part.astype(np.uint8))[:3] for part in (frame.mask, ~frame.mask)]
    return {
        "colours": np.log(np.add(means, 8)),
        "grey": np.array(np.ptp(frame.rgb[::4, ::4], axis=2).mean() < MAX_TINT),
    }


def _stored_light(source: PhotoSource) -> store.Arrays:
    return store.fetch("light", LIGHT.key(source.key), lambda: describe_light(source.frame()))


def scene_light(colours: NDArray[np.float64]) -> NDArray[np.float64]:
    """The logarithm of each photo's light, (n, 3), from its two `colours`, (n, 2, 3).

    A green scene may be green light, or only grass. So the light is as much of a scene's brightness, and of its tint,
    as shows on the animals across these photos. Nothing of one animal's own colour is passed to another.
    """
    centred = colours - colours.mean(axis=0)
    brightness = centred.mean(axis=2, keepdims=True)
    light = np.zeros((len(colours), 3))
    for part in (brightness, centred - brightness):
        animal, scene = part.swapaxes(0, 1)
        light += scene * np.clip((animal * scene).sum() / max((scene**2).sum(), 1e-9), 0, 1)
    return light


def pasted_pictures(photos: Photos, animals: ArrayLike, scenes: ArrayLike) -> Pictures:
    """Paste animals into the inpainted scenes of other photos, and match their light to those scenes.

    Parameters:
        photos: From `open_photos`.
        animals, scenes: For each picture, the photo whose animal it shows, and the photo whose scene.
    Returns:
        `Pictures`, one for each pair.
    Example:
        >>> np.array_equal(pasted_pictures(photos, [0], [0])[0][frame.mask], frame.rgb[frame.mask])  # its own light
        True
    """
    animal, scene = np.asarray(animals), np.asarray(scenes)
    described = [_stored_light(source) for source in photos.sources]
    light = scene_light(np.array([entry["colours"] for entry in described]))
    gains = np.exp(light[scene] - light[animal]).round(2)

    def lighting(index: int) -> NDArray[np.float64]:
        mixing = np.full((3, 3), 1 / 3) if described[scene[index]]["grey"] else np.eye(3)
        return mixing * gains[index]

    return in_scenes(photos.take(animal), photos.take(scene), lighting)
