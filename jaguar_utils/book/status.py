"""What a build says about itself: the status page's tables, and the figure map's published values."""

import contextlib
import io
import os
import platform
import re
from collections.abc import Mapping, Sequence
from html import escape
from importlib import metadata
from typing import Any

import nbformat
import pandas as pd

from jaguar_utils.auditing import preflight
from jaguar_utils.book.chapters import marked_outputs
from jaguar_utils.imaging import detect, dinov2
from jaguar_utils.imaging.inpaint import INPAINTERS, load_inpainter
from jaguar_utils.imaging.segment import SEGMENTERS
from jaguar_utils.models.base import Model
from jaguar_utils.models.registry import MODELS
from jaguar_utils.photos.collection import Photos
from jaguar_utils.present import paper_values
from jaguar_utils.present.tables import to_html
from jaguar_utils.runtime.csv_text import unescape
from jaguar_utils.runtime.devices import pick_device
from jaguar_utils.runtime.hub import REVISIONS
from jaguar_utils.runtime.model_names import split_label
from jaguar_utils.runtime.settings import RunSettings

WEIGHTS = {"pretrained": "real", "supplied": "from a local folder", "untrained": "random", "hand-made": "none"}
NOT_SHOWN = {"models", "data", "checkpoints", "note"}


def versions() -> dict[str, str]:
    """Python, this package, and every installed library that it or the paper's study depends on directly."""
    found = {"Python": platform.python_version()}
    wanted = [need for need in metadata.requires("jaguar-utils") or () if "extra" not in need or "'paper'" in need]
    for name in ("jaguar-utils", *(re.split(r"[^\w.-]", need)[0] for need in wanted)):
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def device(study: RunSettings) -> str:
    """Name the GPU or CPU that this study's networks run on."""
    if study.own_device != "cpu" and (chosen := pick_device(study.own_device)).type == "cuda":
        import torch

        return torch.cuda.get_device_name(chosen)
    return "Apple's GPU" if study.own_device == "mps" else f"CPU: {platform.machine()}, {os.cpu_count()} cores"


def _parts(photos: Photos, models: Sequence[Model]) -> pd.DataFrame:
    """The detector, segmenter, inpainter and models, with the kind and the source of their weights."""
    study, inpainter, rows = photos.study, load_inpainter(photos.study), []
    segmented = (photos.table["mask_source"] == study.segmenter).any()
    weights = dict.fromkeys((detect.DETECTOR, study.segmenter), WEIGHTS["pretrained"])
    weights |= dict.fromkeys(study.checkpoints, WEIGHTS["supplied"])
    if study.segmenter != "none":
        if study.uses_detector and (segmented or study.segment_sample):
            rows.append(("detector, for photos with no box", detect.DETECTOR, weights[detect.DETECTOR]))
        used = study.segment_sample or segmented
        rows.append(("segmenter", study.segmenter, weights[study.segmenter] if used else "not run"))
    if photos.inferred_sides:
        rows.append(("labeller of sides", dinov2.NETWORK, weights.get(dinov2.NETWORK, WEIGHTS["pretrained"])))
    rows.append(("inpainter", inpainter.name, WEIGHTS.get(inpainter.weights, inpainter.weights)))
    rows += [("model", model.name, WEIGHTS[model.kind]) for model in models]
    rows += [("model", name, "left out: not available") for name in preflight.left_out(study, models)]
    records: dict[str, Any] = {**SEGMENTERS, **INPAINTERS, **MODELS}
    sources = {name: record.source for name, record in records.items()} | {detect.DETECTOR: detect.REPOSITORY.name}
    names = [dict(map(split_label, study.models)).get(row[1], row[1]) for row in rows]
    table = [(*row, str((sources | study.checkpoints).get(name, name))) for row, name in zip(rows, names, strict=True)]
    return pd.DataFrame(table, columns=["part", "name", "weights", "source"])


def _in_words(setting: Any) -> str:
    if isinstance(setting, dict):
        return ", ".join(f"{name}: {_in_words(value)}" for name, value in setting.items())
    return ", ".join(map(str, setting)) if isinstance(setting, list) else str(setting)


def describe_build(
    photos: Photos, models: Sequence[Model], runs: Mapping[str, Mapping[str, Any]], revisions: Mapping[str, str]
) -> str:
    commits = [(name, commit, "yes" if name in REVISIONS else "no") for name, commit in sorted(revisions.items())]
    settings = photos.study.model_dump(mode="json", exclude=NOT_SHOWN, exclude_none=True)
    shown = [(name, _in_words(value)) for name, value in sorted(settings.items())]
    times = [{"chapter": name, "seconds": round(run["seconds"]), "device": run["device"]} for name, run in runs.items()]
    sections = {
        "Segmenter, inpainter and models": _parts(photos, models),
        "Checkpoints from the Hugging Face hub": pd.DataFrame(commits, columns=["repository", "revision", "pinned"]),
        "Each chapter's last run, which reused any stored results": pd.DataFrame(times),
        "Settings": pd.DataFrame([row for row in shown if row[1]], columns=["setting", "value"]),
        f"Versions, on {platform.system()}": pd.DataFrame(versions().items(), columns=["library", "version"]),
    }
    return "\n".join(
        f'<p class="rubric">{title}</p>{to_html(table)}' for title, table in sections.items() if len(table)
    )


def describe_published(photos: Photos, executed: Mapping[str, nbformat.NotebookNode]) -> str:
    found = [
        {**row, "chapter": name}
        for name, notebook in executed.items()
        for _, record in marked_outputs(notebook, "table")
        if record["table"] == "published"
        for row in pd.read_csv(io.StringIO(record["csv"]), dtype=str, keep_default_na=False).to_dict("records")
    ]
    ours = pd.DataFrame(found, columns=["quantity", "this_study", "verdict", "chapter"]).map(unescape, "ignore")
    table = paper_values.published_values()[["source", "quantity", "published"]].merge(ours, how="left")
    table = table.fillna({"this_study": "not recomputed", "verdict": "", "chapter": ""})
    # The quantity links to the chapter's own comparison, so the verdict is the last column.
    html = to_html(table.drop(columns="chapter"))
    for row in table[table["chapter"] != ""].itertuples():
        link = f'<a href="chapters/{escape(row.chapter)}.html#table-published">{escape(row.quantity)}</a>'
        html = html.replace(f"<td>{escape(row.quantity)}</td>", f"<td>{link}</td>")
    return f"<p>{escape(f'{paper_values.caption(photos)} {photos.label}.')}</p>{html}"
