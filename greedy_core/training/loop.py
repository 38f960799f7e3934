"""The one training loop: it shuffles, measures, checkpoints, resumes and watches for divergence."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import torch
from torch import Tensor

from ..datasets.dataset import Dataset
from ..deadline import check_the_time
from ..errors import Diverged
from ..randomness import derive_seed
from . import graphs
from .checkpoint import Checkpointer, Position
from .crowding import sharing_cores
from .device import within_gpu_memory
from .session import Epoch, Session
from .step import Step

MEASURED_BATCHES = 16  # the loss is for curves and alarms, so about this many batches of a window pay for it


@dataclass(frozen=True)
class _Window:
    """Rows that are on the device together."""

    owned: Tensor  # which of the window's rows this process has
    rows: Tensor
    features: Tensor


def train(
    step: Step, data: Dataset, *, stage: str, epochs: int | None, batch_size: int, seed: int, session: Session
) -> None:
    """Run `step` over every row of `data`, `epochs` times.

    Each window's random numbers come from (seed, epoch, window), so a position is all the random state there is.
    """
    assert epochs is not None, "settings are sized before they train"
    with within_gpu_memory(stage, f"Lower its batch_size from {batch_size}, or else its units."), sharing_cores():
        _Loop(step, data, stage, epochs, batch_size, seed, session).run()


@dataclass
class _Loop:
    step: Step
    data: Dataset
    stage: str
    epochs: int
    batch_size: int
    seed: int
    session: Session

    def run(self) -> None:
        checkpointer = Checkpointer(self.session, self.stage, self.step.state)
        at = checkpointer.restore()
        if at.rows:
            logging.getLogger("greedy").info("%s: resuming after epoch %d", self.stage, len(at.history))
        update = graphs.accelerate(self.step, self.batch_size)
        resident = list(self._load([torch.arange(self.data.rows)])) if self.data.resident else None

        while len(at.history) < self.epochs and not self.step.finished():
            epoch = len(at.history) + 1
            started = time.perf_counter()
            shuffler = torch.Generator().manual_seed(derive_seed(self.seed, epoch))
            plan = list(self.data.windows(shuffler))
            for window in resident or self._load(plan[at.window :]):
                self._train_window(update, window, at, derive_seed(self.seed, epoch, at.window))
                self._refuse_divergence(at, epoch)
                if at.window < len(plan):
                    checkpointer.save_if_due(at)

            metrics = {"loss": at.loss / at.measured} | self.step.end_epoch()
            seconds = time.perf_counter() - started
            record = Epoch(stage=self.stage, epoch=epoch, epochs=self.epochs, seconds=seconds, metrics=metrics)
            at.next_epoch(record)
            checkpointer.save_if_due(at)
            if self.session.on_epoch:
                self.session.on_epoch(record)

        checkpointer.finish(at)
        self.session.history.extend(at.history)

    def _load(self, plan: Sequence[Tensor]) -> Iterator[_Window]:
        """Put each window of the plan on the device, reading the next one while it trains."""

        def read(rows: Tensor) -> _Window:
            owned = self.session.ranks.owned(self.data, rows)
            return _Window(owned, rows[owned], self.data.take(rows[owned]))

        device = self.session.device
        with ThreadPoolExecutor(1) as reader:
            ahead = None
            for rows, following in zip(plan, [*plan[1:], None], strict=True):
                window = ahead.result() if ahead else read(rows)
                window = _Window(window.owned, window.rows.to(device), window.features.to(device, self.step.dtype))
                ahead = None if following is None else reader.submit(read, following)
                yield window

    def _train_window(self, update: Callable[..., Tensor | None], window: _Window, at: Position, seed: int) -> None:
        step = self.step
        ranks = self.session.ranks
        count = len(window.owned)
        step.random.reseed(derive_seed(seed, "step"))
        order = torch.randperm(count, generator=torch.Generator().manual_seed(seed))
        batch_count = math.ceil(count / self.batch_size)
        measure_every = max(1, batch_count // MEASURED_BATCHES)
        has_every_row = self.data.resident and len(window.rows) == self.data.rows  # and so has them in order

        losses = []
        for number, indices in enumerate(ranks.batches(order, window.owned, self.batch_size, self.session.device)):
            step.measure = number % measure_every == 0 or number == batch_count - 1
            if step.measure:
                check_the_time()
            batch = torch.index_select(window.features, 0, indices, out=step.room(indices.numel()))
            rows = indices if has_every_row else window.rows.index_select(0, indices)
            progress = at.rows / (self.data.rows * self.epochs)
            loss = update(batch, rows, progress)
            size = min(self.batch_size, count - number * self.batch_size)  # over all ranks
            at.rows += size
            if step.measure and loss is not None:
                # A rank with no row of the batch has a mean loss of NaN.
                losses.append(loss.detach().float() * len(rows) if len(rows) else torch.zeros_like(loss))
                at.measured += size

        sums = ranks.total(torch.stack(losses)).tolist()  # the only wait on the device
        if at.first_loss is None:
            at.first_loss = sums[0] / min(self.batch_size, count)
        at.loss += sum(sums)
        at.window += 1

    def _refuse_divergence(self, at: Position, epoch: int) -> None:
        loss = at.loss / at.measured
        first = at.first_loss or 0
        weights = [tensor for name, tensor in self.step.state.items() if name.startswith("weight/")]
        # A sum is NaN or infinite whenever one of its terms is, and costs a single pass.
        finite = all(math.isfinite(weight.sum()) for weight in weights)
        if finite and loss <= 10 * abs(first) + 10:
            return
        rate = self.step.learning_rate
        how_far = f" from {rate} to {rate / 10:g} or less" if rate else ""
        raise Diverged(
            f"{self.stage} diverged in epoch {epoch}: the loss went from {first:.4g} to {loss:.4g}. "
            f"Lower its learning_rate{how_far}."
        )
