"""Simulated jaguars on simulated riverbanks, with what no real data set has: exact masks, and the scene behind them."""

import shutil
from dataclasses import astuple, dataclass, field, replace
from functools import cache, partial
from pathlib import Path, PurePosixPath

import cv2
import numpy as np
from PIL import Image

from jaguar_utils.datasets.simulator import lighting, scene
from jaguar_utils.datasets.simulator.brushes import mix, seeded_rng, to_bytes
from jaguar_utils.datasets.simulator.cat import Build, Placement, Pose, draw_cat
from jaguar_utils.datasets.simulator.coat import coat
from jaguar_utils.imaging.frames import Mask, Picture
from jaguar_utils.manifest.table import Manifest
from jaguar_utils.manifest.writing import manifest_rows
from jaguar_utils.runtime import store
from jaguar_utils.runtime.csv_text import to_csv
from jaguar_utils.runtime.files import write_together
from jaguar_utils.runtime.issues import fault
from jaguar_utils.runtime.parallel import in_parallel
from jaguar_utils.study.settings import Simulation

SIMULATOR = store.Step("simulator", 1, ("numpy", "scipy", store.OPENCV))
FOLDERS = {"path": "photos", "mask": "masks", "plate": "plates"}
NEEDED = ("side", "encounter", "site")
SHAPE = (336, 512)
OCCLUDED_SHARE = 0.3


@dataclass(frozen=True)
class Look:
    """The dials that make one photo more like a real one. `night` says whether it is taken at night."""

    size: float = 0
    coat: float = 0
    softness: float = 0
    shadow: float = 0
    night: bool = False


@dataclass(frozen=True)
class Shot:
    """Everything that one simulated photo depends on."""

    seed: int
    name: str
    identity: str
    side: str
    encounter: str
    site: str
    flank_likeness: float
    look: Look = field(default_factory=Look)


@dataclass(frozen=True)
class Drawing:
    """Outside `mask`, `photo` equals `plate`, but for the cat's shadow and its soft edge."""

    photo: Picture
    mask: Mask
    plate: Picture


def draw(shot: Shot) -> Drawing:
    """Draw one photo. Those of one encounter make a burst: the same view, light and posture, a moment apart."""
    visit = seeded_rng(shot.seed, "encounter", shot.identity, shot.encounter)
    moment = seeded_rng(shot.seed, "photo", shot.name)
    height, width = SHAPE
    look = shot.look

    zoom = visit.uniform(0.95, 1.2)
    centre = visit.uniform(300, scene.WIDTH - 300)
    ground = visit.uniform(0.76, 0.84) * height + moment.normal(0, 3)
    ground += look.size * 0.7 * (0.94 * height - ground)
    left = width / 2 - zoom * (centre + moment.normal(0, 7))
    view = np.array([[zoom, 0, left], [0, zoom, ground - zoom * scene.GROUND]])
    plate = cv2.warpAffine(scene.riverbank(shot.seed, shot.site), view, (width, height), borderMode=cv2.BORDER_REFLECT)

    pose = Pose.random(visit)
    pose = replace(
        pose,
        step=pose.step + moment.uniform(-0.14, 0.14),
        head_drop=pose.head_drop + moment.normal(0, 0.015),
        tail_curl=pose.tail_curl + moment.normal(0, 0.1),
    )
    build = Build(*seeded_rng(shot.seed, "build", shot.identity).uniform((0.9, 0.94, 1.0), (1.1, 1.08, 1.14)))
    origin = 0.535 * width + visit.uniform(-14, 14) + moment.normal(0, 4) + 1j * ground
    scale = visit.uniform(180, 235) * moment.uniform(0.98, 1.02)
    # A large cat is framed as a detector's box would frame it: always about the same size, with its tail cut off.
    origin -= look.size * 0.1 * width
    scale += look.size * 0.6 * (350 - scale)
    place = Placement(origin, scale, visit.normal(0, 0.03))
    skins = coat(shot.seed, shot.identity, shot.side, shot.flank_likeness, look.coat)
    cat, mask = draw_cat(skins, build, pose, place, visit.uniform(-0.7, 0.7), SHAPE)
    if shot.side == "left":  # an animal that faces left shows its left flank
        cat, mask = cat[:, ::-1], mask[:, ::-1]

    light = visit.uniform(0.8, 1.15) * (1 + visit.uniform(-0.07, 0.07) * np.array([1, 0.2, -1]))
    scenery = plate.astype(np.float32)
    shade = lighting.cast_shadow(mask, ground, look.shadow)
    if visit.random() < OCCLUDED_SHARE:
        reeds = scene.reeds(visit, centre + visit.uniform(-130, 130), int(visit.integers(6, 36)))
        front = cv2.warpAffine(reeds, view, (width, height))
        scenery = mix(scenery, np.float32(0), front[..., 3] / np.float32(255)) + front[..., :3]
        mask = mask & (front[..., 3] < 128)
        shade = np.maximum(shade, front[..., 3] / np.float32(255))

    if look.night:
        scenery, cat = lighting.infrared(scenery, cat)
        light = np.full(3, light.mean())
    grain = (4 if look.night else 2) * moment.standard_normal((height, width, 1), dtype=np.float32)
    blended = lighting.blend(scenery * shade[..., None], cat, mask, look.softness)
    photo, plate = (to_bytes(layer * light.astype(np.float32) + grain) for layer in (blended, scenery))
    return Drawing(photo, np.ascontiguousarray(mask), plate)


def _home(identity: str, encounter: str, site: str, dials: Simulation, seed: int) -> str:
    """An encounter's site before any roaming: its row's, or a bank that no other animal calls home."""
    return f"bank of {identity}" if seeded_rng(seed, "territory", encounter).random() < dials.territory else site


def plan(manifest: Manifest, dials: Simulation, seed: int) -> list[Shot]:
    """One shot for each row. An encounter keeps its site with probability `dials.scene`, or else moves to any site."""
    table = manifest.table
    stems = table["path"].map(lambda path: PurePosixPath(path).stem)
    faults = [
        fault("simulator_needs", [row], column=column) for column in NEEDED for row in table["row"][table[column] == ""]
    ]
    faults += [fault("simulator_same_name", [row]) for row in table["row"][stems.str.casefold().duplicated()]]
    manifest.with_issues(faults).raise_faults()

    homes = [_home(row.identity, row.encounter, row.site, dials, seed) for row in table.itertuples()]
    sites = sorted(set(homes))
    shots = []
    for row, stem, home in zip(table.itertuples(), stems, homes, strict=True):
        roam = seeded_rng(seed, "roam", row.encounter)
        site = home if roam.random() < dials.scene else sites[roam.integers(len(sites))]
        night = bool(seeded_rng(seed, "night", row.encounter).random() < dials.night)
        look = Look(dials.size, dials.coat, dials.softness, dials.shadow, night)
        shots.append(Shot(seed, stem, row.identity, row.side, row.encounter, site, dials.flank, look))
    return shots


def _files(shot: Shot) -> dict[str, str]:
    """The photo, mask and clean plate in the store, drawn if they are not there."""
    key = SIMULATOR.key(*astuple(shot))
    drawing = cache(partial(draw, shot))

    def write(part: str, file: Path) -> None:
        Image.fromarray(getattr(drawing(), part)).save(file, compress_level=1)

    return {
        column: str(store.fetch_file("simulated", key, f".{folder}.png", partial(write, folder.removesuffix("s"))))
        for column, folder in FOLDERS.items()
    }


def simulate(manifest: Manifest, dials: Simulation, seed: int) -> Manifest:
    """Draw the photos, and return a manifest of their files. Its `site` says where each was really drawn."""
    shots = plan(manifest, dials, seed)
    files = in_parallel(_files, shots, "Drawing jaguars")
    columns = {column: [paths[column] for paths in files] for column in FOLDERS}
    table = manifest.table.assign(**columns, site=[shot.site for shot in shots], bbox="", origin="simulated")
    return replace(manifest, table=table, unlabelled=None)


def export(simulated: Manifest, folder: Path) -> Path:
    """Copy a simulation out of the store, and return its manifest."""
    table = simulated.table.copy()
    for column, subfolder in FOLDERS.items():
        (folder / subfolder).mkdir(parents=True, exist_ok=True)
        names = [f"{subfolder}/{PurePosixPath(name).stem}.png" for name in table["name"]]
        for source, name in zip(table[column], names, strict=True):
            shutil.copyfile(source, folder / name)
        table[column] = names
    file = folder / "manifest.csv"
    write_together({file: to_csv(manifest_rows(Manifest(file, table), folder))})
    return file
