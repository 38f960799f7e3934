"""A model put together from the store, and how it scores."""

import threading

from prefect import task
from prefect.cache_policies import NO_CACHE
from pydantic import TypeAdapter

from greedy_core.evaluation.metrics import evaluate, labelled_batches, test_metrics
from greedy_core.finetune import TunerSpec
from greedy_core.model import Model
from greedy_core.report import layer_pictures, run_report
from greedy_core.spec import Spec
from greedy_core.training.session import Epoch
from greedy_infra.pyfunc import code_digest
from greedy_infra.store import digest_of, open_store
from greedy_infra.tracking import Run

from .cache import load_stack, load_tuned
from .data import open_prepared, validation_rows
from .records import Data, Parts, ReportRecord

_drawing = threading.Lock()  # matplotlib is not safe in threads, and a sweep has many


def assemble(parts: Parts) -> Model:
    prepared, stack = open_prepared(parts.data), load_stack(parts.encoders)
    if parts.tuned is None:
        return Model(prepared.preprocessor, stack)
    settings = TypeAdapter(TunerSpec).validate_python(parts.tuned.inputs["settings"])
    tuned = load_tuned(settings, stack, parts.tuned.weights)
    return Model(prepared.preprocessor, stack, tuned, prepared.target if tuned.predicts else None)


def log_pictures(data: Data, encoders: tuple[str, ...], run: Run) -> None:
    with _drawing:
        pictures = layer_pictures(load_stack(encoders), open_prepared(data))
    run.attach_files({f"{name.removesuffix('.png')}.png": picture for name, picture in pictures.items()})


@task(name="assess", cache_policy=NO_CACHE, persist_result=False)
def assess(spec: Spec, parts: Parts) -> ReportRecord:
    """The scores on the test rows, and the report."""
    store, prepared = open_store(), open_prepared(parts.data)
    key = digest_of([spec.model_dump(mode="json"), parts.data.key, parts.weights, code_digest()])
    if (record := store.find(ReportRecord, key)) and store.has(record.page):
        return record
    model, histories = assemble(parts), dict[str, list[Epoch]]()
    for epoch in (Epoch.model_validate(epoch) for trained in parts.trained for epoch in trained.history):
        histories.setdefault(epoch.stage, []).append(epoch)
    metrics = test_metrics(model, prepared)
    page = run_report(spec, model, prepared, histories, metrics, [*prepared.notes, *parts.warnings])
    return store.replace(key, ReportRecord(page=store.put(page.encode(), ".html"), metrics=metrics))


@task(name="validate", cache_policy=NO_CACHE, persist_result=False)
def validate(parts: Parts) -> dict[str, float]:
    """The scores on the rows that a sweep kept back."""
    rows = validation_rows(parts.data)
    metrics = evaluate(assemble(parts), labelled_batches(rows.features, rows.labels))
    return {f"validation_{name}": value for name, value in metrics.items()}
