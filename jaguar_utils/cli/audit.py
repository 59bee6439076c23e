"""`jaguar audit`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from jaguar_utils.cli.options import CORRECTIONS, PHOTO_OPTIONS, Controls, Data, Rehearse, study_of, with_options
from jaguar_utils.cli.outputs import print_rehearsal

PLACES = "Let the report name sites, folders and every file. Otherwise they get numbers, so that it can be shared."


@with_options("models", "inpainter", "split", "seed", "device", "precision", "scheduler", *PHOTO_OPTIONS, *CORRECTIONS)
def command(
    data: Data,
    out: Annotated[Path, typer.Option(help="For the report and its tables.")] = Path("audit"),
    controls: Controls = False,
    side: Annotated[str | None, typer.Option(help="Use only the photos of this flank: left or right.")] = None,
    rehearse: Rehearse = False,
    show_places: Annotated[bool, typer.Option("--show-places", help=PLACES)] = False,
    **settings: Any,
) -> None:
    """Test whether models use the background and tell left from right. A study's settings replace the defaults."""
    from jaguar_utils.auditing.audit import run_audit
    from jaguar_utils.present.audit_folder import check_folder, write_results
    from jaguar_utils.present.terminal import summary

    study = study_of(data, **settings)
    check_folder(out)
    if rehearse:
        return print_rehearsal(study, book=False, controls=controls)
    result = run_audit(study, controls, side=side)
    print(summary(result, out, write_results(result, out, data, show_places)))
