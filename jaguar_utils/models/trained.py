"""A model that was trained here: its record, its folder, and how it scores pictures."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from jaguar_utils.measure.matrix import LazyMatrix
from jaguar_utils.models.base import Feature, Features, Model, compare_by_cosine
from jaguar_utils.models.checkpoints import SAFETENSORS, Checkpoint, Recipe
from jaguar_utils.models.matchers.sift import load_sift
from jaguar_utils.models.matchers.two_stage import Stages
from jaguar_utils.models.networks import network_model
from jaguar_utils.photos.pictures import Pictures
from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import UserError, one_line
from jaguar_utils.runtime.hub import read_config
from jaguar_utils.study.settings import ModelSettings

FORMAT = 2  # format 1 is read too. It lacks `reranking` and the recipe's `resizing`, whose defaults hold for it
RECORD = "training.json"
BACKBONE = "backbone"
Score = Literal["cosine", "distance"]


class Epoch(BaseModel):
    epoch: int
    loss: float
    validation_map: float | None


class Reranking(BaseModel):
    """A query's `shortlist` best matches gain `weight` times the square root of their SIFT score."""

    shortlist: int = Field(default=100, ge=1)
    weight: float = Field(default=16.0, ge=0)
    sift_keypoints: int = Field(default=300, ge=8, le=4000)

    def applied_to(self, network: Model) -> Model:
        matcher = load_sift("sift", ModelSettings.model_validate({"sift_keypoints": self.sift_keypoints}))
        stages = Stages(network, matcher, self.shortlist)
        return stages.model(network.name, "reranked", lambda cosine, local: cosine + self.weight * np.sqrt(local))


class TrainingRecord(BaseModel):
    """`training.json`. The fields down to `size` say how to run the weights, and the rest how they were trained.

    `discriminant_map` is the validation score of a head that was projected onto its discriminants, if it was.
    The two lists of photos hold the SHA-256 of each file.
    """

    format_version: int = FORMAT
    score: Score
    reranking: Reranking | None = None
    backbone_weights: str = Field(pattern=r"^[^/\\]+$")
    backbone_recipe: Recipe
    last_block: str | None
    size: tuple[int, int] | None
    training: dict[str, Any]
    seed: int
    device: str
    study: str
    equalised: bool
    versions: dict[str, str]
    best_epoch: int
    history: list[Epoch]
    validation_chance: float | None = None
    discriminant_map: float | None = None
    training_photos: list[str]
    validation_photos: list[str]


def lorentz_scores(queries: Features, gallery: Features) -> LazyMatrix:
    """1 - cosh(distance), which is the hyperboloid's own inner product plus 1. A picture scores 0 with itself.

    It ranks as the distance does, and is linear in the cosine between two directions. The distance itself is not, and
    would make any network look more aware of a flip, by about 0.3 in calibrated mirror similarity.
    """
    import torch

    from jaguar_utils.models import lorentz

    left, _ = lorentz.on_hyperboloid(torch.from_numpy(np.array(queries.values)))
    right, _ = lorentz.on_hyperboloid(torch.from_numpy(np.array(gallery.values)))

    def block(rows: slice) -> NDArray[np.float32]:
        return (-2 * torch.sinh(lorentz.distances(left[rows], right) / 2).square()).float().numpy()

    return LazyMatrix((len(left), len(right)), block)


def lorentz_points(features: Features) -> pd.DataFrame:
    """Find where a model trained by the `lorentz` method puts each picture on the hyperboloid.

    Parameters:
        features: What that model's `embed` returned.
    Returns:
        One row for each picture: its `radius` (0 to 4) from the origin, its `variance`, and its unit `direction`.
    Example:
        >>> embed = train(split, method="lorentz").model("mine").embed
        >>> lorentz_points(embed(Pictures(split.test, variants(study)["foreground"]))).columns.tolist()
        ['radius', 'variance', 'direction']
    """
    import torch

    from jaguar_utils.models import lorentz

    points, log_variance = lorentz.on_hyperboloid(torch.from_numpy(np.array(features.values)))
    directions = torch.nn.functional.normalize(points[:, 1:]).numpy()
    return pd.DataFrame(
        {
            "radius": lorentz.radius(points).numpy(),
            "variance": log_variance.exp().numpy(),
            "direction": list(directions),
        }
    )


def scorer(score: Score, name: str) -> Callable[[Features, Features], LazyMatrix]:
    return lorentz_scores if score == "distance" else partial(compare_by_cosine, name=name)


def apply_head(weights: store.Arrays, features: Any) -> list[Feature]:
    """Apply the affine head in double precision and then round, so that equal pictures stay exactly tied."""
    outputs = np.array(features, dtype=np.float64) @ weights["head.weight"].T.astype(np.float64) + weights["head.bias"]
    return list(outputs.astype(np.float32))


@dataclass(frozen=True, kw_only=True)
class ModelWithHead(Model):
    """An affine head on a network. Only the network's features are stored, so that heads on one network share them."""

    network: Model
    weights: store.Arrays

    def embed(self, pictures: Pictures) -> Features:
        features = self.network.embed(pictures)
        return replace(features, values=apply_head(self.weights, features.values))


@dataclass(frozen=True)
class Trained:
    """A finished run. `weights` holds `head.weight`, `head.bias`, and under `backbone.` whatever was tuned there."""

    record: TrainingRecord
    weights: store.Arrays
    backbone: Checkpoint

    @property
    def history(self) -> pd.DataFrame:
        """One row for each epoch: `epoch`, `loss`, `validation_map` if measured, its `chance`, and `kept`."""
        table = pd.DataFrame(map(dict, self.record.history)).astype({"validation_map": float})
        return table.assign(chance=self.record.validation_chance, kept=table["epoch"] == self.record.best_epoch)

    @property
    def validation_map(self) -> float:
        """The validation score of these weights."""
        return self.record.discriminant_map or float(self.history["validation_map"].max())

    def _network(self, name: str, tuned: store.Arrays, device: str, precision: str = "full") -> Model:
        backbone = replace(self.backbone, tuned=tuned, size=self.record.size, last_block=self.record.last_block)
        return network_model(name, "supplied", backbone, device, precision)

    def model(self, name: str, device: str = "auto", precision: str = "full") -> Model:
        """Load the trained weights as a `Model` that can embed and score pictures."""
        weights = self.weights
        record = self.record
        tuned = {key.removeprefix("backbone."): weights[key] for key in sorted(weights) if key.startswith("backbone.")}
        network = self._network(name, tuned, device, precision)
        model = ModelWithHead(
            name=name,
            kind="supplied",
            unit=record.score,
            key=store.digest(network.key, record.score, weights["head.weight"], weights["head.bias"]),
            extract=lambda batch: apply_head(weights, network.extract(batch)),
            compare=scorer(record.score, name),
            seen=frozenset(record.training_photos + record.validation_photos),
            equalised=record.equalised,
            network=network,
            weights=weights,
        )
        return record.reranking.applied_to(model) if record.reranking else model

    def untrained(self, name: str, device: str = "auto") -> Model:
        """Load the backbone as it was before training, but with this run's `depth` and `size`. Scored by cosine."""
        return replace(self._network(name, {}, device), equalised=self.record.equalised)

    def save(self, folder: Path) -> None:
        """Write the model and a copy of its backbone, so that it needs neither the hub nor a later registry."""
        (folder / BACKBONE).mkdir(parents=True)
        for file in self.backbone.files:
            shutil.copyfile(file, folder / BACKBONE / file.name)
        # The library's own writer makes a file that only its owner can read.
        contiguous = {name: np.array(values, order="C") for name, values in self.weights.items()}
        (folder / SAFETENSORS).write_bytes(save(contiguous))
        record = self.record.model_copy(update={"format_version": FORMAT})
        (folder / RECORD).write_text(record.model_dump_json(indent=1), encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read a folder that `save` wrote."""
        written = read_config(folder / RECORD)
        version = written.get("format_version", 1)
        if version not in (1, FORMAT):
            raise UserError(f"{folder}: has format {version}, and this release reads 1 and 2. Try upgrading.")
        try:
            record = TrainingRecord.model_validate(written)
            weights = load_file(folder / SAFETENSORS)
            backbone = Checkpoint(folder / BACKBONE / record.backbone_weights, record.backbone_recipe)
            backbone.weights.stat()  # which raises if it is not there
            if not {"head.weight", "head.bias"} <= weights.keys():
                raise OSError(f"{SAFETENSORS} holds no head")
        except (ValidationError, SafetensorError, OSError) as error:
            raise UserError(f"{folder}: is not a complete model ({one_line(error)}). Copy it again.") from error
        return cls(record, weights, backbone)
