"""From files to embeddings."""

import multiprocessing
import os
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.speed.harness import Bench, afresh, timed
from benchmarks.speed.sets import paper_sized
from jaguar_utils import lab
from jaguar_utils.photos import source as photo_source
from jaguar_utils.photos.decoding import read_photo
from jaguar_utils.runtime.parallel import cores
from jaguar_utils.study.loading import study_from_data

NETWORKS = {"resnet18": "resnet18.a1_in1k", "resnet50": "resnet50.a1_in1k"}
VARIANTS = {"full": "full", "foreground": "full_mask", "bg_silhouette": "full_hide"}  # ours, and the peer's
PHOTOS = 48


def _network(name: str) -> Any:
    import timm

    return timm.create_model(NETWORKS[name], pretrained=True, num_classes=0).eval()


def _embed(photos: Any, model: Any) -> list[Any]:
    variants = lab.variants(photos.study)
    return [model.embed(lab.Pictures(photos, variants[name])).values for name in VARIANTS]


def _ours(manifest: Path, store: Path) -> tuple[float, list[Any]]:
    import timm  # noqa: F401, so that neither side's clock counts its imports

    def work() -> list[Any]:
        """With the default settings, so the masks and sides are checked too. The peer does neither."""
        study = study_from_data(manifest, models=list(NETWORKS))
        photos = lab.open_photos(study)
        order = photos.table["row"].argsort()
        return [np.array(found)[order] for model in lab.load_models(study) for found in _embed(photos, model)]

    os.environ["JAGUAR_CACHE"] = str(store)
    return timed(work)


def _theirs(manifest: Path) -> tuple[float, list[Any]]:
    """It cannot read a mask from alpha, so it is handed run-length masks, made before its clock starts."""
    import timm  # noqa: F401
    import torch
    from pycocotools.mask import encode
    from torchvision import transforms
    from wildlife_tools.data import WildlifeDataset
    from wildlife_tools.features import DeepFeatures

    multiprocessing.set_start_method("fork", force=True)  # as its loader would start its workers in a plain script
    table, device = pd.read_csv(manifest), "cuda" if torch.cuda.is_available() else "cpu"
    alphas = (np.asarray(Image.open(manifest.parent / path))[..., 3] for path in table["path"])
    table["segmentation"] = [encode(np.asfortranarray(alpha > 127, np.uint8)) for alpha in alphas]
    normalise = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    prepare = transforms.Compose(
        [transforms.Resize((224, 224), Image.Resampling.BICUBIC), transforms.ToTensor(), normalise]
    )

    # A worker loads a whole batch, so with these few photos its default of 128 would leave all but one idle.
    batch = max(4, len(table) // cores()) if device == "cuda" else 4

    def work() -> list[Any]:
        sets = [WildlifeDataset(table, manifest.parent, transform=prepare, img_load=way) for way in VARIANTS.values()]
        extractors = [DeepFeatures(_network(name), batch, cores(), device) for name in NETWORKS]
        return [extract(pictures) for extract in extractors for pictures in sets]

    return timed(work)


def against_wildlife_tools(bench: Bench) -> None:
    """Paper-size PNGs to three variants by two ResNets, from an empty store. Loading the networks counts."""
    from sklearn.metrics.pairwise import paired_cosine_distances

    def measure() -> dict[str, float]:
        with bench.folder() as store:
            (ours, found), (theirs, expected) = afresh(_ours, manifest, store), afresh(_theirs, manifest)
        pictures = sum(map(len, found))
        return {
            "ours, pictures/s": pictures / ours,
            "wildlife-tools, pictures/s": pictures / theirs,
            "times as fast": theirs / ours,
            "mean cosine of our vectors with theirs": 1 - np.mean(list(map(paired_cosine_distances, found, expected))),
        }

    with bench.folder() as folder:
        manifest = paper_sized(bench.manifest, folder, PHOTOS)
        print(f"{PHOTOS} photos of {np.mean([file.stat().st_size for file in folder.glob('*.png')]) / 1e6:.1f} MB")
        bench.report(measure)


def _bare(name: str) -> float:
    """Pictures a second of the forward pass alone, channels last, at the best of several batch sizes."""
    import torch

    device, sizes = ("cuda", (64, 256)) if torch.cuda.is_available() else ("cpu", (4, 16))
    network, rates = _network(name).to(device, memory_format=torch.channels_last), []
    for size in sizes:
        batch = torch.randn(size, 3, 224, 224).to(device, memory_format=torch.channels_last)
        with torch.inference_mode():
            network(batch).cpu()
            seconds, _ = timed(lambda: [network(batch).cpu() for _ in range(8 * sizes[-1] // size)])  # noqa: B023
        rates.append(8 * sizes[-1] / seconds)
    return max(rates)


def _added(manifest: Path, store: Path) -> dict[str, float]:
    os.environ["JAGUAR_CACHE"] = str(store)
    study, found = study_from_data(manifest, models=["thumbnail", *NETWORKS]), dict[str, float]()
    first, *later = lab.load_models(study)
    _embed(lab.open_photos(study), first)
    with mock.patch.object(photo_source, "read_photo", wraps=read_photo) as decoding:
        photos = lab.open_photos(study)
        for model in later:
            model.batching()  # loads the network
            before = _bare(model.name)
            seconds, _ = timed(lambda: _embed(photos, model))  # noqa: B023
            ours, bare = len(VARIANTS) * len(photos) / seconds, (before + _bare(model.name)) / 2
            rates = {"pictures/s": ours, "bare, pictures/s": bare, "share of bare": ours / bare}
            found |= {f"{model.name}, {what}": value for what, value in rates.items()}
    return found | {"photos decoded": decoding.call_count}


def added_model(bench: Bench) -> None:
    """A network on photos that another model has seen, against its bare forward pass just before and after."""

    def measure() -> dict[str, float]:
        with bench.folder() as store:
            return afresh(_added, manifest, store)

    with bench.folder() as folder:
        manifest = paper_sized(bench.manifest, folder, PHOTOS)
        bench.report(measure)
