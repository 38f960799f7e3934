"""Greedy layer-wise pretraining. Each name is imported when it is first used, so `import greedy` is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from greedy_core.errors import InputError
from greedy_infra.retry import ServiceError

if TYPE_CHECKING:
    from .estimators import GreedyClassifier, GreedyRegressor, GreedyTransformer
    from .registry import models, promote, rollback
    from .serving import serve
    from .team import cancel, deploy, doctor, gc, result, submit
    from .training import compare, finetune, grow, plan, run, sample, sweep
    from .using import embed, evaluate, export, load, predict, score, to_label

_MODULES = {
    "training": ("run", "plan", "finetune", "sample", "sweep", "grow", "compare"),
    "using": ("load", "predict", "embed", "score", "evaluate", "to_label", "export"),
    "serving": ("serve",),
    "registry": ("models", "promote", "rollback"),
    "team": ("deploy", "submit", "result", "cancel", "doctor", "gc"),
    "estimators": ("GreedyClassifier", "GreedyRegressor", "GreedyTransformer"),
}

__all__ = [
    "GreedyClassifier",
    "GreedyRegressor",
    "GreedyTransformer",
    "InputError",
    "ServiceError",
    "cancel",
    "compare",
    "deploy",
    "doctor",
    "embed",
    "evaluate",
    "export",
    "finetune",
    "gc",
    "grow",
    "load",
    "models",
    "plan",
    "predict",
    "promote",
    "result",
    "rollback",
    "run",
    "sample",
    "score",
    "serve",
    "submit",
    "sweep",
    "to_label",
]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
