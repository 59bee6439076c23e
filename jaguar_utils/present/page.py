"""What a chapter shows: computed sentences, figures and tables, each naming the study that made it."""

import base64
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure

from jaguar_utils.photos.collection import Photos
from jaguar_utils.present import paper_values, tables
from jaguar_utils.present.privacy import hide
from jaguar_utils.present.records import Records
from jaguar_utils.present.style import BASELINE_MARK, save_figure
from jaguar_utils.present.templating import METADATA, coded
from jaguar_utils.runtime.csv_text import to_csv

# Libraries that import tqdm.auto inside a kernel ask for Jupyter's widgets, which no chapter uses.
warnings.filterwarnings("ignore", "IProgress not found")


def _show(html: str, plain: str, **metadata: object) -> None:
    data = {"text/html": f'<div class="mathjax_ignore">{html}</div>', "text/plain": plain}
    display(data, raw=True, metadata={METADATA: metadata})


def _show_sentences(sentences: Sequence[str], **metadata: object) -> None:
    if sentences:
        html = "".join(f'<p class="finding">{coded(sentence)}</p>' for sentence in sentences)
        _show(html, "\n".join(sentences), **metadata)


@dataclass(frozen=True)
class Page:
    """Show sentences, figures and tables in a notebook, labelled with the study that made them.

    Parameters:
        photos: The result of `open_photos`, which knows its study, or that of `recorded_results`.
        label: What to write in place of the study's name, for results that do not come from its photos.
    Example:
        >>> Page(photos).say(f"There are {len(photos)} photos.")
        {...'There are 32 photos.'}
    """

    photos: Photos | Records
    label: str = ""

    def say(self, *sentences: str) -> None:
        """Show computed sentences, each as a paragraph."""
        _show_sentences(hide(sentences))

    def conclude(self, *sentences: str, figure: str = "") -> None:
        """As `say`, and the book also opens the chapter with them. `figure` names the figure that shows them."""
        findings = hide(list(filter(None, sentences)))
        _show_sentences(findings, findings=findings, figure=figure)

    def stop(self, *why: str) -> None:
        """If any reason is not empty, show it and end the chapter here. That does not count as a failure."""
        if any(why):
            self.conclude(*why, "So this chapter ends here.")
            warnings.filterwarnings("ignore", "To exit: use")  # IPython's advice
            raise SystemExit(0)

    def figure(self, figure: Figure, caption: str, name: str = "") -> None:
        """Show a figure. The caption is also its alternative text. In the book, `name` names its file and anchor."""
        png = base64.b64encode(save_figure(figure, self.label or self.photos.credited_label)).decode()
        caption = hide(caption)
        record = {"alt": caption, "name": re.sub(r"\W+", "-", name)}
        display({"image/png": png, "text/plain": caption}, raw=True, metadata={METADATA: record})
        _show(f'<p class="legend">{escape(caption)}</p>', "")

    def table(self, table: pd.DataFrame, name: str, caption: str, columns: Sequence[str] | None = None) -> None:
        """Show a table, or only its `columns`. `jaguar run` also writes it as CHAPTER.NAME.csv."""
        table = hide(tables.select(table, columns) if columns else table)
        html = tables.to_html(table)
        if BASELINE_MARK in html:
            caption += f" {BASELINE_MARK} marks a baseline."
        legend = escape(hide(f"{caption} {self.label or self.photos.label}."))
        _show(f'{html}<p class="legend">{legend}</p>', table.to_string(index=False), table=name, csv=to_csv(table))

    def published(self, **recomputed: paper_values.Value) -> None:
        """Show the paper's values beside this study's, by their keys in `published.csv`. None means not measured."""
        assert isinstance(self.photos, Photos), "only a study's own results are set beside the paper's"
        self.table(paper_values.compare(self.photos, recomputed), "published", paper_values.caption(self.photos))
