"""The layer for series."""

from .layer import Multiscale, MultiscaleSettings

__all__ = ["Multiscale", "MultiscaleSettings"]
