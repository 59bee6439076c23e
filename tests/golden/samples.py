"""A small, seeded run of each stored step.

A sample is given an empty folder. It yields (name, array or text), or (name, array, a tolerance of its own). It should
reach all the code that lies between the step's key and its stored result, and as little as it can of other steps.
"""

import base64
import io
import json
import os
import re
import zlib
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import matplotlib.style
import numpy as np
import pandas as pd
import timm
import transformers
from golden import inputs
from golden.inputs import TINY, animal, frame, model, picture, saved, study, write_manifest
from PIL import Image
from pycocotools import mask as coco
from safetensors.numpy import load_file
from tiny_backbone import save_tiny_dinov2
from tiny_flux import save_tiny_flux, save_tiny_stable_diffusion
from tiny_sam import save_tiny_sam, save_tiny_sam2, save_tiny_sam3
from torch.optim.optimizer import register_optimizer_step_pre_hook

from jaguar_utils import lab
from jaguar_utils.auditing.audit import run_audit
from jaguar_utils.curation.appearance import describe_frame
from jaguar_utils.curation.mask_check import describe_patches
from jaguar_utils.datasets.simulator import simulation as simulator
from jaguar_utils.datasets.simulator.cat import POSTURES, Build, Pose, draw_head, skeleton
from jaguar_utils.datasets.simulator.coat import coat
from jaguar_utils.imaging.detect import Detection, load_detector
from jaguar_utils.imaging.dinov2 import load_dinov2
from jaguar_utils.imaging.facing import describe_facing
from jaguar_utils.imaging.frames import IMAGENET
from jaguar_utils.imaging.inpaint import INPAINTERS
from jaguar_utils.imaging.variants import blurred_variants
from jaguar_utils.manifest.inline_masks import inline_mask_file
from jaguar_utils.models.architectures import LOADERS
from jaguar_utils.models.base import Features
from jaguar_utils.models.checkpoints import CLIP, UNCHANGED, Checkpoint, Recipe, read_checkpoint
from jaguar_utils.models.loading import backbone_checkpoint
from jaguar_utils.models.networks import network_model
from jaguar_utils.models.registry import MODELS, UNTRAINED
from jaguar_utils.photos.auto_masks import detect_animals, segment_photo
from jaguar_utils.photos.frame_stats import frame_stats
from jaguar_utils.photos.pastes import describe_light
from jaguar_utils.photos.source import PhotoSource
from jaguar_utils.present import thesis
from jaguar_utils.present.mask_sheet import cards
from jaguar_utils.runtime import store
from jaguar_utils.runtime.files import file_digest
from jaguar_utils.study.training import METHODS
from jaguar_utils.train import training_set

# Tolerances, as shares of an array's norm.
NUMBERS = 1e-4  # for sums in single precision
PIXELS = 2e-3  # for values that are rounded to whole numbers, of which a few may round the other way
CHOICES = 3e-2  # for masks and counts, in which a value near a threshold may fall on either side


@dataclass(frozen=True)
class Sample:
    run: Callable
    tolerance: float = NUMBERS


SAMPLES = {}


def sample(name, *settings, **options):
    def register(run):
        SAMPLES[name] = Sample(run, *settings, **options)
        return run

    return register


def sample_for(step):
    """A baseline, or an inpainter without weights, needs no sample of its own."""
    if step.name in SAMPLES:
        return SAMPLES[step.name]
    for name, spec in INPAINTERS.items():
        if spec.fill and spec.step == step:
            return Sample(partial(weightless_fills, name), PIXELS)
    for name, spec in MODELS.items():
        if spec.kind == "hand-made" and name not in SAMPLES and model(name).key == step.key(name):
            return Sample(partial(baseline_features, name))
    raise LookupError(
        f"The step {step.name!r} has no sample. Add one to tests/golden/samples.py, and run `make golden`."
    )


def joined(arrays):
    return np.concatenate([np.ravel(array) for array in arrays])


def source(photo, mask=None, box=None, size=448):
    return PhotoSource(photo, file_digest(photo), box, size, mask, mask and file_digest(mask))


def decoded(uri):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2]))).convert("RGB"))


def plain_inpainter():
    """In the default's place, so that a change to it does not show as a change to each step that uses a fill."""

    def fill(blanked, hole):
        return picture(int(hole.sum()), *hole.shape)

    return mock.patch.dict(INPAINTERS, patches=replace(INPAINTERS["patches"], fill=fill))


@sample("frames", PIXELS)
def frames(folder):
    rgb, mask = picture(0, 90, 130), animal(0, 90, 130)
    white = mask * np.uint8(255)
    soft = np.asarray(Image.fromarray(white).reduce(3).resize((130, 90), Image.Resampling.BILINEAR))
    turned = Image.Exif()
    turned[0x0112] = 6
    photo = saved(rgb, folder / "photo.png")
    masks = {
        "soft": soft,
        "labels": np.where(mask, np.arange(130) % 15 + 1, 0).astype(np.uint8),
        "coloured": mask[..., None] * np.uint8([0, 0, 200]),
        "palette": Image.fromarray(mask[..., None] * np.uint8([200, 0, 0])).quantize(2),
        "cut-out": np.dstack([rgb, soft]),
        "painted": np.dstack([white, white, white, np.broadcast_to((np.arange(130) > 35) * np.uint8(255), mask.shape)]),
    }
    sources = {
        f"{name} mask": source(photo, saved(pixels, folder / f"{name}.png")) for name, pixels in masks.items()
    } | {
        "no mask": source(photo),
        "fractional mask": source(photo, saved(soft / np.float32(255), folder / "fractions.tif")),
        "alpha": source(saved(np.dstack([rgb, soft]), folder / "alpha.png")),
        "opaque alpha": source(saved(np.dstack([rgb, soft | 255]), folder / "opaque.png")),
        "turned alpha": source(saved(np.dstack([rgb, soft]), folder / "turned.png", exif=turned)),
        "turned JPEG": source(saved(rgb, folder / "turned.jpg", exif=turned), saved(mask.T, folder / "upright.png")),
        "16 bits": source(saved(rgb[..., 0] * np.uint16(256) + rgb[..., 1], folder / "deep.png")),
        "box": source(photo, folder / "soft.png", (-3, 10.6, 100.7, 90)),
        "downscaled": source(photo, folder / "soft.png", size=64),
        "downscaled box": source(photo, folder / "soft.png", (10, 5, 111, 77), 70),
    }
    found = {name: one.frame() for name, one in sources.items()}
    for name, one in found.items():
        yield name, np.dstack([one.rgb, one.mask * 255])
    yield "masked and size", str([(found[name].masked, one.size_of_photo()) for name, one in sources.items()])


@sample("inline masks")
def inline_masks(folder):
    mask = animal(0)
    edges = np.flatnonzero(np.diff(mask.ravel("F"), prepend=False))
    packed = coco.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    shapes = {
        "polygon": [10.4, 8.6, 80, 12.5, 98, 50, 40.2, 30.7, 15, 60],
        "points": [[10.4, 8.6], [80, 12.5], [40.2, 50.7]],
        "overlapping polygons": [[5, 5, 60, 9, 30, 50], [20, 20, 90, 25, 70, 60], [1, 1, 9, 9]],
        "run lengths": {"size": [64, 96], "counts": np.diff([0, *edges, mask.size]).tolist()},
        "packed run lengths": {"size": [64, 96], "counts": packed},
    }
    for name, shape in shapes.items():
        yield name, np.asarray(Image.open(inline_mask_file(json.dumps(shape), 96, 64)))


@sample("overviews")
def overviews(folder):
    rgb, rng = picture(0, 120, 160), np.random.default_rng(0)

    def bannered(paper, ink, height):
        strip = np.full((height, 160, 3), paper) + rng.integers(-10, 11, (height, 160, 1))
        strip[1:-2, 10:60:3] = ink
        return np.vstack([strip.clip(0, 255).astype(np.uint8), rgb[height:]])

    pictures = [bannered(*one) for one in ((0, 255, 9), (28, 110, 22), (40, 255, 9), (0, 50, 9), (0, 255, 28))]
    pictures += [bannered(paper, 0, 12)[::-1] for paper in (255, 228, 215)]
    pictures += [np.vstack([pictures[0][:9], 0 * rgb[9:]])]
    for number, one in enumerate(pictures):
        Image.fromarray(one).save(folder / f"{number}.png")
    sources = [source(folder / f"{number}.png") for number in range(len(pictures))]
    yield "overviews", np.nan_to_num([[*one.size_of_photo(), *one.banners()] for one in sources], nan=-1)


@sample("frame stats")
def stats(folder):
    rgb, mask = picture(0, 120, 160), animal(0, 120, 160)
    rng, columns = np.random.default_rng(0), np.arange(160)

    def flat(noise, scene=1.0):
        wall = (rng.integers(-noise, noise + 1, rgb.shape) + np.array([40, 90, 200])).astype(np.uint8)
        return np.where((mask | (columns >= 160 * scene))[..., None], rgb, wall)

    pictures = [flat(2), flat(3), flat(0, 0.97), flat(0, 0.9)]
    masks = [~mask, mask & (columns < 30), mask & (columns % 80 > 3), mask | (columns > 158), mask | (columns > 150)]
    masks += [np.broadcast_to(columns > edge, mask.shape) for edge in (2, 5, 10)]
    masks += [np.pad(np.ones((3, side), bool), ((50, 67), (50, 110 - side))) for side in (5, 6)]
    cases = {"pictures": [lab.Frame(one, mask) for one in pictures], "masks": [lab.Frame(rgb, one) for one in masks]}
    cases["no mask"] = [lab.Frame(rgb, np.zeros_like(mask), masked=False)]
    for name, given in cases.items():
        found = pd.DataFrame([asdict(frame_stats(f"{name} {i}", lambda f=f: f, 5)) for i, f in enumerate(given)])
        shares = ["box", "solidity", "border_share"]
        yield f"{name}: shares", np.nan_to_num(joined(found[shares].to_numpy().ravel()), nan=-1)
        yield f"{name}: the rest", found.drop(columns=shares).to_csv(lineterminator="\n")


def fills(inpainter, frames):
    for name, given in frames.items():
        yield name, lab.inpaint(given, inpainter, 5)[lab.dilate(given.mask, 5)]


def weightless_fills(name, folder):
    rim = np.pad(np.ones((52, 84), bool), 6)
    frames = {"small": frame(0, 61, 91), "large": frame(1, 230, 350), "little scene": lab.Frame(picture(2), rim)}
    frames["hardly any scene"] = lab.Frame(picture(3), np.pad(np.ones((58, 90), bool), 3))
    yield from fills(name, frames)


@sample("diffusion", 5e-3)
def diffusion(folder):
    flux = study(inpainter=str(save_tiny_flux(folder / "flux")), inpaint_steps=2, inpaint_prompt="a bank", seed=3)
    yield from fills(lab.load_inpainter(flux), {"FLUX": frame(0, 61, 91)})
    stable = flux.replace(inpainter=str(save_tiny_stable_diffusion(folder / "stable")))
    yield from fills(lab.load_inpainter(stable), {"Stable Diffusion, downscaled": frame(1, 130, 190)})


@sample("variants", PIXELS)
def variants(folder):
    photos = lab.open_photos(study(write_manifest(folder / "photos", 2), dilation=4, seed=1)).take([0, 3, 5])
    # A frame of another size, with so little scene that the mosaic's tiles are halved.
    rows, columns = np.indices((150, 200))
    alpha = np.pad(np.full((134, 184), 255, np.uint8), 8) * (2 * rows + columns > 50)
    wide = source(saved(np.dstack([picture(0, 150, 200), alpha]), folder / "wide.png"))
    photos = replace(photos, sources=(*photos.sources[:2], wide))
    with plain_inpainter():
        for label, equalise in (("", False), ("equalised ", True)):
            shown = replace(photos, study=photos.study.replace(equalise=equalise))
            every = {name: lab.Pictures(shown, make) for name, make in lab.variants(shown.study).items()}
            every["mosaic"] = lab.mosaics(shown)
            every["sham"], every["swap"] = lab.sham_holes(shown, [2, 0, 0]), lab.background_swaps(shown, [2, 0, 1])
            every["pasted"] = lab.pasted_pictures(shown, [0, 1, 2], [2, 0, 1])
            every |= {name: lab.Pictures(shown, make) for name, make in blurred_variants(shown.study).items()}
            for name, pictures in every.items():
                yield label + name, joined(pictures[index] for index in range(3))
                assert pictures.digests == [store.digest(pictures[index]) for index in range(3)]
        yield "wide dilation", lab.variants(photos.study.replace(dilation=50))["inpainted"](frame(0))


@sample("light")
def light(folder):
    yield from describe_light(frame(0)).items()


def segmented(name, save, folder):
    save(folder / name)
    segmenter = lab.load_segmenter(study(segmenter=name, checkpoints={name: folder / name}, species="lynx"))
    shown = {"wide": (picture(0, 200, 300), None), "box": (picture(1, 360, 270), (0.125, 0.25, 0.5, 0.625))}
    shown["downscaled"] = picture(2, 24, 44).repeat(25, axis=0).repeat(25, axis=1), None
    for label, (rgb, box) in shown.items():
        animals = [Detection(1, box)] if box else []
        mask = Image.open(segment_photo(source(saved(rgb, folder / f"{label}.png")), segmenter, animals).mask)
        assert 0 < np.mean(mask) < 1, "a blank mask would hide any change"
        yield label, mask.convert("L").reduce(4)


def watched(owner, method):
    return mock.patch.object(owner, method, autospec=True, side_effect=getattr(owner, method))


def prompted(name, network, save, folder):
    """A random network prefers the same prompt in every picture, so its masks say nothing of the other prompts."""
    with watched(network, "forward") as forward:
        yield from segmented(name, save, folder)
    for part in ("input_points", "input_labels", "input_boxes"):
        yield part, joined(call.kwargs[part].numpy() for call in forward.call_args_list if part in call.kwargs), NUMBERS


@sample("sam-vit-base", 0.1)
def sam(folder):
    return prompted("sam-vit-base", transformers.SamModel, save_tiny_sam, folder)


@sample("sam2.1-hiera-tiny", 0.1)
def sam2(folder):
    return prompted("sam2.1-hiera-tiny", transformers.Sam2Model, save_tiny_sam2, folder)


@sample("sam3", CHOICES)
def sam3(folder):
    """The random network is sure of everything, so its masks say nothing of the threshold."""
    with watched(transformers.Sam3Processor, "post_process_instance_segmentation") as choose:
        yield from segmented("sam3", save_tiny_sam3, folder)
    yield "threshold", choose.call_args.kwargs["threshold"], NUMBERS


@sample("detections", 1e-3)
def detections(folder):
    detector, photo = load_detector(inputs.save_detr(folder / "detr"), "cpu"), saved(picture(0), folder / "photo.png")
    for name, box in (("whole", None), ("box", (10, 20, 80, 30))):
        found = detect_animals(source(photo, box=box), detector)
        assert 0 < len(found) < 40, "some of the network's 40 guesses must fall on each side of the threshold"
        yield name, [(one.confidence, *one.box) for one in found]


@sample("facing", 1e-3)
def facing(folder):
    network = load_dinov2(save_tiny_dinov2(folder / "dinov2"), "cpu")
    found = [describe_facing(one, network) for one in (frame(0), frame(1, 250, 300))]
    yield from ((name, [one[name] for one in found]) for name in ("moments", "aspect"))


@sample("tokens", 2e-3)
def tokens(folder):
    network = load_dinov2(save_tiny_dinov2(folder / "dinov2"), "cpu")
    found = [describe_patches(one, network) for one in (frame(0), frame(1, 250, 300))]
    yield from ((name, np.array([one[name] for one in found], float)) for name in ("tokens", "cover"))


@sample("appearance", CHOICES)
def appearance(folder):
    grey = lab.Frame(picture(1)[..., [0, 0, 0]], animal(1))
    found = [describe_frame(one) for one in (frame(0), grey, lab.Frame(picture(2), animal(2) & False, masked=False))]
    for name in ("coat", "scene", "grey", "animal_hash"):
        yield name, np.array([one[name] for one in found], float)
    yield "digests", str([str(one[name]) for one in found for name in ("pixels", "masks")])


def unlike_pictures():
    return [picture(0), picture(1, 250, 300), picture(2) * animal(2)[..., None]]


def baseline_features(name, folder):
    yield "features", model(name).extract(unlike_pictures())


@sample("random weights")
def random_weights(folder):
    weights = load_file(backbone_checkpoint(UNTRAINED, {}).weights)
    yield "shapes", str({name: weights[name].shape for name in sorted(weights)})
    yield "weights", joined(weights[name].ravel()[:64] for name in sorted(weights))


def tiny_checkpoints(folder):
    resnet = read_checkpoint(inputs.save_timm(folder / "resnet", zero_init_last=False))
    vit = read_checkpoint(inputs.save_timm(folder / "vit", "test_vit", 160))
    yield "timm folder", resnet
    yield "timm name", replace(resnet, recipe=Recipe("timm", "test_resnet"))
    yield "timm mean", replace(resnet, recipe=Recipe("timm", "test_resnet", 48, IMAGENET, "mean"))
    yield "timm class token", replace(vit, recipe=Recipe("timm", "test_vit", 160, CLIP, "class token"))
    tuned = {"bn1.bias": load_file(resnet.weights)["bn1.bias"] + 0.5}
    yield "tuned and truncated", replace(resnet, tuned=tuned, size=(40, 56), last_block="layer3.0")
    yield "truncated transformer", replace(vit, last_block="blocks.1")

    text = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 9}
    text |= {"bos_token_id": 7, "eos_token_id": 8}
    configs = {
        "ViT": transformers.ViTConfig(**TINY),
        "I-JEPA": transformers.IJepaConfig(**TINY),
        "masked autoencoder": transformers.ViTMAEConfig(**TINY),
        "ResNet": transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1]),
        "CLIP": transformers.CLIPConfig(text_config=text, vision_config=TINY, projection_dim=8),
    }
    for name, config in configs.items():
        yield f"transformers {name}", read_checkpoint(inputs.save_transformers(folder / name, config))
    for pooling in ("class token", "mean"):
        recipe = Recipe("transformers", None, 32, IMAGENET, pooling)
        yield f"transformers {pooling}", replace(read_checkpoint(folder / "ViT"), recipe=recipe)

    yield "open_clip", read_checkpoint(inputs.save_open_clip(folder / "open_clip"))
    miewid = read_checkpoint(inputs.save_miewid(folder / "miewid"))
    yield "MiewID", replace(miewid, recipe=replace(miewid.recipe, size=96))
    recipe = Recipe("radio", "vit_huge_patch16_radio_v4", 512, UNCHANGED, "summary")
    radio = Checkpoint(inputs.save_radio(folder / "radio", 16), recipe)
    tiny = {"depth": 1, "embed_dim": 16, "num_heads": 2, "mlp_ratio": 2}
    with mock.patch("timm.create_model", partial(timm.create_model, **tiny)):
        yield "C-RADIO", radio


@sample("networks")
def networks(folder):
    unused = set(LOADERS)
    for name, checkpoint in tiny_checkpoints(folder):
        unused.discard(checkpoint.recipe.loader)
        yield name, network_model(name, "supplied", checkpoint, "cpu").extract(unlike_pictures())
    assert not unused, f"Add a tiny network for {', '.join(unused)} to `tiny_checkpoints`."


def related_pictures(height, width):
    """A pattern; then the same moved, sheared, enlarged, noisy, and cut out; and another pattern."""
    whole = picture(0, height, width + 32)
    first = whole[:, :width]
    sheared = np.array([np.roll(row, number // 4, axis=0) for number, row in enumerate(first)])
    larger = np.asarray(Image.fromarray(first).resize((width * 5 // 4, height * 3 // 2)))[:height, :width]
    noisy = first // 4 * 3 + picture(2, height, width) // 4
    cut_out = first * animal(0, height, width)[..., None]
    return [first, whole[:, 32:], sheared, larger, noisy, cut_out, picture(1, height, width)]


def matched(matcher, pictures):
    """The features of the pictures, and the scores of the first with the others."""
    names, values = [*map(str, range(len(pictures)))], matcher.extract([*map(np.ascontiguousarray, pictures)])
    scores = np.asarray(matcher.score(Features(names[:1], values[:1]), Features(names[1:], values[1:])))
    assert len(np.unique(scores)) > 2, "scores that are all alike would hide any change"
    return values, scores


@sample("sift", PIXELS)
def sift(folder):
    pictures = related_pictures(128, 160)
    # Half of it stays and half moves, so that the matches fit one shift only if they lie far enough apart.
    pictures += [np.delete(pictures[0], np.s_[70:92], axis=1), np.zeros((64, 64, 3), np.uint8)]
    keypoints, scores = matched(model("sift", sift_keypoints=150), pictures)
    yield "places", np.vstack(keypoints)[:, :3]
    yield "descriptors", np.vstack(keypoints)[:, 3:]
    yield "scores", scores


@sample("vlad", PIXELS)
def vlad(folder):
    """k-means may end elsewhere on another processor, so this takes what it is given, and answers in its place."""
    given = {}

    def k_means(n_clusters, **options):
        def fit(descriptors):
            given.update(options, n_clusters=n_clusters, descriptors=descriptors)
            return SimpleNamespace(cluster_centers_=np.sqrt(np.random.default_rng(0).dirichlet([2] * 128, n_clusters)))

        return SimpleNamespace(fit=fit)

    with mock.patch("sklearn.cluster.KMeans", k_means):
        pooling = model("vlad", sift_keypoints=40)
    descriptors = given.pop("descriptors")
    yield "number of descriptors", len(descriptors)
    yield "mean descriptor", descriptors.mean(axis=0)
    yield "k-means", json.dumps(given, sort_keys=True)
    yield "features", pooling.extract(unlike_pictures())


@sample("aliked", CHOICES)
def aliked(folder):
    matcher = model("aliked", checkpoints={"aliked": inputs.save_aliked(folder)})
    keypoints, scores = matched(matcher, related_pictures(64, 96)[:-1])
    keypoints += matcher.extract([picture(3, 160, 192)])
    # Keypoints of nearly equal strength may come in either order.
    yield "numbers of keypoints", [len(points) for points in keypoints]
    yield "mean places", [points[:, :4].mean(axis=0) for points in keypoints]
    yield "mean descriptors", [points[:, 4:].mean(axis=0) for points in keypoints]
    yield "scores", scores, 0.02  # about two matches


@sample("aliked-mnn", CHOICES)
def aliked_mnn(folder):
    matcher = model("aliked-mnn", checkpoints={"aliked-mnn": inputs.save_aliked(folder)})
    keypoints, scores = matched(matcher, related_pictures(64, 96)[:-1])
    yield "numbers of keypoints", [len(points) for points in keypoints]
    yield "scores", scores, 0.02  # about two matches


@sample("loftr", CHOICES)
def loftr(folder):
    matcher = model("loftr", checkpoints={"loftr": inputs.save_loftr(folder)})
    first, moved, _, _, noisy, cut_out, _ = related_pictures(96, 128)
    yield "scores", matched(matcher, [first, moved, noisy, cut_out])[1]
    for name, shape in (("small", (61, 99)), ("downscaled", (500, 620))):
        yield name, matcher.extract([picture(0, *shape)]), PIXELS


def training_study(folder, **settings):
    """Four animals to train on, three others to validate on, and a tiny backbone."""
    backbone = inputs.save_timm(folder / "backbone", zero_init_last=False)
    training = {"backbone": str(backbone), "epochs": 2, "batch": 10, "copies": 1, "dtype": "float32"}
    return study(write_manifest(folder / "photos", 9), training=training, **settings)


@sample("views", 5e-3)
def views(folder):
    plain = training_study(folder)
    with plain_inpainter():
        for label, equalise in (("", False), ("equalised ", True)):
            split = lab.split_photos(plain.replace(equalise=equalise))
            for shown in ("foreground", "full", "swapped"):
                yield label + shown, lab.augmented_views(split, 1, shown, 8)
        split, seen = lab.split_photos(plain), set()
        for method in ("random-flips", "background-swap"):
            lab.train(split, method=method)
            files = set((store.root() / "views").rglob("*.npz")) - seen
            seen |= files
            # The files' names are keys, which say nothing of their order.
            tables = sorted((dict(np.load(file)) for file in files), key=lambda table: table["features"].sum())
            features = np.vstack([table["features"] for table in tables])
            yield f"{method}: features", features - features.mean(axis=0)
            yield f"{method}: solidity", joined(table["solidity"] for table in tables)


def trained_parts(name, split, answers=None, **changes):
    """What training changed. The start is taken off, since it is much the larger.

    Rounding could decide which epoch has the best mAP. So the validation scores are taken, and given `answers`.
    """
    answers = answers or (number / 100 for number in range(1, 100))
    groups = []
    with (
        mock.patch.object(training_set.TrainingSet, "validation_map", side_effect=answers) as validating,
        register_optimizer_step_pre_hook(lambda optimiser, *_: groups.extend(map(dict, optimiser.param_groups))),
    ):
        trained = lab.train(split, 1, **changes)
    weights, record = trained.weights, trained.record
    head, bias = weights["head.weight"], weights["head.bias"]
    yield f"{name}: losses", trained.history["loss"], 1e-2
    yield f"{name}: validation", [np.asarray(call.args[0]) for call in validating.call_args_list], 1e-2
    if "method" not in changes:  # a few steps are too few for the weights to show their decay
        yield f"{name}: rates", [(np.log(group["lr"]), group["weight_decay"]) for group in groups], NUMBERS
    if "epochs" in changes:
        yield f"{name}: choice", f"{record.best_epoch} {record.discriminant_map} {record.validation_chance:.4f}"
    if record.discriminant_map:  # a discriminant's sign is arbitrary
        yield f"{name}: head", head.T @ np.column_stack([head, bias])
    else:
        yield f"{name}: head", head / np.diag(head) - np.eye(*head.shape)
    start = load_file(Path(record.training["backbone"], "model.safetensors"))
    tuned = {key.removeprefix("backbone."): weights[key] for key in sorted(weights) if key.startswith("backbone.")}
    # Not the biases. A batch norm cancels some, and Adam then moves them by their gradients' rounding errors.
    if moved := [tuned[key] - start[key] for key in tuned if key.endswith("weight")]:
        yield f"{name}: backbone", joined(moved), 0.1


def dimmed(frame, rng):
    """In place of the colour jitter, which belongs to the views. Adam would magnify how its powers are rounded."""
    return lab.Frame(frame.rgb // 8 * np.uint8(rng.integers(5, 9)), frame.mask)


@sample("training", CHOICES)
def training(folder):
    settings = training_study(folder)
    table = pd.read_csv(settings.data)
    # With no sites, GroupDRO clusters the scenes. Validation is on other photos of the training animals.
    parts = np.where(table["split"] == "test", "test", np.where(table.index % 8 == 3, "validation", "train"))
    table.drop(columns="site").assign(split=parts).to_csv(unsited := settings.data.with_name("no.csv"), index=False)
    others, same = lab.split_photos(settings), lab.split_photos(settings.replace(data=unsited))
    runs = {f"{method}, {tune}": {"method": method, "tune": tune} for tune in ("head", "last") for method in METHODS}
    runs |= {
        "all": {"tune": "all"},
        "truncated": {"tune": "last", "depth": 3, "blocks": 1, "size": (32, 48), "learning_rate": 1e-3},
        "discriminants": {"discriminant": True, "epochs": 12},
        "early best": {"discriminant": True, "epochs": 3, "answers": [0.75, 0.25, 0.25, 0.75, *[0.25] * 4]},
        "Lorentz with anti-symmetry": {"method": "lorentz", "antisymmetry": 2, "margin": 0.5},
    }
    with plain_inpainter(), mock.patch("jaguar_utils.train.views.jitter_colour", dimmed):
        for name, changes in runs.items():
            yield from trained_parts(name, others, **changes)
        yield from trained_parts("no sites", same, method="groupdro", discriminant=True, epochs=3)
    for name, split in (("other animals", others), ("the same animals", same)):
        photos = training_set.TrainingSet(split.known, split.validation)
        scores = np.random.default_rng(0).random((len(photos.gallery),) * 2)
        yield f"mAP on {name}", photos.validation_map(scores), NUMBERS


@sample("thumbnails", PIXELS)
def thumbnails(folder):
    photos = lab.open_photos(study(write_manifest(folder / "photos", 2)))
    large = source(saved(picture(0, 240, 400), folder / "large.png"), saved(animal(0, 240, 400), folder / "mask.png"))
    photos = replace(photos, sources=(large, *photos.sources[1:]))
    for name, card in zip(("large", "small"), cards(photos, photos.table.head(2)), strict=True):
        yield name, decoded(card["src"])


@sample("figures", PIXELS)
def figures(folder):
    """An audit's, from a table of seeded numbers: a change to a measure is no change to how it is drawn."""
    settings = study(write_manifest(folder / "photos", 3), models="colour-histogram,thumbnail", resamples=10)
    with plain_inpainter(), matplotlib.style.context("default"):
        audit = run_audit(settings, controls=True)
        table = audit.table[audit.table["protocol"] == "paper"].assign(kind=["hand-made", "pretrained"])
        for column in table.filter(regex="^(map_|bg_fg|mirror_|chance_|lead_)").select_dtypes(float):
            name, end = re.fullmatch("(.*?)(_low|_high|)", column).groups()
            values = np.random.default_rng(zlib.crc32(name.encode())).uniform(0.25, 1, len(table))
            table[column] = (values + {"_low": -0.1, "": 0, "_high": 0.15}[end]) / (5 if "chance" in name else 1)
        found = thesis.figures(replace(audit, table=table.assign(above_chance_foreground=True)))
    assert found, "the audit has no figure"
    for name in (name for name in found if name.endswith(".svg")):  # the PDF is the same figure
        numbers = re.findall(r"-?\d+\.\d+", re.sub(r"(?s)<(metadata|defs)>.*?</\1>", "", found[name].decode()))
        yield name, np.array(numbers, float)


UMAP = """
import json, pathlib, numpy

class UMAP:
    def __init__(self, **options):
        pathlib.Path(__file__).with_name("options.json").write_text(json.dumps(options, sort_keys=True))

    def fit_transform(self, distances):
        numpy.save(pathlib.Path(__file__).with_name("distances.npy"), distances)
        return numpy.arange(2.0 * len(distances)).reshape(-1, 2)
"""


@sample("layouts")
def layouts(folder):
    """UMAP magnifies rounding errors, so this takes what it is given, and answers in its place."""
    (folder / "umap.py").write_text(UMAP)
    with mock.patch.dict(os.environ, PYTHONPATH=str(folder)):
        for photos in (4, 30):
            yield f"{photos} photos: points", lab.umap_layout(np.random.default_rng(0).random((photos, photos)), 7)
            yield f"{photos} photos: distances", np.load(folder / "distances.npy")
            yield f"{photos} photos: options", (folder / "options.json").read_text()


@sample("simulator", PIXELS)
def simulated(folder):
    """At a joint, rounding decides which bone a pixel takes its coat from. So the drawn cats are compared in blocks
    of 16 x 16 pixels, and their coats, heads and skeletons are compared before they are put together.
    """
    shots = [
        simulator.Shot(0, f"photo {number}", "Ana", ("left", "right")[number % 2], f"visit {number}", site, 0.5)
        for number, site in enumerate("aaaabbbb")
    ]
    drawings = [simulator.draw(shot) for shot in shots]
    yield "plates", [drawing.plate[::2, ::2] for drawing in drawings]
    yield "masks", [drawing.mask for drawing in drawings], CHOICES
    cats = np.array([drawing.photo * drawing.mask[..., None] for drawing in drawings])
    yield "cats", cats.reshape(len(cats), -1, 16, cats.shape[2] // 16, 16, 3).mean(axis=(2, 4)), 5e-3
    looks = (simulator.Look(1, 1, 0.7, 0.7, night) for night in (False, True))
    lifelike = np.array([simulator.draw(replace(shots[0], look=look)).photo for look in looks])
    yield "lifelike", lifelike.reshape(2, -1, 16, lifelike.shape[2] // 16, 16, 3).mean(axis=(2, 4)), 5e-3
    yield "varied coat", joined(coat(0, "Ana", "right", 0.5, 1).values())
    for side in ("left", "right"):
        yield f"{side} coat", joined(coat(0, "Ana", side, 0.5).values())
    for name, facing in (("face", True), ("profile", False)):
        yield name, draw_head(picture(0, 128, 128), facing)
    posed = [skeleton(Build(0.95, 1.05, 1.1), Pose(posture, 0.3, 0.1, 0.01, 0.6, False)) for posture in POSTURES]
    yield "skeletons", joined(joined([*chains.values(), head.real, head.imag]) for chains, head in posed), NUMBERS
