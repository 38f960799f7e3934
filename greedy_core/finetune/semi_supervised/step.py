"""The step of `semi_supervised`: a disturbed row should get the same answer as the clean one."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ...disturbances.noise import Disturbance, in_turn
from ...randomness import Random
from ...task.labels import Labels
from ...training.chain import Chain
from ...training.step import Step
from .label_spreading import Fallback
from .ladder import Ladder

LABELLED_SHARE = 0.25  # replayed rows per row of a batch
RAMP_STEPS = 100  # early guesses are poor, so their weight rises over this many steps
SHARE_RATE = 0.1
MOST_OFFSET = 0.5  # in logits: enough to settle doubtful rows, too little to overrule the data


@dataclass(frozen=True)
class Teaching:
    """What the unlabelled rows teach."""

    temperature: float = 0.5  # that sharpens the guesses
    dropout: float = 0
    consistency: float = 1
    align_classes: bool = False
    fallback: Fallback | None = None
    fallback_share: float = 0  # of each guess
    ladder: Ladder | None = None
    denoising: float = 0  # the weight of its costs


class ConsistencyStep(Step):
    """Fits perturbed rows to their labels or, where they have none, to a guess made from the clean row.

    Each batch is joined by some of the `kept` labelled rows, whose `features` are at hand.
    """

    def __init__(self, chain: Chain, teaching: Teaching, labels: Labels, kept: Tensor, features: Tensor) -> None:
        settings = chain.optimiser.settings
        self.chain = chain
        self.teaching = teaching
        self.task = labels.task
        self.disturb: Disturbance = in_turn()  # it is set once the step is made, as it may need the `slope`
        self.random = chain.kernels
        self.dtype = chain.kernels.dtype
        self.learning_rate = settings.learning_rate
        device = self.random.device
        self.labels = labels.to(device)
        self.kept = kept.to(device)
        self.features = features.to(device, self.dtype)
        self.batch_size = min(len(labels.values), settings.batch_size)
        self.replayed = math.ceil(self.batch_size * LABELLED_SHARE)  # labelled rows that go before each batch
        self.labelled_shares = self.labels.subset(self.kept).targets.mean(dim=0)
        self.guessed_shares = self.labelled_shares.clone()
        self.state = chain.optimiser.state | {"guessed_shares": self.guessed_shares}
        if teaching.ladder:
            self.state |= teaching.ladder.state

    def __call__(self, batch: Tensor, rows: Tensor, progress: float) -> Tensor | None:
        chain = self.chain
        teaching = self.teaching
        ladder = teaching.ladder
        steps = int(chain.optimiser.steps)
        count = self.replayed
        chosen = self.random.integers(len(self.kept), [count])
        inputs = torch.cat([self.features[chosen], batch])
        values = torch.cat([self.labels.values[self.kept[chosen]], self.labels.values[rows]])
        labels = Labels(values.nan_to_num(), self.task)
        unknown = values.isnan()[:, None]

        self.clean = chain.forward(inputs, tap=ladder.watch(inputs) if ladder else None)
        targets = labels.targets.clone()
        targets[count:] = torch.where(unknown[count:], self.guess(batch, self.clean[count:]), targets[count:])
        noisy = self.disturb(inputs, self.random)
        if ladder:
            noisy = ladder.corrupt(noisy)
        outputs = chain.forward(noisy, 0, teaching.dropout, ladder)

        gradient = self.task.prediction(outputs) - targets
        guess_weight = teaching.consistency * min(1, steps / RAMP_STEPS)
        gradient *= torch.where(unknown, guess_weight, 1.0)
        gradient[:count] *= self.batch_size / count
        if ladder:
            ladder.learn(teaching.denoising * self.batch_size, progress)
        chain.backward(gradient)
        chain.optimiser.step(progress, scale=1 / self.batch_size)
        return labels.loss(outputs)[:count].mean() if self.measure else None

    def guess(self, batch: Tensor, outputs: Tensor) -> Tensor:
        """Make the targets for unlabelled rows. Sharpening them pushes the boundaries away from the data."""
        if not self.task.classes:
            return self.task.prediction(outputs)
        if self.teaching.align_classes:
            # Left alone, a class that gets ahead takes its neighbour's rows and grows further.
            shortfall = ((self.labelled_shares + 1e-6) / (self.guessed_shares + 1e-6)).log()
            outputs = outputs + shortfall.clamp(-MOST_OFFSET, MOST_OFFSET)
        guesses = (outputs / self.teaching.temperature).softmax(dim=1)
        self.guessed_shares.lerp_(guesses.mean(dim=0), SHARE_RATE)
        if self.teaching.fallback:
            guesses = guesses.lerp(self.teaching.fallback.guess(batch), self.teaching.fallback_share)
        return guesses

    def slope(self, rows: Tensor) -> Tensor:
        """Find the direction in which each input of the clean pass changes its prediction fastest."""
        away = self.task.away_from_own_answer(self.clean, self.random)
        return self.chain.backward(away, weights=False, inputs=True).float()


def is_fair_sample(labelled: Tensor, sample: Tensor) -> bool:
    """Whether the labelled rows' mean is as near to the sample's as that of 99% of random draws would be.

    People often label as many rows of each class, and then the labels say nothing of the classes' shares.
    """
    mean = sample.mean(dim=0)
    scale = math.sqrt((1 / len(labelled) + 1 / len(sample)) / len(sample))
    mixtures = Random().normal([500, len(sample)])  # each mixes the rows into a gap that chance might leave
    by_chance = (mixtures @ (sample - mean)).norm(dim=1) * scale
    gap = (labelled.mean(dim=0) - mean).norm()
    return bool(gap <= by_chance.quantile(0.99))
