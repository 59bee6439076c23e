"""The hyperboloid x0^2 - x1^2 - ... - xn^2 = 1, of curvature -1, in double precision.

`on_hyperboloid` and its constants are part of the format of a trained model.
"""

import torch
from torch import Tensor

# Embeddings stay within this distance of the origin. Coordinates grow as its exponential, and lose digits as fast.
RADIUS = 4.0
# Slows the radius down. Left free, it comes to mark the training photos that are easy, and spoils every ranking.
DAMPING = 10.0
MAX_LOG_VARIANCE = 3.0  # in either direction
# Under a square root, so that a distance of zero has a gradient.
EPSILON = 1e-24


def _length(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(dim=-1, keepdim=True) + EPSILON).sqrt()


def from_tangent(vectors: Tensor) -> Tensor:
    """The point reached from the origin along each vector, (n, d) -> (n, d + 1): the exponential map."""
    vectors = vectors.double()
    length = _length(vectors)
    return torch.cat([length.cosh(), length.sinh() * vectors / length], dim=-1)


def on_hyperboloid(outputs: Tensor) -> tuple[Tensor, Tensor]:
    """A Lorentz head's outputs (n, d + 2) as points (n, d + 1), and the logarithm of each one's variance (n,).

    The first d give the direction, and the last two the radius and the variance. If the radius were the length of the
    features, its accidents would outweigh their direction in every distance.
    """
    direction, outward, spread = outputs.double().split([outputs.shape[1] - 2, 1, 1], dim=1)
    points = from_tangent(RADIUS * (outward / DAMPING).sigmoid() * direction / _length(direction))
    return points, MAX_LOG_VARIANCE * torch.tanh(spread[:, 0] / MAX_LOG_VARIANCE)


def radius(points: Tensor) -> Tensor:
    """Each point's distance from the origin."""
    return _length(points[..., 1:]).asinh().squeeze(-1)


def distances(first: Tensor, second: Tensor) -> Tensor:
    """Geodesic distances, (n, d + 1) and (m, d + 1) -> (n, m).

    The usual arcosh(x0 y0 - x.y) subtracts two huge numbers, and is infinitely steep at zero. This is the same
    quantity from the radii r, s and the unit directions u, v, as a sum of terms that are never negative:
    sinh^2(d / 2) = sinh^2((r - s) / 2) + sinh r sinh s |u - v|^2 / 4.
    """
    across = _length(first[:, 1:])  # sinh r
    down = _length(second[:, 1:])  # sinh s
    apart = torch.cdist(first[:, 1:] / across, second[:, 1:] / down, compute_mode="donot_use_mm_for_euclid_dist")
    radial = torch.sinh((across.asinh() - down.asinh().T) / 2)
    return 2 * (radial.square() + across * down.T * apart.square() / 4 + EPSILON).sqrt().asinh()
