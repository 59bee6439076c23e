"""An audit's figures as PDF and SVG, and its tables as LaTeX."""

import base64
import json
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd

from jaguar_utils.auditing import caveats
from jaguar_utils.auditing.audit import Audit
from jaguar_utils.auditing.verdicts import without_meaningless
from jaguar_utils.present import model_plots, style, tables
from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import count

FIGURES = store.Step("figures", 2, ("matplotlib",))
PLOTS = {"bg_fg": model_plots.bg_fg_bars, "mirror": model_plots.mirror_bars}
# Each table's caption, and its columns' headings.
TABLES = {
    "retrieval": (
        "Top-match rate and identity-balanced mAP",
        {"cmc_1_full": "Top match, whole photo", "map_full": "mAP, whole photo", "map_foreground": "mAP, animal alone"},
    ),
    "background": (
        "mAP on the animal alone (FG) and on the inpainted background (BG)",
        {"map_foreground": "FG", "map_inpainted": "BG", "bg_fg": "BG/FG"},
    ),
    "mirror": (
        "Mirror similarity, raw and calibrated, and mAP with mirrored queries as a share of plain ones",
        {"mirror_similarity": "Raw", "mirror_calibrated": "Calibrated", "mirror_query_ratio": "Mirrored queries"},
    ),
}
SPECIAL = {letter: f"\\{letter}" for letter in "&%$#_{}"} | {
    letter: f"\\text{name}{{}}"
    for letter, name in {
        "\\": "backslash",
        "~": "asciitilde",
        "^": "asciicircum",
        "<": "less",
        ">": "greater",
        "|": "bar",
    }.items()
}
LATIN = re.compile("[ -~À-ÏÑ-Ýß-ïñ-ýÿĆćČčĎďĚěŁłŃńŇňŐőŘřŚśŠšŤťŮůŰűŹ-ž]*")  # what pdfLaTeX sets with no package


def _drawn(plot: Any, rows: pd.DataFrame, note: str) -> str:
    files = {kind: style.save_figure(plot(rows, sort=False), note, kind) for kind in ("pdf", "svg")}
    return json.dumps({kind: base64.b64encode(content).decode() for kind, content in files.items()})


def figures(audit: Audit) -> dict[str, bytes]:
    """By file name. Drawing would take most of the time of a repeated audit, so each is stored under its content."""
    files, words = dict[str, bytes](), caveats.protocol_words(audit.photos)
    fonts = style.fallback_fonts("".join([*audit.sources, audit.photos.label]))
    for protocol, rows in audit.table.groupby("protocol", sort=False):
        note = f"{words[protocol]} ({protocol}). {audit.photos.label}"
        for name, plot in PLOTS.items():
            if rows[name if name in rows else "mirror_query_ratio"].notna().any():
                key = FIGURES.key(name, rows.drop(columns="notes").to_csv(), note, fonts)
                drawn = json.loads(store.fetch_text("figures", key, partial(_drawn, plot, rows, note)))
                files |= {f"figures/{name}_{protocol}.{kind}": base64.b64decode(text) for kind, text in drawn.items()}
    return files


def _latex(text: str) -> str:
    """Text as it is. Other scripts need XeLaTeX or LuaLaTeX, so pdfLaTeX gets their characters' numbers."""
    escaped = "".join(SPECIAL.get(letter, letter) for letter in " ".join(text.split()))
    if LATIN.fullmatch(escaped):
        return escaped
    numbered = "".join(letter if LATIN.fullmatch(letter) else style.code_point(letter) for letter in escaped)
    return rf"\ifdefined\Umathchar {escaped}\else {numbered}\fi{{}}"


def _estimate(row: Mapping[str, Any], name: str, places: int = 2) -> str:
    if isinstance(row[name], str) or pd.isna(row[name]):
        return _latex(row[name]) if isinstance(row[name], str) else "--"
    value, low, high = (f"${row.get(name + end):z.{places}f}$" for end in ("", "_low", "_high"))
    return value if pd.isna(row[f"{name}_low"]) else f"{value} [{low}, {high}]"


def _table(label: str, caption: str, headings: list[str], rows: list[list[str]], names: int = 1) -> str:
    """It needs no package. Each cell is in braces, or one that starts with [ or * would be read as an option."""
    lines = [" & ".join(f"{{{cell}}}" for cell in cells) + r" \\" for cells in (headings, *rows)]
    columns = rf"p{{{0.24 if names == 1 else 0.17}\linewidth}}" * names + "r" * (len(headings) - names)
    start = [
        r"\begin{table}[htbp]",
        r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
        rf"\caption{{{_latex(caption)}}}",
        rf"\label{{tab:{label}}}",
    ]
    body = [r"\hline", lines[0], r"\hline", *lines[1:], r"\hline"]
    return "\n".join([*start, rf"\begin{{tabular}}{{{columns}}}", *body, r"\end{tabular}", r"\end{table}", ""])


def _name(model: str) -> str:
    """A long name may break after a separator."""
    return re.sub(r"(\\_|[/:+])", r"\1\\allowbreak{}", _latex(model))


def latex_tables(audit: Audit) -> dict[str, str]:
    """By file name."""
    files, words = {}, caveats.protocol_words(audit.photos)
    for protocol, table in without_meaningless(audit.table, tables.AT_CHANCE).groupby("protocol", sort=False):
        rows = table.to_dict("records")
        size = f"{count(rows[0]['n_queries'], 'query', 'queries')} of {count(rows[0]['n_identities'], 'animal')}"
        setting = f"{words[protocol]}: {size}. Brackets give 95% intervals over animals."
        chance = f"Chance mAP is {rows[0]['chance_map']:.3f}. {audit.photos.label}."
        for name, (caption, columns) in TABLES.items():
            cells = [[_name(row["model"]), *(_estimate(row, column) for column in columns)] for row in rows]
            made = _table(f"{name}-{protocol}", f"{caption}. {setting} {chance}", ["Model", *columns.values()], cells)
            files[f"tables/{name}_{protocol}.tex"] = made
        pairs = audit.comparisons.query("protocol == @protocol and quantity == 'map_foreground'")
        cells = [
            [
                _name(row["model_a"]),
                _name(row["model_b"]),
                _estimate(row, "difference", 3),
                _latex(tables.p_value(row["p_adjusted"])),
            ]
            for row in pairs.rename(columns={"low": "difference_low", "high": "difference_high"}).to_dict("records")
        ]
        if cells:
            caption = "Paired differences in mAP on the animal alone, with Holm-adjusted p-values."
            caption = f"{caption} {setting} {audit.photos.label}."
            headings = ["Model A", "Model B", "A $-$ B", "$p$"]
            files[f"tables/comparisons_{protocol}.tex"] = _table(f"comparisons-{protocol}", caption, headings, cells, 2)
    return files
