"""From sound to log-mel frames: how loud each band of pitch is, every 10 ms."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

BANDS = 40
FRAMES_A_SECOND = 100
FRAME_SECONDS = 0.025
LOWEST_PITCH = 20  # Hz
SILENCE = -70.0  # decibels, from a clip's loudest band


def log_mel(samples: np.ndarray, rate: int) -> np.ndarray:
    """[frames, BANDS] decibels from the loudest of them, so that the recording level makes no difference."""
    size = round(rate * FRAME_SECONDS)
    padded = np.pad(samples, (size // 2, size))
    starts = np.arange(0, len(samples), rate / FRAMES_A_SECOND).astype(int)
    frames = sliding_window_view(padded, size)[starts] * np.hanning(size)
    points = 2 << (size - 1).bit_length()  # enough for the narrowest band to hold some
    power = np.abs(np.fft.rfft(frames, points)) ** 2 @ _filters(rate, points)
    decibels = 10 * np.log10(power / power.max() + 10 ** (SILENCE / 10))
    # Rounded, so that a clip's hash, and with it its side of the split, is the same on every machine.
    return (np.round(decibels * 8) / 8).astype(np.float32)


def with_length(frames: np.ndarray, length: int) -> np.ndarray:
    """The loudest stretch of that many frames, or all of them in the middle of silence."""
    spare = length - len(frames)
    if spare >= 0:
        return np.pad(frames, [(spare // 2, spare - spare // 2), (0, 0)], constant_values=SILENCE)
    loudness = np.cumsum(np.r_[0, (frames - SILENCE).sum(axis=1)], dtype=np.float64)
    start = int((loudness[length:] - loudness[:-length]).argmax())
    return frames[start : start + length]


@cache
def _filters(rate: int, points: int) -> np.ndarray:
    """A triangle for each band, evenly spaced on the mel scale, as [frequencies, BANDS]."""
    mels = _mels(np.fft.rfftfreq(points, 1 / rate))
    edges = np.linspace(_mels(LOWEST_PITCH), _mels(rate / 2), BANDS + 2)
    return (1 - np.abs(mels[:, None] - edges[1:-1]) / (edges[1] - edges[0])).clip(min=0)


def _mels(hertz: np.ndarray | float) -> np.ndarray:
    return 2595 * np.log10(1 + hertz / 700)
