"""The kinds of data. Each is one file, and a line in `MODALITIES`."""

from ..features.layout import Layout
from .arrays import Arrays
from .audio import Clips, Frames
from .base import Modality
from .photos import Photos
from .series import Series
from .tables import Tables
from .texts import Texts

# Rows are of the first kind that fits their layout.
MODALITIES: list[Modality] = [
    Texts(),
    Frames(),
    Clips(),
    Series(),
    Photos(),
    Arrays(),
    Tables(),
]


def modality_of(layout: Layout) -> Modality:
    return next(modality for modality in MODALITIES if modality.fits(layout))
