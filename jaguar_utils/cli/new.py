"""`jaguar new`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from jaguar_utils.cli.options import PHOTO_OPTIONS, NewFolder, study_of, with_options
from jaguar_utils.cli.outputs import new_folder, print_notes
from jaguar_utils.runtime.shell import command_line


@with_options("species", *PHOTO_OPTIONS)
def command(
    folder: NewFolder,
    photos: Annotated[
        Path, typer.Option(metavar="DATA", help="Their folder, manifest or COCO annotations, or a study.")
    ],
    **settings: Any,
) -> None:
    """Make a book of your own for these photos. It has a study file to edit."""
    from jaguar_utils.auditing import preflight
    from jaguar_utils.book.new_book import STUDY, write_book
    from jaguar_utils.curation.opening import read_photos
    from jaguar_utils.photos.locating import study_manifest
    from jaguar_utils.study.loading import is_study

    study = study_of(photos, name=None if is_study(photos) else folder.resolve().name, **settings)
    with new_folder(folder):
        preflight.require(study, "photos")
        checked = read_photos(study, study_manifest(study), segment=False)
        write_book(study, folder, with_models=is_study(photos))
    print_notes(checked.notes)
    print(f"Wrote a book for {len(checked):,} photos. Its settings are in {folder / STUDY}. To build it:\n")
    print(f"  jupyter-book build {command_line(folder / 'book')}")
