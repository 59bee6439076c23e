"""Draw the cat: pose its skeleton, wrap the coat round it, add the head, and light it."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import yaml
from numpy.typing import NDArray

from jaguar_utils.datasets.simulator.brushes import Field, blob, curve, mix, patch, ramp, stroke
from jaguar_utils.datasets.simulator.coat import ANATOMY, BLACK, CREAM, OVERHANG, TEXELS
from jaguar_utils.imaging.frames import Mask, Picture

Shape = tuple[int, int]  # height and width
# One row for each joint: x, y, the part's radius there, and how far along its skin the joint lies.
Chain = NDArray[np.float64]
POSTURES = ANATOMY["postures"]
HEAD = yaml.safe_load(Path(__file__).with_name("head.yml").read_bytes())
FAR_SHADE = 0.62  # the brightness of the far legs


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
        posture = str(rng.choice(list(POSTURES), p=[posture["share"] for posture in POSTURES.values()]))
        return cls(
            posture=posture,
            head_drop=rng.uniform(*POSTURES[posture]["head_drop"]),
            facing=rng.random() < 0.55 and posture != "sniffing",
            step=rng.random(),
            arch=rng.uniform(-0.02, 0.03),
            tail_curl=rng.random(),
        )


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


def _paw(x: float, pose: Pose, lag: float) -> complex:
    """A paw swings forward through the air, and travels back along the ground, `lag` turns after the near hind one."""
    stride = POSTURES[pose.posture]["stride"]
    turn = 2 * np.pi * (pose.step + lag)
    return x + stride * np.sin(turn) - 1j * (0.042 + 0.33 * stride * max(0, np.cos(turn)) ** 2)


def _foreleg(shoulder: complex, pose: Pose, lag: float) -> list[complex]:
    if pose.posture == "lying":
        paw = _paw(shoulder.real + 0.36 + 0.1 * lag, pose, lag)
        wrist = paw - 0.09 - 0.01j
        elbow = shoulder.real + 0.02 - 0.08j
    else:
        paw = _paw(shoulder.real + 0.02, pose, lag)
        wrist = paw - 0.035 - 0.07j
        elbow = _bend(shoulder, wrist, 0.235, 0.23, 1)
    return [shoulder, elbow, (elbow + wrist) / 2, wrist, paw - 0.01, paw + 0.04 + 0.004j]


def _hindleg(hip: complex, pose: Pose, lag: float) -> list[complex]:
    if pose.posture == "lying":
        paw = _paw(hip.real + 0.2, pose, lag)
        hock = paw - 0.19 - 0.005j
        knee = hip + 0.2 + 0.07j
    else:
        paw = _paw(hip.real - 0.03, pose, lag)
        hock = paw - 0.075 - 0.13j
        knee = _bend(hip, hock, 0.235, 0.225, -1)
    return [hip, (hip + knee) / 2, knee, hock, paw - 0.015, paw + 0.04 + 0.004j]


def _tail(root: complex, curl: float) -> list[complex]:
    headings = np.radians(np.interp(range(6), (0, 2, 5), (140, 108 + 30 * curl, 150 + 115 * curl)))
    joints = root + np.append(0, np.cumsum(0.12 * np.exp(1j * headings)))
    return list(joints.real + 1j * np.minimum(joints.imag, -0.04))  # which stays above the ground


def skeleton(build: Build, pose: Pose) -> tuple[dict[str, Chain], complex]:
    """Each part's chain of joints, from the farthest part to the nearest, and the centre of the head."""
    height = POSTURES[pose.posture]["height"]
    hip = -0.42 * build.length - 1j * height
    shoulder = 0.36 * build.length - 1j * (height if pose.posture == "lying" else height - 0.2 * pose.head_drop)
    head = shoulder + 0.37 - 0.25 * abs(pose.head_drop) + 1j * (pose.head_drop - 0.03)
    waist, ribs = (hip + (shoulder - hip) * share + 1j * (0.025 - pose.arch) for share in (0.33, 0.68))
    parts = {
        "far hindleg": _hindleg(hip, pose, lag=0.5),
        "far foreleg": _foreleg(shoulder, pose, lag=0.3),
        "tail": _tail(hip - 0.11 - 0.06j, pose.tail_curl),
        "torso": [hip, waist, ribs, shoulder, (shoulder + head) / 2 - 0.01j, head - 0.03],
        "hindleg": _hindleg(hip, pose, lag=0),
        "foreleg": _foreleg(shoulder, pose, lag=-0.2),
    }
    chains = {}
    for name, joints in parts.items():
        sizes = ANATOMY["joints"][name.removeprefix("far ")]
        radii = np.multiply(sizes["radius"], 1 if name == "tail" else build.bulk)
        chains[name] = np.column_stack([np.real(joints), np.imag(joints), radii, sizes["along"]])
    return chains, head


def draw_head(skin: Picture, facing: bool) -> Picture:
    """RGBA, the size of `skin`. In profile it looks to the right."""
    view = HEAD["front" if facing else "profile"]
    middle = np.array(skin.shape[:2]) / 2
    opacity = np.zeros(skin.shape[:2], np.uint8)
    patch(opacity, middle + curve(view["outline"], 60, closed=True), [255])
    for ear in view["ears"]:
        blob(opacity, middle + ear["centre"], ear["radii"], ear["degrees"], [255])

    face = skin.copy()
    colours = HEAD["colours"] | {"black": BLACK, "cream": CREAM, "fur": np.quantile(skin, 0.6, axis=(0, 1))}
    for mark in view["marks"]:
        colour = colours[mark["colour"]]
        if "polygon" in mark:
            patch(face, middle + mark["polygon"], colour)
        elif "line" in mark:
            points = curve(mark["line"], 12) if "smooth" in mark else mark["line"]
            stroke(face, middle + points, mark["width"], colour)
        else:
            blob(face, middle + mark["centre"], mark["radii"], mark["degrees"], colour)
    return np.dstack([face, opacity])


def _span(centres: Field, radii: Field, limit: int) -> slice:
    return slice(max(0, int((centres - radii).min())), min(limit, int((centres + radii).max()) + 2))


def _tube(chain: Chain, skin: Picture, place: Placement, shape: Shape) -> Layer:
    """A part as a tube round its joints. A pixel takes its place on the skin from the segment that it is deepest in."""
    x, y, radii, marks = curve(chain, 3 * len(chain) - 2).T
    spine = place.point(x + 1j * y).astype(np.complex64)
    radii = (radii * place.scale).astype(np.float32)
    marks = marks.astype(np.float32)
    window = _span(spine.imag, radii, shape[0]), _span(spine.real, radii, shape[1])
    rows, columns = np.mgrid[window]
    pixels = (columns + 1j * rows).astype(np.complex64)

    deepest = np.full((4, *pixels.shape), -np.inf, np.float32)
    for i, segment in enumerate(np.diff(spine)):
        local = (pixels - spine[i]) / segment  # the segment runs from 0 to 1
        nearest = np.clip(local.real, 0, 1)
        radius = radii[i] + nearest * (radii[i + 1] - radii[i])
        depth = radius - np.abs(local - nearest) * abs(segment)
        along = marks[i] + nearest * (marks[i + 1] - marks[i]) + (local.real - nearest) * abs(segment) / place.scale
        across = local.imag * abs(segment)
        np.copyto(deepest, [depth, radius, along, across], where=depth > deepest[0])
    depth, radius, along, across = deepest

    # The skin is foreshortened towards the outline, as on a cylinder.
    around = np.arcsin(0.9 * np.clip(across / radius, -1, 1)) / 0.9 * radius / place.scale
    along, around = (cv2.blur(values.astype(np.float32), (5, 5)) for values in (along, around))
    skin_x = (along + OVERHANG) * TEXELS
    skin_y = around * TEXELS + len(skin) / 2
    colour = cv2.remap(skin, skin_x, skin_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT).astype(np.float32)
    bulge = np.sqrt(np.maximum(radius**2 - (radius - depth) ** 2, 0))
    return Layer(window, depth > 0, colour, bulge, along)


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
    colour = np.zeros((*shape, 3), np.float32)
    relief = np.zeros(shape, np.float32)
    mask = np.zeros(shape, bool)
    torso = np.zeros(shape, bool)
    parts, head_centre = skeleton(build, pose)
    for name, chain in parts.items():
        layer = _tube(chain, skins[name.removeprefix("far ")], place, shape)
        window = layer.window
        share = layer.inside.astype(np.float32)
        bulge = layer.bulge
        if name == "torso":
            torso[window] = layer.inside
        elif name in ("foreleg", "hindleg"):  # a near leg grows out of the torso, and leaves its rosettes showing
            share *= np.where(torso[window], ramp(layer.along, 0.08, 0.15), 1)
            bulge = np.maximum(relief[window] * torso[window], bulge) + 0.3 * bulge
        colour[window] = mix(colour[window], layer.colour * (FAR_SHADE if name.startswith("far") else 1), share)
        relief[window] = np.where(layer.inside, bulge, relief[window])
        mask[window] |= layer.inside
    colour *= _shading(relief, sun)[..., None]

    head = _head(skins["head"], head_centre, build, pose, place, shape)
    on_head = head[..., 3] > 127
    inward = cv2.distanceTransform(on_head.astype(np.uint8), cv2.DIST_L2, 5)
    dome = np.sqrt(inward * (2 * inward.max() - inward))
    colour *= 1 - (0.7 if pose.facing else 0.3) * cv2.blur(on_head.astype(np.float32), (11, 11))[..., None]
    colour[on_head] = (head[..., :3] * _shading(0.7 * dome, sun)[..., None])[on_head]
    return colour, mask | on_head
