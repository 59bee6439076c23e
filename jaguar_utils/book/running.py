"""`jaguar run`: execute one chapter alone, and write its tables."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat

from jaguar_utils.auditing import preflight
from jaguar_utils.book import chapters, forecast, recording
from jaguar_utils.present.records import record_of
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.issues import Issue
from jaguar_utils.runtime.results import Results

COMPARISON = "recorded.csv"


def run(
    chapter: str, study: str, given: Mapping[str, str], out: Path, keep: bool = False
) -> tuple[list[Path], Issue | None]:
    """The files that were written, and how they compare with any record. With `keep`, they become the record."""
    notebook = chapters.find(chapter)
    name = notebook.stem
    settings, values = chapters.resolve_parameters(notebook, study, given)
    if keep and not (settings.public_set and values["study"] == settings.name):
        raise UserError("Only the studies on public photos, `tigers` and `nyala`, can be recorded.")
    if keep and given:
        raise UserError("A record holds what the study's own settings give. Leave out `-p`, or `--record`.")
    results = chapters.results_in(out, notebook)
    comparison = Results(out, "comparison")  # of whichever chapter ran last, since all write the one file
    if record_of(settings, name):
        comparison.check([COMPARISON])
    preflight.require(settings, "photos", "checkpoints")  # the chapter itself checks whatever else it uses
    forecast.announce_chapter(settings, notebook)
    if comparison.present:
        comparison.replace({})  # it would pass for this run's

    with TemporaryDirectory() as scratch:
        if keep:  # the record that is to be replaced may no longer fit the cells that draw it
            chapter_alone = chapters.without_records(notebook)
            notebook = Path(scratch, notebook.name)
            nbformat.write(chapter_alone, notebook)
        executed = chapters.execute(notebook, values, results)
    summary = recording.append_comparison(executed, name, settings)
    texts = chapters.table_texts(executed)
    written = chapters.save(executed, results, chapters.table_files(executed, name))
    if summary:
        comparison.replace({COMPARISON: texts[recording.TABLE].encode()})
        written.append(out / COMPARISON)
    if keep:
        recording.keep(name, settings, texts)
    return written, summary
