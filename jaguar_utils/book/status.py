"""What a build says about itself: the status page's tables, and the figure map's published values."""

import contextlib
import csv
import os
import platform
import re
from collections.abc import Mapping, Sequence
from html import escape
from importlib import metadata
from typing import Any

import pandas as pd
from nbformat import NotebookNode

from jaguar_utils.auditing import preflight
from jaguar_utils.book.chapters import page_records
from jaguar_utils.imaging import detect, dinov2
from jaguar_utils.imaging.inpaint import INPAINTERS, load_inpainter
from jaguar_utils.imaging.segment import SEGMENTERS
from jaguar_utils.models.base import Model
from jaguar_utils.models.registry import MODELS
from jaguar_utils.photos.collection import Photos
from jaguar_utils.present import paper_values
from jaguar_utils.present.privacy import hide
from jaguar_utils.present.tables import to_html
from jaguar_utils.present.templating import METADATA
from jaguar_utils.runtime.csv_text import unescape
from jaguar_utils.runtime.devices import pick_device
from jaguar_utils.runtime.hub import REVISIONS
from jaguar_utils.runtime.model_names import split_label
from jaguar_utils.runtime.settings import RunSettings

WEIGHTS = {"pretrained": "real", "supplied": "from a local folder", "untrained": "random", "hand-made": "none"}
NOT_SHOWN = {"models", "data", "checkpoints", "note", "name", "exclude", "relabel", "layout", "scheduler"}


def versions() -> dict[str, str]:
    """Python, this package, and every installed library that it or the paper's study depends on directly."""
    installed = {"Python": platform.python_version()}
    for requirement in ["jaguar-utils", *(metadata.requires("jaguar-utils") or ())]:
        if "extra" not in requirement or "'paper'" in requirement:
            name = re.split(r"[^\w.-]", requirement)[0]
            with contextlib.suppress(metadata.PackageNotFoundError):
                installed[name] = metadata.version(name)
    return installed


def device(study: RunSettings) -> str:
    """Name the GPU or CPU that this study's networks run on."""
    if study.own_device != "cpu" and (chosen := pick_device(study.own_device)).type == "cuda":
        import torch

        return torch.cuda.get_device_name(chosen)
    return "Apple's GPU" if study.own_device == "mps" else f"CPU: {platform.machine()}, {os.cpu_count()} cores"


def _parts(photos: Photos, models: Sequence[Model]) -> pd.DataFrame:
    """The detector, segmenter, inpainter and models, with the kind and the source of their weights."""
    study = photos.study

    def checkpoint(name: str) -> str:
        return WEIGHTS["supplied" if name in study.checkpoints else "pretrained"]

    rows = []
    if study.segmenter != "none":
        segmenter_ran = study.segment_sample or (photos.table["mask_source"] == study.segmenter).any()
        if study.uses_detector and segmenter_ran:
            rows.append(("detector, for photos with no box", detect.DETECTOR, checkpoint(detect.DETECTOR)))
        rows.append(("segmenter", study.segmenter, checkpoint(study.segmenter) if segmenter_ran else "not run"))
    if photos.inferred_sides:
        rows.append(("labeller of sides", dinov2.NETWORK, checkpoint(dinov2.NETWORK)))
    inpainter = load_inpainter(study)
    rows.append(("inpainter", inpainter.name, WEIGHTS.get(inpainter.weights, inpainter.weights)))
    rows += [("model", model.name, WEIGHTS[model.kind]) for model in models]
    rows += [("model", name, "left out: not available") for name in preflight.left_out(study, models)]
    table = pd.DataFrame(rows, columns=["part", "name", "weights"])

    records: dict[str, Any] = {**SEGMENTERS, **INPAINTERS, **MODELS}
    sources = {name: record.source for name, record in records.items()}
    sources[detect.DETECTOR] = detect.REPOSITORY.name
    sources |= {name: str(folder) for name, folder in study.checkpoints.items()}
    name_by_label = dict(map(split_label, study.models))
    return table.assign(source=table["name"].replace(name_by_label).replace(sources))


def _in_words(setting: Any) -> str:
    if isinstance(setting, dict):
        return ", ".join(f"{name}: {_in_words(value)}" for name, value in setting.items())
    return ", ".join(map(str, setting)) if isinstance(setting, list) else str(setting)


def describe_build(
    photos: Photos, models: Sequence[Model], executed: Mapping[str, NotebookNode], revisions: Mapping[str, str]
) -> str:
    """The tables that end the status page, as HTML."""
    commits = [(name, commit, "yes" if name in REVISIONS else "no") for name, commit in sorted(revisions.items())]
    runs = pd.DataFrame([{"chapter": name, **notebook.metadata[METADATA]} for name, notebook in executed.items()])
    settings = photos.study.model_dump(mode="json", exclude=NOT_SHOWN, exclude_none=True)
    given = [(name, _in_words(value)) for name, value in sorted(settings.items()) if _in_words(value)]
    sections = {
        "Segmenter, inpainter and models": _parts(photos, models),
        "Checkpoints from the Hugging Face hub": pd.DataFrame(commits, columns=["repository", "revision", "pinned"]),
        "Each chapter's last run, which reused any stored results": runs.filter(["chapter", "seconds", "device"]),
        "Settings": pd.DataFrame(given, columns=["setting", "value"]),
        f"Versions, on {platform.system()}": pd.DataFrame(versions().items(), columns=["library", "version"]),
    }
    return "\n".join(
        f'<p class="rubric">{title}</p>{to_html(hide(table))}' for title, table in sections.items() if len(table)
    )


def describe_published(photos: Photos, executed: Mapping[str, NotebookNode]) -> str:
    """Every published value beside what the chapters gave, as HTML. A quantity links to its chapter's own table."""
    rows = [
        row | {"chapter": chapter}
        for chapter, notebook in executed.items()
        for _, record in page_records(notebook, "table")
        if record["table"] == "published"
        for row in csv.DictReader(record["csv"].splitlines())
    ]
    recomputed = pd.DataFrame(rows, columns=["quantity", "this_study", "verdict"]).map(unescape)
    table = paper_values.published_values()[["source", "quantity", "published"]].merge(recomputed, how="left")
    html = to_html(table.fillna({"this_study": "not recomputed", "verdict": ""}))
    for row in rows:
        quantity = escape(row["quantity"])
        link = f'<a href="chapters/{escape(row["chapter"])}.html#table-published">{quantity}</a>'
        html = html.replace(f"<td>{quantity}</td>", f"<td>{link}</td>")
    return f"<p>{escape(paper_values.caption(photos))} {escape(hide(photos.label))}.</p>{html}"
