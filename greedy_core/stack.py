"""Algorithm 15.1, greedy layer-wise pretraining, and the stack of layers that it gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Protocol, TypeVar

import torch
from torch import Tensor

from .datasets.dataset import Dataset
from .errors import InputError
from .features.layout import Layout
from .learners.base import SAMPLE_ROWS, Layer, LayerSettings, Lesson
from .learners.checks import check_chain, unit_warnings
from .learners.convolution import as_applied
from .learners.direct import DirectSettings
from .learners.embedding import Embedding, EmbeddingSettings
from .learners.hub import Hub
from .learners.ngrams import NGramSettings
from .randomness import Random, derive_seed
from .readers.notes import Notes
from .spread import has_cluster, spread
from .task.labels import Labels
from .training.device import CPU, choose_device, within_gpu_memory
from .training.loop import train
from .training.session import Session

HEAVY_COST = 1_000_000  # multiplications a row
SHAPED_SAMPLE_ROWS = 400  # each holds many patches, and is costly to encode
SHAPED_SAMPLE_CELLS = 80_000_000
SHAPED_CELLS = 16_000_000  # of the features that one layer hands to the next at a time

Rows = TypeVar("Rows")
Encoder = TypeVar("Encoder")


class Builder(Protocol[Rows, Encoder]):
    """One way to come by layers: train them here, fetch them from a store, or only say what training would do."""

    def fit(self, learner: LayerSettings, rows: Rows) -> Encoder:
        """The layer that the learner makes of these rows: fₖ = L(X̃)."""

    def transform(self, encoder: Encoder, rows: Rows) -> Rows:
        """The rows as that layer outputs them: X̃ ← fₖ(X̃)."""


def build_greedily(learners: Sequence[LayerSettings], rows: Rows, builder: Builder[Rows, Encoder]) -> list[Encoder]:
    """Fit each layer to the output of the frozen layers below it. Every stack is built by this loop."""
    encoders = []
    for learner in learners:
        encoder = builder.fit(learner, rows)
        encoders.append(encoder)
        rows = builder.transform(encoder, rows)
    return encoders


@dataclass(frozen=True, eq=False)
class Stack:
    """Layers that are applied one after another, from the input upward: f = fₘ ∘ … ∘ f₁."""

    layers: tuple[Layer, ...] = ()
    runs_on: torch.device = CPU  # where `encode` does its work; rows come and go on their own device

    def then(self, layer: Layer) -> "Stack":
        return Stack((*self.layers, layer))

    @property
    def top(self) -> Layer | None:
        return self.layers[-1] if self.layers else None

    def output_layout(self, layout: Layout) -> Layout:
        """That of the top layer's output, for input of this layout."""
        return self.top.output_layout if self.top else layout

    @property
    def shaped(self) -> bool:
        """Whether any layer is convolutional."""
        return any(layer.settings.convolutional for layer in self.layers)

    @property
    def embedding(self) -> Embedding | None:
        """The first layer, if it is one that turns texts or photos into codes."""
        return self.layers[0] if self.layers and isinstance(self.layers[0], Embedding) else None

    @property
    def tunable(self) -> "Stack":
        """The layers above any embedding."""
        return Stack(self.layers[1:], self.runs_on) if self.embedding else self

    @property
    def reconstructs(self) -> bool:
        pools_away = any(layer.settings.convolutional and not layer.settings.generative for layer in self.layers)
        return bool(self.layers) and not pools_away and not self.embedding

    @property
    def cost(self) -> int:
        """The multiplications that encoding one row takes."""
        return sum(layer.row_cost for layer in self.layers)

    def encode(self, features: Tensor, depth: int | None = None) -> Tensor:
        """The output of the first `depth` layers, or of them all."""
        if self.shaped:
            widest = max(layer.output_layout.width for layer in self.layers)
            parts = features.split(max(1, SHAPED_CELLS // widest))
            return torch.cat([self._encode(part, depth) for part in parts])
        return self._encode(features, depth)

    def _encode(self, features: Tensor, depth: int | None) -> Tensor:
        if self.runs_on == CPU:
            for layer in self.layers[:depth]:
                features = layer.encode(features)
            return features
        codes = features
        for layer in self._placed[:depth]:
            codes = layer.encode(codes if isinstance(layer, Embedding) else codes.to(self.runs_on))
        return codes.to(features.device)

    @cached_property
    def _placed(self) -> list[Layer]:
        return [layer.running_on(self.runs_on) for layer in self.layers]

    @property
    def is_heavy(self) -> bool:
        """Whether encoding is enough work to be worth a GPU."""
        return self.cost >= HEAVY_COST or any(isinstance(layer, Hub) for layer in self.layers)

    def on(self, device: torch.device) -> "Stack":
        """The same stack, for answering rather than storing. It encodes on that device if it is heavy."""
        return Stack(self.layers, device) if self.is_heavy and device != self.runs_on else self

    def to(self, device: torch.device) -> "Stack":
        return Stack(tuple(layer.to(device) for layer in self.layers))

    def decode(self, hidden: Tensor) -> Tensor:
        for layer in reversed(self.layers):
            hidden = layer.decode(hidden)
        return hidden

    def reconstruct(self, features: Tensor) -> Tensor:
        return self.decode(self.encode(features))

    def anomaly(self, features: Tensor) -> Tensor:
        """The score of a model that was stored with no detector: that of the first layer above any embedding."""
        if self.embedding and self.tunable.layers:
            return self.tunable.anomaly(self.embedding.encode(features))
        if not self.layers:
            raise InputError("This model has no layers, so it knows nothing of what is usual. Give its spec a layer.")
        return self.layers[0].anomaly(features)

    def with_tensors(self, tensors: dict[str, Tensor]) -> "Stack":
        """This stack, with any tensors named `<layer index>.<tensor>` in place of its own, or beside them."""
        layers = []
        for index, layer in enumerate(self.layers):
            prefix = f"{index}."
            chosen = {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
            layers.append(layer.with_tensors(chosen) if chosen else layer)
        return Stack(tuple(layers), self.runs_on)

    def for_tuning(self, data: Dataset) -> "Stack":
        """This stack, with each layer in the form in which a fine-tuner trains it."""
        stack = Stack()
        for layer in self.layers:
            stack = stack.then(layer.for_tuning(partial(stack._encoded_sample, data)))
        return stack

    def _encoded_sample(self, data: Dataset) -> Tensor:
        return self.encode(data.sample(_shaped_sample_rows(data)))

    def tensors_new_to(self, other: "Stack") -> dict[str, Tensor]:
        """The tensors that the other stack's layers don't hold, named as `with_tensors` takes them."""
        return {
            f"{index}.{name}": tensor
            for index, (layer, counterpart) in enumerate(zip(self.layers, other.layers, strict=True))
            for name, tensor in layer.tensors.items()
            if not any(tensor is held for held in counterpart.tensors.values())
        }


def pretrain(
    settings: Sequence[LayerSettings],
    data: Dataset,
    *,
    seed: int,
    labels: Labels | None = None,
    session: Session | None = None,
    start: "Output | None" = None,
) -> Stack:
    """Train a stack in this process. `start` holds any layers that are trained already, and their output."""
    start = start or Output(Stack(), lambda: data)
    layers = build_greedily(settings, start, Trainer(data, seed, labels, session or Session()))
    return Stack((*start.stack.layers, *layers))


@dataclass(frozen=True, eq=False)
class Output:
    """The rows that come out of a stack. They are computed only if a layer above asks for them."""

    stack: Stack
    compute: Callable[[], Dataset]

    @cached_property
    def data(self) -> Dataset:
        return self.compute()


class Encoded(Dataset):
    """Rows, beside the codes that a stack has made of them. A head on that stack then needn't encode them again."""

    def __init__(self, data: Dataset, stack: Stack, codes: Dataset) -> None:
        self.data = data
        self.stack = stack
        self.codes = codes
        self.layout = data.layout
        self.rows = data.rows

    @property
    def resident(self) -> bool:
        return self.data.resident

    def take(self, rows: Tensor) -> Tensor:
        return self.data.take(rows)

    def outputs(self, predict: Callable[[Tensor], Tensor], rows: Tensor | None = None) -> Tensor:
        return self.data.outputs(predict, rows)

    def subset(self, rows: Tensor) -> "Encoded":
        return Encoded(self.data.subset(rows), self.stack, self.codes.subset(rows))


@dataclass(frozen=True)
class Trainer:
    """The builder that trains each layer here, and keeps its output in memory."""

    raw: Dataset
    seed: int
    labels: Labels | None
    session: Session

    def fit(self, learner: LayerSettings, rows: Output) -> Layer:
        return train_layer(
            learner,
            rows.data,
            seed=self.seed,
            labels=self.labels,
            below=rows.stack,
            raw=self.raw,
            session=self.session,
        )

    def transform(self, encoder: Layer, rows: Output) -> Output:
        data = rows.data
        return Output(rows.stack.then(encoder), lambda: transform(encoder, data, seed=self.seed))


def train_layer(
    settings: LayerSettings,
    data: Dataset,
    *,
    seed: int,
    labels: Labels | None = None,
    below: Stack | None = None,
    raw: Dataset | None = None,
    start: Layer | None = None,
    session: Session | None = None,
) -> Layer:
    """Train one layer on `data`, which is what the layers `below` make of the `raw` rows: fₖ = L(X̃).

    It begins from the weights of `start`, if that is given.
    """
    session = session or Session()
    below = below or Stack()
    name = f"layer {len(below.layers) + 1}"
    if isinstance(settings, DirectSettings):
        return start or _make_directly(settings, data, seed, session)
    # Nothing disturbs a text, so above an embedding a learner takes its own input for the raw rows.
    lesson = Lesson(data, labels) if below.embedding else Lesson(data, labels, raw, below.layers)
    if settings.needs_labels:
        if labels is None or not len(labels.known):
            raise InputError(f"{name} is `{settings.kind}`, which needs labels. Set data.target or data.labels.")
        lesson = lesson.labelled()
    settings = settings.above(below.top.settings) if below.top else settings
    settings = as_applied(settings).resolve(data.layout, lesson.data.rows)

    sample = lesson.data.sample(_shaped_sample_rows(data) if settings.patch else SAMPLE_ROWS)
    random = Random(derive_seed(seed, "initial"))
    layer = as_applied(settings).initial(data.layout, sample, random, below.top)
    if start:
        layer = layer.with_tensors(start.tensors)
    lesson = layer.lesson(lesson, random)
    with within_gpu_memory(name, "Lower its units or its batch_size."):
        layer = layer.to(session.device)
        kernels = settings.kernels(session.device, weights=layer.step_cost, rows=lesson.data.rows)
        step = layer.step(session.ranks.kernels(kernels), lesson)
    epochs = settings.epochs
    train(step, lesson.data, stage=name, epochs=epochs, batch_size=settings.batch_size, seed=seed, session=session)

    layer = layer.to("cpu").completed(sample)
    session.warnings.extend(f"{name}: {warning}" for warning in unit_warnings(layer, sample))
    return layer


def _shaped_sample_rows(data: Dataset) -> int:
    return min(SHAPED_SAMPLE_ROWS, SHAPED_SAMPLE_CELLS // data.layout.width)


def _make_directly(settings: DirectSettings, data: Dataset, seed: int, session: Session) -> Layer:
    layer = settings.resolve(data.layout, data.rows).make(data, seed)
    notes = Notes()
    for chunk in data.chunks():
        layer.note(chunk, notes)
    session.warnings.extend(notes)
    return layer


def transform(layer: Layer, data: Dataset, *, seed: int, folder: Path | None = None) -> Dataset:
    """What the layer above will train on, in memory or in `folder`: X̃ ← fₖ(X̃)."""
    if layer.draws_upward:  # its samples come from one stream, and must not depend on the device
        random = Random(derive_seed(seed, "upward"))
        return data.map(lambda chunk: layer.upward(chunk, random), layer.output_layout, folder)
    device = choose_device() if layer.settings.convolutional or Stack((layer,)).is_heavy else CPU
    upward = partial(_upward, layer if device == CPU else layer.running_on(device), device)
    # Here, PyTorch uses every core by itself. An embedding looks its codes up in a file of this machine.
    if device == CPU and has_cluster() and not isinstance(layer, Embedding):
        return Dataset.from_chunks(
            spread("transform", upward, data.chunks(), Tensor.numel), layer.output_layout, folder
        )
    return data.map(upward, layer.output_layout, folder)


def _upward(layer: Layer, device: torch.device, chunk: Tensor) -> Tensor:
    return layer.upward(chunk if isinstance(layer, Embedding) else chunk.to(device), Random()).detach().cpu()


def untrained(settings: Sequence[LayerSettings], data: Dataset, seed: int) -> Stack:
    """The same network with no pretraining."""
    builder = _Initialiser(data.rows, Random(derive_seed(seed, "initial")))
    rows = _shaped_sample_rows(data) if any(layer.convolutional for layer in settings) else SAMPLE_ROWS
    sample = Dataset.of(data.sample(rows), data.layout)
    return Stack(tuple(build_greedily(settings, sample, builder)))


@dataclass(frozen=True)
class _Initialiser:
    """The builder that gives each layer random weights, scaled to a sample of its input."""

    all_rows: int
    random: Random

    def fit(self, learner: LayerSettings, rows: Dataset) -> Layer:
        settings = as_applied(learner).resolve(rows.layout, self.all_rows)
        return as_applied(settings).scratch(rows.layout, rows.head(rows.rows), self.random)

    def transform(self, encoder: Layer, rows: Dataset) -> Dataset:
        return Dataset.of(encoder.encode(rows.head(rows.rows)), encoder.output_layout)


class Adapter(Protocol):
    """A fine-tuner, which may need the layers pretrained in a way of its own."""

    def adapt(self, layers: Sequence[LayerSettings]) -> list[LayerSettings]: ...


def resolve(
    layers: Sequence[LayerSettings], finetune: Adapter | None, layout: Layout, rows: int, labelled: int = 0
) -> list[LayerSettings]:
    """Every layer's settings with the defaults filled in. A chain that makes no sense is refused.

    `labelled` is the number of rows with a label, which are all that some learners train on. Text that no layer
    reads gets an `ngrams` layer below the others.
    """
    if layout.texts and not any(isinstance(layer, EmbeddingSettings) for layer in layers):
        layers = [NGramSettings(kind="ngrams"), *layers]
    resolved = _resolve_each(layers, layout, rows, labelled)
    adapted = finetune.adapt(resolved) if finetune else resolved
    # What the fine-tuner changed may not suit a layer, which is better said before any of them trains.
    return resolved if adapted == resolved else _resolve_each(adapted, layout, rows, labelled)


def _resolve_each(layers: Sequence[LayerSettings], layout: Layout, rows: int, labelled: int) -> list[LayerSettings]:
    resolved: list[LayerSettings] = []
    layouts = [layout]
    for number, layer in enumerate(layers, start=1):
        try:
            own_rows = labelled if layer.needs_labels and labelled else rows
            layer = layer.above(resolved[-1]) if resolved else layer
            resolved.append(as_applied(layer).resolve(layouts[-1], own_rows))
            check_chain(resolved, layouts)
        except InputError as error:
            raise InputError(f"layer {number} ({layer.kind}): {error}") from None
        layouts.append(as_applied(resolved[-1]).size(layouts[-1], rows).output)
    return resolved
