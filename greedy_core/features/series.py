"""Rows that are whole series: checking their lengths, and filling their gaps and their missing ends."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from ..config import Config
from ..errors import InputError
from ..readers.notes import Notes

FEWEST_STEPS = 16
MOST_STEPS = 20_000
SERIES_CLIP = 32.0  # standard deviations; a spike is often the very signal
OTHER_UNITS = 10  # times weaker than the weakest series in training, or stronger than the strongest


class SeriesForm(Config):
    """The size of a model's series. A shorter one ends in gaps."""

    shape: tuple[int, int]  # steps, channels
    shortest: int  # in training
    spreads: tuple[float, float] = (0, 0)  # the least and the greatest standard deviation of a series there

    def fitted(self, chunks: Iterable[np.ndarray]) -> Self:
        """This form, for the series of these [rows, width] values."""
        lengths = []
        spreads = []
        for values in chunks:
            lengths.append(_lengths(values.reshape(-1, *self.shape)))
            spreads.append(self._spreads(values))
        length, spread = np.concatenate(lengths), np.concatenate(spreads)
        found = {"shortest": int(length[length > 0].min()), "spreads": (float(spread.min()), float(spread.max()))}
        return self.model_copy(update=found)

    def check_units(self, values: np.ndarray) -> None:
        spreads = self._spreads(values)
        usual = float(np.median(spreads)) if len(spreads) else 0
        least, most = self.spreads
        if usual and not least / OTHER_UNITS <= usual <= most * OTHER_UNITS:
            raise InputError(
                f"These series vary by about {usual:.3g}, and those of training by {least:.3g} to {most:.3g}. "
                "Give them in the same units."
            )

    def _spreads(self, values: np.ndarray) -> np.ndarray:
        """Of each series that has any value, in its channel that varies most."""
        series = np.ma.masked_invalid(values.reshape(-1, *self.shape).astype(np.float64))
        return series.std(axis=1).max(axis=1).compressed()

    @property
    def varies(self) -> bool:
        return self.shortest < self.shape[0]

    def padded(self, raw: np.ndarray) -> np.ndarray:
        """An array of any number of steps as [rows, steps, channels], with its channels last."""
        steps, channels = self.shape
        if raw.ndim == 3 and raw.shape[2] != channels == raw.shape[1]:
            raw = raw.swapaxes(1, 2)
        if raw.ndim == 2 and channels == 1:
            raw = raw[:, :, None]
        if raw.ndim != 3 or raw.shape[2] != channels or raw.shape[1] == steps:
            return raw
        if raw.shape[1] > steps or not self.varies:
            raise self.refusal("Each series", raw.shape[1])
        return np.pad(raw.astype(np.float64), [(0, 0), (0, steps - raw.shape[1]), (0, 0)], constant_values=np.nan)

    def filled(self, values: np.ndarray, notes: Notes) -> np.ndarray:
        """[rows, width] values, with a line across each gap. A short series is repeated, which keeps its pitch."""
        if values.dtype.kind != "f" or not np.isnan(values).any():
            return values
        series = values.reshape(-1, *self.shape).copy()
        lengths = _lengths(series)
        known = (~np.isnan(series).all(axis=2)).sum(axis=1)
        counted = np.where(known < min(FEWEST_STEPS // 2, self._fewest_steps), known, lengths)
        too_short = (lengths > 0) & (counted < self._fewest_steps)
        if too_short.any():
            raise self.refusal(f"Series {int(too_short.argmax()) + 1:,} of {len(series):,}", counted[too_short][0])
        steps = np.arange(self.shape[0])
        with_gaps = 0
        for row in np.flatnonzero(np.isnan(series).any(axis=(1, 2)) & (lengths > 0)):
            own = series[row, : lengths[row]]
            with_gaps += bool(np.isnan(own).any())
            for channel in own.T:
                known = np.flatnonzero(~np.isnan(channel))
                channel[:] = np.interp(steps[: len(own)], known, channel[known]) if len(known) else np.nan
            series[row] = own[steps % len(own)]
        notes.tally("Series had gaps, which were bridged by straight lines", with_gaps)
        short = int((lengths[lengths > 0] < len(steps)).sum())
        notes.tally(f"Series of fewer than {len(steps):,} steps were repeated to fill that length", short)
        return series.reshape(values.shape)

    def refusal(self, which: str, length: int) -> InputError:
        steps = self.shape[0]
        takes = f"{self._fewest_steps:,} to {steps:,}" if self.varies else f"{steps:,}"
        fault, fix = ("long", "Cut") if length > steps else ("short", "Complete")
        return InputError(
            f"{which} is too {fault}: it has {length:,} steps, and the model takes {takes}. "
            f"{fix} it, resample it as the training series were, or train on series of this length too."
        )

    @property
    def _fewest_steps(self) -> int:
        return self.shortest // 2 if self.varies else int(0.8 * self.shortest)


def _lengths(series: np.ndarray) -> np.ndarray:
    """The steps of [rows, steps, channels] series up to their last value."""
    has_value = ~np.isnan(series).all(axis=2)
    return np.where(has_value.any(axis=1), series.shape[1] - has_value[:, ::-1].argmax(axis=1), 0)
