"""A stand-in for all that the paper's study needs: the Kaggle folder from any photos, and tiny random checkpoints.

python tests/stand_in.py MANIFEST FOLDER
"""

import sys
from pathlib import Path

import yaml
from kaggle_folder import write_kaggle
from tiny_backbone import save_tiny_backbone
from tiny_flux import save_tiny_flux
from tiny_sam import save_tiny_sam3

from jaguar_utils.study.loading import load_study


def write_stand_in(folder, manifest):
    write_kaggle(folder / "kaggle", manifest)
    save_tiny_sam3(folder / "sam3")
    save_tiny_flux(folder / "flux-fill")
    models = load_study("paper").models
    for seed, name in enumerate(models):
        save_tiny_backbone(folder / name, seed)
    checkpoints = {name: name for name in ("sam3", "flux-fill", *models)}
    (folder / "stand-in.yml").write_text(yaml.dump({"extends": "paper", "data": "kaggle", "checkpoints": checkpoints}))
    return folder / "stand-in.yml"


if __name__ == "__main__":
    print(write_stand_in(Path(sys.argv[2]), Path(sys.argv[1])))
