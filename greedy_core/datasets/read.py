"""New rows for a model, read as its training files were."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ..errors import InputError
from ..features.preprocess import Preprocessor
from ..readers.labels.labelled import Labelled
from ..readers.notes import Notes
from ..readers.raw import Raw, take
from ..readers.source import Source
from ..readers.tables.header import Expected
from ..readers.tables.lists import list_lengths
from ..task.base import Task

Chunk = tuple[Raw, pd.Series | None]  # rows, and any labels


def source_for(paths: Sequence[Path], preprocessor: Preprocessor, keep_empty: bool = False) -> Source:
    """The files, read as the model's training files were."""
    image = preprocessor.layout.image
    expected = expected_by(preprocessor)
    source = Source(paths, preprocessor.reading, expected, image, preprocessor.photos, keep_empty, preprocessor.clips)
    if source.family == "images" and image is None:
        raise InputError(f"{source.name}: these are images, but the model was not trained on images.")
    return checked_for(preprocessor, source)


def checked_for(preprocessor: Preprocessor, source: Source) -> Source:
    """The source, unless it holds audio for a model of something else, or the reverse."""
    if source.family == "audio" and preprocessor.clips is None:
        raise InputError(f"{source.name}: this is audio, but the model was not trained on audio.")
    if preprocessor.clips and preprocessor.sequence and not source.can_be_read_by_frame:
        raise InputError(f"{source.name}: this is not audio, and the model takes audio files.")
    return source


def expected_by(preprocessor: Preprocessor) -> Expected:
    """What a model knows of the files that it is given."""
    coding = preprocessor.coding
    placing = preprocessor.sequence.columns if preprocessor.sequence else []
    expected = Expected(
        names=[*preprocessor.columns, *placing, *filter(None, [preprocessor.id, preprocessor.target])],
        columns=preprocessor.reading.columns,
        optional=preprocessor.target,
    )
    if preprocessor.clips:
        return replace(expected, family="audio")
    if coding.kind == "table":
        return replace(expected, family="table", lists=list_lengths(coding.names))
    return replace(expected, family="images") if coding.layout.image else expected


def read_rows(
    paths: Sequence[Path],
    preprocessor: Preprocessor,
    labels: Sequence[Path] | None = None,
    target: Task | None = None,
    notes: list[str] | None = None,
    every_row: bool = True,
) -> Iterator[Chunk]:
    """Chunks of new rows for a model, in order, with their labels where they have any.

    Empty rows are among them, so that outputs line up with inputs, unless `every_row` is off or `labels` decide.
    After the last chunk, `notes` gains what the readers skipped or guessed.
    """
    classes = target.choices if target else ()
    source = source_for(paths, preprocessor, keep_empty=every_row and not labels)
    sequence = preprocessor.sequence
    timing = sequence.timing(sequence.group, sequence.date_order) if sequence else None
    raises_alarms = target is not None and target.raises_alarms
    chunks = Labelled(source, labels, preprocessor.id, preprocessor.target, classes, timing, raises_alarms)
    if preprocessor.sequence and not source.has_a_row_per_frame:
        yield from _whole_recordings(chunks, preprocessor)
    else:
        yield from chunks
    if notes is not None:
        notes += chunks.notes


def _whole_recordings(chunks: Labelled, preprocessor: Preprocessor) -> Iterator[Chunk]:
    """The same rows, cut only between recordings, since a reading's neighbours in time may lie anywhere."""
    cuts = _between_recordings(chunks, preprocessor)
    waiting: list[Chunk] = []
    first = 0
    for raw, labels in chunks:
        stop = first + len(raw)
        inside = cuts[(cuts > first) & (cuts <= stop)]
        size = inside[-1] - first if len(inside) else 0
        if size:
            yield _joined([*waiting, _part(raw, labels, np.arange(size))])
            waiting = []
        if size < len(raw):
            waiting.append(_part(raw, labels, np.arange(size, len(raw))))
        first = stop


def _between_recordings(chunks: Labelled, preprocessor: Preprocessor) -> np.ndarray:
    """The numbers of rows after which every recording that has begun is complete."""
    assert preprocessor.sequence is not None and preprocessor.coding.kind == "table"
    spans = []
    rows = 0
    for raw, _ in chunks:
        frame = preprocessor.coding.frame(raw)
        recordings = preprocessor.sequence.fitting(frame, Notes()).recordings(frame)
        spans.append(pd.Series(np.arange(rows, rows + len(frame))).groupby(recordings).agg(["min", "max"]))
        rows += len(frame)
    whole_spans = pd.concat(spans).groupby(level=0).agg({"min": "min", "max": "max"}).sort_values("min")
    next_starts = np.append(whole_spans["min"].to_numpy()[1:], rows)
    return next_starts[next_starts > whole_spans["max"].cummax().to_numpy()]


def _part(raw: Raw, labels: pd.Series | None, rows: np.ndarray) -> Chunk:
    return take(raw, rows), None if labels is None else take(labels, rows)


def _joined(chunks: list[Chunk]) -> Chunk:
    if len(chunks) == 1:
        return chunks[0]
    rows = pd.concat([raw for raw, _ in chunks])
    if all(labels is None for _, labels in chunks):
        return rows, None
    parts = [pd.Series(None, raw.index, object) if labels is None else labels for raw, labels in chunks]
    return rows, pd.concat(parts)
