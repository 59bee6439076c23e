"""Which models are available, and what a study does about the others."""

import os
import re
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
from tiny_backbone import save_tiny_backbone

from helpers import blocks
from jaguar_utils import audit
from jaguar_utils.auditing.preflight import to_be_left_out
from jaguar_utils.models.checkpoints import HALF, Checkpoint, NetworkSpec, Recipe
from jaguar_utils.models.loading import backbone_checkpoint, load_models, missing_models
from jaguar_utils.models.matchers.base import matcher
from jaguar_utils.models.registry import MODELS, ModelSpec
from jaguar_utils.runtime import hub
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.study.loading import load_study

NETWORKS = {name: spec for name, spec in MODELS.items() if isinstance(spec, NetworkSpec)}


@pytest.fixture
def server(fake_hub):
    """A hub that has resnet18, and asks for an account for dinov3-base."""
    for name in ("resnet18", "dinov3-base"):
        (fake_hub.folder(NETWORKS[name].source) / "model.safetensors").write_text(name)
    fake_hub.gated.add(NETWORKS["dinov3-base"].source)
    return fake_hub


def test_one_record_is_all_that_a_new_network_needs(fake_hub, quick_study, jaguar, monkeypatch):
    save_tiny_backbone(fake_hub.folder("our/network"))
    recipe = Recipe("timm", "test_resnet", 32, HALF, "mean")
    monkeypatch.setitem(MODELS, "ours", NetworkSpec("a new network", "our/network", "MIT", recipe))
    assert re.search(r"(?m)^ours .*a new network", jaguar("models")[1])
    assert "Did you mean 'ours'" in missing_models(load_study(models="ourz"))["ourz"][0]
    row = audit(quick_study, "Ours").iloc[0]
    assert (row["model"], row["kind"], row["map_foreground"] > row["chance_map"]) == ("ours", "pretrained", True)
    assert backbone_checkpoint("ours", {}).recipe == recipe
    (copy,) = load_models(load_study(models="ours", checkpoints={"ours": fake_hub.folder("our/network")}))
    assert (copy.kind, copy.extract([blocks(0)])[0].ndim) == ("supplied", 1)


def test_one_record_is_all_that_a_new_matcher_needs(quick_study, jaguar, monkeypatch):
    def extract(batch):
        return [picture[::8, ::8].astype(int) for picture in batch]

    def load(name, settings):
        return matcher(name, "hand-made", "key", extract, lambda a, b: np.mean(np.abs(a - b) < 12))

    monkeypatch.setitem(MODELS, "pixels", ModelSpec("hand-made", "counts equal pixels", load, pairwise=True))
    assert re.search(r"(?m)^pixels .*counts equal pixels", jaguar("models")[1])
    table = audit(quick_study, "pixels,shortlist:thumbnail+pixels").query("protocol == 'paper'")
    assert table["score"].tolist() == ["matches", "reranked"]
    assert (table["map_foreground"] > table["chance_map"]).all()
    with pytest.raises(UserError, match="'pixels' cannot pick the shortlist"):
        load_models(load_study(models="shortlist:pixels+sift"))


def test_each_model_that_is_not_available_gets_its_cause_and_nothing_is_downloaded(server, tmp_path):
    (server.folder("only/pickle") / "config.json").write_text("{}")
    causes = {
        "dinov3-base": "it is gated",
        "MiewID-msv3": "conservationxlabs/miewid-msv3 cannot be fetched (the hub answers 404)",
        "resnet-18": "Did you mean 'resnet18'",
        "timm:nothing": "no pretrained weights named 'nothing'",
        "timm:resnet34.a1_in1k": "timm/resnet34.a1_in1k cannot be fetched",
        "hf:only/pickle": "it has no model.safetensors",
        "hf:a/b/c": "Write hf:OWNER/NAME",
        "open_clip:ViT-B-16/opnai": "Did you mean 'openai'",
        "open_clip:ViT-B-16": "Write open_clip:ARCH/TAG",
        "open_clip:ViT-B-32/openai": "timm/vit_base_patch32_clip_224.openai cannot be fetched",
        str(tmp_path): "needs config.json",
    }
    missing = missing_models(load_study(models=["resnet18", "sift", *causes, "timm:resnet18.a1_in1k"]))
    assert list(missing) == list(causes)
    for name, (sentence,) in missing.items():
        assert causes[name] in sentence
    assert not server.downloads


def test_a_missing_library_is_named_with_its_fix(server, monkeypatch):
    monkeypatch.setattr(
        "jaguar_utils.runtime.errors.find_spec", lambda module: None if module == "open_clip" else module
    )
    missing = missing_models(load_study(models="clip-vit-b16,open_clip:ViT-B-32/openai,resnet18"))
    assert list(missing) == ["clip-vit-b16", "open_clip:ViT-B-32/openai"]
    assert all("Not installed: open_clip" in first and "pip install" in first for first, *_ in missing.values())


def test_a_silent_hub_makes_a_model_unavailable(server, monkeypatch):
    server.silent = True
    monkeypatch.setattr(hub, "TIMEOUT", 0.2)
    assert "Check its name and the connection" in missing_models(load_study(models="resnet18"))["resnet18"][0]


def test_all_models_wait_for_the_hub_at_once(monkeypatch):
    """Each request is held until all have been made. Made one after another, they would break the barrier."""
    layouts = [2 if spec.recipe.loader == "transformers" else len(spec.weights) for spec in NETWORKS.values()]
    barrier = threading.Barrier(sum(layouts))

    def missing(repository):
        barrier.wait(timeout=120)
        return ["no answer"]

    monkeypatch.setattr(hub.Repository, "cached", lambda repository: None)
    monkeypatch.setattr(hub.Repository, "missing", missing)
    assert missing_models(load_study(models=list(NETWORKS))) == {name: ["no answer"] for name in NETWORKS}


def test_one_error_names_every_missing_model_before_any_download(server):
    with pytest.raises(UserError, match="allow_missing_models: true") as raised:
        load_models(load_study(models="resnet18,dinov3-base,resnet-18,mefem-base"))
    assert [line.split(":")[0] for line in str(raised.value).splitlines()[:-1]] == [
        "dinov3-base",
        "resnet-18",
        "mefem-base",
    ]
    assert not server.downloads


def test_models_that_fail_in_the_same_way_share_a_note_and_a_gated_one_has_its_own(server):
    study = load_study(models="mefem-base,dinov3-base,resnet18,swin-base,miewid-msv3", allow_missing_models=True)
    notes = [note.values for note in to_be_left_out(study)]
    assert [(note["model"], note["problem"].kind, note["others"]) for note in notes] == [
        ("mefem-base", "checkpoint_refused", ["swin-base", "miewid-msv3"]),
        ("dinov3-base", "checkpoint_gated", []),
    ]


def test_a_study_may_go_on_without_a_model_and_says_so(server, capsys):
    names = "thumbnail,dinov3-base,resnet18,shortlist:dinov3-base+sift,shortlist:resnet18+sift"
    models = load_models(load_study(models=names, allow_missing_models=True))
    assert [model.name for model in models] == ["thumbnail", "resnet18", "shortlist:resnet18+sift"]
    assert "Going on without dinov3-base" in capsys.readouterr().err


@pytest.mark.parametrize(
    "typo",
    [
        "resnet-18",
        "timm:nothing",
        "open_clip:ViT-B-16/opnai",
        "./no/folder",
        "shortlist:resnet-18+sift",
        "shortlist:resnet18+sfit",
    ],
)
@pytest.mark.parametrize("allowed", [True, False])
def test_no_study_goes_on_without_a_mistyped_model(server, typo, allowed):
    with pytest.raises(UserError, match=f"^{re.escape(typo)}: ") as raised:
        load_models(load_study(models=["thumbnail", typo], allow_missing_models=allowed))
    assert "allow_missing_models" not in str(raised.value)


def test_no_study_goes_on_without_any_model(server):
    with pytest.raises(UserError, match="None of the study's models"):
        load_models(load_study(models="dinov3-base,mefem-base", allow_missing_models=True))


@pytest.mark.parametrize(
    "change", [{"size": 256}, {"normalisation": HALF}, {"pooling": "class token"}, {"architecture": "resnet18d"}]
)
def test_every_setting_of_a_record_is_in_the_key(tmp_path, change):
    (weights := tmp_path / "model.safetensors").write_text("weights")
    recipe = NETWORKS["resnet18"].recipe
    assert Checkpoint(weights, recipe).key != Checkpoint(weights, replace(recipe, **change)).key


def test_no_published_network_imports_torch_until_it_has_to_embed(tmp_path):
    for file in ("model.safetensors", "config.json", "preprocessor_config.json"):
        (tmp_path / file).write_text("{}")
    script = f"""
import sys
from jaguar_utils.models.loading import load_models
from jaguar_utils.study.loading import load_study
study = load_study(models={list(NETWORKS)!r}, checkpoints={dict.fromkeys(NETWORKS, str(tmp_path))!r})
assert all(model.key for model in load_models(study)) and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})


def test_the_untrained_network_s_file_is_made_again_if_it_is_cut_short(tmp_path):
    whole = (file := backbone_checkpoint("resnet18-untrained", {}).weights).read_bytes()
    file.write_bytes(whole[: len(whole) // 2])
    assert backbone_checkpoint("resnet18-untrained", {}).weights.read_bytes() == whole
    (tmp_path / "plain").touch()
    assert file.stat().st_mode == (tmp_path / "plain").stat().st_mode
