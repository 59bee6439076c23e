"""`jaguar split`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from jaguar_utils.cli.options import CORRECTIONS, PHOTO_OPTIONS, Data, study_of, with_options
from jaguar_utils.cli.outputs import check_manifest_path, print_notes, write_manifest
from jaguar_utils.runtime.errors import UserError


@with_options("seed", "device", *PHOTO_OPTIONS, *CORRECTIONS)
def command(
    data: Data,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The manifest to write, as CSV.")],
    test: Annotated[float | None, typer.Option(help="The share of the photos to test on. By default, 0.3.")] = None,
    by: Annotated[str, typer.Option(help="What stays on one side: encounter, site, date or identity.")] = "encounter",
    folds: Annotated[int | None, typer.Option(min=2, help="Write this many equal folds, and no test set.")] = None,
    **settings: Any,
) -> None:
    """Split the photos for your own training code, so that no burst or duplicate is on both sides."""
    from jaguar_utils.auditing import preflight
    from jaguar_utils.curation.split_file import make_split

    if test is not None and (folds or not 0 < test < 1):
        raise UserError("Give --test as a share between 0 and 1, such as 0.3, or else give --folds.")
    study = study_of(data, **settings)
    preflight.require(study, "photos", "checkpoints")
    check_manifest_path(out)
    test = test or 0.3
    shares = {f"fold{number + 1}": 1 / folds for number in range(folds)} if folds else {"train": 1 - test, "test": test}
    photos = make_split(study, by.strip().lower(), shares)
    table = photos.table.assign(fold=photos.table["split"].str.removeprefix("fold") if folds else "")
    write_manifest(photos.as_manifest(table, out.parent), out)
    print_notes(photos.issues, photos.manifest.skipped)
