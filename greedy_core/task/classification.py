"""The task of predicting one class a row. A value is a class's index, and −1 a class that training never saw."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from pandas.api.extensions import ExtensionArray
from torch import Tensor

from ..drawing import charts, confusion
from ..drawing.parts import Picture, Section, shorten
from ..errors import InputError
from ..features.layout import Layout
from ..features.schema import infer_type
from ..randomness import Random
from ..readers import limits
from ..readers.labels.tags import SEPARATOR
from ..readers.raw import listed, origin
from ..readers.tables.cells import Cells, label_cells
from .base import Task
from .class_names import ClassNames, class_names, means_no_label, typed
from .intervals import Estimate, error_rate
from .labels import Labels

ODDS_FLOOR = 1e-6  # added to each probability, so that a model that is quite sure has finite log-odds


class Classification(Task):
    name: ClassVar[str] = "classification"
    metric: ClassVar[str] = "error"
    metric_title: ClassVar[str] = "error"
    is_share: ClassVar[bool] = True
    sharpness: ClassVar[float] = 8

    @classmethod
    def suits(cls, cells: Cells) -> bool:
        """Text, flags and a few whole numbers are classes."""
        if not cells.present.any() or infer_type(cells) != "number":
            return True
        numbers = cells.numbers()
        values, counts = np.unique(numbers[cells.present & ~np.isnan(numbers)], return_counts=True)
        if (values % 1 != 0).any():
            return False
        indices = values[0] in (0, 1) and np.ptp(values) == len(values) - 1
        are_small = values[0] >= 0 and values[-1] < 20  # a first few labels may leave out most classes
        few = len(values) <= 2 or are_small or (len(values) <= 20 and (indices or counts.mean() >= 2))
        evenly_indexed = indices and len(values) <= limits.CLASSES and counts.min() >= max(2, counts.mean() / 2)
        return bool(few or evenly_indexed)

    @classmethod
    def fit(cls, cells: Cells) -> Self:
        classes = class_names(cells)
        if len(classes) > limits.CLASSES:
            raise InputError(
                f"{cells.place()}: there are {len(classes):,} classes, and the limit is {limits.CLASSES:,}. "
                "Check the target, or set data.task to regression."
            )
        if len(classes) < 2:
            raise InputError(
                f"{cells.place()}: every training label is {listed(classes)}, and one class leaves nothing to learn. "
                "Label rows of another class."
            )
        return cls(classes=typed(classes), reading=cells.reading)

    @cached_property
    def _names(self) -> ClassNames:
        return ClassNames(self.classes)

    def index(self, label: object) -> int:
        index = self._names.find(str(label).strip())
        if index is None:
            raise InputError(f'"{label}" is not one of the model\'s classes, which are {listed(self.classes)}.')
        return index

    def encode(self, labels: Any, notes: list[str] | None = None, strict: bool = True) -> Labels:
        cells = label_cells(labels, self.reading)
        notes = [] if notes is None else notes
        matches = {text: self._names.find(text) for text in cells.texts if text}
        indices = [-1 if matches.get(text) is None else matches[text] for text in cells.texts]
        values = np.where(cells.present, np.array(indices)[cells.codes], np.nan).astype(np.float32)

        unknown = np.count_nonzero(values == -1)
        if unknown:
            names = [text for text, index in matches.items() if index is None]
            cause = f"{origin(cells.series)}: {unknown:,} labels are {listed(names, 5)}, which training never saw"
            if strict and (stand_ins := list(filter(means_no_label, names))):
                raise InputError(f'{cause}. If {listed(stand_ins[:1])} means "no label", leave those cells empty.')
            if strict and unknown > cells.present.sum() / 2:
                raise InputError(
                    f"{cause}. Write them as the classes are, {listed(self.classes)}, or leave them empty."
                )
            notes.append(f"{cause}. They count as errors.")
        respelled = [text for text, index in matches.items() if index is not None and self._names.spelled(text) is None]
        if respelled:
            notes.append(
                f"{origin(cells.series)}: the labels {listed(respelled, 5)} were taken as the classes that are the "
                "same numbers, though their digits differ."
            )
        return Labels(torch.from_numpy(values), self)

    def answers(self, outputs: np.ndarray, threshold: float | None = None) -> dict[str, Any]:
        """`prediction`, and a `p_<class>` column for each class."""
        chosen = self._chosen(outputs, threshold)
        names = _as_column(*self.classes)
        # A slice is several times as quick as `take`, which counts for one row.
        predictions = names[chosen[0] : chosen[0] + 1].copy() if len(chosen) == 1 else names.take(chosen)
        return {"prediction": predictions} | dict(zip(self.output_columns, outputs.T, strict=True))

    def _chosen(self, outputs: np.ndarray, threshold: float | None) -> np.ndarray:
        if threshold is None:
            return outputs.argmax(axis=1)
        if len(self.classes) != 2:
            raise InputError(
                f"A threshold chooses between two classes, and this model has {len(self.classes):,}. Leave it out."
            )
        if not 0 <= threshold <= 1:
            raise InputError(f'The threshold is {threshold}. Give a probability of "{self.classes[1]}", from 0 to 1.')
        return (outputs[:, 1] >= threshold).astype(int)

    @property
    def output_columns(self) -> list[str]:
        return [f"p_{name}" for name in self.classes]

    @cached_property
    def units(self) -> Layout:
        return Layout(softmax=(len(self.classes),))

    def targets(self, values: Tensor) -> Tensor:
        return (values[:, None] == torch.arange(self.outputs, device=values.device)).float()

    def target_table(self, values: Tensor, smoothing: float) -> tuple[Tensor, Tensor | None]:
        assert bool((values >= 0).all()), "every row has a known class"
        certain = torch.eye(self.outputs, device=values.device)
        return certain * (1 - smoothing) + smoothing / self.outputs, values.long()

    def in_range(self, fitted: Tensor) -> Tensor:
        positive = fitted.clamp(min=0)
        return positive / positive.sum(dim=1, keepdim=True)  # they summed to 1 before, so some are positive

    def strata(self, values: Tensor) -> Tensor:
        return values.nan_to_num().long()

    def away_from(self, targets: Tensor, logits: Tensor) -> Tensor:
        """The gradient of the other classes' lead. Unlike the loss's, it never vanishes."""
        return (logits - 1e4 * targets).softmax(dim=1) - targets

    def away_from_own_answer(self, logits: Tensor, random: Random) -> Tensor:
        return self.away_from(self.targets(logits.argmax(dim=1)), logits)

    def losses(self, outputs: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return (outputs.argmax(axis=1) != truth).astype(float)

    def interval(self, losses: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
        return error_rate(losses, groups)

    def margin(self, error: float) -> float:
        """1 point at an error of 1.5%, and 3 points at 17%."""
        return 0.08 * max(error * (1 - error), 0.01) ** 0.5

    def metrics(self, outputs: np.ndarray, truth: np.ndarray) -> dict[str, float]:
        mistakes = self.losses(outputs, truth)
        found = np.unique(truth).astype(int)
        of_truth = 1 - self.misses(outputs, truth)
        metrics = {
            "error": mistakes.mean(),
            "balanced_accuracy": 1 - np.mean([mistakes[truth == index].mean() for index in found]),
            "log_loss": -np.log(of_truth.clip(np.finfo(np.float32).eps)).mean(),
        }
        if len(found) > 1:
            metrics["auc"] = np.mean([auc(outputs[:, index], truth == index) for index in found if index >= 0])
        return {name: float(value) for name, value in metrics.items()}

    def is_on_target(self, outputs: np.ndarray, truth: np.ndarray) -> bool:
        return True  # a model that finds a rare class is of use, even if it makes no fewer mistakes

    def distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (first != second).astype(float)

    def places_of(self, other: Task) -> np.ndarray:
        return self.encode(pd.Series(map(str, other.classes)), strict=False).values.long().numpy()

    def translated(self, values: np.ndarray, other: Task) -> np.ndarray:
        return np.where(np.isnan(values), np.nan, self.places_of(other)[np.nan_to_num(values).astype(int)])

    def aligned(self, outputs: np.ndarray, other: Task, left_out: np.ndarray | None = None) -> np.ndarray:
        """Its classes that this one lacks come last."""
        places = self.places_of(other)
        is_shared = places >= 0
        shared = np.zeros((len(outputs), self.outputs))
        shared[:, places[is_shared]] = outputs[:, is_shared]
        is_extra = ~is_shared if left_out is None else ~is_shared & ~left_out
        return np.hstack([shared, outputs[:, is_extra]])

    def confidence(self, outputs: np.ndarray) -> np.ndarray:
        return outputs.max(axis=1)

    def doubt(self, outputs: Tensor) -> Tensor:
        first, second = outputs.topk(2, dim=1).values.T
        return 1 - (first - second) + 1e-6

    def disputes(self, outputs: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """How far the likeliest class is ahead of the label's. A row that is merely hard has no clear leader."""
        return outputs.max(axis=1) - (1 - self.misses(outputs, truth))

    def misses(self, outputs: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """The probability that was not given to the true class. An unknown class gets none."""
        return 1 - outputs[np.arange(len(truth)), truth.astype(int)] * (truth >= 0)

    def within(self, outputs: np.ndarray, miss: float) -> dict[str, Any]:
        names = np.array([str(name) for name in self.classes], object)
        return {"prediction_set": pd.array([SEPARATOR.join(names[row]) for row in 1 - outputs <= miss], "str")}

    def explained(self, outputs: np.ndarray, threshold: float | None) -> Callable[[np.ndarray], np.ndarray]:
        """The log-odds of each row's answer. Unlike a probability, they still move when the model is nearly sure."""
        is_chosen = self._chosen(outputs, threshold)[:, None] == np.arange(self.outputs)

        def log_odds(changed: np.ndarray) -> np.ndarray:
            others = (changed * ~is_chosen).sum(axis=1)
            return np.log(changed[is_chosen] + ODDS_FLOOR) - np.log(others + ODDS_FLOOR)

        return log_odds

    def show_predictions(self, outputs: np.ndarray, truth: np.ndarray, text: str) -> Section:
        return Section("Confusion matrix", text, confusion.parts(truth, outputs.argmax(axis=1), self.classes))

    def show_map(self, points: np.ndarray, truth: np.ndarray, caption: str) -> Picture:
        classes = np.nan_to_num(truth, nan=-1).astype(int)
        counts = np.bincount(classes[classes >= 0], minlength=1)
        commonest = np.argsort(-counts, kind="stable")[: len(charts.COLOURS) - 1]
        named = sorted(index for index in commonest if counts[index])
        colour_of = dict(zip(named, charts.COLOURS, strict=False))
        colours = [colour_of.get(index, charts.GREY) for index in classes]
        legend = charts.legend([str(self.classes[index]) for index in named])
        if charts.GREY in colours:
            legend.append(("other, or no label", charts.GREY))
        return Picture(charts.code_map(points, colours), caption, legend)

    def show_over_time(self, outputs: np.ndarray, truth: np.ndarray, step: str) -> bytes:
        """Only the classes that occur get a line, in the order in which the labels and then the answers name them."""
        predicted = outputs.argmax(axis=1)
        shown = list(dict.fromkeys([*truth[truth >= 0].astype(int), *predicted]))
        line_of = pd.Series(range(len(shown)), shown)
        names = [shorten(self.classes[index], 24) for index in shown]
        return charts.over_time(line_of[predicted].to_numpy(), line_of.reindex(truth).to_numpy(), step, names)


def auc(scores: np.ndarray, positive: np.ndarray) -> float:
    """The chance that a positive row outscores a negative one, with ties counted as half."""
    negatives = np.sort(scores[~positive])
    below = negatives.searchsorted(scores[positive], "left")
    not_above = negatives.searchsorted(scores[positive], "right")
    return (below + not_above).mean() / (2 * len(negatives))


@lru_cache(maxsize=16, typed=True)
def _as_column(*classes: Any) -> ExtensionArray:
    return pd.Series(np.array(classes)).array
