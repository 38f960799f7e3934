"""Grids of the data's own images."""

import io
import math

import numpy as np
from PIL import Image

GRID_PIXELS = 500  # small images are enlarged until the grid is about this wide


def image_grid(images: np.ndarray, columns: int | None = None, width: int = GRID_PIXELS) -> bytes:
    """A PNG of [count, height, width] or [count, height, width, channels] images: bytes, or floats in [0, 1].

    Floats beyond that range are all rescaled alike.
    """
    pixels = images / 255 if images.dtype == np.uint8 else np.nan_to_num(images.astype(np.float32))
    low, high = min(pixels.min(), 0), max(pixels.max(), 1)
    pixels = ((pixels - low) / (high - low)).reshape(*images.shape[:3], -1)
    pixels = pixels[..., :3] if pixels.shape[-1] >= 3 else pixels[..., :1]
    count, high_by, wide_by, channels = pixels.shape
    columns = columns or math.ceil(count**0.5)
    zoom = max(1, min(8, round(width / (columns * (wide_by + 1)))))
    tiles = (pixels * 255).round().astype(np.uint8).repeat(zoom, 1).repeat(zoom, 2)
    gaps = [(0, -count % columns), (0, 2), (0, 2), (0, 0)]
    tiles = np.pad(tiles, gaps, constant_values=255).reshape(
        -1, columns, high_by * zoom + 2, wide_by * zoom + 2, channels
    )
    sheet = tiles.swapaxes(1, 2).reshape(len(tiles) * tiles.shape[2], -1, channels)[:-2, :-2]
    png = io.BytesIO()
    Image.fromarray(sheet[..., 0] if channels == 1 else sheet).save(png, "png")
    return png.getvalue()
