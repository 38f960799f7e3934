"""Samples: plain, for a label, and with some inputs given."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor

from ..errors import InputError
from ..features.layout import Layout
from ..learners.rbm.convolutional import ConvolutionalRBM
from ..randomness import Random, derive_seed
from ..training.device import choose_device, within_gpu_memory
from ..training.kernels import Kernels
from .ais import Annealer, Chains
from .convolutional import ConvolutionalNet
from .dbm import Clamp, Clamps, Machine
from .dbn import BeliefNet
from .source import Generative, Trained, convolutional_rbms, dense_net_of

STEPS = 2000
CHAINS = 2000  # run at once
SMALL = 20_000  # weights; in a larger machine, importance weights vary too much to be worth keeping
RARE = 0.002  # a class that gets a smaller share of the samples isn't worth waiting for
BASE_RATE_ROWS = 200


def sample(
    model: Trained,
    n: int,
    *,
    seed: int = 0,
    label: int | None = None,
    given: tuple[Tensor, Tensor] | None = None,
    steps: int | None = None,
    device: torch.device | None = None,
    notes: list[str] | None = None,
) -> Tensor:
    """Draw `n` rows of features, from as many chains. Images are the pixels' means given the last hidden state.

    `label` is a class index. `given` is (features, whether each is known), for one row or for `n`; the rest is drawn.
    Reasons to doubt the samples are added to `notes`, or with no such list are logged.
    """
    with _sampler(model, steps, device, notes) as sampler:
        if n < 1:
            raise InputError(f"The number of samples must be 1 or more, not {n}.")
        if label is not None and not 0 <= label < _classes(model):
            last = _classes(model) - 1
            raise InputError(f"This model's classes are numbered 0 to {last}, so there is no class {label}.")
        if label is None:
            labels = None if given else _drawn_labels(model, sampler, n, seed)
            return _clamped(sampler, n, labels, given, seed)
        if sampler.labelled:
            return _clamped(sampler, n, torch.full([n], label), given, seed)
        if given is not None:
            raise InputError(
                "A label and given inputs together need label units, which this model lacks. "
                "Leave one out, or fine-tune it with `up_down` or `dbm`."
            )
        return _sifted(model, sampler, n, label, seed)


def sample_by_class(
    model: Trained,
    per_class: int,
    *,
    seed: int = 0,
    steps: int | None = None,
    device: torch.device | None = None,
    notes: list[str] | None = None,
) -> list[Tensor]:
    """Draw samples of each class, in one run of the chains. Without label units, a rare class may get fewer."""
    with _sampler(model, steps, device, notes) as sampler:
        classes = _classes(model)
        if machine := sampler.labelled:
            targets = machine.targets.repeat_interleave(per_class, dim=0)
            return list(sampler.draw(len(targets), seed, targets).split(per_class))
        samples = sampler.draw(min(CHAINS, 3 * per_class * classes), derive_seed(seed, 0))
        labels = _predicted_labels(model, samples)
        return [samples[labels == label][:per_class] for label in range(classes)]


@dataclass
class _Sampler:
    """Draws batches of samples from a model, and remembers whether any batch's chains were still drifting."""

    convolutions: Sequence[ConvolutionalRBM]
    dense: BeliefNet | None  # above them
    steps: int
    device: torch.device
    class_means: Tensor | None  # of the top machine's lowest layer, if its fine-tuner kept them
    drifting: bool = False

    @property
    def labelled(self) -> Machine | None:
        """The top machine, if it has label units."""
        return self.dense.machine if self.dense and self.dense.machine.labelled else None

    @property
    def is_large(self) -> bool:
        return self.dense is None or self.dense.machine.size > SMALL

    @property
    def layout(self) -> Layout:
        return self.convolutions[0].layout if self.convolutions else cast(BeliefNet, self.dense).visible.layout

    def draw(self, n: int, seed: int, target: Tensor | None = None, given: Clamp | None = None) -> Tensor:
        random = Random(derive_seed(seed, "down"), self.device)
        way = self._through_convolutions if self.convolutions else self._through_dense
        total = way(n, seed, target, given, random)
        visible = self.layout.mean(total) if self.layout.image else self.layout.sample(total, random)
        return (given.apply(visible) if given else visible).cpu()

    def _through_dense(self, n: int, seed: int, target: Tensor | None, given: Clamp | None, random: Random) -> Tensor:
        """Anneal `n` chains in the top machine, go down the directed layers, and give the lowest units' total input."""
        net = self.dense
        assert net is not None
        machine = net.machine
        clamps = {0: given} if given and not net.directed else {}
        if target is not None:
            clamps[len(machine.weights)] = Clamp(target, torch.ones_like(target, dtype=torch.bool))
        chains = self._anneal(net, clamps, n, derive_seed(seed, "top"))
        self.drifting |= chains.drifting

        if not net.directed:
            return machine.field(0, chains.states) + machine.biases[0]
        total = net.generate(chains.states[0], random)
        return _fill_in(net, total, given, target, max(2, self.steps // 8), random) if given else total

    def _through_convolutions(
        self, n: int, seed: int, target: Tensor | None, given: Clamp | None, random: Random
    ) -> Tensor:
        net = ConvolutionalNet(self.convolutions, self.dense)
        parts = torch.arange(n, device=self.device).split(net.rows_at_once)
        if given:
            clamps = (Clamp(given.values[part], given.known[part]) for part in parts)
            targets = (None if target is None else target[part] for part in parts)
            return torch.cat([net.fill_in(*own, self.steps, random) for own in zip(clamps, targets, strict=True)])
        if self.dense is None:
            return torch.cat([net.sample(len(part), self.steps, random) for part in parts])
        total = self._through_dense(n, seed, target, None, random)
        return torch.cat([net.descend(total[part], len(self.convolutions), random) for part in parts])

    def _anneal(self, net: BeliefNet, clamps: Clamps, n: int, seed: int) -> Chains:
        machine = net.machine
        if self.is_large:
            # A large machine finds its narrow modes only at β = 1, so most of the steps are spent there.
            base = _base_rates(net, derive_seed(seed, "base"))
            annealer = Annealer(machine, base, chains=n, steps=self.steps, seed=seed)
            if self.class_means is not None and (target := clamps.get(len(machine.weights))):
                # Annealed chains can fall into another class's mode, and the label is too weak to pull them out.
                return annealer.run_from(target.values @ self.class_means.to(self.device), clamps)
            return annealer.run(clamps, annealed=1 / 8, resample=False)
        uniform = [torch.zeros_like(bias) for bias in machine.biases]
        annealer = Annealer(machine, uniform, chains=n, steps=self.steps, seed=seed)
        alike = all((part == part[0]).all() for clamp in clamps.values() for part in clamp)
        return annealer.run(clamps, annealed=3 / 4, resample=alike)


@contextmanager
def _sampler(
    model: Trained, steps: int | None, device: torch.device | None, notes: list[str] | None
) -> Iterator[_Sampler]:
    """Put the model on the device for sampling, and afterwards report any reasons to doubt its samples."""
    report = logging.getLogger("greedy").warning if notes is None else notes.append
    with within_gpu_memory("Sampling", "Ask for fewer samples, or set GREEDY_DEVICE to cpu."):
        device = device or choose_device()
        dense = dense_net_of(model)
        convolutions = [layer.to(device) for layer in convolutional_rbms(model.stack.layers)]
        class_means = model.tuned.class_means if model.tuned else None
        sampler = _Sampler(convolutions, dense and dense.to(device), steps or STEPS, device, class_means)
        yield sampler
    if sampler.is_large and trained_by_cd_1(model):
        report(
            "The top layer was trained by CD-1, which at this size often gives samples unlike the data. "
            "For better ones, set `persistent: true` on that layer."
        )
    if sampler.drifting:
        report(
            f"The chains had not settled after {sampler.steps:,} steps: their free energy was still moving, so these "
            f"samples are not yet the model's own. Try `--steps {max(STEPS, 4 * sampler.steps)}`."
        )


def trained_by_cd_1(model: Trained) -> bool:
    """Say whether the top layer learnt from one-step chains alone, which teach it features but not a distribution."""
    top = model.stack.layers[-1].settings
    return not (isinstance(model.tuned, Generative) or top.samples_visible)


def _base_rates(net: BeliefNet, seed: int) -> list[Tensor]:
    """Give the biases of independent units that are about as active as the machine's are on data.

    The machine's own biases lack the input that its weights bring. Chains annealed from them can freeze, for
    thousands of steps, in a state with every unit off. Only the visible layer's biases stay near the data's rates, so
    rows are drawn from those and passed upward. No training row is needed.
    """
    machine = net.machine
    kernels = Kernels(machine.device)
    kernels.reseed(seed)
    rows = net.visible.draw(net.visible_bias.expand(BASE_RATE_ROWS, -1), kernels)
    lowest = net.recognise(rows, kernels)[-1]
    return machine.independent_biases(machine.mean_field(lowest, 0, kernels))


def _drawn_labels(model: Trained, sampler: _Sampler, n: int, seed: int) -> Tensor | None:
    """Draw a class for each chain of a large machine, from the classes' shares of the training rows.

    Left free, such chains stay in the class that they first fall into, so some classes would hardly be seen.
    """
    shares = model.tuned.class_shares if model.tuned else None
    if shares is None or not sampler.is_large:
        return None
    chances = Random(derive_seed(seed, "labels")).uniform([n])
    return torch.bucketize(chances, shares.cumsum(dim=0)[:-1])


def _clamped(
    sampler: _Sampler, n: int, labels: Tensor | None, given: tuple[Tensor, Tensor] | None, seed: int
) -> Tensor:
    """Draw samples with the label units held at any `labels`, one a sample, and the inputs at any `given` values."""
    machine = sampler.labelled
    batches = []
    for start in range(0, n, CHAINS):
        size = min(CHAINS, n - start)
        target = None
        if machine and labels is not None:
            target = machine.targets[labels[start : start + size].to(sampler.device)]
        clamp = None
        if given:
            values, known = (part.expand(n, -1)[start : start + size].to(sampler.device) for part in given)
            clamp = Clamp(values, known)
        batches.append(sampler.draw(size, derive_seed(seed, start), target, clamp))
    return torch.cat(batches)


def _fill_in(net: BeliefNet, total: Tensor, given: Clamp, target: Tensor | None, steps: int, random: Random) -> Tensor:
    """Give the visible units' input under P(h | the given features), by Metropolis within Gibbs, proposing from Q.

    The first half of the steps accept every proposal, to get close. The second half make the chain exact.
    """
    states: list[Tensor] = []
    for step in range(steps):
        visible = given.apply(net.visible.draw(total, random))
        proposal = net.recognise(visible, random)
        if step >= steps // 2:
            gain = net.log_ratio(proposal, target) - net.log_ratio([visible, *states[1:]], target)
            accept = random.uniform(gain.shape).log() < gain
            proposal = [torch.where(accept[:, None], new, old) for new, old in zip(proposal, states, strict=True)]
        states = proposal
        total = net.directed[0].down(states[1])
    return total


def _sifted(model: Trained, sampler: _Sampler, n: int, label: int, seed: int) -> Tensor:
    """Draw from a model with no label units, and keep the samples to which its classifier gives the label."""
    size = min(CHAINS, max(100, n * _classes(model)))
    kept = torch.empty(0, sampler.layout.width)
    batches = 0
    while len(kept) < n:
        samples = sampler.draw(size, derive_seed(seed, batches))
        kept = torch.cat([kept, samples[_predicted_labels(model, samples) == label]])
        batches += 1
        drawn = batches * size
        if len(kept) < int(RARE * drawn):
            raise InputError(
                f"Only {len(kept)} of {drawn:,} samples from this model belong to that class. "
                "Fine-tune it with `up_down` or `dbm`, which can be asked for any class."
            )
    return kept[:n]


def _predicted_labels(model: Trained, samples: Tensor) -> Tensor:
    assert model.tuned is not None
    return model.tuned.predict(samples).argmax(dim=1)


def _classes(model: Trained) -> int:
    if model.tuned is None or model.tuned.task is None or not model.tuned.task.classes:
        raise InputError(
            "This model has no classes, so it can't sample for a label. "
            "Leave the label out, or fine-tune the model on class labels."
        )
    return model.tuned.task.outputs
