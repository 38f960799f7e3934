"""Samples from a registered model, saved to the store and to MLflow."""

from typing import Any

from prefect import flow

from greedy_infra.registry import open_registry
from greedy_infra.store import open_store
from greedy_tasks.registered import load_model
from greedy_tasks.samples import Request, Samples, check
from greedy_tasks.train import draw_samples

from .dispatch import on_gpu
from .results import publish
from .steps import tracked


@flow(name="sample", persist_result=False)
def sample(
    model: str,
    n: int = 100,
    label: str | int | None = None,
    seed: int = 0,
    steps: int | None = None,
    given: dict[str, str] | None = None,
) -> dict[str, Any]:
    """Draw `n` samples, of one class if there is a `label`. `given` is the stored blob of any inputs to clamp."""
    store, version = open_store(), open_registry().resolve(model)
    written = None if label is None else str(label)
    request = Request(model=version.uri, n=n, label=written, seed=seed, steps=steps, given=given)
    check(load_model(version), request)
    with tracked(version.name, "sample") as run:
        run.record(params=request.model_dump(exclude_none=True))
        drawn = Samples.model_validate(on_gpu(draw_samples, request=request.model_dump()))
        run.attach_files({f"samples{blob.suffix}": store.get(blob) for blob in (drawn.rows, drawn.picture) if blob})
        places = {"samples": store.uri(drawn.rows), "picture": drawn.picture and store.uri(drawn.picture)}
        return publish({"model": version.uri, "run_id": run.id, "rows": n, **places})
