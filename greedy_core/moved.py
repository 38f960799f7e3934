"""Where the classes of pickled estimators used to live. A pickle names each class by its module at the time."""

import sys
from importlib import import_module
from typing import Any

from .config import Config
from .finetune import backprop
from .finetune.linear import SelfTrainingSettings
from .finetune.shared.network import Network
from .task import task_named

__all__ = ["LinearHead", "SelfTrainingSettings", "Target", "answer_to_old_paths"]

_NEW_HOMES = {
    "data.array": "features.array",
    "data.columns": "features.columns",
    "data.layout": "features.layout",
    "data.preprocess": "features.preprocess",
    "data.spec": "readers.reading",
    "data.table": "features.table",
    "data.target": "moved",
    "datasets.target": "moved",
    "features.disturbances": "disturbances.named",
    "finetune.embedded": "finetune.shared.on_embedding",
    "finetune.network": "finetune.shared.network",
    "finetune.self_training": "moved",
    "finetune.smoother": "finetune.semi_supervised.smoother",
}

LinearHead = Network


class Target(Config):
    """One class for every task. As it is unpickled, it becomes the task that it names."""

    def __setstate__(self, state: dict[Any, Any]) -> None:
        object.__setattr__(self, "__class__", task_named(state["__dict__"]["task"]))
        self.__setstate__(state)


def answer_to_old_paths() -> None:
    """Let `pickle` find the moved classes. Paths start at this package, which a registered model renames."""
    for old, new in _NEW_HOMES.items():
        sys.modules[f"{__package__}.{old}"] = import_module(f".{new}", __package__)
    vars(backprop)["Network"] = Network
