"""Tables as HTML. A user's text is never run as markup."""

from collections.abc import Sequence
from html import escape
from typing import Any

import pandas as pd

from jaguar_utils.models.base import BASELINES
from jaguar_utils.present.style import BASELINE_MARK

AT_CHANCE = "at chance"
CLASSES = {"model": " class=name"}
PLAIN_HEADINGS = {  # for a reader who has not met the names of the variants
    "map_full": "animal and background",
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
    "chance_same_flank": "its chance level",
    "chance_cross_flank": "its chance level",
    "chance_opposite_flank": "its chance level",
    "chance_scene_follow": "its chance level",
    "scene_follow_rate": "follows the scene",
    "animal_follow_rate": "follows the animal",
    "newcomer_auroc": "AUROC",
    "newcomer_auroc_foreground": "AUROC, animal alone",
    "baks": "BAKS",
    "baus": "BAUS",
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
        wanted.append(name)
        wanted += [end for end in (f"{name}_low", f"{name}_high") if end in table]
        if name == "model" and "kind" in table and "kind" not in columns:
            wanted.append("kind")
    return table.reindex(columns=wanted)


def p_value(p: float) -> str:
    if pd.isna(p):
        return ""
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def _number(row: dict[str, Any], name: str) -> str:
    value = row[name]
    if pd.isna(value):
        return "&ndash;"
    if isinstance(value, bool):
        return "yes" if value else "no"
    has_interval = pd.notna(row.get(f"{name}_low"))  # such a column is read as integers if it holds only zeros
    text = f"{value:z.3f}" if isinstance(value, float) or has_interval else f"{value:,}"
    if has_interval:
        text += f"<small>[{row[f'{name}_low']:z.2f},&nbsp;{row[f'{name}_high']:z.2f}]</small>"
    return text


def _cell(row: dict[str, Any], name: str, heading: str) -> str:
    """The cell repeats the `heading` of its column, if that is given."""
    value = row[name]
    label = f' data-label="{heading}"' if heading else ""
    if not isinstance(value, str):
        return f'<td class="number"{label}>{_number(row, name)}</td>'
    if value == AT_CHANCE:
        return f'<td class="number"{label}>{value}</td>'
    text = escape(value)
    if name == "model" and row.get("kind") in BASELINES:
        text += f"&nbsp;{BASELINE_MARK}"
    css_class = CLASSES.get(name, " class=text" if heading else "")
    return f"<td{css_class}{label}>{text}</td>"


def _spelled_out(name: object) -> str:
    return str(name).removeprefix("map_").replace("cmc_", "CMC@").replace("_", " ")


def to_html(table: pd.DataFrame, labelled: bool = False) -> str:
    """An interval is set under its value, and a baseline is marked beside its name.

    `labelled` is for the report: headings in plain words, which each cell repeats for narrow screens.
    """
    folded = {f"{name}_{end}" for name in table for end in ("low", "high")}
    if "model" in table:
        folded.add("kind")
    known = HEADINGS | PLAIN_HEADINGS if labelled else HEADINGS
    headings = {name: escape(known.get(name) or _spelled_out(name)) for name in table if name not in folded}
    head = ""
    for name, heading in headings.items():
        numeric = pd.api.types.is_numeric_dtype(table[name]) or f"{name}_low" in table
        head += f"<th{' class=number' if numeric else CLASSES.get(name, '')}>{heading}</th>"
    body = ""
    for row in table.to_dict("records"):
        cells = "".join(_cell(row, name, heading if labelled else "") for name, heading in headings.items())
        body += f"<tr>{cells}</tr>"
    return f'<div class="results"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'
