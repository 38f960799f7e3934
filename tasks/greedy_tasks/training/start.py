"""What a run begins from: nothing but its data, or with `warm_start` the champion's preprocessing and layers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from greedy_core.datasets.spec import DataSpec
from greedy_core.errors import InputError
from greedy_core.finetune.base import TunerSettings
from greedy_core.learners.base import Layer, LayerSettings
from greedy_core.model import Model
from greedy_core.readers.raw import listed
from greedy_core.spec import Spec
from greedy_core.training.optimiser import Training
from greedy_infra.services import Services
from greedy_infra.store import Store

from ..stored.data import open_prepared, prepare_data
from ..stored.jobs import job_for
from ..stored.records import Data, Job, LayerRecord, StoredRows
from ..stored.weights import adopt
from ..versions.registered import data_settings, load_model
from .resolve import resolved_layers, without_harm

WARM_EPOCHS = 0.2  # as a share of a cold start's
_CHOICE_OF_ROWS = {"root", "train", "test", "test_fraction", "folds"}
_CHOICE_OF_LABELS = {"labels", "test_labels", "task", "label_budget"}


@dataclass(frozen=True)
class Start:
    """A spec's data and resolved layers, and for the lowest layers any weights that they begin from."""

    data: Data
    layers: list[LayerSettings]
    finetune: TunerSettings | None  # None too while there is no label for it to learn from
    notes: tuple[str, ...] = ()
    champion: str | None = None
    weights: tuple[LayerRecord, ...] = ()
    finished: int = 0  # so many of those need no more training

    def kept(self, rows: StoredRows) -> LayerRecord | None:
        """The champion's layer on top of these rows, if it is used as it is."""
        depth = len(rows.encoders)
        return self.weights[depth] if depth < self.finished else None

    def job(self, learner: LayerSettings, rows: StoredRows) -> Job:
        """The job of training the layer on top of these rows."""
        job = job_for(learner, rows)
        depth = len(rows.encoders)
        return (
            job.model_copy(update={"start": self.weights[depth].weights.digest}) if depth < len(self.weights) else job
        )


def starting_point(services: Services, spec: Spec) -> Start:
    """Prepare the spec's data and resolve its layers. A spec that doesn't suit its data is refused."""
    store = services.store
    if not spec.warm_start:
        return _start(store, spec, prepare_data(store, spec))

    def cold(cause: str) -> Start:
        return _start(store, spec, prepare_data(store, spec), f"This run starts cold, as {cause}.")

    version = services.registry.champion(spec.name)
    if version is None:
        return cold("there is no champion yet")
    before = data_settings(services, version)
    if before is None or _preprocessing(before) != _preprocessing(spec.data):
        return cold("the spec reads the data in another way than the champion's did")
    champion = load_model(services, version)
    try:
        data = prepare_data(store, spec, champion.preprocessor)
    except InputError as error:
        return cold(f"the champion's preprocessing can't read the data ({str(error).splitlines()[0]})")
    if added := champion.preprocessor.unknown_columns(open_prepared(store, data).sample().raw):
        return cold(f"the champion doesn't know the column {listed(added)}")

    start = _start(store, spec, data)
    usable = _usable_layers(champion, start.layers)
    # With no new rows there is nothing to learn, and training on would make a new version at every run.
    same_rows = data.digest == version.tags.get("greedy.data")
    finished = 0
    while same_rows and finished < len(usable) and _was_trained_as(usable[finished], start.layers[finished]):
        finished += 1
    note = f"Warm start from {version.uri}: its preprocessing, and {len(usable)} of the {len(start.layers)} layers."
    return replace(
        start,
        layers=[*map(_shortened, start.layers[: len(usable)]), *start.layers[len(usable) :]],
        notes=(note, *start.notes),
        champion=version.uri,
        weights=tuple(adopt(store, layer) for layer in usable),
        finished=finished,
    )


def _start(store: Store, spec: Spec, data: Data, *notes: str) -> Start:
    """A start from new weights. If the spec says where its labels will be and none is there yet, it only pretrains."""
    prepared = open_prepared(store, data)
    expects_labels = spec.data.target or spec.data.labels or prepared.preprocessor.photos
    if expects_labels and prepared.labels is None and spec.finetune and spec.finetune.needs_labels:
        spec = spec.model_copy(update={"finetune": None})
        notes += (
            "No training row has a label yet, so the model is only pretrained, and doesn't predict. "
            f"`greedy to-label {spec.name} DATA -o FILE` chooses rows to label; then run this spec again.",
        )
    spec, turned_off = without_harm(store, spec, data)
    return Start(data, resolved_layers(store, spec, data), spec.finetune, (*notes, *turned_off))


def _preprocessing(data: DataSpec) -> dict[str, object]:
    return data.model_dump(exclude=_CHOICE_OF_ROWS | _CHOICE_OF_LABELS)


def _usable_layers(champion: Model, layers: Sequence[LayerSettings]) -> list[Layer]:
    """The champion's lowest layers, as far as they are built like the spec's and have seen no label."""
    schedule = {*Training.model_fields, "initial_scale"}
    usable = []
    for layer, settings in zip(champion.stack.layers, layers, strict=False):
        alike = layer.settings.model_dump(exclude=schedule) == settings.model_dump(exclude=schedule)
        if settings.needs_labels or not alike:
            break
        usable.append(layer)
    return usable


def _was_trained_as(layer: Layer, settings: LayerSettings) -> bool:
    return layer.settings.model_dump() in (settings.model_dump(), _shortened(settings).model_dump())


def _shortened(settings: LayerSettings) -> LayerSettings:
    return settings.model_copy(update={"epochs": settings.epochs and math.ceil(settings.epochs * WARM_EPOCHS)})
