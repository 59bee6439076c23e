"""Small sets from fixed cameras, and models that each read one known thing in them."""

import cv2
import numpy as np
import pandas as pd
from PIL import Image

SIZE = 64
BODY = np.hypot(*np.mgrid[:SIZE, :SIZE] - SIZE / 2) < 18
STUDY = "data: manifest.csv\nframe_size: 64\nresamples: 300\ninpainter: telea\ndilation: 2"


def write_traps(folder, camera_of, visits=4, burst=2, pattern=1.0, pose=0.6, flash=0.0, drop=(), animals=10):
    """`camera_of(animal, visit)` numbers the camera, whose `flash` falls unevenly on the animal."""

    def field(cells, *key):
        values = np.random.default_rng([0, *key]).normal(size=(cells, cells, 3))
        return cv2.resize(values, (SIZE, SIZE), interpolation=cv2.INTER_LINEAR)

    folder.mkdir()
    rows = []
    for animal, visit, frame in np.ndindex(animals, visits, burst):
        camera = camera_of(animal, visit)
        scene = 128 + 25 * field(8, 1, camera) + 30 * field(1, 2, camera) + 5 * field(8, 3, animal, visit)
        coat = 128 + 35 * (pattern * field(32, 4, animal) + pose * field(32, 5, animal, visit))
        coat *= 1 + flash * field(5, 6, camera)
        photo = np.where(BODY[..., None], coat, scene) + 3 * field(SIZE, 7, animal, visit, frame)
        name = f"{np.random.default_rng([animal, visit, frame]).integers(10**12):012}.png"
        Image.fromarray(np.dstack([photo.clip(1, 255), 255 * BODY]).astype(np.uint8)).save(folder / name)
        date = pd.Timestamp("2024-01-01") + pd.Timedelta(days=20 * visit + animal, minutes=frame)
        rows.append((name, f"cat{animal}", "left", f"{animal}-{visit}", f"camera{camera}", date))
    table = pd.DataFrame(rows, columns=["path", "identity", "side", "encounter", "site", "date"])
    table.drop(columns=list(drop)).to_csv(folder / "manifest.csv", index=False)
    (folder / "study.yml").write_text(STUDY)
    return folder / "study.yml"


def own_cameras(animal, visit):
    return 2 * animal + visit % 2


def _unit(values):
    flat = values.reshape(len(values), -1).astype(float)
    flat -= flat.mean(axis=1, keepdims=True)
    return flat / (np.linalg.norm(flat, axis=1, keepdims=True) + 50)


def coat(frames):
    edges = np.diff(frames[:, 22:42, 22:42].astype(float), axis=1)
    return _unit(edges * (np.abs(edges) > 15))


def light(frames):
    return _unit(frames[:, 22:42, 22:42])


def scene(frames):
    return _unit(frames[:, [2, 6, -7, -3]])


def both(frames):
    return np.hstack([coat(frames), scene(frames)])
