"""Two kernel ridge regressions on a table's features, whose predictions are averaged with a network's.

A network fits every label, right or wrong, while these are smoothed by their leave-one-out errors. One takes the
columns one at a time, as a tree does. The other whitens them first, and so finds what only a combination of them shows.
"""

from dataclasses import dataclass, fields, replace

import torch
from torch import Tensor

from ...features.layout import Layout
from ...features.whitening import Whitening
from ...probe.kernel_ridge import best_ridge
from ...randomness import Random
from ...task.base import Task
from ...task.labels import Labels
from ..shared.network import Network

SHARE = 0.75  # of both together
SHARE_FOR_NUMBERS = 0.5
FULL_FROM = 50  # labels; with fewer, the whitening fits their noise, and its error flatters it
PREFERENCE = 10  # their shares are as their leave-one-out errors to the minus this power
MIXED_LANDMARKS = 400
MEAN_LANDMARKS = 800
MEMBERS = 10  # the rows that such a landmark is the mean of
MOST_AXES = 256
LEAST_FLOOR = 0.005


@dataclass(frozen=True, eq=False)
class Smoother:
    """A linear model on how near a row is to each of some landmarks."""

    landmarks: Tensor
    weight: Tensor  # [landmarks, outputs]
    bias: Tensor
    share: Tensor

    def nearness(self, rows: Tensor) -> Tensor:
        """The kernel of each row with each landmark."""
        raise NotImplementedError

    def fitted(self, features: Tensor, labels: Labels) -> tuple["Smoother", float]:
        """This smoother with weights for the labelled rows, and the share of their variance that it leaves."""
        # Nyström's method: inner products of the whitened nearnesses approximate the kernel.
        values, vectors = torch.linalg.eigh(self.nearness(self.landmarks).double())
        whiten = vectors / (values.clamp(min=0) + 0.01).sqrt()
        near = self.nearness(features).double()
        centre = near.mean(dim=0)
        weight, unexplained = best_ridge((near - centre) @ whiten, labels)
        weight = whiten @ weight
        bias = labels.targets.mean(dim=0) - (centre @ weight).float()
        return replace(self, weight=weight.float(), bias=bias), unexplained

    def blend(self, features: Tensor, others: Tensor, task: Task) -> Tensor:
        """Average its own predictions with the `others`."""
        own = self.nearness(features) @ self.weight + self.bias
        return others.lerp(task.in_range(own), self.share)


@dataclass(frozen=True, eq=False)
class ByColumn(Smoother):
    """Each column of a landmark comes from a row of its own, so that the model holds none of the user's."""

    scales: Tensor  # each feature's weight in the distance

    @staticmethod
    def unfitted(features: Tensor, labels: Labels, sample: Tensor, layout: Layout, random: Random) -> "ByColumn":
        donors = random.integers(len(sample), [MIXED_LANDMARKS, layout.source_columns])
        landmarks = sample.gather(0, donors[:, layout.source_of_each(sample.device)])

        # A feature weighs by its correlation with the targets, and landmarks lie about 1 apart.
        centred = features - features.mean(dim=0)
        relevance = (centred.T @ labels.targets).norm(dim=1) / (centred.norm(dim=0) + 1e-3)
        scales = relevance / (relevance.mean() + 1e-12) + 0.5
        distances = (landmarks - landmarks.roll(1, dims=0)).abs() @ scales
        return ByColumn(landmarks, *_NOT_FITTED, scales / (distances.mean() + 1e-6))

    def nearness(self, rows: Tensor) -> Tensor:
        return torch.cdist(rows * self.scales, self.landmarks * self.scales, p=1).neg_().exp_()


@dataclass(frozen=True, eq=False)
class Whitened(Smoother):
    """Distances count for less along the directions in which rows with the same label differ anyway."""

    axes: Tensor  # these three are a `Whitening`'s
    gains: Tensor
    other_gain: Tensor

    @staticmethod
    def unfitted(features: Tensor, labels: Labels, sample: Tensor) -> "Whitened":
        rows, width = features.shape
        floor = min(1, LEAST_FLOOR + (width / rows) ** 2)  # few labels can't pin down many directions
        whitening = Whitening.fit(_unexplained(features, labels.targets), floor).with_main_axes(MOST_AXES)
        stretched = whitening.stretch(sample)
        seeds = torch.cat([whitening.stretch(features), stretched])[:MEAN_LANDMARKS]
        members = torch.cdist(seeds, stretched).topk(min(MEMBERS, len(sample)), largest=False).indices
        reach = 2 * (stretched - stretched.roll(1, dims=0)).norm(dim=1).mean() + 1e-6
        landmarks = torch.stack([sample[near].mean(dim=0) for near in members])
        return Whitened(landmarks, *_NOT_FITTED, whitening.axes, whitening.gains / reach, whitening.other_gain / reach)

    def nearness(self, rows: Tensor) -> Tensor:
        stretch = Whitening(self.landmarks[0], self.axes, self.gains, float(self.other_gain)).stretch
        # Near a landmark, float32 would make the distance depend on the other rows of the batch.
        distances = torch.cdist(stretch(rows).double(), stretch(self.landmarks).double())
        return distances.float().neg_().exp_()


_NOT_FITTED = (torch.empty(0), torch.empty(0), torch.zeros(()))  # a weight, a bias and a share
_BY_PREFIX: dict[str, type[Smoother]] = {"smoother.": ByColumn, "whitened.": Whitened}  # in the order of blending


def fit_smoothers(
    features: Tensor, labels: Labels, sample: Tensor, layout: Layout, random: Random, strength: float = 1
) -> dict[str, Tensor]:
    """The tensors of both, for labelled `features` and a `sample` of all rows. `strength` scales their shares."""
    first, first_error = ByColumn.unfitted(features, labels, sample, layout, random).fitted(features, labels)
    second, second_error = Whitened.unfitted(features, labels, sample).fitted(features, labels)
    errors = torch.tensor([first_error, second_error]) + 1e-6
    share = strength * (SHARE if labels.task.choices else SHARE_FOR_NUMBERS)
    preferred = (-PREFERENCE * errors.log()).softmax(dim=0)[1]
    second_share = share * preferred * min(1, len(features) / FULL_FROM) ** 2
    first_share = share - second_share
    # The second is blended last, which thins the first.
    smoothers = replace(first, share=first_share / (1 - second_share)), replace(second, share=second_share)
    return {
        prefix + field.name: getattr(smoother, field.name).contiguous()
        for prefix, smoother in zip(_BY_PREFIX, smoothers, strict=True)
        for field in fields(smoother)
    }


class SmoothedNetwork(Network):
    """A network, and any smoothers among its weights."""

    def predict(self, features: Tensor) -> Tensor:
        outputs = super().predict(features)
        for prefix, kind in _BY_PREFIX.items():
            own = {name.removeprefix(prefix): value for name, value in self.weights.items() if name.startswith(prefix)}
            if own and self.task:
                outputs = kind(**own).blend(features, outputs, self.task)
        return outputs


def _unexplained(features: Tensor, targets: Tensor) -> Tensor:
    """What is left of the rows after a linear fit from their targets: for classes, the offset from the class's mean."""
    centred = features - features.mean(dim=0)
    causes = targets - targets.mean(dim=0)
    return centred - causes @ (torch.linalg.pinv(causes, rtol=1e-4) @ centred)
