"""A model put together from the store, and how it scores."""

import threading

from prefect import task
from prefect.cache_policies import NO_CACHE

from greedy_core.anomaly.detector import Detector
from greedy_core.evaluation.metrics import evaluate, labelled_batches, test_metrics
from greedy_core.model import Model
from greedy_core.report import layer_pictures, run_report
from greedy_core.spec import Spec
from greedy_core.training.session import Epoch
from greedy_infra.pyfunc import code_digest
from greedy_infra.store import Store, digest_of
from greedy_infra.tracking import Run

from ..stored.data import open_prepared, validation_rows
from ..stored.records import Parts, ReportRecord, StoredRows
from ..stored.weights import load_stack, load_tuned, tuner_of
from .folds import out_of_fold
from .scores import cross_validation_metrics

_drawing = threading.Lock()  # matplotlib is not safe in threads, and a sweep has many


def assemble(store: Store, parts: Parts) -> Model:
    prepared = open_prepared(store, parts.data)
    stack = load_stack(store, parts.encoders)
    preprocessor = prepared.preprocessor
    detector = None
    if parts.detector:
        detector = Detector.from_bytes(store.get(parts.detector.weights), stack, preprocessor.layout)
    if parts.tuned is None:
        raises_alarms = prepared.target and prepared.target.raises_alarms
        return Model(preprocessor, stack, target=prepared.target if raises_alarms else None, detector=detector)
    tuned = load_tuned(store, tuner_of(parts.tuned), stack, parts.tuned.weights, prepared.target)
    return Model(preprocessor, stack, tuned, prepared.target if tuned.predicts else None, detector=detector)


def log_pictures(store: Store, rows: StoredRows, run: Run) -> None:
    """Attach to the run the pictures of the top layer that these rows come out of."""
    with _drawing:
        pictures = layer_pictures(load_stack(store, rows.encoders), open_prepared(store, rows.data))
    run.attach_files({f"{name.removesuffix('.png')}.png": picture for name, picture in pictures.items()})


@task(name="assess", cache_policy=NO_CACHE, persist_result=False)
def assess(store: Store, spec: Spec, parts: Parts, notes: list[str]) -> ReportRecord:
    """Score the model on its test rows and its folds, and store its report."""
    prepared = open_prepared(store, parts.data)
    key = digest_of([spec.model_dump(mode="json"), parts.data.key, parts.weights, notes, code_digest()])
    record = store.find(ReportRecord, key)
    if record and store.has(record.page):
        return record

    histories: dict[str, list[Epoch]] = {}
    for trained in parts.trained:
        for epoch in map(Epoch.model_validate, trained.history):
            histories.setdefault(epoch.stage, []).append(epoch)
    model = assemble(store, parts)
    metrics = test_metrics(model, prepared) | cross_validation_metrics(store, parts)
    folds = out_of_fold(store, parts.folds) if parts.folds else None
    page = run_report(spec, model, prepared, histories, metrics, notes, folds)
    return store.replace(key, ReportRecord(page=store.put(page.encode(), ".html"), metrics=metrics))


@task(name="validate", cache_policy=NO_CACHE, persist_result=False)
def validate(store: Store, parts: Parts) -> dict[str, float]:
    """Score the model on the rows that a sweep kept back."""
    rows = validation_rows(store, parts.data)
    metrics = evaluate(assemble(store, parts), labelled_batches(rows.features, rows.labels))
    return {f"validation_{name}": value for name, value in metrics.items()}
