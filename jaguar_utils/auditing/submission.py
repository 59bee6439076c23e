"""A model's answer to the Kaggle competition: one similarity for each pair of test photos."""

from pathlib import Path, PurePosixPath

import numpy as np

from jaguar_utils.auditing import preflight
from jaguar_utils.curation.opening import read_unlabelled
from jaguar_utils.imaging.variants import variants
from jaguar_utils.manifest.formats import kaggle
from jaguar_utils.models.loading import load_models
from jaguar_utils.photos.locating import study_manifest
from jaguar_utils.photos.pictures import Pictures
from jaguar_utils.runtime.errors import UserError, choices
from jaguar_utils.runtime.files import write_together
from jaguar_utils.study.settings import Study


def write_submission(study: Study, variant: str, file: Path) -> int:
    """Write `row_id` and `similarity` for the study's one model, as `test.csv` orders them. Returns how many.

    Scores are rescaled to run from 0 to 1, which suits any kind of score and keeps every ranking.
    """
    if variant not in (known := variants(study)):
        raise UserError(f"There is no variant {variant!r}. {choices(variant, known)}")
    if len(study.models) != 1:
        raise UserError(f"A submission comes from one model, not {len(study.models)}. Name one.")
    preflight.require(study, "photos", "checkpoints", "models")
    # Every pair needs a score, so a photo that the study excludes from its measurements is scored all the same.
    manifest = study_manifest(study.replace(exclude=()))
    if not manifest.kaggle or not manifest.unlabelled:
        raise UserError(f"{manifest.file.parent}: a submission needs the competition's test.csv and its test photos.")
    (model,) = load_models(study)
    photos = read_unlabelled(study, manifest.unlabelled)
    features = model.embed(Pictures(photos, known[variant]))
    scores = np.asarray(model.score(features, features), dtype=float)

    pairs = kaggle.read_pairs(manifest.file.parent)
    index = {PurePosixPath(name).name: row for row, name in enumerate(photos.table["name"])}
    rows = pairs[["query_image", "gallery_image"]].map(lambda name: index[PurePosixPath(name).name])
    asked = scores[rows["query_image"], rows["gallery_image"]]
    if not np.ptp(asked) > 0:
        raise UserError(f"The model {model.name!r} gives every pair the same score. Choose another model or variant.")
    table = pairs[["row_id"]].assign(similarity=(asked - asked.min()) / np.ptp(asked))
    write_together({file: table.to_csv(index=False, lineterminator="\n")})
    return len(table)
