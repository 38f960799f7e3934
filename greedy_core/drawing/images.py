"""Grids of the data's own images."""

import io
import math

import numpy as np
from PIL import Image

GRID_PIXELS = 500  # small images are enlarged until the grid is about this wide
GAP = 2  # white pixels between images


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


def _as_bytes(images: np.ndarray) -> np.ndarray:
    """Convert the images to bytes, as [count, height, width, 1 or 3]."""
    pixels = images / 255 if images.dtype == np.uint8 else np.nan_to_num(images.astype(np.float32))
    low = min(pixels.min(), 0)
    high = max(pixels.max(), 1)
    pixels = (pixels - low) / (high - low)
    pixels = pixels.reshape(*images.shape[:3], -1)
    channels = 3 if pixels.shape[-1] >= 3 else 1
    return (pixels[..., :channels] * 255).round().astype(np.uint8)
