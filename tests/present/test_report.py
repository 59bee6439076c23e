import re
import shutil

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from PIL import Image
from playwright.sync_api import sync_playwright

from helpers import body, edit
from jaguar_utils import audit, lab
from jaguar_utils.measure.neighbours import worst_queries

CHROMIUM = shutil.which("chromium")
SCRIPT = "<script>alert(1)</script>"


@pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on PATH")
def test_it_opens_on_a_phone_with_no_network_and_a_name_stays_text(jaguar, manifest, tmp_path):
    edit(manifest, lambda table: table.replace({"cat0": SCRIPT, "cat1": "$^$", "cat2": "=1+1"}))
    assert jaguar("audit", manifest, "--models", "thumbnail,sift", "--controls", "--out", tmp_path / "out")[0] == 0
    mailed = shutil.move(tmp_path / "out/report.html", tmp_path / "mailed.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-background-networking"])
        page, events, requests = (
            browser.new_context(offline=True, viewport={"width": 375, "height": 700}).new_page(),
            [],
            [],
        )
        for kind in ("console", "pageerror", "dialog", "requestfailed"):
            page.on(kind, lambda event: events.append(event))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(mailed.as_uri())
        assert (events, requests, page.locator("script").count()) == ([], [mailed.as_uri()], 0)
        assert page.locator("h2").first.inner_text() == "Verdicts"
        assert page.locator(".verdict h3").all_inner_texts() == ["thumbnail", "sift"]
        assert page.locator("img[src^='data:image/png']").count() == 7
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert SCRIPT in page.inner_text("body")
        assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_its_settings_repeat_it(jaguar, manifest, tmp_path):
    (manifest.parent / "odd.yml").write_text(
        "data: .\nname: 'no: #1'\nmodels: thumbnail\nexclude: 0-0-0\nbanner_top: 10%\ndilation: 2\nequalise: true"
    )
    jaguar("audit", manifest.parent / "odd.yml", "--controls", "--out", tmp_path / "first")
    page = BeautifulSoup((tmp_path / "first/report.html").read_bytes(), "html.parser")
    (tmp_path / "again.yml").write_text(page.pre.text)
    assert "jaguar audit again.yml --controls" in page.text
    jaguar("audit", tmp_path / "again.yml", "--controls", "--out", tmp_path / "second")
    assert (tmp_path / "first/report.html").read_bytes() == (tmp_path / "second/report.html").read_bytes()


def test_the_worst_queries_are_mistakes_and_their_matches_obey_the_protocol():
    labels = pd.DataFrame({"identity": list("aaabbc"), "encounter": list("112345"), "site": ""})
    place = np.array([0, 0.1, 10, 3, 3.5, 1])
    protocol = lab.protocols(labels)["cross_encounter"]
    found = worst_queries(-np.abs(place[:, None] - place), protocol.identities, protocol.exclude)
    assert found[["query", "top", "right", "wrong_ahead"]].to_numpy().tolist() == [[0, [5, 3, 4], 2, 3]]


def test_the_contact_sheet_has_every_mask_and_the_doubtful_first(jaguar, manifest, tmp_path):
    ragged = body() & (np.indices(body().shape)[0] < 20) | body() & (np.indices(body().shape)[1] < 30)
    for name, mask in (("inverted.png", ~body()), ("ragged.png", ragged)):
        Image.fromarray(mask).save(manifest.parent / name)
    edit(manifest, lambda table: table.assign(mask=["mask.png"] * 30 + ["ragged.png", "inverted.png"]))
    jaguar("audit", manifest, "--models", "thumbnail", "--out", tmp_path)
    captions = BeautifulSoup((tmp_path / "masks.html").read_bytes(), "html.parser")("figcaption")
    assert [re.sub(r"\s", "", caption.text) for caption in captions[:2]] == ["probablyinverted3-3-1.png", "3-3-0.png"]
    assert len(captions) == 32


def test_a_function_gets_a_report_and_a_banner_reaches_its_verdict(manifest, tmp_path):
    for file in manifest.parent.glob("?-*.png"):
        pixels = np.array(Image.open(file))
        pixels[-8:], pixels[-6:-3, 4:40:3] = 0, 255
        Image.fromarray(pixels).save(file)
    audit(manifest, {"<b>mine": lambda frames: frames.mean(axis=(1, 2))}, out=tmp_path / "out")
    page = BeautifulSoup((tmp_path / "out/report.html").read_bytes(), "html.parser")
    assert (page.select_one(".verdict h3").text, "banner" in page.select_one(".verdict").text) == ("<b>mine", True)
    assert "jaguar audit again.yml" not in page.text
