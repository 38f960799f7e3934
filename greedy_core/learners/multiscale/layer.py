"""A layer that sums up a series at many time scales: how often each of its patterns occurs, where, and how strongly.

At each scale, k-means learns short filters from the series and from its differences. A filter's responses are pooled to
their extremes, and to their shares above three thresholds, over the whole series and over each of a few parts. Beside
those stand the series' own levels and its spectrum. Last, each feature becomes its rank among the training rows.
"""

from typing import Literal, Self

import torch
from pydantic import Field
from torch import Tensor

from ...datasets.dataset import Dataset
from ...errors import InputError
from ...features.layout import Layout
from ...features.series import FEWEST_STEPS, MOST_STEPS
from ...features.whitening import COMPONENTS, main_directions
from ...randomness import Random, derive_seed
from ..base import Size
from ..direct import DirectLayer, DirectSettings
from .filters import TAPS, centroids, patches_of, responses_of
from .summaries import averaging_of, band_count, levels_of, pitch_count, spectrum_of

THRESHOLDS = 3  # for each filter
SAMPLE_ROWS = 1000
SAMPLE_CELLS = 500_000
THRESHOLD_ROWS = 64
ITERATIONS = 8
RAMP = 0.02  # a response goes from below a threshold to above it over this share of its range, and not in one jump
KNOTS = 9  # between which a feature's rank is interpolated
CACHED_CELLS = 250_000  # responses are made a few rows at a time, so that they are pooled while in the cache
SHARES = (2, 2, 1, 0.5, 1)  # of the output's variance: how often, where, extremes, levels and spectrum


class MultiscaleSettings(DirectSettings):
    """`units` is the number of filters at each scale, of the series and of its differences."""

    kind: Literal["multiscale"]
    units: int = Field(16, ge=1, le=256)
    scales: int = Field(8, ge=1, le=32)
    parts: int = Field(4, ge=1, le=64)
    linear: float = Field(0, ge=0, le=100)  # the variance of the main directions, as a multiple of the other features'

    @property
    def convolutional(self) -> bool:
        return True

    def resolve(self, layout: Layout, rows: int) -> Self:
        if not layout.is_sequence:
            raise InputError("it reads series. Set data.shape to [steps, channels], or data.sequence for recordings.")
        steps, _ = _shape(layout)
        if not FEWEST_STEPS <= steps <= MOST_STEPS:
            raise InputError(
                f"it reads series of {FEWEST_STEPS} to {MOST_STEPS:,} steps, and these have {steps:,}. "
                "Use dense layers for shorter ones, and cut longer ones into windows with data.sequence."
            )
        return self

    def size(self, layout: Layout, rows: int) -> Size:
        steps, channels = _shape(layout)
        filters = 2 * self.scales * self.units
        levels, spectrum = (
            3 * channels * (2 * band_count(length, channels) - 1) for length in (steps, pitch_count(steps))
        )
        width = filters * (THRESHOLDS * (1 + self.parts) + 2) + levels + spectrum + COMPONENTS
        weights = filters * TAPS * channels
        return Size(Layout(gaussian=width), weights, weights * steps, epoch_cost=0, activations=filters * steps)

    def build(self, layout: Layout, tensors: dict[str, Tensor]) -> "Multiscale":
        return Multiscale(self, layout, tensors)

    def make(self, data: Dataset, seed: int) -> "Multiscale":
        sample = data.sample(min(SAMPLE_ROWS, max(200, SAMPLE_CELLS // data.layout.width)))
        return self._fitted(data.layout, sample, Random(derive_seed(seed, "initial")), ITERATIONS)

    def scratch(self, layout: Layout, sample: Tensor, random: Random) -> "Multiscale":
        """Random filters. They get thresholds and ranks too, so that a control differs only in what filters learned."""
        return self._fitted(layout, sample, random, iterations=0)

    def _fitted(self, layout: Layout, sample: Tensor, random: Random, iterations: int) -> "Multiscale":
        weights = []
        thresholds = []
        for signal, dilation in self.build(layout, {}).signals(sample):
            filters = centroids(patches_of(signal, dilation, random), self.units, iterations, random)
            responses = (
                responses_of(signal[:THRESHOLD_ROWS], filters, dilation).transpose(0, 1).flatten(1).sort().values
            )
            last = responses.shape[1] - 1
            gain = 1 / (RAMP * (responses[:, last - last // 10] - responses[:, last // 10]) + 1e-4)[:, None]
            quantiles = (torch.arange(THRESHOLDS) + random.uniform([self.units, THRESHOLDS])) / THRESHOLDS
            weights.append(filters * gain)
            thresholds.append(responses.gather(1, (quantiles * last).long()) * gain)
        # Responses are in units of the ramp, but weights of that size would hardly move in fine-tuning.
        gain = torch.cat(weights).norm(dim=1, keepdim=True).clamp(min=1e-6)
        tensors = {
            "weight": torch.cat(weights) / gain,
            "bias": torch.zeros(len(gain)),
            "gain": gain,
            "thresholds": torch.cat(thresholds),
            "directions": main_directions(sample),
            "mean": sample.mean(dim=0),
        }
        groups = self.build(layout, tensors).summaries(sample)
        knots = torch.cat(groups[:-1], dim=1).quantile(torch.linspace(0, 1, KNOTS), dim=0).T
        layer = self.build(layout, tensors | {"knots": knots.contiguous()})
        by_group = layer.ranked(groups).var(dim=0, correction=0).split([group.shape[1] for group in groups])
        factors = [
            torch.full_like(part, (share / (part.sum() + 1e-6)) ** 0.5)
            for part, share in zip(by_group, (*SHARES, self.linear * sum(SHARES)), strict=True)
        ]
        return layer.with_tensors({"factors": torch.cat(factors)})


class Multiscale(DirectLayer):
    settings: MultiscaleSettings

    @property
    def output_layout(self) -> Layout:
        return self.settings.size(self.layout, 1).output

    @property
    def row_cost(self) -> int:
        return self.settings.size(self.layout, 1).row_cost

    def encode(self, visible: Tensor) -> Tensor:
        with torch.autocast(visible.device.type, enabled=False):  # bf16 can't tell on which side of a threshold it is
            return self.ranked(self.summaries(visible)) * self.tensors["factors"]

    def upward(self, visible: Tensor, random: Random) -> Tensor:
        return self.encode(visible).half()

    def anomaly(self, visible: Tensor) -> Tensor:
        """How far the features lie outside the range of the training rows', in units of that range."""
        low, high = self.tensors["knots"][:, 0], self.tensors["knots"][:, -1]
        features = torch.cat(self.summaries(visible)[:-1], dim=1)
        from_middle = (features - (low + high) / 2).abs() / (high - low + 1e-3)
        return from_middle.square().mean(dim=1)

    def signals(self, rows: Tensor) -> list[tuple[Tensor, int]]:
        """For each scale, what its filters read, as [rows, channels, steps], and the steps between their taps."""
        series = rows.float().reshape(len(rows), *_shape(self.layout)).permute(0, 2, 1)
        widest = (series.shape[2] - 2) / (TAPS - 1)
        scales = self.settings.scales
        dilations = [int(widest ** (scale / max(1, scales - 1))) for scale in range(scales)]
        differences = series[:, :, 1:] - series[:, :, :-1]
        return [(signal, dilation) for signal in (series, differences) for dilation in dilations]

    def summaries(self, rows: Tensor) -> list[Tensor]:
        """The groups of features that SHARES lists, before they are ranked, and then the main directions."""
        steps, _ = _shape(self.layout)
        at_once = max(1, CACHED_CELLS * (1 if rows.device.type == "cpu" else 100) // (self.settings.units * steps))
        parts = [self._pooled(part) for part in rows.split(at_once)]
        shares = torch.cat([shares for shares, _ in parts])
        extremes = torch.cat([extremes for _, extremes in parts])
        series, _ = self.signals(rows)[0]
        directions = ((rows.float() - self.tensors["mean"]) @ self.tensors["directions"]).clamp(-8, 8)
        return [
            shares.mean(dim=2),
            shares.flatten(1),
            extremes,
            levels_of(series),
            levels_of(spectrum_of(series)),
            directions,
        ]

    def ranked(self, groups: list[Tensor]) -> Tensor:
        """The main directions stay as they are, so that a number which is linear in the series can be read off."""
        knots = self.tensors["knots"]
        widths = knots[:, 1:] - knots[:, :-1] + 1e-3 * (knots[:, -1:] - knots[:, :1]) + 1e-5
        features = torch.cat(groups[:-1], dim=1)
        ranks = ((features - knots[:, 0]) / widths[:, 0]).clamp_(0, 1)
        for knot in range(1, KNOTS - 1):
            ranks = ranks + ((features - knots[:, knot]) / widths[:, knot]).clamp_(0, 1)
        return torch.cat([ranks - (KNOTS - 1) / 2, groups[-1]], dim=1)

    def favourites(self, rows: Tensor, count: int) -> list[list[Tensor]]:
        """For each scale and each of its first few filters, the [steps, channels] stretch that excites it most."""
        found = []
        for scale, (series, dilation) in enumerate(self.signals(rows)[: self.settings.scales]):
            span = dilation * (TAPS - 1) + 1
            filters = self.weight[scale * self.settings.units :][: min(count, self.settings.units)]
            inside = responses_of(series, filters, dilation)[:, :, span // 2 : -(span // 2)]
            places = [divmod(int(peak), inside.shape[2]) for peak in inside.transpose(0, 1).flatten(1).argmax(dim=1)]
            found.append([series[row, :, start : start + span].T for row, start in places])
        return found

    def _pooled(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The shares above the thresholds, as [rows, features, parts], and the extremes."""
        units = self.settings.units
        shares = []
        extremes = []
        for scale, (signal, dilation) in enumerate(self.signals(rows)):
            own = slice(scale * units, (scale + 1) * units)
            responses = responses_of(signal, self.weight[own] * self.tensors["gain"][own], dilation)
            averaging = averaging_of(signal.shape[2], self.settings.parts).to(rows.device)
            for threshold in (self.tensors["thresholds"][own] - self.bias[own, None]).T:
                shares.append((responses - threshold[:, None]).clamp_(0, 1) @ averaging)
            extremes += [responses.amax(dim=2), responses.amin(dim=2)]
        return torch.cat(shares, dim=1), torch.cat(extremes, dim=1)


def _shape(layout: Layout) -> tuple[int, int]:
    assert layout.grid is not None
    return layout.grid[1:]
