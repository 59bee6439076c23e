import csv
import io

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from jaguar_utils.present import model_plots, tables
from jaguar_utils.present.style import to_png

TABLE = pd.DataFrame(
    {
        "model": ["=1+1", "<b>$^$"],
        "kind": ["pretrained", "hand-made"],
        "chance_map": 0.1,
        "map_foreground": [0.4, 0.8],
        "map_inpainted": [0.36, 0.2],
        "bg_fg": [0.9, 0.25],
        "bg_fg_low": [0.8, np.nan],
        "bg_fg_high": [1.1, np.nan],
        "mirror_calibrated": [-0.5, np.nan],
    }
)


def test_a_csv_holds_no_formula_and_keeps_negative_numbers():
    first, second = csv.DictReader(io.StringIO(tables.to_csv(TABLE)))
    assert (first["model"], first["mirror_calibrated"], second["mirror_calibrated"]) == ("'=1+1", "-0.5", "")


def test_a_page_s_table_keeps_names_as_text_and_marks_baselines():
    page = BeautifulSoup(tables.to_html(tables.select(TABLE, ["model", "bg_fg", "absent"])), "html.parser")
    cells = [cell.text.replace("\xa0", " ") for cell in page("td")]
    assert cells == ["=1+1", "0.900[0.80, 1.10]", "\N{EN DASH}", "<b>$^$ †", "0.250", "\N{EN DASH}"]


def test_each_bar_stands_beside_its_own_model_sorted_by_ratio():
    figure = model_plots.bg_fg_bars(TABLE)
    (axes,) = figure.axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["<b>$^$ †", "=1+1"]
    assert [[bar.get_width() for bar in bars] for bars in axes.containers] == [[0.8, 0.4], [0.2, 0.36]]
    assert [text.get_text() for text in axes.texts] == ["BG/FG", "0.25", "0.90"]
    assert to_png(figure, "$^$").startswith(b"\x89PNG")


def test_series_are_aligned_by_model_and_not_by_row():
    (axes,) = model_plots.dot_plot({"a": (TABLE, "bg_fg"), "b": (TABLE[::-1], "map_foreground")}, "").axes
    assert axes.lines[1].get_xdata().tolist() == pytest.approx([0.4, 0.8])
