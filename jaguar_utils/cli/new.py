"""`jaguar new`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from jaguar_utils.cli.options import PHOTO_OPTIONS, NewFolder, study_of, with_options
from jaguar_utils.cli.outputs import new_folder, print_notes
from jaguar_utils.runtime.errors import UserError


@with_options("species", *PHOTO_OPTIONS)
def command(
    folder: NewFolder,
    photos: Annotated[Path, typer.Option(metavar="DATA", help="Their folder, manifest or COCO annotations.")],
    **settings: Any,
) -> None:
    """Make a book of your own for these photos. It has a study file to edit."""
    from jaguar_utils.auditing import preflight
    from jaguar_utils.book.new_book import STUDY, write_book
    from jaguar_utils.curation.opening import read_photos
    from jaguar_utils.photos.locating import study_manifest
    from jaguar_utils.study.loading import is_study

    if is_study(photos):
        raise UserError(f"{photos}: is a study. Give its `data` here, and copy its other lines into the new {STUDY}.")
    study = study_of(photos, name=folder.resolve().name, **settings)
    with new_folder(folder):
        preflight.require(study, "photos")
        checked = read_photos(study, study_manifest(study), segment=False)
        write_book(study, folder)
    print_notes(checked.notes)
    print(f"Wrote a book for {len(checked):,} photos. Its settings are in {folder / STUDY}. To build it:\n")
    print(f"  jupyter-book build {shlex.quote(str(folder / 'book'))}")
