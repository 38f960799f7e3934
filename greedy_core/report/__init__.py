"""Self-contained HTML reports, and their pictures."""

from .run import run_report
from .units import layer_pictures

__all__ = ["layer_pictures", "run_report"]
