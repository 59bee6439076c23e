import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from tiny_sam import save_tiny_sam, save_tiny_sam2, save_tiny_sam3

from helpers import blocks, body, edit, entries, photos_of
from jaguar_utils import lab
from jaguar_utils.imaging.segment import SEGMENTERS, SegmenterSpec
from jaguar_utils.photos.auto_masks import segment_photo
from jaguar_utils.photos.source import PhotoSource
from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.files import file_digest
from jaguar_utils.runtime.hub import Repository, lazy_network


def segmenter(name, folder, **settings):
    return lab.load_segmenter(lab.load_study(segmenter=name, checkpoints={name: folder}, device="cpu", **settings))


@pytest.fixture
def unmasked(manifest):
    return edit(manifest, lambda table: table.iloc[[0, 1, 8]].assign(mask=["", "", "mask.png"]))


def test_one_record_is_all_that_a_new_segmenter_needs(unmasked, tmp_path, jaguar, monkeypatch):
    def build(folder, device, prompt):
        return lambda picture, box: np.load(folder / f"{prompt}.npy")

    (tmp_path / "stencils").mkdir()
    np.save(tmp_path / "stencils/lynx.npy", stencil := np.roll(body(), 9, axis=1))
    repository, step = Repository("some/stencils", ("*.npy",)), store.Step("stencil", 1)
    monkeypatch.setitem(SEGMENTERS, "stencil", SegmenterSpec("A fixed shape", repository, "MIT", build, step, True))
    photos = photos_of(unmasked, segmenter="Stencil", species="lynx", checkpoints={"stencil": tmp_path / "stencils"})
    assert photos.table["mask_source"].tolist() == ["stencil", "stencil", "file"]
    np.testing.assert_array_equal(photos.frame(0).mask, stencil)
    assert "A fixed shape" in jaguar("models")[1]


@torch.no_grad()
def test_sam3_is_asked_for_the_species_and_its_largest_find_is_kept(tmp_path):
    network, processor = save_tiny_sam3(tmp_path / "sam3")
    picture, found = blocks(0), {}
    for species in ("jaguar", "lynx"):
        answer = network(**processor(images=Image.fromarray(picture), text=species, return_tensors="pt"))
        confident = answer.pred_logits[0].sigmoid() * answer.presence_logits[0].sigmoid() > 0.5
        masks = torch.nn.functional.interpolate(answer.pred_masks.sigmoid(), (64, 96), mode="bilinear")[0] > 0.5
        found[species] = segmenter("sam3", tmp_path / "sam3", species=species).segment(picture)
        np.testing.assert_array_equal(found[species], max(masks[confident], key=torch.sum))
    assert (found["jaguar"] != found["lynx"]).any()


def test_a_photo_in_which_nothing_is_found_never_passes_whole(unmasked, tmp_path):
    save_tiny_sam3(tmp_path / "sam3", finds=False)
    with pytest.raises(UserError, match=r"has 1 labelled photo .* no animal was found: 2 photos \(0-0-0\.png, 0-0-1"):
        photos_of(unmasked, segmenter="sam3", checkpoints={"sam3": tmp_path / "sam3"})


def test_only_photos_without_a_mask_are_segmented_and_only_once(unmasked, tmp_path, monkeypatch):
    settings = {"checkpoints": {"sam-vit-base": save_tiny_sam(tmp_path / "sam")}}
    photos = photos_of(unmasked, **settings)
    assert photos.table["mask_source"].tolist() == ["sam-vit-base", "sam-vit-base", "file"]
    assert any("2 masks came from sam-vit-base, and nobody" in note for note in lab.data_notes(photos))
    frames = entries("frames")
    monkeypatch.setattr("jaguar_utils.runtime.hub.keep_loaded", None)
    assert photos_of(unmasked, **settings).key == photos.key
    assert entries("frames") == frames


def test_a_given_box_is_the_prompt_and_only_the_scene_near_it_is_shown(tmp_path):
    sam = segmenter("sam2.1-hiera-tiny", save_tiny_sam2(tmp_path / "sam"))
    Image.fromarray(blocks(0)).save(tmp_path / "photo.png")
    expected = np.pad(sam.segment(blocks(0)[17:53, 15:75], (5 / 60, 3 / 36, 50 / 60, 30 / 36)), ((17, 11), (15, 21)))
    assert 0 < expected.mean() != sam.segment(blocks(0)[17:53, 15:75]).sum() / expected.size
    masked = segment_photo(
        PhotoSource(photo := tmp_path / "photo.png", file_digest(photo), (20, 20, 50, 30), 448, boxed=True), sam
    )
    np.testing.assert_array_equal(Image.open(masked.mask), expected)


def test_check_counts_unmasked_photos_and_segments_none(unmasked, jaguar, monkeypatch):
    monkeypatch.setattr("jaguar_utils.photos.auto_masks.load_segmenter", None)
    status, printed = jaguar("check", unmasked)
    assert (status, "2  photos with no mask yet" in printed) == (0, True)
    with pytest.raises(UserError, match=r"row 2: 0-0-0\.png has no mask"):
        photos_of(unmasked, segmenter="none")


def test_the_key_follows_the_weights_and_any_prompt_that_is_read(tmp_path):
    save_tiny_sam(tmp_path / "sam-vit-base")
    save_tiny_sam2(tmp_path / "sam2.1-hiera-tiny")
    for name, finds in (("sam3", True), ("other", False)):
        save_tiny_sam3(tmp_path / name, finds)
    keys = {name: {segmenter(name, tmp_path / name, species=s).key for s in ("lynx", "puma")} for name in SEGMENTERS}
    assert {name: len(found) for name, found in keys.items()} == {"sam2.1-hiera-tiny": 1, "sam-vit-base": 1, "sam3": 2}
    assert segmenter("sam3", tmp_path / "other", species="lynx").key not in keys["sam3"]


def test_no_weight_and_no_vocabulary_is_made_up(tmp_path):
    file = save_tiny_sam(tmp_path / "sam") / "model.safetensors"
    save_file({name: value for name, value in load_file(file).items() if "neck" not in name}, file)
    with pytest.raises(UserError, match="weights are missing"):
        segmenter("sam-vit-base", tmp_path / "sam").segment(blocks(0))
    save_tiny_sam3(tmp_path / "sam3")
    (tmp_path / "sam3/tokenizer.json").unlink()  # transformers would go on, and read every word as unknown
    with pytest.raises(UserError, match=r"has no tokenizer\.json"):
        segmenter("sam3", tmp_path / "sam3")


@pytest.mark.slow
@pytest.mark.parametrize(
    "device",
    ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA"))],
)
@pytest.mark.parametrize("name", ["sam2.1-hiera-tiny", "sam-vit-base"])
def test_the_real_sam_finds_a_lopsided_shape_in_a_wide_frame_and_a_second_one_by_its_box(name, device):
    if absent := SEGMENTERS[name].repository.missing():
        pytest.skip(str(absent[0]))
    rows, columns = np.indices((300, 640))
    shape = ((rows - 130) / 70) ** 2 + ((columns - 350) / 190) ** 2 < 1
    second = ((rows - 250) / 30) ** 2 + ((columns - 100) / 60) ** 2 < 1
    picture = np.where((shape | second)[..., None], (210, 140, 60), (40, 90, 50)).astype(np.uint8)
    sam = lab.load_segmenter(lab.load_study(segmenter=name, device=device))
    assert lab.iou(sam.segment(picture), shape) > 0.95
    assert lab.iou(sam.segment(picture, (40 / 640, 220 / 300, 120 / 640, 60 / 300)), second) > 0.9


def test_on_a_cpu_each_picture_gets_one_core_and_several_are_worked_on_at_once(tmp_path):
    """So that a mask does not depend on the number of cores, and no core waits for one that another program has."""
    (weights := tmp_path / "weights").write_text("none")
    both_started = threading.Barrier(2, timeout=30)

    def network():
        both_started.wait()
        return torch.get_num_threads()

    run, before = lazy_network(lambda folder, device: network, [weights], "cpu", "key", ""), torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with ThreadPoolExecutor(2) as pool:
            assert list(pool.map(lambda _: run(), range(2))) == [1, 1]
    finally:
        torch.set_num_threads(before)
