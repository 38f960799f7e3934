"""Self-training: a linear head learns from the labels, and then from its own guesses (pseudo-labels) at other rows.

Each round smooths the guesses over a graph of nearest neighbours if the codes are narrow, sharpens them, evens out the
classes, and fits the head to them again. Guesses add nothing to a linear fit of a number, so that gets none.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import torch
from torch import Tensor

from ..datasets.dataset import Dataset
from ..datasets.folds import Fold, cross_val_predict
from ..task.labels import Labels
from .graph import Graph
from .guesses import class_shares, evened, likely_tags, sharpened
from .linear import Head, Probe

SHARPNESSES = (0.4, 0.55, 0.75, 1, 1.4, 2)  # factors on the logits
SMOOTHINGS = (0, 0.4, 0.7)  # the share of a row's guess that comes from its neighbours
SMOOTHING_STEPS = 6
MOST_GRAPH_ROWS = 30_000  # the graph costs their square
GUESS_WEIGHT = 0.1  # of a confident guess, beside a label
TRUSTED_FROM = 600  # labels; guesses from fewer are more often wrong, and weigh less
FEWEST_ROUNDS = 2
# Light guesses keep mistakes from growing. But a head that only half follows them loses what they taught, so in the
# last round they together weigh as much as this many labels, and each at most so much.
LAST_GUESSES = 500
LAST_GUESS_WEIGHT = 0.3
CLEARLY_LESS = 0.9  # of the held-out error; a few labels show smaller differences by chance
ROUND_CELLS = 300_000_000  # of the codes, over all rounds


@dataclass(frozen=True)
class Choice:
    """What held-out labels settle."""

    penalty: float
    sharpness: float = 1
    smoothing: float = 0
    error: float = 0  # on those labels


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
        training = self
        choice = self._choose(folds)
        if folds and self.copies.rows > self._originals.rows and self.probe.is_exact_on(self.copies):
            undisturbed = replace(self, copies=self._originals)  # the disturbances may do more harm than good
            its_choice = undisturbed._choose(folds)
            if its_choice.error < CLEARLY_LESS * choice.error:
                training, choice = undisturbed, its_choice
        return training._taught(self.labels, choice, self._rounds).times(choice.sharpness)

    def trial_and_final(self, fold: Fold | None) -> tuple[Head, Head]:
        """A head that never saw the fold's labels, and one that did. The second takes one more round, not all anew."""
        if fold is None:
            head = self.fit([])
            return head, head
        choice = self._choose([fold])
        trial = self._taught(fold.visible, choice, self._rounds - 1)
        final = self._taught(self.labels, choice, 1, start=trial if self.others else None)
        return trial.times(choice.sharpness), final.times(choice.sharpness)

    def _choose(self, folds: Sequence[Fold]) -> Choice:
        penalties: Sequence[float] = self.probe.penalties
        if self.others is not None and self.probe.is_wide:
            penalties = penalties[:-1]  # with the weakest, a head can fit any guesses, so it never mends one
            if self.probe.whitening and not self.probe.is_exact_on(self.copies):
                penalties = penalties[1:]  # on many photos, the strongest may suit the labels, but never the guesses
        if not folds:
            return Choice(penalties[(len(penalties) - 1) // 2])
        heads = {fold: dict(zip(penalties, self._heads(fold.visible, penalties), strict=True)) for fold in folds}

        def held_logits(penalty: float, fold: Fold) -> Tensor:
            return self.copies.outputs(heads[fold][penalty].encode, fold.held)

        errors = {}
        task = self.labels.task
        for penalty in penalties:
            logits, truth = cross_val_predict(folds, partial(held_logits, penalty))
            for sharpness in SHARPNESSES if task.classes else [1]:
                errors[penalty, sharpness] = truth.squared_error(
                    task.prediction(sharpness * logits), self.class_weights
                )
        penalty, sharpness = min(errors, key=errors.__getitem__)

        def held_guesses(smoothing: float, fold: Fold) -> Tensor:
            logits = self._logits(heads[fold][penalty])
            shares = class_shares(fold.visible.given.targets, logits)
            return self._guesses(logits, fold.visible, smoothing, shares)[fold.held]

        def error(smoothing: float) -> float:
            guesses, truth = cross_val_predict(folds, partial(held_guesses, smoothing))
            return truth.squared_error(guesses)

        return Choice(penalty, sharpness, min(SMOOTHINGS, key=error) if self._graph else 0, errors[penalty, sharpness])

    def _taught(self, labels: Labels, choice: Choice, rounds: int, start: Head | None = None) -> Head:
        """Fit a head to these labels, and then again and again to its own guesses at the other rows too."""
        head = start or self._heads(labels, [choice.penalty])[0]
        if self.others is None:
            return head
        codes = self._all
        targets, weights = self._targets_and_weights(labels)
        guess_weight = GUESS_WEIGHT * min(1, len(labels.values) / TRUSTED_FROM) ** 0.5
        logits = first_logits = self._logits(head)
        shares = class_shares(labels.given.targets, logits)
        for left in reversed(range(rounds)):
            if not left and self.probe.is_wide:
                guess_weight = max(guess_weight, min(LAST_GUESS_WEIGHT, LAST_GUESSES / self.others.rows))
            if labels.task.has_cut_off:
                guesses = likely_tags(logits[len(labels.values) :], labels.given.targets)
                sureness = torch.ones(len(guesses))
            else:
                guesses = self._guesses(logits, labels, choice.smoothing, shares)[len(labels.values) :]
                sureness = guesses.amax(dim=1)
            all_targets = torch.cat([targets, guesses])
            all_weights = torch.cat([weights, guess_weight * sureness])
            (head,) = self.probe.fit(codes, all_targets, all_weights, [choice.penalty], start=head)
            logits = self._logits(head)
        if labels.task.has_cut_off:
            return head
        return head.times(_lead(first_logits) / _lead(logits))  # agreeing with itself is no reason to be any surer

    @property
    def _rounds(self) -> int:
        if self.rounds is not None:
            return self.rounds
        rows = self.copies.rows + (self.others.rows if self.others else 0)
        affordable = ROUND_CELLS // (rows * self.copies.layout.width)
        return max(FEWEST_ROUNDS, min(self.probe.most_rounds, affordable))

    def _heads(self, labels: Labels, penalties: Sequence[float]) -> list[Head]:
        return self.probe.fit(self.copies, *self._targets_and_weights(labels), penalties)

    def _targets_and_weights(self, labels: Labels) -> tuple[Tensor, Tensor]:
        """For every copy. Those of a row share its weight, which is nothing if its label is hidden."""
        count = self.copies.rows // len(labels.values)
        weights = self.labels.weights(self.class_weights) * ~labels.values.isnan() / count
        return self.labels.targets.repeat(count, 1), weights.repeat(count)

    @cached_property
    def _originals(self) -> Dataset:
        return self.copies.subset(torch.arange(len(self.labels.values)))

    @cached_property
    def _all(self) -> Dataset:
        assert self.others is not None
        return self.copies.followed_by(self.others)

    @cached_property
    def _rows(self) -> Dataset:
        """The codes of the labelled rows as they are, and then of the others."""
        assert self.others is not None
        return self._originals.followed_by(self.others)

    @cached_property
    def _graph(self) -> Graph | None:
        """Among wide codes, smoothing looks good on held-out labels, and then leads the head astray."""
        if self.others is None or self.rounds == 0 or self.probe.is_wide:
            return None
        if self._rows.rows > MOST_GRAPH_ROWS:
            return None
        return Graph.of(self._rows.outputs(self.probe.standardised), self.neighbours)

    def _logits(self, head: Head) -> Tensor:
        return self._rows.outputs(head.encode)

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
