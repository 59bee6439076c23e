"""The options that change a study's settings, each written once for all the commands that take it."""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from jaguar_utils.study.settings import Study

DATA = "A folder of animals' folders, a table, COCO JSON, Camtrap DP, Kaggle's folder, hf:OWNER/NAME or a study."
Data = Annotated[Path, typer.Argument(metavar="DATA", help=DATA)]
Controls = Annotated[bool, typer.Option("--controls", help="Add a second background swap, a mosaic and more.")]
REHEARSE = "Try every stage and model on a few photos, and time them."
Rehearse = Annotated[bool, typer.Option("--rehearse", help=REHEARSE)]
NewFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")]
MODELS = (
    "With commas: names from `jaguar models`, best.pth:resnet18, model.py:embed or DIR/mine.npy. LABEL= in front names "
    "one. By default, resnet18,dinov2-small."
)
METHOD_NAMES = (  # written out, so that help need not import the settings
    "arcface, antisymmetry, lorentz, triplet, subcenter-arcface, supcon, groupdro, random-flips, full-photos, "
    "background-swap, recommended"
)


def _option(kind: Any, text: str, *flags: str, **more: Any) -> Any:
    return Annotated[kind | None, typer.Option(*flags, help=text, **more)]


OPTIONS = {
    "split": _option(
        str, "The rows to use, such as `test` or `all`. By default, those held out of training are scored."
    ),
    "columns": _option(list[str], "Which column is which, as in identity=unique_name,site=trap_id.", metavar="PAIRS"),
    "layout": _option(str, 'Which folder is which, as in "{site}/{identity}".'),
    "unidentified": _option(list[str], "More labels that mean no identity, with commas.", metavar="LABELS"),
    "identified": _option(list[str], "Labels that are each one animal, however they look.", metavar="LABELS"),
    "drawn_on": _option(str, "What boxes and masks follow: the photo upright, stored or stretched."),
    "skip_bad": _option(bool, "Skip faulty photos, and say how many there are.", "--skip-bad"),
    "detections": _option(Path, "MegaDetector's results, for photos with no mask.", metavar="JSON"),
    "keep_undetected": _option(bool, "Keep the photos in which no animal is detected.", "--keep-undetected"),
    "banner_top": _option(
        str, "Crop this much off the top, as in 4%. By default, auto. 0 keeps the bar.", metavar="SHARE"
    ),
    "banner_bottom": _option(
        str, "Crop this much off the bottom, as in 8%. By default, auto. 0 keeps the bar.", metavar="SHARE"
    ),
    "masks": _option(Path, "A folder of corrected masks, from `jaguar masks`.", metavar="DIR"),
    "exclude": _option(
        list[str], "Photos to leave out, by name, with commas. A study's own stay out.", metavar="NAMES"
    ),
    "relabel": _option(list[str], "Give a photo another identity. Your files are not changed.", metavar="PHOTO=ANIMAL"),
    "species": _option(str, "What the animals are, which sam3 looks for. By default, animal."),
    "segmenter": _option(str, "What makes the masks: a name from `jaguar models`. By default, sam2.1-hiera-tiny."),
    "inpainter": _option(str, "What fills the hole where the animal was. By default, patches."),
    "models": _option(str, MODELS),
    "seed": _option(int, "The seed of everything random. By default, 0."),
    "device": _option(str, "auto (the default), cpu, cuda, cuda:N or mps."),
    "precision": _option(str, "full (the default), or mixed, which is for a GPU."),
    "scheduler": _option(str, "A Dask cluster to do the work, or `none`.", metavar="ADDRESS"),
    "method": _option(str, f"{METHOD_NAMES}. By default, arcface."),
    "backbone": _option(
        str, "A network, as in `jaguar models`. By default, resnet18, or dinov2-small for recommended."
    ),
    "antisymmetry": _option(float, "Add a penalty on resembling the mirror image. Try 1.", metavar="WEIGHT"),
    "tune": _option(str, "head, last (the default: the last blocks) or all."),
    "pictures": _option(str, "foreground (the default: cut-outs) or full."),
    "epochs": _option(int, "Passes over the training photos."),
    "learning_rate": _option(float, "The highest learning rate."),
    "dtype": _option(str, "The precision of tuning: auto (the default), float32, bfloat16 or float16."),
}
READ_OPTIONS = ("columns", "layout", "unidentified", "identified", "drawn_on")
PHOTO_OPTIONS = (*READ_OPTIONS, "skip_bad", "detections", "keep_undetected", "banner_top", "banner_bottom")
CORRECTIONS = ("masks", "exclude", "relabel")
TRAINING_OPTIONS = ("method", "backbone", "antisymmetry", "tune", "pictures", "epochs", "learning_rate", "dtype")


def with_options(*names: str) -> Callable[[Any], Any]:
    """Give a command these `OPTIONS` in its `**settings`. One that the user does not give is None.

    One of the `READ_OPTIONS` may be given several times, as the answers to several questions are. It comes as one text
    with commas.
    """

    def add(command: Any) -> Any:
        *parameters, _ = inspect.signature(command).parameters.values()
        keyword = inspect.Parameter.KEYWORD_ONLY
        added = [inspect.Parameter(name, keyword, default=None, annotation=OPTIONS[name]) for name in names]

        @wraps(command)
        def joined(*arguments: Any, **given: Any) -> Any:
            texts = {name: ",".join(given[name]) for name in READ_OPTIONS if isinstance(given.get(name), list)}
            return command(*arguments, **given | texts)

        joined.__signature__ = inspect.Signature([*parameters, *added])  # type: ignore[attr-defined]
        return joined

    return add


def study_of(
    data: Path, exclude: Sequence[str] | None = None, relabel: Sequence[str] | None = None, **settings: Any
) -> "Study":
    """The study that a command's arguments describe. Their corrections add to its own, and may use a page's names."""
    from jaguar_utils.study.loading import study_for

    absolute = {name: value.absolute() for name, value in settings.items() if isinstance(value, Path)}
    study = study_for(data, **settings | absolute)
    if not (exclude or relabel):
        return study

    from jaguar_utils.manifest.corrections import split_relabelling
    from jaguar_utils.present.privacy import private_name

    names = [name for entry in exclude or () for name in (entry.split(",") if "#" in entry else [entry])]
    excluded = [private_name(name.strip(), data, study) for name in names]
    labels = ["=".join(private_name(name, data, study) for name in split_relabelling(entry)) for entry in relabel or ()]
    return study.replace(exclude=[*study.exclude, *excluded], relabel=[*study.relabel, *labels])
