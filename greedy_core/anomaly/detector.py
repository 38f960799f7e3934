"""A detector: a distance from normal for each view of a row, and one score from them all."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import safetensors.torch
import torch
from torch import Tensor

from ..features.layout import Layout
from ..stack import Stack
from .alarms import Alarms
from .centres import Centres
from .gaussians import Gaussians
from .grids import resized, smoothed
from .views import INPUT, Viewer, Views, has_places

MAP = "map"
# A defect shows at its place long before it shows in a whole picture. So beside a map, the whole views only step in
# for what is grossly wrong, such as a black or blurred photo. This is their handicap, in standard deviations.
BESIDE_A_MAP = 2.0
LEAST_SPREAD = 0.02


@dataclass(frozen=True, eq=False)
class Scale:
    """Puts a view's distances in standard deviations of their logarithm among normal rows, at each place."""

    floor: Tensor
    middle: Tensor
    spread: Tensor

    @staticmethod
    def fit(distances: Tensor) -> "Scale":
        """From [rows] or [rows, down, across] distances of rows that the view was fitted without."""
        floor = 0.05 * distances.mean() + 1e-6
        logs = (distances + floor).log()
        if logs.ndim == 1:
            middle = logs.median()
            return Scale(floor, middle, ((logs.quantile(0.9) - middle) / 1.28).clamp(min=LEAST_SPREAD))
        variances = smoothed(logs.var(dim=0))
        spread = (variances * variances.mean()) ** 0.25  # halfway between the place's own and the whole picture's
        return Scale(floor, logs.mean(dim=0), spread.clamp(min=LEAST_SPREAD))

    def __call__(self, distances: Tensor) -> Tensor:
        return ((distances + self.floor).log() - self.middle) / self.spread


@dataclass(frozen=True, eq=False)
class Checks:
    """What a detector made of rows as it was fitted."""

    rows: Tensor  # the positions of the training rows that it scored without having seen them
    scores: Tensor
    bad_scores: Tensor  # of those that are labelled as bad


@dataclass(frozen=True)
class Findings:
    scores: Tensor  # [rows]
    maps: Tensor | None  # [rows, down, across], in the units of the scores


def distances_of(views: Views, normals: Mapping[str, Centres | Gaussians]) -> dict[str, Tensor]:
    """Each view's, as [rows] or [rows, down, across]."""
    return {
        name: normal.distances(views[name]).reshape(-1, *views[name].shape[1:-1]) for name, normal in normals.items()
    }


def heat(distances: Mapping[str, Tensor], scales: Mapping[str, Scale]) -> Tensor | None:
    """The mean of the maps of all depths, at the finest one's size. It is a logarithm, like each of them."""
    maps = [scales[name](values) for name, values in distances.items() if has_places(name)]
    if not maps:
        return None
    size = max(tuple(one.shape[1:]) for one in maps)
    return torch.stack([resized(one, size) for one in maps], dim=1).mean(dim=1)


def combined(distances: Mapping[str, Tensor], scales: Mapping[str, Scale]) -> Findings:
    """A soft maximum over the views, so that a fault which shows in only one is still found."""
    found = [scales[name](values) for name, values in distances.items() if not has_places(name)]
    maps = heat(distances, scales)
    if maps is not None:
        maps = scales[MAP](maps.exp())
        found = [*(whole - BESIDE_A_MAP for whole in found), maps.amax(dim=(1, 2))]
    return Findings(torch.stack(found, dim=1).logsumexp(dim=1), maps)


@dataclass(frozen=True, eq=False)
class Detector:
    viewer: Viewer
    heeded: Tensor  # [features]: 0 for those of dates, in which every new row is unlike the old. Or just a 1
    normals: dict[str, Centres | Gaussians]
    scales: dict[str, Scale]
    normal_scores: Tensor
    checks: Checks
    planted: dict[str, Tensor]  # the scores of each kind of fault that was planted in normal rows

    @cached_property
    def alarms(self) -> Alarms:
        return Alarms(self.normal_scores, "windows" if self.viewer.layout.is_sequence else "rows")

    @property
    def has_maps(self) -> bool:
        return MAP in self.scales

    @property
    def caught(self) -> dict[str, float]:
        """The share of each kind of planted fault that raises the alarm."""
        return {
            fault: float((scores > self.alarms.threshold()).float().mean()) for fault, scores in self.planted.items()
        }

    @torch.no_grad()
    def inspect(self, features: Tensor) -> Findings:
        parts = [self._inspect(part) for part in features.split(self.viewer.rows_at_once)]
        maps = [part.maps for part in parts if part.maps is not None]
        return Findings(torch.cat([part.scores for part in parts]), torch.cat(maps) if maps else None)

    def score(self, features: Tensor) -> Tensor:
        return torch.cat([self.inspect(part).scores for part in features.split(self.viewer.rows_at_once)])

    def _inspect(self, features: Tensor) -> Findings:
        return combined(distances_of(self.viewer(features * self.heeded), self.normals), self.scales)

    def blame(self, features: Tensor) -> Tensor:
        """Each feature's part of the distance, in the view of the input or else of the first layer."""
        name = INPUT if INPUT in self.normals else "layer 1"
        normal = self.normals[name]
        assert isinstance(normal, Centres)
        viewer = Viewer(Stack(self.viewer.stack.layers[: name != INPUT]), self.viewer.layout, by_place=False)
        return normal.blame(viewer(features * self.heeded)[name])

    def to_bytes(self) -> bytes:
        tensors = {"heeded": self.heeded, "normal_scores": self.normal_scores} | _named("checks", "all", self.checks)
        tensors |= {f"planted/{fault}/scores": scores for fault, scores in self.planted.items()}
        for name, normal in self.normals.items():
            tensors |= _named(type(normal).__name__.lower(), name, normal)
        for name, scale in self.scales.items():
            tensors |= _named("scale", name, scale)
        return safetensors.torch.save({name: tensor.contiguous().clone() for name, tensor in tensors.items()})

    @classmethod
    def from_bytes(cls, content: bytes, stack: Stack, layout: Layout) -> Self:
        tensors = safetensors.torch.load(content)
        centres = {name: Centres(**parts) for name, parts in _grouped(tensors, "centres").items()}
        gaussians = {name: Gaussians(**parts) for name, parts in _grouped(tensors, "gaussians").items()}
        scales = {name: Scale(**parts) for name, parts in _grouped(tensors, "scale").items()}
        return cls(
            viewer=Viewer(stack, layout, by_place=MAP in scales),
            heeded=tensors["heeded"],
            normals={**centres, **gaussians},
            scales=scales,
            normal_scores=tensors["normal_scores"],
            checks=Checks(**_grouped(tensors, "checks")["all"]),
            planted={fault: parts["scores"] for fault, parts in _grouped(tensors, "planted").items()},
        )


def _named(kind: str, name: str, part: Any) -> dict[str, Tensor]:
    return {f"{kind}/{name}/{field.name}": getattr(part, field.name) for field in fields(part)}


def _grouped(tensors: Mapping[str, Tensor], kind: str) -> dict[str, dict[str, Tensor]]:
    """The reverse of `_named`, for all the parts of one kind."""
    groups: dict[str, dict[str, Tensor]] = {}
    for path in sorted(tensors):
        if path.startswith(f"{kind}/"):
            _, name, field = path.split("/")
            groups.setdefault(name, {})[field] = tensors[path]
    return groups
