"""The task of giving a row any number of tags. A value is the index of a set of tags, and an output is one tag's."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from pydantic import Field
from torch import Tensor

from ..drawing import charts
from ..drawing.parts import Picture, Section, Table, shorten
from ..errors import InputError
from ..features.layout import Layout
from ..readers import limits
from ..readers.labels.tags import NONE, SEPARATOR, look_like_tags, tags_in
from ..readers.raw import listed, origin
from ..readers.tables.cells import Cells, label_cells
from ..readers.tables.spelling import value_key
from .base import Task
from .labels import Labels

CUT_OFF = 0.5  # a fine-tuner's outputs are moved so that this is the best one
ODDS_FLOOR = 1e-6


class Multilabel(Task):
    """A row's loss is 1 less the F1 of its tags."""

    name: ClassVar[str] = "multilabel"
    metric: ClassVar[str] = "error"
    metric_title: ClassVar[str] = "tag error"
    is_share: ClassVar[bool] = True
    sharpness: ClassVar[float] = 8
    has_cut_off: ClassVar[bool] = True

    tags: tuple[str, ...] = ()
    # Any set of tags may turn up, so this grows as labels are encoded. What is in it keeps its place.
    sets: list[tuple[str, ...]] = Field(default_factory=list)

    @classmethod
    def suits(cls, cells: Cells) -> bool:
        return bool(cells.reading.flag_columns) or look_like_tags(cells, "|;,") is not None

    @classmethod
    def fit(cls, cells: Cells) -> Self:
        counts = Counter[str]()
        for text, count in zip(cells.texts, np.bincount(cells.codes, minlength=len(cells.texts)), strict=True):
            counts.update(dict.fromkeys(tags_in(text), count))
        commonest_last = sorted(counts, key=lambda tag: (counts[tag], tag))
        spellings = {value_key(tag): tag for tag in commonest_last}
        if not 0 < len(spellings) <= limits.CLASSES:
            raise InputError(
                f"{cells.place()}: the labels hold {len(spellings):,} tags, and a model takes 1 to "
                f"{limits.CLASSES:,}. Write each row's tags as in a|b, or `{NONE}` for a row that has no tag."
            )
        return cls(tags=[spellings[key] for key in sorted(spellings)], reading=cells.reading)

    @property
    def choices(self) -> tuple[Any, ...]:
        return self.tags

    @cached_property
    def _places(self) -> dict[str, int]:
        return {value_key(tag): place for place, tag in enumerate(self.tags)}

    def values_of(self, sets: Iterable[Iterable[str]]) -> np.ndarray:
        """The value of each set of tags."""
        known = {tags: index for index, tags in enumerate(self.sets)}
        values = [known.setdefault(tuple(sorted(set(map(value_key, tags)))), len(known)) for tags in sets]
        self.sets[len(self.sets) :] = list(known)[len(self.sets) :]
        return np.array(values, np.float32)

    def encode(self, labels: Any, notes: list[str] | None = None, strict: bool = True) -> Labels:
        cells = label_cells(labels, self.reading)
        sets = [tags_in(text) for text in cells.texts]
        unknown = sorted({tag for tags in sets for tag in tags if value_key(tag) not in self._places})
        if unknown and notes is not None:
            notes.append(f"{origin(cells.series)}: training never saw the tags {listed(unknown, 5)}. They are misses.")
        values = np.where(cells.present, self.values_of(sets)[cells.codes], np.nan)
        return Labels(torch.tensor(values, dtype=torch.float32), self)

    def _table(self) -> tuple[Tensor, np.ndarray]:
        """Each set's flags for the model's tags, and how many tags it has in all."""
        table = self.__dict__.get("_cached_table")
        if table is None or len(table[0]) != len(self.sets):
            flags = np.zeros((len(self.sets), len(self.tags)), np.float32)
            for index, tags in enumerate(self.sets):
                flags[index, [self._places[tag] for tag in tags if tag in self._places]] = 1
            table = self.__dict__["_cached_table"] = torch.from_numpy(flags), np.array(list(map(len, self.sets)))
        return table

    def _flags(self, truth: np.ndarray) -> np.ndarray:
        return self._table()[0].numpy()[truth.astype(int)] > 0

    def _joined(self, flags: np.ndarray) -> Any:
        names = np.array(self.tags, object)
        return pd.array([SEPARATOR.join(names[row]) or NONE for row in flags], "str")

    def answers(self, outputs: np.ndarray, threshold: float | None = None) -> dict[str, Any]:
        """`prediction`, and a `p_<tag>` column for each tag."""
        prediction = self._joined(outputs >= self.cut_off(threshold))
        return {"prediction": prediction} | dict(zip(self.output_columns, outputs.T, strict=True))

    def cut_off(self, threshold: float | None) -> float:
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"The threshold is {threshold}. Give a tag's probability, from 0 to 1.")
        return CUT_OFF if threshold is None else threshold

    @property
    def output_columns(self) -> list[str]:
        return [f"p_{tag}" for tag in self.tags]

    @cached_property
    def units(self) -> Layout:
        return Layout(bernoulli=len(self.tags))

    def targets(self, values: Tensor) -> Tensor:
        return self._table()[0].to(values.device)[values.nan_to_num().long()]

    def losses(self, outputs: np.ndarray, truth: np.ndarray) -> np.ndarray:
        predicted = outputs >= CUT_OFF
        both = predicted.sum(axis=1) + self._table()[1][truth.astype(int)]
        return np.where(both > 0, 1 - 2 * (predicted & self._flags(truth)).sum(axis=1) / both.clip(min=1), 0)

    def margin(self, error: float) -> float:
        return 0.08 * max(error * (1 - error), 0.01) ** 0.5

    def metrics(self, outputs: np.ndarray, truth: np.ndarray) -> dict[str, float]:
        losses = self.losses(outputs, truth)
        metrics = {"error": losses.mean(), "exact_match": np.mean(losses == 0)}
        predicted, present, hits = self._counts(outputs, truth)
        if present.any():
            metrics["micro_f1"] = 2 * hits.sum() / (predicted.sum() + self._table()[1][truth.astype(int)].sum())
            metrics["macro_f1"] = np.mean((2 * hits / (predicted + present).clip(min=1))[present > 0])
        return {name: float(value) for name, value in metrics.items()}

    def _counts(self, outputs: np.ndarray, truth: np.ndarray) -> list[np.ndarray]:
        """For each tag, the rows that are given it, those that have it, and those that are both."""
        predicted, present = outputs >= CUT_OFF, self._flags(truth)
        return [flags.sum(axis=0) for flags in (predicted, present, predicted & present)]

    def is_on_target(self, outputs: np.ndarray, truth: np.ndarray) -> bool:
        return True

    def distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The share of two rows' tags that only one of them has."""
        ones, others = self._flags(first), self._flags(second)
        return (ones ^ others).sum(axis=1) / (ones | others).sum(axis=1).clip(min=1)

    def translated(self, values: np.ndarray, other: Task) -> np.ndarray:
        assert isinstance(other, Multilabel)
        return np.where(np.isnan(values), np.nan, self.values_of(list(other.sets))[np.nan_to_num(values).astype(int)])

    def aligned(self, outputs: np.ndarray, other: Task, left_out: np.ndarray | None = None) -> np.ndarray:
        """Its tags that this one lacks are dropped, since these labels were given without them."""
        aligned = np.zeros((len(outputs), self.outputs))
        for tag, column in zip(map(value_key, other.choices), outputs.T, strict=True):
            if tag in self._places:
                aligned[:, self._places[tag]] = column
        return aligned

    def confidence(self, outputs: np.ndarray) -> np.ndarray:
        """About the F1 that the model expects of its own answer."""
        predicted = outputs >= CUT_OFF
        expected = 2 * (outputs * predicted).sum(axis=1) / (predicted.sum(axis=1) + outputs.sum(axis=1) + ODDS_FLOOR)
        return np.where(predicted.any(axis=1), expected, (1 - outputs).prod(axis=1))

    def doubt(self, outputs: Tensor) -> Tensor:
        return (outputs * (1 - outputs)).sum(dim=1) + 1e-6

    def disputes(self, outputs: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return np.abs(outputs - self._flags(truth)).max(axis=1)

    def misses(self, outputs: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """The probability that was not given to the least likely of the true tags."""
        return ((1 - outputs) * self._flags(truth)).max(axis=1)

    def within(self, outputs: np.ndarray, miss: float) -> dict[str, Any]:
        return {"prediction_set": self._joined(1 - outputs <= miss)}

    def explained(self, outputs: np.ndarray, threshold: float | None) -> Callable[[np.ndarray], np.ndarray]:
        """The log-odds of each row's tags or, for a row with none, against its likeliest."""
        is_chosen = outputs >= self.cut_off(threshold)
        is_likeliest = outputs == outputs.max(axis=1, keepdims=True)
        signs = np.where(is_chosen.any(axis=1, keepdims=True), is_chosen, -1.0 * is_likeliest)
        return lambda changed: (signs * np.log((changed + ODDS_FLOOR) / (1 - changed + ODDS_FLOOR))).sum(axis=1)

    def show_predictions(self, outputs: np.ndarray, truth: np.ndarray, text: str) -> Section:
        predicted, present, hits = self._counts(outputs, truth)
        shares = np.column_stack([hits / predicted.clip(min=1), hits / present.clip(min=1)])
        order = np.argsort(-present, kind="stable")
        lines = [[shorten(self.tags[tag]), f"{present[tag]:,}", *(f"{x:.0%}" for x in shares[tag])] for tag in order]
        shades = [[0, *shares[tag]] for tag in order]
        return Section("Tags", text, [Table(["tag", "rows", "precision", "recall"], lines, shades=shades)])

    def show_map(self, points: np.ndarray, truth: np.ndarray, caption: str) -> Picture:
        """Each row has the colour of the rarest of its tags that is among the commonest."""
        flags = self._flags(np.nan_to_num(truth)) & ~np.isnan(truth)[:, None]
        named = np.argsort(-flags.sum(axis=0), kind="stable")[: len(charts.COLOURS) // 2]
        colours = np.full(len(points), charts.GREY)
        for tag, colour in zip(named, charts.COLOURS, strict=False):
            colours[flags[:, tag]] = colour
        return Picture(
            charts.code_map(points, list(colours)), caption, charts.legend([self.tags[tag] for tag in named])
        )

    def show_over_time(self, outputs: np.ndarray, truth: np.ndarray, step: str) -> bytes:
        labels = pd.Series(self._joined(self._flags(np.nan_to_num(truth)))).mask(np.isnan(truth))
        lines, names = pd.concat([labels, pd.Series(self._joined(outputs >= CUT_OFF))]).factorize()
        of_labels, predicted = np.split(np.where(lines < 0, np.nan, lines), 2)
        return charts.over_time(predicted, of_labels, step, [shorten(name, 24) for name in names])
