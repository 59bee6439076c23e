import numpy as np
import pandas as pd
import pytest
import seaborn.objects as so

from jaguar_utils import lab
from jaguar_utils.present.style import save_figure

TABLE = pd.DataFrame(
    {"model": ["$^$", "b"], "kind": ["pretrained", "hand-made"], "a": [0.4, np.nan], "b": [0.2, 0.9]}
    | {"a_low": [0.3, np.nan], "a_high": [0.6, np.nan], "b_low": [np.nan, 0.8], "b_high": [np.nan, 1]}
)


def test_each_dot_lies_on_its_own_interval_when_values_are_missing():
    plot = so.Plot(lab.long_form({"A": (TABLE, "a"), "B": (TABLE, "b")}), x="value", y="model", color="series")
    plot = plot.add(so.Dot(), so.Dodge(by=["color"]), marker="series")
    plot = plot.add(so.Range(), so.Dodge(), xmin="low", xmax="high", legend=False)
    figure = lab.render_plot(plot, {"chance": 0.1, "unknown": np.nan})
    dots, *ranges = figure.axes[0].collections
    heights = dict(dots.get_offsets().tolist())
    drawn = sorted(segment.ravel().tolist() for lines in ranges for segment in lines.get_segments() if len(segment))
    assert np.array(drawn) == pytest.approx(
        np.array([[0.3, heights[0.4], 0.6, heights[0.4]], [0.8, heights[0.9], 1, heights[0.9]]])
    )
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == ["$^$", "b †"]
    assert [text.get_text() for legend in figure.legends for text in legend.get_texts()] == ["A", "B", "chance"]
    assert save_figure(figure, "").startswith(b"\x89PNG")


def test_a_line_named_after_a_panel_is_drawn_in_it_alone():
    plot = so.Plot(lab.long_form({"A": (TABLE, "a"), "B": (TABLE, "b")}), x="model", y="value").facet("series")
    figure = lab.render_plot(plot.add(so.Dot()), y_lines={"B": 0.7})
    assert [[line.get_ydata()[0] for line in axes.lines] for axes in figure.axes] == [[], [0.7]]
