"""The comparison of a stored stack with the alternatives to it."""

import logging

from prefect import task
from prefect.cache_policies import NO_CACHE

from greedy_core.evaluation import compare as core
from greedy_core.evaluation.trials import Design, design
from greedy_core.finetune import TunerSpec
from greedy_core.learners import LayerSpec
from greedy_core.report.comparison import comparison_report
from greedy_core.spec import Spec
from greedy_core.training.session import Session
from greedy_infra.pyfunc import code_digest
from greedy_infra.store import Stored, digest_of, open_store

from .cache import StoredCheckpoints, device, load_stack, resolved_layers
from .data import open_prepared, prepare_data
from .records import Data, Json

log = logging.getLogger("greedy")


class Request(Stored, frozen=True):
    data: Data  # with all its labels: each repeat draws its own budget
    budget: int | None
    layers: tuple[LayerSpec, ...]
    finetune: TunerSpec | None
    seed: int
    repeats: int

    def design(self) -> Design:
        prepared = open_prepared(self.data)
        rows = prepared.train, prepared.labels, prepared.test, prepared.test_labels
        return design(*rows, seed=self.seed, repeats=self.repeats, budget=self.budget)


def request_for(spec: Spec, repeats: int) -> Request:
    """Prepare the spec's data, refusing a spec that can't be compared."""
    data = prepare_data(spec.model_copy(update={"data": spec.data.model_copy(update={"label_budget": None})}))
    settings = {"layers": resolved_layers(spec, data), "finetune": spec.finetune, "seed": spec.seed}
    request = Request.model_validate(settings | {"data": data, "budget": spec.data.label_budget, "repeats": repeats})
    request.design()
    return request


@task(name="compare-methods", cache_policy=NO_CACHE, persist_result=False)
def compare_methods(name: str, request: Json, encoders: list[str]) -> Json:
    """Fit and score every method, and store the report. `encoders` are the layers that saw no labels."""
    store, wanted = open_store(), Request.model_validate(request)
    prepared = open_prepared(wanted.data)
    assert prepared.target is not None
    # These checkpoints are only scores, so they are left for `gc`: asking again then fits nothing again.
    checkpoints = StoredCheckpoints(store.bucket, digest_of([request, encoders, code_digest()]))
    comparison = core.compare(
        wanted.design(),
        wanted.layers,
        wanted.finetune,
        load_stack(tuple(encoders)),
        scale=prepared.target.scale,
        session=Session(device=device(), checkpoints=checkpoints),
        progress=lambda line: log.info("%s", line),
    )
    comparison.notes.extend(prepared.notes)
    page = store.put(comparison_report(name, comparison).encode(), ".html")
    return {"result": comparison.result(), "page": page.model_dump()}
