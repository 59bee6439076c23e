"""A site: a stretch of riverbank, wider than any one photo, with its own forest, soil and water."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator

from jaguar_utils.datasets.simulator.brushes import blob, clouds, curve, mix, patch, ramp, seeded_rng, stroke, to_bytes
from jaguar_utils.imaging.frames import Picture

HEIGHT, WIDTH = 480, 900
BANK, GROUND, WATER = 225, 348, 372  # the rows where the bank begins, the cat walks, and the river begins
ROWS = np.arange(HEIGHT)[:, None]
GREENS = np.array([(58, 104, 40), (96, 128, 44), (40, 88, 58), (118, 124, 62)])
SOILS = np.array([(206, 186, 148), (150, 96, 62), (104, 86, 66), (160, 152, 138)])
WATERS = np.array([(122, 104, 66), (70, 100, 84), (92, 128, 152)])


def _blend_of(rng: Generator, palette: np.ndarray) -> np.ndarray:
    return rng.dirichlet(np.full(len(palette), 0.5)) @ palette


def _bush(canvas: Picture, rng: Generator, centre: tuple[float, float], green: np.ndarray, leaf: float) -> None:
    spread = rng.uniform(16, 36)
    tone = green * rng.uniform(0.6, 1.3) + rng.normal(0, 5, 3)
    offsets = rng.normal(0, 1, (int(260 / leaf), 2))
    for offset, (size, angle, glint) in zip(offsets, rng.random((3, len(offsets))).T, strict=True):
        colour = tone * (0.75 - 0.17 * offset[1] + 0.5 * glint)
        radii = np.array([1, 0.42]) * leaf * (0.7 + 0.6 * size)
        blob(canvas, centre + offset * (spread, 0.6 * spread), radii, 180 * angle, colour)


def _forest(rng: Generator, green: np.ndarray) -> Picture:
    skyline = rng.uniform(-60, 110) + 30 * clouds(rng, 1, WIDTH, 70)
    shade = green * (0.4 + 0.1 * clouds(rng, HEIGHT, WIDTH, 14))[..., None]
    canvas = to_bytes(mix(shade, (176, 206, 230), ramp(ROWS - skyline + 9 * clouds(rng, HEIGHT, WIDTH, 7), 4, -4)))
    leaf = rng.uniform(4, 9)
    bark = np.array([104, 88, 70]) * rng.uniform(0.6, 1.5)

    def bushes(brightness: float) -> None:
        for x in rng.uniform(0, WIDTH, 70):
            _bush(canvas, rng, (x, rng.uniform(max(0, skyline[0, int(x)]), BANK)), green * brightness, leaf)

    bushes(0.8)
    for x in rng.uniform(0, WIDTH, rng.integers(2, 14)):
        trunk = curve([(x, BANK + 30), (x + rng.normal(0, 10), 120), (x + rng.normal(0, 30), -5)], 12)
        width = rng.uniform(5, 20)
        stroke(canvas, trunk, width, bark * 0.6)
        stroke(canvas, trunk - (width / 5, 0), width / 2, bark)
    bushes(1.05)
    return cv2.GaussianBlur(canvas, (0, 0), 0.9)


def _tuft(canvas: Picture, rng: Generator, foot: np.ndarray, height: float, green: np.ndarray) -> None:
    leans = rng.normal(0, 0.4, 12)
    lengths, tones = rng.uniform(0.5, 1.4, (2, 12))
    for lean, length, tone in zip(leans, lengths, tones, strict=True):
        blade = np.array([(0, 0), (0.3 * lean, -0.55), (lean, -1)]) * height * length
        stroke(canvas, foot + blade + (8 * lean, 0), 1, green * (0.4 + tone * 0.7))


def _bank(canvas: Picture, rng: Generator, green: np.ndarray) -> Picture:
    soil = _blend_of(rng, SOILS)
    depth = ROWS - BANK - rng.uniform(-15, 25) - 9 * clouds(rng, 1, WIDTH, 60) + 2 * clouds(rng, HEIGHT, WIDTH, 4)
    grain = rng.uniform(0.03, 0.09) * clouds(rng, HEIGHT, WIDTH, 4, 9) + 0.06 * clouds(rng, HEIGHT, WIDTH, 24, 3)
    grain += 0.04 * clouds(rng, HEIGHT, WIDTH, 1.5)
    light = (0.55 + 0.45 * ramp(depth, 0, 45)) * (1 - 0.35 * ramp(ROWS, WATER - 16, WATER)) + grain
    canvas = to_bytes(mix(canvas, soil * light[..., None], ramp(depth, -1, 1)))
    for at in rng.uniform((0, BANK + 30), (WIDTH, WATER), (rng.integers(5, 120), 2)):  # stones
        radii = rng.uniform(1.5, 7) * np.array([1, 0.55])
        tone = (soil + 130) / 2 * rng.uniform(0.6, 1.2)
        blob(canvas, np.add(at, (1, 1.5)), radii, 0, soil * 0.45)
        blob(canvas, at, radii, rng.normal(0, 15), tone)
    for at in rng.uniform((0, BANK + 25), (WIDTH, GROUND - 35), (rng.integers(6), 2)):  # driftwood
        log = at + curve(rng.normal(0, 8, (3, 2)) + np.array([(-70, 0), (0, 0), (70, 0)]), 10)
        width = rng.uniform(4, 13)
        stroke(canvas, log, width, (62, 50, 40))
        stroke(canvas, log - (0, width / 4), width / 2, (140, 124, 104))
    tall = rng.uniform(10, 34)
    for x in rng.uniform(0, WIDTH, rng.integers(25, 130)):
        _tuft(canvas, rng, np.array([x, BANK + 12 + min(rng.exponential(26), 120)]), tall, green * 1.25)
    return canvas


def _river(canvas: Picture, rng: Generator, green: np.ndarray) -> Picture:
    rows, columns = np.mgrid[:HEIGHT, :WIDTH].astype(np.float32)
    ripple = clouds(rng, HEIGHT, WIDTH, 2, 14)
    water = _blend_of(rng, WATERS)
    depth = rows - WATER - 3 * clouds(rng, 1, WIDTH, 50)
    mirrored_x = columns + 5 * ripple
    mirrored_y = WATER - 3.2 * depth + 5 * ripple
    reflection = cv2.remap(canvas, mirrored_x, mirrored_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    glare = 0.55 * ramp(ripple, 0.9, 2.2) + 0.3 * ramp(depth, 0, 130) + 0.3 * ramp(depth, 4, 0)
    surface = mix(0.3 * reflection + water * (0.7 + 0.06 * ripple)[..., None], (196, 214, 226), glare)
    canvas = to_bytes(mix(canvas, surface, ramp(depth, -1, 1)))
    for raft in rng.uniform((0, WATER + 8), (WIDTH, HEIGHT - 30), (rng.integers(7), 2)):  # water hyacinth
        for offset in rng.normal(0, (24, 4), (45, 2)):
            blob(canvas, raft + offset, (5, 3), rng.normal(0, 25), green * rng.uniform(0.7, 1.6))
    return canvas


@lru_cache(maxsize=32)
def riverbank(seed: int, site: str) -> Picture:
    """The whole site, (HEIGHT, WIDTH, 3). No two sites are related."""
    rng = seeded_rng(seed, "site", site)
    green = _blend_of(rng, GREENS)
    return _river(_bank(_forest(rng, green), rng, green), rng, green)


def reeds(rng: Generator, centre: float, stems: int) -> Picture:
    """Vegetation that stands between the camera and the cat, as RGBA over the whole site."""
    canvas = np.zeros((HEIGHT, WIDTH, 4), np.uint8)
    green = _blend_of(rng, GREENS) * 1.2
    for x in rng.normal(centre, 14 + 1.6 * stems, stems):
        height = rng.uniform(90, 220)
        lean = rng.normal(0, 34)
        width = rng.uniform(2, 5.5)
        midrib = curve([(x, WATER + 6), (x + 0.25 * lean, WATER - 0.55 * height), (x + lean, WATER - height)], 12)
        half = np.outer(np.sin(np.linspace(0.6, np.pi, 12)), (width, 0))
        tone = green * rng.uniform(0.6, 1.3)
        patch(canvas, np.vstack([midrib - half, (midrib + half)[::-1]]), (*tone, 255))
        patch(canvas, np.vstack([midrib, (midrib + half)[::-1]]), (*tone * 0.75, 255))
    return canvas
