"""Draw an `Explanation`, and put it into words."""

import textwrap

import cv2
import numpy as np
from matplotlib.figure import Figure

from jaguar_utils.auditing.explanation import Explanation, nearest_pixels
from jaguar_utils.imaging.frames import Frame, Picture
from jaguar_utils.present.photo_plots import brightening, highlight
from jaguar_utils.present.style import WIDTH, canvas, shorten, styled
from jaguar_utils.present.templating import one_paragraph, render

HEIGHT = 400  # pixels
GAP = 8
MAX_LINES = 60  # the strongest matches. More would hide the photos
ON_ANIMAL, OFF_ANIMAL = (255, 210, 60), (255, 70, 255)


def explanation_text(explanation: Explanation) -> str:
    return one_paragraph(render("explanation.txt", explanation=explanation, max_lines=MAX_LINES))


def _visible(frame: Frame) -> Frame:
    levels = brightening(frame)
    return frame if levels is None else Frame(levels[frame.rgb], frame.mask)


def _side_by_side(pictures: list[Picture]) -> Picture:
    left, right = (
        cv2.resize(picture, (round(picture.shape[1] * HEIGHT / len(picture)), HEIGHT)) for picture in pictures
    )
    return np.hstack([left, np.full((HEIGHT, GAP, 3), 255, np.uint8), right])


def draw_explanation(explanation: Explanation) -> Picture:
    """The two photos in grey, side by side, under their maps or joined by their matched points."""
    first, second = frames = [_visible(frame) for frame in explanation.frames]
    if explanation.points is None:
        return _side_by_side([highlight(frame, falls) for frame, falls in zip(frames, explanation.maps, strict=True)])
    picture = _side_by_side([highlight(frame, np.zeros((1, 1))) for frame in frames])
    zooms = HEIGHT / len(first.mask), HEIGHT / len(second.mask)
    shift = first.mask.shape[1] * zooms[0] + GAP
    strongest = explanation.points[np.argsort(-explanation.points[:, 4], kind="stable")[:MAX_LINES]]
    ends = nearest_pixels(first, strongest[:, :2]), nearest_pixels(second, strongest[:, 2:4])
    for x, y, other_x, other_y in np.hstack(ends):
        start = round(x * zooms[0]), round(y * zooms[0])
        end = round(other_x * zooms[1] + shift), round(other_y * zooms[1])
        colour = ON_ANIMAL if first.mask[y, x] and second.mask[other_y, other_x] else OFF_ANIMAL
        cv2.line(picture, start, end, colour, 1, cv2.LINE_AA)
        for centre in (start, end):
            cv2.circle(picture, centre, 4, colour, cv2.FILLED, cv2.LINE_AA)
    return picture


@styled
def explanation_plot(explanation: Explanation) -> Figure:
    """Draw two photos side by side, and under them what drove their score.

    Parameters:
        explanation: The result of `explain`.
    Returns:
        A matplotlib figure, for `Page.figure` or `savefig`.
    Example:
        >>> figure = explanation_plot(explain(model, photos, 0, 1, cells=2))
    """
    plain = _side_by_side([_visible(frame).rgb for frame in explanation.frames])
    figure = canvas(2 * WIDTH * min(len(plain) / plain.shape[1], 0.55) + 1.3)
    above, below = figure.subplots(2)
    for axes, picture in ((above, plain), (below, draw_explanation(explanation))):
        axes.imshow(picture)
        axes.set_axis_off()
    for side, photo in zip(("left", "right"), explanation.photos.table.itertuples(), strict=True):
        above.set_title(f"{shorten(photo.identity)}\n{shorten(photo.name, 40)}", loc=side)
    below.set_title(
        textwrap.fill(f"{shorten(explanation.model.name)}: {explanation_text(explanation)}", 105), loc="left"
    )
    return figure
