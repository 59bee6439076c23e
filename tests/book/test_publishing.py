"""The built book as a reader and a web server meet it."""

import base64
import io
import re
from pathlib import Path
from unittest.mock import Mock

import nbformat
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from docutils import nodes
from nbformat.v4 import new_code_cell, new_notebook, new_output
from PIL import Image
from playwright.sync_api import sync_playwright
from sphinx.builders.html._assets import _JavaScript

from helpers import CHROMIUM, ROOT
from jaguar_utils.book import extension
from jaguar_utils.book.build import execute_all
from jaguar_utils.book.publishing import name_figures, publish
from jaguar_utils.runtime.files import write_together

CHAPTERS = sorted(file.stem for file in (ROOT / "notebooks").glob("*.ipynb"))


def in_the_tiny_book(test):
    return pytest.mark.slow(pytest.mark.xdist_group("tiny_book")(test))


def read(page):
    return BeautifulSoup(Path(page).read_bytes(), "html.parser")


def test_an_inline_script_is_listed_once_and_an_earlier_build_s_figures_go(tmp_path):
    scripts = [_JavaScript(None, body="const a"), _JavaScript("a.js"), _JavaScript("", body="const a")]
    extension._drop_repeated_scripts(None, "intro", "page.html", {"script_files": scripts}, None)
    assert [script.attributes.get("body") for script in scripts] == ["const a", None]

    names = ["chapters/mine.ipynb", "_images/mine-old.png", "_images/mine-new.png", "_images/logo.png"]
    write_together({tmp_path / name: "" for name in names})
    environment = Mock(images={"chapters/figures/mine-new.png": (set(), "mine-new.png")})
    extension._finish_pages(Mock(srcdir=tmp_path, outdir=tmp_path, doctreedir=tmp_path, env=environment), None)
    assert sorted(file.name for file in tmp_path.glob("_images/*")) == ["logo.png", "mine-new.png"]


def test_a_figure_gets_its_name_its_text_and_two_anchors(tmp_path):
    record = {"jaguar": {"alt": "A plot.", "name": "fig-1"}}
    output = new_output("display_data", {"image/png": base64.b64encode(b"pixels").decode()}, metadata=record)
    executed = new_notebook(cells=[new_code_cell(outputs=[output])], metadata={"papermill": {}})
    chapter = tmp_path / "mine.ipynb"
    write_together({tmp_path / name: png for name, png in publish(executed, "mine").items()})
    nbformat.write(executed, chapter)
    (tmp_path / "hashed.png").write_bytes(b"pixels")

    image = nodes.image(uri="hashed.png")
    cell = nodes.container("", nodes.container("", image), nb_element="cell_code")
    environment = Mock(doc2path=lambda name: chapter, relfn2path=lambda uri, name: (uri, tmp_path / uri))
    name_figures(Mock(env=environment), nodes.container("", cell))
    assert ((tmp_path / image["uri"]).read_bytes(), Path(image["uri"]).name) == (b"pixels", "mine-fig-1.png")
    assert (image["alt"], cell["ids"], image.parent[0].astext()) == (
        "A plot.",
        ["fig-1-code"],
        '<div id="fig-1"></div>',
    )


@in_the_tiny_book
def test_the_book_can_be_published_as_it_is(tiny_book):
    assert (tiny_book.html / ".nojekyll").exists()
    assert "If the species is poached" in tiny_book.log
    private = [str(folder).encode() for folder in (tiny_book.folder.parent, ROOT)]
    files = [file for file in tiny_book.html.rglob("*") if file.is_file()]
    assert [file for file in files if any(folder in file.read_bytes() for folder in private)] == []


@in_the_tiny_book
def test_every_chapter_opens_with_a_number_and_offers_its_figures_and_tables(tiny_book):
    for name in CHAPTERS:
        article = read(tiny_book.html / f"chapters/{name}.html").select_one("article")
        assert article.h1.find_next("p").text == "What this chapter found", name
        assert re.search(r"\d", article.select_one(".findings").text), name
        anchors = [tag["id"] for tag in article.select("[id]")]
        assert len(anchors) == len(set(anchors)), name
        assert "by itself" not in article.text[:300]
        for picture in article.select(".cell_output img"):
            assert picture["src"] == picture.parent["href"]
            assert Path(picture["src"]).name.startswith(f"{name}-")
        for table in article.select(".results"):
            link = table.parent.select_one("a.save")
            saved = pd.read_csv(io.BytesIO(base64.b64decode(link["href"].partition(",")[2])))
            assert (len(saved), link["download"].split(".")[0]) == (len(table.select("tbody tr")), name)


@in_the_tiny_book
def test_the_front_page_and_the_figure_map_lead_to_the_figures_themselves(tiny_book):
    front, figures = (read(tiny_book.html / f"{page}.html").select_one("article") for page in ("intro", "figures"))
    results = front.select(".findings li")
    assert results[0].select(".recorded code")[0].text == "jaguar run frozen_sweep --study tigers -p models resnet18"
    assert all(re.search(r"\d", result.text) and result.select(".recorded") for result in results)
    links = [link for result in results for link in result("a")] + figures.select("a[href*='.html#fig-']")
    assert len(links) > 10 + 2 * 5
    for link in links + figures.select("a[href*='.html#table-']"):
        page, anchor = link["href"].split("#")
        target = read(tiny_book.html / page).find(id=anchor)
        if anchor == "fig-4":  # the interactive one has a section of its own
            assert target.find_next(class_=["explorer", "image-reference"])["class"][0] == "explorer"
        elif anchor.startswith("table"):
            assert target.table, link
        elif anchor.endswith("-code"):  # a cell's second anchor is an empty tag just inside it
            assert "cell" in (target if target.name == "div" else target.parent)["class"], link
        else:
            assert target.find_next_sibling().img["src"].endswith(f"-{anchor}.png"), link


@in_the_tiny_book
def test_formulas_are_drawn_and_references_are_labelled_as_they_are_cited(tiny_book):
    article = read(tiny_book.html / "chapters/statistics.html").select_one("article")
    assert article.select("math[display=block] mfrac") and "$$" not in article.text
    cited = read(tiny_book.html / "references.html").select(".citation")
    (paper,) = (entry for entry in cited if entry.select("a[href='https://arxiv.org/abs/2604.09690v1']"))
    assert paper.select_one(".label").text == "[Rueda-Toicen et al., 2026]"


@in_the_tiny_book
@pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on PATH")
def test_a_search_finds_a_definition_first_and_no_page_is_wider_than_a_phone(tiny_book):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-background-networking"])
        page = browser.new_context(offline=True, viewport={"width": 390, "height": 800}).new_page()
        logged = []
        page.on("console", lambda message: logged.append(message.text) if message.type == "error" else None)
        page.goto((tiny_book.html / "intro.html").as_uri())
        assert not logged  # on a first visit, when the browser has stored no colour mode
        for term in ("solidity", "danger margin", "BG/FG"):
            page.goto(f"{(tiny_book.html / 'search.html').as_uri()}?q={term}")
            assert page.locator("ul.search li a").first.get_attribute("href").startswith("definitions.html#"), term
        for name in ("intro", "chapters/frozen_sweep", "figures"):
            page.goto((tiny_book.html / f"{name}.html").as_uri())
            assert page.evaluate("document.documentElement.scrollWidth") <= 390, name
        page.set_viewport_size({"width": 1280, "height": 800})
        errors = []
        page.on("pageerror", lambda error: errors.append(error.message))
        page.goto(f"{(tiny_book.html / 'search.html').as_uri()}?q=Fig. 3")
        page.locator("ul.search li a[href$='statistics.html#fig-3-tigers']").click()
        page.wait_for_function("document.querySelector('#fig-3-tigers + a img')?.getBoundingClientRect().top < 200")
        assert page.locator("#fig-3-tigers + a img").bounding_box()["y"] > 0
        assert set(errors) <= {"Failed to fetch"}  # Sphinx's excerpts for a search need a server
        browser.close()


@pytest.mark.slow
def test_a_study_that_qualifies_shows_its_matches_and_misses(project, tmp_path, no_kernel):
    """The paper's counts of photos and animals, but evenly spread, so that the tail's share of photos is a miss."""
    rng, mask = np.random.default_rng(0), np.pad(np.full((24, 24), 255, np.uint8), 12)
    for number in range(1895):
        (folder := tmp_path / f"photos/cat{number % 31}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.dstack([rng.integers(256, size=(48, 48, 3), dtype=np.uint8), mask])).save(
            folder / f"{number}.png"
        )
    settings = "models: thumbnail\nsegment_sample: 0\nmethods: []\ninfer_encounters: false"
    (tmp_path / "study.yml").write_text(f"data: photos\ncompare_to_paper: true\n{settings}")
    Path("book/_toc.yml").write_text("format: jb-book\nroot: intro\nchapters:\n  - file: chapters/data\n")
    execute_all(tmp_path / "study.yml", project / "book/chapters")
    rows = [[cell.text for cell in row("td")] for row in read("book/chapters/published.html").select("tbody tr")]
    verdicts = {row[1]: row[2:] for row in rows}
    assert verdicts["Labelled photos"] == ["1,895", "1,895", "match"]
    assert verdicts["Their share of the photos, %"] == ["9", "32.190", "miss (±0.5)"]
    assert verdicts["Its p"] == ["0.265", "not recomputed", ""]
