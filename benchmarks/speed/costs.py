"""The rates from which the cost of a large set is worked out."""

import os
from pathlib import Path

import pandas as pd
from PIL import Image

from benchmarks.speed.harness import Bench, afresh, jaguar, megabytes_in, run, timed
from benchmarks.speed.sets import paper_sized, tiny
from jaguar_utils import lab
from jaguar_utils.study.loading import study_from_data

MASKED, BARE, MANY = 48, 12, 10_000


def _steps(manifest: Path, store: Path) -> dict[str, float]:
    os.environ["JAGUAR_CACHE"] = str(store)
    study = study_from_data(manifest, models=["resnet18", "dinov2-small"])
    reading, photos = timed(lambda: lab.open_photos(study))
    variants = [lab.Pictures(photos, variant) for variant in lab.variants(study).values()]
    found = {"reading, s": reading, "six variants, s": timed(lambda: [shown.digests for shown in variants])[0]}
    found["store, MB"] = megabytes_in(store)
    for model in lab.load_models(study):
        model.batching()  # loads the network
        before = megabytes_in(store)
        found[f"{model.name}, s"] = timed(lambda: list(map(model.embed, variants)))[0]  # noqa: B023
        found[f"{model.name}, store MB"] = megabytes_in(store) - before
    return {name: value / len(photos) for name, value in found.items()}


def _masking(manifest: Path, store: Path) -> float:
    os.environ["JAGUAR_CACHE"] = str(store)
    return timed(lambda: lab.open_masks(study_from_data(manifest)))[0] / BARE


def each_photo(bench: Bench) -> None:
    """What each step of an audit costs for one paper-size photo.

    Reading includes the sides and the mask check. Loading the networks for those, and DETR and SAM, counts.
    """

    def measure() -> dict[str, float]:
        with bench.folder() as one, bench.folder() as other:
            return afresh(_steps, manifest, one) | {"a missing mask, s": afresh(_masking, bare, other)}

    with bench.folder() as folder:
        manifest, bare = paper_sized(bench.manifest, folder, MASKED), folder / "bare.csv"
        table = pd.read_csv(manifest).head(BARE)
        for path in table["path"]:
            Image.open(folder / path).convert("RGB").save(folder / f"{path}.jpg")
        table.assign(path=table["path"] + ".jpg").to_csv(bare, index=False)
        bench.report(measure)


def many_photos(bench: Bench) -> None:
    """An audit of 10,000 tiny photos by `thumbnail`, under two protocols. The second time, it only measures."""

    def measure() -> dict[str, float]:
        with bench.folder() as store:
            command = jaguar("audit", study, "--models", "thumbnail", "--out", store / "out")
            cold, again = (run(command, store) for _ in range(2))
        return {"cold, s": cold.seconds, "again, s": again.seconds, "peak MB": max(cold.megabytes, again.megabytes)}

    with bench.folder() as folder:
        study = folder / "study.yml"
        study.write_text(f"data: {tiny(folder, MANY).name}\ninfer_sides: false\ncheck_masks: false")
        bench.report(measure)
