"""A layout of the photos: as a figure, and beside thumbnails with a lasso. The page holds all that the lasso needs."""

import uuid
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from jaguar_utils.imaging.variants import Pictures
from jaguar_utils.present.html import render, thumbnail
from jaguar_utils.present.style import AMBER, BLUE, GREEN, GREY, RED, canvas, shorten, styled
from jaguar_utils.progress import in_parallel

THUMBNAIL = 160  # pixels along the longer side: some 3 kB a photo
MOST_IN_KEY = 42
# Seven colours and six shapes have no common factor, so 42 identities go by before a pair comes again.
COLOURS = (BLUE, RED, GREEN, AMBER, "#CC79A7", "#56B4E9", GREY)
SHAPES = {"circle": "o", "square": "s", "triangle": "^", "diamond": "d", "inverted_triangle": "v", "plus": "P"}


def _looks(identities: ArrayLike) -> dict[str, tuple[str, str]]:
    """Each identity's colour and shape."""
    return dict(
        zip(sorted(set(np.asarray(identities, dtype=object))), zip(cycle(COLOURS), cycle(SHAPES)), strict=False)
    )


@styled
def layout_plot(points: NDArray[np.float64], identities: ArrayLike) -> Figure:
    """A layout's points (n, 2), marked by identity. Its axes have no meaning, and so no scale."""
    labels, looks = np.asarray(identities, dtype=object), _looks(identities)
    figure = canvas(4.8)
    axes = figure.subplots()
    size = float(np.clip(5000 / len(points), 7, 28))
    marks = [
        axes.scatter(own[:, 0], own[:, 1], s=size, c=colour, marker=SHAPES[shape], alpha=0.85, linewidths=0)
        for identity, (colour, shape) in looks.items()
        for own in [points[labels == identity]]
    ]
    axes.set(xlabel="UMAP 1", ylabel="UMAP 2", xticks=[], yticks=[])
    axes.set_aspect("equal", adjustable="datalim")
    if len(looks) <= MOST_IN_KEY:
        names, columns = [shorten(name, 14) for name in looks], 1 + (len(looks) > MOST_IN_KEY // 2)
        scale = (28 / size) ** 0.5
        figure.legend(marks, names, loc="outside right upper", ncols=columns, fontsize=8, markerscale=scale)
    return figure


def _plot(table: pd.DataFrame) -> Any:
    """The Bokeh plot, as JSON. It is transparent, so that it suits either theme."""
    from bokeh import models, plotting
    from bokeh.embed import json_item

    lasso = models.LassoSelectTool(continuous=False)
    lasso.overlay.update(line_color=GREY, fill_color=GREY, fill_alpha=0.2)
    hover = models.HoverTool(tooltips='<span style="color: black">@identity: @name</span>', visible=False)
    plot = plotting.figure(
        tools=[lasso, "pan", "wheel_zoom", "reset", hover],
        active_drag=lasso,
        active_scroll=None,  # the wheel goes on scrolling the page
        toolbar_location="above",
        sizing_mode="stretch_both",
        match_aspect=True,
        x_axis_type=None,
        y_axis_type=None,
        background_fill_color=None,
        border_fill_color=None,
        outline_line_color=None,
    )
    plot.toolbar.logo = None
    source = models.ColumnDataSource(table.to_dict("list"), name="photos")
    size = float(np.clip(120 / len(table) ** 0.5, 5, 9))
    marks = {"marker": "shape", "color": "colour", "line_color": None, "alpha": 0.9, "nonselection_alpha": 0.25}
    plot.scatter("x", "y", source=source, size=size, **marks)
    return json_item(plot)


def explorer(points: NDArray[np.float64], pictures: Pictures, caption: str) -> tuple[str, str]:
    """The HTML, and the script that brings it to life. Names reach the page only as text."""
    from bokeh.resources import Resources

    photos, looks = pictures.photos, _looks(pictures.photos.identities)
    if points.shape != (len(photos), 2):
        raise ValueError(f"points must have shape ({len(photos)}, 2), one row a photo, not {points.shape}")
    table = photos.table[["identity", "name"]].assign(x=points[:, 0], y=points[:, 1])
    table[["colour", "shape"]] = [looks[identity] for identity in photos.identities]
    thumbnails = in_parallel(
        lambda index: thumbnail(pictures[index], THUMBNAIL), range(len(photos)), "Making thumbnails"
    )
    root = f"explorer-{uuid.uuid4().hex}"
    html = render("explorer.html", root=root, caption=caption, study=photos.label)
    data = {"root": root, "plot": _plot(table), "identities": list(looks), "thumbnails": thumbnails}
    library = Resources(mode="inline", components=["bokeh"], log_level="warn").js_raw
    return html, "\n".join([*library, render("explorer.js", data=data)])


def explore(points: NDArray[np.float64], pictures: Pictures, caption: str) -> None:
    """Show a layout's points (n, 2) in a notebook, beside the pictures of those that a lasso selects."""
    html, script = explorer(points, pictures, caption)
    display({"text/html": html, "text/plain": caption}, raw=True)
    display({"application/javascript": script, "text/plain": ""}, raw=True)
