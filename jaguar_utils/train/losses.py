"""What each method minimises. The four on the sphere are pytorch-metric-learning's."""

import math
import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from pytorch_metric_learning import distances, losses, reducers
from torch import Tensor, nn
from torch.nn import functional

from jaguar_utils.models import lorentz
from jaguar_utils.study.training import METHODS, Training

TRIPLET_MARGIN = 0.2
TEMPERATURE = 0.1
SUB_CENTRES = 3
GROUP_STEP = 0.01
# By how much a parent's log variance is to exceed its child's, and its radius to fall short, per unit of solidity.
VARIANCE_GAP = 2.0
RADIUS_GAP = 0.5
PROTOTYPE_RADIUS = 2.0


def geoopt_library() -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated")  # geoopt's use of it, and not ours
        import geoopt
    return geoopt


@dataclass(frozen=True)
class Labels:
    """For each picture of a batch: its animal and its photo's group as integers, and the solidity of its mask."""

    identity: Tensor
    group: Tensor
    solidity: Tensor


class IdentityLoss(nn.Module):
    """A loss that needs only the identities."""

    def __init__(self, loss: nn.Module) -> None:
        super().__init__()
        self.loss = loss

    def forward(self, embeddings: Tensor, labels: Labels) -> Tensor:
        return self.loss(embeddings, labels.identity)


class GroupDRO(nn.Module):
    """Sagawa's online algorithm: each step, weight moves towards the groups whose loss is highest.

    A group that is not in the batch counts with its last loss. Counted as 0, a rare group would lose its weight.
    """

    def __init__(self, unreduced: nn.Module, groups: int) -> None:
        super().__init__()
        self.each = unreduced
        self.register_buffer("log_weights", torch.zeros(groups))
        self.register_buffer("last_losses", torch.zeros(groups))

    def forward(self, embeddings: Tensor, labels: Labels) -> Tensor:
        by_picture = self.each(embeddings, labels.identity)["loss"]["losses"]
        members = functional.one_hot(labels.group, len(self.log_weights)).to(by_picture.dtype)
        by_group = by_picture @ members / members.sum(dim=0).clamp(min=1)
        self.last_losses.copy_(by_group.detach().where(members.any(dim=0), self.last_losses))
        self.log_weights += GROUP_STEP * self.last_losses
        return self.log_weights.softmax(dim=0) @ by_group


def hierarchy(points: Tensor, log_variance: Tensor, labels: Labels) -> Tensor:
    """Of two pictures of one animal, the less solid is the parent: it is to be wider, and nearer the origin."""
    # A row is a parent, and a column a child.
    gap = labels.solidity - labels.solidity[:, None]
    pairs = (labels.identity == labels.identity[:, None]) & (gap > 0)
    radius = lorentz.radius(points)
    wider = (VARIANCE_GAP * gap - (log_variance[:, None] - log_variance)).relu()
    nearer = (RADIUS_GAP * gap - (radius - radius[:, None])).relu()
    return ((wider + nearer) * pairs).sum() / pairs.sum().clamp(min=1)


class Lorentz(nn.Module):
    """Cross-entropy over -(distance to each animal's prototype)^2 / (2 variance), plus the solidity hierarchy.

    As in ArcFace, the margin is added to the distance from the picture's own animal.
    """

    def __init__(self, animals: int, width: int, margin: float) -> None:
        super().__init__()
        geoopt = geoopt_library()
        start = lorentz.from_tangent(PROTOTYPE_RADIUS * functional.normalize(torch.randn(animals, width)))
        self.prototypes = geoopt.ManifoldParameter(start, manifold=geoopt.Lorentz().double())
        self.margin = margin

    def forward(self, outputs: Tensor, labels: Labels) -> Tensor:
        points, log_variance = lorentz.on_hyperboloid(outputs)
        apart = lorentz.distances(points, self.prototypes)
        apart = apart + self.margin * functional.one_hot(labels.identity, apart.shape[1]).to(apart.dtype)
        logits = -apart.square() / (2 * log_variance.exp()[:, None])
        return functional.cross_entropy(logits, labels.identity) + hierarchy(points, log_variance, labels)


def antisymmetry(embeddings: Tensor, mirrored: Tensor) -> Tensor:
    """The mean of max(0, cosine) between pictures and their mirror images: a mirror image is to look unrelated."""
    return functional.cosine_similarity(embeddings, mirrored).relu().mean()


def objective(training: Training, animals: int, groups: int, width: int) -> nn.Module:
    """Build the method's loss, which may have weights of its own."""
    arc = {
        "num_classes": animals,
        "embedding_size": width,
        "margin": math.degrees(training.margin),  # the library takes degrees
        "scale": training.scale,
        # Its own centres are so long that Adam's steps would hardly turn them.
        "weight_init_func": partial(nn.init.normal_, std=0.05),
    }
    match METHODS[training.method].loss:
        case "subcenter":
            return IdentityLoss(losses.SubCenterArcFaceLoss(sub_centers=SUB_CENTRES, **arc))
        case "triplet":
            return IdentityLoss(losses.TripletMarginLoss(TRIPLET_MARGIN, distance=distances.CosineSimilarity()))
        case "supcon":
            return IdentityLoss(losses.SupConLoss(TEMPERATURE))
        case "groupdro":
            return GroupDRO(losses.ArcFaceLoss(reducer=reducers.DoNothingReducer(), **arc), groups)
        case "lorentz":
            return Lorentz(animals, width, training.margin)
    return IdentityLoss(losses.ArcFaceLoss(**arc))
