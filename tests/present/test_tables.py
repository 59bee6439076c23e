import csv
import io

import numpy as np
import pandas as pd
from bs4 import BeautifulSoup

from jaguar_utils.present import tables
from jaguar_utils.present.templating import coded
from jaguar_utils.runtime.csv_text import to_csv

TABLE = pd.DataFrame(
    [("=1+1", "pretrained", 0.9, 0.8, 1.1, -0.5), ("<b>$^$", "hand-made", 0.25, np.nan, np.nan, np.nan)],
    columns=["model", "kind", "bg_fg", "bg_fg_low", "bg_fg_high", "mirror_calibrated"],
)


def test_a_csv_holds_no_formula_and_keeps_negative_numbers():
    first, second = csv.DictReader(io.StringIO(to_csv(TABLE)))
    assert (first["model"], first["mirror_calibrated"], second["mirror_calibrated"]) == ("'=1+1", "-0.5", "")


def test_a_page_s_table_keeps_names_as_text_and_marks_baselines():
    page = BeautifulSoup(tables.to_html(tables.select(TABLE, ["model", "bg_fg", "absent"])), "html.parser")
    cells = [cell.text.replace("\xa0", " ") for cell in page("td")]
    assert cells == ["=1+1", "0.900[0.80, 1.10]", "\N{EN DASH}", "<b>$^$ †", "0.250", "\N{EN DASH}"]


def test_a_share_of_exactly_zero_has_decimals_and_a_truth_is_a_word():
    table = pd.DataFrame({"share": [0], "share_low": [0], "share_high": [0.12], "clear": [True], "photos": [1]})
    cells = [cell.text.replace("\xa0", " ") for cell in BeautifulSoup(tables.to_html(table), "html.parser")("td")]
    assert cells == ["0.000[0.00, 0.12]", "yes", "1"]


def test_backticks_become_code_and_all_other_markup_stays_text():
    assert coded("Set `a: <b>` & run `x`.") == "Set <code>a: &lt;b&gt;</code> &amp; run <code>x</code>."
