"""Algorithm 15.1, from a spec to a registered version."""

from typing import Any

from prefect import flow

from greedy_core.spec import parse_spec
from greedy_core.stack import build_greedily
from greedy_infra.services import Services, open_services
from greedy_tasks.stored.records import Json, StoredRows
from greedy_tasks.training.plan import remember
from greedy_tasks.training.start import starting_point

from .building import StoreBuilder, output_of
from .dispatch import Gpu, ThisProcess
from .results import publish
from .steps import conclude, describe, tracked
from .team.stopping import stoppable


@flow(name="pretrain", persist_result=False)
def pretrain(spec: dict[str, Any]) -> dict[str, Any]:
    """Train each layer on the output of those below it, fine-tune if the spec says so, and register the model."""
    services = open_services()
    with stoppable(services.settings):
        return pretrain_on(services, ThisProcess(services), spec)


def pretrain_on(services: Services, gpu: Gpu, document: Json) -> Json:
    store = services.store
    spec = parse_spec(document)
    start = starting_point(services, spec)
    data = start.data
    with tracked(services, gpu, spec.name, "pretrain") as run:
        describe(store, spec, data, run)
        builder = StoreBuilder(store, gpu, run, start)
        rows = StoredRows(data, spec.seed)

        stack = build_greedily(start.layers, rows, builder)
        tuning = builder.tune(start.finetune, output_of(stack, rows)) if start.finetune else None

        remember(store, spec.name, [layer.record for layer in stack], tuning.record if tuning else None)
        return publish(conclude(services, builder, spec, data, stack, tuning, start.champion, start.notes))
