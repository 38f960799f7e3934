"""A sweep's specs, each checked against its data."""

import json
from itertools import product
from math import prod
from typing import Any, NamedTuple

from greedy_core.errors import InputError
from greedy_core.learners.base import LayerSettings
from greedy_core.spec import Spec, apply_overrides, parse_spec
from greedy_infra.store import Store

from ..stored.data import hiding, prepare_data
from ..stored.records import Data, Json
from .resolve import resolved_layers, without_harm

MAX_SPECS = 256


class Candidate(NamedTuple):
    overrides: list[str]
    spec: Spec
    data: Data
    layers: list[LayerSettings]


def sweep_candidates(store: Store, document: Json, grid: dict[str, list[Any]]) -> list[Candidate]:
    """The spec with every combination of the grid's values. One that is wrong refuses the whole sweep."""
    size = prod(map(len, grid.values())) if grid else 0
    if not 1 <= size <= MAX_SPECS:
        raise InputError(f"The grid makes {size:,} specs, and a sweep takes 1 to {MAX_SPECS}.\nChange its values.")
    choices = [[f"{key}={_written(value)}" for value in values] for key, values in grid.items()]
    combinations = [list(overrides) for overrides in product(*choices)]
    specs = [parse_spec(apply_overrides(document, overrides)) for overrides in combinations]
    for spec in specs:
        spec.require_predictions("sweep")
    # Where every spec is judged by its labels, only labels are kept back, and the layers are those of a plain run.
    hidden = "labels" if all(spec.finetune and spec.finetune.needs_labels for spec in specs) else "rows"
    if hidden == "rows" and any(not spec.layers or any(layer.convolutional for layer in spec.layers) for spec in specs):
        raise InputError(
            "An empty or convolutional stack can't reconstruct its input, so a sweep can rank it only by labels.\n"
            "Give every spec a fine-tuner that needs them, such as `finetune: {kind: linear}`."
        )
    prepared: dict[tuple[str, int], Data] = {}
    candidates = []
    for overrides, spec in zip(combinations, specs, strict=True):
        source = spec.data.model_dump_json(), spec.seed
        if source not in prepared:
            prepared[source] = hiding(prepare_data(store, spec), hidden)
        data = prepared[source]
        spec, _ = without_harm(store, spec, data)
        candidates.append(Candidate(overrides, spec, data, resolved_layers(store, spec, data)))
    return candidates


def _written(value: Any) -> str:
    """The value as one would type it after `--set`."""
    plain = isinstance(value, str) and value.isidentifier() and value.lower() not in ("true", "false", "null")
    return value if plain else json.dumps(value)
