"""A linear head on the frozen features, which learns from its own guesses at the unlabelled rows.

Each round smooths the guesses over a graph of nearest neighbours (label propagation), sharpens them, evens out the
classes, and fits the head to them again. Guesses add nothing to a linear fit of a number, so a number gets ridge alone.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import pad

from ..datasets.dataset import Dataset
from ..datasets.labels import Labels, prediction
from ..datasets.split import draw_labels
from ..features.layout import Layout
from ..randomness import Random, derive_seed
from ..stack import Stack
from ..training.chain import Dense, link_tensors
from ..training.session import Session
from .base import Tuned, TunerSettings
from .graph import Graph
from .guesses import PRIOR_LABELS, class_shares, evened, sharpened

MOST_UNLABELLED = 20_000  # the graph costs the square of the rows
MOST_CELLS = 50_000_000  # labelled rows × features, and as many again for the unlabelled; all are held in memory
FOLDS = 3
PENALTIES = (0.01, 0.05, 0.25, 1.25, 6)  # for features whose variances add up to 1
GUESS_PENALTY = 10  # guesses are many and some are wrong, so their fit is penalised this much more
SMOOTHINGS = (0, 0.4, 0.7)  # the share of a row's guess that comes from its neighbours
SMOOTHING_STEPS = 6
LABEL_WEIGHT = 2  # of a real label, beside a confident guess
NARROW = 10  # features; a table's column with fewer counts for that much less than a text
STEPS = 40  # of L-BFGS
REFIT_STEPS = 12


class LinearHead(Tuned):
    def predict(self, features: Tensor) -> Tensor:
        head = Dense(link_tensors(self.weights, len(self.stack.layers)))
        return prediction(head.encode(self.encode(features)), self.classes)


class SelfTrainingSettings(TunerSettings):
    version: ClassVar[int] = 2
    tunes_layers: ClassVar[bool] = False

    kind: Literal["self_training"]
    rounds: int = Field(2, ge=0, le=100)
    neighbours: int = Field(10, ge=1, le=1000)

    def fit(self, stack: Stack, data: Dataset, labels: Labels | None, *, seed: int, session: Session) -> Tuned:
        assert labels is not None
        layout = stack.top.output_layout if stack.top else data.layout
        rows, labels = self._affordable(labels, layout, seed, session)
        codes = torch.cat([stack.encode(chunk) for chunk in data.subset(rows).chunks()])
        mean = codes.mean(dim=0)
        scale = _scale(codes, layout)
        inputs = pad((codes - mean) * scale, (0, 1), value=1)  # the last weight of each output is its bias

        folds = _folds(labels, seed)
        penalty, trial_heads = _choose_penalty(inputs, folds)
        head = _fit_to_labels(inputs, labels, penalty)
        if labels.classes and self.rounds and len(labels.known) < len(rows):
            graph = Graph.of(inputs[:, :-1], self.neighbours)
            shares = class_shares(labels.subset(labels.known).targets, inputs @ head)
            smoothing = _choose_smoothing(inputs, graph, folds, trial_heads, shares)
            for _ in range(self.rounds):
                guesses = _guesses(inputs @ head, labels, graph, smoothing, shares)
                trust = guesses.amax(dim=1).index_fill(0, labels.known, LABEL_WEIGHT)
                head = _fit(inputs, guesses, trust, labels.classes, GUESS_PENALTY * penalty, head)

        weight = (head[:-1].T * scale).contiguous()
        top = len(stack.layers)
        return self.restore(stack, labels.classes, {f"{top}.weight": weight, f"{top}.bias": head[-1] - weight @ mean})

    def restore(self, stack: Stack, classes: int | None, tensors: dict[str, Tensor]) -> Tuned:
        return LinearHead(self, stack, classes, tensors)

    def _affordable(self, labels: Labels, layout: Layout, seed: int, session: Session) -> tuple[Tensor, Labels]:
        """The rows to learn from, and their labels."""
        most = max(MOST_CELLS // layout.width, labels.outputs)
        room = max(0, min(most, MOST_UNLABELLED - min(most, len(labels.known))))
        unlabelled = labels.some_unknown(room, seed)
        if len(labels.known) > most:
            session.warnings.append(
                f"`{self.kind}` used {most:,} of the {len(labels.known):,} labels, to fit in memory."
            )
            labels = draw_labels(labels, most, seed)
        rows = torch.cat([labels.known, unlabelled]).sort().values
        return rows, labels.subset(rows)


@dataclass(frozen=True)
class _Fold:
    visible: Labels
    held: Tensor
    truth: Labels  # of the held rows

    def loss(self, predictions: Tensor) -> float:
        """The squared error of predictions for the held rows, which for classes is the Brier score."""
        return float((predictions - self.truth.targets).square().sum())


def _folds(labels: Labels, seed: int) -> list[_Fold]:
    """Each fold gets its share of each class, or else whole groups. Too few labels make no folds."""
    known = labels.known
    shuffled = known[Random(derive_seed(seed, "folds")).uniform([len(known)]).argsort()]
    ordered = shuffled[labels.values[shuffled].argsort(stable=True)]
    turns = torch.arange(len(known)) if labels.groups is None else labels.groups[ordered].unique(return_inverse=True)[1]
    if turns.max() + 1 < FOLDS:
        return []
    parts = [ordered[turns % FOLDS == fold] for fold in range(FOLDS)]
    return [_Fold(labels.without(held), held, labels.subset(held)) for held in parts]


def _choose_penalty(inputs: Tensor, folds: list[_Fold]) -> tuple[float, list[Tensor]]:
    """The penalty that does best on held-out labels, and each fold's head under it."""
    best: tuple[float, list[Tensor]] = (PENALTIES[0], [])
    lowest = float("inf")
    for penalty in PENALTIES:
        heads = [_fit_to_labels(inputs, fold.visible, penalty) for fold in folds]
        loss = sum(
            fold.loss(prediction(inputs[fold.held] @ head, fold.truth.classes))
            for fold, head in zip(folds, heads, strict=True)
        )
        if loss >= lowest:
            break
        best = (penalty, heads)
        lowest = loss
    return best


def _choose_smoothing(inputs: Tensor, graph: Graph, folds: list[_Fold], heads: list[Tensor], shares: Tensor) -> float:
    """Neighbours don't always share a label, so held-out labels say how far to trust them."""

    def loss(smoothing: float) -> float:
        return sum(
            fold.loss(_guesses(inputs @ head, fold.visible, graph, smoothing, shares)[fold.held])
            for fold, head in zip(folds, heads, strict=True)
        )

    return min(SMOOTHINGS, key=loss)


def _guesses(logits: Tensor, labels: Labels, graph: Graph, smoothing: float, shares: Tensor) -> Tensor:
    """A distribution over the classes for every row. That of a labelled row is its label."""
    known = labels.known
    targets = labels.subset(known).targets
    own = logits.softmax(dim=1).index_copy(0, known, targets)
    guesses = own
    for _ in range(SMOOTHING_STEPS if smoothing else 0):
        guesses = own.lerp(graph.average(guesses), smoothing).index_copy(0, known, targets)
    return evened(sharpened(guesses), shares).index_copy(0, known, targets)


def _fit_to_labels(inputs: Tensor, labels: Labels, penalty: float) -> Tensor:
    given = labels.subset(labels.known)
    weights = torch.ones(len(given.values))
    if labels.classes:
        counts = given.targets.sum(dim=0)[given.values.long()]
        weights = (counts + PRIOR_LABELS) / counts
    return _fit(inputs[labels.known], given.targets, weights / weights.mean(), labels.classes, penalty)


def _fit(
    inputs: Tensor, targets: Tensor, weights: Tensor, classes: int, penalty: float, start: Tensor | None = None
) -> Tensor:
    """Logistic or ridge regression on weighted rows, as [inputs, outputs]."""
    head = torch.zeros(inputs.shape[1], targets.shape[1]) if start is None else start.clone()

    def loss() -> Tensor:
        outputs = inputs @ head
        errors = prediction(outputs, classes) - targets
        head.grad = inputs.T @ (errors * weights[:, None]) + penalty * head
        losses = -targets * outputs.log_softmax(dim=1) if classes else errors.square() / 2
        return weights @ losses.sum(dim=1) + penalty * head.square().sum() / 2

    steps = STEPS if start is None else REFIT_STEPS
    torch.optim.LBFGS([head], max_iter=steps, history_size=6, line_search_fn="strong_wolfe").step(loss)
    return head


def _scale(codes: Tensor, layout: Layout) -> Tensor:
    """Each feature's factor. The features of one text or one array add up to a variance of 1, and keep their ratios."""
    sources = torch.tensor(layout.sources or [0] * layout.width)
    variances = torch.zeros(int(sources.max()) + 1).index_add(0, sources, codes.var(dim=0, correction=0))
    wanted = (sources.bincount() / NARROW).clamp(max=1)
    return (wanted / variances.clamp(min=1e-6)).sqrt()[sources]
