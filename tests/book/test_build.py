"""The build: the whole book once, and what makes a chapter run again on a book of one short chapter."""

import re
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import nbformat
import numpy as np
import pytest
from bs4 import BeautifulSoup
from PIL import Image
from tiny_backbone import save_tiny_backbone

from helpers import ROOT, blocks, edit, entries
from jaguar_utils import audit, book, lab
from jaguar_utils.book.build import _inputs_digest, execute_all
from jaguar_utils.study.loading import study_from_data

CHAPTERS = sorted(file.stem for file in (ROOT / "notebooks").glob("*.ipynb"))
MEASURE = """
import pandas as pd
from jaguar_utils import lab

settings = lab.load_study(study)
photos, (model,) = lab.open_photos(settings), lab.load_models(settings)
features = model.embed(lab.Pictures(photos, lab.variants(settings)["full"]))
found = lab.identity_balanced_map(model.score(features, features), photos.identities)
page = lab.Page(photos)
page.table(pd.DataFrame({"map": [found]}), "result", "The result.")
page.figure(lab.picture_grid([("a photo", photos.frame(0).rgb)]), "The first photo.")
page.published(photos=len(photos))
"""


def read(page):
    return BeautifulSoup(Path(page).read_bytes(), "html.parser")


@pytest.mark.slow
@pytest.mark.xdist_group("tiny_book")
def test_the_whole_book_builds_without_a_warning_and_needs_no_network(tiny_book):
    assert not re.search(r"warning\b|error \|", tiny_book.log, re.IGNORECASE), tiny_book.log
    for name in CHAPTERS:
        chapter = read(tiny_book.html / f"chapters/{name}.html")
        pictures = chapter.select(".cell_output img")
        assert len(pictures) >= 3, name
        assert all(picture["alt"].endswith(".") for picture in pictures)
        banner = chapter.select_one(".bd-header-announcement").text
        assert "Recorded" in banner and "Study: <i>tiny</i> $^$" in banner
        assert pictures[0]["src"].endswith("-tigers.png"), name
        assert chapter.select_one(".recorded code").text.startswith(f"jaguar run {name} --study tigers")
    for file in tiny_book.html.rglob("*.html"):
        tags = read(file).select("script[src], link[rel=stylesheet], img")
        assert not [tag for tag in tags if "//" in (tag.get("src") or tag["href"])], f"{file} needs the network"
    guide = read(tiny_book.html / "guide/results/accuracy.html")
    assert "not from this run" in guide.select_one(".bd-header-announcement").text
    assert "gradient-histogram" in read(tiny_book.html / "status.html").text


@pytest.mark.slow
@pytest.mark.xdist_group("tiny_book")
def test_a_second_build_of_the_whole_book_executes_nothing(tiny_book):
    nbformat.write(nbformat.v4.new_notebook(), tiny_book.folder / "notebooks/Untitled.ipynb")
    status, log = tiny_book.build()
    assert (status, "Executing" in tiny_book.log, "Executing" in log) == (0, True, False)


@pytest.fixture(params=["extension", pytest.param("jupyter-book", marks=pytest.mark.slow)])
def build(request, project, manifest, jupyter_book, capsys):
    """Builds a book of the chapter `mine`: by the real command, or by calling what the extension gives to Sphinx."""
    Path("book/intro.md").write_text("# One chapter\n")
    Path("book/_toc.yml").write_text("format: jb-book\nroot: intro\nchapters:\n  - file: chapters/mine\n")
    study = manifest.with_name("short.yml")
    study.write_text("data: manifest.csv\nname: <short>\nmodels: thumbnail\nsegment_sample: 0\nmethods: []")

    def by_command():
        status, log = jupyter_book(study)
        if status:
            return SimpleNamespace(status=status, log=log)
        page = read("_build/html/chapters/mine.html")
        banner = page.select_one(".bd-header-announcement").text
        return SimpleNamespace(
            status=0, log=log, page=page, banner=banner, alt=page.select(".cell_output img")[0]["alt"]
        )

    def by_extension():
        app, config = Mock(srcdir=project / "book"), SimpleNamespace(jaguar_study=str(study), html_theme_options={})
        book.setup(app)
        prepare = dict(call.args for call in app.connect.call_args_list)["config-inited"]
        try:
            prepare(app, config)
        except SystemExit as ended:
            return SimpleNamespace(status=ended.code, log="".join(capsys.readouterr()))
        executed = nbformat.read("book/chapters/mine.ipynb", 4)
        page = BeautifulSoup(executed.cells[-1].outputs[0].data["text/html"], "html.parser")
        banner = BeautifulSoup(config.html_theme_options["announcement"], "html.parser").text
        log, alt = "".join(capsys.readouterr()), executed.metadata.jaguar.figures.popitem()[1]["alt"]
        return SimpleNamespace(status=0, log=log, page=page, banner=banner, alt=alt)

    if request.param == "jupyter-book":
        return by_command
    request.getfixturevalue("no_kernel")
    return by_extension


@pytest.mark.slow
def test_a_chapter_runs_again_only_when_a_photo_changes(build, write_chapter, manifest):
    write_chapter("", MEASURE)
    first = build()
    assert (first.status, "Executing" in first.log) == (0, True), first.log
    assert ("Study: <short>" in first.banner, first.alt) == (True, "The first photo.")
    assert "thumbnail" in read("book/chapters/this_build.html").text
    row = read("book/chapters/published.html").find("td", string="Labelled photos").parent
    assert [cell.text for cell in row("td")][2:] == ["1,895", "32", "context"]
    assert row.a["href"] == "chapters/mine.html#table-published"

    nbformat.write(nbformat.v4.new_notebook(), "notebooks/Untitled.ipynb")
    again = build()
    assert (again.status, "Executing" in again.log) == (0, False)

    frames = entries("frames")
    Image.fromarray(blocks(9)).save(manifest.with_name("0-0-0.png"))
    changed = build()
    assert changed.status == 0, changed.log
    assert len(entries("frames").items() - frames.items()) == 1
    before, after = (built.page.select_one(".results td").text for built in (first, changed))
    assert before != after == f"{audit(manifest, 'thumbnail')['map_full'][0]:.3f}"


@pytest.mark.slow
def test_a_failing_cell_fails_the_build_every_time(build, write_chapter):
    write_chapter("", "1 / 0")
    for _ in range(2):
        built = build()
        assert built.status == 1
        assert re.search(r"mine failed.*ZeroDivisionError", built.log)


def test_a_mistake_in_the_photos_stops_the_build_with_its_row(build, write_chapter, manifest):
    write_chapter("")
    manifest.with_name("0-0-0.png").unlink()
    built = build()
    assert (built.status, "Traceback" in built.log) == (2, False)
    assert "row 2" in built.log


@pytest.mark.slow
def test_a_fusion_s_weights_and_calibration_photos_are_among_a_build_s_inputs(manifest, tmp_path):
    edit(manifest, lambda table: table.assign(split=["test"] * 16 + ["train"] * 16))
    net = save_tiny_backbone(tmp_path / "net")
    study = study_from_data(manifest, split="test", models=[f"fusion:{net}+sift"], methods=[], segment_sample=0)

    def inputs():
        return _inputs_digest(study, lab.open_photos(study), lab.load_models(study))

    found = [inputs(), inputs()]
    save_tiny_backbone(net, seed=1)
    found.append(inputs())
    Image.fromarray(blocks(9)).save(manifest.with_name("3-0-0.png"))
    assert found[0] == found[1] != found[2] != inputs()


@pytest.mark.slow
def test_every_chapter_takes_a_function_weights_and_exported_vectors(jaguar, manifest, project, no_kernel):
    import timm
    import torch

    folder, code = (
        manifest.parent,
        "def embed(frames):\n    return frames[:, 4::40, 4::40, 0].reshape(len(frames), -1) - {}",
    )
    (folder / "model.py").write_text(code.format(128.0))
    torch.save(timm.create_model("test_resnet").state_dict(), folder / "best.pth")
    jaguar("export", manifest, "--out", folder / "export")
    pictures = [Image.open(file).resize((4, 4)) for file in sorted(folder.glob("export/pictures/*"))]
    np.save(folder / "export/mine.npy", np.reshape(pictures, (len(pictures), -1)))
    models = "elsewhere=export/mine.npy, model.py:embed, net=best.pth:test_resnet:size=32"
    (study := folder / "own.yml").write_text(
        f"data: .\nmodels: {models}\nresamples: 50\nsegment_sample: 0\nmethods: []"
    )
    execute_all(study, project / "book/chapters")
    sweep = (project / "book/chapters/frozen_sweep.ipynb").read_text("utf-8")
    assert all(name in sweep for name in ("elsewhere", "model.py:embed", "taken for a classifier"))
    assert str(folder) not in sweep

    def digest():
        settings = lab.load_study(study)
        return _inputs_digest(settings, lab.open_photos(settings), lab.load_models(settings))

    before = digest()
    assert digest() == before
    (folder / "model.py").write_text(code.format(100.0))
    assert digest() != before
