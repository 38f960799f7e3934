"""Keeping labelled rows apart for validation. A group, or a row with its copies, always stays on one side."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..task.labels import Labels

VALIDATION_ROWS = range(30, 5001)  # fewer can't make a choice, and more are better spent on training


@dataclass(frozen=True, eq=False)
class Fold:
    """Some labelled rows that are held back, so that a model which is fitted without them can be scored."""

    labels: Labels
    held: Tensor  # the rows' indices, in order

    @property
    def visible(self) -> Labels:
        return self.labels.without(self.held)

    @property
    def truth(self) -> Labels:
        return self.labels.subset(self.held)

    @property
    def tuning_rows(self) -> Tensor:
        """The rows that a fine-tuner may see. If it saw a held group's, even with no labels, it would adapt to them."""
        groups = self.labels.groups
        if groups is None:
            return torch.arange(len(self.labels.values))
        return (~torch.isin(groups, groups[self.held])).nonzero().flatten()


def deal(labels: Labels, count: int, seed: int) -> list[Fold]:
    """Folds that each get their share of each class or range of values. Few groups make fewer, and one makes none."""
    turns = _turns(labels, seed)
    count = min(count, len(turns.unique()))
    places = np.random.default_rng(seed).permutation(count).tolist()
    return [Fold(labels, labels.known[turns % count == place]) for place in places] if count > 1 else []


def hold_out(labels: Labels, rows: int, seed: int) -> Fold:
    """One fold of about that many rows, or of a few groups. It takes neither a whole class nor most of the labels."""
    turns = _turns(labels, seed)
    sizes = turns.bincount()
    count = max(1, round(len(sizes) * rows / len(turns)))
    random = np.random.default_rng(seed)
    evenly_spaced = ((np.arange(count) + random.random()) * len(sizes) / count).astype(int)
    others = random.permutation(np.setdiff1d(np.arange(len(sizes)), evenly_spaced))
    strata = labels.given.strata
    by_turn = turns.argsort()
    ends = sizes.cumsum(dim=0)
    left = strata.bincount()
    is_held = torch.zeros(len(turns), dtype=torch.bool)
    total = 0
    for tried, turn in enumerate(np.concatenate([evenly_spaced, others])):
        if tried >= count and total >= rows:
            break
        members = by_turn[ends[turn] - sizes[turn] : ends[turn]]
        taken = strata[members].bincount(minlength=len(left))
        if total + sizes[turn] <= len(turns) / 2 and (left > taken)[taken > 0].all():
            is_held[members] = True
            left -= taken
            total += int(sizes[turn])
    return Fold(labels, labels.known[is_held])


def validation(labels: Labels, fraction: float, seed: int) -> Fold | None:
    """The fold on which a fine-tuner makes its choices, if enough labels can be spared for one."""
    rows = min(int(len(labels.known) * fraction), VALIDATION_ROWS[-1])
    fold = hold_out(labels, rows, seed) if rows in VALIDATION_ROWS else None
    return fold if fold and len(fold.held) >= VALIDATION_ROWS[0] else None


def later_stretches(times: Tensor, window: int, count: int) -> list[tuple[Tensor, Tensor]]:
    """Splits of windows that are in order of time. Each holds a part of the later half, and sees only what came before.

    Neighbouring windows are nearly copies, and signals drift, so a random split would flatter.
    """
    places = torch.arange(len(times))
    parts = places[len(places) // 2 :].tensor_split(count)
    return [(places[times <= times[held[0]] - window], held) for held in parts]


def cross_val_predict(folds: Sequence[Fold], predict: Callable[[Fold], Tensor]) -> tuple[Tensor, Labels]:
    """Every fold's outputs for the rows that it holds, and their labels. `predict` fits to the visible labels."""
    rows = torch.cat([fold.held for fold in folds])
    outputs = torch.cat([predict(fold) for fold in folds])
    order = rows.argsort()
    return outputs[order], folds[0].labels.subset(rows[order])


def _turns(labels: Labels, seed: int) -> Tensor:
    """A turn for each labelled row. Turns go by the labels, with ties at random, and a group's rows share one."""
    given = labels.given
    groups = torch.arange(len(given.values)) if given.groups is None else given.groups
    _, first_rows, group_of = np.unique(groups, return_index=True, return_inverse=True)
    order = np.lexsort((np.random.default_rng(seed).random(len(first_rows)), given.values.numpy()[first_rows]))
    return torch.from_numpy(order.argsort()[group_of])
