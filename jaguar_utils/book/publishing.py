"""Turn an executed chapter into a page: findings first, tables to save, named figures, and no private paths."""

import base64
import hashlib
from collections.abc import Iterable
from html import escape
from pathlib import Path
from typing import Any

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output

from jaguar_utils.book.chapters import marked_outputs
from jaguar_utils.present.privacy import without_folders
from jaguar_utils.present.templating import METADATA, coded
from jaguar_utils.runtime.files import file_digest

FIGURES = "figures"  # the folder beside the executed chapters


def findings_list(executed: nbformat.NotebookNode, page: str = "") -> list[str]:
    """What a chapter concluded, as HTML list items. Each links to its figure and its code, if it names a figure."""
    items = []
    for _, record in marked_outputs(executed, "findings"):
        at = page + "#" + escape(record["figure"])
        links = f' <a href="{at}">Figure</a>, <a href="{at}-code">code</a>.' if record["figure"] else ""
        items += [f"<li>{coded(sentence)}{links}</li>" for sentence in record["findings"]]
    return items


def _open_with_findings(executed: nbformat.NotebookNode) -> None:
    cells, items = executed.cells, findings_list(executed)
    place = next((n for n, cell in enumerate(cells) if cell.cell_type == "markdown" and cell.source[:2] == "# "), None)
    if items and place is not None:
        title, _, rest = cells[place].source.partition("\n")
        html = f'<div class="findings"><p class="rubric">What this chapter found</p><ul>{"".join(items)}</ul></div>'
        shown = [new_output("display_data", {"text/html": html})]
        # MyST-NB drops a cell that has no source.
        box = new_code_cell("# The findings", metadata={"tags": ["remove-input"]}, outputs=shown)
        cells[place : place + 1] = [new_markdown_cell(title), box, new_markdown_cell(rest)]


def _offer_csv(output: Any, chapter: str) -> None:
    record = output.metadata[METADATA]
    name, data = escape(record["table"]), base64.b64encode(record["csv"].encode()).decode()
    link = f'<a class="save" download="{escape(chapter)}.{name}.csv" href="data:text/csv;base64,{data}">Save as CSV</a>'
    start, _, end = output.data["text/html"].rpartition("</p>")
    output.data["text/html"] = f'<div id="table-{name}">{start} {link}</p>{end}</div>'


def publish(executed: nbformat.NotebookNode, target: Path, folders: Iterable[str]) -> nbformat.NotebookNode:
    """The notebook as the book shows it. Its figures are also written, by name, into a folder beside `target`."""
    executed, figures = nbformat.from_dict(without_folders(executed, folders)), dict[str, Any]()
    executed.metadata["papermill"] = {"version": executed.metadata["papermill"].get("version")}
    (target.parent / FIGURES).mkdir(parents=True, exist_ok=True)
    for cell in (cell for cell in executed.cells if cell.cell_type == "code"):
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]  # progress bars
        for output in cell.outputs:
            record = output.get("metadata", {}).get(METADATA, {})
            if "table" in record:
                _offer_csv(output, target.stem)
            elif "alt" in record:
                name, png = record["name"] or f"figure-{len(figures) + 1}", base64.b64decode(output.data["image/png"])
                (target.parent / FIGURES / f"{target.stem}-{name}.png").write_bytes(png)
                figures[hashlib.sha256(png).hexdigest()] = {"name": name, "alt": record["alt"]}
    _open_with_findings(executed)
    executed.metadata[METADATA] = {"figures": figures}
    return executed


def name_figures(app: Any, doctree: Any) -> None:
    """Swap the hashed file that MyST-NB wrote for each figure for the named one, and give it and its cell an anchor."""
    from docutils import nodes

    source = Path(app.env.doc2path(app.env.docname))
    figures = nbformat.read(source, 4).metadata.get(METADATA, {}).get("figures") if source.suffix == ".ipynb" else None
    for image in list(doctree.findall(nodes.image)) if figures else ():
        file = Path(app.env.relfn2path(image["uri"], app.env.docname)[1])
        if figures and file.is_file() and (figure := figures.get(file_digest(file))):
            # Sphinx links a picture that has a width to its full size.
            image["uri"], image["width"] = f"{FIGURES}/{source.stem}-{figure['name']}.png", "100%"
            image["alt"], cell = figure["alt"], image.parent
            cell.insert(cell.index(image), nodes.raw("", f'<span id="{figure["name"]}"></span>', format="html"))
            while cell.parent and cell.get("nb_element") != "cell_code":
                cell = cell.parent
            cell["ids"].append(f"{figure['name']}-code")
