"""The segmenters, one record each: SAM 2.1, SAM and SAM 3, through transformers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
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
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.hub import Repository, content_key, lazy_network, load_strictly
from jaguar_utils.runtime.issues import in_words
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
DEFAULT = "sam2.1-hiera-tiny"
SAM = "sam-vit-base"
NO_SEGMENTER = "The study has no segmenter. Set `segmenter` to one of those that `jaguar models` lists."
Segment = Callable[[Picture, Box | None], Mask]  # the animal's box, if known, is in shares of the picture


def _mask_score(logits: NDArray[np.float32], predicted_iou: float, box: Box | None) -> float:
    """SAM's own confidence, plus a sharp edge, less the border: the scene touches it all round.

    A part of the animal may be as sharp as the whole. So a mask also gains by fitting the box, or else by its size.
    """
    mask = logits > 0
    sharpness = int(np.count_nonzero(logits > 1)) / max(1, int(np.count_nonzero(logits > -1)))
    whole = 0.3 * box_fit(mask, box) if box else 0.5 * min(mask.mean(), 0.5)
    return predicted_iou + 0.5 * sharpness + whole - border_share(mask)


def _prompts(box: Box | None, height: int, width: int) -> list[dict[str, Any]]:
    """The box and points in it, or else points near the middle with the corners marked as scene. All are in pixels."""
    import torch

    def in_pixels(points: Any) -> Any:
        return torch.tensor(points).clip(0, 1) * torch.tensor([width, height])

    def pointing(body: Any, scene: Any = ()) -> dict[str, Any]:
        labels = [1] * len(body) + [0] * len(scene)
        return {"input_points": in_pixels([[[*body, *scene]]]).float(), "input_labels": torch.tensor([[labels]])}

    if not box:
        return [pointing(body, CORNERS) for body in BODY_POINTS]
    corners = [box[:2], (box[0] + box[2], box[1] + box[3])]
    the_box = {"input_boxes": in_pixels(corners).float().reshape(1, 1, 4)}
    one_point, three_points = (pointing((np.multiply(body, box[2:]) + box[:2]).tolist()) for body in BODY_POINTS[1:3])
    return [the_box, the_box | one_point, three_points]


def _best_mask(sam: Any, processor: Any, picture: Picture, box: Box | None) -> Mask:
    """Try every prompt, and keep the mask with the best score."""
    from torch.nn.functional import interpolate

    prepared = processor(Image.fromarray(picture), return_tensors="pt")
    pixels = prepared["pixel_values"]
    # SAM pads the picture to a square, and says how much of that it fills. SAM 2 stretches it over the whole.
    height, width = map(int, prepared.get("reshaped_input_sizes", [pixels.shape[2:]])[0])
    embedding = sam.get_image_embeddings(pixels.to(sam.device))
    candidates = []
    scores = []
    for prompt in _prompts(box, height, width):
        answer = sam(image_embeddings=embedding, **{name: part.to(sam.device) for name, part in prompt.items()})
        masks = interpolate(answer.pred_masks[0], pixels.shape[2:], mode="bilinear")[0, :, :height, :width]
        for logits, predicted_iou in zip(masks.cpu().numpy(), answer.iou_scores.ravel().tolist(), strict=True):
            candidates.append(logits)
            scores.append(_mask_score(logits, predicted_iou, box))
    best = candidates[np.argmax(scores)]
    return remove_specks(cv2.resize(best, picture.shape[1::-1], interpolation=cv2.INTER_LINEAR) > 0)


def load_sam(folder: Path, device: Any, prompt: str) -> Segment:
    """Load SAM, which reads no text. It resizes its relative position tables by itself, but not its absolute one."""
    import torch
    import transformers

    sam = for_inference(load_strictly(transformers.SamModel, folder), device)
    size = min(REDUCED_SIZE, sam.config.vision_config.image_size)
    side = size // sam.config.vision_config.patch_size
    encoder = sam.vision_encoder
    grid = torch.nn.functional.interpolate(encoder.pos_embed.permute(0, 3, 1, 2), (side, side), mode="bicubic")
    encoder.pos_embed = torch.nn.Parameter(grid.permute(0, 2, 3, 1))
    encoder.patch_embed.image_size = (size, size)
    sam.prompt_encoder.input_image_size = size
    sam.prompt_encoder.image_embedding_size = (side, side)
    sam.config.prompt_encoder_config.image_embedding_size = side
    processor = transformers.SamImageProcessor.from_pretrained(
        folder, size={"longest_edge": size}, pad_size={"height": size, "width": size}
    )
    return partial(_best_mask, sam, processor)


def load_sam2(folder: Path, device: Any, prompt: str) -> Segment:
    """Load SAM 2, which reads no text, and resizes its own position tables."""
    import transformers

    size = REDUCED_SIZE
    sam = for_inference(load_strictly(transformers.Sam2Model, folder), device)
    sam.prompt_encoder.input_image_size = size
    sam.prompt_encoder.image_embedding_size = (size // 16,) * 2
    sam.backbone_feature_sizes = [[size // stride] * 2 for stride in (4, 8, 16)]
    processor = transformers.Sam2ImageProcessor.from_pretrained(folder, size={"height": size, "width": size})
    return partial(_best_mask, sam, processor)


def load_sam3(folder: Path, device: Any, prompt: str) -> Segment:
    """Load SAM 3, which finds every animal that the prompt names. The largest is taken to be the photo's one."""
    import transformers

    sam = for_inference(load_strictly(transformers.Sam3Model, folder), device)
    processor = transformers.Sam3Processor.from_pretrained(folder)

    def segment(picture: Picture, box: Box | None) -> Mask:
        answer = sam(**processor(images=Image.fromarray(picture), text=prompt, return_tensors="pt").to(device))
        (animals,) = processor.post_process_instance_segmentation(
            answer, threshold=CONFIDENCE, mask_threshold=0.5, target_sizes=[picture.shape[:2]]
        )
        return max(animals["masks"].bool().cpu().numpy(), key=np.sum, default=np.zeros(picture.shape[:2], bool))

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
    SAM: SegmenterSpec(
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
        """A study that names no segmenter, and gives a folder for SAM but none for SAM 2, means SAM."""
        folders = given.get("checkpoints")
        if isinstance(folders, dict) and SAM in folders and DEFAULT not in folders:
            return {"segmenter": SAM} | given
        return given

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
        return [NO_SEGMENTER]
    return in_words(SEGMENTERS[study.segmenter].repository.missing(study.checkpoints.get(study.segmenter)))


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
    name = study.segmenter
    if name not in SEGMENTERS:
        raise UserError(NO_SEGMENTER)
    spec = SEGMENTERS[name]
    files = spec.repository.fetch_files(study.checkpoints.get(name))
    prompt = study.species if spec.reads_text else ""
    key = spec.step.key(content_key(files), prompt)
    notice = f"Making masks with {name}. Each is made only once."
    run = lazy_network(
        lambda folder, device: spec.build(folder, device, prompt), files, study.device, key, notice, spec.large
    )
    weights = "supplied" if name in study.checkpoints else "real"
    return Segmenter(name, weights, prompt, key, segment=lambda picture, box=None: run(picture, box))
