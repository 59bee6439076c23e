"""`jaguar masks`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from jaguar_utils.cli.options import PHOTO_OPTIONS, Data, study_of, with_options
from jaguar_utils.cli.outputs import make_empty_folder, print_notes
from jaguar_utils.runtime.errors import count
from jaguar_utils.runtime.shell import command_line


@with_options("segmenter", "species", "device", "scheduler", *PHOTO_OPTIONS)
def command(data: Data, out: Annotated[Path, typer.Option(help="A new or empty folder.")], **settings: Any) -> None:
    """Write every photo's mask as a file to correct. Photos that have none are segmented."""
    from jaguar_utils.auditing import preflight
    from jaguar_utils.curation.opening import open_masks
    from jaguar_utils.present.mask_sheet import write_masks

    study = study_of(data, **settings)
    preflight.require(study, "photos", "checkpoints")
    make_empty_folder(out)
    photos = open_masks(study)
    listed = write_masks(photos, out)
    print_notes([], photos.manifest.skipped)
    flagged = int((listed["flags"] != "").sum())
    print(f"Wrote {count(len(listed), 'mask')} and {out / 'masks.csv'}, which lists the {flagged:,} flagged first.")
    print(f"{out / 'masks.html'} shows them on their photos, in that order.")
    print("To correct one, paint the animal white and the rest black. Save it under the same name.")
    if blank := int(listed["solidity"].isna().sum()):
        print(f"All black, as when no animal is found: {count(blank, 'mask')}. Paint them to use their photos.")
    print(f"Then add --masks {command_line(out)} to `jaguar audit`, or `masks: {out.absolute()}` to a study.")
