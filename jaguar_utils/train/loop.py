"""The training loop: steps, validation, resuming, and a last projection of the head onto its discriminants."""

import math
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.preprocessing import scale
from timm.scheduler import CosineLRScheduler
from torch import Tensor

from jaguar_utils.measure.matrix import UnitVectors
from jaguar_utils.models.base import Features
from jaguar_utils.models.trained import Epoch, Score, apply_head, scorer
from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.parallel import announce, progress_bar
from jaguar_utils.study.training import METHODS, Training
from jaguar_utils.train import losses
from jaguar_utils.train.backbones import FeatureSource, Flips
from jaguar_utils.train.head import Head, discriminants, project_head
from jaguar_utils.train.training_set import Rows, TrainingSet

EXTRA_RATE = 1e-3  # for a Lorentz head's radius and variance
CENTRE_RATE = 4e-3
PROTOTYPE_RATE = 0.1
WEIGHT_DECAY = 0.05
WARM_UP = 0.15  # the share of all steps in which the rates rise along a line. They then fall along a cosine
MIRRORED = 0.25  # the share of each batch whose mirror images are embedded too
DISCRIMINANT_VIEWS = 2
SAVE_EVERY = 20  # seconds


def _arrays(weights: dict[str, Tensor]) -> store.Arrays:
    return {name: value.numpy() for name, value in weights.items()}


class TrainingLoop:
    """One run of training. `training` must have its defaults filled in, by `Training.completed`."""

    def __init__(
        self, training: Training, seed: int, training_set: TrainingSet, source: FeatureSource, device: torch.device
    ) -> None:
        self.training = training
        self.seed = seed
        self.training_set = training_set
        self.source = source
        self.device = device
        self.method = METHODS[training.method]
        self.epochs = training.epochs or 0
        self.steps = math.ceil(len(training_set.rows) / training.batch)  # in an epoch
        self.history: list[Epoch] = []
        self.best: dict[str, Tensor] = {}
        self.discriminant_map: float | None = None

        animals = training_set.animals
        classes = (int(animals.max()) + 1) * (2 if self.method.mirror_classes else 1)
        self.groups = training_set.groups() if self.method.loss == "groupdro" else np.zeros_like(animals)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(np.random.default_rng(seed).integers(2**63)))
            self.loss = losses.objective(training, classes, int(self.groups.max()) + 1, source.width).to(device)
        self.score: Score = "distance" if self.method.loss == "lorentz" else "cosine"
        self.head = Head(source.width, extra=2 if self.score == "distance" else 0).to(device)
        self.optimisers = self._optimisers()
        # Their time runs from 0 to 1. They keep no state, so a run can resume at any step.
        self.schedules = [
            CosineLRScheduler(optimiser, t_initial=1 - WARM_UP, warmup_t=WARM_UP, warmup_prefix=True)
            for optimiser in self.optimisers
        ]
        self.scaler = torch.amp.GradScaler(device.type, enabled=source.dtype == torch.float16)
        self.stateful = [self.head, self.loss, self.scaler, *self.optimisers]

    def _optimisers(self) -> list[torch.optim.Optimizer]:
        rate = self.training.learning_rate
        tuned = [weight for weight in self.source.tuned.values() if weight.requires_grad]
        adam = torch.optim.AdamW(
            [self.head.weight], self.method.head_rate if tuned else rate, weight_decay=0, fused=True
        )
        if tuned:
            adam.add_param_group({"params": tuned, "lr": rate, "weight_decay": WEIGHT_DECAY})
        if self.score == "cosine":
            adam.add_param_group({"params": self.loss.parameters(), "lr": CENTRE_RATE})
            return [adam]
        adam.add_param_group({"params": self.head.extra, "lr": EXTRA_RATE})
        return [adam, losses.geoopt_library().optim.RiemannianAdam(self.loss.parameters(), PROTOTYPE_RATE, stabilize=1)]

    def _flips(self, rows: Rows, rng: np.random.Generator) -> Flips:
        return (rng.random(len(rows)) < 0.5) & self.method.flips

    def _classes(self, rows: Rows, flips: Flips) -> Rows:
        animals = self.training_set.animals[rows]
        return 2 * animals + flips if self.method.mirror_classes else animals

    def _batch_loss(self, step: int) -> Tensor:
        """Every method gets the same photos at the same step, in the same light and at the same angle."""
        picking, flipping, viewing = np.random.default_rng([self.seed, step]).spawn(3)
        rows = self.training_set.batch(self.training.batch, picking)
        mirrors = math.ceil(MIRRORED * len(rows)) if self.training.antisymmetry else 0
        flips = self._flips(rows, flipping)
        features, solidity = self.source.batch(rows, flips, mirrors, viewing)
        self.head.norm.momentum = max(0.1, 1 / (step + 1))  # so that its start at variance 1 leaves no trace
        outputs = self.head(features.to(self.device))
        labels = losses.Labels(
            identity=torch.tensor(self._classes(rows, flips), device=self.device),
            group=torch.tensor(self.groups[rows], device=self.device),
            solidity=torch.tensor(solidity, device=self.device, dtype=torch.float32),
        )
        loss = self.loss(outputs[: len(rows)], labels)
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
        for schedule in self.schedules:
            schedule.step((step + 0.5) / (self.epochs * self.steps))
        for optimiser in self.optimisers:
            self.scaler.step(optimiser)
            optimiser.zero_grad()
        self.scaler.update()
        return loss.item()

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
        between_validations = math.ceil(self.epochs / (self.training.validations or 1))
        if (self.epochs - epoch) % between_validations:
            self.history.append(Epoch(epoch=epoch, loss=loss, validation_map=None))
            return
        weights = self.head.folded() | {f"backbone.{name}": value for name, value in self.source.tuned.items()}
        weights = {name: value.detach().to("cpu", copy=True) for name, value in weights.items()}
        self.history.append(Epoch(epoch=epoch, loss=loss, validation_map=self._validate(_arrays(weights))))
        if self.best_epoch == epoch:
            self.best = weights

    def _restore(self, tuned: dict[str, Tensor], prefix: str = "") -> None:
        for name, value in self.source.tuned.items():
            value.detach().copy_(tuned[prefix + name])

    @torch.no_grad()
    def _features_of_all(self, views: int, rng: np.random.Generator) -> tuple[NDArray[np.float32], Rows]:
        """The backbone's features of so many training views of every photo, and their classes."""
        features = []
        classes = []
        for rows in np.array_split(np.tile(self.training_set.rows, views), views * self.steps):
            flips = self._flips(rows, rng)
            batch, _ = self.source.batch(rows, flips, 0, rng)
            features.append(batch.cpu().numpy())
            classes.append(self._classes(rows, flips))
        return np.concatenate(features), np.concatenate(classes)

    def _start_at_means(self) -> None:
        """With many animals, a short run meets each only a few times: too few to bring a random centre to it."""
        features, classes = self._features_of_all(1, np.random.default_rng([self.seed, 0, 2]))
        means = pd.DataFrame(scale(features.astype(float))).groupby(classes).mean()  # standardised, as by the head
        centres = self.loss.get_parameter("loss.W").detach()  # a column for each class
        centres[:, means.index.tolist()] = torch.tensor(UnitVectors.of(means.to_numpy()).unit.T).to(centres)

    def _projected(self) -> store.Arrays:
        """The best weights, with a head that keeps only the discriminants of the method's own training views."""
        self._restore(self.best, "backbone.")
        best = _arrays(self.best)
        features, classes = self._features_of_all(DISCRIMINANT_VIEWS, np.random.default_rng([self.seed, 0, 1]))
        vectors = np.array(apply_head(best, features))[:, : self.source.width]
        return project_head(best, discriminants(vectors, classes))

    def _finish(self) -> store.Arrays:
        """The final weights. Discriminants may fit only the training animals, so they must do better on others."""
        if self.training.discriminant and self.training_set.validates_on_other_animals:
            projected = self._projected()
            score = self._validate(projected)
            if score > (self.history[self.best_epoch - 1].validation_map or 0):
                self.discriminant_map = score
                return projected
        return _arrays(self.best)

    def _save(self, file: Path) -> None:
        saved = {
            "states": [part.state_dict() for part in self.stateful],
            "tuned": self.source.tuned,
            "history": list(map(dict, self.history)),
            "best": self.best,
        }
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
        self.history = [Epoch(**past) for past in saved["history"]]
        self.best = saved["best"]
        announce(f"Resuming after epoch {len(self.history)} of {self.epochs}.")

    def fit(self, state: Path, label: str) -> store.Arrays:
        """Train to the end, from `state` if a run was interrupted, and return the weights of the best epoch."""
        self._resume(state)
        if self.method.start_at_means and not self.history:
            self._start_at_means()
        saved_at = time.monotonic()
        with progress_bar(label, self.epochs * self.steps, len(self.history) * self.steps, "step") as bar:
            for epoch in range(len(self.history), self.epochs):
                step_losses = []
                for step in range(epoch * self.steps, (epoch + 1) * self.steps):
                    step_losses.append(self._step(step))
                    bar.update()
                loss = float(np.mean(step_losses))
                self._end_epoch(epoch + 1, loss)
                bar.set_postfix_str(f"loss {loss:.2f}", refresh=False)
                if time.monotonic() - saved_at >= SAVE_EVERY:
                    self._save(state)
                    saved_at = time.monotonic()
        return self._finish()
