import base64
import io
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from PIL import Image

from helpers import CHROMIUM, blank_backgrounds, body, edit, write_photos
from jaguar_utils import audit, lab
from jaguar_utils.auditing.audit import run_audit
from jaguar_utils.measure.neighbours import confident_mistakes
from jaguar_utils.present.commands import Commands
from jaguar_utils.present.mask_sheet import rank_masks
from jaguar_utils.present.report import render_report
from jaguar_utils.present.terminal import summary
from jaguar_utils.study.loading import study_from_data

SCRIPT = "<script>alert(1)</script>"


@pytest.fixture
def few(tmp_path):
    manifest = write_photos(tmp_path / "few", animals=2, encounters=2)
    return edit(manifest, lambda table: table.assign(encounter=table["identity"]))


def read(folder):
    return BeautifulSoup((folder / "report.html").read_bytes(), "html.parser")


def words(element):
    return " ".join(element.text.split())


def commands_for(page, title):
    return [shlex.split(command.text)[1:] for command in page.find("h3", string=title).parent("pre")]


@pytest.mark.slow
@pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on PATH")
def test_it_opens_on_a_phone_with_no_network_nothing_is_cut_off_and_a_name_stays_text(jaguar, manifest, tmp_path):
    from playwright.sync_api import sync_playwright

    edit(manifest, lambda table: table.replace({"cat0": SCRIPT, "cat1": "$^$", "cat2": "=1+1"}))
    models = f"{'long_name_' * 6}=thumbnail,sift"
    assert jaguar("audit", manifest, "--models", models, "--controls", "--out", tmp_path / "out")[0] == 0
    mailed = shutil.move(tmp_path / "out/report.html", tmp_path / "mailed.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-background-networking"])
        page = browser.new_context(offline=True, viewport={"width": 390, "height": 750}).new_page()
        events, requests = [], []
        for kind in ("console", "pageerror", "dialog", "requestfailed"):
            page.on(kind, lambda event: events.append(event))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(mailed.as_uri())
        assert (events, requests, page.locator("script").count()) == ([], [mailed.as_uri()], 0)
        verdict = page.locator(".trust").first.bounding_box()
        assert verdict["y"] + verdict["height"] < 750
        page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert SCRIPT in page.inner_text("body")
        assert (
            page.evaluate(
                "Math.max(...[...document.querySelectorAll('body *')].map(e => e.getBoundingClientRect().right))"
            )
            <= 390
        )
        for photo in (page.locator(".cards button").nth(place) for place in (0, 1)):
            for close in (photo.click, lambda: page.keyboard.press("Escape")):
                photo.click()
                assert photo.bounding_box() == {"x": 0, "y": 0, "width": 390, "height": 750}
                close()
                assert photo.bounding_box()["width"] < 390 / 2


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    """An audit of a coat reader, a scene reader and noise, on ten animals that each keep to one scene."""
    folder = tmp_path_factory.mktemp("measured")
    edit(write_photos(folder / "photos", animals=10, burst=1, scene="animal"), lambda table: table.drop(columns="site"))
    (folder / "study.yml").write_text("data: photos\nframe_size: 96\nresamples: 200\ninfer_sides: false")
    models = {
        "coat": lambda frames: frames[:, 30:66:6, 26:70:4].reshape(len(frames), -1) - 128.0,
        "scene": lambda frames: frames[:, 2, 4::8].reshape(len(frames), -1) - 128.0,
        "noise": lambda frames: [np.random.default_rng(int(frame.sum())).normal(size=8) for frame in frames],
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAGUAR_CACHE", str(folder / "store"))
        return run_audit(lab.load_study(folder / "study.yml"), True, models)


def rendered(result):
    html = render_report(result, rank_masks(result.photos), Commands(result, Path("out"), Path("out")), [])
    return BeautifulSoup(html, "html.parser")


def test_it_opens_with_the_answers_that_the_terminal_prints(measured):
    page, printed = rendered(measured), " ".join(summary(measured, Path("out"), []).split())
    opening = " ".join(map(words, page.select(".trust, .summary")))
    for sentence in (
        "coat is best on the animal alone, with bursts left out, and its lead is more than noise.",
        "coat: Use it. It is untested at a new camera.",
        "scene: Do not use it: too much of its matching comes from the place.",
        "Would it notice a new animal? No. The place would mislead it.",
        "noise: Do not use it: it cannot tell these animals apart.",
        "What next? Use coat instead.",
    ):
        assert sentence in opening and sentence in printed
    rows = [[cell.text for cell in row("td")] for row in page.select(".summary tbody tr")]
    assert (rows[0], rows[-1]) == (["coat", "100%", "100%", "100%", "yes"], ["by chance", "8%", "8%", "8%", ""])
    to_quote = [words(item) for item in page.find(id="quote").find_next("ul")("li")]
    assert ["BG/FG is" in text for text in to_quote] == [True, False, False]
    assert all("The top match is right" in text for text in to_quote)
    assert [why.b.text for why in page.select(".wide figcaption")] == ["Why they matched"] * 2  # only noise errs
    for table in (*page.select(".chart"), *(table for table in page("table") if table.th.text.lower() == "model")):
        assert [name.text for name in table.select(".model > b, td.name")][:3] == ["coat", "scene", "noise"]
    assert [link["href"] for link in page.select("a[href^='#']") if not page.find(id=link["href"][1:])] == []


def test_no_figure_is_empty_and_no_markup_shows(measured):
    assert not re.findall(r"\bnan\b|-0\.0+\b|<code>|`|\{", words(rendered(measured).body))


@pytest.mark.slow
def test_a_crop_is_called_one_and_the_whole_frame_is_measured_too(tmp_path):
    """The scene is the animal's own only far from it, where a crop does not reach."""
    manifest = write_photos(tmp_path / "wide", encounters=2, burst=1)
    Image.fromarray(np.pad(body(), 48)).save(manifest.with_name("mask.png"))
    for file in manifest.parent.glob("?-*.png"):
        far = 40 + 50 * int(file.name[0])
        Image.fromarray(np.pad(Image.open(file), [(48, 48), (48, 48), (0, 0)], constant_values=far)).save(file)
    study = study_from_data(manifest, crop_to_animal=True, resamples=100, frame_size=96)
    corner = {"corner": lambda frames: np.eye(256)[frames[:, 0, 0, 0]]}
    row = audit(study, corner, out=tmp_path / "out").iloc[0]
    assert (row["n_cropped"], row["map_uncropped"], row["map_full"] < 0.5) == (8, 1, True)
    page = read(tmp_path / "out")
    assert "whole photo" not in page.text.lower()
    assert "Uncropped" in [heading.text for heading in page.select(".summary th")]


@pytest.mark.slow
def test_a_mask_is_corrected_by_the_report_s_own_commands(jaguar, manifest, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    right = audit(manifest, "thumbnail")
    Image.fromarray(~body()).save("photos/inverted.png")
    edit(manifest, lambda table: table.assign(mask=table["mask"].mask(table.index == 0, "inverted.png")))
    assert "Fix the doubtful masks" in jaguar("audit", "photos", "--models", "thumbnail", "--out", "my audit")[1]
    assert pd.read_csv("my audit/diagnostics.csv")["map_foreground"][0] < right["map_foreground"][0]
    write, again = commands_for(read(Path("my audit")), "Fix the doubtful masks")
    sheet = BeautifulSoup(Path("my audit/masks.html").read_bytes(), "html.parser")
    assert (sheet.a["href"], sheet.figure.pre.text) == ("report.html", "--exclude 0-0-0.png")
    assert [shlex.split(box.text)[1:] for box in sheet.select("ol pre")] == [write, again]
    assert jaguar(*write)[0] == 0
    Image.fromarray(body()).save("my audit/corrected-masks/0-0-0.png")
    status, printed = jaguar(*again)
    assert (status, "Fix the doubtful masks" in printed) == (0, False)
    assert pd.read_csv("my audit/diagnostics.csv")["bg_fg"].tolist() == pytest.approx(right["bg_fg"].tolist(), rel=1e-5)
    assert "1 came from our own corrections" in Path("my audit/methods.md").read_text("utf-8")


@pytest.mark.slow
def test_a_banner_is_cropped_by_the_report_s_own_command_and_is_mentioned_once(jaguar, few, tmp_path, monkeypatch):
    for file in few.parent.glob("?-*.png"):
        pixels = np.array(Image.open(file))
        pixels[-8:], pixels[-6:-3, 4:40:3] = 0, 255
        Image.fromarray(pixels).save(file)
    audit(study_from_data(few, banner_bottom=0), {"<b>mine": "thumbnail"}, out=tmp_path / "out")
    page = read(tmp_path / "out")
    assert (page.select_one("section.verdict h3").text, page.text.count("There seems to be")) == ("<b>mine", 1)
    monkeypatch.chdir(tmp_path / "out")
    status, printed = jaguar(*commands_for(page, "Crop the camera's banner")[0])
    assert (status, "seems to be" in printed, "banner was cropped" in printed, "<b>mine" in printed) == (
        0,
        False,
        True,
        True,
    )


@pytest.mark.slow
def test_matching_within_a_flank_is_advised_and_its_command_uses_one_side(jaguar, measured, manifest, tmp_path):
    left, _ = commands_for(rendered(measured), "Match within a flank")
    assert left[left.index("--side") + 1] == "left"
    assert jaguar("audit", manifest, "--models", "thumbnail", "--side", "Left", "--out", tmp_path / "out")[0] == 0
    assert pd.read_csv(tmp_path / "out/photos.csv")["side"].tolist() == ["left"] * 16


@pytest.mark.slow
def test_no_page_names_a_folder_of_this_machine_and_a_night_frame_can_be_seen(jaguar, few, tmp_path):
    for run in "ab":
        (tmp_path / run).mkdir()
        (tmp_path / run / "model.py").write_text("def embed(frames):\n    return frames[:, 200, ::40, 0]")
    for file in few.parent.glob("?-*.png"):
        Image.fromarray(np.array(Image.open(file)) // 12).save(file)
    edit(few, lambda table: table.assign(path=[str(few.with_name(name)) for name in ["IMG_9.png", *table["path"][1:]]]))
    models = ",".join(f"{tmp_path / run}/model.py:embed" for run in "ab")
    assert jaguar("audit", few, "--models", models, "--skip-bad", "--out", tmp_path / "out")[0] == 0
    shared = [*(tmp_path / "out").glob("*.html"), *(tmp_path / "out/tables").iterdir(), tmp_path / "out/methods.md"]
    assert [file.name for file in shared if tmp_path.name in file.read_text("utf-8")] == []
    page = read(tmp_path / "out")
    assert [name.text for name in page.select("section.verdict h3")] == [
        "model #1/model.py:embed",
        "model #2/model.py:embed",
    ]
    assert all(
        np.mean(Image.open(io.BytesIO(base64.b64decode(card.img["src"][23:])))) > 60
        for card in page("figure")
        if "brightened" in card.text
    )
    assert "brightened" in page.text and "IMG_9.png" in page.text


@pytest.mark.slow
def test_a_wrong_label_heads_the_suspects_and_is_shown_beside_the_animal_that_it_resembles(manifest, tmp_path):
    edit(manifest, lambda table: table.assign(identity=table["identity"].mask(table.index == 9, "cat3")))
    audit(manifest, "thumbnail", out=tmp_path / "out")
    first = pd.read_csv(tmp_path / "out/suspects.csv").iloc[0].drop("score").tolist()
    assert first == ["1-0-1.png", "cat3", "cat1", "1-0-0.png"]
    page = read(tmp_path / "out")
    roles = [role.text.split(" (")[0] for role in page.select_one("#labels .cards")("b")]
    assert roles == ["Another photo of “cat3”", "In doubt: labelled “cat3”", "A photo of “cat1”"]
    names = [re.search(r"\d-\d-\d", caption.text)[0] for caption in page.select_one("#labels .cards")("figcaption")]
    labels = pd.read_csv(manifest).set_index("path").loc[[f"{name}.png" for name in names]]
    assert (labels["side"].nunique(), labels["encounter"].nunique()) == (1, 3)  # one flank, and no burst
    assert "Check some labels" in page.select_one(".summary").text
    assert set(re.findall(r"(\d+) most doubtful label", page.text)) == {str(len(page.select(".suspect")))}


@pytest.mark.slow
def test_pasted_corrections_add_up_though_the_page_hides_the_names_and_no_file_of_the_user_s_changes(
    jaguar, manifest, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for file in manifest.parent.glob("?-*.png"):
        file.rename(file.with_name(f"Lake, it's a=b {file.name}"))
    edit(
        manifest,
        lambda table: table.assign(
            path="Lake, it's a=b " + table["path"], site="Marsh", identity="Marsh " + table["identity"]
        ),
    )
    truth = pd.read_csv(manifest)["identity"]
    edit(manifest, lambda table: table.assign(identity=truth.mask(truth.index.isin([1, 9]), "Marsh cat3")))
    before = manifest.read_bytes()
    jaguar("audit", "photos", "--models", "thumbnail", "--out", "out")
    page = read(Path("out"))
    assert "Lake" not in page.text and "Marsh" not in page.text
    option = BeautifulSoup(Path("out/masks.html").read_bytes(), "html.parser")("figure")[-1].pre.text
    first, second = (shlex.split(box.text)[1:] for box in page.select(".suspect pre")[:2])
    assert (jaguar(*first, *shlex.split(option))[0], jaguar(*second)[0]) == (0, 0)
    used = pd.read_csv("out/photos.csv")
    assert len(used) == 31
    assert (used["identity"].str[-1] == used["path"].str[-9]).all()
    assert "We corrected the identity of 2 photos." in Path("out/methods.md").read_text("utf-8")
    assert manifest.read_bytes() == before


@pytest.mark.slow
def test_the_photos_that_were_used_are_a_manifest_that_gives_the_same_results(manifest, tmp_path):
    first = audit(edit(manifest, lambda table: table.drop(columns="encounter")), "thumbnail", out=tmp_path / "out")
    used = pd.read_csv(tmp_path / "out/photos.csv", keep_default_na=False)
    assert {*map(tuple, used[["side_source", "encounter_source", "mask_flag"]].to_numpy())} == {
        ("given", "inferred", "")
    }
    edit(tmp_path / "out/photos.csv", lambda table: table.assign(date="2024-06-01"))  # which were not used to infer
    pd.testing.assert_frame_equal(audit(tmp_path / "out/photos.csv", "thumbnail"), first)


@pytest.mark.slow
def test_a_second_audit_replaces_the_first_s_tables_whose_names_read_back_as_they_were(few, tmp_path):
    audit(few, "thumbnail,vlad", out=tmp_path / "out")
    edit(few, lambda table: table.replace({"cat0": "-a", "cat1": "=F3"}).assign(bbox="-1 0 97 64"))
    assert (tmp_path / "out/tables/comparisons_paper.tex").exists()
    audit(few, "thumbnail", out=tmp_path / "out")
    again = lab.open_photos(study_from_data(tmp_path / "out/photos.csv")).table
    assert ({*again["identity"]}, {*again["bbox"]}) == ({"-a", "=F3"}, {"-1 0 97 64"})
    assert not (tmp_path / "out/tables/comparisons_paper.tex").exists()


def test_the_most_confident_mistakes_come_first_once_each_and_obey_the_protocol():
    labels = pd.DataFrame({"identity": list("aaabbc"), "encounter": list("112345"), "site": ""})
    place = np.array([0, 0.1, 10, 3, 3.5, 1])
    protocol = lab.protocols(labels)["cross_encounter"]
    found = confident_mistakes(-np.abs(place[:, None] - place), protocol.identities, protocol.exclude)
    assert found[["query", "wrong", "right", "wrong_ahead"]].to_numpy().tolist() == [[1, 5, 2, 3], [2, 4, 1, 3]]


@pytest.mark.slow
def test_its_settings_repeat_it_from_another_folder(jaguar, few, tmp_path, monkeypatch):
    monkeypatch.chdir(few.parent)
    Path("model.py").write_text("def embed(frames):\n    return frames[:, 200, ::40, 0]")
    Path("odd.yml").write_text("data: .\nresamples: 100\nname: 'no: #1'\ndilation: 2\nequalise: true")
    options = "--models", "mine=model.py:embed", "--exclude", "0-0-0", "--banner-top", "10%", "--controls"
    jaguar("audit", "odd.yml", *options, "--out", tmp_path / "out")
    monkeypatch.chdir(tmp_path / "out")
    first = Path("report.html").read_bytes()
    Path("diagnostics.csv").unlink()
    assert jaguar(*shlex.split(read(Path()).select_one("#again").text)[1:])[0] == 0
    assert (Path("report.html").read_bytes() == first, Path("diagnostics.csv").exists()) == (True, True)


@pytest.mark.slow
def test_blank_backgrounds_and_too_few_animals_give_a_report_that_says_why_it_has_no_verdict(jaguar, few, tmp_path):
    edit(blank_backgrounds(few), lambda table: table.loc[[0, 1, 4], ["path", "identity", "mask"]])
    assert jaguar("audit", few, "--models", "thumbnail,vlad", "--controls", "--out", tmp_path)[0] == 0
    assert set(pd.read_csv(tmp_path / "diagnostics.csv")["relies_on"]) == {"undetermined"}
    page = read(tmp_path)
    assert "Label the encounters" in words(page.select_one(".trust"))
    assert "blank backgrounds" in words(page.select_one(".verdict"))
    assert not re.findall(r"\bnan\b", page.body.text)
    assert "dilation" in [code.text for code in page.select("li code")] and "<code>" not in page.text
