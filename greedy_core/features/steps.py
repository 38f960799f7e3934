"""Telling whether the columns of an array or a table are the steps of a series."""

import math
import re
from collections.abc import Sequence

import numpy as np

from .series import FEWEST_STEPS

FEWEST_UNNAMED_STEPS = 24  # where only the values can show that columns are steps
MOST_CHANNELS = 64
JUDGED_ROWS = 1000
_STEP_NAME = re.compile(r"(\D*?)(-?\d+(?:[.,:]\d+)?)(\D*)")
_TIME_WORDS = {"", "t", "time", "step", "wl", "nm", "wavelength", "hz", "ms"}


def shape_of_array(sample: np.ndarray) -> tuple[int, int] | None:
    """The steps and channels of an array's rows, if they are series and not pictures or plain features."""
    if sample.ndim == 2:
        is_series = sample.shape[1] >= FEWEST_UNNAMED_STEPS and _run_on(sample) and not _is_flat_picture(sample)
        return (sample.shape[1], 1) if is_series else None
    if sample.ndim != 3:
        return None
    channels, steps = sorted(sample.shape[1:])
    is_long = steps >= max(FEWEST_STEPS, 2 * channels) and channels <= MOST_CHANNELS
    across = np.moveaxis(sample, sample.shape.index(channels, 1), 2).reshape(-1, channels)
    is_picture = channels >= FEWEST_STEPS and (sample.dtype == np.uint8 or _run_on(across))
    return (steps, channels) if is_long and not is_picture else None


def step_columns(names: Sequence[str]) -> list[str]:
    """The most names that differ only in a number, as do t0 and t1, or 1100 nm and 1102 nm."""
    longest = max(_families(names), key=len, default={})
    return list(longest) if len(longest) >= FEWEST_STEPS else []


def are_steps(names: Sequence[str], values: np.ndarray) -> bool:
    """Whether such columns are a series. Names such as x1, x2 may be any features, so then the values must tell."""
    before, number, after = _parts(names[0])
    words = re.sub(r"[\W_]", "", before + after)
    is_counted = not words and number in (0, 1)
    if words in _TIME_WORDS and not is_counted:
        return True
    return "lag" not in words and shape_of_array(values) is not None  # lags are features for a forecast


def in_step_order(names: Sequence[str], channels: int) -> list[str]:
    """The names by their numbers, with the channels of a step side by side. Other names keep their order."""
    families = _families(names)
    if len(families) != channels or {len(family) * channels for family in families} != {len(names)}:
        return list(names)
    by_channel = [sorted(family, key=family.__getitem__) for family in families]
    return [name for step in zip(*by_channel, strict=True) for name in step]


def _families(names: Sequence[str]) -> list[dict[str, float]]:
    families: dict[tuple[str, str], dict[str, float]] = {}
    for name in names:
        before, number, after = _parts(name)
        if not math.isnan(number):
            families.setdefault((before, after), {})[name] = number
    return list(families.values())


def _parts(name: str) -> tuple[str, float, str]:
    found = _STEP_NAME.fullmatch(str(name).strip().casefold())
    return (found[1], float(re.sub("[,:]", ".", found[2])), found[3]) if found else ("", math.nan, "")


def _is_flat_picture(values: np.ndarray) -> bool:
    """Whether a square's columns go with those a line of pixels away, and much less with those half a line away."""
    unit = _unit_columns(values)
    for colours in (1, 3):
        side = math.isqrt(values.shape[1] // colours)
        for line in {side, side * colours} if side**2 * colours == values.shape[1] else ():
            below, aside = (_correlations(unit, lag).mean() for lag in (line, line // 2))
            if below > max(0.2, aside + 0.15):
                return True
    return False


def _run_on(values: np.ndarray) -> bool:
    """Whether each column goes with its near neighbours in the same way all along the row, unlike with far ones."""
    unit = _unit_columns(values)
    unit = unit[:, unit.any(axis=0)]
    if unit.shape[1] < FEWEST_STEPS:
        return False
    shuffled = unit[:, np.random.default_rng(0).permutation(unit.shape[1])]
    far = np.median((unit * shuffled).sum(axis=0))
    for lag in (1, 2, 3):
        near = _correlations(unit, lag)
        near *= np.sign(np.median(near))  # a fast wave alternates
        lead = (near - far) / max(1 - abs(far), 1e-9)
        if min(np.median(near), np.median(lead)) > 0.2 and np.mean(lead > 0.05) > 0.95:
            return True
    return False


def _unit_columns(values: np.ndarray) -> np.ndarray:
    """Centred columns of length 1, with 0 for a gap."""
    values = values[:JUDGED_ROWS].astype(np.float64)
    known = np.isfinite(values)
    with np.errstate(all="ignore"):
        centred = np.where(known, values - values.sum(axis=0, where=known) / known.sum(axis=0), 0)
        return np.nan_to_num(centred / np.linalg.norm(centred, axis=0))


def _correlations(unit: np.ndarray, lag: int) -> np.ndarray:
    return (unit[:, lag:] * unit[:, :-lag]).sum(axis=0)
