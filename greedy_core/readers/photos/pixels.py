"""From an image's own pixels, of any depth, to bytes of one shape."""

from typing import Self

import numpy as np
from PIL import Image
from pydantic import Field

from ...config import Config
from ..notes import Notes

Range = tuple[float, float]

_WHOLE_TOPS = (2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
_SAMPLE_FORMAT = 339  # the TIFF tag that says whether whole numbers are signed


class Photos(Config):
    """What a model keeps of the image files that it was trained on."""

    # The values that are black and white in deep images, by NumPy's kind of number: "u", "i" or "f". One range serves
    # them all, so that a dark picture stays darker than a bright one.
    ranges: dict[str, Range] = Field({})

    @classmethod
    def fit(cls, extremes: dict[str, list[float]]) -> Self:
        return cls(ranges={kind: _range_of(min(seen), max(seen), kind) for kind, seen in extremes.items()})


def to_bytes(image: Image.Image, shape: tuple[int, ...], photos: Photos, notes: Notes, name: str) -> np.ndarray:
    if is_deep(image):
        image = Image.fromarray(_scaled(deep_values(image), photos, notes, name))
    if image.has_transparency_data:
        image = _opaque(image.convert("RGBA"), notes, name)
    size = (shape[1], shape[0])
    if shape[2:] == (3,):
        return np.asarray(image.convert("RGB").resize(size))
    if image.mode not in ("1", "L") and has_colour(np.asarray(image.resize((16, 16), 0).convert("RGB"))):
        notes.tally("Colour images were made grey, as the training images are", examples=[name])
    return np.asarray(image.convert("L").resize(size)).reshape(shape)


def _opaque(image: Image.Image, notes: Notes, name: str) -> Image.Image:
    """The image on white, or on black if it is drawn in white alone."""
    if image.getchannel("A").getextrema() == (255, 255):
        return image
    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    if np.asarray(on_white).min() < 255 or image.getbbox() is None:
        notes.tally("Images with transparent parts were laid on white", examples=[name])
        return on_white
    notes.tally("White drawings with transparent parts were laid on black", examples=[name])
    return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image)


def has_colour(pixels: np.ndarray) -> bool:
    return bool((pixels != pixels[..., :1]).any())


def is_deep(image: Image.Image) -> bool:
    """Whether the pixels are other than bytes from 0 to 255."""
    return image.mode.startswith(("I", "F")) or (image.mode == "L" and _tiff_signs(image) == (2,))


def deep_values(image: Image.Image) -> np.ndarray:
    """The values as the file has them. Pillow holds signed bytes as unsigned, and unsigned 32-bit numbers as signed."""
    values = np.asarray(image)
    if image.mode == "L":
        return values.view(np.int8)
    if image.mode == "I" and (_tiff_signs(image) == (1,) or image.format == "PPM"):
        return values.view(np.uint32)
    return values


def _tiff_signs(image: Image.Image) -> tuple[int, ...] | None:
    tags = getattr(image, "tag_v2", None)
    return None if tags is None else tags.get(_SAMPLE_FORMAT, (1,))


def _range_of(low: float, high: float, kind: str) -> Range:
    """The usual range that the values fill fairly well, such as 0 to 4,095 for 12 bits, or else their own."""
    tops = (1, *_WHOLE_TOPS) if kind == "f" else _WHOLE_TOPS
    top = next((top for top in tops if high <= top), None)
    if low >= 0 and top is not None and (high == low or high - low >= top / 8):
        return 0, top
    return (low, high) if high > low else (low, low + abs(low))


def _scaled(values: np.ndarray, photos: Photos, notes: Notes, name: str) -> np.ndarray:
    kind = values.dtype.kind
    finite = np.isfinite(values)
    if not finite.all():
        notes.tally("Images with missing or infinite pixels got their darkest value there", examples=[name])
        values = np.where(finite, values, values[finite].min() if finite.any() else 0)
    least, most = values.min().item(), values.max().item()

    low, high = photos.ranges.get(kind) or _range_of(least, most, kind)
    if least < low - (high - low) or most > high + (high - low):  # it is of another depth than the training images
        low, high = _range_of(least, most, kind)
    if (low, high) == photos.ranges.get(kind):
        notes.tally(f"Images deeper than bytes were read with {low:g} as black and {high:g} as white", examples=[name])
    else:
        notes.tally("Images of a depth that training didn't see were each scaled by their own range", examples=[name])
    if least < low or most > high:
        notes.tally("Images with pixels beyond the training images' range were clipped", examples=[name])

    levels = values.astype(np.float64)
    levels -= low
    if kind == "f":
        levels *= 255 / (high - low)
        levels += 0.5
    else:
        levels *= 256 / (high - low + 1)  # for a whole number of bits, this keeps the top eight
    return levels.clip(0, 255, out=levels).astype(np.uint8)
