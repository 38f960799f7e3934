"""Self-contained HTML reports, and their pictures."""

from .images import image_grid
from .run import run_report
from .units import layer_pictures

__all__ = ["image_grid", "layer_pictures", "run_report"]
