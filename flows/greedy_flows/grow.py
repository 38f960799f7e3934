"""Growing a stack for the spec's own data. Nothing is registered."""

import logging
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from prefect import flow

from greedy_core.evaluation.cross_validation import MODEL
from greedy_core.growing.search import Growth, Search, probe_for
from greedy_core.growing.trials import OUT_OF_TIME, Candidate, Trial, check_minutes
from greedy_core.report.growth import growth_report, in_words, summary
from greedy_core.spec import parse_spec
from greedy_core.task.labels import Labels
from greedy_infra.services import Services, open_services
from greedy_infra.store import Store
from greedy_tasks.scoring.folds import out_of_fold
from greedy_tasks.stored.data import open_prepared
from greedy_tasks.stored.records import Data, FoldsRecord, Json
from greedy_tasks.training.trials import data_to_grow_on, try_candidate

from .dispatch import Gpu, workers_if_any
from .results import publish
from .steps import describe, tracked
from .team.stopping import stoppable

log = logging.getLogger("greedy")


@flow(name="grow", persist_result=False)
def grow(spec: dict[str, Any], minutes: float, began: float) -> dict[str, Any]:
    """Choose the layers one at a time on the labels, and then the fine-tuner, within so many minutes of `began`."""
    services = open_services()
    with stoppable(services.settings):
        return grow_on(services, workers_if_any(services), spec, minutes, began)


def grow_on(services: Services, gpu: Gpu, document: Json, minutes: float, began: float) -> Json:
    check_minutes(minutes)
    store = services.store
    spec = parse_spec(document)
    data, survey = data_to_grow_on(store, spec)
    prepared = open_prepared(store, data)
    assert prepared.labels is not None
    task = prepared.labels.task
    given = Candidate(tuple(document["layers"]), document["finetune"], document["data"].get("disturbances"))

    with tracked(services, gpu, spec.name, "grow") as run:
        describe(store, spec, data, run)
        bench = _Bench(store, gpu, document, data, prepared.labels, probe_for(survey.layout, given))
        growth = Search(given, survey, bench.try_all, deadline=began + 60 * minutes).run()

        page = store.put(growth_report(spec.name, growth, task, prepared.notes).encode(), ".html")
        scores = {} if growth.error is None else {f"grown_{task.metric}": growth.error}
        run.record(params={"minutes": minutes}, metrics=scores)
        run.attach_files({"report.html": store.get(page)})
        result = {"summary": summary(growth, task), "metric": task.metric, "report": store.uri(page), "run_id": run.id}
        return publish(result | _findings(growth))


def _findings(growth: Growth) -> Json:
    """The spec's data is left out, since its addresses may hold secrets."""

    def parts(candidate: Candidate) -> Json:
        return {
            "layers": list(candidate.layers),
            "finetune": candidate.finetune,
            "disturbances": candidate.disturbances,
        }

    trials = [
        parts(trial.candidate) | {"error": trial.error if trial.scored else None, "fault": trial.fault}
        for trial in growth.trials
    ]
    return {
        "grown": parts(growth.grown),
        "changed": growth.grown != growth.given,
        "error": growth.error,
        "given_error": growth.given_error,
        "baselines": {name: error for trial in growth.trials for name, error in trial.baselines.items()},
        "trials": trials,
    }


@dataclass
class _Bench:
    """Sends each candidate to the GPU as one task. No more wait than there are workers, so none starts too late."""

    store: Store
    gpu: Gpu
    document: Json
    data: Data
    labels: Labels
    probe: Json
    has_begun: bool = False  # the first trial also fits the plain methods, and guesses the classes' shares
    class_shares: np.ndarray | None = None
    _room: threading.Semaphore = field(init=False)

    def __post_init__(self) -> None:
        self._room = threading.Semaphore(self.gpu.workers())

    def try_all(self, candidates: Sequence[Candidate], deadline: float) -> list[Trial]:
        is_first = not self.has_begun
        self.has_begun = True
        return self.gpu.each(lambda candidate: self._try(candidate, deadline, is_first), candidates)

    def _try(self, candidate: Candidate, deadline: float, is_first: bool) -> Trial:
        with self._room:
            if time.time() > deadline:
                return Trial(candidate, fault=OUT_OF_TIME)
            arguments = {"spec": candidate.within(self.document), "data": self.data.model_dump(mode="json")}
            outcome = self.gpu.run(try_candidate, **arguments, deadline=deadline, is_first=is_first)
        name = in_words(candidate, self.probe)
        if "fault" in outcome:
            log.info("%s: %s", name, outcome["fault"])
            return Trial(candidate, fault=outcome["fault"], seconds=outcome["seconds"])
        folds = out_of_fold(self.store, FoldsRecord.model_validate(outcome["folds"]))
        if outcome.get("class_shares"):
            self.class_shares = np.array(outcome["class_shares"])

        def trial_of(method: str) -> Trial:
            return Trial(candidate, folds.scored(self.labels, method), class_shares=self.class_shares)

        rivals = {method: trial_of(method).error for method in folds.outputs if is_first and method != MODEL}
        trial = replace(trial_of(MODEL), seconds=outcome["seconds"], baselines=rivals)
        log.info("%s: %s", name, self.labels.task.written(trial.error))
        return trial
