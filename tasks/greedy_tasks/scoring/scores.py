"""A model's predictions for labels that it didn't learn from: those of its folds, or else those of its test rows."""

import pandas as pd

from greedy_core.datasets.prepare import Prepared
from greedy_core.evaluation.cross_validation import FEWEST_LABELS, MODEL
from greedy_core.evaluation.scored import Scored
from greedy_core.model import Model
from greedy_core.spec import Spec
from greedy_infra.store import Store

from ..stored.data import open_prepared
from ..stored.records import FoldsRecord, Parts
from .folds import Folding, has_test_score, out_of_fold

MOST_TEST_ROWS = 5000  # more would hardly move a quantile or a ruling, and a row may take milliseconds


def honest_scores(store: Store, parts: Parts, model: Model) -> Scored | None:
    """None if the model doesn't predict, or has neither folds nor labelled test rows."""
    prepared = open_prepared(store, parts.data)
    if not (model.predicts and model.tuned and prepared.labels):
        return None
    if parts.folds:
        return out_of_fold(store, parts.folds).scored(prepared.labels)
    if prepared.test is None or prepared.test_labels is None:
        return None
    known = prepared.test_labels.known
    rows = known[:: -(-len(known) // MOST_TEST_ROWS)]
    return Scored.of(prepared.test.outputs(model.tuned.predict, rows).numpy(), prepared.test_labels.subset(rows))


def cross_validation_metrics(store: Store, parts: Parts) -> dict[str, float]:
    prepared = open_prepared(store, parts.data)
    if not (parts.folds and prepared.labels):
        return {}
    return out_of_fold(store, parts.folds).metrics(prepared.labels)


def score_notes(store: Store, spec: Spec, parts: Parts) -> list[str]:
    """Say in words what the cross-validation found and how, or why a model that needs one has none."""
    prepared = open_prepared(store, parts.data)
    if not (spec.finetune and spec.finetune.can_predict and prepared.labels):
        return []
    if parts.folds:
        estimate = Folding.of(parts.folds).effort.describe(spec.finetune)
        return [out_of_fold(store, parts.folds).summary(prepared.labels, estimate)]
    if has_test_score(prepared):
        return []
    if spec.data.folds:
        return [f"Fewer than {FEWEST_LABELS} different rows have labels, so the model was not cross-validated."]
    return ["data.folds is 0, so the model was not cross-validated."]


def out_of_fold_table(store: Store, record: FoldsRecord, prepared: Prepared) -> pd.DataFrame:
    """Each scored row's position, fold, label, place in the files and dispute, and then what `predict` writes."""
    assert prepared.labels is not None and prepared.target is not None
    found = out_of_fold(store, record)
    labels = prepared.labels.subset(prepared.labels.known.new_tensor(found.rows))
    table = prepared.target.decode(found.outputs[MODEL])
    table.insert(0, "training_row", found.rows)
    table.insert(1, "fold", found.folds)
    table.insert(2, "label", prepared.target.decode(labels.targets.numpy())["prediction"])
    table.insert(3, "place", prepared.places(found.rows))
    scored = found.scored(prepared.labels)
    table.insert(4, "dispute", prepared.target.disputes(scored.outputs, scored.truth))
    return table
