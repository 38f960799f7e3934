"""Reading rows together with their labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from ..errors import InputError
from .header import Expected
from .images import folder_labels
from .label_files import LabelFile
from .preprocess import Preprocessor
from .raw import Raw, find
from .source import Source
from .target import Target


@dataclass
class Labelled:
    """A source's chunks, each with its labels: from a file, from a column, or from the folders of images."""

    source: Source
    label_paths: Sequence[Path] | None
    id: str | None
    target: str | None
    classes: Sequence[object] = ()
    notes: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[tuple[Raw, pd.Series | None]]:
        if self.label_paths:
            file = LabelFile(self.label_paths, self.source.reading, self.id, self.target)
            yield from ((raw, file.of(raw)) for raw in self.source)
            self.notes = file.finish(self.source.name)
        elif self.source.family == "images":
            labels, row = folder_labels(self.source.paths, self.classes), 0
            for raw in self.source:
                yield raw, None if labels is None else labels[row : row + len(raw)]
                row += len(raw)
        else:
            for raw in self.source:
                name = find(raw.columns, self.target) if isinstance(raw, pd.DataFrame) else None
                yield raw, None if name is None else raw[name]


def source_for(paths: Sequence[Path], preprocessor: Preprocessor) -> Source:
    """The files, read as the model's training files were."""
    coding, reading = preprocessor.coding, preprocessor.reading
    names = [*preprocessor.columns, *filter(None, [preprocessor.id, preprocessor.target])]
    image = coding.layout.image
    source = Source(paths, reading, Expected(names, reading.columns, preprocessor.target), image)
    if source.family == "images" and image is None:
        raise InputError(f"{source.name}: these are images, but the model was not trained on images.")
    return source


def read_rows(
    paths: Sequence[Path],
    preprocessor: Preprocessor,
    labels: Sequence[Path] | None = None,
    target: Target | None = None,
) -> Iterator[tuple[Raw, pd.Series | None]]:
    """Chunks of new rows for a model, in order, with their labels where they have any."""
    classes = target.classes if target else ()
    return iter(Labelled(source_for(paths, preprocessor), labels, preprocessor.id, preprocessor.target, classes))
