"""Does pretraining help on this data?"""

from typing import Any

from prefect import flow

from greedy_core.evaluation.comparison.compare import unsupervised
from greedy_core.spec import parse_spec
from greedy_core.stack import build_greedily
from greedy_infra.services import open_services
from greedy_infra.store import Blob
from greedy_tasks.scoring.compare import compare_methods, request_for
from greedy_tasks.stored.records import StoredRows

from .building import StoreBuilder
from .dispatch import workers_if_any
from .results import publish
from .steps import describe, tracked
from .team.stopping import stoppable


@flow(name="compare", persist_result=False)
def compare(spec: dict[str, Any], repeats: int) -> dict[str, Any]:
    """Build or reuse the spec's layers, and set them beside the alternatives. Nothing is registered."""
    services = open_services()
    store = services.store
    parsed = parse_spec(spec)
    request = request_for(store, parsed, repeats)
    gpu = workers_if_any(services)
    with stoppable(services.settings), tracked(services, gpu, parsed.name, "compare") as run:
        describe(store, parsed, request.data, run)
        rows = StoredRows(request.data, parsed.seed)
        stack = build_greedily(unsupervised(request.layers), rows, StoreBuilder(store, gpu, run))

        encoders = [layer.digest for layer in stack]
        found = gpu.run(compare_methods, name=parsed.name, request=request.model_dump(mode="json"), encoders=encoders)
        result = found["result"]
        page = Blob.model_validate(found["page"])

        run.record(
            params={"repeats": repeats},
            tags={"greedy.verdict": result["verdict"], "greedy.best": result["best"]},
            metrics={f"{method}/{result['metric']}": scores["error"] for method, scores in result["methods"].items()},
        )
        run.attach_files({"report.html": store.get(page)})
        layers = [layer.summary() for layer in stack]
        return publish(result | {"report": store.uri(page), "layers": layers, "run_id": run.id})
