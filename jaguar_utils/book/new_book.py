"""`jaguar new`: a copy of the book for other photos, to build and then to rewrite."""

import os
import re
import shutil
from pathlib import Path
from string import Template
from typing import Any

import nbformat
import yaml

from jaguar_utils.runtime.files import PACKAGE, SHIPPED
from jaguar_utils.study.settings import READING, Study, is_download

STARTER = PACKAGE / "book" / "starter"
STUDY = "study.yml"
# These need the simulator or the paper's photos, or they are about other species or about the checkout.
LEFT_OUT = {
    *("chapters/validity", "figures", "guide/tutorial", "guide/how-to/building", "guide/how-to/paper"),
    *("chapters/other_species", "chapters/recorded", "guide/how-to/real-animals"),
    *(f"guide/results/{page}" for page in ("animals", "accuracy", "speed")),
}
LINK = re.compile(r"\[([^\]]*)\]\(([^)#]*)[^)]*\)")


def _unlinked(text: str) -> str:
    """Replace each link to a page that is left out with plain text."""
    names = {Path(page).name for page in LEFT_OUT}

    def replaced(link: re.Match[str]) -> str:
        gone = ":" not in link[2] and Path(link[2]).stem in names
        return f"{link[1]} (in the original book)" if gone else link[0]

    return LINK.sub(replaced, text)


def _contents() -> dict[str, Any]:
    contents = yaml.safe_load((SHIPPED / "book/_toc.yml").read_bytes())
    for part in contents["parts"]:
        part["chapters"] = [page for page in part["chapters"] if page["file"] not in LEFT_OUT]
    contents["parts"] = [part for part in contents["parts"] if part["chapters"]]
    return contents


def _copy_page(page: str, folder: Path) -> None:
    if not page.startswith("chapters/"):
        own = STARTER / f"{page}.md"
        source = own if own.exists() else SHIPPED / f"book/{page}.md"
        target = folder / f"book/{page}.md"
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(_unlinked(source.read_text(encoding="utf-8")), encoding="utf-8")
        return
    name = f"notebooks/{Path(page).name}.ipynb"
    notebook = nbformat.read(SHIPPED / name, 4)
    for cell in notebook.cells:
        cell.source = _unlinked(cell.source) if cell.cell_type == "markdown" else cell.source
        cell.source = cell.source.replace('study = "demo"', f'study = "../{STUDY}"')  # for running it in an editor
    nbformat.write(notebook, folder / name)


def _study_text(study: Study, folder: Path) -> str:
    """A path is written relative to the book if they lie side by side, so that the two can be moved together."""

    def line(name: str) -> str:
        value = getattr(study, name)
        if isinstance(value, Path):
            near = value.resolve().is_relative_to(folder.resolve().parent) and not is_download(value)
            value = Path(os.path.relpath(value.resolve(), folder.resolve()) if near else value).as_posix()
        return yaml.safe_dump({name: value}, allow_unicode=True, width=1000).rstrip()

    lines = {name: line(name) for name in ("name", "data", "species", "skip_bad", "banner_top", "banner_bottom")}
    lines["data"] += "".join(
        f"\n{study.as_yaml([name]).rstrip()}" for name in (*READING, "keep_undetected") if getattr(study, name)
    )
    lines["detections"] = line("detections") if study.detections else "#detections: megadetector.json"
    return Template((STARTER / STUDY).read_text(encoding="utf-8")).substitute(lines)


def write_book(study: Study, folder: Path) -> None:
    """Write the book's pages, notebooks and settings for this study into an empty folder."""
    contents = _contents()
    (folder / "notebooks").mkdir(parents=True)
    for page in (contents["root"], *(page["file"] for part in contents["parts"] for page in part["chapters"])):
        _copy_page(page, folder)
    shutil.copytree(SHIPPED / "book/_static", folder / "book/_static", copy_function=shutil.copyfile)
    shutil.copyfile(SHIPPED / "book/references.bib", folder / "book/references.bib")
    config = (SHIPPED / "_config.yml").read_text(encoding="utf-8")
    config = re.sub(r"(?m)^author: .*", 'author: ""  # your name', config)
    files = {
        "_config.yml": re.sub(r"jaguar_study: \S+", f"jaguar_study: {STUDY}", config),
        "book/_toc.yml": yaml.safe_dump(contents, sort_keys=False),
        ".gitignore": "_build/\nbook/chapters/\nruns/\n.ipynb_checkpoints/\n",
        "README.md": (STARTER / "README.md").read_text(encoding="utf-8"),
        STUDY: _study_text(study, folder),
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
