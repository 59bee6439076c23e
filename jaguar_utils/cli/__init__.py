"""The `jaguar` command. Each subcommand imports what it needs, so that help comes at once."""

import argparse
import io
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jaguar_utils.cli.options import (
    CORRECTIONS,
    PHOTO_OPTIONS,
    READ_OPTIONS,
    TRAINING_OPTIONS,
    Controls,
    Data,
    NewFolder,
    Rehearse,
    with_options,
)
from jaguar_utils.cli.outputs import check_manifest_path, make_empty_folder, make_folder, new_folder, write_manifest
from jaguar_utils.runtime.errors import UserError, count, exit_with_message, raise_any
from jaguar_utils.runtime.parallel import sleep_when_idle

if TYPE_CHECKING:
    from jaguar_utils.study.settings import Study

app = typer.Typer(
    help="Does an animal re-identification model read the coat or the scenery, and does it know left from right?",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
CHAPTER = "A notebook's name or a unique part of it, then any of its parameters."


def _study(data: Path, **settings: Any) -> "Study":
    from jaguar_utils.study.loading import study_for

    return study_for(
        data, **{name: value.absolute() if isinstance(value, Path) else value for name, value in settings.items()}
    )


def _print_notes(notes: Iterable[str], skipped: Iterable[str] = ()) -> None:
    for note in (*notes, *(f"Skipped {fault}" for fault in skipped)):
        print(f"- {note}", flush=True)


def _rehearse(study: "Study", book: bool, controls: bool) -> None:
    from jaguar_utils.book.rehearsal import rehearse

    text, problems = rehearse(study, book, controls)
    print(text, flush=True)
    raise_any(problems)


@app.command()
@with_options("split", *PHOTO_OPTIONS, *CORRECTIONS, "scheduler")
def check(
    data: Data,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write what was read, as a manifest.")] = None,
    rehearse: Rehearse = False,
    **settings: Any,
) -> None:
    """Say what was read, and list every fault by row. It also says what can be measured, and what a study lacks."""
    from jaguar_utils.auditing import caveats, preflight
    from jaguar_utils.curation.leaks import check_split
    from jaguar_utils.curation.manifest_file import as_read
    from jaguar_utils.curation.opening import read_photos, read_unlabelled
    from jaguar_utils.datasets.locating import study_manifest
    from jaguar_utils.measure.protocols import protocols
    from jaguar_utils.study.loading import is_study

    study = _study(data, **settings)
    if rehearse:
        return _rehearse(study, book=True, controls=True)
    if out:
        check_manifest_path(out)
    if is_study(data):
        preflight.require(study)
    manifest = study_manifest(study)
    photos = read_photos(study, manifest, segment=False)
    skipped = photos.manifest.skipped
    if manifest.unlabelled:
        skipped += read_unlabelled(study, manifest.unlabelled, segment=False).manifest.skipped
    for row in caveats.data_summary(photos).itertuples():
        print(f"{row.value:>7,}  {row.quantity}")
    table = as_read(photos, out.parent if out else photos.manifest.locate(""))
    shown = table.iloc[:: -(-len(table) // 4)].map(lambda cell: cell if len(cell) <= 40 else f"...{cell[-37:]}")
    print(f"\nSome of the rows, as they were read:\n{shown.to_string(index=False)}")
    print(f"\nProtocols: {', '.join(protocols(photos.table))}\n\nThese photos can give:")
    for diagnostic, can in caveats.measurable(photos).items():
        print(f"{can:>7}  {diagnostic}")
    print()
    on_split, leaky = check_split(photos)
    _print_notes([*caveats.data_notes(photos), *preflight.to_be_left_out(study), *on_split], skipped)
    if out:
        write_manifest(table, out)
    if leaky:
        print("\nThe photos can be used, but the split is leaky. `jaguar split` writes one that is not.")
    else:
        print("\nNo other faults." if skipped else "\nNo faults.")


@app.command()
@with_options("models", "inpainter", "split", "seed", "device", "precision", "scheduler", *PHOTO_OPTIONS, *CORRECTIONS)
def audit(
    data: Data,
    out: Annotated[Path, typer.Option(help="For the report and its tables.")] = Path("audit"),
    controls: Controls = False,
    side: Annotated[str | None, typer.Option(help="Use only the photos of this flank: left or right.")] = None,
    rehearse: Rehearse = False,
    **settings: Any,
) -> None:
    """Test whether models use the background and tell left from right. A study's settings replace the defaults."""
    from jaguar_utils.auditing.audit import run_audit
    from jaguar_utils.present.audit_folder import check_folder, write_results
    from jaguar_utils.present.terminal import summary

    study = _study(data, **settings)
    check_folder(out)
    if rehearse:
        return _rehearse(study, book=False, controls=controls)
    kept = write_results(result := run_audit(study, controls, side=side), out)
    print(summary(result, out, kept))


@app.command()
@with_options("inpainter", "split", "seed", "device", "scheduler", *PHOTO_OPTIONS, *CORRECTIONS)
def export(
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

    study = _study(data, **settings)
    preflight.require(study, "photos", "checkpoints", "inpainter")
    with new_folder(out):  # vectors from an earlier export would seem to fit this one
        photos = open_photos(study)
        number = export_pictures(photos, pictures_shown(photos, controls)[0], controls, out)
    _print_notes([], photos.manifest.skipped)
    given = [(f"--{name.replace('_', '-')}", value) for name, value in settings.items() if value is not None]
    words = [str(word) for flag, value in given for word in ((flag,) if value is True else (flag, value))]
    print(f"Wrote {count(number, 'picture')}, which {out / LIST} lists. Embed each whole, with no crop and no flip.")
    print(f"Save the vectors in that order, with the shape ({number}, d), as {out / 'mine.npy'}. Then run:\n")
    words = [str(data), "--models", str(out / "mine.npy"), *words, *["--controls"] * controls]
    print(f"  jaguar audit {shlex.join(words)}")


@app.command("split")
@with_options("seed", "device", *PHOTO_OPTIONS, *CORRECTIONS)
def write_split(
    data: Data,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The manifest to write, as CSV.")],
    test: Annotated[float | None, typer.Option(help="The share of the photos to test on. By default, 0.3.")] = None,
    by: Annotated[str, typer.Option(help="What stays on one side: encounter, site, date or identity.")] = "encounter",
    folds: Annotated[int | None, typer.Option(min=2, help="Write this many equal folds, and no test set.")] = None,
    **settings: Any,
) -> None:
    """Split the photos for your own training code, so that no burst or duplicate is on both sides."""
    from jaguar_utils.auditing import preflight
    from jaguar_utils.curation.split_file import make_split

    if test is not None and (folds or not 0 < test < 1):
        raise UserError("Give --test as a share between 0 and 1, such as 0.3, or else give --folds.")
    study = _study(data, **settings)
    preflight.require(study, "photos", "checkpoints")
    check_manifest_path(out)
    table, notes = make_split(study, by.strip().lower(), test or 0.3, folds, out.parent)
    write_manifest(table, out)
    _print_notes(notes)


@app.command()
@with_options("species", *PHOTO_OPTIONS)
def new(
    folder: NewFolder,
    photos: Annotated[Path, typer.Option(metavar="DATA", help="Their folder, manifest or COCO annotations.")],
    **settings: Any,
) -> None:
    """Make a book of your own for these photos. It has a study file to edit."""
    from jaguar_utils.auditing import preflight
    from jaguar_utils.book.new_book import STUDY, write_book
    from jaguar_utils.curation.opening import read_photos
    from jaguar_utils.datasets.locating import study_manifest
    from jaguar_utils.study.loading import is_study

    if is_study(photos):
        raise UserError(f"{photos}: is a study. Give its `data` here, and copy its other lines into the new {STUDY}.")
    study = _study(photos, name=folder.resolve().name, **settings)
    with new_folder(folder):
        preflight.require(study, "photos")
        found = read_photos(study, study_manifest(study), segment=False)
        write_book(study, folder)
    _print_notes(found.notes)
    print(f"Wrote a book for {len(found):,} photos. Its settings are in {folder / STUDY}. To build it:\n")
    print(f"  jupyter-book build {shlex.quote(str(folder / 'book'))}")


@app.command()
@with_options(*TRAINING_OPTIONS, "split", "device", *PHOTO_OPTIONS, *CORRECTIONS)
def train(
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
    study = _study(data, **settings)
    training = Training.checked({"tune": "last"} | study.training.model_dump(exclude_unset=True) | given, "Argument")
    preflight.require(study, "photos", "checkpoints")
    raise_any(check_backbone(training.backbone, study.checkpoints)[0])
    model_folder.check_empty(make_folder(out))
    split = split_photos(study)
    _print_notes([*split.notes, split.sizes, training.summary], split.known.manifest.skipped)
    print("If training is stopped, the same command resumes from the last saved epoch.", flush=True)
    trained = fine_tune(split, seed, **dict(training))
    to_audit = model_folder.write_model_folder(trained, split, training.method, out)
    best = trained.history.query("kept").iloc[0]
    score = f"a validation mAP of {trained.validation_map:.3f}, where chance is {best.chance:.3f}"
    projected = ", followed by a discriminant projection" if trained.record.discriminant_map else ""
    print(f"Kept epoch {best.epoch} of {len(trained.history)}{projected}, with {score}.")
    print(f"Wrote the model to {out}, with {model_folder.CURVES}. To test it on the photos that it has not seen:\n")
    models = f"{out if len(out.parts) > 1 else f'./{out}'},{training.backbone}"
    print(f"  jaguar audit {shlex.join([str(to_audit), '--split', 'test', '--models', models])} --controls")


@app.command(context_settings={"ignore_unknown_options": True})
def run(
    words: Annotated[list[str], typer.Argument(metavar="CHAPTER [-p NAME VALUE]...", help=CHAPTER)],
    study: Annotated[str | None, typer.Option(help="A study's name or YAML file. By default, the book's.")] = None,
    out: Annotated[Path, typer.Option(help="The folder for the executed notebook and its tables.")] = Path("runs"),
) -> None:
    """Execute one chapter alone."""
    from jaguar_utils.book import chapters

    parser = argparse.ArgumentParser("jaguar run", add_help=False, allow_abbrev=False)
    parser.add_argument("chapter")
    # Typer has no option that both repeats and takes two values.
    parser.add_argument("-p", "--parameter", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"))
    asked = parser.parse_args(words)
    for file in chapters.run(asked.chapter, study or chapters.default_study(), dict(asked.parameter), out):
        print(f"Wrote {file}")
    print("Read the notebook too. It gives the limits of these tables, and explains any empty cell.")


@app.command()
def simulate(
    folder: NewFolder,
    seed: Annotated[int, typer.Option(help="The seed of everything random.")] = 0,
    scene: Annotated[float, typer.Option(help="How well the scene predicts the animal, from 0 to 1.")] = 0.8,
    flank: Annotated[float, typer.Option(help="How alike an animal's two flanks are, from 0 to 1.")] = 0.0,
    realistic: Annotated[bool, typer.Option("--realistic", help="Draw them as the demo study does.")] = False,
) -> None:
    """Draw simulated photos, with masks and clean plates. A manifest lists them."""
    from jaguar_utils.datasets.simulator.simulation import export, simulate
    from jaguar_utils.manifest.formats.spreadsheet import read_manifest
    from jaguar_utils.runtime import store
    from jaguar_utils.study.loading import load_study
    from jaguar_utils.study.settings import Study

    dials = dict(load_study("demo").simulation or {}) if realistic else {}
    settings = {"name": "simulation", "seed": seed, "simulation": dials | {"scene": scene, "flank": flank}}
    study = Study.checked(settings, "Argument")
    assert study.simulation
    store.check()
    make_empty_folder(folder)
    simulated = simulate(read_manifest(study.data), study.simulation, study.seed)
    print(f"Wrote {len(simulated.table)} simulated photos and {export(simulated, folder)}")


@app.command()
@with_options("segmenter", "species", "device", "scheduler", *PHOTO_OPTIONS)
def masks(data: Data, out: Annotated[Path, typer.Option(help="A new or empty folder.")], **settings: Any) -> None:
    """Write every photo's mask as a file to correct. Photos that have none are segmented."""
    from jaguar_utils.auditing import preflight
    from jaguar_utils.curation.opening import open_masks
    from jaguar_utils.present.mask_sheet import write_masks

    study = _study(data, **settings)
    preflight.require(study, "photos", "checkpoints")
    make_empty_folder(out)
    listed = write_masks(photos := open_masks(study), out)
    _print_notes([], photos.manifest.skipped)
    flagged = int((listed["flags"] != "").sum())
    print(f"Wrote {count(len(listed), 'mask')} and {out / 'masks.csv'}, which lists the {flagged:,} flagged first.")
    print(f"{out / 'masks.html'} shows them on their photos, in that order.")
    print("To correct one, paint the animal white and the rest black. Save it under the same name.")
    if blank := int(listed["solidity"].isna().sum()):
        print(f"All black, as when no animal is found: {count(blank, 'mask')}. Paint them to use their photos.")
    print(f"Then add --masks {shlex.quote(str(out))} to `jaguar audit`, or `masks: {out.absolute()}` to a study.")


@app.command()
@with_options("device", "scheduler", *READ_OPTIONS)
def submit(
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
    pairs = write_submission(_study(data, models=model, **settings), variant.lower(), out)
    print(f"Wrote {pairs:,} similarities to {out}")


@app.command("models")
def list_models() -> None:
    """List the models, segmenters and inpainters that have a name."""
    from jaguar_utils.imaging import detect
    from jaguar_utils.imaging.inpaint import INPAINTERS
    from jaguar_utils.imaging.segment import SEGMENTERS
    from jaguar_utils.models.registry import MODELS

    groups: dict[str, Any] = {"": MODELS, "segmenter": SEGMENTERS, "inpainter": INPAINTERS}
    for kind, records in groups.items():
        for name, record in records.items():
            print(f"{name:<23}{kind or record.kind:<12}{record.description} ({record.source}, {record.licence})")
        print()
    print(f"{detect.DETECTOR:<23}{'detector':<12}{detect.DESCRIPTION} ({detect.REPOSITORY.name}, {detect.LICENCE})\n")
    print("Any other checkpoint: timm:NAME, hf:NAME, open_clip:ARCH/TAG, or a local folder.")
    print("Your own: best.pth:ARCHITECTURE, model.py:FUNCTION, or DIR/mine.npy after `jaguar export`.")
    print("Two models joined: shortlist:GLOBAL+LOCAL or fusion:GLOBAL+LOCAL.")
    print("Any other inpainter: diffusers:OWNER/NAME, or a local folder.")


@app.command("store")
def show_store(
    prune: Annotated[bool, typer.Option("--prune", help="Remove what has not been used lately.")] = False,
    days: Annotated[int, typer.Option(min=0, help="How many days count as lately. 0 means everything is unused.")] = 30,
) -> None:
    """Show the size of the store, which keeps every costly result. Whatever is removed is computed again if needed."""
    from jaguar_utils.runtime import store, store_size

    print(f"The store is {store.root()}. JAGUAR_CACHE moves it.\n")
    found = store_size.entries()
    print(store_size.describe(found, days))
    unused = [entry for entry in found if entry.unused_for(days)]
    size = store_size.in_units(sum(entry.size for entry in unused))
    if prune:
        store.check()
        for entry in unused:
            entry.remove()
        print(f"\nRemoved {count(len(unused), 'unused entry', 'unused entries')}, which took {size}.")
    elif unused:
        print(f"\nAdd --prune to remove the unused {size}.")


def main() -> None:
    sleep_when_idle()
    if isinstance(sys.stdout, io.TextIOWrapper):  # the terminal may be unable to show some characters of a name
        sys.stdout.reconfigure(errors="backslashreplace")
    with exit_with_message():
        try:
            app()
        except SystemExit as ended:  # Typer answers an interrupt with this status, and says nothing
            raise KeyboardInterrupt if ended.code == 130 else ended from None
