"""Registering a model once, with all that later runs and predictions need to know of it."""

import json
from dataclasses import replace
from importlib.metadata import version as release
from pathlib import Path

import numpy as np
from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run

from greedy_core.answers.coverage import Calibration
from greedy_core.datasets.prepare import Prepared
from greedy_core.datasets.spent import SpentLabels
from greedy_core.errors import InputError
from greedy_core.model import Model
from greedy_core.readers.sound import clips as audio
from greedy_core.spec import Spec
from greedy_infra.pyfunc import code_digest, pack
from greedy_infra.registry import Version
from greedy_infra.retry import ServiceError
from greedy_infra.services import Services
from greedy_infra.store import Store, digest_of, tree_of
from greedy_infra.tracking import Run

from ..scoring.assemble import assemble
from ..scoring.scores import honest_scores, out_of_fold_table
from ..stored.data import open_prepared
from ..stored.records import Parts, ReportRecord
from .evidence import EVIDENCE_TAG, evidence_of, has_evidence, keep_evidence
from .registered import FILES_TAG, SPENT_LABELS, TRAINED_ROWS, load_model, spent_labels, trained_rows

OUT_OF_FOLD = "out_of_fold.parquet"


@task(name="register", cache_policy=NO_CACHE, persist_result=False)
def register(
    services: Services, spec: Spec, parts: Parts, report: ReportRecord, run_id: str, base: str | None = None
) -> Version:
    """Register the model under the spec's name, unless it is there. `base` is the version that it started from."""
    store = services.store
    registry = services.registry
    model = assemble(store, parts)
    with store.scratch() as scratch:
        model.save(scratch / "model")
        identity = _identity(scratch / "model", spec, parts)
        version = registry.find(spec.name, identity)
        if version and not has_evidence(store, version):
            registry.tag(version, EVIDENCE_TAG, _record_evidence(services, spec, parts, base))
        if version and _opens(services, version):
            return registry.resolve(version.uri)

        _record_rows(services, model, open_prepared(store, parts.data), base, scratch / "artifacts")
        _record_scores(store, parts, model, scratch)
        files = digest_of(tree_of(scratch / "model").files)
        # A version whose files were damaged gets them back.
        owner = Run(services.tracker, version.run_id if version else run_id)
        _upload(model, scratch, open_prepared(store, parts.data), owner)

    tags = {FILES_TAG: files}
    if not version:
        tags |= _lineage(store, parts, report, base) | {EVIDENCE_TAG: _record_evidence(services, spec, parts, base)}
    with registry.changing(spec.name):
        if version:
            registry.tag(version, FILES_TAG, files)
            return registry.resolve(version.uri)
        _stop_if_cancelled()
        return registry.add(spec.name, identity, Run(services.tracker, run_id), tags)


def _identity(saved: Path, spec: Spec, parts: Parts) -> str:
    """What makes a version new: its weights, its training rows, or a choice of other folds to score it."""
    chosen_folds = spec.data.model_dump(include={"folds"}, exclude_defaults=True).values()
    return digest_of([digest_of(tree_of(saved).files), parts.data.digest, *chosen_folds])


def _record_scores(store: Store, parts: Parts, model: Model, scratch: Path) -> None:
    """Save the model's calibration with its weights, and any out-of-fold predictions among its artifacts."""
    scores = honest_scores(store, parts, model)
    if scores is not None:
        Calibration.of(scores.task, scores.outputs, scores.truth).save(scratch / "model")
    if parts.folds:
        table = out_of_fold_table(store, parts.folds, open_prepared(store, parts.data))
        table.to_parquet(scratch / "artifacts" / OUT_OF_FOLD)


def _record_evidence(services: Services, spec: Spec, parts: Parts, base: str | None) -> str:
    evidence = evidence_of(services.store, parts)
    if base and not spec.warm_start:  # its layers are the base's, and so are the rows that trained them
        evidence = replace(
            evidence, rows=max(evidence.rows, len(trained_rows(services, services.registry.resolve(base))))
        )
    return keep_evidence(services.store, evidence)


def _record_rows(services: Services, model: Model, prepared: Prepared, base: str | None, folder: Path) -> None:
    """Save which rows shaped the model, and whose labels did, so that later scores can leave them out."""
    rows = prepared.train_hashes()
    spent = prepared.as_normal() if model.raises_alarms else prepared.spent_labels()
    if base:
        earlier = services.registry.resolve(base)
        earlier_rows = trained_rows(services, earlier)
        rows = np.union1d(rows, earlier_rows)
        # Of the base's labels, only those that trained its layers are still in the model.
        if spent and any(layer.settings.needs_labels for layer in model.stack.layers):
            spent = spent.union(spent_labels(services, earlier) or SpentLabels(earlier_rows))
    folder.mkdir()
    np.save(folder / TRAINED_ROWS, rows)
    if spent:
        spent.save(folder / SPENT_LABELS)


def _upload(model: Model, scratch: Path, prepared: Prepared, run: Run) -> None:
    """Pack the model saved in scratch/model, and log it if it loads and answers as a user's code would have it."""
    import mlflow.pyfunc

    artifacts = scratch / "artifacts"
    embedding = model.stack.embedding
    needs = embedding.settings.requirements if embedding else ()
    if model.preprocessor.clips:
        needs = (*needs, *audio.LIBRARIES)
    pack(scratch / "model", artifacts / "model", method=model.main_method, needs=needs)
    answers = mlflow.pyfunc.load_model(str(artifacts / "model")).predict(prepared.example())
    if not np.isfinite(answers["anomaly" if model.raises_alarms else answers.columns[-1]].to_numpy(float)).all():
        raise InputError("The model's outputs aren't finite, so it wasn't registered.\nLower the learning rates.")
    run.attach(artifacts)


def _opens(services: Services, version: Version) -> bool:
    try:
        load_model(services, version)
    except ServiceError:
        return False
    return True


def _lineage(store: Store, parts: Parts, report: ReportRecord, base: str | None) -> dict[str, str]:
    tags = {
        "layers": json.dumps(parts.encoders),
        "tuned": parts.tuned and parts.tuned.weights.digest,
        "folds": parts.folds and parts.folds.weights.digest,
        "detector": parts.detector and parts.detector.weights.digest,
        "data": parts.data.digest,
        "labels": parts.data.labels_digest,
        "report": store.uri(report.page),
        "metrics": json.dumps(report.metrics),
        "code": f"{release('greedy-pretrain')}+{code_digest()}",
        "flow_run_id": flow_run.id,
        "base": base,
    }
    return {f"greedy.{name}": str(value) for name, value in tags.items() if value}


def _stop_if_cancelled() -> None:
    """A cancellation takes seconds to reach a process, and must not lose the race with its last step."""
    from prefect import get_client
    from prefect.exceptions import CancelledRun

    with get_client(sync_client=True) as client:
        state = client.read_flow_run(flow_run.id).state
    if state and (state.is_cancelling() or state.is_cancelled()):
        raise CancelledRun("The run was cancelled, so nothing was registered.")
