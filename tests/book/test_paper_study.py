"""The paper's study, with nothing changed but the photos' folder and the checkpoints."""

import os
from pathlib import Path

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from hub_server import serving

from helpers import ROOT
from jaguar_utils import lab
from jaguar_utils.auditing import preflight
from jaguar_utils.book.build import execute_all
from jaguar_utils.imaging.inpaint import INPAINTERS
from jaguar_utils.imaging.segment import SEGMENTERS
from jaguar_utils.models.registry import MODELS
from jaguar_utils.runtime.errors import UserError


def rows(page):
    found = BeautifulSoup(Path(f"_build/html/{page}.html").read_bytes(), "html.parser").select(".results tbody tr")
    return [[cell.text for cell in row("td")] for row in found]


@pytest.mark.slow
@pytest.mark.real_dinov2
def test_a_stand_in_goes_through_every_chapter_and_gives_a_valid_submission(
    project, manifest, tmp_path, jaguar, jupyter_book, no_kernel
):
    from stand_in import write_stand_in

    study = write_stand_in(tmp_path / "stand-in", manifest)
    execute_all(study, project / "book/chapters")  # here, or each chapter's kernel would import torch and diffusers
    status, log = jupyter_book(study)
    assert (status, "Executing" in log) == (0, False), log

    published = {row[1]: row[2:] for row in rows("figures")}
    assert published["Labelled photos"] == ["1,895", "24", "context"]
    assert published["Test photos"] == ["371", "8", "context"]
    assert published["Models on both axes"] == ["15", "15", "context"]
    assert published["Inpainter"][:2] == ["FLUX.1-Fill", "flux-fill"]
    assert [row[1] for row in published.values() if row[1].startswith("not")] == []
    assert [row[2] for row in rows("status") if len(row) == 4] == ["from a local folder"] * 17
    assert published["CMC@1 of the tail after training, %"][2:] == ["context"]
    rare = BeautifulSoup(Path("_build/html/chapters/rare_animals.html").read_bytes(), "html.parser")
    assert all(any("is leaky" in part.text for part in rare.select(kind)) for kind in (".finding", ".legend"))
    sweep = Path("_build/html/chapters/frozen_sweep.html").read_text("utf-8")
    assert all(said in sweep for said in ("our reconstruction", "local checkpoints", "inferred encounters"))

    assert jaguar("submit", study, "--model", "miewid-msv2")[0] == 0
    written, sample = pd.read_csv("submission.csv"), pd.read_csv(study.parent / "kaggle/sample_submission.csv")
    assert (list(written), list(written["row_id"])) == (list(sample), list(sample["row_id"]))
    assert written["similarity"].between(0, 1).all()


@pytest.mark.slow
def test_with_no_accounts_the_build_lists_all_that_is_missing_and_fetches_nothing(
    project, tmp_path, monkeypatch, jupyter_book
):
    with serving(tmp_path, monkeypatch) as hub:
        for gated in (SEGMENTERS["sam3"].source, INPAINTERS["flux-fill"].source):
            hub.folder(gated)
            hub.gated.add(gated)
        bare = {name: value for name, value in os.environ.items() if not name.startswith(("KAGGLE", "HF_", "XDG_"))}
        bare |= {"HOME": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}"}
        status, log = jupyter_book("paper", environment=bare | {"CUDA_VISIBLE_DEVICES": ""})
    assert (status, "Traceback" in log, hub.downloads) == (2, False, [])
    fixes = ["KAGGLE_API_TOKEN", "jaguar-re-id/rules", "CUDA GPU", "allow_missing_models"]
    fixes += [f"https://huggingface.co/{gated}" for gated in hub.gated]
    assert [said for said in (*fixes, *lab.load_study("paper").models) if said not in log] == []


@pytest.mark.slow
def test_a_model_is_left_out_only_if_the_study_allows_it_and_the_chapter_says_why(
    manifest, tmp_path, jaguar, no_kernel
):
    study = manifest.with_name("study.yml")
    text = "data: manifest.csv\nmodels: thumbnail, swin-base\ncheckpoints: {swin-base: nowhere}\nresamples: 10\n"
    study.write_text(text)
    assert jaguar("run", "statistics", "--study", study, "--out", tmp_path)[0] == 2
    study.write_text(f"{text}allow_missing_models: true")
    assert jaguar("run", "statistics", "--study", study, "--out", tmp_path)[0] == 0
    assert pd.read_csv(tmp_path / "statistics.axes.csv")["model"].tolist() == ["thumbnail"]
    assert "swin-base is left out" in (tmp_path / "statistics.ipynb").read_text("utf-8")


def test_a_checkpoint_under_a_mistyped_name_is_not_ignored():
    with pytest.raises(UserError, match="Did you mean 'sam3'"):
        preflight.require(lab.load_study(checkpoints={"sam-3": "."}), "checkpoints")


def test_the_status_page_speaks_of_every_part_and_the_guide_of_every_setting():
    status, guide = ((ROOT / "book" / page).read_text("utf-8") for page in ("status.md", "guide/reference/studies.md"))
    assert [name for name in (*SEGMENTERS, *INPAINTERS, *MODELS) if f"`{name}`" not in status] == []
    assert [name for name in type(lab.load_study()).model_fields if f"`{name}`" not in guide] == []
