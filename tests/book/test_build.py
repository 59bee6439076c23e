import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
from bs4 import BeautifulSoup
from PIL import Image

from helpers import ROOT, blocks, entries

CHAPTERS = sorted(file.stem for file in (ROOT / "notebooks").glob("*.ipynb"))


def build(study):
    command = [Path(sys.executable).with_name("jupyter-book"), "build", "book", "--warningiserror", "--keep-going"]
    environment = os.environ | {"JAGUAR_STUDY": str(study)}
    ended = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return ended.returncode, ended.stdout


def page(name):
    return BeautifulSoup(Path(f"_build/html/{name}.html").read_bytes(), "html.parser")


def test_the_whole_book_builds_rests_and_follows_a_changed_photo(project, study):
    from jaguar_utils import audit

    def thumbnail_map():
        row = page("chapters/frozen_sweep").find(lambda tag: tag.name == "td" and tag.text.startswith("thumbnail"))
        return row.find_next_sibling("td").contents[0]

    status, log = build(study)
    assert status == 0, log
    assert not re.search(r"warning\b|error \|", log, re.IGNORECASE), log
    for name in CHAPTERS:
        chapter = page(f"chapters/{name}")
        pictures = chapter.select(".cell_output img")
        assert len(pictures) >= 3
        assert all(picture["alt"].endswith(".") for picture in pictures)
        assert "Study: <i>tiny</i> $^$" in chapter.select_one(".bd-header-announcement").text
    for file in Path("_build/html").rglob("*.html"):
        tags = BeautifulSoup(file.read_bytes(), "html.parser").select("script[src], link[rel=stylesheet], img")
        assert not [tag for tag in tags if "//" in (tag.get("src") or tag["href"])], f"{file} needs the network"
    assert "gradient-histogram" in page("status").text

    nbformat.write(nbformat.v4.new_notebook(), "notebooks/Untitled.ipynb")
    status, log = build(study)
    assert (status, "Executing" in log) == (0, False)

    for name in set(CHAPTERS) - {"frozen_sweep"}:  # one is enough to follow the change
        notebook = nbformat.read(f"notebooks/{name}.ipynb", 4)
        notebook.cells = [
            cell
            for cell in notebook.cells
            if cell.cell_type == "markdown" or cell.metadata.get("tags") == ["parameters"]
        ]
        nbformat.write(notebook, f"notebooks/{name}.ipynb")
    before, frames = thumbnail_map(), entries("frames")
    Image.fromarray(blocks(9)).save(study.parent / "0-0-0.png")
    status, log = build(study)
    assert status == 0, log
    assert len(entries("frames").items() - frames.items()) == 1
    assert before != thumbnail_map() == f"{audit(study.parent, 'thumbnail')['map_full'][0]:.3f}"


def test_a_failing_cell_fails_the_build_every_time(project, study):
    notebook = nbformat.read("notebooks/data.ipynb", 4)
    notebook.cells.insert(2, nbformat.v4.new_code_cell("1 / 0"))
    nbformat.write(notebook, "notebooks/data.ipynb")
    for _ in range(2):
        status, log = build(study)
        assert status == 1
        assert "The chapter data failed" in log
        assert "ZeroDivisionError" in log


def test_a_mistake_in_the_photos_stops_the_build_with_its_row(project, study):
    (study.parent / pd.read_csv(study.parent / "manifest.csv")["path"][0]).unlink()
    status, log = build(study)
    assert (status, "Traceback" in log) == (2, False)
    assert "row 2" in log
