"""`jaguar check`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from jaguar_utils.cli.options import CORRECTIONS, PHOTO_OPTIONS, Data, Rehearse, study_of, with_options
from jaguar_utils.cli.outputs import check_manifest_path, print_notes, print_rehearsal, write_manifest


@with_options("split", *PHOTO_OPTIONS, *CORRECTIONS, "scheduler")
def command(
    data: Data,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write what was read, as a manifest.")] = None,
    rehearse: Rehearse = False,
    **settings: Any,
) -> None:
    """Say what was read, and list every fault by row. It also says what can be measured, and what a study lacks."""
    from jaguar_utils.auditing import preflight
    from jaguar_utils.auditing.photo_checks import check_photos
    from jaguar_utils.curation.leaks import check_split
    from jaguar_utils.curation.opening import read_photos, read_unlabelled
    from jaguar_utils.photos.locating import study_manifest
    from jaguar_utils.present.terminal import what_was_read
    from jaguar_utils.study.loading import is_study

    study = study_of(data, **settings)
    if rehearse:
        return print_rehearsal(study, book=True, controls=True)
    if out:
        check_manifest_path(out)
    if is_study(data):
        preflight.require(study)
    manifest = study_manifest(study)
    photos = read_photos(study, manifest, segment=False)
    skipped = photos.manifest.skipped
    if manifest.unlabelled:
        skipped += read_unlabelled(study, manifest.unlabelled, segment=False).manifest.skipped
    table = photos.as_read(out.parent if out else manifest.locate(""))
    print(what_was_read(photos, table))
    on_split = check_split(photos)
    print_notes([*check_photos(photos), *preflight.to_be_left_out(study), *on_split], skipped)
    if out:
        write_manifest(table, out)
    if any(issue.severity == "warning" for issue in on_split):
        print("\nThe photos can be used, but the split is leaky. `jaguar split` writes one that is not.")
    else:
        print("\nNo other faults." if skipped else "\nNo faults.")
