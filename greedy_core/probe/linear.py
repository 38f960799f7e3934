"""The linear probe: a head on frozen codes, and the regression that fits one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import linear, pad

from ..datasets.dataset import Dataset
from ..features.layout import Layout
from ..features.whitening import Whitening
from ..task.base import Task
from .kernel_ridge import KernelRidge
from .likelihood import maximise_likelihood
from .ridge import solve_ridge

WIDE = 1500  # features. Wider codes can be fitted to zeros and ones, which is quicker, and as good
NARROW_PENALTIES = (6, 1.25, 0.25, 0.05, 0.01)  # in units of a code's squared distance from the mean
WIDE_PENALTIES = (0.6, 0.15, 0.03, 0.006)
EXACT_ROWS = 3500
REFIT_SHARE = 0.4  # of the passes, from a head that is nearly right
FREE_BIAS = 4.0  # a constant in the kernel, large enough to leave the bias nearly unpenalised
WHITENING_FLOOR = 3.0  # so that only the few directions in which many units move together are shrunk
FULL_COLUMN = 10  # features; a table's column with fewer counts for that much less than a text
GPU_SHARE = 0.5  # of its free memory, that one set of codes may take
WEIGHT_SIZE = 0.03  # that of a convolutional layer's weights, so that one learning rate suits the head too


@dataclass(frozen=True, eq=False)
class Head:
    """A linear layer on centred and scaled codes. Tuning changes its weight and bias, and leaves the scaling."""

    tensors: dict[str, Tensor]
    activation: None = None

    @staticmethod
    def of(weight: Tensor, bias: Tensor, mean: Tensor) -> "Head":
        weight = weight.contiguous()  # as it is once stored; another order in memory would round differently
        scale = weight.square().mean().sqrt() / WEIGHT_SIZE + 1e-12
        return Head({"weight": weight / scale, "bias": bias + weight @ mean, "mean": mean, "scale": scale})

    def encode(self, visible: Tensor) -> Tensor:
        scaled = (visible - self.tensors["mean"]) * self.tensors["scale"]
        return linear(scaled, self.tensors["weight"], self.tensors["bias"])

    def with_tensors(self, tensors: dict[str, Tensor]) -> Self:
        return replace(self, tensors=self.tensors | tensors)

    def plain(self, index: int) -> dict[str, Tensor]:
        """The same function as an ordinary dense layer's tensors, named for that place in a network."""
        weight = self.tensors["weight"] * self.tensors["scale"]
        return {f"{index}.weight": weight, f"{index}.bias": self.tensors["bias"] - weight @ self.tensors["mean"]}

    def times(self, factor: float) -> Self:
        """The head whose outputs are that many times these."""
        return self.with_tensors({name: factor * self.tensors[name] for name in ("scale", "bias")})


class Probe:
    """Fits heads to one stack's codes: by the task's own loss if they are narrow, and otherwise by least squares."""

    def __init__(self, sample: Tensor, layout: Layout, task: Task, device: torch.device) -> None:
        """`sample` holds some codes. A wide convolutional layer's units are whitened, alike at every position."""
        self.task = task
        self.device = device
        self.is_wide = layout.width > WIDE or task.has_cut_off  # a tag has few rows, so any codes are wide for it
        self.penalties = WIDE_PENALTIES if self.is_wide else NARROW_PENALTIES
        self.most_rounds = (
            8 if layout.width > WIDE and task.classes else 3
        )  # of self-training, after which a head has settled
        self._kernels: dict[Dataset, tuple[Tensor, Tensor]] = {}
        self._uploaded: dict[Dataset, Dataset] = {}
        self.mean = sample.mean(dim=0)
        centred = sample - self.mean
        by_unit = centred.reshape(-1, layout.grid[2]) if layout.grid and layout.width > WIDE else None
        self.whitening = None if by_unit is None else Whitening.fit(by_unit, WHITENING_FLOOR)
        self.scale = _scale(self._whitened(centred), layout)

    def standardised(self, codes: Tensor) -> Tensor:
        """The codes as the penalty sees them."""
        return self._stretched(codes - self.mean)

    def is_exact_on(self, codes: Dataset) -> bool:
        """Whether these are wide codes of so few rows that a fit to them costs next to nothing."""
        return self.is_wide and codes.rows <= EXACT_ROWS and codes.resident

    def fit(
        self, codes: Dataset, targets: Tensor, weights: Tensor, penalties: Sequence[float], start: Head | None = None
    ) -> list[Head]:
        """A head for each penalty, fitted to the weighted rows. It is found sooner from a `start` that is near it."""
        if self.is_wide:
            return self._by_least_squares(codes, targets, weights, penalties, start)
        return [self._by_likelihood(codes, targets, weights, penalty, start) for penalty in penalties]

    def _by_least_squares(
        self, codes: Dataset, targets: Tensor, weights: Tensor, penalties: Sequence[float], start: Head | None
    ) -> list[Head]:
        undecided = self.task.prediction(torch.zeros(1, self.task.outputs))
        logits = self.task.sharpness * (targets - undecided)
        if self.is_exact_on(codes):
            return self._exactly(codes, logits, weights, penalties)
        passes = min(60, 15 + int(weights.sum()) // 400)  # more labels pin down more directions, which takes longer
        begun = start.tensors.get("solution") if start else None
        found, biases = solve_ridge(
            self._on_device(codes),
            logits,
            weights,
            torch.tensor(penalties),
            passes=passes if begun is None else round(REFIT_SHARE * passes),
            stretch=self._stretched,
            device=self.device,
            start=begun,
        )
        return [
            Head.of(self._stretched(weight), bias, self.mean).with_tensors({"solution": weight})
            for weight, bias in zip(found, biases, strict=True)
        ]

    def _on_device(self, codes: Dataset) -> Dataset:
        """Every pass of every round reads the same codes, so a GPU that has room gets them only once."""
        if self.device.type == "cpu":
            return codes
        if codes not in self._uploaded:
            free, _ = torch.cuda.mem_get_info(self.device)
            if 4 * codes.rows * codes.layout.width > GPU_SHARE * free:
                return codes
            held = torch.empty(codes.rows, codes.layout.width, device=self.device)
            first = 0
            for chunk in codes.chunks():
                held[first : first + len(chunk)] = chunk.to(self.device)
                first += len(chunk)
            self._uploaded[codes] = Dataset.of(held, codes.layout)
        return self._uploaded[codes]

    def _exactly(self, codes: Dataset, logits: Tensor, weights: Tensor, penalties: Sequence[float]) -> list[Head]:
        """Few rows are fitted through their kernel, which every fold and round of the same codes can share."""
        if codes not in self._kernels:
            rows = codes.outputs(self.standardised)
            placed = rows.to(self.device)
            self._kernels[codes] = rows, (placed @ placed.T).cpu() + FREE_BIAS
        rows, kernel = self._kernels[codes]
        used = weights.nonzero().flatten()
        heads = []
        for penalty in penalties:
            fit = KernelRidge.fit(kernel[used][:, used], logits[used], penalty / weights[used])
            shares = torch.zeros_like(logits).index_copy(0, used, fit.weight.float())
            weight = self._stretched(shares.T @ rows)
            bias = fit.prior + FREE_BIAS * fit.weight.sum(dim=0).float()
            heads.append(Head.of(weight, bias - weight @ self.mean, self.mean))
        return heads

    def _by_likelihood(
        self, codes: Dataset, targets: Tensor, weights: Tensor, penalty: float, start: Head | None
    ) -> Head:
        def inputs(chunk: Tensor) -> Tensor:
            return pad(self.standardised(chunk), (0, 1), value=1)  # the last weight of each output is its bias

        begun = start.tensors["solution"] if start else None
        found = maximise_likelihood(codes, targets, weights, penalty, self.task.units, inputs=inputs, start=begun)
        weight = self._stretched(found[:-1].T)
        return Head.of(weight, found[-1] - weight @ self.mean, self.mean).with_tensors({"solution": found})

    def _stretched(self, vectors: Tensor) -> Tensor:
        """A symmetric linear map, so it may be applied to the weights in place of the codes."""
        return self._whitened(vectors) * self.scale.to(vectors.device)

    def _whitened(self, vectors: Tensor) -> Tensor:
        if self.whitening is None:
            return vectors
        by_position = vectors.reshape(-1, len(self.whitening.mean))
        return self.whitening.to(vectors.device).stretch(by_position).reshape(vectors.shape)


def _scale(centred: Tensor, layout: Layout) -> Tensor:
    """Each feature's factor. The features of one text or one array add up to a variance of 1, and keep their ratios."""
    sources = torch.tensor(layout.sources or [0] * layout.width)
    variances = torch.zeros(int(sources.max()) + 1).index_add(0, sources, centred.square().mean(dim=0))
    wanted = (sources.bincount() / FULL_COLUMN).clamp(max=1)
    floor = variances.median() / 100 + 1e-6  # a column that hardly varies in the sample is not blown up
    return (wanted / variances.clamp(min=floor)).sqrt()[sources]
