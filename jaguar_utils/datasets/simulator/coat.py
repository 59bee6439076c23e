"""One flank of one animal, as flat skins that the cat's parts are wrapped in. Lengths are in torso lengths."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import yaml

from jaguar_utils.datasets.simulator.brushes import blob, clouds, mix, ramp, seeded_rng, to_bytes
from jaguar_utils.imaging.frames import Picture

ANATOMY = yaml.safe_load(Path(__file__).with_name("anatomy.yml").read_bytes())
TEXELS = 256  # per torso length
OVERHANG = 0.25  # skin before a part's first joint, to cover its rounded end
BLACK = (26, 19, 15)
CREAM = (238, 226, 200)
SMALLEST_ROSETTE = 0.026
GAP = 0.012  # between marks
ATTEMPTS = 1500  # to place a mark on a skin


@dataclass(frozen=True)
class Style:
    """What an animal's marks have in common: the gap between them, and their size and weight as factors near 1."""

    size: float
    gap: float
    boldness: float


@dataclass(frozen=True)
class Mark:
    """A spot or, if it is large enough, a rosette. `shape` seeds its petals."""

    along: float
    across: float
    radius: float
    shape: int

    def touches(self, other: "Mark", gap: float) -> bool:
        return np.hypot(other.along - self.along, other.across - self.across) <= self.radius + other.radius + gap


def _scatter(rng: np.random.Generator, name: str, style: Style) -> list[Mark]:
    """Marks placed at random, large ones first, and kept where they touch no other."""
    part = ANATOMY["skins"][name]
    along = rng.uniform(-OVERHANG, part["length"] - OVERHANG, ATTEMPTS)
    across = rng.uniform(-0.5, 0.5, ATTEMPTS) * part["girth"]
    radius = np.interp(along, part["along"], part["mark_radius"]) * style.size * rng.uniform(0.8, 1.2, ATTEMPTS)
    radius *= np.linspace(1.1, 0.55, ATTEMPTS)
    if name == "torso":  # solid spots along the spine and the belly
        most = 0.07 * max(1, style.size / 1.12)
        radius = np.minimum(radius, np.interp(across, (-0.27, -0.17, 0.11, 0.19), (0.018, most, most, 0.02)))
    free = np.ones(ATTEMPTS, bool)
    marks = []
    while free.any():
        i = free.argmax()
        marks.append(Mark(along[i], across[i], radius[i], int(rng.integers(2**32))))
        free &= np.hypot(along - along[i], across - across[i]) > radius + radius[i] + style.gap
    return marks


def _marks(seed: int, identity: str, side: str, name: str, likeness: float, style: Style) -> list[Mark]:
    """The right flank repeats the left's marks in bands that cover the share `likeness`, and has its own between."""
    left = _scatter(seeded_rng(seed, "marks", identity, "left", name), name, style)
    if side == "left":
        return left
    start = seeded_rng(seed, "bands", identity, name).random()

    def in_band(mark: Mark) -> bool:
        return (start + mark.along / 0.6) % 1 < likeness

    shared = [mark for mark in left if in_band(mark)]
    right = _scatter(seeded_rng(seed, "marks", identity, "right", name), name, style)
    between = [mark for mark in right if not in_band(mark)]
    return shared + [mark for mark in between if not any(mark.touches(other, style.gap) for other in shared)]


def _paint(skin: Picture, mark: Mark, fur: np.ndarray, boldness: float) -> None:
    rng = np.random.default_rng(mark.shape)
    centre = np.array([(mark.along + OVERHANG) * TEXELS, mark.across * TEXELS + len(skin) / 2])
    radius = mark.radius * TEXELS
    if mark.radius < SMALLEST_ROSETTE:
        blob(skin, centre, (radius, radius * rng.uniform(0.55, 0.9)), rng.uniform(0, 180), BLACK)
        return
    blob(skin, centre, (0.8 * radius, 0.8 * radius), 0, fur * (0.86, 0.76, 0.62))
    petals = int(rng.integers(4, 8))
    for angle in rng.uniform(0, 7) + (np.arange(petals) + rng.uniform(-0.22, 0.22, petals)) * 2 * np.pi / petals:
        place = centre + radius * rng.uniform(0.68, 0.88) * np.array([np.cos(angle), np.sin(angle)])
        radii = radius * rng.uniform(1.3, 2.7) / petals, radius * rng.uniform(0.15, 0.27) * boldness
        blob(skin, place, radii, np.degrees(angle) + 90 + rng.normal(0, 14), BLACK)
    if mark.radius > 0.036:
        for _ in range(rng.integers(3)):  # the dots that tell a jaguar from a leopard
            blob(skin, centre + rng.uniform(-0.28, 0.28, 2) * radius, (0.11 * radius,) * 2, 0, BLACK)


@lru_cache(maxsize=64)
def coat(seed: int, identity: str, side: str, likeness: float, variety: float = 0) -> dict[str, Picture]:
    """Each part's skin. The ground colour and the marks' style belong to the animal; their places, to the flank.

    With more `variety`, the marks are larger, and animals differ more in both colour and style.
    """
    animal = seeded_rng(seed, "fur", identity)
    fur = np.array([214, 158, 78]) + animal.uniform(-12, 12) + animal.uniform(-1, 1) * np.array([0, 7, 12])
    size, spacing, boldness, tint = variety * seeded_rng(seed, "style", identity).uniform(-1, 1, 4)
    size = animal.uniform(0.88, 1.12) * np.exp(0.2 * variety + 0.5 * size)
    style = Style(size, GAP * np.exp(1.3 * spacing), np.exp(0.65 * boldness))
    fur += tint * np.array([8, 22, 40])
    skins = {}
    for name, part in ANATOMY["skins"].items():
        height = round(part["girth"] * TEXELS)
        width = round(part["length"] * TEXELS)
        rows, columns = np.indices((height, width))
        across = rows / TEXELS - part["girth"] / 2
        along = columns / TEXELS - OVERHANG
        pale = ramp(across, 0.04, 0.22) if name == "torso" else 0.55 * ramp(along, 0.25, 0.75)
        skin = to_bytes(mix(fur, CREAM, pale))
        for mark in _marks(seed, identity, side, name, likeness, style):
            _paint(skin, mark, fur, style.boldness)
        if name == "tail":
            skin[(along > 0.66) | ((along > 0.44) & (along % 0.075 < 0.04))] = BLACK
        grain = 1 + 0.035 * clouds(animal, height, width, 1.5, 3)
        skins[name] = to_bytes(skin.astype(np.float32) * grain[..., None])
    return skins
