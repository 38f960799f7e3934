"""What kind of unit each feature is, and the distributions that follow from it."""

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import softplus

from ..config import Config
from ..randomness import Random


class Layout(Config):
    """Features come in this order: Gaussian (unit variance), Bernoulli, then one-of-K groups.

    Each is an exponential family, p(x) ∝ exp(x·logits − base_energy(x)), so one set of formulas serves all three.
    After them come any texts. Those are no units, and only a first layer that reads text can take them.
    """

    gaussian: int = 0
    bernoulli: int = 0
    softmax: tuple[int, ...] = ()
    texts: tuple[int, ...] = Field((), exclude_if=lambda texts: not texts)  # the floats that carry each text column
    sources: tuple[int, ...] = ()  # for a table, the column that each feature came from
    image: tuple[int, int, int] | None = None  # height, width, channels
    span: tuple[float, float] | None = None  # the range of the raw numbers, for messages
    # What a row is, if it has a shape but is no picture: [height, width, channels] or [steps, channels].
    shape: tuple[int, ...] | None = Field(None, exclude_if=lambda shape: shape is None)
    axes: tuple[tuple[int, int, int], ...] = Field((), exclude_if=lambda axes: not axes)  # channels that are x, y and z
    spectrum: bool = Field(False, exclude_if=lambda spectrum: not spectrum)  # whether the channels are bands of pitch
    centred: bool = Field(False, exclude_if=lambda centred: not centred)  # whether a label is the middle step's alone

    @property
    def width(self) -> int:
        return self.gaussian + self.bernoulli + sum(self.softmax) + sum(self.texts)

    @property
    def in_words(self) -> str:
        """What a row holds, such as "12 features and 1 text column"."""
        others = self.width - sum(self.texts)
        features = [f"{others:,} features"] if others else []
        texts = [f"{len(self.texts)} text column{'s' * (len(self.texts) > 1)}"] if self.texts else []
        return " and ".join([*features, *texts])

    @property
    def grid(self) -> tuple[int, int, int] | None:
        """The height, width and channels of a row that has a shape. A sequence has a height of 1."""
        match self.shape or self.image:
            case (height, width, channels):
                return height, width, channels
            case (steps, channels):
                return 1, steps, channels
        return None

    @property
    def is_sequence(self) -> bool:
        return self.shape is not None and len(self.shape) == 2

    @property
    def source_columns(self) -> int:
        """How many columns the features came from. In an array, each feature is its own column."""
        return max(self.sources, default=self.width - 1) + 1

    def source_of_each(self, device: torch.device) -> Tensor:
        return torch.tensor(self.sources, device=device) if self.sources else torch.arange(self.width, device=device)

    def split(self, values: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Views of the Gaussian features, the Bernoulli features and each group."""
        real, binary, *groups = values.split([self.gaussian, self.bernoulli, *self.softmax], dim=-1)
        return real, binary, groups

    def mean(self, logits: Tensor) -> Tensor:
        if self.bernoulli == logits.shape[-1]:
            return logits.sigmoid()
        if self.softmax == (logits.shape[-1],):
            return logits.softmax(-1)
        if self.gaussian == logits.shape[-1]:
            return logits.clone()
        real, binary, groups = self.split(logits)
        return torch.cat([real, binary.sigmoid(), *(group.softmax(-1) for group in groups)], dim=-1)

    def sample(self, logits: Tensor, random: Random) -> Tensor:
        if self.bernoulli == logits.shape[-1]:
            return random.bernoulli(logits.sigmoid())
        real, binary, groups = self.split(logits)
        parts = [real + random.normal(real.shape), random.bernoulli(binary.sigmoid())]
        for group in groups:
            winner = (group - (-random.uniform(group.shape).log()).log()).argmax(-1, keepdim=True)  # Gumbel-max
            parts.append(torch.zeros_like(group).scatter_(-1, winner, 1))
        return torch.cat(parts, dim=-1).to(logits.dtype)

    def base_energy(self, values: Tensor) -> Tensor:
        """½‖x‖² over the Gaussian features, as [rows]."""
        return values[..., : self.gaussian].square().sum(-1) / 2

    def log_partition(self, logits: Tensor) -> Tensor:
        """log Σₓ exp(x·logits − base_energy(x)), as [rows], less ½ log 2π for each Gaussian feature."""
        _, binary, groups = self.split(logits)
        return sum((group.logsumexp(-1) for group in groups), self.base_energy(logits) + softplus(binary).sum(-1))

    def loss(self, logits: Tensor, values: Tensor) -> Tensor:
        """Half the squared error plus the cross-entropies, as [rows]. Its gradient is mean(logits) − values."""
        return self.log_partition(logits) + self.base_energy(values) - (logits * values).sum(-1)

    def logits_of(self, mean: Tensor) -> Tensor:
        """The logits whose mean is about `mean`: the best model with no hidden units."""
        real, binary, groups = self.split(mean)
        return torch.cat([real, binary.logit(eps=1e-3), *(group.clamp(min=1e-3).log() for group in groups)], dim=-1)
