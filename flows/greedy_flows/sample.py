"""Samples from a registered model, saved to the store and to MLflow."""

import logging
from typing import Any

from prefect import flow

from greedy_infra.services import Services, open_services
from greedy_tasks.stored.records import Json
from greedy_tasks.training.train import draw_samples
from greedy_tasks.using.samples import Request, Samples, check
from greedy_tasks.versions.registered import load_model

from .dispatch import Gpu, ThisProcess
from .results import publish
from .steps import tracked
from .team.stopping import stoppable

log = logging.getLogger("greedy")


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
    services = open_services()
    request = Request(model=model, n=n, label=label, seed=seed, steps=steps, given=given)
    with stoppable(services.settings):
        return sample_on(services, ThisProcess(services), request)


def sample_on(services: Services, gpu: Gpu, request: Request) -> Json:
    store = services.store
    version = services.registry.resolve(request.model)
    request = request.model_copy(update={"model": version.uri})  # an alias may move while the job waits
    check(load_model(services, version), request)
    with tracked(services, gpu, version.name, "sample") as run:
        run.record(params=request.model_dump(exclude_none=True))
        drawn = Samples.model_validate(gpu.run(draw_samples, request=request.model_dump()))
        run.attach_files({f"samples{blob.suffix}": store.get(blob) for blob in (drawn.rows, drawn.picture) if blob})
        for note in drawn.notes:
            log.warning("%s", note)
        return publish(
            {
                "model": version.uri,
                "run_id": run.id,
                "rows": request.n,
                "samples": store.uri(drawn.rows),
                "picture": drawn.picture and store.uri(drawn.picture),
                "notes": list(drawn.notes),
            }
        )
