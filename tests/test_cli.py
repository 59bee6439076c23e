import re
import subprocess
import sys

import pandas as pd
import pytest
from bs4 import BeautifulSoup

from helpers import ROOT, edit
from jaguar_utils import audit, cli
from jaguar_utils.study import METHODS


def test_check_says_what_was_read(jaguar, manifest):
    status, printed = jaguar("check", manifest)
    assert status == 0
    for line in ("32  photos", "4  identities", "16  encounters", "Protocols: paper, cross_encounter, cross_site"):
        assert line in printed
    assert ("yes  cross-flank mAP" in printed, "no  a verdict" in printed) == (True, True)


def test_help_loads_no_heavy_library_and_lists_every_method():
    code = "import sys, jaguar_utils.cli; sys.exit(bool({'pydantic', 'numpy', 'pandas'} & {*sys.modules}))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
    assert cli.METHODS.split(", ") == list(METHODS)


def test_check_does_not_load_torch(manifest):
    code = "import sys; from jaguar_utils import cli; cli.check(sys.argv[1]); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, manifest], capture_output=True).returncode == 0


def test_audit_writes_the_function_s_table_and_a_report_that_needs_no_network(jaguar, manifest, tmp_path):
    assert jaguar("audit", manifest, "--models", "thumbnail,sift", "--out", tmp_path / "out", "--controls")[0] == 0
    written, returned = pd.read_csv(tmp_path / "out/diagnostics.csv"), audit(manifest, "thumbnail,sift", controls=True)
    pd.testing.assert_frame_equal(written.drop(columns="notes"), returned.drop(columns="notes"), check_dtype=False)
    page = BeautifulSoup((tmp_path / "out/report.html").read_bytes(), "html.parser")
    assert {image["src"][:11] for image in page("img")} == {"data:image/"}
    assert f"{returned['bg_fg'][0]:.3f}" in page.text


def test_a_name_stays_text_in_the_report(jaguar, manifest, tmp_path):
    name = "<script>$^$.png"
    (manifest.parent / "0-0-0.png").rename(manifest.parent / name)
    edit(manifest, lambda table: table.replace({"0-0-0.png": name, "cat0": "$^$"}).head(20).drop(index=range(1, 8)))
    assert jaguar("audit", manifest, "--models", "thumbnail", "--out", tmp_path)[0] == 0
    page = BeautifulSoup((tmp_path / "report.html").read_bytes(), "html.parser")
    assert not page("script")
    assert name in page.text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("check nowhere.csv", "nowhere.csv: cannot be read"),
        ("check .", "'photos' is surely no animal"),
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
def test_a_mistake_exits_2_with_its_cause(jaguar, manifest, monkeypatch, words, message):
    monkeypatch.chdir(manifest.parent.parent)
    status, printed = jaguar(*words.split())
    assert status == 2
    assert message in printed


def test_the_required_models_are_listed(jaguar):
    names = {line.split()[0] for line in jaguar("models")[1].splitlines() if line}
    assert names >= {"colour-histogram", "sift", "resnet18", "resnet50", "dinov2-small", "vit-base"}


def test_simulate_writes_photos_that_the_guide_s_examples_run_on(jaguar, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert jaguar("simulate", "demo-photos")[0] == 0
    assert [len([*(tmp_path / "demo-photos" / part).iterdir()]) for part in ("photos", "masks", "plates")] == [200] * 3
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "book/guide/python.md").read_text("utf-8"), re.DOTALL):
        exec(example, names)
    assert names["table"]["n_queries"][0] == 200
    assert "\n0.75\n" in capsys.readouterr().out
    assert "are simulated" in names["table"].attrs["notes"][0]
    assert names["photos"].label == "Study: demo (simulated photos)"
    assert jaguar("audit", "demo-photos", "--models", "thumbnail")[0] == 0
    assert "Study: demo-photos (simulated photos)" in (tmp_path / "audit/report.html").read_text("utf-8")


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


def test_slips_in_giving_a_study_name_their_mend(jaguar, manifest):
    assert f"Write `data: {manifest.parent}`" in jaguar("run", "data", "--study", manifest.parent)[1]
    (study := manifest.with_name("study.yml")).write_text("data: .\nmodels: [shortlist: thumbnail+sift]")
    assert "no space after its colon: shortlist:thumbnail+sift" in jaguar("check", study)[1]
