"""The user's own model: a function or a torch module, given in Python or as `model.py:embed`."""

import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from jaguar_utils.imaging.frames import IMAGENET, Normalisation, Picture, resize
from jaguar_utils.models.base import MAX_BATCH_EFFECT, Batching, Feature, Features, Model, embedding_model, movement
from jaguar_utils.models.options import InputOptions, describe_input
from jaguar_utils.photos.pictures import Pictures
from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import UserError, choices, one_line
from jaguar_utils.runtime.issues import note
from jaguar_utils.runtime.model_names import ModelFile

FrameFunction = Callable[[Picture], Any]
DEFAULT_SIZE = (224, 224)
NO_OPTIONS = InputOptions()
PROBES = 16  # the pictures of each variant that are embedded again
ROUNDING = 1e-4  # of `movement`. A function that rounds more coarsely loses only speed


class FunctionModel(Model):
    """A user's function. If its vectors depend on their batch, it is given one picture at a time."""

    def _movement(self, pictures: Pictures, features: Features, copies: int) -> float:
        """How far some of the features move when each picture is given again, with only its own copies."""
        some = np.unique(features.digests, return_index=True)[1][:PROBES]
        again = [self.extract([pictures[index]] * copies)[-1] for index in some]
        if len({value.shape for value in (*again, *features.values)}) > 1:
            raise UserError(f"The model {self.name!r} gave vectors of different lengths. Make the length fixed.")
        return movement(again, [features.values[index] for index in some], features.unit_vectors)

    def _at_least_two(self, batch: list[Picture]) -> Sequence[Feature]:
        """Some sound functions cannot take a batch of one."""
        return self.extract(batch * 2)[:1] if len(batch) == 1 else self.extract(batch)

    def embed(self, pictures: Pictures) -> Features:
        features = Model.embed(replace(self, extract=self._at_least_two), pictures)
        effect = self._movement(pictures, features, copies=2)
        if effect > ROUNDING:
            try:
                singly = Model.embed(replace(self, batching=partial(Batching, 1)), pictures)
                if self._movement(pictures, singly, copies=1) > MAX_BATCH_EFFECT:
                    raise ValueError("it gave two different answers")
                features = singly
            except Exception as error:
                if effect > MAX_BATCH_EFFECT:  # less may be only rounding, as in half precision
                    raise UserError(
                        f"The model {self.name!r} gives a picture another vector in another batch, and one picture at "
                        f"a time does not help ({one_line(error)}). Call .eval(), and use no random flips or crops."
                    ) from error
        return replace(features, batch_effect=effect)


def _function_model(name: str, embed: Callable[[list[Picture]], Any]) -> FunctionModel:
    return FunctionModel(**vars(embedding_model(name, "supplied", None, embed)))


def _is_torch(thing: Any, class_name: str) -> bool:
    """`isinstance` for a class of torch's, with no import: whoever holds a module or a tensor has imported it."""
    return "torch" in sys.modules and isinstance(thing, attrgetter(class_name)(sys.modules["torch"]))


def _to_array(answer: Any) -> Any:
    if isinstance(answer, Mapping):  # as transformers' networks answer. Their pooler may have random weights
        raise TypeError(f"it gives {', '.join(map(str, answer))}, and not one array. Name it as hf:NAME, or choose one")
    if not _is_torch(answer, "Tensor"):
        return answer
    pooled = answer.flatten(1) if answer.shape[2:] == (1, 1) else answer
    return pooled.detach().float().cpu().numpy()


def _module_model(name: str, module: Any, options: InputOptions) -> Model:
    """Pictures are prepared as the options say, or else as timm's config does, or else in ImageNet's way."""
    import torch

    config = getattr(module, "pretrained_cfg", None) or {}
    height, width = options.size or config.get("input_size", DEFAULT_SIZE)[-2:]
    own = Normalisation(tuple(config.get("mean", IMAGENET.mean)), tuple(config.get("std", IMAGENET.std)))
    normalisation = options.normalisation or own
    given = describe_input((height, width), normalisation)
    # The pixels get this tensor's type and device.
    sample = next(filter(torch.is_floating_point, module.parameters()), torch.zeros(0))

    @torch.no_grad()
    def embed(batch: list[Picture]) -> Any:
        """Dropout is off and batch statistics are untouched. A frozen TorchScript module has no modes to restore."""
        pixels = normalisation.tensor([resize(picture, height, width) for picture in batch])
        training = [layer for layer in module.modules() if getattr(layer, "training", False)]
        try:
            if training:
                module.eval()
            return _to_array(module(pixels.to(sample).contiguous()))
        except Exception as error:
            raise UserError(
                f"The model {name!r} failed on {given} ({one_line(error)}). "
                "If it expects something else, give a function that prepares the frames."
            ) from error
        finally:
            for layer in training:
                layer.training = True

    how_it_is_run = note("module_wrapped", model=name, given=given, classes=getattr(module, "num_classes", 0))
    return replace(_function_model(name, embed), issues=(how_it_is_run,))


def callable_model(name: str, embed: FrameFunction, frame_size: int, options: InputOptions = NO_OPTIONS) -> Model:
    """A function is given frames, RGB uint8 (n, size, size, 3). A module's `issues` say what it is given."""
    if _is_torch(embed, "nn.Module"):
        return _module_model(name, embed, options)
    if options != NO_OPTIONS:
        raise UserError(f"{name} is given whole frames, and prepares them itself. Delete the options after its name.")

    def embed_frames(batch: list[Picture]) -> Any:
        frames = np.stack([resize(picture, frame_size) for picture in batch])
        try:
            return _to_array(embed(frames))
        except Exception as error:
            error.add_note(f"The model {name!r} raised this, given RGB uint8 frames of shape {frames.shape}.")
            raise

    return _function_model(name, embed_frames)


def _was_found_in(folder: Path, name: str) -> bool:
    """Whether this imported module is a file of the folder, or of a package there. Libraries may lie deeper in it."""
    top = folder / name.partition(".")[0]
    if top.name == "jaguar_utils" or not (top.is_dir() or top.with_suffix(".py").is_file()):
        return False
    attributes = vars(sys.modules[name])
    places = [attributes.get("__file__"), *attributes.get("__path__", ())]
    return any(str(place).startswith(str(top)) for place in places)


@dataclass
class _Surroundings:
    """What a model's file has imported from beside it, and the working folder that it last chose."""

    neighbours: dict[str, ModuleType] = field(default_factory=dict)
    folder: Path = field(default_factory=Path.cwd)


@contextmanager
def _users_code(file: Path, own: _Surroundings) -> Iterator[None]:
    """Let the file import those beside it, and turn an error in it into a message that gives its line.

    Its `own` surroundings hold only meanwhile: another model may have a `config.py` too, and `--out` may be relative.
    """
    before = set(sys.modules)
    sys.modules.update(own.neighbours)
    sys.path.insert(0, str(file.parent))
    try:
        with chdir(own.folder):
            yield
            own.folder = Path.cwd()
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        place = f"{file}, line {lines[-1]}" if lines else file
        sentences = [f"{place}: {one_line(error, 400).rstrip('.')}.", *getattr(error, "__notes__", ())]
        if isinstance(error, SystemExit):
            sentences.append('Put what only a script should do under `if __name__ == "__main__":`.')
        raise UserError(" ".join(sentences)) from error
    finally:
        for name in [name for name in set(sys.modules) - before if _was_found_in(file.parent, name)]:
            own.neighbours[name] = sys.modules.pop(name)
        sys.path.remove(str(file.parent))


def file_model(name: str, file: ModelFile, frame_size: int) -> Model:
    """Run the file of `model.py:embed`, and take that function or torch module from it."""
    path = file.path.absolute()
    options = InputOptions.of(file)
    surroundings = _Surroundings()
    module = ModuleType(f"{path.stem}_{store.digest(str(path))[:8]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    with _users_code(path, surroundings):  # not an import, whose cache of bytecode can miss a quick edit
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    embed = getattr(module, file.target, None)
    if not callable(embed):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        fix = choices(file.target, own) if own else "Define one that takes frames (n, h, w, 3) and gives (n, d)."
        raise UserError(f"{file.path}: has no function or torch module called {file.target!r}. {fix}")
    if isinstance(embed, type):
        raise UserError(f"{file.path}: {file.target} is a class. Name an instance of it, with its weights loaded.")
    model = callable_model(name, embed, frame_size, options)
    as_users_code = _users_code(path, surroundings)  # a context manager is also a decorator
    return replace(model, extract=as_users_code(model.extract))
