"""MLflow's runs and experiments."""

from .run import Run, live_curves
from .tracker import Tracker

__all__ = ["Run", "Tracker", "live_curves"]
