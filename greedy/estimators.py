"""scikit-learn estimators. They train in this process, with no Prefect, MLflow or store."""

import logging
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.metrics import r2_score
from sklearn.utils import Tags, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_is_fitted, validate_data

from greedy_core.datasets.dataset import Dataset
from greedy_core.datasets.doubtful_labels import lone_negative
from greedy_core.errors import InputError
from greedy_core.features.array import ArrayCoding
from greedy_core.features.preprocess import Preprocessor
from greedy_core.features.schema import ColumnType
from greedy_core.features.steps import shape_of_array
from greedy_core.features.table import TableCoding
from greedy_core.finetune import fine_tune
from greedy_core.model import Model
from greedy_core.readers.in_memory import as_rows, is_records, is_table
from greedy_core.readers.notes import Notes
from greedy_core.readers.raw import Raw, find, in_chunks, in_numbered_order, is_sparse, no_column
from greedy_core.readers.reading import Reading
from greedy_core.readers.tables.lists import spread_lists
from greedy_core.spec import Spec, parse_spec
from greedy_core.stack import pretrain
from greedy_core.task import numbered
from greedy_core.task.base import Task
from greedy_core.task.labels import Labels
from greedy_core.task.multilabel import CUT_OFF, Multilabel
from greedy_core.task.regression import Regression
from greedy_core.training.session import Session

Layers = Sequence[int | Mapping[str, Any]]
Tuner = str | Mapping[str, Any]
Types = Mapping[str, ColumnType] | None
Seed = int | np.random.RandomState | None

log = logging.getLogger("greedy")


class _Greedy(BaseEstimator):
    layers: Layers
    column_types: Types
    random_state: Seed
    _optional_keys: tuple[Any, ...] = ()  # those that some of the training records left out, to mean a gap

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def _fit(self, raw: Raw, finetune: Tuner | None, labels: Labels | None = None) -> Self:
        spec = parse_spec(
            {
                "name": "estimator",
                "seed": int(check_random_state(self.random_state).randint(2**31)),
                "data": {"train": "X", "types": dict(self.column_types or {})},
                "layers": [
                    dict(layer) if isinstance(layer, Mapping) else {"kind": "autoencoder", "units": int(layer)}
                    for layer in self.layers
                ],
                "finetune": {"kind": finetune} if isinstance(finetune, str) else finetune,
            }
        )
        if isinstance(raw, pd.DataFrame):
            ignored = {find(raw.columns, name) for name in spec.data.ignored}
            raw = spread_lists(raw, {}, wanted=lambda name: name not in ignored)
        notes = Notes()
        preprocessor = _fit_preprocessor(raw, spec, notes).with_series_of(in_chunks(raw))
        features = torch.cat([torch.from_numpy(preprocessor.transform(chunk, notes)) for chunk in in_chunks(raw)])
        self.notes_ = list(notes)
        data = Dataset.of(features, preprocessor.layout)
        session = Session()
        if spec.finetune:
            spec.finetune.check(labels)
        layers = spec.resolved_layers(data.layout, data.rows, 0 if labels is None else len(labels.known))
        stack = pretrain(layers, data, seed=spec.seed, labels=labels, session=session)
        tuned = None
        if spec.finetune:
            tuned = fine_tune(spec.finetune, stack, data, labels, seed=spec.seed, session=session)
        self.model_ = Model(preprocessor, stack, tuned, labels.task if labels else None)
        for warning in session.warnings:
            warnings.warn(warning, stacklevel=3)
        return self

    def _rows(self, X: Any, *, fitting: bool = False) -> Raw:
        """A DataFrame stays one, since its columns have names and types of their own."""
        if fitting:
            self._optional_keys = _keys_that_some_lack(X) if is_records(X) else ()
        else:
            check_is_fitted(self, "model_")
            if self._optional_keys and is_records(X):
                X = [{**dict.fromkeys(self._optional_keys), **record} for record in X]
            if self.model_.preprocessor.coding.kind == "table" or is_table(X):
                return self.model_.preprocessor.rows(X)
        if is_table(X):
            X = as_rows(X)
            if self.column_types or not _is_plain_array(X):
                return validate_data(self, X, skip_check_array=True)
            X = in_numbered_order(X)
        return self._array(X, fitting)

    def _array(self, X: Any, fitting: bool) -> Raw:
        """scikit-learn checks and counts the values of flat rows. Shaped rows, such as images, keep their shape."""
        X = np.asarray(X) if isinstance(X, list | tuple) and len(X) and np.ndim(X[0]) > 1 else X
        shape: tuple[int, ...] = getattr(X, "shape", ())
        if len(shape) > 2:
            return self._array(np.asarray(X).reshape(shape[0], -1), fitting).reshape(shape)
        return validate_data(self, X, reset=fitting, accept_sparse="csr", ensure_all_finite=False)

    def _apply(self, method: str, X: Any) -> pd.DataFrame:
        rows = self._rows(X)
        if not np.shape(rows) or not np.shape(rows)[0]:
            raise InputError("X has no rows.")
        chunks = in_chunks(rows)
        notes = Notes()
        model = self.model_.on_best_device()
        answers = pd.concat([getattr(model, method)(chunk, notes=notes) for chunk in chunks])
        for note in notes:
            log.warning("%s", note)
        return answers


class GreedyTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Greedy):
    """Pretrains a stack on X, and transforms rows into its top layer's features.

    layers: a number of units for a denoising autoencoder, or a layer as in a spec.
    finetune: None, or "autoencoder" to unroll the stack and tune its reconstructions.
    column_types: for a DataFrame, as `data.types` in a spec.
    """

    def __init__(
        self,
        layers: Layers = (256, 256),
        *,
        finetune: Tuner | None = None,
        column_types: Types = None,
        random_state: Seed = None,
    ) -> None:
        self.layers = layers
        self.finetune = finetune
        self.column_types = column_types
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        self._fit(self._rows(X, fitting=True), self.finetune)
        top = self.model_.stack.top
        self._n_features_out = (top.output_layout if top else self.model_.preprocessor.layout).width
        return self

    def transform(self, X: Any) -> np.ndarray:
        return self._apply("embed", X).to_numpy(copy=True)


class GreedyClassifier(ClassifierMixin, _Greedy):
    """Pretrains on every row of X, then fine-tunes on those whose label is not None, NaN or `missing_label`.

    layers, column_types: as for GreedyTransformer.
    finetune: a fine-tuner's kind, or its settings as in a spec.
    missing_label: one more way to write "no label", such as scikit-learn's −1. NaN says that there is no other.

    For tags, y has a column of 0 and 1 for each, and a row with no label is all NaN or all `missing_label`.
    """

    def __init__(
        self,
        layers: Layers = (256, 256),
        *,
        finetune: Tuner = "backprop",
        missing_label: object = None,
        column_types: Types = None,
        random_state: Seed = None,
    ) -> None:
        self.layers = layers
        self.finetune = finetune
        self.column_types = column_types
        self.random_state = random_state
        self.missing_label = missing_label

    def fit(self, X: Any, y: Any) -> Self:
        raw = self._rows(X, fitting=True)
        if _has_flags(y):
            flags, known = _flags(raw, y, self.missing_label)
            self.classes_ = np.arange(flags.shape[1])
            task = Multilabel(tags=list(map(str, self.classes_)))
            values = task.values_of(map(str, np.flatnonzero(row)) for row in flags)
            return self._fit(raw, self.finetune, _spread(values, known, task))
        y, known = _labelled(self, raw, y, self.missing_label)
        check_classification_targets(y)
        if self.missing_label is None:
            _refuse_lone_negative(y, allowed=0)
        self.classes_, indices = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y holds one class, which leaves nothing to learn. Label rows of another.")
        return self._fit(raw, self.finetune, _spread(indices, known, numbered(len(self.classes_))))

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._apply("predict", X).drop(columns="prediction").to_numpy(copy=True)

    def predict(self, X: Any) -> np.ndarray:
        probabilities = self.predict_proba(X)
        if isinstance(self.model_.target, Multilabel):
            return (probabilities >= CUT_OFF).astype(int)
        return self.classes_[probabilities.argmax(axis=1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the labelled rows, so that a search can run on partly labelled data.

        For tags, it is the share of those rows whose tags are all right.
        """
        y, known = _flags(X, y, self.missing_label) if _has_flags(y) else _labelled(self, X, y, self.missing_label)
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        is_right = (self.predict(X)[known] == y).reshape(len(y), -1).all(axis=1)
        return float(np.average(is_right, weights=weights))


class GreedyRegressor(RegressorMixin, _Greedy):
    """Pretrains on every row of X, then fine-tunes on those whose target is not NaN. Options as GreedyClassifier's."""

    missing_label: object = None  # for those that were pickled without one

    def __init__(
        self,
        layers: Layers = (256, 256),
        *,
        finetune: Tuner = "backprop",
        missing_label: object = None,
        column_types: Types = None,
        random_state: Seed = None,
    ) -> None:
        self.layers = layers
        self.finetune = finetune
        self.missing_label = missing_label
        self.column_types = column_types
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        raw = self._rows(X, fitting=True)
        y, known = _labelled(self, raw, y, self.missing_label)
        y = y.astype(np.float64)
        if self.missing_label is None:
            _refuse_lone_negative(y, allowed=1)  # among measurements, a single −1 is just the lowest
        target = Regression(mean=y.mean(), scale=y.std() or 1)
        return self._fit(raw, self.finetune, _spread((y - target.mean) / target.scale, known, target))

    def predict(self, X: Any) -> np.ndarray:
        return self._apply("predict", X)["prediction"].to_numpy(copy=True)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on the labelled rows."""
        y, known = _labelled(self, X, y, self.missing_label)
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(r2_score(y, self.predict(X)[known], sample_weight=weights))


def _keys_that_some_lack(records: Sequence[Mapping[Any, Any]]) -> tuple[Any, ...]:
    uses = Counter(key for record in records for key in record)
    return tuple(key for key, count in uses.items() if count < len(records))


def _is_plain_array(frame: pd.DataFrame) -> bool:
    return frame.columns.dtype.kind == "i" and all(dtype.kind in "iuf" for dtype in frame.dtypes)


def _refuse_lone_negative(y: np.ndarray, allowed: int) -> None:
    """Refuse a number such as −1, which may mean "no label", if more than `allowed` rows hold it."""
    negative = lone_negative(y) if y.dtype.kind in "if" else None
    count = np.count_nonzero(y == negative)
    if count > allowed:
        raise InputError(
            f'{count:,} of y\'s {len(y):,} labels are {negative:g}, the only negative one. If that means "no label", '
            f"pass missing_label={negative:g}. If it is a real label, pass missing_label=numpy.nan."
        )


def _fit_preprocessor(raw: Raw, spec: Spec, notes: Notes) -> Preprocessor:
    types = spec.data.types
    if not isinstance(raw, pd.DataFrame):
        if types:
            raise InputError("column_types names the columns of a DataFrame, but X is an array. Pass a DataFrame.")
        is_series = any(layer.kind == "multiscale" for layer in spec.layers[:1])
        shape = (shape_of_array(raw) or (*raw.shape[1:], 1)[:2]) if is_series else None
        return Preprocessor(coding=ArrayCoding.fit(in_chunks(raw), notes, declared=shape, is_series=is_series))
    for name in types:
        if find(raw.columns, name) is None:
            raise no_column("X", name, "column_types", raw.columns)
    return Preprocessor(coding=TableCoding.fit(raw, Reading(), types, notes))


def _labelled(estimator: BaseEstimator, X: Any, y: Any, missing: object = None) -> tuple[np.ndarray, np.ndarray]:
    """The labels that are given, and a mask of their rows."""
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    # numpy would turn the NaN or the −1 in a list of text into text.
    y = column_or_1d(np.array(y, object) if isinstance(y, list | tuple) else y, warn=True)
    check_consistent_length(as_rows(X) if is_table(X) else X, y)
    known = ~pd.isna(y)
    known[known] = y[known] != missing
    if not known.any():
        raise ValueError("No row has a label: all of y is missing or NaN.")
    given = pd.Series(y[known]).infer_objects().to_numpy() if y.dtype == object else y[known]
    assert_all_finite(given, input_name="y")
    return given, known


def _has_flags(y: Any) -> bool:
    shape = y.shape if hasattr(y, "shape") else np.asarray(y, object).shape
    return len(shape) == 2 and shape[1] > 1


def _flags(X: Any, y: Any, missing: object) -> tuple[np.ndarray, np.ndarray]:
    """The flags of the labelled rows, and a mask of those rows."""
    table = pd.DataFrame(y.toarray() if is_sparse(y) else y)
    check_consistent_length(as_rows(X) if is_table(X) else X, table)
    known = ~(table.isna() | table.isin([missing])).all(axis=1).to_numpy()
    if not known.any() or not table[known].isin([0, 1]).all(axis=None):
        raise ValueError(
            "y has several columns, so it holds tags. Give each row a 0 or a 1 in all of them, or in none."
        )
    return table[known].to_numpy(int), known


def _spread(values: np.ndarray, known: np.ndarray, task: Task) -> Labels:
    every = np.full(len(known), np.nan, np.float32)
    every[known] = values
    return Labels(torch.from_numpy(every), task)
