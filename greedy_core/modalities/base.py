"""What every kind of data offers. The defaults here make no assumption about what a row is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..disturbances.named import Disturbances
from ..drawing import charts
from ..drawing.parts import Part, Picture, Table, cell, shorten
from ..features.layout import Layout
from ..features.preprocess import Preprocessor
from ..randomness import Random
from . import faults
from .recipe import BACKPROP, LINEAR, Proposal, Recipe, Settings, Survey, dense_layers

MOST_COLUMNS = 24
HEATMAP_FEATURES = 30
HEATMAP_UNITS = 40


@dataclass(frozen=True)
class Baseline:
    """The usual features for one kind of data, to which a ridge regression is then fitted."""

    name: str
    features: Callable[[Tensor, Random], Callable[[Tensor], Tensor]]  # from some rows, the function that gives them


class Modality(ABC):
    is_tabular = False  # whether each column says something of its own, unlike pixels and other intensities
    input_dropout = 0.0  # that dense layers are fine-tuned with
    normalises_patches = True  # whether a patch's level and contrast are beside the point
    suits_boosting = True  # whether boosted trees are worth their time as a baseline
    hub_encoder: Proposal | None = None  # the published model that `init --hub` starts from
    noun = "rows"
    shows_examples = False  # whether a report begins with some rows of each class
    step = "reading"  # of a recording
    rows_shown = 10  # how many a report has room for in one place
    has_places = False  # whether a map can show where a row is unusual

    @abstractmethod
    def fits(self, layout: Layout) -> bool:
        """Whether rows of this layout are of this kind."""

    @abstractmethod
    def usual_disturbances(self, layout: Layout) -> Disturbances:
        """Those that are safe for any data of this kind."""

    @abstractmethod
    def recipe(self, survey: Survey) -> Recipe:
        """The layers and the fine-tuner that `init` writes."""

    def recipe_for_alarms(self, survey: Survey) -> Recipe:
        """The layers that `init` writes for the task `anomaly`."""
        return self.recipe(survey)

    def layers_to_try(self, survey: Survey, below: Sequence[Settings]) -> list[Settings]:
        """What `grow` tries on top of those layers, the likeliest first."""
        return dense_layers(survey, below)

    def tuners_to_try(self, survey: Survey) -> list[Settings]:
        """The fine-tuners that `grow` tries beside the recipe's, the quickest first."""
        return [LINEAR, BACKPROP.value]

    def disturbances_to_try(self, layout: Layout) -> list[Settings]:
        """Those that `grow` tries beside the recipe's."""
        return [self.usual_disturbances(layout).model_dump(exclude_defaults=True), {}] if layout.grid else []

    def measures(self, rows: Tensor, layout: Layout) -> Tensor | None:
        """What a detector compares of the rows themselves, beside their codes."""
        return rows

    def tolerances(self, measures: Tensor, layout: Layout, in_time: bool) -> Tensor:
        """How far each measure may usually stray, from those of normal rows. These may be a recording's, in order."""
        spread = measures.std(dim=0)
        return spread + 0.1 * spread.mean() + 1e-4

    def planted_faults(self, rows: Tensor, layout: Layout, random: Random) -> dict[str, Tensor]:
        """The rows, spoilt in each of some ways that should raise the alarm."""
        return faults.in_columns(rows, layout, random)

    def own_baseline(self, layout: Layout) -> Baseline | None:
        """The strongest thing that a user would write in ten lines, if that is none of the usual baselines."""
        return None

    def plain_features(self, rows: Tensor, layout: Layout) -> Tensor:
        """What a user would give a forest, in a baseline."""
        return rows

    def pictures_to_label(self, rows: Tensor, preprocessor: Preprocessor) -> list[Picture]:
        """A picture of each row, for a person to judge. With none, its columns are shown."""
        return []

    def show_rows(
        self, groups: Sequence[Tensor], headings: Sequence[str], caption: str, preprocessor: Preprocessor
    ) -> Part:
        """Groups of rows, each under its heading, as their user knows them."""
        raw = preprocessor.inverse(torch.cat(list(groups)).numpy())
        frame = raw if isinstance(raw, pd.DataFrame) else pd.DataFrame(np.reshape(raw, (len(raw), -1)))
        if frame.shape[1] > MOST_COLUMNS:
            caption += f" These are the first {MOST_COLUMNS} of {frame.shape[1]:,} columns."
        frame = frame.iloc[:, :MOST_COLUMNS]
        firsts = [
            name if row == 0 else "↳" for name, rows in zip(headings, groups, strict=True) for row in range(len(rows))
        ]
        lines = [[first, *map(cell, row)] for first, row in zip(firsts, frame.itertuples(index=False), strict=True)]
        return Table(["", *map(shorten, frame.columns)], lines, caption)

    def show_patterns(self, patterns: Tensor, caption: str, preprocessor: Preprocessor) -> Picture:
        """A signed pattern over a row's features for each of some units, such as their weights."""
        shown = patterns[:HEATMAP_UNITS]
        by_strength = shown.abs().amax(dim=0).argsort(descending=True, stable=True)
        strongest = by_strength[:HEATMAP_FEATURES].sort().values
        names = preprocessor.feature_names
        chart = charts.heatmap(shown[:, strongest].T.numpy(), "units", "", [names[index] for index in strongest])
        return Picture(chart, f"{caption}, over {len(strongest)} of {len(names):,} scaled features.")

    def show_patches(self, patches: Tensor, caption: str, preprocessor: Preprocessor) -> Picture | None:
        """The parts of rows that excite some units most, as [ranks, units, height, width, channels]."""
        return None

    def show_filters(self, filters: Tensor, caption: str, preprocessor: Preprocessor) -> Picture | None:
        """Signed patterns over a part of a row, as [units, height, width, channels]."""
        return None

    def show_recording(self, readings: np.ndarray, preprocessor: Preprocessor) -> Picture:
        """A stretch of a table with a row per reading, as [readings, channels]."""
        axes = charts.new_axes(self.step, "scaled value", (8, 2.4))
        for channel, colour in zip(readings.T[: charts.MOST_CURVES], charts.COLOURS, strict=False):
            axes.plot(channel, color=colour, linewidth=0.5)
        axes.margins(x=0)
        names = preprocessor.coding.feature_names[: charts.MOST_CURVES]
        return Picture(charts.png(axes), "The readings.", charts.legend(names))
