"""`report.html`: one file that needs no network."""

import base64
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from jaguar_utils.auditing import Audit, caveats
from jaguar_utils.data.photos import Photos
from jaguar_utils.imaging.variants import variants
from jaguar_utils.present import model_plots, photo_plots, render, tables
from jaguar_utils.present.mask_sheet import cards, contact_sheet, rank_masks
from jaguar_utils.present.style import to_png
from jaguar_utils.present.verdict_text import describe_verdicts
from jaguar_utils.runtime import store
from jaguar_utils.runtime.files import write_together
from jaguar_utils.study import FRAMING

SETTINGS = (
    *("version", "name", "data", "simulation", "split", "exclude", "masks", "infer_encounters", "encounter_minutes"),
    *FRAMING,
    *("models", "allow_missing_models", "inpainter", "inpaint_prompt", "inpaint_steps", "dilation"),
    *("sift_keypoints", "shortlist", "calibration", "seed", "resamples", "device", "precision"),
)
DOUBTFUL_MASKS = 10
FIGURES = store.Step("figures", 1, ("matplotlib",))


def _mistake(photos: Photos, case: Any) -> list[dict[str, str]]:
    """The cards of a query, its wrong top matches, and the first photo of its own animal."""

    def card(index: int, role: str) -> dict[str, str]:
        src = photo_plots.thumbnail(photos.frame(index).rgb)
        return {"src": src, "name": photos.table["name"][index], "role": f"{role}: {photos.identities[index]}"}

    ranked = [card(index, f"Match {rank}") for rank, index in enumerate(case.top, start=1) if rank <= case.wrong_ahead]
    return [card(case.query, "Query"), *ranked, card(case.right, f"Correct, match {case.wrong_ahead + 1:,}")]


def _report(audit: Audit, masks: pd.DataFrame, from_python: bool) -> str:
    """`masks` is the result of `rank_masks`."""
    photos, table, study = audit.photos, audit.table, audit.photos.study

    def image(draw: Callable[[], Figure], *content: object) -> str:
        """Drawing would take half the time of a repeated audit, so a figure is stored under its content."""
        key = FIGURES.key(*content, photos.label)
        png = store.fetch_text("figures", key, lambda: base64.b64encode(to_png(draw(), photos.label)).decode())
        return f"data:image/png;base64,{png}"

    def bars(name: str, rows: pd.DataFrame) -> str:
        return image(lambda: getattr(model_plots, name)(rows), name, rows.to_csv())

    def html(rows: pd.DataFrame, columns: Sequence[str] | None = None) -> Markup:
        return Markup(tables.to_html(tables.select(rows, columns) if columns else rows))

    typical = masks.index[len(masks) // 2]
    example = {name: make(photos.frame(typical)) for name, make in variants(study).items()}
    return render(
        "report.html",
        from_python=from_python,
        photos=photos,
        by_protocol=dict(iter(table.groupby("protocol", sort=False))),
        words=caveats.PROTOCOL_WORDS,
        controls="swap_gap" in table,
        verdicts=describe_verdicts(table, photos),
        notes=audit.notes,
        mistakes={name: [_mistake(photos, case) for case in cases.itertuples()] for name, cases in audit.worst.items()},
        doubtful=cards(photos, masks.head(DOUBTFUL_MASKS)),
        summary=caveats.data_summary(photos),
        example=image(lambda: photo_plots.picture_grid(list(example.items())), *example, *example.values()),
        example_name=photos.table["name"][typical],
        settings=study.as_yaml(SETTINGS),
        versions={name: metadata.version(name) for name in ("jaguar-utils", "torch", "timm", "transformers")},
        bars=bars,
        html=html,
    )


def write_results(audit: Audit, folder: Path, from_python: bool = False) -> None:
    masks = rank_masks(audit.photos)
    files = {
        "report.html": _report(audit, masks, from_python),
        "diagnostics.csv": tables.to_csv(audit.table),
        "masks.html": contact_sheet(audit.photos, masks),
    }
    write_together({folder / name: text for name, text in files.items()})
