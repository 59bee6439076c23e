"""Small photo sets in which it is known what gives an animal away, and slow, obvious versions of the measures."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.metrics import average_precision_score

from jaguar_utils.curation.opening import open_photos
from jaguar_utils.study.loading import study_from_data

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
ROOT = Path(__file__).parent.parent
HEIGHT, WIDTH = 64, 96


def blocks(*seed, size=8):
    """A random pattern of coloured squares, with no black in it."""
    small = np.random.default_rng(seed).integers(30, 226, (HEIGHT // size, WIDTH // size, 3), dtype=np.uint8)
    return small.repeat(size, axis=0).repeat(size, axis=1)


def body():
    """A mask that is its own mirror image, so that the outline says nothing about a flip."""
    mask = np.zeros((HEIGHT, WIDTH), bool)
    mask[16:48, 24:72] = True
    return mask


def write_photos(folder, animals=4, encounters=4, burst=2, scene="encounter"):
    """The coat belongs to one flank of one animal. The scene belongs to the `encounter`, or to the `animal`."""
    folder.mkdir(parents=True)
    Image.fromarray(body()).save(folder / "mask.png")
    rows = []
    for animal, encounter, frame in np.ndindex(animals, encounters, burst):
        backdrop = blocks(1, animal, encounter if scene == "encounter" else 0)
        if scene == "animal":  # the light changes a little, or two visits would be copies
            backdrop = backdrop - 25 + blocks(3, animal, encounter) // 6
        photo = np.where(body()[..., None], blocks(2, animal, encounter % 2, size=4), backdrop)
        grain = np.random.default_rng([animal, encounter, frame]).integers(0, 12, photo.shape, dtype=np.uint8)
        name = f"{animal}-{encounter}-{frame}.png"
        Image.fromarray(photo + grain).save(folder / name)
        side, site = ("left", "right")[encounter % 2], f"s{animal}-{encounter // 2}"
        rows.append((name, f"cat{animal}", "mask.png", side, f"e{animal}-{encounter}", site))
    table = pd.DataFrame(rows, columns=["path", "identity", "mask", "side", "encounter", "site"])
    table.to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


def edit(manifest, change):
    """Rewrite a manifest through a function of its table."""
    change(pd.read_csv(manifest, dtype=str, keep_default_na=False)).to_csv(manifest, index=False)
    return manifest


def sorted_into_folders(manifest, folder, masks=True):
    """As ANIMAL/SIDE/NAME.PNG, with each encounter on a day of its own in EXIF, and with any mask as alpha."""
    table = pd.read_csv(manifest)
    for row, day in zip(table.itertuples(), pd.factorize(table["encounter"])[0], strict=True):
        image, exif = Image.open(manifest.parent / row.path), Image.Exif()
        exif[0x0132] = "2026:01:01 00:00:00"  # when the file was edited
        exif.get_ifd(0x8769)[0x9003] = f"2024:06:{1 + day:02} 10:{row.Index % 2:02}:00"
        if masks:
            image.putalpha(Image.fromarray(body()).convert("L"))
        (folder / row.identity / row.side).mkdir(parents=True, exist_ok=True)
        image.save(folder / row.identity / row.side / row.path.upper(), exif=exif)
    return folder


def blank_backgrounds(manifest):
    for name in pd.read_csv(manifest)["path"]:
        file = manifest.parent / name
        Image.fromarray(np.asarray(Image.open(file)) * body()[..., None]).save(file)
    return manifest


def photos_of(manifest, **settings):
    return open_photos(study_from_data(manifest, **settings))


def entries(step):
    """The store's files for one step, with the time at which each was written."""
    from jaguar_utils.runtime import store

    return {file: file.stat().st_mtime_ns for file in (store.root() / step).rglob("*.npz")}


def sklearn_map(scores, identities, leaves=lambda query, other: False):
    by_identity = {}
    for query, own in enumerate(identities):
        gallery = [other for other in range(len(identities)) if other != query and not leaves(query, other)]
        right = [identities[other] == own for other in gallery]
        if any(right):
            by_identity.setdefault(own, []).append(average_precision_score(right, np.asarray(scores)[query, gallery]))
    return np.mean([np.mean(values) for values in by_identity.values()]) if by_identity else None


def rows_by_kind(issues):
    """The rows of each kind of issue."""
    rows = {}
    for issue in issues:
        rows.setdefault(issue.kind, []).extend(issue.rows)
    return rows
