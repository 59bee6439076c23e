"""Remake the records in `results/`: `python -m benchmarks.record FOLDER [EXPERIMENT ...]`, by default all of them.

FOLDER holds the three sets that `results/README.md` describes.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from jaguar_utils import lab
from jaguar_utils.auditing import diagnostics
from jaguar_utils.book import status
from jaguar_utils.models.base import Model
from jaguar_utils.models.loading import backbone_checkpoint
from jaguar_utils.models.matchers.two_stage import TwoStageModel
from jaguar_utils.models.registry import MODELS
from jaguar_utils.photos.collection import Photos
from jaguar_utils.present.records import ABOUT, FORMAT, IDENTITIES, RESULTS, VERDICTS
from jaguar_utils.runtime import store
from jaguar_utils.runtime.csv_text import to_csv
from jaguar_utils.runtime.files import file_digest, write_together
from jaguar_utils.study.loading import study_from_data
from jaguar_utils.study.settings import Study
from jaguar_utils.study.training import RECOMMENDED

# Each set's folder, credit and licence.
SETS = {
    "tigers": ("tiger", "ATRW: Li, Li, Tang, Qian and Lin, 2020; MakerCollider and WWF", "CC BY-NC-SA 4.0"),
    "nyala": ("nyala", "Dlamini and van Zyl, 2020", "none stated"),
    "zebras": ("zebra", "StripeSpotter: Lahiri and others, 2011", "CC BY-SA 3.0, according to a redistributor"),
}
KEPT = ["model", "protocol", "kind", "score", "scene_share_from", "relies_on", "flank_aware"]
LIBRARIES = ("Python", "torch", "timm", "transformers", "numpy", "opencv-python-headless")


@dataclass(frozen=True)
class Experiment:
    """An audit of frozen `models`, or of the first after training by `method`. `split.csv` adds animals to train on."""

    animals: str
    models: tuple[str, ...] = ("resnet18",)
    controls: bool = False
    manifest: str = "manifest.csv"
    method: str | None = None
    seed: int = 0
    untrained: bool = False  # the network as that training found it: cut short, and shown larger pictures


def experiments() -> Iterator[tuple[str, Experiment]]:
    baselines = "resnet18-untrained", "sift", "texture-histogram", "gradient-histogram", "thumbnail"
    for animals in SETS:
        yield f"{animals}-controls", Experiment(animals, ("resnet18", "dinov2-small", "colour-histogram"), True)
        yield f"{animals}-frozen", Experiment(animals, ("resnet50", *baselines))
    joined = "vlad", "shortlist:dinov2-small+sift", "fusion:dinov2-small+sift"
    yield "tigers-matchers", Experiment("tigers", joined, manifest="split.csv")
    yield "tigers-reshaped", Experiment("tigers", manifest="split.csv", method="arcface", untrained=True)
    for method in ("arcface", "antisymmetry", "lorentz"):
        yield f"tigers-{method}-0", Experiment("tigers", manifest="split.csv", method=method)
    for seed in range(3):
        yield (
            f"tigers-recommended-{seed}",
            Experiment("tigers", ("dinov2-small",), True, "split.csv", RECOMMENDED, seed),
        )
    yield "nyala-recommended-0", Experiment("nyala", ("dinov2-small", "sift"), True, method=RECOMMENDED)


EXPERIMENTS = dict(experiments())


def prepare(experiment: Experiment, folder: Path) -> tuple[Study, Photos, list[Model], dict[str, object]]:
    """The study, the photos to score, the models, and what there is to record of their training."""
    data = folder / SETS[experiment.animals][0] / experiment.manifest
    study = study_from_data(data, models=experiment.models, infer_sides=False)  # all three sets give their sides
    if not experiment.method:
        study = study.replace(split="test") if experiment.manifest == "split.csv" else study
        return study, lab.open_photos(study), lab.load_models(study), {}
    split = lab.split_photos(study)
    run = lab.train(split, experiment.seed, method=experiment.method, backbone=experiment.models[0], tune="last")
    if experiment.untrained:
        return (
            study,
            split.test,
            [run.untrained("reshaped")],
            {"settings": {"depth": run.record.training["depth"], "size": run.record.size}},
        )
    training = {"settings": run.record.training, "split": split.sizes, "validation_map": round(run.validation_map, 4)}
    models = [model := run.model(experiment.method)]
    if isinstance(model, TwoStageModel):
        models.append(replace(model.stages.global_model, name=f"{model.name}, without sift"))
    if experiment.manifest != "split.csv":  # no other record has these test photos
        models += [replace(frozen, name=f"frozen {frozen.name}") for frozen in lab.load_models(study)]
    return study, split.test, models, training


def _checkpoints(models: tuple[str, ...]) -> dict[str, dict[str, str]]:
    names = {part for name in models for part in name.split(":")[-1].split("+") if MODELS[part].kind == "pretrained"}
    files = {name: backbone_checkpoint(name, {}).weights for name in sorted(names)}
    return {name: {"source": MODELS[name].source, "sha256": file_digest(file)} for name, file in files.items()}


def _commit() -> str:
    def git(*words: str) -> str:
        return subprocess.run(["git", *words], capture_output=True, text=True, check=True).stdout.strip()

    changed = git("status", "--porcelain", "jaguar_utils", "benchmarks/record.py")
    return git("rev-parse", "--short", "HEAD") + (", with changes" if changed else "")


def record(name: str, folder: Path) -> None:
    experiment, commit = EXPERIMENTS[name], _commit()
    study, photos, models, training = prepare(experiment, folder)
    # Flipped silhouettes tell the pattern from the way an animal faces, and cost one pass. The swap costs three.
    found = diagnostics.diagnose(models, photos, experiment.controls, silhouettes=bool(training))
    subfolder, credit, licence = SETS[experiment.animals]
    about = {
        "format_version": FORMAT,
        "animals": experiment.animals,
        "credit": credit,
        "licence": licence,
        "command": f"make results SETS=FOLDER ONLY={name}",
        "commit": commit,
        "manifest": f"{subfolder}/{experiment.manifest}",
        "manifest_sha256": file_digest(study.data),
        "photos_digest": store.digest(sorted(source.photo_digest for source in photos.sources)),
        "photos": len(photos),
        "encounters_from": photos.encounters_from,
        "inpainter": study.inpainter,
        "checkpoints": _checkpoints(experiment.models),
        "seed": experiment.seed,
        "training": training,
        "device": status.device(study),
        "versions": {name: version for name, version in status.versions().items() if name in LIBRARIES},
    }
    tables = {
        IDENTITIES: found.identities.dropna(axis=1, how="all"),
        VERDICTS: found.table[KEPT],
    }
    texts = {file: to_csv(table, digits=5) for file, table in tables.items()}
    texts[ABOUT] = json.dumps(about, indent=1) + "\n"
    write_together({RESULTS / name / file: text for file, text in texts.items()})
    print(f"Recorded {name}", flush=True)


def main(folder: str = "", *names: str) -> None:
    if not folder or set(names) - EXPERIMENTS.keys():
        sys.exit(f"{__doc__}\nThe experiments are: {', '.join(EXPERIMENTS)}.")
    for name in names or EXPERIMENTS:
        record(name, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
