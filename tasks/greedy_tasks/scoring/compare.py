"""The comparison of a stored stack with the alternatives to it."""

import logging

from prefect import task
from prefect.cache_policies import NO_CACHE

from greedy_core.evaluation.baselines import available_baselines
from greedy_core.evaluation.comparison import compare as core
from greedy_core.evaluation.comparison.trials import Design, design
from greedy_core.finetune import TunerSpec
from greedy_core.learners import LayerSpec
from greedy_core.report.comparison import comparison_report
from greedy_core.spec import Spec
from greedy_core.training.session import Session
from greedy_infra.pyfunc import code_digest
from greedy_infra.services import Services
from greedy_infra.store import Store, Stored, digest_of

from ..stored.checkpoints import StoredCheckpoints
from ..stored.data import open_prepared, prepare_data
from ..stored.records import Data, Json
from ..stored.weights import load_stack
from ..training.resolve import resolved_layers, without_harm

log = logging.getLogger("greedy")


class Request(Stored, frozen=True):
    data: Data  # with all its labels: each repeat draws its own budget
    budget: int | None
    layers: tuple[LayerSpec, ...]
    finetune: TunerSpec | None
    seed: int
    repeats: int

    def design(self, store: Store) -> Design:
        """Which labels each repeat trains on, and which rows score it."""
        prepared = open_prepared(store, self.data)
        return design(
            prepared.train,
            prepared.labels,
            prepared.test,
            prepared.test_labels,
            seed=self.seed,
            repeats=self.repeats,
            budget=self.budget,
        )


def request_for(store: Store, spec: Spec, repeats: int) -> Request:
    """Prepare the spec's data, refusing a spec that can't be compared."""
    spec.require_predictions("compare")
    with_all_labels = spec.data.model_copy(update={"label_budget": None})
    data = prepare_data(store, spec.model_copy(update={"data": with_all_labels}))
    spec, _ = without_harm(store, spec, data)
    request = Request(
        data=data,
        budget=spec.data.label_budget,
        layers=resolved_layers(store, spec, data),
        finetune=spec.finetune,
        seed=spec.seed,
        repeats=repeats,
    )
    request.design(store)  # it refuses too few labels
    return request


@task(name="compare-methods", cache_policy=NO_CACHE, persist_result=False)
def compare_methods(services: Services, name: str, request: Json, encoders: list[str]) -> Json:
    """Fit and score every method, and store the report. `encoders` are the layers that saw no labels."""
    store = services.store
    wanted = Request.model_validate(request)
    prepared = open_prepared(store, wanted.data)
    # These checkpoints are only scores, so they are left for `gc`: asking again then fits nothing again.
    checkpoints = StoredCheckpoints(store.bucket, digest_of([request, encoders, code_digest()]))
    notes = list(prepared.notes)
    comparison = core.compare(
        wanted.design(store),
        wanted.layers,
        wanted.finetune,
        load_stack(store, tuple(encoders)),
        baselines=available_baselines(notes),
        session=Session(checkpoints=checkpoints),
        progress=lambda line: log.info("%s", line),
    )
    comparison.notes.extend(notes)
    page = store.put(comparison_report(name, comparison).encode(), ".html")
    return {"result": comparison.result(), "page": page.model_dump()}
