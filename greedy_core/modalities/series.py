"""Series: rows of [steps, channels], such as the windows of a sensor's recording."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool1d

from ..disturbances.named import Disturbances
from ..drawing import charts
from ..drawing.parts import Picture
from ..errors import InputError
from ..features.layout import Layout
from ..features.preprocess import Preprocessor
from ..features.sequence import SequenceSpec
from ..features.series import FEWEST_STEPS, MOST_STEPS
from ..features.whitening import main_directions
from ..features.windows import OVERLAP
from ..probe.kernel_ridge import best_ridge
from ..randomness import Random
from . import faults
from .arrays import Arrays
from .base import Baseline
from .random_kernels import random_kernel_features
from .recipe import HEAD, LINEAR, Proposal, Recipe, Settings, Survey, harmless, variations

FEWEST_LABELS = 15
CLEARLY_LESS = 0.7  # as a share of the other squared error
BANDS = 32
QUANTILES = (0, 0.25, 0.5, 0.75, 1)
SHOWN_PATTERNS = 32
WINDOWS = 10  # that a recording should hold end to end, to set alarms on
SHORTEST_WINDOW = 8
WINDOWS_FOR_A_LAYER = 100
PATTERNS = "which patterns occur at each time scale, how often, and where"
SIZES_COUNT_LESS = 3
ENOUGH_LOOKS = 50
FAINT = 0.001  # standard deviations of a channel


class Series(Arrays):
    noun = "series"
    shows_examples = True
    suits_boosting = False
    rows_shown = 32
    normalises_patches = False  # a sensor's level and size are its signal, where a photo's are mostly the lighting

    def fits(self, layout: Layout) -> bool:
        return layout.is_sequence

    def usual_disturbances(self, layout: Layout) -> Disturbances:
        return Disturbances(shift=0.2, zoom=0.1, scale=0.1, rotation=0.2 if layout.axes else 0, noise=0.02)

    def recipe(self, survey: Survey) -> Recipe:
        steps, channels = steps_and_channels(survey.layout)
        data = {"shape": Proposal((steps, channels), "steps, channels")} if survey.shape else {}
        if survey.whole:
            data["sequence"] = Proposal(
                {"window": max(2, survey.whole), "whole": True}, "each recording has one label, and is read whole"
            )
        if (survey.whole or steps) < FEWEST_STEPS:
            return replace(super().recipe(survey), data=data)
        if steps > MOST_STEPS:
            raise InputError(
                f"These series have {steps:,} steps, and the limit is {MOST_STEPS:,}. Cut or resample them."
            )
        mild = Disturbances(shift=0.02, zoom=0.05, scale=0.1, rotation=0.2 if survey.layout.axes else 0)
        data["disturbances"] = harmless(mild, survey)
        if self._is_nearly_linear(survey):
            data["disturbances"] = Proposal({}, "none, as the labels follow the exact values")
            reason = "the labels are nearly linear in the series, as for spectra, so its main directions count most"
            return Recipe(Proposal([{"kind": "multiscale", "linear": 4}], reason), HEAD, data)
        return Recipe(Proposal([{"kind": "multiscale"}], PATTERNS), HEAD, data)

    def layers_to_try(self, survey: Survey, below: Sequence[Settings]) -> list[Settings]:
        """Series differ most in how far it matters where a pattern occurs."""
        usual = self.recipe(survey).layers.value
        if usual[0]["kind"] == "multiscale":
            return variations(usual, below, [{"linear": 1}, {"parts": 1}, {"parts": 12}, {"linear": 4}, {"scales": 4}])
        if "patch" in usual[0]:
            return variations(usual, below, [{"threshold": 1}])
        return super().layers_to_try(survey, below)

    def tuners_to_try(self, survey: Survey) -> list[Settings]:
        return [HEAD.value, HEAD.value | {"guesses": 0}, LINEAR]

    def recipe_for_alarms(self, survey: Survey) -> Recipe:
        recipe = self.recipe(survey)
        if survey.shape or survey.whole or survey.layout.spectrum:
            return recipe
        window = survey.window or min(max(survey.rows // WINDOWS, SHORTEST_WINDOW), SequenceSpec().window)
        data = {"sequence": Proposal({"window": window}, "an alarm goes by this many readings")}
        if window < FEWEST_STEPS or survey.rows < WINDOWS_FOR_A_LAYER * window:
            reason = "too few readings to learn patterns from, so each channel's level and spread are watched"
            return Recipe(Proposal([], reason), HEAD, data)
        return Recipe(Proposal([{"kind": "multiscale"}], PATTERNS), HEAD, data)

    def measures(self, rows: Tensor, layout: Layout) -> Tensor:
        """Each channel's level, and then its spread, its furthest reading and its roughness."""
        windows = rows.reshape(len(rows), *steps_and_channels(layout))
        level = windows.mean(dim=1)
        offsets = (windows - level[:, None]).abs()
        changes = windows[:, 1:] - windows[:, :-1] if windows.shape[1] > 1 else offsets
        sizes = [offsets.mean(dim=1), offsets.amax(dim=1), changes.abs().mean(dim=1)]
        return torch.cat([level, *((size + FAINT).log() for size in sizes)], dim=1)

    def tolerances(self, measures: Tensor, layout: Layout, in_time: bool) -> Tensor:
        """The three sizes say much the same, so each counts for less than the level."""
        of_level, *of_sizes = super().tolerances(measures, layout, in_time).chunk(4)
        if in_time:
            levels, *_, roughness = measures.chunk(4, dim=1)
            of_level = of_level * _room_to_drift(levels, roughness.exp().mean(dim=0))
        return torch.cat([of_level, SIZES_COUNT_LESS * torch.cat(of_sizes)])

    def planted_faults(self, rows: Tensor, layout: Layout, random: Random) -> dict[str, Tensor]:
        spoilt = faults.in_series(rows.unflatten(1, steps_and_channels(layout)), random)
        return {fault: series.flatten(1) for fault, series in spoilt.items()}

    def _is_nearly_linear(self, survey: Survey) -> bool:
        """Whether a ridge regression on the main directions clearly beats one on the baseline's patterns."""
        baseline = self.own_baseline(survey.layout)
        if baseline is None or survey.labelled_rows is None or survey.labelled < FEWEST_LABELS:
            return False
        rows, labels = survey.labelled_rows()

        def unexplained(features: Tensor) -> float:
            return best_ridge((features - features.mean(dim=0)).double(), labels)[1]

        patterns = baseline.features(rows, Random(0))(rows)
        by_patterns = unexplained(patterns / (patterns.std(dim=0) + 1e-3))
        return unexplained(rows @ main_directions(rows)) < CLEARLY_LESS * by_patterns

    def own_baseline(self, layout: Layout) -> Baseline | None:
        shape = steps_and_channels(layout)

        def features(sample: Tensor, random: Random) -> Callable[[Tensor], Tensor]:
            of_series = random_kernel_features(sample.unflatten(1, shape).transpose(1, 2), random)
            return lambda rows: of_series(rows.unflatten(1, shape).transpose(1, 2))

        return Baseline("random_kernels", features) if shape[0] >= FEWEST_STEPS and not layout.spectrum else None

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
        bands = adaptive_avg_pool1d(power.transpose(1, 2), min(BANDS, power.shape[1])).transpose(1, 2).log1p()
        return torch.cat([mean, spread, quantiles, roughness, skew, correlation, peak, bands], dim=1).flatten(1)

    def pictures_to_label(self, rows: Tensor, preprocessor: Preprocessor) -> list[Picture]:
        """All share one scale, since size is often what tells them apart."""
        series = rows.unflatten(1, steps_and_channels(preprocessor.layout)).numpy()
        limits = np.quantile(series, [0.0005, 0.9995])
        is_named = preprocessor.sequence and series.shape[2] <= charts.MOST_CURVES
        legend = charts.legend(preprocessor.coding.feature_names) if is_named else ()
        return [Picture(charts.stretch(one, limits), "", legend) for one in series]

    def show_rows(
        self, groups: Sequence[Tensor], headings: Sequence[str], caption: str, preprocessor: Preprocessor
    ) -> Picture:
        shaped = [rows.unflatten(1, steps_and_channels(preprocessor.layout)).numpy() for rows in groups]
        several = " Only the first channel is drawn." if shaped[0].shape[2] > 1 else ""
        return Picture(charts.bundles([rows[:, :, 0] for rows in shaped], headings), caption + several)

    def show_patterns(self, patterns: Tensor, caption: str, preprocessor: Preprocessor) -> Picture:
        shaped = patterns[:SHOWN_PATTERNS].unflatten(1, steps_and_channels(preprocessor.layout))
        return _tiles(shaped, caption, preprocessor)

    def show_filters(self, filters: Tensor, caption: str, preprocessor: Preprocessor) -> Picture:
        return _tiles(filters[:SHOWN_PATTERNS, 0], caption, preprocessor)

    def show_patches(self, patches: Tensor, caption: str, preprocessor: Preprocessor) -> Picture:
        return _tiles(patches[0, :, 0], f"{caption}: a stretch for each", preprocessor)


def steps_and_channels(layout: Layout) -> tuple[int, int]:
    assert layout.grid is not None
    return layout.grid[1:]


def _room_to_drift(levels: Tensor, noise: Tensor) -> Tensor:
    """A factor for each channel that wanders so slowly, like a temperature, that training has not seen its range.

    Its [windows, channels] levels then vary far more than its noise explains, and have seldom crossed their mean.
    """
    is_above = levels > levels.mean(dim=0)
    crossings = (is_above[1:] != is_above[:-1]).sum(dim=0)
    independent_looks = len(levels) * noise.square() / (OVERLAP * levels.var(dim=0) + 1e-12)
    looks = torch.maximum(independent_looks, crossings.square() / ENOUGH_LOOKS).clamp(min=1)
    return (1 + (ENOUGH_LOOKS / looks).square()).sqrt()


def _tiles(patterns: Tensor, caption: str, preprocessor: Preprocessor) -> Picture:
    chart = charts.tiles(patterns.numpy())
    if patterns.shape[2] > charts.MOST_CURVES:
        return Picture(chart, f"{caption}. Time runs across, and the channels up.")
    names = preprocessor.coding.feature_names if preprocessor.sequence else []
    return Picture(chart, f"{caption}. Each curve is a channel.", charts.legend(names))
