"""The training loop: steps, validation, resuming, and a last projection of the head onto its discriminants."""

import math
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from scipy import linalg
from torch import Tensor, nn

from jaguar_utils.models.base import Features
from jaguar_utils.models.trained import Epoch, Score, apply_head, scorer
from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.parallel import announce, progress_bar
from jaguar_utils.study.training import METHODS, Training
from jaguar_utils.train import losses
from jaguar_utils.train.backbones import FeatureSource, Flips
from jaguar_utils.train.training_set import Rows, TrainingSet

EXTRA_RATE = 1e-3  # for a Lorentz head's radius and variance
CENTRE_RATE = 4e-3
PROTOTYPE_RATE = 0.1
WEIGHT_DECAY = 0.05
WARM_UP = 0.15  # the share of all steps
MIRRORED = 0.25  # the share of each batch whose mirror images are embedded too
DISCRIMINANT_VIEWS = 2
SAVE_EVERY = 20  # seconds


def discriminants(vectors: ArrayLike, animals: ArrayLike) -> NDArray[np.float64]:
    """Fisher's discriminants of vectors (n, d), once each has length 1: (k, d), with k under the number of animals.

    The scatter within animals is shrunk halfway to a sphere, since a few hundred photos cannot estimate it.
    """
    points = np.array(vectors, dtype=float)
    points /= np.linalg.norm(points, axis=1, keepdims=True).clip(1e-12)
    centres = pd.DataFrame(points).groupby(np.asarray(animals)).transform("mean").to_numpy()
    within, between = np.cov(points - centres, rowvar=False), np.cov(centres, rowvar=False)
    within += max(np.trace(within) / len(within), 1e-12) * np.eye(len(within))
    return linalg.eigh(between, within)[1].T[::-1][: len(np.unique(animals)) - 1]


def project_head(weights: store.Arrays, kept: NDArray[np.float64]) -> store.Arrays:
    """The weights with this projection folded into the head. A Lorentz head's last two outputs pass unchanged."""
    mixing = linalg.block_diag(kept, np.eye(len(weights["head.bias"]) - kept.shape[1]))
    return weights | {name: (mixing @ weights[name]).astype(np.float32) for name in ("head.weight", "head.bias")}


def _arrays(weights: dict[str, Tensor]) -> store.Arrays:
    return {name: value.numpy() for name, value in weights.items()}


class Head(nn.Module):
    """Standardises the backbone's features and mixes them, starting from no mixing. Lorentz has two more outputs."""

    def __init__(self, width: int, extra: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(width, affine=False)
        self.weight = nn.Parameter(torch.eye(width))
        self.extra = nn.Parameter(torch.zeros(extra, width))

    def forward(self, features: Tensor) -> Tensor:
        return self.norm(features) @ torch.cat([self.weight, self.extra]).T

    def folded(self) -> dict[str, Tensor]:
        """The head as one affine map, which is how it acts outside training."""
        weight = torch.cat([self.weight, self.extra]).detach() / (self.norm.running_var + self.norm.eps).sqrt()
        return {"head.weight": weight, "head.bias": -weight @ self.norm.running_mean}


def rate_schedule(step: int, steps: int) -> float:
    """The share of the full learning rate: up along a line, then down along a cosine."""
    done = (step + 0.5) / steps
    return done / WARM_UP if done < WARM_UP else (1 + math.cos(math.pi * (done - WARM_UP) / (1 - WARM_UP))) / 2


class TrainingLoop:
    """One run of training. `training` must have its defaults filled in, by `Training.completed`."""

    def __init__(
        self, training: Training, seed: int, training_set: TrainingSet, source: FeatureSource, device: torch.device
    ) -> None:
        self.training, self.seed, self.training_set, self.animals = training, seed, training_set, training_set.animals
        self.source, self.device, self.method = source, device, METHODS[training.method]
        self.score: Score = "distance" if self.method.loss == "lorentz" else "cosine"
        self.groups = training_set.groups() if self.method.loss == "groupdro" else np.zeros_like(self.animals)
        self.epochs, self.steps = training.epochs or 0, math.ceil(len(training_set.rows) / training.batch)
        width, classes = source.width, (int(self.animals.max()) + 1) * (1 + self.method.mirror_classes)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(np.random.default_rng(seed).integers(2**63)))
            loss = losses.objective(training, classes, int(self.groups.max()) + 1, width)
        self.head, self.loss = Head(width, 2 if self.score == "distance" else 0).to(device), loss.to(device)
        self.optimisers = self._optimisers()
        self.scaler = torch.amp.GradScaler(device.type, enabled=source.dtype == torch.float16)
        self.stateful: list[Any] = [self.head, self.loss, self.scaler, *self.optimisers]
        self.history: list[Epoch] = []
        self.best: dict[str, Tensor] = {}
        self.discriminant_map: float | None = None

    def _optimisers(self) -> list[torch.optim.Optimizer]:
        def group(weights: Any, rate: float | None, decay: float = 0) -> dict[str, Any]:
            return {"params": list(weights), "lr": rate, "full_rate": rate, "weight_decay": decay}

        tuned = [weight for weight in self.source.tuned.values() if weight.requires_grad]
        groups = [group([self.head.weight], self.method.head_rate if tuned else self.training.learning_rate)]
        groups += [group(tuned, self.training.learning_rate, WEIGHT_DECAY)] if tuned else []
        if self.score == "cosine":
            return [torch.optim.AdamW([*groups, group(self.loss.parameters(), CENTRE_RATE)], fused=True)]
        prototypes = group(self.loss.parameters(), PROTOTYPE_RATE)
        riemannian = losses.geoopt_library().optim.RiemannianAdam([prototypes], PROTOTYPE_RATE, stabilize=1)
        return [torch.optim.AdamW([*groups, group([self.head.extra], EXTRA_RATE)], fused=True), riemannian]

    def _flips(self, rows: Rows, rng: np.random.Generator) -> Flips:
        return (rng.random(len(rows)) < 0.5) & self.method.flips

    def _classes(self, rows: Rows, flips: Flips) -> Rows:
        return 2 * self.animals[rows] + flips if self.method.mirror_classes else self.animals[rows]

    def _batch_loss(self, step: int) -> Tensor:
        """Every method gets the same photos at the same step, in the same light and at the same angle."""
        picking, flipping, viewing = np.random.default_rng([self.seed, step]).spawn(3)
        rows = self.training_set.batch(self.training.batch, picking)
        mirrors = math.ceil(MIRRORED * len(rows)) if self.training.antisymmetry else 0
        flips = self._flips(rows, flipping)
        features, solidity = self.source.batch(rows, flips, mirrors, viewing)
        self.head.norm.momentum = max(0.1, 1 / (step + 1))  # so that its start at variance 1 leaves no trace
        outputs = self.head(features.to(self.device))
        values = self._classes(rows, flips), self.groups[rows], [*map(float, solidity)]
        labels = (torch.tensor(value, device=self.device) for value in values)
        loss = self.loss(outputs[: len(rows)], losses.Labels(*labels))
        if mirrors:
            vectors = outputs[:, : features.shape[1]]  # without a Lorentz head's radius and variance
            loss = loss + self.training.antisymmetry * losses.antisymmetry(vectors[:mirrors], vectors[len(rows) :])
        return loss

    def _step(self, step: int) -> float:
        loss = self._batch_loss(step)
        if not loss.isfinite():
            fix = "Train with `dtype: float32`. Or lower" if self.source.dtype == torch.float16 else "Lower"
            raise UserError(f"Training diverged at step {step + 1}. {fix} the learning rate, or any weight you raised.")
        self.scaler.scale(loss).backward()
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["full_rate"] * rate_schedule(step, self.epochs * self.steps)
            self.scaler.step(optimiser)
            optimiser.zero_grad()
        self.scaler.update()
        return loss.item()

    def _weights(self) -> dict[str, Tensor]:
        weights = self.head.folded() | {f"backbone.{name}": value for name, value in self.source.tuned.items()}
        return {name: value.detach().to("cpu", copy=True) for name, value in weights.items()}

    def _validate(self, head: store.Arrays) -> float:
        """The mean of two mAPs: on the photos as they are, and disturbed."""
        maps = []
        for disturbed in (False, True):
            features = Features((), apply_head(head, self.source.validation(self.training_set.gallery, disturbed)))
            maps.append(self.training_set.validation_map(scorer(self.score, self.training.method)(features, features)))
        return float(np.mean(maps))

    @property
    def best_epoch(self) -> int:
        """The last of the epochs with the highest validation score."""
        return max((past.validation_map, past.epoch) for past in self.history if past.validation_map is not None)[1]

    def _end_epoch(self, epoch: int, loss: float) -> None:
        if (self.epochs - epoch) % math.ceil(self.epochs / (self.training.validations or 1)):
            self.history.append(Epoch(epoch=epoch, loss=loss, validation_map=None))
            return
        weights = self._weights()
        self.history.append(Epoch(epoch=epoch, loss=loss, validation_map=self._validate(_arrays(weights))))
        if self.best_epoch == epoch:
            self.best = weights

    def _restore(self, tuned: dict[str, Tensor], prefix: str = "") -> None:
        for name, value in self.source.tuned.items():
            value.detach().copy_(tuned[prefix + name])

    @torch.no_grad()
    def _projected(self) -> store.Arrays:
        """The best weights, with a head that keeps only the discriminants of the method's own training views."""
        self._restore(self.best, "backbone.")
        rows, rng = np.tile(self.training_set.rows, DISCRIMINANT_VIEWS), np.random.default_rng([self.seed, 0, 1])
        features, classes = [], []
        for some in np.array_split(rows, DISCRIMINANT_VIEWS * self.steps):
            flips = self._flips(some, rng)
            features.append(self.source.batch(some, flips, 0, rng)[0].cpu())
            classes.append(self._classes(some, flips))
        outputs = np.array(apply_head(best := _arrays(self.best), torch.cat(features).numpy()))[:, : self.source.width]
        return project_head(best, discriminants(outputs, np.concatenate(classes)))

    def _finish(self) -> store.Arrays:
        """The final weights. Discriminants may fit only the training animals, so they must do better on others."""
        if self.training.discriminant and self.training_set.validates_on_other_animals:
            projected = self._projected()
            if (score := self._validate(projected)) > (self.history[self.best_epoch - 1].validation_map or 0):
                self.discriminant_map = score
                return projected
        return _arrays(self.best)

    def _save(self, file: Path) -> None:
        states, history = [part.state_dict() for part in self.stateful], [*map(dict, self.history)]
        saved = {"states": states, "tuned": self.source.tuned, "history": history, "best": self.best}
        store.write_checked(file, lambda temporary: torch.save(saved, temporary))

    def _resume(self, file: Path) -> None:
        if not (stream := store.read_checked(file)):
            return
        saved = torch.load(stream, map_location="cpu", weights_only=True)
        for part, state in zip(self.stateful, saved["states"], strict=True):
            part.load_state_dict(state)
        for riemannian in self.optimisers[1:]:
            for moments in riemannian.state.values():
                # torch loads geoopt's count as a single-precision tensor, with which every later step rounds otherwise.
                moments["step"] = int(moments["step"])
        self._restore(saved["tuned"])
        self.history, self.best = [Epoch(**past) for past in saved["history"]], saved["best"]
        announce(f"Resuming after epoch {len(self.history)} of {self.epochs}.")

    def fit(self, state: Path, label: str) -> store.Arrays:
        """Train to the end, from `state` if a run was interrupted, and return the weights of the best epoch."""
        self._resume(state)
        saved = time.monotonic()
        with progress_bar(label, self.epochs * self.steps, len(self.history) * self.steps, "step") as bar:
            for epoch in range(len(self.history), self.epochs):
                values = []
                for step in range(epoch * self.steps, (epoch + 1) * self.steps):
                    values.append(self._step(step))
                    bar.update()
                self._end_epoch(epoch + 1, float(np.mean(values)))
                bar.set_postfix_str(f"loss {np.mean(values):.2f}", refresh=False)
                if time.monotonic() - saved >= SAVE_EVERY:
                    self._save(state)
                    saved = time.monotonic()
        return self._finish()
