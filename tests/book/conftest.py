import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import nbformat
import numpy as np
import pandas as pd
import pytest
from in_process import no_kernel  # noqa: F401
from nbformat.v4 import new_code_cell, new_markdown_cell
from PIL import Image

from helpers import ROOT, write_photos
from jaguar_utils.present.privacy import page_names
from jaguar_utils.study.loading import load_study

MODELS = "colour-histogram, texture-histogram, gradient-histogram, thumbnail, sift"
SETTINGS = f"""
data: manifest.csv
name: <i>tiny</i> $^$
models: {MODELS}
control_models: colour-histogram, thumbnail
resamples: 100
inpainter: telea
segment_sample: 0
training: {{backbone: net, epochs: 2, copies: 1}}
methods: arcface:2, antisymmetry:1, lorentz:2
antisymmetry_weights: 0, 1
parallel_chapters: true
"""


def copy_the_book(folder):
    """The book's sources, under a name that needs care."""
    folder = folder / "my {book}"
    for name in ("book", "notebooks"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("chapters"))
    for name in ("_config.yml", "data_manifest.csv"):
        shutil.copy(ROOT / name, folder)
    return folder


def write_study(manifest):
    from tiny_backbone import save_tiny_backbone

    backbone = save_tiny_backbone(manifest.parent / "net")
    (file := manifest.with_name("tiny.yml")).write_text(SETTINGS.replace("backbone: net", f"backbone: {backbone}"))
    return file


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A copy of the book as the working folder."""
    monkeypatch.chdir(folder := copy_the_book(tmp_path))
    return folder


@pytest.fixture
def study(manifest):
    return write_study(manifest)


@pytest.fixture
def write_chapter(project):
    """Writes a notebook from the lines of its parameters cell and its code cells, and returns its path."""

    def write(parameters, *cells, name="mine"):
        notebook = nbformat.read(ROOT / "notebooks/data.ipynb", 4)
        first = new_code_cell(f'study = "demo"\n{parameters}', metadata={"tags": ["parameters"]})
        notebook.cells = [new_markdown_cell(f"# {name}"), first, *map(new_code_cell, cells)]
        nbformat.write(notebook, project / f"notebooks/{name}.ipynb")
        return project / f"notebooks/{name}.ipynb"

    return write


@pytest.fixture(scope="session")
def jupyter_book():
    """Builds the book in a folder by the command that a reader types. Returns its status and all that it printed."""

    def build(study, folder=".", environment=None):
        command = [Path(sys.executable).with_name("jupyter-book"), "build", "book", "--warningiserror", "--keep-going"]
        environment = (environment or os.environ) | {"JAGUAR_STUDY": str(study)}
        ended = subprocess.run(
            command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        return ended.returncode, ended.stdout

    return build


@pytest.fixture(scope="session")
def tiny_book(tmp_path_factory, jupyter_book):
    """The whole book, built once in real kernels. The tests that read it are in the xdist group `tiny_book`.

    One photo is a copy of another animal's, and both its name and its identity look like markup.
    """
    folder = tmp_path_factory.mktemp("tiny-book")
    manifest = write_photos(folder / "photos")
    identity, name = "</script><script>window.ran = 1</script> $$x$$ @name", "<img src=x onerror=window.ran=1> $a$.png"
    table = pd.read_csv(manifest)
    copy = np.asarray(Image.open(manifest.with_name(table["path"][0]))) + np.uint8(1)
    Image.fromarray(copy).save(manifest.with_name(name))
    table.loc[len(table)] = table.loc[0].to_dict() | {"path": name, "identity": identity, "encounter": "another"}
    table.to_csv(manifest, index=False)

    book = SimpleNamespace(folder=copy_the_book(folder), study=write_study(manifest), store=str(folder / "store"))
    book.odd_identity, book.html = identity, book.folder / "_build/html"
    book.odd_name = page_names(load_study(book.study)).hide(name)
    book.build = lambda: jupyter_book(book.study, book.folder, os.environ | {"JAGUAR_CACHE": book.store})
    status, book.log = book.build()
    assert status == 0, book.log
    return book
