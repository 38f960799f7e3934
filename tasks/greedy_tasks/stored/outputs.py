"""The training rows as a layer outputs them. The store keeps them, and they are rebuilt if it has let them go."""

from contextlib import suppress

from greedy_core.datasets.dataset import Dataset
from greedy_core.stack import transform
from greedy_infra.store import Damaged, Store, Tree

from .data import training_rows
from .hub_codes import store_new_codes
from .records import DatasetRecord, StoredRows
from .weights import load_stack


def stored_files(store: Store, rows: StoredRows) -> Tree | None:
    """The files that hold these rows, if they are all in the store."""
    record = store.find(DatasetRecord, rows.key)
    return record.files if record and store.has(record.files) else None


def open_rows(store: Store, rows: StoredRows) -> Dataset:
    """Open these rows. If the store lacks them, they are made from the rows below and stored."""
    top = load_stack(store, rows.encoders[-1:]).top
    if top is None:
        return training_rows(store, rows.data).features
    with store.bucket.lock(rows.key):
        with suppress(Damaged):
            if files := stored_files(store, rows):
                return Dataset.open(store.get_tree(files), top.output_layout)
        top = store_new_codes(store, top, rows.data)
        with store.scratch() as scratch:
            transform(top, open_rows(store, rows.below), seed=rows.seed, folder=scratch / "shards")
            files = store.put_tree(scratch / "shards")
            store.replace(rows.key, DatasetRecord(files=files))
    return Dataset.open(store.get_tree(files), top.output_layout)
