"""Tables as HTML and as CSV. A user's text is never run, as markup or as a formula."""

from collections.abc import Sequence
from html import escape
from typing import Any

import pandas as pd

from jaguar_utils.models.base import BASELINES
from jaguar_utils.present.style import BASELINE_MARK

AT_CHANCE = "at chance"
CLASSES = {"model": " class=name", "verdict": " class=verdict", "answer": " class=verdict"}
PLAIN_HEADINGS = {  # for a reader who has not met the names of the variants
    "map_full": "whole photo",
    "map_foreground": "animal alone",
    "map_inpainted": "background alone",
    "map_bg_silhouette": "background + silhouette",
}
HEADINGS = {
    "n_queries": "queries",
    "n_identities": "identities",
    "chance_map": "chance",
    "map": "mAP",
    "map_bg_silhouette": "bg + silhouette",
    "map_same_flank": "same-flank mAP",
    "map_cross_flank": "cross-flank mAP",
    "map_opposite_flank": "opposite-flank mAP",
    **dict.fromkeys(("chance_same_flank", "chance_cross_flank", "chance_opposite_flank"), "its chance level"),
    "chance_scene_follow": "its chance level",
    "scene_follow_rate": "follows the scene",
    "animal_follow_rate": "follows the animal",
    "bg_fg": "BG/FG",
    "bg_sil_fg": "BG+Sil/FG",
    "bg_fg_corrected": "corrected BG/FG",
    "mirror_calibrated": "calibrated",
    "mirror_calibrated_silhouette": "calibrated, silhouettes",
    "mirror_query_ratio": "mirrored-query ratio",
}


def select(table: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Take these columns, each followed by its interval if it has one. One that was not measured is empty."""
    wanted = []
    for name in columns:
        wanted += [name, *(extra for extra in (f"{name}_low", f"{name}_high") if extra in table)]
        wanted += ["kind"] if name == "model" and "kind" in table and "kind" not in columns else []
    return table.reindex(columns=wanted)


def p_value(p: float) -> str:
    return "" if pd.isna(p) else "< 0.001" if p < 0.001 else f"{p:.3f}"


def _cell(row: dict[str, Any], name: str, label: str) -> str:
    value = row[name]
    if pd.isna(value) or value == AT_CHANCE:
        return f'<td class="number"{label}>{"&ndash;" if pd.isna(value) else value}</td>'
    if isinstance(value, str):
        mark = f"&nbsp;{BASELINE_MARK}" if row.get("kind") in BASELINES else ""
        kind = CLASSES.get(name, " class=text" if label else "")
        return f"<td{kind}{label}>{escape(value)}{mark if name == 'model' else ''}</td>"
    text = f"{value:z.3f}" if isinstance(value, float) else f"{value:,}"
    if pd.notna(row.get(f"{name}_low")):
        text += f"<small>[{row[f'{name}_low']:z.2f},&nbsp;{row[f'{name}_high']:z.2f}]</small>"
    return f'<td class="number"{label}>{text}</td>'


def to_html(table: pd.DataFrame, labelled: bool = False) -> str:
    """An interval is set under its value, and a baseline is marked beside its name.

    `labelled` is for the report: headings in plain words, which each cell repeats for narrow screens.
    """
    folded = {f"{name}_{end}" for name in table for end in ("low", "high")} | ({"kind"} if "model" in table else set())
    head, labels = "", {}
    for name in (name for name in table if name not in folded):
        title = (HEADINGS | PLAIN_HEADINGS if labelled else HEADINGS).get(name)
        title = escape(title or str(name).removeprefix("map_").replace("cmc_", "CMC@").replace("_", " "))
        numeric = pd.api.types.is_numeric_dtype(table[name]) or f"{name}_low" in table
        head += f"<th{' class=number' if numeric else CLASSES.get(name, '')}>{title}</th>"
        labels[name] = f' data-label="{title}"' if labelled else ""
    rows = ("".join(_cell(row, name, label) for name, label in labels.items()) for row in table.to_dict("records"))
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<div class="results"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'
