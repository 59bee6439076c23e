"""`jaguar new`: a copy of the book for other photos, to build and then to rewrite."""

import os
import re
import shutil
from pathlib import Path

import nbformat
import yaml

from jaguar_utils.book.chapters import without_records
from jaguar_utils.runtime.files import PACKAGE, SHIPPED, write_together
from jaguar_utils.study.settings import Study, is_download

STARTER = PACKAGE / "book" / "starter"
STUDY = "study.yml"
# These need the simulator or the paper's photos, or they are about other species or about the checkout.
LEFT_OUT = {
    "chapters/validity",
    "figures",
    "guide/tutorial",
    "guide/how-to/building",
    "guide/how-to/paper",
    "guide/how-to/real-animals",
    "guide/results/accuracy",
    "guide/results/speed",
}
LINK = re.compile(r"\[(?P<text>[^\]]*)\]\((?P<target>[^)#]*)[^)]*\)")


def _link_or_text(link: re.Match[str]) -> str:
    """A link to a page that is left out becomes plain text."""
    is_local = ":" not in link["target"]
    if is_local and Path(link["target"]).stem in {Path(page).name for page in LEFT_OUT}:
        return f"{link['text']} (in the original book)"
    return link[0]


def _notebook_text(name: str) -> str:
    """The chapter without its records, which are of other species."""
    notebook = without_records(SHIPPED / name)
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = LINK.sub(_link_or_text, cell.source)
        cell.source = cell.source.replace('study = "demo"', f'study = "../{STUDY}"')  # for running it in an editor
    return nbformat.writes(notebook) + "\n"


def _page_text(page: str) -> str:
    """The starter's version of a page, if it has one."""
    source = STARTER / f"{page}.md"
    if not source.exists():
        source = SHIPPED / f"book/{page}.md"
    return LINK.sub(_link_or_text, source.read_text("utf-8"))


def _study_text(study: Study, folder: Path, with_models: bool) -> str:
    """The starter's study file, in which each `$name`, and each setting that was given, has this study's value.

    A path is written relative to the book if they lie side by side, so that the two can be moved together.
    """
    text = (STARTER / STUDY).read_text("utf-8")
    settings = {name: getattr(study, name) for name in re.findall(r"\$(\w+)", text)}
    settings |= study.model_dump(mode="json", exclude_unset=True, exclude=None if with_models else {"models"})
    if "models" in settings:
        settings.setdefault("control_models", None)  # the starter's are among its own models
    for name, value in settings.items():
        path = getattr(study, name)
        if isinstance(path, Path):
            if path.resolve().is_relative_to(folder.parent) and not is_download(path):
                path = Path(os.path.relpath(path.resolve(), folder))
            value = path.as_posix()
        written = yaml.safe_dump({name: value}, allow_unicode=True, sort_keys=False, width=1000).rstrip()
        # Its line as far as any comment, and the indented lines under it.
        place = re.search(rf"(?m)^(\${name}\b|#?{name}:).*?(?=  #|$)(\n +.*)*", text)
        text = text[: place.start()] + written + text[place.end() :] if place else f"{text}{written}\n"
    return text


def write_book(study: Study, folder: Path, with_models: bool) -> None:
    """Write the book's pages, notebooks and settings into an empty folder. `with_models` keeps the study's own."""
    contents = yaml.safe_load((SHIPPED / "book/_toc.yml").read_bytes())
    pages = [contents["root"]]
    for part in contents["parts"]:
        part["chapters"] = [entry for entry in part["chapters"] if entry["file"] not in LEFT_OUT]
        pages += [entry["file"] for entry in part["chapters"]]
    contents["parts"] = [part for part in contents["parts"] if part["chapters"]]
    config = (SHIPPED / "_config.yml").read_text("utf-8")
    config = re.sub(r"(?m)^author: .*", 'author: ""  # your name', config)
    files = {
        "_config.yml": re.sub(r"jaguar_study: \S+", f"jaguar_study: {STUDY}", config),
        "book/_toc.yml": yaml.safe_dump(contents, sort_keys=False),
        "book/references.bib": (SHIPPED / "book/references.bib").read_text("utf-8"),
        ".gitignore": "_build/\nbook/chapters/\nruns/\n.ipynb_checkpoints/\n",
        "README.md": (STARTER / "README.md").read_text("utf-8"),
        STUDY: _study_text(study, folder.resolve(), with_models),
    }
    for page in pages:
        if page.startswith("chapters/"):
            name = f"notebooks/{Path(page).name}.ipynb"
            files[name] = _notebook_text(name)
        else:
            files[f"book/{page}.md"] = _page_text(page)
    write_together({folder / name: text for name, text in files.items()})
    shutil.copytree(SHIPPED / "book/_static", folder / "book/_static", copy_function=shutil.copyfile)
