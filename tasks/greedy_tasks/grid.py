"""A sweep's specs, each checked against its data."""

import json
from itertools import product
from math import prod
from typing import Any, NamedTuple

from greedy_core.errors import InputError
from greedy_core.learners.base import LayerSettings
from greedy_core.spec import Spec, apply_overrides, parse_spec

from .cache import resolved_layers
from .data import hiding, prepare_data
from .records import Data, Json

MAX_SPECS = 256


class Candidate(NamedTuple):
    overrides: list[str]
    spec: Spec
    data: Data
    layers: list[LayerSettings]


def sweep_candidates(document: Json, grid: dict[str, list[Any]]) -> list[Candidate]:
    size = prod(map(len, grid.values())) if grid else 0
    if not 1 <= size <= MAX_SPECS:
        raise InputError(f"The grid makes {size:,} specs, and a sweep takes 1 to {MAX_SPECS}.\nChange its values.")
    choices = [[f"{key}={_written(value)}" for value in values] for key, values in grid.items()]
    combinations = [list(overrides) for overrides in product(*choices)]
    specs = [parse_spec(apply_overrides(document, overrides)) for overrides in combinations]
    # Where every spec is judged by its labels, only labels are kept back, and the layers are those of a plain run.
    hidden = "labels" if all(spec.finetune and spec.finetune.needs_labels for spec in specs) else "rows"
    prepared: dict[tuple[str, int], Data] = {}
    candidates = []
    for overrides, spec in zip(combinations, specs, strict=True):
        source = spec.data.model_dump_json(), spec.seed
        if source not in prepared:
            prepared[source] = hiding(prepare_data(spec), hidden)
        candidates.append(Candidate(overrides, spec, prepared[source], resolved_layers(spec, prepared[source])))
    return candidates


def _written(value: Any) -> str:
    """As one would type it after `--set`."""
    plain = isinstance(value, str) and value.isidentifier() and value.lower() not in ("true", "false", "null")
    return value if plain else json.dumps(value)
