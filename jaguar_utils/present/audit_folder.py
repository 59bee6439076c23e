"""What `jaguar audit` leaves in its folder. The report records each file's digest, so that a user's own is kept."""

import hashlib
from pathlib import Path

import pandas as pd

from jaguar_utils.auditing.audit import Audit
from jaguar_utils.auditing.diagnostics import COLUMNS, CONTROL_COLUMNS
from jaguar_utils.manifest.columns import READ
from jaguar_utils.present import methods, thesis
from jaguar_utils.present.advice import SETTINGS, Commands
from jaguar_utils.present.answers import with_short_names
from jaguar_utils.present.mask_sheet import contact_sheet, rank_masks
from jaguar_utils.present.privacy import private_folders, without_folders
from jaguar_utils.present.report import render_report
from jaguar_utils.runtime.csv_text import to_csv
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.files import check_writable, write_together
from jaguar_utils.runtime.model_names import with_paths
from jaguar_utils.study.settings import FRAMING, READING, is_download

FORMAT = 1  # of `identities.csv`
REPORT, SHEET, TABLE = "report.html", "masks.html", "diagnostics.csv"
UNFINISHED = ".unfinished-audit"  # left by a run that was killed, so that its files and its report may not match
SIGNED = "\n<!-- written with "
RECORDED = (
    *("version", "name", "credit", "data", "simulation", "split", "photos_per_animal", "exclude", "masks"),
    *("check_masks", "infer_sides", "infer_encounters", "encounter_minutes"),
    *READING,
    *FRAMING,
    *("models", "allow_missing_models", "inpainter", "inpaint_prompt", "inpaint_steps", "dilation"),
    *("sift_keypoints", "shortlist", "calibration", "seed", "resamples", "device", "precision", "inpaint_dtype"),
)


def _settings(audit: Audit) -> str:
    """A study that repeats the audit from any folder. A function that was given in Python cannot be in it."""
    study, models = audit.photos.study, []
    for label, source in audit.sources.items():
        entry = with_paths(source, lambda path: str(Path(path).expanduser().absolute()))
        named = label.casefold() != source.casefold() and not {":", "="} & {*label}
        models += [f"{label}={entry}" if named else entry] if source else []
    paths = {
        name: path.absolute()
        for name in ("data", "masks", "detections", "calibration")
        if (path := getattr(study, name)) and not is_download(path)
    }
    if Path(study.inpainter).is_dir():
        paths["inpainter"] = str(Path(study.inpainter).absolute())
    changed = study.replace(**paths, **({"models": [*dict.fromkeys(models)]} if models else {}))
    return changed.as_yaml(name for name in RECORDED if name != "models" or models)


def _tables(audit: Audit) -> dict[str, pd.DataFrame]:
    photos, names = audit.photos, audit.photos.table["name"].to_numpy()
    used = photos.as_manifest(photos.table).sort_values("row").rename(columns={"flags": "mask_flag"})
    suspects = audit.suspects.assign(path=names[audit.suspects["photo"]], resembles=names[audit.suspects["match"]])
    return {
        "photos.csv": used[[*READ, "mask_flag", "side_flag", "copy_of"]],
        "suspects.csv": suspects[["path", "identity", "suggested_identity", "score", "resembles"]],
        "identities.csv": audit.identities.assign(format_version=FORMAT),
        "comparisons.csv": audit.comparisons,
    }


def _signature(content: bytes) -> str:
    digest = hashlib.sha256(content.replace(b"\r", b"")).hexdigest()
    return f"{SIGNED}{digest} -->"


def _text(file: Path) -> str:
    return file.read_text("utf-8", "replace") if file.is_file() else ""


def _looks_like_ours(name: str, text: str) -> bool:
    """The first release recorded no digests, and a report may have been deleted."""
    if name == TABLE:
        header = text.partition("\n")[0].split(",")
        return header[-2:] == ["notes", "format_version"] and {"model"} < {*header[:-2]} <= {*COLUMNS, *CONTROL_COLUMNS}
    heading = "Coat or scenery?" if name == REPORT else "Are the masks on the animals?"
    return text.startswith("<!doctype html>") and f"<h1>{heading}</h1>" in text


def check_folder(folder: Path) -> None:
    """Refuse a folder that cannot be written to, or in which the audit would replace a file that it did not write."""
    check_writable(folder)
    report = _text(folder / REPORT)
    for file in (folder / name for name in (REPORT, SHEET, TABLE) if (folder / name).exists()):
        text = _text(file)
        if not _looks_like_ours(file.name, text):
            raise UserError(f"{file}: is not as an audit left it, and would be lost. Move it, or choose another --out.")
        body, _, rest = text.partition(SIGNED)
        edited = _signature(body.encode()) not in report or (rest and not rest.rstrip().endswith("-->"))
        if SIGNED in report and edited and not (folder / UNFINISHED).exists():
            raise UserError(f"{file}: has edits, which would be lost. Move it, or choose another --out.")


def write_results(audit: Audit, folder: Path) -> list[str]:
    """Write the report and all that goes with it. Returns a note on each file that is left, since it is the user's."""
    check_folder(folder)
    private, shown = private_folders(audit.photos, *audit.sources.values()), with_short_names(audit)
    texts = {SETTINGS: _settings(audit), **{name: to_csv(table) for name, table in _tables(audit).items()}}
    texts |= without_folders(thesis.latex_tables(shown) | methods.methods(shown), private)
    files = {name: text.encode() for name, text in texts.items()} | thesis.figures(shown)

    # A user's manifest may well be called photos.csv, or be ours with their corrections.
    earlier, manifest = _text(folder / REPORT), audit.photos.manifest.file.resolve()
    present = {name: _signature((folder / name).read_bytes()) for name in files if (folder / name).is_file()}
    changed = [name for name, found in present.items() if found != _signature(files[name])]
    theirs = [name for name in changed if present[name] not in earlier or (folder / name).resolve() == manifest]
    files = {name: content for name, content in files.items() if name not in theirs}
    listed = (file for part in ("figures", "tables") for file in (folder / part).glob("*_*.*") if file.is_file())
    stale = [
        f for f in listed if f.relative_to(folder).as_posix() not in files and _signature(f.read_bytes()) in earlier
    ]

    # A page that may be shared names no absolute path, so its commands then start from the report's own folder.
    commands, masks = Commands(shown, folder, Path() if folder.is_absolute() else folder), rank_masks(audit.photos)
    report = without_folders(render_report(shown, masks, commands, [*files]), private)
    files[SHEET] = contact_sheet(audit.photos, masks, commands.correct_masks, REPORT).encode()
    files[TABLE] = to_csv(audit.table).encode()
    files[REPORT] = "".join([report, *map(_signature, [*files.values(), report.encode()]), "\n"]).encode()
    write_together({folder / name: content for name, content in ({UNFINISHED: b""} | files).items()})
    (folder / UNFINISHED).unlink()
    for file in stale:
        file.unlink()
    kept = "may be your own work, so it is not replaced. For a new one, move it and run again."
    return [f"{folder / name} {kept}" for name in theirs]
