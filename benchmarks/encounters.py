"""Hide a manifest's encounters, infer them, and score the guess by pairs of photos.

    python benchmarks/encounters.py MANIFEST

Only pairs that show one animal count, since those are all that the cross-encounter protocol leaves out.
"""

import sys
from dataclasses import replace

import numpy as np

from jaguar_utils.data.photos import read_photos, study_manifest
from jaguar_utils.studies import study_from_data


def main() -> None:
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    study = study_from_data(sys.argv[1])
    manifest = study_manifest(study)
    photos = read_photos(study, replace(manifest, table=manifest.table.assign(encounter="")))
    columns = manifest.table["identity"], manifest.table["encounter"], photos.table["encounter"]
    animal, true, inferred = (np.equal.outer(c, c) & (c != "") for c in (c.to_numpy(dtype=object) for c in columns))
    true, inferred = (np.triu(animal & together, 1) for together in (true, inferred))
    right = (true & inferred).sum()
    print(*photos.notes, sep="\n")
    print(
        f"Pairs of one animal: {np.triu(animal, 1).sum()}, {true.sum()} from one encounter, {inferred.sum()} inferred."
    )
    print(f"Precision {right / max(1, inferred.sum()):.3f}, recall {right / true.sum():.3f}")


if __name__ == "__main__":
    main()
