"""`jaguar export`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from jaguar_utils.cli.options import CORRECTIONS, PHOTO_OPTIONS, Controls, Data, study_of, with_options
from jaguar_utils.cli.outputs import new_folder, print_notes
from jaguar_utils.runtime.errors import count


@with_options("inpainter", "split", "seed", "device", "scheduler", *PHOTO_OPTIONS, *CORRECTIONS)
def command(
    data: Data,
    out: Annotated[Path, typer.Option(help="A new or empty folder.")],
    controls: Controls = False,
    **settings: Any,
) -> None:
    """Write every picture that an audit would embed, for a model that runs elsewhere."""
    from jaguar_utils.auditing import preflight
    from jaguar_utils.auditing.diagnostics import pictures_shown
    from jaguar_utils.curation.opening import open_photos
    from jaguar_utils.models.exported import LIST, export_pictures

    study = study_of(data, **settings)
    preflight.require(study, "photos", "checkpoints", "inpainter")
    with new_folder(out):  # vectors from an earlier export would seem to fit this one
        photos = open_photos(study)
        number = export_pictures(photos, pictures_shown(photos, controls)[0], controls, out)
    print_notes([], photos.manifest.skipped)
    words = [str(data), "--models", str(out / "mine.npy")]
    for name, value in (settings | {"controls": controls or None}).items():
        flag = f"--{name.replace('_', '-')}"
        if value is True:
            words.append(flag)
        elif value is not None:
            words += [flag, str(value)]
    print(f"Wrote {count(number, 'picture')}, which {out / LIST} lists. Embed each whole, with no crop and no flip.")
    print(f"Save the vectors in that order, with the shape ({number}, d), as {out / 'mine.npy'}. Then run:\n")
    print(f"  jaguar audit {shlex.join(words)}")
