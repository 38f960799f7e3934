"""What every one-layer learner offers."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import safetensors.torch
import torch
from pydantic import Field, model_validator
from torch import Tensor
from torch.nn.functional import linear

from ..config import is_unset
from ..datasets.dataset import Dataset
from ..features.layout import Layout
from ..probe.kernel_ridge import linear_ridge
from ..randomness import Random
from ..task.labels import Labels
from ..training.kernels import ACTIVATIONS, Activation, Kernels
from ..training.optimiser import Training
from ..training.step import Step

FORMAT = 1
MAX_UNITS = 32_768
SAMPLE_ROWS = 2000  # enough to set the first biases and to spot dead units
DECODER_PENALTY = 0.1  # in units of a code's squared length


class LayerSettings(Training, ABC):
    """One entry of a spec's `layers`."""

    version: ClassVar[int] = 1  # raise it when the same settings would give other weights
    needs_labels: ClassVar[bool] = False
    learns_from_patches: ClassVar[bool] = True  # with `patch`; otherwise from its output on whole rows
    views: ClassVar[int] = 0  # how many disturbed views of each row its training sends through the layers below
    weights_title: ClassVar[str] = "First-layer filters"  # what the report calls them
    dead_unit_cause: ClassVar[str] = "`learning_rate` or any sparsity penalty"  # what to lower

    kind: str
    units: int = Field(ge=1, le=MAX_UNITS)
    # These make any learner convolutional. They are left out when unset, where they would change stored keys.
    patch: int | None = Field(None, ge=1, exclude_if=is_unset)
    pool: int | None = Field(None, ge=1, exclude_if=is_unset)
    normalise: bool | None = Field(None, exclude_if=is_unset)  # each patch's mean and contrast

    @model_validator(mode="after")
    def _shaped_settings_need_a_patch(self) -> Self:
        for name in ("pool", "normalise"):
            if getattr(self, name) is not None and self.patch is None:
                raise ValueError(f"`{name}` needs `patch`. Set the size of the patches, or remove it")
        return self

    @abstractmethod
    def resolve(self, layout: Layout, rows: int) -> Self:
        """These settings with every default filled in for that input. InputError if they don't suit it."""

    @property
    @abstractmethod
    def bounded(self) -> bool:
        """Whether the features lie in [0, 1]."""

    @property
    def convolutional(self) -> bool:
        """Whether the layer is applied all over a row that has a shape."""
        return self.patch is not None

    @property
    def generative(self) -> bool:
        """Whether the layer defines a distribution, and so has samples and can be run downward."""
        return False

    def sampling_fault(self) -> tuple[str, str] | None:
        """Why a stack with this layer has no samples, and the fix. None if the layer is generative."""
        pooling = ", with `pooling: probabilistic`" if self.patch else ""
        return f"is `{self.kind}`", f"Make it `kind: rbm`{pooling}"

    @property
    def distributable(self) -> bool:
        """Whether a batch may be shared out among the processes of a torchrun job."""
        return True

    def above(self, lower: "LayerSettings") -> Self:
        """These settings, with any defaults that depend on the layer below."""
        return self

    def check_below(self, lower: Sequence["LayerSettings"], inputs: Sequence[Layout]) -> None:
        """Refuse to sit on the `lower` layers, whose inputs are `inputs`. Most learners can sit on any."""

    def joining_fault(self, first: bool) -> tuple[str, str] | None:
        """Why this layer can't be trained with others as one distribution, and the fix. None if it can."""
        return f"is `{self.kind}`", "Make it `kind: rbm`"

    @abstractmethod
    def build(self, layout: Layout, tensors: dict[str, Tensor]) -> "Layer": ...

    @abstractmethod
    def initial(self, layout: Layout, sample: Tensor, random: Random, below: "Layer | None") -> "Layer":
        """The untrained layer, given a sample of its input."""

    def scratch(self, layout: Layout, sample: Tensor, random: Random) -> "Layer":
        """The best start for training by backpropagation alone."""
        return self.initial(layout, sample, random, None).completed(sample)

    @property
    def output_layout(self) -> Layout:
        return Layout(bernoulli=self.units) if self.bounded else Layout(gaussian=self.units)

    def size(self, layout: Layout, rows: int) -> "Size":
        """How large the layer is, on that many rows of that input."""
        weights = self.units * layout.width
        return Size(self.output_layout, weights, row_cost=weights, epoch_cost=3 * weights * rows)


@dataclass(frozen=True)
class Size:
    """What a layer outputs, and what it costs. Costs are counted in multiplications."""

    output: Layout
    weights: int
    row_cost: int  # of encoding one row
    epoch_cost: int
    activations: int = 0  # of a convolution, for one row, before pooling


@dataclass(frozen=True)
class Lesson:
    """All that a layer may learn from."""

    data: Dataset  # the rows that the loop hands to its step: by default, the output of the layers below
    labels: Labels | None = None
    raw: Dataset | None = None  # the same rows before any layer; None if there is no layer below
    below: tuple["Layer", ...] = ()

    def labelled(self) -> "Lesson":
        """Only the rows that have a label."""
        assert self.labels is not None
        known = self.labels.known
        return Lesson(
            self.data.subset(known), self.labels.subset(known), self.raw and self.raw.subset(known), self.below
        )


@dataclass(frozen=True, eq=False)
class Layer(ABC):
    """A layer's maths. It holds no loop, log or file."""

    decodes_to_values: ClassVar[bool] = False  # rather than to the logits of the input's units

    settings: Any  # a LayerSettings; each learner narrows it
    layout: Layout  # of the input
    tensors: dict[str, Tensor]

    @property
    def weight(self) -> Tensor:
        return self.tensors["weight"]  # [units, inputs]

    @property
    def bias(self) -> Tensor:
        return self.tensors["bias"]  # [units]

    @property
    def visible_bias(self) -> Tensor:
        return self.tensors["visible_bias"]  # [inputs]

    @property
    def decoder(self) -> Tensor:
        return self.tensors.get("decoder", self.weight)  # [units, inputs]

    @property
    def output_layout(self) -> Layout:
        return self.settings.output_layout

    @property
    def decoded_layout(self) -> Layout:
        """The units whose logits `visible_input` gives."""
        return Layout(gaussian=self.layout.width) if self.decodes_to_values else self.layout

    @property
    def downward_weight(self) -> Tensor:
        """The W for which visible_input(h) = hW + visible_bias, as [units, inputs]."""
        return self.decoder

    @property
    @abstractmethod
    def activation(self) -> Activation | None:
        """The f for which encode(x) = f(x Wᵀ + b), or None where `encode` is something else."""

    @property
    def row_cost(self) -> int:
        """The multiplications that encoding one row takes."""
        return self.weight.numel()

    @property
    def step_cost(self) -> int:
        """The multiplications of one product for one of the rows that it trains on. It settles the precision."""
        return self.weight.numel()

    def lesson(self, offered: Lesson, random: Random) -> Lesson:
        """What this layer chooses to train on."""
        return offered

    @abstractmethod
    def step(self, kernels: Kernels, lesson: Lesson) -> Step:
        """The update that trains this layer's tensors in place."""

    def step_within(self, outer: "Layer", kernels: Kernels, lesson: Lesson) -> Step:
        """The update when the `outer` layer applies this one to patches.

        A learner that learns from patches takes them for its rows, so it has no use for `outer`.
        """
        return self.step(kernels, lesson)

    def completed(self, sample: Tensor) -> Self:
        """The layer after training, with anything that is worked out from a sample of its input."""
        return self

    def for_tuning(self, sample: Callable[[], Tensor]) -> Self:
        """The form in which a fine-tuner trains this layer: itself, unless that is slow. `sample` draws some input."""
        return self

    def with_fitted_decoder(self, sample: Tensor) -> Self:
        """This layer with a decoder from ridge regression, for a learner that trains none of its own."""
        codes = self.encode(sample)
        decoder = linear_ridge(codes, sample, DECODER_PENALTY)
        visible_bias = sample.mean(dim=0) - codes.mean(dim=0) @ decoder
        return self.with_tensors({"decoder": decoder, "visible_bias": visible_bias})

    def hidden_input(self, visible: Tensor) -> Tensor:
        return linear(visible, self.weight, self.bias)

    def visible_input(self, hidden: Tensor) -> Tensor:
        return hidden @ self.decoder + self.visible_bias

    def encode(self, visible: Tensor) -> Tensor:
        """The features: deterministic, differentiable, and each row's own."""
        return self.activate(self.hidden_input(visible))

    def activate(self, total: Tensor) -> Tensor:
        """The features, from the units' total input x Wᵀ + b."""
        assert self.activation is not None
        return ACTIVATIONS[self.activation](total)

    def by_unit(self, features: Tensor) -> Tensor:
        """The layer's output as [rows, positions, units]. A dense layer has one position."""
        return features.reshape(len(features), -1, self.settings.units)

    def corrupt(self, clean: Tensor, random: Random) -> Tensor:
        """The input as the layer sees it in training. Only a denoising learner changes it."""
        return clean

    @property
    def draws_upward(self) -> bool:
        """Whether `upward` uses its random numbers."""
        return False

    def upward(self, visible: Tensor, random: Random) -> Tensor:
        """What the layer above trains on."""
        return self.encode(visible)

    def decode(self, hidden: Tensor) -> Tensor:
        """The input that these features stand for."""
        decoded = self.visible_input(hidden)
        if not self.decodes_to_values:
            return self.layout.mean(decoded)
        real, bounded = decoded.tensor_split([self.layout.gaussian], dim=-1)
        return torch.cat([real, bounded.clamp(0, 1)], dim=-1)

    def anomaly(self, visible: Tensor) -> Tensor:
        """Higher for rows less like the training data, as [rows]."""
        return (self.decode(self.encode(visible)) - visible).square().sum(dim=1)

    def with_tensors(self, tensors: dict[str, Tensor]) -> Self:
        return replace(self, tensors=self.tensors | tensors)

    def to(self, device: torch.device | str) -> Self:
        """A copy on that device."""
        return self.with_tensors({name: tensor.to(device, copy=True) for name, tensor in self.tensors.items()})

    def running_on(self, device: torch.device) -> Self:
        """A copy that encodes on that device."""
        return self.to(device)

    def to_bytes(self) -> bytes:
        description = {"format": FORMAT, "settings": self.settings.model_dump(), "layout": self.layout.model_dump()}
        # One metadata key: safetensors writes several in any order, which would change the digest.
        metadata = {"greedy": json.dumps(description, sort_keys=True)}
        return safetensors.torch.save({name: t.cpu().contiguous() for name, t in self.tensors.items()}, metadata)


def random_weight(units: int, inputs: int, random: Random) -> Tensor:
    """Glorot's scale, which keeps signals and gradients about the same size."""
    return random.normal((units, inputs)) * math.sqrt(2 / (units + inputs))


def initial_tensors(weight: Tensor, layout: Layout, sample: Tensor) -> dict[str, Tensor]:
    """Biases that centre each unit on the mean row, and decode to it."""
    mean = sample.mean(dim=0)
    return {"weight": weight, "bias": -weight @ mean, "visible_bias": layout.logits_of(mean)}
