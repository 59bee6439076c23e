"""`jaguar submit`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from jaguar_utils.cli.options import READ_OPTIONS, Data, study_of, with_options
from jaguar_utils.cli.outputs import make_folder
from jaguar_utils.runtime.errors import UserError


@with_options("device", "scheduler", *READ_OPTIONS)
def command(
    data: Data,
    model: Annotated[str, typer.Option(help="A name from `jaguar models`, a checkpoint or a folder.")],
    out: Annotated[Path, typer.Option(help="The file to write.")] = Path("submission.csv"),
    variant: Annotated[str, typer.Option(help="What the model is shown: foreground, full...")] = "foreground",
    **settings: Any,
) -> None:
    """Write a model's submission.csv for the Kaggle competition. Nothing is uploaded."""
    from jaguar_utils.auditing.submission import write_submission

    if out.is_dir() or (out.exists() and not out.read_bytes().startswith(b"row_id,similarity")):
        raise UserError(f"{out}: is not an earlier submission, and would be lost. Name another file with --out.")
    make_folder(out.parent)
    pairs = write_submission(study_of(data, models=model, **settings), variant.lower(), out)
    print(f"Wrote {pairs:,} similarities to {out}")
