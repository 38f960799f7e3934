"""Does pretraining help on this data?"""

from typing import Any

from prefect import flow

from greedy_core.evaluation.compare import unsupervised
from greedy_core.spec import parse_spec
from greedy_infra.store import Blob, open_store
from greedy_tasks.cache import job_for
from greedy_tasks.compare import compare_methods, request_for

from .dispatch import on_gpu
from .results import publish
from .steps import build_layer, describe, tracked


@flow(name="compare", persist_result=False)
def compare(spec: dict[str, Any], repeats: int) -> dict[str, Any]:
    """Build or reuse the spec's layers, and set them beside the alternatives. Nothing is registered."""
    parsed, store = parse_spec(spec), open_store()
    request = request_for(parsed, repeats)
    with tracked(parsed.name, "compare") as run:
        describe(parsed, request.data, run)
        layers: list[dict[str, Any]] = []
        encoders: list[str] = []
        for settings in unsupervised(request.layers):
            built = build_layer(job_for(settings, request.data, tuple(encoders), parsed.seed), run)
            encoders.append(built.digest)
            layers.append({"digest": built.digest, "reused": built.reused})
        found = on_gpu(compare_methods, name=parsed.name, request=request.model_dump(mode="json"), encoders=encoders)
        result, page = found["result"], Blob.model_validate(found["page"])
        run.record(
            params={"repeats": repeats},
            tags={"greedy.verdict": result["verdict"], "greedy.best": result["best"]},
            metrics={f"{method}/{result['metric']}": scores["error"] for method, scores in result["methods"].items()},
        )
        run.attach_files({"report.html": store.get(page)})
        return publish(result | {"report": store.uri(page), "layers": layers, "run_id": run.id})
