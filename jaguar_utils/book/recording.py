"""Show a chapter's tables beside its record, or keep them as that record."""

import json
import shlex
import subprocess
from collections.abc import Mapping

from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell, new_output

from jaguar_utils.book import status
from jaguar_utils.book.chapters import output_cell, table_texts
from jaguar_utils.present import recomputed, records, tables
from jaguar_utils.present.templating import METADATA, coded
from jaguar_utils.runtime.csv_text import to_csv
from jaguar_utils.runtime.files import write_together
from jaguar_utils.runtime.issues import Issue, note
from jaguar_utils.study.settings import Study

TABLE = "recorded"
ROWS_SHOWN = 12
NAMES_A_PHOTO = {"name", "photo", "query"}  # such a table lists the data set's own labels, which are not ours to keep
LIBRARIES = ("Python", "torch", "timm", "transformers", "numpy", "opencv-python-headless")


def append_comparison(executed: NotebookNode, chapter: str, study: Study) -> Issue | None:
    """If the study has a record of this chapter, end the notebook with recorded beside recomputed, and sum that up."""
    if not (record := records.record_of(study, chapter)):
        return None
    computed = {name: records.parse_table(text) for name, text in table_texts(executed).items()}
    table = recomputed.compare(record, computed, study)
    summary = note(
        "beside_the_record",
        record=record,
        values=len(table),
        misses=table[table["status"] == "miss"].fillna({"model": ""}).fillna("nothing").to_dict("records"),
        tolerance=recomputed.tolerance_of(chapter),
    )
    values = table[~table["quantity"].str.contains(r"_(?:low|high) \(") | (table["status"] == "miss")]
    shown = values.sort_values("status", ascending=False, kind="stable").head(ROWS_SHOWN)
    html = f'<p class="finding">{coded(summary)}</p>{tables.to_html(shown)}'
    html += '<p class="legend">The first rows of recorded.csv, beginning with any misses.</p>'
    metadata = {METADATA: {"table": TABLE, "csv": to_csv(table)}}
    output = new_output("display_data", {"text/html": html, "text/plain": str(summary)}, metadata=metadata)
    executed.cells += [new_markdown_cell("## Beside the record"), output_cell("Recorded beside recomputed", output)]
    return summary


def _commit() -> str:
    def git(*words: str) -> str:
        return subprocess.run(["git", *words], cwd=records.RESULTS.parent, capture_output=True, text=True).stdout

    changed = git("status", "--porcelain", "jaguar_utils", "notebooks")
    return git("rev-parse", "--short", "HEAD").strip() + (", with changes" if changed else "")


def keep(chapter: str, study: Study, texts: Mapping[str, str]) -> None:
    """Put these tables in the place of the chapter's earlier record, and say in `about.json` how they were made."""
    folder = records.RESULTS / study.name
    runs = records.read_about(folder)["chapters"] if (folder / records.ABOUT).exists() else {}
    kept = {
        name: text
        for name, text in texts.items()
        if name not in (TABLE, "published") and NAMES_A_PHOTO.isdisjoint(records.parse_table(text))
    }
    outdated = set(runs.get(chapter, {}).get("tables", ())) - kept.keys()
    runs[chapter] = {
        "command": shlex.join(["jaguar", "run", chapter, "--study", study.name]),
        "commit": _commit(),
        "device": status.device(study),
        "versions": {name: version for name, version in status.versions().items() if name in LIBRARIES},
        "models": study.models,
        "methods": study.methods,
        "tables": list(kept),
    }
    about = {
        "format_version": records.FORMAT,
        "animals": study.name,
        "data": str(study.data),
        "credit": study.credit,
        "seed": study.seed,
        "chapters": dict(sorted(runs.items())),
    }
    files = {folder / records.table_file(chapter, name): text for name, text in kept.items()}
    write_together(files | {folder / records.ABOUT: json.dumps(about, indent=1) + "\n"})
    for name in outdated:
        (folder / records.table_file(chapter, name)).unlink(missing_ok=True)
