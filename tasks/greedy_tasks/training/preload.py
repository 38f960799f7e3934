"""The slow imports that the end of a run needs, for a process that has time to spare before one."""

from contextlib import suppress
from importlib import import_module

_LIBRARIES = ("matplotlib.figure", "matplotlib.backends.backend_agg", "sklearn.manifold", "mlflow.pyfunc")


def warm_up() -> None:
    for name in _LIBRARIES:
        import_module(name)
    with suppress(ImportError):  # it is no public name of MLflow's, and only time is lost without it
        from mlflow.utils.requirements_utils import warn_dependency_requirement_mismatches

        # MLflow's first check of a model's requirements lists the files of every installed package, and keeps the list.
        warn_dependency_requirement_mismatches(["mlflow"])
