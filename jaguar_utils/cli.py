"""The `jaguar` command. Each subcommand imports what it needs, so that help comes at once."""

import argparse
import io
import shlex
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jaguar_utils.errors import UserError, exit_with_message

if TYPE_CHECKING:
    from jaguar_utils.study import Study

app = typer.Typer(
    help="Does an animal re-identification model read the coat or the scenery, and does it know left from right?",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
METHODS = (
    "arcface, antisymmetry, lorentz, triplet, subcenter-arcface, supcon, groupdro, "
    "random-flips, full-photos, background-swap"
)
DATA = (
    "A folder with a subfolder for each animal, a manifest (CSV, xlsx), COCO annotations, the Kaggle folder or a study."
)
Data = Annotated[Path, typer.Argument(metavar="DATA", help=DATA)]
Split = Annotated[str | None, typer.Option(help="Use only the rows whose `split` is this.")]
SkipBad = Annotated[bool, typer.Option("--skip-bad", help="Go on without faulty photos, and count them.")]
Detections = Annotated[
    Path | None, typer.Option(metavar="JSON", help="MegaDetector's results, for photos with no mask.")
]
BannerTop = Annotated[str | None, typer.Option(metavar="SHARE", help="Crop this much off the top, as in 4%.")]
BannerBottom = Annotated[str | None, typer.Option(metavar="SHARE", help="Crop this much off the bottom, as in 8%.")]
Device = Annotated[str | None, typer.Option(help="auto (the default), cpu, cuda or cuda:N.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask cluster to do the work, or `none`.")]


def _folder(path: Path) -> Path:
    """Made before the work starts, so that a folder that cannot be had does not cost a run."""
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"{path}: cannot be used as a folder ({error.strerror}). Choose another.") from error
    return path


@contextmanager
def _made_for_use(path: Path) -> Iterator[None]:
    """If the command fails before it has written anything, a folder that it made is not left behind."""
    made = not path.exists()
    try:
        _folder(path)
        yield
    finally:
        if made and path.is_dir() and not any(path.iterdir()):
            path.rmdir()


def _new_folder(path: Path) -> Path:
    if any(_folder(path).iterdir()):
        raise UserError(f"{path}: is not empty, and its files could be overwritten. Name a new folder.")
    return path


def _study(
    data: Path,
    skip_bad: bool = False,
    detections: Path | None = None,
    banners: tuple[str | None, str | None] = (None, None),
    **options: Any,
) -> "Study":
    from jaguar_utils.auditing import study_for

    options |= {"skip_bad": skip_bad or None, "detections": detections and detections.absolute()}
    return study_for(data, banner_top=banners[0], banner_bottom=banners[1], **options)


@app.command()
def check(
    data: Data,
    split: Split = None,
    skip_bad: SkipBad = False,
    detections: Detections = None,
    banner_top: BannerTop = None,
    banner_bottom: BannerBottom = None,
    scheduler: Scheduler = None,
) -> None:
    """Say what was read, what it can measure, and every fault by row. For a study, also what it lacks to run."""
    from jaguar_utils import limits, needs
    from jaguar_utils.auditing import is_study
    from jaguar_utils.data.photos import read_photos, read_unlabelled, study_manifest
    from jaguar_utils.measure.protocols import protocols

    study = _study(Path(data), skip_bad, detections, (banner_top, banner_bottom), split=split, scheduler=scheduler)
    if is_study(data):
        needs.require(study)
    manifest = study_manifest(study)
    photos = read_photos(study, manifest, segment=False)
    skipped = photos.manifest.skipped
    if manifest.unlabelled:
        skipped += read_unlabelled(study, manifest.unlabelled, segment=False).manifest.skipped
    for row in limits.summary(photos).itertuples():
        print(f"{row.value:>7,}  {row.quantity}")
    print(f"\nProtocols: {', '.join(protocols(photos.table))}\n\nThese photos can give:")
    for diagnostic, can in limits.measurable(photos).items():
        print(f"{'yes' if can else 'no':>7}  {diagnostic}")
    print()
    for note in (*limits.data_notes(photos), *needs.to_be_left_out(study)):
        print(f"- {note}")
    for fault in skipped:
        print(f"- Skipped {fault}")
    print("\nNo other faults." if skipped else "\nNo faults.")


@app.command()
def audit(
    data: Data,
    out: Annotated[Path, typer.Option(help="The folder for report.html and diagnostics.csv.")] = Path("audit"),
    models: Annotated[
        str | None, typer.Option(help="Names from `jaguar models`, with commas. By default, resnet18,dinov2-small.")
    ] = None,
    inpainter: Annotated[str | None, typer.Option(help="What fills the animal's hole. By default, telea.")] = None,
    split: Split = None,
    controls: Annotated[bool, typer.Option("--controls", help="Add a background swap, a mosaic and more.")] = False,
    seed: Annotated[int | None, typer.Option(help="The seed of everything random. By default, 0.")] = None,
    device: Device = None,
    precision: Annotated[str | None, typer.Option(help="full (the default), or mixed, which is for a GPU.")] = None,
    scheduler: Scheduler = None,
    skip_bad: SkipBad = False,
    detections: Detections = None,
    banner_top: BannerTop = None,
    banner_bottom: BannerBottom = None,
) -> None:
    """Measure background reliance and laterality, and write a report. A study's settings replace the defaults."""
    from jaguar_utils.auditing import run_audit
    from jaguar_utils.present.findings import findings
    from jaguar_utils.present.report import write_results

    study = _study(
        data,
        skip_bad,
        detections,
        (banner_top, banner_bottom),
        models=models,
        inpainter=inpainter,
        split=split,
        seed=seed,
        device=device,
        precision=precision,
        scheduler=scheduler,
    )
    with _made_for_use(out):
        write_results(result := run_audit(study, controls), out)
    headline = ["model", "protocol", "chance_map", "map_foreground", "bg_fg", "bg_fg_corrected", "mirror_calibrated"]
    print(result.table[headline].to_string(index=False, float_format="{:.3f}".format, na_rep="-"), end="\n\n")
    for row in result.table.query("map_foreground <= chance_map").itertuples():
        print(f"- Under {row.protocol}, {row.model} is not above chance on the animal, so its ratios mean nothing.")
    for note in result.notes:
        print(f"- {note}")
    for found in findings(result.table, result.photos):
        print(f"\n{found.row['model']}, under {found.row['protocol']}:")
        for paragraph in filter(None, (found.reliance, found.flanks, found.doubts)):
            print(textwrap.fill(" ".join(paragraph), 100, initial_indent="  ", subsequent_indent="  "))
    print(f"\nWrote {out / 'report.html'} and {out / 'diagnostics.csv'}, which give intervals and why a cell is empty.")
    print(f"Before you trust them, look at {out / 'masks.html'}. It shows the doubtful masks first.")


@app.command()
def new(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    photos: Annotated[
        Path, typer.Option(metavar="DATA", help="The photos: their folder, manifest or COCO annotations.")
    ],
    species: Annotated[str | None, typer.Option(help="What the animals are. By default, animal.")] = None,
    skip_bad: SkipBad = False,
    detections: Detections = None,
    banner_top: BannerTop = None,
    banner_bottom: BannerBottom = None,
) -> None:
    """Make a book of your own for these photos, with a study file to edit."""
    from jaguar_utils import needs
    from jaguar_utils.auditing import is_study
    from jaguar_utils.book.own_copy import STUDY, write_book
    from jaguar_utils.data.photos import read_photos, study_manifest

    if is_study(photos):
        raise UserError(f"{photos}: is a study. Give its `data` here, and copy its other lines into the new {STUDY}.")
    study = _study(
        photos, skip_bad, detections, (banner_top, banner_bottom), species=species, name=folder.resolve().name
    )
    with _made_for_use(folder):
        _new_folder(folder)
        needs.require(study, ["Photos"])
        found = read_photos(study, study_manifest(study), segment=False)
        write_book(study, folder)
    for note in found.notes:
        print(f"- {note}")
    print(f"Wrote a book for {len(found):,} photos. Its settings are in {folder / STUDY}. To build it:\n")
    print(f"  jupyter-book build {shlex.quote(str(folder / 'book'))}")


@app.command()
def train(
    data: Data,
    out: Annotated[Path, typer.Option(help="A new or empty folder for the model.")],
    method: Annotated[str | None, typer.Option(help=f"{METHODS}. By default, arcface.")] = None,
    backbone: Annotated[
        str | None, typer.Option(help="A network, as in `jaguar models`. By default, resnet18.")
    ] = None,
    antisymmetry: Annotated[
        float | None, typer.Option(metavar="WEIGHT", help="Add a penalty on resembling the mirror image. Try 1.")
    ] = None,
    tune: Annotated[str | None, typer.Option(help="head, last (the default: the last blocks) or all.")] = None,
    pictures: Annotated[str | None, typer.Option(help="foreground (the default: cut-outs) or full.")] = None,
    epochs: Annotated[int | None, typer.Option(help="Passes over the training photos.")] = None,
    learning_rate: Annotated[float | None, typer.Option(help="The highest learning rate.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="The seed of training. It does not change the split.")] = 0,
    device: Device = None,
    skip_bad: SkipBad = False,
    detections: Detections = None,
    banner_top: BannerTop = None,
    banner_bottom: BannerBottom = None,
) -> None:
    """Fine-tune a network, without showing it the test photos. If it is stopped, the same command goes on."""
    from jaguar_utils import needs
    from jaguar_utils.data.splits import split_photos
    from jaguar_utils.methods import Training
    from jaguar_utils.models.catalogue import missing_backbone
    from jaguar_utils.study import explained
    from jaguar_utils.train import folder, runs

    study = _study(data, skip_bad, detections, (banner_top, banner_bottom), device=device)
    options = {"method": method, "backbone": backbone, "antisymmetry": antisymmetry, "tune": tune}
    options |= {"pictures": pictures, "epochs": epochs, "learning_rate": learning_rate}
    given = {"tune": "last"} | study.training.model_dump(exclude_unset=True)
    training = explained(Training, given | {k: v for k, v in options.items() if v is not None}, "Argument")
    needs.require(study, ["Photos", "Checkpoints"])
    if faults := missing_backbone(training.backbone, study):
        raise UserError("\n".join(faults))
    folder.claim(_folder(out))
    split = split_photos(study)
    for note in (
        *(f"Skipped {fault}" for fault in split.known.manifest.skipped),
        *split.notes,
        split.sizes,
        training.summary,
    ):
        print(f"- {note}", flush=True)
    print("If it is stopped, the same command goes on from the last epoch that was saved.", flush=True)
    trained = runs.train(split, seed, **dict(training))
    to_audit = folder.write_folder(trained, split, training.method, out)
    best = trained.history.query("kept").iloc[0]
    score = f"a validation mAP of {trained.validation_map:.3f}, where chance is {best.chance:.3f}"
    narrowed = " and its discriminants" * bool(trained.record.discriminant_map)
    print(f"Kept epoch {best.epoch} of {len(trained.history)}{narrowed}, with {score}.")
    print(f"Wrote the model to {out}, with {folder.CURVES}. To test it on the photos that it has not seen:\n")
    models = f"{out if len(out.parts) > 1 else f'./{out}'},{training.backbone}"
    print(f"  jaguar audit {shlex.join([str(to_audit), '--split', 'test', '--models', models])} --controls")


@app.command(context_settings={"ignore_unknown_options": True})
def run(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="CHAPTER [-p NAME VALUE]...",
            help="A notebook's name or a unique part of it, then any of its parameters.",
        ),
    ],
    study: Annotated[str | None, typer.Option(help="A study's name or YAML file. By default, the book's.")] = None,
    out: Annotated[Path, typer.Option(help="The folder for the executed notebook and its tables.")] = Path("runs"),
) -> None:
    """Execute one chapter alone."""
    from jaguar_utils.book import chapters
    from jaguar_utils.book.parameters import default_study

    parser = argparse.ArgumentParser("jaguar run", add_help=False, allow_abbrev=False)
    parser.add_argument("chapter")
    # Typer has no option that both repeats and takes two values.
    parser.add_argument("-p", "--parameter", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"))
    asked = parser.parse_args(words)
    for file in chapters.run(asked.chapter, study or default_study(), dict(asked.parameter), out):
        print(f"Wrote {file}")
    print("Read the tables beside the notebook: it gives their limits, and why a cell is empty.")


@app.command()
def simulate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    seed: Annotated[int, typer.Option(help="The seed of everything random.")] = 0,
    scene: Annotated[float, typer.Option(help="How well the scene predicts the animal, from 0 to 1.")] = 0.8,
    flank: Annotated[float, typer.Option(help="How alike an animal's two flanks are, from 0 to 1.")] = 0.0,
) -> None:
    """Draw the demo's photos, masks and clean plates, with their manifest."""
    from jaguar_utils.data.manifest import read_manifest
    from jaguar_utils.data.simulator import dataset
    from jaguar_utils.study import Study

    settings = {"name": "simulation", "seed": seed, "simulation": {"scene": scene, "flank": flank}}
    study = Study.checked(settings, "Argument")
    assert study.simulation
    _new_folder(folder)
    simulated = dataset.simulate(read_manifest(study.data), study.simulation, study.seed)
    print(f"Wrote {len(simulated.table)} simulated photos and {dataset.export(simulated, folder)}")


@app.command()
def masks(
    data: Data,
    out: Annotated[Path, typer.Option(help="A new or empty folder.")],
    segmenter: Annotated[str | None, typer.Option(help="sam-vit-base (the default) or sam3.")] = None,
    species: Annotated[str | None, typer.Option(help="What sam3 looks for. By default, animal.")] = None,
    device: Device = None,
    scheduler: Scheduler = None,
    skip_bad: SkipBad = False,
    detections: Detections = None,
    banner_top: BannerTop = None,
    banner_bottom: BannerBottom = None,
) -> None:
    """Write every photo's mask as a file to correct, segmenting the photos that have none."""
    import pandas as pd

    from jaguar_utils import needs, store
    from jaguar_utils.data.curation import mask_names
    from jaguar_utils.data.mask_files import write_masks
    from jaguar_utils.data.photos import open_masks
    from jaguar_utils.present.contact_sheet import by_doubt, contact_sheet
    from jaguar_utils.present.tables import to_csv
    from jaguar_utils.text import count

    study = _study(
        data,
        skip_bad,
        detections,
        (banner_top, banner_bottom),
        segmenter=segmenter,
        species=species,
        device=device,
        scheduler=scheduler,
    )
    needs.require(study, ["Photos", "Checkpoints"])
    _new_folder(out)
    photos = open_masks(study)
    listed = by_doubt(photos)
    # First, since it marks the folder as no animal's.
    store.write_together({out / "masks.csv": to_csv(listed.assign(mask=pd.Series(mask_names(photos.table))))})
    write_masks(photos, out)
    store.write_together({out / "masks.html": contact_sheet(photos, listed)})
    for fault in photos.manifest.skipped:
        print(f"- Skipped {fault}")
    flagged = int((listed["flags"] != "").sum())
    print(f"Wrote {count(len(listed), 'mask')} and {out / 'masks.csv'}, which lists the {flagged:,} flagged first.")
    print(f"{out / 'masks.html'} shows them on their photos, in that order.")
    print(f"Paint the animal white and all else black, and give a study the line `masks: {out.absolute()}`.")


@app.command()
def submit(
    data: Data,
    model: Annotated[str, typer.Option(help="A name from `jaguar models`, a checkpoint or a folder.")],
    out: Annotated[Path, typer.Option(help="The file to write.")] = Path("submission.csv"),
    variant: Annotated[str, typer.Option(help="What the model is shown: foreground, full...")] = "foreground",
    device: Device = None,
    scheduler: Scheduler = None,
) -> None:
    """Write a model's submission.csv for the Kaggle competition. Nothing is uploaded."""
    from jaguar_utils import store
    from jaguar_utils.submission import submission

    if out.is_dir() or (out.exists() and not out.read_bytes().startswith(b"row_id,similarity")):
        raise UserError(f"{out}: is not an earlier submission, and would be lost. Name another file with --out.")
    _folder(out.parent)
    table = submission(_study(data, models=model, device=device, scheduler=scheduler), variant.lower())
    with store.replacing(out) as temporary:
        table.to_csv(temporary, index=False, lineterminator="\n")
    print(f"Wrote {len(table):,} similarities to {out}")


@app.command("models")
def list_models() -> None:
    """List the models, segmenters and inpainters that have a name."""
    from jaguar_utils.imaging import detect
    from jaguar_utils.imaging.inpaint import INPAINTERS
    from jaguar_utils.imaging.segment import SEGMENTERS
    from jaguar_utils.models.catalogue import CATALOGUE

    groups: dict[str, Any] = {"": CATALOGUE, "segmenter": SEGMENTERS, "inpainter": INPAINTERS}
    for kind, records in groups.items():
        for name, record in records.items():
            print(f"{name:<23}{kind or record.kind:<12}{record.description} ({record.source}, {record.licence})")
        print()
    print(f"{detect.NAME:<23}{'detector':<12}{detect.DESCRIPTION} ({detect.REPOSITORY.name}, {detect.LICENCE})\n")
    print("Any other checkpoint: timm:NAME, hf:NAME, open_clip:ARCH/TAG, or a local folder.")
    print("Two models joined: shortlist:GLOBAL+LOCAL or fusion:GLOBAL+LOCAL.")
    print("Any other inpainter: diffusers:OWNER/NAME, or a local folder.")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name need not be in the terminal's alphabet
        sys.stdout.reconfigure(errors="backslashreplace")
    with exit_with_message():
        try:
            app()
        except SystemExit as ended:  # Typer answers an interrupt with this status, and says nothing
            raise KeyboardInterrupt if ended.code == 130 else ended from None
