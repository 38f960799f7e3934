"""Where training runs, and who hears about it. Nothing here changes a result."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import torch

from ..config import Config
from ..errors import Diverged
from .device import choose_device
from .ranks import Ranks


class Epoch(Config):
    """What one pass over the data took, and how it went."""

    stage: str
    epoch: int  # from 1
    epochs: int
    seconds: float
    metrics: dict[str, float]


class Checkpoints(Protocol):
    """Keeps the newest checkpoint of each stage. `load` gives whole bytes or nothing."""

    def load(self, stage: str) -> bytes | None: ...

    def save(self, stage: str, content: bytes) -> None: ...


@dataclass
class Session:
    """The surroundings of a training job, and the history and warnings that it leaves."""

    device: torch.device = field(default_factory=choose_device)
    checkpoints: Checkpoints | None = None
    checkpoint_seconds: float = 5
    on_epoch: Callable[[Epoch], None] | None = None
    ranks: Ranks = field(default_factory=Ranks)
    history: list[Epoch] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def once(self, stage: str, work: Callable[["Session"], bytes]) -> bytes:
        """Do a whole fit, unless a checkpoint has its result. It gets its own session, as fits name stages alike."""
        if self.checkpoints and (saved := self.checkpoints.load(stage)):
            return saved
        try:
            result = work(Session(device=self.device))
        except Diverged as error:
            raise Diverged(f"{stage}: {error}") from None
        if self.checkpoints:
            self.checkpoints.save(stage, result)
        return result
