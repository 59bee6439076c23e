"""What `jaguar audit` leaves in its folder. The pages, figures and LaTeX may be shared, and the rest is private."""

from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from jaguar_utils.auditing.audit import Audit
from jaguar_utils.manifest.table import READ
from jaguar_utils.photos.locating import EVERY_SPLIT
from jaguar_utils.present import methods, thesis
from jaguar_utils.present.answers import with_short_names
from jaguar_utils.present.commands import SETTINGS, Commands
from jaguar_utils.present.mask_sheet import contact_sheet, rank_masks
from jaguar_utils.present.privacy import KEY, PageNames, is_plain, page_names
from jaguar_utils.present.report import render_report
from jaguar_utils.runtime.csv_text import to_csv
from jaguar_utils.runtime.issues import Issue, note
from jaguar_utils.runtime.model_names import with_paths
from jaguar_utils.runtime.results import Results
from jaguar_utils.study.settings import BookSettings, Study, TrainingSettings, is_download

FORMAT = 1  # of `identities.csv` and `time_gaps.csv`
REPORT = "report.html"
SHEET = "masks.html"
PHOTOS = "photos.csv"
GAPS = "time_gaps.csv"
NAMES = (
    *(REPORT, SHEET, SETTINGS, KEY, "methods.md", "references.bib", *thesis.NAMES),
    *("diagnostics.csv", "identities.csv", "comparisons.csv", "suspects.csv", GAPS),
)
# The other settings are about the book, training or a cluster, and change no audit.
NOT_RECORDED = {*BookSettings.model_fields, *TrainingSettings.model_fields, "control_models", "scheduler"} - {
    "name",
    "credit",
}


def _settings(audit: Audit, study_name: str) -> str:
    """A study that repeats the audit from any folder. A function that was given in Python cannot be in it."""
    study = audit.photos.study
    changes: dict[str, Any] = {"name": study_name}
    if study.split == "":  # which a study file cannot hold
        changes["split"] = EVERY_SPLIT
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


def _tables(audit: Audit, photo_list: str) -> dict[str, pd.DataFrame]:
    photos = audit.photos
    names = photos.table["name"].to_numpy()
    used = photos.as_manifest(photos.table, columns=[*READ, "flags", "side_flag", "copy_of"])
    suspects = audit.suspects.assign(path=names[audit.suspects["photo"]], resembles=names[audit.suspects["match"]])
    tables = {
        photo_list: used.rename(columns={"flags": "mask_flag"}),
        "suspects.csv": suspects[["path", "identity", "suggested_identity", "score", "resembles"]],
        "identities.csv": audit.identities.assign(format_version=FORMAT),
        "comparisons.csv": audit.comparisons,
        "diagnostics.csv": audit.table,
    }
    if len(audit.time_gaps):
        tables[GAPS] = audit.time_gaps.assign(format_version=FORMAT)
    return tables


def _for_pages(audit: Audit, names: PageNames) -> Audit:
    """All that the pages, figures and LaTeX are given."""
    named = "table", "comparisons", "time_gaps", "issues", "worst", "suspects", "sources"
    parts = {part: getattr(audit, part) for part in named}
    models = [replace(model, name=names.hide(model.name)) for model in audit.models]
    return with_short_names(replace(audit, photos=names.photos(audit.photos), models=models, **names.hide(parts)))


def check_folder(folder: Path) -> Results:
    """The earlier audit's files. It is an error if the folder cannot take a new one's."""
    results = Results(folder, "audit", presumed=(*NAMES, PHOTOS) if (folder / SETTINGS).exists() else ())
    results.check(NAMES)
    return results


def write_results(audit: Audit, folder: Path, data: object = None, show_places: bool = False) -> list[Issue]:
    """Write the report and all that goes with it. `data` is what the user gave. Returns notes on the user's files."""
    results = check_folder(folder)
    # A list of photos that the user has written, edited or audited is a manifest, which must stay where it is.
    read = audit.photos.manifest.file.resolve()
    manifests = [
        file.name for file in folder.glob("photos*.csv") if results.is_users(file.name) or file.resolve() == read
    ]
    spare_names = (f"photos-{number}.csv" for number in count(2) if f"photos-{number}.csv" not in manifests)
    photo_list = next(spare_names) if PHOTOS in manifests else PHOTOS
    notes = [note("file_kept", file=folder / PHOTOS, new=photo_list)] if PHOTOS in manifests else []

    entries = [source if label == source else f"{label}={source}" for label, source in audit.sources.items() if source]
    names = PageNames({}) if show_places else page_names(audit.photos.study, data, entries)
    shown = _for_pages(audit, names)
    texts = {name: to_csv(table) for name, table in _tables(audit, photo_list).items()}
    texts[SETTINGS] = _settings(audit, shown.photos.study.name)
    if names.shown:
        texts[KEY] = names.key
        shown = replace(shown, issues=[*shown.issues, note("places_hidden")])
    texts |= thesis.latex_tables(shown) | methods.methods(shown)
    texts["methods.md"] = names.hide(texts["methods.md"])  # it names the split and the inpainter
    figures = thesis.figures(shown)

    # If the folder's path may name a place, the pages' commands start from inside it.
    commands = Commands(shown, folder, folder if is_plain(str(folder)) and not folder.is_absolute() else Path())
    masks = rank_masks(shown.photos)
    texts[REPORT] = render_report(shown, masks, commands, [*texts, *figures], photo_list)
    texts[SHEET] = contact_sheet(shown.photos, masks, commands.correct_masks, REPORT)
    return notes + results.replace({name: text.encode() for name, text in texts.items()} | figures, manifests)
