"""Turn an executed chapter into a page: findings first, tables to save, named figures, and no private paths."""

import base64
import hashlib
import re
from collections import defaultdict
from collections.abc import Mapping
from html import escape
from pathlib import Path
from typing import Any

import nbformat
from docutils import nodes
from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell, new_output
from sphinx import addnodes

from jaguar_utils.book.chapters import FIGURES, output_cell, page_records
from jaguar_utils.present.privacy import hide
from jaguar_utils.present.templating import METADATA, coded
from jaguar_utils.runtime.files import file_digest


def _finding(record: Mapping[str, Any], source: str, page: str = "") -> str:
    """One conclusion, after the `source` that it is about. It links to its figure and its code, if it names one."""
    text = " ".join(map(coded, record["findings"]))
    if figure := escape(record["figure"]):
        text += f' <a href="{page}#{figure}">Figure</a>, <a href="{page}#{figure}-code">code</a>.'
    return f"<strong>{escape(source)}.</strong> {text}" if source else text


def headlines(executed: Mapping[str, NotebookNode]) -> str:
    """The recorded answers that open the book, under their questions, each with the command that recomputes it."""
    answers = defaultdict(list)
    for chapter, notebook in executed.items():
        for _, record in page_records(notebook, "headline"):
            if record["headline"] and "study" in record:
                text = _finding(record, record["study"].capitalize(), f"chapters/{chapter}.html")
                command = f'<small class="recorded">To recompute it: <code>{escape(record["command"])}</code></small>'
                answers[record["headline"]].append(f"<li>{text} {command}</li>")
    parts = (f'<p class="rubric">{escape(asked)}</p><ul>{"".join(items)}</ul>' for asked, items in answers.items())
    return f'<div class="findings">{"".join(parts)}</div>'


def _open_with_findings(executed: NotebookNode) -> None:
    """Put the findings in a box under the chapter's title."""
    findings = [record for _, record in page_records(executed, "findings")]
    own = "This run" if any("study" in record for record in findings) else ""
    sources = [f"Real {record['study']}" if "study" in record else own for record in findings]
    items = "".join(f"<li>{text}</li>" for text in map(_finding, findings, sources))
    for index, cell in enumerate(executed.cells):
        if items and cell.cell_type == "markdown" and cell.source.startswith("# "):
            title, _, rest = cell.source.partition("\n")
            html = f'<div class="findings"><p class="rubric">What this chapter found</p><ul>{items}</ul></div>'
            box = output_cell("The findings", new_output("display_data", {"text/html": html}))
            executed.cells[index : index + 1] = [new_markdown_cell(title), box, new_markdown_cell(rest)]
            return


def _offer_tables(executed: NotebookNode, chapter: str) -> None:
    """Give each table an anchor, and end its caption with a link that saves it."""
    for output, record in page_records(executed, "table"):
        name = escape(record["table"])
        address = "data:text/csv;base64," + base64.b64encode(record["csv"].encode()).decode()
        link = f'<a class="save" download="{escape(chapter)}.{name}.csv" href="{address}">Save as CSV</a>'
        start, _, end = output.data["text/html"].rpartition("</p>")
        output.data["text/html"] = f'<div id="table-{name}">{start} {link}</p>{end}</div>'


def _figure_files(executed: NotebookNode, chapter: str) -> dict[str, bytes]:
    """Each figure by its file's name. The notebook records its name and alternative text, by the file's digest."""
    figures: dict[str, dict[str, str]] = {}
    files = {}
    for output, record in page_records(executed, "alt"):
        name = record["name"] or f"figure-{len(figures) + 1}"
        png = files[f"{FIGURES}/{chapter}-{name}.png"] = base64.b64decode(output.data["image/png"])
        figures[hashlib.sha256(png).hexdigest()] = {"name": name, "alt": record["alt"]}
    executed.metadata[METADATA] = {"figures": figures}
    return files


def _hide_places(output: NotebookNode) -> None:
    """In what a cell prints or returns. `Page` has done so in what it shows."""
    if "text" in output:
        output.text = hide(output.text)
    elif output.output_type == "execute_result":
        output.data.update({kind: hide(text) for kind, text in output.data.items() if kind.startswith("text/")})


def publish(executed: NotebookNode, chapter: str) -> dict[str, bytes]:
    """Make the notebook what the book shows, and return the files of its figures."""
    executed.metadata.papermill = {"version": executed.metadata.papermill.get("version")}  # the rest names paths
    for cell in executed.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]  # progress bars
            for output in cell.outputs:
                _hide_places(output)
    _offer_tables(executed, chapter)
    _open_with_findings(executed)
    return _figure_files(executed, chapter)


def name_figures(app: Any, doctree: Any) -> None:
    """Swap the hashed file that MyST-NB wrote for each figure for the named one, and give it and its cell an anchor."""
    source = Path(app.env.doc2path(app.env.docname))
    if source.suffix != ".ipynb":
        return
    figures = nbformat.read(source, 4).metadata.get(METADATA, {}).get("figures", {})
    for image in list(doctree.findall(nodes.image)):
        file = Path(app.env.relfn2path(image["uri"], app.env.docname)[1])
        if figures and file.is_file() and (figure := figures.get(file_digest(file))):
            image["uri"] = f"{FIGURES}/{source.stem}-{figure['name']}.png"
            image["alt"] = figure["alt"]
            image["width"] = "100%"  # Sphinx links a picture that has a width to its full size
            cell = image.parent
            # A block, since an inline anchor would sit at the picture's foot.
            cell.insert(cell.index(image), nodes.raw("", f'<div id="{figure["name"]}"></div>', format="html"))
            if number := re.fullmatch(r"fig-(\d+).*", figure["name"]):  # the search finds numbers only in an index
                entries = [("single", f"{word} {number[1]}", number[0], "main", None) for word in ("Fig.", "Figure")]
                cell.append(addnodes.index(entries=entries))
            while cell.parent and cell.get("nb_element") != "cell_code":
                cell = cell.parent
            cell["ids"].append(f"{figure['name']}-code")
