"""What every task offers. The defaults here suit a target that is one number."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
import torch
from pydantic import StrictBool, StrictInt
from torch import Tensor

from ..config import Config
from ..drawing import charts
from ..drawing.parts import Picture, Section, number
from ..errors import InputError
from ..features.layout import Layout
from ..randomness import Random
from ..readers.reading import Reading
from ..readers.tables.cells import Cells, label_cells
from .intervals import Estimate, estimate
from .labels import Labels

MOST_DOTS = 2000


class Task(Config, ABC):
    """A kind of target, with what was learned of the training labels: their classes, or their scale.

    A label is encoded as one number, its *value*, which is NaN for none. A network's *outputs* are [rows, outputs].
    """

    name: ClassVar[str]  # as data.task has it
    metric: ClassVar[str]  # the figure by which models are compared; lower is better
    metric_title: ClassVar[str]
    is_share: ClassVar[bool] = False  # whether that figure is shown as a percentage
    sharpness: ClassVar[float] = 1  # turns a least-squares fit to the targets into logits
    has_cut_off: ClassVar[bool] = False  # whether each output is a yes or a no, as for tags
    raises_alarms: ClassVar[bool] = False  # rather than predicting: it needs no labels, and takes no fine-tuner

    version: Literal[1] = 1
    task: str = ""
    classes: tuple[StrictBool, ...] | tuple[StrictInt, ...] | tuple[str, ...] = ()
    mean: float = 0
    scale: float = 1
    reading: Reading = Reading()

    def model_post_init(self, context: Any) -> None:
        self.__dict__["task"] = self.name  # so that what is stored says which class opens it

    # Reading and writing labels.

    @classmethod
    def suits(cls, cells: Cells) -> bool:
        """Whether labels like these are taken to be of this task, where the spec names none."""
        return False

    @classmethod
    @abstractmethod
    def fit(cls, cells: Cells) -> Self: ...

    def encode(self, labels: Any, notes: list[str] | None = None, strict: bool = True) -> Labels:
        """The values of labels as they were written. With `strict`, mostly strange labels are refused."""
        numbers = label_cells(labels, self.reading).numbers()
        return Labels(torch.tensor((numbers - self.mean) / self.scale, dtype=torch.float32), self)

    @property
    def choices(self) -> tuple[Any, ...]:
        """What a person who labels a row chooses among: classes or tags. For a number there are none."""
        return self.classes

    def check_labels(self, labels: Labels, names: Cells) -> None:
        """Refuse training labels that make no sense for this task."""

    def index(self, label: object) -> int:
        """The index of the class with this name."""
        raise InputError("This model has no classes to sample for.\nLeave the label out, or fine-tune it on classes.")

    def in_units(self, values: np.ndarray) -> np.ndarray:
        """Values or outputs, in the user's own units."""
        return values.astype(np.float64) * self.scale + self.mean

    def answers(self, outputs: np.ndarray, threshold: float | None = None) -> dict[str, Any]:
        """The columns that `predict` writes."""
        if threshold is not None:
            raise InputError("A threshold chooses between two classes, and this model predicts a number. Leave it out.")
        return {"prediction": self.in_units(outputs[:, 0])}

    def decode(self, outputs: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(self.answers(np.asarray(outputs)))

    @property
    def output_columns(self) -> list[str]:
        """Those of the `answers` that hold the outputs, in the user's units."""
        return ["prediction"]

    # Training.

    @property
    @abstractmethod
    def units(self) -> Layout:
        """The distribution of a label given a head's logits. The loss and the outputs follow from it."""

    @property
    def outputs(self) -> int:
        return self.units.width

    def targets(self, values: Tensor) -> Tensor:
        """What perfect outputs would be."""
        return values[:, None]

    def target_table(self, values: Tensor, smoothing: float) -> tuple[Tensor, Tensor | None]:
        """The targets as a table, and each row's line in it. With None, each row has a line of its own."""
        return self.targets(values).float().contiguous(), None

    def prediction(self, logits: Tensor) -> Tensor:
        return self.units.mean(logits)

    def in_range(self, fitted: Tensor) -> Tensor:
        """Outputs from a least-squares fit to the targets, which may overshoot them."""
        return fitted.clamp(0, 1) if self.units.bernoulli else fitted

    def strata(self, values: Tensor) -> Tensor:
        """The kind of each label, such as its class. Every split keeps some of each. −1 is a kind that is unknown."""
        return torch.zeros_like(values, dtype=torch.long)

    def away_from(self, targets: Tensor, logits: Tensor) -> Tensor:
        """The direction in which the logits would get further from the targets."""
        return (self.prediction(logits) - targets).sign()

    def away_from_own_answer(self, logits: Tensor, random: Random) -> Tensor:
        return random.normal(logits.shape).sign()

    # Scoring. From here on, outputs and true values are in the user's units.

    @abstractmethod
    def losses(self, outputs: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """Each row's part of the `metric`."""

    def error(self, losses: Any) -> float:
        """The `metric` of rows with these losses. NaN marks a row that wasn't scored."""
        return float(np.nanmean(losses))

    def mean_loss(self, error: float) -> float:
        """The reverse of `error`."""
        return error

    def interval(self, losses: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
        """The `metric` with its confidence interval, from [repeats, rows] losses."""
        return Estimate(*(self.error(max(mean, 0)) for mean in estimate(losses, groups)))

    def difference(self, first: np.ndarray, second: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
        """The first `metric` less the second, from paired losses."""
        return estimate(first - second, groups)

    def margin(self, error: float) -> float:
        """How far two models of equally good data may differ. A loss within it is no reason to keep the older one."""
        return 0.1 * error

    def metrics(self, outputs: np.ndarray, truth: np.ndarray) -> dict[str, float]:
        """The figures that are reported. One that these rows leave undefined is left out."""
        return {self.metric: self.error(self.losses(outputs, truth))}

    def is_on_target(self, outputs: np.ndarray, truth: np.ndarray) -> bool:
        """Whether the outputs are of any use, given that they rank the rows well."""
        return self.error(self.losses(outputs, truth)) < self.error(self.losses(0 * outputs + truth.mean(), truth))

    def distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """How much each pair of values differs."""
        return np.square(first - second)

    def knows(self, values: np.ndarray) -> np.ndarray:
        """A mask of the values that are not of a class which training never saw."""
        return self.strata(torch.tensor(values)).numpy() >= 0

    def places_of(self, other: "Task") -> np.ndarray:
        """Where each of another model's classes is among this one's, or −1."""
        return np.zeros(0, int)

    def translated(self, values: np.ndarray, other: "Task") -> np.ndarray:
        """Another model's encoded labels, as this one encodes them."""
        return (other.in_units(values) - self.mean) / self.scale

    def aligned(self, outputs: np.ndarray, other: "Task", left_out: np.ndarray | None = None) -> np.ndarray:
        """Another model's outputs, in the order of this one's. Those that are `left_out` get no chance."""
        return outputs

    # Doubt.

    def confidence(self, outputs: np.ndarray) -> np.ndarray:
        """The chance that the model gives its own answer."""
        return np.ones(len(outputs))

    def doubt(self, outputs: Tensor) -> Tensor:
        """How much a label for each row would tell the model."""
        return torch.ones(len(outputs))

    def disputes(self, outputs: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """How strongly the outputs speak against each label."""
        return self.misses(outputs, truth)

    def misses(self, outputs: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """The conformal score: how far the outputs are from each true value."""
        return np.abs(outputs[:, 0] - truth)

    def within(self, outputs: np.ndarray, miss: float) -> dict[str, Any]:
        """The columns that hold every answer which the outputs miss by no more than that."""
        return {"lower": outputs[:, 0] - miss, "upper": outputs[:, 0] + miss}

    def explained(self, outputs: np.ndarray, threshold: float | None) -> Callable[[np.ndarray], np.ndarray]:
        """What the reasons for these answers explain, as a function of the outputs for changed rows."""
        return lambda changed: changed[:, 0]

    # Showing.

    def written(self, error: float) -> str:
        return f"{error:.2%}" if self.is_share else number(error)

    def written_change(self, difference: float) -> str:
        """A difference of two errors, with its sign: in percentage points, or in the target's units."""
        if self.is_share:
            return f"{100 * difference:+.2f}"
        return f"{difference:+,.0f}" if abs(difference) >= 1000 else f"{difference:+.3g}"

    def show_predictions(self, outputs: np.ndarray, truth: np.ndarray, text: str) -> Section:
        """The report's section on where the predictions are right and wrong. The rows come in random order."""
        chart = charts.against_truth(truth[:MOST_DOTS], outputs[:MOST_DOTS, 0])
        return Section("Predictions", text, [Picture(chart, "A perfect model would lie on the line.")])

    def show_map(self, points: np.ndarray, truth: np.ndarray, caption: str) -> Picture:
        """[rows, 2] points, coloured by their labels."""
        return Picture(charts.code_map(points, truth, "target"), caption)

    def show_over_time(self, outputs: np.ndarray, truth: np.ndarray, step: str) -> bytes:
        return charts.over_time(outputs[:, 0], truth, step)
