"""`jaguar train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from jaguar_utils.cli.options import CORRECTIONS, PHOTO_OPTIONS, TRAINING_OPTIONS, Data, study_of, with_options
from jaguar_utils.cli.outputs import make_folder, print_notes
from jaguar_utils.runtime.errors import raise_any
from jaguar_utils.runtime.shell import command_line


@with_options(*TRAINING_OPTIONS, "split", "device", *PHOTO_OPTIONS, *CORRECTIONS)
def command(
    data: Data,
    out: Annotated[Path, typer.Option(help="A new or empty folder for the model.")],
    seed: Annotated[int, typer.Option(min=0, help="The seed of training. It does not change the split.")] = 0,
    **settings: Any,
) -> None:
    """Fine-tune a network, without showing it the test photos. If it is stopped, the same command resumes."""
    from jaguar_utils.auditing import preflight
    from jaguar_utils.curation.splits import split_photos
    from jaguar_utils.models.loading import check_backbone
    from jaguar_utils.present import model_folder
    from jaguar_utils.study.training import Training
    from jaguar_utils.train.training import train as fine_tune

    given = {name: value for name in TRAINING_OPTIONS if (value := settings.pop(name)) is not None}
    study = study_of(data, **settings)
    training = Training.checked({"tune": "last"} | study.training.model_dump(exclude_unset=True) | given, "Argument")
    preflight.require(study, "photos", "checkpoints")
    raise_any(check_backbone(training.backbone, study.checkpoints)[0])
    model_folder.check_empty(make_folder(out))
    split = split_photos(study)
    print_notes([*split.notes, split.sizes, training.summary], split.known.manifest.skipped)
    print("If training is stopped, the same command resumes from the last saved epoch.", flush=True)
    trained = fine_tune(split, seed, **dict(training))
    to_audit = model_folder.write_model_folder(trained, split, training.method, out)
    best = trained.history.query("kept").iloc[0]
    score = f"a validation mAP of {trained.validation_map:.3f}, where chance is {best.chance:.3f}"
    projected = ", followed by a discriminant projection" if trained.record.discriminant_map else ""
    print(f"Kept epoch {best.epoch} of {len(trained.history)}{projected}, with {score}.")
    print(f"Wrote the model to {out}, with {model_folder.CURVES}. To test it on the photos that it has not seen:\n")
    models = f"{out if len(out.parts) > 1 else f'./{out}'},{training.backbone}"
    print(f"  jaguar audit {command_line(to_audit)} --split test --models {command_line(models)} --controls")
