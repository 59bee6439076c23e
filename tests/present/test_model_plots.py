import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

from jaguar_utils.present import model_plots
from jaguar_utils.present.style import save_figure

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
    }
)


def test_each_bar_stands_beside_its_own_model_sorted_by_ratio():
    figure = model_plots.bg_fg_bars(TABLE)
    (axes,) = figure.axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["<b>$^$ †", "=1+1"]
    assert [[bar.get_width() for bar in bars] for bars in axes.containers] == [[0.8, 0.4], [0.2, 0.36]]
    assert [text.get_text() for text in axes.texts] == ["BG/FG", "0.25", "0.90"]
    assert save_figure(figure, "$^$").startswith(b"\x89PNG")


def test_a_figure_has_the_book_s_style_and_leaves_the_caller_s_alone():
    with matplotlib.rc_context({"axes.spines.top": True}):
        figures = [model_plots.bg_fg_bars(TABLE) for _ in range(2)]
        assert matplotlib.rcParams["axes.spines.top"]
    assert [figure.axes[0].spines["top"].get_visible() for figure in figures] == [False, False]


def test_no_numbered_mark_hides_another():
    table = pd.DataFrame({"model": list("abcde"), "kind": "pretrained", "x": [1, 1, 1, 1.001, 0], "y": [1, 1, 1, 1, 0]})
    figure = model_plots.model_scatter_plot(table, "x", "y", ("", ""))
    figure.draw_without_rendering()
    (axes,) = figure.axes
    offsets = np.array([text.xyann for text in axes.texts])
    places = axes.transData.transform([text.xy for text in axes.texts]) * 72 / figure.dpi + offsets
    assert (len(places), axes.texts[4].xy, offsets[4].tolist()) == (5, (0, 0), [0, 0])
    assert pdist(places).min() > 12


def test_arrows_start_from_the_first_model_and_a_model_that_lacks_a_value_keeps_its_number():
    table = pd.DataFrame({"model": list("abc"), "x": [0, np.nan, 2], "y": [1, 1, 3]}, index=[7, 8, 9])
    figure = model_plots.arrow_plot(table, "x", "y", ("", ""))
    arrow, *marks = figure.axes[0].texts
    assert (arrow.xyann, arrow.xy, [mark.get_text() for mark in marks]) == ((0, 1), (2, 3), ["0", "2"])
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["0  a", "2  c"]


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (
            ["/home/me/best", "hf:owner/name", "fusion:/home/me/last+sift"],
            ["best", "hf:owner/name", "fusion:last+sift"],
        ),
        (["/home/a/best", "/home/b/best"], ["a/best", "b/best"]),
        ([f"{scheme}:megadescriptor-l-384+lightglue" for scheme in ("shortlist", "fusion")], None),
    ],
)
def test_labels_are_short_but_never_the_same_for_two_models(names, labels):
    found = model_plots.model_labels(pd.DataFrame({"model": names, "kind": "supplied"}))
    assert [label.replace("\n", "") for label in found] == (labels or names)
