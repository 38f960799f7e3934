"""Where the classes of pickled estimators used to live. A pickle names each class by its module at the time."""

import sys
from importlib import import_module

_NEW_HOMES = {
    "data.array": "features.array",
    "data.columns": "features.columns",
    "data.layout": "features.layout",
    "data.preprocess": "features.preprocess",
    "data.spec": "readers.reading",
    "data.table": "features.table",
    "data.target": "datasets.target",
    "finetune.embedded": "finetune.shared.on_embedding",
    "finetune.network": "finetune.shared.network",
    "finetune.smoother": "finetune.semi_supervised.smoother",
}


def answer_to_old_paths() -> None:
    """Let `pickle` find the moved classes. Paths start at this package, which a registered model renames."""
    for old, new in _NEW_HOMES.items():
        sys.modules[f"{__package__}.{old}"] = import_module(f".{new}", __package__)
