"""Run every stored step on small inputs: `python -m golden.fill_store FOLDER`, where `prepare` has filled FOLDER."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from golden import inputs
from tiny_backbone import save_tiny_dinov2
from tiny_flux import save_tiny_flux
from tiny_sam import save_tiny_sam, save_tiny_sam3

import jaguar_utils
from jaguar_utils import audit, lab
from jaguar_utils.models.registry import MODELS


def prepare(folder):
    """The photos and the checkpoints, which both runs share."""
    inputs.write_manifest(folder / "photos", 7)
    table = pd.read_csv(folder / "photos/manifest.csv")
    table.iloc[[0, 2, 4, 6]].drop(columns="split").to_csv(folder / "photos/few.csv", index=False)
    masks = ["", "[10, 8, 80, 12, 40, 50]", "mask-4.png"]
    table.iloc[[0, 2, 4]].drop(columns="split").assign(mask=masks).to_csv(folder / "photos/bare.csv", index=False)
    inputs.save_timm(folder / "backbone", zero_init_last=False)
    inputs.save_detr(folder / "detr-resnet-50")
    save_tiny_dinov2(folder / "dinov2-small")
    save_tiny_sam(folder / "sam-vit-base")
    save_tiny_sam3(folder / "sam3")
    save_tiny_flux(folder / "flux-fill")
    inputs.save_aliked(folder)
    inputs.save_loftr(folder)


MATCHERS = ("aliked", "aliked-mnn", "loftr")


def fill(folder):
    few, backbone = folder / "photos/few.csv", str(folder / "backbone")
    checkpoints = {
        name: folder / name for name in ("detr-resnet-50", "sam-vit-base", "sam3", "flux-fill", "dinov2-small")
    }
    study = inputs.study(few, checkpoints=checkpoints | dict.fromkeys(MATCHERS, folder), inpaint_steps=1)

    audit(study.replace(infer_sides=True), [backbone, "sift"], controls=True, device="cpu", out=folder / "report")
    for segmenter in ("sam-vit-base", "sam3"):
        lab.open_masks(study.replace(data=folder / "photos/bare.csv", segmenter=segmenter))
    lab.open_masks(study.replace(data=folder / "photos/manifest.csv", check_masks=True))
    lab.open_photos(study.replace(simulation={"scene": 1}))
    photos = lab.open_photos(study)
    for inpainter in ("patches", "flux-fill"):
        lab.inpaint(photos.frame(0), lab.load_inpainter(study.replace(inpainter=inpainter)), 5)
    names = [*MATCHERS, "vlad", "colour-histogram", "texture-histogram", "gradient-histogram", "thumbnail"]
    models = lab.load_models(study.replace(models=[*names, "resnet18-untrained"]))

    training = {"backbone": backbone, "epochs": 1, "batch": 8, "copies": 1}
    split = lab.split_photos(study.replace(data=folder / "photos/manifest.csv", training=training))
    models += [lab.train(split, tune=tune).model(tune, "cpu") for tune in ("head", "last")]
    for model in models:
        features = model.embed(lab.Pictures(photos.take([0, 1]), lab.variants(study)["foreground"]))
        model.score(features, features)
    lab.umap_layout(np.random.default_rng(0).random((5, 5)))


if __name__ == "__main__":
    fill(Path(sys.argv[1]))
    print(json.dumps({"package": str(Path(jaguar_utils.__file__).parent), "models": list(MODELS)}))
