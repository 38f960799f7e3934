"""The one training loop: it shuffles, measures, checkpoints, resumes and watches for divergence."""

import logging
import math
import time
from abc import ABC, abstractmethod

import torch
from torch import Tensor

from ..data.dataset import Dataset
from ..errors import Diverged
from .checkpoint import Checkpointer, Position
from .random import Random, derive_seed
from .session import Epoch, Session

MEASURED_BATCHES = 16  # the loss is for curves and alarms, so about this many batches of a window pay for it


class Step(ABC):
    """One kind of update. Whatever changes as it trains is a tensor in `state`, changed in place."""

    random: Random
    state: dict[str, Tensor]
    dtype: torch.dtype = torch.float32  # the precision in which it wants its batches
    learning_rate: float | None = None  # named when training diverges
    measure: bool = True  # set by the loop: whether this batch's loss is wanted

    @abstractmethod
    def __call__(self, batch: Tensor, rows: Tensor, progress: float) -> Tensor | None:
        """Learn from `batch`, which is those `rows` of the data and may be overwritten. Give the loss per row."""

    def end_epoch(self) -> dict[str, float]:
        """Metrics to record beside the loss."""
        return {}

    def finished(self) -> bool:
        """Whether to stop before the last epoch."""
        return False


def train(
    step: Step, data: Dataset, *, stage: str, epochs: int | None, batch_size: int, seed: int, session: Session
) -> None:
    """Run `step` over every row of `data`, `epochs` times.

    Each window's random numbers come from (seed, epoch, window), so a position is all the random state there is.
    """
    assert epochs is not None, "settings are sized before they train"
    checkpointer = Checkpointer(session, stage, step.state)
    at = checkpointer.restore()
    if at.rows:
        logging.getLogger(__name__).info("%s: resuming from a checkpoint after epoch %d", stage, len(at.history))
    features = None
    while len(at.history) < epochs and not step.finished():
        epoch, started = len(at.history) + 1, time.perf_counter()
        for window, rows in enumerate(data.windows(torch.Generator().manual_seed(derive_seed(seed, epoch)))):
            if window < at.window:
                continue
            if window > 0:
                checkpointer.save_if_due(at)
            if features is None or not data.resident:
                features = None  # free the last window before reading the next
                features = data.take(rows).to(session.device, step.dtype)
            _train_window(step, features, rows, at, batch_size, derive_seed(seed, epoch, window), data.rows * epochs)
            _check(step, at, f"{stage} diverged in epoch {epoch}")
        metrics = {"loss": at.loss / at.measured} | step.end_epoch()
        record = Epoch(stage=stage, epoch=epoch, epochs=epochs, seconds=time.perf_counter() - started, metrics=metrics)
        at.next_epoch(record)
        checkpointer.save_if_due(at)
        if session.on_epoch:
            session.on_epoch(record)
    checkpointer.finish(at)
    session.history.extend(at.history)


def _train_window(
    step: Step, features: Tensor, rows: Tensor, at: Position, batch_size: int, seed: int, total_rows: int
) -> None:
    step.random.reseed(derive_seed(seed, "step"))
    order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(seed))
    batches = order.to(features.device).split(batch_size)
    batch_rows = rows[order].to(features.device).split(batch_size)
    every, losses = max(1, len(batches) // MEASURED_BATCHES), []
    for number, (indices, numbers) in enumerate(zip(batches, batch_rows, strict=True)):
        step.measure = number % every == 0 or number == len(batches) - 1
        loss = step(features.index_select(0, indices), numbers, at.rows / total_rows)
        at.rows += len(indices)
        if step.measure and loss is not None:
            losses.append(loss.detach().float() * len(indices))
            at.measured += len(indices)
    values = torch.stack(losses).tolist()  # the only wait on the device
    at.first_loss = values[0] / len(batches[0]) if at.first_loss is None else at.first_loss
    at.loss += sum(values)
    at.window += 1


def _check(step: Step, at: Position, place: str) -> None:
    loss, first = at.loss / at.measured, at.first_loss or 0
    # A sum is NaN or infinite whenever one of its terms is, and costs a single pass.
    finite = all(math.isfinite(part.sum()) for name, part in step.state.items() if name.startswith("weight/"))
    if not (finite and loss <= 10 * abs(first) + 10):
        rate = step.learning_rate
        fix = f"Lower its learning_rate from {rate} to {rate / 10:g} or less." if rate else "Lower its learning_rate."
        raise Diverged(f"{place}: the loss went from {first:.4g} to {loss:.4g}. {fix}")
