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
from jaguar_utils.present.records import Record, Records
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
        photos: The result of `open_photos`, which knows its study, or one of `records`. What is shown of a record is
            marked as recorded, with its command.
        label: What to write in place of the study's name, for results that do not come from its photos.
    Example:
        >>> Page(photos).say(f"There are {len(photos)} photos.")
        {...'There are 32 photos.'}
    """

    photos: Photos | Record | Records
    label: str = ""

    @property
    def _recorded(self) -> dict[str, str]:
        """The `study` and the `command` of a record, for an output's metadata. Empty for the study in hand."""
        return {"study": self.photos.study, "command": self.photos.command} if isinstance(self.photos, Record) else {}

    def _named(self, name: str) -> str:
        """A record's figures and tables stand beside the study's own of the same name."""
        return f"{name}-{self._recorded['study']}" if name and self._recorded else name

    def _legend(self, caption: str) -> str:
        command = ' <span class="recorded">Recorded on real {study} by <code>{command}</code></span>.'
        marks = {name: escape(text) for name, text in self._recorded.items()}
        return f'<p class="legend">{escape(hide(caption))}{command.format(**marks) if marks else ""}</p>'

    def say(self, *sentences: str) -> None:
        """Show computed sentences, each as a paragraph."""
        _show_sentences(hide(sentences))

    def conclude(self, *sentences: str, figure: str = "", headline: str = "") -> None:
        """As `say`, and the book also opens the chapter with them. `figure` names the figure that shows them.

        A record's sentences also go on the front page, if a `headline` gives the question that they answer.
        """
        findings = hide(list(filter(None, sentences)))
        _show_sentences(findings, findings=findings, figure=self._named(figure), headline=headline, **self._recorded)

    def stop(self, *why: str) -> None:
        """If any reason is not empty, show it and end the chapter here. That does not count as a failure."""
        if any(why):
            self.conclude(*why, "So this chapter ends here.")
            warnings.filterwarnings("ignore", "To exit: use")  # IPython's advice
            raise SystemExit(0)

    def figure(self, figure: Figure, caption: str, name: str = "") -> None:
        """Show a figure. The caption is also its alternative text. In the book, `name` names its file and anchor."""
        png = base64.b64encode(save_figure(figure, self.label or self.photos.credited_label)).decode()
        record = {"alt": hide(caption), "name": re.sub(r"\W+", "-", self._named(name))}
        display({"image/png": png, "text/plain": record["alt"]}, raw=True, metadata={METADATA: record})
        _show(self._legend(caption), "")

    def table(self, table: pd.DataFrame, name: str, caption: str, columns: Sequence[str] | None = None) -> None:
        """Show a table, or only its `columns`. `jaguar run` also writes it as CHAPTER.NAME.csv."""
        table = hide(tables.select(table, columns) if columns else table)
        html = tables.to_html(table)
        if BASELINE_MARK in html:
            caption += f" {BASELINE_MARK} marks a baseline."
        self._show_table(table, name, caption, html, table.to_string(index=False))

    def attach(self, table: pd.DataFrame, name: str, caption: str) -> None:
        """As `table`, for one that is too large to show. The book gives only a link that saves it."""
        self._show_table(hide(table), name, caption, "", caption)

    def _show_table(self, table: pd.DataFrame, name: str, caption: str, html: str, plain: str) -> None:
        legend = self._legend(caption if self._recorded else f"{caption} {self.label or self.photos.label}.")
        _show(html + legend, plain, table=self._named(name), csv=to_csv(table), **self._recorded)

    def published(self, **recomputed: paper_values.Value) -> None:
        """Show the paper's values beside this study's, by their keys in `published.csv`. None means not measured."""
        assert isinstance(self.photos, Photos), "only a study's own results are set beside the paper's"
        self.table(paper_values.compare(self.photos, recomputed), "published", paper_values.caption(self.photos))
