"""What can be said of [rows, channels, steps] series with no filter: their levels and their spectra."""

import math
from functools import lru_cache

import torch
from torch import Tensor

LONGEST_FRAME = 1024  # steps; the spectrum of a longer series is the mean of its frames'
MOST_BANDS = 32
ALL_BANDS = 256  # over all channels


def pitch_count(steps: int) -> int:
    return min(steps, LONGEST_FRAME) // 2


def band_count(length: int, channels: int) -> int:
    """Into how many bands a signal is cut at the finest: a power of two."""
    return 2 ** int(math.log2(max(1, min(length // 2, MOST_BANDS, ALL_BANDS // channels))))


def levels_of(signal: Tensor) -> Tensor:
    """The mean of the whole signal, of its halves, of its quarters and so on, and how far each rises and falls."""
    _, channels, length = signal.shape
    bands = band_count(length, channels)
    width = math.ceil(length / bands)
    starts = torch.linspace(0, length - width, bands).round().long()
    cut = signal[:, :, (starts[:, None] + torch.arange(width)).to(signal.device)].flatten(2)
    levels = []
    while bands:
        parts = cut.unflatten(2, (bands, -1))
        mean = parts.mean(dim=3)
        levels += [mean, parts.amax(dim=3) - mean, parts.amin(dim=3) - mean]
        bands //= 2
    return torch.cat(levels, dim=2).flatten(1)


def averaging_of(steps: int, parts: int) -> Tensor:
    """The [steps, parts] matrix that takes the mean of each part."""
    part_of = torch.arange(steps) * min(parts, steps) // steps
    members = (part_of[:, None] == torch.arange(parts)).float()
    return members / members.sum(dim=0).clamp(min=1)


def spectrum_of(series: Tensor) -> Tensor:
    """The amplitude at each pitch, as [rows, channels, pitches]."""
    steps = series.shape[2]
    length = min(steps, LONGEST_FRAME)
    starts = torch.linspace(0, steps - length, math.ceil(2 * steps / length) - 1).long()
    frames = series[:, :, (starts[:, None] + torch.arange(length)).to(series.device)]
    cosines, sines = (waves.to(series.device) for waves in _waves(length))
    return ((frames @ cosines).square() + (frames @ sines).square() + 1e-8).mean(dim=2).sqrt()


@lru_cache(maxsize=2)
def _waves(length: int) -> tuple[Tensor, Tensor]:
    """A Fourier transform as two products, which any ONNX runtime can do."""
    turns = torch.outer(torch.arange(length), torch.arange(1, pitch_count(length) + 1)) % length / length
    return (2 * math.pi * turns).cos() / length, (2 * math.pi * turns).sin() / length
