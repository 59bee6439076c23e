"""How well missing and wrong labels are found: `python -m benchmarks.labels MANIFEST|demo...`.

Each set is audited with its labels. Then its files get shuffled names, every label but the identity is removed, and it
is audited again. Last, five identities are changed at random, ten times, and sought among the first ten suspects.
"""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from jaguar_utils import lab
from jaguar_utils.auditing.audit import Audit, run_audit
from jaguar_utils.photos.collection import Photos
from jaguar_utils.study.loading import DEFAULT_MODELS, study_for

COMPARED = ["map_foreground", "bg_fg", "map_same_flank"]
CHANGED, TOP, DRAWS = 5, 10, 10


def without_labels(photos: Photos, folder: Path) -> tuple[Path, list[str]]:
    """A manifest of renamed copies with only their identities and masks, and the new name of each photo."""
    numbers = np.random.default_rng(0).permutation(len(photos))
    names = [f"{number:04}{source.photo.suffix}" for number, source in zip(numbers, photos.sources, strict=True)]
    for name, source in zip(names, photos.sources, strict=True):
        shutil.copyfile(source.photo, folder / name)
    table = photos.as_manifest(photos.table, columns=["identity", "mask", "bbox"]).sort_index().assign(path=names)
    table.to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv", names


def label_accuracy(true: pd.DataFrame, found: pd.DataFrame) -> dict[str, float]:
    """Encounters are scored by the pairs of one animal's photos, which are all that the protocol leaves out."""
    sided = (found["side"] != "") & (true["side"] != "")
    figures = {"with a side": (found["side"] != "").mean(), "of those, right": (found.side == true.side)[sided].mean()}
    columns = (column.to_numpy(dtype=object) for column in (true["identity"], true["encounter"], found["encounter"]))
    animal, given, inferred = (np.triu(np.equal.outer(column, column) & (column != ""), 1) for column in columns)
    figures["encounters, inferred"] = len(set(found["encounter"]) - {""})
    if (given & animal).any():
        right = (animal & given & inferred).sum()
        figures["encounters, given"] = len(true.groupby(["identity", "encounter"]))
        figures |= {"precision": right / max(1, (animal & inferred).sum()), "recall": right / (animal & given).sum()}
    return figures


def gaps(labelled: Audit, inferred: Audit) -> pd.DataFrame:
    """Each figure across encounters, with the given labels and with inferred ones, and then with all photos."""
    tables = {"given": labelled.table, "inferred": inferred.table, "all photos": labelled.table}
    protocols = ["cross_encounter", "cross_encounter", "paper"]
    parts = [
        t[t["protocol"] == p].set_index("model")[COMPARED] for t, p in zip(tables.values(), protocols, strict=True)
    ]
    table = pd.concat([part.stack() for part in parts], axis=1, keys=list(tables))
    return table.assign(gap=table["inferred"] - table["given"])


def changed_labels_found(photos: Photos, models: Sequence[str]) -> float:
    """The mean number of changed labels among the first suspects."""
    shown, views = lab.variants(photos.study), []
    for model in lab.load_models(photos.study.replace(models=models)):
        features = [model.embed(lab.Pictures(photos, shown[name])) for name in ("full", "foreground")]
        views.append([np.asarray(model.score(one, one)) for one in features])
    rng, found, (codes, animals) = np.random.default_rng(0), [], pd.factorize(photos.identities)
    for _ in range(DRAWS):
        labels, changed = codes.copy(), rng.choice(len(codes), CHANGED, replace=False)
        labels[changed] = (codes[changed] + rng.integers(1, len(animals), CHANGED)) % len(animals)
        suspects = lab.label_suspects([lab.label_margins(scores, labels) for scores in views], labels)
        found.append(suspects["photo"].head(TOP).isin(changed).sum())
    return float(np.mean(found))


def compare(data: str, models: Sequence[str] = DEFAULT_MODELS) -> tuple[dict[str, float], pd.DataFrame]:
    labelled = run_audit(study_for(data, models=models).replace(infer_encounters=False), controls=False)
    with TemporaryDirectory() as folder:
        manifest, names = without_labels(labelled.photos, Path(folder))
        inferred = run_audit(study_for(manifest, models=models), controls=False)
    true, found = labelled.photos.table, inferred.photos.table.set_index("path").loc[names].reset_index()
    figures = label_accuracy(true, found) | {"given sides contradicted": (true["side_flag"] != "").sum()}
    return figures | {"changed labels found": changed_labels_found(labelled.photos, models)}, gaps(labelled, inferred)


if __name__ == "__main__":
    for data in sys.argv[1:] or sys.exit(__doc__):
        figures, table = compare(data)
        print(f"\n{data}\n{pd.Series(figures).round(3).to_string()}\n{table.round(3).to_string()}", flush=True)
