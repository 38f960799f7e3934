"""Backpropagation that keeps learning from the unlabelled rows."""

from .settings import SemiSupervisedSettings

__all__ = ["SemiSupervisedSettings"]
