"""Bringing rows of numbers into the range that a model was trained on, or refusing them.

The same picture may come as bytes or as fractions. Each row decides for itself, so batches change no value.
The rules for a row take [rows, width] tensors with 0 for a gap, and give [rows, 1] masks. A graph traces them.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..readers.notes import Notes

FEW_LEVELS = 16  # whole numbers up to this are counts or a few grey levels, sooner than dark bytes
LEAST_FAR = 8  # fewer far values than this are strays, and are clipped
FAR_SHARE = 0.3  # and so is a smaller share of them
TELLING_ROWS = 10  # so many rows can show a scale that one would leave in doubt

_CONVERSIONS = {
    "fractions": "Rows of values from 0 to 255 were divided by 255, as the model takes fractions",
    "bytes": "Rows of fractions were multiplied by 255, as the model takes values from 0 to 255",
}


@dataclass(frozen=True)
class Range:
    """The values that a model of fractions, bytes or images takes."""

    low: float
    high: float
    takes: Literal["fractions", "bytes"] | None  # rows of the other sort are converted
    is_image: bool
    brightest: float = 1  # the largest fraction that training saw
    is_whole: bool = False  # whether training is known to have had only whole numbers
    is_signed: bool = False  # whether many of training's values were below 0

    def apply(self, values: np.ndarray, notes: Notes) -> np.ndarray:
        """The rows, in which a gap is NaN, converted to this range. Those on an unknown scale are refused."""
        if not len(values) or self._plainly_fit(values):
            return values
        given = without_gaps(values)
        if values.dtype == np.uint8:
            convertible = _any(given > 1) & (self.takes == "fractions")
        else:
            convertible = self.convertible(given)
        converted = torch.where(convertible, self.rescaled(given), given)
        strange = (self.on_another_scale(given) & ~convertible)[:, 0].numpy()
        if strange.any():
            raise self._refusal(values[strange])
        if self._shown_by_many_rows(converted, convertible[:, 0]):
            raise self._refusal(values)
        if not convertible.any():
            return values
        notes.tally(_CONVERSIONS[str(self.takes)], int(convertible.sum()))
        return np.where(np.isnan(values), np.nan, converted.numpy())

    def _plainly_fit(self, values: np.ndarray) -> bool:
        """Whether the rules can be skipped, as they can for nearly all rows."""
        lowest = values.min()
        if not (lowest >= self.low and values.max() <= self.high):  # as with any gap
            return False
        if self.takes == "bytes":
            return values.dtype == np.uint8 or values.max(axis=1).min() > FEW_LEVELS
        return not self.is_whole and not (self.is_signed and lowest >= 0)

    def convertible(self, values: Tensor) -> Tensor:
        """The rows that are bytes for a model of fractions, or the reverse."""
        if self.takes == "fractions":
            rows = _are_bytes(values) & (_largest(values) > FEW_LEVELS)
            is_no_stray = 2 * _count(values > 1) > _count(values != 0)  # one 20 among flags doesn't make them bytes
            return rows if self.is_image else rows & is_no_stray
        # A picture of 0 and 1 is black and white, but other rows of them may be counts.
        telling = values > 0 if self.is_image else (values > 0) & (values < 1)
        return _are_fractions(values) & _any(telling) & (self.takes == "bytes")

    def rescaled(self, values: Tensor) -> Tensor:
        """What convertible rows become."""
        return values * 255 if self.takes == "bytes" else values / 255

    def far(self, values: Tensor) -> Tensor:
        """Which values lie well outside the range, as [rows, width]."""
        margin = (self.high - self.low) / 4
        return (values < self.low - margin) | (values > self.high + margin)

    def mostly_far(self, values: Tensor) -> Tensor:
        """The rows that have more than a few far values."""
        far = _count(self.far(values))
        return (far >= LEAST_FAR) & (far > FAR_SHARE * _count(values != 0))

    def on_another_scale(self, values: Tensor) -> Tensor:
        """The rows that can't be pixels of this range as they stand, such as 16 bits, or −1 to 1 for bytes."""
        if self.takes == "fractions":
            return self._unlike_fractions(values) & self.is_image
        return self._unlike_levels(values) & (self.takes == "bytes" or self.is_whole)

    def _unlike_fractions(self, values: Tensor) -> Tensor:
        largest = _largest(values)
        has_few_levels = _are_bytes(values) & (largest > 1) & (largest <= FEW_LEVELS)
        # Noise takes a picture below 0 too, but leaves its bright parts bright.
        is_centred = (_count(values < -0.05) > FAR_SHARE * values.shape[1]) & (largest < 0.75)
        return self.mostly_far(values) | has_few_levels | is_centred

    def _unlike_levels(self, values: Tensor) -> Tensor:
        largest = _largest(values)
        has_fractions = _any(~_is_whole(values))
        is_signed = _any(values < 0) & (has_fractions | (largest <= 1))
        is_faint = largest <= max(1, self.high / FEW_LEVELS)
        return self.mostly_far(values) | (is_faint & (is_signed | (has_fractions & self.is_whole)))

    def _shown_by_many_rows(self, values: Tensor, were_converted: Tensor) -> bool:
        """Whether the rows together are on another scale, though each alone could be on this one."""
        were_bytes = values[were_converted & (self.takes == "fractions")]
        all_dark = len(were_bytes) >= TELLING_ROWS and were_bytes.max() < 0.4 * self.brightest
        all_bright = len(values) >= TELLING_ROWS and _are_fractions(values).all() and values.max() > 0.5
        return bool(all_dark or (all_bright and self.is_signed) or self.mostly_far(values.reshape(1, -1)))

    def _refusal(self, values: np.ndarray) -> InputError:
        return InputError(
            f"The values of {len(values):,} of the rows run from {np.nanmin(values):g} to {np.nanmax(values):g}, but "
            f"the model was trained on values from {self.low:g} to {self.high:g}. Scale them as the training rows were."
        )


def without_gaps(values: np.ndarray) -> Tensor:
    """The values as the rules take them: as floats, with 0 for NaN."""
    return torch.from_numpy(np.nan_to_num(values.astype(np.result_type(values, np.float32)), copy=False))


def _count(flags: Tensor) -> Tensor:
    return flags.float().sum(dim=1, keepdim=True)


def _any(flags: Tensor) -> Tensor:
    return flags.any(dim=1, keepdim=True)


def _largest(values: Tensor) -> Tensor:
    return values.abs().amax(dim=1, keepdim=True)


def _is_whole(values: Tensor) -> Tensor:
    return (values - values.round()).abs() < 1e-3


def _are_bytes(values: Tensor) -> Tensor:
    return ~_any(~_is_whole(values) | (values < 0) | (values >= 255.5))


def _are_fractions(values: Tensor) -> Tensor:
    return ~_any((values < 0) | (values > 1))
