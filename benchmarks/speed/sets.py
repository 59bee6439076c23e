"""Larger photos, and more of them, made for timing."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from jaguar_utils.manifest.reading import read_manifest
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.parallel import in_parallel

PAPER_SIZE = (3000, 2000)
GRAIN = 3  # grey levels either way, which gives a file about the size of one of the paper's


def tidied(data: Path, folder: Path) -> Path:
    """A user's manifest as the plain CSV that the functions below read."""
    manifest = read_manifest(data.absolute())
    manifest.raise_faults()
    table = manifest.table.sort_values("row")[["path", "identity", "mask", "side", "encounter", "site", "date"]]
    files = table[["path", "mask"]].map(manifest.locate)
    if len(lacking := table["path"][~files.map(os.path.isfile).all(axis=1)]):
        raise UserError(
            f"{manifest.file}: {lacking.iloc[0]} is missing, or has no mask file. The benchmarks need both."
        )
    table.assign(**files).to_csv(folder / "given.csv", index=False)
    return folder / "given.csv"


def paper_sized(manifest: Path, folder: Path, photos: int) -> Path:
    """RGBA PNGs with the mask as alpha. An enlarged photo is too smooth, so it is given grain."""
    table = pd.read_csv(manifest, dtype=str).head(photos)

    def write(index: int) -> str:
        photo, mask = (Image.open(manifest.parent / table.at[index, column]) for column in ("path", "mask"))
        grain = np.random.default_rng(index).integers(-GRAIN, GRAIN + 1, (*PAPER_SIZE[::-1], 1))
        large = Image.fromarray((np.asarray(photo.convert("RGB").resize(PAPER_SIZE)) + grain).clip(0, 255).astype("u1"))
        large.putalpha(mask.convert("L").resize(PAPER_SIZE, Image.Resampling.NEAREST))
        large.save(folder / f"{index}.png", compress_level=3)
        return f"{index}.png"

    table = table[["identity"]].assign(path=in_parallel(write, range(len(table)), "Enlarging"))
    table.to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


def multiplied(manifest: Path, folder: Path, times: int) -> Path:
    """Each photo `times` over, as other animals. Each copy is cropped differently, so the store shares nothing."""
    table = pd.read_csv(manifest, dtype=str).drop(columns="plate", errors="ignore")
    table = table.assign(**{column: [manifest.parent / path for path in table[column]] for column in ("path", "mask")})
    sizes = [Image.open(path).size for path in table["path"]]
    copies = [
        table.assign(bbox=[f"{copy} 0 {width - times} {height}" for width, height in sizes]).assign(
            **{name: table[name] + f"-{copy}" for name in ("identity", "encounter", "site") if name in table}
        )
        for copy in range(times)
    ]
    pd.concat(copies).to_csv(file := folder / f"{times}.csv", index=False)
    return file


def tiny(folder: Path, photos: int) -> Path:
    """Noisy 48 x 48 PNGs with a square for an animal. Each animal has its own coat, in five encounters of four."""
    table = pd.DataFrame({"identity": np.arange(photos) // 20, "encounter": np.arange(photos) // 4})

    def write(index: int) -> str:
        pixels = np.random.default_rng([0, index]).integers(128, size=(48, 48, 4), dtype="u1")
        pixels[12:36, 12:36] += np.random.default_rng([1, index // 20]).integers(128, size=(24, 24, 4), dtype="u1")
        pixels[..., 3] = np.pad(np.full((24, 24), 255), 12)
        Image.fromarray(pixels).save(folder / f"{index}.png")
        return f"{index}.png"

    table.assign(path=in_parallel(write, range(photos), "Drawing")).to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"
