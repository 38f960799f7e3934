"""A linear head on a frozen stack, fitted to disturbed views of the labelled rows and to guesses at the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor

from ..datasets.dataset import Dataset
from ..datasets.labels import Labels, prediction
from ..features.disturbances import Disturbances
from ..randomness import Random, derive_seed
from ..stack import Stack
from .guesses import class_shares, evened, sharpened
from .head import USUAL_SHARPNESS, Head, Regression
from .shared.supervision import REFIT_BELOW, row_weights, squared_error
from .views import Views, encoded, encoded_views

PENALTIES = (0.03, 0.15, 0.6)
USUAL_PENALTY = 0.15  # where the labels are too few to choose one
SHARPNESSES = (3, 4.5, 6, 8, 11, 16)
SAMPLE_ROWS = 500
GUESS_WEIGHT = 0.1  # of a confident guess, beside a label
TRUSTED_FROM = 600  # labels; guesses from fewer are more often wrong, and weigh less
FEWEST_ROUNDS = 2
MOST_ROUNDS = 8
ROUND_CELLS = 300_000_000  # of the codes, over all rounds of guessing


@dataclass(frozen=True)
class Heads:
    final: Head
    trial: Head  # fitted without the validation rows; the final one if there are none


def fit_heads(
    stack: Stack,
    data: Dataset,
    labels: Labels,
    held: Tensor,
    *,
    disturbances: Disturbances | None,
    guesses: int,
    class_weights: str,
    seed: int,
    device: torch.device,
) -> Heads:
    """Ridge or logistic regression. The `held` rows choose its penalty, and how sure its probabilities are."""
    known = labels.known
    views = Views(data.subset(known), disturbances, Random(derive_seed(seed, "views")))
    unlabelled = labels.some_unknown(guesses if labels.classes else 0, seed)
    sample = stack.encode(data.sample(SAMPLE_ROWS))
    units = stack.top.settings.units if stack.top and stack.top.settings.patch else None
    with TemporaryDirectory() as folder:
        problem = _Problem(
            Regression(sample, units, labels.classes, device),
            encoded_views(stack, views, Path(folder, "views"), device),
            encoded(stack, data.subset(unlabelled), Path(folder, "others"), device) if len(unlabelled) else None,
            labels.subset(known),
            class_weights,
        )
        return problem.solve(torch.isin(known, held))


@dataclass(frozen=True)
class _Problem:
    regression: Regression
    views: Dataset  # the codes of every labelled row's first view, then of its second, and so on
    others: Dataset | None  # the codes of unlabelled rows
    labels: Labels
    class_weights: str

    def solve(self, is_held: Tensor) -> Heads:
        everything = torch.ones_like(is_held)
        if not is_held.any():
            (first,) = self._heads([USUAL_PENALTY], everything)
            head = self._taught(first, USUAL_PENALTY, everything, self._rounds)
            head = head.times(USUAL_SHARPNESS if self.labels.classes else 1)
            return Heads(final=head, trial=head)

        tried = dict(zip(PENALTIES, self._heads(PENALTIES, ~is_held), strict=True))
        penalty, sharpness = self._best(tried, is_held)
        trial = self._taught(tried[penalty], penalty, ~is_held, self._rounds - 1)
        if self.others:
            _, sharpness = self._best({penalty: trial}, is_held)
            final = self._taught(trial, penalty, everything, rounds=1)
        elif len(is_held) < REFIT_BELOW:
            (final,) = self._heads([penalty], everything)
        else:
            final = trial
        return Heads(final=final.times(sharpness), trial=trial.times(sharpness))

    @property
    def _rounds(self) -> int:
        rows = self.views.rows + (self.others.rows if self.others else 0)
        affordable = ROUND_CELLS // (rows * self.views.layout.width)
        return max(FEWEST_ROUNDS, min(MOST_ROUNDS, affordable))

    def _heads(self, penalties: Sequence[float], fitted: Tensor) -> list[Head]:
        """A head for each penalty, from the labelled rows that the mask `fitted` allows."""
        return self.regression.heads(self.views, *self._targets_and_weights(fitted), penalties)

    def _targets_and_weights(self, fitted: Tensor) -> tuple[Tensor, Tensor]:
        count = self.views.rows // len(fitted)
        weights = row_weights(self.labels, self.class_weights) * fitted / count
        return self.labels.targets.repeat(count, 1), weights.repeat(count)

    def _best(self, heads: dict[float, Head], is_held: Tensor) -> tuple[float, float]:
        """The penalty and the sharpness that do best on the held rows as they are, which is their first view."""
        rows = is_held.nonzero().flatten()
        truth = self.labels.subset(rows)
        outputs = {penalty: self.views.outputs(head.encode, rows) for penalty, head in heads.items()}

        def score(choice: tuple[float, float]) -> float:
            penalty, sharpness = choice
            return squared_error(prediction(sharpness * outputs[penalty], truth.classes), truth, self.class_weights)

        return min(product(heads, SHARPNESSES if truth.classes else [1]), key=score)

    def _taught(self, head: Head, penalty: float, fitted: Tensor, rounds: int) -> Head:
        """Fit the head again and again, to the labels and to its own guesses at the other rows."""
        if not self.others:
            return head
        codes = self.views.followed_by(self.others)
        targets, weights = self._targets_and_weights(fitted)
        guess_weight = GUESS_WEIGHT * min(1, len(fitted) / TRUSTED_FROM) ** 0.5
        first_outputs = self.others.outputs(head.encode)
        shares = class_shares(self.labels.targets[fitted], first_outputs)
        outputs = first_outputs
        for _ in range(rounds):
            guesses = evened(sharpened((USUAL_SHARPNESS * outputs).softmax(dim=1)), shares)
            all_targets = torch.cat([targets, guesses])
            all_weights = torch.cat([weights, guess_weight * guesses.amax(dim=1)])
            (head,) = self.regression.heads(codes, all_targets, all_weights, [penalty])
            outputs = self.others.outputs(head.encode)
        # Agreeing with itself is no reason for the head to be any surer.
        return head.times(_lead(first_outputs) / _lead(outputs))


def _lead(outputs: Tensor) -> float:
    """How far the top class is ahead of the mean, on average."""
    return float((outputs.amax(dim=1) - outputs.mean(dim=1)).mean()) + 1e-12
