"""A column of free text. Its features are the text itself, which the first layer reads.

Rows are arrays of float32 all the way from the files to that layer. So a text travels as its UTF-8 bytes, three to a
float, which holds them exactly.
"""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Literal, Self

import numpy as np

from ..config import Config
from ..readers.notes import Notes
from ..readers.tables.cells import Cells
from .layout import Layout

SLOT_BYTES = 3
SLOTS = (1024, 2048, 4096)  # the widths that a column may have; the least holds about 500 English words
LEAST_WORDS = 3
_BYTE_PLACES = np.array([1 << 16, 1 << 8, 1], np.uint32)

# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese have no spaces, so two characters count as a word.
_UNSPACED = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\s{_UNSPACED}]*[^\W\d_{_UNSPACED}][^\s{_UNSPACED}]*")
_JUDGED_CHARACTERS = 200


class Text(Config):
    """Free text, in a fixed number of floats. A gap is the empty text."""

    type: Literal["text"] = "text"
    name: str
    slots: int
    edges: tuple[int, ...]  # of the bins of length in which drift is measured
    shares: tuple[float, ...]  # of the training rows in each bin

    @classmethod
    def fit(cls, cells: Cells) -> Self:
        sizes = _sizes(cells)
        # New texts may be longer than these, but one huge text must not widen every row.
        wanted = 1.5 * np.quantile(sizes, 0.99) / SLOT_BYTES
        slots = next((slots for slots in SLOTS if slots >= wanted), SLOTS[-1])
        edges = np.unique(np.quantile(sizes, np.linspace(0.1, 0.9, 9), method="inverted_cdf"))
        counts = np.bincount(np.searchsorted(edges, sizes), minlength=len(edges) + 1)
        return cls(name=cells.name, slots=slots, edges=edges.tolist(), shares=(counts / len(sizes)).tolist())

    @property
    def units(self) -> list[tuple[str, str]]:
        return [("text", self.name)] * self.slots

    def encode(self, cells: Cells) -> list[np.ndarray]:
        return list(pack(cells.texts, self.slots)[cells.codes].T)

    def decode(self, features: np.ndarray) -> np.ndarray:
        return np.array([text or None for text in unpack(features)], object)

    def bins(self, cells: Cells) -> np.ndarray:
        return np.searchsorted(self.edges, _sizes(cells))

    def unfamiliar(self, cells: Cells) -> np.ndarray:
        return np.zeros(len(cells.codes), bool)

    def extremes(self) -> np.ndarray:
        return np.zeros((1, self.slots))

    def typical(self) -> tuple[np.ndarray, np.ndarray]:
        """The empty text, since a model keeps none of its training texts."""
        return np.zeros((1, self.slots)), np.ones(1)

    def note(self, cells: Cells, notes: Notes) -> None:
        room = self.slots * SLOT_BYTES
        cut = np.flatnonzero(_sizes(cells) > room).tolist()
        notes.tally(f'Column "{self.name}": texts were cut to {room:,} bytes', len(cut), map(cells.place, cut))


def pack(texts: Sequence[str], slots: int) -> np.ndarray:
    """The texts as float32, [texts, slots]. Each is cut or padded to fit."""
    content = np.array([text.encode(errors="replace") for text in texts], f"S{slots * SLOT_BYTES}")
    triples = content.view(np.uint8).reshape(len(texts), slots, SLOT_BYTES)
    return (triples @ _BYTE_PLACES).astype(np.float32)


def unpack(features: np.ndarray) -> list[str]:
    """The texts that `pack` was given. A character that was cut in two is dropped."""
    quadruples = np.ascontiguousarray(features, ">u4").view(np.uint8).reshape(*features.shape, 4)
    return [row[:, 1:].tobytes().rstrip(b"\0").decode(errors="ignore") for row in quadruples]


def texts_of(features: np.ndarray, layout: Layout) -> list[list[str]]:
    """The texts that these rows carry, for each text column."""
    bounds = accumulate(layout.texts, initial=layout.width - sum(layout.texts))
    return [unpack(features[:, start:stop]) for start, stop in pairwise(bounds)]


def is_wordy(cells: Cells) -> bool:
    """Whether most of the column's values are several words long."""
    words = [len(_WORD.findall(text[:_JUDGED_CHARACTERS])) for text in cells.texts if text]
    return bool(words) and bool(np.median(words) >= LEAST_WORDS)


def _sizes(cells: Cells) -> np.ndarray:
    return np.array([len(text.encode(errors="replace")) for text in cells.texts])[cells.codes]
