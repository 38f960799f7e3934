"""Grids of the data's own images."""

import io
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

GRID_PIXELS = 500  # small images are enlarged until the grid is about this wide
GAP = 2  # white pixels between images
WARM_FROM = 3.0  # how far below the threshold a map begins to show
OPACITY = 0.55
YELLOW = (255, 200, 0)
RED = (255, 0, 0)


def image_grid(images: np.ndarray, columns: int | None = None, width: int = GRID_PIXELS) -> bytes:
    """Lay out [count, height, width] or [count, height, width, channels] images in one PNG.

    They are bytes, or floats in [0, 1]. Floats beyond that range are all rescaled alike.
    """
    tiles = _as_bytes(images)
    count, _, tile_width, channels = tiles.shape
    columns = columns or math.ceil(count**0.5)
    zoom = max(1, min(8, round(width / (columns * (tile_width + 1)))))
    tiles = tiles.repeat(zoom, axis=1).repeat(zoom, axis=2)

    blanks = -count % columns  # to fill the last row
    tiles = np.pad(tiles, [(0, blanks), (0, GAP), (0, GAP), (0, 0)], constant_values=255)
    grid = tiles.reshape(-1, columns, *tiles.shape[1:])  # [rows, columns, height, width, channels]
    sheet = grid.swapaxes(1, 2).reshape(len(grid) * tiles.shape[1], -1, channels)
    sheet = sheet[:-GAP, :-GAP]
    png = io.BytesIO()
    Image.fromarray(sheet[..., 0] if channels == 1 else sheet).save(png, "png")
    return png.getvalue()


def at_size(heat: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """A map, smoothly enlarged to a picture's height and width."""
    return np.asarray(Image.fromarray(heat.astype(np.float32)).resize((size[1], size[0]), Image.Resampling.BILINEAR))


def with_heat(picture: np.ndarray, heat: np.ndarray, excess: float) -> bytes:
    """A PNG of the picture under a map of its size, whose peak is that far above the threshold.

    It turns yellow as it nears the threshold, and red beyond.
    """
    above = (heat - heat.max() + excess)[..., None]
    warmth = (above / WARM_FROM + 1).clip(0, 1) ** 2
    colour = np.where(above > 0, RED, YELLOW)
    pixels = (1 - OPACITY * warmth) * _as_bytes(picture[None])[0] + OPACITY * warmth * colour
    png = io.BytesIO()
    Image.fromarray(pixels.round().astype(np.uint8)).save(png, "png", compress_level=1)
    return png.getvalue()


def _as_bytes(images: np.ndarray) -> np.ndarray:
    """Convert the images to bytes, as [count, height, width, 1 or 3]."""
    pixels = images / 255 if images.dtype == np.uint8 else np.nan_to_num(images.astype(np.float32))
    low = min(pixels.min(), 0)
    high = max(pixels.max(), 1)
    pixels = (pixels - low) / (high - low)
    pixels = pixels.reshape(*images.shape[:3], -1)
    channels = 3 if pixels.shape[-1] >= 3 else 1
    return (pixels[..., :channels] * 255).round().astype(np.uint8)
