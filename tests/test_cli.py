import re
import subprocess
import sys

import nbformat
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from helpers import ROOT, edit, write_photos
from jaguar_utils import audit
from jaguar_utils.cli.options import METHOD_NAMES
from jaguar_utils.study.training import METHODS


@pytest.fixture
def few(tmp_path):
    return write_photos(tmp_path / "photos", animals=2, encounters=2)


@pytest.fixture
def own_book(tmp_path, monkeypatch):
    """The least that makes the working folder a book, whose chapters and demo rows are then used."""
    monkeypatch.chdir(tmp_path)
    for name, text in {"_config.yml": "title: Mine", "book/_toc.yml": "root: intro", "notebooks/.keep": ""}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


def test_check_says_what_was_read(jaguar, manifest):
    status, printed = jaguar("check", manifest)
    assert status == 0
    for line in ("32  photos", "4  identities", "16  encounters", "Protocols: paper, cross_encounter, cross_site"):
        assert line in printed
    assert ("yes  cross-flank mAP" in printed, "no  a verdict" in printed) == (True, True)
    assert printed.endswith("No faults.\n")


def test_help_loads_no_heavy_library_and_lists_every_method():
    code = "import sys, jaguar_utils.cli; sys.exit(bool({'pydantic', 'numpy', 'pandas'} & {*sys.modules}))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
    assert METHOD_NAMES.split(", ") == list(METHODS)


def test_check_does_not_load_torch(few):
    code = (
        "import sys; from jaguar_utils.cli import check; check.command(sys.argv[1]); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, few], capture_output=True).returncode == 0


@pytest.mark.slow
def test_audit_writes_the_function_s_table_and_a_report_that_needs_no_network_and_runs_no_name(jaguar, few, tmp_path):
    name = "<script>$^$.png"
    (few.parent / "0-0-0.png").rename(few.parent / name)
    edit(few, lambda table: table.replace({"0-0-0.png": name, "cat0": "$^$"}).assign(encounter=table["identity"]))
    flags = "--controls", "--show-places"
    status, printed = jaguar("audit", few, "--models", "thumbnail,sift", "--out", tmp_path / "out", *flags)
    assert (status, (tmp_path / "out/masks.html").exists()) == (0, True)
    written, returned = pd.read_csv(tmp_path / "out/diagnostics.csv"), audit(few, "thumbnail,sift", controls=True)
    pd.testing.assert_frame_equal(written.drop(columns="notes"), returned.drop(columns="notes"), check_dtype=False)
    page = BeautifulSoup((tmp_path / "out/report.html").read_bytes(), "html.parser")
    assert {image["src"][:11] for image in page("img")} == {"data:image/"}
    assert not page("script") and name in page.text
    assert all(f"{returned['cmc_1_full'][0]:.0%}" in text for text in (page.text, printed))
    assert f"{returned['map_inpainted'][0]:.3f}" in page.text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("check nowhere.csv", "nowhere.csv: cannot be read"),
        ("check .", "'photos' is probably not an animal"),
        ("new photos --photos photos", "is not empty"),
        ("new book --photos nowhere", "does not exist"),
        ("audit photos --models resnet81", "There is no model 'resnet81'"),
        ("audit photos --inpainter flux", "must be telea"),
        ("audit photos --models sift --split test", "no row has the split"),
        ("audit photos --out photos/mask.png", "cannot be used as a folder"),
        ("simulate photos", "is not empty"),
        ("simulate new --scene 2", "less than or equal to 1"),
        ("run nothing", "There is no chapter"),
        ("run at", "fits several chapters"),
        ("run data --study lynx", "There is no study 'lynx'"),
        ("run sweep -p resample 10", "Did you mean 'resamples'"),
        ("run sweep -p resamples many", "resamples is 'many'"),
        ("run sweep -p seed false", "seed is 'false'"),
        ("run data -p models sift", "has no parameter 'models'"),
    ],
)
def test_a_mistake_exits_2_with_its_cause(jaguar, few, monkeypatch, words, message):
    monkeypatch.chdir(few.parent.parent)
    status, printed = jaguar(*words.split())
    assert status == 2
    assert message in printed


def test_a_subclass_of_user_error_in_a_chapter_is_a_mistake_and_not_a_crash(jaguar, own_book):
    mistake = "from jaguar_utils.runtime.errors import UserError\nclass Mine(UserError): ...\nraise Mine('Fix row 7.')"
    notebook = nbformat.read(ROOT / "notebooks/data.ipynb", 4)
    parameters = nbformat.v4.new_code_cell('study = "demo"', metadata={"tags": ["parameters"]})
    notebook.cells = [parameters, nbformat.v4.new_code_cell(mistake)]
    nbformat.write(notebook, own_book / "notebooks/mine.ipynb")
    status, printed = jaguar("run", "mine")
    assert (status, printed.splitlines()[-1]) == (2, "Fix row 7.")


def test_the_required_models_are_listed(jaguar):
    names = {line.split()[0] for line in jaguar("models")[1].splitlines() if line}
    assert names >= {"colour-histogram", "sift", "resnet18", "resnet50", "dinov2-small", "vit-base"}


@pytest.mark.slow
def test_simulate_writes_photos_that_the_guide_s_examples_run_on(jaguar, own_book, capsys):
    rows = pd.read_csv(ROOT / "data_manifest.csv", dtype=str)
    rows.groupby("identity").head(2).head(4).to_csv("data_manifest.csv", index=False)
    assert jaguar("simulate", "demo-photos")[0] == 0
    assert [len([*(own_book / "demo-photos" / part).iterdir()]) for part in ("photos", "masks", "plates")] == [4] * 3
    names, guide = {}, (ROOT / "book/guide/how-to/python.md").read_text("utf-8")
    for example in re.findall(r"```python\n(.*?)```", guide, re.DOTALL):
        exec(example, names)
    assert names["table"]["n_queries"][0] == 4
    assert "\n0.75\n" in capsys.readouterr().out
    assert "are simulated" in names["table"].attrs["notes"][0]
    assert names["photos"].label == "Study: demo (simulated photos)"
    assert jaguar("audit", "demo-photos", "--models", "thumbnail")[0] == 0
    assert "Study: demo-photos (simulated photos)" in (own_book / "audit/report.html").read_text("utf-8")


def test_check_names_the_models_that_would_be_left_out_and_never_passes_a_mistyped_one(jaguar, manifest):
    study = manifest.with_name("study.yml")
    common = "data: manifest.csv\nsegment_sample: 0\nmethods: []\nallow_missing_models: true\n"
    study.write_text(f"{common}models: sift, thumbnial")
    status, said = jaguar("check", study)
    assert (status, "Did you mean 'thumbnail'" in said, "allow_missing_models" in said) == (2, True, False)
    study.write_text(common.replace("methods: []", "training: {backbone: resnet81}") + "models: sift")
    assert "There is no model 'resnet81'" in jaguar("check", study)[1]
    study.write_text(f"{common}models: sift, swin-base\ncheckpoints: {{swin-base: nowhere}}")
    status, said = jaguar("check", study)
    assert (status, "swin-base will be left out" in said) == (0, True)


def test_slips_in_giving_a_study_name_their_fix(jaguar, manifest):
    assert f"Write `data: {manifest.parent}`" in jaguar("run", "data", "--study", manifest.parent)[1]
    (study := manifest.with_name("study.yml")).write_text("data: .\nmodels: [shortlist: thumbnail+sift]")
    assert "no space after its colon: shortlist:thumbnail+sift" in jaguar("check", study)[1]
