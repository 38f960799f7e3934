"""Backpropagation that keeps learning from the unlabelled rows."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor

from ...config import is_unset
from ...datasets.dataset import Dataset
from ...disturbances.guided import GuidedSwap, adversarial, spread
from ...disturbances.noise import Disturbance, blending, in_turn, masking
from ...disturbances.warps import FEWEST_ROWS, MOST_COLUMNS, Warps
from ...errors import InputError
from ...learners.base import LayerSettings
from ...modalities import modality_of
from ...randomness import Random, derive_seed
from ...stack import SAMPLE_ROWS, Stack
from ...task.base import Task
from ...task.labels import Labels
from ...training.chain import Chain, Link
from ...training.loop import train
from ...training.optimiser import Training
from ...training.session import Session
from ..base import Tuned
from ..shared.frozen_or_tuned import ChoosingSettings, affordable_epochs
from ..shared.supervision import HEAD_ROWS, fitted_head
from .label_spreading import LEAST_TRUST, Fallback, neighbours_error, seem_harmless, trust_from
from .ladder import Ladder
from .smoother import SmoothedNetwork, fit_smoothers
from .step import ConsistencyStep, Teaching, is_fair_sample

REPLAYED_CELLS = 16_000_000  # labelled rows are kept at hand up to this size; the rest are met once an epoch
MOST_STEPS = 6000  # unless `epochs` is given
BLEND = 0.2  # the share of two other rows' difference that is added to a row
GRAPH_ROWS = 8000  # unlabelled rows among which neighbours are sought
LEAST_MASKED = 1 / 3  # the share of the noise_level that stays where there is no trust
TAPER_FROM = 100  # labels
LEAST_NOISE = 0.4  # as a share of the usual; it is reached at ten times as many labels
UNUSED_WARP = (
    "fine-tune: `warp` was not used. It needs classes, dense layers that are not frozen, no `disturbances`, at least "
    f"{FEWEST_ROWS} rows, and at most {MOST_COLUMNS:,} columns of intensities. Neighbouring columns must move "
    "together, closely enough for a warp of that size."
)


class SemiSupervisedSettings(Training, ChoosingSettings):
    version: ClassVar[int] = 8

    kind: Literal["semi_supervised"]
    batch_size: int = Field(200, ge=1, le=65_536)
    noise_level: float | None = Field(None, ge=0, lt=1)  # the share of columns swapped, or of pixels masked
    adversarial: float = Field(0.17, ge=0, le=10)  # for pixels: the step, as a share of a row's distance from the mean
    dropout: float | None = Field(None, ge=0, lt=1)
    consistency: float = Field(1, ge=0, le=1000)  # the weight of the unlabelled rows
    trust: float | None = Field(None, ge=0, le=1, exclude_if=is_unset)  # for pixels' classes; default: measured
    # For pixels' classes: how far a row is warped, as a share of the distance to its nearest row. Default: 1 or none.
    warp: float | None = Field(None, ge=0, le=2, exclude_if=is_unset)
    denoising: float = Field(0, ge=0, le=1000, exclude_if=lambda weight: not weight)  # the Ladder costs' weight
    align_classes: bool = True  # nudge the guesses towards the labels' class shares, if they are a fair sample
    smoother: bool = True  # for tables: average the network with kernel ridge regression on the features
    taper: bool = True  # for a table's classes: less noise as labels grow

    def adapt(self, layers: Sequence[LayerSettings]) -> list[LayerSettings]:
        if self.denoising and any(layer.convolutional for layer in layers):
            raise InputError("finetune: `denoising` needs dense layers. Remove it, or each layer's `patch`.")
        return list(layers)

    def fit(self, stack: Stack, data: Dataset, labels: Labels | None, *, seed: int, session: Session) -> Tuned:
        assert labels is not None
        if self.starts_frozen(stack):
            if self.warp:
                session.warnings.append(UNUSED_WARP)
            return self.choose(stack, data, labels, seed=seed, session=session)
        self.note_unused_guesses(session)
        kept = _replayed_rows(data, labels, seed)
        first = data.take(kept[:HEAD_ROWS])
        first_labels = labels.subset(kept[:HEAD_ROWS])
        head = fitted_head(stack.encode(first), first_labels)
        weights = self.tune(stack, head, data, labels, stage="fine-tune", seed=seed, session=session)
        if self.smoother and modality_of(data.layout).is_tabular:
            sample = data.sample(SAMPLE_ROWS)
            random = Random(derive_seed(seed, "landmarks"))
            seen = len(first) / len(labels.known)  # they fade as the labels outgrow them
            weights |= fit_smoothers(first, first_labels, sample, data.layout, random, strength=seen)
        return self.restore(stack, labels.task, weights)

    def tune(
        self, stack: Stack, head: Link, data: Dataset, labels: Labels, *, stage: str, seed: int, session: Session
    ) -> dict[str, Tensor]:
        kept = _replayed_rows(data, labels, seed)
        features = data.take(kept)
        trust = 1.0
        fallback = None
        warps = None
        sample = data.sample(SAMPLE_ROWS)
        is_table = modality_of(data.layout).is_tabular
        if labels.task.classes and not stack.shaped and not is_table:
            first = features[:HEAD_ROWS]
            first_labels = labels.subset(kept[:HEAD_ROWS])
            trust, fallback = self._trust_in(data, first, first_labels, session)
            warps = self._warps_for(sample, first, first_labels, seed, session)
        if self.warp and not warps and not self.starts_frozen(stack):
            session.warnings.append(UNUSED_WARP)
        settings = self._sized_for(stack, data, labels, trust, warped=bool(warps))
        chain = Chain([*stack.layers, head], settings, data.rows, session.device)
        teaching = Teaching(
            temperature=0.7 if is_table else 0.5,
            dropout=settings.dropout or 0,
            consistency=self.consistency,
            align_classes=self.align_classes and is_fair_sample(features, sample),
        )
        if fallback and trust < 1:
            seen = len(fallback.rows) / len(labels.known)  # it fades as the labels outgrow it
            teaching = replace(teaching, fallback=fallback.to(session.device), fallback_share=(1 - trust) * seen)
        if self.denoising:
            ladder = Ladder(chain, stack.layers, head, sample, settings)
            teaching = replace(teaching, ladder=ladder, denoising=self.denoising)
        step = ConsistencyStep(chain, teaching, labels, kept, features)
        level = settings.noise_level or 0
        usual: list[Disturbance] = []
        if is_table:
            swap = GuidedSwap(level, data.layout, step.replayed, step.slope, session.device)
            step.state |= swap.state
            usual = [swap]
        elif not stack.shaped:
            mask = masking(level * max(trust, LEAST_MASKED), in_place=True)
            usual = [blending(trust * BLEND), mask, adversarial(trust * self.adversarial * spread(sample), step.slope)]
        own = warps.to(session.device) if warps else self.disturbance(stack, data.layout)
        step.disturb = in_turn(*usual, *filter(None, [own]))
        epochs = settings.epochs
        train(step, data, stage=stage, epochs=epochs, batch_size=settings.batch_size, seed=seed, session=session)
        return chain.trained()

    def restore(self, stack: Stack, task: Task | None, tensors: dict[str, Tensor]) -> Tuned:
        return SmoothedNetwork(self, stack, task, tensors)

    def _sized_for(
        self, stack: Stack, data: Dataset, labels: Labels, trust: float, *, warped: bool
    ) -> "SemiSupervisedSettings":
        """Trusted pixels gain from long training. A table soon starts to confirm its own mistakes."""
        if stack.shaped:
            epochs = min(self._epochs_for(2000, data.rows), affordable_epochs(stack, data.rows))
            return self.with_defaults(epochs=epochs, learning_rate=0.005 if self.optimizer == "sgd" else 0.001)
        table = modality_of(data.layout).is_tabular
        least_steps = 500 if table else round(MOST_STEPS * max(trust, LEAST_TRUST))
        steps = max(least_steps, min(MOST_STEPS, len(labels.known)))
        adam_rate = 0.002 if table else 0.004
        if not labels.task.classes:
            # A class can be told from a damaged row, but the best guess at a value shrinks towards the mean.
            noise_level = 0.05
            dropout = 0.1
        elif table:
            strength = _tapered(len(labels.known)) if self.taper else 1
            noise_level = 0.2 * strength
            dropout = 0.4 * strength
        else:
            noise_level = 0.1 if warped else 0.3
            dropout = 0
        wide = all(layer.settings.units >= 32 for layer in stack.layers)
        return self.with_defaults(
            epochs=self._epochs_for(steps, data.rows),
            learning_rate=0.02 if self.optimizer == "sgd" else adam_rate,
            noise_level=noise_level,
            dropout=dropout * wide,
        )

    def _epochs_for(self, steps: int, rows: int) -> int:
        batches = math.ceil(rows / self.batch_size)
        return min(200, math.ceil(steps / batches))

    def _trust_in(self, data: Dataset, features: Tensor, given: Labels, session: Session) -> tuple[float, Fallback]:
        """Find from these labelled rows how far the others can be trusted, and what guesses in their place."""
        fallback = Fallback.fit(features, given)
        if self.trust is not None:
            return self.trust, fallback
        others = data.sample(min(GRAPH_ROWS, max(1, REPLAYED_CELLS // data.layout.width)))
        error = neighbours_error(features, given, others)
        trust = trust_from(error, fallback.error, given)
        session.warnings.append(
            f"fine-tune: `trust` in the unlabelled rows is {trust:.2f}. Labels that spread among neighbouring rows "
            f"gave an error of {error:.1%}, and the labels alone {fallback.error:.1%}."
        )
        return trust, fallback

    def _warps_for(self, sample: Tensor, features: Tensor, given: Labels, seed: int, session: Session) -> Warps | None:
        """Learn warps from the `sample`. Unless they were asked for, drop them if the labels show harm."""
        if self.disturbances is not None:
            return None
        random = Random(derive_seed(seed, "warps"))
        if self.warp is not None:
            return Warps.learn(sample, self.warp, random)
        warps = Warps.learn(sample, 1, random)
        return warps if warps and seem_harmless(warps, features, given, random, session.warnings) else None


def _tapered(labels: int) -> float:
    """The share of the usual noise that suits that many labels. What steadies 50 labels would blur 1,000."""
    return max(LEAST_NOISE, min(1, (TAPER_FROM / labels) ** 0.4))


def _replayed_rows(data: Dataset, labels: Labels, seed: int) -> Tensor:
    """Choose the labelled rows that are kept at hand, in a random order."""
    shuffler = torch.Generator().manual_seed(derive_seed(seed, "replay"))
    order = torch.randperm(len(labels.known), generator=shuffler)
    most = max(1, REPLAYED_CELLS // data.layout.width)
    return labels.known[order[:most]]
