"""Self-training: a linear head learns from the labels, and then from its own guesses (pseudo-labels) at other rows.

Each round smooths the guesses over a graph of nearest neighbours, sharpens them, evens out the classes, and fits the
head to them again. Guesses add nothing to a linear fit of a number, so only classes get them.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import torch
from torch import Tensor

from ..datasets.dataset import Dataset
from ..datasets.folds import Fold, cross_val_predict
from ..task.labels import Labels
from .graph import Graph
from .guesses import class_shares, evened, sharpened
from .linear import Head, Probe

E = lambda k, d: float(os.environ.get(k, d))
SHARPNESSES = (0.6, 0.8, 1, 1.3, 1.7, 2.2, 3.2)  # factors on the logits
SMOOTHINGS = (0, 0.4, 0.7)  # the share of a row's guess that comes from its neighbours
SMOOTHING_STEPS = 6
GRAPH_COST = 5e11  # multiplications; the graph takes the square of the rows
GUESS_WEIGHT = E("GW", 0.1)  # of a confident guess, beside a label
TRUSTED_FROM = E("TF", 600)  # labels; guesses from fewer are more often wrong, and weigh less
ROUNDS = range(2, int(E("MR", 8)) + 1)
ROUND_CELLS = 300_000_000  # of the codes, over all rounds


@dataclass(frozen=True)
class Choice:
    """What held-out labels settle."""

    penalty: float
    sharpness: float = 1
    smoothing: float = 0


@dataclass(frozen=True)
class SelfTraining:
    probe: Probe
    labels: Labels  # of the labelled rows alone
    copies: Dataset  # the codes of those rows, and then of any rounds of disturbed copies of them
    others: Dataset | None = None  # the codes of unlabelled rows
    class_weights: str = "rare"
    rounds: int | None = None  # default: as many as are cheap
    neighbours: int = 10

    def fit(self, folds: Sequence[Fold]) -> Head:
        """The head of all the labels, with the settings that do best on the folds."""
        choice = self.choose(folds)
        return self.taught(self.from_labels(self.labels, choice), self.labels, choice, self.round_count)

    def trial_and_final(self, fold: Fold | None) -> tuple[Head, Head]:
        """A head that never saw the fold's labels, and one that did. The second takes one more round, not all anew."""
        if fold is None:
            head = self.fit([])
            return head, head
        choice = self.choose([fold])
        trial = self.taught(self.from_labels(fold.visible, choice), fold.visible, choice, self.round_count - 1)
        final = self.taught(trial, self.labels, choice, 1) if self.others else self.from_labels(self.labels, choice)
        return trial, final

    def choose(self, folds: Sequence[Fold]) -> Choice:
        penalties = self.probe.penalties
        if not folds:
            return Choice(penalties[len(penalties) // 2])
        heads = {fold: dict(zip(penalties, self._heads(fold.visible, penalties), strict=True)) for fold in folds}

        def error(penalty: float, sharpness: float) -> float:
            def predict(fold: Fold) -> Tensor:
                return self.labels.task.prediction(sharpness * logits[fold, penalty])

            outputs, truth = cross_val_predict(folds, predict)
            return truth.squared_error(outputs, self.class_weights)

        logits = {
            (fold, penalty): self.copies.outputs(heads[fold][penalty].encode, fold.held)
            for fold, penalty in product(folds, penalties)
        }
        sharpnesses = SHARPNESSES if self.labels.task.classes and (self.probe.is_wide or E("SH", 1)) else [1]
        penalty, sharpness = min(product(penalties, sharpnesses), key=lambda tried: error(*tried))

        def smoothed_error(smoothing: float) -> float:
            def predict(fold: Fold) -> Tensor:
                logits = self._logits(heads[fold][penalty].times(sharpness))
                return self._guesses(logits, fold.visible, smoothing, self._shares(logits))[fold.held]

            outputs, truth = cross_val_predict(folds, predict)
            return truth.squared_error(outputs)

        return Choice(penalty, sharpness, min(SMOOTHINGS, key=smoothed_error) if self._graph else 0)

    def from_labels(self, labels: Labels, choice: Choice) -> Head:
        """The head of these labels alone."""
        (head,) = self._heads(labels, [choice.penalty])
        return head.times(choice.sharpness)

    def taught(self, head: Head, labels: Labels, choice: Choice, rounds: int) -> Head:
        """Fit the head again and again, to these labels and to its own guesses at the other rows."""
        if not (self.others and rounds):
            return head
        codes = self.copies.followed_by(self.others)
        targets, weights = self._targets_and_weights(labels)
        guess_weight = GUESS_WEIGHT * min(1, len(self.labels.values) / TRUSTED_FROM) ** 0.5
        logits = self._logits(head)
        first_lead = _lead(logits)
        shares = self._shares(logits)
        for _ in range(rounds):
            guesses = self._guesses(logits, labels, choice.smoothing, shares)[len(labels.values) :]
            all_targets = torch.cat([targets, guesses])
            all_weights = torch.cat([weights * E("LW", 1), guess_weight * guesses.amax(dim=1)])
            (head,) = self.probe.fit(codes, all_targets, all_weights, [choice.penalty], start=head)
            logits = self._logits(head)
            # Agreeing with itself is no reason for the head to be any surer.
            factor = first_lead / _lead(logits) if E("LEAD", 1) else choice.sharpness
            head = head.times(factor)
            logits = logits * factor
        return head

    @property
    def round_count(self) -> int:
        if self.rounds is not None:
            return self.rounds
        rows = self.copies.rows + (self.others.rows if self.others else 0)
        affordable = ROUND_CELLS // (rows * self.copies.layout.width)
        return max(ROUNDS[0], min(ROUNDS[-1], affordable))

    def _heads(self, labels: Labels, penalties: Sequence[float]) -> list[Head]:
        return self.probe.fit(self.copies, *self._targets_and_weights(labels), penalties)

    def _targets_and_weights(self, labels: Labels) -> tuple[Tensor, Tensor]:
        """For every copy. Those of a row share its weight, which is nothing if its label is hidden."""
        count = self.copies.rows // len(labels.values)
        weights = self.labels.weights(self.class_weights) * ~labels.values.isnan() / count
        return self.labels.targets.repeat(count, 1), weights.repeat(count)

    @cached_property
    def _rows(self) -> Dataset:
        """The codes of the labelled rows as they are, and then of the others."""
        assert self.others is not None
        return self.copies.subset(torch.arange(len(self.labels.values))).followed_by(self.others)

    @cached_property
    def _graph(self) -> Graph | None:
        if self.others is None or self._rows.rows**2 * self._rows.layout.width > GRAPH_COST:
            return None
        return Graph.of(self._rows.outputs(self.probe.standardised), self.neighbours)

    def _logits(self, head: Head) -> Tensor:
        return self._rows.outputs(head.encode)

    def _shares(self, logits: Tensor) -> Tensor:
        return class_shares(self.labels.targets, logits)

    def _guesses(self, logits: Tensor, labels: Labels, smoothing: float, shares: Tensor) -> Tensor:
        """A distribution over the classes for each of `_rows`. Labels spread to their neighbours."""
        known = labels.known
        targets = labels.given.targets
        own = logits.softmax(dim=1).index_copy(0, known, targets)
        guesses = own
        for _ in range(SMOOTHING_STEPS if smoothing and self._graph else 0):
            assert self._graph is not None
            guesses = own.lerp(self._graph.average(guesses), smoothing).index_copy(0, known, targets)
        return evened(sharpened(guesses), shares)


def _lead(logits: Tensor) -> float:
    """How far the top class is ahead of the mean, on average."""
    return float((logits.amax(dim=1) - logits.mean(dim=1)).mean()) + 1e-12
