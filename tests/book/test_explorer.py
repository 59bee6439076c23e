"""The embedding chapter as a reader meets it: built, opened from a file with no network, and used with the mouse."""

import base64
import io

import numpy as np
import pytest
from bs4 import BeautifulSoup
from matplotlib.path import Path as Polygon
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from helpers import CHROMIUM
from jaguar_utils import lab
from jaguar_utils.present.privacy import page_names

# Where the plot's frame is on the screen, and which part of the plane it shows. The points are not asked for.
FRAME = """() => {
    const [plot] = Bokeh.index.roots, canvas = plot.canvas_view.el.getBoundingClientRect(), box = plot.frame.bbox;
    const { x_range: x, y_range: y } = plot.model;
    return [[canvas.x + box.left, canvas.y + box.bottom], [canvas.x + box.right, canvas.y + box.top],
            [x.start, y.start], [x.end, y.end]];
}"""
CARDS = "cards => cards.map(({ children: [image, identity, name] }) => [name.innerText, identity.innerText, image.src])"


def draw(page, corners):
    page.mouse.move(*corners[0])
    page.mouse.down()
    for corner in (corners[0], *corners[1:], corners[0]):
        page.mouse.move(*corner, steps=4)
    page.mouse.up()


def widest_gap(values):
    """A place to cut, with a quarter of the points or more on each side, that is clear of them all."""
    middle = np.sort(values)[len(values) // 4 : -len(values) // 4]
    at = np.diff(middle).argmax()
    return middle[at : at + 2].mean()


def small(image):
    return np.asarray(image.resize((48, 32), Image.Resampling.BOX), dtype=float)


@pytest.mark.slow
@pytest.mark.xdist_group("tiny_book")
@pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on PATH")
def test_a_lasso_shows_exactly_the_photos_inside_it_with_no_network(tiny_book, monkeypatch):
    file, markup, odd_name = tiny_book.html / "chapters/bursts.html", tiny_book.odd_identity, tiny_book.odd_name
    monkeypatch.setenv("JAGUAR_CACHE", tiny_book.store)
    settings = lab.load_study(tiny_book.study)
    model, photos = lab.load_models(settings)[0], lab.open_photos(settings)
    cut_outs = lab.Pictures(photos, lab.variants(settings)["foreground"])
    features = model.embed(cut_outs)
    names = page_names(settings).hide(photos.table["name"].tolist())
    points = lab.umap_layout(model.score(features, features), settings.seed)
    originals = np.array([small(Image.fromarray(cut_outs[index])) for index in range(len(photos))])

    listed = BeautifulSoup(file.read_bytes(), "html.parser").find("td", string="differ").parent
    assert listed.find_previous_sibling() is None
    assert {markup, odd_name, "cat0", "0-0-0.png"} <= {cell.text for cell in listed}

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-background-networking"])
        page = browser.new_context(offline=True, viewport={"width": 1400, "height": 900}).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(file.as_uri())

        def shows(chosen):
            expect(page.locator(".explorer .count")).to_have_text(
                f"{len(chosen)} of {len(photos)} photos", timeout=30_000
            )
            cards = page.locator(".explorer .photo").evaluate_all(CARDS)
            assert sorted(name for name, _, _ in cards) == sorted(names[index] for index in chosen)
            for name, identity, source in cards:
                thumbnail = small(Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))))
                errors = np.abs(originals - thumbnail).mean(axis=(1, 2, 3))
                assert identity == photos.identities[names.index(name)]
                # The frames of a burst differ by less than JPEG does.
                assert errors[names.index(name)] < errors.min() + 0.5 < np.median(errors) - 3

        shows(range(len(photos)))
        expect(page.locator(".explorer .legend")).to_contain_text("Study: <i>tiny</i> $^$")
        page.locator(".explorer").evaluate("part => part.scrollIntoView({ block: 'center', behavior: 'instant' })")
        page.wait_for_function("Bokeh.index.roots[0].is_idle")
        low, high, start, end = np.array(page.evaluate(FRAME))
        on_screen = low + (points - start) / (end - start) * (high - low)
        (left, bottom), (right, top) = low + np.array([2, -2]), high + np.array([-2, 2])
        x, y = map(widest_gap, on_screen.T)

        # Four L shapes, each without one corner, which no bounding box would tell apart. An empty one shows all.
        sizes = set()
        for near, far in ((left, right), (right, left)):
            for first, last in ((top, bottom), (bottom, top)):
                corners = [(near, first), (far, first), (far, y), (x, y), (x, last), (near, last)]
                inside = np.flatnonzero(Polygon(corners).contains_points(on_screen))
                draw(page, corners)
                shows(inside)
                sizes.add(len(inside))
                draw(page, [(left, top), (left + 8, top), (left, top + 8)])
                shows(range(len(photos)))
        assert 0 < min(sizes) < len(photos)

        page.locator(".explorer select").select_option(label=markup)
        shows([names.index(odd_name)])
        page.mouse.move(*on_screen[names.index(odd_name)], steps=2)
        expect(page.locator(".bk-tooltip-content").filter(has_text=f"{markup}: {odd_name}")).to_be_visible()
        page.locator(".explorer .bk-tool-icon-reset").click()
        shows(range(len(photos)))
        assert page.evaluate("window.ran") is None
        assert [url for url in requests if not url.startswith(("file:", "data:"))] == []
        browser.close()
