"""People often label as many rows of each class, however rare. A score on those is not what new rows will get."""

from torch import Tensor

from ..datasets.dataset import Dataset
from ..finetune import fine_tune
from ..finetune.base import TunerSettings
from ..probe.guesses import class_shares
from ..stack import Stack
from ..task.labels import Labels

EVEN = 1.25  # the commonest class has at most this many times the labels of the rarest
GUESSED_ROWS = 500
FEWEST_GUESSED = 100


def look_evened(labels: Labels) -> bool:
    """Whether the classes have about equally many labels, and other rows could show their true shares."""
    if not labels.task.classes or len(labels.values) - len(labels.known) < FEWEST_GUESSED:
        return False
    counts = labels.given.targets.sum(dim=0)
    return bool(counts.max() <= EVEN * counts.min())


def guessed_shares(probe: TunerSettings, stack: Stack, data: Dataset, labels: Labels, seed: int) -> Tensor:
    """The classes' shares of the unlabelled rows by the probe's guesses, unless those are near enough even too."""
    tuned = fine_tune(probe, stack, data, labels, seed=seed)
    guesses = data.outputs(tuned.predict, labels.some_unknown(GUESSED_ROWS, seed))
    return class_shares(labels.given.targets, guesses)
