"""What `jaguar audit` leaves in its folder. The report records each file's digest, so that a user's own is kept."""

import hashlib
from pathlib import Path
from typing import Any

import pandas as pd

from jaguar_utils.auditing.audit import Audit
from jaguar_utils.manifest.table import READ
from jaguar_utils.present import methods, thesis
from jaguar_utils.present.advice import SETTINGS, Commands
from jaguar_utils.present.answers import with_short_names
from jaguar_utils.present.mask_sheet import contact_sheet, rank_masks
from jaguar_utils.present.privacy import private_folders, without_folders
from jaguar_utils.present.report import render_report
from jaguar_utils.runtime.csv_text import to_csv
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.files import check_writable, write_together
from jaguar_utils.runtime.issues import Issue, note
from jaguar_utils.runtime.model_names import with_paths
from jaguar_utils.study.settings import BookSettings, Study, TrainingSettings, is_download

FORMAT = 1  # of `identities.csv`
REPORT = "report.html"
SHEET = "masks.html"
TABLE = "diagnostics.csv"
UNFINISHED = ".unfinished-audit"  # signs the old files and the new ones, which a run that is killed leaves mixed
SIGNED = "\n<!-- written with "
# The other settings are about the book, training or a cluster, and change no audit.
NOT_RECORDED = {*BookSettings.model_fields, *TrainingSettings.model_fields, "control_models", "scheduler"} - {
    "name",
    "credit",
}


def _settings(audit: Audit) -> str:
    """A study that repeats the audit from any folder. A function that was given in Python cannot be in it."""
    study = audit.photos.study
    changes: dict[str, Any] = {}
    for name in ("data", "masks", "detections", "calibration"):
        path = getattr(study, name)
        if path and not is_download(path):
            changes[name] = path.absolute()
    if Path(study.inpainter).is_dir():
        changes["inpainter"] = str(Path(study.inpainter).absolute())
    models = []
    for label, source in audit.sources.items():
        entry = with_paths(source, lambda path: str(Path(path).expanduser().absolute()))
        if label.casefold() != source.casefold() and not {":", "="} & set(label):
            entry = f"{label}={entry}"
        if source and entry not in models:
            models.append(entry)
    names = [name for name in ("version", "name", "data", *Study.model_fields) if name not in NOT_RECORDED]
    if models:
        changes["models"] = models
    else:
        names.remove("models")
    return study.replace(**changes).as_yaml(names)


def _tables(audit: Audit) -> dict[str, pd.DataFrame]:
    photos = audit.photos
    names = photos.table["name"].to_numpy()
    used = photos.as_manifest(photos.table, columns=[*READ, "flags", "side_flag", "copy_of"])
    suspects = audit.suspects.assign(path=names[audit.suspects["photo"]], resembles=names[audit.suspects["match"]])
    return {
        "photos.csv": used.rename(columns={"flags": "mask_flag"}),
        "suspects.csv": suspects[["path", "identity", "suggested_identity", "score", "resembles"]],
        "identities.csv": audit.identities.assign(format_version=FORMAT),
        "comparisons.csv": audit.comparisons,
    }


def _signature(content: bytes) -> str:
    digest = hashlib.sha256(content.replace(b"\r", b"")).hexdigest()
    return f"{SIGNED}{digest} -->"


def _signatures_in(folder: Path) -> str:
    """The signatures of the files that the last audit wrote here, or was writing when it was killed."""
    files = [folder / name for name in (REPORT, UNFINISHED) if (folder / name).is_file()]
    return "".join(SIGNED + file.read_text("utf-8", "replace").partition(SIGNED)[2] for file in files)


def _is_unedited(file: Path, signatures: str) -> bool:
    """Whether the file is as an audit left it. A report's own signature is of what comes before the signatures."""
    body, _, rest = file.read_bytes().replace(b"\r", b"").partition(SIGNED.encode())
    return _signature(body) in signatures and (not rest or rest.rstrip().endswith(b"-->"))


def check_folder(folder: Path) -> None:
    """Refuse a folder that cannot be written to, or in which the audit would replace a file that it did not write."""
    check_writable(folder)
    signatures = _signatures_in(folder)
    for file in (folder / REPORT, folder / SHEET, folder / TABLE):
        if file.is_dir() or (file.exists() and not _is_unedited(file, signatures)):
            raise UserError(f"{file}: is not as an audit left it, and would be lost. Move it, or choose another --out.")


def write_results(audit: Audit, folder: Path) -> list[Issue]:
    """Write the report and all that goes with it. Returns a note on each file that is left, since it is the user's."""
    check_folder(folder)
    private = private_folders(audit.photos, *audit.sources.values())
    shown = with_short_names(audit)
    texts = {SETTINGS: _settings(audit)} | {name: to_csv(table) for name, table in _tables(audit).items()}
    texts |= without_folders(thesis.latex_tables(shown) | methods.methods(shown), private)
    files = {name: text.encode() for name, text in texts.items()} | thesis.figures(shown)

    # A user's manifest may well be called photos.csv, or be ours with their corrections.
    earlier = _signatures_in(folder)
    kept = []
    for name, content in list(files.items()):
        file = folder / name
        changes = file.is_file() and _signature(file.read_bytes()) != _signature(content)
        if changes and (not _is_unedited(file, earlier) or file.resolve() == audit.photos.manifest.file.resolve()):
            kept.append(note("file_kept", file=file))
            del files[name]
    drawn = [*folder.glob("figures/*_*.*"), *folder.glob("tables/*_*.*")]
    stale = {file for file in drawn if file.is_file() and _is_unedited(file, earlier)} - {
        folder / name for name in files
    }

    # A page that may be shared names no absolute path, so its commands then start from the report's own folder.
    commands = Commands(shown, folder, Path() if folder.is_absolute() else folder)
    masks = rank_masks(audit.photos)
    report = without_folders(render_report(shown, masks, commands, list(files)), private)
    files[SHEET] = contact_sheet(audit.photos, masks, commands.correct_masks, REPORT).encode()
    files[TABLE] = to_csv(audit.table).encode()
    signatures = "".join(map(_signature, [*files.values(), report.encode()]))
    files[REPORT] = f"{report}{signatures}\n".encode()
    files = {UNFINISHED: (earlier + signatures).encode()} | files
    write_together({folder / name: content for name, content in files.items()})
    for file in (folder / UNFINISHED, *stale):
        file.unlink()
    return kept
