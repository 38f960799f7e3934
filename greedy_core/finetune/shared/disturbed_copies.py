"""Several disturbed copies of each labelled row, and their codes under a frozen stack."""

from pathlib import Path

import torch
from torch import Tensor

from ...datasets.dataset import Dataset
from ...disturbances.named import Disturbances, mirrored
from ...randomness import Random
from ...stack import Encoded, Stack
from ...training.native import choose_kernels

MOST_COPIES = 12
MOST_CODES = 20_000  # with many labels, each gets fewer copies


def copy_count(rows: int) -> int:
    """How many copies each of that many rows gets. The second is the mirror image, which is always worth its cost."""
    return min(MOST_COPIES, max(2, MOST_CODES // rows))


class Copies(Dataset):
    """Every row as it is, then every row's mirror image if those are allowed, then disturbed copies."""

    def __init__(self, originals: Dataset, disturbances: Disturbances | None, random: Random) -> None:
        self.originals = originals
        self.disturbances = disturbances or Disturbances()
        self.random = random
        self.layout = originals.layout
        count = copy_count(originals.rows)
        self.rows = originals.rows * (1 if self.disturbances == Disturbances() else count)

    @property
    def undisturbed(self) -> int:
        """How many of the first rows are as the user has them, or are their mirror images."""
        return min(self.rows, self.originals.rows * (2 if self.disturbances.flip else 1))

    def take(self, rows: Tensor) -> Tensor:
        plain = self.originals.take(rows % self.originals.rows)
        turn = (rows // self.originals.rows)[:, None]
        changed = self.disturbances.apply(plain, self.layout, self.random)
        if self.disturbances.flip:
            changed = torch.where(turn == 1, mirrored(plain, self.layout), changed)
        return torch.where(turn == 0, plain, changed)


def encoded_copies(stack: Stack, copies: Copies, path: Path, device: torch.device) -> Dataset:
    codes = encoded(stack, copies, path, device)
    return codes if copies.undisturbed == copies.rows else _Aligned(codes, copies.undisturbed)


def encoded(stack: Stack, data: Dataset, path: Path, device: torch.device) -> Dataset:
    """The rows' codes. They are read dozens of times, so they go to a file that is mapped into memory."""
    layout = stack.output_layout(data.layout)
    dtype = torch.float16 if stack.shaped else torch.float32
    on_device = stack.to(device)
    kernels = choose_kernels(device, weights=stack.cost if stack.shaped else 0, batch_size=1, steps=0)
    with path.open("wb") as file, kernels.autocast():
        known = data.codes if isinstance(data, Encoded) and data.stack.layers == stack.layers else None
        for codes in known.chunks() if known else (on_device.encode(rows.to(device)) for rows in data.chunks()):
            codes.to("cpu", dtype).numpy().tofile(file)
    mapped = torch.from_file(str(path), size=data.rows * layout.width, dtype=dtype)
    return Dataset.of(mapped.view(data.rows, layout.width), layout)


class _Aligned(Dataset):
    """Codes whose disturbed rows are moved to the same mean as the undisturbed ones.

    Resampling blurs a picture, which shifts all its codes alike. A head that took that shift for the data's own would
    be off on every real picture.
    """

    def __init__(self, codes: Dataset, undisturbed: int) -> None:
        self.codes = codes
        self.undisturbed = undisturbed
        self.layout = codes.layout
        self.rows = codes.rows
        every = torch.arange(codes.rows)
        self.shift = _mean(codes.subset(every[undisturbed:])) - _mean(codes.subset(every[:undisturbed]))

    def take(self, rows: Tensor) -> Tensor:
        is_disturbed = (rows >= self.undisturbed).float()
        return self.codes.take(rows).addr_(is_disturbed, self.shift, alpha=-1)


def _mean(codes: Dataset) -> Tensor:
    return torch.stack([chunk.sum(dim=0) for chunk in codes.chunks()]).sum(dim=0) / codes.rows
