import re
import shutil
import subprocess
import warnings

import pandas as pd
import pytest
from matplotlib import font_manager
from pybtex.database import parse_file

from helpers import edit, write_photos
from jaguar_utils import audit, lab
from jaguar_utils.present import style

NAMES = ["[100%_&#$] {a}~^\\<b>", "雪豹 é"]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("thesis")
    edit(
        write_photos(folder / "photos", animals=3, burst=1),
        lambda table: table.assign(site="", encounter=table["identity"]),
    )
    (folder / "study.yml").write_text("data: photos\nresamples: 100\ninfer_sides: false\nbanner_top: 5%")
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        patch.setenv("JAGUAR_CACHE", str(folder / "store"))
        audit(folder / "study.yml", dict(zip(NAMES, ("thumbnail", "vlad"), strict=True)), out=folder / "out")
    return folder / "out"


def test_figures_are_vectors_with_no_type_3_font_and_name_their_protocol(out):
    names = [f"{plot}_paper.{kind}" for plot in ("bg_fg", "mirror") for kind in ("pdf", "svg")]
    assert sorted(file.name for file in (out / "figures").iterdir()) == names
    pdf, svg = ((out / f"figures/bg_fg_paper.{kind}").read_bytes() for kind in ("pdf", "svg"))
    assert (b"/Type3" in pdf, b"/FontFile2" in pdf, b"/Subtype /Image" in pdf, b"<image" in svg) == (
        False,
        True,
        False,
        False,
    )
    assert b"With all photos, bursts included (paper)" in svg


def test_a_table_has_the_figures_of_the_csv(out):
    row = pd.read_csv(out / "diagnostics.csv").iloc[0]
    cell = "${map_foreground:.2f}$ [${map_foreground_low:.2f}$, ${map_foreground_high:.2f}$]".format(**row)
    assert cell in (out / "tables/background_paper.tex").read_text("utf-8")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no pdflatex on PATH")
def test_the_tables_compile_with_no_package_and_fit_the_page(out):
    inputs = "".join(f"\\input{{tables/{file.name}}}\n" for file in (out / "tables").iterdir())
    (out / "all.tex").write_text(f"\\documentclass{{article}}\\begin{{document}}\n{inputs}\\end{{document}}")
    ended = subprocess.run(["pdflatex", "-halt-on-error", "all.tex"], cwd=out, capture_output=True, text=True, input="")
    assert (ended.returncode, "in paragraph at lines 5--" in ended.stdout) == (0, False), ended.stdout


def test_the_methods_state_and_cite_only_what_was_used(out):
    text, cited = (out / "methods.md").read_text("utf-8"), parse_file(out / "references.bib").entries
    assert {*re.findall(r"@(\w+)", text)} == {*cited} == {"ruedatoicen2026", "lowe2004", "vlfeat", "oquab2023"}
    assert all(said in text for said in ("12 photos of 3 animals", "5% at the top", "paired differences"))
    assert not re.findall("sam2|sam-vit|model-labelled|inferred|encounter|site|As a control|Holm|FLUX", text)


def test_a_character_that_no_font_has_is_not_drawn_as_a_box(monkeypatch):
    monkeypatch.setattr(
        "matplotlib.font_manager.fontManager.ttflist",
        [f for f in font_manager.fontManager.ttflist if "DejaVu" in f.name],
    )
    figure = lab.flank_bars(pd.DataFrame({"identity": ["雪", "é"], "left": 1, "right": 1, "unknown": 0}))
    with warnings.catch_warnings(action="error"):
        style.save_figure(figure, "Study: 豹")
    assert [label.get_text() for label in figure.axes[0].get_xticklabels()] == ["(U+96EA)", "é"]
