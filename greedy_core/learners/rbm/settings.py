"""An RBM's settings: their defaults, what they may be combined with, and the untrained layer."""

import math
from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import Field, model_validator
from torch import Tensor

from ...config import is_unset
from ...errors import InputError
from ...features.layout import Layout
from ...randomness import Random
from ..base import Layer, LayerSettings, initial_tensors, random_weight
from .layer import RBM


class RBMSettings(LayerSettings):
    kind: Literal["rbm"]
    visible: Literal["bernoulli", "gaussian", "mixed"] | None = None  # mixed: each feature as the data has it
    hidden: Literal["bernoulli", "rectified", "linear"] = "bernoulli"
    optimizer: Literal["adam", "sgd"] | None = None  # default: adam, or sgd for a learning_rate of 0.05 or more
    gibbs_steps: int = Field(1, ge=1, le=1000)
    persistent: bool = False
    temperatures: int | None = Field(None, ge=2, le=100, exclude_if=is_unset)  # for parallel tempering
    weight_decay: float = Field(2e-4, ge=0, le=1000)
    sparsity: float | None = Field(None, gt=0, lt=1)  # the target for each unit's mean activity
    sparsity_cost: float = Field(1, ge=0)
    centring: bool = False
    binarize: bool = False  # draw the Bernoulli inputs afresh in every batch
    upward: Literal["probabilities", "samples"] = "probabilities"
    start: Literal["random", "transpose"] = "random"
    doubling: Literal["none", "up", "down", "both"] = "none"  # of the weights, in pretraining for a DBM
    pooling: Literal["probabilistic"] | None = Field(None, exclude_if=is_unset)  # one energy for the whole row

    @model_validator(mode="before")
    @classmethod
    def _defaults_for_pooling(cls, given: Any) -> Any:
        """A row holds many patches, and its gradient is their mean, beside which the usual decay would be large."""
        pools = isinstance(given, dict) and given.get("pooling")
        return {"batch_size": 20, "weight_decay": 1e-5} | given if pools else given

    @model_validator(mode="after")
    def _pooling_needs_a_plain_binary_rbm(self) -> Self:
        if not self.pooling:
            return self
        if self.patch is None:
            raise ValueError("`pooling` needs `patch`. Set the size of the filters, or remove it")
        others = {"hidden": self.hidden != "bernoulli", "temperatures": self.temperatures, "centring": self.centring}
        for name, is_set in (others | {"normalise": self.normalise}).items():
            if is_set:
                raise ValueError(f"`{name}` can't go with `pooling: probabilistic`. Remove one of them")
        return self

    def resolve(self, layout: Layout, rows: int) -> Self:
        if self.patch and (self.start, self.doubling, self.upward) != ("random", "none", "probabilities"):
            raise InputError("`start`, `doubling` and `upward` are for dense RBMs. Remove them, or remove `patch`.")
        if self.temperatures and self.doubling != "none":
            raise InputError(
                "`temperatures` can't go with `doubling`, which the `dbm` fine-tuner sets: a swap needs the energy "
                "of the layer's own weights. Remove `temperatures`, and set `persistent: true`."
            )
        if self.visible == "bernoulli" and layout.gaussian:
            seen = f"ranges from {layout.span[0]:.4g} to {layout.span[1]:.4g}" if layout.span else "is unbounded"
            raise InputError(
                f"Bernoulli visible units need input between 0 and 1, but this input {seen}. "
                "Set `visible: gaussian`, or leave `visible` out."
            )
        if layout.gaussian == layout.width:
            natural = "gaussian"
        elif layout.bernoulli == layout.width:
            natural = "bernoulli"
        else:
            natural = "mixed"
        # The papers' rates, such as 0.1, are for SGD. Adam would turn every unit off at such a rate and carry on.
        optimizer = "sgd" if (self.learning_rate or 0) >= 0.05 else "adam"
        resolved = self.with_defaults(visible=natural, optimizer=optimizer)
        if self.temperatures:
            resolved = resolved.model_copy(update={"persistent": True})
        adam = 0.01 if resolved.binary and (rows < 10_000 or self.pooling) else 0.003
        sgd = 0.05 if resolved.binary else 0.001
        return resolved.sized(rows, adam=adam, sgd=sgd)

    @property
    def bounded(self) -> bool:
        return self.hidden == "bernoulli"

    @property
    def generative(self) -> bool:
        return self.patch is None or self.pooling is not None

    def sampling_fault(self) -> tuple[str, str] | None:
        return None if self.generative else ("pools its input away", "Give it `pooling: probabilistic`")

    @property
    def distributable(self) -> bool:
        # Centring needs the mean of each whole batch, and tempering draws for many more chains than a batch has rows.
        # A convolution's sparsity target needs that mean too.
        return not (self.centring or self.temperatures or self.pooling)

    @property
    def binary(self) -> bool:
        return self.visible == self.hidden == "bernoulli"

    def check_below(self, lower: Sequence[LayerSettings], inputs: Sequence[Layout]) -> None:
        if self.start == "random":
            return
        below = lower[-1] if lower else None
        both_binary = isinstance(below, RBMSettings) and not below.patch and below.binary and self.binary
        if not both_binary or self.units != inputs[-1].width:
            raise InputError(
                "`start: transpose` needs Bernoulli RBMs here and below, and as many units here as the layer below "
                "has inputs. Change those, or remove `start`."
            )

    def joining_fault(self, first: bool) -> tuple[str, str] | None:
        if self.patch:
            return "is convolutional", "Remove its `patch`"
        if self.hidden != "bernoulli":
            return f"has {self.hidden} hidden units", "Leave `hidden` out of it"
        if not first and self.visible == "gaussian":
            return "has Gaussian visible units", "Leave `visible` out of it"
        return None

    @property
    def samples_visible(self) -> bool:
        """CD-1 reconstructs with means, which is less noisy; longer chains must be true Gibbs chains."""
        return self.persistent or self.gibbs_steps > 1

    def build(self, layout: Layout, tensors: dict[str, Tensor]) -> RBM:
        return RBM(self, self.visible_layout(layout), tensors)

    def visible_layout(self, layout: Layout) -> Layout:
        """Give the input's layout, with all its units made one kind if `visible` names one."""
        if self.visible not in ("bernoulli", "gaussian"):
            return layout
        no_units = {"gaussian": 0, "bernoulli": 0, "softmax": ()}
        return layout.model_copy(update={**no_units, self.visible: layout.width})

    def initial(self, layout: Layout, sample: Tensor, random: Random, below: Layer | None) -> RBM:
        if self.start == "random":
            scale = min(0.1, 0.3 / math.sqrt(max(layout.width, self.units)))
            weight = random.normal((self.units, layout.width)) * scale
            return self.build(layout, initial_tensors(weight, self.visible_layout(layout), sample))
        assert below is not None, "the stack checks that there is a layer to transpose"
        tensors = {"weight": below.weight.T.contiguous(), "bias": below.visible_bias, "visible_bias": below.bias}
        return self.build(layout, tensors)

    def scratch(self, layout: Layout, sample: Tensor, random: Random) -> RBM:
        # Contrastive divergence starts from small weights, through which a deep sigmoid network passes no gradient.
        weight = random_weight(self.units, layout.width, random) * (4 if self.bounded else 1)
        return self.build(layout, initial_tensors(weight, layout, sample))
