"""Kernel ridge regression on a table's features, whose predictions are averaged with a network's.

A network fits every label, right or wrong. This model is smoothed by its leave-one-out error, and that error also sets
its share: the noisier the labels, the more it counts.
"""

from dataclasses import dataclass, fields

import torch
from torch import Tensor

from ...features.layout import Layout
from ...probe.kernel_ridge import best_ridge
from ...randomness import Random
from ...task.base import Task
from ...task.labels import Labels
from ..shared.network import Network

PREFIX = "smoother."  # starts the names of its tensors
LANDMARKS = 400
MOST_SHARE = 0.7


@dataclass(frozen=True, eq=False)
class Smoother:
    """A linear model on how near a row is to each of some landmarks."""

    scales: Tensor  # each feature's weight in the distance
    landmarks: Tensor
    weight: Tensor  # [landmarks, outputs]
    bias: Tensor
    share: Tensor

    @staticmethod
    def fit(features: Tensor, labels: Labels, sample: Tensor, layout: Layout, random: Random) -> "Smoother":
        """Fit it to labelled `features`, with landmarks made from a `sample` of all rows."""
        landmarks = _landmarks(sample, layout, random)
        prior = labels.targets.mean(dim=0)
        targets = labels.targets - prior
        scales = _scales(features, targets, landmarks)

        # Nyström's method: inner products of the whitened nearnesses approximate the kernel.
        values, vectors = torch.linalg.eigh(_nearness(landmarks, landmarks, scales).double())
        whiten = vectors / (values + 0.01).sqrt()
        near = _nearness(features, landmarks, scales).double()
        centre = near.mean(dim=0)
        weight, unexplained = best_ridge((near - centre) @ whiten, labels)
        weight = whiten @ weight
        bias = prior - (centre @ weight).float()
        share = torch.tensor(min(MOST_SHARE, unexplained**0.5))
        return Smoother(scales, landmarks, weight.float(), bias, share)

    def tensors(self) -> dict[str, Tensor]:
        return {PREFIX + field.name: getattr(self, field.name) for field in fields(self)}

    def blend(self, features: Tensor, others: Tensor, task: Task) -> Tensor:
        """Average its own predictions with the `others`."""
        own = _nearness(features, self.landmarks, self.scales) @ self.weight + self.bias
        return others.lerp(task.in_range(own), self.share)


class SmoothedNetwork(Network):
    """A network, and any smoother among its weights."""

    def predict(self, features: Tensor) -> Tensor:
        own = {name.removeprefix(PREFIX): tensor for name, tensor in self.weights.items() if name.startswith(PREFIX)}
        outputs = super().predict(features)
        return Smoother(**own).blend(features, outputs, self.task) if own and self.task else outputs


def _landmarks(sample: Tensor, layout: Layout, random: Random) -> Tensor:
    """Make up rows whose columns each come from a row of their own, so that the model holds none of the user's."""
    donors = random.integers(len(sample), [LANDMARKS, layout.source_columns])
    return sample.gather(0, donors[:, layout.source_of_each(sample.device)])


def _scales(features: Tensor, targets: Tensor, landmarks: Tensor) -> Tensor:
    """Weigh each feature by its correlation with the centred targets, so that landmarks lie about 1 apart."""
    centred = features - features.mean(dim=0)
    relevance = (centred.T @ targets).norm(dim=1) / (centred.norm(dim=0) + 1e-3)
    scales = relevance / (relevance.mean() + 1e-12) + 0.5
    distances = (landmarks - landmarks.roll(1, dims=0)).abs() @ scales
    return scales / (distances.mean() + 1e-6)


def _nearness(rows: Tensor, landmarks: Tensor, scales: Tensor) -> Tensor:
    """Give the Laplace kernel of each row with each landmark. Like a tree, it takes the columns one at a time."""
    return torch.cdist(rows * scales, landmarks * scales, p=1).neg_().exp_()
