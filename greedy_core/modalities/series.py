"""Series: rows of [steps, channels], such as the windows of a sensor's recording."""

import torch
from torch import Tensor

from ..disturbances.named import Disturbances
from ..drawing import charts
from ..drawing.parts import Picture
from ..features.layout import Layout
from ..features.preprocess import Preprocessor
from .arrays import Arrays
from .recipe import HEAD, Proposal, Recipe, Survey, harmless

FEWEST_STEPS = 16  # fewer have no room for a hierarchy
UNITS = (64, 64, 128)
BANDS = 4
QUANTILES = (0, 0.25, 0.5, 0.75, 1)
SHOWN_PATTERNS = 32


class Series(Arrays):
    normalises_patches = False  # a sensor's level and size are its signal, where a photo's are mostly the lighting

    def fits(self, layout: Layout) -> bool:
        return layout.is_sequence

    def usual_disturbances(self, layout: Layout) -> Disturbances:
        return Disturbances(shift=0.2, zoom=0.1, scale=0.1, rotation=0.2 if layout.axes else 0, noise=0.02)

    def recipe(self, survey: Survey) -> Recipe:
        """Three layers. The first pools any window to about 40 steps, and the last pools it to one."""
        steps, _ = steps_and_channels(survey.layout)
        if steps < FEWEST_STEPS:
            return super().recipe(survey)
        layers = []
        for number, units in enumerate(UNITS, start=1):
            patch = min(7 if number == 1 else 5, max(2, steps // 4))
            positions = steps - patch + 1
            pool = {1: max(1, round(positions / 40)), 2: 2, 3: positions}[number]
            layers.append({"kind": "contrastive", "units": units, "patch": patch, "pool": pool})
            steps = int(positions / pool + 0.5)
        reason = "convolutional: each learns what two disturbed views of a window have in common"
        data = {"disturbances": harmless(self.usual_disturbances(survey.layout), survey)}
        return Recipe(Proposal(layers, reason), HEAD, data)

    def plain_features(self, rows: Tensor, layout: Layout) -> Tensor:
        """Each channel's level, spread, quantiles, roughness and spectrum, and its correlation with the next."""
        windows = rows.reshape(len(rows), *steps_and_channels(layout))  # [rows, steps, channels]
        steps = windows.shape[1]
        mean = windows.mean(dim=1, keepdim=True)
        centred = windows - mean
        spread = centred.square().mean(dim=1, keepdim=True).sqrt()
        standard = centred / (spread + 1e-6)

        quantiles = windows.sort(dim=1).values[:, [round(share * (steps - 1)) for share in QUANTILES]]
        roughness = windows.diff(dim=1).abs().sum(dim=1, keepdim=True) / steps
        skew = standard.pow(3).mean(dim=1, keepdim=True)
        correlation = (standard * standard.roll(1, dims=2)).mean(dim=1, keepdim=True)
        power = torch.fft.rfft(centred, dim=1).abs().square()
        peak = power.argmax(dim=1, keepdim=True).float()
        # Each band is an octave, but for the lowest, which reaches down to zero.
        edges = [power.shape[1] >> octave for octave in range(BANDS - 1, 0, -1)]
        bands = [band.sum(dim=1, keepdim=True).log1p() for band in power.tensor_split(edges, dim=1)]
        return torch.cat([mean, spread, quantiles, roughness, skew, correlation, peak, *bands], dim=1).flatten(1)

    def show_patterns(self, patterns: Tensor, caption: str, preprocessor: Preprocessor) -> Picture:
        shaped = patterns[:SHOWN_PATTERNS].unflatten(1, steps_and_channels(preprocessor.layout))
        return _tiles(shaped, caption, preprocessor)

    def show_patches(self, patches: Tensor, caption: str, preprocessor: Preprocessor) -> Picture:
        return _tiles(patches[0, :, 0], f"{caption}: a stretch of {patches.shape[3]} steps for each", preprocessor)


def steps_and_channels(layout: Layout) -> tuple[int, int]:
    assert layout.grid is not None
    return layout.grid[1:]


def _tiles(patterns: Tensor, caption: str, preprocessor: Preprocessor) -> Picture:
    chart = charts.tiles(patterns.numpy())
    if patterns.shape[2] > charts.MOST_CURVES:
        return Picture(chart, f"{caption}. Time runs across, and the channels up.")
    names = preprocessor.coding.feature_names if preprocessor.sequence else []
    return Picture(chart, f"{caption}. Each curve is a channel.", charts.legend(names))
