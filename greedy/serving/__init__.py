"""Serving a registered model over HTTP, in the protocol of `mlflow models serve`."""

from .server import serve

__all__ = ["serve"]
