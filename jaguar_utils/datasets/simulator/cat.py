"""Draw the cat: pose its skeleton, wrap the coat round it, add the head, and light it."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from jaguar_utils.datasets.simulator.brushes import Field, blob, curve, mix, patch, ramp, stroke
from jaguar_utils.datasets.simulator.coat import BLACK, CREAM, OVERHANG, TEXELS
from jaguar_utils.imaging.frames import Mask, Picture

Shape = tuple[int, int]  # height and width
# One row for each joint: x, y, the part's radius there, and how far along its skin the joint lies.
Chain = NDArray[np.float64]
# The spine's height, the stride, and the range of how far the head hangs.
POSTURES = {
    "walking": (0.55, 0.19, (-0.08, 0.1)),
    "standing": (0.58, 0.06, (-0.2, -0.05)),
    "stalking": (0.45, 0.21, (0.02, 0.12)),
    "sniffing": (0.52, 0.11, (0.18, 0.27)),
    "lying": (0.22, 0.0, (-0.27, -0.18)),
}
POSTURE_SHARES = (0.4, 0.2, 0.17, 0.11, 0.12)
FAR_SHADE = 0.62  # the brightness of the far legs
NOSE, IRIS, INNER_EAR = (150, 92, 80), (205, 180, 80), (200, 172, 135)
OPAQUE = (255,)
# The head's outlines, in texels from the centre, x forward and y down.
HALF_FACE = [(0, -35), (17, -33), (31, -22), (38, -3), (36, 15), (25, 30), (13, 41)]
PROFILE = [(-34, -20), (-14, -33), (8, -32), (25, -22), (38, -11), (50, -2), (51, 9), (46, 18), (42, 28), (26, 31)]
PROFILE += [(2, 35), (-24, 30), (-39, 8)]


@dataclass(frozen=True)
class Build:
    """An animal's proportions, as factors near 1."""

    bulk: float
    length: float
    head: float


@dataclass(frozen=True)
class Pose:
    posture: str
    step: float  # the phase of the gait, in turns
    head_drop: float
    arch: float
    tail_curl: float
    facing: bool

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Pose":
        posture = str(rng.choice(list(POSTURES), p=POSTURE_SHARES))
        drop = rng.uniform(*POSTURES[posture][2])
        facing = bool(rng.random() < 0.55) and posture != "sniffing"
        return cls(posture, rng.random(), drop, rng.uniform(-0.02, 0.03), rng.random(), facing)


@dataclass(frozen=True)
class Placement:
    """From the skeleton's units to pixels: where the ground under the torso is, the scale, and the slope."""

    origin: complex
    scale: float
    slope: float

    def point(self, at: complex | np.ndarray) -> np.ndarray:
        return self.origin + self.scale * np.exp(1j * self.slope) * np.asarray(at)


@dataclass(frozen=True)
class Layer:
    """One part within `window` of the picture: its colour, how far it bulges, and how far along its skin a pixel is."""

    window: tuple[slice, slice]
    inside: Mask
    colour: Field
    bulge: Field
    along: Field


def _bend(top: complex, end: complex, upper: float, lower: float, way: int) -> complex:
    """The joint between two bones that reach from `top` to `end`."""
    reach = min(abs(end - top), upper + lower - 1e-6)
    angle = np.arccos(np.clip((upper**2 + reach**2 - lower**2) / (2 * upper * reach), -1, 1))
    return top + upper * (end - top) / abs(end - top) * np.exp(1j * way * angle)


def _chain(joints: list[complex], radii: list[float], along: list[float], bulk: float) -> Chain:
    return np.column_stack([np.real(joints), np.imag(joints), np.multiply(radii, bulk), along])


def _paw(x: float, stride: float, step: float) -> complex:
    """A paw swings forward through the air, and travels back along the ground."""
    turn = 2 * np.pi * step
    return x + stride * np.sin(turn) - 1j * (0.042 + 0.33 * stride * max(0, np.cos(turn)) ** 2)


def _foreleg(shoulder: complex, paw: complex, lying: bool, bulk: float) -> Chain:
    wrist = paw + (-0.09 - 0.01j if lying else -0.035 - 0.07j)
    elbow = shoulder.real + 0.02 - 0.08j if lying else _bend(shoulder, wrist, 0.235, 0.23, 1)
    joints = [shoulder, elbow, (elbow + wrist) / 2, wrist, paw - 0.01, paw + 0.04 + 0.004j]
    return _chain(joints, [0.125, 0.088, 0.068, 0.053, 0.049, 0.042], [0, 0.23, 0.35, 0.46, 0.54, 0.59], bulk)


def _hindleg(hip: complex, paw: complex, lying: bool, bulk: float) -> Chain:
    hock = paw + (-0.19 - 0.005j if lying else -0.075 - 0.13j)
    knee = hip + 0.2 + 0.07j if lying else _bend(hip, hock, 0.235, 0.225, -1)
    joints = [hip, (hip + knee) / 2, knee, hock, paw - 0.015, paw + 0.04 + 0.004j]
    return _chain(joints, [0.15, 0.138, 0.098, 0.05, 0.045, 0.04], [0, 0.12, 0.24, 0.46, 0.6, 0.66], bulk)


def _tail(root: complex, curl: float) -> Chain:
    headings = np.radians(np.interp(range(6), (0, 2, 5), (140, 108 + 30 * curl, 150 + 115 * curl)))
    joints = root + np.concatenate([[0], np.cumsum(0.12 * np.exp(1j * headings))])
    joints = joints.real + 1j * np.minimum(joints.imag, -0.04)
    return _chain(list(joints), [0.055, 0.041, 0.037, 0.035, 0.034, 0.034, 0.033], list(np.arange(7) * 0.12), 1)


def skeleton(build: Build, pose: Pose) -> tuple[dict[str, Chain], complex]:
    """Each part's chain of joints, from the farthest part to the nearest, and the centre of the head."""
    height, stride, _ = POSTURES[pose.posture]
    lying = pose.posture == "lying"
    hip = -0.42 * build.length - 1j * height
    shoulder = 0.36 * build.length - 1j * (height if lying else height - 0.2 * pose.head_drop)
    head = shoulder + 0.37 - 0.25 * abs(pose.head_drop) + 1j * (pose.head_drop - 0.03)
    waist, ribs = (hip + (shoulder - hip) * t + 1j * (0.025 - pose.arch) for t in (0.33, 0.68))
    spine = [hip, waist, ribs, shoulder, (shoulder + head) / 2 - 0.01j, head - 0.03]
    radii = [0.165, 0.172, 0.195, 0.192, 0.138, 0.108]

    def leg(name: str, lag: float) -> Chain:
        top, make = (shoulder, _foreleg) if name == "fore" else (hip, _hindleg)
        reach = (0.36 + 0.1 * lag if name == "fore" else 0.2) if lying else 0.02 if name == "fore" else -0.03
        return make(top, _paw(top.real + reach, stride, pose.step + lag), lying, build.bulk)

    parts = {
        "far hindleg": leg("hind", 0.5),
        "far foreleg": leg("fore", 0.3),
        "tail": _tail(hip - 0.11 - 0.06j, pose.tail_curl),
        "torso": _chain(spine, radii, [0, 0.26, 0.53, 0.78, 0.96, 1.12], build.bulk),
        "hindleg": leg("hind", 0),
        "foreleg": leg("fore", -0.2),
    }
    return parts, head


def _ear(skin: Picture, shape: Picture, centre: ArrayLike, degrees: float) -> None:
    blob(shape, centre, (10.5, 13), degrees, OPAQUE)
    blob(skin, centre, (12, 14), degrees, (70, 48, 28))
    blob(skin, np.add(centre, (0, 2)), (7.5, 10), degrees, INNER_EAR)
    blob(skin, np.add(centre, (0, 4)), (3.5, 6), degrees, (105, 75, 55))


def _eye(skin: Picture, centre: ArrayLike, width: float, degrees: float) -> None:
    blob(skin, np.add(centre, (0, 1)), (width + 2.5, 7), degrees, CREAM)
    blob(skin, centre, (width + 1, 4.6), degrees, BLACK)
    blob(skin, centre, (width - 2.8, 3), degrees, IRIS)
    blob(skin, centre, (1.7, 2), 0, BLACK)


def _facing(skin: Picture, shape: Picture, at: np.ndarray, fur: ArrayLike) -> None:
    outline = [*HALF_FACE, (0, 44), *[(-x, y) for x, y in HALF_FACE[:0:-1]]]
    patch(shape, at + curve(outline, 60, closed=True), OPAQUE)
    blob(skin, np.add(at, (0, 35)), (13, 9), 0, CREAM)
    blob(skin, np.add(at, (0, 3)), (8.5, 17), 0, fur)
    for flip in (np.array([1, 1]), np.array([-1, 1])):
        _ear(skin, shape, at + flip * (29, -32), 28 * flip[0])
        _eye(skin, at + flip * (16, -7), 7, -16 * flip[0])
        blob(skin, at + flip * (9.5, 23), (11.5, 9), 0, CREAM)
        stroke(skin, at + flip * np.array([(10, -4), (8.5, 2), (9, 9)]), 1, (95, 62, 32))
        stroke(skin, at + flip * curve([(0, 19), (1, 27), (9, 31), (19, 28)], 12), 2, BLACK)
        for x, y in ((9, 22), (13, 21), (17, 20), (11, 26), (15, 25)):
            blob(skin, at + flip * (x, y), (0.7, 0.6), 0, BLACK)
    nose = at + np.array([(-8, 12), (8, 12), (6, 17), (0, 21), (-6, 17)])
    patch(skin, nose, NOSE)
    stroke(skin, nose[[1, 2, 3, 4, 0]], 2, BLACK)


def _profile(skin: Picture, shape: Picture, at: np.ndarray, fur: ArrayLike) -> None:
    patch(shape, at + curve(PROFILE, 60, closed=True), OPAQUE)
    blob(skin, np.add(at, (22, 29)), (26, 8), -4, CREAM)
    blob(skin, np.add(at, (38, -5)), (16, 7), 36, fur)
    blob(skin, np.add(at, (38, 12)), (15, 9), -10, CREAM)
    _ear(skin, shape, np.add(at, (-16, -33)), -14)
    _eye(skin, np.add(at, (21, -11)), 6, 18)
    patch(skin, at + np.array([(44, -4), (54, -3), (53, 7), (48, 5)]), NOSE)
    stroke(skin, at + np.array([(44, 0), (48, 5), (52, 7)]), 2, BLACK)
    stroke(skin, at + curve([(49, 16), (39, 21), (27, 21), (17, 23)], 12), 2, BLACK)
    for x, y in ((33, 11), (37, 10), (41, 9), (34, 15), (38, 14), (42, 13)):
        blob(skin, np.add(at, (x, y)), (0.7, 0.6), 0, BLACK)


def draw_head(skin: Picture, facing: bool) -> Picture:
    """RGBA, the size of `skin`. In profile it looks to the right."""
    face, shape = skin.copy(), np.zeros(skin.shape[:2], np.uint8)
    fur = np.quantile(skin.reshape(-1, 3), 0.6, axis=0)
    (_facing if facing else _profile)(face, shape, np.array(skin.shape[:2]) / 2, fur)
    return cv2.merge([*cv2.split(face), shape])


def _tube(chain: Chain, skin: Picture, place: Placement, shape: Shape) -> Layer:
    """A part as a tube round its joints. A pixel takes its place on the skin from the segment that it is deepest in."""
    samples = curve(chain, 3 * len(chain) - 2)
    spine = place.point(samples[:, 0] + 1j * samples[:, 1]).astype(np.complex64)
    radii, marks = (samples[:, 2] * place.scale).astype(np.float32), samples[:, 3].astype(np.float32)
    rows, columns = (
        slice(max(0, int((axis - radii).min())), min(limit, int((axis + radii).max()) + 2))
        for axis, limit in ((spine.imag, shape[0]), (spine.real, shape[1]))
    )
    y, x = np.mgrid[rows, columns]
    pixels = (x + 1j * y).astype(np.complex64)
    depth = np.full(pixels.shape, -np.inf, np.float32)
    radius, along, across = (np.ones(pixels.shape, np.float32) for _ in range(3))
    for i, segment in enumerate(np.diff(spine)):
        local = (pixels - spine[i]) / segment
        t = np.clip(local.real, 0, 1)
        here = radii[i] + t * (radii[i + 1] - radii[i])
        sunk = here - np.abs(local - t) * abs(segment)
        deeper = sunk > depth
        np.copyto(depth, sunk, where=deeper)
        np.copyto(radius, here, where=deeper)
        beyond = (local.real - t) * abs(segment) / place.scale
        np.copyto(along, marks[i] + t * (marks[i + 1] - marks[i]) + beyond, where=deeper)
        np.copyto(across, local.imag * abs(segment), where=deeper)
    # The skin is foreshortened towards the outline, as on a cylinder.
    around = np.arcsin(0.9 * np.clip(across / radius, -1, 1)) / 0.9 * radius / place.scale
    along, around = (cv2.blur(values.astype(np.float32), (5, 5)) for values in (along, around))
    texels = (along + OVERHANG) * TEXELS, around * TEXELS + len(skin) / 2
    colour = cv2.remap(skin, *texels, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT).astype(np.float32)
    bulge = np.sqrt(np.maximum(radius**2 - (radius - depth) ** 2, 0))
    return Layer((rows, columns), depth > 0, colour, bulge, along)


def _head(skin: Picture, centre: complex, build: Build, pose: Pose, place: Placement, shape: Shape) -> Picture:
    nod = (0.4 if pose.facing else 2.2) * (pose.head_drop + 0.06)
    turn = place.scale / TEXELS * build.head * np.exp(1j * (place.slope + nod))
    shift = place.point(centre) - turn * (1 + 1j) * len(skin) / 2
    matrix = np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])
    return cv2.warpAffine(draw_head(skin, pose.facing), matrix, shape[::-1])


def _shading(bulge: Field, sun: float) -> Field:
    """Brightness of a surface with that relief, under a high sun that stands `sun` to the right."""
    smooth = cv2.GaussianBlur(bulge, (0, 0), 2)
    slope_y, slope_x = np.gradient(smooth)
    light = np.array([sun, -0.7, 0.65], np.float32) / np.float32(np.linalg.norm([sun, 0.7, 0.65]))
    towards = (light[2] - light[0] * slope_x - light[1] * slope_y) / np.sqrt(1 + slope_x**2 + slope_y**2)
    return 0.6 + 0.52 * np.clip(towards, -0.1, 1)


def draw_cat(
    skins: dict[str, Picture], build: Build, pose: Pose, place: Placement, sun: float, shape: Shape
) -> tuple[Field, Mask]:
    """The cat facing right, and the pixels that it covers."""
    colour, relief, mask = np.zeros((*shape, 3), np.float32), np.zeros(shape, np.float32), np.zeros(shape, bool)
    torso = np.zeros(shape, bool)
    parts, head_centre = skeleton(build, pose)
    for name, chain in parts.items():
        layer = _tube(chain, skins[name.removeprefix("far ")], place, shape)
        at, share, bulge = layer.window, layer.inside.astype(np.float32), layer.bulge
        if name == "torso":
            torso[at] = layer.inside
        elif name in ("foreleg", "hindleg"):  # a near leg grows out of the torso, and leaves its rosettes showing
            share *= np.where(torso[at], ramp(layer.along, 0.08, 0.15), 1)
            bulge = np.maximum(relief[at] * torso[at], bulge) + 0.3 * bulge
        colour[at] = mix(colour[at], layer.colour * (FAR_SHADE if name.startswith("far") else 1), share)
        relief[at] = np.where(layer.inside, bulge, relief[at])
        mask[at] |= layer.inside
    colour *= _shading(relief, sun)[..., None]

    head = _head(skins["head"], head_centre, build, pose, place, shape)
    on_head = head[..., 3] > 127
    inward = cv2.distanceTransform(on_head.astype(np.uint8), cv2.DIST_L2, 5)
    dome = np.sqrt(inward * (2 * inward.max() - inward))
    colour *= 1 - (0.7 if pose.facing else 0.3) * cv2.blur(on_head.astype(np.float32), (11, 11))[..., None]
    colour[on_head] = (head[..., :3] * _shading(0.7 * dome, sun)[..., None])[on_head]
    return colour, mask | on_head
