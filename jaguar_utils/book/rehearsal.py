"""`--rehearse`: take a study through every stage on a few photos, and estimate what all the photos will cost."""

import itertools
import math
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from jaguar_utils.auditing import diagnostics, preflight
from jaguar_utils.curation.opening import read_photos
from jaguar_utils.curation.splits import TEST_SHARE, VALIDATION_SHARE, Split
from jaguar_utils.datasets.locating import study_manifest
from jaguar_utils.imaging.inpaint import inpaint, load_inpainter
from jaguar_utils.imaging.segment import load_segmenter
from jaguar_utils.imaging.variants import variants
from jaguar_utils.manifest.table import Manifest
from jaguar_utils.models.loading import load_model, missing_models
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.pictures import Pictures
from jaguar_utils.photos.source import ALPHA, FILE, REPLACED
from jaguar_utils.runtime import store, store_size
from jaguar_utils.runtime.errors import UserError, count, one_line
from jaguar_utils.runtime.model_names import model_label
from jaguar_utils.runtime.parallel import announce
from jaguar_utils.study.settings import Study
from jaguar_utils.study.training import METHODS
from jaguar_utils.train.training import train, why_no_method

ANIMALS, PHOTOS_EACH = 4, 4
# The variants of each photo that a book shows a model, and those that it adds for a model that gets the controls.
BOOK_PASSES, CONTROL_PASSES = 7, 10
TIMED_STEPS = 4
TRAINED_SHARE = (1 - TEST_SHARE["encounters"]) * (1 - VALIDATION_SHARE)


@dataclass(frozen=True)
class Cost:
    seconds: float = 0
    size: float = 0  # bytes in the store

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.seconds + other.seconds, self.size + other.size)

    def __mul__(self, times: float) -> "Cost":
        return Cost(self.seconds * times, self.size * times)

    def beyond(self, other: "Cost") -> "Cost":
        return Cost(max(0, self.seconds - other.seconds), max(0, self.size - other.size))


def _measured(work: Callable[..., Any], *arguments: Any) -> tuple[Cost, Any]:
    def stored() -> int:
        return sum(entry.size for entry in store_size.entries())

    before, started = stored(), time.perf_counter()
    result, seconds = work(*arguments), time.perf_counter() - started
    return Cost(seconds, stored() - before), result


@contextmanager
def _empty_store() -> Iterator[None]:
    """On the store's own disk, so that every stage really runs, and at its real speed."""
    earlier, parent = os.environ.get("JAGUAR_CACHE"), store.root() / "rehearsal/00"
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f"{store.digest(time.time())}.", dir=parent) as folder:
        os.environ["JAGUAR_CACHE"] = folder
        try:
            yield
        finally:
            os.environ.update(JAGUAR_CACHE=earlier) if earlier else os.environ.pop("JAGUAR_CACHE")


def _some(manifest: Manifest, animals: slice, each: int) -> Manifest:
    """Some photos of the animals that have the most."""
    table = manifest.table.sample(frac=1, random_state=0)
    chosen = table[table["identity"].isin(table["identity"].value_counts().index[animals])].groupby("identity")
    return manifest.take(manifest.table.index.isin(chosen.head(each).index))


@dataclass
class Rehearsal:
    """Each stage gives its cost for all of the study's photos. A first call, which loads a network, is not timed."""

    study: Study
    manifest: Manifest
    book: bool
    controls: bool
    photos: Photos = field(init=False)
    pictures: dict[str, Pictures] = field(init=False)
    shifts: Iterator[int] = field(init=False, default_factory=lambda: itertools.count(1))

    @property
    def total(self) -> int:
        return len(self.manifest.table)

    def read(self) -> Cost:
        # A diffusion model would take an hour over even these photos, so the later stages get a quick fill.
        quick = self.study.replace(inpainter="telea") if load_inpainter(self.study).costly else self.study
        few = _some(self.manifest, slice(ANIMALS), PHOTOS_EACH)
        four = _some(few, slice(2), 2)
        for _ in range(2):  # the first also downloads and imports. The second shows what loading the networks takes
            with _empty_store():
                loading = _measured(read_photos, quick, four)[0]
        cost, self.photos = _measured(read_photos, quick, few)
        each = cost.beyond(loading) * (1 / max(1, len(few.table) - len(four.table)))
        self.pictures = diagnostics.pictures_shown(self.photos, self.controls)[0]
        each += _measured(lambda: [shown.digests for shown in self.pictures.values()])[0] * (1 / len(self.photos))
        return loading + each * self.total

    def segment(self) -> Cost:
        given = np.flatnonzero(self.photos.table["mask_source"].isin([FILE, ALPHA, REPLACED])).tolist()
        segmenter = load_segmenter(self.study)
        costs = [_measured(self.photos.segmented, segmenter, [row])[0] for row in given[:2]]
        return sum(costs[-1:], Cost()) * min(self.study.segment_sample, self.total)

    def fill(self) -> Cost:
        """A book fills each photo a second time, for the sham holes."""
        inpainter, dilation = load_inpainter(self.study), self.study.dilation
        inpaint(self.photos.frame(0), inpainter, dilation)
        return _measured(lambda: inpaint(self.photos.frame(1), inpainter, dilation))[0] * (self.total * (1 + self.book))

    def _unseen(self, photos: Photos) -> Pictures:
        """Pictures that no earlier stage has embedded, so that the store cannot answer for the network."""
        shift = next(self.shifts)
        return Pictures(photos, lambda frame: np.roll(frame.rgb, shift, axis=0))

    def _per_picture(self, model: Any, pictures: dict[str, Pictures]) -> tuple[Cost, dict[str, Any]]:
        model.embed(self._unseen(self.photos.take([0, 1])))
        cost, features = _measured(lambda: {name: model.embed(shown) for name, shown in pictures.items()})
        return cost * (1 / (len(features) * len(self.photos))), features

    def model(self, name: str) -> Cost:
        model, few = load_model(name, self.study), len(self.photos)
        each, features = self._per_picture(model, self.pictures)
        passes = BOOK_PASSES + CONTROL_PASSES * self.study.has_controls(model.name) if self.book else len(features)
        matching = _measured(lambda: np.asarray(model.score(features["full"], features["full"])))[0] * (1 / few**2)
        pairs = {"matches": self.total, "reranked": self.study.shortlist, "fused": self.study.shortlist}
        diagnostics.diagnose([model], self.photos, self.controls)
        return (each + matching * min(self.total, pairs.get(model.unit, 0))) * (passes * self.total)

    def training(self, backbone: str, runs: dict[str, int]) -> Cost:
        """Each method runs for one step, at the study's own batch size. Some more steps of the last are timed."""
        table, settings = self.photos.table, self.study.training.replace(backbone=backbone)
        held = (table.groupby("identity").cumcount() == 1).to_numpy()
        split = Split(self.photos, held, self.photos.manifest, (), False)
        runs = {method: seeds for method, seeds in runs.items() if not why_no_method(split, method)}

        def run(method: str, epochs: int, seed: int = 0) -> Any:
            return train(split, seed, method=method, backbone=backbone, epochs=epochs, validations=1)

        total, photos = Cost(), self.total * TRAINED_SHARE
        for method in runs:
            trained = run(method, 1)
        if not runs:
            return total
        short, long = (_measured(run, method, epochs, 1)[0] for epochs in (1, 1 + TIMED_STEPS))
        step = Cost(long.beyond(short).seconds / TIMED_STEPS / math.ceil((~held).sum() / settings.batch))
        each = self._per_picture(trained.model("trained", self.study.device), {"new": self._unseen(self.photos)})[0]
        completed = [settings.replace(method=method).completed() for method in runs]
        for one, seeds in zip(completed, runs.values(), strict=True):
            total += (short + step * ((one.epochs or 0) * math.ceil(photos / one.batch))) * seeds
        tested = self.total * TEST_SHARE["encounters"] * len(variants(self.study))
        if settings.tune == "head":  # the runs share the frozen network's features
            kinds = {(one.shown, bool(one.antisymmetry) or METHODS[one.method].flips) for one in completed}
            return total + each * (tested + photos * (1 + settings.copies) * len(kinds))
        validated = 2 * VALIDATION_SHARE * photos * (completed[0].validations or 1)
        return total + (each * tested + Cost(each.seconds * validated)) * sum(runs.values())

    def stages(self) -> Iterator[tuple[str, Callable[[], Cost]]]:
        study = self.study
        yield "reading, masks, sides and variants", self.read
        if self.book and study.segmenter != "none" and study.segment_sample:
            yield f"checking masks with {study.segmenter}", self.segment
        if load_inpainter(study).costly and self.photos.has_backgrounds:
            yield f"inpainting with {study.inpainter}", self.fill
        left_out = missing_models(study) if study.allow_missing_models else {}
        for name in (name for name in study.models if name not in left_out):
            yield model_label(name), partial(self.model, name)
        if self.book and study.methods and self.photos.table["identity"].nunique() > 1:
            weights = {*study.antisymmetry_weights} - {0, METHODS["antisymmetry"].antisymmetry}
            runs = study.methods | {"antisymmetry": study.methods.get("antisymmetry", 0) * (1 + len(weights))}
            runs = {method: seeds for method, seeds in runs.items() if seeds}
            yield count(sum(runs.values()), "training run"), lambda: self.training(study.training.backbone, runs)
            if leaky := study.leaky_backbone:
                yield f"training {leaky}", lambda: self.training(leaky, {"arcface": study.methods.get("arcface", 1)})


def _duration(seconds: float) -> str:
    return f"{seconds / 3600:,.1f} h" if seconds >= 3600 else f"{seconds / 60:.1f} min"


def _describe(rehearsal: Rehearsal, costs: dict[str, Cost | None]) -> str:
    done = [cost for cost in costs.values() if cost]
    total, width = sum(done, Cost()), max(map(len, costs))
    lines = [f"Estimates for {'a book' if rehearsal.book else 'an audit'} of {count(rehearsal.total, 'photo')}:", ""]
    for name, cost in (costs | {"total" if len(done) == len(costs) else "the rest": total}).items():
        figures = f"{_duration(cost.seconds):>11}{store_size.in_units(cost.size):>12}" if cost else f"{'failed':>11}"
        lines.append(f"  {name:<{width}}{figures}")
    free = shutil.disk_usage(store.root()).free
    room = "" if free > total.size else " That is too little. Make room, or move the store with JAGUAR_CACHE."
    lines += ["", f"The sizes are in the store, whose disk has {store_size.in_units(free)} free.{room}"]
    omitted = "ranking, drawing, and the chapter on the simulator's dials" if rehearsal.book else "ranking and drawing"
    lines.append(f"The times are rough, for this machine alone and an empty store. They leave out {omitted}.")
    if len(done) == len(costs):
        lines.append(f"Every stage ran, on {count(len(rehearsal.photos), 'photo')}.")
    return "\n".join(lines)


def rehearse(study: Study, book: bool, controls: bool) -> tuple[str, list[str]]:
    """The estimates, and a message for each stage that failed. A failure does not stop the later stages."""
    preflight.require(study, *(() if book else ("photos", "checkpoints", "inpainter", "models")))
    rehearsal = Rehearsal(study.replace(scheduler="none"), study_manifest(study), book, controls)
    costs: dict[str, Cost | None] = {}
    problems = []
    with _empty_store():
        for name, stage in rehearsal.stages():
            announce(f"Rehearsing {name}")
            try:
                costs[name] = stage()
            except Exception as error:  # finding these is the purpose, whichever library raises them
                if not costs:  # no other stage can run without the photos
                    raise
                costs[name] = None
                problems.append(f"{name} failed: {error if isinstance(error, UserError) else one_line(error)}")
    return _describe(rehearsal, costs), problems
