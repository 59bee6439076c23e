"""The guide's path for a student, by its own commands, and the book that comes of it."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from bs4 import BeautifulSoup

from helpers import ROOT, sorted_into_folders
from jaguar_utils import lab
from jaguar_utils.book.build import execute_all


def blocks_of(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / f"book/guide/{page}.md").read_text("utf-8"), re.DOTALL)


@pytest.mark.slow
@pytest.mark.real_dinov2
def test_the_tutorial_ends_in_a_verdict_and_a_book_about_no_jaguar(manifest, tmp_path, no_kernel):
    sorted_into_folders(manifest, tmp_path / "lynx")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    study = tmp_path / "lynx-book/study.yml"
    for command in blocks_of("tutorial", "sh"):
        if command.startswith("jupyter-book"):  # cheap models in place of the nine
            assert lab.load_study(study).species == "lynx"
            cheap = re.sub(r"  - (dino|resnet|sift|texture).*\n|control_models.*", "", study.read_text("utf-8"))
            study.write_text(f"{cheap}resamples: 100\nsegment_sample: 0\n", "utf-8")
            with contextlib.chdir(study.parent):  # which spares the build a kernel for each chapter
                execute_all(study, study.parent / "book/chapters")
        ended = subprocess.run(command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stderr
        assert "WARNING" not in ended.stderr
    assert pd.read_csv(tmp_path / "audit/diagnostics.csv")["protocol"].tolist() == ["paper", "cross_encounter"]

    built = tmp_path / "lynx-book/_build/html"
    assert len([*built.glob("chapters/*.html")]) == len([*ROOT.glob("notebooks/*.ipynb")]) - 1
    assert all(
        "ends here" in (built / f"chapters/{name}.html").read_text("utf-8") for name in ("mitigation", "rare_animals")
    )
    reference = BeautifulSoup((built / "guide/reference/api.html").read_bytes(), "html.parser")
    assert {name.text for name in reference.select(".sig-name")} >= {"audit", "spearman_bootstrap", *lab.__all__}
    for file in (*built.glob("*.html"), *built.glob("chapters/*.html"), *built.glob("guide/**/*.html")):
        page = BeautifulSoup(file.read_bytes(), "html.parser")
        for code in page.select("code, pre, .citation"):
            code.decompose()
        mentions = re.findall(r".{0,40}\bjaguars?\b(?![-_]).{0,40}", page.get_text(), re.IGNORECASE)
        assert not [text for text in mentions if "asked for" not in text], file
        if file.name not in ("labels.html", "training.html"):  # which say on which animals a method was chosen
            assert not re.findall(r"(?i).{0,40}\b(?:tiger|nyala|zebra).{0,40}", page.get_text()), file


def test_a_new_book_overwrites_nothing_keeps_names_as_text_and_is_no_animal(jaguar, manifest, tmp_path):
    photos = sorted_into_folders(manifest, tmp_path / "a: #1 $data")
    book, species = photos / "book", 'lynx"\nseed: 7'
    assert jaguar("new", book, "--photos", photos, "--species", species)[0] == 0
    study = lab.load_study(book / "study.yml")
    assert (study.data, study.species, study.seed, study.methods) == (photos, species, 0, {})
    (book / "book/figure.png").write_bytes(b"")
    assert len(lab.open_photos(study)) == 32
    (book / "study.yml").write_text("mine")
    assert (jaguar("new", book, "--photos", photos)[0], (book / "study.yml").read_text()) == (2, "mine")


def test_a_new_book_takes_every_setting_of_a_study(jaguar, manifest, tmp_path):
    file = manifest.with_name("lynx.yml")
    manifest.with_name("model.py").write_text("")
    lines = ["data: manifest.csv", "models: [sift, mine=model.py:embed]", "credit: Us", "seed: 3", "dilation: 9"]
    file.write_text("\n".join([*lines, "methods: {triplet: 2}", "training: {epochs: 4}", "exclude: 0-0-0.png"]))
    assert jaguar("new", tmp_path / "book", "--photos", file, "--species", "lynx")[0] == 0
    written = lab.load_study(tmp_path / "book/study.yml")
    assert written.model_dump() == lab.load_study(file, species="lynx").model_dump()
    assert written.training.model_fields_set == {"epochs"}


def test_each_commented_setting_of_a_new_book_can_be_switched_on(jaguar, manifest, tmp_path):
    jaguar("new", tmp_path / "book", "--photos", manifest, "--banner-bottom", "8%")
    file = tmp_path / "book/study.yml"
    file.write_text(re.sub(r"(?m)^#([a-z_]+: )", r"\1", file.read_text("utf-8")), "utf-8")
    study = lab.load_study(file)
    assert (study.banner_bottom, study.masks.name, study.detections.name) == (
        0.08,
        "corrected-masks",
        "megadetector.json",
    )


@pytest.mark.slow
def test_the_examples_of_extending_it_run(manifest, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("study.yml").write_text("data: photos")
    for example in blocks_of("how-to/extending", "python"):
        exec(example, names := {"study": "study.yml"})  # each stands alone
    assert names["cover"] == [0.25] * 32
