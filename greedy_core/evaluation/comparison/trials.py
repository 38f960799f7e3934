"""Which labels each repeat of a comparison learns from, and which rows it is scored on."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...datasets.dataset import Dataset
from ...datasets.folds import deal
from ...datasets.split import draw_labels
from ...errors import InputError
from ...learners.base import Layer
from ...task.labels import Labels

REPEATS = range(2, 101)
MIN_LABELS = 10
MIN_TEST_ROWS = 30  # with fewer labelled ones, cross-validation says more
MAX_TEST_ROWS = 20_000
MAX_LABELS = 100_000  # the baselines hold their rows in memory
MAX_CELLS = 64_000_000


@dataclass(frozen=True)
class Trial:
    """One repeat of a comparison."""

    seed: int
    labels: Labels  # of the training rows
    scored: Tensor  # indices into the design's scored rows
    tuning_rows: Tensor | None = None  # the training rows that a fine-tuner may see, if not all

    def with_budget(self, budget: int) -> "Trial":
        return replace(self, labels=draw_labels(self.labels, budget, self.seed))


@dataclass(frozen=True)
class Design:
    """All the repeats of a comparison, and the rows that they train on and are scored on."""

    train: Dataset
    trials: list[Trial]
    scored: Dataset
    truth: Labels  # of the scored rows
    cross_validated: bool
    notes: list[str]

    def encoded_by(self, layer: Layer) -> "Design":
        """The same trials, on the rows as that layer outputs them."""
        train = self.train.map(layer.encode, layer.output_layout)
        return replace(self, train=train, scored=self.scored.map(layer.encode, layer.output_layout))


def design(
    train: Dataset,
    labels: Labels | None,
    test: Dataset | None,
    test_labels: Labels | None,
    *,
    seed: int,
    repeats: int,
    budget: int | None = None,
) -> Design:
    """Give each repeat its own seed, and its own draw of `budget` labels or, with no test rows, its own fold."""
    if repeats not in REPEATS:
        raise InputError(
            f"repeats is {repeats}. Use {REPEATS[0]} to {REPEATS[-1]}: one repeat can't show its own noise."
        )
    if labels is None:
        raise InputError("A comparison needs labels, and the spec has none. Set data.target or data.labels.")
    notes = []
    count = min(len(labels.known), budget or len(labels.known))
    if count < MIN_LABELS:
        raise InputError(
            f"A comparison needs at least {MIN_LABELS} labelled training rows, and has {count}. Label more."
        )
    most = min(MAX_LABELS, MAX_CELLS // train.layout.width)
    if count > most:
        notes.append(f"Every method gets {most:,} of the {count:,} labels, so that the baselines fit in memory.")
        count = most

    if test is not None and test_labels is not None and len(test_labels.known) >= MIN_TEST_ROWS:
        order = torch.randperm(len(test_labels.known), generator=torch.Generator().manual_seed(seed))
        rows = test_labels.known[order[:MAX_TEST_ROWS]].sort().values
        every = torch.arange(len(rows))
        trials = [Trial(seed + repeat, labels, every).with_budget(count) for repeat in range(repeats)]
        return Design(train, trials, test.subset(rows), test_labels.subset(rows), cross_validated=False, notes=notes)

    labels = draw_labels(labels, count, seed)
    known = labels.known
    folds = deal(labels, repeats, seed)
    if not folds:
        raise InputError(
            "All the labels are in one group or recording, so there is none to score on. Label rows of another, "
            "or give data.test."
        )
    trials = [
        Trial(seed + number, fold.visible, torch.searchsorted(known, fold.held), fold.tuning_rows)
        for number, fold in enumerate(folds)
    ]
    notes.append(
        f"There are fewer than {MIN_TEST_ROWS} labelled test rows, so the scores are from cross-validation. "
        "A scored row's label is hidden from every method, but pretraining and PCA have seen its features."
    )
    return Design(train, trials, train.subset(known), labels.subset(known), cross_validated=True, notes=notes)
