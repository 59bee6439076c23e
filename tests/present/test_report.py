import shutil

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from PIL import Image

from helpers import blank_backgrounds, edit, write_photos
from jaguar_utils import audit, lab
from jaguar_utils.measure.neighbours import worst_queries
from jaguar_utils.studies import study_from_data

CHROMIUM = shutil.which("chromium")
SCRIPT = "<script>alert(1)</script>"


@pytest.fixture
def few(tmp_path):
    """Only the `paper` protocol, since each protocol costs two figures."""
    manifest = write_photos(tmp_path / "few", animals=2, encounters=2)
    return edit(manifest, lambda table: table.assign(encounter=table["identity"]))


def read(folder):
    return BeautifulSoup((folder / "report.html").read_bytes(), "html.parser")


@pytest.mark.slow
@pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on PATH")
def test_it_opens_on_a_phone_with_no_network_and_a_name_stays_text(jaguar, manifest, tmp_path):
    from playwright.sync_api import sync_playwright

    edit(manifest, lambda table: table.replace({"cat0": SCRIPT, "cat1": "$^$", "cat2": "=1+1"}))
    assert jaguar("audit", manifest, "--models", "thumbnail,sift", "--controls", "--out", tmp_path / "out")[0] == 0
    mailed = shutil.move(tmp_path / "out/report.html", tmp_path / "mailed.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-background-networking"])
        page = browser.new_context(offline=True, viewport={"width": 375, "height": 700}).new_page()
        events, requests = [], []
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


def test_a_wrong_label_heads_the_suspects_and_is_shown_beside_the_animal_that_it_resembles(manifest, tmp_path):
    edit(manifest, lambda table: table.assign(identity=table["identity"].mask(table.index == 9, "cat3")))
    audit(manifest, "thumbnail", out=tmp_path / "out")
    first = pd.read_csv(tmp_path / "out/suspects.csv").iloc[0].drop("score").tolist()
    assert first == ["1-0-1.png", "cat3", "cat1", "1-0-0.png"]
    shown = read(tmp_path / "out").find("h2", string="Labels to check").find_next(class_="cards")
    assert [role.text.split(" (")[0] for role in shown("b")][:3] == [
        "Labelled cat3",
        "Looks like cat1",
        "Also labelled cat3",
    ]


def test_the_photos_that_were_used_are_a_manifest_that_gives_the_same_results(manifest, tmp_path):
    first = audit(edit(manifest, lambda table: table.drop(columns="encounter")), "thumbnail", out=tmp_path / "out")
    used = pd.read_csv(tmp_path / "out/photos.csv", keep_default_na=False)
    assert {*map(tuple, used[["side_source", "encounter_source", "mask_flag"]].to_numpy())} == {
        ("given", "inferred", "")
    }
    edit(tmp_path / "out/photos.csv", lambda table: table.assign(date="2024-06-01"))  # which were not used to infer
    pd.testing.assert_frame_equal(audit(tmp_path / "out/photos.csv", "thumbnail"), first)


def test_a_second_audit_replaces_the_first_s_tables_whose_names_read_back_as_they_were(few, tmp_path):
    audit(few, "thumbnail", out=tmp_path / "out")
    edit(few, lambda table: table.replace({"cat0": "-1", "cat1": "=F3"}).assign(bbox="-3 0 99 64"))
    audit(few, "thumbnail", out=tmp_path / "out")
    again = lab.open_photos(study_from_data(tmp_path / "out/photos.csv")).table
    assert ({*again["identity"]}, {*again["bbox"]}) == ({"-1", "=F3"}, {"-3 0 99 64"})


def test_a_user_s_own_photos_csv_is_never_replaced(few, tmp_path):
    audit(few, "thumbnail", out=tmp_path / "out")
    corrected = edit(tmp_path / "out/photos.csv", lambda table: table.assign(remark="checked"))
    for data, file in ((few, corrected), (corrected, corrected), (few, shutil.copy(few, few.with_name("photos.csv")))):
        before = file.read_bytes()
        assert "may be your own work" in audit(data, "thumbnail", out=file.parent).attrs["notes"][-1]
        assert file.read_bytes() == before


def test_the_worst_queries_are_mistakes_and_their_matches_obey_the_protocol():
    labels = pd.DataFrame({"identity": list("aaabbc"), "encounter": list("112345"), "site": ""})
    place = np.array([0, 0.1, 10, 3, 3.5, 1])
    protocol = lab.protocols(labels)["cross_encounter"]
    found = worst_queries(-np.abs(place[:, None] - place), protocol.identities, protocol.exclude)
    assert found[["query", "top", "right", "wrong_ahead"]].to_numpy().tolist() == [[0, [5, 3, 4], 2, 3]]


def test_its_settings_repeat_it(jaguar, few, tmp_path):
    (few.parent / "odd.yml").write_text(
        "data: .\nresamples: 100\nname: 'no: #1'\nmodels: thumbnail\nexclude: 0-0-0\n"
        "banner_top: 10%\ndilation: 2\nequalise: true"
    )
    jaguar("audit", few.parent / "odd.yml", "--controls", "--out", tmp_path / "first")
    page = read(tmp_path / "first")
    (tmp_path / "again.yml").write_text(page.pre.text)
    assert "jaguar audit again.yml --controls" in page.text
    jaguar("audit", tmp_path / "again.yml", "--controls", "--out", tmp_path / "second")
    assert (tmp_path / "first/report.html").read_bytes() == (tmp_path / "second/report.html").read_bytes()


def test_a_function_gets_a_report_and_a_banner_reaches_its_verdict(few, tmp_path):
    for file in few.parent.glob("?-*.png"):
        pixels = np.array(Image.open(file))
        pixels[-8:], pixels[-6:-3, 4:40:3] = 0, 255
        Image.fromarray(pixels).save(file)
    audit(few, {"<b>mine": lambda frames: frames.mean(axis=(1, 2))}, out=tmp_path / "out")
    page = read(tmp_path / "out")
    assert (page.select_one(".verdict h3").text, "banner" in page.select_one(".verdict").text) == ("<b>mine", True)
    assert "jaguar audit again.yml" not in page.text


def test_it_opens_with_the_verdict_that_the_terminal_prints_and_what_weakens_it(jaguar, tmp_path):
    manifest = write_photos(tmp_path / "home", animals=6, scene="animal")
    edit(manifest, lambda table: table.drop(columns="site"))
    (study := manifest.with_name("study.yml")).write_text("data: .\nmodels: thumbnail\nresamples: 200")
    status, printed = jaguar("audit", study, "--controls", "--out", tmp_path)
    page, headline = read(tmp_path), "The figures suggest that it relies on the background, but this is not certain."
    assert (status, page.h2.text, page.select_one(".verdict strong").text) == (0, "Verdicts", headline)
    assert f"thumbnail, with bursts left out:\n  {headline}" in printed
    said = page.select_one(".verdict").text
    assert "With only 6 animals" in said and "Another animal's background takes away" in said
    assert "As shuffled tiles" in said and "nan" not in said


def test_blank_backgrounds_and_too_few_animals_give_a_report_that_says_why_it_has_no_verdict(jaguar, few, tmp_path):
    edit(blank_backgrounds(few), lambda table: table.loc[[0, 1, 4], ["path", "identity", "mask"]])
    assert jaguar("audit", few, "--models", "thumbnail", "--controls", "--out", tmp_path)[0] == 0
    assert set(pd.read_csv(tmp_path / "diagnostics.csv")["relies_on"]) == {"undetermined"}
    page = read(tmp_path)
    said = page.select_one(".verdict").text
    assert "cannot show what it relies on. Their backgrounds are blank" in said and "nan" not in said
    assert "Bursts could not be left out" in said
    assert "dilation" in [code.text for code in page.select("li code")] and "<code>" not in page.text
