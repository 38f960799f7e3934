"""Pictures whose class a disturbance may change."""

import numpy as np
from PIL import Image, ImageDraw


def arrows(count, seed=0, by="direction"):
    """Coloured arrows of 24 × 24, and their classes: which way each points, or else whether its shaft is thick."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    pictures = []
    for label in labels:
        picture = Image.new("RGB", (24, 24), tuple(random.integers(0, 60, 3).tolist()))
        colour = tuple(random.integers(120, 255, 3).tolist())
        x, y = random.integers(10, 15, 2)
        way = 2 * (label if by == "direction" else random.integers(2)) - 1
        draw = ImageDraw.Draw(picture)
        draw.line([x - 7, y, x + 7, y], fill=colour, width=2 if by == "direction" else 1 + 4 * label)
        draw.polygon([(x + 9 * way, y), (x + 3 * way, y - 5), (x + 3 * way, y + 5)], fill=colour)
        pictures.append(np.asarray(picture))
    return np.stack(pictures), labels
