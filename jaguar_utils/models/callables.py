"""The user's own model: a function or a torch module, given in Python or as `model.py:embed`."""

import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from jaguar_utils.imaging.frames import Picture, resize
from jaguar_utils.models.base import Model, embedding_model
from jaguar_utils.models.checkpoints import IMAGENET, Normalisation
from jaguar_utils.models.options import InputOptions, describe_input
from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import UserError, choices, one_line
from jaguar_utils.runtime.issues import note
from jaguar_utils.runtime.model_names import ModelFile

FrameFunction = Callable[[Picture], Any]
DEFAULT_SIZE = (224, 224)


def _is_torch(thing: Any, kind: Callable[[Any], type]) -> bool:
    """`isinstance` for a class of torch's, with no import: whoever holds a module or a tensor has imported it."""
    return "torch" in sys.modules and isinstance(thing, kind(sys.modules["torch"]))


def _to_array(answer: Any) -> Any:
    if isinstance(answer, Mapping):  # as transformers' networks answer. Their pooler may have random weights
        raise TypeError(f"it gives {', '.join(map(str, answer))}, and not one array. Name it as hf:NAME, or choose one")
    if not _is_torch(answer, lambda torch: torch.Tensor):
        return answer
    pooled = answer.flatten(1) if answer.shape[2:] == (1, 1) else answer
    return pooled.detach().float().cpu().numpy()


def _takes_frames(module: Any, size: int) -> bool:
    """Whether the module takes an array of frames, as a user's function does. Ordinary layers refuse an array."""
    try:
        return len(_evaluate(module, np.zeros((2, size, size, 3), np.uint8))) == 2
    except Exception:
        return False


def _evaluate(module: Any, given: Any) -> Any:
    """Run the module with dropout off and batch statistics untouched. Each layer's mode is restored afterwards."""
    import torch

    modes = {layer: layer.training for layer in module.modules() if hasattr(layer, "training")}
    try:
        with torch.no_grad():
            return _to_array((module.eval() if modes else module)(given))
    finally:
        for layer, training in modes.items():
            layer.training = training


def _wrap_module(name: str, module: Any, options: InputOptions) -> tuple[Callable[[list[Picture]], Any], str]:
    """A function of pictures, and a note on how they are prepared: by the options, timm's config or ImageNet's way."""
    import torch

    config = getattr(module, "pretrained_cfg", None) or {}
    height, width = options.size or config.get("input_size", DEFAULT_SIZE)[-2:]
    own = Normalisation(tuple(config.get("mean", IMAGENET.mean)), tuple(config.get("std", IMAGENET.std)))
    normalisation = options.normalisation or own
    mean, std, given = normalisation.mean, normalisation.std, describe_input((height, width), normalisation)
    like = next((weights for weights in module.parameters() if weights.is_floating_point()), torch.zeros(0))
    fix = "If it expects something else, give a function that prepares the frames."

    def embed(batch: list[Picture]) -> Any:
        pixels = (np.stack([resize(picture, height, width) for picture in batch]) / 255 - mean) / std
        try:
            return _evaluate(module, torch.from_numpy(pixels).permute(0, 3, 1, 2).to(like).contiguous())
        except Exception as error:
            raise UserError(f"The model {name!r} failed on {given} ({one_line(error)}). {fix}") from error

    logits = " It still has its classifier, so its logits are scored." if getattr(module, "num_classes", 0) else ""
    return embed, f"{name} is a torch module, and was given {given}. {fix}{logits}"


def callable_model(name: str, embed: FrameFunction, frame_size: int, options: InputOptions | None = None) -> Model:
    """A function is given frames, RGB uint8 (n, size, size, 3). A module's `notes` say what it is given."""
    is_module, plain = _is_torch(embed, lambda torch: torch.nn.Module), InputOptions()
    if is_module and not _takes_frames(embed, frame_size):
        prepared, text = _wrap_module(name, embed, options or plain)
        return replace(
            embedding_model(name, "supplied", None, prepared), issues=(note("model_note", model=name, text=text),)
        )
    if options and options != plain:
        raise UserError(f"{name} is given whole frames, and prepares them itself. Delete the options after its name.")

    def of_frames(batch: list[Picture]) -> Any:
        frames = np.stack([resize(picture, frame_size) for picture in batch])
        try:
            return _evaluate(embed, frames) if is_module else _to_array(embed(frames))
        except Exception as error:
            error.add_note(f"The model {name!r} raised this, given RGB uint8 frames of shape {frames.shape}.")
            raise

    return embedding_model(name, "supplied", None, of_frames)


@contextmanager
def _beside(file: Path, imported: dict[str, ModuleType]) -> Iterator[None]:
    """Let the file import those beside it. They stay in `imported`, since another model may have a `config.py` too."""
    before = {*sys.modules}
    sys.modules.update(imported)
    sys.path.insert(0, str(file.parent))
    try:
        yield
    finally:
        sys.path.remove(str(file.parent))
        for name in {*sys.modules} - before:
            top = file.parent / name.partition(".")[0]
            if top.name != "jaguar_utils" and (top.is_dir() or top.with_suffix(".py").is_file()):
                found = vars(sys.modules[name])
                if any(
                    str(place).startswith(str(top)) for place in (found.get("__file__"), *found.get("__path__", ()))
                ):
                    imported[name] = sys.modules.pop(name)


@contextmanager
def _users_code(file: Path, imported: dict[str, ModuleType]) -> Iterator[None]:
    """Turn an error in the user's file into a message that gives its line."""
    try:
        with _beside(file, imported):
            yield
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        said = " ".join([f"{one_line(error, 400).rstrip('.')}.", *getattr(error, "__notes__", ())])
        guard = ' Put what only a script should do under `if __name__ == "__main__":`.'
        place = f"{file}, line {lines[-1]}" if lines else file
        raise UserError(f"{place}: {said}{guard if isinstance(error, SystemExit) else ''}") from error


def _import_file(file: Path, imported: dict[str, ModuleType]) -> ModuleType:
    """It is never taken from a cache of bytecode, which can miss a quick edit."""
    module = ModuleType(f"{file.stem}_{store.digest(str(file))[:8]}")
    module.__file__, sys.modules[module.__name__] = str(file), module
    with _users_code(file, imported):
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module


def file_model(name: str, file: ModelFile, frame_size: int) -> Model:
    """Run the file of `model.py:embed`, and take that function or torch module from it."""
    path, options = file.path.absolute(), InputOptions.of(file)
    imported: dict[str, ModuleType] = {}
    found = vars(module := _import_file(path, imported))
    if not callable(embed := found.get(file.target)):
        own = [key for key, value in found.items() if getattr(value, "__module__", "") == module.__name__]
        fix = choices(file.target, own) if own else "Define one that takes frames (n, h, w, 3) and gives (n, d)."
        raise UserError(f"{file.path}: has no function or torch module called {file.target!r}. {fix}")
    if isinstance(embed, type):
        raise UserError(f"{file.path}: {file.target} is a class. Name an instance of it, with its weights loaded.")
    model = callable_model(name, embed, frame_size, options)

    def extract(batch: list[Picture]) -> Any:
        with _users_code(path, imported):
            return model.extract(batch)

    return replace(model, extract=extract)
