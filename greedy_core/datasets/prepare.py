"""From a spec's files to features and labels, in bounded memory: split, fit, transform. Each file is read once."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..features.preprocess import Preprocessor
from ..features.timeline import Timeline
from ..features.windows import Cut
from ..readers.files import data_files, locate_in
from ..readers.labels.class_folders import folder_for_testing
from ..readers.notes import Notes, spread_noting
from ..readers.raw import Raw, cells_in, chunk_rows, find, take
from ..readers.tables.cells import label_cells
from ..readers.write import save_raw
from ..spread import ahead
from ..task import fit_task
from ..task.anomaly import Anomaly
from ..task.base import Task
from ..task.labels import Labels
from .dataset import Dataset
from .groups import read_groups, read_test_groups
from .hidden_groups import hidden_group, values_of
from .labelled_features import LabelledFeatures
from .leaks import leak_notes
from .prepared import FEWEST_GROUPS, Manifest, Prepared
from .read import source_for
from .rows import Rows, training_rows
from .sample import Sample, blocks_of_time, choose_rows, most_rows
from .spec import DataSpec
from .spent import SpentLabels, feature_hashes
from .split import draw_labels, held_out, held_out_groups
from .windows import CUT

__all__ = ["Prepared", "prepare"]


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
    notes = Notes()

    if not spec.test and (held_folder := folder_for_testing(data_files(paths["train"], Notes()))):
        notes.append(f'The folder "{held_folder.name}" was held out for the test score.')
        paths["test"] = [held_folder]
        spec = spec.model_copy(update={"test": held_folder.name})
    train = training_rows(paths["train"], paths.get("labels"), spec, notes, fitted, paths.get("test", ()), folder)
    spec = train.spec
    groups = read_groups(train.source, paths.get("labels"), spec)
    if found_group := hidden_group(train):
        groups = values_of(found_group, train.source)
        notes.append(
            f'Rows that share a "{found_group}" are alike and share their label, so the scores are for new values of '
            f"it. Set data.group to it; or, if new rows will have the same values, give it the type category."
        )
    fraction = 0 if spec.test else spec.test_fraction
    held = held_out(train.hashes, fraction, notes) if groups is None else held_out_groups(groups, fraction, notes)
    preprocessor = _reuse(fitted, train) if fitted else train.fit(~held, notes)
    target: Task | None = Anomaly(reading=spec.reading) if spec.raises_alarms else None
    labels = None
    if train.has_labels(~held):
        target, labels = _write_labels(train, ~held, seed, folder, notes)
    coding = preprocessor.coding
    labelled = None
    if labels is not None and (coding.kind == "table" or coding.series):
        labelled = LabelledFeatures(labels, coding.layout.width)
    digest = _write_features(train.chunks(~held), preprocessor, folder / "train", notes, labelled)
    if groups is not None:
        digest = _write_groups(groups[~held], digest, folder)
    if preprocessor.sequence:
        _write_example(train, ~held, folder)
    if labels is not None:
        SpentLabels(train.hashes[~held][labels.known.numpy()], labelled.hashes if labelled else None).save(
            folder / "spent.npz"
        )
    np.save(folder / "train.hashes.npy", np.sort(train.hashes[~held]))
    train.places.save(~held, folder)
    _write_sample(train, ~held, groups, preprocessor, folder / "train")

    test = train
    test_groups = groups
    if spec.test:
        source = source_for(paths["test"], preprocessor)
        source.scratch = folder
        test = Rows(source, paths.get("test_labels"), spec, notes, target)
        held = np.ones(len(test.hashes), bool)
        if found_group and groups is not None:
            test_groups = values_of(found_group, test.source)
            _unlabel_known_groups(test, test_groups, groups, notes)
        elif groups is not None:
            test_groups = read_test_groups(groups, test.source, paths.get("test_labels"), spec, notes)
        repeats = np.isin(test.hashes, train.hashes).mean()
        if repeats > 0.05:
            notes.append(f"{repeats:.0%} of the test rows are also training rows, so the test score may flatter.")
    test_digest = None
    if held.any():
        test_digest = _write_test(test, held, preprocessor, target, folder, notes)
        _write_sample(test, held, test_groups, preprocessor, folder / "test")
    if test_groups is not None:
        np.save(folder / "test.groups.npy", test_groups[held].view(np.int64))

    prepared = Prepared(folder, preprocessor, target, digest, test_digest, list(notes))
    if labels and labelled and coding.kind == "table" and not (preprocessor.sequence or spec.raises_alarms):
        prepared.notes += leak_notes(coding, labelled.checked, labels)
    manifest = Manifest(
        preprocessor=preprocessor, target=target, digest=digest, test_digest=test_digest, notes=prepared.notes
    )
    (folder / "prepared.json").write_text(manifest.model_dump_json(), encoding="utf-8")
    return prepared


def _reuse(fitted: Preprocessor, train: Rows) -> Preprocessor:
    target = find(train.names, train.spec.target) or train.spec.target
    if find(fitted.columns, target, others=train.names):
        raise InputError(
            f'The model reads the column "{target}" as a feature, so it can\'t be the target. Pretrain with that '
            "column as data.target, or with the type ignore in data.types."
        )
    window = fitted.sequence and fitted.sequence.window
    if window != (train.spec.sequence and train.spec.sequence.window):
        takes = f"windows of {window} readings" if window else "single rows"
        raise InputError(f"The model takes {takes}. Set data.sequence as it was when the model was trained.")
    if find(fitted.columns, train.spec.group, others=train.names):
        raise InputError(
            f'The model reads the column "{train.spec.group}" as a feature, so it can\'t be the group. Pretrain with '
            "that column as data.group."
        )
    id_column = find(train.names, train.spec.id) or fitted.id
    sequence = fitted.sequence
    if sequence and train.spec.sequence:
        sequence = sequence.model_copy(update={"smooth": train.spec.sequence.smooth})
    return fitted.model_copy(update={"target": target or fitted.target, "id": id_column, "sequence": sequence})


def _write_labels(train: Rows, mask: np.ndarray, seed: int, folder: Path, notes: Notes) -> tuple[Task, Labels]:
    spec = train.spec
    labels = take(train.labels, np.flatnonzero(mask))
    target = train.task(labels)
    if not spec.task and train.names and label_cells(labels, spec.reading).plain is not None:
        notes.append(
            f"The target holds numbers, and the task is taken to be {target.name}. Set data.task if it is not."
        )
    encoded = target.encode(labels)
    target.check_labels(encoded, label_cells(labels, spec.reading))
    known = len(encoded.known)
    if spec.label_budget and spec.label_budget > known:
        notes.append(f"data.label_budget is {spec.label_budget:,}, but only {known:,} training rows have labels.")
    elif spec.label_budget:
        encoded = draw_labels(encoded, spec.label_budget, seed)
        spent = take(labels, encoded.known.numpy())
        target = fit_task(spent, target.name, spec.reading) if not target.choices else target  # a scale must be theirs
        encoded.values[encoded.known] = target.encode(spent).values
    np.save(folder / "train.labels.npy", encoded.values.numpy())
    return target, encoded


def _write_groups(groups: np.ndarray, digest: str, folder: Path) -> str:
    """Return the data's digest with the groups in it, since they choose the validation rows."""
    np.save(folder / "train.groups.npy", groups.view(np.int64))
    return hashlib.sha256(digest.encode() + groups.tobytes()).hexdigest()


def _write_example(train: Rows, mask: np.ndarray, folder: Path) -> None:
    """Keep one window's readings as they were written, to try a packed model on."""
    cut = Cut.load(folder / "train" / CUT)
    in_window = np.zeros_like(mask)
    in_window[np.flatnonzero(mask)[cut.rows_in(cut.lengths.argmax(axis=0, keepdims=True))]] = True
    save_raw(train.gathered(in_window), folder, "example")


def _write_sample(
    rows: Rows, mask: np.ndarray, groups: np.ndarray | None, preprocessor: Preprocessor, part: Path
) -> None:
    """Keep a sample of the masked rows, whose features are in the folder `part` and whose labels are beside it."""
    hashes = rows.hashes[mask]
    label_file = part.with_suffix(".labels.npy")
    labels = np.load(label_file) if label_file.exists() else np.full(len(hashes), np.nan, np.float32)
    width = max(rows.width, preprocessor.coding.layout.width)
    blocks = hashes
    most = most_rows(width)
    if preprocessor.sequence:
        blocks = blocks_of_time(Cut.load(part / CUT), hashes)
        most = most_rows(width, preprocessor.sequence.window)
    chosen, typical = choose_rows(blocks, ~np.isnan(labels), most)

    in_files = np.zeros_like(mask)
    in_files[mask] = chosen
    has_groups = groups is not None and len(np.unique(groups[mask])) >= FEWEST_GROUPS
    sample = Sample(
        raw=rows.gathered(in_files),
        positions=np.flatnonzero(chosen),
        hashes=hashes[chosen],
        groups=groups[in_files] if groups is not None and has_groups else blocks[chosen],
        labels=labels[chosen],
        typical=typical[chosen],
    )
    part.with_suffix(".sample.npz").write_bytes(sample.to_bytes())


def _write_features(
    chunks: Iterable[Raw],
    preprocessor: Preprocessor,
    folder: Path,
    notes: Notes,
    labelled: LabelledFeatures | None = None,
) -> str:
    """Return their digest. A layer sees nothing of the preprocessing but the features and their layout."""
    digest = hashlib.sha256(preprocessor.layout.model_dump_json(exclude={"span"}).encode())
    layout = preprocessor.coding.layout  # of a row, which for a sequence is one reading
    timeline = preprocessor.sequence and Timeline(preprocessor.sequence, preprocessor.reading)

    def parts() -> Iterator[Raw]:
        size = chunk_rows(layout.width)  # categories can make rows far wider than they were
        for raw in chunks:
            if timeline:
                timeline.add(raw)
            yield from (raw[first : first + size] for first in range(0, raw.shape[0], size))

    def features() -> Iterator[np.ndarray]:
        for block in spread_noting("encode", preprocessor.own_features, parts(), notes, cells_in):
            block = np.ascontiguousarray(block)
            digest.update(block.data)
            if labelled:
                labelled.add(block)
            yield block

    Dataset.write(ahead(features()), layout, folder)
    if timeline:
        cut = timeline.cut(notes)
        cut.save(folder / CUT)
        digest.update(cut.order.data)
        digest.update(cut.starts.data)
    return digest.hexdigest()


def _write_test(
    test: Rows, mask: np.ndarray, preprocessor: Preprocessor, target: Task | None, folder: Path, notes: Notes
) -> str:
    hashes = test.hashes[mask]
    labels = None if test.labels is None else take(test.labels, np.flatnonzero(mask))
    digest = _write_features(test.chunks(mask), preprocessor, folder / "test", notes)
    if target is None:
        return digest
    values = np.full(len(hashes), np.nan, np.float32)
    if labels is not None:
        values = target.encode(labels, notes, strict=test.spec.test is not None).values.numpy()
    if test.spec.test and not target.raises_alarms:  # a split never has the same row on both sides, but a test file may
        _unlabel_spent_rows(values, hashes, preprocessor, folder, notes)
    if np.isnan(values).all():
        if not target.raises_alarms:
            notes.append("No test row has a label, so the predictions are not scored.")
        return digest
    np.save(folder / "test.labels.npy", values)
    return hashlib.sha256(digest.encode() + values.tobytes()).hexdigest()


def _unlabel_known_groups(test: Rows, groups: np.ndarray | None, trained_on: np.ndarray, notes: Notes) -> None:
    if test.labels is not None and groups is not None:
        is_known = np.isin(groups, trained_on)
        notes.tally("Test rows of a group that also trains the model were left out of its score", is_known.sum())
        test.labels = test.labels.convert_dtypes().mask(is_known)


def _unlabel_spent_rows(
    labels: np.ndarray, hashes: np.ndarray, preprocessor: Preprocessor, folder: Path, notes: Notes
) -> None:
    test = Dataset.open(folder / "test", preprocessor.coding.layout)
    trained = SpentLabels.load(folder / "spent.npz")
    if preprocessor.coding.series:
        is_spent = trained.among_series(feature_hashes(test))
    else:
        is_spent = trained.among(hashes, feature_hashes(test) if preprocessor.id else None, notes)
    spent = is_spent & ~np.isnan(labels)
    notes.tally("Test rows whose labels also train the model were left out of its score", spent.sum())
    labels[spent] = np.nan
