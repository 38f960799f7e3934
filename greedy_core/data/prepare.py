"""From a spec's files to features and labels, in three passes of bounded memory: split, fit, transform."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ..errors import InputError
from .array import ArrayCoding
from .dataset import Dataset
from .files import locate_in
from .header import Expected
from .leaks import leak_notes
from .prepared import Manifest, Prepared
from .preprocess import Preprocessor
from .raw import Raw, chunk_rows, find, no_column, take
from .read import Labelled, source_for
from .source import Source
from .spec import DataSpec
from .split import draw_labels, held_out, mix, row_hashes
from .table import TableCoding
from .target import Target, infer_task, label_cells
from .write import save_raw

__all__ = ["Prepared", "prepare"]

FIT_CELLS = 5_000_000  # a table's preprocessing is fitted on a sample of about this size
SAMPLE_ROWS = 2_000


def prepare(
    spec: DataSpec,
    folder: Path,
    *,
    seed: int,
    locate: Callable[[str], list[Path]] | None = None,
    fitted: Preprocessor | None = None,
) -> Prepared:
    """Write the data into `folder`. `locate` turns a setting into local files; `fitted` is a model's preprocessing."""
    locate = locate or partial(locate_in, spec.root)
    paths = {setting: locate(location) for setting, location in spec.locations().items()}
    folder.mkdir(parents=True, exist_ok=True)
    notes: list[str] = []

    train = Rows(open_source(paths["train"], spec, fitted), paths.get("labels"), spec, notes)
    train.check_names()
    held = held_out(train.hashes, 0 if spec.test else spec.test_fraction, notes)
    preprocessor = _reuse(fitted, train) if fitted else train.fit(~held, notes)
    target = None if train.labels is None else _write_labels(train, ~held, seed, folder, notes)
    digest = _write_features(train.chunks(~held), preprocessor, folder / "train")
    np.save(folder / "train.hashes.npy", np.sort(train.hashes[~held]))
    save_raw(train.sample(~held, min(SAMPLE_ROWS, chunk_rows(train.width))), folder, "sample")

    test = train
    if spec.test:
        test = Rows(source_for(paths["test"], preprocessor), paths.get("test_labels"), spec, notes, target)
        held = np.ones(len(test.hashes), bool)
        if (repeats := np.isin(test.hashes, train.hashes).mean()) > 0.05:
            notes.append(f"{repeats:.0%} of the test rows are also training rows, so the test score may flatter.")
    test_digest = _write_test(test, held, preprocessor, target, folder, notes) if held.any() else None

    prepared = Prepared(folder, preprocessor, target, digest, test_digest, notes)
    if prepared.labels and preprocessor.coding.kind == "table":
        notes += leak_notes(preprocessor.coding, prepared.train, prepared.labels)
    manifest = Manifest(preprocessor=preprocessor, target=target, digest=digest, test_digest=test_digest, notes=notes)
    (folder / "prepared.json").write_text(manifest.model_dump_json(), encoding="utf-8")
    return prepared


def open_source(paths: list[Path], spec: DataSpec, fitted: Preprocessor | None = None) -> Source:
    names = [*filter(None, [spec.target, spec.id]), *spec.types, *(fitted.columns if fitted else [])]
    columns = spec.columns or (fitted.reading.columns if fitted else None)
    expected = Expected(names, columns, spec.target or (fitted.target if fitted else None))
    return Source(paths, spec.reading, expected, fitted.layout.image if fitted else None)


class Rows:
    """A source after one pass over it, which keeps a hash and a label for each row."""

    def __init__(
        self,
        source: Source,
        label_paths: list[Path] | None,
        spec: DataSpec,
        notes: list[str],
        target: Target | None = None,
    ) -> None:
        self.source, self.spec = source, spec
        self.names: dict[str, None] = {}
        self.headerless = False
        left_out = [*filter(None, [spec.target]), *(name for name, kind in spec.types.items() if kind == "ignore")]
        chunks = Labelled(source, label_paths, spec.id, spec.target, target.classes if target else ())
        hashes, labels = [], []
        for raw, found in chunks:
            hashes.append(row_hashes(raw, spec.reading, spec.id, left_out))
            labels.append(None if found is None else found.copy(deep=True))  # a view would keep its whole chunk
            self.width = int(np.prod(raw.shape[1:]))
            if isinstance(raw, pd.DataFrame):
                self.names |= dict.fromkeys(raw.columns)
                self.headerless |= raw.attrs.get("headerless", False)
        notes += chunks.notes
        self.hashes = np.concatenate(hashes)
        self.labels = _joined(labels, hashes, source.name)

    def check_names(self) -> None:
        spec, target = self.spec, None if self.spec.labels else self.spec.target
        named = [("data.target", target), ("data.id", spec.id), *(("data.types", name) for name in spec.types)]
        for setting, name in named:
            if name is not None and not self.names:
                raise InputError(
                    f"{self.source.name} is not a table, so it has no column for {setting}. Remove that setting; "
                    "the labels of an array go in a file, named in data.labels."
                )
            if name is not None and find(self.names, name) is None:
                raise no_column(self.source.name, name, setting, self.names)

    def chunks(self, mask: np.ndarray) -> Iterator[Raw]:
        first = 0
        for raw in self.source:
            chosen, first = mask[first : first + raw.shape[0]], first + raw.shape[0]
            if chosen.any():
                yield raw if chosen.all() else take(raw, np.flatnonzero(chosen))
        if first != len(mask):
            raise InputError(f"{self.source.name} changed while it was being read. Run again once it is complete.")

    def sample(self, mask: np.ndarray, size: int) -> Raw:
        """Up to `size` of the masked rows, from all over. Which ones does not depend on the other rows."""
        rows = np.flatnonzero(mask)
        chosen = np.zeros_like(mask)
        chosen[rows[np.argsort(mix(np.arange(len(rows), dtype=np.uint64)))[:size]]] = True
        chunks = list(self.chunks(chosen))
        if self.names:
            return pd.concat(chunks)
        if isinstance(chunks[0], np.ndarray):
            return np.concatenate(chunks)
        from scipy import sparse

        return sparse.vstack(chunks)

    def fit(self, mask: np.ndarray, notes: list[str]) -> Preprocessor:
        spec, reading = self.spec, self.spec.reading
        if not self.names:
            return Preprocessor(coding=ArrayCoding.fit(self.chunks(mask), notes), reading=reading)
        if self.headerless and not spec.columns:
            reading = reading.model_copy(update={"columns": tuple(self.names)})
            notes.append(f"{self.source.name} has no header row, so its columns are numbered: column_1, column_2, …")
        id_column, target = find(self.names, spec.id), find(self.names, spec.target)
        sample = self.sample(mask, max(1_000, FIT_CELLS // self.width)).drop(columns=[target], errors="ignore")
        types = spec.types | ({id_column: "ignore"} if id_column else {})
        coding = TableCoding.fit(sample, reading, types, notes)
        return Preprocessor(coding=coding, reading=reading, id=id_column, target=target or spec.target)


def _joined(labels: list[pd.Series | None], hashes: list[np.ndarray], file: str) -> pd.Series | None:
    """One series, with gaps for the files that have no target column."""
    if (first := next((part for part in labels if part is not None), None)) is None:
        return None
    parts = [first[:0].reindex(range(len(h))) if part is None else part for part, h in zip(labels, hashes, strict=True)]
    joined = pd.concat(parts)
    joined.attrs.setdefault("file", file)
    return joined


def _reuse(fitted: Preprocessor, train: Rows) -> Preprocessor:
    target = find(train.names, train.spec.target) or train.spec.target
    if find(fitted.columns, target):
        raise InputError(
            f'The model reads the column "{target}" as a feature, so it can\'t be the target. Pretrain with that '
            "column as data.target, or with the type ignore in data.types."
        )
    id_column = find(train.names, train.spec.id) or fitted.id
    return fitted.model_copy(update={"target": target or fitted.target, "id": id_column})


def _write_labels(train: Rows, mask: np.ndarray, seed: int, folder: Path, notes: list[str]) -> Target:
    spec, labels = train.spec, take(train.labels, np.flatnonzero(mask))
    cells = label_cells(labels, spec.reading)
    task = spec.task or ("classification" if labels.name == "folder" and not train.names else infer_task(cells))
    target = Target.fit(labels, task, spec.reading)
    if not spec.task and train.names and cells.plain is not None:
        notes.append(f"The target holds numbers, and the task is taken to be {task}. data.task says otherwise.")
    encoded = target.encode(labels)
    if spec.label_budget and spec.label_budget > (known := len(encoded.known)):
        notes.append(f"data.label_budget is {spec.label_budget:,}, but only {known:,} training rows have labels.")
    elif spec.label_budget:
        encoded = draw_labels(encoded, spec.label_budget, seed)
        if task == "regression":  # its scale must come from the labels that are spent
            spent = take(labels, encoded.known.numpy())
            target = Target.fit(spent, task, spec.reading)
            encoded.values[encoded.known] = target.encode(spent).values
    np.save(folder / "train.labels.npy", encoded.values.numpy())
    return target


def _write_features(chunks: Iterable[Raw], preprocessor: Preprocessor, folder: Path) -> str:
    """Return their digest. A layer sees nothing of the preprocessing but the features and their layout."""
    digest = hashlib.sha256(preprocessor.layout.model_dump_json(exclude={"span"}).encode())

    def features() -> Iterator[np.ndarray]:
        for raw in chunks:
            size = chunk_rows(preprocessor.layout.width)  # categories can make rows far wider than they were
            for first in range(0, raw.shape[0], size):
                digest.update(block := np.ascontiguousarray(preprocessor.transform(raw[first : first + size])))
                yield block

    Dataset.write(features(), preprocessor.layout, folder)
    return digest.hexdigest()


def _write_test(
    test: Rows, mask: np.ndarray, preprocessor: Preprocessor, target: Target | None, folder: Path, notes: list[str]
) -> str:
    hashes = test.hashes[mask]
    labels = None if test.labels is None else take(test.labels, np.flatnonzero(mask))

    def saved() -> Iterator[Raw]:
        first = 0
        for part, raw in enumerate(test.chunks(mask)):
            yield raw
            rows, first = np.arange(first, first + raw.shape[0]), first + raw.shape[0]
            save_raw(raw, folder / "held_out", f"{part:06}.rows")
            save_raw(hashes[rows], folder / "held_out", f"{part:06}.hashes")
            if labels is not None:
                save_raw(take(labels, rows), folder / "held_out", f"{part:06}.labels")

    digest = _write_features(saved(), preprocessor, folder / "test")
    encoded = None
    if target and labels is not None:
        encoded = target.encode(labels, notes, strict=test.spec.test is not None)
    if encoded is None or not len(encoded.known):
        notes += ["No test row has a label, so the predictions are not scored."] * (target is not None)
        return digest
    np.save(folder / "test.labels.npy", values := encoded.values.numpy())
    return hashlib.sha256(digest.encode() + values.tobytes()).hexdigest()
