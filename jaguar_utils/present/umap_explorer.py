"""A UMAP layout of the photos from any model's scores: as a figure, and beside thumbnails with a lasso."""

import json
import os
import pickle
import subprocess
import sys
import uuid
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from jaguar_utils.measure.matrix import Matrix
from jaguar_utils.photos.pictures import Pictures
from jaguar_utils.present.photo_plots import thumbnail
from jaguar_utils.present.privacy import hide
from jaguar_utils.present.style import AMBER, BLUE, GREEN, GREY, PINK, RED, SKY, chart, shorten, styled
from jaguar_utils.present.templating import render
from jaguar_utils.runtime import store
from jaguar_utils.runtime.parallel import in_parallel

LAYOUTS = store.Step("layouts", 1, ("umap-learn",))
UMAP_NEIGHBOURS = 15
MIN_DIST = 0.1
EPOCHS = 200  # the shorter of umap-learn's two defaults
# On a new installation, numba compiles for over a minute before umap-learn can start. Up to this many photos, the
# same code is done sooner as plain Python. numba reads that choice when it is imported, hence the separate process.
MAX_UNCOMPILED = 1500
PROGRAM = """
import json, pickle, sys
import umap
distances, options = pickle.load(sys.stdin.buffer)
points = umap.UMAP(metric="precomputed", n_jobs=1, **options).fit_transform(distances)
print(json.dumps(points.tolist()))
"""
THUMBNAIL = 160  # pixels along the longer side: some 3 kB a photo
MAX_IN_LEGEND = 42
# Seven colours and six shapes have no common factor, so 42 identities go by before a pair comes again.
COLOURS = (BLUE, RED, GREEN, AMBER, PINK, SKY, GREY)
SHAPES = {"circle": "o", "square": "s", "triangle": "^", "diamond": "d", "inverted_triangle": "v", "plus": "P"}


def _distances(scores: NDArray[np.float32]) -> NDArray[np.float32]:
    """Turn scores into distances, from 0.001 for the closest pair to 1.001 for the furthest.

    UMAP measures from each photo's nearest neighbour, in a unit of its own, so the scores' scale and origin drop out.
    It would skip a neighbour at distance 0.
    """
    both_ways = (scores + scores.T) / 2
    others = both_ways[~np.eye(len(scores), dtype=bool)]
    distances = (others.max() - both_ways) / (np.ptp(others) or 1) + np.float32(0.001)
    np.fill_diagonal(distances, 0)
    return distances


def _umap(distances: NDArray[np.float32], seed: int) -> NDArray[np.float64]:
    photos = len(distances)
    options = {
        "n_neighbors": min(UMAP_NEIGHBOURS, photos - 1),
        "min_dist": MIN_DIST,
        "n_epochs": EPOCHS,
        "init": "spectral" if photos > 4 else "random",  # the eigensolver needs more photos than vectors
        "random_state": seed,
    }
    ended = subprocess.run(
        [sys.executable, "-P", "-c", PROGRAM],
        input=pickle.dumps((distances, options)),
        capture_output=True,
        env=os.environ | {"NUMBA_DISABLE_JIT": "1" if photos <= MAX_UNCOMPILED else "0"},
    )
    if ended.returncode:
        raise RuntimeError(f"UMAP exited with {ended.returncode}: {ended.stderr.decode(errors='replace')[-1000:]}")
    return np.array(json.loads(ended.stdout.splitlines()[-1]))


def umap_layout(scores: Matrix, seed: int = 0) -> NDArray[np.float64]:
    """Place the photos in two dimensions with UMAP, so that those with high scores lie close together.

    Parameters:
        scores, seed: The scores, shape (n, n), which must all fit in memory, and the seed of the layout.
    Returns:
        A point (x, y) for each photo, shape (n, 2).
    Example:
        >>> umap_layout(scores).shape
        (32, 2)
    """
    table = np.asarray(scores, dtype=np.float32)
    if table.ndim != 2 or not 3 <= len(table) == table.shape[1]:
        raise ValueError(f"scores must have one row and column for each of 3 photos or more, not shape {table.shape}")
    if not np.isfinite(table).all():
        raise ValueError("scores has NaN or infinity; a layout needs a number for every pair")

    def compute() -> store.Arrays:
        # Among tied scores, UMAP takes neighbours in the order of the rows, which is often that of the identities.
        draws = np.random.default_rng(seed)
        order = draws.permutation(len(table))
        points = _umap(_distances(table[np.ix_(order, order)]), int(draws.integers(2**31)))
        return {"points": points[np.argsort(order)]}

    return store.fetch("layouts", LAYOUTS.key(table, seed), compute)["points"]


def _markers(identities: NDArray[np.object_]) -> dict[str, tuple[str, str]]:
    """Each identity's colour and shape."""
    looks = zip(cycle(COLOURS), cycle(SHAPES))
    return dict(zip(sorted(set(identities)), looks, strict=False))


@styled
def layout_plot(points: NDArray[np.float64], identities: ArrayLike) -> Figure:
    """Draw a layout, with one kind of marker for each identity. Its axes have no meaning, and so no scale.

    Parameters:
        points, identities: The result of `umap_layout`, shape (n, 2), and each photo's identity, shape (n,).
    Returns:
        A matplotlib figure, for `Page.figure`.
    Example:
        >>> figure = layout_plot(np.array([[0, 0], [0, 1], [5, 5]]), ["Luna", "Luna", "Max"])
    """
    identities = np.asarray(identities, dtype=object)
    markers = _markers(identities)
    figure, axes = chart(4.8, "UMAP 1", "UMAP 2")
    size = float(np.clip(5000 / len(points), 7, 28))
    for identity, (colour, shape) in markers.items():
        x, y = points[identities == identity].T
        axes.scatter(x, y, s=size, c=colour, marker=SHAPES[shape], alpha=0.85, linewidths=0)
    axes.set(xticks=[], yticks=[], aspect="equal", adjustable="datalim")
    if len(markers) <= MAX_IN_LEGEND:
        names = [shorten(name, 14) for name in markers]
        columns = 2 if len(markers) > MAX_IN_LEGEND // 2 else 1
        scale = (28 / size) ** 0.5
        figure.legend(axes.collections, names, loc="outside right upper", ncols=columns, fontsize=8, markerscale=scale)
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
    plot.scatter(
        "x",
        "y",
        source=source,
        size=size,
        marker="shape",
        color="colour",
        line_color=None,
        alpha=0.9,
        nonselection_alpha=0.25,
    )
    return json_item(plot)


def explore_layout(points: NDArray[np.float64], pictures: Pictures, caption: str) -> None:
    """Show an interactive layout in a notebook, beside the pictures of the points that a lasso selects.

    Parameters:
        points, pictures, caption: The result of `umap_layout`, shape (n, 2), the n `Pictures`, and the caption.
    Example:
        >>> explore_layout(np.eye(32, 2), Pictures(photos, draw_outline), "Draw round some points.")
        {'text/html': ...
    """
    from bokeh.resources import Resources

    photos = pictures.photos
    markers = _markers(photos.identities)
    if points.shape != (len(photos), 2):
        raise ValueError(f"points must have shape ({len(photos)}, 2), one row a photo, not {points.shape}")
    table = hide(photos.table[["identity", "name"]]).assign(x=points[:, 0], y=points[:, 1])
    table[["colour", "shape"]] = [markers[identity] for identity in photos.identities]
    thumbnails = in_parallel(lambda row: thumbnail(pictures[row], THUMBNAIL), range(len(photos)), "Making thumbnails")
    root = f"explorer-{uuid.uuid4().hex}"
    caption = hide(caption)
    html = render("explorer.html", root=root, caption=caption, study=hide(photos.credited_label))
    data = {"root": root, "plot": _plot(table), "identities": hide(list(markers)), "thumbnails": thumbnails}
    library = Resources(mode="inline", components=["bokeh"], log_level="warn").js_raw
    script = "\n".join([*library, render("explorer.js", data=data)])  # names reach the page only as text
    display({"text/html": html, "text/plain": caption}, raw=True)
    display({"application/javascript": script, "text/plain": ""}, raw=True)
