"""A spec's data: fetched, prepared once, and opened on any machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from greedy_core.datasets.dataset import Dataset
from greedy_core.datasets.folds import hold_out
from greedy_core.datasets.prepare import Prepared, prepare
from greedy_core.errors import InputError
from greedy_core.features.preprocess import Preprocessor
from greedy_core.spec import Spec
from greedy_core.task.labels import Labels
from greedy_core.task.regression import Regression
from greedy_infra.fetch import Fetcher
from greedy_infra.pyfunc import code_digest
from greedy_infra.store import Damaged, Store, digest_of

from .records import Data, DataRecord

VALIDATION_STRIDE = 5  # a sweep keeps back one in this many
MAX_VALIDATION_ROWS = 20_000
VALIDATION_VERSION = 2  # raise it when other rows would be kept back


@dataclass(frozen=True)
class Rows:
    features: Dataset
    labels: Labels | None

    def subset(self, rows: Tensor) -> "Rows":
        return Rows(self.features.subset(rows), self.labels and self.labels.subset(rows))


@contextmanager
def fetching(store: Store, root: str | None = None) -> Iterator[Fetcher]:
    """A fetcher whose downloads last as long as the block, and whose errors name the user's own locations."""
    with store.scratch() as folder:
        fetcher = Fetcher(store.settings, root, folder, store.downloads)
        try:
            yield fetcher
        except InputError as error:
            raise type(error)(fetcher.in_users_terms(str(error))) from None


def prepare_data(store: Store, spec: Spec, fitted: Preprocessor | None = None) -> Data:
    """Put the spec's data in the store, unless the same files were prepared in the same way before."""
    locations = spec.data.locations()
    with fetching(store, spec.data.root) as fetcher:
        key = digest_of(
            {
                "files": {setting: fetcher.contents(location) for setting, location in locations.items()},
                "settings": spec.data.model_dump(mode="json", exclude={"root", "folds", *locations}),
                "seed": spec.seed,
                "fitted": fitted and fitted.model_dump_json(),
                "code": code_digest(),
            }
        )
        try:
            prepared = _open(store, key)
        except Damaged:
            with store.scratch() as scratch:
                prepare(spec.data, scratch / "data", seed=spec.seed, locate=fetcher, fitted=fitted)
                store.replace(key, DataRecord(files=store.put_tree(scratch / "data")))
            prepared = _open(store, key)
    return Data(key=key, digest=prepared.digest, labels_digest=prepared.labels_digest)


def open_prepared(store: Store, data: Data) -> Prepared:
    return _open(store, data.key)


def hiding(data: Data, hidden: str) -> Data:
    """The same data with validation labels or rows kept back. Hiding labels leaves unsupervised layers' keys alone."""
    digest = digest_of([data.digest, hidden, VALIDATION_VERSION]) if hidden == "rows" else data.digest
    changes = {
        "hidden": hidden,
        "digest": digest,
        "labels_digest": digest_of([data.labels_digest, hidden, VALIDATION_VERSION]),
    }
    return Data.model_validate(data.model_dump() | changes)


def training_rows(store: Store, data: Data) -> Rows:
    prepared = open_prepared(store, data)
    whole = Rows(prepared.train, prepared.labels)
    if data.hidden is None:
        return whole
    kept = torch.ones(whole.features.rows, dtype=torch.bool)
    kept_back = _kept_back(data, whole, prepared.groups)
    kept[kept_back] = False
    if data.hidden == "labels" and whole.labels:
        return Rows(whole.features, whole.labels.without(kept_back))
    return whole.subset(kept.nonzero().flatten())


def validation_rows(store: Store, data: Data) -> Rows:
    prepared = open_prepared(store, data)
    whole = Rows(prepared.train, prepared.labels)
    return whole.subset(_kept_back(data, whole, prepared.groups))


def _kept_back(data: Data, whole: Rows, groups: Tensor | None) -> Tensor:
    """The positions of the rows that validate a sweep. They are the same on every call."""
    alike = Labels(torch.zeros(whole.features.rows), Regression(), groups)
    labels = whole.labels if whole.labels and data.hidden == "labels" else alike
    count = len(labels.known)
    if count < VALIDATION_STRIDE:
        raise InputError(f"{count} {data.hidden} are too few to keep some back for validation.\nAdd more.")
    held = hold_out(labels, min(count // VALIDATION_STRIDE, MAX_VALIDATION_ROWS), seed=0).held
    if not len(held):
        raise InputError(f"No whole group or recording can be kept back for validation.\nAdd {data.hidden} of more.")
    return held


def _open(store: Store, key: str) -> Prepared:
    record = store.find(DataRecord, key)
    if record is None:
        raise Damaged(f"The prepared data {key} is not in the store")
    return Prepared.open(store.get_tree(record.files))
