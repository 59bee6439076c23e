"""An audit's figures as PDF and SVG, and its tables as LaTeX."""

import re
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from jaguar_utils.auditing.audit import Audit
from jaguar_utils.auditing.verdicts import without_meaningless
from jaguar_utils.measure.statistics import Estimate
from jaguar_utils.present import fonts, model_plots, style, tables
from jaguar_utils.present.templating import protocol_name
from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import count

FIGURES = store.Step("figures", 2, ("matplotlib",))
# Each figure's function, and the column without which it is not drawn.
PLOTS = {"bg_fg": (model_plots.bg_fg_bars, "bg_fg"), "mirror": (model_plots.mirror_bars, "mirror_query_ratio")}
# Each table's caption, and its columns' headings.
TABLES = {
    "retrieval": (
        "Top-match rate and identity-balanced mAP",
        {
            "cmc_1_full": "Top match, with background",
            "map_full": "mAP, with background",
            "map_foreground": "mAP, animal alone",
        },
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
COMPARISONS = "Paired differences in mAP on the animal alone, with Holm-adjusted p-values"
ONE_NAME = r"p{0.24\linewidth}rrr"  # a table's columns
TWO_NAMES = r"p{0.17\linewidth}p{0.17\linewidth}rr"
TABLE = r"""\begin{table}[htbp]
\centering\footnotesize\setlength{\tabcolsep}{3pt}
\caption{%s}
\label{tab:%s}
\begin{tabular}{%s}
\hline
%s
\hline
%s
\hline
\end{tabular}
\end{table}
"""
FORMATS = ("pdf", "svg")
PROTOCOLS = ("paper", "cross_encounter", "cross_site")
NAMES = (  # of every file that may be written
    *(f"figures/{name}_{protocol}.{kind}" for name, protocol, kind in product(PLOTS, PROTOCOLS, FORMATS)),
    *(f"tables/{name}_{protocol}.tex" for name, protocol in product([*TABLES, "comparisons"], PROTOCOLS)),
)
SPECIAL = {letter: f"\\{letter}" for letter in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
LATIN = re.compile("[ -~À-ÏÑ-Ýß-ïñ-ýÿĆćČčĎďĚěŁłŃńŇňŐőŘřŚśŠšŤťŮůŰűŹ-ž]*")  # what pdfLaTeX sets with no package


def _draw(plot: Any, rows: pd.DataFrame, note: str, file: Path) -> None:
    file.write_bytes(style.save_figure(plot(rows, sort=False), note, file.suffix[1:]))


def figures(audit: Audit) -> dict[str, bytes]:
    """By file name. Drawing would take most of the time of a repeated audit, so each is stored under its content."""
    fallbacks = fonts.fallback_fonts("".join(audit.sources) + audit.photos.label)
    files = {}
    for protocol, rows in audit.table.groupby("protocol", sort=False):
        note = f"{protocol_name(protocol, audit.photos.encounters_from)} ({protocol}). {audit.photos.label}"
        for (name, (plot, column)), kind in product(PLOTS.items(), FORMATS):
            if rows[column].notna().any():
                key = FIGURES.key(name, rows.drop(columns="notes").to_csv(), note, fallbacks)
                drawn = store.fetch_file("figures", key, f".{kind}", partial(_draw, plot, rows, note))
                files[f"figures/{name}_{protocol}.{kind}"] = drawn.read_bytes()
    return files


def _latex(text: str) -> str:
    """Text as it is. Other scripts need XeLaTeX or LuaLaTeX, so pdfLaTeX gets their characters' numbers."""
    escaped = "".join(SPECIAL.get(letter, letter) for letter in " ".join(text.split()))
    if LATIN.fullmatch(escaped):
        return escaped
    numbered = "".join(letter if LATIN.fullmatch(letter) else fonts.code_point(letter) for letter in escaped)
    return rf"\ifdefined\Umathchar {escaped}\else {numbered}\fi{{}}"


def _interval(value: float | str, low: float, high: float, places: int = 2) -> str:
    if isinstance(value, str):
        return _latex(value)
    if pd.isna(value):
        return "--"
    text, start, end = (f"${Estimate(number):.{places}f}$" for number in (value, low, high))
    return text if pd.isna(low) else f"{text} [{start}, {end}]"


def _table(label: str, caption: str, columns: str, rows: list[list[str]]) -> str:
    """It needs no package. `columns` is the argument of `tabular`, and the first row holds the headings."""
    # Each cell is in braces, or one that starts with [ or * would be read as an option.
    head, *body = ["{" + "} & {".join(cells) + r"} \\" for cells in rows]
    return TABLE % (_latex(caption), label, columns, head, "\n".join(body))


def _name(model: str) -> str:
    """A long name may break after a separator."""
    return re.sub(r"(\\_|[/:+])", r"\1\\allowbreak{}", _latex(model))


def latex_tables(audit: Audit) -> dict[str, str]:
    """By file name."""
    files = {}
    for protocol, table in without_meaningless(audit.table, tables.AT_CHANCE).groupby("protocol", sort=False):
        models = table.to_dict("records")
        size = f"{count(models[0]['n_queries'], 'query', 'queries')} of {count(models[0]['n_identities'], 'animal')}"
        name = protocol_name(protocol, audit.photos.encounters_from)
        setting = f"{name}: {size}. Brackets give 95% intervals over animals."
        for name, (subject, columns) in TABLES.items():
            rows = [["Model", *columns.values()]]
            for model in models:
                cells = [
                    _interval(model[column], model[f"{column}_low"], model[f"{column}_high"]) for column in columns
                ]
                rows.append([_name(model["model"]), *cells])
            caption = f"{subject}. {setting} Chance mAP is {models[0]['chance_map']:.3f}. {audit.photos.label}."
            files[f"tables/{name}_{protocol}.tex"] = _table(f"{name}-{protocol}", caption, ONE_NAME, rows)
        rows = [["Model A", "Model B", "A $-$ B", "$p$"]]
        for pair in audit.comparisons.query("protocol == @protocol and quantity == 'map_foreground'").itertuples():
            difference = _interval(pair.difference, pair.low, pair.high, places=3)
            rows.append([_name(pair.model_a), _name(pair.model_b), difference, _latex(tables.p_value(pair.p_adjusted))])
        if rows[1:]:
            caption = f"{COMPARISONS}. {setting} {audit.photos.label}."
            files[f"tables/comparisons_{protocol}.tex"] = _table(f"comparisons-{protocol}", caption, TWO_NAMES, rows)
    return files
