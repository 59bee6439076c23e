"""The segmenters, one record each: SAM 2.1, SAM and SAM 3, through transformers."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field, field_validator, model_validator

from jaguar_utils.imaging.detect import DETECTOR
from jaguar_utils.imaging.frames import Box, Mask, Picture
from jaguar_utils.imaging.masks import border_share, box_fit, remove_specks
from jaguar_utils.runtime import store
from jaguar_utils.runtime.devices import for_inference
from jaguar_utils.runtime.errors import raise_any
from jaguar_utils.runtime.hub import Repository, content_key, lazy_network, load_strictly
from jaguar_utils.runtime.settings import Keyword, RunSettings

REDUCED_SIZE = 512  # SAM was trained at 1024, which takes several times as long
# As shares of the width and the height. A box round the whole of a picture often selects the background instead.
BODY_POINTS = (
    ((0.5, 0.5),),
    ((0.5, 0.38),),
    ((0.35, 0.42), (0.5, 0.42), (0.65, 0.42)),
    ((0.25, 0.4), (0.5, 0.4), (0.75, 0.4)),
    ((0.38, 0.52), (0.5, 0.52), (0.62, 0.52)),
    ((0.5, 0.35), (0.5, 0.5), (0.5, 0.62)),
)
CORNERS = ((0.02, 0.02), (0.98, 0.02), (0.02, 0.98), (0.98, 0.98))
CONFIDENCE = 0.5  # as in SAM 3's model card
DEFAULT, FORMER_DEFAULT = "sam2.1-hiera-tiny", "sam-vit-base"
Segment = Callable[[Picture, Box | None], Mask]  # the animal's box, if known, is in shares of the picture


def _set_input_size(sam: Any, size: int) -> None:
    """Make SAM take `size` x `size` pixels. It resizes its relative position tables by itself."""
    import torch

    encoder, side = sam.vision_encoder, size // sam.config.vision_config.patch_size
    grid = torch.nn.functional.interpolate(encoder.pos_embed.permute(0, 3, 1, 2), (side, side), mode="bicubic")
    encoder.pos_embed = torch.nn.Parameter(grid.permute(0, 2, 3, 1))
    encoder.patch_embed.image_size = (size, size)
    sam.prompt_encoder.input_image_size, sam.prompt_encoder.image_embedding_size = size, (side, side)
    sam.config.prompt_encoder_config.image_embedding_size = side


def _mask_score(logits: NDArray[np.float32], predicted_iou: float, box: Box | None) -> float:
    """SAM's own confidence, plus a sharp edge, less the border: the scene touches it all round.

    A part of the animal may be as sharp as the whole. So a mask also gains by fitting the box, or else by its size.
    """
    mask = logits > 0
    sharpness = int(np.count_nonzero(logits > 1)) / max(1, int(np.count_nonzero(logits > -1)))
    whole = 0.3 * box_fit(mask, box) if box else 0.5 * min(mask.mean(), 0.5)
    return predicted_iou + 0.5 * sharpness + whole - border_share(mask)


def _best_mask(sam: Any, pixels: Any, shown: tuple[int, int], picture: Picture, box: Box | None) -> Mask:
    """Prompt with the box and points in it, or else points near the middle. The picture fills `shown` of `pixels`."""
    import torch

    (height, width), embedding = shown, sam.get_image_embeddings(pixels.to(sam.device))

    def scaled(points: Any) -> Any:
        return (torch.tensor(points).clip(0, 1) * torch.tensor([width, height])).to(sam.device, torch.float32)

    def pointing(body: Any, scene: Any = ()) -> dict[str, Any]:
        labels = torch.tensor([[[1] * len(body) + [0] * len(scene)]], device=sam.device)
        return {"input_points": scaled([[[*body, *scene]]]), "input_labels": labels}

    if box:
        boxed = {"input_boxes": scaled([box[:2], (box[0] + box[2], box[1] + box[3])]).reshape(1, 1, 4)}
        one, three = (pointing((np.multiply(body, box[2:]) + box[:2]).tolist()) for body in BODY_POINTS[1:3])
        prompts = [boxed, boxed | one, three]
    else:
        prompts = [pointing(body, CORNERS) for body in BODY_POINTS]
    candidates: list[tuple[NDArray[np.float32], float]] = []
    for prompt in prompts:
        answer = sam(image_embeddings=embedding, **prompt)
        logits = torch.nn.functional.interpolate(answer.pred_masks[0], pixels.shape[2:], mode="bilinear")
        candidates += zip(logits[0, :, :height, :width].cpu().numpy(), answer.iou_scores.ravel().tolist(), strict=True)
    best, _ = max(candidates, key=lambda one: _mask_score(one[0], one[1], box))
    return remove_specks(cv2.resize(best, picture.shape[1::-1], interpolation=cv2.INTER_LINEAR) > 0)


def load_sam(folder: Path, device: Any, prompt: str) -> Segment:
    """Load SAM, which reads no text. It pads a picture to a square."""
    import torch
    import transformers

    sam = for_inference(load_strictly(transformers.SamModel, folder, torch.float32), device)
    size = min(REDUCED_SIZE, sam.config.vision_config.image_size)
    _set_input_size(sam, size)
    shapes = {"size": {"longest_edge": size}, "pad_size": {"height": size, "width": size}}
    processor = transformers.SamImageProcessor.from_pretrained(folder, **shapes)

    @torch.inference_mode()
    def segment(picture: Picture, box: Box | None) -> Mask:
        prepared = processor(Image.fromarray(picture), return_tensors="pt")
        return _best_mask(sam, prepared["pixel_values"], prepared["reshaped_input_sizes"][0].tolist(), picture, box)

    return segment


def load_sam2(folder: Path, device: Any, prompt: str) -> Segment:
    """Load SAM 2, which reads no text. It stretches a picture to a square, and resizes its own position tables."""
    import torch
    import transformers

    sam, size = for_inference(load_strictly(transformers.Sam2Model, folder, torch.float32), device), REDUCED_SIZE
    sam.prompt_encoder.input_image_size, sam.prompt_encoder.image_embedding_size = size, (size // 16,) * 2
    sam.backbone_feature_sizes = [[size // stride] * 2 for stride in (4, 8, 16)]
    processor = transformers.Sam2ImageProcessor.from_pretrained(folder, size={"height": size, "width": size})

    @torch.inference_mode()
    def segment(picture: Picture, box: Box | None) -> Mask:
        pixels = processor(Image.fromarray(picture), return_tensors="pt")["pixel_values"]
        return _best_mask(sam, pixels, (size, size), picture, box)

    return segment


def load_sam3(folder: Path, device: Any, prompt: str) -> Segment:
    """Load SAM 3, which finds every animal that the prompt names. The largest is taken to be the photo's one."""
    import torch
    import transformers

    sam = for_inference(load_strictly(transformers.Sam3Model, folder, torch.float32), device)
    processor = transformers.Sam3Processor.from_pretrained(folder)

    @torch.inference_mode()
    def segment(picture: Picture, box: Box | None) -> Mask:
        answer = sam(**processor(images=Image.fromarray(picture), text=prompt, return_tensors="pt").to(device))
        (found,) = processor.post_process_instance_segmentation(
            answer, threshold=CONFIDENCE, mask_threshold=0.5, target_sizes=[picture.shape[:2]]
        )
        return max(found["masks"].bool().cpu().numpy(), key=np.sum, default=np.zeros(picture.shape[:2], bool))

    return segment


@dataclass(frozen=True)
class SegmenterSpec:
    """`build(folder, device, prompt)` gives a function from a picture and the animal's box, if any, to its mask.

    One that `reads_text` is prompted with the species, and needs no detector.
    """

    description: str
    repository: Repository
    licence: str
    build: Callable[[Path, Any, str], Segment]
    step: store.Step
    reads_text: bool = False
    large: bool = False

    @property
    def source(self) -> str:
        return self.repository.name


def _sam_repository(name: str) -> Repository:
    weights = ("model.safetensors", "config.json")
    return Repository(name, (*weights, "*processor_config.json"), files=(*weights, "preprocessor_config.json"))


SEGMENTERS = {
    DEFAULT: SegmenterSpec(
        "SAM 2.1 Hiera-T at 512 px, outlines what the detector finds",
        _sam_repository("facebook/sam2.1-hiera-tiny"),
        "Apache-2.0",
        load_sam2,
        store.Step("sam2.1-hiera-tiny", 2, ("transformers",)),
    ),
    "sam-vit-base": SegmenterSpec(
        "SAM ViT-B at 512 px, does the same more slowly",
        _sam_repository("facebook/sam-vit-base"),
        "Apache-2.0",
        load_sam,
        store.Step("sam-vit-base", 3, ("transformers",)),
    ),
    "sam3": SegmenterSpec(
        "SAM 3, finds the study's species by name",
        Repository(
            "facebook/sam3",
            ("model.safetensors", "config.json", "*processor_config.json", "tokenizer.json", "tokenizer_config.json"),
            ("*.json", "merges.txt"),
        ),
        "SAM License, gated",
        load_sam3,
        store.Step("sam3", 1, ("transformers",)),
        reads_text=True,
        large=True,
    ),
}


class SegmenterSettings(RunSettings):
    species: str = Field("animal", min_length=1)
    segmenter: Annotated[str, Keyword] = DEFAULT
    detector: Annotated[Literal["auto", "detr-resnet-50", "none"], Keyword] = "auto"

    @model_validator(mode="before")
    @classmethod
    def _segmenter_of_the_checkpoint(cls, given: Any) -> Any:
        """A study that gives a folder for the former default, and names no segmenter, means that one."""
        folders = {*map(str, given.get("checkpoints") or ())} if isinstance(given, dict) else set()
        return {"segmenter": FORMER_DEFAULT} | given if FORMER_DEFAULT in folders and DEFAULT not in folders else given

    @field_validator("segmenter")
    @classmethod
    def _known_segmenter(cls, name: str) -> str:
        if name not in (*SEGMENTERS, "none"):
            raise ValueError(f"must be {', '.join(SEGMENTERS)} or none")
        return name

    @property
    def uses_detector(self) -> bool:
        """`auto` does without one if the segmenter is in a folder and the detector is not: there may be no network."""
        if self.detector != "auto":
            return self.detector != "none"
        offline = self.segmenter in self.checkpoints and DETECTOR not in self.checkpoints
        return self.segmenter in SEGMENTERS and not SEGMENTERS[self.segmenter].reads_text and not offline


@dataclass(frozen=True)
class Segmenter:
    """The result of `load_segmenter`. `weights` is `real` for the hub's and `supplied` for a folder's."""

    name: str
    weights: str
    prompt: str
    key: str
    segment: Callable[..., Mask]


def missing_segmenter(study: SegmenterSettings) -> list[str]:
    """What the study's segmenter would fail without, each with its fix. Nothing is downloaded."""
    if study.segmenter not in SEGMENTERS:
        return ["The study has no segmenter. Set `segmenter` to " + " or ".join(SEGMENTERS) + "."]
    repository, folder = SEGMENTERS[study.segmenter].repository, study.checkpoints.get(study.segmenter)
    if folder is None:
        return repository.missing()
    absent = repository.absent_files(folder)
    return [f"{folder}: has no {', '.join(absent)}. Save the model and its processor there."] if absent else []


def load_segmenter(study: SegmenterSettings) -> Segmenter:
    """Load the study's segmenter. The network is built when it first segments a picture.

    Parameters:
        study: Its `segmenter`, `species`, `checkpoints` and `device` are used.
    Returns:
        An object whose `.segment` turns RGB uint8 (h, w, 3) into a bool mask (h, w). It may also be given the
        animal's box, in shares of the picture. Its `.prompt` is the species, or empty if it reads no text.
    Example:
        >>> load_segmenter(study).segment(frame.rgb).shape
        (64, 96)
    """
    raise_any(missing_segmenter(study))
    name, spec = study.segmenter, SEGMENTERS[study.segmenter]
    folder, prompt = study.checkpoints.get(name) or spec.repository.fetch(), study.species if spec.reads_text else ""
    files = [file for glob in (*spec.repository.required, *spec.repository.optional) for file in folder.glob(glob)]
    key = spec.step.key(content_key(files), prompt)
    notice = f"Making masks with {name}. Each is made only once."

    def build(weights: Path, device: Any) -> Segment:
        return spec.build(weights, device, prompt)

    run = lazy_network(build, files, study.device, key, f"segmenter {name}", notice, spec.large)

    def segment(picture: Picture, box: Box | None = None) -> Mask:
        return run(picture, box)

    return Segmenter(name, "supplied" if name in study.checkpoints else "real", prompt, key, segment)
