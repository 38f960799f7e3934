"""People often label as many rows of each class, however rare. A score on those is not what new rows will get."""

from ..datasets.dataset import Dataset
from ..finetune import fine_tune
from ..finetune.base import TunerSettings
from ..probe.guesses import class_shares
from ..stack import Stack
from ..task.labels import Labels

EVEN = 1.25  # the commonest class has at most this many times the labels of the middle one, as a rare one may run out
CLEARLY_MOVED = 0.15  # of the rows
GUESSED_ROWS = 500
FEWEST_GUESSED = 100


def look_evened(labels: Labels) -> bool:
    """Whether the classes have about equally many labels, and other rows could show their true shares."""
    if not labels.task.classes or len(labels.values) - len(labels.known) < FEWEST_GUESSED:
        return False
    counts = labels.given.targets.sum(dim=0)
    return bool(counts.max() <= EVEN * counts.median())


def guessed_shares(probe: TunerSettings, stack: Stack, data: Dataset, labels: Labels, seed: int) -> list[float] | None:
    """The classes' shares of the unlabelled rows by the probe's guesses. None if they are near those of the labels."""
    tuned = fine_tune(probe, stack, data, labels, seed=seed)
    guesses = data.outputs(tuned.predict, labels.some_unknown(GUESSED_ROWS, seed))
    targets = labels.given.targets
    shares = class_shares(targets, guesses)
    return shares.tolist() if (shares - targets.mean(dim=0)).abs().sum() / 2 > CLEARLY_MOVED else None
