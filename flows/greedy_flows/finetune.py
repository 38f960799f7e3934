"""Another fine-tuning of a registered stack."""

from typing import Any

from prefect import flow

from greedy_core.spec import parse_spec
from greedy_infra.services import Services, open_services
from greedy_tasks.stored.records import Json, StoredRows
from greedy_tasks.stored.weights import adopt
from greedy_tasks.training.resolve import tuning_data, without_harm
from greedy_tasks.versions.registered import load_model

from .building import Built, StoreBuilder, output_of
from .dispatch import Gpu, ThisProcess
from .results import publish
from .steps import conclude, describe, tracked
from .team.stopping import stoppable


@flow(name="finetune", persist_result=False)
def finetune(model: str, spec: dict[str, Any]) -> dict[str, Any]:
    """Fine-tune the model's pretrained layers on the spec's labels, as a new version. The spec's layers are unused."""
    services = open_services()
    with stoppable(services.settings):
        return finetune_on(services, ThisProcess(services), model, spec)


def finetune_on(services: Services, gpu: Gpu, model: str, document: Json) -> Json:
    store = services.store
    spec = parse_spec(document)
    version = services.registry.resolve(model)
    base = load_model(services, version)
    data = tuning_data(store, spec, base)
    spec = spec.model_copy(update={"layers": tuple(layer.settings for layer in base.stack.layers)})
    harmless, notes = without_harm(store, spec, data)
    assert harmless.finetune is not None
    with tracked(services, gpu, spec.name, "finetune") as run:
        describe(store, spec, data, run)
        builder = StoreBuilder(store, gpu, run)
        stack = [Built(adopt(store, layer), reused=True) for layer in base.stack.layers]
        tuning = builder.tune(harmless.finetune, output_of(stack, StoredRows(data, spec.seed)))
        return publish(conclude(services, builder, spec, data, stack, tuning, version.uri, notes))
