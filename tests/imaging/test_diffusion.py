import json
import shutil
import signal
import subprocess
import sys
import threading
import time
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny_flux import save_tiny_flux, save_tiny_stable_diffusion

from helpers import blocks, body, entries, photos_of
from jaguar_utils import lab
from jaguar_utils.auditing import preflight
from jaguar_utils.imaging import diffusion
from jaguar_utils.imaging.frames import Frame
from jaguar_utils.imaging.inpaint import inpaint, load_inpainter, missing_inpainter
from jaguar_utils.imaging.masks import dilate
from jaguar_utils.runtime import parallel
from jaguar_utils.runtime.devices import free_memory
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.hub import Repository
from jaguar_utils.study.loading import load_study

FRAME = Frame(blocks(0)[3:, 5:], body()[3:, 5:])  # 61 x 91: neither side is a multiple of 16
VAE = "vae/diffusion_pytorch_model.safetensors"
FLUX_BYTES = [2 * parameters for parameters in (11_902_391_360, 4_762_310_656, 123_060_480, 83_819_683)]


@pytest.fixture(scope="module")
def flux(tmp_path_factory):
    return save_tiny_flux(tmp_path_factory.mktemp("flux"))


@pytest.fixture(scope="module")
def stable(tmp_path_factory):
    return save_tiny_stable_diffusion(tmp_path_factory.mktemp("stable"))


@pytest.fixture
def copy(flux, tmp_path):
    return shutil.copytree(flux, tmp_path / "copy")


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)


def study_with(folder, **settings):
    return load_study(**{"inpainter": str(folder), "inpaint_steps": 2, "device": "cpu"} | settings)


def diffuse(pipeline, blanked, hole, seed=0):
    return diffusion.diffusion_fill(pipeline, blanked, hole, seed, load_study().inpaint_prompt, 2)


def fill(folder, frame=FRAME, **settings):
    return inpaint(frame, load_inpainter(study_with(folder, **settings)), 5)


def spy_on(monkeypatch, name):
    """The keywords of each call of a real pipeline."""
    import diffusers

    calls, real = [], getattr(diffusers, name).__call__
    monkeypatch.setattr(getattr(diffusers, name), "__call__", lambda self, **k: calls.append(k) or real(self, **k))
    return calls


def change_vae(folder, value):
    weights = load_file(folder / VAE)
    weights = {name: tensor.clone() for name, tensor in weights.items()}
    weights["decoder.conv_out.bias"][:] = value
    (folder / VAE).unlink()
    save_file(weights, folder / VAE)


@pytest.mark.parametrize("kind", ["flux", "stable"])
def test_a_fill_changes_only_the_hole_whatever_the_coat_and_the_order(kind, request, tmp_path, monkeypatch):
    folder, hole = request.getfixturevalue(kind), dilate(FRAME.mask, 5)
    filled = fill(folder)
    np.testing.assert_array_equal(filled[~hole], FRAME.rgb[~hole])
    assert filled[hole].std() > 5
    monkeypatch.setenv("JAGUAR_CACHE", str(tmp_path))
    fill(folder, Frame(blocks(1), body()))
    repainted = Frame(np.where(hole[..., None], 255 - FRAME.rgb, FRAME.rgb), FRAME.mask)
    np.testing.assert_array_equal(fill(folder, repainted), filled)


def test_flux_is_called_as_its_card_says_on_the_blanked_picture_with_noise_of_its_own(flux, monkeypatch):
    calls, hole = spy_on(monkeypatch, "FluxFillPipeline"), dilate(FRAME.mask, 5)
    inpainter = load_inpainter(study_with("flux-fill", checkpoints={"flux-fill": flux}))
    assert (inpainter.name, inpainter.weights, inpainter.costly) == ("flux-fill", "supplied", True)
    for frame in (FRAME, Frame(blocks(1), body())):
        inpaint(frame, inpainter, 5)
    wanted = {"guidance_scale": 30, "max_sequence_length": 512, "strength": 1, "height": 64, "width": 96}
    assert {name: calls[0][name] for name in wanted} == wanted
    np.testing.assert_array_equal(np.asarray(calls[0]["image"])[:61, :91], FRAME.rgb * ~hole[..., None])
    np.testing.assert_array_equal(np.asarray(calls[0]["mask_image"])[:61, :91], hole * 255)
    assert calls[0]["generator"].initial_seed() != calls[1]["generator"].initial_seed()


def test_a_large_frame_is_shrunk_in_proportion_and_no_black_leaves_the_mask(stable, monkeypatch):
    calls = spy_on(monkeypatch, "StableDiffusionInpaintPipeline")
    mask = np.zeros((150, 600), bool)
    mask[41:149, 101:597] = True
    fill(stable, Frame(np.full((150, 600, 3), 180, np.uint8), mask))
    shown, hole = np.asarray(calls[0]["image"]), np.asarray(calls[0]["mask_image"]) > 0
    assert hole.shape == (64, 256)
    assert (set(shown[~hole].ravel()), set(shown[hole].ravel())) == ({180}, {0})


@pytest.mark.parametrize("trained_side", [128, 16])
def test_the_answer_is_pasted_where_it_belongs(trained_side):
    y, x = np.mgrid[:250, :330]
    scene = np.dstack([y, x * 0.7, np.full_like(y, 99)]).astype(np.uint8)
    pipeline = Mock(spec=["default_sample_size", "maybe_free_model_hooks"], default_sample_size=trained_side)
    pipeline.side_effect = lambda image, **_: SimpleNamespace(images=[np.asarray(image) / 255])
    echoed = diffuse(pipeline, scene, np.zeros(y.shape, bool))
    assert np.abs(echoed.astype(int) - scene).max() <= 2


@pytest.mark.parametrize("change", [{"seed": 1}, {"inpaint_prompt": "a river"}, {"inpaint_steps": 3}])
def test_each_setting_changes_the_fill(flux, change):
    assert (fill(flux) != fill(flux, **change)).any()


def test_the_key_follows_the_weights_and_not_their_place_or_the_device(flux, copy):
    (copy / "flux1-fill-dev.safetensors").write_text("the same weights again")
    assert load_inpainter(study_with(copy, device="cuda")).key == load_inpainter(study_with(flux)).key
    change_vae(copy, 0.5)
    assert (fill(copy) != fill(flux)).any()


@pytest.mark.slow
def test_a_stored_fill_needs_no_torch(flux):
    code = f"""
import sys, numpy as np
from jaguar_utils.imaging.inpaint import Frame, inpaint, load_inpainter
from jaguar_utils.study.loading import load_study
inpainter = load_inpainter(load_study(inpainter={str(flux)!r}, inpaint_steps=2))
filled = inpaint(Frame(np.full((32, 32, 3), 99, np.uint8), np.eye(32, dtype=bool)), inpainter, 5)
print(filled.sum(), "torch" in sys.modules)
"""
    filled = fill(flux, Frame(np.full((32, 32, 3), 99, np.uint8), np.eye(32, dtype=bool)))
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [str(filled.sum()), "False"]


@pytest.mark.parametrize(("bias", "message"), [(float("nan"), "NaN"), (-1000, "black picture")])
def test_a_broken_answer_is_not_a_fill(copy, bias, message):
    change_vae(copy, bias)
    with pytest.raises(UserError, match=message):
        fill(copy)
    assert not entries("fills")


def test_a_safety_checker_s_black_picture_is_not_a_fill(tmp_path):
    with pytest.raises(UserError, match="safety checker"):
        fill(save_tiny_stable_diffusion(tmp_path, censors=True))
    assert not entries("fills")


@pytest.mark.parametrize(
    ("file", "named"),
    [
        ("model_index.json", "model_index.json"),
        (VAE, "vae/"),
        ("tokenizer_2/tokenizer.json", "tokenizer_2/tokenizer.json"),
        ("transformer/diffusion_pytorch_model-00002-of-00002.safetensors", "00002-of-00002"),
    ],
)
def test_an_incomplete_folder_is_named_with_what_it_lacks(copy, file, named):
    assert missing_inpainter(study_with(copy)) == []
    (copy / file).rename((copy / file).with_suffix(".bin"))
    (sentence,) = missing_inpainter(study_with(copy))
    assert str(copy) in sentence
    assert named in sentence
    with pytest.raises(UserError, match=named):
        fill(copy)


def test_a_text_encoder_s_missing_weight_is_not_made_up(copy):
    file = copy / "text_encoder_2/model.safetensors"
    save_file({name: value for name, value in load_file(file).items() if "final_layer_norm" not in name}, file)
    with pytest.raises(UserError, match="weights are missing"):
        fill(copy)


def test_damaged_weights_and_a_checkpoint_s_own_code_are_refused(copy):
    (copy / VAE).write_bytes((copy / VAE).read_bytes()[:100])
    with pytest.raises(UserError, match="cannot be loaded"):
        fill(copy)
    index = json.loads((copy / "model_index.json").read_text())
    (copy / "model_index.json").write_text(json.dumps(index | {"vae": ["mine", "MyVae"]}))
    (copy / "vae/mine.py").write_text("raise SystemExit")
    with pytest.raises(UserError, match="code of its own"):
        fill(copy)


@pytest.fixture
def hub(copy, tmp_path, monkeypatch):
    """A repository that also holds duplicates, a pickle and code. The hub's own filter picks what is downloaded."""
    from huggingface_hub.utils import filter_repo_objects

    for name in ("flux1-fill-dev.safetensors", "ae.safetensors", VAE.replace(".", ".fp16."), "vae/a.bin", "vae/a.py"):
        (copy / name).write_text("unwanted")
    target = tmp_path / "downloaded"

    def download(name, revision, allow_patterns):
        names = [file.relative_to(copy).as_posix() for file in copy.rglob("*.*")]
        for file in filter_repo_objects(names, allow_patterns=allow_patterns):
            (target / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(copy / file, target / file)
        return target

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    monkeypatch.setattr(Repository, "cached", lambda self: None)
    monkeypatch.setattr(Repository, "missing", lambda self, folder=None: [])
    return target


@pytest.mark.parametrize("name", ["flux-fill", "diffusers:owner/name"])
def test_a_download_takes_the_pipeline_s_parts_and_nothing_else(name, hub, flux):
    inpainter = load_inpainter(study_with(name))
    assert (inpainter.weights, hub.exists()) == ("real", False)
    assert inpaint(FRAME, inpainter, 5)[FRAME.mask].any()
    assert {file.relative_to(hub) for file in hub.rglob("*")} == {file.relative_to(flux) for file in flux.rglob("*")}


@pytest.mark.parametrize("parts", ["*", pytest.param("transformer", marks=pytest.mark.slow)])
def test_weights_that_are_published_only_as_fp16_are_used(parts, hub, flux, copy):
    (copy / VAE.replace(".", ".fp16.")).unlink()
    for file in list(copy.glob(f"{parts}/*.safetensors*")):
        if file.suffix == ".json":
            file.with_suffix(".fp16.json").write_text(file.read_text().replace("model-0", "model.fp16-0"))
            file.unlink()
        else:
            file.rename(file.with_name(file.name.replace("model", "model.fp16")))
    np.testing.assert_array_equal(fill("diffusers:owner/name"), fill(flux))
    before = diffusion.pipeline_key(hub)
    next(hub.glob("transformer/*.safetensors")).write_text("other weights")
    assert diffusion.pipeline_key(hub) != before


def test_all_that_flux_lacks_is_listed_and_nothing_is_downloaded(hub, no_gpu, monkeypatch):
    monkeypatch.setattr(Repository, "missing", lambda self, folder=None: [f"{self.name} is gated."])
    monkeypatch.setattr("jaguar_utils.runtime.errors.find_spec", lambda name: None if name == "diffusers" else name)
    gated, libraries, gpu = missing_inpainter(study_with("flux-fill", device="auto"))
    assert gated == "black-forest-labs/FLUX.1-Fill-dev is gated."
    assert "diffusers" in libraries
    assert "device: cpu" in gpu
    assert missing_inpainter(study_with("flux-fill")) == [gated, libraries]
    with pytest.raises(UserError, match="needs a CUDA GPU"):
        fill("flux-fill", device="auto")
    assert not hub.exists()


def test_a_supplied_flux_needs_a_gpu_only_if_the_study_names_one(flux, no_gpu):
    assert missing_inpainter(study_with("flux-fill", checkpoints={"flux-fill": flux}, device="auto")) == []
    with pytest.raises(UserError, match=r"(?s)1 problem.*0 CUDA devices"):
        preflight.require(study_with(flux, device="cuda"), "inpainter")


def test_nothing_is_downloaded_for_a_gpu_that_is_not_there(hub, no_gpu):
    with pytest.raises(UserError, match="0 CUDA devices"):
        fill("flux-fill", device="cuda")
    assert not hub.exists()


@pytest.mark.parametrize(
    ("gibibytes", "call"),
    [(79, "to"), (39, "to"), (31, "enable_model_cpu_offload"), (23.5, "enable_sequential_cpu_offload")],
)
def test_a_card_gets_the_least_offload_that_fits_flux(gibibytes, call, flux, monkeypatch):
    from diffusers import FluxFillPipeline

    parts = [torch.nn.Linear(size // 2, 1, bias=False, device="meta", dtype=torch.bfloat16) for size in FLUX_BYTES]
    pipeline, card = Mock(spec=FluxFillPipeline, components=dict(enumerate(parts))), torch.device("cuda:1")
    monkeypatch.setattr(FluxFillPipeline, "from_pretrained", load := Mock(return_value=pipeline))
    monkeypatch.setattr(diffusion, "pick_device", lambda name: card)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (gibibytes * 2**30, None))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (8, 0))
    diffusion.load_pipeline(flux, "cuda:1")
    name, args, keywords = pipeline.method_calls[-1]
    assert (name, [*args, *keywords.values()], load.call_args.kwargs["dtype"]) == (call, [card], torch.bfloat16)


@pytest.mark.parametrize(("asked", "expected"), [("auto", torch.float16), ("bfloat16", torch.bfloat16)])
def test_a_t4_gets_float16_unless_the_study_says_otherwise(flux, monkeypatch, asked, expected):
    monkeypatch.setattr(diffusion, "pick_device", lambda name: torch.device("cuda"))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 5))
    monkeypatch.setattr(diffusion, "_move_to_device", Mock())
    monkeypatch.setattr(diffusion, "diffusion_fill", filled := Mock(return_value=FRAME.rgb))
    free_memory()
    fill(flux, inpaint_dtype=asked)
    free_memory()
    assert filled.call_args.args[0].transformer.dtype == expected


@pytest.fixture
def sixteen_threads(flux, manifest, monkeypatch):
    """Makes every photo's fill, as on a machine with many cores."""
    monkeypatch.setattr(parallel, "cores", lambda: 16)
    free_memory()
    photos = photos_of(manifest, inpainter=str(flux), inpaint_steps=50, device="cpu")
    return lambda: lab.Pictures(photos, lab.variants(photos.study)["inpainted"]).digests


def test_a_load_that_fails_is_tried_once(sixteen_threads, monkeypatch):
    def fail(*_):
        time.sleep(0.2)  # the other threads queue up
        raise UserError("no room")

    monkeypatch.setattr(diffusion, "load_pipeline", load := Mock(side_effect=fail))
    with pytest.raises(UserError, match="no room"):
        sixteen_threads()
    assert load.call_count == 1


def test_ctrl_c_ends_the_running_fill_and_starts_no_other(sixteen_threads, monkeypatch):
    from diffusers import FluxTransformer2DModel

    steps, forward = [], FluxTransformer2DModel.forward

    def step(*arguments, **named):
        steps.append(1)
        if len(steps) == 1:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            for _ in range(3000):
                time.sleep(0 if any(parallel._pools()) else 0.01)
        return forward(*arguments, **named)

    monkeypatch.setattr(FluxTransformer2DModel, "forward", step)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
    with pytest.raises(KeyboardInterrupt):
        sixteen_threads()
    signal.signal(signal.SIGINT, earlier)
    assert (len(steps), entries("fills")) == (1, {})


def test_bfloat16_draws_the_same_noise_and_gives_nearly_the_same_fill(flux):
    hole = dilate(FRAME.mask, 5)
    pipeline, blanked = diffusion.load_pipeline(flux, "cpu"), FRAME.rgb * ~hole[..., None]
    exact, other = (diffuse(pipeline, blanked, hole, seed) for seed in (0, 1))
    halved = diffuse(pipeline.to(torch.bfloat16), blanked, hole)
    assert np.abs(halved.astype(int) - exact).mean() < 0.2 * np.abs(other.astype(int) - exact).mean()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("way", ["none", "model", "sequential"])
def test_cuda_gives_nearly_the_cpu_s_fill_under_every_offload(flux, way, monkeypatch):
    hole = dilate(FRAME.mask, 5)
    pipeline, blanked = diffusion.load_pipeline(flux, "cpu"), FRAME.rgb * ~hole[..., None]
    exact, other = (diffuse(pipeline, blanked, hole, seed) for seed in (0, 1))
    monkeypatch.setattr(diffusion, "offload", lambda *_: way)
    on_gpu = diffuse(diffusion.load_pipeline(flux, "cuda"), blanked, hole)
    assert np.abs(on_gpu.astype(int) - exact).mean() < 0.2 * np.abs(other.astype(int) - exact).mean()
