"""The segmenters, one record each, and the store of their masks."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from jaguar_utils import store
from jaguar_utils.data.frames import Box, Mask, Picture, read_photo, window
from jaguar_utils.errors import UserError, one_line
from jaguar_utils.hub import Repository, content_key
from jaguar_utils.machine import pick_device, resident
from jaguar_utils.progress import announce
from jaguar_utils.study import Study

LONGEST_SIDE = 1024  # neither network looks at more


@dataclass(frozen=True)
class Record:
    """`builder` names a function in `sam.py`, which is imported only when the store lacks a mask."""

    description: str
    repository: Repository
    licence: str
    builder: str
    reads_text: bool

    @property
    def source(self) -> str:
        return self.repository.name


SEGMENTERS = {
    "sam-vit-base": Record(
        "SAM ViT-B at 512 px, finds the central object",
        Repository(
            "facebook/sam-vit-base",
            ("model.safetensors", "config.json", "*processor_config.json"),
            files=("model.safetensors", "config.json", "preprocessor_config.json"),
        ),
        "Apache-2.0",
        "central_object",
        reads_text=False,
    ),
    "sam3": Record(
        "SAM 3, finds the study's species by name",
        Repository(
            "facebook/sam3",
            ("model.safetensors", "config.json", "*processor_config.json", "tokenizer.json", "tokenizer_config.json"),
            ("*.json", "merges.txt"),
        ),
        "SAM License, gated",
        "named_object",
        reads_text=True,
    ),
}


@dataclass(frozen=True)
class Segmenter:
    """`weights` is `real` for the hub's and `supplied` for a folder's. `prompt` is empty if it reads no text."""

    name: str
    weights: str
    prompt: str
    key: str
    segment: Callable[[Picture], Mask]

    def mask_file(self, photo: Path, digest: str, box: Box | None) -> Path:
        """A mask of the photo's size, in the store. Only what is inside the box is shown to the network."""
        file = store.location("masks", store.digest(digest, box, self.key), ".png")
        if not file.exists():
            rgb = read_photo(photo, None).rgb
            inside, mask = window(box, rgb.shape), np.zeros(rgb.shape[:2], bool)
            shown = Image.fromarray(rgb[inside])
            size = shown.size
            shown.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
            found = Image.fromarray(self.segment(np.array(shown))).convert("L")
            mask[inside] = np.asarray(found.resize(size, Image.Resampling.BILINEAR)) > 127
            with store.replacing(file) as temporary:
                Image.fromarray(mask).save(temporary)
        return file


def missing_segmenter(study: Study) -> list[str]:
    """What the study's segmenter would fail without, each with its mend. Nothing is downloaded."""
    if study.segmenter not in SEGMENTERS:
        return ["The study has no segmenter. Set `segmenter` to " + " or ".join(SEGMENTERS) + "."]
    repository, folder = SEGMENTERS[study.segmenter].repository, study.checkpoints.get(study.segmenter)
    if folder is None:
        return repository.missing()
    absent = repository.lacks(folder)
    return [f"{folder}: has no {', '.join(absent)}. Save the model and its processor there."] if absent else []


def load_segmenter(study: Study) -> Segmenter:
    """The study's segmenter. Its prompt, if it reads one, is the study's species."""
    if absent := missing_segmenter(study):
        raise UserError("\n".join(absent))
    name, record = study.segmenter, SEGMENTERS[study.segmenter]
    folder, prompt = study.checkpoints.get(name) or record.repository.fetch(), study.species * record.reads_text
    files = [file for glob in (*record.repository.required, *record.repository.optional) for file in folder.glob(glob)]
    sources = "imaging/segment.py", "imaging/sam.py", "imaging/masks.py", "data/frames.py"
    key = store.digest(name, content_key(files), prompt, store.code_digest(*sources, libraries=("transformers",)))

    def build() -> Callable[[Picture], Mask]:
        from jaguar_utils.imaging import sam

        announce(f"Making masks with {name}. Each is made only once.")
        device = pick_device(study.device)
        try:
            return getattr(sam, record.builder)(folder, device, prompt)
        except Exception as error:  # whatever transformers makes of files that are not this network's
            raise UserError(f"The segmenter {name} cannot be loaded ({one_line(error)}). Check {folder}.") from error

    def segment(picture: Picture) -> Mask:
        with resident((key, study.device), build) as network:
            return network(picture)

    return Segmenter(name, "supplied" if name in study.checkpoints else "real", prompt, key, segment)
