"""A model's scores on rows that arrive in batches, in bounded memory."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from ..datasets.dataset import Dataset
from ..datasets.prepare import Prepared
from ..datasets.windows import Windows
from ..model import Model
from ..randomness import derive_seed
from ..task.base import Task
from ..task.labels import Labels
from .alarms import run_metrics

MOST_CELLS = 8_000_000  # of the outputs that are kept. Beyond, all figures but the first come from a random sample


@torch.no_grad()
def evaluate(model: Model, batches: Iterable[tuple[Tensor, Labels | None]]) -> dict[str, float]:
    """Measure the task's metrics on the labelled rows, and the squared reconstruction error per row on all of them.

    A metric that these rows leave undefined, such as AUC with one class, is left out.
    """
    rows = 0
    squares = 0.0
    tally = _Tally(model.target) if model.target and model.predicts else None
    for features, labels in batches:
        rows += len(features)
        if model.stack.reconstructs:
            errors = model.network.reconstruct(features).cpu() - features
            squares += errors.square().sum(dtype=torch.float64).item()
        if tally and model.tuned and labels and len(labels.known):
            tally.add(
                labels.predicted(model.tuned.predict, features).cpu().numpy(), labels.values[labels.known].numpy()
            )
    metrics = tally.metrics() if tally else {}
    if rows and model.stack.reconstructs:
        metrics["reconstruction_error"] = squares / rows
    return metrics


def test_metrics(model: Model, prepared: Prepared) -> dict[str, float]:
    """Evaluate on the test rows, and prefix each name with `test_`. With no test rows there are no metrics."""
    if model.detector and model.raises_alarms:
        return run_metrics(model.detector, prepared)
    if prepared.test is None:
        return {}
    if isinstance(prepared.test, Windows):  # every labelled reading counts once
        batches = prepared.test.batches(prepared.written_labels("test"))
    else:
        batches = labelled_batches(prepared.test, prepared.test_labels)
    metrics = evaluate(model, batches)
    return {f"test_{name}": value for name, value in metrics.items()}


def labelled_batches(data: Dataset, labels: Labels | None) -> Iterator[tuple[Tensor, Labels | None]]:
    start = 0
    for chunk in data.chunks():
        yield chunk, None if labels is None else labels.subset(torch.arange(start, start + len(chunk)))
        start += len(chunk)


class _Tally:
    """The total loss of all the rows, and a random sample of their outputs."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.rows = 0
        self.loss = 0.0
        self.random = np.random.default_rng(derive_seed("auc"))
        self.share = 1.0  # a row stays in the sample while its random key is at most this
        self.sample: list[np.ndarray] = []  # rows of: a random key, the label's value, the outputs

    def add(self, outputs: np.ndarray, values: np.ndarray) -> None:
        self.rows += len(values)
        self.loss += self.task.losses(self.task.in_units(outputs), self.task.in_units(values)).sum()
        block = np.column_stack([self.random.random(len(values)), values, outputs]).astype(np.float32)
        self.sample.append(block[block[:, 0] <= self.share])
        while sum(map(len, self.sample)) * self.task.outputs > MOST_CELLS:
            self.share /= 2
            self.sample = [kept[kept[:, 0] <= self.share] for kept in self.sample]

    def metrics(self) -> dict[str, float]:
        if not self.rows:
            return {}
        sample = self.task.in_units(np.concatenate(self.sample))
        exact = {self.task.metric: self.task.error(self.loss / self.rows)}
        return self.task.metrics(sample[:, 2:], sample[:, 1]) | exact
