"""`jaguar explain`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from jaguar_utils.cli.options import PHOTO_OPTIONS, Data, study_of, with_options
from jaguar_utils.cli.outputs import check_figure_path, print_notes
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.files import write_together
from jaguar_utils.runtime.issues import of_kind
from jaguar_utils.runtime.model_names import model_label

PHOTO = "A photo's path as the manifest has it, or the end of that."
MODEL = "A name from `jaguar models`, a trained model's folder, best.pth:resnet18 or model.py:embed."
CELLS = "The squares across each map. More show finer detail, and take longer. By default, 6."


@with_options("device", *PHOTO_OPTIONS, "masks", "relabel")
def command(
    data: Data,
    first: Annotated[str, typer.Argument(metavar="PHOTO_A", help=PHOTO)],
    second: Annotated[str, typer.Argument(metavar="PHOTO_B", help="The other photo.")],
    model: Annotated[str, typer.Option(help=MODEL)],
    out: Annotated[Path, typer.Option(help="The picture to write.")] = Path("explanation.png"),
    cells: Annotated[int | None, typer.Option(help=CELLS, min=1, max=32)] = None,
    **settings: Any,
) -> None:
    """Show why two photos match: what drove their score, and how much of it came from the animal."""
    from jaguar_utils.auditing import explanation, preflight
    from jaguar_utils.auditing.photo_checks import doubtful_masks
    from jaguar_utils.curation.opening import open_pair
    from jaguar_utils.models.loading import load_models
    from jaguar_utils.present.explanation_plot import explanation_plot, explanation_text
    from jaguar_utils.present.privacy import private_name
    from jaguar_utils.present.style import save_figure

    study = study_of(data, **settings)
    by_label = {model_label(entry): [entry] for entry in study.models}
    study = study.replace(models=by_label.get(model, model), allow_missing_models=False)
    if len(study.models) > 1:
        raise UserError(f"--model names {len(study.models)} models. Give one at a time.")
    check_figure_path(out)
    preflight.require(study, "photos", "checkpoints", "models")
    photos = open_pair(study, private_name(first, data, study), private_name(second, data, study))
    result = explanation.explain(load_models(study)[0], photos, 0, 1, cells or explanation.CELLS)
    write_together({out: save_figure(explanation_plot(result), photos.credited_label)})
    print(explanation_text(result))
    print_notes(of_kind(doubtful_masks(photos), "masks_flagged"))
    print(f"Wrote {out}.")
