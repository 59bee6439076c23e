"""`jaguar export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from jaguar_utils.cli.options import CORRECTIONS, PHOTO_OPTIONS, Controls, Data, study_of, with_options
from jaguar_utils.cli.outputs import new_folder, print_notes
from jaguar_utils.runtime.errors import count
from jaguar_utils.runtime.shell import command_line


@with_options("inpainter", "split", "seed", "device", "scheduler", *PHOTO_OPTIONS, *CORRECTIONS)
def command(
    data: Data,
    out: Annotated[Path, typer.Option(help="A new or empty folder.")],
    controls: Controls = False,
    side: Annotated[str | None, typer.Option(help="Use only the photos of this flank: left or right.")] = None,
    **settings: Any,
) -> None:
    """Write every picture that an audit would embed, for a model that runs elsewhere."""
    from jaguar_utils.auditing import preflight
    from jaguar_utils.auditing.audit import open_side
    from jaguar_utils.auditing.diagnostics import pictures_shown
    from jaguar_utils.models.exported import LIST, export_pictures, is_unfinished

    study = study_of(data, **settings)
    preflight.require(study, "photos", "checkpoints", "inpainter")
    with new_folder(out, resume=is_unfinished(out)):
        photos = open_side(study, side)
        number = export_pictures(photos, pictures_shown(photos, controls)[0], out)
    print_notes([], photos.manifest.skipped)
    words = [data, "--models", out / "mine.npy"]
    for name, value in (settings | {"controls": controls or None, "side": side}).items():
        flag = f"--{name.replace('_', '-')}"
        if value is True:
            words.append(flag)
        elif value is not None:
            for entry in value if isinstance(value, list) else [value]:
                words += [flag, entry]
    print(f"Wrote {count(number, 'picture')}, which {out / LIST} lists. Embed each whole, with no crop and no flip.")
    print(f"Save the vectors in that order, with the shape ({number}, d), as {out / 'mine.npy'}. Then run:\n")
    print(f"  jaguar audit {command_line(*words)}")
