"""Rows of features, in memory or streamed from Parquet shards."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch import Tensor

from ..deadline import check_the_time
from ..features.layout import Layout

# These sizes set the order of rows in training, so changing one changes every learner's version.
RESIDENT_BYTES = 512 << 20  # a dataset up to this size is shuffled whole, and stays on the device
WINDOW_BYTES = 128 << 20  # a larger one is shuffled a window at a time
GROUP_BYTES = 512 << 10  # a window is made of row groups drawn from all over the dataset
CHUNK_ROWS = 2048
CHUNK_CELLS = 8_000_000
SHARD_GROUPS = 256
WORTH_PACKING = 0.6  # of the size


class Dataset(ABC):
    """Rows of features, read as float32 [rows, layout.width]. Where they are kept changes no result.

    Rows that are given in half precision are kept in it.
    """

    rows: int
    layout: Layout

    @staticmethod
    def of(features: Tensor, layout: Layout) -> "Dataset":
        return _InMemory(features if features.dtype == torch.float16 else features.float(), layout)

    @staticmethod
    def open(folder: Path, layout: Layout) -> "Dataset":
        return _Sharded(folder, layout)

    @staticmethod
    def write(chunks: Iterable[Tensor | np.ndarray], layout: Layout, folder: Path) -> "Dataset":
        """Store the chunks as shards with one list column, `features`."""
        folder.mkdir(parents=True, exist_ok=True)
        groups = _regroup(chunks, _group_rows(layout))
        for shard, first in enumerate(groups):  # each turn takes the rest of its shard from `groups` too
            schema = pa.schema({"features": pa.list_(pa.from_numpy_dtype(first.dtype), layout.width)})
            path = folder / f"part-{shard:06}.parquet"
            options = {"compression": _compression_for(first), "use_dictionary": False}
            with pq.ParquetWriter(path, schema, write_statistics=False, **options) as out:
                for group in chain([first], islice(groups, SHARD_GROUPS - 1)):
                    column = pa.FixedSizeListArray.from_arrays(pa.array(group.ravel()), layout.width)
                    out.write_table(pa.table([column], schema=schema))
        return _Sharded(folder, layout)

    @staticmethod
    def from_chunks(chunks: Iterable[Tensor], layout: Layout, folder: Path | None) -> "Dataset":
        return Dataset.write(chunks, layout, folder) if folder else Dataset.of(torch.cat(list(chunks)), layout)

    @abstractmethod
    def take(self, rows: Tensor) -> Tensor:
        """Read the features of these rows, in the order asked for."""

    @property
    def resident(self) -> bool:
        """Whether the rows are few enough to be held in memory all at once."""
        return self.rows * self.layout.width * 4 <= RESIDENT_BYTES

    @property
    def group_rows(self) -> int:
        return _group_rows(self.layout)

    def chunks(self) -> Iterator[Tensor]:
        size = min(CHUNK_ROWS, 32 * self.group_rows, max(1, CHUNK_CELLS // self.layout.width))
        for start in range(0, self.rows, size):
            check_the_time()
            yield self.take(torch.arange(start, min(start + size, self.rows)))

    def windows(self, generator: torch.Generator) -> Iterator[Tensor]:
        """Yield the row indices of each window of one epoch. Every row is in exactly one."""
        if self.resident:
            yield torch.arange(self.rows)
            return
        size = self.group_rows
        groups = torch.randperm(math.ceil(self.rows / size), generator=generator)
        window_count = math.ceil(len(groups) * GROUP_BYTES / WINDOW_BYTES)
        for chosen in groups.tensor_split(window_count):
            rows = (chosen[:, None] * size + torch.arange(size)).flatten()
            yield rows[rows < self.rows]

    def head(self, rows: int) -> Tensor:
        return self.take(torch.arange(min(rows, self.rows)))

    def sample(self, rows: int, seed: int = 0) -> Tensor:
        """Draw up to `rows` distinct rows at random."""
        chosen = np.random.default_rng(seed).choice(self.rows, min(rows, self.rows), replace=False)
        return self.take(torch.from_numpy(chosen))

    def outputs(self, predict: Callable[[Tensor], Tensor], rows: Tensor | None = None) -> Tensor:
        """What a model answers for these rows, or for all of them."""
        chosen = self if rows is None else self.subset(rows)
        return torch.cat([predict(chunk).cpu() for chunk in chosen.chunks()])

    def subset(self, rows: Tensor) -> "Dataset":
        return _Subset(self, rows)

    def followed_by(self, more: "Dataset") -> "Dataset":
        return _Joined(self, more)

    def map(self, function: Callable[[Tensor], Tensor], layout: Layout, folder: Path | None = None) -> "Dataset":
        """Apply `function` to every row, into memory or into shards in `folder`."""
        return Dataset.from_chunks((function(chunk).detach().cpu() for chunk in self.chunks()), layout, folder)


class _InMemory(Dataset):
    def __init__(self, features: Tensor, layout: Layout) -> None:
        self.features = features
        self.layout = layout
        self.rows = len(features)

    def take(self, rows: Tensor) -> Tensor:
        return self.features.index_select(0, torch.as_tensor(rows).to(self.features.device)).float()


class _Subset(Dataset):
    def __init__(self, whole: Dataset, indices: Tensor) -> None:
        self.whole = whole
        self.indices = indices
        self.layout = whole.layout
        self.rows = len(indices)

    def take(self, rows: Tensor) -> Tensor:
        return self.whole.take(self.indices[rows])

    def outputs(self, predict: Callable[[Tensor], Tensor], rows: Tensor | None = None) -> Tensor:
        return self.whole.outputs(predict, self.indices if rows is None else self.indices[rows])


class _Joined(Dataset):
    def __init__(self, first: Dataset, second: Dataset) -> None:
        self.first = first
        self.second = second
        self.layout = first.layout
        self.rows = first.rows + second.rows

    def take(self, rows: Tensor) -> Tensor:
        is_first = rows < self.first.rows
        if is_first.all():
            return self.first.take(rows)
        if not is_first.any():
            return self.second.take(rows - self.first.rows)
        features = torch.empty(len(rows), self.layout.width)
        features[is_first] = self.take(rows[is_first])
        features[~is_first] = self.take(rows[~is_first])
        return features


class _Sharded(Dataset):
    def __init__(self, folder: Path, layout: Layout) -> None:
        self.layout = layout
        self.shards = [(path, pq.read_metadata(path)) for path in sorted(folder.glob("*.parquet"))]
        self.rows = sum(metadata.num_rows for _, metadata in self.shards)
        self._stored_rows = self.shards[0][1].row_group(0).num_rows if self.shards else 1

    @cached_property
    def _dtype(self) -> type:
        if not self.shards:
            return np.float32
        stored = self.shards[0][1].schema.to_arrow_schema().field(0).type
        return stored.value_type.to_pandas_dtype()

    def take(self, rows: Tensor) -> Tensor:
        rows = torch.as_tensor(rows)
        return self._whole.index_select(0, rows) if self.resident else self._read(rows)

    @cached_property
    def _whole(self) -> Tensor:
        """Read a part at a time: the bookkeeping for millions of narrow rows would outweigh the rows."""
        whole = torch.empty(self.rows, self.layout.width)
        size = min(SHARD_GROUPS * self._stored_rows, 256 * CHUNK_ROWS)
        for first in range(0, self.rows, size):
            stop = min(first + size, self.rows)
            whole[first:stop] = self._read(torch.arange(first, stop))
        return whole

    def _read(self, rows: Tensor) -> Tensor:
        """Read these rows from the shards, opening each row group that holds any of them once."""
        features: np.ndarray = np.empty((len(rows), self.layout.width), self._dtype)
        order = rows.argsort().numpy()
        groups, offsets = np.divmod(rows.numpy()[order], self._stored_rows)
        needed, starts = np.unique(groups, return_index=True)
        for group, start, stop in zip(needed, starts, [*starts[1:], len(rows)], strict=False):
            path, metadata = self.shards[group // SHARD_GROUPS]
            with pq.ParquetFile(path, metadata=metadata) as shard:
                column = shard.read_row_group(group % SHARD_GROUPS, use_threads=False).column(0).combine_chunks()
            stored = column.flatten().to_numpy().reshape(len(column), -1)
            features[order[start:stop]] = stored[offsets[start:stop]]
        return torch.from_numpy(features).float()  # torch widens halves many times faster than numpy does


def _compression_for(group: np.ndarray) -> str:
    """Pixels and one-of-K groups shrink a lot. Most other features hardly do, and trying would slow the writing."""
    packed = pa.compress(group.tobytes(), "lz4")
    return "lz4" if packed.size < WORTH_PACKING * group.nbytes else "none"


def _group_rows(layout: Layout) -> int:
    return max(1, GROUP_BYTES // (4 * layout.width))


def _regroup(chunks: Iterable[Tensor | np.ndarray], size: int) -> Iterator[np.ndarray]:
    """Yield the same rows in blocks of `size`, so that a row's number tells which group holds it."""
    rest = None
    for chunk in chunks:
        block = np.asarray(chunk)
        if block.dtype != np.float16:
            block = block.astype(np.float32, copy=False)
        if rest is not None:
            block = np.concatenate([rest, block])
        whole = len(block) - len(block) % size
        yield from (block[start : start + size] for start in range(0, whole, size))
        rest = block[whole:] if whole < len(block) else None
    if rest is not None:
        yield rest
