"""Where a job trains, and who hears of its progress."""

import logging
from collections.abc import Callable

from greedy_core.training.session import Checkpoints, Epoch, Session
from greedy_infra.settings import Settings

log = logging.getLogger("greedy")


def training_session(settings: Settings, checkpoints: Checkpoints, send: Callable[[Epoch], None]) -> Session:
    """A session that logs each epoch, and passes it to `send`."""

    def on_epoch(epoch: Epoch) -> None:
        send(epoch)
        figures = "".join(f", {name} {value:.4g}" for name, value in epoch.metrics.items())
        line = f"{epoch.stage}: epoch {epoch.epoch}/{epoch.epochs}{figures} ({epoch.seconds:.2f} s)"
        log.info("%s", line, extra={"epoch": epoch})

    return Session(
        checkpoints=checkpoints,
        checkpoint_seconds=settings.checkpoint_seconds,
        on_epoch=on_epoch,
    )
