"""No page shows a place. Every folder, site, encounter and telling file name here holds `Zanzibar`."""

import shutil
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from in_process import no_kernel  # noqa: F401
from matplotlib.figure import Figure
from matplotlib.text import Text
from nbformat.v4 import new_code_cell

from helpers import ROOT, edit, write_photos
from jaguar_utils.book.build import execute_all
from jaguar_utils.present.privacy import page_names
from jaguar_utils.study.loading import study_from_data

MODEL = "def embed(frames):\n    return frames[:, 4::40, 4::40, 0].reshape(len(frames), -1) - 128.0"
STUDY = """
data: Zanzibar list.csv
models: Zanzibar north/a long way down/model.py:embed, Zanzibar south/a long way down/model.py:embed, my_reader.py:embed
exclude: [Zanzibar trap 0-0-1]
skip_bad: true
resamples: 20
frame_size: 96
segment_sample: 0
methods: []
infer_sides: false
check_masks: false
"""


@pytest.fixture
def study(tmp_path):
    """Half of the photos are named by absolute paths. One is missing, one is a copy, and one is excluded."""
    folder = tmp_path / "Zanzibar & Tom's onças"
    table = pd.read_csv(write_photos(folder, animals=3, encounters=2))
    paths = []
    for row in table.itertuples():
        name = f"Zanzibar trap {row.path}" if row.Index % 2 else f"IMG_{row.Index}.png"
        (file := folder / f"Zanzibar river {row.Index // 2}/{name}").parent.mkdir(exist_ok=True)
        (folder / row.path).rename(file)
        paths.append(str(file if row.Index < 6 else file.relative_to(folder)))
    (folder / paths[3]).unlink()
    shutil.copy(folder / paths[4], folder / paths[7])
    labels = {name: f"Zanzibar_{name}_" + table[name] for name in ("site", "encounter")}
    table = table.assign(path=paths, **labels).replace({"identity": {"cat0": "Zanzibar_site_s0-0_F3"}})
    table.to_csv(folder / "Zanzibar list.csv", index=False)
    for name in ("Zanzibar north/a long way down/model.py", "Zanzibar south/a long way down/model.py", "my_reader.py"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(MODEL)
    (folder / "Zanzibar.yml").write_text(STUDY)
    return folder / "Zanzibar.yml"


@pytest.fixture
def drawn(monkeypatch):
    """The text of each figure as it is saved, since a picture cannot be searched."""
    texts = []

    def save(figure, buffer, **options):
        figure.draw_without_rendering()
        texts.extend(text.get_text() for text in figure.findobj(Text))
        buffer.write(str(len(texts)).encode())

    monkeypatch.setattr(Figure, "savefig", save)
    return texts


def telling(texts):
    """A name may have been cut short at its start."""
    return [line[:200] for text in texts for line in text.splitlines() if "zibar" in line or "pytest-" in line]


@pytest.mark.slow
@pytest.mark.cold_store
def test_an_audit_s_pages_show_no_place_unless_asked_and_the_private_files_do(jaguar, study, drawn, monkeypatch):
    monkeypatch.chdir(study.parent)
    out = Path("Zanzibar audit")
    status, printed = jaguar("audit", study, "--out", out)
    assert (status, "Zanzibar trap" in printed) == (0, True), printed
    assert jaguar("masks", study, "--out", out / "masks")[0] == 0
    shared = [file.read_text("utf-8") for kind in ("html", "md", "tex", "bib") for file in out.rglob(f"*.{kind}")]
    assert (telling(shared + drawn), len(drawn) > 50) == ([], True)

    sheet = (out / "masks.html").read_text("utf-8")
    shown_as = pd.read_csv(out / "page-names.csv", index_col="name")["shown_as"]
    assert "IMG_8.png" in sheet and shown_as["Zanzibar river 4/Zanzibar trap 2-0-1.png"] in sheet
    listed = pd.read_csv(out / "masks/masks.csv")
    assert all(name in (out / "masks/masks.html").read_text("utf-8") for name in listed["shown_as"])
    assert "Zanzibar_site" in (out / "photos.csv").read_text("utf-8")

    assert jaguar("audit", study, "--out", out, "--show-places")[0] == 0
    assert "Zanzibar trap 2-0-1.png" in (out / "masks.html").read_text("utf-8")
    assert not (out / "page-names.csv").exists()


@pytest.mark.slow
@pytest.mark.usefixtures("no_kernel")
def test_the_book_s_pages_show_no_place(study, drawn, tmp_path, monkeypatch):
    book = tmp_path / "Zanzibar book"
    shutil.copytree(ROOT / "notebooks", book / "notebooks")
    own = nbformat.read(book / "notebooks/data.ipynb", 4)
    code = """
models = lab.load_models(settings)
table = pd.DataFrame({"model": [model.name for model in models], "kind": "supplied", "x": [1, 2, 3]})
page.figure(lab.model_scatter_plot(table, "x", "x", ("x", "y")), f"Of {models[0].name}.")
page.table(labels, "everything", "Every column.")
page.say(*lab.model_notes(settings, models, photos), *photos.notes)
lab.explore_layout(np.eye(len(photos), 2), lab.Pictures(photos, lab.draw_outline), models[2].name)
"""
    own.cells.append(new_code_cell(code))
    nbformat.write(own, book / "notebooks/data.ipynb")
    (book / "book").mkdir()
    shutil.copy(ROOT / "_config.yml", book)
    chapters = "".join(f"  - file: chapters/{name}\n" for name in ("data", "masks"))
    (book / "book/_toc.yml").write_text(f"format: jb-book\nroot: intro\nchapters:\n{chapters}")
    monkeypatch.chdir(book)
    banner = execute_all(study, book / "book/chapters")
    pages = [file.read_text("utf-8") for kind in ("ipynb", "html") for file in book.glob(f"book/chapters/*.{kind}")]
    assert (telling([banner, *pages, *drawn]), len(pages), "IMG_8.png" in "".join(pages)) == ([], 5, True)


def shown(tmp_path, paths, **columns):
    manifest = write_photos(tmp_path / "photos", animals=1, encounters=len(paths), burst=1)
    edit(manifest, lambda table: table[["identity"]].assign(path=paths, **columns))
    return page_names(study_from_data(manifest))


def test_a_photo_keeps_as_much_of_its_name_as_plainly_says_nothing(tmp_path):
    expected = {
        "Rio Negro/Luna/left/IMG_0001.JPG": "Luna/left/IMG_0001.JPG",
        "Rio Negro/Luna_07.jpg": "Luna_07.jpg",
        "a/DSC_2.jpg": "photo #3/DSC_2.jpg",
        "b/DSC_2.jpg": "photo #4/DSC_2.jpg",
        "c/04_20240601.jpg": "photo #5",
        "d/-17.2345_-56.1234.jpg": "photo #6",
        "e/CT9_0001.jpg": "photo #7",
    }
    names = shown(tmp_path, list(expected), identity="Luna", site="04")
    assert names.hide(list(expected)) == list(expected.values())


def test_a_label_that_is_a_number_or_one_of_our_words_does_not_spoil_a_sentence(tmp_path):
    names = shown(tmp_path, ["1.jpg", "2.jpg", "3.jpg", "4.jpg"], site=["other", "1.0", "12", "Rio Negro"])
    sentence = "The other 12 have a BG/FG of 1.0, by timm/resnet18 (https://example.org/a/b)"
    assert names.hide(f"{sentence}, at Rio Negro and in /srv/cats/x.") == f"{sentence}, at #1 and in …"


def test_a_model_s_label_is_shown_and_its_path_is_not(manifest, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("runs/v2", "lynxnet", "Zanzibar"):
        Path(folder).mkdir(parents=True)
    names = page_names(study_from_data(manifest, models="v2=runs/v2,lynxnet=./lynxnet,./Zanzibar"))
    assert names.hide(["v2", "lynxnet", "runs/v2", "Zanzibar"]) == ["v2", "lynxnet", "v2", "model #3"]


def test_a_station_is_hidden_even_if_only_unidentified_photos_are_from_it(tmp_path):
    stations = ["Zanzibar", "Bahia", "Bahia", "Cerro", "Cerro", "Cerro"]
    paths = [f"{station}__2024-06-0{day + 1}__10-00-00.jpg" for day, station in enumerate(stations)]
    assert shown(tmp_path, paths, identity=["unknown", *"ababa"]).hide("Zanzibar, Bahia") == "#3, #1"


def test_no_site_is_given_a_number_that_is_an_animal_s_name(manifest):
    edit(manifest, lambda table: table.replace({"cat0": "#1", "cat1": "#3"}))
    assert not {"#1", "#3"} & set(page_names(study_from_data(manifest)).shown.values())
