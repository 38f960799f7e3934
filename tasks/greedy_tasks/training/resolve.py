"""Checks a spec against its data, and fills in its defaults. A spec that doesn't suit its data is refused here."""

from greedy_core.errors import InputError
from greedy_core.evaluation import harm
from greedy_core.learners.base import LayerSettings
from greedy_core.learners.hub import HubSettings
from greedy_core.model import Model
from greedy_core.spec import Spec
from greedy_infra.allow import check_model
from greedy_infra.store import Store, digest_of

from ..stored.data import prepare_data, training_rows
from ..stored.records import Data, HarmRecord


def resolved_layers(store: Store, spec: Spec, data: Data) -> list[LayerSettings]:
    """Every layer's settings, with the defaults filled in."""
    for written in spec.layers:
        check_allowed(written)
    rows = training_rows(store, data)
    labelled = 0 if rows.labels is None else len(rows.labels.known)
    labelled = min(labelled, spec.data.label_budget or labelled)  # a comparison prepares its data with every label
    layers = spec.resolved_layers(rows.features.layout, rows.features.rows, labelled)
    for number, layer in enumerate(layers, start=1):
        if layer.needs_labels and not labelled:
            raise InputError(f"layer {number} is `{layer.kind}`, which needs labels.\nSet data.target or data.labels.")
    if spec.finetune:
        spec.finetune.check(rows.labels)
    return layers


def without_harm(store: Store, spec: Spec, data: Data) -> tuple[Spec, tuple[str, ...]]:
    """The spec without the disturbances that the labels show to change a row's label, and a note for each."""
    rows = training_rows(store, data)
    spec.check_disturbances(rows.features.layout)
    disturbances = spec.shared_disturbances(rows.features.layout)
    if disturbances is None or rows.labels is None:
        return spec, ()
    key = digest_of([data.digest, data.labels_digest, disturbances.model_dump(), harm.VERSION])
    record = store.find(HarmRecord, key)
    if record is None:
        record = store.commit(key, HarmRecord(harmful=harm.harmful_in(disturbances, rows.features, rows.labels)))
    if not record.harmful:
        return spec, ()
    notes = (
        f"The disturbance `{name}` was turned off, as it changes the label: {cause}. To keep it, name it in "
        "finetune.disturbances."
        for name, cause in record.harmful.items()
    )
    return spec.with_shared_disturbances(disturbances.without(record.harmful)), tuple(notes)


def check_allowed(layer: LayerSettings) -> None:
    """Refuse a layer that would load a model which this machine may not."""
    if isinstance(layer, HubSettings):
        check_model(layer.model)


def tuning_data(store: Store, spec: Spec, base: Model) -> Data:
    """Prepare the spec's data for fine-tuning a registered model."""
    if spec.finetune is None:
        raise InputError("The spec has no `finetune`.\nAdd one, such as `finetune: {kind: backprop}`.")
    spec.finetune.adapt([layer.settings for layer in base.stack.layers])
    spec.check_disturbances(base.preprocessor.layout)
    data = prepare_data(store, spec, base.preprocessor)
    spec.finetune.check(training_rows(store, data).labels)
    return data
